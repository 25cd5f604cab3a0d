"""Fit and score every fold at every point of a grid."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..kernels.runtime.parallel import serial_blas
from ..read.problem import Problem
from ..sources.block import Block
from .folds import fold_of
from .settings import Settings, objective_for
from .walk import Walker

# From test rows, an l1_ratio and the uncentred coefficients at each C, the score at each C.
Score = Callable[[np.ndarray, float, np.ndarray], Any]


class Results(NamedTuple):
    """The first three axes are folds, l1_ratios and Cs."""

    coefficients: np.ndarray  # uncentred, each of shape (1 + matrix columns, scores)
    scores: np.ndarray
    n_iter: np.ndarray
    gap: float  # the worst
    converged: bool
    n_passes: float

    def best(self, by_fold: bool) -> tuple[np.ndarray, np.ndarray]:
        """For each fold, the places of the best l1_ratio and C. A tie goes to the earlier C."""
        scores = np.where(np.isnan(self.scores), -np.inf, self.scores)
        if not by_fold:
            # A fold that the metric is undefined on, whatever the model, has no say.
            defined = ~np.isnan(self.scores).all(axis=(1, 2))
            scores = np.broadcast_to(scores[defined].sum(axis=0), scores.shape)
        flat = scores.swapaxes(1, 2).reshape(len(scores), -1).argmax(axis=1)
        return flat % scores.shape[1], flat // scores.shape[1]


class Watcher(NamedTuple):
    """What `verbose` and callbacks need."""

    task: Any  # the root of the tree of tasks that callbacks see
    verbose: int
    describe: Callable[[np.ndarray], dict[str, Any]]  # the attributes for uncentred coefficients
    take: Callable[[np.ndarray], dict[str, Any]]  # X, y and sample_weight of some rows


@serial_blas()
def search(
    problem: Problem,
    settings: Settings,
    folds: list[tuple[np.ndarray, np.ndarray]],
    l1_ratios: np.ndarray,
    Cs: np.ndarray,
    score: Score,
    watcher: Watcher,
) -> Results:
    assert isinstance(problem.source, Block)
    objective = objective_for(problem, settings)
    objective.evaluate_checked(objective.null_model())  # a fold may skip a bad row
    shape = len(folds), len(l1_ratios), len(Cs)
    coefficients = np.empty((*shape, *objective.shape))
    scores, n_iter = np.empty(shape), np.empty(shape, np.int32)
    walkers = [Walker(problem, settings._replace(l1_ratio=float(ratio)), Cs) for ratio in l1_ratios]
    start = time.perf_counter()
    for f, (train, test) in enumerate(folds):
        fold = problem._replace(source=fold_of(problem.source, train))
        fold_task = watcher.task.subtask(
            "fold", len(l1_ratios) * len(Cs), data=partial(watcher.take, train)
        )
        for r, walker in enumerate(walkers):
            solutions = walker.walk(fold, objective)
            for step in range(len(Cs)):
                task = fold_task.subtask("candidate")
                c, solution, _ = next(solutions)
                coefficients[f, r, c] = objective.uncentred(solution.point.coefficients)
                n_iter[f, r, c] = solution.n_iter
                task.end(partial(watcher.describe, coefficients[f, r, c]))
                if watcher.verbose:
                    print(
                        f"fold {f + 1}/{len(folds)}  l1_ratio {l1_ratios[r]:g}  C {Cs[c]:<9.3g} "
                        f"({step + 1}/{len(Cs)})  {time.perf_counter() - start:.2f} s",
                        flush=True,
                    )
            scores[f, r] = score(test, float(l1_ratios[r]), coefficients[f, r])
        fold_task.end()
    worst = max(walkers, key=lambda walker: walker.worst_gap)
    worst.warn_if_short()
    return Results(
        coefficients, scores, n_iter, worst.worst_gap, worst.converged, objective.n_passes
    )
