"""`standardize=True`."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from fastlogreg import LogisticRegression, LogisticRegressionCV, logistic_regression_path
from tests.reference import gap, make_data


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0.5)])
def test_it_equals_a_scaler_under_the_sample_weights_alone(layout, n_classes, l1_ratio):
    X, y = make_data(n_classes=n_classes, raw=True, density=0.6)
    rng = np.random.default_rng(0)
    X = np.column_stack([X, np.full(len(y), 0.1), 1.7e9 + 1e3 * rng.random(len(y))])
    given = {
        "sample_weight": rng.integers(0, 4, len(y)),
        "offset": rng.standard_normal((len(y), 1 if n_classes == 2 else n_classes)),
    }
    settings = {"C": 0.05, "l1_ratio": l1_ratio, "class_weight": {0: 5}, "tol": 1e-7}
    scaler = StandardScaler().fit(X, sample_weight=given["sample_weight"])
    expected = LogisticRegression(**settings).fit(scaler.transform(X), y, **given)
    model = LogisticRegression(standardize=True, **settings).fit(layout(X), y, **given)
    np.testing.assert_allclose(model.coef_ * scaler.scale_, expected.coef_, atol=1e-5)


def test_levels_are_not_scaled():
    X, y = make_data(n_columns=2, raw=True)
    table = pd.DataFrame({"kind": np.where(X[:, 0] > X[:, 0].mean(), "p", "q"), "size": X[:, 1]})
    model = LogisticRegression(C=0.01, standardize=True).fit(table, y)
    scale = np.std(X[:, 1])
    expected = LogisticRegression(C=0.01).fit(table.assign(size=X[:, 1] / scale), y)
    np.testing.assert_allclose(model.coef_ * [1, 1, scale], expected.coef_, atol=1e-5)


@pytest.mark.parametrize("shape", [(600, 7), (30, 90)])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_paths_and_searches_scale_once_by_all_rows(shape, l1_ratio):
    X, y = make_data(*shape, raw=True)
    scaler = StandardScaler().fit(X)
    pairs = (X, True), (scaler.transform(X), False)
    raw, scaled = (
        logistic_regression_path(X, y, Cs=4, l1_ratio=l1_ratio, standardize=flag, tol=1e-7)
        for X, flag in pairs
    )
    np.testing.assert_allclose(raw.Cs, scaled.Cs, rtol=1e-6)
    np.testing.assert_allclose(raw.coefs * scaler.scale_, scaled.coefs, atol=1e-3)
    settings = {"Cs": [0.1, 1], "l1_ratios": [l1_ratio], "cv": 3, "use_legacy_attributes": False}
    raw, scaled = (
        LogisticRegressionCV(standardize=flag, **settings).fit(X, y) for X, flag in pairs
    )
    np.testing.assert_allclose(raw.scores_, scaled.scores_, atol=2e-3)


def test_batches_counts_and_sgd():
    X, y = make_data(raw=True)
    model = LogisticRegression(C=0.01, standardize=True)
    assert gap(model.fit_batches([(X[:99], y[:99]), (X[99:], y[99:])]), X, y) <= model.gap_ <= 1e-6
    weights = np.arange(len(y)) % 3
    assert gap(model.fit_counts(X, np.eye(2)[y] * weights[:, None]), X, y, weights) <= model.gap_
    assert gap(model.set_params(solver="sgd").fit(X, y), X, y) <= model.gap_ <= 1e-4
    with pytest.raises(ValueError, match="standardize=True is not supported for partial_fit"):
        model.partial_fit(X, y, classes=[0, 1])


def test_a_bad_value_is_still_named():
    X, y = make_data()
    X[70, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 70, column 2"):
        LogisticRegression(standardize=True).fit(X, y)
