"""What past steps have shown of the curvature, as L-BFGS uses it (Nocedal, 1980)."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from ..devices import Array, Place, beside, namespace, to_host
from ..objective.function import Point
from .linear import Operator

ROOM, ROOM_ON_DEVICE = 6_000_000, 30_000_000  # values of all steps, and as many of their changes


class History:
    """The latest steps and the changes in gradient that they made, which lie where the points do.

    They are rows of two matrices, so that the two-loop recursion is a few matrix products. Only
    their inner products come to the host.
    """

    def __init__(self, size: int) -> None:
        self._size, self._capacity, self._n_added = size, 0, 0

    def __len__(self) -> int:
        return min(self._n_added, self._capacity)

    def _allocate(self, point: Point) -> None:
        (xp, device), size = Place.of(point.gradient), self._size
        capacity = min(max((ROOM if xp is np else ROOM_ON_DEVICE) // size, 4), 25)
        self._steps, self._changes = (
            xp.empty((capacity, size), dtype=xp.float64, device=device) for _ in range(2)
        )
        self._products = np.zeros((capacity, capacity))  # older step @ newer change
        self._capacity = capacity

    def add(self, old: Point, new: Point) -> None:
        if not self._capacity:
            self._allocate(new)
        slot = self._n_added % self._capacity
        self._n_added += 1
        self._steps[slot, :] = _flat(new.coefficients - old.coefficients)
        self._changes[slot, :] = change = _flat(new.gradient - old.gradient)
        self._products[: len(self), slot] = to_host(self._steps[: len(self), :] @ change)
        if not self._products[slot, slot] > 0:  # only rounding can show negative curvature
            self._n_added = 0

    def step(
        self, gradient: Array, model: Operator, size: Callable[[Array], float] | None
    ) -> Array:
        """`-model(gradient)`, corrected.

        With `size`, which is `v @ model(v)`, the last step sets the model's scale.
        """
        xp, count, shape = namespace(gradient), len(self), gradient.shape
        steps, changes = self._steps[:count, :], self._changes[:count, :]
        order = np.arange(self._n_added - count, self._n_added) % self._capacity  # oldest first
        triangle, shares = self._products.take(order, 0).take(order, 1), np.empty(count)
        first = shares[order] = lapack.dtrtrs(triangle, to_host(steps @ _flat(gradient))[order])[0]
        rest = xp.reshape(beside(-shares, steps) @ changes, shape)
        rest += gradient
        result, last = model(rest), xp.reshape(changes[int(order[-1]), :], shape)
        result *= float(-triangle[-1, -1] / size(last)) if size else -1.0
        right = -to_host(changes @ _flat(result))[order] - triangle.diagonal() * first
        shares[order] = lapack.dtrtrs(triangle, right, trans=1)[0]
        result += xp.reshape(beside(shares, steps) @ steps, shape)
        return result


def _flat(values: Array) -> Array:
    return namespace(values).reshape(values, (-1,))
