"""The penalty, as L1 and L2 weights for each row of a coefficient array."""

import numpy as np


class Penalty:
    """sum(l1 * |w| + l2 / 2 * w**2), with weights of shape (1 + columns, 1)."""

    def __init__(self, l1: np.ndarray, l2: np.ndarray) -> None:
        self.l1, self.l2 = l1, l2
        self.has_l1 = bool(np.count_nonzero(l1))
        self.unpenalised = (l1 + l2 == 0)[:, 0]
        self.has_free_slopes = bool(np.count_nonzero(self.unpenalised[1:]))

    @classmethod
    def elastic_net(
        cls,
        strength: float,
        l1_ratio: float,
        factors: np.ndarray,
        intercept_scaling: float | None = None,
    ) -> "Penalty":
        """With `intercept_scaling`, the intercept is penalised like a column of that value."""
        l1, l2 = np.zeros((2, 1 + len(factors), 1))
        l1[1:, 0], l2[1:, 0] = strength * l1_ratio * factors, strength * (1 - l1_ratio) * factors
        if intercept_scaling is not None:
            l1[0] = strength * l1_ratio / intercept_scaling
            l2[0] = strength * (1 - l1_ratio) / intercept_scaling**2
        return cls(l1, l2)

    def select(self, rows: np.ndarray) -> "Penalty":
        return Penalty(self.l1[rows], self.l2[rows])

    def l1_value(self, coefficients: np.ndarray) -> float:
        return float(np.sum(self.l1 * np.abs(coefficients))) if self.has_l1 else 0.0

    def violation(self, coefficients: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The smallest subgradient, given the smooth part's gradient: zero only at the optimum."""
        if not self.has_l1:
            return gradient
        at_zero = gradient - np.clip(gradient, -self.l1, self.l1)
        return np.where(coefficients == 0, at_zero, gradient + self.l1 * np.sign(coefficients))

    def balance(self, coefficients: np.ndarray) -> np.ndarray:
        """Make softmax rows without L1 sum to zero: the loss cannot tell, and L2 prefers it."""
        n_scores = coefficients.shape[1]
        if n_scores == 1:
            return coefficients
        means = coefficients @ np.full((n_scores, 1), 1 / n_scores)
        return coefficients - (np.where(self.l1 == 0, means, 0) if self.has_l1 else means)

    def settle(self, coefficients: np.ndarray) -> np.ndarray:
        """As `balance`, but shifting rows with L1 too, each to where its penalty is least."""
        n_scores = coefficients.shape[1]
        if n_scores == 1:
            return coefficients
        # The best shift is the median of the row and of one candidate for each count of signs.
        # A tie, under L1 alone with an even count, goes to the upper median: one more exact zero.
        pulls = self.l1 * np.linspace(-1, 1, n_scores + 1).round(12)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            reach = np.nan_to_num(pulls / self.l2, nan=np.inf, posinf=np.inf, neginf=-np.inf)
        reach[self.l1[:, 0] == 0] = 0
        candidates = np.hstack([coefficients, coefficients.mean(axis=1, keepdims=True) + reach])
        return coefficients - np.partition(candidates, n_scores, axis=1)[:, n_scores, None]
