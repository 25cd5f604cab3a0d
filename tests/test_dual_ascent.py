"""Fits by stochastic dual ascent, against the reference optimum.

Small data stands in for large: it gets the kernels, and is told that no Hessian is affordable.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastlogreg import LogisticRegression, LogisticRegressionCV, costs, logistic_regression_path
from fastlogreg.solvers import newton, planning
from fastlogreg.solvers.stochastic import dual
from fastlogreg.solvers.stochastic.dual import LEAST_COUPLING
from fastlogreg.sources import ascent
from fastlogreg.sources.source import Detail
from tests.reference import gap, make_data
from tests.test_counts import stacked
from tests.test_wide_sparse import documents


@pytest.fixture(autouse=True)
def newton_runs(monkeypatch):
    """Gets an entry whenever Newton's method is started."""
    runs, minimise = [], newton.minimise
    monkeypatch.setattr(costs, "SMALL_DATA", -1)
    monkeypatch.setattr(dual, "LEAST_ASCENT_COST", 0)
    monkeypatch.setattr(dual, "LEAST_COUPLING", 0)
    monkeypatch.setattr(
        planning, "first_plan", lambda o: planning.Plan(Detail.MEANS, o.source.n_rows)
    )
    monkeypatch.setattr(newton, "minimise", lambda *given: runs.append(1) or minimise(*given))
    return runs


def data_in(layout, n_classes, n_rows=3001):
    """X in a layout, the dense matrix that it stands for, and y."""
    X, y = make_data(n_rows, 40, n_classes, density=0.15 if layout == "sparse" else 1)
    if layout == "categories":
        codes = (np.random.default_rng(2).zipf(1.5, (3, n_rows)) + y) % 20
        frame = pd.DataFrame(
            {
                "x": X[:, 0],
                **{n: pd.Categorical(n + c.astype(str)) for n, c in zip("abc", codes, strict=True)},
            }
        )
        return frame, pd.get_dummies(frame).to_numpy(float), y
    convert = {"rows": np.asarray, "columns": np.asfortranarray, "sparse": sparse.csr_array}
    return convert[layout](X), X, y


def assert_proved(model, X, y, *extras, goal=1e-6):
    assert model.converged_ and gap(model, X, y, *extras) <= model.gap_ <= goal


@pytest.mark.parametrize("layout", ["rows", "columns", "sparse", "categories"])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    ("C", "fit_intercept", "extras"), [(1, True, 0), (0.1, False, 0), (0.1, True, 1)]
)
def test_epochs_alone_prove_the_fit(layout, n_classes, C, fit_intercept, extras, newton_runs):
    X, dense, y = data_in(layout, n_classes)
    rng = np.random.default_rng(1)
    weights = rng.integers(0, 4, len(y)) if extras else np.ones(len(y))
    offset = extras * rng.standard_normal((len(y), 1 if n_classes == 2 else n_classes))
    model = LogisticRegression(C=C, fit_intercept=fit_intercept).fit(X, y, weights, offset=offset)
    assert_proved(model, dense, y, weights, offset)
    assert not newton_runs and model.n_iter_[0] == len(model.loss_curve_)


@pytest.mark.parametrize(("layout", "n_classes"), [("rows", 5), ("sparse", 2)])
def test_epochs_alone_prove_a_fit_of_counts(layout, n_classes, newton_runs):
    X, dense, y = data_in(layout, n_classes)
    rng, p = np.random.default_rng(1), (2 * np.eye(n_classes)[y] + 1) / (2 + n_classes)
    counts = rng.multinomial(rng.zipf(2, len(y)) - 1, p)  # a few rows have most of them
    model = LogisticRegression(C=0.1).fit_counts(X, counts)
    assert_proved(model, *stacked(dense, counts))
    assert not newton_runs


@pytest.mark.parametrize("layout", ["rows", "sparse"])
@pytest.mark.parametrize("max_iter", [1, 2, 4, 8])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_bound_holds_far_from_the_optimum(layout, max_iter):
    X, dense, y = data_in(layout, 5)
    model = LogisticRegression(solver="sgd", C=0.01, max_iter=max_iter, random_state=0).fit(X, y)
    assert gap(model, dense, y) <= model.gap_
    assert max_iter < 4 or model.gap_ < 0.1


@pytest.mark.parametrize("layout", ["rows", "sparse"])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "liblinear"},
        {"penalty_factor": np.geomspace(0.1, 10, 40)},
        {"class_weight": {0: 1, 1: 5}},
    ],
)
def test_other_objectives(layout, options, newton_runs):
    X, dense, y = data_in(layout, 2)
    weights = 1 + 4 * y * ("class_weight" in options)
    assert_proved(LogisticRegression(**options).fit(X, y), dense, y, weights)
    assert not newton_runs


@pytest.mark.parametrize("layout", ["rows", "sparse"])
def test_sgd_stays_stochastic(layout, newton_runs):
    X, dense, y = data_in(layout, 5)
    model = LogisticRegression(solver="sgd", random_state=0).fit(X, y)
    assert_proved(model, dense, y, goal=1e-4)
    assert not newton_runs and model.n_iter_[0] == len(model.loss_curve_) > 2


