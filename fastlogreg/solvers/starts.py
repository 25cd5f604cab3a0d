"""Where Newton's method starts: the optima of ever larger samples, then a pass on all rows."""

import math

import numpy as np

from ..costs import PART_COST
from ..objective.function import Objective, Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail, Source
from . import curvature, newton, planning
from .history import History
from .models import Model
from .planning import Plan
from .stopping import Rough

GROWTH = 8  # from one sample to the next
ROWS_PER_COEFFICIENT = 20  # in the first sample, with even classes


def approach(point: Point, model: Model, distance: float) -> tuple[np.ndarray, newton.Solution]:
    """Coefficients whose value is within about `distance` of the optimum, unverified."""
    rule = Rough(distance)
    solution = newton.minimise(point, model, rule, round(newton.PATIENCE * model.iteration_share))
    return solution.point.moved(rule.last_step), solution


def from_samples(objective: Objective, plan: Plan) -> tuple[Objective, np.ndarray, Model | None]:
    """Their optima lead so near the true one that all rows are seldom read."""
    start, model, source = objective.null_model(), None, objective.source
    size = start.size / planning.evenness(source)
    least = max(
        ROWS_PER_COEFFICIENT * size,
        planning.LEAST_SAMPLE,
        source.n_rows * PART_COST / source.pass_cost,
    )
    samples: list[Source] = []
    while (n_rows := (samples[-1] if samples else source).n_rows // GROWTH) >= least:
        samples.append(source.sample(n_rows))
    for sample in reversed(samples):
        # A weak ridge counts for as much on a sample as on all rows, or its rare columns run away.
        l2 = objective.penalty.l2
        firmer = np.maximum(l2, np.minimum(l2 * source.n_rows, 1) / sample.n_rows)
        on_sample = objective.on(sample).with_penalty(objective.penalty.with_ridge(firmer))
        noise = start.size / sample.n_rows / 8  # to get closer would only fit the sample
        start, solution = approach(
            *enter(on_sample, start, model, plan, noise / objective.null_value()), noise
        )
        objective, model = (
            objective.with_precision(solution.point.objective.precision),
            solution.model,
        )
    return objective, start, model


def first_point(objective: Objective, start: np.ndarray, detail: Detail) -> Point:
    """The first pass over some rows, which doubles as the check of their values."""
    point = objective.evaluate_checked(start := objective.penalty.clipped(start), detail)
    objective = point.objective
    if objective.precision == FLOAT32 and _underflows(point, 1e-30):
        return first_point(objective.with_precision(), start, detail)
    # A sample may have missed an outlier, and a warm start may suit other data.
    has_slopes = np.count_nonzero(start[1:]) > 0
    if has_slopes and point.value > objective.null_value():
        fresh = objective.evaluate(objective.null_model(), detail)
        point = min(point, fresh, key=lambda candidate: candidate.value)
    if math.isinf(point.value) or (not has_slopes and _underflows(point, 1e-140)):
        raise ValueError(
            "X holds values whose squares overflow or vanish in float64. Rescale its columns."
        )
    return point


def _underflows(point: Point, smallest: float) -> bool:
    """Whether a column has a gradient, and next to no curvature to hold its coefficient."""
    if point.sums.diagonal is None:
        return False
    flat = point.sums.diagonal + point.objective.penalty.l2 < smallest
    return bool(flat.any() and point.violation()[flat].any())


def enter(
    objective: Objective, start: np.ndarray, model: Model | None, plan: Plan, gap: float
) -> tuple[Point, Model]:
    """The first point on new rows, and a model that is fit for them: the old one, or the plan's."""
    n_rows = objective.source.n_rows
    if model is None:
        if plan.n_rows != n_rows:
            plan = planning.sized_plan(objective, plan.detail, 1 / gap)
        detail = plan.detail if plan.n_rows == n_rows else Detail.DIAGONAL
        return curvature.build(first_point(objective, start, detail), plan)
    point = first_point(objective, start, Detail.DIAGONAL)
    model = curvature.model_at(model.origin.under(objective.penalty))
    reduction = 4 * model.propose(point, History(0), math.inf).decrement / (gap * point.value)
    plan = planning.sized_plan(objective, model.origin.detail, 6 * reduction)
    dear = planning.cost(objective, plan) > planning.pass_cost(objective)
    if reduction > 1 and not (dear and 2 * model.source.n_rows > plan.n_rows):
        return curvature.build(point, plan)
    return point, model
