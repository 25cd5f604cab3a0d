"""The table of guesses at the rows' residuals, with a line for each score: its step and its use."""

from typing import Any, NamedTuple

import numpy as np

from .. import links
from ..elementary import exponent
from ..links import line_total
from ..passes import Packed, Scan, load_tile, part_bounds, tile_count
from ..runtime.compilation import inlined, kernel
from ..runtime.memory import add_to, at, load, load_up_to, release, scratch, store, store_up_to
from ..runtime.parallel import next_part, work
from ..runtime.simd import lanes, magnitude, splat, total, where
from ..tiles import Tile, add_columns, new_tile

LONGEST_MOVE = 3.0  # of a margin, which the curvature where it starts cannot vouch for
LARGEST_CHANGE = 0.2  # of a log-probability in a dual point. Softmax may double it
FLOOR = 1e-30  # of a curvature that is divided by

# Lines of an epoch's sums, which have a column for each score.
LOSS, DISTANCE, CURVATURE, STEP, EXPECTED, FOUND = range(6)


@inlined
def _curvature(tile: Tile, n_scores: int, k: int, i: int) -> Any:
    """Softmax's Hessian is diag(p) - p p'. This is its first term."""
    if n_scores == 1:
        return load(tile.curvatures, (0, i))
    return load(tile.weights, (0, i)) * load(tile.margins, (k, i))


@inlined
def _secant(curvature: Any, error: Any, weight: Any) -> Any:
    """A curvature that holds over a step's length, where the margin's own may be next to none."""
    size, curvature = magnitude(error), curvature + FLOOR
    # A row that is far on the wrong side may come half of the way back.
    half_way = (exponent(size + FLOOR) - exponent(curvature)) * 0.35
    longest = where(size + size > weight, half_way, 0.0)
    least = size / where(longest > LONGEST_MOVE, longest, LONGEST_MOVE)
    return where(curvature > least, curvature, least)


@kernel
def correct(tile: Tile, count: int, guesses: Any, first: int, leverages: Any, sums: Any) -> None:
    """Move the guesses of a differentiated tile, which stand from column `first` on.

    It is a Newton step towards the residuals that each row will have once the coefficients have
    followed. Its margin k follows by `leverages[k, 0] + leverages[k, 1] * tile.pair_weights`.
    The step replaces the tile's residuals, and each row's estimated gap its `pair_weights`.
    """
    n_scores = len(guesses)
    for k in range(n_scores):
        add_to(sums, (CURVATURE, k), line_total(tile.curvatures, k, count))
    for i in range(0, count, lanes(guesses)):
        length, gap = load(tile.pair_weights, (0, i)), splat(0, guesses)
        step_sum, share_sum = gap, splat(FLOOR, guesses)
        for k in range(n_scores):
            guess = load_up_to(guesses, (k, first + i), count - i, guesses)
            error = load(tile.residuals, (k, i)) - guess
            curvature = _secant(_curvature(tile, n_scores, k, i), error, load(tile.weights, (0, i)))
            kept = 1.0 / (
                1.0 + curvature * (at(leverages, (k, 0)) + at(leverages, (k, 1)) * length)
            )
            step, share, change = kept * error, kept * curvature, error / curvature
            store(tile.residuals, (k, i), step)
            store(tile.curvatures, (k, i), share)
            store(tile.margins, (k, i), step * change)
            gap, step_sum, share_sum = gap + error * change, step_sum + step, share_sum + share
        # The Hessian's second term keeps the sum of a row's step at zero.
        excess = step_sum / share_sum if n_scores > 1 else splat(0, guesses)
        for k in range(n_scores):
            step = load(tile.residuals, (k, i)) - excess * load(tile.curvatures, (k, i))
            guess = load_up_to(guesses, (k, first + i), count - i, guesses)
            store_up_to(guesses, (k, first + i), count - i, guess + step)
            store(tile.residuals, (k, i), step)
        store(tile.pair_weights, (0, i), gap * 0.5)
        add_to(sums, (DISTANCE, 0), total(gap) / 2)


class Approach(NamedTuple):
    """The sums of a dual point that is as near to the guesses as it may be to the probabilities."""

    scan: Scan
    link: Any
    targets: Any
    model: Packed
    guesses: np.ndarray  # by position
    totals: np.ndarray  # for each part: the squared distance, then the change in each residual
    columns: np.ndarray  # for each part: the change in the gradient
    falls: np.ndarray  # for each part: see `links.apply_curvature`


@work.register(Approach)
def approach_parts(job: Approach, queue: Any) -> None:
    scan, n_scores = job.scan, job.link.n_scores
    tile = new_tile(scan.shape, n_scores, scan.centre, False)
    changes = scratch(tile.margins, n_scores, tile.margins.shape[1])
    part = next_part(queue)
    while part < scan.n_parts:
        begin, stop = part_bounds(scan, part)
        while begin < stop:
            count = tile_count(scan, begin, stop)
            load_tile(scan, job.targets, job.model, begin, count, tile)
            links.differentiate(job.link, tile, count)
            for k in range(n_scores):
                for i in range(0, count, lanes(changes)):
                    guess = load_up_to(job.guesses, (k, begin + i), count - i, changes)
                    change = guess - load(tile.residuals, (k, i))
                    change /= _curvature(tile, n_scores, k, i) + FLOOR
                    change = where(change < LARGEST_CHANGE, change, LARGEST_CHANGE)
                    change = where(change > -LARGEST_CHANGE, change, -LARGEST_CHANGE)
                    store(changes, (k, i), change)
                    store(tile.residuals, (k, i), change)
            links.apply_curvature(job.link, tile, count, job.falls[part])
            squares = splat(0, changes)
            for k in range(n_scores):
                add_to(job.totals, (part, 1 + k), line_total(tile.residuals, k, count))
                for i in range(0, count, lanes(changes)):
                    squares += load(changes, (k, i)) * load(tile.residuals, (k, i))
            add_to(job.totals, (part, 0), total(squares))
            add_columns(scan.X, tile, count, n_scores, job.columns[part])
            begin += count
        part = next_part(queue)
    release(tile)
    release((changes,))
