"""Fast, exact logistic regression: a drop-in for scikit-learn's, built on Numba."""

from .data.parquet import parquet_batches
from .estimator import LogisticRegression

__all__ = ["LogisticRegression", "parquet_batches"]
