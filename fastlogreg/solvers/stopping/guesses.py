"""A proof from the table of dual ascent."""

import math

import numpy as np

from ...objective.function import Objective, Point
from ...sources.ascent import Ascent
from .dual_point import Certificate, Dual, with_intercepts
from .rounding import Rounding

STIFF = 1e6  # times its ridge: a column with such curvature is too dear for the ridge to pay for
MOST_STIFF = 30, 1000  # columns, and their coefficients
MAGNIFICATION = 8  # of the sample on which their gradient is removed
MEAN_SHARE = 0.1  # of a row's squared length that its class's mean has, roughly


def _stiff_rows(objective: Objective) -> np.ndarray:
    """Of the coefficients: such as a few raw numbers beside many levels."""
    assert objective.squares is not None
    curvatures = objective.link.most_curvature * objective.squares[1:, 0]
    stiff = 1 + np.flatnonzero(curvatures > STIFF * objective.penalty.l2[1:, 0])
    few = len(stiff) <= min(MOST_STIFF[0], MOST_STIFF[1] / objective.shape[1])
    return stiff if few else stiff[:0]


def prices(objective: Objective) -> np.ndarray:
    """Roughly what a unit square of each row of the gradient adds to a proof's bound."""
    assert objective.squares is not None
    ridge, squares = objective.penalty.l2[:, 0], objective.squares[:, 0]
    removed = np.append(_stiff_rows(objective), np.arange(int(objective.free_intercept)))
    found = np.divide(0.5, ridge, np.zeros_like(ridge), where=ridge > 0)
    found[removed] = 0
    # Removing it takes a step, which also moves the other columns' gradient by their means.
    curvature = objective.link.most_curvature / objective.shape[1] / 4
    found[removed] = (MAGNIFICATION / 2 / curvature + MEAN_SHARE * found @ squares) / squares[
        removed
    ]
    return found


@np.errstate(all="ignore")  # what cannot be bounded is infinite or NaN, and proves nothing
def certify_by_guesses(point: Point, ascent: Ascent, allowed: float) -> Certificate:
    """The guesses only suggest a dual point. A pass makes it feasible, and measures it."""
    objective, rounding, dual = point.objective, Rounding.of(point), Dual.at(point)
    intercepts = np.arange(objective.shape[0])[:, None] == 0
    ridge_may_do = dual.certificate(rounding, intercepts).excess <= allowed
    if ridge_may_do and (found := with_intercepts(dual).certificate(rounding)).excess <= allowed:
        return found
    sums = ascent.approach(point.coefficients, objective.precision)
    objective.meter.rows += objective.source.n_rows
    assert sums.falls is not None
    gradient, distance = point.gradient + sums.gradient / sums.weight, sums.loss / sums.weight
    dual = dual._replace(gradient=gradient, distance=math.sqrt(distance), fall=sums.falls[0])
    if len(stiff := _stiff_rows(objective)):
        dual = with_intercepts(dual, stiff)  # inexactly, if they are collinear with the intercept
    return with_intercepts(dual).certificate(rounding)
