"""What sample weights mean for inference: how often a row occurred, or how much it stands for."""

import operator
from typing import NamedTuple

import numpy as np

from ..read.problem import Problem
from ..sources import rows
from ..sources.block import Block

WEIGHT_TYPES = ("auto", "frequency", "sampling")
FREQUENCIES = (
    "The weights count as frequencies: a weight of 3 is three identical rows. If they are survey "
    "or propensity weights, pass weight_type='sampling'."
)
SAMPLING = (
    "The weights count as sampling weights, so each row is one observation, errors come from a "
    "sandwich, and there is no AIC or BIC. If they are counts, pass weight_type='frequency'."
)


class Weighting(NamedTuple):
    weight_type: str  # "frequency" or "sampling"
    n_obs: float
    notes: list[str]


def _tally(block: Block) -> np.ndarray:
    weights = rows.sample_weights(block)
    counts = map(np.count_nonzero, (weights, weights % 1, weights > 1))
    return np.array([weights.sum(), *counts])


def weighting_of(problem: Problem, weight_type: str) -> Weighting:
    """Fractional weights cannot be frequencies, so "auto" takes them for sampling weights."""
    source = problem.source
    if not problem.has_weights:  # this saves a read of rows that are not in memory
        chosen = "frequency" if weight_type == "auto" else weight_type
        return Weighting(chosen, float(source.n_rows), [])
    total, n_rows, n_fractional, n_repeated = source.reduce(_tally, operator.add).tolist()
    if weight_type == "sampling" or (weight_type == "auto" and n_fractional):
        return Weighting("sampling", n_rows, [SAMPLING])
    # Weights of 0 and 1 mean the same either way.
    return Weighting("frequency", total, [FREQUENCIES] if n_fractional or n_repeated else [])
