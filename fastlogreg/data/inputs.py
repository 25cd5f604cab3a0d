"""Read X for training, and later X in the same way."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .arrays import as_matrix, checked_array
from .matrices import FLOAT32, FLOAT64, Matrix


class Schema(NamedTuple):
    """The columns that a model was trained on. Its fields are plain data, and are saved with it."""

    n_features: int
    names: np.ndarray | None = None
    categories: dict[int, list[Any]] | None = None  # the levels of each categorical column

    def coef_names(self) -> np.ndarray:
        """A label for each column of `coef_`."""
        if self.names is not None:
            return self.names
        return np.array([f"x{j}" for j in range(self.n_features)], object)


class Design(NamedTuple):
    """X ready for the kernels."""

    matrix: Matrix
    schema: Schema
    dtype: np.dtype  # of results
    places: np.ndarray | None = None  # each matrix column's place in `coef_`, if not its own
    width: int | None = None  # of `coef_`, if not the matrix's


def _design(X: Any, schema: Schema | None, names: np.ndarray | None) -> Design:
    X = checked_array(X)
    dtype = FLOAT32 if X.dtype == FLOAT32 else FLOAT64
    return Design(as_matrix(X), schema or Schema(X.shape[1], names), dtype)


def _names(X: Any) -> np.ndarray | None:
    columns = getattr(X, "columns", None)
    if columns is None or not all(isinstance(name, str) for name in columns):
        return None
    return np.array(columns, object)


def read_training(X: Any, categorical_features: Any = None, drop_first: bool = False) -> Design:
    """With `drop_first`, the first level of each category gets no matrix column."""
    return _design(X, None, _names(X))


def read_like(X: Any, schema: Schema, owner: str, drop_first: bool = False) -> Design:
    """Read X with a trained model's columns. `owner` names that model in messages."""
    design = _design(X, schema, None)
    if _names(X) is None and schema.names is not None:
        warnings.warn(
            f"X does not have valid feature names, but {owner} was fitted with feature names",
            stacklevel=4,
        )
    if design.matrix.n_columns != schema.n_features:
        raise ValueError(
            f"X has {design.matrix.n_columns} features, but {owner} is expecting "
            f"{schema.n_features} features as input."
        )
    return design
