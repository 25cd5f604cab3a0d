"""Firth's estimate: the log-likelihood plus half the log-determinant of the Fisher information."""

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..objective.function import Objective, Point
from ..solvers import exact, newton, starts
from ..solvers.models import Hessian
from ..solvers.newton import Report, Solution, Status
from ..solvers.stopping import FINEST, Estimated
from ..sources import rows
from ..sources.block import Block
from ..sources.source import Detail
from .information import Information, check_size, free_coefficients, hessian_of
from .separation import find_separation

MAX_STARTS = 12  # rows, each of which may make a maximum of its own


@dataclass(frozen=True, kw_only=True)
class Jeffreys(Objective):
    """An unpenalised objective with Jeffreys' prior, counted from zero at the null model."""

    independent: np.ndarray  # collinear columns would make the determinant zero everywhere
    baseline: float
    has_exact_hessian: ClassVar[bool] = False  # the prior's curvature is left to L-BFGS

    def evaluate(self, coefficients: np.ndarray, detail: Detail = Detail.HESSIAN) -> Point:
        point = super().evaluate(coefficients, Detail.HESSIAN)
        if math.isinf(point.value):
            return point
        information = Information(hessian_of(point.sums), self.independent, 1e-15)
        if information.n_flat:
            return point._replace(value=math.inf)
        change = functools.partial(_determinant_gradient, point, information.root())
        gradient, weight = self.source.reduce(change, operator.add), point.sums.weight
        self.meter.rows += self.source.n_rows
        share = 1 / self.source.total_weight / 2  # weights count as frequencies
        sums = replace(
            point.sums,
            loss=point.sums.loss - share * (information.log_determinant() - self.baseline),
            gradient=point.sums.gradient - share / weight * gradient * free_coefficients(self),
        )
        return self.point(coefficients, sums, Detail.HESSIAN)


def with_prior(plain: Objective) -> Jeffreys:
    null = starts.first_point(plain.with_precision(), plain.null_model(), Detail.HESSIAN)
    information = Information(hessian_of(null.sums), free_coefficients(plain))
    independent = np.zeros(plain.shape, bool)
    independent.flat[information.kept] = True
    baseline = information.log_determinant()
    return Jeffreys(**vars(null.objective), independent=independent, baseline=baseline)


def _determinant_gradient(point: Point, root: np.ndarray, block: Block) -> np.ndarray:
    """Of the log-determinant: the sum of leverage * (1 - 2p) * x."""
    objective, gradient = point.objective, np.zeros(len(root))
    margins = rows.margins(block, point.coefficients, objective.centre)
    q, p = objective.link.probabilities(margins).T
    factors = rows.weights(block) * p * q * (q - p)
    for part, X in rows.pieces(block, objective.centre, len(root)):
        whitened = X @ root
        gradient += X.T @ (factors[part] * np.einsum("ij,ij->i", whitened, whitened))
    return gradient[:, None]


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
        ordinary = exact.solve(objective, None, 1e-6, 100)
        finite = find_separation(ordinary.point, ordinary.certificate) is None
        start = ordinary.point.coefficients if finite else objective.null_model()
    jeffreys = with_prior(objective)
    point = jeffreys.evaluate(start)
    if not point.value <= objective.null_value():
        point = min(point, jeffreys.evaluate(objective.null_model()), key=lambda p: p.value)
    solution = minimise(point, gap, max_iter, report)
    plain = objective.with_precision().evaluate(solution.point.coefficients, Detail.SQUARES)
    return Solution(plain, solution.status, solution.n_iter)


def minimise(point: Point, gap: float, max_iter: int, report: Report | None = None) -> Solution:
    """Fisher scoring, with quasi-Newton corrections for the curvature of the prior."""
    scale = point.objective.null_value() / 4
    # This estimate is wanted for its coefficients, whose error is the square root of the gap.
    rule = Estimated(max(1e-8 * gap, 1e-24) * scale)
    solution = newton.minimise(point, Hessian(point), rule, max_iter, report)
    if solution.status == Status.STALLED:
        point = solution.point
        if (
            Hessian(point).minimum(point.coefficients, point.gradient)[1]
            <= max(gap, FINEST) * scale
        ):
            return solution._replace(status=Status.CONVERGED)
    return solution
