"""Spread what users give for each input column over the columns of the matrix."""

from typing import Any

import numpy as np

from .problem import Problem
from .weights import checked_weights


def column_factors(problem: Problem, penalty_factor: Any) -> np.ndarray:
    """The penalty's weight on each matrix column."""
    factors = checked_weights(penalty_factor, problem.schema.n_features, "penalty_factor")
    if factors is None:
        return np.ones(problem.source.n_columns)
    categories = problem.schema.categories
    if categories:  # a category's factor covers all its levels
        counts = [len(categories[j]) if j in categories else 1 for j in range(len(factors))]
        factors = np.repeat(factors, counts)
    return factors if problem.places is None else factors[problem.places]
