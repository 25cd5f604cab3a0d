"""Summaries of rows that did not come through the stream."""

import numpy as np
from scipy.special import softmax

from .batch import Batch
from .head import without_outliers
from .mixture import ExpectedLoss
from .summary import Summary


def from_sample(
    sample: Batch,
    class_totals: np.ndarray,
    n_rows: int,
    centre: np.ndarray,
    anchor: np.ndarray,
    gradient: np.ndarray,
) -> Summary:
    """Of rows whose gradient is known at the centred `anchor`."""
    summary, sample = without_outliers(Summary.empty(anchor), sample)
    mixture, n_classes = summary.mixture, len(class_totals)
    if sample.offsets is not None:
        mixture = mixture.widened(len(centre), sample.offsets.shape[1])
    sampled = np.bincount(sample.labels, sample.weights, n_classes)
    weights = sample.weights * (class_totals / np.maximum(sampled, 1e-300))[sample.labels]
    sample = sample._replace(weights=weights)
    mixture = mixture.added(sample, anchor, centre)
    missed, mean = np.flatnonzero(sampled == 0), mixture.moments()[0]
    mixture.weights[missed, 0] = class_totals[missed]
    mixture.means[missed * mixture.weights.shape[1]] = mean
    return Summary(mixture, summary.hinges, centre, anchor, gradient, n_rows)


def from_quadratic(
    gram: np.ndarray,
    curvature: float,
    n_rows: int,
    centre: np.ndarray,
    anchor: np.ndarray,
    gradient: np.ndarray,
) -> Summary:
    """Gaussian classes whose linear discriminant is `anchor`, and whose Hessian is about as given.

    `gram` sums the centred rows' products, each with a leading 1. `curvature` is the trace of the
    intercepts' Hessian.
    """
    mean = gram[0, 1:] / gram[0, 0]
    covariance = gram[1:, 1:] / gram[0, 0] - np.outer(mean, mean)
    by_class = np.hstack([-anchor, anchor]) / 2 if anchor.shape[1] == 1 else anchor
    shifts = by_class[1:].T @ covariance
    shares = softmax(by_class[0] + np.einsum("kj,jk->k", mean + shifts / 2, by_class[1:]))
    summary = Summary.empty(anchor)
    weights, means, scatters, _ = mixture = summary.mixture
    weights[:, 0], means[:: weights.shape[1]] = shares, centre + mean + shifts
    scatters[...] = weights.reshape(len(scatters), -1).sum(axis=1)[:, None, None] * covariance
    modelled = ExpectedLoss(mixture, centre, shares).curvature(anchor).by_score.trace()
    mixture = mixture.scaled(curvature / (modelled + 1e-300))
    return Summary(mixture, summary.hinges, centre, anchor, gradient, n_rows)
