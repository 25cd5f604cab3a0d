"""Coordinate descent on working sets: wide problems with L1 or bounds."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastlogreg import LogisticRegression, LogisticRegressionCV, costs, logistic_regression_path
from fastlogreg.solvers import coordinates, working_sets
from fastlogreg.sources import columns
from tests.reference import Reference, gap, make_data
from tests.test_wide_sparse import documents


@pytest.fixture(autouse=True)
def on_kernels(monkeypatch):
    monkeypatch.setattr(costs, "SMALL_DATA", -1)
    monkeypatch.setattr(working_sets, "are_needed", lambda given: not given.penalty.is_smooth)


@pytest.fixture
def sweeps(monkeypatch):
    """Those of each step. Newton's method is barred from finishing the fit."""
    counts, step = [], coordinates.WorkingSet.step

    def counted(self, enough):
        succeeded = step(self, enough)
        counts.append(self.n_sweeps)
        return succeeded

    monkeypatch.setattr(coordinates.WorkingSet, "step", counted)
    monkeypatch.setattr(coordinates.WorkingSet, "factoring_cost", lambda self: np.inf)
    monkeypatch.delattr(working_sets, "_by_newton")
    return counts


def table_and_matrix(n_classes):
    rng = np.random.default_rng(0)
    X, y = make_data(400, 3, n_classes, raw=True)
    table = pd.DataFrame(X, columns=list("abc"))
    units = rng.integers(80, size=len(y)) * n_classes + y * (X[:, 0] > 0)
    table["unit"] = [f"u{unit:03}" for unit in units]
    table["firm"] = [f"f{unit // 2:03}" for unit in units]  # nested, and so collinear
    return table, pd.get_dummies(table, dtype=float).to_numpy(), y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("layout", ["dense", "sparse", "table"])
@pytest.mark.parametrize(
    "settings",
    [
        {"C": 30, "l1_ratio": 1},
        {"C": 3, "l1_ratio": 0.5, "fit_intercept": False},
        {"C": 1, "lower_bounds": 0, "upper_bounds": 0.5},
    ],
)
def test_it_proves_the_optimum_by_itself(n_classes, layout, settings, sweeps):
    if layout == "table":
        given, X, y = table_and_matrix(n_classes)
    else:
        X, y = (
            documents(n_classes, n_words=250)
            if layout == "sparse"
            else make_data(90, 220, n_classes)
        )
        given = X
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 4, len(y))
    offset = rng.standard_normal((len(y), 1 if n_classes == 2 else n_classes))
    model = LogisticRegression(**settings).fit(given, y, weights, offset=offset)
    assert gap(model, X, y, weights, offset) <= model.gap_ <= 1e-6
    assert sweeps and model.n_iter_[0] == len(model.loss_curve_)


@pytest.mark.parametrize(("n_classes", "most"), [(2, 800), (4, 1200)])
def test_sweeps_are_few_where_columns_are_nearly_equal(n_classes, most, sweeps):
    X, y = documents(n_classes, n_rows=1500, n_words=3000)
    X = sparse.hstack([X, X[:, :40] + 0.1 * X[:, 40:80]], "csr")
    LogisticRegression(C=20, l1_ratio=1).fit(X, y)
    assert sum(sweeps) <= most


def test_a_path_is_proved_at_every_point_in_few_steps(sweeps):
    X, y = make_data(80, 400)
    path = logistic_regression_path(X, y, Cs=60, l1_ratio=1)
    assert path.gaps.max() <= 1e-6 and len(sweeps) <= 3 * 60
    for place in 1, 30, 59:
        model = LogisticRegression()
        model.coef_, model.intercept_ = path.coefs[place], path.intercepts[place]
        assert Reference(X, y, C=path.Cs[place], l1_ratio=1).gap(model) <= path.gaps[place]


def test_folds_that_skip_runs_of_rows_or_lack_a_class(sweeps):
    X, y = documents(3, n_rows=900, n_words=500)
    order = np.argsort(y, kind="stable")
    X, y, train = X[order], y[order], np.arange(300, 900)
    search = LogisticRegressionCV(
        Cs=[1, 5],
        l1_ratios=[1],
        cv=[(train, train), (train[50:], train)],
        use_legacy_attributes=False,
    )
    assert search.fit(X, y).converged_


def test_repeated_entries_counts_and_threads_change_nothing(sweeps):
    X, y = documents(2, n_rows=6000, n_words=3000)
    expected = LogisticRegression(C=5, l1_ratio=1, n_threads=1).fit(X, y)
    model = LogisticRegression(C=5, l1_ratio=1, n_threads=2)
    np.testing.assert_array_equal(model.fit(X, y).coef_, expected.coef_)
    halves = sparse.csr_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)
    margins = expected.decision_function(X)
    np.testing.assert_allclose(model.fit(halves, y).decision_function(X), margins, atol=1e-3)
    np.testing.assert_allclose(
        model.fit_counts(X, np.eye(2)[y]).decision_function(X), margins, atol=1e-3
    )


@pytest.mark.parametrize("cause", ["unpenalised column", "memory", "slow sweeps"])
def test_newton_finishes_what_descent_cannot(cause, monkeypatch):
    X, y = documents(2, n_words=300)
    model, calls, finish = LogisticRegression(C=10, l1_ratio=1), [], working_sets._by_newton
    monkeypatch.setattr(working_sets, "_by_newton", lambda *a: calls.append(1) or finish(*a))
    if cause == "memory":
        monkeypatch.setattr(columns, "MOST_ENTRIES", 0)
        monkeypatch.setattr(columns, "count_values", lambda matrix: 100)
    elif cause == "slow sweeps":
        monkeypatch.setattr(coordinates, "MAX_SWEEPS", 1)
        model.set_params(C=1000)
    else:
        model.set_params(penalty_factor=1.0 * (np.arange(300) != 1))
    assert gap(model.fit(X, y), X, y) <= model.gap_ <= 1e-6
    assert calls and model.n_iter_[0] == len(model.loss_curve_)


def test_max_iter_cuts_it_short(sweeps):
    X, y = documents(2, n_rows=2000)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LogisticRegression(C=1000, l1_ratio=1, max_iter=1).fit(X, y)
    assert model.n_iter_[0] == 1
