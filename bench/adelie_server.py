"""Fits lasso paths on request, under adelie's own interpreter (adelie pins NumPy 1).

Reads the problem from the .npz file in argv, then one tolerance a line. Writes each path to the
same file and answers with an empty line.
"""

import os
import sys

import adelie
import numpy as np
from scipy import sparse


def fit_path(X, y, lambdas, tol):
    n_threads = os.cpu_count()
    if sparse.issparse(X):
        matrix = adelie.matrix.sparse(X.tocsc(), n_threads=n_threads)
    else:
        matrix = adelie.matrix.dense(np.asfortranarray(X), n_threads=n_threads)
    state = adelie.grpnet(
        matrix,
        adelie.glm.binomial(y.astype(X.dtype)),
        lmda_path=lambdas.astype(X.dtype),
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        n_threads=n_threads,
        progress_bar=False,
    )
    return {"coefs": state.betas.toarray(), "intercepts": state.intercepts}


def serve(path):
    with np.load(path) as file:
        data = dict(file)
    X = data["X"]
    if "indptr" in data:
        X = sparse.csr_matrix((X, data["indices"], data["indptr"]), data["shape"])
    print(flush=True)
    for line in sys.stdin:
        np.savez(path, **fit_path(X, data["y"], data["lambdas"], float(line)))
        print(flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
