"""The layout of a dense array whose rows are contiguous. Vectors run along a row.

With one score and no Gram matrix each value is used twice, too little to repay a copy. The tile
then has no values, only each row's place in X, and the products read and centre X itself.
"""

from typing import Any, NamedTuple

import numpy as np

from . import tiles
from .compilation import inlined, kernel
from .memory import add_to, address_of, at, load, load_up_to, prefetch, store
from .products import BLOCK, combine, combine_one, dots
from .simd import four_totals, lanes, splat
from .tiles import Tile

START, AHEAD = range(2)  # lines of `Tile.indices`: a row's place, and that of one to prefetch


class Rows(NamedTuple):
    values: np.ndarray  # every element that the array spans, flat
    stride: int  # elements from one row to the next
    n_columns: int
    positions: np.ndarray  # of the columns within a row; empty where they are 0, 1, 2...


@tiles.stage.register(Rows)
def stage_rows(X: Rows, row: int, count: int, ahead: int, tile: Tile, place: int) -> None:
    values, centre, out, d = X.values, tile.centre, tile.values, X.n_columns
    if not out.size:
        for i in range(count):
            store(tile.indices, (START, place + i), (row + i) * X.stride)
            store(tile.indices, (AHEAD, place + i), (ahead + i) * X.stride)
        for i in range(count, count + BLOCK - 1):  # fill the last block with a row that exists
            store(tile.indices, (START, place + i), row * X.stride)
    elif X.positions.size:
        for i in range(count):
            for j in range(d):
                value = at(values, (row + i) * X.stride + at(X.positions, j))
                store(out, (place + i, j), value - at(centre, j))
    else:
        last = (d - 1) // lanes(out) * lanes(out)
        for i in range(count):
            start, next_start = (row + i) * X.stride, (ahead + i) * X.stride
            for j in range(0, last, lanes(out)):
                prefetch(address_of(values, next_start + j))
                x = load_up_to(values, start + j, lanes(out), out)
                store(out, (place + i, j), x - load(centre, j))
            prefetch(address_of(values, next_start + last))
            x = load_up_to(values, start + last, d - last, out)
            store(out, (place + i, last), x - load(centre, last))


@inlined
def _centred(values: Any, places: Any, i: int, j: int, count: int, centre: Any) -> Any:
    return (
        load_up_to(values, at(places, (START, i)) + j, count, centre) - centre,
        load_up_to(values, at(places, (START, i + 1)) + j, count, centre) - centre,
        load_up_to(values, at(places, (START, i + 2)) + j, count, centre) - centre,
        load_up_to(values, at(places, (START, i + 3)) + j, count, centre) - centre,
    )


@kernel
def _margins_in_place(
    values: Any, places: Any, centre: Any, count: int, d: int, only: bool, packed: Any, out: Any
) -> None:
    # Half of the next tile is fetched here and half with the gradient, if one follows, so that
    # memory is never idle.
    for i in range(0, count, BLOCK):
        s0 = s1 = s2 = s3 = splat(0, out)
        for j in range(0, d, lanes(out)):
            prefetch(address_of(values, at(places, (AHEAD, i)) + j))
            prefetch(address_of(values, at(places, (AHEAD, i + 1)) + j))
            if only:
                prefetch(address_of(values, at(places, (AHEAD, i + 2)) + j))
                prefetch(address_of(values, at(places, (AHEAD, i + 3)) + j))
            x0, x1, x2, x3 = _centred(values, places, i, j, d - j, load(centre, j))
            w = load(packed, (0, j))
            s0, s1, s2, s3 = s0 + w * x0, s1 + w * x1, s2 + w * x2, s3 + w * x3
        add_to(out, (0, i), four_totals(s0, s1, s2, s3))


@kernel
def _columns_in_place(
    values: Any, places: Any, centre: Any, count: int, d: int, factors: Any, squared: bool, out: Any
) -> None:
    for j in range(0, d, lanes(factors)):
        middle = load(centre, j)
        s0 = s1 = s2 = s3 = splat(0, factors)
        for i in range(0, count, BLOCK):
            x0, x1, x2, x3 = _centred(values, places, i, j, d - j, middle)
            if squared:
                x0, x1, x2, x3 = x0 * x0, x1 * x1, x2 * x2, x3 * x3
            else:
                prefetch(address_of(values, at(places, (AHEAD, i + 2)) + j))
                prefetch(address_of(values, at(places, (AHEAD, i + 3)) + j))
            s0, s1 = s0 + at(factors, (0, i)) * x0, s1 + at(factors, (0, i + 1)) * x1
            s2, s3 = s2 + at(factors, (0, i + 2)) * x2, s3 + at(factors, (0, i + 3)) * x3
        add_to(out, (0, j), (s0 + s1) + (s2 + s3))


@tiles.add_margins.register(Rows)
def add_row_margins(X: Rows, tile: Tile, count: int, n_scores: int, packed: Any, out: Any) -> None:
    if tile.values.size:
        dots(packed, tile.values, out, n_scores, count, X.n_columns, False)
    else:
        places, d = tile.indices, X.n_columns
        _margins_in_place(X.values, places, tile.centre, count, d, tile.margins_only, packed, out)


@tiles.add_columns.register(Rows)
def add_row_columns(
    X: Rows, tile: Tile, count: int, n_scores: int, factors: Any, squared: bool, packed: Any
) -> None:
    values = tile.values
    if not values.size:
        places, d = tile.indices, X.n_columns
        _columns_in_place(X.values, places, tile.centre, count, d, factors, squared, packed)
        return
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
