"""Bounds on coefficients, as a penalty that is infinite beyond them."""

import numpy as np

from .penalty import ElasticNet, Penalty, elastic_net


class Bounded(ElasticNet):
    """A bound is one more kink. Coefficients must stay within theirs, which `stepped` sees to."""

    def __init__(
        self, l1: np.ndarray, l2: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        super().__init__(l1, l2)
        self._lower, self._upper = lower, upper

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self._lower, self._upper

    @property
    def without_kinks(self) -> np.ndarray:
        return super().without_kinks & (self._lower == -np.inf) & (self._upper == np.inf)

    def select(self, rows: np.ndarray) -> Penalty:
        return bounded(super().select(rows), self._lower[rows], self._upper[rows])

    def scaled(self, factor: float) -> Penalty:
        return Bounded(factor * self.l1, factor * self.l2, *self.bounds)

    def with_ridge(self, l2: np.ndarray) -> Penalty:
        return Bounded(self.l1, l2, *self.bounds)

    def clipped(self, w: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(w, self._lower), self._upper)

    def stepped(self, w: np.ndarray, step: np.ndarray | float) -> np.ndarray:
        # w + (bound - w) may round to a neighbour of the bound.
        moved = np.where(step >= self._upper - w, self._upper, self.clipped(w + step))
        return np.where(step <= self._lower - w, self._lower, moved)

    def prox(self, w: np.ndarray, length: np.ndarray | float) -> np.ndarray:
        return self.clipped(super().prox(w, length))

    def _subgradients(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest, of the kinks."""
        least = np.where(w <= self._lower, -np.inf, np.where(w > 0, self.l1, -self.l1))
        return least, np.where(w >= self._upper, np.inf, np.where(w < 0, -self.l1, self.l1))

    def violation(self, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        least, greatest = self._subgradients(w)
        return gradient + np.minimum(np.maximum(-gradient, least), greatest)

    def excess(self, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        least, greatest = self._subgradients(w)
        return np.maximum(gradient + least, -gradient - greatest)

    def worst_violation(self, w: np.ndarray, gradient: np.ndarray, error: np.ndarray) -> np.ndarray:
        return np.maximum(self.excess(w, gradient) + error, 0)

    def piece(self, w: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = super().piece(w, step)
        return self.clipped(lower), self.clipped(upper)

    def face(self, w: np.ndarray) -> np.ndarray:
        return super().face(w) & (self._lower < w) & (w < self._upper)

    def best_shift(self, w: np.ndarray) -> np.ndarray:
        least = w.max(axis=1, keepdims=True) - self._upper
        return np.clip(super().best_shift(w), least, w.min(axis=1, keepdims=True) - self._lower)


def bounded(penalty: Penalty, lower: np.ndarray, upper: np.ndarray) -> Penalty:
    """The penalty's weights, with these bounds in the place of any that it has."""
    if np.isfinite(lower).any() or np.isfinite(upper).any():
        return Bounded(penalty.l1, penalty.l2, lower, upper)
    return elastic_net(penalty.l1, penalty.l2)
