"""A small X of any layout as one float64 matrix, which NumPy or SciPy multiplies."""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from .. import costs
from ..devices import Array
from .matrices import FLOAT64, Matrix, SparseMatrix

SHORT_ROW = 48  # columns: shorter rows are transposed, since NumPy is slow along them
BATCHED_GRAMS = 1 << 15  # values: fewer are weighted for several Gram matrices in one operation


class Piece(ABC):
    """Some centred rows, each with a leading 1. Factors have shape (count, rows)."""

    xp: Any = np  # the library of its arguments
    _summed: tuple[Array, Array] | None = None

    @abstractmethod
    def margins(self, coefficients: Array) -> Array:
        """With shape (scores, rows)."""

    @abstractmethod
    def weighted(self, factors: Array, squared: bool = False) -> Array:
        """Sums of the rows or of their squares, with shape (1 + columns, count)."""

    @abstractmethod
    def grams(self, factors: Array, n_head: int) -> Array:
        """As `Sums.grams`, for factors that are not negative."""

    def squares(self, weights: Array) -> Array:
        """As `Sums.squares`. A piece that serves many passes gets the same weights each time."""
        if self._summed is None or self._summed[0] is not weights:
            self._summed = weights, self.weighted(weights[None, :], squared=True)
        return self._summed[1] * 1.0  # the caller may change it

    def total(self, values: Array) -> Any:
        return float(values.sum())

    def joined(self, sums: list[Array]) -> Array:
        return sums[0] if len(sums) == 1 else np.concatenate(sums)


class DensePiece(Piece):
    def __init__(self, n_columns: int, n_rows: int) -> None:
        """The caller fills `columns`, whose first line is the leading 1s."""
        # Fresh memory costs more than the arithmetic on it, so one scratch array serves throughout.
        if n_columns < SHORT_ROW:
            self.columns, self._scratch = np.empty((2, 1 + n_columns, n_rows))
        else:
            self.columns, self._scratch = np.empty((2, n_rows, 1 + n_columns)).mT
        self.columns[0], self._holds_squares = 1, False

    @property
    def _squares(self) -> np.ndarray:
        if not self._holds_squares:
            np.square(self.columns, out=self._scratch)
            self._holds_squares = True
        return self._scratch

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients.T @ self.columns

    def weighted(self, factors: np.ndarray, squared: bool = False) -> np.ndarray:
        return (self._squares if squared else self.columns) @ factors.T

    def grams(self, factors: np.ndarray, n_head: int) -> np.ndarray:
        columns = self.columns
        if len(factors) * columns.size <= BATCHED_GRAMS or 2 * (1 + n_head) < len(columns):
            return (columns[: 1 + n_head] * factors[:, None]) @ columns.T
        grams, self._holds_squares = np.empty((len(factors), len(columns), len(columns))), False
        for gram, root in zip(grams, np.sqrt(factors), strict=True):
            half = np.multiply(columns, root, out=self._scratch)
            np.matmul(half, half.T, out=gram)  # which NumPy knows to be symmetric
        return grams[:, : 1 + n_head]


class SparsePiece(Piece):
    def __init__(self, rows: sparse.csr_array) -> None:
        self._rows, self._columns = rows, rows.T

    @functools.cached_property
    def _squares(self) -> Any:
        return self._columns.power(2)

    @functools.cached_property
    def _by_column(self) -> sparse.csr_array:
        return self._columns.tocsr()

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._rows @ coefficients).T)

    def weighted(self, factors: np.ndarray, squared: bool = False) -> np.ndarray:
        return (self._squares if squared else self._columns) @ factors.T

    def grams(self, factors: np.ndarray, n_head: int) -> np.ndarray:
        head = self._by_column[: 1 + n_head]
        values, grams = head.data, np.empty((len(factors), 1 + n_head, self._rows.shape[1]))
        for gram, weights in zip(grams, factors, strict=True):
            head.data = values * weights[head.indices]
            (head @ self._rows).toarray(out=gram)
        return grams


def count_values(matrix: Matrix) -> int:
    """That are stored: a category has one in each row, and so has a sparse matrix's index."""
    if isinstance(matrix, SparseMatrix):
        return int(matrix.layout.indptr[-1]) + matrix.n_rows
    return matrix.n_rows * (matrix.n_numeric + len(matrix.categories))


def is_held_densely(matrix: Matrix) -> bool:
    spare = costs.SPARSE_VALUE * count_values(matrix) + costs.SPARSE_CALL
    return matrix.n_rows * matrix.n_columns <= spare


def piece_of(matrix: Matrix, rows: np.ndarray | slice, count: int, centre: np.ndarray) -> Piece:
    """`count` is the number of `rows`."""
    n_numeric, densely = matrix.n_numeric, is_held_densely(matrix)
    if isinstance(matrix, SparseMatrix) and not densely:
        return SparsePiece(_stored_rows(matrix.about(centre), rows))
    piece = DensePiece(matrix.n_columns if densely else n_numeric + len(matrix.categories), count)
    columns = piece.columns
    if n_numeric:
        columns[1 : 1 + n_numeric] = matrix.numeric_rows(rows).T
        columns[1 : 1 + n_numeric] -= centre[:n_numeric, None]
    if densely:
        columns[1 + n_numeric :] = 0
        for places, held in _levels(matrix, rows):
            columns[places, np.arange(count)] += held
        return piece
    indices = np.arange(len(columns))[:, None].repeat(count, axis=1)
    for j, (places, held) in enumerate(_levels(matrix, rows), 1 + n_numeric):
        indices[j], columns[j] = places, held
    arrays = columns.T.ravel(), indices.T.ravel(), np.arange(count + 1) * len(columns)
    return SparsePiece(sparse.csr_array(arrays, (count, 1 + matrix.n_columns)))


def _levels(matrix: Matrix, rows: np.ndarray | slice) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each category: the column of each row's level, and whether that level has one."""
    found, first = [], 1 + matrix.n_numeric
    for codes, levels, n_levels in matrix.categories:
        places = levels[codes[rows].astype(np.intp) + 1]
        found.append((np.maximum(places, 0) + np.intp(first), places >= 0))
        first += n_levels
    return found


def _stored_rows(matrix: SparseMatrix, rows: np.ndarray | slice) -> sparse.csr_array:
    (data, indices, indptr), shape = matrix.layout, (matrix.n_rows, 1 + matrix.n_columns)
    starts, stop = indptr[:-1], indptr[-1]
    values = np.insert(data[:stop].astype(FLOAT64), starts, 1)
    places = np.insert(indices[:stop].astype(np.intp) + 1, starts, 0)
    stored = sparse.csr_array((values, places, indptr + np.arange(len(indptr))), shape)
    return stored if isinstance(rows, slice) and rows.stop == matrix.n_rows else stored[rows]


def plain_margins(matrix: Matrix, coefficients: np.ndarray) -> np.ndarray:
    """Of uncentred coefficients on all rows, which one product needs no copy for."""
    rows, slopes = slice(0, matrix.n_rows), coefficients[1 : 1 + matrix.n_numeric]
    if isinstance(matrix, SparseMatrix):
        margins = np.ascontiguousarray((matrix.csr @ slopes).T)
    elif matrix.n_numeric:
        margins = slopes.T @ matrix.numeric_rows(rows).astype(FLOAT64, copy=False).T
    else:
        margins = np.zeros((coefficients.shape[1], matrix.n_rows))
    for places, held in _levels(matrix, rows):
        margins += np.where(held, coefficients[places].T, 0)
    margins += coefficients[0][:, None]
    return margins
