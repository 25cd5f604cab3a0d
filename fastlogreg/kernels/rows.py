"""The layout of a dense array whose rows are contiguous. Vectors run along a row."""

from typing import Any, NamedTuple

import numpy as np

from . import tiles
from .memory import address_of, at, load, load_up_to, prefetch, store
from .products import combine, combine_one, dots
from .simd import lanes
from .tiles import Tile


class Rows(NamedTuple):
    values: np.ndarray  # every element that the array spans, flat
    stride: int  # elements from one row to the next
    n_columns: int
    positions: np.ndarray  # of the columns within a row; empty where they are 0, 1, 2...


@tiles.stage.register(Rows)
def stage_rows(
    X: Rows, centre: Any, row: int, count: int, ahead: int, tile: Tile, place: int
) -> None:
    values, out, d = X.values, tile.values, X.n_columns
    if X.positions.size:
        for i in range(count):
            for j in range(d):
                value = at(values, (row + i) * X.stride + at(X.positions, j))
                store(out, (place + i, j), value - at(centre, j))
        return
    for i in range(count):
        start, next_start = (row + i) * X.stride, (ahead + i) * X.stride
        for j in range(0, d, lanes(out)):
            prefetch(address_of(values, next_start + j))
            store(out, (place + i, j), load_up_to(values, start + j, d - j, out) - load(centre, j))


@tiles.add_margins.register(Rows)
def add_row_margins(X: Rows, tile: Tile, count: int, n_scores: int, packed: Any, out: Any) -> None:
    dots(packed, tile.values, out, n_scores, count, X.n_columns, False)


@tiles.add_columns.register(Rows)
def add_row_columns(
    X: Rows, tile: Tile, count: int, n_scores: int, factors: Any, squared: bool, packed: Any
) -> None:
    values = tile.values
    if squared:
        for i in range(count):
            for j in range(0, X.n_columns, lanes(values)):
                x = load(values, (i, j))
                store(values, (i, j), x * x)
    if n_scores == 1:
        combine_one(factors, values, packed, count, X.n_columns)
    else:
        combine(factors, values, packed, n_scores, count, X.n_columns, False)


@tiles.add_gram.register(Rows)
def add_row_gram(X: Rows, tile: Tile, count: int, out: Any) -> None:
    values, weighted, d = tile.values, tile.weighted, X.n_columns
    for i in range(count):
        weight = at(tile.pair_weights, (0, i))
        for j in range(0, d, lanes(values)):
            store(weighted, (i, j), weight * load(values, (i, j)))
    combine_one(tile.pair_weights, values, out, count, d)
    combine(weighted.T, values, out[1:], d, count, d, True)
