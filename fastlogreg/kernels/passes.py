"""The passes over X. Each joins a layout to a link, tile by tile, and reads memory once."""

from typing import Any, NamedTuple

import numpy as np

from . import links
from .links import line_total
from .runtime.compilation import inlined, kernel
from .runtime.memory import add_to, at, load, release, store
from .runtime.parallel import next_part, work
from .runtime.simd import lanes, magnitude, splat, where
from .targets import stage_targets
from .tiles import Tile, TileShape, add_columns, add_gram, add_margins, new_tile, stage


class Scan(NamedTuple):
    """Which rows to read. Position q is row `starts[q // run] + q % run`."""

    X: Any
    centre: np.ndarray  # subtracted from dense columns; its dtype is that of the arithmetic
    shape: TileShape
    starts: np.ndarray
    run: int
    begin: int  # positions
    end: int
    n_parts: int


class Packed(NamedTuple):
    packed: np.ndarray
    intercepts: np.ndarray


SCATTER = 173  # a prime above any number of parts
LOSS, WEIGHT, RESIDUALS = range(3)  # places in `Sum.totals`
BY_CURVATURE, BY_WEIGHT, BY_RESIDUAL = range(3)  # what multiplies the squares of the columns


class Sum(NamedTuple):
    """Sums over rows, in float64, with a first axis for the parts. Shapes say what is wanted."""

    scan: Scan
    link: Any
    targets: Any
    model: Packed
    direction: Packed  # if not empty, the Hessian's product with it takes the gradient's place
    totals: np.ndarray  # loss, weight, each score's residuals and curvatures, each Gram's weight
    columns: np.ndarray  # see `add_columns`
    grams: np.ndarray  # none, one for all classes together, or one for each class
    by_pairs: bool  # or else one for each pair of classes
    squares: int
    falls: np.ndarray  # with a direction: see `links.apply_curvature`


MARGINS, PROBABILITIES, LOG_PROBABILITIES, CLASSES = range(4)


class Predict(NamedTuple):
    scan: Scan
    link: Any
    targets: Any
    model: Packed
    output: int
    values: np.ndarray  # (rows, scores or classes)
    classes: np.ndarray
    checksums: np.ndarray  # of each part's margins: a NaN or an infinity in X shows here


@inlined
def part_bounds(scan: Scan, part: int) -> tuple[int, int]:
    size = scan.end - scan.begin
    return scan.begin + size * part // scan.n_parts, scan.begin + size * (part + 1) // scan.n_parts


