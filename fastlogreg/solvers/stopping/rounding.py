"""What rounding may add to a gap, estimated to first order."""

import math
from typing import NamedTuple

import numpy as np

from ...objective.function import Point
from ...sources.matrices import FLOAT32, FLOAT64
from ...sources.source import Detail

# Four times the unit roundoff, and the least relative gap that such arithmetic can prove.
ROUNDING = {FLOAT32: (2.4e-7, 1e-10), FLOAT64: (4.4e-16, 1e-12)}
FORGIVEN = 100  # times its rounding error: a gradient that counts as zero


class Rounding(NamedTuple):
    """Allowances for the rounding errors of a pass."""

    gradient: np.ndarray
    margins: float  # in the norm of the loss's curvature
    value: float  # for computing it in float64, and for errors that repeat and do not average out

    @classmethod
    def of(cls, point: Point) -> Rounding:
        """From the sizes of the columns, which no margin or residual can hide."""
        objective, sizes = point.objective, np.sqrt(column_squares(point))
        n_rows, n_scores = objective.source.n_rows, objective.source.n_scores
        terms = sizes * math.sqrt(2 * abs(point.sums.loss) / n_scores / n_rows)
        # Errors add up within a tile of rows, and average out over the tiles.
        return cls._from(
            point, terms, min(n_rows**0.5, 64), sizes * objective.link.most_curvature**0.5
        )

    @classmethod
    def by_row(cls, point: Point) -> Rounding:
        """Rows that are far from any boundary add no error here, but it takes two passes."""
        objective, source = point.objective, point.objective.source
        terms, diagonal = (
            objective.means(point.coefficients, detail).diagonal
            for detail in (Detail.TERMS, Detail.DIAGONAL)
        )
        assert terms is not None and diagonal is not None
        terms = np.sqrt(terms / source.class_totals.sum())
        return cls._from(point, terms, 8 * source.n_rows**0.5, np.sqrt(2 * diagonal))

    @classmethod
    def _from(cls, point: Point, terms: np.ndarray, growth: float, sizes: np.ndarray) -> Rounding:
        """`terms` and `sizes` are root sums of squares, of the gradient's terms and of columns."""
        objective, w = point.objective, abs(point.coefficients)
        unit, floor = ROUNDING[objective.precision]
        terms[0] *= objective.fit_intercept
        margins = unit * (_dots(w, sizes) + sizes[0])
        margins += ROUNDING[FLOAT64][0] * sizes[0] * (abs(objective.centre) @ w[1:])  # uncentring
        value = floor * point.value + ROUNDING[FLOAT64][0] * _dots(w**2, terms**2).sum() ** 0.5
        return cls(unit * growth * terms, float(np.linalg.norm(margins)), value)


def _dots(w: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return sizes[:, 0] @ w if sizes.shape[1] == 1 else np.einsum("jk,jk->k", w, sizes)


def column_squares(point: Point) -> np.ndarray:
    squares = point.with_squares().objective.squares
    assert squares is not None
    return squares


def rise_to(point: Point, near: np.ndarray, allowed: float) -> float:
    """Bound how much higher the value is at rounded coefficients, by passes if `allowed` asks."""
    objective, change = point.objective, near - point.coefficients
    margins = np.sqrt(column_squares(point)[:, 0]) @ abs(change)
    rise = np.vdot(point.sums.gradient, change) + objective.link.most_curvature * margins @ margins
    rise += objective.penalty.value(near) - objective.penalty.value(point.coefficients)
    if not rise <= allowed:
        before, after = (objective.with_precision().evaluate(w) for w in (point.coefficients, near))
        rise = 1.01 * (after.value - before.value)
    return max(float(rise), 0.0)
