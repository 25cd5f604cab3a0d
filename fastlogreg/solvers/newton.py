"""The Newton loop and its stopping rule, for every penalty, link and model of curvature."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..data.matrices import FLOAT32
from ..data.source import Detail
from ..objective import Objective, Point
from . import planning
from .line_search import line_search, moved, rounding, slope
from .models import Diagonal, Hessian, Kronecker, Model
from .planning import Plan

Report = Callable[[Point], bool]  # told of each iteration; True asks to stop

# Damping of the Hessian. It must exceed the rounding errors, and it hides flatter directions.
COARSE, FINE, FINEST = 1e-6, 1e-10, 1e-14
SEPARATED = 1e-9  # of the null model's loss: below this an unpenalised fit has no optimum to find
QUASI_NEWTON_STEPS = 12  # without a Hessian, before turning to conjugate gradients
POLISH_COST = 3e6  # a pass this cheap is spent on a last step that the goal does not need


class Status(Enum):
    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "out of iterations"
    STALLED = "stalled"
    STOPPED = "stopped"
    SEPARATED = "separated"


class Solution(NamedTuple):
    point: Point
    status: Status
    n_iter: int


class Newton:
    """Keeps its model of curvature between calls, for later stages, penalties and folds."""

    def __init__(self) -> None:
        self.model: Model | None = None
        self._damping = FINE
        self._built_at: np.ndarray | None = None
        # The diagonal that the last step assumed, and whether that was exact where it began.
        self._assumed: tuple[np.ndarray, bool] | None = None
        self._spent = 0.0  # on passes since the first model

    def minimise(
        self,
        objective: Objective,
        point: Point,
        gap: float,
        max_iter: int,
        report: Report | None = None,
        steer_to: float | None = None,
    ) -> Solution:
        """Go on until the relative gap is at most `gap`.

        With `steer_to`, only get within about that distance of the optimum, unverified.
        """
        cheap = planning.is_cheap(objective)
        open_ended = objective.penalty.unpenalised[1:].any()
        floor = SEPARATED * objective.null_value() if open_ended else 0.0
        n_iter, n_idle, before = 0, 0, math.inf
        if self.model is None:
            self.restart(objective, point, planning.first_plan(objective))
        self._bound(objective).forget()
        while point.value > floor:
            self._match_model(objective, point)
            model = self._bound(objective)
            goal = gap * point.value if steer_to is None else steer_to
            remaining, step = model.remaining(point), None
            if remaining <= goal and steer_to is not None:
                break
            if remaining <= goal and self._assumed is not None:
                point, verdict, step = self._verify(objective, point, goal)
                if verdict:
                    return Solution(
                        self._polished(objective, point, goal), Status.CONVERGED, n_iter
                    )
                if step is None:
                    before = math.inf
                    continue
            if n_iter == max_iter:
                return Solution(point, Status.OUT_OF_ITERATIONS, n_iter)
            if step is None and self._too_slow(objective, point, before, remaining, goal):
                self._improve(objective, point)
                before = math.inf
                continue

            detail = Detail.GRADIENT
            if steer_to is None and remaining < 3000 * goal and not model.certain(point, goal):
                detail = Detail.DIAGONAL  # likely the last pass, which `_verify` will want
            elif cheap and isinstance(model, Hessian) and model.source is objective.source:
                detail = Detail.HESSIAN
            read = objective.rows_read[0]
            step = model.step(objective, point, goal) if step is None else step
            trial, length = line_search(objective, point, step, detail)
            n_passes = (objective.rows_read[0] - read) / objective.source.n_rows
            self._spent += n_passes * planning.pass_cost(objective)

            idle = trial is None or trial.value > point.value * (1 - rounding(objective))
            n_idle = n_idle + 1 if idle and remaining > max(goal, before / 2) else 0
            if trial is None or n_idle > 3:
                if remaining <= goal and self._is_exact(objective, point):
                    break  # the start was the optimum, to rounding
                if not self._is_exact(objective, point):
                    self._improve(objective, point)
                elif objective.use_float64():
                    point = self._sharpen(objective, point)
                else:
                    close = remaining <= max(goal, 1e-11 * point.value)
                    return Solution(point, Status.CONVERGED if close else Status.STALLED, n_iter)
                n_idle, before = 0, math.inf
                continue
            model.learn(point, trial)
            self._assumed = model.diagonal, self._is_exact(objective, point)
            point, before, n_iter = trial, remaining, n_iter + 1
            if detail == Detail.HESSIAN:
                self._build(objective, point, Plan(detail, objective.source.n_rows))
            elif length < 0.3:
                self._improve(objective, point)
                before = math.inf
            if report is not None and report(point):
                return Solution(point, Status.STOPPED, n_iter)
        return Solution(point, Status.CONVERGED, n_iter)

    def _bound(self, objective: Objective) -> Model:
        assert self.model is not None
        self.model.bind(objective)
        return self.model

    def restart(self, objective: Objective, point: Point, plan: Plan) -> None:
        """Begin again with a new model."""
        self._build(objective, point, plan)
        self._assumed = None

    def _build(self, objective: Objective, point: Point, plan: Plan) -> None:
        """Make a model at `point`, from its own sums where they suffice."""
        source, sums = objective.source, point.sums
        if point.detail != plan.detail:
            if plan.n_rows < source.n_rows:
                source = source.sample(plan.n_rows)
                if 2 * source.n_rows < plan.n_rows:  # no sample that large is at hand
                    source = objective.source
            sampled = objective.on(source).evaluate(point.coefficients, plan.detail)
            if math.isinf(sampled.value) and objective.use_float64():
                sampled = objective.on(source).evaluate(point.coefficients, plan.detail)
            sums = sampled.sums
        if plan.detail == Detail.HESSIAN:
            damping = COARSE if objective.precision == FLOAT32 else self._damping
            self.model = Hessian(source, sums, damping)
        else:
            kind = Kronecker if plan.detail == Detail.POOLED else Diagonal
            self.model = kind(source, sums)
        self._built_at = point.coefficients

    def _is_exact(self, objective: Objective, point: Point) -> bool:
        """Whether the model was made at this point from all rows, and gives true Newton steps."""
        model = self._bound(objective)
        newton = not isinstance(model, Diagonal) or model.newton or objective.penalty.has_l1
        return newton and self._built_at is point.coefficients and model.source is objective.source

    def _next_plan(self, objective: Objective) -> Plan:
        model = self._bound(objective)
        return planning.next_plan(objective, Plan(model.detail, model.source.n_rows), self._spent)

    def _improve(self, objective: Objective, point: Point) -> None:
        self.restart(objective, point, self._next_plan(objective))
        if isinstance(self.model, Diagonal):
            self.model.newton = True

    def _sharpen(self, objective: Objective, point: Point) -> Point:
        """Take the point and the model again, after a change of precision."""
        point = objective.evaluate(point.coefficients, Detail.DIAGONAL)
        self._improve(objective, point)
        return point

    def _ratios(self, objective: Objective, point: Point, assumed: np.ndarray) -> np.ndarray:
        """Each coefficient's true curvature over the assumed; 1 for one that L1 holds at zero."""
        assert point.sums.diagonal is not None
        ridge = objective.penalty.l2 + 1e-300
        with np.errstate(over="ignore"):
            ratios = (point.sums.diagonal + ridge) / (assumed + ridge)
        if objective.penalty.has_l1:
            ratios[(point.coefficients == 0) & (abs(point.gradient) < objective.penalty.l1)] = 1
        return ratios

    def _match_model(self, objective: Objective, point: Point) -> None:
        """Enlarge a sample that lacks a rare column or class, since its steps would overshoot."""
        while point.detail >= Detail.DIAGONAL:
            model = self._bound(objective)
            if model.source is objective.source:
                break
            if self._ratios(objective, point, model.diagonal).max() < 10:
                break
            self._improve(objective, point)

    def _too_slow(
        self, objective: Objective, point: Point, before: float, remaining: float, goal: float
    ) -> bool:
        """Whether a better model would cost less than the passes that this one still needs."""
        model = self._bound(objective)
        if not model.n_steps or math.isinf(before) or remaining <= goal:
            return False
        plan = self._next_plan(objective)
        price = planning.cost(objective, plan) / planning.pass_cost(objective)
        if isinstance(model, Diagonal):
            if model.newton or objective.penalty.has_l1:
                return plan.detail != model.detail or price < 4 or model.n_steps >= 3
            return model.n_steps >= QUASI_NEWTON_STEPS
        rate = min(remaining / before, 0.7) if before > 0 else 0.7
        needed = math.log(goal / remaining) / math.log(rate)
        return needed > price + 2 or model.n_steps > price + 3

    def _verify(
        self, objective: Objective, point: Point, goal: float
    ) -> tuple[Point, bool, np.ndarray | None]:
        """Check the model's claim that the goal is met against the curvature of all rows.

        Too much assumed curvature hides a gap. It may come from a sample, from an earlier point,
        or from an outlier whose curvature fades with each step. If the claim fails, this either
        changes the model or returns a step to take.
        """
        model = self._bound(objective)
        if model.certain(point, goal):
            return point, True, None
        if point.detail < Detail.DIAGONAL:
            point = objective.evaluate(point.coefficients, Detail.DIAGONAL)
        assert self._assumed is not None
        assumed, was_exact = self._assumed
        least = 0.6 if model.source is objective.source else 0.3
        faded = self._ratios(objective, point, np.maximum(assumed, model.diagonal)) < least
        if faded.any() and not was_exact:
            self._improve(objective, point)
            return point, False, None
        if faded.any():
            # Leap to where the fading rows count for nothing. If the other rows still pull the
            # same way there, the outlier was hiding them.
            leap = 1000 * faded * model.step(objective, point, goal)
            far = objective.evaluate(moved(objective, point, leap))
            if math.isfinite(far.value) and (pull := slope(objective, far, leap)) < 0:
                # A pull that dies away is that of the fading rows themselves: they are separated.
                farther = objective.evaluate(moved(objective, point, 2 * leap))
                if not pull / 1000 < slope(objective, farther, leap) <= 0:
                    return point, False, leap
        if model.overlooked(point) > goal and self._damping > FINEST:
            if not objective.use_float64():
                self._damping = FINEST
            return self._sharpen(objective, point), False, None
        return point, True, None

    def _polished(self, objective: Objective, point: Point, goal: float) -> Point:
        model = self._bound(objective)
        if planning.pass_cost(objective) > POLISH_COST or not isinstance(model, Hessian):
            return point
        trial = objective.evaluate(moved(objective, point, model.step(objective, point, goal)))
        return trial if trial.value <= point.value * (1 + rounding(objective)) else point
