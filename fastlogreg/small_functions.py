"""The formulas of `kernels.elementwise` in NumPy, for input too small to repay compiling them.

They work in float64 whatever the input's dtype.
"""

import numpy as np

from .kernels import elementwise


def _softplus(z: np.ndarray) -> np.ndarray:
    return np.maximum(z, 0) + np.log1p(np.exp(-abs(z)))


def _logit(p: np.ndarray) -> np.ndarray:
    # From the nearer end, where 1 - p is exact. log1p keeps the digits near one half.
    near = np.minimum(p, 1 - p)
    size = np.where(near > 1e-20, np.log1p((1 - 2 * near) / near), -np.log(near))
    return np.where(p < 0.5, -size, size)


def _mixed(labels: np.ndarray, loss_of_one: np.ndarray, loss_of_zero: np.ndarray) -> np.ndarray:
    """A class that the label rules out adds nothing, even if its loss is infinite."""
    one = np.where(labels == 0, 0, labels * loss_of_one)
    return one + np.where(labels == 1, 0, (1 - labels) * loss_of_zero)


@np.errstate(all="ignore")
def apply(function: int, values: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """As `elementwise.Map`."""
    x = values.astype(np.float64, copy=False)
    if labels is not None:
        labels = labels.astype(np.float64, copy=False)
        if function == elementwise.LOSS_OF_MARGIN:
            result = _mixed(labels, _softplus(-x), _softplus(x))
        else:
            result = _mixed(labels, -np.log(x), -np.log1p(-x))
    elif function == elementwise.SIGMOID:
        odds = np.exp(-abs(x))
        result = np.where(x > 0, 1, odds) / (1 + odds)
    else:
        result = _logit(x) if function == elementwise.LOGIT else 0 - _softplus(-x)
    return np.asarray(result, values.dtype)


@np.errstate(all="ignore")
def normalise(rows: np.ndarray, logarithms: bool) -> np.ndarray:
    """As `elementwise.Normalise`, for a matrix."""
    # NumPy reduces short rows slowly, and sums accurately only along the contiguous axis.
    z = rows.astype(np.float64, order="F" if rows.shape[1] < 8 else "C", copy=False)
    largest = z.max(axis=1, keepdims=True)
    below = largest - z
    odds = np.exp(-below)
    if rows.dtype == np.float64:  # exp magnifies the difference's rounding error, so it is put back
        taken = below - largest
        error = (largest - (below - taken)) - (z + taken)
        odds = np.where(odds > 0, odds - odds * error, odds)
    # The sum less its leading 1, so that a log-probability near zero keeps its digits.
    leading = odds == 1
    rest = (odds - leading).sum(axis=1, keepdims=True) + (leading.sum(axis=1, keepdims=True) - 1)
    result = (z - largest) - np.log1p(rest) if logarithms else odds / (1 + rest)
    return result.astype(rows.dtype, order="C", copy=False)
