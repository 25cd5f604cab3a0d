"""Past rows as a mixture of Gaussians, whose loss is known at any coefficients.

A Taylor expansion of the loss is good only near the coefficients where it was made. Moments of the
rows do not depend on the coefficients, so they stay good however far a stream moves.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .batch import Batch

# Each class is split into bands by the loss that its rows had. That lines the components up along
# the one direction in which the shape of the distribution matters.
BAND_EDGES = -np.log([0.999, 0.99, 0.95, 0.85, 0.6, 0.3, 0.1])
MOST_COMPONENTS = 128
MOST_COVARIANCES, MOST_ENTRIES = 32, 1 << 23  # past either, the classes share one covariance
JITTER = 0.05  # added to the margins' variance, whose square root has no derivative at zero
LEAST_SHARE = 1e-4
LEAST_EXPONENT = -300.0
LOGISTIC_VARIANCE = np.pi**2 / 3


class Mixture(NamedTuple):
    """The components of a class share a covariance. Offsets, if any, are the last columns."""

    weights: np.ndarray  # (classes, bands)
    means: np.ndarray  # (components, columns)
    scatters: np.ndarray  # weighted sums of products about the means: for each class, or for all
    first_powers: (
        np.ndarray
    )  # sums of deviations to the powers 0, 2 and 4, while one class is alone

    @classmethod
    def empty(cls, n_classes: int, width: int) -> Mixture:
        n_bands = min(max(MOST_COMPONENTS // n_classes, 1), len(BAND_EDGES) + 1)
        own = n_classes <= MOST_COVARIANCES and n_classes * width**2 <= MOST_ENTRIES
        means, scatters = (n_classes * n_bands, width), (n_classes if own else 1, width, width)
        return cls(*map(np.zeros, [(n_classes, n_bands), means, scatters, (3, width)]))

    def added(self, batch: Batch, coefficients: np.ndarray, centre: np.ndarray) -> Mixture:
        """With rows banded by these coefficients. Products about the new means do not cancel."""
        losses = batch.losses(batch.margins(coefficients, centre))
        X, weights, n_bands = (
            np.ascontiguousarray(batch.columns()),
            batch.weights,
            self.weights.shape[1],
        )
        bands = BAND_EDGES.searchsorted(losses / weights)
        if n_bands <= len(BAND_EDGES):
            bands = bands * n_bands // (len(BAND_EDGES) + 1)
        components, before, n_rows = batch.labels * n_bands + bands, self.weights.ravel(), len(X)
        members = np.zeros((len(before), n_rows))
        members[components, np.arange(n_rows)] = weights
        gained = np.bincount(components, weights, len(before))
        after = before + gained
        moves = members @ X
        moves -= gained[:, None] * self.means
        moves /= np.maximum(after, 1e-300)[:, None]
        means = self.means + moves
        moves *= np.sqrt(before)[:, None]
        scatters, is_weighted = np.empty_like(self.scatters), (weights != 1).any()
        for k, moved in enumerate(moves.reshape(len(scatters), -1, X.shape[1])):
            rows = np.flatnonzero(batch.labels == k) if len(scatters) > 1 else np.arange(n_rows)
            deviations = np.empty((len(rows) + len(moved), X.shape[1]))
            own, deviations[len(rows) :] = deviations[: len(rows)], moved
            X.take(rows, axis=0, out=own, mode="clip")  # the default mode would copy once more
            own -= means.take(components[rows], axis=0)
            if is_weighted:
                own *= np.sqrt(weights[rows, None])
            np.matmul(deviations.T, deviations, out=scatters[k])
        scatters += self.scatters
        after, powers = after.reshape(self.weights.shape), self.first_powers
        if np.count_nonzero(after.any(axis=1)) == 1:
            squares = (X - means[components]) ** 2
            powers = powers + weights @ np.array([np.ones_like(X), squares, squares**2])
        return Mixture(after, means, scatters, powers)

    def scaled(self, factor: float) -> Mixture:
        weights, means, scatters, powers = self
        return Mixture(weights * factor, means, scatters * factor, powers * factor)

    def widened(self, place: int, count: int) -> Mixture:
        """With `count` columns before `place`, in which all past rows held zero."""
        places = [place] * count
        scatters = np.insert(np.insert(self.scatters, places, 0, 1), places, 0, 2)
        means, powers = (np.insert(each, places, 0, 1) for each in (self.means, self.first_powers))
        return Mixture(self.weights, means, scatters, powers)

    def first_kurtosis(self, slopes: np.ndarray) -> float:
        """The excess kurtosis of margins plus logistic noise, over the rows of a first, lone class.

        It leaves out the noise's own, and takes the columns for independent.
        """
        weights, squares, fourths = self.first_powers[:, : len(slopes)]
        variances, fourths = np.array([squares, fourths]) / np.maximum(weights, 1e-300)
        cumulants = (fourths - 3 * variances**2) @ slopes**4
        return float(np.max(cumulants / (variances @ slopes**2 + LOGISTIC_VARIANCE) ** 2))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean, and its weighted sum of squares about that."""
        weights = self.weights.ravel()
        mean = weights @ self.means / max(weights.sum(), 1e-300)
        return mean, self.scatters.diagonal(0, 1, 2).sum(0) + weights @ (self.means - mean) ** 2


