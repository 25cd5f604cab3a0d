"""From a problem and settings to coefficients: choose the solver, and report any shortfall."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .data.inputs import DropFirst
from .data.matrices import FLOAT32
from .data.problem import Problem
from .data.weights import checked_weights
from .inference import firth
from .inference.separation import warn_if_separated
from .notices import warn
from .objective import Objective, Point
from .penalty import Penalty
from .solvers import exact, sgd
from .solvers.newton import Report, Solution, Status


class Settings(NamedTuple):
    """An estimator's parameters as the engine needs them."""

    C: float = 1.0
    l1_ratio: float = 0.0
    penalty_factor: Any = None
    fit_intercept: bool = True
    intercept_scaling: float | None = None  # if the intercept is penalised
    gap: float = 1e-6
    max_iter: int = 100
    firth: bool = False
    sgd: bool = False
    batch_size: int | None = None  # None is "auto"
    learning_rate: float | None = None
    shuffle: bool = True
    random_state: Any = None

    @property
    def drop_first(self) -> DropFirst:
        """Without a penalty, all levels of a category and the intercept would be collinear."""
        if not math.isinf(self.C):
            return DropFirst.NONE
        return DropFirst.ALL if self.fit_intercept else DropFirst.LATER


def column_factors(problem: Problem, penalty_factor: Any) -> np.ndarray:
    """The penalty's weight on each matrix column."""
    factors = checked_weights(penalty_factor, problem.schema.n_features, "penalty_factor")
    if factors is None:
        return np.ones(problem.source.n_columns)
    categories = problem.schema.categories
    if categories:  # a category's factor covers all its levels
        counts = [len(categories[j]) if j in categories else 1 for j in range(len(factors))]
        factors = np.repeat(factors, counts)
    return factors if problem.places is None else factors[problem.places]


def penalty_for(problem: Problem, settings: Settings) -> Penalty:
    """The penalty that goes with the mean loss."""
    source = problem.source
    strength = source.weight_scale / float(source.class_totals.sum()) / settings.C
    scaling = settings.intercept_scaling if settings.fit_intercept else None
    factors = column_factors(problem, settings.penalty_factor)
    return Penalty.elastic_net(strength, settings.l1_ratio, factors, scaling)


def objective_for(problem: Problem, settings: Settings) -> Objective:
    return Objective(problem.source, penalty_for(problem, settings), settings.fit_intercept)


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


def train(
    problem: Problem,
    objective: Objective,
    settings: Settings,
    start: np.ndarray | None = None,
    report: Report | None = None,
) -> Solution:
    """`solve`, and warn unless the promise is kept."""
    solution = solve(objective, settings, start, report)
    if not settings.firth and warn_if_separated(problem, objective, solution):
        return solution._replace(status=Status.SEPARATED)
    warn_if_short(solution, settings)
    return solution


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
