"""Minimise the exact loss of a batch, the modelled loss of all earlier rows, and the penalty."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...objective.penalty import ElasticNet, Penalty
from ..history import History
from ..line_search import ARMIJO
from .batch import Batch
from .mixture import ExpectedLoss
from .preconditioner import Preconditioner

GAP = 1e-4  # of the value, as the squared Newton decrement
MAX_STEPS, MAX_CUTS, MAX_SPLITS = 100, 12, 40
STALE = 8  # steps, after which the curvature is taken anew
SHORT = 0.1  # of a step: so it is after one that was cut to less
LONGEST = 20.0  # the spread of a step's changes to the margins, where curvature is nearly zero
STIFFENING = 0.2  # ADMM's penalty parameter, as a share of each coefficient's curvature


class Trial(NamedTuple):
    coefficients: np.ndarray
    value: float
    gradient: np.ndarray  # of all but the penalty's kinks
    loss_gradient: np.ndarray


class Surrogate(NamedTuple):
    """Its values are sums over the rows, not means."""

    batch: Batch
    past: ExpectedLoss
    tilt: np.ndarray  # the past rows' gradient less the mixture's
    penalty: Penalty
    centre: np.ndarray
    start: np.ndarray
    fit_intercept: bool
    row_weight: float  # a typical one

    @property
    def damping(self) -> float:
        """On the intercepts' move, as the tilt may outweigh a rare class's modelled loss."""
        return self.row_weight / 20

    def evaluate(self, at: np.ndarray) -> Trial:
        margins = self.batch.margins(at, self.centre)
        loss, loss_gradient = self.batch.loss_and_gradient(margins, self.centre)
        value, modelled = self.past(at)
        loss_gradient = modelled + self.tilt + loss_gradient
        loss_gradient[0] *= self.fit_intercept
        move, gradient = at - self.start, loss_gradient + self.penalty.l2 * at
        gradient[0] += self.damping * move[0]
        value += loss + np.vdot(self.tilt, move) + self.damping * (move[0] @ move[0]) / 2
        return Trial(at, float(value) + self.penalty.value(at), gradient, loss_gradient)


def minimise(
    surrogate: Surrogate, curvature: Callable[[np.ndarray, float], Preconditioner], n_steps: int
) -> tuple[Trial, Preconditioner]:
    """By L-BFGS, or by proximal steps if the penalty has kinks."""
    penalty, point, age = surrogate.penalty, surrogate.evaluate(surrogate.start), STALE
    stiffening = 0.0 if penalty.is_smooth else STIFFENING
    model = curvature(point.coefficients, stiffening)
    history, age = History(point.gradient.size), 0
    for count in range(n_steps):
        if age >= STALE:
            model = curvature(point.coefficients, stiffening)
            history, age = History(point.gradient.size), 0
        if not penalty.is_smooth:
            step = _proximal_step(point, penalty, model)
        elif history:
            step = penalty.balance(history.step(point.gradient, model.solve, None))
        else:
            step = penalty.balance(-model.solve(point.gradient))
        enough = GAP * (abs(point.value) + surrogate.row_weight)
        if count and -penalty.slope(point.coefficients, point.gradient, step) <= enough:
            break
        spread = math.sqrt(np.max(model.diagonal.T @ step**2) / model.diagonal[0, 0])
        new, length = _backtrack(surrogate, point, step * (LONGEST / max(spread, LONGEST)))
        if length < SHORT and not age and point.value - new.value < enough:
            return new, model
        history.add(point, new)  # type: ignore[arg-type]
        changed = length < SHORT or new.value < point.value / 2
        point, age = new, STALE if changed else age + 1
    return point, model


def _backtrack(surrogate: Surrogate, point: Trial, step: np.ndarray) -> tuple[Trial, float]:
    """`line_search` relies on convexity, which quadrature in many classes keeps only roughly."""
    slope, length = surrogate.penalty.slope(point.coefficients, point.gradient, step), 1.0
    for _ in range(MAX_CUTS if slope < 0 else 0):
        new = surrogate.evaluate(point.coefficients + length * step)
        if (rise := new.value - point.value) <= ARMIJO * length * slope:
            return new, length
        length *= min(0.5, max(0.1, slope * length / (slope * length - rise) / 2))
    return point, 0.0


def _proximal_step(point: Trial, penalty: Penalty, model: Preconditioner) -> np.ndarray:
    """To the minimum of the quadratic model plus the kinks, by ADMM (Boyd et al., 2011)."""
    start, stiffness = point.coefficients, STIFFENING * model.diagonal + 1e-100
    stiffness[0] = 1e-100
    step = np.zeros_like(start)
    dual = (penalty.violation(start, point.gradient) - point.gradient) / stiffness
    for count in range(MAX_SPLITS):
        smooth = model.solve(stiffness * (step - dual) - point.gradient)
        last, step = step, penalty.prox(start + smooth + dual, 1 / stiffness) - start
        dual += smooth - step
        left = np.vdot(stiffness, ((smooth - step) ** 2 + (step - last) ** 2).sum(axis=1))
        if count and left <= 1e-4 * np.vdot(stiffness * step, step):
            break
    if start.shape[1] > 1 and isinstance(penalty, ElasticNet):
        step = (end := start + step) - penalty.best_shift(end) - start
    return step
