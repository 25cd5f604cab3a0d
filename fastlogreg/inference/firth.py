"""Firth's estimate: the log-likelihood plus half the log-determinant of the Fisher information."""

import functools
import math
import operator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import expit

from ..objective.function import Objective, Point
from ..solvers import exact, newton, starts
from ..solvers.linear import TINY
from ..solvers.models import Hessian
from ..solvers.newton import Report, Solution, Status
from ..solvers.stopping import FINEST, Estimated
from ..sources import rows
from ..sources.block import Block
from ..sources.source import Detail
from .information import Information, check_size, free_coefficients, hessian_of
from .separation import find_separation

MAX_STARTS = 12
HOPELESS = 200  # a fall in log-likelihood that the prior cannot repay
HIGH_LEVERAGE = 0.2
HIGHEST_PRICE = 20  # times its gain: a quadratic overrates the cost of a long move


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
    if solution.status == Status.CONVERGED:
        solution = _best_of_maxima(solution, gap, max_iter, report)
    plain = objective.with_precision().evaluate(solution.point.coefficients, Detail.SQUARES)
    return Solution(plain, solution.status, solution.n_iter)


def _best_of_maxima(best: Solution, gap: float, max_iter: int, report: Report | None) -> Solution:
    """The objective is not convex, so start again wherever another maximum may be."""
    tried = None
    while tried is not best:
        tried = best
        for start in _other_starts(best.point):
            point = best.point.objective.evaluate(start)
            if (point.value - best.point.value) * point.objective.source.total_weight > HOPELESS:
                continue
            other = minimise(point, 10, max_iter)  # roughly, to compare their values
            if other.point.value < best.point.value - FINEST:
                other = minimise(other.point, gap, max_iter - best.n_iter, report)
                best = other._replace(n_iter=best.n_iter + other.n_iter)
    return best


def _other_starts(point: Point) -> list[np.ndarray]:
    """The prior rewards a row of high leverage for staying near the boundary.

    So each such row may make two maxima: one with it near, and one with it far on its own side.
    """
    objective, total = point.objective, point.objective.source.total_weight
    assert isinstance(objective, Jeffreys)
    root = Information(hessian_of(point.sums), objective.independent, 1e-15).root() / total**0.5
    moves = objective.source.reduce(functools.partial(_moves, point, root), operator.add)
    moves.sort(key=operator.itemgetter(0))
    starts = [point.coefficients + step for _, step in moves[:MAX_STARTS]]
    if starts:  # several rows may come in or go out together
        starts += [scale * point.coefficients for scale in (0, 0.1, 0.3, 3)]
        shrunk = 1 - 0.95 * np.eye(len(root))[1:, :, None]
        starts += list(point.coefficients * shrunk[:MAX_STARTS])
    return starts


def _moves(point: Point, root: np.ndarray, block: Block) -> list[tuple[float, np.ndarray]]:
    """Steps that take a row to its other maximum, and their prices, if the prior may pay."""
    centre, moves = point.objective.centre, []
    margins = rows.margins(block, point.coefficients, centre)[:, 0]
    weights = rows.weights(block) / block.weight_scale
    for part, X in rows.pieces(block, centre, len(root)):
        whitened, z = X @ root, margins[part]
        variances = np.einsum("ij,ij->i", whitened, whitened) + TINY  # of each row's margin
        most = weights[part] * variances / 4  # the leverage that a row would have at a margin of 0
        leverages = np.minimum(4 * most * expit(z) * expit(-z), 1 - 1e-12)
        near = leverages > HIGH_LEVERAGE
        outwards = 3 * np.sign(z) * np.sqrt(variances / (1 - leverages))
        changes = np.where(near, outwards, np.clip(z, -2, 2) - z)
        # To bring a row in costs the other rows' likelihood, and gains log(1 + most) / 2.
        prices = np.where(near, -leverages, changes**2 / variances / (np.log1p(most) + TINY))
        prices[~near & ((most < HIGH_LEVERAGE) | (changes == 0))] = np.inf
        for i in np.argsort(prices)[:MAX_STARTS]:
            if prices[i] < HIGHEST_PRICE:
                moves.append((prices[i], root @ whitened[i, :, None] * changes[i] / variances[i]))
    return moves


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
