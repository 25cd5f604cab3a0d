"""Minimise a quadratic plus an L1 term: the step of a proximal Newton method.

Guess which coefficients are not zero and their signs, solve the linear system of that face, and
move as far as pays. The solve is what makes unscaled and correlated columns converge.
"""

from collections.abc import Callable

import numpy as np

from ..kernels.coefficients import Descend
from ..kernels.parallel import run
from ..penalty import Penalty
from .linear import Factor, Operator

MAX_SOLVES = 200  # in one step
# From a face's mask and its gradient, the Hessian's solution on that face.
FaceSolver = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _move_on_face(
    point: np.ndarray,
    gradient: np.ndarray,
    penalty: Penalty,
    solve: FaceSolver,
    multiply: Operator,
    entering: bool,
) -> tuple[float, bool]:
    """Update `point` and the quadratic's `gradient`. Return the gain, and if the face held."""
    pull = penalty.violation(point, gradient)
    face = (point != 0) | (penalty.l1 == 0)
    if entering:
        face |= pull != 0
    signs = np.where(point == 0, -np.sign(pull), np.sign(point)) * (penalty.l1 > 0)
    direction = -solve(face, pull * face)
    leaving = (direction * signs < 0) & (point != 0)
    first_zero = np.min(-point[leaving] / direction[leaving], initial=1.0)
    length = 1.0
    for _ in range(8):
        target = point + length * direction
        crossed = target * signs < 1e-12 * np.abs(point * signs)
        target[crossed] = 0
        change = target - point
        product = multiply(change)
        gain = -float(np.vdot(pull + product / 2, change))
        if gain > 0:
            point[...] = target
            gradient += product
            return gain, length == 1 and not crossed.any()
        if length > first_zero:
            length = max(first_zero, min(length / 4, length**2))
        else:  # nothing changes sign on the way, so the objective is a parabola
            fall, curvature = -np.vdot(pull, change), np.vdot(product, change)
            if not 0 < fall < curvature:
                break
            length *= fall / curvature
    return 0.0, not entering


def explicit_step(
    hessian: np.ndarray, start: np.ndarray, gradient: np.ndarray, penalty: Penalty, damping: float
) -> np.ndarray:
    """With the Hessian at hand, where coordinate descent makes the guesses."""
    point, gradient = start.copy(), gradient.copy()
    l1 = np.repeat(penalty.l1, start.shape[1])

    def solve(face: np.ndarray, pull: np.ndarray) -> np.ndarray:
        solution, kept = np.zeros_like(pull), np.flatnonzero(face)
        if len(kept):
            factor = Factor(hessian[kept][:, kept], np.zeros(len(kept)), damping)
            solution.flat[kept] = factor.solve(pull.ravel()[kept])
        return solution

    def multiply(change: np.ndarray) -> np.ndarray:
        return (hessian @ change.ravel()).reshape(change.shape)

    # Guess anew only once a face is solved. Otherwise descent brings back what the solve removed.
    held, total, since_guess = True, 0.0, 0.0
    for _ in range(MAX_SOLVES):
        if held:
            _settle(point, gradient, penalty, multiply)
            run(Descend(hessian, l1, point.reshape(-1), gradient.reshape(-1), 10))
        gain, held = _move_on_face(point, gradient, penalty, solve, multiply, entering=False)
        if held and not np.any((point == 0) & (np.abs(gradient) > penalty.l1 * (1 + 1e-9))):
            break
        total, since_guess = total + gain, since_guess + gain
        if held:
            if since_guess < 1e-9 * total:  # only rounding is left
                break
            since_guess = 0.0
    return penalty.settle(point) - start


def _settle(point: np.ndarray, gradient: np.ndarray, penalty: Penalty, multiply: Operator) -> None:
    if point.shape[1] > 1:
        settled = penalty.settle(point)
        gradient += multiply(settled - point)
        point[...] = settled


def implicit_step(
    solve: FaceSolver, multiply: Operator, start: np.ndarray, gradient: np.ndarray, penalty: Penalty
) -> np.ndarray:
    """With only the Hessian's products, where every coefficient that is pulled from zero enters."""
    point, gradient = start.copy(), gradient.copy()
    total = 0.0
    for count in range(20):
        gain, held = _move_on_face(point, gradient, penalty, solve, multiply, count % 2 == 0)
        total += gain
        if (held or count % 2) and gain <= 0.02 * total:
            break
    return penalty.settle(point) - start
