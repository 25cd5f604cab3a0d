"""partial_fit on streams as they come: sorted, drifting, with wild values and with new levels."""

import pickle
import tracemalloc
from contextlib import contextmanager, nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from fastlogreg import LogisticRegression, costs
from fastlogreg.estimators import partial_fit
from fastlogreg.solvers.online import columns, tail
from fastlogreg.solvers.online.batch import Batch
from fastlogreg.solvers.online.misfit import rests_on_few_rows
from fastlogreg.solvers.online.mixture import ExpectedLoss, Mixture
from tests.reference import gap, make_data


def sgd(**options):
    return LogisticRegression(**{"solver": "sgd", "random_state": 0, **options})


def streamed(X, y, size, model=None, weight=None, **options):
    model, classes = model or sgd(**options), np.unique(y)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        known = getattr(model, "classes_", classes)
        model.partial_fit(X[rows], y[rows], known, None if weight is None else weight[rows])
    return model


def value(model, X, y, weight=1.0):
    coef = model.coef_.astype(float)
    z = model.decision_function(X) if hasattr(X, "columns") else X @ coef.T + model.intercept_
    z = z.reshape(len(y), -1)
    losses = -log_softmax(np.c_[0 * z, z][:, -len(model.classes_) :], axis=1)[np.arange(len(y)), y]
    ratio = model.l1_ratio
    return model.C * np.sum(weight * losses) + np.sum((1 - ratio) / 2 * coef**2 + ratio * abs(coef))


def gap_to_fit(model, X, y, weight=None):
    """For sizes at which the reference is slow. The fit's own gap is proved to be far smaller."""
    best = LogisticRegression(C=model.C, l1_ratio=model.l1_ratio).fit(X, y, weight)
    weight = 1.0 if weight is None else weight
    return value(model, X, y, weight) / value(best, X, y, weight) - 1


@contextmanager
def warns_once(cause):
    with pytest.warns(ConvergenceWarning, match=f"{cause}.*fit_batches") as caught:
        yield
    assert len(caught) == 1


def drawn(margins, seed=1):
    return (margins + np.random.default_rng(seed).logistic(size=len(margins)) > 0) * 1


def hashed(n_rows, n_classes=2, width=1 << 14, n_fields=12):
    rng = np.random.default_rng(0)
    places = rng.zipf(1.3, n_rows * n_fields) * 2654435761 % width
    starts = np.arange(n_rows + 1) * n_fields
    X = sparse.csr_array((np.ones(len(places)), places, starts), (n_rows, width))
    X.sum_duplicates()
    z = X @ rng.normal(0, 0.35, (width, n_classes))
    return X, np.argmax(z - z.mean(axis=0) + rng.gumbel(size=z.shape), axis=1)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_mixture_has_the_loss_of_gaussian_rows(n_classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, n_classes, 100_000)
    X = rng.normal(size=(len(labels), 3)) * (1 + labels[:, None] / 3) + labels[:, None]
    batch, centre = Batch(X, labels, rng.uniform(1, 2, len(X)), None), np.ones(3)
    mixture = Mixture.empty(n_classes, 3)
    at = rng.normal(size=(4, 1 if n_classes == 2 else n_classes))
    for rows in np.array_split(labels.argsort(), 3):
        mixture = mixture.added(batch.take(rows), np.zeros_like(at), centre)
    loss = ExpectedLoss(mixture, centre, mixture.weights.sum(axis=1))
    modelled, gradient = loss(at)
    assert modelled == pytest.approx(batch.losses(batch.margins(at, centre)).sum(), rel=0.02)
    slopes = approx_fprime(at.ravel(), lambda w: loss(w.reshape(at.shape))[0], 1e-6)
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-5 * abs(slopes).max())


@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "size"), [(2, 100), (2, 5000), (3, 500), (6, 700)])
def test_rows_sorted_by_label(layout, n_classes, size):
    X, y = make_data(6000, 6, n_classes, raw=True)
    X, y = X[y.argsort()], np.sort(y)
    assert gap(streamed(layout(X), y, size), X, y) <= 1e-2


