"""Searches and paths whose tables of coefficients would be huge."""

import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastlogreg import LogisticRegressionCV, logistic_regression_path
from fastlogreg.estimators import cv, path
from tests.reference import make_data

X, y = make_data(300, 6, 3)
USED = np.arange(6) * 7


def hashed(width):
    """X with empty columns between its own."""
    narrow = sparse.csr_array(X)
    return sparse.csr_array((narrow.data, USED[narrow.indices], narrow.indptr), (len(X), width))


def leave_free(monkeypatch, n_bytes):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=n_bytes))


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_paths_are_zero_in_the_empty_columns(fit_intercept, legacy):
    options = {"fit_intercept": fit_intercept, "use_legacy_attributes": legacy, "tol": 1e-8}
    search = LogisticRegressionCV(Cs=[0.1, 1], cv=2, **options)
    # The same model fits one after the other, so that nothing may be left of the earlier fit.
    tables = [search.fit(data, y).coefs_paths_ for data in (X, hashed(1000), X)]
    assert "_narrow_paths" not in vars(search)
    narrow, wide, _ = (np.stack(list(t.values())) if legacy else t for t in tables)
    expected = np.zeros((*narrow.shape[:-1], 1000 + fit_intercept))
    expected[..., [*USED, 1000][: 6 + fit_intercept]] = narrow
    assert_allclose(wide, expected, atol=1e-5)


def test_a_search_needs_no_room_for_empty_columns(monkeypatch):
    data, one_model = hashed(2**18), 3 * 2**18 * 8
    LogisticRegressionCV().fit(hashed(1000), y)  # compiling takes memory too
    leave_free(monkeypatch, 10 * one_model)
    tracemalloc.start()
    try:
        search = LogisticRegressionCV().fit(data, y)
        assert tracemalloc.get_traced_memory()[1] < 5 * one_model
    finally:
        tracemalloc.stop()
    assert search._repr_html_() and "coef_" in dir(search)
    assert len(pickle.dumps(search)) < 2 * one_model
    with pytest.raises(MemoryError, match=r"50 models of 3 x 262,145 coefficients need 0.3 GB"):
        search.coefs_paths_  # noqa: B018


def test_what_cannot_fit_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(path, "fit_path", None)
    monkeypatch.setattr(cv, "search", None)
    leave_free(monkeypatch, 10**9)
    with pytest.raises(MemoryError, match=r"100 models .* 2.5 GB, but only 1.0 GB.*fewer Cs"):
        logistic_regression_path(hashed(2**20), y)
    leave_free(monkeypatch, 2 * 50 * 3 * 6 * 8 - 1)
    with pytest.raises(MemoryError, match=r"50 models of 3 x 6 .*fewer folds"):
        LogisticRegressionCV().fit(X, y)
