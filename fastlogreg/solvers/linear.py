"""Solving with a Hessian: by factoring it, or by conjugate residuals on its products."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from ..devices import dot, namespace

TINY = 1e-150  # curvature given to a column that has none
MAX_PRODUCTS = 500  # in one solve
Operator = Callable[[np.ndarray], np.ndarray]


def completed(top: np.ndarray, n_scores: int) -> np.ndarray:
    """The square Hessian from its top rows (see `Factor`)."""
    size, full_size = top.shape
    if size == full_size:
        return top
    hessian = np.zeros((full_size, full_size))
    hessian[:size], hessian[size:, :size] = top, top[:, size:].T
    for start in range(size, full_size, n_scores):
        level = slice(start, start + n_scores)
        hessian[level, level] = top[:n_scores, level]
    return hessian


class Factor:
    """The Cholesky factor of [[A, B], [B', T]] + diag(ridge), its diagonal raised by `damping`.

    `top` is [A, B]. B, if any, belongs to the levels of one category, so T is block diagonal and
    equal to B's intercept rows. Eliminating it first keeps the cost linear in the levels.
    Damping keeps collinear columns solvable, and splits their weight evenly.
    """

    def __init__(
        self, top: np.ndarray, ridge: np.ndarray, damping: float, n_scores: int = 1
    ) -> None:
        self.size = size = len(top)
        self.diagonal = ridge.copy()
        self.diagonal[:size] += top.diagonal()
        self._border = top[:, size:]
        tail = None
        if self._border.size:
            tail = top[:n_scores, size:].reshape(n_scores, -1, n_scores).swapaxes(0, 1)
            self.diagonal[size:] += tail.diagonal(axis1=1, axis2=2).ravel()
        while True:
            self.damping, self.added = damping, damping * self.diagonal + TINY
            if self._decompose(top, tail, ridge + self.added):
                return
            if damping > 1:
                raise FloatingPointError("The Hessian overflowed. Rescale the columns of X.")
            damping *= 100  # rounding left it indefinite

    def _decompose(self, top: np.ndarray, tail: np.ndarray | None, extra: np.ndarray) -> bool:
        size = self.size
        head = top[:, :size].copy()
        head.reshape(-1)[:: size + 1] += extra[:size]
        if tail is not None:
            n_levels, width, _ = tail.shape
            blocks = tail + extra[size:].reshape(n_levels, width, 1) * np.eye(width)
            self._tail_inverse = 1 / blocks if width == 1 else np.linalg.inv(blocks)
            head -= self._border @ self._solve_tail(self._border.T)
        self._factor, failed = lapack.dpotrf(head.T, lower=True, overwrite_a=True, clean=False)
        return not failed

    def _solve_head(self, right: np.ndarray) -> np.ndarray:
        if right.size != self.size:
            return lapack.dpotrs(self._factor, right, lower=True)[0]
        half = blas.dtrsv(self._factor, right.ravel(), lower=True)  # twice as fast on one vector
        return blas.dtrsv(self._factor, half, lower=True, trans=1).reshape(right.shape)

    def _solve_tail(self, right: np.ndarray) -> np.ndarray:
        n_levels, width, _ = self._tail_inverse.shape
        blocks = right.reshape(n_levels, width, -1)
        solved = self._tail_inverse * blocks if width == 1 else self._tail_inverse @ blocks
        return solved.reshape(right.shape)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """For a vector, or for each column of a matrix."""
        if not self._border.size:
            return self._solve_head(right)
        head, tail = right[: self.size], right[self.size :]
        head = head - self._border @ self._solve_tail(tail)
        head = self._solve_head(head)
        return np.concatenate([head, self._solve_tail(tail - self._border.T @ head)])

    def is_singular(self, n_scores: int) -> bool:
        """Whether damping alone holds up a pivot. Softmax always leaves the last class's free."""
        size = self.size
        held = (self._factor.diagonal() ** 2 < 10 * self.added[:size]) & (self.diagonal[:size] > 0)
        return bool(held.reshape(-1, n_scores)[:, : max(1, n_scores - 1)].any())


def conjugate_residuals(
    multiply: Operator,
    precondition: Operator,
    right: np.ndarray,
    reduction: float,
    enough: Callable[[np.ndarray], bool] = lambda residual: False,
    max_products: int = MAX_PRODUCTS,
) -> np.ndarray:
    """Solve until the residual's preconditioned square falls by `reduction`, or is `enough`.

    Stiefel's method, unlike conjugate gradients, cannot diverge where the matrix is singular.
    """
    zeros = namespace(right).zeros_like(right)
    solution, residual, scaled = zeros, right, precondition(right)
    direction, image, last_curvature = zeros, zeros, np.inf
    first_size = dot(residual, scaled)
    for count in range(min(max_products, MAX_PRODUCTS)):
        product = multiply(scaled)
        curvature = dot(scaled, product)
        direction = scaled + curvature / last_curvature * direction
        image = product + curvature / last_curvature * image
        scaled_image = precondition(image)
        length = float(np.divide(curvature, dot(image, scaled_image)))
        if not (curvature > 0 and 0 < length < np.inf):  # flat: a line search must find the length
            return solution if count else scaled
        solution, residual = solution + length * direction, residual - length * image
        scaled, last_curvature = scaled - length * scaled_image, curvature
        size = dot(residual, scaled)
        if size <= reduction * first_size or length * curvature < 1e-9 * size or enough(residual):
            break
    return solution
