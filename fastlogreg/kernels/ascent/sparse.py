"""Dual ascent on a shuffled copy of sparse rows. A step touches only its rows' own columns."""

from typing import Any, NamedTuple

import numpy as np

from .. import links
from ..links import line_total
from ..passes import Packed, Scan, load_tile, part_bounds, row_at
from ..runtime.compilation import generic, inlined
from ..runtime.memory import CACHE_LINE, add_to, address_of, at, prefetch, release, store
from ..runtime.parallel import next_part, work
from ..sparse import Sparse, add_rows, entries, stage_sparse
from ..table import Table
from ..tiles import Tile, add_margins, new_tile, stage
from .guesses import LOSS, correct

ROWS_AHEAD = 8  # that a copy's places are fetched for


class Copy(NamedTuple):
    """Write rows to other places in a CSR matrix, with their columns renumbered."""

    scan: Scan  # of all rows, in order
    starts: np.ndarray  # of each row's entries in `out`; negative to leave it out
    numbers: np.ndarray  # of the columns in `out`
    out: Sparse


@generic
def copy_row(X: Any, tile: Tile, i: int, numbers: Any, out: Sparse, start: int) -> None:
    """Write a staged row's entries from `start` on."""


@copy_row.register(Sparse)
def copy_sparse_row(X: Sparse, tile: Tile, i: int, numbers: Any, out: Sparse, start: int) -> None:
    first, stop = entries(tile, i)
    for entry in range(first, stop):
        store(out.indices, start + entry - first, at(numbers, at(X.indices, entry)))
        store(out.data, start + entry - first, at(X.data, entry))


@copy_row.register(Table)
def copy_table_row(X: Table, tile: Tile, i: int, numbers: Any, out: Sparse, start: int) -> None:
    for j in range(X.n_numeric):
        store(out.indices, start + j, at(numbers, j))
        store(out.data, start + j, at(tile.values, (j, i)))
    for j in range(X.n_numeric, len(X.columns)):
        slot = at(tile.indices, (j - X.n_numeric, i))
        held = slot < len(numbers)  # else the level has no coefficient
        store(out.indices, start + j, at(numbers, slot * held))
        store(out.data, start + j, held)


@work.register(Copy)
def copy_parts(job: Copy, queue: Any) -> None:
    scan, out = job.scan, job.out
    tile = new_tile(scan.shape, np.int64(1), scan.centre, False)
    part = next_part(queue)
    while part < scan.n_parts:
        begin, stop = part_bounds(scan, part)
        for row in range(begin, stop, scan.shape.n_rows):
            count = min(scan.shape.n_rows, stop - row)
            stage(scan.X, row, count, row + count, tile, np.int64(0))
            for i in range(count):
                _fetch_entries(out, at(job.starts, min(row + i + ROWS_AHEAD, stop - 1)))
                start = at(job.starts, row + i)
                if start >= 0:
                    copy_row(scan.X, tile, i, job.numbers, out, start)
        part = next_part(queue)
    release(tile)


@inlined
def _fetch_entries(X: Any, start: int) -> None:
    for offset in range(0, 3 * CACHE_LINE, CACHE_LINE):
        prefetch(address_of(X.indices, start) + offset)
        prefetch(address_of(X.data, start) + offset)


class Scaled(NamedTuple):
    """The copy as a layout whose sums over rows are steps, and whose margins come with lengths.

    With one score, `scales` is the flat coefficients, each of which is followed by its scale. One
    cache line then serves both.
    """

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    scales: np.ndarray  # for each column: how far its coefficients follow a step, negated


stage.register(Scaled)(stage_sparse)


@add_margins.register(Scaled)
def add_margins_and_lengths(
    X: Scaled, tile: Tile, count: int, n_scores: int, packed: Any, out: Any
) -> None:
    if n_scores > 1:
        add_margins(Sparse(X.data, X.indices, X.indptr), tile, count, n_scores, packed, out)
    for i in range(count):
        start, stop = entries(tile, i)
        margin = length = np.float32(0)
        if n_scores > 1:
            for entry in range(start, stop):
                value = at(X.data, entry)
                length -= value * value * at(X.scales, at(X.indices, entry))
        else:
            for entry in range(start, stop):
                place, value = 2 * np.int64(at(X.indices, entry)), at(X.data, entry)
                margin += value * at(X.scales, place)
                length -= value * value * at(X.scales, place + 1)
        add_to(out, (0, i), margin)
        store(tile.pair_weights, (0, i), length)


@inlined
def _follow(X: Scaled, tile: Tile, count: int, next_start: int) -> None:
    """Move one score's coefficients, and fetch those of the entries from `next_start` on."""
    shift, last = next_start - entries(tile, 0)[0], len(X.indices) - 1
    for i in range(count):
        (start, stop), step = entries(tile, i), at(tile.residuals, (0, i))
        for entry in range(start, stop):
            place = 2 * np.int64(at(X.indices, entry))
            add_to(X.scales, place, step * at(X.data, entry) * at(X.scales, place + 1))
            prefetch(address_of(X.scales, 2 * np.int64(at(X.indices, min(entry + shift, last)))))


class SparseEpoch(NamedTuple):
    scan: Scan  # whose runs are whole batches, but for the last
    link: Any
    targets: Any
    model: Packed  # updated in place, as are the next three
    guesses: np.ndarray  # by row
    gaps: np.ndarray  # of each row, when it was last met
    sums: np.ndarray
    leverages: np.ndarray  # the intercepts', beside ones
    batch_size: int


@work.register(SparseEpoch)
def ascend(job: SparseEpoch, queue: Any) -> None:
    scan, X, n_scores, model = job.scan, job.scan.X, job.link.n_scores, job.model
    tile = new_tile(scan.shape, n_scores, scan.centre, False)
    for position in range(scan.begin, scan.end, job.batch_size):
        row, count = row_at(scan, position), min(job.batch_size, scan.end - position)
        ahead = row_at(scan, min(position + count, scan.end - 1))
        _fetch_entries(X, at(X.indptr, ahead))
        prefetch(address_of(job.guesses, (0, ahead)))
        load_tile(scan, job.targets, model, position, count, tile)
        add_to(job.sums, (LOSS, 0), links.differentiate(job.link, tile, count))
        correct(tile, count, job.guesses, row, job.leverages, job.sums)
        for i in range(count):
            store(job.gaps, row + i, at(tile.pair_weights, (0, i)))
        for k in range(n_scores):
            step = line_total(tile.residuals, k, count)
            add_to(model.intercepts, k, -at(job.leverages, (k, 0)) * step)
        if n_scores == 1:
            _follow(X, tile, count, at(X.indptr, ahead))
        else:
            add_rows(X, tile, count, n_scores, tile.residuals, False, X.scales, model.packed)
    release(tile)
