"""Read arrays that lie on a device, such as a GPU, and leave them there."""

from typing import Any

import numpy as np

from ..devices import Array, is_on_device, namespace
from ..sources.device_matrix import DeviceMatrix
from ..sources.matrices import FLOAT32, FLOAT64
from .inputs import Design, DropFirst, check_size, read_like, read_training
from .schema import Schema, check_columns


def read_training_in_place(
    X: Any, categorical_features: Any = None, drop_first: int = DropFirst.NONE
) -> Design:
    """As `read_training`, which would copy X from a device."""
    if not is_on_device(X):
        return read_training(X, categorical_features, drop_first)
    if categorical_features is not None and np.size(categorical_features):
        raise TypeError(
            "X on a device cannot hold categorical columns. Encode them as indicators, or copy X "
            "to a NumPy array."
        )
    return _design(X)


def read_like_in_place(X: Any, schema: Schema, owner: str) -> Design:
    """As `read_like`, for prediction."""
    if schema.categories or not is_on_device(X):
        return read_like(X, schema, owner, all_levels=False)
    design = _design(X)
    check_columns(schema, None, X.shape[1], owner)
    return design


def _design(X: Array) -> Design:
    if X.ndim != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead. Reshape your data.")
    check_size(X)
    if namespace(X).isdtype(X.dtype, "complex floating"):
        raise ValueError("Complex data not supported in X.")
    matrix = DeviceMatrix(X)
    is_narrow = matrix.is_narrow_float or not matrix.has_float64
    return Design(matrix, Schema(X.shape[1], None), FLOAT32 if is_narrow else FLOAT64)
