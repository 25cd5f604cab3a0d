"""Columns too many for moments: each keeps one number for its curvature, in each score."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ... import costs
from ...kernels import online
from ...kernels.coefficients import soft_threshold
from ...kernels.runtime.parallel import launches, read_only, run
from .batch import Batch
from .columns import Entries

ENTRY_COST = 20
_NOTHING = np.empty((0, 0))


class Tail(NamedTuple):
    """Arrays of shape (columns, scores), which are changed in place."""

    slopes: np.ndarray
    curvatures: np.ndarray
    subgradients: np.ndarray  # of L1, or empty


class Strengths(NamedTuple):
    """Of the penalty that goes with summed losses."""

    l1: float
    l2: float
    factors: np.ndarray | None  # for each column of `coef_`

    def at(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors = np.ones(len(columns)) if self.factors is None else self.factors[columns]
        return self.l1 * factors[:, None], self.l2 * factors[:, None]


@dataclass
class _Process:
    n_values: int = 0  # stepped through so far; the first few do not repay compiling


_process = _Process()


def take_steps(
    tail: Tail,
    intercepts: np.ndarray | None,
    entries: Entries,
    batch: Batch,
    strengths: Strengths,
    order: np.ndarray,
) -> None:
    """`intercepts` have their curvatures in a second row. Of `batch`, X is not used."""
    n_scores = tail.slopes.shape[1]
    n_values = (len(entries.values) + len(order)) * n_scores
    _process.n_values += n_values
    is_compiled = _process.n_values > costs.SMALL_DATA
    values, columns, starts = (read_only(np.ascontiguousarray(part)) for part in entries)
    job = online.Steps(
        values,
        columns,
        starts,
        order,
        batch.labels.astype(np.intp, copy=False),
        batch.weights,
        read_only(_NOTHING if batch.offsets is None else np.ascontiguousarray(batch.offsets)),
        *strengths[:2],
        read_only(np.empty(0) if strengths.factors is None else strengths.factors),
        *tail,
        _NOTHING if intercepts is None else intercepts,
        np.empty((4, n_scores)),
        (0,) if n_scores == 1 else np.empty(n_scores),
        is_compiled,
    )
    if not is_compiled:
        return online.take_steps(job, None)
    for begin, end in launches(len(order), ENTRY_COST * n_values):
        run(job._replace(order=order[begin:end]))


def fade(tail: Tail, strengths: Strengths, factor: float) -> None:
    """Scale the loss of past rows, and move each slope to where the penalty then holds it."""
    used = np.flatnonzero(tail.curvatures.any(axis=1))
    (l1, l2), curvatures = strengths.at(used), tail.curvatures[used] + 1e-300
    pull = (curvatures + l2) * tail.slopes[used]
    if tail.subgradients.size:
        pull += tail.subgradients[used]
        tail.subgradients[used] = np.clip(factor * pull, -l1, l1)
    slopes = soft_threshold(factor * pull, l1) / (factor * curvatures + l2 + 1e-300)
    if slopes.shape[1] > 1 and not strengths.l1:
        slopes -= slopes.mean(axis=1, keepdims=True)
    tail.slopes[used], tail.curvatures[used] = slopes, factor * tail.curvatures[used]
