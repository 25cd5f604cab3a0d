"""Wald's statistics and limits, which take an estimate to be normal about the truth."""

import math

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from .information import Information
from .printing import Table


def critical_value(alpha: float, degrees_of_freedom: float) -> float:
    """The standard errors between an estimate and its limits."""
    return -float(stdtrit(degrees_of_freedom, alpha / 2))


def wald_test(
    estimates: np.ndarray, covariance: np.ndarray, degrees_of_freedom: float
) -> tuple[float, float]:
    """The statistic and p-value for all estimates being zero: chi-squared, or F with clusters."""
    count = len(estimates)
    if not count or not np.isfinite(covariance).all():
        return math.nan, math.nan
    factor = Information(covariance, np.ones(count, bool))
    if factor.n_flat:  # as when there are fewer clusters than estimates
        return math.nan, math.nan
    statistic = float(estimates @ factor.solve(estimates))
    if math.isinf(degrees_of_freedom):
        return statistic, float(chdtrc(count, statistic))
    return statistic / count, float(fdtrc(count, degrees_of_freedom, statistic / count))


class WaldTable(Table):
    """A table of estimates with their standard errors."""

    alpha: float
    degrees_of_freedom: float

    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        """With their standard errors."""
        raise NotImplementedError

    @property
    def z(self) -> np.ndarray:
        """Each estimate over its standard error. With clusters, this is a t statistic."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.divide(*self._estimates())

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, for the hypothesis that the true value is zero."""
        return 2 * stdtr(self.degrees_of_freedom, -abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        """The lower and upper limit of each estimate, along the last axis."""
        estimates, errors = self._estimates()
        half = critical_value(self.alpha, self.degrees_of_freedom) * errors
        return np.stack([estimates - half, estimates + half], axis=-1)

    @property
    def _has_errors(self) -> bool:
        return bool(np.isfinite(self._estimates()[1]).any())

    def _wald_columns(self) -> dict[str, np.ndarray]:
        lower, upper = np.moveaxis(self.conf_int, -1, 0)
        figures = {"std_err": self._estimates()[1], "z": self.z, "p_value": self.p_value}
        return figures | {"lower": lower, "upper": upper}

    def _shown(self) -> dict[str, str]:
        shown, tail = super()._shown(), 50 * self.alpha
        shown["z"] = "t" if math.isfinite(self.degrees_of_freedom) else "z"
        shown["lower"], shown["upper"] = f"{tail:g}%", f"{100 - tail:g}%"
        hidden = () if self._has_errors else self._wald_columns()
        return {name: heading for name, heading in shown.items() if name not in hidden}
