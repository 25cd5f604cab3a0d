"""The layout of a CSR matrix, whose entries may be unsorted or repeated.

Rows are read in place and uncentred, so the arithmetic is always float64. With several scores,
vectors run along the scores of one column.
"""

from typing import Any, NamedTuple

import numpy as np

from . import tiles
from .runtime.compilation import inlined
from .runtime.memory import CACHE_LINE, add_to, address_of, at, load, prefetch, store
from .runtime.simd import lanes, splat
from .tiles import GRADIENT, SQUARES, Tile

CACHED = 1 << 17  # columns whose coefficients of one score need no prefetching
GROUP = 3  # vectors of scores that one reading of a row serves


class Sparse(NamedTuple):
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


@inlined
def entries(tile: Tile, i: int) -> tuple[int, int]:
    """Where the entries of the tile's row i start and stop."""
    return at(tile.indices, (0, i)), at(tile.indices, (1, i))


@inlined
def _term(X: Sparse, entry: int, packed: Any) -> float:
    return at(X.data, entry) * at(packed, (at(X.indices, entry), 0))


@inlined
def _fetch_ahead(X: Sparse, entry: int, packed: Any, k: int, count: int) -> None:
    """Many coefficients outgrow the cache, and rare columns would stall."""
    address = address_of(packed, (at(X.indices, min(entry + 32, len(X.indices) - 1)), k))
    prefetch(address)
    if count > 8:
        prefetch(address + CACHE_LINE)
    if count > 16:
        prefetch(address + 2 * CACHE_LINE)


@tiles.stage.register(Sparse)
def stage_sparse(X: Sparse, row: int, count: int, ahead: int, tile: Tile, place: int) -> None:
    for i in range(count):
        store(tile.indices, (0, place + i), at(X.indptr, row + i))
        store(tile.indices, (1, place + i), at(X.indptr, row + i + 1))


@tiles.add_margins.register(Sparse)
def add_sparse_margins(
    X: Sparse, tile: Tile, count: int, n_scores: int, packed: Any, out: Any
) -> None:
    step = lanes(packed)
    for i in range(count):
        start, stop = entries(tile, i)
        if n_scores == 1:
            even = odd = 0.0  # two chains of additions overlap
            for entry in range(start, stop - 1, 2):
                if len(packed) > CACHED:
                    _fetch_ahead(X, entry, packed, 0, 1)
                    _fetch_ahead(X, entry + 1, packed, 0, 1)
                even += _term(X, entry, packed)
                odd += _term(X, entry + 1, packed)
            if (stop - start) % 2:
                even += _term(X, stop - 1, packed)
            add_to(out, (0, i), even + odd)
            continue
        for k in range(0, n_scores, GROUP * step):
            left, a = n_scores - k, splat(0, packed)
            b = c = a
            for entry in range(start, stop):
                _fetch_ahead(X, entry, packed, k, min(left, GROUP * step))
                column, value = at(X.indices, entry), at(X.data, entry)
                a += value * load(packed, (column, k))
                if left > step:
                    b += value * load(packed, (column, k + step))
                if left > 2 * step:
                    c += value * load(packed, (column, k + 2 * step))
            store(tile.scores, (0, k), a)
            store(tile.scores, (0, k + step), b)
            store(tile.scores, (0, k + 2 * step), c)
        for k in range(n_scores):
            add_to(out, (k, i), at(tile.scores, (0, k)))


@inlined
def _value(X: Sparse, entry: int, squared: bool, scales: Any) -> float:
    if scales is not None:
        return at(X.data, entry) * at(scales, at(X.indices, entry))
    else:  # which lets Numba drop the other branch
        value = np.float64(at(X.data, entry))
        return value * value if squared else value


@tiles.add_columns.register(Sparse)
def add_sparse_columns(X: Sparse, tile: Tile, count: int, n_scores: int, out: Any) -> None:
    for moment in range(len(out)):
        factors = tile.residuals if moment == GRADIENT else tile.curvatures
        add_rows(X, tile, count, n_scores, factors, moment == SQUARES, None, out[moment])


@inlined
def add_rows(
    X: Sparse,
    tile: Tile,
    count: int,
    n_scores: int,
    factors: Any,
    squared: bool,
    scales: Any,
    packed: Any,
) -> None:
    """Add each row, or its squares, times its factors and any `scales` of the columns."""
    step = lanes(packed)
    for i in range(count):
        start, stop = entries(tile, i)
        if n_scores == 1:
            factor = at(factors, (0, i))
            for entry in range(start, stop):
                if len(packed) > CACHED:
                    _fetch_ahead(X, entry, packed, 0, 1)
                add_to(
                    packed, (at(X.indices, entry), 0), _value(X, entry, squared, scales) * factor
                )
            continue
        for k in range(n_scores):
            store(tile.scores, (0, k), at(factors, (k, i)))
        for k in range(0, n_scores, GROUP * step):
            left, a = n_scores - k, load(tile.scores, (0, k))
            b, c = load(tile.scores, (0, k + step)), load(tile.scores, (0, k + 2 * step))
            for entry in range(start, stop):
                _fetch_ahead(X, entry, packed, k, min(left, GROUP * step))
                column, value = at(X.indices, entry), _value(X, entry, squared, scales)
                add_to(packed, (column, k), value * a)
                if left > step:
                    add_to(packed, (column, k + step), value * b)
                if left > 2 * step:
                    add_to(packed, (column, k + 2 * step), value * c)


@tiles.add_gram.register(Sparse)
def add_sparse_gram(X: Sparse, tile: Tile, count: int, out: Any) -> None:
    for i in range(count):
        start, stop = entries(tile, i)
        for entry in range(start, stop):
            a, value = at(X.indices, entry), at(X.data, entry)
            weighted = value * at(tile.pair_weights, (0, i))
            add_to(out, (0, a), weighted)
            # Columns may come in any order, so the caller adds the result to its transpose.
            add_to(out, (1 + a, a), weighted * value / 2)
            for later in range(entry + 1, stop):
                add_to(out, (1 + a, at(X.indices, later)), weighted * at(X.data, later))
