"""Choose compiled passes or array operations. Only the shape decides, so results repeat."""

from typing import Any

import numpy as np

from .. import costs
from . import array_block, block, device_block
from .device_matrix import DeviceMatrix
from .explicit import count_values
from .matrices import Matrix

MOST_MARGINS = 1 << 21  # array operations hold several arrays of all rows' margins at once


def is_small(matrix: Matrix, n_scores: int) -> bool:
    """Whether compiling would take far longer than any job on it."""
    return count_values(matrix) <= costs.SMALL_DATA and matrix.n_rows * n_scores <= MOST_MARGINS


def block_of(
    matrix: Matrix, labels: np.ndarray, class_totals: np.ndarray, **options: Any
) -> block.Block:
    """See `Block`."""
    if isinstance(matrix, DeviceMatrix):
        return device_block.DeviceBlock(matrix, labels, class_totals, **options)
    kind = array_block.ArrayBlock if is_small(matrix, len(class_totals)) else block.Block
    return kind(matrix, labels, class_totals, **options)


def predict(matrix: Matrix, coefficients: np.ndarray, *options: Any) -> np.ndarray:
    """See `block.predict`."""
    if isinstance(matrix, DeviceMatrix):
        return device_block.predict(matrix, coefficients, *options)
    module = array_block if is_small(matrix, coefficients.shape[1]) else block
    return module.predict(matrix, coefficients, *options)
