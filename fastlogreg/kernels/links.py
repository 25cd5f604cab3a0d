"""The loss and its derivatives as functions of a tile's margins, for two classes and for many."""

from typing import Any, NamedTuple

import numpy as np

from .elementary import exp_minus, exp_minus_flushed, log1p
from .runtime.compilation import generic, inlined
from .runtime.memory import load, store
from .runtime.simd import lanes, magnitude, splat, total, where
from .tiles import Tile


class Sigmoid(NamedTuple):
    n_scores: int = 1


class Softmax(NamedTuple):
    n_scores: int


class CountedSigmoid(NamedTuple):
    """For rows that have a count of each class, which `stage_targets` puts in the curvatures."""

    n_scores: int = 1


class CountedSoftmax(NamedTuple):
    n_scores: int


def link_for(n_scores: int, counted: bool = False) -> Any:
    if counted:
        return CountedSigmoid() if n_scores == 1 else CountedSoftmax(n_scores)
    return Sigmoid() if n_scores == 1 else Softmax(n_scores)


@generic
def differentiate(link: Any, tile: Tile, count: int) -> float:
    """Fill the tile's weighted residuals and curvatures from its margins. Return its loss."""
    raise NotImplementedError


@generic
def apply_curvature(link: Any, tile: Tile, count: int, falls: Any) -> None:
    """Multiply the tile's residuals by each row's Hessian, after `differentiate`.

    That is a change in probabilities. The lanes of `falls[0]` rise to the largest share by which
    it lowers any, and those of `falls[1]` count probabilities that have underflowed, too.
    """


@generic
def weigh_pair(link: Any, tile: Tile, count: int, first: int, second: int) -> None:
    """Set `pair_weights` to each row's curvature between two classes, after `differentiate`."""


@generic
def fill_probabilities(link: Any, tile: Tile, count: int, logarithms: bool) -> None:
    """Put each class's probabilities, or their logarithms, in its line of the tile's residuals."""


@inlined
def sigmoid_of(z: Any, e: Any) -> Any:
    """The sigmoid of z, given e = exp(-|z|)."""
    return where(z > 0.0, 1.0, e) / (1.0 + e)


@inlined
def softplus_of(z: Any, e: Any) -> Any:
    """log(1 + exp(z)), given e = exp(-|z|). It is the loss of a margin z against the label."""
    return where(z > 0.0, z, 0.0) + log1p(e)


@differentiate.register(Sigmoid)
def differentiate_sigmoid(link: Sigmoid, tile: Tile, count: int) -> float:
    loss = splat(0, tile.margins)
    for i in range(0, count, lanes(loss)):
        # Working against the label keeps tiny residuals exact, where p - 1 would round to zero.
        sign, weight = 1.0 - 2.0 * load(tile.labels, (0, i)), load(tile.weights, (0, i))
        against = sign * load(tile.margins, (0, i))
        e = exp_minus_flushed(magnitude(against))
        likelier = 1.0 / (1.0 + e)
        loss += weight * softplus_of(against, e)
        store(tile.residuals, (0, i), weight * sign * likelier * where(against > 0.0, 1.0, e))
        store(tile.curvatures, (0, i), weight * e * likelier * likelier)
    return total(loss)


@inlined
def _count(tile: Tile, k: int, i: int, weight: Any) -> Any:
    """Past the last row, the weight is zero and the count is left from an earlier tile."""
    return where(weight > 0.0, load(tile.curvatures, (k, i)), 0.0)


@differentiate.register(CountedSigmoid)
def differentiate_counted_sigmoid(link: CountedSigmoid, tile: Tile, count: int) -> float:
    loss = splat(0, tile.margins)
    for i in range(0, count, lanes(loss)):
        z, weight = load(tile.margins, (0, i)), load(tile.weights, (0, i))
        failures, successes = _count(tile, 0, i, weight), _count(tile, 1, i, weight)
        e = exp_minus_flushed(magnitude(z))
        likelier = 1.0 / (1.0 + e)
        loss += weight * log1p(e) + where(z > 0.0, failures, successes) * magnitude(z)
        excess = where(z > 0.0, failures - successes * e, failures * e - successes)
        store(tile.residuals, (0, i), excess * likelier)
        store(tile.curvatures, (0, i), weight * e * likelier * likelier)
    return total(loss)


