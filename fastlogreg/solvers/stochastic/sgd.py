"""Mini-batch SGD over several epochs, and when to stop."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from ...objective.function import Objective
from ...sources.block import Block
from ...sources.source import Detail
from .. import exact, planning
from ..newton import Report, Solution, Status
from . import adaptive, textbook
from .quadratic import Quadratic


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
    if not isinstance(block, Block):
        raise ValueError(
            "solver='sgd' needs the rows in memory. Use solver='auto', which is exact on batches "
            "and Dask collections, or call partial_fit on each batch."
        )
    report = report or (lambda point: False)
    rng = None if seed is None else np.random.default_rng(seed)
    if rate is not None:
        return _at_rate(objective, block, start, gap, max_iter, report, rate, batch_size, rng)
    gap = max(gap, 1e-18)
    if start is not None:  # small batches would only add noise to a warm start
        return exact.solve(objective, start, gap, max_iter, report)
    whole = planning.first_plan(objective).detail == Detail.HESSIAN
    past = Quadratic.empty(
        objective.null_model(), objective.centre, block.n_head if whole else None
    )
    past = adaptive.epoch(objective, block, past, batch_size, rng)
    point = exact.first_point(objective, past.coefficients, Detail.DIAGONAL)
    if report(point):
        return Solution(point, Status.STOPPED, 1)
    if max_iter == 1:
        return Solution(point, Status.OUT_OF_ITERATIONS, 1)
    # Batches have grown to all rows, where a preconditioned step is Newton's.
    # L1 ends with no more columns than rows, and finds them sooner from none than from too many.
    crowded = objective.penalty.has_l1 and point.coefficients.any(axis=1).sum() > block.n_rows
    solution = exact.solve(objective, None if crowded else point, gap, max_iter - 1, report)
    return solution._replace(n_iter=solution.n_iter + 1)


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
    before, optimum = math.inf, None
    for n_iter in range(1, max_iter + 1):
        coefficients = textbook.epoch(objective, block, coefficients, rate, batch_size, rng)
        with np.errstate(over="ignore", invalid="ignore"):
            # The last diagonal saves a pass, when the result is rounded to float32.
            detail = Detail.DIAGONAL if n_iter == max_iter else Detail.GRADIENT
            point = objective.evaluate(objective.centred(coefficients), detail)
        if math.isinf(point.value):
            raise textbook.diverged(rate, "the objective overflowed")
        if report(point):
            return Solution(point, Status.STOPPED, n_iter)
        # Slow progress proves nothing, as a small rate is slow anywhere. It only prompts a check.
        if optimum is None and abs(before - point.value) < gap * point.value:
            optimum = exact.solve(objective, None, gap / 100, 100).point.value
        if optimum is not None and point.value <= optimum * (1 + 0.98 * gap):
            return Solution(point, Status.CONVERGED, n_iter)
        before = point.value
    return Solution(point, Status.OUT_OF_ITERATIONS, max_iter)
