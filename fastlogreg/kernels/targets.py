"""What rows have beside X: their classes, weights and offsets.

A kind of target is a named tuple with the methods of `ClassCodes` and its own `stage_targets`.
"""

from typing import Any, NamedTuple

import numpy as np

from .runtime.compilation import generic
from .runtime.memory import add_to, at, load_up_to, store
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

    def sample_weights(self, rows: Places) -> np.ndarray:
        """As the user gave them."""
        return self.weights[rows] if self.weights.size else np.ones(len(self.labels[rows]))

    def class_factors(self, rows: Places) -> np.ndarray:
        """What turns `sample_weights` into the weights of a pass."""
        labels = self.labels[rows]
        by_class = self.class_weights[labels] if self.class_weights.size else np.ones(len(labels))
        return self.weight_scale * by_class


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
    for k in range(targets.offsets.shape[1]):
        for i in range(count):
            add_to(tile.margins, (k, place + i), at(targets.offsets, (row + i, k)))
