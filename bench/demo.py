"""Fit generated and real data beside scikit-learn, and print times and objectives."""

import time
import warnings

import numpy as np
from sklearn.datasets import load_breast_cancer

from bench.heavy import clicks
from bench.ours import estimator
from bench.problem import Problem
from bench.scoring import Objective
from bench.synthetic import dense


def timed_fit(model, problem):
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(problem.X, problem.y)
    return time.perf_counter() - start, sorted({w.category.__name__ for w in caught})


def compare(title, problem):
    n_rows, n_columns = problem.X.shape
    print(f"\n{title}: {n_rows:,} x {n_columns}, {problem.X.dtype}", flush=True)
    objective = Objective(problem)
    for contender in ("fastlogreg", "scikit-learn"):
        model = estimator(contender)
        first_seconds, _ = timed_fit(model, problem)
        seconds, warned = timed_fit(model, problem)
        value = objective.value(np.column_stack([model.coef_, model.intercept_]).astype(float), 1)
        proof = f"proved gap {model.gap_:.0e}" if hasattr(model, "gap_") else ""
        print(
            f"  {contender:<13}{seconds:8.3f} s (first call {first_seconds:6.3f} s)"
            f"   objective {value:,.4f}  {proof}{' '.join(warned)}",
            flush=True,
        )


if __name__ == "__main__":
    print("Default settings; a lower objective is better. Our first call compiles, once.")
    compare("Generated rows", dense(3_000_000, 50, rho=0.8))
    compare("A hashed click log", clicks(500_000))
    compare("Breast cancer, unscaled", Problem(*load_breast_cancer(return_X_y=True)))
