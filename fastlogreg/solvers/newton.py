"""The Newton loop and its stopping rule, for every penalty, link and model of curvature."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..objective.function import Objective, Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail
from . import planning
from .curvature import Curvature, ratios
from .line_search import find_leap, line_search, moved, rounding, slope
from .linear import TINY
from .models import Hessian
from .planning import Plan

Report = Callable[[Point], bool]  # told of each iteration; True asks to stop

SEPARATED = 1e-9  # of the null model's loss: below this an unpenalised fit has no optimum to find
ROUNDING_LEVEL = 1e-11  # a relative gap that needs no warning, whatever was asked for
FADED = 1e-11  # of the value: a loss this small hides no more
VANISHED = 1e-20  # of the value: not even a wild value's loss hides anything below this
FINEST_IN_FLOAT32 = 1e-9  # relative gap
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


class _Iterations:
    """Counts steps against `max_iter`, and reports each whole iteration."""

    def __init__(self, max_iter: int, report: Report | None) -> None:
        self.left = float(max_iter)
        self.weight = 1.0  # of each further step
        self._max_iter, self._report, self.n_reported = max_iter, report, 0

    def add(self, share: float, point: Point) -> bool:
        """True if the report asks to stop."""
        self.left = max(self.left - self.weight * share, 0)
        return self._max_iter - self.left >= self.n_reported + 1 and self._tell(point)

    def finish(self, point: Point) -> int:
        if self._max_iter - self.left > self.n_reported:
            self._tell(point)
        return self.n_reported

    def _tell(self, point: Point) -> bool:
        self.n_reported += 1
        return self._report is not None and self._report(point)


class Newton:
    """Keeps its model of curvature between calls, for later samples, penalties and folds."""

    def __init__(self, polishes: bool = True) -> None:
        self.curvature, self._polishes = Curvature(), polishes

    def steer(self, objective: Objective, point: Point, distance: float) -> np.ndarray:
        """Coefficients whose value is within about `distance` of the optimum, unverified."""
        curvature = self.curvature
        for n_left in range(30, 0, -1):
            curvature.cover(objective, point)
            model = curvature.model_for(objective)
            gain = model.gain(point)
            if gain <= distance and n_left < 30:
                break
            if curvature.too_slow(objective, point, gain, distance, n_left):
                curvature.improve(objective, point)
                continue
            step = model.step(objective, point, distance)
            left = gain * (1.5 * model.rate + gain / point.value)  # by sampling, and by bending
            if min(gain / 25, left / 2) <= distance and isinstance(model, Hessian):
                return moved(objective, point, step)
            trial = self._advance(objective, point, step, likely_last=False)
            if trial is None:
                break
            point = trial
        return point.coefficients

    def minimise(
        self,
        objective: Objective,
        point: Point,
        gap: float,
        max_iter: int,
        report: Report | None = None,
    ) -> Solution:
        """Go on until the relative gap is at most `gap`."""
        if self.curvature.model is None:
            self.curvature.restart(objective, point, planning.first_plan(objective))
        self.curvature.resume(objective)
        count = _Iterations(max_iter, report)
        point, status = self._iterate(objective, point, gap, count)
        if status == Status.CONVERGED and self._polishes:
            point, status = self._polish(objective, point, gap, count)
        if status == Status.SEPARATED:  # for the caller to diagnose
            status = Status.CONVERGED
        return Solution(point, status, count.finish(point))

    def _iterate(
        self, objective: Objective, point: Point, gap: float, count: _Iterations
    ) -> tuple[Point, Status]:
        curvature, least, n_idle, values = self.curvature, math.inf, 0, [point.value]
        floor = SEPARATED * objective.null_value() if objective.penalty.has_free_slopes else 0.0
        while point.value > floor:
            # float32 passes flush losses below 1e-26 to zero, which a value this small would feel.
            # And a Hessian that needs this many steps is too coarse for nearly collinear columns.
            if point.value < 1e-14 or (len(values) > 30 and isinstance(curvature.model, Hessian)):
                point = curvature.in_float64(objective, point)
            curvature.cover(objective, point)
            model, goal = curvature.model_for(objective), gap * point.value
            remaining, leap = model.remaining(point), None
            if isinstance(model, Hessian):
                remaining = max(remaining, _still_falling(values, rounding(objective)))
            if remaining <= goal and curvature.assumed is None and model.certain():
                count.add(1, point)  # the start needs no step to prove it
                return point, Status.CONVERGED
            if remaining <= goal and curvature.assumed is not None:
                point, status, leap = self._verify(objective, point, goal)
                if status is not None:
                    return point, status
                if leap is None:
                    continue
            if count.left <= 0:
                return point, Status.OUT_OF_ITERATIONS
            held_back = remaining > goal and len(values) > 2 and model.is_held_back()
            if held_back and (sharper := curvature.sharpen(objective, point)):
                point = sharper
                continue
            if curvature.too_slow(
                objective, point, remaining, goal, count.left / model.iteration_share
            ):
                curvature.improve(objective, point)
                continue

            exact = curvature.is_exact(objective, point)
            step = model.step(objective, point, goal) if leap is None else leap
            likely_last = remaining * model.rate < 2 * goal and not model.certain()
            if leap is None and not likely_last and isinstance(model, Hessian):
                step, likely_last = _corrected(objective, model, point, step, remaining / goal)
            if n_idle < 4 and (trial := self._advance(objective, point, step, likely_last)):
                idle = trial.value > point.value * (1 - rounding(objective))
                n_idle = n_idle + 1 if idle and remaining > max(goal, least / 2) else 0
                point, least = trial, min(least, remaining)
                values.append(point.value)
                if count.add(model.iteration_share, point):
                    return point, Status.STOPPED
                continue

            # No progress: blame the model, then the arithmetic.
            n_idle, values = 0, [point.value]
            if not exact:
                curvature.improve(objective, point)
            elif remaining <= goal and curvature.assumed is None:
                curvature.assumed = model.diagonal, True  # so that the claim is verified
            elif sharper := curvature.sharpen(objective, point):
                point = sharper
            else:
                close = remaining <= max(goal, ROUNDING_LEVEL * point.value)
                return point, Status.CONVERGED if close else Status.STALLED
        return point, Status.SEPARATED

    def _advance(
        self, objective: Objective, point: Point, step: np.ndarray, likely_last: bool
    ) -> Point | None:
        """Move along a step, and tell the model of it. None if rounding hides any progress."""
        curvature, source = self.curvature, objective.source
        model, detail = curvature.model_for(objective), Detail.GRADIENT
        due = model.is_due()
        if due and model.source is source:
            detail = model.detail
        elif likely_last:
            detail = Detail.DIAGONAL  # for `_verify`
        elif isinstance(model, Hessian) and model.source is source and planning.is_cheap(objective):
            detail = Detail.HESSIAN
        if isinstance(model, Hessian) and source.n_scores > 1:
            # Steps sum to zero over the classes, so none would undo what rounding has left.
            step = objective.penalty.balance(point.coefficients + step) - point.coefficients
        exact = curvature.is_exact(objective, point)
        trial, length = line_search(objective, point, step, detail, stretch=exact)
        if trial is None:
            return None
        curvature.assumed = model.diagonal, exact
        if detail == Detail.HESSIAN:
            curvature.build(objective, trial, Plan(detail, source.n_rows))
        elif length < 0.3 and isinstance(model, Hessian):
            curvature.improve(objective, trial)
        else:
            model.learn(point, trial)
            if due:
                curvature.refresh(objective, trial)
        return trial

    def _verify(
        self, objective: Objective, point: Point, goal: float
    ) -> tuple[Point, Status | None, np.ndarray | None]:
        """Check the model's claim that the goal is met against the curvature of all rows.

        Too much assumed curvature hides a gap. It may come from a sample, from an earlier point,
        or from an outlier whose curvature fades with each step. Returns a verdict, or else either
        changes the model or returns a step to take.
        """
        curvature = self.curvature
        model = curvature.model_for(objective)
        if model.certain() or _ridge_bound(objective, point) <= goal:
            return point, Status.CONVERGED, None
        if point.detail < Detail.DIAGONAL:
            point = objective.evaluate(point.coefficients, Detail.DIAGONAL)
        assert curvature.assumed is not None
        assumed, was_exact = curvature.assumed
        least = 0.6 if model.source is objective.source else 0.3
        faded = ratios(objective, point, np.maximum(assumed, model.diagonal)) < least
        if faded.any():
            if not was_exact:
                curvature.improve(objective, point)
                return point, None, None
            if objective.precision == FLOAT32:  # the steps that follow gain less than it can see
                return curvature.in_float64(objective, point), None, None
            # What fading curvature hides may lie along any mix of classes, so follow it to its end.
            step = faded.any(axis=1, keepdims=True) * model.step(objective, point, goal)
            if abs(slope(objective, point, step, leaving=True)) > VANISHED * point.value:
                if (leap := find_leap(objective, point, step, goal / 3)) is None:
                    curvature.improve(objective, point)
                return point, None, leap
        overlooked = model.overlooked(point)
        if overlooked > goal and (sharper := curvature.sharpen(objective, point)):
            return sharper, None, None
        doubtful = overlooked > max(goal, 1e-6 * point.value)
        return point, Status.STALLED if doubtful else Status.CONVERGED, None

    def _polish(
        self, objective: Objective, point: Point, gap: float, count: _Iterations
    ) -> tuple[Point, Status]:
        """Where passes are cheap, take a step that the goal does not need."""
        model = self.curvature.model_for(objective)
        if planning.pass_cost(objective) > POLISH_COST or not isinstance(model, Hessian):
            return point, Status.CONVERGED
        step = model.step(objective, point, 0)
        trial = objective.evaluate(moved(objective, point, step))
        before, after = slope(objective, point, step, leaving=True), slope(objective, trial, step)
        if trial.value > point.value * (1 + rounding(objective)):
            trial = point
        # A slope that is still steep, or a long way here, shows curvature that fades along some mix
        # of columns. Until it has gone it hides the pull of other rows, which only a ridge bounds.
        fading = after < min(0.2 * before, -FADED * point.value) or count.n_reported >= 8
        status, tighter = Status.CONVERGED, gap
        count.weight = 0.25  # these steps are mostly a check, which should not use up `max_iter`
        while fading and tighter > FADED and _ridge_bound(objective, trial) > gap * trial.value:
            tighter /= 500
            if tighter < FINEST_IN_FLOAT32:
                trial = self.curvature.in_float64(objective, trial)
            trial, status = self._iterate(objective, trial, tighter, count)
            fading = status == Status.CONVERGED
        return trial, Status.CONVERGED if status == Status.STALLED else status


def _ridge_bound(objective: Objective, point: Point) -> float:
    """The most that the slopes can gain, whatever the curvature of the loss."""
    pull = objective.penalty.violation(point.coefficients, point.gradient)[1:]
    return float(np.vdot(pull, pull / (objective.penalty.l2[1:] + TINY))) / 2


def _corrected(
    objective: Objective, model: Hessian, point: Point, step: np.ndarray, reduction: float
) -> tuple[np.ndarray, bool]:
    """The step, made the last one if it can be by what more rows say of the curvature along it.

    That takes a fraction of a pass, where their whole Hessian or one more step would take a pass.
    """
    sample = planning.correcting_sample(objective, model.source, reduction)
    if sample is None or objective.penalty.has_l1:
        return step, False
    halfway = moved(objective, point, step, 0.5)
    left = point.gradient + objective.on(sample).hessian_product(halfway, step)
    correction = model.solve(objective.penalty.balance(left))
    if not np.vdot(left, correction) < -0.25 * np.vdot(point.gradient, step):
        return step, False  # the two disagree too much for either to be trusted
    return step - correction, True


def _still_falling(values: list[float], noise: float) -> float:
    """What slow, steady falls in value would still add up to, whatever the model says."""
    if len(values) < 3:
        return 0.0
    before, last = values[-3] - values[-2], values[-2] - values[-1]
    if last <= noise * values[-1] or last < 0.3 * before:
        return 0.0
    rate = min(last / max(before, last), 0.9)
    return 2 * last * rate / (1 - rate)
