"""Rows with values so wild that they would swamp their columns' moments, as sentinel codes do.

Such a row costs nothing where the coefficients of its wild columns favour its class, and its loss
rises like a wall where they do not. So it is kept apart, as a hinge on those coefficients.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .batch import Batch

SWAMPING = 16  # a wild value's square is this many times the sum of all smaller squares
LEAST_RATIO = 1000  # and this many times their mean
MOST_HINGES = 64
SLACK = 1e-6  # of a wild margin's terms: more than float32 coefficients round away


class Hinges(NamedTuple):
    """One for each class and pattern of wild columns. The rows' other values are not kept."""

    values: np.ndarray  # (hinges, columns): the mean deviation in each wild column, or zero
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def empty(cls, n_columns: int) -> Hinges:
        return cls(np.zeros((0, n_columns)), np.zeros(0, np.intp), np.zeros(0))

    def take(self, kept: np.ndarray) -> Hinges:
        return Hinges(self.values[kept], self.labels[kept], self.weights[kept])

    def met(
        self, coefficients: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """The minimum of the hinges plus a quadratic about `coefficients`, by dual ascent."""
        n_scores = coefficients.shape[1]
        classes = np.eye(max(n_scores, 2))[:, -n_scores:]
        slack = SLACK * abs(self.values) @ abs(coefficients[1:]).max(axis=1)
        multipliers = np.zeros((len(self.labels), len(classes)))
        for _ in range(20 + 4 * multipliers.size):
            margins = self.values @ coefficients[1:] @ classes.T
            own = np.take_along_axis(margins, self.labels[:, None], axis=1)
            short = (margins - own + slack[:, None]) * (self.labels[:, None] != range(len(classes)))
            movable = np.where(short > 0, multipliers < self.weights[:, None], multipliers > 0)
            errors = (abs(short) - slack[:, None] / 2) * movable
            hinge, rival = np.unravel_index(errors.argmax(), errors.shape)
            if errors[hinge, rival] <= 0.1:
                break
            contrast = classes[self.labels[hinge]] - classes[rival]
            normal = np.outer(np.append(0, self.values[hinge]), contrast)
            direction, before = solve(normal), multipliers[hinge, rival]
            wanted = short[hinge, rival] / (np.vdot(normal, direction) + 1e-300)
            multipliers[hinge, rival] = np.clip(before + wanted, 0, self.weights[hinge])
            coefficients = coefficients + (multipliers[hinge, rival] - before) * direction
        return coefficients


def wild(deviations: np.ndarray, past_squares: np.ndarray, past_rows: float) -> np.ndarray:
    """A mask of the values that lie beyond a jump in size, among the larger half of a column's."""
    squares, mask = deviations**2, np.zeros(deviations.shape, bool)
    suspects = np.flatnonzero(squares.max(axis=0) > SWAMPING * past_squares)
    rising = np.sort(squares[:, suspects], axis=0)
    below = np.cumsum(np.vstack([past_squares[suspects], rising[:-1]]), axis=0)
    count = past_rows + np.arange(len(rising))[:, None]
    needed = np.maximum(SWAMPING, LEAST_RATIO / np.maximum(count, 1)) * below
    jumps = (rising > needed) & (below > 0) & (2 * count > past_rows + len(rising) + 1)
    mask[:, suspects] = squares[:, suspects] >= np.where(jumps, rising, np.inf).min(axis=0)
    return mask


def set_apart(
    hinges: Hinges, batch: Batch, values: np.ndarray, centre: np.ndarray
) -> tuple[Hinges, Batch]:
    """Turn the rows with wild `values` (deviations, or zero) into hinges, and give the rest.

    Where two classes share a pattern, no margin can be huge. The pattern then acts as an indicator,
    which moments describe well, and its earlier hinges come back as rows.
    """
    rows, n_old = np.flatnonzero(values.any(axis=1)), len(hinges.labels)
    new = Hinges(values[rows], batch.labels[rows], batch.weights[rows])
    both = Hinges(*map(np.concatenate, zip(hinges, new, strict=True)))
    _, first, patterns = np.unique(np.sign(both.values), True, True, axis=0)
    shared = np.bincount(patterns, both.labels != both.labels[first][patterns]) > 0
    kept = ~shared & (first.argsort().argsort() < MOST_HINGES)
    weights, sums = np.bincount(patterns, both.weights), np.zeros((len(first), len(centre)))
    np.add.at(sums, patterns, both.weights[:, None] * both.values)
    merged = Hinges((sums / weights[:, None])[kept], both.labels[first[kept]], weights[kept])
    rest = batch.take(np.delete(np.arange(len(values)), rows[kept[patterns[n_old:]]]))
    back = np.flatnonzero(~kept[patterns[:n_old]])
    offsets = None if rest.offsets is None else np.pad(rest.offsets, ((0, len(back)), (0, 0)))
    return merged, Batch(
        np.vstack([rest.X, centre + hinges.values[back]]),
        np.append(rest.labels, hinges.labels[back]),
        np.append(rest.weights, hinges.weights[back]),
        offsets,
    )
