"""The swept calls whose cost does not depend on convergence, as we and a peer offer them."""

from functools import partial
from importlib import import_module

import numpy as np
from scipy import special
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from bench import baselines
from bench.ours import estimator
from bench.recorder import OURS

PREDICTIONS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
EPOCHS = ["sgd_epoch", "partial_fit"]
IN_SCIPY = {
    "sigmoid": special.expit,
    "log_sigmoid": special.log_expit,
    "logit": special.logit,
    "softmax": partial(special.softmax, axis=-1),
    "log_softmax": partial(special.log_softmax, axis=-1),
}
LOSSES = ["binary_cross_entropy", "categorical_cross_entropy"]
FUNCTIONS = [*IN_SCIPY, *LOSSES, "loss_and_gradient"]


def peer_of(name):
    return "scipy" if name in IN_SCIPY else "NumPy" if name == FUNCTIONS[-1] else "scikit-learn"


def call_of(name, problem, ours):
    """A function of no arguments that makes the call."""
    make = prediction if name in PREDICTIONS else epoch if name in EPOCHS else function
    return make(name, problem, ours)


def behind_encoder(model, remainder="passthrough"):
    """scikit-learn's model as it must be set up to read a frame with categories."""
    categories = (OneHotEncoder(), make_column_selector(dtype_include="category"))
    return make_pipeline(make_column_transformer(categories, remainder=remainder), model)


def prediction(name, problem, ours):
    X, model = problem.native_input, estimator(OURS if ours else "scikit-learn", max_iter=3)
    if not ours and X.shape != problem.X.shape:
        model = behind_encoder(model)
    return partial(getattr(model.fit(X, problem.y), name), X)


def epoch(name, problem, ours, n_epochs=1):
    X, y, weights = problem.native_input if ours else problem.X, problem.y, problem.sample_weight
    settings = {"l1_ratio": problem.l1_ratio, "max_iter": n_epochs, "random_state": 0}
    if ours:
        model = estimator(OURS, C=problem.C, solver="sgd", **settings)
    else:
        penalty, alpha = "elasticnet" if problem.l1_ratio else "l2", 1 / (problem.C * len(y))
        model = SGDClassifier("log_loss", penalty=penalty, alpha=alpha, tol=None, **settings)
    if name == "partial_fit":
        return partial(model.partial_fit, X, y, np.unique(y), sample_weight=weights)
    return partial(model.fit, X, y, sample_weight=weights)


def function(name, problem, ours):
    X, codes, own = problem.X, problem.class_codes(), getattr(import_module(OURS), name)
    if name in IN_SCIPY:
        values = special.expit(X) if name == "logit" else X
        return partial(own if ours else IN_SCIPY[name], values)
    if name == "binary_cross_entropy":
        return partial(own if ours else log_loss, codes, special.expit(X[:, 0]))
    if name == "categorical_cross_entropy":
        margins = X[:, np.arange(codes.max() + 1) % X.shape[1]]
        return partial(own if ours else log_loss, codes, special.softmax(margins, axis=1))
    coef = np.full(X.shape[1], X.shape[1] ** -0.5, X.dtype)
    return partial(
        own if ours else baselines.loss_and_gradient, X, codes.astype(X.dtype), coef, 0.1
    )
