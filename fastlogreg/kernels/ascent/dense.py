"""Dual ascent on dense rows, in batches that threads share.

A batch has two phases. Its rows are cut into parts, which move their guesses. Then its scores are,
which move their coefficients. Vectors over the columns hold the intercept's value after the last.
"""

from typing import Any, NamedTuple

import numpy as np

from .. import links
from ..links import line_total
from ..passes import Packed, Scan, load_tile
from ..products import BLOCK, combine, combine_one, dots
from ..rows import Rows
from ..runtime.compilation import generic, inlined, kernel
from ..runtime.memory import add_to, address_of, at, load, release, scratch, store
from ..runtime.native import increment
from ..runtime.parallel import next_part, wait_for, work
from ..runtime.simd import lanes, splat, total
from ..table import Table
from ..tiles import Tile, add_columns, new_tile
from .guesses import EXPECTED, FOUND, LOSS, STEP, correct

GROUP = 64  # neighbouring columns of the table of guesses, whose rows are always read together
LONGEST_STEP = 1.5  # times what its rows expected. From 2 on, a step would undo its own gain


class Metric(NamedTuple):
    """For each score, the matrix A - A V' S V A, where A is diagonal (Woodbury's identity)."""

    kinds: np.ndarray  # each score's place in the next two
    diagonals: np.ndarray
    cores: np.ndarray  # S
    directions: np.ndarray  # V, which all scores share


class DenseEpoch(NamedTuple):
    scan: Scan  # whose parts are those of one batch
    link: Any
    targets: Any
    model: Packed  # updated in place, as are the next three
    guesses: np.ndarray
    gradient: np.ndarray  # of the loss, if the guesses were the residuals
    sums: np.ndarray  # for each part
    changes: np.ndarray  # each part's to `gradient`; zero between batches
    drift: np.ndarray  # a move that each batch adds to its own
    groups: np.ndarray  # of guesses, by position
    metric: Metric
    precisions: np.ndarray  # weigh a row's squares, to give its length
    leverages: np.ndarray
    n_columns: int
    n_batches: int
    n_score_parts: int
    n_threads: int  # a power of two. It only guides prefetching
    n_done: np.ndarray  # parts of either phase


@generic
def measure(X: Any, tile: Tile, count: int, precisions: Any) -> None:
    """Set the tile's `pair_weights` to the squared lengths of its rows."""


@measure.register(Rows)
def measure_rows(X: Rows, tile: Tile, count: int, precisions: Any) -> None:
    for i in range(count):
        length = splat(0, precisions)
        for j in range(0, X.n_columns, lanes(precisions)):
            x = load(tile.values, (i, j))
            length += x * x * load(precisions, j)
        store(tile.pair_weights, (0, i), total(length))


@measure.register(Table)
def measure_table(X: Table, tile: Tile, count: int, precisions: Any) -> None:
    for i in range(0, count, lanes(precisions)):
        length = splat(0, precisions)
        for j in range(X.n_numeric):
            x = load(tile.values, (j, i))
            length += x * x * at(precisions, j)
        store(tile.pair_weights, (0, i), length)
    for line in range(len(tile.indices)):
        for i in range(count):
            add_to(tile.pair_weights, (0, i), at(precisions, at(tile.indices, (line, i))))


