"""`logistic_regression_path`."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..engine.settings import Settings
from ..engine.walk import fit_path
from ..read.counts import labels_or_counts
from ..read.labels import encode_labels
from ..read.on_device import read_training_in_place
from ..read.problem import in_memory
from .beyond_memory import is_elsewhere
from .parameters import check_parameters, gap_for
from .strengths import checked_grid
from .tables import DROP_EMPTY, check_room


class _Models(NamedTuple):
    Cs: np.ndarray
    coefs: np.ndarray  # (Cs, rows of `coef_`, its columns)
    intercepts: np.ndarray  # (Cs, rows of `coef_`)
    n_iter: np.ndarray
    names: np.ndarray  # of the columns


class Path(_Models):
    """One model for each value of C, in float64."""

    gaps: np.ndarray  # beside the tuple, which programs unpack into five names


def logistic_regression_path(
    X: Any,
    y: Any = None,
    *,
    counts: Any = None,
    classes: Any = None,
    Cs: Any = 100,
    l1_ratio: float = 0.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    lower_bounds: Any = None,
    upper_bounds: Any = None,
    standardize: bool = False,
    categorical_features: Any = None,
    tol: float = 1e-4,
    max_iter: int = 100,
    n_threads: int | None = None,
) -> Path:
    """Fit `LogisticRegression` for each value of C, far faster than one by one.

    Parameters
    ----------
    X, y, sample_weight, offset
        As for `LogisticRegression.fit`.
    counts, classes
        In the place of y, as for `LogisticRegression.fit_counts`.
    Cs : int or array-like, default=100
        The values, in any order, or their number. A number gives a geometric grid: from 1e-4 to
        1e4 under L2, and otherwise from where the first coefficient enters to 10,000 times that
        (100 times, unless there are more rows than columns).
    l1_ratio, fit_intercept, class_weight, penalty_factor, lower_bounds, upper_bounds, \
standardize, categorical_features, tol, max_iter, n_threads
        As for `LogisticRegression`.

    Returns
    -------
    Path
        A named tuple of `Cs`, `coefs` of shape (n_Cs, 1 or n_classes, n_coefficients),
        `intercepts` of shape (n_Cs, 1 or n_classes), `n_iter` and the coefficients' `names`.
        Its attribute `gaps` holds each model's `gap_`.

    Raises
    ------
    MemoryError
        Before any fit, if `coefs` would not fit in memory.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from fastlogreg import logistic_regression_path
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> path = logistic_regression_path(X, y, Cs=[0.0001, 0.1], l1_ratio=1)
    >>> path.coefs.shape
    (2, 1, 30)
    >>> path.names[path.coefs[0, 0] != 0].tolist()  # the first column to enter
    ['x23']
    """
    check_parameters(locals(), "logistic_regression_path")
    y = labels_or_counts(y, counts, classes)
    if is_elsewhere(X, y):
        raise TypeError("A path needs X in memory. Compute it first, or choose C on a sample.")
    grid = checked_grid(Cs)
    settings = Settings(
        l1_ratio=float(l1_ratio or 0),
        penalty_factor=penalty_factor,
        lower_bounds=lower_bounds,
        upper_bounds=upper_bounds,
        standardize=bool(standardize),
        fit_intercept=bool(fit_intercept),
        gap=gap_for(tol),
        max_iter=max_iter,
    )
    design = read_training_in_place(
        X, categorical_features, settings._replace(C=grid.min()).drop_first
    )
    labels = encode_labels(y, n_threads)
    problem = in_memory(design, labels, sample_weight, class_weight, offset, n_threads)
    check_room(len(grid), problem.source.n_scores, problem.width, "Use fewer Cs." + DROP_EMPTY)
    *models, gaps = fit_path(problem, settings, grid, automatic=isinstance(Cs, Integral))
    path = Path._make([*models, problem.schema.coef_names()])
    path.gaps = gaps
    return path
