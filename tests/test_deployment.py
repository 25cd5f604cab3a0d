"""From a fitted model to production: the exported pipeline, contributions and selectors."""

import datetime
import enum
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel

from fastlogreg import LogisticRegression, LogisticRegressionCV
from fastlogreg.estimators.versions import VERSION
from tests.reference import make_data

pytestmark = pytest.mark.filterwarnings("ignore:X has levels")
N = 400
Colour = enum.Enum("Colour", "RED GREEN BLUE PINK")
DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)]
TEXT = ["None", "b", "a", "unseen"]
# Three levels to train on and an unseen one, and the dtype that holds them and a missing value.
KINDS = {
    "object": (TEXT, object),
    "str": (TEXT, "str"),
    "string": (TEXT, "string"),
    "arrow": (TEXT, pd.ArrowDtype(pa.string())),
    "ordered": (TEXT, pd.CategoricalDtype(TEXT)),
    "floats": ([3, 1.5, 2, 4], float),
    "integers": ([3, 1, 2, 4], "Int64"),
    "codes": ([3, 1, 2, 4], pd.CategoricalDtype([3, 1, 2, 4])),
    "objects": ([3, 1, 2, 4], object),
    "booleans": ([True, False, True, False], object),
    "mixed": ([1, "b", 2, "unseen"], object),
    "intervals": (list(pd.interval_range(0, 4)), "category"),
    "days": (list(pd.to_datetime(DAYS)), "category"),
    "enum": (list(Colour), object),
}


def customers(values=TEXT, dtype="str", n_classes=2, missing=True):
    """Training rows, their labels, and rows that also have an unseen and a missing level."""
    rng = np.random.default_rng(0)
    picks = rng.choice([0, 1, 2, 4][: 3 + missing], N)
    picks[-2:] = 3, 4
    kind = pd.Series([[*values, None][pick] for pick in picks], dtype=dtype)
    columns = {"age": rng.normal(size=N), "kind": kind, "member": rng.random(N) < 0.5}
    X = pd.DataFrame(columns | {"town": rng.choice(list("xyz"), N)})
    risk = X["age"] + picks % 3 + rng.logistic(size=N)
    y = np.digitize(risk, np.quantile(risk, np.arange(1, n_classes) / n_classes))
    return X[:-2], y[:-2], X


def assert_exported(model, X):
    pipeline = pickle.loads(pickle.dumps(model)).to_sklearn()
    pipeline = pickle.loads(pickle.dumps(pipeline))
    # Old releases of scikit-learn cannot read the names of today's polars frames, and say so.
    with warnings.catch_warnings(action="error" if VERSION >= (1, 10) else "ignore"):
        found = pipeline.predict_proba(X)
    assert_allclose(found, model.predict_proba(X), atol=1e-12)
    assert len(pipeline[:-1].get_feature_names_out()) == pipeline[-1].n_features_in_