@pytest.mark.parametrize(
    "options", [{"C": np.inf}, {"C": 0.01, "l1_ratio": 1}, {"fit_intercept": False}]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sorted_rows_under_other_options(options, n_classes):
    X, y = make_data(6000, 6, n_classes)
    X, y = X[y.argsort()], np.sort(y)
    assert gap(streamed(X, y, 300, **options), X, y) <= 1e-2


@pytest.mark.parametrize(("order", "limit"), [(0, 2e-3), (1, 0.1), (-1, 0.1)])
def test_adult(data_folder, order, limit):
    X = pd.read_parquet(data_folder / "adult.parquet")
    y = (X.pop("target") == ">50K").to_numpy() * 1
    rows = np.argsort(order * y, kind="stable")
    with warns_once("bell-shaped") if order else nullcontext():
        model = streamed(X.iloc[rows], y[rows], 2000)
    assert gap_to_fit(model, X, y) <= limit


def one_skewed_class():
    X, y = np.random.default_rng(0).normal(size=(6000, 4)), np.repeat([0, 1], [5000, 1000])
    return np.where(y[:, None], X + np.array([3, 0, 2, 1]), np.exp(1.3 * X)), y


@pytest.mark.parametrize("order", [1, -1])  # its kurtosis shows the first class, the tilt the last
def test_sorted_skewed_rows_warn_once(order):
    X, y = (each[::order] for each in one_skewed_class())
    with warns_once("bell-shaped"):
        model = streamed(X[:5600], y[:5600], 200)
    streamed(X[5600:], y[5600:], 200, pickle.loads(pickle.dumps(model)))


def test_skewed_rows_are_silent_if_mixed_or_meant_to_drift():
    X, y = one_skewed_class()
    streamed(X, y, 200, half_life=3000)
    rows = np.random.default_rng(0).permutation(len(y))
    assert gap(streamed(X[rows], y[rows], 200), X, y) <= 1e-2


def test_sorted_flat_and_binary_columns_are_silent():
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(-2, 2, (6000, 3)), rng.random((6000, 3)) < [0.1, 0.1, 0.01]]
    y = drawn(X @ [1, -1, 0.5, 1, -1, 1])
    assert gap(streamed(X[y.argsort()], np.sort(y), 100), X, y) <= 1e-2


def test_an_optimum_that_rests_on_few_rows_is_warned_of():
    X, y = load_digits(return_X_y=True)
    with warns_once("nearly separate"):
        streamed(X, (y == 0) * 1, 100)


def test_separate_bell_shaped_classes_are_silent():
    X, y = make_blobs(3000, 5, centers=3, random_state=0)
    assert gap_to_fit(streamed(X, y, 100), X, y) <= 0.02


def test_a_rising_intercept():
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    y = drawn(X @ [1, -1, 0.5] + np.linspace(-4, 0, len(X)))
    model = streamed(X, y, 1000)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.005)
    assert gap(model, X, y) <= 1e-3


