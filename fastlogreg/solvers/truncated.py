"""Truncated Newton steps (Dembo and Steihaug, 1983), from products with the true Hessian."""

import functools
from collections.abc import Callable

import numpy as np

from ..devices import dot
from ..objective.function import Point
from ..sources.source import Detail
from . import lasso
from .history import History
from .linear import MAX_PRODUCTS, TINY, Operator, conjugate_residuals
from .models import STIFF, Diagonal, Hessian, Model, Proposal
from .whitening import Whitening

Enough = Callable[[np.ndarray], bool]  # whether a residual is small enough to stop at
LEAST_PRODUCTS = 30  # a solve that is cut shorter loses too much by starting again
FINEST = 1e-14  # the most that one solve can reduce the residual's square


class Truncated(Model):
    """Another model serves as the preconditioner. With `whitening`, this is the last resort."""

    iteration_share = Diagonal.iteration_share

    def __init__(self, base: Model, whitening: Whitening | None = None) -> None:
        super().__init__(base.origin)
        self.base, self.whitening = base, whitening

    def _preconditioner(self, face: np.ndarray | None) -> Operator:
        face = None if self.penalty.is_smooth else face
        if self.whitening is None:
            return functools.partial(self.base.solve, face=face)
        flat = self.whitening.solver(face)
        return lambda right: self.base.solve(right, face) + flat(right)

    def solve(self, right: np.ndarray, face: np.ndarray | None = None) -> np.ndarray:
        return self._preconditioner(face)(right)

    def minimum(
        self, point: Point, start: np.ndarray, gradient: np.ndarray, enough: Enough, exact: bool
    ) -> tuple[np.ndarray, float]:
        """As `Hessian.minimum`, with the curvature at `point`."""
        multiply = functools.partial(point.objective.hessian_product, point.coefficients)
        most = MAX_PRODUCTS
        if self.whitening is None and self.origin.detail == Detail.POOLED:
            # A block for each class is bought between solves, so none may run far past its price.
            most = max(LEAST_PRODUCTS, int(point.objective.n_passes / 4))

        def solve(face: np.ndarray | None, right: np.ndarray, damping: float = 0) -> np.ndarray:
            right = self._consistent(right, face)
            precondition, added = (
                self._preconditioner(face),
                0 if face is None else self._damped(damping),
            )

            def on_face(vector: np.ndarray) -> np.ndarray:
                return (
                    multiply(vector) if face is None else (multiply(vector) + added * vector) * face
                )

            # Solve roughly far from the optimum, and ever more exactly near it.
            distance = abs(dot(right, precondition(right))) / point.value
            finest = FINEST if isinstance(self.base, Hessian) else 1e-3
            reduction = FINEST if exact else min(max(distance**0.5, finest), 0.1)
            return conjugate_residuals(on_face, precondition, right, reduction, enough, most)

        if self.penalty.is_smooth:
            step = -solve(None, gradient)
            return step, abs(dot(gradient, step)) / 2
        state = lasso.Subproblem(start, gradient, self.penalty, multiply)
        state.damping = 0 if exact or isinstance(self.base, Hessian) else 1e-2
        lasso.solve_implicitly(state, solve, exactly=isinstance(self.base, Hessian))
        return state.step(), abs(state.gain())

    def _consistent(self, right: np.ndarray, face: np.ndarray | None) -> np.ndarray:
        """Without what would shift a whole softmax row: it is the largest classes' rounding."""
        if right.shape[1] == 1 or self.whitening is None:
            return right
        shares = self.diagonal / (self.diagonal.sum(axis=1, keepdims=True) + TINY)
        whole = True if face is None else face.all(axis=1, keepdims=True)
        return right - shares * right.sum(axis=1, keepdims=True) * whole

    def _damped(self, damping: float) -> np.ndarray:
        if self.whitening is None:
            assert isinstance(self.base, Diagonal)
            return (damping + 1 / STIFF) * self.base.variances
        added = damping * self.diagonal
        added[self.whitening.rows] = 0  # their diagonal may dwarf the curvature that matters
        return added

    def propose(self, point: Point, history: History, goal: float) -> Proposal:
        base = self.base

        def enough(residual: np.ndarray) -> bool:
            return (
                self.whitening is None
                and isinstance(base, Diagonal)
                and base.forecast(residual) <= 3 * goal
            )

        find = functools.partial(
            self.minimum, point, point.coefficients, point.gradient, enough, False
        )
        if self.whitening is None:
            return base.propose(point, history, goal)._replace(step=lambda: find()[0])
        step, decrement = find()
        return Proposal(decrement, decrement, lambda: step)