class Curvature(NamedTuple):
    by_component: np.ndarray  # (covariances, components, scores): the Hessian's diagonal in margins
    by_score: np.ndarray  # (scores, scores): that Hessian, summed over the components


class ExpectedLoss:
    """A mixture's loss as a function of centred coefficients, by quadrature over the margins.

    Nodes come from a square root of the margins' covariance. It is weighted by the classes' shares,
    so that a rare class's coefficients, which the loss hardly holds, hardly move the others' nodes.
    Arrays have a first axis for the covariances, and a second for the components that share one.
    """

    def __init__(self, mixture: Mixture, centre: np.ndarray, class_totals: np.ndarray) -> None:
        (n_classes, n_bands), (count, width, _) = mixture.weights.shape, mixture.scatters.shape
        weights, identity = mixture.weights.reshape(count, -1, 1), np.eye(n_classes)
        self.scatters, self.n_columns = mixture.scatters, len(centre)
        self.totals = np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        self.means = mixture.means.reshape(count, -1, width).copy()
        self.means[..., : len(centre)] -= centre
        self.means *= weights > 0
        n_scores = 1 if n_classes == 2 else n_classes
        self._to_classes = identity[-n_scores:]
        self._offsets = identity[: width - len(centre), :n_scores]
        shares, self._weighting = np.ones(1), np.ones((1, 1))
        if n_scores > 1:
            shares = np.maximum(class_totals / class_totals.sum(), LEAST_SHARE)
            self._weighting = (identity - shares[:, None] / shares.sum()) * shares
        self._jitter = np.diag(JITTER * shares**2)
        self._unweighting = self._to_classes / shares[:, None]
        self._nodes, node_weights = _quadrature(n_scores)
        self._masses, self._by_node = weights * node_weights, self.totals[:, 0] * node_weights
        self._observed = weights * identity.repeat(n_bands, axis=0).reshape(count, -1, n_classes)

    def _integrate(self, coefficients: np.ndarray) -> tuple[np.ndarray, ...]:
        """The margins at a node are a component's plus the node's, so their exponentials factor."""
        slopes = np.concatenate([coefficients[1:], self._offsets])
        weighted = slopes @ self._weighting
        spread = self.scatters @ weighted / self.totals
        variances, axes = np.linalg.eigh(weighted.T @ spread + self._jitter)
        deviations = np.sqrt(np.maximum(variances, 1e-15 * variances[:, -1:]))[:, None]
        noise = ((axes * deviations) @ axes.mT @ self._unweighting).mT @ self._nodes.T
        margins = (self.means @ slopes + coefficients[0]) @ self._to_classes
        margins -= margins.max(axis=2, keepdims=True)
        largest = noise.max(axis=1)
        own = np.exp(np.maximum(margins, LEAST_EXPONENT))
        common = np.exp(np.maximum(noise - largest[:, None], LEAST_EXPONENT))
        return spread, axes, deviations, margins, largest, own, common, own @ common

    def __call__(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and its gradient."""
        parts = self._integrate(coefficients)
        spread, axes, deviations, margins, largest, own, common, totals = parts
        value = np.vdot(self._masses, np.log(totals)) - np.vdot(self._observed, margins)
        value += np.vdot(self._by_node, largest)
        shares = self._masses / totals
        residuals = (own * (shares @ common.mT) - self._observed) @ self._to_classes.T
        by_root = self._unweighting @ (common * (own.mT @ shares) @ self._nodes)
        by_root = axes.mT @ (by_root + by_root.mT) @ axes
        by_variance = axes @ (by_root / (deviations.mT + deviations)) @ axes.mT
        slopes = self.means.mT @ residuals + spread @ (by_variance @ self._weighting.T)
        gradient = np.empty_like(coefficients)
        gradient[0], gradient[1:] = residuals.sum(axis=(0, 1)), slopes.sum(axis=0)[: self.n_columns]
        return float(value), gradient

    def curvature(self, coefficients: np.ndarray) -> Curvature:
        *_, own, common, totals = self._integrate(coefficients)
        by_component, by_score = np.zeros(own.shape), np.zeros(2 * own.shape[2:])
        for k, band in np.argwhere(self._observed.any(axis=2)).tolist():
            p = own[k, band, :, None] * common[k] / totals[k, band]
            pairs = (p * self._masses[k, band]) @ p.T
            np.fill_diagonal(pairs, 0)  # p - p**2 would cancel
            by_component[k, band] = pairs.sum(axis=1)
            by_score -= pairs
        np.fill_diagonal(by_score, by_component.sum(axis=(0, 1)))
        to_scores = self._to_classes.T
        return Curvature(by_component @ to_scores, to_scores.T @ by_score @ to_scores)


@functools.lru_cache(maxsize=4)
def _quadrature(n_scores: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a standard normal, with its first three moments exact."""
    if n_scores == 1:  # the trapezoid rule, which suits the loss's kink better than Gauss's
        nodes = np.linspace(-5, 5, 41)[:, None]
        density = np.exp(-(nodes[:, 0] ** 2) / 2)
        return nodes, density / density.sum()
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(n_scores, rng=0).random_base2(max(7, n_scores.bit_length() + 1)))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
