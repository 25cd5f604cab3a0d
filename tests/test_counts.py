"""`fit_counts`, against the weighted fit on stacked rows and statsmodels' binomial model."""

import tracemalloc
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.model_selection import KFold

from fastlogreg import (
    LogisticRegression,
    LogisticRegressionCV,
    SeparationWarning,
    logistic_regression_path,
    parquet_batches,
)
from fastlogreg.remote import reservoir
from fastlogreg.solvers import planning
from tests.reference import gap, make_data
from tests.test_contract import LAYOUTS, PENALTIES, every_layout, every_link, every_penalty


def votes(n_rows=300, n_classes=2, *, n_columns=5, seed=0, trials=6, raw=True):
    """With no `trials`, a teacher's probabilities, which a linear model can give exactly."""
    rng = np.random.default_rng(seed)
    X = make_data(n_rows, n_columns, seed=seed, raw=raw, density=0.7)[0]
    p = softmax((X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=(n_columns, n_classes)), 1)
    return X, rng.multinomial(rng.integers(trials, size=n_rows), p) if trials else p


def stacked(X, counts, offset=None):
    """X, y, weights and offsets with a row for each count that is not zero."""
    rows, y = counts.nonzero()
    return X[rows], y, counts[rows, y], None if offset is None else offset[rows]


def assert_optimal(model, X, counts, offset=None, promise=1e-6):
    assert model.converged_
    assert gap(model, *stacked(X, counts, offset)) <= model.gap_ <= promise


@every_link
@every_layout
@every_penalty
def test_gap(n_classes, layout, penalty):
    X, counts = votes(n_classes=n_classes)
    X = LAYOUTS[layout](X.astype(np.float32))
    assert_optimal(LogisticRegression(**PENALTIES[penalty]).fit_counts(X, counts), X, counts)


@given(
    st.integers(0, 10**6),
    st.sampled_from([2, 3, 7]),
    st.sampled_from([0, 3, 10**9]),
    st.sampled_from([1e-3, 1, 1e6]),
    st.sampled_from([0, 0.5, 1]),
    st.booleans(),
)
def test_random_fits_are_proved(seed, n_classes, trials, C, l1_ratio, shifted):
    X, counts = votes(150, n_classes, seed=seed, trials=trials, n_columns=3)
    offset = np.cos(np.arange(counts.size)).reshape(counts.shape)
    offset = None if not shifted else offset[:, 0] if n_classes == 2 else offset
    counts = counts + 0.0
    counts[:n_classes] += np.eye(n_classes)
    model = LogisticRegression(C=C, l1_ratio=l1_ratio).fit_counts(X, counts, offset=offset)
    assert_optimal(model, X, counts, offset)


@every_link
@pytest.mark.parametrize("route", ["samples", "no hessian", "sgd", "timestamps", "outlier"])
def test_gap_by_every_route(n_classes, route, monkeypatch):
    X, counts = votes(60_000 if route == "samples" else 400, n_classes, trials=0)
    if route == "no hessian":
        monkeypatch.setattr(planning, "MAX_FACTORED", 0)
    if route == "timestamps":
        X[:, 0] = 1.7e9 + 1e7 * np.cos(np.arange(len(X)))
        X[:, 1] += X[:, 0]
    if route == "outlier":
        X[0, 1:3], counts[0, 1:] = 1e11, 1e-40
    model = LogisticRegression(solver="sgd" if route == "sgd" else "auto", random_state=0)
    assert_optimal(model.fit_counts(X, counts), X, counts, promise=1e-4 if route == "sgd" else 1e-6)


@pytest.mark.parametrize(
    "options", [{"class_weight": "balanced"}, {"class_weight": {0: 3, 1: 1}}, {"firth": True}]
)
def test_other_options_act_as_on_stacked_rows(options):
    X, counts = votes()
    model = LogisticRegression(tol=1e-8, **options)
    expected = model.fit(*stacked(X, counts)[:3]).coef_
    assert_allclose(model.fit_counts(X, counts).coef_, expected, 1e-5)


def test_counts_as_users_hold_them():
    X, counts = votes(n_classes=3)
    expected = LogisticRegression().fit_counts(X, counts, ["a", "b", "c"])
    frame = pd.DataFrame(counts[:, [1, 2, 0]], columns=["b", "c", "a"])
    tables = [frame, frame.astype("Int64"), pl.from_pandas(frame), pa.table(frame)]
    arrays = [frame.to_numpy(kind) for kind in (np.uint8, np.float32, ">f8")]
    arrays += [frame.to_numpy().tolist(), sparse.csr_array(frame.to_numpy())]
    for table, classes in [(t, None) for t in tables] + [(a, frame.columns) for a in arrays]:
        model = LogisticRegression().fit_counts(X, table, classes)
        assert model.classes_.tolist() == ["a", "b", "c"]
        assert_allclose(model.coef_, expected.coef_, 1e-9)


