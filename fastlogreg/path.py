"""Fits along a grid of strengths, each started from its neighbour."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .beyond_memory import is_elsewhere
from .data.inputs import read_training
from .data.labels import encode_labels
from .data.problem import Problem, in_memory
from .inference.separation import warn_if_separated
from .kernels.parallel import serial_blas
from .objective import Objective, Point
from .parameters import InvalidParameterError, check_parameters, gap_for
from .penalty import Penalty
from .solvers import exact
from .solvers.newton import Newton, Solution, Status
from .training import Settings, objective_for, penalty_for, solve, warn_if_short


class Path(NamedTuple):
    """One model for each value of C, in float64."""

    Cs: np.ndarray
    coefs: np.ndarray  # (Cs, rows of `coef_`, its columns)
    intercepts: np.ndarray  # (Cs, rows of `coef_`)
    n_iter: np.ndarray
    names: np.ndarray  # of the columns


def checked_grid(Cs: Any) -> np.ndarray:
    """The values of C. A count stands for scikit-learn's grid, from 1e-4 to 1e4."""
    if isinstance(Cs, Integral) and int(Cs) >= 1:
        return np.logspace(-4, 4, int(Cs))
    grid = np.array(Cs)
    if grid.ndim != 1 or grid.dtype.kind not in "iuf" or not grid.size or not (grid > 0).all():
        raise InvalidParameterError(
            "The 'Cs' parameter must be an integer of at least 1 or a list of positive numbers. "
            f"Got {Cs!r} instead."
        )
    return grid.astype(np.float64)


def narrowed(problem: Problem, settings: Settings, Cs: np.ndarray, n_walks: int = 1) -> Problem:
    """The same problem in fewer columns, where the fits to come repay the change."""
    even_ridge = not settings.l1_ratio and settings.penalty_factor is None and Cs.max() < np.inf
    few_rows = problem.source.n_rows <= min(20 * len(Cs) * n_walks, 1000)
    # The basis is orthonormal only to some digits, which the finest gaps could feel.
    if even_ridge and few_rows and settings.gap > 1e-11 and not settings.sgd:
        problem = problem.in_span(settings.fit_intercept and settings.intercept_scaling is None)
    return problem.without_empty_columns()


class Walker:
    """Walks the same grid for one problem after another, such as folds, and learns as it goes."""

    def __init__(self, settings: Settings, Cs: np.ndarray) -> None:
        self.settings, self.Cs = settings, Cs
        self.order = np.argsort(Cs, kind="stable")
        self.shortfall: Solution | None = None
        self._guide: list[tuple[np.ndarray, bool]] = []  # solutions, and whether each was a leap

    def walk(self, problem: Problem, objective: Objective) -> Iterator[tuple[int, Solution]]:
        """Each place in the grid with its solution, from the strongest penalty to the weakest."""
        settings, newton, trail = self.settings, Newton(), []
        unit = penalty_for(problem, settings._replace(C=1.0))
        objective = objective.on(problem.source)
        # With one class left, only the intercept has anything to learn, and it has no optimum.
        hopeless = objective.free_intercept and np.count_nonzero(problem.source.class_totals) < 2
        last: Point | None = None
        for step, place in enumerate(self.order):
            C = float(self.Cs[place])
            objective = objective.with_penalty(Penalty(unit.l1 / C, unit.l2 / C))
            if hopeless:
                solution = Solution(objective.evaluate(objective.null_model()), Status.CONVERGED, 0)
            elif settings.sgd or settings.max_iter == 0:
                start = None if last is None else last.coefficients
                solution = solve(objective, settings, start)
            else:
                begin = self._start(step, last, objective)
                solution = exact.solve(
                    objective, begin, settings.gap, settings.max_iter, None, newton
                )
            if solution.status != Status.CONVERGED and self.shortfall is None:
                self.shortfall = solution
            last = solution.point
            trail.append((last.coefficients, solution.n_iter > 1))
            if len(trail) == len(self.Cs) and not self._guide and problem.source.class_totals.all():
                self._guide = trail
            yield int(place), solution

    def _start(self, step: int, last: Point | None, objective: Objective) -> Any:
        if not self._guide:
            return last
        guide, leap = self._guide[step]
        if last is None:
            return guide if objective.source.class_totals.all() else None
        if leap and not objective.penalty.has_l1:
            return last.coefficients + guide - self._guide[step - 1][0]
        return last  # its gradient is known, so the first step costs no pass

    def warn_if_short(self) -> None:
        if self.shortfall is not None:
            warn_if_short(self.shortfall, self.settings)


