"""SGD and partial_fit, against the reference optimum and a plain NumPy loop."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from fastlogreg import LogisticRegression
from tests.reference import Reference, gap, make_data

short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
PENALTIES = [{"C": np.inf}, {"C": 0.1}, {"C": 0.03, "l1_ratio": 1}, {"C": 0.03, "l1_ratio": 0.5}]


def sgd(**options):
    return LogisticRegression(**{"solver": "sgd", "random_state": 0, **options})


def data_in(layout, n_classes=2, n_rows=600, **options):
    """X in a layout, X as the dense matrix that it stands for, and y."""
    X, y = make_data(n_rows, 7, n_classes, density=0.2 if layout == "sparse" else 1, **options)
    if layout == "table":
        levels = np.digitize(X[:, -1], np.quantile(X[:, -1], [0.1, 0.3, 0.6, 0.9]))
        frame = pd.DataFrame(X[:, :-1]).add_prefix("x")
        frame["kind"] = pd.Categorical.from_codes(levels, list("abcde"))
        return frame, np.c_[X[:, :-1], np.eye(5)[levels]], y
    convert = {"dense": np.asarray, "float32": np.float32, "sparse": sparse.csr_array}[layout]
    return convert(X), X, y


def streamed(model, X, y, size, **columns):
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        extras = {name: values[rows] for name, values in columns.items()}
        model.partial_fit(X[rows], y[rows], classes=np.unique(y), **extras)
    return model


def by_hand(X, y, rate, batch_size, epochs, weight, offset, C=1.0, l1_ratio=0.0):
    X, targets = np.c_[X, np.ones(len(y))], np.eye(y.max() + 1)[y]
    n_scores = 1 if y.max() == 1 else y.max() + 1
    w, strength = np.zeros((n_scores, X.shape[1])), 1 / (C * weight.sum())
    for start in list(range(0, len(y), batch_size)) * epochs:
        rows = slice(start, start + batch_size)
        z = X[rows] @ w.T + offset[rows]
        p = softmax(np.c_[0 * z, z] if n_scores == 1 else z, axis=1)
        residuals = (p - targets[rows]).T[-n_scores:] * weight[rows] / weight.mean()
        gradient = residuals @ X[rows] / len(z)
        gradient[:, :-1] += strength * (1 - l1_ratio) * w[:, :-1]
        w -= rate * gradient
        slopes = w[:, :-1]
        slopes[...] = np.sign(slopes) * np.maximum(abs(slopes) - rate * strength * l1_ratio, 0)
    return w


def weights_and_offsets(n_rows, n_classes):
    rng = np.random.default_rng(1)
    offset = rng.normal(0, 0.3, (n_rows, 1 if n_classes == 2 else n_classes))
    return rng.integers(0, 4, n_rows).astype(float), offset


every_kind = pytest.mark.parametrize(
    ("layout", "n_classes"),
    [("dense", 2), ("dense", 3), ("float32", 2), ("sparse", 2), ("sparse", 3), ("table", 2)],
)


@short
@every_kind
@pytest.mark.parametrize("penalty", [*PENALTIES[1:], {"C": 3.2e-4}])  # the last flips signs
@pytest.mark.parametrize("batch_size", [1, 7, 300, 10_000])
def test_a_given_rate_is_the_textbook_update(layout, n_classes, penalty, batch_size):
    X, dense, y = data_in(layout, n_classes)
    weight, offset = weights_and_offsets(600, n_classes)
    options = {"batch_size": batch_size, "shuffle": False, "tol": 0, "max_iter": 2}
    model = sgd(learning_rate=0.3, **options, **penalty).fit(X, y, weight, offset=offset)
    expected = by_hand(dense, y, 0.3, batch_size, 2, weight, offset, **penalty)
    found = np.c_[model.coef_, model.intercept_]
    np.testing.assert_allclose(found, expected, atol=1e-5 if layout == "float32" else 1e-11)
    np.testing.assert_array_equal(found == 0, expected == 0)
    assert model.n_iter_ == len(model.loss_curve_) == 2


@short
@pytest.mark.parametrize(("n_rows", "batch_size"), [(300_001, 140_000), (900_000, 500)])
def test_large_batches_and_long_epochs_are_the_same_update(n_rows, batch_size):
    X, y = make_data(n_rows, 3, density=0.1)
    penalty, ones = {"C": 1e-4, "l1_ratio": 0.1}, np.ones((n_rows, 1))
    model = sgd(learning_rate=0.5, batch_size=batch_size, shuffle=False, max_iter=1, **penalty)
    model.fit(sparse.csr_array(X), y)
    expected = by_hand(X, y, 0.5, batch_size, 1, ones[:, 0], 0 * ones, **penalty)
    np.testing.assert_allclose(np.c_[model.coef_, model.intercept_], expected, atol=1e-11)


@short
@pytest.mark.parametrize("batch_size", [1, 100, 1024])
def test_a_shuffled_epoch_reads_each_row_once(batch_size):
    n_rows = 2051
    X, y = sparse.eye_array(n_rows, format="csr"), np.arange(n_rows) % 2
    options = {"batch_size": batch_size, "fit_intercept": False, "C": np.inf, "max_iter": 1}
    sizes = 0.5 / abs(sgd(learning_rate=1.0, **options).fit(X, y).coef_[0])
    last = n_rows % batch_size
    np.testing.assert_allclose(np.sort(sizes), [last] * last + [batch_size] * (n_rows - last))


@every_kind
@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_automatic_rate_keeps_its_promise(layout, n_classes, penalty):
    X, dense, y = data_in(layout, n_classes, 4000, raw=True)
    weight, offset = weights_and_offsets(4000, n_classes)
    model = sgd(**penalty).fit(X, y, weight, offset=offset)
    assert model.solver_ == "sgd" and model.converged_
    assert gap(model, dense, y, weight, offset) <= 1e-4
    assert model.loss_curve_[0] <= 1.01 * model.loss_curve_[-1]
    stream = streamed(sgd(**penalty), X, y, 200, sample_weight=weight, offset=offset)
    assert gap(stream, dense, y, weight, offset) <= 3e-2


def hard_case(name):
    X, y = make_data(30_000, 10, raw=True, rho=0.9)
    rng = np.random.default_rng(1)
    if name == "sorted":
        return X[np.argsort(y)], np.sort(y), None
    if name == "timestamp":
        return np.c_[X, 1.7e9 + rng.uniform(0, 1e6, len(y))].astype(np.float32), y, None
    if name == "rare columns":
        return np.c_[X, rng.random((len(y), 15)) < 2e-4], y, None
    if name == "rare events":
        return X, y * (rng.random(len(y)) < 0.03), None
    return X, y, 1e6 * rng.integers(1, 200, len(y))


@pytest.mark.parametrize("name", ["sorted", "timestamp", "rare columns", "rare events", "weights"])
def test_one_epoch_does_nearly_all_the_work(name):
    X, y, weight = hard_case(name)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = sgd(max_iter=1, tol=1e-8).fit(X, y, weight)
    assert gap(model, X, y, weight) <= min(model.gap_, 1e-3)
    assert gap(sgd().fit(X, y, weight), X, y, weight) <= 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"shuffle": False, "batch_size": 1},
        {"batch_size": 10_000},
        {"penalty_factor": np.arange(30)},
        {"tol": 1e-10},
        {"tol": 0},
    ],
)
def test_options_on_raw_nearly_separable_data(options):
    X, y = load_breast_cancer(return_X_y=True)
    model = sgd(**options).fit(X, y)
    assert gap(model, X, y) <= (model.tol or 1e-13)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_sparse_data(l1_ratio, n_classes):
    X, y = make_data(3000, 12, n_classes, density=0.2)
    empty = sparse.csr_array((3000, 50_000))
    wide, options = sparse.hstack([empty, X], "csr"), {"C": 0.1, "l1_ratio": l1_ratio}
    for model, limit in (
        (sgd(**options).fit(wide, y), 1e-4),
        (streamed(sgd(**options), wide, y, 300), 5e-2),
    ):
        assert not model.coef_[:, :50_000].any()
        model.coef_ = model.coef_[:, 50_000:]
        assert gap(model, X, y) <= limit


@short
@pytest.mark.parametrize(
    "options", [{}, {"learning_rate": 0.1}, {"learning_rate": 0.1, "batch_size": 80_000}]
)
def test_the_seed_alone_decides_the_result(options):
    X, y = make_data(200_000, 20)
    one, two, other = (
        sgd(max_iter=1, n_threads=n_threads, random_state=seed, **options).fit(X, y).coef_
        for n_threads, seed in [(1, 0), (2, 0), (2, 1)]
    )
    np.testing.assert_array_equal(one, two)
    assert (one != other).any()


def test_a_given_rate_converges_only_when_the_gap_is_met():
    X, y = make_data()
    model = sgd(learning_rate=1.0, batch_size=600, max_iter=2000).fit(X, y)
    assert model.n_iter_ < 2000 and gap(model, X, y) <= 1e-4
    with pytest.warns(ConvergenceWarning, match="learning_rate"):
        sgd(learning_rate=1e-9, max_iter=5).fit(X, y)


@short
@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.2, "shuffle": False}])
def test_warm_starts_go_on(options):
    X, y = make_data()
    model = sgd(max_iter=1, warm_start=True, **options).fit(X, y).fit(X, y)
    expected = sgd(max_iter=2, **options).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-12 if options else 0.02)


@pytest.mark.parametrize(("rate", "C"), [(1e306, np.inf), (100.0, 0.01)])
def test_divergence_is_an_error_that_keeps_the_last_fit(rate, C):
    X, y = make_data(raw=True)
    model = sgd().fit(X, y)
    coef = model.coef_.copy()
    with pytest.raises(ValueError, match="diverges at learning_rate"):
        model.set_params(learning_rate=rate, C=C).fit(X, y)
    np.testing.assert_array_equal(model.coef_, coef)


@pytest.mark.parametrize("rate", ["auto", 0.1])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_bad_value_is_located(rate, layout, method):
    X, y = make_data()
    model = sgd(learning_rate=rate).partial_fit(layout(X), y, classes=[0, 1])
    before, X[500, 3] = pickle.dumps(model), np.inf
    with pytest.raises(ValueError, match="infinity at row 500, column 3"):
        getattr(model, method)(layout(X), y)
    assert pickle.dumps(model) == before


def test_calling_rules_of_partial_fit():
    X, y = make_data()
    assert not hasattr(LogisticRegression(), "partial_fit")
    model = sgd().partial_fit(X, y, classes=[1, 0, 5])
    assert model.classes_.tolist() == [0, 1, 5] and model.coef_.shape == (3, 7)
    for call, message in [
        (lambda: sgd().partial_fit(X, y), "classes must be passed"),
        (lambda: sgd().partial_fit(X, 0 * y, [0]), "one class"),
        (lambda: sgd(class_weight="balanced").partial_fit(X, y, [0, 1]), "balanced"),
        (lambda: model.partial_fit(X, y, [0, 1]), "not the same as on last call"),
        (lambda: model.partial_fit(X, y + 1), "not among the classes"),
        (lambda: model.partial_fit(X[:, 1:], y), "6 features"),
        (lambda: model.partial_fit(X, y[1:]), "inconsistent"),
        (lambda: model.partial_fit(X, y, sample_weight=0 * y), "all weights are zero"),
        (lambda: sgd().partial_fit(X, y, [0, 1], offset=y).partial_fit(X, y), "offset"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_single_rows_with_text_labels(n_classes):
    X, y = make_data(700, 5, n_classes, raw=True)
    y = np.array(["ham", "spam", "worm"])[y]
    assert gap(streamed(sgd(), X, y, 1), X, y) <= 3e-2


def test_a_stream_recovers_from_one_class_batches():
    X, y = make_data(3000, raw=True)
    model = sgd()
    for label in [0, 1]:
        model.partial_fit(X[y == label][:50], y[y == label][:50], classes=[0, 1])
    assert gap(streamed(model, X, y, 100), X, y) <= 3e-2


def test_dtype_and_layout_may_change():
    X, y = make_data(5000, raw=True)
    model, dtypes = sgd(), []
    layouts = np.float32, np.asarray, sparse.csr_array, np.float32, np.asfortranarray
    for layout, rows in zip(layouts, np.split(np.arange(5000), 5), strict=True):
        dtypes.append(model.partial_fit(layout(X[rows]), y[rows], [0, 1]).coef_.dtype)
    assert dtypes == [np.float32] + 4 * [np.float64]
    np.testing.assert_allclose(model.coef_, streamed(sgd(), X, y, 1000).coef_, rtol=1e-3)


@pytest.mark.parametrize("rate", ["auto", 0.1])
@pytest.mark.parametrize("layout", ["float32", "sparse", "table"])
def test_a_pickle_resumes_exactly(rate, layout):
    X, _, y = data_in(layout)
    model = sgd(learning_rate=rate, batch_size=16, random_state=None)
    saved = pickle.dumps(model.partial_fit(X[:100], y[:100], [0, 1]))
    assert b"fastlogreg" not in pickle.dumps(vars(model))
    resumed = pickle.loads(saved).partial_fit(X[100:], y[100:])
    np.testing.assert_array_equal(resumed.coef_, model.partial_fit(X[100:], y[100:]).coef_)


@short
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_stream_at_a_given_rate_takes_the_steps_of_fit(fit_intercept):
    X, y = make_data()
    options = {"learning_rate": 0.1, "batch_size": 20, "shuffle": False, "C": np.inf}
    model = streamed(sgd(fit_intercept=fit_intercept, **options), X, y, 100)
    expected = sgd(fit_intercept=fit_intercept, max_iter=1, **options).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-14)
    assert model.intercept_.any() == fit_intercept


def test_class_weights_on_a_stream():
    X, y = make_data(3000)
    model = streamed(sgd(class_weight={0: 1, 1: 5}, C=0.001), X, y, 300)
    assert Reference(X, y, C=0.001, weight=1 + 4 * y).gap(model) <= 1e-2


def test_partial_fit_goes_on_from_fit_and_fit_starts_afresh():
    X, y = make_data(3000, raw=True)
    model = sgd().fit(X[:2950], y[:2950]).partial_fit(X[2950:], y[2950:])
    assert gap(model, X, y) <= 1e-4
    np.testing.assert_array_equal(model.fit(X[:99], y[:99]).coef_, sgd().fit(X[:99], y[:99]).coef_)
    assert not hasattr(model.set_params(solver="auto").fit(X, y), "stream_state_")


@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_coefficients_set_by_hand_are_the_next_start(rate):
    X, y = make_data(3000)
    model = sgd(learning_rate=rate).partial_fit(X, y, [0, 1])
    model.coef_ += 1
    edited = model.coef_.copy()
    np.testing.assert_allclose(model.partial_fit(X[:2], y[:2]).coef_, edited, atol=0.1)


def test_the_tutorials_last_fit_is_scikit_learns():
    X, y, new = [[8, 110], [5, 90]], [1, 0], [[7.2, 105]]
    tight = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = LogisticRegression(penalty="l2", C=1.0, max_iter=1000).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(new), tight.predict_proba(new), atol=1e-6)


@short
def test_one_epoch_at_any_strength_of_signal():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(8000, 3)), rng.logistic(size=8000)
    for slope in np.linspace(0.5, 2.5, 30):
        y = slope * X[:, 0] + noise > 0
        assert gap(sgd(max_iter=1, batch_size=2048).fit(X, y), X, y) <= 1e-3
