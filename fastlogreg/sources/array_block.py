"""Passes as array operations, which compile nothing: the source for small data."""

import contextlib
from typing import Any

import numpy as np

from .. import costs
from ..devices import Array, to_host
from ..kernels import passes
from ..kernels.runtime.parallel import serial_blas
from .array_links import Outcomes, probabilities, terms_for
from .block import Block
from .explicit import Piece, count_values, is_held_densely, piece_of, plain_margins
from .matrices import FLOAT64, Matrix, SparseMatrix
from .source import Detail, Request, Sums

SERIAL_PRODUCT = 4096  # multiplications, below which no BLAS starts threads


def sum_piece(piece: Piece, outcomes: Outcomes, request: Request, n_head: int) -> Sums:
    """The request's arrays are in the piece's library. The result is not yet `completed`."""
    xp, detail, weights = piece.xp, request.detail, outcomes.weights
    margins = piece.margins(request.coefficients)
    if outcomes.offsets is not None and outcomes.offsets.shape == margins.shape:  # see `squares`
        margins += outcomes.offsets
    terms = terms_for(margins, outcomes)
    if request.direction is None:
        residuals, falls = terms.residuals(), None
    else:
        residuals, falls = terms.apply_curvature(piece.margins(request.direction))
    sums = Sums(piece.total(weights), piece.total(terms.losses()), piece.weighted(residuals))
    sums.falls = None if falls is None else to_host(falls).astype(FLOAT64, copy=False)
    if detail in (Detail.SQUARES, Detail.HESSIAN):
        sums.squares = piece.squares(weights)
    if Detail.TERMS <= detail < Detail.HESSIAN:
        factors = terms.curvatures
        if detail == Detail.TERMS:  # see `passes._replace_curvatures`
            factors = xp.maximum(xp.abs(residuals), factors) ** 2
        sums.diagonal = piece.weighted(factors, squared=True)
    if Detail.MEANS <= detail < Detail.HESSIAN:
        sums.means = piece.weighted(terms.curvatures)
    if detail == Detail.HESSIAN:
        sums.grams = piece.joined([piece.grams(pairs, n_head) for pairs in terms.pairs()])
    elif detail == Detail.CLASSES:
        sums.grams = piece.grams(terms.curvatures, n_head)
    elif detail == Detail.POOLED:
        sums.grams = piece.grams(xp.sum(terms.curvatures, axis=0, keepdims=True), n_head)
    return sums


class ArrayBlock(Block):
    """Its rows are few, so it keeps a centred copy of them in float64."""

    is_compiled = False

    def _point_at(self, matrix: Matrix, starts: np.ndarray, run: int, n_rows: int) -> Block:
        super()._point_at(matrix, starts, run, n_rows)
        self._piece: tuple[bytes, Piece] | None = None
        self._outcomes: tuple[Any, Outcomes] | None = None
        self._price()
        return self

    def _price(self) -> None:
        matrix, self.precision = self.matrix, FLOAT64
        densely = is_held_densely(matrix)
        size = 1 + (matrix.n_columns if densely else count_values(matrix) / matrix.n_rows)
        row_cost = costs.array_row_cost(size, self.n_scores, densely)
        self.pass_cost = costs.CALL_COST + self.n_rows * row_cost
        self.gram_cost = costs.array_gram_cost(self.n_rows, size, densely)

    def _piece_about(self, centre: np.ndarray) -> Piece:
        key, kept = centre.tobytes(), self._piece
        if kept is None or kept[0] != key:
            kept = self._piece = key, piece_of(self.matrix, self.rows, self.n_rows, centre)
        return kept[1]

    def targets_of(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray, Any]:
        """Labels or weighted counts, weights and offsets, each with the rows as its last axis."""
        targets = self.targets
        weights = targets.sample_weights(rows) * targets.class_factors(rows)
        offsets = targets.offsets[rows].T if targets.offsets.size else None
        if self.has_counts:
            return targets.shares(rows, len(self.class_totals)).T * weights, weights, offsets
        return targets.labels[rows], weights, offsets

    def _own_outcomes(self) -> Outcomes:
        targets, kept = self.targets, self._outcomes
        if kept is None or kept[0] is not targets:
            labels, weights, offsets = self.targets_of(self.rows)
            labels = labels if self.has_counts else labels.astype(np.intp)
            kept = self._outcomes = targets, Outcomes(np, labels, weights, offsets, self.n_scores)
        return kept[1]

    @np.errstate(all="ignore")  # a bad value shows in the result, as it does in the kernels'
    def margins(self, coefficients: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._piece_about(centre).margins(coefficients).T)

    @np.errstate(all="ignore")
    def sums(self, request: Request) -> Sums:
        piece, outcomes = self._piece_about(request.centre), self._own_outcomes()
        return sum_piece(piece, outcomes, request, self.n_head).completed(request.detail)


def output_of(xp: Any, margins: Array, output: int) -> Array:
    """What `block.predict` returns, from margins of shape (scores, rows)."""
    if output != passes.CLASSES:
        logarithms = output == passes.LOG_PROBABILITIES
        return (margins if output == passes.MARGINS else probabilities(xp, margins, logarithms)).T
    if margins.shape[0] == 1:
        return xp.astype(margins[0, :] > 0, xp.int32)
    return xp.argmax(margins, axis=0)


@np.errstate(all="ignore")
def predict(
    matrix: Matrix,
    coefficients: np.ndarray,
    output: int,
    dtype: np.dtype = FLOAT64,
    offsets: np.ndarray | None = None,
    n_threads: int | None = None,
) -> np.ndarray:
    """As `block.predict`, for a small matrix."""
    serial = matrix.n_rows * coefficients.size < SERIAL_PRODUCT or isinstance(matrix, SparseMatrix)
    with contextlib.nullcontext() if serial else serial_blas():
        margins = plain_margins(matrix, coefficients)
    if offsets is not None:
        margins += offsets.T
    if not np.isfinite(margins[0]).all():
        matrix.check_finite()
    values = output_of(np, margins, output)
    return values if output == passes.CLASSES else np.ascontiguousarray(values, dtype)
