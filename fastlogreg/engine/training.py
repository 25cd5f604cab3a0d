"""From a problem and settings to coefficients: choose the solver, and round what it finds."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..inference import firth
from ..inference.separation import warn_if_separated
from ..kernels.runtime.parallel import serial_blas
from ..objective.function import Objective, Point
from ..read.problem import Problem
from ..solvers import exact
from ..solvers.newton import Report, Solution, Status
from ..solvers.stochastic import sgd
from ..solvers.stopping import FINEST, Certificate, rise_to
from ..sources.matrices import FLOAT32
from .settings import Settings, objective_for
from .shortfall import warn_of_shortfall
from .stream import State, state_after_fit

FLOAT32_SHARE = 2.5e-7  # the most that float32 coefficients may add to the gap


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
        start = np.zeros(objective.shape) if start is None else start
        point = objective.evaluate_checked(objective.penalty.clipped(start))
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

    def tell(point: Point, gap: float) -> bool:
        def coefficients() -> tuple[np.ndarray, np.ndarray]:
            return _public(problem, point.on_host(), FLOAT32_SHARE * point.value)[:2]

        return report(Iteration(point.value, gap, coefficients))

    solution = solve(objective, settings, None if start is None else objective.centred(start), tell)
    point, excess, goal = solution.point, solution.certificate.excess, max(settings.gap, FINEST)
    room = point.value * goal / (1 + goal) - excess
    coef, intercept, rise = _public(
        problem, point, min(room if room > 0 else math.inf, FLOAT32_SHARE * point.value)
    )
    gap = math.nan if settings.firth else Certificate(excess + rise).gap(point.value + rise)
    converged = solution.status == Status.CONVERGED if settings.firth else gap <= goal
    if not settings.firth and warn_if_separated(problem, solution):
        converged = False
    elif not converged:
        warn_of_shortfall(problem, settings, solution, gap)
    state = state_after_fit(settings, point) if settings.sgd and solution.n_iter else None
    return Fit(coef, intercept, gap, converged, solution.n_iter, objective.n_passes, state)


def _public(problem: Problem, point: Point, allowed: float) -> tuple[np.ndarray, np.ndarray, float]:
    """`coef_` and `intercept_`, and what their rounding adds to the value.

    They are in X's dtype, or in float64 where float32 would add more than is `allowed`.
    """
    objective = point.objective
    if problem.dtype == FLOAT32:
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = point.coefficients.astype(FLOAT32).astype(np.float64)
            # The intercept is taken from the rounded slopes, to cancel their errors.
            rounded[0] = point.coefficients[0]
            rounded = objective.uncentred(rounded).astype(FLOAT32).astype(np.float64)
            centred = objective.centred(rounded)
            if objective.free_intercept and objective.link.shift_invariant:
                centred[0] -= np.mean(centred[0] - point.coefficients[0])
            if (rise := rise_to(point, centred, allowed)) <= allowed:
                coef, intercept = problem.to_public(rounded)
                return coef.astype(FLOAT32), intercept.astype(FLOAT32), rise
    return *problem.to_public(objective.uncentred(point.coefficients)), 0.0
