"""In a fresh process: get ready, wait for a line, then import the package, fit and predict."""

import sys

import numpy as np
import pandas as pd
import sklearn.linear_model  # noqa: F401  (start-up is measured beyond this import)
from scipy import sparse

from bench.synthetic import dense, text

KINDS = ["dense", "softmax", "sparse", "lasso", "sgd", "frame", "cv", "summary"]
KINDS += ["small", "small_lasso", "small_rate"]
SETTINGS = {"lasso": {"l1_ratio": 1.0}, "sgd": {"solver": "sgd"}, "summary": {"C": np.inf}}
SETTINGS |= {"small": {"C": np.inf}, "small_lasso": {"l1_ratio": 1.0}}
SETTINGS |= {"small_rate": {"solver": "sgd", "learning_rate": 0.1, "tol": 1e-2}}


def main(kind):
    n_rows = 1000 if kind.startswith("small") else 200_000  # enough for the parallel kernels
    n_classes = 5 if kind == "softmax" else 2
    problem = text(n_rows, 20_000, 20) if kind == "sparse" else dense(n_rows, 20, 0.5, n_classes)
    X, y = problem.X, problem.y
    if kind in ("frame", "small"):
        X = pd.DataFrame(X).add_prefix("x").assign(group=np.resize(list("abcdefg"), n_rows))
    print(flush=True)
    sys.stdin.readline()

    import fastlogreg

    estimator = fastlogreg.LogisticRegressionCV if kind == "cv" else fastlogreg.LogisticRegression
    model = estimator(**SETTINGS.get(kind, {})).fit(X, y)
    model.predict_proba(X)
    if kind == "small":
        for rows in problem.X, sparse.csr_array(problem.X):
            estimator().fit(rows, np.arange(n_rows) % 3).predict(rows)
    if kind in ("summary", "small"):
        model.summary(X, y)
    print("done", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
