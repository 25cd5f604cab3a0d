"""Our estimators inside scikit-learn's tools, with its callbacks, and on the way back to it."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastlogreg import LogisticRegression, LogisticRegressionCV
from fastlogreg.estimators.versions import VERSION
from tests.reference import make_data

X, y = make_data(300, 6, 3)
SCORING, LOG = ("scoring_train", "train_scores") if VERSION >= (1, 10) else ("scoring", "data")
BOTH = pytest.mark.parametrize("estimator", [LogisticRegression(), LogisticRegressionCV(Cs=3)])
EVERY_SOLVER = pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LogisticRegression(solver="liblinear", l1_ratio=1),
        LogisticRegression(solver="sgd", random_state=0),
        LogisticRegression(firth=True),
        LogisticRegressionCV(Cs=3, cv=2),
    ],
)


def theirs():
    return linear_model.LogisticRegression(solver="newton-cg", tol=1e-10)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: make_pipeline(SelectFromModel(model), clone(model)),
        lambda model: RFE(model, n_features_to_select=3),
        CalibratedClassifierCV,
        OneVsRestClassifier,
    ],
)
def test_wrappers_give_what_they_give_around_scikit_learns_class(wrap):
    ours, expected = (wrap(m).fit(X, y).predict_proba(X) for m in (LogisticRegression(), theirs()))
    assert_allclose(ours, expected, atol=1e-4)


def test_select_from_model_keeps_what_the_lasso_keeps():
    selector = SelectFromModel(LogisticRegression(penalty="l1", C=0.03)).fit(X, y)
    assert_array_equal(selector.get_support(), selector.estimator_.coef_.any(axis=0))
    assert 0 < selector.get_support().sum() < 6


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_grid_search_in_parallel(backend):
    options = {"param_grid": {"C": [0.01, 1]}, "scoring": "neg_log_loss", "error_score": "raise"}
    with joblib.parallel_config(backend):
        ours = GridSearchCV(LogisticRegression(), n_jobs=2, **options).fit(X, y).cv_results_
    expected = GridSearchCV(theirs(), **options).fit(X, y).cv_results_
    assert_allclose(ours["mean_test_score"], expected["mean_test_score"], rtol=1e-4)


@BOTH
def test_clone_sparsify_and_saving(estimator, tmp_path):
    model = clone(estimator).fit(X, y)
    expected = model.predict_proba(X)
    assert not hasattr(clone(model), "coef_")
    joblib.dump(model, tmp_path / "model")
    for other in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r"):
        assert_array_equal(other.predict_proba(X), expected)
    assert sparse.issparse(model.sparsify().coef_)
    assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.densify().predict_proba(X), expected)


@EVERY_SOLVER
def test_callbacks_and_verbose(estimator, capsys):
    callback = pytest.importorskip("sklearn.callback")
    monitor = callback.ScoringMonitor(**{SCORING: "neg_log_loss"})
    model = clone(estimator).set_params(verbose=1).set_callbacks(monitor, callback.ProgressBar())
    model.fit(X, y > 0)
    rows, printed = getattr(monitor.get_logs(), LOG), capsys.readouterr().out
    names = [row["task_name"] for row in rows]
    assert names.count("iteration") == len(model.loss_curve_) == printed.count("objective") > 0
    assert names.count("candidate") == (6 if hasattr(model, "Cs_") else 0)
    assert rows[0]["neg_log_loss"] == pytest.approx(-log_loss(y > 0, model.predict_proba(X)))
    assert "100%" in printed


@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_a_callback_stops_the_fit_and_is_torn_down_after_an_error(solver):
    events = []

    class Stop(pytest.importorskip("sklearn.callback").FitCallback):
        def setup(self, estimator, context):
            events.append("setup")

        def teardown(self, estimator, context):
            events.append("teardown")

        def on_fit_task_begin(self, estimator, context):
            pass

        def on_fit_task_end(self, estimator, context):
            return True

    model = LogisticRegression(solver=solver).set_callbacks(Stop()).fit(X, y)
    assert model.n_iter_[0] == 1 and not model.converged_
    with pytest.raises(ValueError, match="overflow"):
        model.fit(X * 1e200, y)
    assert events == ["setup", "teardown"] * 2


@pytest.mark.skipif(VERSION < (1, 10), reason="callbacks request metadata from 1.10 on")
@BOTH
@config_context(enable_metadata_routing=True)
def test_callbacks_get_routed_weights_and_a_validation_set(estimator):
    from sklearn.callback import ScoringMonitor

    weights, (X_val, y_val) = 1.0 + y, make_data(300, 6, 3, seed=1)
    weighted, plain = (
        get_scorer("neg_log_loss").set_score_request(sample_weight=use) for use in (True, False)
    )
    monitor = ScoringMonitor(scoring_train={"loss": weighted}, scoring_val={"loss": plain})
    monitor.set_on_fit_task_end_request(X_val=True, y_val=True)
    model = clone(estimator).set_callbacks(monitor).fit(X, y, weights, X_val=X_val, y_val=y_val)
    logs = monitor.get_logs()
    loss = log_loss(y, model.predict_proba(X), sample_weight=weights)
    assert logs.train_scores[0]["loss"] == pytest.approx(-loss)
    assert logs.val_scores[0]["loss"] == pytest.approx(weighted(model, X_val, y_val))
    if hasattr(model, "Cs_"):  # a fold's model is scored on the whole validation set
        first = next(row for row in logs.val_scores if row["task_name"] == "candidate")
        path = model.coefs_paths_[0, 0, 0]
        model.coef_, model.intercept_ = path[:, :-1], path[:, -1]
        assert first["loss"] == pytest.approx(weighted(model, X_val, y_val))


@BOTH
def test_metadata_that_nothing_takes_is_refused(estimator):
    with pytest.raises(TypeError, match=r"enable_metadata_routing.*'weights'"):
        clone(estimator).fit(X, y, weights=y)
    with config_context(enable_metadata_routing=True), pytest.raises(TypeError, match="weights"):
        clone(estimator).fit(X, y, weights=y)


@BOTH
def test_weights_are_the_same_with_routing_on(estimator):
    expected = clone(estimator).fit(X, y, 1.0 + y).coef_
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(estimator).set_fit_request(sample_weight=True))
        assert_array_equal(pipeline.fit(X, y, sample_weight=1.0 + y)[-1].coef_, expected)


def test_a_default_search_in_a_pipeline_and_a_notebook():
    pipeline = make_pipeline(StandardScaler(), LogisticRegressionCV()).fit(X, y)
    assert pipeline.score(X, y) == np.mean(pipeline.predict(X) == y)
    assert "LogisticRegressionCV" in pipeline._repr_html_() and pipeline[-1]._repr_html_()


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("strength", [{"alpha": 49}, {"C": 0.3}, {"alpha": 2, "l1_ratio": 0.5}])
def test_to_sklearn_refits_to_the_same_model_without_deprecations(strength):
    model = LogisticRegression(**strength, tol=1e-9, max_iter=10_000).fit(X, y)
    plain = clone(model.to_sklearn()).fit(X, y)
    assert_allclose(plain.coef_, model.coef_, atol=1e-4)
    if VERSION >= (1, 10):
        assert plain.alpha == strength.get("alpha", 1 / 0.3)


def test_to_sklearn_keeps_the_intercept_scaling_that_liblinear_used():
    model = LogisticRegression(solver="liblinear", intercept_scaling=5).fit(X, y > 0)
    assert model.to_sklearn().intercept_scaling == 5


@EVERY_SOLVER
def test_to_sklearn_predicts_the_same(estimator):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = clone(estimator).fit(frame, np.where(y, "yes", "no"))
    plain = model.to_sklearn()
    assert type(plain) is linear_model.LogisticRegression
    assert_allclose(plain.predict_proba(frame), model.predict_proba(frame), atol=1e-12)
    assert_array_equal(plain.predict(frame), model.predict(frame))


def test_to_sklearn_loads_without_numba():
    saved = pickle.dumps(LogisticRegression().fit(X, y).to_sklearn())
    code = "import pickle, sys; pickle.load(sys.stdin.buffer); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], input=saved).strip() == b"False"


def test_to_sklearn_refuses_what_has_no_equivalent():
    with pytest.raises(NotFittedError):
        LogisticRegression().to_sklearn()
    with pytest.raises(ValueError, match="offset"):
        LogisticRegression().fit(X, y > 0, offset=X[:, 0]).to_sklearn()


@BOTH
@pytest.mark.parametrize("labels", [y, y.clip(0, 1)])
def test_onnx_gives_the_same_probabilities(estimator, labels):
    runtime = pytest.importorskip("onnxruntime")
    model, rows = clone(estimator).fit(X, labels), X.astype(np.float32)
    graph = skl2onnx.to_onnx(model.to_sklearn(), rows[:1], options={"zipmap": False})
    providers = ["CPUExecutionProvider"]
    session = runtime.InferenceSession(graph.SerializeToString(), providers=providers)
    assert_allclose(session.run(None, {"X": rows})[1], model.predict_proba(rows), atol=1e-5)
