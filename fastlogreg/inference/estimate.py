"""Take a fitted model to its exact optimum, and find which coefficients the data determines."""

import math
from typing import NamedTuple

import numpy as np

from ..objective.function import Objective, Point
from ..objective.penalty import Penalty
from ..solvers import exact
from ..solvers.line_search import line_search, moved
from ..sources.source import Detail
from . import firth
from .information import MAX_COEFFICIENTS, Information, against_first, free_coefficients, hessian_of
from .separation import design_gram, find_separation, separating_columns


class Estimate(NamedTuple):
    """A polished fit. The last three fields are uncentred, and shaped like its coefficients."""

    objective: Objective  # without the rows that are separated
    coefficients: np.ndarray
    loss: float
    information: Information | None  # None if penalised
    collinear: np.ndarray
    separated: np.ndarray
    escape: np.ndarray  # the sign of each coefficient that is infinite


def estimate_from(
    objective: Objective, start: np.ndarray, slack: float, use_firth: bool
) -> Estimate:
    """`start` is the model's centred coefficients, due within a relative gap of `slack`."""
    objective.use_float64()
    if use_firth:
        return _firth(objective, start, slack)
    if objective.penalty.unpenalised.all():
        return _unpenalised(objective, start, slack)
    return _penalised(objective, start, slack)


def not_training_data(reason: str) -> ValueError:
    return ValueError(f"summary needs the data that the model was fitted on, but {reason}.")


def _check_gain(objective: Objective, before: float, gain: float, slack: float) -> None:
    # The floor is for separated data, where the loss is near zero and any gain is relatively large.
    if not gain <= slack * max(before, objective.null_value() / 100):
        raise not_training_data(
            "the model is not at the optimum for this data. Pass the same X, y, sample_weight and "
            "offset as to fit. If they are the same, the fit did not converge, or the parameters "
            "have changed since"
        )


def _entry(objective: Objective, start: np.ndarray, detail: Detail) -> Point:
    point = objective.evaluate(start, detail)
    if math.isinf(point.value):
        objective.source.check_finite()
        raise not_training_data("the model's loss on this data is not finite")
    return point


def _penalised(objective: Objective, start: np.ndarray, slack: float) -> Estimate:
    before = _entry(objective, start, Detail.GRADIENT).value
    point = exact.solve(objective, start, 1e-14, 100).point
    _check_gain(objective, before, before - point.value, slack)
    nothing, separated = np.zeros((2, *objective.shape), bool)
    if (columns := separating_columns(objective, point)) is not None:
        separated[1 + columns] = True
    return Estimate(
        objective, point.coefficients, point.sums.loss, None, nothing, separated, nothing
    )


def _firth(objective: Objective, start: np.ndarray, slack: float) -> Estimate:
    jeffreys = firth.Jeffreys(objective)
    before = _entry(jeffreys, start, Detail.HESSIAN)
    after = firth.minimise(jeffreys, before, 1e-8, 100).point
    _check_gain(objective, before.value, before.value - after.value, slack)
    loss = objective.evaluate(after.coefficients).value
    information = Information(hessian_of(after.sums), free_coefficients(objective))
    collinear, nothing = information.undetermined(objective.centre), np.zeros(objective.shape, bool)
    return Estimate(objective, after.coefficients, loss, information, collinear, nothing, nothing)


def _unpenalised(objective: Objective, start: np.ndarray, slack: float) -> Estimate:
    point, free = _entry(objective, start, Detail.HESSIAN), free_coefficients(objective)
    before, centre = point.value, objective.centre
    step = Information(hessian_of(point.sums), free).solve(point.gradient)
    _check_gain(objective, before, float(np.vdot(step, point.gradient)) / 2, slack)
    separation, limit = find_separation(objective, point, MAX_COEFFICIENTS), objective
    if separation is not None:
        limit = objective.on(separation.limit(objective.source))
        point = limit.evaluate(start, Detail.HESSIAN)
    coefficients, loss, information = _maximise(limit, point, free)
    _check_gain(objective, before, before - loss, slack)
    undetermined = information.undetermined(centre) & free
    collinear, escape = undetermined, np.zeros(objective.shape)
    if separation is not None:
        escape = np.sign(against_first(objective.uncentred(separation.direction))) * undetermined
        collinear = Information(design_gram(objective), free).undetermined(centre) & (escape == 0)
    separated = undetermined & ~collinear
    return Estimate(limit, coefficients, loss, information, collinear & free, separated, escape)


def _maximise(
    objective: Objective, point: Point, free: np.ndarray
) -> tuple[np.ndarray, float, Information]:
    """Newton's method, until a step is too small to change the Hessian."""
    enough = min(1e-14, 1e-8 / objective.source.n_rows)
    for _ in range(50):
        information = Information(hessian_of(point.sums), free)
        step = -information.solve(point.gradient)
        decrement = -float(np.vdot(step, point.gradient))
        if decrement <= enough:
            return moved(objective, point, step), point.value - decrement / 2, information
        trial = line_search(objective, point, step, Detail.HESSIAN)[0]
        if trial is None:
            break
        point = trial
    return point.coefficients, point.value, information


def count_parameters(objective: Objective, estimate: Estimate) -> int:
    """The number of parameters: infinite ones count, and redundant ones do not."""
    assert estimate.information is not None
    if not estimate.separated.any():
        return estimate.information.rank
    return Information(design_gram(objective), free_coefficients(objective)).rank


def null_loss(objective: Objective, has_offset: bool) -> float:
    """Of the model without columns. It keeps the intercept and the offsets."""
    if not has_offset:
        return objective.null_value()
    narrow = objective.select(np.arange(2))
    free = free_coefficients(narrow)
    free[1:] = False
    narrow = narrow.with_penalty(Penalty(*np.zeros((2, 2, 1))))
    return _maximise(narrow, narrow.evaluate(narrow.null_model(), Detail.HESSIAN), free)[1]
