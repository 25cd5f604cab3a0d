"""The layout of separate columns: a column-major array or a data frame. Vectors run down a column.

Numeric columns come first, each with one coefficient. A categorical column is read as codes, and
`slots` maps each code to the coefficient of its level. Levels that have none map to one past the
last coefficient, which is padding: it reads as zero, and what is added to it is thrown away.
"""

from typing import Any, NamedTuple

import numpy as np

from . import tiles
from .compilation import inlined
from .memory import add_to, at, float_at, load, load_column, prefetch, store
from .products import combine, combine_one, dots
from .simd import lanes, splat
from .tiles import Tile

STEP, ITEMSIZE, KIND, SLOT_OF_ZERO = range(4)


class Table(NamedTuple):
    columns: np.ndarray  # a line for each: stride, item size, kind, and code 0's place in `slots`
    n_numeric: int
    slots: np.ndarray  # coefficients rise from one categorical column to the next
    ends: np.ndarray  # of the segments of rows, within which no column moves to another chunk
    origins: np.ndarray  # (segments, columns): the address that row 0 would have


@tiles.stage.register(Table)
def stage_table(X: Table, row: int, count: int, ahead: int, tile: Tile, place: int) -> None:
    segment, last = 0, len(X.ends) - 1
    while segment < last:  # bisect for the one that holds `row`
        middle = (segment + last) // 2
        if at(X.ends, middle) <= row:
            segment = middle + 1
        else:
            last = middle
    end = row + count
    while row < end:
        length = min(end, at(X.ends, segment)) - row
        _stage_segment(X, segment, row, length, ahead, tile, place)
        segment, row, ahead, place = segment + 1, row + length, ahead + length, place + length


@inlined
def _stage_segment(
    X: Table, segment: int, row: int, count: int, ahead: int, tile: Tile, place: int
) -> None:
    values, indices = tile.values, tile.indices
    for j in range(len(X.columns)):
        size, kind = at(X.columns, (j, ITEMSIZE)), at(X.columns, (j, KIND))
        step = at(X.columns, (j, STEP))
        start = at(X.origins, (segment, j)) + row * step
        if j < X.n_numeric:
            middle = at(tile.centre, j)
            if step == size:
                for i in range(0, count, lanes(values)):
                    prefetch(start + (ahead - row + i) * size)
                    x = load_column(start + i * size, kind, count - i, values)
                    store(values, (j, place + i), x - middle)
            else:  # a column of a row-major array
                for i in range(count):
                    store(values, (j, place + i), float_at(start + i * step, size, values) - middle)
            store(values, (j, place + count), splat(0, values))
        else:
            line, base = j - X.n_numeric, at(X.columns, (j, SLOT_OF_ZERO))
            for i in range(0, count, lanes(indices)):
                codes = load_column(start + i * size, kind, count - i, indices)
                store(indices, (line, place + i), codes)
            for i in range(place, place + count):
                store(indices, (line, i), at(X.slots, base + at(indices, (line, i))))


@tiles.add_margins.register(Table)
def add_table_margins(
    X: Table, tile: Tile, count: int, n_scores: int, packed: Any, out: Any
) -> None:
    if n_scores == 1:
        combine_one(packed, tile.values, out, X.n_numeric, count)
    else:
        combine(packed, tile.values, out, n_scores, X.n_numeric, count, False)
    for line in range(len(tile.indices)):
        for k in range(n_scores):
            for i in range(count):
                add_to(out, (k, i), at(packed, (k, at(tile.indices, (line, i)))))


@tiles.add_columns.register(Table)
def add_table_columns(
    X: Table, tile: Tile, count: int, n_scores: int, factors: Any, squared: bool, packed: Any
) -> None:
    values = tile.values
    if squared:
        for j in range(X.n_numeric):
            for i in range(0, count, lanes(values)):
                x = load(values, (j, i))
                store(values, (j, i), x * x)
    dots(factors, values, packed, n_scores, X.n_numeric, count, False)
    for line in range(len(tile.indices)):
        for k in range(n_scores):
            for i in range(count):
                add_to(packed, (k, at(tile.indices, (line, i))), at(factors, (k, i)))


@tiles.add_gram.register(Table)
def add_table_gram(X: Table, tile: Tile, count: int, out: Any) -> None:
    """Leaves out each category's own block: it is diagonal, and equal to its part of `out[0]`."""
    values, weighted, weights, indices = tile.values, tile.weighted, tile.pair_weights, tile.indices
    for j in range(X.n_numeric):
        for i in range(0, count, lanes(values)):
            store(weighted, (j, i), load(weights, (0, i)) * load(values, (j, i)))
    dots(weights, values, out, 1, X.n_numeric, count, False)
    dots(weighted, values, out[1:], X.n_numeric, X.n_numeric, count, True)
    for line in range(len(indices)):
        for i in range(count):
            slot, weight = at(indices, (line, i)), at(weights, (0, i))
            add_to(out, (0, slot), weight)
            for j in range(X.n_numeric):
                add_to(out, (1 + j, slot), at(weighted, (j, i)))
            for earlier in range(line):  # a weighted contingency table
                add_to(out, (min(1 + at(indices, (earlier, i)), len(out) - 1), slot), weight)
