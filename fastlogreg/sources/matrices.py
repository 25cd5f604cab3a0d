"""X as the kernels read it: one class for each layout, none of which copies all values."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import costs
from ..kernels.products import BLOCK, SPAN, padded
from ..kernels.rows import Rows
from ..kernels.runtime.memory import COLUMN_DTYPES, HALF
from ..kernels.runtime.parallel import read_only
from ..kernels.sparse import Sparse
from ..kernels.table import ITEMSIZE, NOTES, STEP, Table
from ..kernels.tiles import TileShape, line_length
from .chunks import Chunks, locate

FLOAT32, FLOAT64, UINT8 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.uint8)
NO_INDICES = read_only(np.empty(0, np.int64))
SMALL_COPY = 1 << 22  # values
SEARCH_CHUNK = 1 << 20  # values at a time, when looking for a bad one


def precision_for(dtype: np.dtype) -> np.dtype:
    """The cheapest arithmetic that holds these values exactly."""
    return FLOAT32 if dtype == FLOAT32 or dtype.itemsize <= 2 else FLOAT64


def golden_sequence(count: int) -> np.ndarray:
    """Numbers that spread evenly over [0, 1), with no period for the data to share."""
    multiples = np.arange(count) * 0.6180339887
    return multiples - np.floor(multiples)


def _numbers(values: np.ndarray) -> np.ndarray:
    return values.view(np.uint8) if values.dtype.kind == "b" else values


class Matrix(ABC):
    """Columns are counted as coefficients, so a categorical column counts once for each level."""

    layout: Any
    n_rows: int
    n_columns: int
    n_numeric: int  # the rest are indicators of levels
    n_head: int  # columns before the last category, whose own block of a Gram matrix is diagonal
    precision: np.dtype
    categories: Sequence[Category] = ()
    names: Sequence[str] | None = None  # of the numeric columns, for messages
    n_sample_runs = 2048  # of neighbouring rows, that a sample of middling size is cut into

    @abstractmethod
    def tile_shape(self, precision: np.dtype, n_scores: int, n_grams: int, run: int) -> TileShape:
        """For a pass with so many scores and Gram matrices, on runs of `run` neighbouring rows."""

    @abstractmethod
    def select(self, columns: np.ndarray) -> Matrix:
        """Some columns, given in rising order."""

    @abstractmethod
    def numeric_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        """A dense copy of the numeric columns of a few rows."""

    def packed_shape(self, n_scores: int) -> tuple[int, int]:
        return 1 if n_scores == 1 else padded(n_scores, BLOCK), padded(self.n_columns + 1, SPAN)

    def unpack(self, packed: np.ndarray, n_scores: int) -> np.ndarray:
        """A (..., columns, scores) view of packed coefficients."""
        return packed[..., :n_scores, : self.n_columns].swapaxes(-1, -2)

    def row_cost(self, n_scores: int) -> float:
        """Of one row in a gradient pass."""
        return costs.dense_row_cost(self.n_numeric * self.precision.itemsize, n_scores)

    def gram_cost(self) -> float:
        """Of one row in one Gram matrix."""
        return costs.dense_gram_cost(self.n_numeric, self.precision.itemsize)

    def centre(self) -> np.ndarray:
        """A typical value of each column. A median, since one wild value drags a mean away."""
        centre, rows = np.zeros(self.n_columns), self._spread_rows()
        centre[: self.n_numeric] = np.sort(self.numeric_rows(rows), axis=0)[len(rows) // 2]
        return centre

    def _spread_rows(self) -> np.ndarray:
        return (golden_sequence(min(self.n_rows, 31)) * self.n_rows).astype(np.int64)

    def about(self, centre: np.ndarray) -> Matrix:
        """What a pass reads. The kernels subtract the centre from dense columns themselves."""
        return self

    def find_non_finite(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first NaN or infinity."""
        step = max(1, SEARCH_CHUNK // max(self.n_numeric, 1))
        for start in range(0, self.n_rows, step):
            values = self.numeric_rows(slice(start, start + step))
            if not (finite := np.isfinite(values)).all():
                row, column = divmod(int(finite.argmin()), self.n_numeric)
                return start + row, column, values[row, column]
        return None

    def check_finite(self) -> None:
        """Too slow for every call: passes notice a bad value, and this then finds it."""
        if found := self.find_non_finite():
            row, column, value = found
            name = column if self.names is None else repr(self.names[column])
            raise ValueError(
                f"Input X contains {'NaN' if np.isnan(value) else 'infinity'} at row {row}, "
                f"column {name}. Drop or impute such values first."
            )


class RowMatrix(Matrix):
    """A dense array with any non-negative strides; fastest where its rows are contiguous."""

    def __init__(self, array: np.ndarray, columns: np.ndarray | None = None) -> None:
        self._array = array = _numbers(array)
        self._columns = columns
        self.n_rows = len(array)
        self.n_columns = array.shape[1] if columns is None else len(columns)
        self.n_numeric = self.n_head = self.n_columns
        self.precision = precision_for(array.dtype)
        if array.flags.c_contiguous:
            values, stride, step = array.reshape(-1), array.shape[1], 1
        else:
            stride, step = (size // array.itemsize for size in array.strides)
            span = (len(array) - 1) * stride + (array.shape[1] - 1) * step + 1
            values = np.lib.stride_tricks.as_strided(array, (span,), (array.itemsize,))
        positions = NO_INDICES
        if columns is not None or step != 1:
            positions = read_only(
                step * (np.arange(self.n_columns) if columns is None else columns)
            )
        values = values.view(HALF) if values.dtype == np.float16 else values
        self.layout = Rows(read_only(values), stride, self.n_columns, positions)

    def tile_shape(self, precision: np.dtype, n_scores: int, n_grams: int, run: int) -> TileShape:
        width, reused = line_length(self.n_columns), n_scores > 1 or n_grams > 0
        if reused or self.layout.positions.size or run < min(8, self.n_rows):
            n_rows = 64 if reused and width <= 4096 else 16
            n_rows *= 2 if width <= 128 else 1
            if n_grams * width**2 > 500_000:  # sums that outgrow the cache are best visited seldom
                n_rows = 256
            return TileShape(n_rows, n_rows, width, 0)
        fitting = 20_480 // (self.n_columns * precision.itemsize)  # two fit the first-level cache
        return TileShape(max(16, min(fitting // 16 * 16, 256)), 0, 0, 0, 1, one_stretch=True)

    def select(self, columns: np.ndarray) -> Matrix:
        columns = columns if self._columns is None else self._columns[columns]
        # Scattered columns cannot be read as vectors. `take` would copy all of a strided array.
        if self.n_rows * len(columns) <= SMALL_COPY and self._array.flags.c_contiguous:
            return RowMatrix(self._array.take(columns, axis=1))
        return RowMatrix(self._array, columns)

    def numeric_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        values = self._array[rows]
        return values if self._columns is None else values[:, self._columns]


class Category(NamedTuple):
    """A categorical column. The caller has checked that every code is in [-1, len(levels) - 1)."""

    codes: np.ndarray
    levels: np.ndarray  # at code + 1: the level's place among this column's coefficients, or -1
    n_levels: int


class TableMatrix(Matrix):
    """Columns of any dtypes, contiguous unless floats. The largest category should come last."""

    def __init__(
        self,
        numeric: Sequence[np.ndarray | Chunks] | np.ndarray,
        categories: Sequence[Category] = (),
        n_rows: int | None = None,
    ) -> None:
        """`numeric` is a list of columns, or the transpose of a column-major array."""
        self._numeric, self.categories = numeric, categories  # these keep the addresses alive
        self.n_rows = len(numeric[0]) if n_rows is None else n_rows
        self.n_numeric = len(numeric)
        self.n_columns = self.n_numeric + sum(category.n_levels for category in categories)
        self.n_head = self.n_columns - (categories[-1].n_levels if categories else 0)
        columns = np.empty((self.n_numeric + len(categories), 4), np.int64)
        if isinstance(numeric, np.ndarray):
            columns[: self.n_numeric] = self._describe(numeric[0])
            ends, origins = locate([category.codes for category in categories], self.n_rows)
            firsts = numeric.ctypes.data + numeric.strides[0] * np.arange(self.n_numeric)
            origins = np.append(firsts, origins)[None]
            dtypes = {numeric.dtype}
        else:
            for j, column in enumerate(numeric):
                columns[j] = self._describe(column)
            ends, origins = locate([*numeric, *(each.codes for each in categories)], self.n_rows)
            dtypes = {column.dtype for column in numeric}
        self.precision = max(map(precision_for, dtypes), default=FLOAT64)
        strided = (columns[: self.n_numeric, STEP] != columns[: self.n_numeric, ITEMSIZE]).any()
        if self.n_numeric >= 64:  # each run costs a jump in memory for each column
            self.n_sample_runs = 256
        self._contiguous_dtypes = set() if strided else dtypes
        slots, first, base = [NO_INDICES], self.n_numeric, 1
        for j, (codes, levels, n_levels) in enumerate(categories, self.n_numeric):
            columns[j] = self._describe(codes, base)
            slots.append(np.where(levels < 0, self.n_columns, np.int64(first) + levels))
            first, base = first + n_levels, base + len(levels)
        self.layout = Table(columns, self.n_numeric, np.concatenate(slots), ends, origins)

    @staticmethod
    def _describe(values: np.ndarray | Chunks, slot_of_zero: int = 0) -> tuple[int, int, int, int]:
        dtype, size = values.dtype, values.itemsize
        step = values.strides[0] if dtype.kind == "f" else size
        return step, size, COLUMN_DTYPES.index(UINT8 if dtype.kind == "b" else dtype), slot_of_zero

    def tile_shape(self, precision: np.dtype, n_scores: int, n_grams: int, run: int) -> TileShape:
        reused = n_scores > 1 or n_grams > 0
        if not reused and self._contiguous_dtypes == {precision}:  # long stretches read fastest
            n_rows = min(padded(self.n_rows, SPAN), 1024)
            return TileShape(n_rows, 0, 0, len(self.categories), len(NOTES))
        height = padded(self.n_numeric, BLOCK)
        # Products need long columns to repay their sums, even if the tile outgrows a cache.
        fitting = (1 << 21 if reused else 1 << 18) // (max(height, 1) * precision.itemsize)
        n_rows = max(64, min(fitting // SPAN * SPAN, 256))
        return TileShape(n_rows, height, line_length(n_rows), len(self.categories))

    def select(self, columns: np.ndarray) -> Matrix:
        numeric = [self._numeric[j] for j in columns[columns < self.n_numeric]]
        categories, first = [], self.n_numeric
        for codes, levels, n_levels in self.categories:
            kept = columns[(columns >= first) & (columns < first + n_levels)] - first
            places = np.full(n_levels + 1, -1)  # a level of -1 reads the last
            places[kept] = np.arange(len(kept))
            if len(kept):
                categories.append(Category(codes, places[levels], len(kept)))
            first += n_levels
        selected = TableMatrix(numeric, categories, self.n_rows)
        selected.precision = self.precision
        return selected

    def numeric_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        if isinstance(self._numeric, np.ndarray):
            return self._numeric.T[rows]
        return np.array([column[rows] for column in self._numeric], np.float64).T

    def centre(self) -> np.ndarray:
        return super().centre() if self.n_numeric else np.zeros(self.n_columns)

    def find_non_finite(self) -> tuple[int, int, float] | None:
        return super().find_non_finite() if self.n_numeric else None

    def row_cost(self, n_scores: int) -> float:
        return super().row_cost(n_scores) + costs.category_row_cost(len(self.categories), n_scores)

    def gram_cost(self) -> float:
        return super().gram_cost() + costs.category_gram_cost(len(self.categories), self.n_numeric)


class SparseMatrix(Matrix):
    """A CSR matrix whose structure the caller has checked."""

    precision = FLOAT64

    def __init__(self, csr: Any, whole: Matrix | None = None) -> None:
        """`whole` is the matrix that these columns were selected from."""
        self.csr, self._whole = csr, whole
        self._centred: tuple[np.ndarray, SparseMatrix] | None = None
        self.n_rows, self.n_columns = csr.shape
        self.n_numeric = self.n_head = self.n_columns
        self._row_size = int(csr.indptr[-1]) / max(self.n_rows, 1)
        arrays = _numbers(csr.data), csr.indices, csr.indptr
        self.layout = Sparse(*(read_only(np.ascontiguousarray(array)) for array in arrays))

    def tile_shape(self, precision: np.dtype, n_scores: int, n_grams: int, run: int) -> TileShape:
        return TileShape(64, 0, 0, 2)

    def packed_shape(self, n_scores: int) -> tuple[int, int]:
        return self.n_columns, 1 if n_scores == 1 else padded(n_scores, 8)

    def unpack(self, packed: np.ndarray, n_scores: int) -> np.ndarray:
        return packed[..., :n_scores]

    def select(self, columns: np.ndarray) -> Matrix:
        return SparseMatrix(self.csr[:, columns], self._whole or self)

    def numeric_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.csr[rows].toarray()

    def row_cost(self, n_scores: int) -> float:
        return costs.sparse_row_cost(self._row_size, n_scores)

    def gram_cost(self) -> float:
        return self._gram_cost

    @functools.cached_property
    def _gram_cost(self) -> float:
        indptr, step = self.layout.indptr, self.n_rows // 1000 | 1
        sizes = (indptr[1::step] - indptr[:-1:step]).astype(FLOAT64)  # the long ones weigh most
        return costs.sparse_gram_cost(self._row_size, float(sizes @ sizes) / len(sizes))

    def centre(self) -> np.ndarray:
        """Zero, but for columns so nearly constant that their mean would swamp their curvature."""
        (_, indices, indptr), rows = self.layout, self._spread_rows()
        centre = np.zeros(self.n_columns)
        stored = [indices[a:b] for a, b in zip(indptr[rows], indptr[rows + 1], strict=True)]
        columns, counts = np.unique(np.concatenate(stored), return_counts=True)
        if len(full := columns[counts >= len(rows)]):
            values = np.sort(self.csr[rows][:, full].toarray().astype(FLOAT64), axis=0)
            low, middle, high = values[len(rows) * np.arange(1, 4) // 4]
            with np.errstate(invalid="ignore"):  # an indicator is not worth the copy
                centre[full] = np.where((high - low < abs(middle) / 100) & (middle != 1), middle, 0)
        return centre

    def about(self, centre: np.ndarray) -> SparseMatrix:
        """A copy with the centre subtracted, unless that is zero."""
        if not centre.any():
            return self
        if self._centred is None or not np.array_equal(self._centred[0], centre):
            shift = sparse.csr_array(np.ones((self.n_rows, 1))) @ sparse.csr_array(centre[None])
            self._centred = centre.copy(), SparseMatrix(sparse.csr_array(self.csr) - shift)
        return self._centred[1]

    def check_finite(self) -> None:
        Matrix.check_finite(self._whole or self)  # to name the column by its place among all

    def find_non_finite(self) -> tuple[int, int, float] | None:
        data, indices, indptr = self.layout
        if (finite := np.isfinite(data[: indptr[-1]])).all():
            return None
        entry = finite.argmin()
        return int(np.searchsorted(indptr, entry, "right")) - 1, int(indices[entry]), data[entry]
