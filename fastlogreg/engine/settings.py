"""An estimator's parameters as the engine needs them, and the objective that they define."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..inference.separation import is_separated
from ..objective.bounds import bounded
from ..objective.function import Objective
from ..objective.penalty import Penalty, elastic_net
from ..read.factors import column_bounds, column_factors, column_scales
from ..read.inputs import DropFirst
from ..read.problem import Problem


class Settings(NamedTuple):
    C: float = 1.0
    l1_ratio: float = 0.0
    penalty_factor: Any = None
    lower_bounds: Any = None
    upper_bounds: Any = None
    standardize: bool = False
    fit_intercept: bool = True
    intercept_scaling: float | None = None  # if the intercept is penalised
    gap: float = 1e-6
    max_iter: int = 100
    firth: bool = False
    sgd: bool = False
    batch_size: int | None = None  # None is "auto"
    learning_rate: float | None = None
    shuffle: bool = True
    random_state: Any = None

    @property
    def has_bounds(self) -> bool:
        return self.lower_bounds is not None or self.upper_bounds is not None

    @property
    def drop_first(self) -> DropFirst:
        """Without a penalty, all levels of a category and the intercept would be collinear."""
        if not math.isinf(self.C):
            return DropFirst.NONE
        return DropFirst.ALL if self.fit_intercept else DropFirst.LATER


def penalty_for(problem: Problem, settings: Settings) -> Penalty:
    """The penalty that goes with the mean loss."""
    strength = 1 / problem.source.total_weight / settings.C
    l1, l2 = np.zeros((2, 1 + problem.source.n_columns, 1))
    l1[1:, 0] = l2[1:, 0] = column_factors(problem, settings.penalty_factor)
    if settings.standardize:  # a scaled column's coefficient would be so many times as large
        scales = column_scales(problem)[:, None]
        l1[1:], l2[1:] = l1[1:] * scales, l2[1:] * scales**2
    if settings.fit_intercept and (scaling := settings.intercept_scaling) is not None:
        l1[0], l2[0] = 1 / scaling, 1 / scaling**2  # as for a column of that value
    ratio = settings.l1_ratio
    penalty = elastic_net(strength * ratio * l1, strength * (1 - ratio) * l2)
    if not settings.has_bounds:
        return penalty
    lower, upper = penalty.bounds
    lower[1:, 0], upper[1:, 0] = column_bounds(
        problem, settings.lower_bounds, settings.upper_bounds
    )
    return bounded(penalty, lower, upper)


def without_empty_columns(problem: Problem, settings: Settings) -> Problem:
    """Their coefficients can only be zero, unless a bound forbids that."""
    if settings.has_bounds:
        lower, upper = column_bounds(problem, settings.lower_bounds, settings.upper_bounds)
        if (lower > 0).any() or (upper < 0).any():
            return problem.without_weightless_levels()
    return problem.without_empty_columns()


def objective_for(problem: Problem, settings: Settings) -> Objective:
    objective = Objective.of(problem.source, penalty_for(problem, settings), settings.fit_intercept)
    return replace(objective, is_separated=is_separated)
