"""The objective on a source: mean loss plus penalty, in centred coordinates.

Coefficients have shape (1 + columns, scores), with the intercepts first. Columns are centred, so
that float32 keeps the digits of a column such as a timestamp. That moves only the intercept.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import blas

from ..devices import Array, Place, namespace, to_host
from ..sources.matrices import FLOAT64
from ..sources.source import Detail, Request, Source, Sums
from .link import Link, link_for
from .penalty import Penalty

ABSENT = 1e-30  # the probability given to a class that has no weight


@dataclass
class Meter:
    """Counts the rows that a job has read. It is the only thing that its objectives change."""

    rows: int = 0


class Point(NamedTuple):
    objective: Objective
    coefficients: np.ndarray
    value: float  # infinite where the arithmetic overflowed
    gradient: np.ndarray  # of the loss and the ridge
    sums: Sums  # of the loss alone, as means
    detail: Detail
    rows_read: int  # by then

    @property
    def is_on_device(self) -> bool:
        """Whether its coefficients and gradient are, as they can be during matrix-free steps."""
        return not isinstance(self.coefficients, np.ndarray)

    def at(self, place: Place | None) -> Point:
        """The same point on a device, or with None on the host."""
        if self.is_on_device == (place is not None):
            return self
        move, sums = to_host if place is None else place.put, self.sums
        grams = None if sums.grams is None else move(sums.grams)
        return self._replace(
            coefficients=move(self.coefficients),
            gradient=move(self.gradient),
            sums=replace(sums, gradient=move(sums.gradient), grams=grams),
        )

    def on_host(self) -> Point:
        return self.at(None)

    def under(self, penalty: Penalty) -> Point:
        """The same coefficients with another penalty, which needs no pass."""
        point = self.objective.with_penalty(penalty).point(
            self.coefficients, self.sums, self.detail
        )
        return point._replace(rows_read=self.rows_read)

    def with_squares(self) -> Point:
        """The same point, of an objective that knows its `squares`."""
        return self._replace(objective=self.objective.with_squares())

    def slope(self, step: np.ndarray) -> float:
        """The one-sided derivative on leaving along `step`."""
        return self.objective.penalty.slope(self.coefficients, self.gradient, step)

    def violation(self) -> np.ndarray:
        return self.objective.penalty.violation(self.coefficients, self.gradient)

    def moved(self, step: np.ndarray | float) -> np.ndarray:
        coefficients = self.objective.penalty.stepped(self.coefficients, step)
        if not self.objective.fit_intercept:
            coefficients[0, :] = 0.0
        return coefficients


@dataclass(frozen=True)
class Objective:
    source: Source
    penalty: Penalty
    fit_intercept: bool
    centre: np.ndarray
    precision: np.dtype  # of the arithmetic in passes
    meter: Meter
    squares: np.ndarray | None = None  # each centred column's mean square, once a pass has shown it
    # A test for a point that cannot be proved: if classes are separated, there is no optimum.
    is_separated: Callable[[Point], bool] | None = None
    has_exact_hessian: ClassVar[bool] = True  # whether its passes sum all of its curvature

    @classmethod
    def of(
        cls, source: Source, penalty: Penalty, fit_intercept: bool, centre: np.ndarray | None = None
    ) -> Self:
        if centre is None:
            free = fit_intercept and penalty.unpenalised[0]
            centre = source.centre() if free else np.zeros(source.n_columns)
            if not np.isfinite(centre).all():
                source.check_finite()
        centre = centre.astype(source.precision).astype(FLOAT64)
        meter = Meter(0 if source.at_hand is None else source.n_rows)  # drawing it took a read
        return cls(source, penalty, fit_intercept, centre, source.precision, meter)

    @property
    def shape(self) -> tuple[int, int]:
        return 1 + self.source.n_columns, self.source.n_scores

    @property
    def link(self) -> Link:
        return link_for(self.source.n_scores)

    @property
    def free_intercept(self) -> bool:
        return self.fit_intercept and bool(self.penalty.unpenalised[0])

    @property
    def n_passes(self) -> float:
        return self.meter.rows / self.source.n_rows

    def on(self, source: Source) -> Self:
        """The same function of other rows, such as a sample or a fold."""
        return self if source is self.source else replace(self, source=source, squares=None)

    def with_penalty(self, penalty: Penalty) -> Self:
        return replace(self, penalty=penalty)

    def with_squares(self) -> Self:
        if self.squares is not None:
            return self
        self.meter.rows += self.source.n_rows
        return replace(self, squares=self.source.squares(self.centre, self.precision))

    def with_precision(self, precision: np.dtype = FLOAT64) -> Self:
        if precision == self.precision:
            return self
        return replace(self, precision=precision, squares=None)  # float32's may have underflowed

    def select(self, rows: np.ndarray) -> Self:
        """The function of some rows of the coefficients, row 0 first, with the rest at zero."""
        return replace(
            self,
            source=self.source.select(rows[1:] - 1),
            penalty=self.penalty.select(rows),
            centre=self.centre[rows[1:] - 1],
            squares=None if self.squares is None else self.squares[rows],
        )

    def centred(self, coefficients: np.ndarray) -> np.ndarray:
        result = coefficients.copy()
        result[0] += self.centre @ coefficients[1:]
        return result

    def uncentred(self, coefficients: np.ndarray) -> np.ndarray:
        result = coefficients.copy()
        result[0] -= self.centre @ coefficients[1:]
        if self.free_intercept and self.link.shift_invariant:
            result[0] -= result[0].mean()
        return result

    def _log_shares(self) -> np.ndarray:
        totals = self.source.class_totals
        return np.log(np.maximum(totals / totals.sum(), ABSENT))

    def null_model(self) -> np.ndarray:
        """The slopes nearest zero, with the intercepts that are best for zeros and no offsets."""
        coefficients = self.penalty.clipped(np.zeros(self.shape))
        if self.free_intercept:
            coefficients[0] = self.link.intercepts(self._log_shares())
        return coefficients

    def null_value(self) -> float:
        """The objective of `null_model`, where its slopes are zero and there are no offsets."""
        logs = self._log_shares()
        return -float(np.exp(logs) @ logs) if self.free_intercept else math.log(len(logs))

    def means(self, at: np.ndarray, detail: Detail, direction: np.ndarray | None = None) -> Sums:
        """One pass over the loss. See `Request`."""
        self.meter.rows += self.source.n_rows
        sums = self.source.sums(Request(at, self.centre, self.precision, detail, direction))
        share = 1 / sums.weight if sums.weight else 0.0  # a sample may hold only zero weights
        sums.loss *= share
        for array in sums.gradient, sums.diagonal, sums.means, sums.pairs, sums.grams, sums.squares:
            if array is not None:
                array *= share
        if not self.fit_intercept:
            sums.gradient[0, :] = 0.0
        return sums

    def evaluate(self, coefficients: np.ndarray, detail: Detail = Detail.GRADIENT) -> Point:
        sums, objective = self.means(coefficients, detail), self
        if self.squares is None and sums.squares is not None:
            objective = replace(self, squares=sums.squares)
        return objective.point(coefficients, sums, detail)

    def evaluate_checked(self, coefficients: np.ndarray, detail: Detail = Detail.GRADIENT) -> Point:
        """For a first pass: locate any NaN in X, and try float64 if float32 overflows."""
        point = self.evaluate(coefficients, detail)
        if math.isinf(point.value):
            self.source.check_finite()
            if self.precision != FLOAT64:
                return self.with_precision().evaluate(coefficients, detail)
        return point

    def point(self, coefficients: np.ndarray, sums: Sums, detail: Detail) -> Point:
        """Add the penalty to the loss's sums."""
        gradient = self.penalty.ridge_gradient(coefficients)
        gradient += sums.gradient
        value = sums.loss + self.penalty.value(coefficients)
        checksum = sum(map(_checksum, (gradient, sums.diagonal, sums.squares)))
        value = value if math.isfinite(value + checksum) else math.inf
        return Point(self, coefficients, value, gradient, sums, detail, self.meter.rows)

    def hessian_product(self, coefficients: np.ndarray, direction: np.ndarray) -> np.ndarray:
        product = self.means(coefficients, Detail.GRADIENT, direction).gradient
        product += self.penalty.ridge_gradient(direction)
        return product


def _checksum(values: Array | None) -> float:
    if isinstance(values, np.ndarray):
        return blas.dasum(values.ravel())  # a third of the time of `sum` on a small array
    return 0.0 if values is None else float(namespace(values).sum(abs(values)))
