"""Find how far along a step the objective falls."""

import math

import numpy as np

from ..data.matrices import FLOAT32
from ..data.source import Detail
from ..objective import Objective, Point


def rounding(objective: Objective) -> float:
    """The relative change in value that rounding alone can make."""
    return 1e-7 if objective.precision == FLOAT32 else 1e-14


def moved(objective: Objective, point: Point, step: np.ndarray) -> np.ndarray:
    coefficients = point.coefficients + step
    if not objective.fit_intercept:
        coefficients[0] = 0
    return coefficients


def slope(objective: Objective, point: Point, step: np.ndarray, leaving: bool = False) -> float:
    """Of the objective along `step`, on arriving at `point` or on leaving it. L1 makes them differ."""
    result = float(np.vdot(point.gradient, step))
    if objective.penalty.has_l1:
        signs = np.sign(
            np.where(point.coefficients == 0, step if leaving else -step, point.coefficients)
        )
        result += float(np.vdot(objective.penalty.l1 * signs, step))
    return result


def line_search(
    objective: Objective, point: Point, step: np.ndarray, detail: Detail
) -> tuple[Point | None, float]:
    """The first acceptable point and its share of the step; None if rounding hides any progress."""
    first_slope = slope(objective, point, step, leaving=True)
    noise = rounding(objective) * point.value
    length = 1.0
    for _ in range(40 if first_slope < 0 else 0):
        trial = objective.evaluate(moved(objective, point, length * step), detail)
        if math.isinf(trial.value):
            length *= 1e-3
            continue
        rise, last_slope = trial.value - point.value, slope(objective, trial, step)
        # By convexity a slope that is still negative proves a fall, even one lost in rounding.
        if rise <= 1e-4 * length * first_slope + noise or last_slope <= 0:
            return trial, length
        if -first_slope * length < noise:
            break
        # Where the two tangents meet: half way on a parabola, and at the kink that an outlier makes.
        meeting = (last_slope * length - rise) / (last_slope - first_slope)
        length = min(max(meeting, 1e-6 * length), 0.7 * length)
    return None, 0.0
