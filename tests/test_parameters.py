"""The spellings of a penalty, scikit-learn's own parameters, and messages for likely mistakes."""

import inspect
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

from fastlogreg import LogisticRegression, LogisticRegressionCV
from fastlogreg.estimators.versions import VERSION
from tests.reference import make_data

X, y = make_data()
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0.1, 10), (0, np.inf), (-0.0, np.inf)])
@pytest.mark.parametrize("options", [{}, {"penalty": "l1"}, {"solver": "sgd", "random_state": 0}])
def test_alpha_is_the_reciprocal_of_C(alpha, C, options):
    new, old = LogisticRegression(alpha=alpha, **options), LogisticRegression(C=C, **options)
    assert_array_equal(new.fit(X, y).coef_, old.fit(X, y).coef_)


@pytest.mark.parametrize("legacy", [False, True])
def test_alphas_are_the_reciprocals_of_Cs(legacy):
    alphas, Cs = [49.0, 0.0, 4.0], [1 / 49, np.inf, 0.25]
    new = LogisticRegressionCV(alphas=alphas, use_legacy_attributes=legacy).fit(X, y)
    old = LogisticRegressionCV(Cs=Cs, use_legacy_attributes=legacy).fit(X, y)
    assert_array_equal(new.coef_, old.coef_)
    assert new.alphas_.tolist() == alphas and new.Cs_.tolist() == old.Cs_.tolist() == Cs
    assert_allclose(old.alphas_, alphas)
    assert new.C_ == old.C_ and new.alpha_ == alphas[Cs.index(new.C_)]
    assert np.shape(new.alpha_) == np.shape(old.alpha_) == ((1,) if legacy else ())
    for name in "C_", "Cs_", "alpha_", "alphas_", "coefs_paths_":
        assert not hasattr(LogisticRegressionCV(), name)


def test_a_count_of_alphas_starts_at_the_strongest():
    assert_allclose(LogisticRegressionCV(alphas=3).fit(X, y).alphas_, [1e4, 1, 1e-4])


def test_without_refit_the_spelling_that_was_given_is_averaged():
    options = {"refit": False, "use_legacy_attributes": False}
    search = LogisticRegressionCV(alphas=[30, 3, 0.3], **options).fit(X, y)
    best = search.alphas_[search.scores_[:, 0].argmax(axis=1)]
    assert len(set(best)) > 1 and search.alpha_ == best.mean()
    assert 1 / best.mean() == search.C_


@pytest.mark.parametrize("estimator", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.parametrize("solver", ["lbfgs", "liblinear", "newton-cd", "newton-cd-gram"])
def test_the_parameters_of_scikit_learns_model(estimator, solver):
    theirs = getattr(linear_model, estimator.__name__)(solver=solver).get_params()
    expected = estimator(
        solver=solver, **({"scoring": theirs["scoring"]} if "cv" in theirs else {})
    )
    assert_allclose(estimator(**theirs).fit(X, y).coef_, expected.fit(X, y).coef_, rtol=1e-6)


def test_the_placeholders_of_every_version():
    unset = dict.fromkeys(["penalty", "dual", "intercept_scaling", "multi_class"], "deprecated")
    model = LogisticRegression(C="deprecated", alpha=4, solver="liblinear", **unset).fit(X, y)
    assert_array_equal(model.coef_, LogisticRegression(C=0.25, solver="liblinear").fit(X, y).coef_)
    unset |= {"Cs": "deprecated", "use_legacy_attributes": "deprecated", "l1_ratios": "warn"}
    assert LogisticRegressionCV(alphas=2, scoring="warn", **unset).fit(X, y).Cs_.shape == (2,)


def test_a_default_search_has_the_attributes_of_scikit_learns():
    warnings.simplefilter("ignore", FutureWarning)
    ours, theirs = LogisticRegressionCV().fit(X, y), linear_model.LogisticRegressionCV().fit(X, y)
    for name in "Cs_", "l1_ratios_":
        assert getattr(ours, name).tolist() == getattr(theirs, name).tolist()
    for name in "C_", "l1_ratio_", "scores_", "coefs_paths_", "n_iter_":
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
    if VERSION >= (1, 10):
        assert_array_equal(ours.alphas_, theirs.alphas_)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(alpha=2, C=2), "either 'alpha' or 'C'"),
        (LogisticRegression(alpha=-1), "'alpha'"),
        (LogisticRegression(alpha=np.inf), "'alpha'"),
        (LogisticRegression(alpha=2, firth=True), "alpha=2"),
        (LogisticRegression(penalty="none"), "penalty=None, without quotes"),
        (LogisticRegression(class_weight="None"), "class_weight=None, without quotes"),
        (LogisticRegressionCV(alphas=[1], Cs=3), "either 'alphas' or 'Cs'"),
        (LogisticRegressionCV(alphas=0), "'alphas'"),
        (LogisticRegressionCV(alphas=[-1]), "'alphas'"),
        (LogisticRegressionCV(alphas=[np.inf]), "'alphas'"),
    ],
)
def test_mistakes_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_no_penalty_warns_of_an_alpha_that_it_ignores():
    with pytest.warns(UserWarning, match="ignore the alpha"):
        LogisticRegression(penalty=None, alpha=2).fit(X, y)


@pytest.mark.parametrize("name", ["learning_rate", "batch_size"])
def test_options_of_sgd_warn_without_it(name):
    with pytest.warns(UserWarning, match=f"{name} has no effect.*solver='sgd'") as caught:
        LogisticRegression(**{name: 1}).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]


def test_partial_fit_says_why_it_is_missing():
    assert "classes" in inspect.signature(LogisticRegression.partial_fit).parameters
    assert not hasattr(LogisticRegression(), "partial_fit")
    with pytest.raises(AttributeError, match="needs solver='sgd'"):
        LogisticRegression().partial_fit(X, y, classes=[0, 1])