@inlined
def _note_fall(fall: Any, size: Any, falls: Any, line: int) -> None:
    """Raise a line of `falls` in the lanes where `size` is positive."""
    fall, before = where(size > 0.0, fall, 0.0), load(falls, (line, 0))
    store(falls, (line, 0), where(fall > before, fall, before))


@apply_curvature.register(Sigmoid)
@apply_curvature.register(CountedSigmoid)
def apply_sigmoid_curvature(link: Sigmoid, tile: Tile, count: int, falls: Any) -> None:
    for i in range(0, count, lanes(tile.margins)):
        change, curvature = load(tile.residuals, (0, i)), load(tile.curvatures, (0, i))
        store(tile.residuals, (0, i), change * curvature)
        _note_fall(magnitude(change), curvature, falls, 0)
        _note_fall(magnitude(change), load(tile.weights, (0, i)), falls, 1)


@weigh_pair.register(Sigmoid)
@weigh_pair.register(CountedSigmoid)
def weigh_sigmoid_pair(link: Sigmoid, tile: Tile, count: int, first: int, second: int) -> None:
    for i in range(0, count, lanes(tile.margins)):
        store(tile.pair_weights, (0, i), load(tile.curvatures, (0, i)))


@fill_probabilities.register(Sigmoid)
def fill_sigmoid_probabilities(link: Sigmoid, tile: Tile, count: int, logarithms: bool) -> None:
    for i in range(0, count, lanes(tile.margins)):
        z = load(tile.margins, (0, i))
        e = exp_minus(magnitude(z))
        if logarithms:
            store(tile.residuals, (0, i), 0.0 - softplus_of(z, e))
            store(tile.residuals, (1, i), 0.0 - softplus_of(0.0 - z, e))
        else:
            store(tile.residuals, (0, i), sigmoid_of(0.0 - z, e))
            store(tile.residuals, (1, i), sigmoid_of(z, e))


@inlined
def _largest(margins: Any, n_scores: int, i: int) -> Any:
    largest = splat(-np.inf, margins)
    for k in range(n_scores):
        z = load(margins, (k, i))
        largest = where(z > largest, z, largest)
    return largest


@differentiate.register(Softmax)
def differentiate_softmax(link: Softmax, tile: Tile, count: int) -> float:
    """Also turns the tile's margins into probabilities, from which the Hessian is made."""
    margins = tile.margins
    loss = splat(0, margins)
    for i in range(0, count, lanes(margins)):
        label, weight = load(tile.labels, (0, i)), load(tile.weights, (0, i))
        largest = _largest(margins, link.n_scores, i)
        behind = own = others = splat(0, margins)
        for k in range(link.n_scores):
            below = largest - load(margins, (k, i))
            e = exp_minus_flushed(below)
            store(margins, (k, i), e)
            behind, own = where(label == k, below, behind), where(label == k, e, own)
            others += where(label == k, 0.0, e)
        loss += weight * (behind + log1p(others + (own - 1.0)))
        share = 1.0 / (own + others)
        for k in range(link.n_scores):
            p = load(margins, (k, i)) * share
            rest = where(label == k, others * share, 1.0 - p)
            store(margins, (k, i), p)
            store(tile.residuals, (k, i), weight * where(label == k, 0.0 - rest, p))
            store(tile.curvatures, (k, i), weight * p * rest)
    return total(loss)