@inlined
def row_at(scan: Scan, position: int) -> int:
    return at(scan.starts, position // scan.run) + position % scan.run


@inlined
def tile_count(scan: Scan, begin: int, stop: int) -> int:
    """How many rows the tile that starts at position `begin` takes."""
    count = min(scan.shape.n_rows, stop - begin)
    return min(count, scan.run - begin % scan.run) if scan.shape.one_stretch else count


@inlined
def _start_margins(model: Packed, count: int, out: Any) -> None:
    for k in range(len(model.intercepts)):
        for i in range(0, count, lanes(out)):
            store(out, (k, i), splat(at(model.intercepts, k), out))


@inlined
def load_tile(scan: Scan, targets: Any, model: Packed, begin: int, count: int, tile: Tile) -> None:
    """Stage `count` rows from position `begin` on, and compute their margins."""
    _start_margins(model, count, tile.margins)
    place = np.int64(0)
    while place < count:
        position = begin + place
        row, length = row_at(scan, position), min(count - place, scan.run - position % scan.run)
        ahead = row_at(scan, min(position + count, scan.end - 1))
        stage(scan.X, row, length, ahead, tile, place)
        stage_targets(targets, row, length, tile, place)
        place += length
    add_margins(scan.X, tile, count, len(model.intercepts), model.packed, tile.margins)
    # Lanes past the last row count for nothing, whatever an earlier tile left there.
    store(tile.weights, (0, count), splat(0, tile.weights))
    for k in range(len(model.intercepts)):
        store(tile.margins, (k, count), splat(0, tile.margins))


@kernel
def _add_grams(job: Sum, tile: Tile, count: int, part: int) -> None:
    n_scores, grams = job.link.n_scores, job.grams[part]
    first, second = 1, 0
    for index in range(len(grams)):
        if job.by_pairs:
            links.weigh_pair(job.link, tile, count, first, second)
            first, second = (first, second + 1) if second + 1 < first else (first + 1, 0)
        else:
            for i in range(0, count, lanes(tile.curvatures)):
                pooled = splat(0, tile.curvatures)
                for k in range(index, n_scores, len(grams)):
                    pooled += load(tile.curvatures, (k, i))
                store(tile.pair_weights, (0, i), pooled)
        corner = line_total(tile.pair_weights, 0, count)
        add_to(job.totals, (part, RESIDUALS + 2 * n_scores + index), corner)
        add_gram(job.scan.X, tile, count, grams[index])


@kernel
def _replace_curvatures(squares: int, tile: Tile, count: int, n_scores: int) -> None:
    for k in range(n_scores):
        for i in range(0, count, lanes(tile.weights)):
            # A residual of counts is a difference of terms, which are as large as the curvature.
            term, curvature = magnitude(load(tile.residuals, (k, i))), load(tile.curvatures, (k, i))
            term, weight = where(curvature > term, curvature, term), load(tile.weights, (0, i))
            store(tile.curvatures, (k, i), weight if squares == BY_WEIGHT else term * term)


@work.register(Sum)
def sum_parts(job: Sum, queue: Any) -> None:
    scan, n_scores, totals = job.scan, job.link.n_scores, job.totals
    tile = new_tile(scan.shape, n_scores, scan.centre, job.grams.size > 0)
    turn = next_part(queue)
    while turn < scan.n_parts:
        # Neighbouring parts' sums share cache lines, so threads must not work on them together.
        part = turn * SCATTER % scan.n_parts
        begin, stop = part_bounds(scan, part)
        while begin < stop:
            count = tile_count(scan, begin, stop)
            load_tile(scan, job.targets, job.model, begin, count, tile)
            add_to(totals, (part, LOSS), links.differentiate(job.link, tile, count))
            add_to(totals, (part, WEIGHT), line_total(tile.weights, 0, count))
            if job.direction.intercepts.size:
                _start_margins(job.direction, count, tile.residuals)
                add_margins(scan.X, tile, count, n_scores, job.direction.packed, tile.residuals)
                links.apply_curvature(job.link, tile, count, job.falls[part])
            if job.grams.size:
                _add_grams(job, tile, count, part)
            if job.squares != BY_CURVATURE:
                _replace_curvatures(job.squares, tile, count, n_scores)
            for k in range(n_scores):
                add_to(totals, (part, RESIDUALS + k), line_total(tile.residuals, k, count))
                add_to(
                    totals, (part, RESIDUALS + n_scores + k), line_total(tile.curvatures, k, count)
                )
            add_columns(scan.X, tile, count, n_scores, job.columns[part])
            begin += count
        turn = next_part(queue)
    release(tile)


@kernel
def _write_classes(margins: Any, n_scores: int, count: int, classes: Any, begin: int) -> None:
    for i in range(count):
        best = int(n_scores == 1 and at(margins, (0, i)) > 0)
        for k in range(1, n_scores):
            best = k if at(margins, (k, i)) > at(margins, (best, i)) else best
        store(classes, begin + i, best)


@work.register(Predict)
def predict_parts(job: Predict, queue: Any) -> None:
    scan, n_scores = job.scan, job.link.n_scores
    tile = new_tile(scan.shape, n_scores, scan.centre, False)
    part = next_part(queue)
    while part < scan.n_parts:
        begin, stop = part_bounds(scan, part)
        checksum = 0.0
        while begin < stop:
            count = tile_count(scan, begin, stop)
            load_tile(scan, job.targets, job.model, begin, count, tile)
            checksum += line_total(tile.margins, 0, count)
            if job.output == CLASSES:
                _write_classes(tile.margins, n_scores, count, job.classes, begin)
            else:
                if job.output != MARGINS:
                    links.fill_probabilities(job.link, tile, count, job.output == LOG_PROBABILITIES)
                lines = tile.margins if job.output == MARGINS else tile.residuals
                for k in range(job.values.shape[1]):
                    for i in range(count):
                        store(job.values, (begin + i, k), at(lines, (k, i)))
            begin += count
        add_to(job.checksums, part, checksum)
        part = next_part(queue)
    release(tile)
