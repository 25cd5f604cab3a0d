"""Default fits on raw public data, against an independent optimum and glmnet's figures."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp, softmax, xlogy
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

from fastlogreg import LogisticRegression
from tests.reference import Reference, gap


def one_hot(folder, name, drop=(), sort_by=None):
    table = pd.read_parquet(folder / f"{name}.parquet").drop(columns=list(drop))
    if sort_by:
        table = table.sort_values(sort_by, kind="stable")
    y = table.pop("target").to_numpy()
    return np.ascontiguousarray(pd.get_dummies(table), np.float64), y


@pytest.mark.parametrize(
    ("name", "drop", "sort_by"),
    [
        ("adult", (), None),
        ("mammography", (), None),
        ("flights", ("tailnum", "time_hour"), None),
        ("flights", ("tailnum", "time_hour"), "dest"),
        ("flights", ("tailnum", "time_hour"), "target"),
    ],
)
def test_default_fit_is_within_the_gap(data_folder, name, drop, sort_by):
    X, y = one_hot(data_folder, name, drop, sort_by)
    reference = Reference(X, y)
    models = [LogisticRegression().fit(X.astype(t), y) for t in ("f4", "f8")]
    fits = [reference.flatten(model) for model in models]
    optimum = reference.value(reference.optimum(fits[1]))
    for model, fit in zip(models, fits, strict=True):
        assert reference.value(fit) / optimum - 1 <= model.gap_ <= 1e-6
        assert model.n_passes_ < 25  # the last resort would take more
    if name == "adult":
        assert optimum / len(y) == pytest.approx(0.3164109, abs=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_golub_closes_the_duality_gap(data_folder, dtype):
    X, y = one_hot(data_folder, "golub")
    model = LogisticRegression().fit(X.astype(dtype), y)
    # The optimum lies in the span of the rows, where the reference's Hessian is small.
    basis = np.linalg.qr(X.T)[0]
    small = Reference(X @ basis, y)
    full = Reference(X, y)
    optimum = small.value(small.optimum(np.zeros(len(y) + 1)))
    assert full.value(full.flatten(model)) <= optimum * (1 + 1e-6)


def test_letter(data_folder):
    X, y = one_hot(data_folder, "letter")
    assert gap(LogisticRegression().fit(X, y), X, y) <= 1e-6


def test_news20(data_folder):
    counts, y = load_svmlight_file(data_folder / "news20.svm.gz", zero_based=False)
    X, y = TfidfTransformer().fit_transform(counts), y.astype(int)
    model = LogisticRegression(fit_intercept=False).fit(X, y)
    margins = X @ model.coef_.T
    value = np.sum(logsumexp(margins, axis=1) - margins[np.arange(len(y)), y])
    value += np.sum(model.coef_**2) / 2
    # With L2 on every coefficient, half the squared gradient bounds the gap.
    gradient = (softmax(margins, axis=1) - np.eye(20)[y]).T @ X + model.coef_
    assert np.sum(gradient**2) / 2 <= 1e-6 * value

    y = y == 0
    model = LogisticRegression(l1_ratio=1, fit_intercept=False, tol=1e-7).fit(X, y)
    margins = (X @ model.coef_[0]) * np.where(y, -1, 1)
    value = np.logaddexp(0, margins).sum() + np.abs(model.coef_).sum()
    dual = expit(margins)
    dual /= max(1, np.abs((dual * np.where(y, -1, 1)) @ X).max())
    assert value + np.sum(xlogy(dual, dual) + xlogy(1 - dual, 1 - dual)) <= 1e-5 * value
    assert 0 < np.count_nonzero(model.coef_) < 1000


@pytest.mark.parametrize("name", ["saheart", "golub"])
def test_lasso_matches_glmnet(data_folder, name):
    figures = json.loads((data_folder / "reference.json").read_text())["glmnet_lasso"][name]
    table = pd.read_parquet(data_folder / figures["file"])
    y = table.pop("target") == figures["positive_class"]
    if name == "saheart":
        table = table.assign(famhistPresent=table["famhist"] == "Present")[figures["columns"]]
    for fit in figures["fits"]:
        model = LogisticRegression(l1_ratio=1, C=fit["sklearn_C"], tol=1e-6).fit(
            table.to_numpy(float), y
        )
        found = {name: value for name, value in zip(table, model.coef_[0], strict=True) if value}
        assert found == pytest.approx(fit["nonzero_coef"], abs=1e-5)
        assert model.intercept_[0] == pytest.approx(fit["intercept"], abs=1e-5)
