"""A column-major copy of X, and the sums that Newton's method needs of some of its columns.

A *coordinate* is one column's coefficient for one score. Arrays over the rows have a line for each
score, padded with zeros to whole vectors.
"""

from typing import Any, NamedTuple

import numpy as np

from . import links
from .runtime.compilation import inlined
from .runtime.memory import add_to, at, load, release, store
from .runtime.parallel import next_part, work
from .runtime.simd import lanes, magnitude, splat, total
from .sparse import Sparse
from .targets import stage_targets
from .tiles import TileShape, new_tile

TILE_ROWS = 256


class Coordinates(NamedTuple):
    """Where to read each coordinate's column: in a CSC matrix, or in a line of `dense`."""

    values: np.ndarray
    rows: np.ndarray
    dense: np.ndarray
    starts: np.ndarray  # in `values` and `rows`
    stops: np.ndarray
    lines: np.ndarray  # -1 for a sparse column
    scores: np.ndarray


@inlined
def part_range(part: int, n_parts: int, count: int) -> tuple[int, int]:
    return count * part // n_parts, count * (part + 1) // n_parts


class Transpose(NamedTuple):
    """From CSR to CSC, in two launches: one to count, and one to copy."""

    X: Sparse
    cursors: np.ndarray  # (parts, columns): raised by each entry
    values: np.ndarray  # empty, to count
    rows: np.ndarray


@work.register(Transpose)
def transpose(job: Transpose, queue: Any) -> None:
    X, n_parts, part = job.X, len(job.cursors), next_part(queue)
    n_rows = len(X.indptr) - 1
    while part < n_parts:
        for row in range(*part_range(part, n_parts, n_rows)):
            for entry in range(at(X.indptr, row), at(X.indptr, row + 1)):
                column = at(X.indices, entry)
                place = at(job.cursors, (part, column))
                store(job.cursors, (part, column), place + 1)
                if job.values.size:
                    store(job.values, place, at(X.data, entry))
                    store(job.rows, place, row)
        part = next_part(queue)


class Multiply(NamedTuple):
    """Add X @ `step` to the margins."""

    X: Coordinates
    step: np.ndarray
    margins: np.ndarray


@work.register(Multiply)
def multiply(job: Multiply, queue: Any) -> None:
    X, margins = job.X, job.margins
    for c in range(len(job.step)):
        step, k, line = at(job.step, c), at(X.scores, c), at(X.lines, c)
        if step != 0 and line >= 0:
            for i in range(0, margins.shape[1], lanes(margins)):
                add_to(margins, (k, i), step * load(X.dense, (line, i)))
        elif step != 0:
            for entry in range(at(X.starts, c), at(X.stops, c)):
                add_to(margins, (k, at(X.rows, entry)), step * at(X.values, entry))


class Differentiate(NamedTuple):
    """The loss of given margins, and its derivatives in each."""

    link: Any
    targets: Any
    n_rows: int
    margins: np.ndarray
    residuals: np.ndarray
    curvatures: np.ndarray
    probabilities: np.ndarray  # for softmax only
    weights: np.ndarray  # one line
    losses: np.ndarray  # of each part


@work.register(Differentiate)
def differentiate(job: Differentiate, queue: Any) -> None:
    n_scores, n_parts, step = job.link.n_scores, len(job.losses), lanes(job.margins)
    tile = new_tile(TileShape(TILE_ROWS, 0, 0, 0, 0, False, False), n_scores, job.losses, False)
    part = next_part(queue)
    while part < n_parts:
        loss = 0.0
        for row in range(part * TILE_ROWS, job.n_rows, n_parts * TILE_ROWS):
            count = min(TILE_ROWS, job.n_rows - row)
            for k in range(n_scores):
                for i in range(0, count, step):
                    store(tile.margins, (k, i), load(job.margins, (k, row + i)))
            stage_targets(job.targets, row, count, tile, np.int64(0))
            store(tile.weights, (0, count), splat(0, tile.weights))
            loss += links.differentiate(job.link, tile, count)
            for k in range(n_scores):
                for i in range(0, count, step):
                    store(job.residuals, (k, row + i), load(tile.residuals, (k, i)))
                    store(job.curvatures, (k, row + i), load(tile.curvatures, (k, i)))
                    if n_scores > 1:
                        store(job.probabilities, (k, row + i), load(tile.margins, (k, i)))
            for i in range(0, count, step):
                store(job.weights, (0, row + i), load(tile.weights, (0, i)))
        store(job.losses, part, loss)
        part = next_part(queue)
    release(tile)


@inlined
def dot(first: Any, line: int, second: Any, k: int) -> float:
    """Of two lines. Four chains of additions overlap."""
    step, a = lanes(first), splat(0, first)
    b = c = d = a
    for i in range(0, first.shape[1], 4 * step):
        a += load(first, (line, i)) * load(second, (k, i))
        b += load(first, (line, i + step)) * load(second, (k, i + step))
        c += load(first, (line, i + 2 * step)) * load(second, (k, i + 2 * step))
        d += load(first, (line, i + 3 * step)) * load(second, (k, i + 3 * step))
    return total((a + b) + (c + d))


