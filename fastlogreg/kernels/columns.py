"""Coordinate descent on a column-major copy of X.

A *coordinate* is one column's coefficient for one score. Arrays over the rows have a line for each
score, padded with zeros to whole vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from . import links
from .coefficients import soft_threshold
from .runtime.compilation import inlined
from .runtime.memory import add_to, at, load, release, scratch, store
from .runtime.parallel import next_part, work
from .runtime.simd import lanes, magnitude, splat, total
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
def _dot(first: Any, line: int, second: Any, k: int) -> float:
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
def _sparse_dot(values: Any, rows: Any, start: int, stop: int, lines: Any, k: int) -> float:
    a = b = c = d = values.dtype.type(0)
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
        for c in range(part, len(job.out), job.n_parts):
            k, line, start, stop = at(X.scores, c), at(X.lines, c), at(X.starts, c), at(X.stops, c)
            if line >= 0:
                store(job.out, c, _dot(X.dense, line, job.residuals, k))
            else:
                store(job.out, c, _sparse_dot(X.values, X.rows, start, stop, job.residuals, k))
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
        for place in range(part, len(job.chosen), job.n_parts):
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
        for place in range(part, len(job.chosen), job.n_parts):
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


class Quadratic(NamedTuple):
    """A model about `start`, with the Hessian A'A - B'B + diag(`added`), and the penalty's kinks.

    A is `X` times `sizes`. For softmax, B sums each row of A over the scores, times the roots of
    their probabilities. The intercepts are eliminated, which takes away `means` @ `means`.T.
    """

    X: Coordinates
    sizes: np.ndarray
    root_probabilities: np.ndarray
    means: np.ndarray
    added: np.ndarray
    diagonal: np.ndarray
    start: np.ndarray
    gradient: np.ndarray
    l1: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


N_SWEEPS, STREAK, VALUE, FIRST_GAIN, SOLVED = range(5)  # places in `Sweep.progress`
LATEST, PREVIOUS, TRIAL = range(3)  # in `Sweep.points` and `Sweep.images`
MEMORY, PERIOD = 10, 5  # sweeps: that Anderson's method combines, and from one try to the next


class Sweep(NamedTuple):
    """Cyclic coordinate descent, which another launch can resume.

    Momentum, restarted when the value rises, crosses flat valleys. Anderson extrapolation (Bertrand
    and Massias, 2021) removes the few slow modes that nearly equal columns leave.
    """

    model: Quadratic
    order: np.ndarray  # the coordinates that may move
    points: np.ndarray  # each ends in its step's products with `means`
    images: np.ndarray  # of the points' steps: the lines of A's, and then B's
    ends: np.ndarray  # the points after the last sweeps
    moves: np.ndarray  # what those sweeps changed, in the diagonal's norm, padded
    progress: np.ndarray
    reduction: float  # stop once a sweep gains this share of what the first did
    n_sweeps: int  # or after so many in all


@inlined
def _slope(model: Quadratic, c: int, image: Any) -> Any:
    """What the step so far has added to a coordinate's gradient, in the units of `X`."""
    X, roots = model.X, model.root_probabilities
    k, line, last = at(X.scores, c), at(X.lines, c), len(roots)
    if not last and line >= 0:
        return _dot(X.dense, line, image, k)
    if not last:
        return _sparse_dot(X.values, X.rows, at(X.starts, c), at(X.stops, c), image, k)
    if line >= 0:
        slopes = splat(0, image)
        for i in range(0, image.shape[1], lanes(image)):
            centred = load(image, (k, i)) - load(roots, (k, i)) * load(image, (last, i))
            slopes += load(X.dense, (line, i)) * centred
        return total(slopes)
    slope = np.float32(0)
    for entry in range(at(X.starts, c), at(X.stops, c)):
        i = at(X.rows, entry)
        slope += at(X.values, entry) * (
            at(image, (k, i)) - at(roots, (k, i)) * at(image, (last, i))
        )
    return slope


@inlined
def _set(job: Sweep, which: int, c: int, new: float) -> None:
    model, image, step = job.model, job.images[which], new - at(job.points, (which, c))
    store(job.points, (which, c), new)
    for k in range(model.means.shape[1]):
        add_to(job.points, (which, len(model.means) + k), step * at(model.means, (c, k)))
    X, roots, change = model.X, model.root_probabilities, np.float32(step * at(model.sizes, c))
    k, line, last = at(X.scores, c), at(X.lines, c), len(roots)
    if line >= 0:
        for i in range(0, image.shape[1], lanes(image)):
            changes = change * load(X.dense, (line, i))
            add_to(image, (k, i), changes)
            if last:
                add_to(image, (last, i), changes * load(roots, (k, i)))
        return
    for entry in range(at(X.starts, c), at(X.stops, c)):
        i, term = at(X.rows, entry), change * at(X.values, entry)
        add_to(image, (k, i), term)
        if last:
            add_to(image, (last, i), term * at(roots, (k, i)))


