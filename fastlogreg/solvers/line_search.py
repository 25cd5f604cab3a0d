"""Find how far along a step the objective falls."""

import math

import numpy as np

from ..objective.function import Objective, Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail


def rounding(objective: Objective) -> float:
    """The relative change in value that rounding alone can make."""
    return 1e-7 if objective.precision == FLOAT32 else 1e-14


def moved(objective: Objective, point: Point, step: np.ndarray, length: float = 1) -> np.ndarray:
    coefficients = point.coefficients + (step if length == 1 else length * step)
    if not objective.fit_intercept:
        coefficients[0] = 0
    return coefficients


def slope(objective: Objective, point: Point, step: np.ndarray, leaving: bool = False) -> float:
    """Of the objective along `step`, on arriving at `point` or, for L1, on leaving it."""
    result = float(np.vdot(point.gradient, step))
    if objective.penalty.has_l1:
        signs = np.sign(
            np.where(point.coefficients == 0, step if leaving else -step, point.coefficients)
        )
        result += float(np.vdot(objective.penalty.l1 * signs, step))
    return result


def line_search(
    objective: Objective, point: Point, step: np.ndarray, detail: Detail, stretch: bool = False
) -> tuple[Point | None, float]:
    """The first acceptable point and its share of the step; None if rounding hides progress.

    With `stretch`, go further while it pays: where the loss falls exponentially, as on nearly
    separated classes, a Newton step adds only about 1 to the margins.
    """
    first_slope = slope(objective, point, step, leaving=True)
    noise = rounding(objective) * point.value
    length = too_long = 1.0
    for _ in range(40 if first_slope < 0 else 0):
        trial = objective.evaluate(moved(objective, point, step, length), detail)
        if math.isinf(trial.value):
            length, too_long = 1e-3 * length, length
            continue
        rise, last_slope = trial.value - point.value, slope(objective, trial, step)
        # By convexity a slope that is still negative proves a fall, even one lost in rounding.
        proved = last_slope <= 0 and rise <= max(1e3 * noise, 1e-9 * point.value)
        if proved or rise <= 1e-4 * length * first_slope + noise:
            # A step that L1 ends at a zero must end there.
            if (
                stretch
                and length == 1
                and last_slope < 0.33 * first_slope
                and trial.coefficients[point.coefficients != 0].all()
            ):
                return _stretched(objective, point, step, trial, first_slope)
            if length < 1 and last_slope < 0.9 * first_slope:
                return _up_to_kink(objective, point, step, trial, length, too_long)
            return trial, length
        if -first_slope * length < noise or last_slope <= first_slope:
            break
        # Where the tangents meet: half way on a parabola, and at the kink that an outlier makes.
        meeting = (last_slope * length - rise) / (last_slope - first_slope)
        length, too_long = min(max(meeting, 1e-6 * length), 0.7 * length), length
    return None, 0.0


def _up_to_kink(
    objective: Objective, point: Point, step: np.ndarray, best: Point, low: float, high: float
) -> tuple[Point, float]:
    """Bisect until an outlier's curvature shows, or the next step would run into it again."""
    steep = 0.9 * slope(objective, best, step)
    for _ in range(50):
        middle = (low + high) / 2
        trial = objective.evaluate(moved(objective, point, step, middle), best.detail)
        if math.isinf(trial.value) or (last_slope := slope(objective, trial, step)) > 0:
            high = middle
            continue
        best, low = trial, middle
        if last_slope > steep:
            break
    return best, low


def _stretched(
    objective: Objective, point: Point, step: np.ndarray, best: Point, first_slope: float
) -> tuple[Point, float]:
    length = 1.0
    for _ in range(30):
        trial = objective.evaluate(moved(objective, point, step, 2 * length), best.detail)
        if trial.value >= best.value:
            break
        fell_steeply = length < 4 and trial.value < best.value / 2
        best, length = trial, 2 * length
        # A slope that holds shows a step that damping, and not curvature, kept short.
        if not fell_steeply and slope(objective, trial, step) > first_slope / 2:
            break
    return best, length


def find_leap(
    objective: Objective, point: Point, step: np.ndarray, fall: float
) -> np.ndarray | None:
    """A large multiple of `step` that lowers the value by `fall`, or else as far as any does.

    An outlier's curvature keeps Newton steps tiny until it has faded, and so hides the pull of the
    other rows. That pull outlasts the outlier's, while on separated data none is left.
    """
    leap = None
    for _ in range(100):
        step = 6 * step
        far = objective.evaluate(moved(objective, point, step))
        if far.value < point.value - fall:
            return step
        if far.value > point.value * (1 + rounding(objective)) or slope(objective, far, step) >= 0:
            break
        leap = step
    return leap
