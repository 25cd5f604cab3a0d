"""Fast, exact logistic regression: a drop-in for scikit-learn's, built on Numba."""

from .estimator import LogisticRegression

__all__ = ["LogisticRegression"]
