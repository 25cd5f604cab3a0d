"""The exact solver: Newton's method, started from samples and, for wide L1, on working sets."""

import math

import numpy as np

from ..objective.function import Objective, Point
from ..objective.penalty import Penalty
from ..sources.source import Detail, Source
from . import planning
from .models import SAFETY
from .newton import FINEST_IN_FLOAT32, Newton, Report, Solution, Status
from .planning import Plan
from .stochastic import dual

GROWTH = 8  # from one sample to the next
FIRST_WORKING_SET = 50
ROUGH_GAP = 1e-2  # for a working set that lacks many columns


@np.errstate(over="ignore", invalid="ignore")  # a wild step gets an infinite value, and is cut
def solve(
    objective: Objective,
    start: np.ndarray | Point | None,
    gap: float,
    max_iter: int,
    report: Report | None = None,
    newton: Newton | None = None,
) -> Solution:
    """Minimise `objective` to a relative gap.

    A path passes each solution's point as the next start, and one `newton` to all its calls.
    """
    newton = newton or Newton()
    if gap < FINEST_IN_FLOAT32:
        objective.use_float64()
    if start is None and objective.source.at_hand is not None:
        start = _start_at_hand(objective, objective.source.at_hand, gap)
    if _is_wide_lasso(objective):
        return _solve_on_working_sets(objective, start, gap, max_iter, report)
    if isinstance(start, Point):
        point = objective.point(start.coefficients, start.sums, min(start.detail, Detail.DIAGONAL))
        return newton.minimise(objective, point, gap, max_iter, report)
    plan = planning.first_plan(objective)
    if start is None and plan.detail == Detail.MEANS:
        start = dual.start(objective, gap)
    if start is None:
        start = objective.null_model()
        for sample in _samples(objective):
            on_sample = _on_sample(objective, sample)
            noise = start.size / sample.n_rows / 8  # to get closer would only fit the sample
            point = _enter(on_sample, start, newton, plan, noise / objective.null_value())
            start = newton.steer(on_sample, point, noise)
            objective.precision = on_sample.precision
    point = _enter(objective, objective.penalty.balance(start), newton, plan, gap)
    return newton.minimise(objective, point, gap, max_iter, report)


def _start_at_hand(objective: Objective, sample: Source, gap: float) -> np.ndarray:
    """Where reads are dear, get all that the rows in memory can give before the first."""
    start = objective.null_model()
    if sample.n_rows < min(5 * start.size, objective.source.n_rows / 2):
        return start  # their optimum would be mostly noise
    on_sample = objective.on(sample)
    start = solve(on_sample, None, max(gap, 1e-6), 30).point.coefficients
    objective.precision = on_sample.precision
    return start


def _on_sample(objective: Objective, sample: Source) -> Objective:
    """A weak ridge counts for as much on a sample as on all rows, or its rare columns run away."""
    l1, l2 = objective.penalty.l1, objective.penalty.l2
    firmer = np.minimum(l2 * objective.source.n_rows, 1) / sample.n_rows
    return objective.on(sample).with_penalty(Penalty(l1, np.maximum(l2, firmer)))


