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
from . import adaptive, dual, textbook
from .past import Past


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
    whole = planning.first_plan(objective).detail == Detail.HESSIAN
    options = dual.Options(1, seed, None if whole else batch_size)
    if not whole and dual.can_run(objective):
        warm = None if start is None else starts.first_point(objective, start, Detail.GRADIENT)
        return exact.by_epochs(objective, warm, gap, max_iter, report, options)
    if start is not None:  # small batches would only add noise to a warm start
        return exact.solve(objective, start, gap, max_iter, report)
    past = Past.empty(objective.null_model(), objective.centre, block.n_head if whole else None)
    past = adaptive.epoch(objective, block, past, batch_size, rng)
    # The last pass of a fit sums what its proof needs.
    point = starts.first_point(
        objective, past.coefficients, Detail.DIAGONAL if max_iter > 1 else Detail.SQUARES
    )
    if report(point, math.nan):
        return Solution(point, Status.STOPPED, 1)
    # L1 ends with no more columns than rows, and finds them sooner from none than from too many.
    crowded = (
        not objective.penalty.is_smooth and point.coefficients.any(axis=1).sum() > block.n_rows
    )
    if crowded and max_iter > 1:
        solution = exact.solve(objective, None, gap, max_iter - 1, report)
    elif dual.can_run(objective):
        solution = _by_hessian_proofs(point, gap, max_iter - 1, report, options)
    else:  # batches have grown to all rows, where a preconditioned step is Newton's
        solution = exact.resume(point, None, gap, max_iter - 1, report)
    return solution._replace(n_iter=solution.n_iter + 1)


def _by_hessian_proofs(
    point: Point, gap: float, max_iter: int, report: Report, options: dual.Options
) -> Solution:
    """Epochs of dual ascent, where a Hessian can prove the gap sooner than the ridge."""
    proved = exact.resume(point, None, gap, 0)
    if proved.status == Status.CONVERGED or not max_iter:
        return proved
    options = options._replace(prove=lambda later: exact.resume(later, None, gap, 0).certificate)
    return exact.by_epochs(proved.point.objective, proved.point, gap, max_iter, report, options)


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
