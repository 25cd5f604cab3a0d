"""The separation warning, against a linear programme that decides the matter exactly."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from fastlogreg import LogisticRegression
from fastlogreg.inference.separation import SeparationWarning
from tests.reference import make_data


def is_separated(X, y, fit_intercept=True):
    X = np.column_stack([np.full(len(X), float(fit_intercept)), X])
    classes = np.eye(y.max() + 1)
    comparisons = np.array(
        [np.kron(x, classes[own] - rival) for x, own in zip(X, y, strict=True) for rival in classes]
    )
    zeros = np.zeros(len(comparisons))
    return -linprog(-comparisons.sum(axis=0), -comparisons, zeros, bounds=(-1, 1)).fun > 1e-6


def diagnosis(X, y, sample_weight=None, offset=None, **options):
    """The warning's text, or None."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LogisticRegression(**{"C": np.inf, **options})
        model.fit(X, y, sample_weight, offset=offset)
    assert [warning.category for warning in caught] in ([], [SeparationWarning])
    assert model.converged_ == (not caught)
    assert np.isfinite(model.coef_).all()
    return str(caught[0].message) if caught else None


def with_pure_rows(n_rows, n_pure, n_classes=2, n_columns=4):
    """The last column is 1 on a few rows, all of the last class."""
    X, y = make_data(n_rows, n_columns, n_classes)
    marker = np.zeros(n_rows)
    marker[np.flatnonzero(y == n_classes - 1)[7 : 7 + n_pure]] = 1
    return np.column_stack([X, marker]), y


def test_two_by_two_table_with_an_empty_cell():
    X = pd.DataFrame({"dose": [0] * 5 + [1] * 5})
    message = diagnosis(X, [1, 1, 0, 0, 0] + [1] * 5)
    assert "Separation" in message and "'dose'" in message and "firth=True" in message
    assert issubclass(SeparationWarning, ConvergenceWarning)


def test_endometrial(data_folder):
    X = pd.read_parquet(data_folder / "endometrial.parquet")
    assert "by 'NV'. " in diagnosis(X.drop(columns="target"), X["target"])


def test_complete_separation_names_its_cause():
    X, _ = make_data(2000, 6, rho=0)
    assert "by 'x2'. " in diagnosis(X, X[:, 2] > 0.3)


@pytest.mark.parametrize("layout", [np.asarray, np.float32, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows, n_classes", [(300, 2), (300, 3), (200_000, 2)])
def test_a_few_pure_rows(layout, n_rows, n_classes):
    X, y = with_pure_rows(n_rows, 2, n_classes)
    assert "by 'x4'. " in diagnosis(layout(X), y)
    for label in range(n_classes):
        X[np.argmax(y == label), 4] = 1
    assert diagnosis(layout(X), y) is None


@pytest.mark.parametrize("n_rows", [300, 200_000])
def test_a_combination_of_columns(n_rows):
    X, y = with_pure_rows(n_rows, 3)
    X[:, 4] += X[:, 0] - 2 * X[:, 1] + 5
    message = diagnosis(X, y)
    assert [f"'x{j}'" in message for j in range(5)] == [True, True, False, False, True]


def test_a_reference_level():
    X, y = with_pure_rows(5000, 4)
    group = np.where(X[:, 4], "a", np.resize(["b", "c"], len(y)))
    message = diagnosis(pd.DataFrame({"age": X[:, 0], "group": group}), y)
    assert "group[b]" in message and "group[c]" in message and "age" not in message


@pytest.mark.parametrize("n_rows", [500, 100_000])
def test_collinear_columns_are_not_blamed(n_rows):
    X, y = with_pure_rows(n_rows, 5)
    X = np.column_stack([X, X[:, 0], np.full(len(y), 3.0)])
    assert "by 'x4'. " in diagnosis(X, y)
    assert diagnosis(np.delete(X, 4, axis=1), y) is None


@pytest.mark.parametrize("n_rows", [500, 100_000])
def test_only_unpenalised_columns_count(n_rows):
    X, y = with_pure_rows(n_rows, 5)
    assert "by 'x4'. " in diagnosis(X, y, C=1, penalty_factor=[1, 0, 1, 1, 0])
    assert diagnosis(X, y, C=1, penalty_factor=[0, 0, 1, 1, 1]) is None
    assert diagnosis(X, y, C=1e6) is None


def test_rows_without_weight_do_not_count():
    X, y = with_pure_rows(500, 5)
    weights, contrary = np.full(500, 2.0), np.argmin(y)
    X[contrary, 4] = 1
    assert diagnosis(X, y, weights, offset=X[:, 0]) is None
    weights[contrary] = 0
    assert "by 'x4'. " in diagnosis(X, y, weights, offset=X[:, 0])


def test_strong_effects_and_outliers_raise_no_alarm():
    x = np.linspace(-1, 1, 2000)
    y = x > 0
    y[[999, 1000]] = True, False
    assert diagnosis(x[:, None], y) is None
    X, y = make_data(500, 3)
    for label in 0, 1:
        for columns in [0], [0, 1, 2]:
            wild = X.copy()
            wild[np.argmax(y == label), columns] = 1e7
            assert diagnosis(wild, y) is None


def test_too_many_columns_for_a_hessian():
    rng = np.random.default_rng(0)
    assert "Separation" in diagnosis(rng.standard_normal((30, 2500)), np.arange(30) % 2)
    X = sparse.kron(sparse.eye_array(2500), np.ones((4, 1)), format="csr")
    y = np.resize([0, 0, 0, 1, 0, 1, 1, 1], X.shape[0])
    assert diagnosis(X, y, fit_intercept=False) is None
    y[68:72] = 1
    assert "by 'x17'. " in diagnosis(X, y, fit_intercept=False)


def small_problem(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns, n_classes = rng.integers(8, 60), rng.integers(1, 6), rng.integers(2, 4)
    X = rng.standard_normal((n_rows, n_columns))
    X = [X, X.round(), X > 1][seed % 3].astype(float)
    z = X @ rng.standard_normal((n_columns, n_classes)) * rng.choice([1, 3])
    y = np.argmax(z + rng.gumbel(size=z.shape), axis=1)
    y[:n_classes] = np.arange(n_classes)
    return X, y, bool(seed % 5)


def test_agrees_with_a_linear_programme():
    verdicts = []
    for seed in range(150):
        X, y, fit_intercept = small_problem(seed)
        verdicts.append(is_separated(X, y, fit_intercept))
        assert (diagnosis(X, y, fit_intercept=fit_intercept) is not None) == verdicts[-1], seed
    assert 30 < sum(verdicts) < 120


def test_huge_values_among_many_classes_raise_no_alarm():
    for seed in range(20):
        X, y = make_data(400, 3, 6, seed=seed)
        X[[3, 17, 40], 0] = 1e12, -1e12, 1e11
        assert diagnosis(X, y) is None
