"""A tile is a worker's cache-sized copy of some rows. Each layout of X supplies its operations.

Coefficients, and sums shaped like them, are "packed" as the layout prefers: (scores, columns) for
the dense ones and (columns, scores) for the sparse one, padded with zeros.
"""

from typing import Any, NamedTuple

import numpy as np

from .products import BLOCK, SPAN, padded
from .runtime.compilation import generic, kernel
from .runtime.memory import scratch

GRADIENT, SQUARES, MEANS = range(3)  # what `add_columns` sums


class TileShape(NamedTuple):
    n_rows: int  # the most rows that a tile holds
    height: int  # of `Tile.values`
    width: int
    n_indices: int  # lines of `Tile.indices`
    n_notes: int = 0  # lines of `Tile.notes`
    one_stretch: bool = False  # its rows must be neighbours
    margins_only: bool = False  # no sums over columns will follow


class Tile(NamedTuple):
    centre: np.ndarray  # subtracted from dense columns
    margins_only: bool
    # The layout's own:
    values: np.ndarray  # centred, in the dtype of the arithmetic
    weighted: np.ndarray  # `values` times a weight for each row
    indices: np.ndarray
    notes: np.ndarray
    scores: np.ndarray  # one row's value for each score
    # One line for each score, one column for each row:
    margins: np.ndarray
    residuals: np.ndarray
    curvatures: np.ndarray
    # One line:
    labels: np.ndarray
    weights: np.ndarray
    pair_weights: np.ndarray


@kernel
def line_length(size: int) -> int:
    """Room for `size` values and a vector's overrun. Odd in cache lines, to spread over sets."""
    return padded(size, SPAN) + SPAN // 2


@kernel
def new_tile(shape: TileShape, n_scores: int, centre: Any, with_gram: bool) -> Tile:
    lines, length = padded(n_scores, BLOCK), line_length(shape.n_rows)
    return Tile(
        centre,
        shape.margins_only,
        scratch(centre, shape.height, shape.width),
        scratch(centre, shape.height if with_gram else 0, shape.width),
        scratch(np.int64(0), shape.n_indices, length),
        scratch(np.int64(0), shape.n_notes, length),
        scratch(centre, 1, n_scores + 2 * SPAN),
        scratch(centre, lines, length),
        scratch(centre, lines, length),
        scratch(centre, lines, length),
        scratch(centre, 1, length),
        scratch(centre, 1, length),
        scratch(centre, 1, length),
    )


@generic
def stage(X: Any, row: int, count: int, ahead: int, tile: Tile, place: int) -> None:
    """Put `count` rows from `row` on at `place` in the tile, and prefetch as many from `ahead`."""


@generic
def add_margins(X: Any, tile: Tile, count: int, n_scores: int, packed: Any, out: Any) -> None:
    """out[k, i] += row i @ coefficients of score k."""


@generic
def add_columns(X: Any, tile: Tile, count: int, n_scores: int, out: Any) -> None:
    """Add sums over the tile's rows to as many packed arrays as `out` has.

    GRADIENT gets residual * row, SQUARES curvature * row**2, and MEANS curvature * row. Squaring
    may spoil the tile's values.
    """


@generic
def add_gram(X: Any, tile: Tile, count: int, out: Any) -> None:
    """out[0] += sum of h * row, and out[1 + a] += sum of h * row[a] * row.

    h is `tile.pair_weights`. Of out[1 + a], only entries from column a on are meaningful. Sparse
    rows instead give a square that must be added to its transpose.
    """
