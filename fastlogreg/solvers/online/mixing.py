"""Notice a stream whose classes do not come mixed, which only bell-shaped columns make up for."""

import math
from typing import NamedTuple

import numpy as np

SHORTEST_STRETCH = 256  # rows
STRETCH_SHARE = 1 / 8  # of the rows so far, so that short cycles average out
CHANCE = 20.0  # nats for each class that short stretches may show, beside the limit
LIMIT = 0.1  # of the labels' entropy, that the order of the rows may explain


class Mixing(NamedTuple):
    """Counts of classes. The rows are cut into stretches, of which the last is still open."""

    totals: np.ndarray
    last: np.ndarray
    within: float  # the entropy of the labels in each closed stretch, summed

    @classmethod
    def empty(cls, n_classes: int) -> Mixing:
        return cls(np.zeros(n_classes), np.zeros(n_classes), 0.0)

    def added(self, counts: np.ndarray) -> Mixing:
        totals, last, within = self
        if last.sum() >= max(SHORTEST_STRETCH, STRETCH_SHARE * totals.sum()):
            last, within = 0 * last, within + _entropy(last.tolist())
        return Mixing(totals + counts, last + counts, float(within))

    def is_poor(self) -> bool:
        totals, last = self.totals.tolist(), self.last.tolist()
        whole = _entropy(totals)
        return whole - self.within - _entropy(last) > LIMIT * whole + CHANCE * len(last)


def _entropy(counts: list[float]) -> float:
    total = sum(counts)
    return sum(count * math.log(total / count) for count in counts if count)
