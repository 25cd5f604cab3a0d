"""What rows have beside X: their classes, weights and offsets.

A kind of target is a named tuple with the methods of `ClassCodes` and its own `stage_targets`.
"""

from typing import Any, NamedTuple

import numpy as np

from .runtime.compilation import generic, inlined
from .runtime.memory import add_to, at, load, load_up_to, store
from .runtime.simd import lanes, splat
from .tiles import Tile

Places = np.ndarray | slice


class ClassCodes(NamedTuple):
    """One class for each row. An array that is not needed is empty."""

    labels: np.ndarray
    weights: np.ndarray
    class_weights: np.ndarray
    weight_scale: float  # brings weights near 1, which float32 can hold
    offsets: np.ndarray  # (rows, scores)

    def shares(self, rows: Places, n_classes: int) -> np.ndarray:
        """Each row's observed distribution over the classes."""
        return self.labels[rows, None] == np.arange(n_classes)

    def chief_classes(self, rows: Places) -> np.ndarray:
        """The class that each row has most of."""
        return self.labels[rows]

    def totals(self, weights: np.ndarray, n_classes: int) -> np.ndarray:
        """Of each class, before class weights, under these weights for all rows."""
        return np.bincount(self.labels, weights, n_classes)

    def sample_weights(self, rows: Places) -> np.ndarray:
        """As the user gave them."""
        return self.weights[rows] if self.weights.size else np.ones(len(self.labels[rows]))

    def class_factors(self, rows: Places) -> np.ndarray:
        """What turns `sample_weights` into the weights of a pass."""
        labels = self.labels[rows]
        by_class = self.class_weights[labels] if self.class_weights.size else np.ones(len(labels))
        return self.weight_scale * by_class


class ClassCounts(NamedTuple):
    """A count of each class for each row. It stands for that many rows, which share their X."""

    labels: np.ndarray  # (rows, classes)
    weights: np.ndarray
    class_weights: np.ndarray
    weight_scale: float
    offsets: np.ndarray

    def _weighted(self, rows: Places) -> np.ndarray:
        counts = self.labels[rows].astype(np.float64, copy=False)
        return counts * self.class_weights if self.class_weights.size else counts

    def shares(self, rows: Places, n_classes: int) -> np.ndarray:
        sizes = row_sums(counts := self._weighted(rows))
        return counts / np.where(sizes > 0, sizes, 1)[:, None]

    def chief_classes(self, rows: Places) -> np.ndarray:
        return self._weighted(rows).argmax(axis=1)

    def totals(self, weights: np.ndarray, n_classes: int) -> np.ndarray:
        return weights @ self.labels

    def sample_weights(self, rows: Places) -> np.ndarray:
        """A row without counts has none."""
        counted = np.sign(row_sums(self.labels[rows]))
        return counted * self.weights[rows] if self.weights.size else counted

    def class_factors(self, rows: Places) -> np.ndarray:
        return self.weight_scale * row_sums(self._weighted(rows))


def row_sums(counts: np.ndarray) -> np.ndarray:
    return counts @ np.ones(counts.shape[1])  # `sum` is slow along short rows


Targets = ClassCodes | ClassCounts


@generic
def stage_targets(targets: Any, row: int, count: int, tile: Tile, place: int) -> None:
    """Put the labels and weights of `count` rows at `place` in the tile, and add their offsets."""


@stage_targets.register(ClassCodes)
def stage_class_codes(targets: ClassCodes, row: int, count: int, tile: Tile, place: int) -> None:
    weights, step = tile.weights, lanes(tile.weights)
    if targets.labels.size:
        for i in range(0, count, step):
            store(
                tile.labels, (0, place + i), load_up_to(targets.labels, row + i, count - i, weights)
            )
            store(weights, (0, place + i), splat(targets.weight_scale, weights))
    if targets.weights.size:
        for i in range(0, count, lanes(targets.weights)):
            given = load_up_to(targets.weights, row + i, count - i, targets.weights)
            store(weights, (0, place + i), given * targets.weight_scale)
    if targets.class_weights.size:
        for i in range(count):
            factor = at(targets.class_weights, at(targets.labels, row + i))
            store(weights, (0, place + i), at(weights, (0, place + i)) * factor)
    _add_offsets(targets, row, count, tile, place)


@stage_targets.register(ClassCounts)
def stage_class_counts(targets: ClassCounts, row: int, count: int, tile: Tile, place: int) -> None:
    """The weighted counts wait in the tile's curvatures, and their sums are its weights."""
    counts, given, lines, weights = targets.labels, targets.weights, tile.curvatures, tile.weights
    for i in range(0, count, lanes(weights)):
        store(weights, (0, place + i), splat(0, weights))
    for k in range(counts.shape[1]):
        line = min(k, len(lines) - 1)  # a pass for the columns' squares has room for few classes
        factor = at(targets.class_weights, k) if targets.class_weights.size else 1.0
        factor *= targets.weight_scale
        for i in range(count):
            scale = factor * at(given, row + i) if given.size else factor
            store(lines, (line, place + i), scale * at(counts, (row + i, k)))
        for i in range(0, count, lanes(weights)):
            add_to(weights, (0, place + i), load(lines, (line, place + i)))
    _add_offsets(targets, row, count, tile, place)


@inlined
def _add_offsets(targets: Any, row: int, count: int, tile: Tile, place: int) -> None:
    for k in range(targets.offsets.shape[1]):
        for i in range(count):
            add_to(tile.margins, (k, place + i), at(targets.offsets, (row + i, k)))
