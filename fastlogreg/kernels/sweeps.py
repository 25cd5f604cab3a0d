"""Coordinate descent on a quadratic whose Hessian is given by weighed columns of X."""

import math
from typing import Any, NamedTuple

import numpy as np

from .coefficients import soft_threshold
from .columns import Coordinates, dot, sparse_dot
from .runtime.compilation import inlined
from .runtime.memory import add_to, at, load, release, scratch, store
from .runtime.parallel import work
from .runtime.simd import lanes, splat, total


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
        return dot(X.dense, line, image, k)
    if not last:
        return sparse_dot(X.values, X.rows, at(X.starts, c), at(X.stops, c), image, k)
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
        value += dot(image, k, image, k) * (0.5 if k < max(len(image) - 1, 1) else -0.5)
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
            product = dot(moves, i, moves, j) * (1 + 1e-10 * (i == j))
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
