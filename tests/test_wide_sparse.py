"""Sparse rows whose coefficients outweigh them, as in text."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

from fastlogreg import LogisticRegression, LogisticRegressionCV, logistic_regression_path
from fastlogreg.sources.epochs import DualAscent


def documents(n_classes, n_rows=300, n_words=4000, seed=0):
    """Rows of unit length, whose words lean towards their class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    words = (rng.zipf(1.1, (n_rows, 40)) + 7 * y[:, None] * rng.integers(2, size=40)) % n_words
    entries = rng.random(words.size), (np.arange(n_rows).repeat(40), words.ravel())
    X = sparse.csr_array(entries, shape=(n_rows, n_words))
    return sparse.csr_array(X / np.sqrt((X**2).sum(axis=1))[:, None]), y


def gap_bound(model, X, y, weights, offset):
    """What the ridge's strong convexity leaves the slopes, and the largest pull on an intercept."""
    margins = X @ model.coef_.T + model.intercept_ + offset
    margins = np.column_stack([0 * margins, margins]) if len(model.coef_) == 1 else margins
    p = softmax(margins, axis=1)
    residuals = (weights[:, None] * (p - np.eye(p.shape[1])[y]))[:, -len(model.coef_) :]
    value = -weights @ np.log(p[np.arange(len(y)), y]) + np.sum(model.coef_**2) / 2 / model.C
    gradient = residuals.T @ X + model.coef_ / model.C
    return model.C * np.sum(gradient**2) / 2 / value, np.abs(residuals.sum(axis=0)).max()


@pytest.mark.parametrize("n_classes", [2, 5, 30])
@pytest.mark.parametrize(
    ("C", "fit_intercept", "extras"), [(1, True, False), (10, False, False), (0.1, True, True)]
)
def test_a_start_by_dual_ascent(n_classes, C, fit_intercept, extras, monkeypatch):
    X, y = documents(n_classes, n_words=40_000 // n_classes)
    epochs, epoch = [], DualAscent.epoch
    monkeypatch.setattr(DualAscent, "epoch", lambda self: epochs.append(1) or epoch(self))
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, len(y)) if extras else np.ones(len(y))
    offset = extras * rng.standard_normal((len(y), 1 if n_classes == 2 else n_classes))
    model = LogisticRegression(C=C, fit_intercept=fit_intercept).fit(X, y, weights, offset=offset)
    bound, pull = gap_bound(model, X, y, weights, offset)
    assert bound < 3e-6 and (pull < 0.05 or not fit_intercept)
    assert epochs and model.n_iter_[0] == len(model.loss_curve_) <= 3


def spread_out(X):
    """The same values, with nine empty columns after each."""
    return sparse.csr_array((X.data, 10 * X.indices, X.indptr), (X.shape[0], 10 * X.shape[1]))


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: LogisticRegression(tol=1e-6).fit(X, y).coef_,
        lambda X, y: LogisticRegression(C=5, l1_ratio=0.5, tol=1e-6).fit(X, y).coef_,
        lambda X, y: (
            LogisticRegression(tol=1e-6, warm_start=True).fit(X[:99], y[:99]).fit(X, y).coef_
        ),
        lambda X, y: LogisticRegressionCV(Cs=[0.1, 1], cv=3, tol=1e-6).fit(X, y).coef_,
        lambda X, y: logistic_regression_path(X, y, Cs=[0.1, 1], tol=1e-6).coefs[1],
    ],
)
def test_empty_columns_get_zeros_and_change_nothing(fit):
    X, y = documents(3, n_words=150)
    expected = np.zeros((3, 1500))
    expected[:, ::10] = fit(X, y)
    np.testing.assert_allclose(fit(spread_out(X), y), expected, atol=1e-4)


def test_a_bad_value_is_named_by_its_column_among_all():
    X, y = documents(3)
    X = spread_out(X)
    X.data[X.indptr[5]] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row 5, column {X.indices[X.indptr[5]]}\\."):
        LogisticRegression().fit(X, y)
