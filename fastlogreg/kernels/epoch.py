"""Textbook SGD on small batches, where Python would cost more than the steps.

A step touches only the columns that its rows use. The penalty of the steps that a column sat out
is applied in closed form when it is next used.
"""

from typing import Any, NamedTuple

import numpy as np

from . import links
from .coefficients import soft_threshold
from .passes import Packed, Scan, load_tile, tile_count
from .rows import Rows
from .runtime.compilation import generic, inlined, kernel
from .runtime.memory import add_to, at, release, store
from .runtime.parallel import work
from .sparse import Sparse
from .table import Table
from .tiles import Tile, add_columns, new_tile, stage

KEEP, THRESHOLD = range(2)  # a step multiplies by the one, and ends by moving the other towards 0
LISTED, PAID = range(2)  # counts of steps: to the last that used a column, and whose penalty it has


class State(NamedTuple):
    """Coefficients and their gradient, packed for the layout and flat."""

    exact: np.ndarray  # in float64
    rounded: np.ndarray  # what margins are computed from; `exact` itself if that is float64 too
    gradient: np.ndarray
    column_stride: int
    score_stride: int
    n_scores: int
    shrinkage: np.ndarray  # (1 + columns, 2)
    steps: np.ndarray  # (columns, 2)
    used: np.ndarray  # the columns of this step, beginning with the dense ones; one spare place
    n_dense: int


class Epoch(NamedTuple):
    scan: Scan
    link: Any
    targets: Any
    model: Packed  # views `state.rounded`
    gradient: np.ndarray  # views `state.gradient`
    residuals: np.ndarray  # the intercepts' gradient
    state: State
    batch_size: int
    rate: float
    intercept_rate: float
    last: bool  # whether to end by bringing all columns up to date


@inlined
def _note(column: int, steps: Any, used: Any, step: int, n_used: int) -> int:
    store(used, n_used, column)
    n_used += at(steps, (column, LISTED)) <= step  # a branch would be hard to predict
    store(steps, (column, LISTED), step + 1)
    return n_used


@generic
def list_columns(
    X: Any, row: int, count: int, tile: Tile, steps: Any, used: Any, step: int, n_used: int
) -> Any:
    """Add to `used` the columns past the dense ones that these rows use. Return its length."""


@list_columns.register(Rows)
def list_no_columns(
    X: Rows, row: int, count: int, tile: Tile, steps: Any, used: Any, step: int, n_used: int
) -> int:
    return n_used


@list_columns.register(Sparse)
def list_sparse_columns(
    X: Sparse, row: int, count: int, tile: Tile, steps: Any, used: Any, step: int, n_used: int
) -> int:
    for entry in range(at(X.indptr, row), at(X.indptr, row + count)):
        n_used = _note(at(X.indices, entry), steps, used, step, n_used)
    return n_used


@list_columns.register(Table)
def list_levels(
    X: Table, row: int, count: int, tile: Tile, steps: Any, used: Any, step: int, n_used: int
) -> int:
    stage(X, row, count, row, tile, np.int64(0))
    indices = tile.indices
    for line in range(len(indices)):
        for i in range(count):
            slot = at(indices, (line, i))
            if slot < len(steps):  # else the level has no coefficient
                n_used = _note(slot, steps, used, step, n_used)
    return n_used


@kernel
def _catch_up(state: State, n_used: int, step: int) -> None:
    """Apply w = shrunk(keep * w, threshold) once for each step that a column sat out."""
    exact, rounded, _, column_stride, score_stride, n_scores, shrinkage, steps, used, first = state
    for i in range(first, n_used):
        column = at(used, i)
        missed = step - at(steps, (column, PAID))
        store(steps, (column, PAID), step + 1)
        keep, threshold = at(shrinkage, (1 + column, KEEP)), at(shrinkage, (1 + column, THRESHOLD))
        factor, moved = 1.0, 0.0
        while missed:  # by doubling: `keep` and `threshold` stand for 1, 2, 4... steps
            odd = missed & 1
            factor = factor * keep if odd else factor
            moved = moved * abs(keep) + threshold if odd else moved
            keep, threshold, missed = keep * keep, threshold * (1 + abs(keep)), missed >> 1
        for k in range(n_scores):
            place = column * column_stride + k * score_stride
            value = soft_threshold(factor * at(exact, place), moved)
            store(exact, place, value)
            store(rounded, place, value)


@kernel
def _descend(state: State, n_used: int, rate: float) -> None:
    exact, rounded, gradient, column_stride, score_stride, n_scores, shrinkage, _, used, _ = state
    for k in range(n_scores):
        for i in range(n_used):
            column = at(used, i)
            place = column * column_stride + k * score_stride
            value = at(shrinkage, (1 + column, KEEP)) * at(exact, place) - rate * at(
                gradient, place
            )
            value = soft_threshold(value, at(shrinkage, (1 + column, THRESHOLD)))
            store(exact, place, value)
            store(rounded, place, value)
            store(gradient, place, 0.0)


@work.register(Epoch)
def take_steps(job: Epoch, queue: Any) -> None:
    scan, link, targets, model, gradient, residuals, state, batch_size, rate, _, _ = job
    X, centre, shape, starts, run, first, end, _ = scan
    shrinkage, steps, used, n_scores = state.shrinkage, state.steps, state.used, state.n_scores
    tile, intercepts = new_tile(shape, n_scores, centre, False), model.intercepts
    for start in range(first, end, batch_size):
        stop, step, n_used = min(start + batch_size, end), start // batch_size, state.n_dense
        begin = start if n_used < len(steps) else stop
        while begin < stop:
            count = min(stop - begin, run - begin % run, shape.n_rows)
            row = at(starts, begin // run) + begin % run
            n_used = list_columns(X, row, count, tile, steps, used, step, n_used)
            begin += count
        _catch_up(state, n_used, step)
        begin = start
        while begin < stop:
            count = tile_count(scan, begin, stop)
            load_tile(scan, targets, model, begin, count, tile)
            links.differentiate(link, tile, count)
            add_columns(X, tile, count, n_scores, gradient)
            for k in range(n_scores):
                add_to(residuals, k, links.line_total(tile.residuals, k, count))
            begin += count
        _descend(state, n_used, rate / (stop - start))
        for k in range(n_scores):
            pull = job.intercept_rate / (stop - start) * at(residuals, k)
            value = at(shrinkage, (0, KEEP)) * at(intercepts, k) - pull
            store(intercepts, k, soft_threshold(value, at(shrinkage, (0, THRESHOLD))))
            store(residuals, k, 0.0)
    if job.last:
        for column in range(len(steps)):
            store(used, column, column)
        _catch_up(state, len(steps), (end + batch_size - 1) // batch_size)
    release(tile)
