"""Mini-batch SGD over several epochs, and when to stop."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ...objective.function import Objective, Point
from ...sources.block import Block
from ...sources.source import Detail
from .. import exact, planning, starts
from ..newton import Report, Solution, Status
from ..stopping import Certificate
from . import adaptive, dual, textbook


class Steps(NamedTuple):
    rate: float | None  # None is automatic
    batch_size: int | None
    seed: int | None  # None keeps the rows in order


def draw_seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(1 << 31))


def solve(
    objective: Objective,
    start: np.ndarray | None,
    gap: float,
    max_iter: int,
    report: Report | None,
    steps: Steps,
) -> Solution:
    """Minimise `objective` to a relative gap, in at most `max_iter` epochs."""
    block, (rate, batch_size, seed) = objective.source, steps
    assert isinstance(block, Block)
    report = report or (lambda point, gap: False)
    rng = None if seed is None else np.random.default_rng(seed)
    if rate is not None:
        return _at_rate(objective, block, start, gap, max_iter, report, rate, batch_size, rng)
    if planning.first_plan(objective).detail != Detail.HESSIAN:
        if not dual.can_run(objective):
            return exact.solve(objective, start, gap, max_iter, report)
        warm = None if start is None else starts.first_point(objective, start, Detail.GRADIENT)
        options = dual.Options(1, seed, batch_size)
        return exact.by_epochs(objective, warm, gap, max_iter, report, options)
    if start is not None and not dual.can_run(objective):
        return exact.solve(objective, start, gap, max_iter, report)
    if start is not None:  # growing batches would only add noise to it
        point = starts.first_point(objective, start, Detail.SQUARES)
        return _by_dual_ascent(point, gap, max_iter, report, seed)
    # The last pass of a fit sums what its proof needs.
    detail = Detail.DIAGONAL if max_iter > 1 and not dual.can_run(objective) else Detail.SQUARES
    point = starts.first_point(objective, adaptive.epoch(objective, batch_size, rng), detail)
    if report(point, math.nan):
        return Solution(point, Status.STOPPED, 1)
    if not dual.can_run(objective) or max_iter == 1:
        solution = exact.resume(point, None, gap, max_iter - 1, report)
    elif (solution := exact.resume(point, None, gap, 0)).status != Status.CONVERGED:
        solution = _by_dual_ascent(solution.point, gap, max_iter - 1, report, seed)
    return solution._replace(n_iter=solution.n_iter + 1)


def _by_dual_ascent(
    start: Point, gap: float, max_iter: int, report: Report, seed: int | None
) -> Solution:
    """Where a Hessian is affordable, it proves the gap sooner than the ridge could."""

    def prove(point: Point) -> Certificate:
        return exact.resume(point, None, gap, 0).certificate

    options = dual.Options(1, seed, None, prove)
    return exact.by_epochs(start.objective, start, gap, max_iter, report, options)


def _at_rate(
    objective: Objective,
    block: Block,
    start: np.ndarray | None,
    gap: float,
    max_iter: int,
    report: Report,
    rate: float,
    batch_size: int | None,
    rng: np.random.Generator | None,
) -> Solution:
    textbook.check_rate(objective, rate)
    coefficients = np.zeros(objective.shape) if start is None else objective.uncentred(start)
    before, model = math.inf, None
    for n_iter in range(1, max_iter + 1):
        coefficients = textbook.epoch(objective, block, coefficients, rate, batch_size, rng)
        with np.errstate(over="ignore", invalid="ignore"):
            detail = Detail.SQUARES if objective.squares is None else Detail.GRADIENT
            point = objective.evaluate(objective.centred(coefficients), detail)
        if math.isinf(point.value):
            raise textbook.diverged(rate, "the objective overflowed")
        if report(point, math.nan):
            return Solution(point, Status.STOPPED, n_iter)
        # Slow progress proves nothing, as a small rate is slow anywhere. It only prompts a proof.
        if n_iter == max_iter or abs(before - point.value) < gap * point.value:
            solution = exact.resume(point, model, gap, 0)
            if solution.status == Status.CONVERGED:
                break
            model = solution.model
        before, objective = point.value, point.objective
    return solution._replace(n_iter=n_iter)