@pytest.mark.parametrize("missing", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_the_pipeline_takes_the_same_frame(kind, missing):
    X, y, later = customers(*KINDS[kind], missing=missing)
    assert_exported(LogisticRegression(categorical_features=["kind"]).fit(X, y), later)


@pytest.mark.parametrize("table", [pl.from_pandas, pd.DataFrame.to_numpy])
@pytest.mark.parametrize("kind", ["str", "floats"])
def test_the_pipeline_takes_other_tables(table, kind):
    X, y, later = customers(*KINDS[kind], n_classes=3)
    model = LogisticRegression(C=np.inf, categorical_features=[1, 3])
    assert_exported(model.fit(table(X), y), table(later))


def test_the_pipeline_of_a_search_of_batches_and_of_a_stream():
    X, y, later = customers(*KINDS["intervals"])
    assert_exported(LogisticRegressionCV(Cs=2).fit(X[["kind"]], y), later[["kind"]])
    assert_exported(LogisticRegression().fit_batches([(X[:9], y[:9]), (X[9:], y[9:])]), later)
    stream = LogisticRegression(solver="sgd").partial_fit(X, y, [0, 1])
    assert_exported(stream.partial_fit(X, y), later)


def test_the_pipeline_needs_only_scikit_learn_and_can_be_refitted():
    X, y, _ = customers()
    model = LogisticRegression().fit(X, y)
    code = "import pickle, sys; pickle.load(sys.stdin.buffer); print('numba' in sys.modules)"
    saved = pickle.dumps(model.to_sklearn())
    assert subprocess.check_output([sys.executable, "-c", code], input=saved).strip() == b"False"
    refitted = clone(model.to_sklearn()).fit(X, y)
    assert_allclose(refitted.predict_proba(X), model.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("values", "dtype"), [(TEXT, "str"), ([3, 1, 2, 4], np.float32)])
def test_the_pipeline_in_onnx(values, dtype, n_classes):
    runtime = pytest.importorskip("onnxruntime")
    X, y, later = customers(values, dtype, n_classes)
    model = LogisticRegression(categorical_features=["kind"]).fit(X, y)
    rows = later.astype({"age": np.float32, "member": np.float32})
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("str"), object))
    graph = skl2onnx.to_onnx(model.to_sklearn(), rows[:1], options={"zipmap": False})
    session = runtime.InferenceSession(graph.SerializeToString())
    feed = {name: rows[[name]].to_numpy() for name in rows}
    assert_allclose(session.run(None, feed)[1], model.predict_proba(later), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("C", [1, np.inf])
def test_contributions_sum_to_the_margins(n_classes, table, C):
    X, y, later = customers(n_classes=n_classes)
    model, later = LogisticRegression(C=C).fit(X, y), table(later)
    shares, margins = model.contributions(later), model.decision_function(later)
    assert shares.shape == (N, 4, 3)[:n_classes] and not shares[-2, 1].any()
    assert_allclose(shares.sum(axis=1) + model.intercept_, margins, atol=1e-12)
    assert_array_equal(model.contributions(later[-2:-1]), shares[-2:-1])
    centred = model.contributions(later, background=X[:50])
    assert_allclose(centred, shares - shares[:50].mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_are_shap_values_with_categories(n_classes):
    X, y, _ = customers([3, 1, 2, 4], float, n_classes, missing=False)
    X = X.drop(columns="town").to_numpy(float)
    model = LogisticRegression(categorical_features=[1]).fit(X, y)
    expected = shap.KernelExplainer(model.decision_function, X[:20]).shap_values(
        X[20:25], silent=True
    )
    assert_allclose(model.contributions(X[20:25], X[:20]), expected, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_contributions_are_shap_values_in_every_layout(n_classes, layout):
    X, y = make_data(90, 5, n_classes, density=0.5)
    model = LogisticRegression().fit(X, y)
    expected = shap.LinearExplainer(model, X).shap_values(X)
    assert_allclose(model.contributions(layout(X), layout(X)), expected, atol=1e-12)
    shares = model.contributions(layout(X))
    assert sparse.issparse(shares) == (layout is sparse.csr_array)
    shares = shares.toarray() if sparse.issparse(shares) else shares
    assert_allclose(shares, (X[:, :, None] * model.coef_.T).squeeze())
    bad = X.copy()
    bad[7, 2] = np.nan
    for arguments in [bad], [bad, X], [X, bad]:
        with pytest.raises(ValueError, match="NaN at row 7, column 2"):
            model.contributions(*map(layout, arguments))


@pytest.mark.parametrize("region_matters", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_selectors_choose_input_columns(region_matters, n_classes):
    rng = np.random.default_rng(0)
    region = rng.integers(6, size=3000)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["signal", "n1", "n2"])
    X.insert(0, "region", np.array(list("abcdef"))[region])
    risk = X["signal"] + 2 * region_matters * (region % 2) + rng.logistic(size=3000)
    y = np.digitize(risk, [0, 1][: n_classes - 1])
    expected = ["region", "signal"][not region_matters :]
    options = {"estimator": LogisticRegression(), "importance_getter": "column_importances_"}
    selector = SelectFromModel(**options).fit(X, y)
    assert X.columns[selector.get_support()].tolist() == expected
    assert selector.transform(X).shape == (3000, len(expected))
    if VERSION >= (1, 10):  # before, RFE turned X into numbers itself
        selector = RFE(**options, n_features_to_select=len(expected)).fit(X, y)
        assert X.columns[selector.get_support()].tolist() == expected


def test_importances_of_numeric_columns_are_what_selectors_use_anyway():
    model = LogisticRegression().fit(*make_data(n_classes=3))
    assert_allclose(model.column_importances_, np.linalg.norm(model.coef_, 1, axis=0))
    assert not hasattr(LogisticRegression(), "column_importances_")
