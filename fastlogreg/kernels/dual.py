"""An epoch of dual coordinate ascent on sparse rows.

At a ridge's optimum, the slopes are `-rate` times the sum of each row times its residuals. This
keeps them so for a guess at those residuals, and corrects the guess one row at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from . import links
from .passes import Packed, Scan, load_tile, row_at
from .runtime.compilation import inlined
from .runtime.memory import add_to, at, load_up_to, release, store
from .runtime.parallel import work
from .runtime.simd import lanes, splat, total
from .sparse import entries
from .tiles import Tile, add_columns, new_tile

LONGEST_MOVE = 3.0  # of a margin, which the curvature where it starts cannot vouch for
LOSS, GAP = range(2)


class Ascend(NamedTuple):
    scan: Scan
    link: Any
    targets: Any
    model: Packed  # updated in place
    slopes: np.ndarray  # `model.packed`, under one more axis
    guesses: np.ndarray  # (rows, scores); updated in place
    rate: float
    intercept_rate: float
    totals: np.ndarray  # of the rows as they were met: their loss, and the gap that they show


@inlined
def _squared_length(data: Any, tile: Tile) -> float:
    (start, stop), squares = entries(tile, 0), splat(0, tile.margins)
    for entry in range(start, stop, lanes(squares)):
        values = load_up_to(data, entry, stop - entry, squares)
        squares += values * values
    return total(squares)


@work.register(Ascend)
def ascend(job: Ascend, queue: Any) -> None:
    scan, guesses, n_scores = job.scan, job.guesses, job.link.n_scores
    tile = new_tile(scan.shape, n_scores, scan.centre, False)
    for position in range(scan.begin, scan.end):
        row = row_at(scan, position)
        load_tile(scan, job.targets, job.model, position, 1, tile)
        add_to(job.totals, LOSS, links.differentiate(job.link, tile, 1))
        leverage = job.rate * _squared_length(scan.X.data, tile) + job.intercept_rate
        # A Newton step towards the residuals that the row will have once the slopes have moved.
        # Softmax's Hessian is diag(p) - p p', and its second term keeps the step's sum at zero.
        squares, step_sum, share_sum = 0.0, 0.0, 1e-300
        for k in range(n_scores):
            error = at(tile.residuals, (k, 0)) - at(guesses, (row, k))
            curvature = at(tile.curvatures, (k, 0))
            if n_scores > 1:
                curvature = at(tile.weights, (0, 0)) * at(tile.margins, (k, 0))
            curvature = max(curvature, abs(error) * (1 / LONGEST_MOVE))
            kept = 1 / (1 + leverage * curvature)
            store(tile.residuals, (k, 0), kept * error)
            store(tile.curvatures, (k, 0), kept * curvature)
            squares, step_sum = squares + error * error, step_sum + kept * error
            share_sum += kept * curvature
        excess = step_sum / share_sum if n_scores > 1 else 0.0
        for k in range(n_scores):
            step = at(tile.residuals, (k, 0)) - excess * at(tile.curvatures, (k, 0))
            add_to(guesses, (row, k), step)
            add_to(job.model.intercepts, k, -job.intercept_rate * step)
            store(tile.residuals, (k, 0), -job.rate * step)
        add_columns(scan.X, tile, 1, n_scores, job.slopes)
        add_to(job.totals, GAP, leverage * squares / 2)
    release(tile)
