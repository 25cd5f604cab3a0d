"""Fast, exact logistic regression: a drop-in for scikit-learn's, built on Numba."""

from . import plot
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
from .warm_up import warmup

__all__ = [
    "LogisticRegression",
    "SeparationWarning",
    "Summary",
    "binary_cross_entropy",
    "categorical_cross_entropy",
    "log_sigmoid",
    "log_softmax",
    "logit",
    "loss_and_gradient",
    "parquet_batches",
    "plot",
    "sigmoid",
    "softmax",
    "warmup",
]
