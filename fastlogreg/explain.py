"""How the estimators make a summary, and what `firth=True` means beside their other parameters."""

import math
from typing import Any

import numpy as np

from .data.problem import Problem, from_public
from .data.schema import check_columns
from .fitted import dense_coef, schema_of
from .inference.information import check_size
from .inference.summary import Options, not_training_data, summarise
from .inference.table import Summary
from .kernels.parallel import serial_blas
from .parameters import UNSET, InvalidParameterError
from .training import Settings, objective_for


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


def check_request(model: Any, options: Options, in_memory: bool) -> None:
    """Refuse a summary that cannot be made, before any data is read."""
    coef = dense_coef(model)
    check_size(coef.size + len(coef), "summary")
    options.check(in_memory=in_memory)
    if not getattr(model, "refit", True):
        raise ValueError("summary needs refit=True: an average over folds is the fit of no data.")


def summary_of(model: Any, problem: Problem, settings: Settings, options: Options) -> Summary:
    _check_same_model(model, problem)
    coef = dense_coef(model)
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
    check_columns(schema_of(model), schema.names, schema.n_features, type(model).__name__)
    if not np.array_equal(problem.classes, model.classes_):
        raise not_training_data("y has other classes")
    if (schema.categories or None) != getattr(model, "categories_", None):
        raise not_training_data("the categorical columns of X have other levels")
    if problem.has_offset != getattr(model, "uses_offset_", False):
        raise not_training_data(f"the fit had {'no' if problem.has_offset else 'an'} offset")
