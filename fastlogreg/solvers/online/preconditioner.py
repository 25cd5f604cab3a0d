"""A mixture's Hessian, roughly: one matrix for the columns times one for the classes."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..linear import TINY
from .mixture import ExpectedLoss

DAMPING = 1e-10
ROUNDING = 1e-15  # of a column's squared size: less variance than this cannot be told from none


class Preconditioner(NamedTuple):
    """As in K-FAC (Martens and Grosse, 2015), with the columns centred for each class."""

    means: np.ndarray  # (columns, scores), under each score's curvature
    intercepts: np.ndarray  # the inverse of the intercepts' own block
    axes: np.ndarray  # of the classes' matrix
    groups: np.ndarray  # for each axis, its factor: axes of similar curvature share one
    factors: np.ndarray  # Cholesky's
    diagonal: np.ndarray  # (1 + columns, 1): of the loss's part, for an average score

    @classmethod
    def of(
        cls,
        loss: ExpectedLoss,
        coefficients: np.ndarray,
        sizes: np.ndarray,
        ridge: np.ndarray,
        fit_intercept: bool,
        stiffening: float = 0.0,
    ) -> Preconditioner:
        """`sizes` are the columns' uncentred means. `stiffening` adds that share of `diagonal`."""
        by_component, by_score = loss.curvature(coefficients)
        width, n_scores = loss.n_columns, coefficients.shape[1]
        shares = by_component.sum(axis=(1, 2)) / (by_component.sum() + TINY)
        columns = np.tensordot(shares / loss.totals.ravel(), loss.scatters, 1)[:width, :width]
        by_component = by_component.reshape(-1, n_scores)
        centres = loss.means[..., :width].reshape(len(by_component), width)
        totals = by_component.sum(axis=0) + TINY
        means = centres.T @ by_component * (fit_intercept / (totals + ridge[0]))
        for k in range(n_scores):
            apart = (centres - means[:, k]) * np.sqrt(by_component[:, k, None] / totals.sum())
            columns += apart.T @ apart
        if n_scores > 1:  # the loss is flat where all classes move alike
            by_score = by_score + np.outer(totals, totals) / totals.sum()
        curvatures, axes = np.linalg.eigh(by_score)
        curvatures = np.maximum(curvatures, 1e-6 * totals.mean())
        variances = columns.diagonal() + ROUNDING * sizes**2
        diagonal = totals.mean() * np.append(1, variances)
        ridge = ridge + stiffening * np.append(0, diagonal[1:]) + TINY
        groups = np.unique(np.log(curvatures / curvatures[-1]) // -1.2, return_inverse=True)[1]
        factors = np.empty((groups.max() + 1, width, width))
        for group, factor in enumerate(factors):
            curvature = curvatures[groups == group].mean()
            np.multiply(columns, curvature, out=factor)
            np.fill_diagonal(factor, curvature * variances * (1 + DAMPING) + ridge[1:])
            if width and lapack.dpotrf(factor.T, lower=True, overwrite_a=True)[1]:
                raise FloatingPointError
        intercepts = fit_intercept * (axes / (curvatures + ridge[0])) @ axes.T
        return cls(means, intercepts, axes, groups, factors, diagonal[:, None])

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        centred, step = gradient[1:] - self.means * gradient[0], np.empty_like(gradient)
        if len(self.axes) == 1:
            factor = self.factors[0].T
            half = blas.dtrsv(factor, centred[:, 0], lower=True)
            step[1:, 0] = blas.dtrsv(factor, half, lower=True, trans=1)
        else:
            centred = centred @ self.axes
            for group, factor in enumerate(self.factors):
                own = self.groups == group
                centred[:, own] = lapack.dpotrs(factor.T, centred[:, own], lower=True)[0]
            step[1:] = centred @ self.axes.T
        step[0] = self.intercepts @ gradient[0] - (self.means * step[1:]).sum(axis=0)
        return step
