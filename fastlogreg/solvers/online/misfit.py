"""Notice when a stream's answer rests on a mixture that does not describe its rows."""

import numpy as np
from scipy.special import entr

from .mixture import Mixture

# A misfit is the gap between the mixture's own optimum and the tilted one, over the value.
SMALL_MISFIT, LARGE_MISFIT = 1e-2, 0.5
MOST_KURTOSIS = 1.0
SEPARATED = 0.1  # of the labels' entropy: a value below this means that classes hardly overlap
ROWS_FOR_A_COLUMN = 10  # any stream's first rows are separable


def is_bell_shaped(mixture: Mixture, coefficients: np.ndarray, misfit: float) -> bool:
    """Whether any order will do. The misfit misses the rows that came before there were slopes."""
    return misfit <= SMALL_MISFIT and mixture.first_kurtosis(coefficients[1:]) <= MOST_KURTOSIS


def rests_on_few_rows(
    mixture: Mixture, coefficients: np.ndarray, misfit: float, value: float, n_rows: float
) -> bool:
    """Whether no order will do: the few rows at the boundary decide, and moments miss them."""
    if misfit <= LARGE_MISFIT or n_rows < ROWS_FOR_A_COLUMN * len(coefficients):
        return False
    totals = mixture.weights.sum(axis=1)
    entropy = entr(totals / totals.sum()).sum()
    return bool(value / totals.sum() < min(SEPARATED * entropy, coefficients.size / n_rows))
