"""The layout of a dense array whose rows are contiguous. Vectors run along a row.

With one score and no Gram matrix each value is used twice, too little to repay a copy. The tile
then has no values. It is one stretch of rows, and the products read and centre X itself.
"""

from typing import Any, NamedTuple

import numpy as np

from . import tiles
from .products import BLOCK, combine, combine_one, dots
from .runtime.compilation import inlined, kernel
from .runtime.memory import CACHE_LINE, add_to, address_of, at, load, load_up_to, prefetch, store
from .runtime.simd import four_totals, lanes, splat, total
from .tiles import GRADIENT, MEANS, SQUARES, Tile

START, AHEAD = range(2)  # in `Tile.notes`: where the stretch begins, and where the next one does


class Rows(NamedTuple):
    values: np.ndarray  # every element that the array spans, flat
    stride: int  # elements from one row to the next
    n_columns: int
    positions: np.ndarray  # of the columns within a row; empty where they are 0, 1, 2...


@tiles.stage.register(Rows)
def stage_rows(X: Rows, row: int, count: int, ahead: int, tile: Tile, place: int) -> None:
    values, centre, out, d = X.values, tile.centre, tile.values, X.n_columns
    if not out.size:
        store(tile.notes, (0, START), row * X.stride)
        store(tile.notes, (0, AHEAD), address_of(values, ahead * X.stride))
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
def _centred(values: Any, start: int, stride: int, count: int, centre: Any) -> Any:
    return (
        load_up_to(values, start, count, centre) - centre,
        load_up_to(values, start + stride, count, centre) - centre,
        load_up_to(values, start + 2 * stride, count, centre) - centre,
        load_up_to(values, start + 3 * stride, count, centre) - centre,
    )


@inlined
def _fetch_step(X: Rows, like: Any) -> int:
    """Bytes of the next tile to fetch for each vector that is read."""
    n_vectors = (X.n_columns + lanes(like) - 1) // lanes(like)
    return min(X.stride * X.values.itemsize // n_vectors + 1, CACHE_LINE)


@inlined
def _fetch(address: int, step: int) -> int:
    prefetch(address)
    prefetch(address + step)
    return address + 2 * step


@kernel
def _margins_in_place(X: Rows, tile: Tile, count: int, packed: Any, out: Any) -> None:
    # Half of the next tile is fetched here and half with the gradient, if one follows, so that
    # memory is never idle.
    values, stride, centre, width = X.values, X.stride, tile.centre, lanes(out)
    start, ahead = at(tile.notes, (0, START)), at(tile.notes, (0, AHEAD))
    last, step = (X.n_columns - 1) // width * width, _fetch_step(X, out) << tile.margins_only
    left, last_centre, last_w = X.n_columns - last, load(centre, last), load(packed, (0, last))
    for i in range(0, count - BLOCK + 1, BLOCK):
        ahead = _fetch(ahead, step)
        x0, x1, x2, x3 = _centred(values, start + last, stride, left, last_centre)
        s0, s1, s2, s3 = last_w * x0, last_w * x1, last_w * x2, last_w * x3
        j = 0
        while j < last:
            ahead = _fetch(ahead, step)
            x0, x1, x2, x3 = _centred(values, start + j, stride, width, load(centre, j))
            w = load(packed, (0, j))
            s0, s1, s2, s3, j = s0 + w * x0, s1 + w * x1, s2 + w * x2, s3 + w * x3, j + width
        add_to(out, (0, i), four_totals(s0, s1, s2, s3))
        start += BLOCK * stride
    for i in range(count // BLOCK * BLOCK, count):
        s0 = splat(0, out)
        for j in range(0, X.n_columns, width):
            x0 = load_up_to(values, start + j, X.n_columns - j, out) - load(centre, j)
            s0 += load(packed, (0, j)) * x0
        add_to(out, (0, i), total(s0))
        start += stride


@kernel
def _columns_in_place(X: Rows, tile: Tile, count: int, moment: int, out: Any) -> None:
    """Sum GRADIENT or MEANS. SQUARES come with the first, while the values are in registers."""
    values, stride, curvatures = X.values, X.stride, tile.curvatures
    factors = tile.residuals if moment == GRADIENT else curvatures
    squares, step = moment == GRADIENT and len(out) > SQUARES, _fetch_step(X, factors)
    ahead = at(tile.notes, (0, AHEAD)) + count * stride * values.itemsize // 2
    for j in range(0, X.n_columns, lanes(factors)):
        start, left, middle = at(tile.notes, (0, START)) + j, X.n_columns - j, load(tile.centre, j)
        s0 = s1 = s2 = s3 = q0 = q1 = q2 = q3 = splat(0, factors)
        for i in range(0, count - BLOCK + 1, BLOCK):
            ahead = _fetch(ahead, step)
            x0, x1, x2, x3 = _centred(values, start, stride, left, middle)
            s0, s1 = s0 + at(factors, (0, i)) * x0, s1 + at(factors, (0, i + 1)) * x1
            s2, s3 = s2 + at(factors, (0, i + 2)) * x2, s3 + at(factors, (0, i + 3)) * x3
            if squares:
                q0 += at(curvatures, (0, i)) * (x0 * x0)
                q1 += at(curvatures, (0, i + 1)) * (x1 * x1)
                q2 += at(curvatures, (0, i + 2)) * (x2 * x2)
                q3 += at(curvatures, (0, i + 3)) * (x3 * x3)
            start += BLOCK * stride
        for i in range(count // BLOCK * BLOCK, count):
            x0 = load_up_to(values, start, left, middle) - middle
            s0, q0 = s0 + at(factors, (0, i)) * x0, q0 + at(curvatures, (0, i)) * (x0 * x0)
            start += stride
        add_to(out, (moment, 0, j), (s0 + s1) + (s2 + s3))
        if squares:
            add_to(out, (SQUARES, 0, j), (q0 + q1) + (q2 + q3))


@tiles.add_margins.register(Rows)
def add_row_margins(X: Rows, tile: Tile, count: int, n_scores: int, packed: Any, out: Any) -> None:
    if tile.values.size:
        dots(packed, tile.values, out, n_scores, count, X.n_columns, False)
    else:
        _margins_in_place(X, tile, count, packed, out)


@tiles.add_columns.register(Rows)
def add_row_columns(X: Rows, tile: Tile, count: int, n_scores: int, out: Any) -> None:
    values = tile.values
    for moment in GRADIENT, MEANS, SQUARES:
        if moment >= len(out):
            continue
        if not values.size:
            if moment != SQUARES:
                _columns_in_place(X, tile, count, moment, out)
            continue
        for i in range(count if moment == SQUARES else 0):
            for j in range(0, X.n_columns, lanes(values)):
                x = load(values, (i, j))
                store(values, (i, j), x * x)
        factors = tile.residuals if moment == GRADIENT else tile.curvatures
        if n_scores == 1:
            combine_one(factors, values, out[moment], count, X.n_columns)
        else:
            combine(factors, values, out[moment], n_scores, count, X.n_columns, False)


@tiles.add_gram.register(Rows)
def add_row_gram(X: Rows, tile: Tile, count: int, out: Any) -> None:
    values, weighted, d = tile.values, tile.weighted, X.n_columns
    for i in range(count):
        weight = at(tile.pair_weights, (0, i))
        for j in range(0, d, lanes(values)):
            store(weighted, (i, j), weight * load(values, (i, j)))
    combine_one(tile.pair_weights, values, out, count, d)
    combine(weighted.T, values, out[1:], d, count, d, True)
