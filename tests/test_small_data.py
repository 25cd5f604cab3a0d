"""Small data compiles nothing, but for one loop with L1 or a fixed rate."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastlogreg
from fastlogreg import LogisticRegression, LogisticRegressionCV, costs, logistic_regression_path
from fastlogreg.kernels.runtime import compilation, parallel
from fastlogreg.read.labels import encode_labels
from fastlogreg.solvers import planning
from fastlogreg.solvers.online import tail
from fastlogreg.sources.choice import is_small
from fastlogreg.sources.matrices import RowMatrix
from tests.reference import make_data


def frame(X):
    return pd.DataFrame(X).add_prefix("x").assign(group=np.resize(list("abcdefg"), len(X)))


LAYOUTS = {"rows": np.float32, "frame": frame, "sparse": sparse.csr_array}
every_layout = pytest.mark.parametrize("layout", LAYOUTS)
every_link = pytest.mark.parametrize("n_classes", [2, 3])


@pytest.fixture
def launched(monkeypatch):
    """The kinds of compiled job that have run, in a process that has streamed nothing yet."""
    monkeypatch.setattr(tail._process, "n_values", 0)
    kinds, launch = set(), parallel._launch

    def noted(job, *arguments):
        kinds.add(type(job))
        return launch(job, *arguments)

    monkeypatch.setattr(parallel, "_launch", noted)
    return kinds


@every_layout
@every_link
def test_nothing_is_compiled(layout, n_classes, launched):
    X, y = make_data(9000, 6, n_classes, density=0.5)
    X, y, weights = LAYOUTS[layout](X), np.array(["no", "yes", "maybe"])[y], np.arange(9000) % 3
    model = LogisticRegression(C=np.inf).fit(X, y, weights)
    for method in "predict", "predict_proba", "predict_log_proba", "decision_function":
        getattr(model, method)(X)
    model.summary(X, y, sample_weight=weights, cov_type="HC1")
    LogisticRegressionCV(Cs=2, cv=2).fit(X, y)
    logistic_regression_path(X, y, Cs=2)
    LogisticRegression(solver="sgd").fit(X, y)
    stream = LogisticRegression(solver="sgd")
    for _ in range(2):
        stream.partial_fit(X, y, classes=np.unique(y))
    assert not launched


@every_link
def test_nor_without_a_hessian(n_classes, launched, monkeypatch):
    monkeypatch.setattr(planning, "MAX_FACTORED", 0)
    X = sparse.random_array((300, 5000), density=0.004, format="csr", rng=0)
    assert LogisticRegression().fit(X, np.arange(300) % n_classes).converged_
    LogisticRegression(solver="sgd").partial_fit(X, np.arange(300) % n_classes, range(n_classes))
    assert not launched


def test_nor_for_the_functions(launched):
    X, y = make_data(3000, 5)
    for name in "sigmoid", "log_sigmoid", "logit", "softmax", "log_softmax":
        getattr(fastlogreg, name)(X)
    fastlogreg.binary_cross_entropy(y, X[:, 0], from_logits=True)
    fastlogreg.categorical_cross_entropy(y, X, from_logits=True)
    fastlogreg.loss_and_gradient(X, y, np.ones(5))
    assert not launched


@pytest.mark.parametrize("shape", [(300, 8), (60, 900)])
@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"solver": "sgd", "learning_rate": 0.1}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_l1_and_a_fixed_rate_compile_one_loop(shape, options, launched):
    LogisticRegression(**options).fit(*make_data(*shape))
    assert len(launched) <= 1


def test_only_the_shape_decides():
    n_rows = costs.SMALL_DATA // 4
    assert is_small(RowMatrix(np.empty((n_rows, 4))), 3)
    assert not is_small(RowMatrix(np.empty((n_rows + 1, 4), np.int8)), 3)
    assert not is_small(RowMatrix(np.empty((n_rows, 4))), 1000)  # its margins would fill memory


@pytest.mark.parametrize("n_classes", [2, 40, 300])
@pytest.mark.parametrize("dtype", [np.int16, np.float64, "U3", "U12", object])
def test_labels_are_matched_as_by_sorting(n_classes, dtype):
    y = np.random.default_rng(0).integers(0, n_classes, 9000)
    y[4001] = 777  # which the first sample misses
    y = y.astype(dtype)
    expected = np.unique(y, return_inverse=True, return_counts=True)
    for found, wanted in zip(encode_labels(y), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("viewer", ["terminal", "notebook", "log"])
def test_compiling_is_announced_once_to_a_person(viewer, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: viewer == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if viewer == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    compilation._announce.cache_clear()
    for signature in "one", "another":
        parallel._launch._cache.load_overload(signature, parallel._launch.targetctx)
    assert stream.getvalue().count("compiling") == (viewer != "log")
