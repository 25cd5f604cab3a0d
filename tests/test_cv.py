"""LogisticRegressionCV against separate exact fits."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, get_scorer, log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)

from fastlogreg import LogisticRegression, LogisticRegressionCV
from tests.reference import Reference, make_data

CS = [10.0, 0.01, 0.3]  # not in order, on purpose


def searched(X, y, fit=None, **parameters):
    parameters = {"Cs": CS, "cv": 3, "use_legacy_attributes": False} | parameters
    return LogisticRegressionCV(**parameters).fit(X, y, **fit or {})


def fold_model(search, fold, ratio, place):
    model, path = LogisticRegression(), search.coefs_paths_[fold, ratio, place]
    model.coef_, model.intercept_, model.classes_ = path[:, :-1], path[:, -1], search.classes_
    return model


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("layout", [np.asarray, np.float32, np.asfortranarray, sparse.csr_array])
def test_every_fold_is_an_exact_fit(layout, n_classes):
    X, y = make_data(900, 5, n_classes, raw=True)
    X, ratios = layout(X), [0, 0.5, 1]
    search = searched(X, y, l1_ratios=ratios)
    for f, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        for r, c in np.ndindex(3, 3):
            model = fold_model(search, f, r, c)
            assert Reference(X[train], y[train], C=CS[c], l1_ratio=ratios[r]).gap(model) <= 1e-6
            loss = log_loss(y[test], model.predict_proba(X[test]))
            assert search.scores_[f, r, c] == pytest.approx(-loss, rel=1e-9)
    r, c = ratios.index(search.l1_ratio_), CS.index(search.C_)
    assert search.scores_.mean(axis=0)[r, c] == pytest.approx(search.scores_.mean(axis=0).max())
    assert Reference(X, y, C=search.C_, l1_ratio=search.l1_ratio_).gap(search) <= 1e-6


@pytest.mark.parametrize("ratio", [0, 1])
def test_nearly_separable_raw_data(ratio):
    X, y = load_breast_cancer(return_X_y=True)
    search = searched(X, y, Cs=10, l1_ratios=[ratio])
    for f, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        for c, C in enumerate(search.Cs_):
            model = fold_model(search, f, 0, c)
            assert Reference(X[train], y[train], C=C, l1_ratio=ratio).gap(model) <= 1e-6
            loss = log_loss(y[test], model.predict_proba(X[test]))
            assert search.scores_[f, 0, c] == pytest.approx(-loss, rel=1e-2 if C > 10 else 1e-6)


@pytest.mark.parametrize(
    "cv", [KFold(3), KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(3)]
)
def test_scores_on_many_rows_are_those_of_separate_fits(cv):
    X, y = make_data(120_001, 12)
    search = searched(X, y, Cs=6, cv=cv)
    for f, (train, test) in enumerate(cv.split(X)):
        for c, C in enumerate(search.Cs_):
            model = LogisticRegression(C=C, tol=1e-8).fit(X[train], y[train])
            loss = log_loss(y[test], model.predict_proba(X[test]))
            assert search.scores_[f, 0, c] == pytest.approx(-loss, rel=3e-5)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy", "roc_auc"])
def test_weights_offsets_and_repeated_rows(scoring):
    X, y = make_data()
    rng = np.random.default_rng(0)
    weight, offset, factor = rng.integers(0, 9, 600), rng.normal(size=600), np.arange(7.0)
    folds = [(rng.integers(400, size=500), rng.integers(-200, 0, size=150)) for _ in range(2)]
    options = {"class_weight": {0: 1, 1: 3}, "penalty_factor": factor, "tol": 1e-7}
    fit = {"sample_weight": weight, "offset": offset}
    search = searched(X, y, fit, cv=folds, scoring=scoring, **options)
    for (f, (train, test)), c in zip(enumerate(folds), (1, 2), strict=True):
        model = LogisticRegression(C=CS[c], **options)
        model.fit(X[train], y[train], weight[train], offset=offset[train])
        p, w = model.predict_proba(X[test], offset=offset[test])[:, 1], weight[test]
        expected = {
            "neg_log_loss": -log_loss(y[test], p, sample_weight=w),
            "accuracy": np.average((p > 0.5) == y[test], weights=w),
            "roc_auc": roc_auc_score(y[test], p, sample_weight=w),
        }
        assert search.scores_[f, 0, c] == pytest.approx(expected[scoring], rel=1e-6)
    assert search.score(X, y, offset=offset) != search.score(X, y, offset=0 * offset)


def test_rare_events_are_judged_by_log_loss_and_score_stays_accuracy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 5))
    y = np.zeros(2000, int)
    y[np.argsort(X[:, 0] + rng.logistic(size=2000))[-33:]] = 1
    search = LogisticRegressionCV().fit(X, y)
    assert search.coef_[0, 0] > 0.5
    assert search.score(X, y) == np.mean(search.predict(X) == y)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_classes", [2, 3, 4])
@pytest.mark.parametrize("ratio", [0, 1])
def test_a_class_missing_from_a_fold(n_classes, ratio, seed):
    X, y = make_data(300, 4, n_classes, seed=seed)
    y[100:][y[100:] == 0] = 1
    search = searched(X, y, cv=KFold(3), l1_ratios=[ratio])
    assert np.isfinite(search.scores_).all() and search.converged_
    assert Reference(X, y, C=search.C_, l1_ratio=ratio).gap(search) <= 1e-6


def test_groups_with_and_without_routing():
    X, y = make_data()
    groups, weight = np.arange(600) % 7, 1.0 + y
    fit = {"groups": groups, "sample_weight": weight}
    folds = list(GroupKFold(3).split(X, y, groups))
    expected = searched(X, y, {"sample_weight": weight}, cv=folds).scores_
    assert_array_equal(searched(X, y, fit, cv=GroupKFold(3)).scores_, expected)
    with config_context(enable_metadata_routing=True):
        assert_array_equal(searched(X, y, fit, cv=GroupKFold(3)).scores_, expected)
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight="w")
        routed = searched(X, y, fit | {"w": weight}, cv=GroupKFold(3), scoring=scorer)
    assert_allclose(routed.scores_, expected)


@pytest.mark.parametrize("scoring", ["auto", "neg_brier_score"])
def test_categories_match_their_one_hot_encoding(scoring):
    X, y = make_data()
    frame = pd.DataFrame({"level": np.array(list("abcd"))[(X[:, 0] * 2).astype(int) % 4]})
    frame["x"] = X[:, 1]
    encoded = np.column_stack([pd.get_dummies(frame["level"]), frame["x"]])
    search, expected = (searched(data, y, scoring=scoring, tol=1e-7) for data in (frame, encoded))
    assert_allclose(search.scores_, expected.scores_, rtol=1e-6)
    assert_allclose(search.coefs_paths_, expected.coefs_paths_, atol=1e-4)
    assert "level" in str(search.summary(frame, y))


def test_sgd_scores_like_the_exact_solver():
    X, y = make_data()
    search = searched(X, y, solver="sgd", random_state=0)
    assert_allclose(search.scores_, searched(X, y).scores_, rtol=1e-2)
    assert Reference(X, y, C=search.C_).gap(search) <= 1e-4


def test_without_refit_the_folds_best_models_are_averaged():
    X, y = make_data(n_classes=3)
    search = searched(X, y, refit=False)
    best = search.scores_[:, 0].argmax(axis=1)
    assert pytest.approx(np.take(CS, best).mean()) == search.C_
    assert_allclose(search.coef_, search.coefs_paths_[range(3), 0, best, :, :-1].mean(axis=0))


def test_one_warning_for_all_short_folds():
    with pytest.warns(ConvergenceWarning) as caught:
        assert not searched(*make_data(), max_iter=1, refit=False).converged_
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Cs": 0}, "'Cs'"),
        ({"Cs": [1, np.nan]}, "'Cs'"),
        ({"l1_ratios": [2]}, "l1_ratios"),
        ({"penalty": "elasticnet"}, "penalty='elasticnet' needs .* l1_ratios"),
        ({"scoring": "fit"}, "'scoring'"),
        ({"use_legacy_attributes": "no"}, "use_legacy_attributes"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 1], [600])]}, "out of range"),
        ({"cv": [([0.5], [1])]}, "row numbers"),
        ({"cv": [([], [1])]}, "no training rows"),
    ],
)
def test_bad_parameters_leave_the_earlier_fit(parameters, message):
    X, y = make_data()
    search = searched(X, y)
    before = search.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        search.set_params(**parameters).fit(X, y)
    assert_array_equal(search.predict_proba(X), before)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_callable_scorer_gets_the_test_rows_in_the_frames_own_type(library):
    rng = np.random.default_rng(0)
    columns = {"row": np.arange(60.0), "shop": rng.choice(["a", "b"], 60).tolist()}
    module = pytest.importorskip(library)
    X = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    train, test, seen = np.arange(40), np.array([55, 41, 47]), []

    def scorer(model, rows, y):
        seen.append((type(rows), np.asarray(rows["row"]).tolist()))
        return model.score(rows, y)

    LogisticRegressionCV(Cs=1, cv=[(train, test)], scoring=scorer).fit(X, np.arange(60) % 2)
    assert seen == [(type(X), test.tolist())]


def test_folds_that_sgd_cuts_short_warn_once_and_are_not_converged():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    with pytest.warns(ConvergenceWarning, match="max_iter=1") as caught:
        model = LogisticRegressionCV(Cs=2, solver="sgd", max_iter=1, tol=1e-10, refit=False)
        model.fit(X, y)
    assert len(caught) == 1 and not model.converged_ and model.gap_ > 1e-10


@pytest.mark.parametrize("scoring", ["neg_log_loss", get_scorer("neg_brier_score")])
@pytest.mark.parametrize("solver", ["auto", "liblinear"])
def test_wide_rows_score_as_separate_fits_on_each_fold(solver, scoring):
    X, y = make_data(40, 200)
    X, options = X + 3, {"solver": solver, "tol": 1e-6}
    model = searched(X, y, scoring=scoring, **options)
    for place, C in enumerate(CS):
        expected = cross_val_score(LogisticRegression(C=C, **options), X, y, cv=3, scoring=scoring)
        assert_allclose(model.scores_[:, 0, place], expected, rtol=1e-4)
    refit = LogisticRegression(C=model.C_, **options).fit(X, y)
    assert_allclose(model.coef_, refit.coef_, atol=1e-5)
    assert_allclose(model.intercept_, refit.intercept_, atol=1e-4)


@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2], [False, True], [-1.0, 1.0]])
@pytest.mark.parametrize("scoring", ["average_precision", "f1", make_scorer(f1_score)])
def test_the_second_of_two_classes_is_the_positive_one(scoring, labels):
    X, y = make_data()
    offset, named = X[:, 0], np.take(labels, y)
    search, expected = (searched(X, v, {"offset": offset}, scoring=scoring) for v in (named, y))
    assert_array_equal(search.scores_, expected.scores_)
    if labels != [1, 2]:  # there scikit-learn's `score` takes the label 1 for it
        assert search.score(X, named, offset=offset) == expected.score(X, y, offset=offset)


@pytest.mark.parametrize(
    "scoring",
    [
        make_scorer(f1_score, pos_label="no"),
        make_scorer(f1_score, labels=["no"], pos_label=None, average="macro"),
        make_scorer(lambda y, predicted: f1_score(y == "no", predicted == "no")),
    ],
)
def test_a_scorer_that_names_a_class_sees_the_labels(scoring):
    X, y = make_data()
    search = searched(X, np.where(y, "yes", "no"), scoring=scoring)
    assert_allclose(search.scores_, searched(X, 1 - y, scoring="f1").scores_)


@pytest.mark.parametrize("kind", ["named", "own metric", "with requests"])
def test_a_scorer_learns_of_a_class_that_its_fold_lacks(kind):
    X, y = make_data(300, 4, 3)
    folds, scoring = [(np.arange(200), np.flatnonzero(y < 2))], get_scorer("neg_log_loss")
    with config_context(enable_metadata_routing=kind == "with requests"):
        if kind == "with requests":
            scoring.set_score_request(sample_weight=False)
        elif kind == "own metric":
            scoring = make_scorer(own_loss, response_method="predict_proba")
            if "labels" not in scoring.get_metadata_routing().score.requests:
                pytest.skip("this scikit-learn does not list a metric's arguments")
        search = searched(X, y, cv=folds, scoring=scoring)
    assert_allclose(search.scores_, searched(X, y, cv=folds).scores_)


def own_loss(y_true, y_pred, labels=None):
    return -log_loss(y_true, y_pred, labels=labels)


@pytest.mark.parametrize("scoring", ["auto", "roc_auc", "f1", lambda m, X, y: m.score(X, y)])
def test_scorers_on_a_record_batch(scoring):
    X, y = make_data()
    batch = pa.record_batch({f"x{j}": column.copy() for j, column in enumerate(X.T)})
    weights = 1.0 + y if isinstance(scoring, str) else None
    search = searched(batch, pa.array(y), {"sample_weight": weights}, scoring=scoring)
    assert_allclose(
        search.scores_, searched(X, y, {"sample_weight": weights}, scoring=scoring).scores_
    )
