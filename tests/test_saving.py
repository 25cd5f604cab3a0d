"""Saved models are plain data, and those of every released format still load."""

import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
        np.testing.assert_allclose(
            model.partial_fit(X, saved["y"]).coef_, saved["resumed_coef"], rtol=1e-6
        )


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saving, "FORMAT_VERSION", saving.FORMAT_VERSION + 1)
        data = pickle.dumps(LogisticRegression())
    with pytest.raises(ValueError, match="Upgrade fastlogreg"):
        pickle.loads(data)
