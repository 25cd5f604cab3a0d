"""What SGD remembers of the rows that it has read: their loss as a quadratic."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...sources.source import Sums


class Past(NamedTuple):
    """Sums over past rows, in the units of the user's weights."""

    coefficients: np.ndarray  # centred: where `sums` hold
    n_rows: int
    sums: Sums

    @classmethod
    def empty(cls, coefficients: np.ndarray, n_head: int) -> Past:
        """See `Matrix` for `n_head`."""
        sums, (height, n_scores) = (
            Sums(0.0, 0.0, *np.zeros((3, *coefficients.shape))),
            coefficients.shape,
        )
        sums.pairs = np.zeros(max(1, n_scores * (n_scores - 1) // 2))
        sums.grams = np.zeros((len(sums.pairs), 1 + n_head, height))
        return cls(coefficients, 0, sums)

    def at(self, coefficients: np.ndarray) -> Sums:
        """The loss and the gradient at other coefficients."""
        sums = self.sums
        if coefficients is self.coefficients or not sums.weight:
            return Sums(sums.weight, sums.loss, sums.gradient)
        step = coefficients - self.coefficients
        assert sums.grams is not None
        change = _product(sums.grams, step)
        loss = sums.loss + float(np.vdot(step, sums.gradient) + np.vdot(step, change) / 2)
        return Sums(sums.weight, loss, sums.gradient + change)

    def moved(self, coefficients: np.ndarray) -> Past:
        """The same function, held at other coefficients."""
        sums = with_curvature(self.at(coefficients), self.sums)
        return self._replace(coefficients=coefficients, sums=sums)


def with_curvature(sums: Sums, curvature: Sums) -> Sums:
    return replace(curvature, weight=sums.weight, loss=sums.loss, gradient=sums.gradient)


def scaled(sums: Sums, factor: float) -> Sums:
    return Sums(*(None if part is None else part * factor for part in vars(sums).values()))  # type: ignore[arg-type]


def _product(grams: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The Hessian's product, pair of classes by pair. See `Sums.grams` and `Factor`."""
    n_scores, head = step.shape[1], grams.shape[1]
    contrasts = np.eye(n_scores)
    if n_scores > 1:
        first, second = np.tril_indices(n_scores, -1)
        contrasts = contrasts[first] - contrasts[second]
    differences, border = contrasts @ step.T, grams[:, :, head:]
    top = (grams @ differences[:, :, None])[:, :, 0]
    levels = (differences[:, None, :head] @ border)[:, 0] + border[:, 0] * differences[:, head:]
    return np.hstack([top, levels]).T @ contrasts
