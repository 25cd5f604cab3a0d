"""A small X of any layout as one float64 matrix, which NumPy or SciPy multiplies."""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from .. import costs
from ..devices import Array
from .matrices import FLOAT64, Matrix, SparseMatrix

BATCHED_GRAMS = 1 << 15  # values: fewer are weighted for several Gram matrices in one operation


class Piece(ABC):
    """Some centred rows, each with a leading 1. Factors have shape (count, rows)."""

    xp: Any = np  # the library of its arguments

    @abstractmethod
    def margins(self, coefficients: Array) -> Array:
        """With shape (scores, rows)."""

    @abstractmethod
    def weighted(self, factors: Array, squared: bool = False) -> Array:
        """Sums of the rows or of their squares, with shape (1 + columns, count)."""

    @abstractmethod
    def grams(self, factors: Array, n_head: int) -> Array:
        """As `Sums.grams`, for factors that are not negative."""

    def total(self, values: Array) -> Any:
        return float(values.sum())

    def joined(self, sums: list[Array]) -> Array:
        return sums[0] if len(sums) == 1 else np.concatenate(sums)


class DensePiece(Piece):
    def __init__(self, columns: np.ndarray) -> None:
        self._columns = columns  # (1 + columns, rows)

    @functools.cached_property
    def _squares(self) -> np.ndarray:
        return self._columns**2

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients.T @ self._columns

    def weighted(self, factors: np.ndarray, squared: bool = False) -> np.ndarray:
        return (self._squares if squared else self._columns) @ factors.T

    def grams(self, factors: np.ndarray, n_head: int) -> np.ndarray:
        columns = self._columns
        if len(factors) * columns.size <= BATCHED_GRAMS or 2 * (1 + n_head) < len(columns):
            return (columns[: 1 + n_head] * factors[:, None]) @ columns.T
        # NumPy computes only half of a matrix's product with its own transpose.
        halves = (columns * root for root in np.sqrt(factors))
        return np.array([(half @ half.T)[: 1 + n_head] for half in halves])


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
    if isinstance(matrix, SparseMatrix):
        stored = _stored_rows(matrix.about(centre), rows)
        return DensePiece(stored.T.toarray("C")) if is_held_densely(matrix) else SparsePiece(stored)
    n_numeric, densely = matrix.n_numeric, is_held_densely(matrix)
    height = matrix.n_columns if densely else n_numeric + len(matrix.categories)
    columns = np.zeros((1 + height, count))
    columns[0] = 1
    if n_numeric:
        numbers = matrix.numeric_rows(rows).T
        np.subtract(numbers, centre[:n_numeric, None], out=columns[1 : 1 + n_numeric])
    if densely:
        for places, held in _levels(matrix, rows):
            columns[places, np.arange(count)] += held
        return DensePiece(columns)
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