@pytest.mark.parametrize("layout", ["rows", "sparse"])
def test_paths_folds_and_warm_starts(layout, newton_runs):
    X, dense, y = data_in(layout, 5)
    search = LogisticRegressionCV(Cs=[0.01, 0.1, 0.12, 1], cv=3).fit(X, y)
    path = logistic_regression_path(X, y, Cs=[0.1, 0.12])
    model = LogisticRegression(C=0.1, warm_start=True).fit(X, y).set_params(C=0.12).fit(X, y)
    assert search.gap_ <= 1e-6 and path.gaps.max() <= 1e-6 and not newton_runs
    assert_proved(model, dense, y)
    np.testing.assert_allclose(path.coefs[1], model.coef_, atol=5e-3)


def test_rows_sorted_by_class_and_classes_of_one_row(newton_runs):
    X, y = make_data(4000, 300, 3)
    y[:4] = 3, 4, 5, 6
    X, y = X[np.argsort(y)], np.sort(y)
    assert_proved(LogisticRegression(C=0.01).fit(X, y), X, y)
    assert not newton_runs


def test_long_rows_that_differ_only_in_their_labels(newton_runs):
    X, y = documents(5, 600)
    X, y = sparse.vstack([10 * X, 40 * X[:2], 40 * X[:2]], "csr"), np.r_[y, 0, 1, 2, 3]
    model = LogisticRegression().fit(X, y)
    assert model.converged_ and not newton_runs and model.n_passes_ < 300


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("wild", [1e9, 1e25])
def test_newton_ends_what_epochs_cannot(layout, wild):
    X, y = make_data(2000, 10, 3, density=0.5)
    X[:3, 0] = wild
    model = LogisticRegression().fit(layout(X), y)
    assert model.converged_ and model.n_iter_[0] == len(model.loss_curve_)


@pytest.mark.parametrize("layout", ["rows", "sparse"])
def test_a_gap_finer_than_float32(layout):
    X, dense, y = data_in(layout, 2)
    assert gap(LogisticRegression(tol=1e-9).fit(X, y), dense, y) <= 1e-10


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_bad_value_is_located(layout):
    X, y = make_data(2000, 10, 3)
    X[500, 3] = np.nan
    with pytest.raises(ValueError, match="NaN at row 500, column 3"):
        LogisticRegression().fit(layout(X), y)


def test_past_the_memory_budget_there_are_no_epochs(monkeypatch, newton_runs):
    monkeypatch.setattr(ascent, "BUDGET", 0)
    X, y = make_data(2000, 2, 5)
    assert LogisticRegression().fit(X, y).converged_ and newton_runs


def test_threads_do_not_change_the_result():
    X, y = make_data(40_000, 100, 9)
    one, two = (LogisticRegression(C=0.01, n_threads=n).fit(X, y).coef_ for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_raw_numbers_beside_many_levels(n_classes, newton_runs):
    X, dense, y = data_in("categories", n_classes)
    X["x"] = dense[:, 0] = 1e5 * (3 + X["x"].to_numpy())
    model = LogisticRegression().fit(X, y)
    assert_proved(model, dense, y)
    assert not newton_runs and model.n_passes_ < 60


def test_a_weak_penalty_on_nested_levels(newton_runs):
    rng = np.random.default_rng(0)
    fine = rng.zipf(1.2, 30_000) % 8000
    y = rng.normal(size=8000)[fine] + rng.logistic(size=len(fine)) > 0
    X = pd.DataFrame(
        {f"by {n}": np.char.add("level ", (fine % n).astype(str)) for n in (2, 20, 400, 8000)}
    )
    model = LogisticRegression(C=100).fit(X, y)
    assert model.converged_ and not newton_runs and model.n_passes_ < 300


def test_unrelated_columns_are_left_to_l_bfgs(monkeypatch, newton_runs):
    monkeypatch.setattr(dual, "LEAST_COUPLING", LEAST_COUPLING)
    for rho, n_runs in (0.9, 0), (0, 1):
        X, y = make_data(3000, 40, rho=rho)
        assert LogisticRegression().fit(X, y).converged_ and len(newton_runs) == n_runs


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_epochs_settle_on_rare_crossed_levels_with_next_to_no_penalty():
    rng = np.random.default_rng(0)
    codes = rng.integers(1000, size=(5, 10_000))
    y = rng.normal(size=1000)[codes[0]] + rng.logistic(size=10_000) > 0
    X = pd.DataFrame(
        {f"x{j}": np.char.add("level ", each.astype(str)) for j, each in enumerate(codes)}
    )
    curve = (
        LogisticRegression(C=1e4, solver="sgd", max_iter=120, random_state=0).fit(X, y).loss_curve_
    )
    assert curve[19] < 5 * curve[-1]


def test_a_warm_start_at_the_optimum_stays_there():
    X, dense, y = data_in("sparse", 2)
    model = LogisticRegression(tol=1e-9, warm_start=True).fit(X, y).set_params(tol=1e-4).fit(X, y)
    assert_proved(model, dense, y)


def test_rare_levels_have_their_probabilities():
    X, _, y = data_in("categories", 2, 100_000)
    X["rare"] = np.char.add(
        "level ", (np.random.default_rng(0).zipf(1.3, len(y)) % 9000).astype(str)
    )
    found, expected = (
        LogisticRegression(tol=tol).fit(X, y).predict_proba(X) for tol in (1e-4, 1e-7)
    )
    np.testing.assert_allclose(found, expected, atol=0.01)
