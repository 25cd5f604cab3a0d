"""Fast, exact logistic regression: a drop-in for scikit-learn's, built on Numba."""

from . import plot
from .estimators.cv import LogisticRegressionCV
from .estimators.logistic import LogisticRegression
from .estimators.path import logistic_regression_path
from .estimators.saving import _new_model as _new_model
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
from .remote.parquet import parquet_batches
from .warm_up import warmup

__version__ = "0.3.0"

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