def flipping(n_rows=6000):
    X = np.random.default_rng(0).normal(size=(n_rows, 1))
    return X, drawn(X[:, 0] * np.repeat([2, -2], n_rows // 2))


def test_a_slope_that_flips():
    X, y = flipping()
    assert streamed(X, y, 50).coef_ == pytest.approx(LogisticRegression().fit(X, y).coef_, abs=0.02)


@pytest.mark.parametrize("size", [50, 6000])
def test_half_life_weighs_rows_by_their_age(size):
    X, y = flipping()
    weight = 0.5 ** (np.arange(len(y))[::-1] / 500)
    model = streamed(X, y, size, half_life=500, C=0.1)
    assert model.coef_[0, 0] < -1.3 and gap(model, X, y, weight) <= 1e-2
    assert gap(sgd(half_life=500).fit(X, y), X, y, weight) <= 1e-4


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_half_life_on_hashed_rows(l1_ratio):
    X, y = hashed(8000)
    y[4000:] = 1 - y[4000:]
    weight, options = 0.5 ** (np.arange(len(y))[::-1] / 1000), {"C": 0.3, "l1_ratio": l1_ratio}
    assert gap_to_fit(streamed(X, y, 100, half_life=1000, **options), X, y, weight) <= 0.1


def test_half_life_is_checked():
    X, y = flipping(100)
    with pytest.raises(ValueError, match="half_life"):
        sgd(half_life=0).partial_fit(X, y, [0, 1])
    with pytest.warns(UserWarning, match="half_life has no effect"):
        LogisticRegression(half_life=10).fit(X, y)


def with_wild_values(rows, columns, wild, labels, n_classes=2):
    X = np.random.default_rng(0).normal(size=(4000, 4))
    z = X @ np.array([[0, 1, -1], [0, -1, 0.5], [0, 0.5, 1], [0, 0, 0]])[:, :n_classes]
    y = np.argmax(z + np.random.default_rng(1).gumbel(size=z.shape), axis=1)
    X[np.ix_(rows, columns)] = wild
    if labels is not None:
        y[rows] = labels
    return X, y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("rows", "columns", "wild", "labels", "size"),
    [
        ([0], [0], 999_999_999, 1, 100),
        ([0], [0], 999_999_999, 0, 100),  # against the slope, so the optimum has none
        ([0], [0], 999_999_999, 1, 2),
        ([1], [0], -9999, 0, 1),
        ([2500], [0], 1e30, 1, 100),
        ([2500], [0], 999_999_999, 0, 100),
        ([7], [1, 2], [1e9, 4e9], 1, 100),
        ([3, 50, 700], [0], 999_999_999, 1, 100),
        (range(0, 4000, 150), [0], 999_999_999, None, 100),  # a code for a missing value
        (range(2000, 4000), [0], 999_999_999, None, 100),
    ],
)
def test_wild_values(rows, columns, wild, labels, size, n_classes):
    X, y = with_wild_values(rows, columns, wild, labels, n_classes)
    model, cuts = sgd(), [*range(size, 20, size), *range(100, 4000, 100)]
    for part in np.split(np.arange(4000), cuts):
        model.partial_fit(X[part], y[part], range(n_classes))
    assert gap_to_fit(model, X, y) <= 1e-2


def test_the_state_keeps_only_the_wild_part_of_a_row():
    X, y = with_wild_values([0], [0], 999_999_999, 1)
    saved = pickle.dumps(streamed(X, y, 100))
    assert not any(number.tobytes() in saved for number in X[:, 1:].ravel())


@pytest.mark.parametrize(("width", "n_classes"), [(520, 2), (150, 3)])
def test_many_correlated_columns(width, n_classes):
    X, y = make_data(12_000, width, n_classes, rho=0.9)
    assert gap_to_fit(streamed(X, y, 1000), X, y) <= 1e-2


def test_dense_columns_past_the_limit_keep_a_diagonal(monkeypatch):
    monkeypatch.setattr(columns, "MOST_DENSE", 4)
    X, y = make_data(4000, 7, rho=0.1)
    model = streamed(X, y, 200)
    assert len(model.stream_state_["head"]) == 4 and gap(model, X, y) <= 1e-2


@pytest.mark.parametrize(("size", "n_classes"), [(10, 2), (100, 2), (1000, 2), (1000, 4)])
def test_hashed_rows(size, n_classes):
    X, y = hashed(10_000, n_classes)
    model = streamed(X, y, size)
    assert gap_to_fit(model, X, y) <= 0.05
    if n_classes > 2:
        np.testing.assert_allclose(np.c_[model.coef_, model.intercept_].sum(0), 0, atol=1e-9)


def test_raw_measurements_beside_hashed_columns():
    X, y = hashed(10_000)
    raw = np.random.default_rng(2).normal(size=(len(y), 2)) + y[:, None] / 2
    X = sparse.hstack([X, raw * [500, 0.1] + [1300, 2013]], "csr")
    assert gap_to_fit(streamed(X, y, 500), X, y) <= 0.05


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sorted_hashed_rows_warn_once(n_classes):
    X, y = hashed(4000, n_classes)
    with warns_once("this many columns"):
        streamed(X[y.argsort()], np.sort(y), 100)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_compiling_changes_no_bit(monkeypatch, n_classes, l1_ratio):
    X, y = hashed(300, n_classes)
    X, found = X.astype(np.float32) / 3, []
    for limit in np.inf, -1:
        monkeypatch.setattr(costs, "SMALL_DATA", limit)
        found.append(streamed(X, y, 100, l1_ratio=l1_ratio).coef_)
    np.testing.assert_array_equal(*found)


def test_a_small_sparse_batch_does_not_cost_the_models_width(monkeypatch):
    monkeypatch.setattr(tail._process, "n_values", 0)
    X, y = hashed(40, 3, 1 << 20)
    model = streamed(X[:30], y[:30], 15)
    tracemalloc.start()
    model.partial_fit(X[30:], y[30:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.shape[1] / 2


def test_a_wide_stream_resumes_exactly_and_survives_a_bad_batch():
    X, y = hashed(600)
    model = streamed(X[:300], y[:300], 100, l1_ratio=0.5)
    saved, bad = pickle.dumps(model), X[300:].copy()
    bad.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 299"):
        model.partial_fit(bad, y[300:])
    assert pickle.dumps(model) == saved
    resumed = pickle.loads(saved)
    resumed.coef_.flags.writeable = False  # as from a memory map
    for each in model, resumed:
        each.partial_fit(X[300:], y[300:])
    np.testing.assert_array_equal(resumed.coef_, model.coef_)


def test_a_wide_fit_goes_on():
    X, y = hashed(4000)
    model = streamed(X[3000:], y[3000:], 100, sgd().fit(X[:3000], y[:3000]))
    assert gap_to_fit(model, X, y) <= 0.02


def arriving_levels(n_levels, n_classes=2, n_rows=6000):
    rng = np.random.default_rng(0)
    codes = rng.permutation(n_levels)[rng.integers(0, np.linspace(2, n_levels, n_rows))]
    x, kinds = rng.normal(size=n_rows), rng.integers(0, 3, n_rows)
    z = rng.normal(size=(n_levels, n_classes))[codes] + np.outer(x + kinds, range(n_classes))
    X = pd.DataFrame({"kind": np.array(list("abc"))[kinds], "id": [f"n{c}" for c in codes], "x": x})
    return X, np.argmax(z - z.mean(axis=0) + rng.gumbel(size=z.shape), axis=1)


@pytest.mark.parametrize(
    ("n_levels", "n_classes", "options", "limit"),
    [
        (30, 2, {}, 2e-3),
        (30, 3, {}, 2e-3),
        (400, 2, {}, 0.02),
        (400, 3, {"l1_ratio": 1}, 0.02),
        (30, 2, {"learning_rate": 0.3, "batch_size": 10}, 0.1),
    ],
)
def test_new_levels_get_coefficients(n_levels, n_classes, options, limit):
    X, y = arriving_levels(n_levels, n_classes)
    model = streamed(X, y, 200, **options)
    assert model.categories_ == LogisticRegression().fit(X, y).categories_
    assert gap_to_fit(model, X, y) <= limit


def test_new_levels_leave_the_reference_level_alone():
    X, y = arriving_levels(8)
    first = sgd(C=np.inf).partial_fit(X[:200], y[:200], [0, 1]).categories_[1][0]
    model = streamed(X, y, 200, C=np.inf)
    assert model.categories_[1][0] == first != min(model.categories_[1])
    assert model.coef_[0, 3] == 0
    best = LogisticRegression(C=np.inf).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) <= 1.001 * log_loss(y, best.predict_proba(X))


def test_declared_levels_keep_their_order():
    X, y = arriving_levels(5)
    declared = X.astype({"kind": pd.CategoricalDtype(list("czba"))})
    model = sgd().partial_fit(declared, y, [0, 1])
    assert model.coef_[0, 1] == 0
    model.partial_fit(X.replace({"a": "d"}), y)
    assert model.categories_[0] == list("czbad") and model.coef_[0, 4] != 0


def test_levels_past_the_limit_are_warned_of(monkeypatch):
    monkeypatch.setattr(partial_fit, "MOST_LEVELS", 10)
    with pytest.warns(UserWarning, match="did not see"):
        model = streamed(*arriving_levels(30), 500)
    assert len(model.categories_[1]) == 10


def test_a_class_that_has_not_come_is_unlikely_but_possible():
    X, y = make_data(1000, 3, 3)
    model = sgd().partial_fit(X[y < 2], y[y < 2], [0, 1, 2])
    assert 1e-5 < model.predict_proba(X)[:, 2].mean() < 1e-2
    assert 1e-4 < sgd().partial_fit(X, 0 * y, [0, 1]).predict_proba(X)[:, 1].mean() < 1e-2


@pytest.mark.parametrize("n_classes", [3, 40])
def test_rare_classes_and_long_streams(n_classes):
    X, y = make_data(30_000 if n_classes == 3 else 5000, 4, n_classes - 1)
    y[[1234, 3000]] = n_classes - 1
    assert gap_to_fit(streamed(X, y, 1000), X, y) <= 2e-3


def test_a_second_batch_like_the_first():
    X, y = make_data(120, 3)
    X, y = np.vstack([X, X]), np.tile(y, 2)
    assert gap(streamed(X, y, 120), X, y) <= 5e-4


def test_one_large_sorted_batch():
    X, y = make_data(50_000, 3, raw=True)
    X, y = np.exp(X[y.argsort()] / X.std(axis=0)), np.sort(y)
    assert gap(streamed(X, y, len(y)), X, y) <= 1e-4


@pytest.mark.parametrize(
    ("totals", "value", "expected"),
    [
        ([500, 500], 10, True),
        ([50, 50], 1, False),  # too few rows to tell
        ([999, 1], 5, False),  # the value is small because a class is rare
        ([5000, 5000], 100, False),  # many rows are at the boundary
    ],
)
def test_which_optima_rest_on_few_rows(totals, value, expected):
    mixture = Mixture.empty(2, 20)
    mixture.weights[:, 0] = totals
    assert rests_on_few_rows(mixture, np.zeros((21, 1)), 1.0, value, sum(totals)) is expected
