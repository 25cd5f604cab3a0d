"""Sandwich estimates of covariance, which do not assume that the model is right.

Matrices here list the coefficients class by class, and leave out the first class of a softmax.
"""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from ..objective.function import Objective
from ..sources import rows
from ..sources.block import Block


def probabilities(block: Block, coefficients: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Of every class but the first."""
    margins = block.margins(coefficients, centre) + rows.offsets(block)
    return expit(margins) if block.n_scores == 1 else softmax(margins, axis=1)[:, 1:]


def outer_rows(
    block: Block, centre: np.ndarray, factors: np.ndarray
) -> Iterator[tuple[slice, Any]]:
    """Each row times each of its factors, side by side, a piece at a time."""
    for part, X in rows.pieces(block, centre, (1 + block.n_columns) * block.n_scores):
        if sparse.issparse(X):
            yield part, sparse.hstack([X * f[:, None] for f in factors[part].T], "csr")
        else:
            yield part, (factors[part, :, None] * X[:, None]).reshape(len(X), -1)


def class_weights(block: Block) -> np.ndarray:
    """Each row's, as the user gave them, summed over any counts."""
    return rows.class_factors(block) / block.weight_scale


def _scores(
    block: Block, coefficients: np.ndarray, centre: np.ndarray, factors: np.ndarray
) -> Iterator[tuple[slice, Any]]:
    """Each row's gradient times its factor, a piece at a time."""
    p = probabilities(block, coefficients, centre)
    residuals = p - block.targets.shares(block.rows, 1 + p.shape[1])[:, 1:]
    return outer_rows(block, centre, residuals * (factors * class_weights(block))[:, None])


def robust_meat(objective: Objective, coefficients: np.ndarray, sampling: bool) -> np.ndarray:
    """The sum of each observation's gradient times its transpose.

    A frequency counts a row's gradient several times, and a `sampling` weight scales it once.
    """
    centre, power = objective.centre, 1 if sampling else 0.5

    def meat(block: Block) -> np.ndarray:
        pieces = _scores(block, coefficients, centre, rows.sample_weights(block) ** power)
        return rows.dense(sum(scores.T @ scores for _, scores in pieces))

    return objective.source.reduce(meat, operator.add)


def clustered_meat(objective: Objective, coefficients: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The same for each cluster's gradient. The source must be a single block."""
    order = np.argsort(codes, kind="stable")
    codes = codes[order]

    def meat(block: Block) -> np.ndarray:
        block = block.in_runs(order, 1, len(order))
        total: Any = 0
        edges: dict[int, Any] = {}  # clusters that may reach into a neighbouring piece
        factors = rows.sample_weights(block)
        for part, scores in _scores(block, coefficients, objective.centre, factors):
            first, local = codes[part.start], codes[part] - codes[part.start]
            members = sparse.csr_array((np.ones(len(local)), (local, np.arange(len(local)))))
            sums = members @ scores
            total = total + sums[1:-1].T @ sums[1:-1]
            for place in {0, local[-1]}:
                edges[first + place] = edges.get(first + place, 0) + rows.dense(sums[[place]])
        ends = np.vstack(list(edges.values()))
        return rows.dense(total) + ends.T @ ends

    return objective.source.reduce(meat, operator.add)
