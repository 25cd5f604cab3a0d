"""Fast, exact logistic regression: a drop-in for scikit-learn's, built on Numba."""

from . import plot
from .cv import LogisticRegressionCV
from .data.parquet import parquet_batches
from .estimator import LogisticRegression
from .functions import (
    binary_cross_entropy,
    categorical_cross_entropy,
    log_sigmoid,
    log_softmax,
    logit,
    loss_and_gradient,
    sigmoid,
    softmax,
)
from .inference.separation import SeparationWarning
from .inference.table import Summary
from .path import logistic_regression_path
from .warm_up import warmup

__all__ = [
    "LogisticRegression",
    "LogisticRegressionCV",
    "SeparationWarning",
    "Summary",
    "binary_cross_entropy",
    "categorical_cross_entropy",
    "log_sigmoid",
    "log_softmax",
    "logistic_regression_path",
    "logit",
    "loss_and_gradient",
    "parquet_batches",
    "plot",
    "sigmoid",
    "softmax",
    "warmup",
]

# Saved models name their class by this public path, so that its file is free to move.
LogisticRegression.__module__ = LogisticRegressionCV.__module__ = __name__
