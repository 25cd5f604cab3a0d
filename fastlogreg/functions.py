"""The mathematics of logistic regression, for people who write their own loop.

These follow NumPy: a scalar gives a scalar, shapes and float dtypes are kept, other numbers become
float64, and NaN gives NaN. Nothing overflows, and nothing is clipped.
"""

import math
from typing import Any

import numpy as np

from . import costs, small_functions
from .costs import SOFTMAX_ROW_COST, VALUE_COST
from .devices import on_host
from .kernels import elementwise
from .kernels.runtime.parallel import count_parts, read_only, run, serial_blas
from .objective.function import Objective
from .objective.penalty import Penalty
from .read.known_labels import encode_known
from .read.labels import class_totals
from .read.on_device import read_training_in_place
from .read.problem import check_lengths, from_public
from .read.weights import checked_offsets, checked_weights
from .sources.choice import block_of
from .sources.matrices import FLOAT32, FLOAT64


def _floats(values: Any) -> np.ndarray:
    array = np.asarray(on_host(values))
    if array.dtype.kind not in "biufO":
        raise TypeError(f"Expected real numbers, but got dtype {array.dtype}.")
    narrow = array.dtype.kind == "f" and array.itemsize <= 4
    array = array.astype(f"f{array.itemsize}" if narrow else FLOAT64, copy=False)
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array


def _flat(array: np.ndarray, like: np.ndarray) -> np.ndarray:
    """`array` as the kernels read it, in the arithmetic that suits `like`."""
    dtype = FLOAT64 if like.dtype == FLOAT64 else FLOAT32
    return read_only(np.require(array, dtype, ["C", "A"]).reshape(-1))


def _map(function: int, x: np.ndarray, labels: np.ndarray | None = None) -> Any:
    if x.size <= costs.SMALL_DATA:
        return small_functions.apply(function, x, labels)[()]
    if np.isfortran(x):
        return _map(function, x.T, None if labels is None else labels.T).T
    values = _flat(x, x)
    out, n_parts = np.empty_like(values), count_parts(VALUE_COST * x.size)
    labels = values if labels is None else _flat(labels, x)
    run(elementwise.Map(function, values, labels, out, n_parts), n_parts, None)
    return out.reshape(x.shape).astype(x.dtype, copy=False)[()]


def sigmoid(z: Any) -> Any:
    """1 / (1 + exp(-z)): the probability that goes with each margin.

    Parameters
    ----------
    z : array-like
        Margins, or log odds.

    Returns
    -------
    ndarray or scalar
        Probabilities, in the shape and float dtype of `z`.

    Examples
    --------
    >>> from fastlogreg import sigmoid
    >>> sigmoid([-800, 0, 800])
    array([0. , 0.5, 1. ])
    """
    return _map(elementwise.SIGMOID, _floats(z))


def log_sigmoid(z: Any) -> Any:
    """log(sigmoid(z)), finite even where the probability underflows.

    Parameters
    ----------
    z : array-like
        Margins, or log odds.

    Returns
    -------
    ndarray or scalar
        Logarithms of probabilities, in the shape and float dtype of `z`.

    Examples
    --------
    >>> from fastlogreg import log_sigmoid
    >>> float(log_sigmoid(-800))
    -800.0
    """
    return _map(elementwise.LOG_SIGMOID, _floats(z))


def logit(p: Any) -> Any:
    """log(p / (1 - p)), the inverse of `sigmoid`.

    Parameters
    ----------
    p : array-like
        Probabilities. 0 and 1 give infinities, and values beyond them NaN.

    Returns
    -------
    ndarray or scalar
        Log odds, in the shape and float dtype of `p`.

    Examples
    --------
    >>> from fastlogreg import logit
    >>> logit([0, 0.5, 0.9]).round(2)
    array([-inf,  0. ,  2.2])
    """
    return _map(elementwise.LOGIT, _floats(p))


def _normalise(z: np.ndarray, axis: int | tuple[int, ...] | None, logarithms: bool) -> Any:
    if axis is None or z.ndim == 0:
        axis = tuple(range(z.ndim))
    axes = axis if isinstance(axis, tuple) else (axis,)
    last = range(-len(axes), 0)
    rows = np.moveaxis(z, axes, last)
    width = math.prod(rows.shape[place] for place in last)
    if 0 < z.size <= costs.SMALL_DATA:
        small = small_functions.normalise(rows.reshape(-1, width), logarithms)
        return np.moveaxis(small.reshape(rows.shape), last, axes)[()]
    # NumPy transposes a few columns well, but many take longer than the softmax.
    by_column = rows.shape[1:] == (width,) and width >= 32 and np.isfortran(rows)
    given = _flat(rows.T if by_column else rows, z)
    out = np.empty_like(given)
    inputs = (read_only(out), given) if by_column else (given, given[:0])
    if z.size:
        n_rows = z.size // width
        n_parts = count_parts(VALUE_COST * z.size + SOFTMAX_ROW_COST * n_rows, n_rows)
        run(elementwise.Normalise(*inputs, width, logarithms, out, n_parts), n_parts, None)
    return np.moveaxis(out.reshape(rows.shape), last, axes).astype(z.dtype, copy=False)[()]


