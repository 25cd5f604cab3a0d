"""Sparse rows whose coefficients outweigh them, as in text."""

import numpy as np
import pytest
from scipy import sparse

from fastlogreg import LogisticRegression, LogisticRegressionCV, logistic_regression_path


def documents(n_classes, n_rows=300, n_words=4000, seed=0):
    """Rows of unit length, whose words lean towards their class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    words = (rng.zipf(1.1, (n_rows, 40)) + 7 * y[:, None] * rng.integers(2, size=40)) % n_words
    entries = rng.random(words.size), (np.arange(n_rows).repeat(40), words.ravel())
    X = sparse.csr_array(entries, shape=(n_rows, n_words))
    return sparse.csr_array(X / np.sqrt((X**2).sum(axis=1))[:, None]), y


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
