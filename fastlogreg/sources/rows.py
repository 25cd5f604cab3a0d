"""Work on each row that a source's sums do not cover, as functions of one in-memory block.

A *comparison* is a row's own class against one other class, and its *lead* is the difference of
their margins. Arrays of comparisons have shape (rows, classes - 1). A row of counts takes the class
that it has most of as its own, and a comparison with another class that it has is *contested*.
"""

import copy
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..costs import DENSE_SPEED_UP
from ..kernels.runtime.parallel import read_only
from .block import Block
from .matrices import Matrix, SparseMatrix
from .source import Request, Source, Sums, T

CHUNK = 1 << 18  # values in a piece of X, which then stays in cache
TIE = 1e-8  # of the terms of a lead
CENTRING = 1e-6  # of a tie: what X's own rounding may leave of a column's centre
DECIDED = 2000.0  # a lead whose loss and curvature underflow to exactly zero


def sample_weights(block: Block) -> np.ndarray:
    return block.targets.sample_weights(block.rows)


def class_factors(block: Block) -> np.ndarray:
    return block.targets.class_factors(block.rows)


def weights(block: Block) -> np.ndarray:
    """As they enter the block's sums."""
    return sample_weights(block) * class_factors(block)


def margins(block: Block, coefficients: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """With the offsets."""
    return block.margins(coefficients, centre) + offsets(block)


def offsets(block: Block) -> np.ndarray:
    given = block.targets.offsets
    return given[block.rows] if given.size else np.zeros((block.n_rows, block.n_scores))


def rivals(block: Block) -> np.ndarray:
    """The other class in each comparison."""
    places = np.arange(max(block.n_scores - 1, 1))
    return places + (places >= block.targets.chief_classes(block.rows)[:, None])


def contested(block: Block) -> np.ndarray:
    if not block.has_counts:
        return np.zeros((block.n_rows, max(block.n_scores - 1, 1)), bool)
    shares = block.targets.shares(block.rows, len(block.class_totals))
    return np.take_along_axis(shares > 0, rivals(block), axis=1)


def leads(block: Block, margins: np.ndarray) -> np.ndarray:
    labels = block.targets.chief_classes(block.rows)[:, None]
    if block.n_scores == 1:
        return margins * (2.0 * labels - 1)
    own = np.take_along_axis(margins, labels, axis=1)
    return own - np.take_along_axis(margins, rivals(block), axis=1)


def outcomes(block: Block, direction: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """1 for each comparison that the direction wins, -1 for each that it loses, and 0 for a tie.

    A contested comparison is lost by any change.
    Rounding is judged row by row, or one huge value would make ties of all the other rows.
    """
    found, sizes = leads(block, block.margins(direction, centre)), abs(direction).max(axis=1)
    for part, X in pieces(block, centre, 1):
        found[part] *= (
            abs(found[part]) > TIE * (abs(X) @ sizes + abs(centre) @ sizes[1:] * CENTRING)[:, None]
        )
    return np.where(contested(block), -abs(np.sign(found)), np.sign(found))


def weighty(block: Block, present: np.ndarray) -> np.ndarray:
    """The comparisons that count: the row has weight, and so has the rival class."""
    counts = (weights(block) > 0)[:, None]
    return counts if present.all() else counts & present[rivals(block)]


def without(block: Block, comparisons: np.ndarray, plain: bool = False) -> Block:
    """The block with some comparisons decided in advance, so that they add nothing to its sums.

    With `plain`, the other comparisons lose their offsets and have weights of 0 or 1.
    A contested comparison takes its rival's count with it.
    """
    shifts = np.zeros((block.matrix.n_rows, block.n_scores))
    if block.n_scores == 1:
        change = leads(block, DECIDED * comparisons)
    else:
        change = np.zeros((block.n_rows, block.n_scores))
        np.put_along_axis(change, rivals(block), -DECIDED * comparisons, axis=1)
    shifts[block.rows] = change if plain else change + offsets(block)
    other = copy.copy(block)
    other.targets = block.targets._replace(offsets=read_only(shifts))
    if block.has_counts:
        counts = block.targets.labels.astype(np.float64, "C")
        places = np.arange(len(counts))[block.rows, None], rivals(block)
        counts[places] *= ~comparisons
        other.targets = other.targets._replace(
            labels=read_only(np.sign(counts) if plain else counts)
        )
    if plain:
        other.targets = other.targets._replace(
            weights=read_only(np.sign(block.targets.weights)),
            class_weights=read_only(np.sign(block.targets.class_weights)),
            weight_scale=1.0,
        )
    return other


def dense(values: Any) -> np.ndarray:
    return values.toarray() if sparse.issparse(values) else values


def _is_dense(matrix: Matrix) -> bool:
    """Whether the rows are best written out with their zeros."""
    stored = matrix.n_numeric + len(matrix.categories)
    return not isinstance(matrix, SparseMatrix) and matrix.n_columns <= DENSE_SPEED_UP * stored


def written_out(matrix: Matrix, rows: np.ndarray | slice, count: int, centre: np.ndarray) -> Any:
    """`count` centred rows in float64, each after a 1: dense or CSR."""
    if isinstance(matrix, SparseMatrix):
        ones = sparse.csr_array(np.ones((count, 1)))
        own = sparse.csr_array(matrix.about(centre).csr[rows])
        return sparse.hstack([ones, own], "csr", np.float64)
    first, is_dense = 1 + matrix.n_numeric, _is_dense(matrix)
    values = np.empty((count, 1 + matrix.n_columns if is_dense else first))
    values[:, 0], values[:, first:] = 1, 0
    if matrix.n_numeric:
        values[:, 1:first] = matrix.numeric_rows(rows)
        values -= np.r_[0, centre[: values.shape[1] - 1]]
    parts = [] if is_dense else [sparse.csr_array(values)]
    for codes, levels, n_levels in matrix.categories:
        places = levels[codes[rows].astype(np.int64) + 1]
        held = np.flatnonzero(places >= 0)
        if is_dense:
            values[held, first + places[held]] = 1
        else:
            entries = np.ones(len(held)), (held, places[held])
            parts.append(sparse.csr_array(entries, (count, n_levels)))
        first += n_levels
    return values if is_dense else sparse.hstack(parts, "csr", np.float64)


def pieces(block: Block, centre: np.ndarray, width: int) -> Iterator[tuple[slice, Any]]:
    """Positions in the block, with their rows `written_out`.

    `width` is the number of values that the caller will make of each row.
    """
    rows = block.rows
    return matrix_pieces(block.matrix, None if isinstance(rows, slice) else rows, centre, width)


def matrix_pieces(
    matrix: Matrix, rows: np.ndarray | None, centre: np.ndarray, width: int
) -> Iterator[tuple[slice, Any]]:
    """The same for some rows of a matrix, or for all."""
    stored = 0 if isinstance(matrix, SparseMatrix) else matrix.n_numeric
    step = max(256, CHUNK // max(width, matrix.n_columns if _is_dense(matrix) else stored))
    n_rows = matrix.n_rows if rows is None else len(rows)
    for start in range(0, n_rows, step):
        part = slice(start, min(start + step, n_rows))
        places = part if rows is None else rows[part]
        yield part, written_out(matrix, places, part.stop - start, centre)


def altered(source: Source, change: Callable[[Block], Block]) -> Source:
    """The source with its blocks changed: at once if it is in memory, or else as they are read."""
    return change(source) if isinstance(source, Block) else _Altered(source, change)


class _Altered(Source):
    def __init__(self, source: Source, change: Callable[[Block], Block]) -> None:
        for name in Source.__annotations__.keys() - {"at_hand"}:
            setattr(self, name, getattr(source, name))
        self._source, self._change = source, change

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        change = self._change
        return self._source.reduce(lambda block: function(change(block)), combine)

    def sums(self, request: Request) -> Sums:
        return self.reduce(lambda block: block.sums(request), operator.add)

    def sample(self, n_rows: int) -> Source:
        return self

    def select(self, columns: np.ndarray) -> Source:
        raise NotImplementedError("The change may depend on every column.")

    def centre(self) -> np.ndarray:
        return self._source.centre()

    def check_finite(self) -> None:
        self._source.check_finite()
