"""Inputs on which common solvers go wrong, most of them silently."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from fastlogreg import LogisticRegression
from tests.reference import Reference, gap, make_data

every_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@every_dtype
def test_rare_events(dtype):
    counts = [5, 100_000, 20, 100_000]
    X, y = np.repeat([0, 0, 1, 1], counts)[:, None].astype(dtype), np.repeat([1, 0, 1, 0], counts)
    model = LogisticRegression().fit(X, y)
    assert (model.coef_.item(), model.intercept_.item()) == pytest.approx(
        (1.12536, -9.70048), abs=1e-4
    )


@every_dtype
def test_raw_breast_cancer(dtype):
    X, y = load_breast_cancer(return_X_y=True)
    model = LogisticRegression().fit(X.astype(dtype), y)
    reference = Reference(X, y)
    assert reference.value(reference.flatten(model)) == pytest.approx(53.7946, abs=1e-4)


@every_dtype
@pytest.mark.parametrize("span", [3e7, 2e3])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_column_of_timestamps(dtype, span, layout):
    X, y = make_data(5000)
    stamps = 1.7e9 + span * np.random.default_rng(1).random(len(y))
    stamped = layout(np.column_stack([X, stamps]).astype(dtype))
    model = LogisticRegression().fit(stamped, y)
    assert gap(model, stamped, y) <= 1e-6
    assert model.score(stamped, y) == pytest.approx(
        LogisticRegression().fit(X, y).score(X, y), abs=0.01
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_integer_weights_are_repeated_rows(n_classes):
    X, y = make_data(200, n_classes=n_classes)
    weights = np.random.default_rng(0).integers(1, 201, len(y))
    weighted = LogisticRegression().fit(X, y, weights)
    repeated = LogisticRegression().fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-3)
    assert gap(repeated, X, y, weights) <= 1e-6


def test_strong_l1_leaves_the_log_odds():
    X, _ = make_data(100)
    model = LogisticRegression(l1_ratio=1, C=1e-4).fit(X, np.arange(100) < 10)
    assert not model.coef_.any()
    assert model.intercept_[0] == pytest.approx(np.log(1 / 9))


@every_dtype
def test_duplicated_and_constant_columns_without_a_penalty(dtype):
    X, y = make_data(raw=True)
    single = LogisticRegression(C=np.inf).fit(X, y)
    model = LogisticRegression(C=np.inf).fit(np.c_[X, X[:, 0], np.full(len(y), 7)].astype(dtype), y)
    np.testing.assert_allclose(model.coef_[0, [0, -2]], single.coef_[0, 0] / 2, rtol=1e-4)
    assert model.coef_[0, -1] == 0


@every_dtype
@pytest.mark.parametrize("closeness", [1e-3, 1e-5])
@pytest.mark.parametrize("n_rows", [2000, 100_000])
def test_signal_in_the_difference_of_nearly_equal_columns(dtype, closeness, n_rows):
    X, y = make_data(n_rows, 3, rho=0)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    X = X.astype(dtype)
    assert gap(LogisticRegression(C=np.inf).fit(X, y), X, y) <= 1e-6


@every_dtype
@pytest.mark.parametrize("n_rows", [1000, 200_000])
@pytest.mark.parametrize("sentinel", [99_999, -99_999, 999_999_999, -999_999_999])
def test_one_wild_value(dtype, n_rows, sentinel):
    X, y = make_data(n_rows, 3, rho=0)
    clean = LogisticRegression().fit(X, y)
    X[17, 0] = sentinel
    X = X.astype(dtype)
    model = LogisticRegression().fit(X, y)
    reference = Reference(X, y)
    # The clean fit is the optimum where the wild row is on its right side.
    starts = reference.flatten(model), reference.flatten(clean)
    best = min(reference.value(starts[1]), reference.value(reference.optimum(starts[0])))
    assert reference.value(starts[0]) <= best * (1 + 1e-6)


@every_dtype
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("sentinel", [9_999_999, -999_999_999, 1e11, 1e13])
def test_one_wild_value_among_many_classes(sentinel, l1_ratio, dtype):
    """The wild row ties some classes' coefficients together, and must let go of the others."""
    for seed in range(12):
        X, y = make_data(400, 3, 6, seed=seed)
        X[17, 0] = sentinel
        X = X.astype(dtype)
        model = LogisticRegression(l1_ratio=l1_ratio)
        assert gap(model.fit(X, y), X, y) <= 1e-6
        assert gap(model.fit_batches([(X[:99], y[:99]), (X[99:], y[99:])]), X, y) <= 1e-6


