"""Compile kernels ahead of their first use."""

import itertools
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .costs import SMALL_DATA
from .estimators.cv import LogisticRegressionCV
from .estimators.logistic import LogisticRegression
from .kernels.parts import add_parts
from .read.labels import class_totals, encode_labels

LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "sparse": sparse.csr_matrix}


def warmup(
    *,
    dtypes: Iterable[Any] = (np.float32, np.float64),
    layouts: Iterable[str] = ("rows", "columns", "sparse"),
    n_classes: Iterable[int] = (2, 3),
    solvers: Iterable[str] = ("auto",),
) -> None:
    """Compile what fits and predictions on such data need, into this process and the disk cache.

    Call it when building a container image or starting a server. Each combination takes a few
    seconds the first time, so name only those that you use. Data of up to about 130,000 values
    needs no kernels.

    Parameters
    ----------
    dtypes : iterable of dtypes, default=(np.float32, np.float64)
        Those of X.
    layouts : iterable of str, default=("rows", "columns", "sparse")
        "rows" is C order, and "columns" is Fortran order and data frames.
    n_classes : iterable of int, default=(2, 3)
        Any number above 2 stands for all of them.
    solvers : iterable of str, default=("auto",)
        Add "sgd" for its kernels.

    Examples
    --------
    >>> from fastlogreg import warmup
    >>> warmup(dtypes=["float64"], layouts=["rows"], n_classes=[2])
    """
    layouts = list(layouts)
    if unknown := set(layouts) - set(LAYOUTS):
        raise ValueError(f"Unknown layouts {sorted(unknown)}: choose among {list(LAYOUTS)}.")
    rng = np.random.default_rng(0)
    tall, wide = rng.integers(0, 9, (40_000, 8)), rng.integers(0, 9, (70, 4000))
    text = sparse.random_array((1200, 8000), density=0.015, rng=rng).toarray() > 0
    for dtype, layout, count, solver in itertools.product(dtypes, layouts, n_classes, solvers):
        # L1, float64 arithmetic with the check for separation, no Hessian, text and wide L1.
        fits = (tall, {"l1_ratio": 1}), (tall, {"C": np.inf, "tol": 1e-7}), (wide, {"C": 0.01})
        for values, options in (*fits, (text, {"C": 0.01}), (text, {"C": 0.2, "l1_ratio": 1})):
            X, y = LAYOUTS[layout](values.astype(dtype)), np.arange(len(values)) % min(count, 3)
            LogisticRegression(solver=solver, **options).fit(X, y).predict_proba(X)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            # Dual ascent, which the default solver runs only on far larger data.
            X, y = LAYOUTS[layout](wide.astype(dtype)), np.arange(len(wide)) % min(count, 3)
            LogisticRegression(solver="sgd", max_iter=1, random_state=0).fit(X, y)
        # Held-out scores, weights, and boolean and text labels have kernels of their own.
        X, y = LAYOUTS[layout](tall.astype(dtype)), np.arange(len(tall)) % min(count, 3)
        LogisticRegressionCV(Cs=[0.1, 1.0], cv=2, solver=solver).fit(X, y, np.ones(len(y)))
    for kind in bool, np.int16, np.int32, np.int64, str:
        encode_labels((np.arange(SMALL_DATA + 1) % 2).astype(kind))
    class_totals(encode_labels(np.arange(SMALL_DATA + 1) % 2), np.ones(SMALL_DATA + 1), 1)
    add_parts(np.zeros((2, 1 << 20)), 1)
