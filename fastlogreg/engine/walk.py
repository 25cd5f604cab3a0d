"""Fits along a grid of strengths, each started from its neighbour."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..inference.separation import warn_if_separated
from ..kernels.runtime.parallel import serial_blas
from ..objective.bounds import bounded
from ..objective.function import Objective
from ..read.problem import Problem
from ..solvers import exact
from ..solvers.newton import Solution, Status
from ..solvers.stopping import FINEST, Certificate
from .settings import Settings, objective_for, penalty_for, without_empty_columns
from .shortfall import warn_of_shortfall
from .training import solve


@serial_blas()
def narrowed(problem: Problem, settings: Settings, Cs: np.ndarray, n_walks: int = 1) -> Problem:
    """The same problem in fewer columns, where the fits to come repay the change."""
    uneven = settings.penalty_factor is not None or settings.standardize or settings.has_bounds
    even_ridge = not (settings.l1_ratio or uneven) and Cs.max() < np.inf
    few_rows = problem.source.n_rows <= min(20 * len(Cs) * n_walks, 1000)
    # The basis is orthonormal only to some digits, which the finest gaps could feel.
    if even_ridge and few_rows and settings.gap > FINEST and not settings.sgd:
        problem = problem.in_span(settings.fit_intercept and settings.intercept_scaling is None)
    return without_empty_columns(problem, settings)


class Walker:
    """Walks the same grid for one problem after another, such as folds, and learns as it goes."""

    def __init__(self, whole: Problem, settings: Settings, Cs: np.ndarray) -> None:
        """All folds share the penalty of the `whole` problem, and so its columns' scales."""
        self._penalty = penalty_for(whole, settings._replace(C=1.0))
        self._total_weight = whole.source.total_weight
        self.settings, self.Cs = settings, Cs
        self.order = np.argsort(Cs, kind="stable")
        self.worst_gap = 0.0
        self._worst: tuple[Problem, Solution] | None = None
        self._guide: list[tuple[np.ndarray, bool]] = []  # solutions, and whether each was far

    def walk(self, problem: Problem, objective: Objective) -> Iterator[tuple[int, Solution, float]]:
        """Each place in the grid, its solution and its gap, from the strongest penalty on."""
        unit = self._penalty.scaled(self._total_weight / problem.source.total_weight)
        objective, last, trail = objective.on(problem.source), None, []
        for step, place in enumerate(self.order):
            last = self._solve(objective.with_penalty(unit.scaled(1 / self.Cs[place])), step, last)
            objective, gap = last.point.objective, last.certificate.gap(last.point.value)
            gap = gap if problem.span is None else max(gap, FINEST)
            if gap > self.worst_gap:
                self.worst_gap, self._worst = gap, (problem, last)
            trail.append((last.point.coefficients, last.n_iter > 1))
            if len(trail) == len(self.Cs) and not self._guide and problem.source.class_totals.all():
                self._guide = trail
            yield int(place), last, gap

    def _solve(self, objective: Objective, step: int, last: Solution | None) -> Solution:
        settings, totals = self.settings, objective.source.class_totals
        # With one class left, only the intercept has anything to learn, and it has no optimum.
        if objective.free_intercept and np.count_nonzero(totals) < 2:
            point = objective.evaluate(objective.null_model())
            return Solution(point, Status.CONVERGED, 0, Certificate(0.0))
        if settings.sgd or settings.max_iter == 0:
            return solve(objective, settings, None if last is None else last.point.coefficients)
        limits = settings.gap, settings.max_iter
        guide, far = self._guide[step] if self._guide else (None, False)
        if last is None:
            return exact.solve(objective, guide if totals.all() else None, *limits)
        if far and objective.penalty.is_smooth:
            start = last.point.coefficients + guide - self._guide[step - 1][0]
            return exact.solve(objective, start, *limits, model=last.model)
        # Its gradient is known, so the first step costs no pass.
        return exact.resume(
            last.point.under(objective.penalty), last.model, *limits, descent=last.descent
        )

    @property
    def converged(self) -> bool:
        return self.worst_gap <= max(self.settings.gap, FINEST)

    def warn_if_short(self, told_of_separation: bool = False) -> None:
        if self.converged or self._worst is None:
            return
        problem, solution = self._worst
        if not solution.point.objective.penalty.has_free_slopes or not (
            told_of_separation or warn_if_separated(problem, solution)
        ):
            warn_of_shortfall(problem, self.settings, solution, self.worst_gap)


def _lasso_grid(problem: Problem, objective: Objective, settings: Settings, count: int) -> Any:
    """From the C at which the first coefficient enters. `objective` is that of C=1."""
    penalty, penalised = objective.penalty, objective.penalty.l1[:, 0] > 0
    l1, nearest = penalty.l1, penalty.clipped(np.zeros_like(penalty.l1))
    held = bounded(penalty, *(np.where(l1 > 0, nearest, bound) for bound in penalty.bounds))
    null = exact.solve(objective.with_penalty(held), None, min(settings.gap, 1e-9), 100).point
    # Without L1, the excess is the part of the gradient that bounds leave free to act.
    pulls = penalty.scaled(0).excess(null.coefficients, null.sums.gradient)
    steepest = float(np.max(pulls[penalised] / l1[penalised], initial=0))
    # With more columns than rows, weak penalties only fit noise, and slowly.
    span = 1e4 if problem.source.n_rows > problem.width else 1e2
    return np.geomspace(1, span, count) * (1 - 1e-6) / (steepest or 1.0)


@serial_blas()
def fit_path(
    problem: Problem, settings: Settings, grid: np.ndarray, automatic: bool
) -> tuple[np.ndarray, ...]:
    """The values of C, and each one's `coef_`, `intercept_`, iterations and gap."""
    shape = len(grid), problem.source.n_scores
    coefs, intercepts = np.empty((*shape, problem.width)), np.empty(shape)
    n_iter, gaps = np.empty(len(grid), np.int32), np.empty(len(grid))
    problem = narrowed(problem, settings, grid)
    objective = objective_for(problem, settings)
    if automatic and objective.penalty.l1.any():
        grid = _lasso_grid(problem, objective, settings, len(grid))
    walker = Walker(problem, settings, grid)
    for place, solution, gap in walker.walk(problem, objective):
        coefficients = objective.uncentred(solution.point.coefficients)
        coefs[place], intercepts[place] = problem.to_public(coefficients)
        n_iter[place], gaps[place] = solution.n_iter, gap
    # The walk ends at the weakest penalty, which leaves free every column that any does.
    walker.warn_if_short(told_of_separation=warn_if_separated(problem, solution))
    return grid, coefs, intercepts, n_iter, gaps
