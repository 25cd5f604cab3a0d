"""A column-major copy of a block's X, for coordinate descent."""

import functools
from typing import Any

import numpy as np
from scipy import sparse

from ..costs import (
    COLUMN_ENTRY_COST,
    DENSE_ENTRY_COST,
    MARGIN_COST,
    dense_gram_cost,
    sparse_gram_cost,
)
from ..kernels.columns import Coordinates, Correlate, Differentiate, Multiply, Transpose
from ..kernels.products import padded
from ..kernels.runtime.memory import aligned_zeros
from ..kernels.runtime.parallel import count_parts, read_only, run
from .block import Block
from .explicit import count_values
from .matrices import FLOAT64, SparseMatrix, precision_for

MOST_ENTRIES = 1 << 25  # in the copies of a working set, or twice as many as X has
DENSE_SHARE = 6  # what a dense value counts for, so that its copies take no more room than X
WHOLE_VECTORS = 64  # rows: four of the widest vectors of float32


def _transposed(matrix: SparseMatrix, n_threads: int | None) -> sparse.csc_array:
    """SciPy's conversion would take as long as a fit, and on one thread."""
    size, width = int(matrix.layout.indptr[-1]), matrix.n_columns
    n_parts = count_parts(COLUMN_ENTRY_COST * size, size / width / 8)
    dtype = precision_for(matrix.layout.data.dtype)
    counts = np.zeros((n_parts, width), np.int64)
    run(
        Transpose(matrix.layout, counts, np.empty(0, dtype), np.empty(0, np.int32)),
        n_parts,
        n_threads,
    )
    indptr = np.append(0, counts.sum(axis=0).cumsum())
    cursors = counts.cumsum(axis=0) - counts + indptr[:-1]
    job = Transpose(matrix.layout, cursors, np.empty(size, dtype), np.empty(size, np.int32))
    run(job, n_parts, n_threads)
    indptr = indptr.astype(sparse.get_index_dtype(maxval=size))
    csc = sparse.csc_array((job.values, job.rows, indptr), (matrix.n_rows, width))
    if not csc.has_canonical_format:
        csc = csc.astype(FLOAT64)
        csc.sum_duplicates()
    return csc


def _sparse_part(block: Block, centre: np.ndarray) -> Any:
    """All columns of a sparse matrix, or the levels of a table's categories, as CSC."""
    matrix, rows = block.matrix, block.rows
    if isinstance(matrix, SparseMatrix):
        matrix = matrix.about(centre)
        own = matrix if isinstance(rows, slice) else SparseMatrix(matrix.csr[rows])
        return _transposed(own, block.n_threads)
    parts = [sparse.csc_array((block.n_rows, 0))]
    for codes, levels, n_levels in matrix.categories:
        places = levels[codes[rows].astype(np.int64) + 1]
        held = np.flatnonzero(places >= 0)
        entries = np.ones(len(held)), (held, places[held])
        parts.append(sparse.csc_array(entries, (block.n_rows, n_levels)))
    return sparse.hstack(parts, "csc")


