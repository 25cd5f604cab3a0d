"""The layout of separate columns: a column-major array or a data frame. Vectors run down a column.

Numeric columns come first, each with one coefficient. A categorical column is read as codes, and
`slots` maps each code to the coefficient of its level. Levels that have none map to one past the
last coefficient, which is padding: it reads as zero, and what is added to it is thrown away.

With one score and no Gram matrix, numeric columns that all have the arithmetic's dtype are not
copied. The tile then has no values, only notes of where its stretches of rows lie.
"""

from typing import Any, NamedTuple

import numpy as np

from . import tiles
from .products import BLOCK, combine, combine_one, dots
from .runtime.compilation import inlined, kernel
from .runtime.memory import add_to, at, float_at, load, load_centred, load_column, prefetch, store
from .runtime.simd import four_totals, lanes, splat
from .tiles import GRADIENT, MEANS, SQUARES, Tile

STEP, ITEMSIZE, KIND, SLOT_OF_ZERO = range(4)
SEGMENT, ROW, LENGTH = NOTES = range(3)  # of a stretch, at its place in the tile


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
    values, indices, notes = tile.values, tile.indices, tile.notes
    if notes.size:
        store(notes, (SEGMENT, place), segment)
        store(notes, (ROW, place), row)
        store(notes, (LENGTH, place), count)
    for j in range(X.n_numeric if notes.size else 0, len(X.columns)):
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


@inlined
def _of_block(X: Table, line: Any, j: int, like: Any) -> Any:
    """Entries j to j + 3 of a line, each as a vector. Past the numeric columns they are zero."""
    last = X.n_numeric - 1
    return (
        splat(at(line, j), like),
        splat(at(line, j + 1) if j + 1 <= last else 0, like),
        splat(at(line, j + 2) if j + 2 <= last else 0, like),
        splat(at(line, j + 3) if j + 3 <= last else 0, like),
    )


@inlined
def _starts(X: Table, notes: Any, place: int, j: int, size: int) -> Any:
    """Where a stretch begins in columns j to j + 3. The last column stands in for any past it."""
    segment, offset = at(notes, (SEGMENT, place)), size * at(notes, (ROW, place))
    last = X.n_numeric - 1
    return (
        at(X.origins, (segment, j)) + offset,
        at(X.origins, (segment, min(j + 1, last))) + offset,
        at(X.origins, (segment, min(j + 2, last))) + offset,
        at(X.origins, (segment, min(j + 3, last))) + offset,
    )


@inlined
def _centred(starts: Any, offset: int, count: int, centres: Any) -> Any:
    return (
        load_centred(starts[0] + offset, count, centres[0]),
        load_centred(starts[1] + offset, count, centres[1]),
        load_centred(starts[2] + offset, count, centres[2]),
        load_centred(starts[3] + offset, count, centres[3]),
    )


@inlined
def _fetch(starts: Any, offset: int) -> None:
    prefetch(starts[0] + offset)
    prefetch(starts[1] + offset)
    prefetch(starts[2] + offset)
    prefetch(starts[3] + offset)


@kernel
def _margins_in_place(X: Table, notes: Any, centre: Any, count: int, packed: Any, out: Any) -> None:
    # Fetching the columns that come next beats fetching the next tile, which would crowd the cache.
    size = out.itemsize
    for j in range(0, X.n_numeric, BLOCK):
        centres, (w0, w1, w2, w3) = _of_block(X, centre, j, out), _of_block(X, packed[0], j, out)
        place = 0
        while place < count:
            starts, length = _starts(X, notes, place, j, size), at(notes, (LENGTH, place))
            soon = _starts(X, notes, place, min(j + 2 * BLOCK, X.n_numeric - 1), size)
            for i in range(0, length, lanes(out)):
                _fetch(soon, i * size)
                x0, x1, x2, x3 = _centred(starts, i * size, length - i, centres)
                add_to(out, (0, place + i), (w0 * x0 + w1 * x1) + (w2 * x2 + w3 * x3))
            place += length


@inlined
def _add_block(X: Table, out: Any, moment: int, j: int, sums: Any) -> None:
    left, zero = X.n_numeric - j, splat(0, sums[0])
    s1, s2 = sums[1] if left > 1 else zero, sums[2] if left > 2 else zero
    add_to(out, (moment, 0, j), four_totals(sums[0], s1, s2, sums[3] if left > 3 else zero))


@inlined
def _columns_in_place(
    X: Table, tile: Tile, count: int, moment: int, squares: bool, out: Any
) -> None:
    """Sum GRADIENT or MEANS, and SQUARES as well while the values are in registers."""
    notes, curvatures = tile.notes, tile.curvatures
    factors, size = tile.residuals if moment == GRADIENT else curvatures, curvatures.itemsize
    for j in range(0, X.n_numeric, BLOCK):
        centres = _of_block(X, tile.centre, j, factors)
        s0 = s1 = s2 = s3 = q0 = q1 = q2 = q3 = splat(0, factors)
        place = 0
        while place < count:
            starts, length = _starts(X, notes, place, j, size), at(notes, (LENGTH, place))
            soon = _starts(X, notes, place, min(j + 2 * BLOCK, X.n_numeric - 1), size)
            for i in range(0, length, lanes(factors)):
                if X.n_numeric * size > 1024:  # the tile has outgrown the cache
                    _fetch(soon, i * size)
                x0, x1, x2, x3 = _centred(starts, i * size, length - i, centres)
                factor = load(factors, (0, place + i))
                s0, s1 = s0 + factor * x0, s1 + factor * x1
                s2, s3 = s2 + factor * x2, s3 + factor * x3
                if squares:
                    factor = load(curvatures, (0, place + i))
                    q0, q1 = q0 + factor * (x0 * x0), q1 + factor * (x1 * x1)
                    q2, q3 = q2 + factor * (x2 * x2), q3 + factor * (x3 * x3)
            place += length
        _add_block(X, out, moment, j, (s0, s1, s2, s3))
        if squares:
            _add_block(X, out, SQUARES, j, (q0, q1, q2, q3))


@tiles.add_margins.register(Table)
def add_table_margins(
    X: Table, tile: Tile, count: int, n_scores: int, packed: Any, out: Any
) -> None:
    if tile.notes.size:
        _margins_in_place(X, tile.notes, tile.centre, count, packed, out)
    elif n_scores == 1:
        combine_one(packed, tile.values, out, X.n_numeric, count)
    else:
        combine(packed, tile.values, out, n_scores, X.n_numeric, count, False)
    for line in range(len(tile.indices)):
        for k in range(n_scores):
            for i in range(count):
                add_to(out, (k, i), at(packed, (k, at(tile.indices, (line, i)))))


@tiles.add_columns.register(Table)
def add_table_columns(X: Table, tile: Tile, count: int, n_scores: int, out: Any) -> None:
    values = tile.values
    for moment in GRADIENT, MEANS, SQUARES:
        if moment >= len(out):
            continue
        factors = tile.residuals if moment == GRADIENT else tile.curvatures
        if not tile.notes.size:
            for j in range(X.n_numeric if moment == SQUARES else 0):
                for i in range(0, count, lanes(values)):
                    x = load(values, (j, i))
                    store(values, (j, i), x * x)
            dots(factors, values, out[moment], n_scores, X.n_numeric, count, False)
        elif moment != SQUARES:
            _columns_in_place(X, tile, count, moment, moment == GRADIENT and len(out) > 1, out)
        for line in range(len(tile.indices)):
            for k in range(n_scores):
                for i in range(count):
                    add_to(out, (moment, k, at(tile.indices, (line, i))), at(factors, (k, i)))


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