def _samples(objective: Objective) -> list[Source]:
    """Ever larger samples, whose optima lead so near the true one that all rows are seldom read."""
    source = objective.source
    size = objective.shape[0] * objective.shape[1] / planning.balance(source)
    least = max(20 * size, 2000, source.n_rows * 1.5e5 / source.pass_cost)
    samples: list[Source] = []
    while (n_rows := (samples[-1] if samples else source).n_rows // GROWTH) >= least:
        samples.append(source.sample(n_rows))
    return samples[::-1]


def first_point(objective: Objective, start: np.ndarray, detail: Detail) -> Point:
    """The first pass over some rows, which doubles as the check of their values."""
    point = objective.evaluate(start, detail)
    if math.isinf(point.value):
        objective.source.check_finite()
    if (
        math.isinf(point.value) or _underflows(objective, point, 1e-30)
    ) and objective.use_float64():
        point = objective.evaluate(start, detail)
    # A sample may have missed an outlier, and a warm start may suit other data.
    has_slopes = np.count_nonzero(start[1:]) > 0
    if has_slopes and point.value > objective.null_value():
        fresh = objective.evaluate(objective.null_model(), detail)
        point = min(point, fresh, key=lambda candidate: candidate.value)
    if math.isinf(point.value) or (not has_slopes and _underflows(objective, point, 1e-140)):
        raise ValueError(
            "X holds values whose squares overflow or vanish in float64. Rescale its columns."
        )
    return point


def _underflows(objective: Objective, point: Point, smallest: float) -> bool:
    """Whether a column pulls on its coefficient with next to no curvature to hold it."""
    if point.sums.diagonal is None:
        return False
    flat = point.sums.diagonal + objective.penalty.l2 < smallest
    return bool(np.count_nonzero(flat & (np.abs(point.gradient) > objective.penalty.l1)))


def _enter(
    objective: Objective, start: np.ndarray, newton: Newton, plan: Plan, gap: float
) -> Point:
    """The first point on new rows, and a model of the plan's kind that is fit for them."""
    curvature, n_rows = newton.curvature, objective.source.n_rows
    if curvature.model is None:
        if plan.n_rows != n_rows:
            plan = planning.sized_plan(objective, plan.detail, 1 / gap)
        point = first_point(
            objective, start, plan.detail if plan.n_rows == n_rows else Detail.DIAGONAL
        )
        curvature.restart(objective, point, plan)
        return point
    point = first_point(objective, start, Detail.DIAGONAL)
    curvature.resume(objective)
    model = curvature.model_for(objective)
    reduction = 6 * SAFETY * model.gain(point) / (gap * point.value)
    plan = planning.sized_plan(objective, model.detail, reduction)
    dear = planning.cost(objective, plan) > planning.pass_cost(objective)
    if reduction > 6 and not (dear and 2 * model.source.n_rows > plan.n_rows):
        curvature.restart(objective, point, plan)
    return point


def _is_wide_lasso(objective: Objective) -> bool:
    if not objective.penalty.has_l1 or objective.shape[0] <= 4 * FIRST_WORKING_SET:
        return False
    price = planning.cost(objective, planning.sized_plan(objective, Detail.HESSIAN, 1))
    return (
        price > 15 * planning.pass_cost(objective)
        or objective.source.n_rows < 4 * objective.shape[0]
    )


def _solve_on_working_sets(
    objective: Objective,
    start: np.ndarray | Point | None,
    gap: float,
    max_iter: int,
    report: Report | None,
) -> Solution:
    """Solve on the columns that are in use or most wanted, until a check of all wants no more."""
    penalty = objective.penalty
    if isinstance(start, Point):
        point = objective.point(start.coefficients, start.sums, Detail.GRADIENT)
    else:
        start = objective.null_model() if start is None else penalty.balance(start)
        point = first_point(objective, start, Detail.GRADIENT)
    solved = np.zeros(objective.shape[0], bool)  # the last working set, if solved in full
    pinned = (penalty.l1 == 0)[:, 0]
    pinned[0] = True
    hasty = True  # sets that must still grow are solved unverified, for as long as that gains
    for n_iter in range(max_iter + 1):
        excess = np.abs(point.gradient).max(axis=1) - penalty.l1[:, 0]
        working = pinned | point.coefficients.any(axis=1)
        wanted = (excess > 0) & ~working
        if solved.any() and not (wanted & ~solved).any():
            return Solution(point, Status.CONVERGED, n_iter)
        if n_iter == max_iter:
            break
        # L1 ends with no more columns than rows, so doubling a set near that size only wastes work.
        room = max(FIRST_WORKING_SET, min(working.sum(), objective.source.n_rows // 8))
        crowded = wanted.sum() > room
        # Columns that are nearly wanted come too: they are the likeliest to be wanted next.
        extra = min(room, 2 * wanted.sum() + 10, len(excess) - 1)
        working[np.argpartition(np.where(working, np.inf, -excess), extra)[:extra]] = True
        if not crowded:
            working |= solved  # a set that only grows cannot cycle
        rows = np.flatnonzero(working)
        part, part_gap = objective.select(rows), max(gap, ROUGH_GAP * crowded)
        newton = Newton(polishes=not crowded and not isinstance(start, Point))
        entry = _enter(part, point.coefficients[rows], newton, planning.first_plan(part), part_gap)
        coefficients, status = np.zeros(objective.shape), Status.CONVERGED
        if crowded and hasty:
            coefficients[rows] = newton.steer(part, entry, ROUGH_GAP * entry.value)
        else:
            found, status, _ = newton.minimise(part, entry, part_gap, max_iter)
            coefficients[rows] = found.coefficients
        objective.precision = part.precision
        trial = objective.evaluate(coefficients)
        if crowded and hasty and not trial.value < point.value * (1 - ROUGH_GAP / 100):
            hasty, trial = False, min(point, trial, key=lambda candidate: candidate.value)
        point, solved = trial, working & (not crowded)
        if report is not None and report(point):
            return Solution(point, Status.STOPPED, n_iter + 1)
        if status != Status.CONVERGED and not crowded:
            return Solution(point, status, n_iter + 1)
    return Solution(point, Status.OUT_OF_ITERATIONS, max_iter)