def softmax(z: Any, axis: int | tuple[int, ...] | None = -1) -> Any:
    """exp(z) / sum(exp(z)) along an axis.

    Parameters
    ----------
    z : array-like
        Margins. One of -inf gets probability 0. One of +inf or NaN makes its whole row NaN.
    axis : int, tuple of int or None, default=-1
        Along which the probabilities sum to 1. None means over the whole array.

    Returns
    -------
    ndarray or scalar
        Probabilities, in the shape and float dtype of `z`.

    Examples
    --------
    >>> from fastlogreg import softmax
    >>> softmax([[0, 0], [800, 0]])
    array([[0.5, 0.5],
           [1. , 0. ]])
    """
    return _normalise(_floats(z), axis, False)


def log_softmax(z: Any, axis: int | tuple[int, ...] | None = -1) -> Any:
    """log(softmax(z, axis)), finite even where the probability underflows.

    Parameters
    ----------
    z, axis
        As for `softmax`.

    Returns
    -------
    ndarray or scalar
        Logarithms of probabilities, in the shape and float dtype of `z`.

    Examples
    --------
    >>> from fastlogreg import log_softmax
    >>> float(log_softmax([800, 0])[1])
    -800.0
    """
    return _normalise(_floats(z), axis, True)


def _check_shares(values: np.ndarray, name: str, cure: str = "") -> None:
    if (outside := (values < 0) | (values > 1)).any():
        raise ValueError(f"{name} must lie in [0, 1], but holds {values[outside][0]}.{cure}")


def _predictions(y_pred: Any, from_logits: bool) -> np.ndarray:
    values = _floats(y_pred)
    if not from_logits:
        _check_shares(values, "y_pred", " For margins, pass from_logits=True.")
    return values


def _reduced(losses: Any, reduction: str) -> Any:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none'. Got {reduction!r} instead.")
    if reduction == "none":
        return losses
    reduce = np.mean if reduction == "mean" else np.sum
    return reduce(losses, dtype=FLOAT64).astype(losses.dtype)


def binary_cross_entropy(
    y_true: Any, y_pred: Any, *, from_logits: bool = False, reduction: str = "mean"
) -> Any:
    """-(y log(p) + (1 - y) log(1 - p)), in the dtype of `y_pred`.

    Parameters
    ----------
    y_true : array-like
        Labels 0 and 1, or shares between them. It broadcasts with `y_pred`, but a column against
        a row is refused: that would pair every label with every prediction.
    y_pred : array-like
        Probabilities of class 1, or margins with `from_logits`.
    from_logits : bool, default=False
        Whether `y_pred` holds margins, which keeps the loss finite however wrong they are.
    reduction : {"mean", "sum", "none"}, default="mean"
        How the losses are combined.

    Returns
    -------
    scalar or ndarray
        With "none", a loss for each label.

    Examples
    --------
    >>> from fastlogreg import binary_cross_entropy
    >>> binary_cross_entropy([0, 1], [0.5, 0.9], reduction="none").round(3)
    array([0.693, 0.105])
    """
    labels, values = _floats(y_true), _predictions(y_pred, from_logits)
    _check_shares(labels, "y_true")
    shape = np.broadcast_shapes(labels.shape, values.shape)
    if labels.ndim != values.ndim and shape not in (labels.shape, values.shape):
        raise ValueError(f"y_true has shape {labels.shape}, but y_pred has {values.shape}.")
    function = elementwise.LOSS_OF_MARGIN if from_logits else elementwise.LOSS_OF_PROBABILITY
    losses = _map(function, np.broadcast_to(values, shape), np.broadcast_to(labels, shape))
    return _reduced(losses, reduction)


