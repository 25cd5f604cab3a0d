"""Take a fitted model to its exact optimum, and find which coefficients the data determines."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..objective.function import Objective, Point
from ..objective.penalty import elastic_net
from ..solvers import exact, newton
from ..solvers.models import Hessian
from ..solvers.stopping import Estimated, certify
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
    objective = objective.with_precision()
    if use_firth:
        return _firth(objective, start, slack)
    if objective.penalty.unpenalised.all() and objective.penalty.is_smooth:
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
    point = objective.evaluate_checked(start, detail)
    if math.isinf(point.value):
        raise not_training_data("the model's loss on this data is not finite")
    return point


def _penalised(objective: Objective, start: np.ndarray, slack: float) -> Estimate:
    before = _entry(objective, start, Detail.GRADIENT).value
    solution = exact.solve(objective, start, 1e-14, 100)
    point = solution.point
    _check_gain(objective, before, abs(before - point.value), slack)
    nothing, separated = np.zeros((2, *objective.shape), bool)
    if (columns := separating_columns(solution)) is not None:
        separated[1 + columns] = True
    information, collinear = None, nothing
    if objective.penalty.unpenalised.all():  # there are only bounds
        free = free_coefficients(objective)
        if objective.shape[1] == 1:
            free &= objective.penalty.face(point.coefficients)
        sums = objective.means(point.coefficients, Detail.HESSIAN)
        information = Information(hessian_of(sums), free)
        collinear = information.undetermined(objective.centre) & free & ~separated
    return Estimate(
        objective, point.coefficients, point.sums.loss, information, collinear, separated, nothing
    )


def held_by_bounds(estimate: Estimate) -> np.ndarray:
    """A mask of the coefficients that a bound decides.

    With many classes one coefficient at a bound only fixes its row's shift, and two hold the row.
    """
    w, (lower, upper) = estimate.coefficients, estimate.objective.penalty.bounds
    counts = np.count_nonzero((w == lower) | (w == upper), axis=1)
    return np.broadcast_to(counts[:, None] >= min(w.shape[1], 2), w.shape)


def _firth(objective: Objective, start: np.ndarray, slack: float) -> Estimate:
    jeffreys = firth.with_prior(objective)
    before = _entry(jeffreys, start, Detail.HESSIAN)
    after = firth.minimise(before, 1e-8, 100).point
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
    certificate = certify(point, Hessian(point), slack * before)
    separation, limit = find_separation(point, certificate, MAX_COEFFICIENTS), objective
    if separation is not None:
        limit = objective.on(separation.limit(objective.source))
        point = limit.evaluate(start, Detail.HESSIAN)
    coefficients, loss, information = _maximise(point)
    _check_gain(objective, before, before - loss, slack)
    undetermined = information.undetermined(centre) & free
    collinear, escape = undetermined, np.zeros(objective.shape)
    if separation is not None:
        escape = np.sign(against_first(objective.uncentred(separation.direction))) * undetermined
        collinear = Information(design_gram(objective), free).undetermined(centre) & (escape == 0)
    separated = undetermined & ~collinear
    return Estimate(limit, coefficients, loss, information, collinear & free, separated, escape)


def _maximise(point: Point) -> tuple[np.ndarray, float, Information]:
    """Newton's method, until a step is too small to change the Hessian."""
    enough = min(1e-14, 1e-8 / point.objective.source.n_rows) / 2
    point = newton.minimise(point, Hessian(point), Estimated(enough), 50).point
    information = Information(hessian_of(point.sums), free_coefficients(point.objective))
    step = -information.solve(point.gradient)
    return point.moved(step), point.value + point.slope(step) / 2, information


def count_parameters(objective: Objective, estimate: Estimate) -> int:
    """The number of parameters: infinite ones count, and redundant ones do not."""
    if estimate.information is None:
        return int(free_coefficients(objective).sum())
    if not (estimate.separated.any() and objective.penalty.is_smooth):
        return estimate.information.rank
    return Information(design_gram(objective), free_coefficients(objective)).rank


def has_constant(objective: Objective) -> bool:
    """Whether there is an intercept, or the columns can be combined to give one."""
    if objective.fit_intercept:
        return True
    gram, free = design_gram(objective), free_coefficients(objective)
    with_intercept = free_coefficients(replace(objective, fit_intercept=True))
    return Information(gram, with_intercept).rank == Information(gram, free).rank


def null_loss(objective: Objective, has_offset: bool, constant: bool) -> float:
    """Of the model without columns. It keeps the offsets, and any constant that the model has."""
    objective = replace(objective, fit_intercept=constant)
    if not has_offset:
        return objective.null_value()
    # A matrix may need a column, so one stays, under a penalty that holds it at zero.
    rows = np.arange(min(2, objective.shape[0]))
    barred = elastic_net(1e200 * rows[:, None], 0.0 * rows[:, None])
    return exact.solve(objective.select(rows).with_penalty(barred), None, 1e-15, 100).point.value
