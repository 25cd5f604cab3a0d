"""Minimise a quadratic plus a penalty with kinks: the step of a proximal Newton method.

This is an active-set method (Osborne, Presnell and Turlach, 2000). Guess which coefficients are off
their kinks, solve the linear system of that face, and move as far as pays. The solve is what makes
unscaled and correlated columns converge.
"""

from collections.abc import Callable

import numpy as np

from ..kernels.coefficients import Descend
from ..kernels.runtime.parallel import run
from ..objective.penalty import Penalty
from .linear import Factor, Operator

MAX_SOLVES = 200  # in one step
LARGE_FACE = 150  # coefficients, past which shedding one for each solve is too slow
SLOW = 0.05  # a rough step ends once its last moves add less than this share of its gain
# From a face's mask, its gradient and a damping, the Hessian's solution on that face.
FaceSolver = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


class Subproblem:
    """A point on the way to the minimum, with the quadratic's gradient there."""

    def __init__(
        self, start: np.ndarray, gradient: np.ndarray, penalty: Penalty, multiply: Operator
    ) -> None:
        self.point, self.gradient, self.penalty = start.copy(), gradient.copy(), penalty
        self._start, self._first_gradient, self._multiply = start, gradient, multiply
        # Summed apart from the point, whose rounding would swallow the steps of huge columns.
        self._step = np.zeros_like(start)
        # A face with more coefficients than the data can fix has no minimum. Damping then keeps
        # steps short enough to shed many coefficients at once.
        self.damping = 0.0

    def step(self) -> np.ndarray:
        return np.where(self.penalty.face(self.point), self._step, self.point - self._start)

    def gain(self) -> float:
        """How far the value has fallen since the start."""
        step, signs = self.step(), np.sign(self._start)
        kinks = signs * step + (abs(self.point) - signs * self.point)
        smooth = np.vdot(self._first_gradient + self.gradient, step) / 2
        return -float(smooth + np.sum(self.penalty.l1 * kinks))

    def _move(self, change: np.ndarray, product: np.ndarray) -> None:
        self.point = self.penalty.stepped(self.point, change)
        self._step += change
        self.gradient += product

    def shift(self) -> None:
        """Shift softmax rows, which the loss cannot see, to where the penalty is least."""
        if self.point.shape[1] > 1:
            change = np.broadcast_to(-self.penalty.best_shift(self.point), self.point.shape)
            self._move(change, self.penalty.l2 * change)

    def descend(self, hessian: np.ndarray, n_sweeps: int) -> None:
        """Coordinate descent, which is quick to guess the face."""
        penalty, before = self.penalty, self.point.copy()
        l1, lower, upper = (
            np.repeat(limit, before.shape[1]) for limit in (penalty.l1, *penalty.bounds)
        )
        run(
            Descend(
                hessian,
                l1,
                lower,
                upper,
                self.point.reshape(-1),
                self.gradient.reshape(-1),
                n_sweeps,
            )
        )
        self._step += self.point - before

    def wants_more(self) -> bool:
        """Whether the gradient would move a coefficient off its kink."""
        violation = self.penalty.violation(self.point, self.gradient * (1 - 1e-9))
        return bool(violation[~self.penalty.face(self.point)].any())

    def move_on_face(self, solve: FaceSolver, entering: bool, exactly: bool = True) -> bool:
        """Move towards the face's minimum. True if no kink stood in the way."""
        point, face = self.point, self.penalty.face(self.point)
        violation = self.penalty.violation(point, self.gradient)
        lower, upper = (end - point for end in self.penalty.piece(point, -violation))
        wanted = face | (violation != 0) if entering else face
        while True:  # those that would enter on the wrong side must wait
            direction = -solve(wanted, violation * wanted, self.damping) * wanted
            room = np.where(direction < 0, lower, upper) / direction
            if not (exactly and (wrong := (room == 0) & (direction != 0)).any()):
                break
            wanted = wanted & ~wrong
        first_kink = np.min(room, where=room > 0, initial=1.0)
        for length in sorted({max(first_kink, share) for share in (1, 0.3, 0.03, 0)}, reverse=True):
            crossed = (room <= length * (1 + 1e-12)) & (direction != 0)
            change = np.where(crossed, np.where(direction < 0, lower, upper), length * direction)
            product = self._multiply(change)
            if fell := np.vdot(violation + product / 2, change) < 0:
                self._move(change, product)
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

    def solve(self, face: np.ndarray, right: np.ndarray, damping: float = 0.0) -> np.ndarray:
        solution, kept, key = np.zeros_like(right), np.flatnonzero(face), (face.tobytes(), damping)
        if len(kept):
            if self._latest is None or self._latest[0] != key:
                block = self.hessian[kept].take(kept, axis=1)
                self._latest = key, Factor(block, np.zeros(len(kept)), damping + 1e-15)
            solution.flat[kept] = self._latest[1].solve(right.ravel()[kept])
        return solution


def solve_explicitly(state: Subproblem, faces: Faces, plenty: float) -> None:
    """With the Hessian at hand. A step that gains `plenty` cannot be the last, and may be rough."""
    # Descent alone may settle for less than one factor would cost.
    before, n_sweeps = 0.0, 3
    while n_sweeps <= len(faces.hessian) / 20:
        state.descend(faces.hessian, n_sweeps)
        gain = state.gain()
        if gain - before <= SLOW / 2 * gain:
            if gain > plenty:
                return state.shift()
            break
        before, n_sweeps = gain, 2 * n_sweeps
    held, gains, at_guess = True, [0.0], 0.0
    for _ in range(MAX_SOLVES):
        # Guess anew only on a solved face, or descent would bring back what the solve removed.
        if held:
            state.shift()
            state.descend(faces.hessian, 6)
            at_guess = gains[-1]
        rough = gains[-1] > plenty and np.count_nonzero(state.point) > LARGE_FACE
        state.damping *= rough
        held = state.move_on_face(faces.solve, entering=False)
        gains.append(state.gain())
        if held and (not state.wants_more() or gains[-1] - at_guess <= 1e-9 * gains[-1]):
            break
        if rough and gains[-1] - gains[max(-4, -len(gains))] <= SLOW * gains[-1]:
            break
    state.shift()


def solve_implicitly(state: Subproblem, solve: FaceSolver, exactly: bool) -> None:
    """With only the Hessian's products, where every coefficient that wants to may enter."""
    gains, held = [0.0, 0.0], False
    for count in range(MAX_SOLVES if exactly else 30):
        state.shift()
        # Which coefficients want to enter shows clearly only once the face has been solved.
        held = state.move_on_face(solve, held or not (exactly or count % 2), exactly)
        gains.append(state.gain())
        if held and state.damping < 1e-6 and not state.wants_more():
            break
        slow = gains[-1] - gains[-3] <= SLOW * gains[-1]
        if count and slow and (held or gains[-1] == gains[-3] or (count % 2 and not exactly)):
            break
    state.shift()