def categorical_cross_entropy(
    y_true: Any, y_pred: Any, *, from_logits: bool = False, reduction: str = "mean"
) -> Any:
    """-sum(y log(p)) over the classes, in the dtype of `y_pred`.

    Parameters
    ----------
    y_true : array-like of shape (...) or (..., n_classes)
        Class numbers from 0, or each class's share (one-hot rows, say).
    y_pred : array-like of shape (..., n_classes)
        Probabilities, or margins with `from_logits`.
    from_logits : bool, default=False
        Whether `y_pred` holds margins, which keeps the loss finite however wrong they are.
    reduction : {"mean", "sum", "none"}, default="mean"
        How the losses are combined.

    Returns
    -------
    scalar or ndarray
        With "none", a loss for each row.

    Examples
    --------
    >>> from fastlogreg import categorical_cross_entropy
    >>> float(categorical_cross_entropy([2], [[0.25, 0.25, 0.5]]).round(3))
    0.693
    """
    labels, values = _floats(y_true), _predictions(y_pred, from_logits)
    if values.ndim == 0 or labels.shape not in (values.shape, values.shape[:-1]):
        raise ValueError(
            f"y_true has shape {labels.shape} and y_pred has {values.shape}. y_pred needs a last "
            "axis of classes, and y_true the same shape, with or without that axis."
        )
    values = log_softmax(values) if from_logits else values
    if labels.shape == values.shape:
        _check_shares(labels, "y_true")
        shares = labels.astype(values.dtype, copy=False)
    else:
        known = (labels >= 0) & (labels < values.shape[-1]) & (labels == np.floor(labels))
        if (bad := ~known & ~np.isnan(labels)).any():
            raise ValueError(
                f"y_true must hold class numbers from 0 to {values.shape[-1] - 1}, but holds "
                f"{labels[bad][0]:g}."
            )
        places = np.where(known, labels, 0).astype(np.intp)[..., None]
        values = np.take_along_axis(values, places, -1)
        shares = np.where(known, 1, np.nan).astype(values.dtype)[..., None]
    with np.errstate(divide="ignore"):
        logs = values if from_logits else np.log(values)
    # A class that the label rules out adds nothing, even if its probability is 0.
    logs = np.where((shares == 0) & (logs == -np.inf), 0, logs)
    return _reduced((shares * -logs).sum(axis=-1), reduction)


def loss_and_gradient(
    X: Any,
    y: Any,
    coef: Any,
    intercept: Any = 0.0,
    *,
    sample_weight: Any = None,
    offset: Any = None,
) -> tuple[float, np.ndarray, Any]:
    """The mean cross-entropy of a linear model and its gradient, from one read of X. No penalty.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        As for `LogisticRegression.fit`, in memory.
    y : array-like of shape (n_samples,)
        0 and 1, or class numbers from 0 if `coef` has several rows.
    coef : array-like of shape (n_features,), (1, n_features) or (n_classes, n_features)
        One row gives a sigmoid, and several a softmax.
    intercept : float or array-like of shape (1,) or (n_classes,), default=0.0
        One for all rows of `coef`, or one for each.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Makes the mean a weighted one.
    offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
        Added to the margins.

    Returns
    -------
    loss : float
        The mean over the rows.
    coef_gradient : ndarray
        With the shape and float dtype of `coef`.
    intercept_gradient : scalar or ndarray
        With the shape of `intercept`.

    Examples
    --------
    >>> from fastlogreg import loss_and_gradient
    >>> loss, by_coef, by_intercept = loss_and_gradient([[1.0], [3.0]], [0, 1], [0.0])
    >>> round(float(loss), 3), by_coef
    (0.693, array([-0.5]))
    """
    design, coef, intercept = read_training_in_place(X), _floats(coef), _floats(intercept)
    matrix, rows = design.matrix, np.atleast_2d(coef)
    n_scores, width = len(rows), design.width or matrix.n_columns
    if rows.shape[1:] != (width,) or not n_scores or intercept.shape not in ((), (n_scores,)):
        raise ValueError(
            f"coef has shape {coef.shape} and intercept has {intercept.shape}, but X needs "
            f"{width} coefficients and one intercept for each row of coef."
        )
    labels = encode_known(y, np.arange(max(n_scores, 2)), None)
    check_lengths(design, labels)
    weights = checked_weights(sample_weight, matrix.n_rows)
    totals = class_totals(labels, weights, None)
    if not 0 < totals.sum() < math.inf:
        raise ValueError(f"The weights must have a positive, finite sum, but it is {totals.sum()}.")
    offsets = checked_offsets(offset, matrix.n_rows, n_scores)
    coefficients = from_public(rows, intercept, design.places)
    if n_scores == 2:  # softmax on two rows is the sigmoid of their difference
        coefficients, offsets = np.diff(coefficients), None if offsets is None else np.diff(offsets)
    block = block_of(matrix, labels.codes, totals, weights=weights, offsets=offsets)

    centre = np.zeros(matrix.n_columns)
    if matrix.precision == FLOAT32:  # which would lose the digits of a column far from zero
        centre[:] = matrix.centre().astype(FLOAT32)
    with np.errstate(invalid="ignore", over="ignore"), serial_blas():
        coefficients[0] += np.einsum("j,jk->k", centre, coefficients[1:])
        no_penalty = Penalty(*np.zeros((2, len(coefficients), 1)))
        sums = Objective.of(block, no_penalty, True, centre).evaluate_checked(coefficients).sums
        gradient = sums.gradient
        gradient[1:] += centre[:, None] * gradient[0]
    gradient = gradient * [-1, 1] if n_scores == 2 else gradient
    by_coef = np.zeros(rows.shape, coef.dtype)
    by_coef[:, slice(None) if design.places is None else design.places] = gradient[1:].T
    by_intercept = gradient[0] if intercept.ndim else gradient[0].sum()
    return sums.loss, by_coef.reshape(coef.shape), by_intercept.astype(coef.dtype)