class Columns:
    """Sparse columns are copied at once, and dense ones, centred, when they are first chosen.

    Columns are numbered as the rows of coefficients are, so column 0 is the intercept's.
    """

    def __init__(self, block: Block, centre: np.ndarray) -> None:
        self.block, self._centre = block, centre
        self.random = np.random.default_rng(0)
        self._most_entries = max(MOST_ENTRIES, 2 * count_values(block.matrix))
        self.shape = block.n_scores, padded(block.n_rows, WHOLE_VECTORS)
        csc = _sparse_part(block, centre)
        self._n_dense = 1 + block.n_columns - csc.shape[1]
        self._values, self._rows = (
            csc.data,
            csc.indices.astype(np.int32, copy=False),
        )
        self._starts = np.append(np.zeros(self._n_dense, np.int64), csc.indptr)
        self._lines = np.full(1 + block.n_columns, -1)
        self._dense = aligned_zeros((1, self.shape[1]), FLOAT64)
        self._dense[0, : block.n_rows], self._lines[0], self._n_lines = 1, 0, 1
        targets, rows = block.targets, block.rows
        by_row = {name: getattr(targets, name) for name in ("labels", "weights", "offsets")}
        own: Any = {name: read_only(part[rows]) for name, part in by_row.items() if part.size}
        self._targets = targets._replace(**own)

    def can_hold(self, columns: np.ndarray) -> bool:
        """Whether the copies for coordinates in these columns stay within the budget."""
        n_entries = (self._starts[columns + 1] - self._starts[columns]).sum()
        n_dense = np.count_nonzero((columns > 0) & (columns < self._n_dense)) * self.shape[1]
        return bool(n_entries + DENSE_SHARE * n_dense <= self._most_entries)

    def coordinates(self, columns: np.ndarray, scores: np.ndarray) -> Coordinates:
        missing = columns[(columns < self._n_dense) & (self._lines[columns] < 0)]
        if len(missing):
            self._copy_dense(np.unique(missing))
        starts, stops, lines = (
            self._starts[columns],
            self._starts[columns + 1],
            self._lines[columns],
        )
        return Coordinates(self._values, self._rows, self._dense, starts, stops, lines, scores)

    def _copy_dense(self, columns: np.ndarray) -> None:
        block, first, end = self.block, self._n_lines, self._n_lines + len(columns)
        if end > len(self._dense):
            larger = aligned_zeros((min(2 * end, self._n_dense), self.shape[1]), FLOAT64)
            larger[:first], self._dense = self._dense[:first], larger
        values = block.matrix.select(columns - 1).numeric_rows(block.rows).T
        np.subtract(values, self._centre[columns - 1, None], self._dense[first:end, : block.n_rows])
        self._lines[columns], self._n_lines = np.arange(first, end), end

    def sparse_part(self, X: Coordinates, chosen: np.ndarray) -> sparse.csc_array:
        """The columns of some coordinates, which must be sparse."""
        counts = (X.stops - X.starts)[chosen]
        indptr = np.append(0, counts.cumsum())
        entries = np.arange(indptr[-1]) + np.repeat(X.starts[chosen] - indptr[:-1], counts)
        shape = self.block.n_rows, len(chosen)
        return sparse.csc_array((X.values[entries], X.rows[entries], indptr), shape)

    def cost(self, X: Coordinates) -> float:
        """Of reading these columns once."""
        n_dense = np.count_nonzero(X.lines >= 0) * self.shape[1]
        return DENSE_ENTRY_COST * n_dense + COLUMN_ENTRY_COST * int((X.stops - X.starts).sum())

    def gram_cost(self, X: Coordinates) -> float:
        """Of the Gram matrix of these columns, if it were summed row by row."""
        n_rows, n_dense = self.block.n_rows, int(np.count_nonzero(X.lines >= 0))
        if not (size := int((X.stops - X.starts).sum()) / n_rows):
            return n_rows * dense_gram_cost(n_dense, self.block.precision.itemsize)
        return n_rows * sparse_gram_cost(size + n_dense, 2 * (size + n_dense) ** 2)

    def margins(self, X: Coordinates, coefficients: np.ndarray) -> np.ndarray:
        """Without offsets."""
        margins = np.zeros(self.shape)
        run(Multiply(X, coefficients, margins))
        return margins

    def derivatives(self, margins: np.ndarray) -> Differentiate:
        block, shape = self.block, self.shape
        job = Differentiate(
            block.link,
            self._targets,
            block.n_rows,
            margins,
            np.zeros(shape),
            np.zeros(shape),
            np.zeros(shape if shape[0] > 1 else (0, shape[1])),
            np.zeros((1, shape[1])),
            np.zeros(count_parts(MARGIN_COST * margins.size)),
        )
        run(job, len(job.losses), block.n_threads)
        return job

    def gradient(self, X: Coordinates, residuals: np.ndarray, cost: float) -> np.ndarray:
        job = Correlate(X, residuals, np.empty(len(X.lines)), count_parts(cost))
        run(job, job.n_parts, self.block.n_threads)
        return job.out

    @functools.cached_property
    def _everything(self) -> Coordinates:
        columns = np.arange(len(self._lines))
        return self.coordinates(columns, np.zeros_like(columns))

    def whole_gradient(self, residuals: np.ndarray) -> np.ndarray | None:
        """Of all columns, where that is quicker than a pass: for sparse ones and two classes."""
        if self._n_dense > 1 or len(residuals) > 1:
            return None
        return self.gradient(self._everything, residuals, COLUMN_ENTRY_COST * len(self._values))

    def room_for(self, X: Coordinates) -> Coordinates:
        """Arrays for a float32 copy of these columns."""
        is_dense, counts = X.lines >= 0, X.stops - X.starts
        stops = np.cumsum(counts)
        starts, size = stops - counts, counts.sum()
        lines = np.where(is_dense, np.cumsum(is_dense) - 1, -1)
        dense = np.empty((np.count_nonzero(is_dense), self.shape[1]), np.float32)
        values, rows = np.empty(size, np.float32), np.empty(size, np.int32)
        return Coordinates(values, rows, dense, starts, starts.copy(), lines, X.scores)
