"""`lower_bounds` and `upper_bounds`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse

from fastlogreg import (
    LogisticRegression,
    LogisticRegressionCV,
    SeparationWarning,
    logistic_regression_path,
)
from tests.reference import Reference, gap, make_data

INF = np.inf
BOUNDS = {
    "lower_bounds": np.array([0, -INF, -0.1, 0.3, -INF, 0, 0.1]),
    "upper_bounds": np.array([INF, 0, 0.1, 0.7, INF, INF, 0.1]),
}


def loans(n_rows=800):
    """Debt lowers the risk here, against a lender's rule."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"town": rng.choice(list("abcd"), n_rows)})
    X[["debt", "age", "late"]] = rng.standard_normal((n_rows, 3))
    margins = X.late - X.debt / 2 + X.town.map({"a": 0, "b": 2, "c": -2, "d": 0.1})
    return X, (margins > rng.logistic(size=n_rows)).to_numpy(int)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("C", [0.1, INF])
def test_against_scipy(n_classes, C):
    X, y = make_data(n_classes=n_classes)
    model = LogisticRegression(C=C, **BOUNDS).fit(X, y)
    reference = Reference(X, y, C=C, **BOUNDS)
    found = optimize.minimize(
        reference.value,
        np.clip(0, reference.lower, reference.upper),
        jac=lambda theta: reference.derivatives(theta)[0],
        bounds=optimize.Bounds(reference.lower, reference.upper),
        tol=1e-14,
    )
    assert reference.value(reference.flatten(model)) / found.fun - 1 <= model.gap_ <= 1e-6
    if n_classes == 2:
        np.testing.assert_allclose(model.coef_[0], found.x[:-1], atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_against_glum(l1_ratio):
    glum = pytest.importorskip("glum")
    X, y = make_data()
    bounds = {"lower_bounds": np.full(7, -0.2), "upper_bounds": np.array([0, 0.3, *[INF] * 5])}
    peer = glum.GeneralizedLinearRegressor(
        family="binomial", alpha=10 / len(y), l1_ratio=l1_ratio, gradient_tol=1e-10, **bounds
    )
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio, **bounds).fit(X, y)
    np.testing.assert_allclose(model.coef_[0], peer.fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array, pd.DataFrame])
def test_a_coefficient_at_its_bound_equals_it(dtype, n_classes, layout):
    X, y = make_data(n_classes=n_classes, n_columns=12)
    X = X.astype(dtype)
    model = LogisticRegression(lower_bounds=-0.1, upper_bounds=0.3).fit(layout(X), y)
    assert model.coef_.dtype == dtype and gap(model, X, y) <= model.gap_ <= 1e-6
    for bound in -0.1, 0.3:
        near = abs(model.coef_ - bound) < 1e-5
        assert near.any() and (model.coef_[near] == bound).all()


def test_every_spelling_and_a_category():
    X, y = loans()
    models = [
        LogisticRegression(lower_bounds=given).fit(X, y)
        for given in (
            {"debt": 0, "town": -0.5, "age": None},
            pd.Series({"debt": 0, "town": -0.5}),
            [-0.5, 0, None, -INF],
            {1: 0, 0: -0.5},
        )
    ]
    one_hot = pd.get_dummies(X, dtype=float)[
        ["town_a", "town_b", "town_c", "town_d", *X.columns[1:]]
    ]
    plain = LogisticRegression(lower_bounds=[-0.5] * 4 + [0, -INF, -INF]).fit(one_hot, y)
    assert plain.coef_[0, 2] == -0.5 and plain.coef_[0, 4] == 0
    for model in models:
        np.testing.assert_allclose(model.coef_, plain.coef_, atol=1e-4)
    restored = pickle.loads(pickle.dumps(models[0]))
    assert restored.lower_bounds == models[0].lower_bounds


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lower_bounds": {"age": 2}, "upper_bounds": 1}, "'age' has a lower bound of 2, which"),
        ({"upper_bounds": {"dept": 0}}, "upper_bounds holds 'dept'"),
        ({"lower_bounds": [0, 0]}, "each of X's 4 columns"),
        ({"lower_bounds": {"late": np.nan}}, "'late' has nan in lower_bounds"),
        ({"lower_bounds": INF}, "has inf in lower_bounds"),
        ({"upper_bounds": "positive"}, "must hold numbers"),
        ({"lower_bounds": 0, "solver": "sgd"}, "take no lower_bounds"),
        ({"upper_bounds": 0, "firth": True}, "combined with upper_bounds"),
    ],
)
def test_bad_bounds(settings, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**settings).fit(*loans())


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_batches_counts_paths_searches_and_warm_starts_agree(l1_ratio, n_classes):
    X, y = make_data(n_classes=n_classes)
    shared = {**BOUNDS, "tol": 1e-7}
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio, warm_start=True, tol=1e-7).fit(X, y)
    expected = model.set_params(**BOUNDS).fit(X, y).coef_
    assert gap(model, X, y) <= model.gap_
    model.set_params(warm_start=False)
    search = LogisticRegressionCV(Cs=[0.5], l1_ratios=[l1_ratio], **shared)
    for coef in (
        model.fit_batches([(X[:200], y[:200]), (X[200:], y[200:])]).coef_,
        model.fit_counts(X, np.eye(n_classes)[y]).coef_,
        logistic_regression_path(X, y, Cs=[0.01, 0.1, 0.5], l1_ratio=l1_ratio, **shared).coefs[2],
        search.fit(X, y).coef_,
    ):
        np.testing.assert_allclose(coef, expected, atol=1e-5)
    assert (search.set_params(refit=False, cv=3).fit(X, y).coef_[:, 6] == 0.1).all()


