"""Saved models are plain data, and those of every released format still load."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from fastlogreg import LogisticRegression, LogisticRegressionCV
from fastlogreg.estimators import saving
from tests.reference import make_data

SAVED = sorted((Path(__file__).parent / "saved").glob("format-*/*.pickle"))
KINDS = ["binary", "softmax", "categorical", "mid-sgd", "cv"]


def as_input(X):
    return pd.DataFrame(X) if isinstance(X, dict) else X


def fitted(kind, n_rows=120):
    """A model, and rows in plain form to ask it about."""
    X, y = make_data(n_rows, 3, 3 if kind == "softmax" else 2)
    if kind == "categorical":
        X = {"size": X[:, 0].tolist(), "colour": np.where(X[:, 1] > 0, "red", "blue").tolist()}
        y = np.array(["no", "yes"])[y]
    if kind == "mid-sgd":
        model = LogisticRegression(solver="sgd", random_state=0).partial_fit(X, y, classes=[0, 1])
    else:
        model = LogisticRegressionCV(Cs=3, cv=3) if kind == "cv" else LogisticRegression()
        model.fit(as_input(X), y)
    return model, X, y


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] in ("numpy", "builtins") or module == "fastlogreg", module
        return super().find_class(module, name)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_is_plain_data_without_training_rows(kind):
    small, large = (pickle.dumps(fitted(kind, n_rows)[0]) for n_rows in (120, 12_000))
    assert len(large) < len(small) + 200
    assert hasattr(PlainUnpickler(io.BytesIO(large)).load(), "coef_")


def test_the_current_format_has_saved_models():
    current = [path.stem for path in SAVED if path.parent.name == f"format-{saving.FORMAT_VERSION}"]
    assert current == sorted(KINDS)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_released_formats_load_whole(path):
    saved = pickle.loads(path.read_bytes())
    model, X = saved["model"], as_input(saved["X"])
    np.testing.assert_allclose(model.predict_proba(X), saved["probabilities"], rtol=1e-12)
    np.testing.assert_array_equal(model.predict(X), saved["predictions"])
    np.testing.assert_equal(
        {name: getattr(model, name) for name in saved["attributes"]}, saved["attributes"]
    )
    assert model.get_params().items() >= saved["parameters"].items()
    if "resumed_coef" in saved:
        # An older release went on by another method, towards the same optimum.
        is_current = path.parent.name == f"format-{saving.FORMAT_VERSION}"
        resumed = model.partial_fit(X, saved["y"]).coef_
        np.testing.assert_allclose(resumed, saved["resumed_coef"], 1e-6 if is_current else 1e-2)


@pytest.mark.parametrize(
    "path", [path for path in SAVED if path.parent.name == "format-1"], ids=lambda path: path.stem
)
def test_released_formats_gain_what_is_new(path):
    model = pickle.loads(path.read_bytes())["model"]
    assert model.gap_ == np.inf
    assert repr(clone(model)) == repr(model) and "alpha" not in repr(model)
    assert type(model).__name__ in model._repr_html_()
    if path.stem == "cv":
        np.testing.assert_array_equal(model.alpha_, 1 / model.C_)
        np.testing.assert_array_equal(model.alphas_, 1 / model.Cs_)
        assert model.to_sklearn().coef_.shape == model.coef_.shape


@pytest.mark.parametrize("kind", KINDS)
def test_models_of_format_1_serve_like_new_ones(kind):
    saved = pickle.loads((Path(__file__).parent / "saved/format-1" / f"{kind}.pickle").read_bytes())
    model, (new, X, y) = saved["model"], fitted(kind)
    assert model.get_params() == type(model)().get_params() | saved["parameters"]
    X = as_input(X)
    np.testing.assert_allclose(model.summary(X, y).coef, new.summary(X, y).coef, atol=1e-5)
    if kind != "cv":
        for each in model, new:
            each.set_params(solver="sgd", random_state=0).partial_fit(X, y)
        np.testing.assert_allclose(model.predict_proba(X), new.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("kind", ["categories", "softmax", "wide", "rate"])
def test_other_streams_of_format_1_go_on(kind):
    saved = pickle.loads((Path(__file__).parent / "saved" / "streams-1.pickle").read_bytes())[kind]
    model, X, y = saved["model"], as_input(saved["X"]), saved["y"]
    model.partial_fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), saved["resumed_probabilities"], atol=0.03)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_the_one_name_that_saved_models_rely_on(protocol):
    names = []

    class Recorder(pickle.Unpickler):
        def find_class(self, *name):
            names.append(name)
            return super().find_class(*name)

    model = Recorder(io.BytesIO(pickle.dumps(LogisticRegressionCV(alphas=3), protocol))).load()
    assert type(model) is LogisticRegressionCV and model.alphas == 3
    assert names == [("fastlogreg", "_new_model")]


class Lasso(LogisticRegression):
    def __init__(self, strength=1.0):
        super().__init__(alpha=strength, l1_ratio=1)
        self.strength = strength


def test_a_subclass_is_saved_as_itself():
    model = pickle.loads(pickle.dumps(Lasso(3.0)))
    assert type(model) is Lasso and model.alpha == 3


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT_VERSION", saving.FORMAT_VERSION + 1)
        data = pickle.dumps(LogisticRegression())
    with pytest.raises(ValueError, match="Upgrade fastlogreg"):
        pickle.loads(data)
