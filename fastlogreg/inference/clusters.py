"""Clusters of rows: their codes, and the terms that rest on too few of them.

The fit makes each term's gradients sum to zero. Where a term rests on one cluster, that cluster's
own gradient is zero, and a sandwich sees none of its noise. This is measured exactly: were the
model right, a cluster with the Hessian H would hide C H C H C of the covariance C.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..objective.function import Objective
from ..read.labels import keeping_missing
from ..sources import rows
from ..sources.block import Block
from .covariance import class_weights, outer_rows, probabilities

# Clusters of less leverage together hide less than this share of any variance, and are passed
# over. Leverages sum to the number of coefficients, so few clusters are left.
SMALL_LEVERAGE = 0.05


def cluster_codes(clusters: Any, n_rows: int) -> np.ndarray:
    values = keeping_missing(clusters)
    if values.shape != (n_rows,):
        raise ValueError(f"clusters has shape {values.shape}, expected {(n_rows,)}.")
    try:
        names, codes = np.unique(values, return_inverse=True)
        missing = bool((names != names).any())
    except TypeError:
        missing = True
    if missing:
        raise ValueError("clusters has missing values, or mixes text and numbers.")
    return codes


def count_clusters(objective: Objective, codes: np.ndarray) -> int:
    """Those that have any weight."""

    def count(block: Block) -> int:
        return int(np.count_nonzero(np.bincount(codes, rows.sample_weights(block))))

    n_clusters = objective.source.reduce(count, operator.add)
    if n_clusters < 2:
        raise ValueError("Clustered errors need at least 2 clusters.")
    return n_clusters


def _hessian_factors(
    block: Block, coefficients: np.ndarray, centre: np.ndarray
) -> Iterator[tuple[slice, Any]]:
    """Pieces F of the block's rows, such that the F.T @ F sum to its Hessian."""
    p = probabilities(block, coefficients, centre)
    roots = np.sqrt(p * (rows.sample_weights(block) * class_weights(block))[:, None])
    first = np.sqrt(np.maximum(1 - p.sum(axis=1, keepdims=True), 0))
    # These are the columns of a square root of diag(p) - p p'.
    for k, unit in enumerate(np.eye(p.shape[1])):
        yield from outer_rows(block, centre, roots[:, [k]] * (unit - p / (1 + first)))


def hidden_variances(
    objective: Objective,
    coefficients: np.ndarray,
    codes: np.ndarray,
    inverse: np.ndarray,
    with_terms: np.ndarray,
) -> np.ndarray:
    """For each term, the part of its variance that a clustered sandwich misses on average.

    `inverse` is that of the Hessian, and `with_terms` holds the covariance of each centred
    coefficient with each term. The source must be a single block.
    """
    centre, order, sizes = objective.centre, np.argsort(codes, kind="stable"), np.bincount(codes)
    ends = sizes.cumsum()

    def hidden_by(cluster: Block) -> np.ndarray:
        pieces = (F for _, F in _hessian_factors(cluster, coefficients, centre))
        if cluster.n_rows > len(coefficients):
            shifts = sum(F.T @ F for F in pieces) @ with_terms
            return (shifts * (inverse @ shifts)).sum(axis=0)
        # For a few rows, their products with each other are cheaper than a Hessian.
        first, *rest = pieces
        F = sparse.vstack([first, *rest]) if sparse.issparse(first) else np.vstack([first, *rest])
        shifts = F @ with_terms
        return (shifts * (F @ (F @ inverse).T @ shifts)).sum(axis=0)

    def hidden(block: Block) -> np.ndarray:
        leverages = np.zeros(block.n_rows)
        for part, F in _hessian_factors(block, coefficients, centre):
            leverages[part] += (F * (F @ inverse)).sum(axis=1)
        total = np.zeros(with_terms.shape[1])
        for code in np.flatnonzero(np.bincount(codes, leverages) > SMALL_LEVERAGE):
            members = order[ends[code] - sizes[code] : ends[code]]
            total += hidden_by(block.in_runs(members, 1, len(members)))
        return total

    return objective.source.reduce(hidden, operator.add)
