"""Fits a peer on request, under an interpreter of its own. It must run on Python 3.11.

Arguments: the peer's name, and an .npz file that holds the problem. It then reads one tolerance a
line, writes each fit and its time to the same file, and answers with an empty line. Only the
peer's own call is timed.
"""

import os
import sys
import time

import numpy as np
from scipy import sparse


def adelie(X, y, lambdas):
    import adelie

    n_threads = os.cpu_count()
    if sparse.issparse(X):
        matrix = adelie.matrix.sparse(X.tocsc(), n_threads=n_threads)
    else:
        matrix = adelie.matrix.dense(np.asfortranarray(X), n_threads=n_threads)
    family, lambdas = adelie.glm.binomial(y.astype(X.dtype)), lambdas.astype(X.dtype)
    settings = {"early_exit": False, "n_threads": n_threads, "progress_bar": False}

    def fit(tol):
        return adelie.grpnet(matrix, family, lmda_path=lambdas, tol=tol, irls_tol=tol, **settings)

    return fit, lambda state: (state.betas.toarray(), state.intercepts)


def snapml(X, y, **settings):
    from snapml import LogisticRegression

    # A column of ones is how it fits an intercept, but its primal solver then reports a zero.
    ones = np.ones((X.shape[0], 1), X.dtype)
    X = sparse.hstack([X, ones], "csr") if sparse.issparse(X) else np.hstack([X, ones])

    def fit(tol):
        return LogisticRegression(tol=tol, n_jobs=os.cpu_count(), **settings).fit(X, y)

    return fit, lambda model: (np.ravel(model.coef_)[None, :-1], np.ravel(model.coef_)[-1:])


def intelex(X, y, sample_weight=None, **settings):
    from sklearnex.linear_model import LogisticRegression

    def fit(tol):
        return LogisticRegression(tol=tol, **settings).fit(X, y, sample_weight)

    return fit, lambda model: ([model.coef_], [model.intercept_])


def serve(peer, path):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a peer prints must not pass for an answer
    with np.load(path) as file:
        data = {name: value if value.ndim else value.item() for name, value in file.items()}
    if "indptr" in data:
        parts = data["X"], data.pop("indices"), data.pop("indptr")
        data["X"] = sparse.csr_matrix(parts, tuple(data.pop("shape")))
    fit, coefficients = {"adelie": adelie, "snapml": snapml, "scikit-learn-intelex": intelex}[peer](
        **data
    )
    print(file=answers, flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        model = fit(float(line))
        seconds = time.perf_counter() - start
        coefs, intercepts = coefficients(model)
        np.savez(path, coefs=coefs, intercepts=intercepts, seconds=seconds)
        print(file=answers, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