def test_a_level_without_counts_is_not_the_reference():
    X = pd.DataFrame({"arm": ["a", "b", "c"]})
    counts = [[0, 0], [8, 2], [3, 7]]
    with warnings.catch_warnings(action="error"):
        model = LogisticRegression(C=np.inf).fit_counts(X, counts)
    summary = model.summary(X, counts=counts)
    assert summary.names.tolist() == ["intercept", "arm[c]"] and summary.n_obs == 2
    assert_allclose([summary.coef[1], summary.std_err[1]], [2.233592, 1.049376], atol=1e-6)
    assert summary.deviance < 1e-10


def test_rows_are_not_stacked():
    X, counts = votes(40_000, 10, n_columns=30, trials=0, raw=False)
    LogisticRegression().fit_counts(X, counts)
    tracemalloc.start()
    LogisticRegression().fit_counts(X, counts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes  # stacked rows would take 10 times as much


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize("fractions", [False, True])
def test_the_summary_is_that_of_a_binomial_model(cov_type, fractions):
    X, counts = votes(raw=False)
    counts = counts + (0.25 if fractions else np.arange(len(X))[:, None] % 2 == [0, 1])
    groups, offset = np.arange(len(X)) // 5, np.cos(X[:, 0])
    clusters = {"clusters": groups} if cov_type == "cluster" else {}
    model = LogisticRegression(C=np.inf).fit_counts(X, counts, offset=offset)
    options = {"cov_type": cov_type, "weight_type": "frequency", "offset": offset, **clusters}
    summary = model.summary(X, counts=counts, **options)
    glm = sm.GLM(counts[:, ::-1], sm.add_constant(X), sm.families.Binomial(), offset)
    result = glm.fit(
        cov_type=cov_type, cov_kwds={"groups": groups} if clusters else None, tol=1e-13
    )
    assert_allclose([summary.coef, summary.std_err], [result.params, result.bse], 1e-6)
    ours = summary.deviance, summary.log_likelihood, summary.aic, summary.bic
    assert_allclose(ours, [result.deviance, result.llf, result.aic, result.bic_llf], 1e-8)
    assert f"Deviance {result.deviance:,.2f}" in str(summary)
    default = model.summary(X, counts=counts, offset=offset)
    assert default.cov_type == ("HC0" if fractions else "nonrobust")


def test_the_summary_of_three_classes():
    X, counts = votes(n_classes=3)
    model = LogisticRegression(C=np.inf).fit_counts(X, counts)
    ours, expected = model.summary(X, counts=counts), model.summary(*stacked(X, counts)[:3])
    for name in "coef", "std_err", "llr":
        assert_allclose(getattr(ours, name), getattr(expected, name), 1e-6)


@every_link
def test_separation_is_found_as_on_stacked_rows(n_classes):
    X, counts = votes(n_classes=n_classes)
    X[:, 0] = np.arange(len(X)) < 20
    counts[:20, 1] = 0
    model = LogisticRegression(C=np.inf)
    with pytest.warns(SeparationWarning, match="'x0'"):
        model.fit_counts(X, counts)
    ours, expected = model.summary(X, counts=counts), model.summary(*stacked(X, counts)[:3])
    assert ours.separated == expected.separated == ["x0"]
    assert_allclose([ours.coef, ours.std_err], [expected.coef, expected.std_err], 1e-5)


def test_a_minority_in_each_row_rules_out_separation():
    X, counts = np.array([[-1.0], [1.0]]), np.array([[1e9, 1], [1, 1e9]])
    model = LogisticRegression(C=np.inf, max_iter=100).fit_counts(X, counts)
    assert_allclose(model.summary(X, counts=counts).coef, [0, np.log(1e9)], atol=1e-6)


@every_link
@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy", "f1_macro"])
def test_cross_validation_keeps_a_rows_counts_together(n_classes, scoring):
    X, counts = votes(120, n_classes)
    folds, rows = list(KFold(3).split(X)), counts.nonzero()[0]
    options = {"Cs": [1e-3, 1], "scoring": scoring, "tol": 1e-8, "use_legacy_attributes": False}
    ours = LogisticRegressionCV(cv=folds, **options)
    weights = 1 + np.arange(len(X)) % 3
    ours.fit_counts(X, counts, sample_weight=weights)
    counts = counts * weights[:, None]
    folds = [[np.isin(rows, part) for part in fold] for fold in folds]
    expected = LogisticRegressionCV(cv=folds, **options).fit(*stacked(X, counts)[:3])
    assert_allclose(ours.scores_, expected.scores_, 1e-6)
    assert_allclose(ours.coef_, expected.coef_, 1e-5, 1e-9)


def test_default_folds_share_out_rare_classes():
    X, y = make_data(100)
    X, y = X[y.argsort()], np.sort(y)
    ours = LogisticRegressionCV(Cs=2).fit_counts(X, np.eye(2)[y])
    assert_allclose(ours.coef_, LogisticRegressionCV(Cs=2).fit(X, y).coef_, 1e-4)
    with warnings.catch_warnings(action="error"):  # a small table has too few rows to stratify
        LogisticRegressionCV(Cs=2).fit_counts(X[:6], [[9, 1], [1, 9]] * 3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("n_columns", [5, 150])
def test_a_path(l1_ratio, n_columns):
    X, counts = votes(60, 3, n_columns=n_columns, raw=False)
    options = {"Cs": 4, "l1_ratio": l1_ratio, "tol": 1e-7}
    ours = logistic_regression_path(X, counts=counts, **options)
    rows, y, weights, _ = stacked(X, counts)
    if l1_ratio and n_columns > 5:  # its grid depends on the number of rows
        options["Cs"] = ours.Cs
    expected = logistic_regression_path(rows, y, sample_weight=weights, **options)
    assert_allclose(ours.Cs, expected.Cs)
    assert_allclose(ours.coefs, expected.coefs, 1e-3, 1e-4)


@every_link
def test_batches(n_classes, monkeypatch):
    monkeypatch.setattr(reservoir, "MAX_BYTES", 100_000)
    X, counts = votes(6000, n_classes)
    weights = np.arange(len(X)) % 3
    parts = np.array_split(np.argsort(counts[:, 0]), 4)
    batches = [(X[part], counts[part], weights[part]) for part in parts]
    model = LogisticRegression(C=np.inf).fit_batches(batches)
    assert_optimal(model, X, counts * weights[:, None])
    repeated = np.repeat(np.arange(len(X)), weights)
    expected = model.summary(X[repeated], counts=counts[repeated], cov_type="HC1")
    summary = model.summary(batches, cov_type="HC1")
    for name in "std_err", "deviance", "aic":
        assert_allclose(getattr(summary, name), getattr(expected, name), 1e-6)
    with pytest.raises(ValueError, match="batch 1: It has labels, but those before it have counts"):
        model.fit_batches([batches[0], (X, counts[:, 0] % 2)])


def test_parquet(tmp_path):
    X, counts = votes()
    table = pd.DataFrame(X).add_prefix("x").assign(won=counts[:, 1], lost=counts[:, 0])
    table.to_parquet(path := tmp_path / "games.parquet")
    model = LogisticRegression().fit_batches(parquet_batches(path, ["won", "lost"]))
    assert model.classes_.tolist() == ["lost", "won"]
    assert_optimal(model, X, counts)
    with pytest.raises(ValueError, match="not the target"):
        parquet_batches(path, ["won", "lost"], ["x0", "lost"])
    with pytest.raises(ValueError, match="each once"):
        parquet_batches(path, ["won", "won"])


@every_link
def test_a_lasso_on_more_columns_than_rows(n_classes):
    X, counts = votes(60, n_classes, n_columns=230, raw=False)
    assert_optimal(LogisticRegression(l1_ratio=1).fit_counts(X, counts), X, counts)


def test_dask():
    X, counts = votes()
    frame = pd.DataFrame(counts, columns=["no", "maybe"])
    rows = da.from_array(X, chunks=(100, 5))
    for lazy, classes in (dd.from_pandas(frame, 2), None), (da.from_array(counts), frame.columns):
        model = LogisticRegression().fit_counts(rows, lazy, classes)
        assert_array_equal(model.classes_, ["maybe", "no"])
        assert_optimal(model, X, counts[:, ::-1])
    with pytest.raises(ValueError, match="fit_counts"):
        model.fit(rows, da.from_array(counts))


@pytest.mark.parametrize(
    ("counts", "classes", "message"),
    [
        ([0.2, 0.5, 0.9], None, "column_stack"),
        ([[1, 2], [3, -1], [0, 1]], None, "-1 at row 1, column 1"),
        ([[1, 2], [3, 1], [np.nan, 1]], None, "nan at row 2, column 0"),
        ([[1, np.inf], [3, 1], [1, 1]], None, "inf at row 0"),
        ([[1, "a"], [3, 1], [1, 1]], None, "only numbers"),
        ([[1, 0], [3, 0], [1, 0]], None, "Only one class"),
        (np.zeros((3, 2)), None, "all weights are zero"),
        (np.full((3, 2), 1e308), None, "overflows"),
        (np.ones((4, 2)), None, "inconsistent numbers"),
        (np.ones((3, 2)), ["a", "b", "c"], "2 columns"),
        (np.ones((3, 2)), ["a", "a"], "of its own"),
    ],
)
def test_bad_counts(counts, classes, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit_counts([[0], [1], [2]], counts, classes)


def test_fit_names_the_cure():
    X = [[0], [1], [2]]
    with pytest.raises(ValueError, match=r"continuous.*fit_counts"):
        LogisticRegression().fit(X, [0.2, 0.5, 0.9])
    with pytest.raises(ValueError, match=r"fit_counts.*OneVsRestClassifier"):
        LogisticRegression().fit(X, [[0, 1], [1, 1], [1, 0]])
    with pytest.raises(ValueError, match="not both"):
        logistic_regression_path(X, [0, 1, 1], counts=np.ones((3, 2)))
