"""Textbook SGD on small data, in one plain loop that compiles in a fraction of `epoch`'s time."""

import math
from typing import Any, NamedTuple

import numpy as np

from .coefficients import soft_threshold
from .runtime.memory import add_to, at, store
from .runtime.parallel import work


class SmallEpoch(NamedTuple):
    """The rows are a CSR matrix in their order of use, each with a leading 1."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    weights: np.ndarray
    observed: np.ndarray  # (rows, scores): each class's part of the weight
    margins: np.ndarray  # (rows, scores): the offsets, which are overwritten
    coefficients: np.ndarray  # updated in place
    gradient: np.ndarray  # zeros
    updates: np.ndarray  # for each row of coefficients: its factor, its threshold and its rate
    batch_size: int


@work.register(SmallEpoch)
def take_steps(job: SmallEpoch, queue: Any) -> None:
    data, indices, indptr, weights, observed, margins, w, gradient, updates, batch_size = job
    n_rows, n_scores = margins.shape
    for start in range(0, n_rows, batch_size):
        stop = min(start + batch_size, n_rows)
        for i in range(start, stop):
            largest = 0.0 if n_scores == 1 else -math.inf  # of two classes, one has a margin of 0
            for k in range(n_scores):
                margin = at(margins, (i, k))
                for entry in range(at(indptr, i), at(indptr, i + 1)):
                    margin += at(data, entry) * at(w, (at(indices, entry), k))
                store(margins, (i, k), margin)
                largest = margin if margin > largest else largest
            total = math.exp(-largest) if n_scores == 1 else 0.0
            for k in range(n_scores):
                store(margins, (i, k), math.exp(at(margins, (i, k)) - largest))
                total += at(margins, (i, k))
            for k in range(n_scores):
                residual = at(weights, i) * at(margins, (i, k)) / total - at(observed, (i, k))
                for entry in range(at(indptr, i), at(indptr, i + 1)):
                    add_to(gradient, (at(indices, entry), k), residual * at(data, entry))
        for j in range(len(w)):
            rate = at(updates, (j, 2)) / (stop - start)
            for k in range(n_scores):
                value = at(updates, (j, 0)) * at(w, (j, k)) - rate * at(gradient, (j, k))
                store(w, (j, k), soft_threshold(value, at(updates, (j, 1))))
                store(gradient, (j, k), 0.0)
