"""Score many models on held-out rows in one read of them, where the metric allows it."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

from ..kernels.targets import row_sums
from ..sources.block import Block

MAX_LOSS = -np.log(np.finfo(np.float64).eps)  # scikit-learn's `log_loss` clips probabilities there
SCORES_AT_ONCE = 32
ROWS_AT_ONCE = 1 << 14

# From margins of shape (rows, models, scores) and class codes, values of shape (rows, models).
# With counts in the codes' place, each value is the sum over a row's counts.
Metric = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _neg_log_loss(margins: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if codes.ndim == 2:
        if margins.shape[2] == 1:
            each = (_neg_log_loss(margins, np.full(len(codes), k)) * codes[:, [k]] for k in (0, 1))
            return np.add(*each)
        return np.matvec(np.maximum(log_softmax(margins, axis=2), -MAX_LOSS), codes)
    if margins.shape[2] == 1:
        against = margins[:, :, 0] * (1 - 2.0 * codes)[:, None]
        odds = np.exp(np.minimum(against, MAX_LOSS, out=against), out=against)
        return np.negative(np.log1p(odds, out=odds), out=odds)
    against = margins - margins[np.arange(len(codes)), :, codes][:, :, None]
    odds = np.exp(np.minimum(against, MAX_LOSS, out=against), out=against)
    return -np.minimum(np.log(odds @ np.ones(margins.shape[2])), MAX_LOSS)


def _accuracy(margins: np.ndarray, codes: np.ndarray) -> np.ndarray:
    predicted = margins[:, :, 0] > 0 if margins.shape[2] == 1 else margins.argmax(axis=2)
    if codes.ndim == 2:
        return np.take_along_axis(codes, predicted.astype(np.intp), axis=1)
    return predicted == codes[:, None]


METRICS: dict[str, Metric] = {"neg_log_loss": _neg_log_loss, "accuracy": _accuracy}


def held_out_scores(
    block: Block, rows: np.ndarray, weights: np.ndarray | None, models: np.ndarray, metric: Metric
) -> np.ndarray:
    """Each model's mean over `rows`, which `weights` go with.

    `models` holds uncentred coefficients of shape (models, 1 + columns, scores).
    """
    weights = np.ones(len(rows)) if weights is None else weights
    labels, offsets = block.targets.labels, block.targets.offsets
    total = weights @ row_sums(labels[rows]) if block.has_counts else weights.sum()
    if not total:
        raise ValueError("cv gave a fold whose test rows all have a weight of zero.")
    totals, count = np.zeros(len(models)), max(1, SCORES_AT_ONCE // block.n_scores)
    for first in range(0, len(models), count):
        group = slice(first, first + count)
        stacked = np.hstack(list(models[group]))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            piece = slice(start, start + ROWS_AT_ONCE)
            some = rows[piece]
            margins = block.in_runs(some, 1, len(some)).scoring_margins(stacked)
            margins = margins.reshape(len(some), -1, block.n_scores)
            if offsets.size:
                margins += offsets[some, None]
            totals[group] += weights[piece] @ metric(margins, labels[some])
    return totals / total
