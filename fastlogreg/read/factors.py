"""Spread what users give for each input column over the columns of the matrix."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series

from .problem import Problem
from .schema import Schema
from .weights import checked_weights


def column_factors(problem: Problem, penalty_factor: Any) -> np.ndarray:
    """The penalty's weight on each matrix column."""
    if penalty_factor is None:
        return np.ones(problem.source.n_columns)
    schema = problem.schema
    factors: Any = checked_weights(
        _in_column_order(penalty_factor, schema), schema.n_features, "penalty_factor"
    )
    if schema.categories:  # a category's factor covers all its levels
        factors = np.repeat(factors, schema.widths())
    return factors if problem.places is None else factors[problem.places]


def _in_column_order(factors: Any, schema: Schema) -> Any:
    """A dict or a pandas series names its columns, and those that it leaves out get 1."""
    if not hasattr(factors, "items"):
        return factors
    keys = list(factors.keys())
    if schema.names is not None and keys == schema.names.tolist():  # a frame may repeat a name
        return [factor for _, factor in factors.items()]
    if is_pandas_series(factors) and not any(isinstance(key, str) for key in keys):
        if not factors.index.is_monotonic_increasing:
            raise ValueError(
                "penalty_factor has an index of unordered numbers, which could be labels or "
                "positions. Pass its to_numpy(), in the order of X's columns, or use names."
            )
        return factors
    positions = schema.positions(keys, "penalty_factor")
    if len(set(positions)) < len(positions):
        raise ValueError(f"penalty_factor names a column twice, among {keys}.")
    ordered = np.ones(schema.n_features)
    ordered[positions] = [factor for _, factor in factors.items()]
    return ordered
