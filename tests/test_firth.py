"""`firth=True` against brglm2's figures, a closed form and the penalised likelihood itself."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from fastlogreg import LogisticRegression
from tests.reference import make_data


def distance(model, X, y, offset=0.0):
    """From the root of Firth's modified score, in standard errors."""
    p = expit(X @ model.coef_[0] + model.intercept_[0] + offset)
    X = np.column_stack([np.ones(len(X)), X - X.mean(axis=0)]) if model.fit_intercept else X
    covariance = np.linalg.inv((X.T * p * (1 - p)) @ X)
    leverages = p * (1 - p) * np.sum(X @ covariance * X, axis=1)
    score = X.T @ (y - p + leverages * (0.5 - p))
    return np.sqrt(score @ covariance @ score)


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"penalty": None}])
def test_adds_a_half_to_each_cell_of_a_table(options):
    model = LogisticRegression(firth=True, **options)
    model.fit([[0]] * 5 + [[1]] * 5, [1, 1, 0, 0, 0] + [1] * 5)
    assert_allclose(model.intercept_, np.log(2.5 / 3.5), 1e-6)
    assert_allclose(model.coef_, np.log(5.5 / 0.5 * 3.5 / 2.5), 1e-6)
    assert model.converged_ and model.solver_ == "firth"


def test_endometrial(data_folder):
    figures = json.loads((data_folder / "reference.json").read_text())["separation"]
    expected = figures["endometrial"]["firth"]
    data = pd.read_parquet(data_folder / "endometrial.parquet")
    X, y = data[["NV", "PI", "EH"]], data["target"]
    model = LogisticRegression(firth=True).fit(X, y)
    assert_allclose(np.append(model.intercept_, model.coef_), expected["coef"], atol=1e-6)
    summary = model.summary(X, y)
    assert_allclose(summary.coef, expected["coef"], 1e-7)
    assert_allclose(summary.std_err, expected["se"], 1e-7)
    assert_allclose(summary.log_likelihood, expected["loglik"], 1e-8)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("separated", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_solves_the_modified_score(layout, separated, fit_intercept):
    X, y = make_data(400, 5, raw=True)
    y = X[:, 0] > np.median(X[:, 0]) if separated else y
    offset = np.linspace(-1, 1, 400)
    model = LogisticRegression(firth=True, fit_intercept=fit_intercept)
    assert distance(model.fit(layout(X), y, offset=offset), X, y, offset) < 1e-5


def test_categories_and_batches():
    X, y = make_data(300, 2)
    group = np.where((y == 1) & (X[:, 1] > 1), "pure", np.resize(["a", "b"], 300))
    frame = pd.DataFrame({"x": X[:, 0], "group": group})
    model = LogisticRegression(firth=True).fit_batches([(frame[:99], y[:99]), (frame[99:], y[99:])])
    plain = LogisticRegression(firth=True)
    plain.fit(np.column_stack([X[:, 0], group == "b", group == "pure"]), y)
    assert_allclose(model.coef_[0], np.insert(plain.coef_[0], 1, 0), atol=1e-5)


def test_a_duplicated_column_splits_its_weight():
    X, y = make_data(100, 2)
    single = LogisticRegression(firth=True).fit(X, y).coef_[0]
    double = LogisticRegression(firth=True).fit(X[:, [0, 1, 1]], y).coef_[0]
    assert_allclose(double, single[[0, 1, 1]] / [1, 2, 2], 1e-4)


@pytest.mark.parametrize(
    "options",
    [{"C": 2}, {"l1_ratio": 1}, {"penalty": "l2"}, {"penalty_factor": [1, 0]}, {"solver": "sgd"}],
)
def test_other_penalties_are_refused(options):
    with pytest.raises(ValueError, match=f"firth=True .* {next(iter(options))}="):
        LogisticRegression(firth=True, **options).fit(*make_data(50, 2))


def test_limits():
    with pytest.raises(ValueError, match="two classes"):
        LogisticRegression(firth=True).fit(*make_data(50, 2, 3))
    with pytest.raises(ValueError, match="limited to 5,000"):
        LogisticRegression(firth=True).fit(np.eye(4, 6000), [0, 1, 0, 1])
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LogisticRegression(firth=True, max_iter=1).fit(*make_data(50, 2))


def test_the_higher_of_two_maxima():
    X, y = np.c_[[0.0, 1, 2, 2, 3, 4, 16]], [0, 0, 0, 0, 0, 1, 1]
    assert LogisticRegression(firth=True).fit(X, y).coef_.item() == pytest.approx(0.207, abs=1e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", [15, 50, 55, 58, 62, 124, 133, 196, 198, 248, 304, 419])
def test_no_other_start_finds_a_higher_maximum_on_skewed_columns(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([7, 12, 25, 60, 150]), rng.integers(1, 4)
    X = rng.lognormal(0, rng.choice([1, 1.5, 2.5]), (n_rows, n_columns))
    y = (X - np.median(X, axis=0)) @ rng.normal(size=n_columns) + rng.logistic(size=n_rows) > 0
    model, X = LogisticRegression(firth=True).fit(X, y), np.c_[np.ones(n_rows), X]

    def value(beta):
        z = X @ beta
        sign, log_determinant = np.linalg.slogdet((X.T * expit(z) * expit(-z)) @ X)
        return np.logaddexp(0, np.where(y, -z, z)).sum() - (
            log_determinant / 2 if sign > 0 else -1e9
        )

    found = np.r_[model.intercept_, model.coef_[0]]
    scales = rng.choice([-1, 0.03, 0.1, 0.3, 1, 3], (20, len(found)))
    assert value(found) <= min(minimize(value, found * scale).fun for scale in scales) + 1e-5
