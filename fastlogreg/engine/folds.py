"""The folds of cross-validation, as weights over one matrix."""

from typing import Any

import numpy as np

from ..read.counts import strata
from ..sources.block import Block

RUN = 256  # rows that are skipped together if none of them has any weight


def checked_rows(indices: Any, n_rows: int) -> np.ndarray:
    """What a splitter gave, as row numbers that a kernel can trust."""
    indices = np.asarray(indices)
    if indices.dtype == bool and indices.shape == (n_rows,):
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise ValueError("cv gave a fold with no training rows or no test rows.")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise ValueError(
            "cv must give pairs of row numbers, or of masks with a value for each row."
        )
    least = int(indices.min())
    if least < -n_rows or int(indices.max()) >= n_rows:
        raise ValueError(f"cv gave a row number that is out of range for {n_rows} rows.")
    indices = np.ascontiguousarray(indices, np.int64)
    return indices % n_rows if least < 0 else indices


def strata_of(block: Block, n_folds: int) -> np.ndarray:
    """A class for each row, by which folds are stratified."""
    labels = block.targets.labels
    if not block.has_counts:
        return labels
    found = strata(labels, block.targets.totals(np.ones(len(labels)), labels.shape[1]))
    sizes = np.bincount(found)
    return np.where(sizes[found] < n_folds, sizes.argmax(), found)  # a splitter would warn of few


def fold_of(block: Block, rows: np.ndarray) -> Block:
    """The block with each row counted as often as `rows` names it. Class weights stay the same."""
    labels, given, by_class, row_scale, offsets = block.targets
    weights = np.zeros(block.n_rows)
    np.add.at(weights, rows, 1.0)
    if given.size:
        weights *= given
    totals = block.targets.totals(weights, len(block.class_totals))
    class_weights = by_class * (row_scale / block.weight_scale) if by_class.size else None
    if not (totals if class_weights is None else totals * class_weights).any():
        raise ValueError("cv gave a fold whose training rows all have a weight of zero.")
    fold = type(block)(
        block.matrix,
        labels,
        totals,
        weights=weights,
        class_weights=class_weights,
        offsets=offsets if offsets.size else None,
        n_threads=block.n_threads,
    )
    starts = np.arange(0, block.n_rows, RUN)
    used = starts[np.add.reduceat(weights, starts) > 0]
    if len(used) > 0.95 * len(starts):
        return fold
    return fold.in_runs(used, RUN, RUN * (len(used) - 1) + min(RUN, block.n_rows - int(used[-1])))
