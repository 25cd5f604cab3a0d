"""What past steps have shown of the curvature, as L-BFGS uses it (Nocedal, 1980)."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from ..objective.function import Point
from .linear import Operator


class History:
    """The latest steps and the changes in gradient that they made, within about 100 MB.

    They are rows of two matrices, so that the two-loop recursion is a few matrix products.
    """

    def __init__(self, size: int) -> None:
        self._capacity = min(max(6_000_000 // max(size, 1), 4), 25)
        self._steps, self._changes = np.empty((2, self._capacity, size))
        self._products = np.zeros((self._capacity, self._capacity))  # older step @ newer change
        self._n_added = 0

    def __len__(self) -> int:
        return min(self._n_added, self._capacity)

    def add(self, old: Point, new: Point) -> None:
        slot = self._n_added % self._capacity
        self._n_added += 1
        np.subtract(new.coefficients.ravel(), old.coefficients.ravel(), out=self._steps[slot])
        np.subtract(new.gradient.ravel(), old.gradient.ravel(), out=self._changes[slot])
        self._products[: len(self), slot] = self._steps[: len(self)] @ self._changes[slot]
        if not self._products[slot, slot] > 0:  # only rounding can show negative curvature
            self._n_added = 0

    def step(
        self, gradient: np.ndarray, model: Operator, size: Callable[[np.ndarray], float] | None
    ) -> np.ndarray:
        """`-model(gradient)`, corrected.

        With `size`, which is `v @ model(v)`, the last step sets the model's scale.
        """
        count, shape = len(self), gradient.shape
        steps, changes = self._steps[:count], self._changes[:count]
        order = np.arange(self._n_added - count, self._n_added) % self._capacity  # oldest first
        triangle, shares = self._products.take(order, 0).take(order, 1), np.empty(count)
        first = shares[order] = lapack.dtrtrs(triangle, (steps @ gradient.ravel())[order])[0]
        rest = blas.dgemv(-1.0, changes.T, shares, 1.0, gradient.ravel())
        result = model(rest.reshape(shape)).ravel()
        scale = triangle[-1, -1] / size(changes[order[-1]].reshape(shape)) if size else 1.0
        right = scale * (changes @ result)[order] - triangle.diagonal() * first
        shares[order] = lapack.dtrtrs(triangle, right, trans=1)[0]
        return blas.dgemv(1.0, steps.T, shares, -scale, result, overwrite_y=True).reshape(shape)
