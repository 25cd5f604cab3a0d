"""Each picture shows the model's own numbers, and can be drawn."""

import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from fastlogreg import LogisticRegression, LogisticRegressionCV, logistic_regression_path, plot
from tests.reference import make_data


def drawn(function, subject, **options):
    ax = Figure().subplots()
    assert function(subject, ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def test_loss_curve():
    model = LogisticRegression().fit(*make_data())
    assert_allclose(drawn(plot.loss_curve, model).lines[0].get_ydata(), model.loss_curve_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_odds_ratios_of_the_strongest_terms(n_classes):
    X, y = make_data(600, 7, n_classes)
    X = pd.DataFrame(X).add_prefix("_price in $ of a column with a long name, in $^^ ")
    summary = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
    ax = drawn(plot.odds_ratios, summary, max_terms=3)
    shown = 1 + np.sort(np.argsort(abs(np.atleast_2d(summary.z)).max(axis=0)[1:])[-3:])
    assert [label.get_text()[-1] for label in ax.get_yticklabels()] == [f"{j - 1}" for j in shown]
    assert_allclose(ax.lines[-1].get_xdata(), np.atleast_2d(summary.odds_ratio)[-1, shown])
    limits = np.array(ax.collections[-1].get_segments())[..., 0]
    assert_allclose(np.log(limits), summary.conf_int.reshape(-1, 8, 2)[-1, shown])


def test_odds_ratios_of_a_penalised_model_promise_no_interval():
    X, y = make_data()
    summary = LogisticRegression().fit(X, y).summary(X, y)
    assert drawn(plot.odds_ratios, summary).get_xlabel() == "odds ratio"


def test_coefficient_path():
    path = logistic_regression_path(*make_data(), Cs=[0.01, 0.1, 1])
    ax = drawn(plot.coefficient_path, path, max_terms=2)
    largest = abs(path.coefs[:, 0]).max(axis=0).argmax()
    assert ax.get_legend().get_texts()[0].get_text() == f"x{largest}"
    assert_allclose(ax.lines[1].get_ydata(), path.coefs[np.argsort(path.Cs), 0, largest])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"l1_ratios": [0.1, 0.9]}])
@pytest.mark.parametrize("legacy", [False, True])
def test_cross_validation_in_every_shape(n_classes, options, legacy):
    X, y = make_data(200, 5, n_classes)
    plain, model = (
        LogisticRegressionCV(Cs=4, cv=3, use_legacy_attributes=flag, **options).fit(X, y)
        for flag in (False, legacy)
    )
    means = plain.scores_.mean(axis=0)
    assert_allclose([line.get_ydata() for line in drawn(plot.cv_scores, model).lines[:-1]], means)
    paths = plain.coefs_paths_[:, means.max(axis=1).argmax(), ..., :-1].mean(axis=0).reshape(4, -1)
    largest = paths[:, abs(paths).max(axis=0).argmax()]
    assert_allclose(drawn(plot.coefficient_path, model).lines[1].get_ydata(), largest)


def test_wrong_subjects():
    for function in plot.loss_curve, plot.cv_scores, plot.coefficient_path:
        with pytest.raises(NotFittedError):
            function(LogisticRegression())
    with pytest.raises(TypeError, match="summary"):
        plot.odds_ratios(LogisticRegression())


def test_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"fastlogreg\[plot\]"):
        plot.loss_curve(LogisticRegression().fit(*make_data()))
