"""Penalties, which act on each coefficient separately. Weights have shape (1 + columns, 1).

Below, `gradient` is always that of the objective's smooth part: the loss and the ridge. What a
matrix-free step asks of a plain ridge works on any library's arrays.
"""

import numpy as np

from ..devices import Array, beside, dot
from ..kernels.coefficients import soft_threshold


class Penalty:
    """A ridge, sum(l2 / 2 * w**2), and the interface to the kinks that a subclass adds to it."""

    is_smooth = True

    def __init__(self, l1: np.ndarray, l2: np.ndarray) -> None:
        self.l1, self.l2 = l1, l2
        self.unpenalised = (l1 + l2 == 0)[:, 0]
        self.has_free_slopes = bool(np.count_nonzero(self.unpenalised[1:]))

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.full(self.l1.shape, -np.inf), np.full(self.l1.shape, np.inf)

    @property
    def without_kinks(self) -> np.ndarray:
        return self.l1 == 0

    def select(self, rows: np.ndarray) -> Penalty:
        return elastic_net(self.l1[rows], self.l2[rows])

    def scaled(self, factor: float) -> Penalty:
        return elastic_net(factor * self.l1, factor * self.l2)

    def with_ridge(self, l2: np.ndarray) -> Penalty:
        return type(self)(self.l1, l2)

    def ridge_gradient(self, w: Array) -> Array:
        return beside(self.l2, w) * w

    def value(self, w: np.ndarray) -> float:
        return dot(self.ridge_gradient(w), w) / 2

    def clipped(self, w: np.ndarray) -> np.ndarray:
        """The nearest coefficients within the bounds."""
        return w

    def stepped(self, w: np.ndarray, step: np.ndarray | float) -> np.ndarray:
        """w + step. A step as far as a bound, or further, ends exactly on it."""
        return w + step

    def prox(self, w: np.ndarray, length: np.ndarray | float) -> np.ndarray:
        """The proximal operator of the kinks, for a gradient step of this length."""
        return w

    def violation(self, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The smallest subgradient of the objective, which is zero only at the optimum."""
        return gradient

    def excess(self, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """At a kink: the size of `violation`, or less than 0 by how firmly the kink holds."""
        return abs(gradient) - self.l1

    def worst_violation(self, w: np.ndarray, gradient: np.ndarray, error: np.ndarray) -> np.ndarray:
        """The most that `violation` can be in size, if the gradient is known to within `error`."""
        return abs(gradient) + error

    def slope(self, w: np.ndarray, gradient: np.ndarray, step: np.ndarray) -> float:
        """The objective's one-sided derivative on leaving `w` along `step`."""
        return dot(gradient, step)

    def piece(self, w: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the smooth interval that each coefficient enters along `step`."""
        return np.full(w.shape, -np.inf), np.full(w.shape, np.inf)

    def face(self, w: np.ndarray) -> np.ndarray:
        """A mask of the coefficients that are not at a kink."""
        return np.ones(w.shape, bool)

    def conjugate_gap(
        self, w: np.ndarray, near: np.ndarray, gradient: np.ndarray, left: np.ndarray, value: float
    ) -> float:
        """Bound the penalty's part of the duality gap: R(w) + R*(-v) + v.w, with R* its conjugate.

        The dual point's `gradient` violates optimality at coefficients `near` by at most `left`.
        `value` is the objective at `w`.
        """
        moved = abs(w - near)
        return float(np.vdot(self.l2 * moved / 2 + left, moved)) + self._ridge_price(left)

    def price(self, w: np.ndarray, left: np.ndarray, value: float) -> float:
        """`conjugate_gap`, where the dual point violates optimality at `w` itself."""
        return self._ridge_price(left)

    def _ridge_price(self, left: np.ndarray) -> float:
        squares = np.einsum("jk,jk->j", left, left)
        return float(np.sum(squares / self.l2[:, 0], where=left.any(axis=1))) / 2

    def balance(self, w: np.ndarray) -> np.ndarray:
        """Make softmax rows without kinks sum to zero: the loss cannot tell, and L2 prefers it."""
        return w if w.shape[1] == 1 else w - self._means(w)

    def shifted(self, w: np.ndarray) -> np.ndarray:
        """Softmax rows, moved to where their penalty is least. The loss cannot tell."""
        return self.stepped(w, -self.best_shift(w))

    def best_shift(self, w: np.ndarray) -> np.ndarray:
        """What `shifted` subtracts from each row."""
        return self._means(w)

    def _means(self, w: np.ndarray) -> np.ndarray:
        return w @ beside(np.full((w.shape[1], 1), 1 / w.shape[1]), w)


class ElasticNet(Penalty):
    """Adds sum(l1 * |w|)."""

    is_smooth = False

    def value(self, w: np.ndarray) -> float:
        return super().value(w) + float(np.sum(self.l1 * abs(w)))

    def prox(self, w: np.ndarray, length: np.ndarray | float) -> np.ndarray:
        return soft_threshold(w, length * self.l1)

    def violation(self, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return np.where(w == 0, soft_threshold(gradient, self.l1), gradient + self.l1 * np.sign(w))

    def worst_violation(self, w: np.ndarray, gradient: np.ndarray, error: np.ndarray) -> np.ndarray:
        return np.maximum(abs(gradient + self.l1 * np.sign(w)) + error - self.l1 * (w == 0), 0)

    def slope(self, w: np.ndarray, gradient: np.ndarray, step: np.ndarray) -> float:
        return float(np.vdot(gradient + self.l1 * np.sign(np.where(w == 0, step, w)), step))

    def piece(self, w: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        side = np.where(w == 0, step, w) * (self.l1 > 0)
        return np.where(side > 0, 0, -np.inf), np.where(side < 0, 0, np.inf)

    def face(self, w: np.ndarray) -> np.ndarray:
        return (w != 0) | (self.l1 == 0)

    def conjugate_gap(
        self, w: np.ndarray, near: np.ndarray, gradient: np.ndarray, left: np.ndarray, value: float
    ) -> float:
        subgradient = self.violation(near, gradient) - gradient
        moved = abs(w - near)
        kinks = self.l1 * (abs(w) - abs(near)) - subgradient * (w - near)
        bregman = np.vdot(self.l2 * moved, moved) / 2 + kinks.sum()
        by_ridge = np.vdot(left, moved) + self._ridge_price(left)
        return float(abs(bregman) + min(self._l1_price(w, left, value), by_ridge))

    def price(self, w: np.ndarray, left: np.ndarray, value: float) -> float:
        by_l1 = self._l1_price(w, left, value)
        return min(by_l1, self._ridge_price(left)) if np.count_nonzero(self.l2) else by_l1

    def _l1_price(self, w: np.ndarray, left: np.ndarray, value: float) -> float:
        """Shrinking the dual point until it is feasible costs that share of the objective."""
        excess = (left / self.l1).max(where=left > 0, initial=0)
        return float(np.vdot(left, abs(w)) + excess * value)

    def _means(self, w: np.ndarray) -> np.ndarray:
        return super()._means(w) * self.without_kinks

    def best_shift(self, w: np.ndarray) -> np.ndarray:
        # It is the median of the row and of one candidate for each count of signs.
        # A tie, under L1 alone with an even count, goes to the upper median: one more exact zero.
        count = w.shape[1]
        slopes = self.l1 * np.linspace(-1, 1, count + 1).round(12)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            offsets = np.nan_to_num(slopes / self.l2, nan=np.inf, posinf=np.inf, neginf=-np.inf)
        offsets[self.l1[:, 0] == 0] = 0
        candidates = np.hstack([w, w.mean(axis=1, keepdims=True) + offsets])
        return np.partition(candidates, count, axis=1)[:, count, None]


def elastic_net(l1: np.ndarray, l2: np.ndarray) -> Penalty:
    return (ElasticNet if np.count_nonzero(l1) else Penalty)(l1, l2)
