"""Minimise a quadratic plus an L1 term: the step of a proximal Newton method.

Guess which coefficients are not zero and their signs, solve the linear system of that face, and
move as far as pays. The solve is what makes unscaled and correlated columns converge.
"""

from collections.abc import Callable

import numpy as np

from ..kernels.coefficients import Descend
from ..kernels.runtime.parallel import run
from ..objective.penalty import Penalty
from .linear import Factor, Operator

MAX_SOLVES = 200  # in one step
LARGE_FACE = 150  # coefficients, past which shedding one for each solve is too slow
# From a face's mask, its gradient and a damping, the Hessian's solution on that face.
FaceSolver = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


class Quadratic:
    """A point on the way to the minimum, with the quadratic's gradient there."""

    def __init__(
        self, start: np.ndarray, gradient: np.ndarray, penalty: Penalty, multiply: Operator
    ) -> None:
        self.point, self.gradient = start.copy(), gradient.copy()
        self._start, self._first_gradient = start, gradient
        self._penalty, self._multiply = penalty, multiply
        # A face with more coefficients than the data can fix has no minimum. Damping then keeps
        # steps short enough to shed many coefficients at once.
        self.damping = 0.0

    def gain(self) -> float:
        """How far the value has fallen since the start."""
        smooth = np.vdot(self._first_gradient + self.gradient, self.point - self._start) / 2
        rough = np.sum(self._penalty.l1 * (np.abs(self.point) - np.abs(self._start)))
        return -float(smooth + rough)

    def step(self) -> np.ndarray:
        return self._penalty.settle(self.point) - self._start

    def settle(self) -> None:
        if self.point.shape[1] > 1:
            settled = self._penalty.settle(self.point)
            self.gradient += self._multiply(settled - self.point)
            self.point[...] = settled

    def wants_more(self) -> bool:
        """Whether a coefficient at zero is pulled away from it."""
        pulled = np.abs(self.gradient) > self._penalty.l1 * (1 + 1e-9)
        return bool(np.any(pulled & (self.point == 0)))

    def move_on_face(self, solve: FaceSolver, entering: bool) -> bool:
        """Move towards the face's minimum. True if no change of sign stood in the way."""
        point, penalty = self.point, self._penalty
        pull = penalty.violation(point, self.gradient)
        face = (point != 0) | (penalty.l1 == 0)
        if entering:
            face |= pull != 0
        signs = np.where(point == 0, -np.sign(pull), np.sign(point)) * (penalty.l1 > 0)
        direction = -solve(face, pull * face, self.damping)
        leaving = (direction * signs < 0) & (point != 0)
        first_zero = np.min(-point[leaving] / direction[leaving], initial=1.0)
        for length in sorted({max(first_zero, share) for share in (1, 0.3, 0.03, 0)}, reverse=True):
            target = point + length * direction
            crossed = target * signs < 1e-12 * np.abs(point * signs)
            target[crossed] = 0
            change = target - point
            product = self._multiply(change)
            if fell := np.vdot(pull + product / 2, change) < 0:
                point[...] = target
                self.gradient += product
                break
        if length == 1 and (fell or not crossed.any()):
            self.damping /= 10
            return not crossed.any()
        if length < 0.3 or not fell:
            self.damping = min(max(10 * self.damping, 1e-5), 10.0)
        return False


class Faces:
    """A Hessian, and the factor of its latest face, which is usually the next one too."""

    def __init__(self, hessian: np.ndarray) -> None:
        self.hessian = hessian
        self._latest: tuple[tuple[bytes, float], Factor] | None = None

    def multiply(self, change: np.ndarray) -> np.ndarray:
        return (self.hessian @ change.ravel()).reshape(change.shape)

    def solve(self, face: np.ndarray, pull: np.ndarray, damping: float = 0.0) -> np.ndarray:
        solution, kept, key = np.zeros_like(pull), np.flatnonzero(face), (face.tobytes(), damping)
        if len(kept):
            if self._latest is None or self._latest[0] != key:
                block = self.hessian[kept].take(kept, axis=1)
                self._latest = key, Factor(block, np.zeros(len(kept)), damping + 1e-15)
            solution.flat[kept] = self._latest[1].solve(pull.ravel()[kept])
        return solution


def explicit_step(
    faces: Faces, start: np.ndarray, gradient: np.ndarray, penalty: Penalty, plenty: float
) -> tuple[np.ndarray, float]:
    """The step and its gain with the Hessian at hand, where coordinate descent makes the guesses.

    On a large face it may be rough once it has gained `plenty`, since it cannot then be the last.
    """
    hessian, l1 = faces.hessian, np.repeat(penalty.l1, start.shape[1])
    state = Quadratic(start, gradient, penalty, faces.multiply)
    descend = Descend(hessian, l1, state.point.reshape(-1), state.gradient.reshape(-1), 6)
    # Descent alone may settle for less than one factor would cost.
    before, n_sweeps = 0.0, 3
    while n_sweeps <= len(hessian) / 20:
        run(descend._replace(n_sweeps=n_sweeps))
        gain = state.gain()
        if gain - before <= 0.03 * gain:
            if gain > plenty:
                return state.step(), gain
            break
        before, n_sweeps = gain, 2 * n_sweeps
    held, gains, at_guess = True, [0.0], 0.0
    for _ in range(MAX_SOLVES):
        # Guess anew only on a solved face, or descent would bring back what the solve removed.
        if held:
            state.settle()
            run(descend)
            at_guess = gains[-1]
        rough = gains[-1] > plenty and np.count_nonzero(state.point) > LARGE_FACE
        state.damping *= rough
        held = state.move_on_face(faces.solve, entering=False)
        gains.append(state.gain())
        if rough:
            if gains[-1] - gains[max(-4, -len(gains))] <= 0.05 * gains[-1] or (
                held and not state.wants_more()
            ):
                break
        elif held and (not state.wants_more() or gains[-1] - at_guess <= 1e-9 * gains[-1]):
            break
    return state.step(), gains[-1]


def implicit_step(
    solve: FaceSolver, multiply: Operator, start: np.ndarray, gradient: np.ndarray, penalty: Penalty
) -> np.ndarray:
    """With only the Hessian's products, where every coefficient that is pulled from zero enters."""
    state = Quadratic(start, gradient, penalty, multiply)
    state.damping, gains = 1e-2, [0.0]
    for count in range(30):
        held = state.move_on_face(solve, entering=count % 2 == 0)
        gains.append(state.gain())
        if count and (held or count % 2) and gains[-1] - gains[-3] < 0.05 * gains[-1]:
            break
    return state.step()
