"""Firth's estimate: the log-likelihood plus half the log-determinant of the Fisher information."""

import math
import operator

import numpy as np
from scipy.special import expit

from ..objective.function import Objective, Point
from ..solvers import exact
from ..solvers.line_search import line_search
from ..solvers.models import Hessian
from ..solvers.newton import Report, Solution, Status
from ..sources import rows
from ..sources.block import Block
from ..sources.source import Detail
from .information import Information, check_size, free_coefficients, hessian_of
from .separation import find_separation

DAMPING = 1e-10  # of the Hessian, so that collinear columns share their weight evenly


class Jeffreys(Objective):
    """An unpenalised objective with Jeffreys' prior, counted from zero at the null model."""

    def __init__(self, plain: Objective) -> None:
        plain.use_float64()
        vars(self).update(vars(plain))
        null = exact.first_point(plain, plain.null_model(), Detail.HESSIAN)
        information = Information(hessian_of(null.sums), free_coefficients(plain))
        # Collinear columns would make the determinant zero everywhere, so they are left out of it.
        self._independent = np.zeros(plain.shape, bool)
        self._independent.flat[information.kept] = True
        self._baseline = information.log_determinant()

    def evaluate(self, coefficients: np.ndarray, detail: Detail = Detail.HESSIAN) -> Point:
        point = super().evaluate(coefficients, Detail.HESSIAN)
        if math.isinf(point.value):
            return point
        information = Information(hessian_of(point.sums), self._independent, 1e-15)
        if information.n_flat:
            return point._replace(value=math.inf)
        root, centre, weight = information.root(), self.centre, point.sums.weight
        pull = self.source.reduce(lambda b: _pull(b, coefficients, centre, root), operator.add)
        self.rows_read[0] += self.source.n_rows
        share = self.source.weight_scale / weight / 2  # weights count as frequencies
        point.sums.gradient -= share / weight * pull[:, None] * free_coefficients(self)
        point.sums.loss -= share * (information.log_determinant() - self._baseline)
        return self.point(coefficients, point.sums, Detail.HESSIAN)


def _pull(
    block: Block, coefficients: np.ndarray, centre: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """The log-determinant's gradient: the sum of leverage * (1 - 2p) * x."""
    margins = (block.margins(coefficients, centre) + rows.offsets(block))[:, 0]
    p, q = expit(margins), expit(-margins)
    factors = rows.sample_weights(block) * rows.class_factors(block) * p * q * (q - p)
    pull = np.zeros(len(root))
    for part, X in rows.pieces(block, centre, len(root)):
        whitened = X @ root
        pull += X.T @ (factors[part] * np.einsum("ij,ij->i", whitened, whitened))
    return pull


def solve(
    objective: Objective,
    start: np.ndarray | None,
    gap: float,
    max_iter: int,
    report: Report | None = None,
) -> Solution:
    """The solution's point is one of `objective`; the points that are reported have the prior."""
    if objective.shape[1] > 1:
        raise ValueError(
            f"firth=True needs two classes, and y has {objective.shape[1]}. Use a finite C instead."
        )
    check_size(objective.shape[0], "firth=True")
    if start is None:
        # The ordinary estimate is cheap, and with many rows it is all but the answer.
        ordinary = exact.solve(objective, None, 1e-6, 100).point
        finite = find_separation(objective, ordinary) is None
        start = ordinary.coefficients if finite else objective.null_model()
    jeffreys = Jeffreys(objective)
    point = jeffreys.evaluate(start)
    if not point.value <= objective.null_value():
        point = min(point, jeffreys.evaluate(objective.null_model()), key=lambda p: p.value)
    point, status, n_iter = minimise(jeffreys, point, gap, max_iter, report)
    return Solution(objective.evaluate(point.coefficients), status, n_iter)


def minimise(
    jeffreys: Jeffreys, point: Point, gap: float, max_iter: int, report: Report | None = None
) -> Solution:
    """Fisher scoring, with quasi-Newton corrections for the curvature of the prior."""
    # This estimate is wanted for its coefficients, whose error is the square root of the gap.
    goal, model = max(1e-8 * gap, 1e-24) * jeffreys.null_value(), None
    for n_iter in range(max_iter + 1):
        assert point.sums.diagonal is not None
        if model is None or not np.allclose(point.sums.diagonal, model.diagonal, 0.3, 0):
            model = Hessian(jeffreys.source, point.sums, DAMPING)
            model.bind(jeffreys)
        remaining = model.remaining(point)
        if remaining <= goal:
            return Solution(point, Status.CONVERGED, n_iter)
        if n_iter == max_iter:
            break
        trial = line_search(jeffreys, point, model.step(jeffreys, point, goal), Detail.HESSIAN)[0]
        if trial is None:
            close = remaining <= max(gap, 1e-11) * jeffreys.null_value()
            return Solution(point, Status.CONVERGED if close else Status.STALLED, n_iter)
        model.learn(point, trial)
        point = trial
        if report is not None and report(point):
            return Solution(point, Status.STOPPED, n_iter + 1)
    return Solution(point, Status.OUT_OF_ITERATIONS, max_iter)