def test_a_lasso_path_starts_where_the_first_allowed_coefficient_enters():
    X, y = loans()
    X = X[["debt", "age", "late"]]
    path = logistic_regression_path(X, y, Cs=30, l1_ratio=1, upper_bounds={"late": 0})
    assert not path.coefs[0].any() and path.coefs[1, 0, 0] < 0 and not path.coefs[:, 0, 2].any()


@pytest.mark.parametrize("max_iter", [0, 100])
def test_a_bound_away_from_zero_holds_for_empty_columns(max_iter, recwarn):
    X, y = make_data(n_columns=3)
    X = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(y), 400))], "csr")
    model = LogisticRegression(lower_bounds=0.25, max_iter=max_iter).fit(X, y)
    assert (model.coef_[0, 3:] == 0.25).all() and model.converged_ == bool(max_iter)


def test_summary_withholds_errors_at_a_bound_and_holds_those_terms_fixed():
    X, y = loans()
    X = X[["debt", "age", "late"]]
    summary = (
        LogisticRegression(C=INF, lower_bounds={"debt": 0.1, "late": 0}).fit(X, y).summary(X, y)
    )
    peer = sm.Logit(y, sm.add_constant(X[["age", "late"]]), offset=0.1 * X.debt).fit(disp=0)
    assert summary.coef[1] == 0.1 and np.isnan([summary.std_err[1], summary.llr]).all()
    np.testing.assert_allclose(summary.coef[[0, 2, 3]], peer.params, atol=1e-7)
    np.testing.assert_allclose(summary.std_err[[0, 2, 3]], peer.bse, rtol=1e-6)
    assert summary.aic == pytest.approx(peer.aic) and "At a bound: debt." in str(summary)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_bounds_that_change_no_probability_leave_the_summary_alone(n_classes):
    X, y = make_data(n_classes=n_classes, n_columns=3)
    lower = -50 if n_classes == 2 else 0  # a softmax row shifts to meet one bound
    plain, bounded = (
        LogisticRegression(C=INF, lower_bounds=given).fit(X, y).summary(X, y)
        for given in (None, lower)
    )
    np.testing.assert_allclose(bounded.std_err, plain.std_err, rtol=1e-6)
    assert not bounded.notes


QUASI = np.array([[0.0]] * 5 + [[1.0]] * 5), np.array([0, 0, 0, 1, 1] + [1] * 5)
COMPLETE = np.array([[-2.0], [-1], [1], [2]]), np.array([0, 0, 1, 1])


@pytest.mark.parametrize("data", [QUASI, COMPLETE])
@pytest.mark.parametrize("upper", [0, 3, 40])
def test_a_bound_that_stops_a_separation_gives_no_warning(data, upper):
    model = LogisticRegression(C=INF, upper_bounds=upper).fit(*data)
    assert model.converged_ and gap(model, *data) <= model.gap_
    assert model.coef_[0, 0] == upper or (data is QUASI and upper == 40)


@pytest.mark.parametrize("data", [QUASI, COMPLETE])
def test_a_bound_on_the_other_side_does_not(data):
    with pytest.warns(SeparationWarning, match="x0"):
        LogisticRegression(C=INF, lower_bounds=0).fit(*data)
