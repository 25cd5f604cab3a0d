"""Make a model of curvature that is worth its cost, and a better one when it is not.

Making one may show that float32 is too coarse, so each comes with the point to go on from.
"""

import math

import numpy as np

from ..objective.function import Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail
from . import planning
from .common_columns import diagonal_at
from .linear import TINY
from .models import STIFF, Blocks, Diagonal, Hessian, Model
from .planning import Plan
from .truncated import Truncated
from .whitening import Whitening

QUASI_NEWTON_STEPS = 120, 25  # without a Hessian, for two classes and for more
OUT_OF_DATE = 0.75  # of the value at which a Hessian was made
ENOUGH, PLENTY = 8, 60  # rows for each column, counted by the share of the loss that is left
LACKING = 3  # times a sample's curvature: a column with more on all rows is missing from it


def model_at(origin: Point) -> Model:
    if origin.detail == Detail.HESSIAN:
        return Hessian(origin)
    model = diagonal_at(origin) if origin.detail == Detail.MEANS else Blocks(origin)
    return model if model.penalty.is_smooth else Truncated(model)


def plan_of(model: Model) -> Plan:
    return Plan(model.origin.detail, model.source.n_rows)


def is_last_resort(model: Model) -> bool:
    return isinstance(model, Truncated) and model.whitening is not None


def in_float64(point: Point) -> Point:
    if point.objective.precision != FLOAT32:
        return point
    return point.objective.with_precision().evaluate(point.coefficients, Detail.SQUARES)


def build(point: Point, plan: Plan, on_host: bool = False) -> tuple[Point, Model]:
    """Make a model at `point`, from its own sums where they suffice. Both lie in one place."""
    on_device = planning.runs_on_device(point.objective, plan.detail) and not on_host
    point = point.at(point.objective.source.place if on_device else None)
    objective, origin = point.objective, point
    if point.detail != plan.detail:
        source = objective.source.sample(plan.n_rows)
        if 2 * source.n_rows < plan.n_rows:  # no sample that large is at hand
            source = objective.source
        origin = objective.on(source).evaluate(point.coefficients, plan.detail)
    if objective.precision == FLOAT32 and math.isinf(origin.value):
        return build(in_float64(point), plan, on_host)
    model = model_at(origin)
    # Without a penalty, float32's rounding would decide how collinear columns share weight.
    free = objective.penalty.has_free_slopes and objective.penalty.is_smooth
    if objective.precision == FLOAT32 and free and isinstance(model, Hessian):  # noqa: SIM102
        if model.factor.is_singular(objective.shape[1]):
            return build(in_float64(point), plan)
    return point, model


def covering(point: Point, model: Model) -> tuple[Point, Model]:
    """Enlarge a sample that lacks a rare column, since its steps would overshoot."""
    diagonal, penalty = point.sums.diagonal, point.objective.penalty
    if diagonal is None or point.detail < Detail.DIAGONAL:
        return point, model
    while model.source is not point.objective.source and not is_last_resort(model):
        ridge, here = penalty.l2 + TINY, point.on_host()
        in_use = penalty.face(here.coefficients) | (here.violation() != 0)
        if not np.any((diagonal + ridge > LACKING * (model.diagonal + ridge))[in_use.any(axis=1)]):
            break
        point, model = build(point, Plan(model.origin.detail, 4 * model.source.n_rows))
    return point, model


def _age(point: Point, model: Model) -> float:
    """In passes since it was made."""
    return (point.objective.meter.rows - model.origin.rows_read) / point.objective.source.n_rows


def _next_plan(point: Point, model: Model) -> Plan:
    origin, plan = model.origin, plan_of(model)
    if origin.coefficients is point.coefficients:  # the same rows would give the same model
        better = planning.next_plan(point.objective, plan)
        return Plan(better.detail, max(better.n_rows, 4 * plan.n_rows))
    if not isinstance(model, Hessian):
        return planning.next_plan(point.objective, plan)
    # More rows would not mend a Hessian that has plenty, or is out of date. But every fit falls
    # that far from zero slopes, and with two classes a larger sample is cheap.
    left_start = point.objective.shape[1] > 1 or origin.coefficients[1:].any()
    informative = plan.n_rows * point.value / point.objective.null_value() / len(model.diagonal)
    stale = left_start and point.value < OUT_OF_DATE * origin.value and informative > ENOUGH
    ample = informative > PLENTY * point.objective.shape[1] and _age(point, model) > 4
    return plan if stale or ample else planning.next_plan(point.objective, plan)


def improved(point: Point, model: Model) -> tuple[Point, Model]:
    """A newer model, of more rows or of a better kind."""
    if (isinstance(model, Diagonal) and _is_stiff(model)) or is_last_resort(model):
        return _last_resort(point, _next_plan(point, model))
    return _for_newton(point, _next_plan(point, model))


def _is_stiff(model: Model) -> bool:
    return bool(np.any((model.diagonal > STIFF * model.penalty.l2) & (model.penalty.l2 > 0)))


def _for_newton(point: Point, plan: Plan) -> tuple[Point, Model]:
    point, model = build(point, plan)
    return point, Truncated(model) if isinstance(model, Diagonal) else model


def _last_resort(point: Point, plan: Plan) -> tuple[Point, Truncated]:
    point, model = build(in_float64(point), plan, on_host=True)
    base = model.base if isinstance(model, Truncated) else model
    return point, Truncated(base, Whitening(point, base))


def remade(point: Point, model: Model) -> tuple[Point, Model]:
    """The same kind of model at another point. Late in a fit, a dear Hessian needs fewer rows."""
    objective, plan = point.objective, plan_of(model)
    if is_last_resort(model):
        return _last_resort(point, plan)
    dear = planning.cost(objective, plan) > planning.AFFORDABLE / 2 * planning.pass_cost(objective)
    if isinstance(model, Hessian) and dear and plan.n_rows > 4 * planning.LEAST_SAMPLE:
        plan = Plan(
            plan.detail,
            max(plan.n_rows // 2, planning.sized_plan(objective, plan.detail, 1).n_rows),
        )
    return build(point, plan)


def refined(point: Point, model: Model) -> tuple[Point, Model]:
    """With finer arithmetic: float64, and then the last resort."""
    if point.objective.precision == FLOAT32 and (
        isinstance(model, Hessian) or not (model.penalty.has_free_slopes or _is_stiff(model))
    ):
        return _for_newton(in_float64(point), plan_of(model))
    return _last_resort(point, plan_of(model))


def is_too_slow(
    point: Point, model: Model, forecasts: list[float], goal: float, n_left: float
) -> bool:
    """Whether a better model would cost less than the passes that this one still needs.

    `forecasts` are its own, one a step. It is replaced early where `n_left` steps might run out.
    """
    n_steps, objective = len(forecasts) - 1, point.objective
    if not n_steps or forecasts[-1] <= goal:
        return False
    if isinstance(model, Diagonal):
        return n_steps >= min(QUASI_NEWTON_STEPS[objective.shape[1] > 1], n_left / 2)
    plan = _next_plan(point, model)
    n_passes = _age(point, model)
    cost = planning.cost(objective, plan)
    if isinstance(model, Truncated):
        price = cost / planning.pass_cost(objective)
        return plan.detail != model.origin.detail or price < max(4, n_passes)
    price = min(cost / planning.step_cost(objective), n_left / 2)
    rate = min(forecasts[-1] / (forecasts[-2] + TINY), 0.7)
    return math.log(goal / forecasts[-1]) / math.log(rate) > price + 2 or n_passes > price + 3
