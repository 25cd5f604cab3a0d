"""Spread what users give for each input column over the columns of the matrix."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from ..sources.spreads import standard_deviations
from .problem import Problem
from .schema import Schema
from .weights import checked_weights


def column_factors(problem: Problem, penalty_factor: Any) -> np.ndarray:
    """The penalty's weight on each matrix column."""
    if penalty_factor is None:
        return np.ones(problem.source.n_columns)
    schema, name = problem.schema, "penalty_factor"
    factors = _in_column_order(penalty_factor, schema, name, 1.0)
    return _spread(problem, checked_weights(factors, schema.n_features, name))


def column_scales(problem: Problem) -> np.ndarray:
    """The standard deviation of each numeric matrix column, and 1 for each level."""
    is_numeric = np.ones(problem.schema.n_features, bool)
    is_numeric[list(problem.schema.categories or ())] = False
    return np.where(_spread(problem, is_numeric), standard_deviations(problem.source), 1)


def column_bounds(problem: Problem, lower: Any, upper: Any) -> tuple[np.ndarray, np.ndarray]:
    """The bounds on each matrix column's coefficients."""
    lower = _checked_bounds(lower, problem.schema, "lower_bounds", -np.inf)
    upper = _checked_bounds(upper, problem.schema, "upper_bounds", np.inf)
    for j in np.flatnonzero(lower > upper).tolist():
        raise ValueError(
            f"{problem.schema.title(j)} has a lower bound of {lower[j]:g}, which is above its "
            f"upper bound of {upper[j]:g}."
        )
    return _spread(problem, lower), _spread(problem, upper)


def _checked_bounds(given: Any, schema: Schema, name: str, unbounded: float) -> np.ndarray:
    count, given = schema.n_features, _in_column_order(given, schema, name, unbounded)
    values = np.asarray(unbounded if given is None else given)
    if values.dtype == object:
        values = np.array([unbounded if v is None else v for v in values.flat]).reshape(
            values.shape
        )
    if values.dtype.kind not in "iuf":
        raise ValueError(f"{name} must hold numbers, with None or {unbounded} for no bound.")
    if values.shape not in ((), (count,)):
        raise ValueError(
            f"{name} has shape {values.shape}. It must be a number, a dict by name, or one value "
            f"for each of X's {count} columns."
        )
    values = np.full(count, values, np.float64)
    for j in np.flatnonzero(np.isnan(values) | (values == -unbounded)).tolist():
        raise ValueError(
            f"{schema.title(j)} has {values[j]} in {name}. Use None or {unbounded} for no bound."
        )
    return values


def _spread(problem: Problem, values: Any) -> np.ndarray:
    if problem.schema.categories:  # a category's value covers all its levels
        values = np.repeat(values, problem.schema.widths())
    return values if problem.places is None else values[problem.places]


def _in_column_order(values: Any, schema: Schema, name: str, default: float) -> Any:
    """A dict or a pandas series names its columns, and those that it leaves out get `default`."""
    if not hasattr(values, "items"):
        return values
    keys = list(values.keys())
    if schema.names is not None and keys == schema.names.tolist():  # a frame may repeat a name
        return [value for _, value in values.items()]
    if is_pandas_series(values) and not any(isinstance(key, str) for key in keys):
        if not values.index.is_monotonic_increasing:
            raise ValueError(
                f"{name} has an index of unordered numbers, which could be labels or "
                "positions. Pass its to_numpy(), in the order of X's columns, or use names."
            )
        return values
    positions = schema.positions(keys, name)
    if len(set(positions)) < len(positions):
        raise ValueError(f"{name} names a column twice, among {keys}.")
    given = dict(zip(positions, (value for _, value in values.items()), strict=True))
    return [given.get(j, default) for j in range(schema.n_features)]