@inlined
def sparse_dot(values: Any, rows: Any, start: int, stop: int, lines: Any, k: int) -> float:
    a = b = c = d = lines.dtype.type(0)
    for entry in range(start, stop - 3, 4):
        a += at(values, entry) * at(lines, (k, at(rows, entry)))
        b += at(values, entry + 1) * at(lines, (k, at(rows, entry + 1)))
        c += at(values, entry + 2) * at(lines, (k, at(rows, entry + 2)))
        d += at(values, entry + 3) * at(lines, (k, at(rows, entry + 3)))
    for entry in range(stop - ((stop - start) & 3), stop):
        a += at(values, entry) * at(lines, (k, at(rows, entry)))
    return (a + b) + (c + d)


class Correlate(NamedTuple):
    """Each coordinate's column times its score's residuals."""

    X: Coordinates
    residuals: np.ndarray
    out: np.ndarray
    n_parts: int


@work.register(Correlate)
def correlate(job: Correlate, queue: Any) -> None:
    X, part = job.X, next_part(queue)
    while part < job.n_parts:
        for c in range(*part_range(part, job.n_parts, len(job.out))):
            k, line, start, stop = at(X.scores, c), at(X.lines, c), at(X.starts, c), at(X.stops, c)
            if line >= 0:
                store(job.out, c, dot(X.dense, line, job.residuals, k))
            else:
                store(job.out, c, sparse_dot(X.values, X.rows, start, stop, job.residuals, k))
        part = next_part(queue)


class Weigh(NamedTuple):
    """Copy columns in float32, each row times the root of its curvature. A root of 0 omits it."""

    X: Coordinates
    chosen: np.ndarray
    roots: np.ndarray
    modelled: np.ndarray  # the curvatures that go with `roots`
    curvatures: np.ndarray
    sizes: np.ndarray  # divide each column, to keep it in float32's range
    out: Coordinates  # with room for all entries; its `stops` are set here
    sums: np.ndarray  # of curvature times x**2 and |x|, and of `modelled` times x**2 and x
    n_parts: int


@work.register(Weigh)
def weigh(job: Weigh, queue: Any) -> None:
    X, out, part = job.X, job.out, next_part(queue)
    while part < job.n_parts:
        for place in range(*part_range(part, job.n_parts, len(job.chosen))):
            c = at(job.chosen, place)
            k, line, scale = at(X.scores, c), at(X.lines, c), 1 / at(job.sizes, c)
            squares = lengths = modelled = means = 0.0
            if line >= 0:
                all_squares = all_lengths = all_modelled = all_means = splat(0, X.dense)
                copy = at(out.lines, c)
                for i in range(0, X.dense.shape[1], lanes(X.dense)):
                    xs, roots = load(X.dense, (line, i)), load(job.roots, (k, i))
                    store(out.dense, (copy, i), xs * roots * scale)
                    weighted = xs * load(job.curvatures, (k, i))
                    all_squares += weighted * xs
                    all_lengths += magnitude(weighted)
                    weighted = xs * load(job.modelled, (k, i))
                    all_modelled += weighted * xs
                    all_means += weighted
                squares, lengths = total(all_squares), total(all_lengths)
                modelled, means = total(all_modelled), total(all_means)
            else:
                stop = at(out.starts, c)
                for entry in range(at(X.starts, c), at(X.stops, c)):
                    x, row = at(X.values, entry), at(X.rows, entry)
                    root, term = at(job.roots, (k, row)), x * at(job.curvatures, (k, row))
                    store(out.values, stop, x * root * scale)
                    store(out.rows, stop, row)
                    stop += np.int64(root > 0)  # no branch, which could not be predicted
                    squares, lengths = squares + term * x, lengths + abs(term)
                    term = x * at(job.modelled, (k, row))
                    modelled, means = modelled + term * x, means + term
                store(out.stops, c, stop)
            store(job.sums, (0, c), squares)
            store(job.sums, (1, c), lengths)
            store(job.sums, (2, c), modelled)
            store(job.sums, (3, c), means)
        part = next_part(queue)


class Couple(NamedTuple):
    """For softmax: add to `out` each weighed column's products with all scores' intercepts in B."""

    X: Coordinates
    chosen: np.ndarray
    root_probabilities: np.ndarray
    intercepts: np.ndarray  # their columns of B, as (rows, padded scores)
    out: np.ndarray
    n_parts: int


@work.register(Couple)
def couple(job: Couple, queue: Any) -> None:
    X, out, part = job.X, job.out, next_part(queue)
    while part < job.n_parts:
        for place in range(*part_range(part, job.n_parts, len(job.chosen))):
            c = at(job.chosen, place)
            k, line = at(X.scores, c), at(X.lines, c)
            start, stop = (0, X.dense.shape[1]) if line >= 0 else (at(X.starts, c), at(X.stops, c))
            for entry in range(start, stop):
                i = entry if line >= 0 else np.int64(at(X.rows, entry))
                term = at(X.dense, (line, i)) if line >= 0 else at(X.values, entry)
                term *= at(job.root_probabilities, (k, i))
                for other in range(0, out.shape[1], lanes(out)):
                    add_to(out, (c, other), term * load(job.intercepts, (i, other)))
        part = next_part(queue)
