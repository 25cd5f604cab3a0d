"""Tests of several coefficients at once: those of one column, or those that one model lacks."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from .printing import Table
from .separation import listed
from .wald import wald_test

if TYPE_CHECKING:
    from .table import Summary

ROUNDING = 1e-9  # relative, of the sums that two summaries of the same rows should agree on
TOO_FEW_CLUSTERS = "A joint test needs more clusters than it has coefficients."


@dataclass(frozen=True, repr=False, eq=False)
class JointTests(Table):
    """What `Summary.joint_tests` returns. Each array has one value for each column of X.

    Attributes
    ----------
    names : ndarray
        The columns' names.
    statistic, p_value : ndarray
        Of Wald's test that all of the column's coefficients are zero.
    df : ndarray
        The number of those coefficients.
    distribution : {"chi2", "F"}
        Of the statistic. It is F with clusters.
    notes : list of str
        Why figures are missing.
    """

    names: np.ndarray
    statistic: np.ndarray
    df: np.ndarray
    p_value: np.ndarray
    distribution: str
    notes: list[str]

    def to_frame(self) -> Any:
        """A pandas data frame of `statistic`, `df` and `p_value`, indexed by name."""
        return self._frame(None)

    def _heading(self) -> list[str]:
        return ["Wald tests that a column has no effect"]

    def _corners(self) -> list[str]:
        return ["column"]

    def _columns(self) -> dict[str, np.ndarray]:
        return {"statistic": self.statistic, "df": self.df, "p_value": self.p_value}

    def _shown(self) -> dict[str, str]:
        return super()._shown() | {"statistic": self.distribution}


class Comparison(NamedTuple):
    """What `Summary.compare` returns: a test that the smaller of two models is enough."""

    statistic: float
    p_value: float
    df: int  # the parameters that only the larger model has
    test: str  # "likelihood ratio", "Wald chi2" or "Wald F"
    notes: list[str]


def _distribution(summary: Summary) -> str:
    return "chi2" if math.isinf(summary.degrees_of_freedom) else "F"


def _test_terms(summary: Summary, terms: np.ndarray) -> tuple[float, float, int]:
    """The statistic, p-value and number of coefficients of some terms, in all classes."""
    places = (np.arange(0, summary.coef.size, len(summary.names))[:, None] + terms).ravel()
    estimates, covariance = summary.coef.ravel()[places], summary.covariance[np.ix_(places, places)]
    return *wald_test(estimates, covariance, summary.degrees_of_freedom), len(places)


def _notes(summary: Summary, most_df: int) -> list[str]:
    return summary.notes + [TOO_FEW_CLUSTERS] * (most_df > summary.degrees_of_freedom)


def joint_tests(summary: Summary, names: np.ndarray, columns: np.ndarray) -> JointTests:
    """`columns` holds each term's place among `names`, and -1 for the intercept."""
    tests = [_test_terms(summary, np.flatnonzero(columns == j)) for j in range(len(names))]
    statistic, p_value, df = np.reshape(tests, (-1, 3)).T
    notes = _notes(summary, int(df.max(initial=0)))
    return JointTests(names, statistic, df.astype(int), p_value, _distribution(summary), notes)


def likelihood_ratio_p_value(statistic: float, df: float) -> float:
    return float(chdtrc(df, statistic)) if df > 0 else math.nan


def compare(first: Summary, second: Summary) -> Comparison:
    _check_same_rows(first, second)
    small, large = sorted([first, second], key=lambda summary: summary.n_parameters)
    df = large.n_parameters - small.n_parameters
    if not df:
        raise ValueError(
            f"Both models have {large.n_parameters:,} parameters, so neither is nested in the "
            "other. Compare their aic or bic."
        )
    unshared = np.setdiff1d(small.names, large.names).tolist()
    if "penalised" in (small.method, large.method):
        notes = (small if small.method == "penalised" else large).notes
        return Comparison(math.nan, math.nan, df, "likelihood ratio", notes)
    if large.cov_type == "nonrobust" and not math.isnan(small.llr + large.llr):
        return _by_likelihood(small, large, df, unshared)
    if unshared:
        raise ValueError(
            "These models are compared by a Wald test of the terms that the smaller one lacks, "
            f"but the larger one lacks {listed(unshared)}."
        )
    statistic, p_value, df = _test_terms(large, np.flatnonzero(~np.isin(large.names, small.names)))
    return Comparison(statistic, p_value, df, f"Wald {_distribution(large)}", _notes(large, df))


def _by_likelihood(small: Summary, large: Summary, df: int, unshared: list[str]) -> Comparison:
    statistic = 2 * (large.log_likelihood - small.log_likelihood)
    if statistic < ROUNDING * small.log_likelihood:
        raise ValueError(
            "The smaller model fits better than the larger, so it is not nested in it."
        )
    notes = []
    if unshared:
        notes.append(
            f"The larger model lacks {listed(unshared)}. The test holds only if its own columns "
            "can be combined to give these, as a spline's give a straight line."
        )
    statistic = max(statistic, 0.0)
    p_value = likelihood_ratio_p_value(statistic, df)
    return Comparison(statistic, p_value, df, "likelihood ratio", notes)


def _check_same_rows(first: Summary, second: Summary) -> None:
    if not (
        np.array_equal(first.classes, second.classes)
        and np.allclose(first.class_totals, second.class_totals, ROUNDING, 0)
    ):
        raise ValueError(
            "compare needs summaries of the same rows and weights, but their classes' totals "
            f"differ: {first.class_totals.tolist()} and {second.class_totals.tolist()}. Rows that "
            "were dropped for one model must be dropped for both."
        )
    for name in "cov_type", "weight_type", "degrees_of_freedom":
        if getattr(first, name) != getattr(second, name):
            raise ValueError(
                f"compare needs summaries with the same {name}, but they have "
                f"{getattr(first, name)!r} and {getattr(second, name)!r}."
            )
