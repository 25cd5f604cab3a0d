"""Fast, exact logistic regression: a drop-in for scikit-learn's, built on Numba."""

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

__all__ = [
    "LogisticRegression",
    "binary_cross_entropy",
    "categorical_cross_entropy",
    "log_sigmoid",
    "log_softmax",
    "logit",
    "loss_and_gradient",
    "parquet_batches",
    "sigmoid",
    "softmax",
]
