"""A few rows as plain arrays, and their exact loss."""

from typing import NamedTuple

import numpy as np

from ...sources.array_links import Outcomes, SigmoidTerms, SoftmaxTerms, terms_for


class Batch(NamedTuple):
    X: np.ndarray  # float64, uncentred
    labels: np.ndarray  # as indices
    weights: np.ndarray  # positive, in the user's units
    offsets: np.ndarray | None  # (rows, scores)

    def take(self, rows: np.ndarray) -> Batch:
        offsets = None if self.offsets is None else self.offsets[rows]
        return Batch(self.X.take(rows, axis=0), self.labels[rows], self.weights[rows], offsets)

    def columns(self) -> np.ndarray:
        """As a `Mixture` holds them."""
        return self.X if self.offsets is None else np.hstack([self.X, self.offsets])

    def with_offsets(self, more: np.ndarray) -> Batch:
        return self._replace(offsets=more if self.offsets is None else self.offsets + more)

    def margins(self, coefficients: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """With shape (scores, rows)."""
        margins = coefficients[1:].T @ self.X.T
        margins += (coefficients[0] - centre @ coefficients[1:])[:, None]
        return margins if self.offsets is None else margins + self.offsets.T

    def _terms(self, margins: np.ndarray) -> SigmoidTerms | SoftmaxTerms:
        return terms_for(margins, Outcomes(np, self.labels, self.weights, None, len(margins)))

    def _summed(self, residuals: np.ndarray, centre: np.ndarray) -> np.ndarray:
        totals = residuals.sum(axis=1, keepdims=True)
        return np.concatenate([totals, residuals @ self.X - totals * centre], axis=1).T

    def losses(self, margins: np.ndarray) -> np.ndarray:
        """Each row's, weighted."""
        return self._terms(margins).losses()

    def gradient(self, margins: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Alone, it may round residuals of 1e-16 to zero, which makes it far quicker."""
        if len(margins) > 1:
            return self._summed(self._terms(margins).residuals(), centre)
        return self._summed((1 / (1 + np.exp(-margins)) - self.labels) * self.weights, centre)

    def loss_and_gradient(
        self, margins: np.ndarray, centre: np.ndarray
    ) -> tuple[float, np.ndarray]:
        terms = self._terms(margins)
        return terms.losses().sum(), self._summed(terms.residuals(), centre)
