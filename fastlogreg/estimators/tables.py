"""The tables of models that a search or a path returns: their shapes, and the room they need."""

import math
from typing import Any

import numpy as np
import psutil

from ..engine.search import Results
from ..read.problem import Problem
from .strengths import Grid

DROP_EMPTY = (
    " If most columns of a CSR matrix are empty, drop them with X[:, np.unique(X.indices)]."
)


def check_room(n_models: int, n_scores: int, width: int, cure: str, copies: int = 1) -> None:
    """Refuse before the work what the system would end the process for after it."""
    needed, free = 8 * copies * n_models * n_scores * width, psutil.virtual_memory().available
    if needed > free:
        raise MemoryError(
            f"{n_models:,} models of {n_scores:,} x {width:,} coefficients need "
            f"{needed / 1e9:,.1f} GB, but only {free / 1e9:,.1f} GB of memory is free. {cure}"
        )


def _without_empty_columns(problem: Problem) -> Problem:
    """The problem whose `coef_` has only the columns in use, if those are few."""
    if problem.places is None or 2 * len(problem.places) >= problem.width:
        return problem
    return problem._replace(places=None, width=len(problem.places))


def check_room_for_search(problem: Problem, grid: Grid, n_folds: int) -> None:
    n_models = n_folds * len(grid.l1_ratios) * len(grid.strengths)
    width, cure = _without_empty_columns(problem).width, "Use fewer folds, Cs or l1_ratios."
    check_room(n_models, problem.source.n_scores, width, cure, copies=2)  # the solver's and ours


def search_tables(
    problem: Problem,
    results: Results,
    grid: Grid,
    chosen: dict[str, float],
    fit_intercept: bool,
    legacy: bool,
) -> dict[str, Any]:
    """The attributes that describe a search, in scikit-learn's shapes."""
    narrow = _without_empty_columns(problem)
    shape, n_scores = results.scores.shape, problem.source.n_scores
    paths: Any = np.empty((*shape, n_scores, narrow.width + fit_intercept), problem.dtype)
    scores = results.scores.astype(problem.dtype, copy=False)
    for place in np.ndindex(shape):
        coef, intercept = narrow.to_public(results.coefficients[place])
        paths[place] = np.column_stack([coef, intercept]) if fit_intercept else coef
    tables: dict[str, Any] = {**chosen, "scores_": scores, "n_iter_": results.n_iter}
    if legacy:

        def arrange(table: np.ndarray) -> np.ndarray:
            return table.swapaxes(1, 2) if grid.lists_ratios else table[:, 0]

        classes = problem.classes[-n_scores:]
        paths = {label: arrange(paths[..., k, :]) for k, label in enumerate(classes)}
        tables = {name: np.full(n_scores, value) for name, value in chosen.items()}
        tables["scores_"] = {label: arrange(scores).copy() for label in classes}
        tables["n_iter_"] = arrange(results.n_iter)[None]
        if not grid.lists_ratios:
            tables["l1_ratio_"] = np.full(n_scores, None)
    tables["Cs_"], tables["alphas_"] = grid.spellings(grid.strengths)
    tables["l1_ratios_"] = grid.l1_ratios if grid.lists_ratios else np.array([None])
    if narrow is problem:
        return tables | {"coefs_paths_": paths, "_narrow_paths": None}
    assert problem.places is not None
    places = np.append(problem.places, problem.width) if fit_intercept else problem.places
    kept = {"paths": paths, "places": places, "width": problem.width + fit_intercept}
    return tables | {"coefs_paths_": None, "_narrow_paths": kept}


def widened_paths(model: Any) -> Any:
    """`coefs_paths_` of a search that kept them without the empty columns."""
    if not hasattr(model, "_narrow_paths"):
        raise AttributeError(f"{type(model).__name__!r} object has no attribute 'coefs_paths_'")
    paths, places, width = (model._narrow_paths[key] for key in ("paths", "places", "width"))
    tables = paths if isinstance(paths, dict) else {None: paths}
    n_rows, n_scores = sum(math.prod(t.shape[:-1]) for t in tables.values()), len(model.intercept_)
    check_room(n_rows // n_scores, n_scores, width, "They are coefs_paths_." + DROP_EMPTY)
    wide = {
        label: np.zeros((*table.shape[:-1], width), table.dtype) for label, table in tables.items()
    }
    for label, table in tables.items():
        wide[label][..., places] = table
    return wide if isinstance(paths, dict) else wide[None]
