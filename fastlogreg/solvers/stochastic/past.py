"""What SGD remembers of the rows that it has read: their loss as a quadratic."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...sources.source import Sums
from ..models import centred_diagonal


class Past(NamedTuple):
    """Sums over past rows, in the units of the user's weights. It holds no rows.

    Without `sums.grams`, the curvature is taken to be diagonal once the columns are centred.
    """

    coefficients: np.ndarray  # centred: where `sums` hold
    centre: np.ndarray
    n_rows: int
    sums: Sums

    @classmethod
    def empty(cls, coefficients: np.ndarray, centre: np.ndarray, n_head: int | None) -> Past:
        """With `n_head` (see `Matrix`), it keeps the whole Hessian."""
        sums = Sums(0.0, 0.0, *np.zeros((3, *coefficients.shape)))
        if n_head is not None:
            height, n_scores = coefficients.shape
            sums.pairs = np.zeros(max(1, n_scores * (n_scores - 1) // 2))
            sums.grams = np.zeros((len(sums.pairs), 1 + n_head, height))
        return cls(coefficients, centre, 0, sums)

    def at(self, coefficients: np.ndarray) -> Sums:
        """The loss and the gradient at other coefficients."""
        sums = self.sums
        if coefficients is self.coefficients or not sums.weight:
            return Sums(sums.weight, sums.loss, sums.gradient)
        step = coefficients - self.coefficients
        change = _diagonal_product(sums, step) if sums.grams is None else _product(sums.grams, step)
        loss = sums.loss + float(np.vdot(step, sums.gradient) + np.vdot(step, change) / 2)
        return Sums(sums.weight, loss, sums.gradient + change)

    def moved(self, coefficients: np.ndarray) -> Past:
        """The same function, held at other coefficients."""
        sums = with_curvature(self.at(coefficients), self.sums)
        return self._replace(coefficients=coefficients, sums=sums)

    def about(self, centre: np.ndarray) -> Past:
        """The same function, for rows that are read with another centre."""
        if np.array_equal(centre, self.centre):
            return self
        old, shift = self.sums, np.append(0, self.centre - centre)[:, None]
        assert old.diagonal is not None and old.means is not None
        coefficients = self.coefficients.copy()
        coefficients[0] -= shift[:, 0] @ coefficients
        means = old.means + shift * old.means[0]
        diagonal = old.diagonal + shift * (old.means + means)
        gradient, grams = old.gradient + shift * old.gradient[0], old.grams
        if grams is not None:
            grams = grams + shift[: grams.shape[1]] * grams[:, :1]
            grams += grams[:, :, :1] * shift.T
        sums = Sums(old.weight, old.loss, gradient, diagonal, means, old.pairs, grams)
        return Past(coefficients, centre, self.n_rows, sums)

    def select(self, rows: np.ndarray) -> Past:
        """Of some rows of the coefficients, starting with row 0. Only without grams."""
        sums = Sums(self.sums.weight, self.sums.loss, *(a[rows] for a in _arrays(self.sums)))
        return Past(self.coefficients[rows], self.centre[rows[1:] - 1], self.n_rows, sums)

    def merged(self, rows: np.ndarray, part: Past) -> Past:
        """With what became of `select(rows)` put back."""
        arrays = [array.copy() for array in (self.coefficients, *_arrays(self.sums))]
        for array, new in zip(arrays, (part.coefficients, *_arrays(part.sums)), strict=True):
            array[rows] = new
        sums = Sums(part.sums.weight, part.sums.loss, *arrays[1:])
        return Past(arrays[0], self.centre, part.n_rows, sums)


def with_curvature(sums: Sums, curvature: Sums) -> Sums:
    return replace(curvature, weight=sums.weight, loss=sums.loss, gradient=sums.gradient)


def scaled(sums: Sums, factor: float) -> Sums:
    return Sums(*(None if part is None else part * factor for part in vars(sums).values()))  # type: ignore[arg-type]


def _arrays(sums: Sums) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert sums.diagonal is not None and sums.means is not None
    return sums.gradient, sums.diagonal, sums.means


def _diagonal_product(sums: Sums, step: np.ndarray) -> np.ndarray:
    means, variances = centred_diagonal(sums)
    variances[0] = 0
    return variances * step + _arrays(sums)[2] * (step[0] + np.einsum("jk,jk->k", means, step))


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