@inlined
def _value(job: Sweep, which: int) -> float:
    model, image, value = job.model, job.images[which], 0.0
    for k in range(len(model.means), job.points.shape[1]):
        value -= at(job.points, (which, k)) ** 2 / 2
    for place in range(len(job.order)):
        c = at(job.order, place)
        w, start = at(job.points, (which, c)), at(model.start, c)
        value += (at(model.gradient, c) + at(model.added, c) * (w - start) / 2) * (w - start)
        value += at(model.l1, c) * (abs(w) - abs(start))
    for k in range(len(image)):
        value += _dot(image, k, image, k) * (0.5 if k < max(len(image) - 1, 1) else -0.5)
    return value


@inlined
def _copy(job: Sweep, source: int, target: int, momentum: float) -> None:
    """And move the source on, by `momentum` times its lead over the target."""
    points, images = job.points, job.images
    for c in range(points.shape[1]):
        w = at(points, (source, c))
        store(points, (source, c), w + momentum * (w - at(points, (target, c))))
        store(points, (target, c), w)
    for k in range(images.shape[1]):
        for i in range(0, images.shape[2], lanes(images)):
            image = load(images, (source, k, i))
            store(images, (source, k, i), image + momentum * (image - load(images, (target, k, i))))
            store(images, (target, k, i), image)


@inlined
def _mixture(moves: Any, count: int, system: Any) -> float:
    """Put in the last column the weights of the shortest mixture of the moves. Return their sum."""
    for i in range(count):
        for j in range(i + 1):
            product = _dot(moves, i, moves, j) * (1 + 1e-10 * (i == j))
            store(system, (i, j), product)
            store(system, (j, i), product)
        store(system, (i, count), 1)
    for i in range(count):  # Gauss-Jordan elimination
        for j in range(count):
            factor = (i != j) * at(system, (j, i)) / at(system, (i, i))
            for k in range(i + 1, count + 1):
                store(system, (j, k), at(system, (j, k)) - factor * at(system, (i, k)))
    weight = 0.0
    for i in range(count):
        store(system, (i, count), at(system, (i, count)) / at(system, (i, i)))
        weight += at(system, (i, count))
    return weight


@inlined
def _try_anderson(job: Sweep, count: int) -> None:
    """Set the trial point, on the latest one's face."""
    model, system = job.model, scratch(job.moves, MEMORY, MEMORY + 1)
    weight = _mixture(job.moves, count, system)
    for place in range(len(job.order)):
        c = at(job.order, place)
        new = old = at(job.points, (TRIAL, c))
        lower, upper = at(model.lower, c), at(model.upper, c)
        if at(model.l1, c) > 0:
            lower, upper = (
                max(lower, 0.0) if old >= 0 else lower,
                min(upper, 0.0) if old <= 0 else upper,
            )
        if lower < old < upper and abs(weight) < math.inf:
            for i in range(count):
                new += at(system, (i, count)) / weight * (at(job.ends, (i, place)) - old)
            new = min(max(new, lower), upper)
            _set(job, TRIAL, c, new)
    release((system,))


@inlined
def _sweep_once(job: Sweep, slot: int) -> float:
    model, image, gain = job.model, job.images[LATEST], 0.0
    for place in range(len(job.order)):
        c = at(job.order, place)
        old, size, length = (
            at(job.points, (LATEST, c)),
            at(model.sizes, c),
            1 / at(model.diagonal, c),
        )
        slope = at(model.gradient, c) + at(model.added, c) * (old - at(model.start, c))
        for k in range(model.means.shape[1]):
            slope -= at(model.means, (c, k)) * at(job.points, (LATEST, len(model.means) + k))
        slope += size * _slope(model, c, image)
        new = soft_threshold(old - length * slope, length * at(model.l1, c))
        new = min(max(new, at(model.lower, c)), at(model.upper, c))
        if new != old:
            _set(job, LATEST, c, new)
        move = (new - old) * math.sqrt(at(model.diagonal, c))
        store(job.ends, (slot, place), new)
        store(job.moves, (slot, place), move)
        gain += move * move
    return gain


@work.register(Sweep)
def sweep(job: Sweep, queue: Any) -> None:
    progress = job.progress
    for count in range(np.int64(at(progress, N_SWEEPS)), job.n_sweeps):
        streak = at(progress, STREAK)
        _copy(job, LATEST, PREVIOUS, max(streak - 1, 0.0) / (streak + 2))
        gain = _sweep_once(job, count % MEMORY)
        store(progress, N_SWEEPS, count + 1)
        if count == 0:
            store(progress, FIRST_GAIN, gain)
        if not gain > job.reduction * at(progress, FIRST_GAIN):
            store(progress, SOLVED, 1)
            break
        value = _value(job, LATEST)
        streak = streak + 1 if value <= at(progress, VALUE) else 0.0
        if (count + 1) % PERIOD == 0:
            _copy(job, LATEST, TRIAL, 0.0)
            _try_anderson(job, min(count + 1, MEMORY))
            tried = _value(job, TRIAL)
            # It restarts the momentum, so it must gain more than that has been gaining.
            if value - tried > max(at(progress, VALUE) - value, 0.0) * max(streak - PERIOD, 0.0):
                _copy(job, TRIAL, LATEST, 0.0)
                value, streak = tried, 1.0
        store(progress, STREAK, streak)
        store(progress, VALUE, value)
