"""Links as Python sees them. Their compiled halves, which sum the loss, are in `kernels.links`."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, softmax


class Link(ABC):
    """Turns margins of shape (rows, scores) into probabilities of shape (rows, classes)."""

    most_curvature: float  # of one row's loss, along any unit change in its margins
    shift_invariant: bool  # whether adding one number to all of a row's margins changes nothing

    @abstractmethod
    def intercepts(self, log_shares: np.ndarray) -> np.ndarray:
        """The margins that give each class its share."""

    @abstractmethod
    def probabilities(self, margins: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def relative_changes(self, p: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Of each probability, to first order in the margins' `changes`."""

    @abstractmethod
    def grams(self, p: np.ndarray, weights: np.ndarray, X: np.ndarray) -> np.ndarray:
        """The Gram matrices of a few dense columns, laid out as `Sums.grams`."""

    @abstractmethod
    def hessian(self, grams: np.ndarray) -> np.ndarray:
        """The loss's Hessian, or its top rows, indexed as `coefficients.flat`."""


class Sigmoid(Link):
    most_curvature, shift_invariant = 1 / 4, False

    def intercepts(self, log_shares: np.ndarray) -> np.ndarray:
        return log_shares[1:] - log_shares[0]

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        return expit(margins * [-1, 1])

    def relative_changes(self, p: np.ndarray, changes: np.ndarray) -> np.ndarray:
        return p[:, ::-1] * changes * [-1, 1]

    def grams(self, p: np.ndarray, weights: np.ndarray, X: np.ndarray) -> np.ndarray:
        return ((X.T * (weights * p[:, 0] * p[:, 1])) @ X)[None]

    def hessian(self, grams: np.ndarray) -> np.ndarray:
        return grams[0].copy()


class Softmax(Link):
    most_curvature, shift_invariant = 1 / 2, True

    def __init__(self, n_classes: int) -> None:
        self._n_classes = n_classes

    def intercepts(self, log_shares: np.ndarray) -> np.ndarray:
        return log_shares - log_shares.mean()

    def probabilities(self, margins: np.ndarray) -> np.ndarray:
        return softmax(margins, axis=1)

    def relative_changes(self, p: np.ndarray, changes: np.ndarray) -> np.ndarray:
        return changes - np.sum(p * changes, axis=1, keepdims=True)

    def grams(self, p: np.ndarray, weights: np.ndarray, X: np.ndarray) -> np.ndarray:
        count, (first, second) = self._n_classes, np.tril_indices(self._n_classes, -1)
        products = (p[:, :, None] * (np.sqrt(weights)[:, None] * X)[:, None]).reshape(len(X), -1)
        return (products.T @ products).reshape(count, X.shape[1], count, -1)[first, :, second]

    def hessian(self, grams: np.ndarray) -> np.ndarray:
        # A class's own block is the sum of its pairs' blocks, since p - p**2 would cancel.
        (_, height, width), count = grams.shape, self._n_classes
        hessian = np.zeros((height, count, width, count))
        blocks, own = hessian.transpose(1, 3, 0, 2), np.arange(count)
        first, second = np.tril_indices(count, -1)
        blocks[first, second] = blocks[second, first] = -grams
        blocks[own, own] = -blocks.sum(axis=1)
        return hessian.reshape(height * count, width * count)


def link_for(n_scores: int) -> Link:
    return Sigmoid() if n_scores == 1 else Softmax(n_scores)