def _lasso_grid(problem: Problem, objective: Objective, settings: Settings, count: int) -> Any:
    """From the C at which the first coefficient enters. `objective` is that of C=1."""
    l1 = objective.penalty.l1
    barred = objective.with_penalty(Penalty(np.where(l1 > 0, 1e200, 0), np.zeros_like(l1)))
    null = exact.solve(barred, None, min(settings.gap, 1e-9), 100).point
    penalised = l1[:, 0] > 0
    pull = float(np.max(np.abs(null.gradient[penalised]) / l1[penalised]))
    # With more columns than rows, weak penalties only fit noise, and slowly.
    span = 1e4 if problem.source.n_rows > problem.width else 1e2
    return np.geomspace(1, span, count) * (1 - 1e-6) / (pull or 1.0)


def logistic_regression_path(
    X: Any,
    y: Any,
    *,
    Cs: Any = 100,
    l1_ratio: float = 0.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    categorical_features: Any = None,
    tol: float = 1e-4,
    max_iter: int = 100,
    n_threads: int | None = None,
) -> Path:
    """Fit `LogisticRegression` for each value of C, far faster than one by one.

    Parameters
    ----------
    X, y, sample_weight, offset
        As for `LogisticRegression.fit`.
    Cs : int or array-like, default=100
        The values, in any order, or their number. A number gives a geometric grid: from 1e-4 to
        1e4 under L2, and otherwise from where the first coefficient enters to 10,000 times that
        (100 times, unless there are more rows than columns).
    l1_ratio, fit_intercept, class_weight, penalty_factor, categorical_features, tol, max_iter, \
n_threads
        As for `LogisticRegression`.

    Returns
    -------
    Path
        A named tuple of `Cs`, `coefs` of shape (n_Cs, 1 or n_classes, n_coefficients),
        `intercepts` of shape (n_Cs, 1 or n_classes), `n_iter` and the coefficients' `names`.
    """
    check_parameters(locals(), "logistic_regression_path")
    if is_elsewhere(X, y):
        raise TypeError("A path needs X in memory. Compute it first, or choose C on a sample.")
    grid = checked_grid(Cs)
    settings = Settings(
        l1_ratio=float(l1_ratio or 0),
        penalty_factor=penalty_factor,
        fit_intercept=bool(fit_intercept),
        gap=gap_for(tol),
        max_iter=max_iter,
    )
    design = read_training(X, categorical_features, settings._replace(C=grid.min()).drop_first)
    labels = encode_labels(y, n_threads)
    problem = in_memory(design, labels, sample_weight, class_weight, offset, n_threads)
    shape = len(grid), problem.source.n_scores
    coefs, intercepts = np.empty((*shape, problem.width)), np.empty(shape)
    n_iter = np.empty(len(grid), np.int32)
    with serial_blas():
        problem = narrowed(problem, settings, grid)
        objective = objective_for(problem, settings)
        if isinstance(Cs, Integral) and objective.penalty.has_l1:
            grid = _lasso_grid(problem, objective, settings, len(grid))
        walker = Walker(settings, grid)
        for place, solution in walker.walk(problem, objective):
            coefficients = objective.uncentred(solution.point.coefficients)
            coefs[place], intercepts[place] = problem.to_public(coefficients)
            n_iter[place] = solution.n_iter
        # The walk ends at the weakest penalty, which leaves free every column that any does.
        weakest = penalty_for(problem, settings._replace(C=float(grid.max())))
        separated = warn_if_separated(problem, objective.with_penalty(weakest), solution)
    if not (separated and walker.shortfall is solution):
        walker.warn_if_short()
    return Path(grid, coefs, intercepts, n_iter, problem.schema.coef_names())
