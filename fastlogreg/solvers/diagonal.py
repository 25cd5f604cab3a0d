"""The preconditioner of matrix-free steps: a diagonal matrix, after centring by algebra."""

from typing import NamedTuple

import numpy as np

from ..costs import SCALED_ROW_COST, VALUE_COST
from ..devices import Array, beside, dot, namespace
from ..kernels.coefficients import Scale
from ..kernels.runtime.parallel import count_parts, run
from ..sources.source import Source


class CentredDiagonal(NamedTuple):
    """A matrix that is diagonal, with inverse `factors`, for columns less their `means`."""

    means: Array
    factors: Array
    balanced: Array  # 1 for each row of a solution that must sum to zero, and else 0
    source: Source

    def solve(self, gradient: Array) -> Array:
        if self._is_fused(gradient):
            job = self._run(gradient, np.empty(gradient.shape))
            shift = job.shifts.sum(axis=0)[: gradient.shape[1]]
            job.out[0] -= shift - self.balanced[0] * shift.mean()
            return job.out
        xp, out = namespace(self.means), self._centred(gradient)
        out *= self.factors
        out[0, :] -= xp.vecdot(self.means, out, axis=-2)
        if out.shape[1] > 1:
            out -= (xp.mean(out, axis=1) * self.balanced)[:, None]
        return beside(out, gradient)

    def size(self, gradient: Array) -> float:
        """The product of `gradient` and its solution."""
        if self._is_fused(gradient):
            return float(self._run(gradient, np.empty((0, 0))).products.sum())
        centred = self._centred(gradient)
        return dot(centred * self.factors, centred)

    def _centred(self, gradient: Array) -> Array:
        gradient = beside(gradient, self.means)
        return gradient - self.means * gradient[0, :]

    def _is_fused(self, gradient: Array) -> bool:
        """NumPy is slow along the short rows of softmax, so one compiled loop does it all."""
        return self.source.is_compiled and gradient.shape[1] > 1

    def _run(self, gradient: np.ndarray, out: np.ndarray) -> Scale:
        cost = VALUE_COST * gradient.size + SCALED_ROW_COST * len(gradient)
        n_parts = count_parts(cost, 16)
        shifts, products = np.zeros((n_parts, gradient.shape[1] + 64)), np.zeros(n_parts)
        job = Scale(gradient, self.means, self.factors, out, self.balanced, shifts, products)
        run(job, n_parts, self.source.n_threads)
        return job
