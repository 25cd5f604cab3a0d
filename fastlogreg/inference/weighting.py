"""What sample weights mean for inference: how often a row occurred, or how much it stands for."""

import operator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from ..read.problem import Problem
from ..sources import rows
from ..sources.block import Block
from .covariance import class_weights

WEIGHT_TYPES = ("auto", "frequency", "sampling")
FREQUENCIES = (
    "The weights count as frequencies: a weight of 3 is three identical rows. If they are survey "
    "or propensity weights, pass weight_type='sampling'."
)
SAMPLING = (
    "The weights count as sampling weights, so each row is one observation, errors come from a "
    "sandwich, and there is no AIC or BIC. If they are counts, pass weight_type='frequency'."
)
FRACTIONS = (
    "The counts are not whole numbers, so errors come from a sandwich of each row's gradient, and "
    "there is no AIC or BIC. For the errors of a binomial model, pass weight_type='frequency'."
)


class Weighting(NamedTuple):
    weight_type: str  # "frequency" or "sampling"
    n_obs: float
    notes: list[str]


def _tally(block: Block) -> np.ndarray:
    weights = rows.sample_weights(block)
    counts = map(np.count_nonzero, (weights, weights % 1, weights > 1))
    n_shares = np.count_nonzero(block.targets.labels % 1) if block.has_counts else 0
    return np.array([weights.sum(), *counts, n_shares])


def weighting_of(problem: Problem, weight_type: str) -> Weighting:
    """Fractional weights cannot be frequencies, so "auto" takes them for sampling weights."""
    source = problem.source
    if not (problem.has_weights or problem.has_counts):  # this saves a read of distant rows
        chosen = "frequency" if weight_type == "auto" else weight_type
        return Weighting(chosen, float(source.n_rows), [])
    total, n_rows, n_fractional, n_repeated, n_shares = source.reduce(_tally, operator.add).tolist()
    if weight_type == "auto" and n_shares:
        return Weighting("sampling", n_rows, [FRACTIONS])
    if weight_type == "sampling" or (weight_type == "auto" and n_fractional):
        return Weighting("sampling", n_rows, [SAMPLING])
    # Weights of 0 and 1 mean the same either way.
    return Weighting("frequency", total, [FREQUENCIES] if n_fractional or n_repeated else [])


def _count_terms(block: Block) -> np.ndarray:
    shares = block.targets.shares(block.rows, len(block.class_totals))
    sizes, weights = class_weights(block), rows.sample_weights(block)
    counts = shares * sizes[:, None]
    orderings = weights @ gammaln(sizes + 1) - np.sum(weights @ gammaln(counts + 1))
    return np.array([orderings, np.sum(weights @ xlogy(counts, shares))])


def count_terms(problem: Problem) -> tuple[float, float]:
    """What counts add to any log-likelihood, and minus the loss of a model that fits each row.

    The first is the sum of the logarithms of the multinomial coefficients.
    """
    if not problem.has_counts:
        return 0.0, 0.0
    return tuple(problem.source.reduce(_count_terms, operator.add).tolist())
