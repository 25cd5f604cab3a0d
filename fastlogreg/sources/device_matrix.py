"""A dense X that lies on a device, such as a GPU, and the products that a pass makes with it."""

import copy
import functools
from collections.abc import Iterator

import array_api_compat as compat
import numpy as np

from .. import costs
from ..devices import Array, Place, detached, to_host, true_float32
from ..kernels.tiles import TileShape
from .explicit import Piece
from .matrices import FLOAT32, FLOAT64, Matrix

CHUNK = 1 << 28  # values that a pass may hold beside X: a gigabyte in float32
SHORT_TILE, LONG_TILE = 256, 1024  # rows whose terms are summed in the pass's own arithmetic
NEARLY_CENTRED = 2  # times the distance between its quartiles: a median that costs no digits

Rows = slice | Array  # or their numbers, on the device


class DeviceMatrix(Matrix):
    def __init__(self, array: Array) -> None:
        self._array, self.place = detached(array), Place.of(array)
        self._columns: Array | None = None
        self.n_rows, self.n_columns = array.shape
        self.n_numeric = self.n_head = self.n_columns
        xp, self.has_float64 = self.place.xp, self.place.has(FLOAT64)
        if xp.isdtype(array.dtype, "real floating"):
            self.is_narrow_float = narrow = xp.finfo(array.dtype).bits <= 32
        else:
            self.is_narrow_float = False
            narrow = xp.isdtype(array.dtype, "bool") or xp.iinfo(array.dtype).bits <= 16
        self.precision = FLOAT32 if narrow and has_true_float32(self.place) else FLOAT64

    @functools.cached_property
    def can_keep_coefficients(self) -> bool:
        """Whether the solver's own arithmetic, which is float64 and in place, can be done there."""
        usable = self.has_float64 and hasattr(self.place.xp, "linalg")
        return usable and compat.is_writeable_array(self.place.put(np.zeros(1)))

    def tile_shape(self, precision: np.dtype, n_scores: int, n_grams: int, run: int) -> TileShape:
        raise TypeError("A compiled loop cannot read X on a device. Copy X to a NumPy array first.")

    def select(self, columns: np.ndarray) -> Matrix:
        selected, xp, places = copy.copy(self), self.place.xp, self.place.indices(columns)
        selected._columns = places if self._columns is None else xp.take(self._columns, places)
        selected.n_columns = selected.n_numeric = selected.n_head = len(columns)
        if self.n_rows * len(columns) <= CHUNK // 4:  # gathering them once then serves every pass
            selected._array, selected._columns = selected.take(slice(0, self.n_rows)), None
        return selected

    def take(self, rows: Rows) -> Array:
        xp = self.place.xp
        if isinstance(rows, slice):
            values = self._array[rows.start : min(rows.stop, self.n_rows), :]
        else:
            values = xp.take(self._array, rows, axis=0)
        return values if self._columns is None else xp.take(values, self._columns, axis=1)

    def copied_values(self, centre: np.ndarray, precision: np.dtype, gathered: bool) -> int:
        """How many values a pass copies from each row to make a `DevicePiece`."""
        converted = self._array.dtype != self.place.dtype(precision)
        n_copies = (self._columns is not None) + converted + bool(centre.any())
        return gathered * self._array.shape[1] + n_copies * self.n_columns

    def numeric_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        return to_host(self.take(rows if isinstance(rows, slice) else self.place.indices(rows)))

    def row_cost(self, n_scores: int) -> float:
        return costs.device_row_cost(self.n_columns, self.precision.itemsize, n_scores)

    def gram_cost(self) -> float:
        return costs.device_gram_cost(self.n_columns, self.precision.itemsize)

    def centre(self) -> np.ndarray:
        """Zero where no column needs centring, since that takes a copy of each chunk here."""
        values = np.sort(self.numeric_rows(self._spread_rows()).astype(FLOAT64), axis=0)
        low, middle, high = values[len(values) * np.arange(1, 4) // 4]
        with np.errstate(invalid="ignore"):
            needless = np.all(abs(middle) <= NEARLY_CENTRED * (high - low))
        return np.zeros(self.n_columns) if needless else middle

    def find_non_finite(self) -> tuple[int, int, float] | None:
        xp = self.place.xp
        if not xp.isdtype(self._array.dtype, "real floating"):
            return None
        for rows in chunks(self.n_rows, 2 * self.n_columns):
            (bad,) = xp.nonzero(~xp.all(xp.isfinite(self.take(rows)), axis=1))
            if bad.shape[0]:
                row = rows.start + int(bad[0])
                values = self.numeric_rows(slice(row, row + 1))[0]
                return row, (column := int(np.isfinite(values).argmin())), values[column]
        return None


def has_true_float32(place: Place) -> bool:
    """A program may let products round float32 to 10 bits (TF32). No proof allows for that."""
    value = 1 + 2**-20
    square = place.put(value * np.eye(64), FLOAT32)
    with true_float32(place):
        return float((square @ square)[0, 0]) > value


def chunks(n_rows: int, values_per_row: float) -> Iterator[slice]:
    """As many whole tiles at a time as memory is allowed for."""
    step = max(int(CHUNK / values_per_row) // LONG_TILE, 1) * LONG_TILE
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


class DevicePiece(Piece):
    """Sums are made tile by tile and added in float64, as the proof's allowance for rounding needs.

    They stay on the device if it has float64.
    """

    def __init__(self, matrix: DeviceMatrix, rows: Rows, centre: Array, precision: np.dtype):
        """`centre` is on the device, or None for zeros."""
        self.xp = xp = matrix.place.xp
        self._has_float64 = matrix.has_float64
        values = xp.astype(matrix.take(rows), matrix.place.dtype(precision), copy=False)
        self._values = values if centre is None else values - centre

    @functools.cached_property
    def _squares(self) -> Array:
        return self._values * self._values

    def margins(self, coefficients: Array) -> Array:
        margins = coefficients[1:, :].T @ self._values.T
        margins += coefficients[:1, :].T
        return margins

    def total(self, values: Array) -> float:
        return float(self._totals(values[None, :])[0])

    def weighted(self, factors: Array, squared: bool = False) -> Array:
        products = self.products(factors, self._squares if squared else self._values)
        return self.joined([self._totals(factors)[None, :], products.T])

    def grams(self, factors: Array, n_head: int) -> Array:
        xp, values, (count, n_rows) = self.xp, self._values, factors.shape
        scaled = xp.reshape(factors[:, None, :] * values.T, (-1, n_rows))
        inner, edge = self.products(scaled, values), self.weighted(factors).T
        xp, size = self._adding, values.shape[1]
        lower = xp.concat([edge[:, 1:, None], xp.reshape(inner, (count, size, size))], axis=2)
        return xp.concat([edge[:, None, :], lower], axis=1)

    def joined(self, sums: list[Array]) -> Array:
        return self._adding.concat(sums)

    def products(self, lines: Array, values: Array) -> Array:
        """`lines @ values`, which sums over the rows."""
        xp, (count, n_rows), width = self.xp, lines.shape, values.shape[1]
        # Each tile's sums are written out, which should cost less than reading the tile.
        tile = SHORT_TILE if 2 * min(count, width) <= SHORT_TILE else LONG_TILE
        return sum(
            self._added(
                xp.permute_dims(xp.reshape(lines[:, rows], (count, -1, length)), (1, 0, 2))
                @ xp.reshape(values[rows, :], (-1, length, width))
            )
            for rows, length in _tiles(n_rows, tile)
        )

    def _totals(self, lines: Array) -> Array:
        xp, (count, n_rows) = self.xp, lines.shape
        if self._has_float64 and count == 1:
            return xp.sum(lines, axis=1, dtype=xp.float64)
        return sum(
            self._added(xp.sum(xp.reshape(lines[:, rows], (count, -1, length)), axis=2).T)
            for rows, length in _tiles(n_rows, SHORT_TILE)
        )

    @property
    def _adding(self) -> Array:
        """The library that holds the sums."""
        return self.xp if self._has_float64 else np

    def _added(self, by_tile: Array) -> Array:
        """Over the first axis."""
        xp = self.xp
        if self._has_float64:
            return xp.sum(by_tile, axis=0, dtype=xp.float64)
        # Pairs are added, and what each addition loses is kept (Knuth's two-sum).
        lost = xp.zeros_like(by_tile[0, ...])
        while (count := by_tile.shape[0]) > 1:
            first, second = by_tile[: count // 2, ...], by_tile[(count + 1) // 2 :, ...]
            both = first + second
            taken = both - first
            lost = lost + xp.sum((first - (both - taken)) + (second - taken), axis=0)
            by_tile = xp.concat([both, by_tile[count // 2 : (count + 1) // 2, ...]])
        return to_host(by_tile[0, ...]).astype(FLOAT64) + to_host(lost)


def _tiles(n_rows: int, tile: int) -> list[tuple[slice, int]]:
    """The whole tiles and the short last one, each with its length."""
    whole = n_rows // tile * tile
    parts = (slice(0, whole), tile), (slice(whole, n_rows), n_rows - whole)
    return [(rows, length) for rows, length in parts if rows.stop > rows.start]
