"""Textbook SGD on small batches, where Python would cost more than the steps.

A step touches only the columns that its rows use. The penalty of the steps that a column sat out
is applied in closed form when it is next used.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from . import links
from .compilation import generic, inlined, kernel
from .memory import add_to, at, release, store
from .parallel import Team, work
from .passes import Model, Scan, Targets, load_tile
from .rows import Rows
from .sparse import Sparse
from .table import Table
from .tiles import Tile, add_columns, new_tile, stage


class State(NamedTuple):
    """Coefficients and their gradient, packed for the layout and flat."""

    exact: np.ndarray  # in float64
    rounded: np.ndarray  # what margins are computed from; `exact` itself if that is float64 too
    gradient: np.ndarray
    column_stride: int
    score_stride: int
    n_scores: int
    keep: np.ndarray  # the intercept's and each column's: a step multiplies by this...
    threshold: np.ndarray  # ...and ends by moving this far towards zero
    paid: np.ndarray  # for each column: the steps whose penalty it has had
    used: np.ndarray  # the columns that this step has listed


class Epoch(NamedTuple):
    scan: Scan
    link: Any
    targets: Targets
    model: Model  # views `state.rounded`
    gradient: np.ndarray  # views `state.gradient`
    residuals: np.ndarray  # the intercepts' gradient
    state: State
    batch_size: int
    rate: float
    intercept_rate: float
    n_dense: int  # leading columns that every row uses
    last: bool  # whether to end by bringing all columns up to date


@inlined
def _shrunk(value: float, threshold: float) -> float:
    return value - min(max(value, -threshold), threshold)


@inlined
def _catch_up(state: State, column: int, step: int) -> None:
    """Apply w = shrunk(keep * w, threshold) once for each step that the column sat out."""
    missed = step - at(state.paid, column)
    keep, threshold = at(state.keep, 1 + column), at(state.threshold, 1 + column)
    if missed == 0 or (keep == 1 and threshold == 0):
        return
    factor, moved = 1.0, 0.0
    while missed:  # by doubling: `keep` and `threshold` stand for 1, 2, 4... steps
        odd = missed & 1
        factor = factor * keep if odd else factor
        moved = moved * abs(keep) + threshold if odd else moved
        keep, threshold, missed = keep * keep, threshold * (1 + abs(keep)), missed >> 1
    for k in range(state.n_scores):
        place = column * state.column_stride + k * state.score_stride
        value = _shrunk(factor * at(state.exact, place), moved)
        store(state.exact, place, value)
        store(state.rounded, place, value)


@inlined
def _use(state: State, column: int, step: int, n_used: int) -> int:
    if at(state.paid, column) > step:
        return n_used
    _catch_up(state, column, step)
    store(state.paid, column, step + 1)
    store(state.used, n_used, column)
    return n_used + 1


@generic
def use_columns(
    X: Any, row: int, count: int, tile: Tile, state: State, step: int, n_used: int
) -> int:
    """List the columns past the dense ones that these rows use. Return the list's new length."""


@use_columns.register(Rows)
def use_no_columns(
    X: Rows, row: int, count: int, tile: Tile, state: State, step: int, n_used: int
) -> int:
    return n_used


@use_columns.register(Sparse)
def use_sparse_columns(
    X: Sparse, row: int, count: int, tile: Tile, state: State, step: int, n_used: int
) -> int:
    for entry in range(at(X.indptr, row), at(X.indptr, row + count)):
        n_used = _use(state, at(X.indices, entry), step, n_used)
    return n_used


@use_columns.register(Table)
def use_levels(
    X: Table, row: int, count: int, tile: Tile, state: State, step: int, n_used: int
) -> int:
    stage(X, row, count, row, tile, np.int64(0))
    for line in range(len(tile.indices)):
        for i in range(count):
            slot = at(tile.indices, (line, i))
            if slot < len(state.paid):  # else the level has no coefficient
                n_used = _use(state, slot, step, n_used)
    return n_used


@inlined
def _descend(state: State, column: int, k: int, rate: float) -> None:
    place = column * state.column_stride + k * state.score_stride
    value = at(state.keep, 1 + column) * at(state.exact, place) - rate * at(state.gradient, place)
    value = _shrunk(value, at(state.threshold, 1 + column))
    store(state.exact, place, value)
    store(state.rounded, place, value)
    store(state.gradient, place, 0.0)


@kernel
def _list_columns(job: Epoch, tile: Tile, begin: int, end: int, step: int) -> int:
    scan, n_used = job.scan, np.int64(0)
    while begin < end and job.n_dense < len(job.state.paid):
        count = min(end - begin, scan.run - begin % scan.run, scan.shape.n_rows)
        row = at(scan.starts, begin // scan.run) + begin % scan.run
        n_used = use_columns(scan.X, row, count, tile, job.state, step, n_used)
        begin += count
    return n_used


@work.register(Epoch)
def take_steps(job: Epoch, queue: Any, team: Team) -> None:
    scan, state, n_scores, intercepts = job.scan, job.state, job.link.n_scores, job.model.intercepts
    tile = new_tile(scan.shape, n_scores, scan.centre, False)
    for start in range(scan.begin, scan.end, job.batch_size):
        stop = min(start + job.batch_size, scan.end)
        n_used = _list_columns(job, tile, start, stop, start // job.batch_size)
        for begin in range(start, stop, scan.shape.n_rows):
            count = min(scan.shape.n_rows, stop - begin)
            load_tile(scan, job.targets, job.model, begin, count, tile)
            links.differentiate(job.link, tile, count)
            add_columns(scan.X, tile, count, n_scores, tile.residuals, False, job.gradient)
            for k in range(n_scores):
                add_to(job.residuals, k, links.line_total(tile.residuals, k, count))
        rate = job.rate / (stop - start)
        for k in range(n_scores):
            pull = job.intercept_rate / (stop - start) * at(job.residuals, k)
            value = at(state.keep, 0) * at(intercepts, k) - pull
            store(intercepts, k, _shrunk(value, at(state.threshold, 0)))
            store(job.residuals, k, 0.0)
            for column in range(job.n_dense):
                _descend(state, column, k, rate)
        for i in range(n_used):
            for k in range(n_scores):
                _descend(state, at(state.used, i), k, rate)
    for column in range(job.n_dense, len(state.paid) if job.last else 0):
        _catch_up(state, column, math.ceil(scan.end / job.batch_size))
    release(tile)
