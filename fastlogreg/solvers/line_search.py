"""Find how far along a step the objective falls."""

import math
from collections.abc import Callable

import numpy as np

from ..objective.function import Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail

ARMIJO = 1e-4  # the share of the promised fall that a step must deliver
WOLFE = 0.9  # a step that was cut must go on until this share of its first slope is left
EXPONENTIAL = 0.33  # where the loss falls exponentially, a Newton step leaves 1 / e of the slope
MAX_TRIALS = 100

Trial = Callable[[float], tuple[Point, float]]  # the point at a length, and the slope on arriving


def rounding(point: Point, diagonal: np.ndarray | None = None) -> float:
    """The change in value that rounding alone can make.

    The Hessian's `diagonal` shows where margins are differences of huge terms, which adds to it.
    """
    noise = (1e-7 if point.objective.precision == FLOAT32 else 1e-14) * abs(point.value)
    if diagonal is None:
        return noise
    terms = np.vdot(point.coefficients**2, diagonal) / point.objective.source.n_rows
    return noise + 2e-15 * math.sqrt(terms * min(abs(point.sums.loss), 1))


def line_search(
    point: Point, step: np.ndarray, detail: Detail, noise: float, stretch: bool = False
) -> tuple[Point | None, float]:
    """The first acceptable point and its share of the step; None if rounding hides progress.

    With `stretch`, go further while it pays: where the loss falls exponentially, as on nearly
    separated classes or for an outlier, a Newton step adds only about 1 to the margins.
    """

    def trial(length: float) -> tuple[Point, float]:
        new = point.objective.evaluate(point.moved(step if length == 1 else length * step), detail)
        return new, math.inf if math.isinf(new.value) else -new.slope(-step)

    first_slope, face = point.slope(step), point.objective.penalty.face
    best, length = None, 1.0
    low, high = (0.0, point.value, first_slope), (1.0, math.inf, math.inf)
    for count in range(MAX_TRIALS if first_slope < 0 else 0):
        new, slope = trial(length)
        rise = new.value - point.value
        # By convexity a slope that is still negative proves a fall, even one lost in rounding.
        level = rise <= max(1e3 * noise, 1e-9 * abs(point.value))
        if (slope <= 0 and level) or rise <= ARMIJO * length * first_slope + noise:
            stretches = stretch and length == 1 and slope < EXPONENTIAL * first_slope
            if stretches and face(new.coefficients)[face(point.coefficients)].all():
                return _stretched(trial, new, first_slope, _room(point, step))
            # A cut step goes on until an outlier's curvature shows, or the next would be cut too.
            if length == 1 or slope > WOLFE * first_slope:
                return new, length
            best, low = new, (length, new.value, slope)
        elif (level and -first_slope * length < noise) or slope <= first_slope:
            break
        else:
            high = length, new.value, slope
        # Where the tangents meet: half way on a parabola, and at the kink that an outlier makes.
        width = high[0] - low[0]
        share = (high[2] - (high[1] - low[1]) / width) / (high[2] - low[2])
        share = min(max(share, 1e-6), 0.99 if count % 2 else 0.5) if math.isfinite(share) else 1e-3
        if not low[0] < (length := low[0] + share * width) < high[0]:
            break
    return best, low[0]


def _room(point: Point, step: np.ndarray) -> float:
    """The length at which a bound stops the step."""
    if point.objective.penalty.is_smooth:
        return math.inf
    lower, upper = point.objective.penalty.bounds
    lengths = (np.where(step < 0, lower, upper) - point.coefficients) / step
    return float(lengths.min(where=step != 0, initial=math.inf))


def _stretched(trial: Trial, best: Point, first_slope: float, room: float) -> tuple[Point, float]:
    length = 1.0
    for _ in range(MAX_TRIALS):
        if 2 * length > room:
            break
        new, slope = trial(2 * length)
        if slope >= 0 and new.value >= best.value:
            break
        fell_steeply = length < 4 and new.value < best.value / 2
        best, length = new, 2 * length
        # A slope that holds shows a step that damping, and not curvature, kept short.
        if slope >= 0 or not (fell_steeply or slope < first_slope / 2):
            break
    return best, length