@differentiate.register(CountedSoftmax)
def differentiate_counted_softmax(link: CountedSoftmax, tile: Tile, count: int) -> float:
    """As `differentiate_softmax`, with the likeliest class in the label's place."""
    margins = tile.margins
    loss = splat(0, margins)
    for i in range(0, count, lanes(margins)):
        weight, largest = load(tile.weights, (0, i)), _largest(margins, link.n_scores, i)
        label = behind = others = missed = splat(0, margins)
        for k in range(link.n_scores):
            label = where(load(margins, (k, i)) == largest, k, label)
        for k in range(link.n_scores):
            below, counted = largest - load(margins, (k, i)), _count(tile, k, i, weight)
            e = exp_minus_flushed(below)
            store(margins, (k, i), e)
            behind += counted * below
            others += where(label == k, 0.0, e)
            missed += where(label == k, 0.0, counted)
        loss += behind + weight * log1p(others)
        share = 1.0 / (1.0 + others)
        for k in range(link.n_scores):
            p = load(margins, (k, i)) * share
            rest = where(label == k, others * share, 1.0 - p)
            excess = weight * p - _count(tile, k, i, weight)
            store(margins, (k, i), p)
            store(tile.residuals, (k, i), where(label == k, missed - weight * rest, excess))
            store(tile.curvatures, (k, i), weight * p * rest)
        store(tile.labels, (0, i), label)
    return total(loss)


@apply_curvature.register(Softmax)
@apply_curvature.register(CountedSoftmax)
def apply_softmax_curvature(link: Softmax, tile: Tile, count: int, falls: Any) -> None:
    for i in range(0, count, lanes(tile.margins)):
        weight, label = load(tile.weights, (0, i)), load(tile.labels, (0, i))
        # Changes are taken against the row's own class, or they would cancel where it is certain.
        own = mean = splat(0, tile.margins)
        for k in range(link.n_scores):
            own = where(label == k, load(tile.residuals, (k, i)), own)
        for k in range(link.n_scores):
            mean += load(tile.margins, (k, i)) * (load(tile.residuals, (k, i)) - own)
        for k in range(link.n_scores):
            change = (load(tile.residuals, (k, i)) - own) - mean
            share = weight * load(tile.margins, (k, i))
            store(tile.residuals, (k, i), share * change)
            _note_fall(0.0 - change, share, falls, 0)
            _note_fall(0.0 - change, weight, falls, 1)


@weigh_pair.register(Softmax)
@weigh_pair.register(CountedSoftmax)
def weigh_softmax_pair(link: Softmax, tile: Tile, count: int, first: int, second: int) -> None:
    for i in range(0, count, lanes(tile.margins)):
        both = load(tile.margins, (first, i)) * load(tile.margins, (second, i))
        store(tile.pair_weights, (0, i), load(tile.weights, (0, i)) * both)


@fill_probabilities.register(Softmax)
def fill_softmax_probabilities(link: Softmax, tile: Tile, count: int, logarithms: bool) -> None:
    margins, out = tile.margins, tile.residuals
    for i in range(0, count, lanes(margins)):
        largest = _largest(margins, link.n_scores, i)
        # The sum less its leading 1, so that a log-probability near zero keeps its digits.
        smaller, ties = splat(0, margins), splat(-1, margins)
        for k in range(link.n_scores):
            below = largest - load(margins, (k, i))
            e = exp_minus(below)
            store(out, (k, i), below if logarithms else e)
            smaller += where(below == 0.0, 0.0, e)
            ties += where(below == 0.0, e, 0.0)
        rest = smaller + ties
        log_sum, share = log1p(rest), 1.0 / (1.0 + rest)
        for k in range(link.n_scores):
            kept = load(out, (k, i))
            store(out, (k, i), (0.0 - kept) - log_sum if logarithms else kept * share)


@inlined
def line_total(lines: Any, line: int, count: int) -> float:
    result = splat(0, lines)
    for i in range(0, count, lanes(lines)):
        result += load(lines, (line, i))
    return total(result)
