"""A proof from the table of dual ascent."""

import math

import numpy as np

from ...objective.function import Point
from ...sources.ascent import Ascent
from .dual_point import Certificate, Dual, with_intercepts
from .rounding import Rounding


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
    return with_intercepts(dual).certificate(rounding)
