"""The exact solver: choose a start, and run Newton's method until the gap is proved."""

import numpy as np

from ..objective.function import Objective, Point
from ..sources.source import Detail
from . import curvature, newton, planning, starts, working_sets
from .descent import Descent
from .models import Model
from .newton import Report, Solution, Status
from .stochastic import dual
from .stopping import FINEST_IN_FLOAT32, Proved


@np.errstate(all="ignore")  # a wild step gets an infinite value, and is cut
def solve(
    objective: Objective,
    start: np.ndarray | None,
    gap: float,
    max_iter: int,
    report: Report | None = None,
    model: Model | None = None,
) -> Solution:
    """Minimise `objective` to a relative gap, perhaps with the model of a neighbouring problem."""
    if gap < FINEST_IN_FLOAT32:
        objective = objective.with_precision()
    if start is None and objective.source.at_hand is not None:
        objective, start = _start_at_hand(objective, gap)
    if start is not None:
        start = _tidied(objective, start)
    if working_sets.are_needed(objective):
        start = objective.null_model() if start is None else start
        point = starts.first_point(objective, start, Detail.SQUARES)
        return working_sets.solve(point, gap, max_iter, report, polishes=True)
    if max_iter and _epochs_pay(objective, model):
        warm = None if start is None else starts.first_point(objective, start, Detail.GRADIENT)
        return by_epochs(objective, warm, gap, max_iter, report, dual.Options())
    plan = planning.first_plan(objective)
    if start is None:
        objective, start, model = starts.from_samples(objective, plan)
    entry = starts.enter(objective, objective.penalty.balance(start), model, plan, gap)
    return newton.minimise(*entry, Proved(gap), max_iter, report)


@np.errstate(all="ignore")
def resume(
    point: Point,
    model: Model | None,
    gap: float,
    max_iter: int,
    report: Report | None = None,
    descent: Descent | None = None,
) -> Solution:
    """Go on from a point whose gradient is known, such as the last one of a path."""
    if gap < FINEST_IN_FLOAT32:
        point = curvature.in_float64(point)
    if working_sets.are_needed(point.objective) and max_iter:
        if point.objective.squares is None:
            point = point.objective.evaluate(point.coefficients, Detail.SQUARES)
        return working_sets.solve(point, gap, max_iter, report, polishes=False, earlier=descent)
    if max_iter and _epochs_pay(point.objective, model):
        return by_epochs(point.objective, point, gap, max_iter, report, dual.Options())
    if model is None:
        point, model = curvature.build(point, planning.first_plan(point.objective))
    return newton.minimise(point, model, Proved(gap), max_iter, report)


def _epochs_pay(objective: Objective, model: Model | None) -> bool:
    """`model` is what a neighbouring problem ended with."""
    if model is not None and (
        model.origin.detail == Detail.HESSIAN or curvature.is_last_resort(model)
    ):
        return False
    return dual.pays(objective)


@np.errstate(all="ignore")
def by_epochs(
    objective: Objective,
    start: Point | None,
    gap: float,
    max_iter: int,
    report: Report | None,
    options: dual.Options,
) -> Solution:
    """Dual ascent, and Newton's method from where that stalls."""
    first = dual.solve(objective, start, gap, max_iter, report, options)
    if first.status != Status.STALLED:
        return first
    point = first.point if gap >= FINEST_IN_FLOAT32 else curvature.in_float64(first.point)
    entry = curvature.build(point, planning.first_plan(point.objective))
    rest = newton.minimise(*entry, Proved(gap), max_iter - first.n_iter, report)
    return rest._replace(n_iter=first.n_iter + rest.n_iter)


def _tidied(objective: Objective, start: np.ndarray) -> np.ndarray:
    """A class without weight has no optimum, and no step would lower its intercept far enough."""
    start, absent = start.copy(), objective.source.class_totals == 0
    if objective.free_intercept and objective.shape[1] > 1 and absent.any():
        start[:, absent] = (
            start[:, ~absent].mean(axis=1, keepdims=True) + objective.null_model()[:, absent]
        )
    return objective.penalty.balance(start)


def _start_at_hand(objective: Objective, gap: float) -> tuple[Objective, np.ndarray]:
    """Where reads are dear, get all that the rows in memory can give before the first."""
    start, sample = objective.null_model(), objective.source.at_hand
    assert sample is not None
    if sample.n_rows < min(5 * start.size, objective.source.n_rows / 2):
        return objective, start  # their optimum would be mostly noise
    point = solve(objective.on(sample), None, max(gap, 1e-6), newton.PATIENCE).point
    return objective.with_precision(point.objective.precision), point.coefficients
