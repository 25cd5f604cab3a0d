"""Keep a model of curvature that is worth its cost, and replace it when it is not."""

import math

import numpy as np

from ..objective.function import Objective, Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail, Source, Sums
from . import planning
from .models import Blocks, Diagonal, Hessian, Model
from .planning import Plan

# Damping of the Hessian. It must exceed the rounding errors, and it hides flatter directions.
COARSE, FINE, FINEST = 1e-6, 1e-10, 1e-14
# Without a Hessian, before turning to conjugate gradients: for two classes, and for more.
QUASI_NEWTON_STEPS = 120, 25


class Curvature:
    def __init__(self) -> None:
        self.model: Model | None = None
        # The diagonal that the last step assumed, and whether that was exact where it began.
        self.assumed: tuple[np.ndarray, bool] | None = None
        self._damping = FINE
        self._built_at: np.ndarray | None = None
        self._read_by_then, self._value_by_then = 0, math.inf
        self._last_remaining = math.inf

    def model_for(self, objective: Objective) -> Model:
        assert self.model is not None
        self.model.bind(objective)
        return self.model

    def build(self, objective: Objective, point: Point, plan: Plan) -> None:
        """Make a model at `point`, from its own sums where they suffice."""
        source, at = objective.source, point
        if point.detail != plan.detail:
            if plan.n_rows < source.n_rows:
                source = source.sample(plan.n_rows)
                if 2 * source.n_rows < plan.n_rows:  # no sample that large is at hand
                    source = objective.source
            at = objective.on(source).evaluate(point.coefficients, plan.detail)
        self._make(objective, source, at.sums, plan)
        if objective.precision == FLOAT32 and (math.isinf(at.value) or self._collinear(objective)):
            objective.use_float64()
            at = objective.on(source).evaluate(point.coefficients, plan.detail)
            self._make(objective, source, at.sums, plan)
        self._built_at, self._last_remaining = point.coefficients, math.inf
        self._read_by_then, self._value_by_then = objective.rows_read[0], point.value

    def _collinear(self, objective: Objective) -> bool:
        """Without a penalty, float32's rounding would decide how such columns share weight."""
        if not objective.penalty.has_free_slopes:
            return False
        model = self.model_for(objective)
        return isinstance(model, Hessian) and model.is_singular()

    def _make(self, objective: Objective, source: Source, sums: Sums, plan: Plan) -> None:
        if plan.detail == Detail.HESSIAN:
            damping = COARSE if objective.precision == FLOAT32 else self._damping
            self.model = Hessian(source, sums, damping, sampled=source is not objective.source)
        elif plan.detail == Detail.MEANS:
            self.model = Diagonal(source, sums)
        else:
            self.model = Blocks(source, sums, plan.detail)

    def restart(self, objective: Objective, point: Point, plan: Plan) -> None:
        """Begin again with a model that no step has tested."""
        self.build(objective, point, plan)
        self.assumed = None

    def refresh(self, objective: Objective, point: Point) -> None:
        """Make the same model again at `point`, keeping what its steps have shown."""
        old = self.model_for(objective)
        self.build(objective, point, Plan(old.detail, old.source.n_rows))
        self.model_for(objective).inherit(old)

    def resume(self, objective: Objective) -> None:
        """Go on with the same model on other rows, or with another penalty."""
        self.model_for(objective).forget()
        self._last_remaining = math.inf

    def _since_built(self, objective: Objective) -> float:
        """Passes since the model was made."""
        return (objective.rows_read[0] - self._read_by_then) / objective.source.n_rows

    def _next_plan(self, objective: Objective, point: Point) -> Plan:
        model = self.model_for(objective)
        plan = Plan(model.detail, model.source.n_rows)
        if isinstance(model, Hessian) and point.value < 0.75 * self._value_by_then:
            # It is out of date, which more rows would not mend. But every fit falls that far from
            # zero slopes, and with two classes a larger sample is cheap.
            assert self._built_at is not None
            if objective.shape[1] > 1 or self._built_at[1:].any():
                return plan
        spent = objective.rows_read[0] / objective.source.n_rows * planning.pass_cost(objective)
        return planning.next_plan(objective, plan, spent)

    def improve(self, objective: Objective, point: Point) -> None:
        plan = self._next_plan(objective, point)
        if self._built_at is point.coefficients:  # the same rows would give the same model
            plan = Plan(plan.detail, max(plan.n_rows, 4 * self.model_for(objective).source.n_rows))
        self.restart(objective, point, plan)
        if isinstance(self.model, Diagonal):
            self.model.newton = True

    def sharpen(self, objective: Objective, point: Point) -> Point | None:
        """Take the point and the model again with finer arithmetic. None if there is none finer."""
        if not objective.use_float64():
            if self._damping == FINEST or not isinstance(self.model, Hessian):
                return None
            self._damping = FINEST
        point = objective.evaluate(point.coefficients, Detail.DIAGONAL)
        self.improve(objective, point)
        return point

    def in_float64(self, objective: Objective, point: Point) -> Point:
        return (objective.precision == FLOAT32 and self.sharpen(objective, point)) or point

    def is_exact(self, objective: Objective, point: Point) -> bool:
        """Whether the model was made at this point from all rows, and gives true Newton steps."""
        model = self.model_for(objective)
        newton = not isinstance(model, Diagonal) or model.newton or objective.penalty.has_l1
        return newton and self._built_at is point.coefficients and model.source is objective.source

    def cover(self, objective: Objective, point: Point) -> None:
        """Enlarge a sample that lacks a rare column or class, since its steps would overshoot."""
        while point.detail >= Detail.DIAGONAL:
            model = self.model_for(objective)
            if model.source is objective.source:
                return
            if ratios(objective, point, model.diagonal).max() < 3:
                return
            self.restart(objective, point, Plan(model.detail, 4 * model.source.n_rows))

    def too_slow(
        self, objective: Objective, point: Point, remaining: float, goal: float, n_left: float
    ) -> bool:
        """Whether a better model would cost less than the passes that this one still needs.

        It is bought early where the `n_left` steps might otherwise run out.
        """
        before, self._last_remaining = self._last_remaining, remaining
        if math.isinf(before) or remaining <= goal:
            return False
        model, plan = self.model_for(objective), self._next_plan(objective, point)
        price = planning.cost(objective, plan) / planning.pass_cost(objective)
        model.rate = remaining / before if before > 0 else 1.0
        if isinstance(model, Diagonal):
            if model.newton or objective.penalty.has_l1:
                return (
                    plan.detail != model.detail or price < 4 or self._since_built(objective) > price
                )
            limit = min(QUASI_NEWTON_STEPS[objective.shape[1] > 1], n_left / 2)
            return model.n_steps >= limit
        price = min(planning.cost(objective, plan) / planning.step_cost(objective), n_left / 2)
        needed = math.log(goal / remaining) / math.log(min(model.rate, 0.7))
        return needed > price + 2 or model.n_steps > price + 3


def ratios(objective: Objective, point: Point, assumed: np.ndarray) -> np.ndarray:
    """Each coefficient's true curvature over the assumed; 1 for a column that L1 holds at zero."""
    assert point.sums.diagonal is not None
    ridge = objective.penalty.l2 + 1e-300
    with np.errstate(over="ignore"):
        result = (point.sums.diagonal + ridge) / (assumed + ridge)
    if objective.penalty.has_l1:
        held = (point.coefficients == 0) & (abs(point.gradient) < objective.penalty.l1)
        result[held.all(axis=1)] = 1
    return result
