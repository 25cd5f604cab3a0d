"""Turn a fitted model into scikit-learn's own."""

import copy
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.pipeline import Pipeline

from ..engine.settings import Settings
from .fitted import dense_coef, schema_of
from .strengths import reciprocal
from .versions import penalty_parameters

SHARED = ("class_weight", "fit_intercept", "max_iter", "random_state", "tol")
FITTED = ("classes_", "coef_", "intercept_", "n_features_in_", "feature_names_in_")


def to_sklearn(model: Any, settings: Settings) -> linear_model.LogisticRegression | Pipeline:
    if getattr(model, "uses_offset_", False):
        raise ValueError("scikit-learn has no equivalent of a model fitted with an offset.")
    plain, schema = _plain_model(model, settings), schema_of(model)
    if not schema.categories:
        return plain
    from .encoder import encoder_for  # scikit-learn's encoders take a while to import

    encoder, places = encoder_for(schema)
    plain.coef_, plain.n_features_in_ = dense_coef(model).take(places, axis=1), len(places)
    vars(plain).pop("feature_names_in_", None)
    return Pipeline([("encoder", encoder), ("model", plain)])


def _plain_model(model: Any, settings: Settings) -> linear_model.LogisticRegression:
    parameters = {name: copy.deepcopy(getattr(model, name)) for name in SHARED}
    parameters["solver"] = "saga" if settings.l1_ratio else "lbfgs"
    if model.solver == "liblinear" and settings.l1_ratio in (0, 1) and np.isfinite(settings.C):
        parameters["solver"] = "liblinear"
        if settings.intercept_scaling != 1:  # it is deprecated, so pass it only where it matters
            parameters["intercept_scaling"] = settings.intercept_scaling
    # The reciprocal of a reciprocal can be a rounding away from what the user gave.
    alpha = np.ravel(model.alpha_ if hasattr(model, "alpha_") else model.alpha)[0]
    alpha = alpha if reciprocal(alpha) == settings.C else reciprocal(settings.C)
    parameters |= penalty_parameters(settings.C, float(alpha), settings.l1_ratio)
    plain = linear_model.LogisticRegression(**parameters)
    for name in FITTED:
        if hasattr(model, name):
            setattr(plain, name, copy.deepcopy(getattr(model, name)))
    plain.n_iter_ = np.array([np.max(getattr(model, "n_iter_", 0))], np.int32)
    return plain
