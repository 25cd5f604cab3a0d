"""Fits along a grid of strengths, each started from its neighbour."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..inference.separation import warn_if_separated
from ..kernels.runtime.parallel import serial_blas
from ..objective.function import Objective, Point
from ..objective.penalty import Penalty
from ..read.problem import Problem
from ..solvers import exact
from ..solvers.newton import Newton, Solution, Status
from .settings import Settings, objective_for, penalty_for
from .training import solve, warn_if_short


@serial_blas()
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


def fit_path(
    problem: Problem, settings: Settings, grid: np.ndarray, automatic: bool
) -> tuple[np.ndarray, ...]:
    """The values of C, and each one's `coef_`, `intercept_`, iterations and gap."""
    shape = len(grid), problem.source.n_scores
    coefs, intercepts = np.empty((*shape, problem.width)), np.empty(shape)
    n_iter = np.empty(len(grid), np.int32)
    with serial_blas():
        problem = narrowed(problem, settings, grid)
        objective = objective_for(problem, settings)
        if automatic and objective.penalty.has_l1:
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
    return grid, coefs, intercepts, n_iter, np.full(len(grid), np.nan)
