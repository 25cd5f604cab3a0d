"""How the estimators make a summary, and what `firth=True` means beside their other parameters."""

import math
from typing import Any

import numpy as np

from .beyond_memory import is_elsewhere
from .data.problem import Problem, from_public
from .data.schema import check_columns
from .inference.information import check_size
from .inference.summary import Options, not_training_data, summarise
from .inference.table import Summary
from .kernels.parallel import serial_blas
from .parameters import UNSET, InvalidParameterError
from .training import objective_for


def firth_strength(model: Any) -> tuple[float, float]:
    """C and l1_ratio. Firth's prior takes the place of the default penalty, and joins no other."""
    conflicts = {
        "penalty": model.penalty not in (*UNSET, None),
        "C": model.C not in (1, math.inf),
        "l1_ratio": bool(model.l1_ratio),
        "penalty_factor": model.penalty_factor is not None,
        "solver": model.solver == "sgd",
    }
    for name in filter(conflicts.get, conflicts):
        raise InvalidParameterError(
            f"firth=True has its own penalty and solver, so it cannot be combined with "
            f"{name}={getattr(model, name)!r}. Leave {name} at its default."
        )
    return math.inf, 0.0


def summary_of(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, options: Options
) -> Summary:
    coef = model._dense_coef()
    check_size(coef.size + len(coef), "summary")
    options.check(in_memory=not is_elsewhere(X, y))
    if not getattr(model, "refit", True):
        raise ValueError("summary needs refit=True: an average over folds is the fit of no data.")
    settings = model._settings()
    # Cross-validation reads X once for all its candidates.
    as_read = settings._replace(C=min(getattr(model, "Cs_", [settings.C])))
    problem = model._read(X, y, sample_weight, offset, as_read.drop_first)
    _check_same_model(model, problem)
    with serial_blas():
        objective = objective_for(problem, settings)
        start = objective.centred(from_public(coef, model.intercept_, problem.places))
        return summarise(
            problem,
            objective,
            start,
            options,
            slack=10 * max(settings.gap, 1e-4 if settings.sgd else 1e-6),
            use_firth=settings.firth,
            reweighted=model.class_weight is not None,
        )


def _check_same_model(model: Any, problem: Problem) -> None:
    schema = problem.schema
    check_columns(model._schema(), schema.names, schema.n_features, type(model).__name__)
    if not np.array_equal(problem.classes, model.classes_):
        raise not_training_data("y has other classes")
    if (schema.categories or None) != getattr(model, "categories_", None):
        raise not_training_data("the categorical columns of X have other levels")
    if problem.has_offset != getattr(model, "uses_offset_", False):
        raise not_training_data(f"the fit had {'no' if problem.has_offset else 'an'} offset")