def test_columns_classes_and_weights_that_a_sample_misses():
    X, y = make_data(300_000, 4, 3)
    rng = np.random.default_rng(0)
    X[:, 3] = 0
    X[rng.choice(len(y), 6), 3] = 1000
    y[rng.choice(len(y), 3)] = 3
    weights = (np.arange(len(y)) % 16 == 5).astype(float)
    weights[(X[:, 3] > 0) | (y == 3)] = 1
    X = X.astype(np.float32)
    assert gap(LogisticRegression().fit(X, y, weights), X, y, weights) <= 1e-6


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_weights_past_the_range_of_float32(scale):
    X, y = make_data()
    X = X.astype(np.float32)
    plain = LogisticRegression().fit(X, y)
    scaled = LogisticRegression(C=1 / scale).fit(X, y, np.full(len(y), scale))
    np.testing.assert_allclose(scaled.coef_, plain.coef_, rtol=1e-4)


def test_warm_start_from_a_far_point():
    X, y = make_data()
    model = LogisticRegression(warm_start=True).fit(X * 1e-3, y).set_params(C=1e6).fit(X * 1e-3, y)
    assert gap(model.fit(X * 1e3, 1 - y), X * 1e3, 1 - y) <= 1e-6


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = LogisticRegression(max_iter=1).fit(*make_data())
    assert not model.converged_
    assert model.n_iter_ == 1


@pytest.mark.parametrize("n_classes", [2, 5])
def test_raw_counts_in_far_more_columns_than_rows(n_classes):
    X, y = make_data(60, 4000, n_classes)
    X = np.exp(X + np.random.default_rng(0).normal(4, 2, 4000)).round()
    model = LogisticRegression().fit(X, y)
    # The optimum lies in the span of the rows, where the reference's Hessian is small.
    basis = np.linalg.qr((X - np.median(X, axis=0)).T)[0]
    full, small = Reference(X, y), Reference(X @ basis, y)
    theta = full.flatten(model).reshape(len(model.coef_), -1)
    start = np.c_[
        model.coef_ @ basis,
        theta[:, -1] + model.coef_ @ basis @ (small.centre - full.centre @ basis),
    ]
    assert full.value(theta.ravel()) <= small.value(small.optimum(start.ravel())) * (1 + 1e-6)


def test_unpenalised_softmax_with_a_nearly_constant_column_and_no_intercept():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.normal([0, 100], [100, 0.1], (300, 2)), rng.integers(0, 4, 300)]
        model = LogisticRegression(C=np.inf, fit_intercept=False, categorical_features=[2])
        assert model.fit(X, rng.integers(0, 5, 300)).converged_


@pytest.mark.parametrize("seed", range(10))
def test_nearly_constant_float32_columns_without_an_intercept(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(1e3, 1e4, 8) + 20 * rng.normal(size=(17, 8)) * (rng.random((17, 8)) < 0.03)
    X, y = X.repeat(5, axis=0).astype(np.float32), (np.arange(17) % 2).repeat(5)
    assert gap(LogisticRegression(C=0.1, fit_intercept=False).fit(X, y), X, y) <= 1e-6


@pytest.mark.parametrize("seed", range(400, 440))
def test_large_and_nearly_constant_sparse_columns(seed):
    rng = np.random.default_rng(seed)
    n_columns = int(rng.integers(2, 8))
    X, y = make_data(2500, n_columns, seed=seed, rho=0, density=0.02)
    X = sparse.csr_array(((X**3 + 100) * 10 ** rng.uniform(0, 3, n_columns)).astype(np.float32))
    assert gap(LogisticRegression(C=1e4).fit(X, y), X, y) <= 1e-6


@every_dtype
@pytest.mark.parametrize("seed", [28, 46, 63, 74, 115, 178, 191])
def test_rare_columns_of_uneven_values_that_nearly_separate(seed, dtype):
    X, y = make_data(300, 14, 5, seed=seed, density=0.02)
    X = (X**3 * 10 ** np.random.default_rng(seed).uniform(2, 9, 14)).astype(dtype)
    assert gap(LogisticRegression(C=1e4, fit_intercept=False).fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_elastic_net_on_nearly_constant_float32_columns_without_an_intercept(seed):
    X, y = make_data(300, 19, seed=seed, rho=0.9, density=0.02)
    X = ((X + 100) * 10 ** np.random.default_rng(seed).uniform(1, 2, 19)).astype(np.float32)
    assert gap(LogisticRegression(l1_ratio=0.5, fit_intercept=False).fit(X, y), X, y) <= 1e-6


def test_float32_with_an_optimum_near_zero():
    X, y = make_data(17, 20, seed=1)
    X = (X * 1e12).astype(np.float32)
    assert gap(LogisticRegression(C=1e4, max_iter=300).fit(X, y), X, y) < 1e-6
