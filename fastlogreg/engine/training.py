"""From a problem and settings to coefficients: choose the solver, and report any shortfall."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..inference import firth
from ..inference.separation import warn_if_separated
from ..kernels.runtime.parallel import serial_blas
from ..notices import warn
from ..objective.function import Objective, Point
from ..read.problem import Problem
from ..solvers import exact
from ..solvers.newton import Report, Solution, Status
from ..solvers.stochastic import sgd
from ..sources.matrices import FLOAT32
from .settings import Settings, objective_for
from .stream import State, state_after_fit


class Fit(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    gap: float
    converged: bool
    n_iter: int
    n_passes: float
    stream_state: State | None


class Iteration(NamedTuple):
    value: float
    gap: float  # an estimate
    coefficients: Callable[[], tuple[np.ndarray, np.ndarray]]  # `coef_` and `intercept_`


def solve(
    objective: Objective,
    settings: Settings,
    start: np.ndarray | None = None,
    report: Report | None = None,
) -> Solution:
    """Run the settings' solver from centred coefficients `start`."""
    if settings.max_iter == 0:
        point = objective.evaluate(np.zeros(objective.shape) if start is None else start)
        if math.isinf(point.value):
            objective.source.check_finite()
        return Solution(point, Status.OUT_OF_ITERATIONS, 0)
    if settings.sgd:
        seed = sgd.draw_seed(settings.random_state) if settings.shuffle else None
        steps = sgd.Steps(settings.learning_rate, settings.batch_size, seed)
        return sgd.solve(objective, start, settings.gap, settings.max_iter, report, steps)
    solver = firth.solve if settings.firth else exact.solve
    return solver(objective, start, settings.gap, settings.max_iter, report)


@serial_blas()
def train(
    problem: Problem,
    settings: Settings,
    start: np.ndarray | None,
    report: Callable[[Iteration], bool],
) -> Fit:
    """Fit from uncentred coefficients `start`, and warn unless the promise is kept."""
    objective = objective_for(problem, settings)
    public = partial(public_coefficients, problem, objective, gap=settings.gap)

    def tell(point: Point) -> bool:
        return report(Iteration(point.value, np.nan, partial(public, point)))

    solution = solve(objective, settings, None if start is None else objective.centred(start), tell)
    separated = not settings.firth and warn_if_separated(problem, objective, solution)
    if not separated:
        warn_if_short(solution, settings)
    coefficients, state = public(solution.point), None
    if settings.sgd and solution.n_iter:
        state = state_after_fit(objective, settings, solution.point)
    converged = solution.status == Status.CONVERGED and not separated
    n_passes = objective.rows_read[0] / problem.source.n_rows
    return Fit(*coefficients, np.nan, converged, solution.n_iter, n_passes, state)


def warn_if_short(solution: Solution, settings: Settings) -> None:
    if solution.status == Status.OUT_OF_ITERATIONS:
        cause = f"it used all max_iter={settings.max_iter} iterations. Raise max_iter"
        if settings.sgd and settings.learning_rate is not None:
            cause += ", or use learning_rate='auto': a fixed rate may be too small or too large"
    elif solution.status == Status.STALLED:
        cause = "rounding errors hide further progress. Drop nearly collinear columns, or lower C"
    else:
        return
    warn(f"The fit failed to converge: {cause}.", ConvergenceWarning)


def public_coefficients(
    problem: Problem, objective: Objective, point: Point, gap: float
) -> tuple[np.ndarray, np.ndarray]:
    """`coef_` and `intercept_` in X's dtype, or in float64 where float32 would lose the gap."""
    exact_values = objective.uncentred(point.coefficients)
    if problem.dtype == FLOAT32:
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = point.coefficients.astype(FLOAT32).astype(np.float64)
            # The intercept is taken from the rounded slopes, to cancel their errors.
            rounded[0] = point.coefficients[0]
            rounded = objective.uncentred(rounded).astype(FLOAT32).astype(np.float64)
            if _survives(objective, point, objective.centred(rounded), max(gap, 1e-6) / 4):
                coef, intercept = problem.to_public(rounded)
                return coef.astype(FLOAT32), intercept.astype(FLOAT32)
    return problem.to_public(exact_values)


def _survives(objective: Objective, point: Point, rounded: np.ndarray, gap: float) -> bool:
    if not np.isfinite(rounded).all():
        return False
    errors, diagonal = np.abs(rounded - point.coefficients), objective.last_diagonal
    # A long fit may have rows so far out that they show no curvature, until rounding flips them.
    short = objective.rows_read[0] < 15 * objective.source.n_rows
    if short and diagonal is not None and np.vdot(errors, diagonal**0.5) ** 2 <= gap * point.value:
        return True
    return objective.evaluate(rounded).value <= point.value * (1 + gap)