@inlined
def _move_guesses(job: DenseEpoch, batch: int, part: int, tile: Tile) -> None:
    scan, n_scores, sums = job.scan, job.link.n_scores, job.sums[part]
    n_groups, count = (scan.end - scan.begin + GROUP - 1) // GROUP, job.n_batches * scan.n_parts
    place = batch * scan.n_parts + part
    for group in range(n_groups * place // count, n_groups * (place + 1) // count):
        begin = scan.begin + GROUP * group
        size = min(GROUP, scan.end - begin)
        load_tile(scan, job.targets, job.model, begin, size, tile)
        measure(scan.X, tile, size, job.precisions)
        add_to(sums, (LOSS, 0), links.differentiate(job.link, tile, size))
        correct(
            tile, size, job.guesses, GROUP * at(job.groups, begin // GROUP), job.leverages, sums
        )
        for k in range(n_scores):
            add_to(sums, (STEP, k), line_total(tile.residuals, k, size))
            add_to(sums, (EXPECTED, k), line_total(tile.margins, k, size))
        add_columns(scan.X, tile, size, n_scores, job.changes[part])


@kernel
def _gather(job: DenseEpoch, k: int, out: Any) -> float:
    """Take all parts' changes to a score's gradient. Return the size that its rows expected."""
    changes, sums, step, expected = job.changes, job.sums, 0.0, 0.0
    for j in range(0, len(out), lanes(out)):
        change = splat(0, out)
        for part in range(len(changes)):
            change += load(changes, (part, 0, k, j))
            store(changes, (part, 0, k, j), splat(0, out))
        store(out, j, change)
    for part in range(len(changes)):
        step, expected = step + at(sums, (part, STEP, k)), expected + at(sums, (part, EXPECTED, k))
        store(sums, (part, STEP, k), 0.0)
        store(sums, (part, EXPECTED, k), 0.0)
    store(out, job.n_columns, step)
    return expected


@kernel
def _move_coefficients(job: DenseEpoch, first: int, count: int, room: Any) -> None:
    """Of up to BLOCK scores."""
    (changes, steps, rest, inner, outer, expected), metric = room, job.metric
    (rank, width), packed, report = metric.directions.shape, job.model.packed, job.sums[-1]
    for i in range(count):
        store(expected, (0, i), _gather(job, first + i, changes[i]))
        for j in range(0, width, lanes(changes)):
            change = load(changes, (i, j))
            add_to(job.gradient, (first + i, j), change)
            store(steps, (i, j), change * load(metric.diagonals, (at(metric.kinds, first + i), j)))
            store(rest, (i, j), splat(0, rest))
        for j in range(0, rank, lanes(inner)):
            store(inner, (i, j), splat(0, inner))
            store(outer, (i, j), splat(0, inner))
    dots(steps, metric.directions, inner, count, rank, width, False)
    for i in range(count):
        combine_one(inner[i:], metric.cores[at(metric.kinds, first + i)], outer[i:], rank, rank)
    if count == 1:
        combine_one(outer, metric.directions, rest, rank, width)
    else:
        combine(outer, metric.directions, rest, count, rank, width, False)
    for i in range(count):
        k, size = first + i, splat(0, steps)
        for j in range(0, width, lanes(steps)):
            diagonal = load(metric.diagonals, (at(metric.kinds, k), j))
            step = load(steps, (i, j)) - diagonal * load(rest, (i, j))
            store(steps, (i, j), step)
            size += step * load(changes, (i, j))
        found, most = total(size), LONGEST_STEP * at(expected, (0, i))
        add_to(report, (FOUND, k), found)
        add_to(report, (EXPECTED, k), at(expected, (0, i)))
        # Rows that are alike push the same way, which each one's own step cannot foresee.
        length = -most / found if found > most else -1.0
        for j in range(0, width, lanes(steps)):
            add_to(packed, (k, j), length * load(steps, (i, j)) + load(job.drift, (k, j)))
        add_to(job.model.intercepts, k, at(packed, (k, job.n_columns)))
        store(packed, (k, job.n_columns), 0.0)


@work.register(DenseEpoch)
def ascend(job: DenseEpoch, queue: Any) -> None:
    scan, n_scores, n_done = job.scan, job.link.n_scores, address_of(job.n_done, 0)
    tile, (rank, width) = (
        new_tile(scan.shape, n_scores, scan.centre, False),
        job.metric.directions.shape,
    )
    like = scan.centre
    room = (
        scratch(like, BLOCK, width),
        scratch(like, BLOCK, width),
        scratch(like, BLOCK, width),
        scratch(like, BLOCK, rank),
        scratch(like, BLOCK, rank),
        scratch(like, 1, BLOCK),
    )
    n_turns, n_blocks = scan.n_parts + job.n_score_parts, (n_scores + BLOCK - 1) // BLOCK
    ticket = next_part(queue)
    while ticket < job.n_batches * n_turns:
        batch, turn = ticket // n_turns, ticket % n_turns
        if turn < scan.n_parts:
            wait_for(n_done, batch * n_turns)
            # A part prefetches the next one's rows, so that should be its own thread's next turn.
            part = turn % job.n_threads * (scan.n_parts // job.n_threads) + turn // job.n_threads
            _move_guesses(job, batch, part, tile)
        else:
            wait_for(n_done, batch * n_turns + scan.n_parts)
            for block in range(turn - scan.n_parts, n_blocks, job.n_score_parts):
                _move_coefficients(job, BLOCK * block, min(BLOCK, n_scores - BLOCK * block), room)
        increment(n_done)
        ticket = next_part(queue)
    release(tile)
    release(room)
