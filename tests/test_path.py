"""Paths against an independent optimum at each point."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from fastlogreg import SeparationWarning, logistic_regression_path
from tests.reference import Reference, make_data


def worst_gap(path, X, y, **options):
    return max(
        Reference(X, y, C=C, **options).gap(SimpleNamespace(coef_=coef, intercept_=intercept))
        for C, coef, intercept in zip(path.Cs, path.coefs, path.intercepts, strict=True)
    )


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array])
def test_every_point_is_exact(layout, n_classes, l1_ratio):
    X, y = make_data(n_classes=n_classes, raw=True)
    path = logistic_regression_path(layout(X), y, Cs=12, l1_ratio=l1_ratio)
    assert path.coefs.shape == (12, 1 if n_classes == 2 else 3, len(path.names))
    assert worst_gap(path, layout(X), y, l1_ratio=l1_ratio) <= 1e-6


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array])
def test_more_columns_than_rows(layout, n_classes):
    X, y = make_data(60, 400, n_classes)
    path = logistic_regression_path(layout(X), y, Cs=25, l1_ratio=1)
    some = path._replace(Cs=path.Cs[::4], coefs=path.coefs[::4], intercepts=path.intercepts[::4])
    assert worst_gap(some, layout(X), y, l1_ratio=1) <= 1e-6


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_default_grid_starts_where_the_first_coefficient_enters(fit_intercept):
    X, y = make_data()
    rng = np.random.default_rng(1)
    weight, offset, factor = rng.random(600), rng.normal(size=600), np.arange(7.0)
    shared = {"l1_ratio": 0.7, "offset": offset, "fit_intercept": fit_intercept}
    options = {"sample_weight": weight, "penalty_factor": factor} | shared
    path = logistic_regression_path(X, y, Cs=5, **options)
    assert path.coefs[0, 0, 0] and not path.coefs[0, 0, 1:].any()
    assert logistic_regression_path(X, y, Cs=path.Cs[:1] * 1.001, **options).coefs[0, 0, 1:].any()
    assert worst_gap(path, X, y, weight=weight, factor=factor, **shared) <= 1e-6


def test_the_given_order_is_kept():
    X, y = make_data()
    path = logistic_regression_path(X, y, Cs=[1, np.inf, 0.01, 1])
    assert path.Cs.tolist() == [1, np.inf, 0.01, 1]
    assert worst_gap(path, X, y) <= 1e-6


@pytest.mark.parametrize("options", [{"Cs": []}, {"Cs": [-1]}, {"Cs": 2.5}, {"l1_ratio": 2}])
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        logistic_regression_path(*make_data(), **options)


@pytest.mark.parametrize("options", [{"Cs": [np.inf, 1]}, {"Cs": 3, "penalty_factor": [0, 1]}])
def test_a_path_warns_once_of_separation(options):
    X = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.warns(SeparationWarning, match="'x0'") as caught:
        logistic_regression_path(X, X[:, 0] > 0, **options)
    assert len(caught) == 1


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["raw", "repeated rows", "timestamp", "float32 columns"])
def test_far_more_columns_than_rows(kind, n_classes, fit_intercept):
    X, y = make_data(24, 70, n_classes, raw=kind == "raw")
    rng = np.random.default_rng(0)
    if kind == "repeated rows":
        X[:4] = X[4:8]
    if kind == "timestamp":
        X[:, 0] = 1.7e9 * fit_intercept + 3e3 * rng.random(24)
    X = np.asfortranarray(X, np.float32) if kind == "float32 columns" else X
    weights, Cs = rng.integers(1, 4, 24), [1e-3, 0.1, 10]
    path = logistic_regression_path(X, y, Cs=Cs, fit_intercept=fit_intercept, sample_weight=weights)
    assert worst_gap(path, X, y, weight=weights, fit_intercept=fit_intercept) < 1e-6
