"""The objective on a source: mean loss plus penalty, in centred coordinates.

Coefficients have shape (1 + columns, scores), with the intercepts first. Columns are centred, so
that float32 keeps the digits of a column such as a timestamp. That moves only the intercept.
"""

import copy
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from ..sources.matrices import FLOAT32, FLOAT64
from ..sources.source import Detail, Request, Source, Sums
from .penalty import Penalty


class Point(NamedTuple):
    coefficients: np.ndarray
    value: float  # infinite where the arithmetic overflowed
    gradient: np.ndarray  # of all but the L1 term
    sums: Sums  # of the loss alone, as means
    detail: Detail


class Objective:
    def __init__(
        self,
        source: Source,
        penalty: Penalty,
        fit_intercept: bool,
        centre: np.ndarray | None = None,
    ) -> None:
        self.source, self.penalty, self.fit_intercept = source, penalty, fit_intercept
        self.precision = source.precision
        self.free_intercept = fit_intercept and bool(penalty.unpenalised[0])
        if centre is None:
            centre = source.centre() if self.free_intercept else np.zeros(source.n_columns)
            if not np.isfinite(centre).all():
                source.check_finite()
        self.centre = centre.astype(source.precision).astype(FLOAT64)
        self.shape = (1 + source.n_columns, source.n_scores)
        # Shared with the objectives made from this one. Drawing a sample in memory took a read.
        self.rows_read = [0 if source.at_hand is None else source.n_rows]
        self.last_diagonal: np.ndarray | None = None  # of the loss's Hessian

    def on(self, source: Source) -> "Objective":
        """The same function of other rows, such as a sample or a fold."""
        other = copy.copy(self)
        other.source = source
        return other

    def with_penalty(self, penalty: Penalty) -> "Objective":
        other = copy.copy(self)
        other.penalty = penalty
        return other

    def select(self, rows: np.ndarray) -> "Objective":
        """The function of some rows of the coefficients, row 0 first, with the rest at zero."""
        other = self.on(self.source.select(rows[1:] - 1)).with_penalty(self.penalty.select(rows))
        other.centre, other.shape = self.centre[rows[1:] - 1], (len(rows), self.shape[1])
        return other

    def centred(self, coefficients: np.ndarray) -> np.ndarray:
        result = coefficients.copy()
        result[0] += self.centre @ coefficients[1:]
        return result

    def uncentred(self, coefficients: np.ndarray) -> np.ndarray:
        result = coefficients.copy()
        result[0] -= self.centre @ coefficients[1:]
        if self.free_intercept and result.shape[1] > 1:
            result[0] -= result[0].mean()
        return result

    def null_model(self) -> np.ndarray:
        """Zero slopes, with the intercepts that are best for them where there are no offsets."""
        coefficients = np.zeros(self.shape)
        if self.free_intercept:
            totals = self.source.class_totals
            logs = np.log(np.maximum(totals / totals.sum(), 1e-30))
            coefficients[0] = logs[1] - logs[0] if len(logs) == 2 else logs - logs.mean()
        return coefficients

    def null_value(self) -> float:
        """The objective of `null_model`, where there are no offsets."""
        shares = self.source.class_totals / self.source.class_totals.sum()
        if not self.free_intercept:
            return math.log(len(shares))
        return -float(shares @ np.log(np.maximum(shares, 1e-300)))

    def use_float64(self) -> bool:
        """Leave float32 arithmetic, where it has proved too coarse. False if already done."""
        coarse, self.precision = self.precision == FLOAT32, FLOAT64
        return coarse

    def _means(
        self, coefficients: np.ndarray, detail: Detail, direction: np.ndarray | None
    ) -> Sums:
        self.rows_read[0] += self.source.n_rows
        sums = self.source.sums(
            Request(coefficients, self.centre, self.precision, detail, direction)
        )
        share = 1 / sums.weight if sums.weight else 0.0  # a sample may hold only zero weights
        sums.loss *= share
        for array in sums.gradient, sums.diagonal, sums.means, sums.pairs, sums.grams:
            if array is not None:
                array *= share
        if not self.fit_intercept:
            sums.gradient[0] = 0
        if sums.diagonal is not None:
            self.last_diagonal = sums.diagonal
        return sums

    def evaluate(self, coefficients: np.ndarray, detail: Detail = Detail.GRADIENT) -> Point:
        return self.point(coefficients, self._means(coefficients, detail, None), detail)

    def point(self, coefficients: np.ndarray, sums: Sums, detail: Detail) -> Point:
        """Add the penalty to the loss's sums, which other penalties can share."""
        ridge = self.penalty.l2 * coefficients
        value = sums.loss + float(np.vdot(ridge, coefficients)) / 2
        value += self.penalty.l1_value(coefficients)
        ridge += sums.gradient
        checksum = blas.dasum(ridge.ravel())  # a third of the time of `sum` on a small array
        if sums.diagonal is not None:
            checksum += blas.dasum(sums.diagonal.ravel())
        if not math.isfinite(value + checksum):
            value = math.inf
        return Point(coefficients, value, ridge, sums, detail)

    def hessian_product(self, coefficients: np.ndarray, direction: np.ndarray) -> np.ndarray:
        product = self._means(coefficients, Detail.GRADIENT, direction).gradient
        product += self.penalty.l2 * direction
        return product
