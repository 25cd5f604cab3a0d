"""The Hessian of the loss, factored so that directions without curvature are known."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..objective.function import Objective
from ..objective.link import link_for
from ..solvers.linear import completed
from ..sources.source import Sums

MAX_COEFFICIENTS = 5000  # a Hessian of this size takes 200 MB, and several copies are made
# A column is collinear if the others leave less than this share of its variance unexplained.
COLLINEAR = 1e-12
INVOLVED = 1e-5  # the least part that a column plays in a flat direction for it to be named


def check_size(n_coefficients: int, purpose: str) -> None:
    if n_coefficients > MAX_COEFFICIENTS:
        raise ValueError(
            f"{purpose} works with the whole Hessian, and is limited to {MAX_COEFFICIENTS:,} "
            f"coefficients. This model has {n_coefficients:,}."
        )


def free_coefficients(objective: Objective) -> np.ndarray:
    """A mask of those that are estimated. Softmax holds the first class's at zero."""
    free = np.ones(objective.shape, bool)
    free[0] = objective.fit_intercept
    if objective.shape[1] > 1:
        free[:, 0] = False
    return free


def against_first(coefficients: np.ndarray) -> np.ndarray:
    return coefficients if coefficients.shape[1] == 1 else coefficients - coefficients[:, :1]


def hessian_of(sums: Sums) -> np.ndarray:
    assert sums.grams is not None
    n_scores = sums.gradient.shape[1]
    return completed(link_for(n_scores).hessian(sums.grams), n_scores)


class Information:
    """A pivoted Cholesky factor of the `free` part of a Hessian, scaled to a unit diagonal.

    Vectors have the shape of `free`. Solutions hold all but the `kept` coefficients at zero.
    """

    def __init__(self, hessian: np.ndarray, free: np.ndarray, tolerance: float = COLLINEAR) -> None:
        self.shape = free.shape
        self.spread = np.sqrt(np.maximum(hessian.diagonal(), 0))
        live = np.flatnonzero(free.ravel() & (self.spread > 1e-140))
        scale = 1 / self.spread[live]
        scaled = scale * (hessian if len(live) == len(hessian) else hessian[live].take(live, 1))
        scaled *= scale[:, None]
        factor, order, rank = scaled, np.arange(len(live)), 0
        if len(live):
            factor, order, rank, _ = lapack.dpstrf(scaled.T, tolerance, lower=1, overwrite_a=1)
            order = order - 1
        self.rank, self.n_flat = rank, int(free.sum()) - rank
        self.kept, self._dependent = live[order[:rank]], live[order[rank:]]
        self._empty = np.flatnonzero(free.ravel() & ~(self.spread > 1e-140))
        self._factor, self._border = factor[:rank, :rank], factor[rank:, :rank]

    def solve(self, vector: np.ndarray) -> np.ndarray:
        solution, spread = np.zeros(vector.size), self.spread[self.kept]
        if self.rank:
            right = vector.ravel()[self.kept] / spread
            solution[self.kept] = lapack.dpotrs(self._factor, right, lower=1)[0] / spread
        return solution.reshape(vector.shape)

    def root(self) -> np.ndarray:
        """R, with a column for each kept coefficient, such that R @ R.T inverts the Hessian."""
        root = np.zeros((len(self.spread), self.rank))
        if self.rank:
            root[self.kept] = np.tril(lapack.dtrtri(self._factor, lower=1)[0]).T
            root[self.kept] /= self.spread[self.kept, None]
        return root

    def log_determinant(self) -> float:
        """Of the kept part."""
        return 2 * float(np.log(self._factor.diagonal() * self.spread[self.kept]).sum())

    def flat_directions(self, noise: float = 1e-8) -> np.ndarray:
        """A basis in columns, with entries below `noise` of a column's spread set to zero."""
        basis, count = np.zeros((len(self.spread), self.n_flat)), len(self._dependent)
        basis[self._empty, np.arange(count, self.n_flat)] = 1
        if count:
            shares = solve_triangular(self._factor, self._border.T, lower=True, trans="T")
            shares[abs(shares) < noise] = 0
            basis[self.kept, :count] = -shares / self.spread[self.kept, None]
            basis[self._dependent, np.arange(count)] = 1 / self.spread[self._dependent]
        return basis

    def undetermined(self, centre: np.ndarray) -> np.ndarray:
        """A mask of the uncentred coefficients that some flat direction moves."""
        basis = self.flat_directions(INVOLVED).reshape(*self.shape, self.n_flat)
        moved = np.count_nonzero(basis, axis=2) > 0
        intercepts = basis[0] - np.tensordot(centre, basis[1:], 1)
        rounding = 1e-12 * np.tensordot(abs(centre), abs(basis[1:]), 1)
        spread = self.spread[: self.shape[1], None]
        beyond = abs(intercepts) - rounding
        moved[0] = (beyond * np.where(spread > 0, spread, 1) > INVOLVED).any(axis=1)
        return moved
