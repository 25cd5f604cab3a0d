"""Wide problems with kinks: solve on the columns in use or most wanted, until no other is."""

import math
from collections.abc import Callable

import numpy as np

from ..objective.function import Objective, Point
from ..sources.source import Detail
from . import curvature, descent, newton, planning, starts
from .newton import Report, Solution, Status
from .planning import Plan
from .stopping import FINEST, Proved, may_enter

FIRST_SIZE = 50
ROUGH_GAP = 1e-2  # for a working set that lacks many columns


def are_needed(objective: Objective) -> bool:
    if objective.penalty.is_smooth or objective.shape[0] <= 4 * FIRST_SIZE:
        return False
    if objective.source.n_rows < 4 * objective.shape[0]:
        return True
    price = planning.cost(objective, planning.sized_plan(objective, Detail.HESSIAN, 1))
    return price > planning.AFFORDABLE * planning.pass_cost(objective)


def solve(
    point: Point,
    gap: float,
    max_iter: int,
    report: Report | None,
    polishes: bool,
    earlier: descent.Descent | None = None,
) -> Solution:
    """`point` should know its columns' squares, which every proof needs."""
    if not descent.suits(point.objective):
        return _by_newton(point, gap, max_iter, report, polishes, planning.first_plan)
    point = curvature.in_float64(point).with_squares()
    first = (earlier or descent.Descent(point.objective)).solve(point, gap, max_iter, report)
    if first.status != Status.STALLED:
        return first
    rest = _by_newton(
        first.point, gap, max_iter - first.n_iter, report, polishes, _plan_after_descent
    )
    return rest._replace(n_iter=first.n_iter + rest.n_iter, descent=first.descent)


def _plan_after_descent(objective: Objective) -> Plan:
    """What has stalled coordinate descent would slow any method without a factor."""
    plan = planning.sized_plan(objective, Detail.HESSIAN, 1e6)
    return plan if planning.cost(objective, plan) < math.inf else planning.first_plan(objective)


def _by_newton(
    point: Point,
    gap: float,
    max_iter: int,
    report: Report | None,
    polishes: bool,
    plan_for: Callable[[Objective], Plan],
) -> Solution:
    penalty, n_rows = point.objective.penalty, point.objective.source.n_rows
    solved = np.zeros(len(point.gradient), bool)  # the last working set, if it was solved in full
    excess = penalty.excess(point.coefficients, point.gradient).max(axis=1)
    rough = True  # sets that must still grow are solved roughly, for as long as that gains
    for n_iter in range(1, max_iter + 1):
        working = (penalty.face(point.coefficients) | (point.coefficients != 0)).any(axis=1)
        working[0] = True
        n_wanted = np.count_nonzero((excess > 0) & ~working)
        # L1 ends with no more columns than rows, so doubling a set near that size only wastes work.
        room = max(FIRST_SIZE, min(working.sum(), n_rows // 8))
        # Columns that are nearly wanted come too: they are the likeliest to be wanted next.
        extra = min(room, 2 * n_wanted + 10, len(excess) - 1)
        working[np.argpartition(np.where(working | solved, np.inf, -excess), extra)[:extra]] = True
        crowded = n_wanted > room and rough
        rows = np.flatnonzero(working | solved)  # a set that only grows cannot cycle
        part = point.objective.select(rows)
        entry = starts.enter(
            part,
            point.coefficients[rows],
            None,
            plan_for(part),
            ROUGH_GAP if crowded else gap,
        )
        coefficients = np.zeros_like(point.coefficients)
        if crowded:
            coefficients[rows], found = starts.approach(*entry, ROUGH_GAP * entry[0].value)
        else:
            found = newton.minimise(*entry, Proved(gap, polishes), max_iter)
            coefficients[rows] = found.point.coefficients
        objective = point.objective.with_precision(found.point.objective.precision)
        new = objective.evaluate(coefficients, Detail.GRADIENT if crowded else Detail.DIAGONAL)
        if crowded and not new.value < point.value * (1 - ROUGH_GAP / 100):
            rough, new = False, min(point, new, key=lambda candidate: candidate.value)
        fall, point, solved[rows] = (point.value - new.value) / new.value, new, not crowded
        excess = penalty.excess(point.coefficients, point.gradient).max(axis=1)
        if not crowded and not (excess[~solved] > 0).any():
            excess = may_enter(point, found.certificate).max(axis=1)
            gap = max(gap / 100, min(gap, FINEST))  # if any may, a closer fit will rule out more
        done = not crowded and not (excess[~solved] > 0).any()
        stopped = report is not None and report(
            point, found.certificate.gap(point.value) if done else fall
        )
        if done:
            return Solution(point, found.status, n_iter, found.certificate)
        if stopped or (found.status != Status.CONVERGED and not crowded):
            return Solution(point, Status.STOPPED if stopped else found.status, n_iter)
    return Solution(point, Status.OUT_OF_ITERATIONS, max_iter)
