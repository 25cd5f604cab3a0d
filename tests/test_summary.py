"""`summary` against R's figures, closed forms and statsmodels."""

import copy
import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from fastlogreg import LogisticRegression, LogisticRegressionCV
from fastlogreg.inference import clusters
from fastlogreg.inference.separation import SeparationWarning
from fastlogreg.sources import rows
from tests.reference import Reference, make_data

LAYOUTS = [np.asarray, np.asfortranarray, sparse.csr_array]


def summarise(X, y, sample_weight=None, offset=None, model=None, **options):
    model = model or LogisticRegression(C=np.inf)
    model.fit(X, y, sample_weight, offset=offset)
    return model.summary(X, y, sample_weight, offset=offset, **options)


def peer(X, y, **options):
    kind = sm.Logit if len(set(y)) == 2 else sm.MNLogit
    return kind(y, sm.add_constant(np.asarray(X, float))).fit(disp=0, tol=1e-12, **options)


def assert_matches(summary, result, factor=1.0):
    assert_allclose(summary.coef, result.params.T, 1e-6, 1e-9)
    assert_allclose(summary.std_err, result.bse.T * factor, 1e-6)
    assert_allclose(summary.log_likelihood, result.llf, 1e-9)


def assert_same(first, second):
    for name in "coef", "covariance", "log_likelihood", "aic", "bic", "pseudo_r2", "n_obs":
        assert_allclose(getattr(first, name), getattr(second, name), 1e-6, 1e-10, err_msg=name)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK", 1)


def test_two_by_two_table():
    summary = summarise([[0], [0], [1], [1]], [1, 0, 1, 0], [2, 8, 7, 3])
    assert summary.names.tolist() == ["intercept", "x0"]
    assert_allclose([summary.coef[1], summary.std_err[1]], [2.233592, 1.049376], atol=1e-6)
    assert_allclose(summary.odds_ratio, [2 / 8, 7 * 8 / (3 * 2)])
    assert summary.n_obs == pytest.approx(20)


@pytest.mark.parametrize("name", ["saheart", "spector"])
def test_figures_from_r(data_folder, name):
    expected = json.loads((data_folder / "reference.json").read_text())["glm"][name]
    if name == "spector":
        data = sm.datasets.spector.load_pandas().data.rename(columns={"GRADE": "target"})
    else:
        data = pd.read_parquet(data_folder / expected["file"])
    summary = summarise(data[expected["formula"][9:].split(" + ")], data["target"])
    terms = [name.replace("[", "").rstrip("]") for name in summary.names]
    assert terms[1:] == expected["terms"][1:]
    assert_allclose(summary.coef, expected["coef"], 1e-7)
    assert_allclose(summary.std_err, expected["se"], 1e-6)
    assert_allclose(summary.pseudo_r2, 1 - expected["loglik"] / expected["null_loglik"], 1e-9)


@pytest.mark.parametrize("layout", [*LAYOUTS, np.float32])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_figure(layout, n_classes):
    X, y = make_data(800, 4, n_classes, raw=True)
    X = X.astype(np.float32).astype(np.float64)
    summary, result = summarise(layout(X), y, alpha=0.1), peer(X, y)
    assert_matches(summary, result)
    assert_allclose(summary.z, result.tvalues.T, 1e-6)
    assert_allclose(summary.p_value, result.pvalues.T, 1e-4)
    assert_allclose(summary.conf_int, result.conf_int(0.1), 1e-5)
    assert_allclose(summary.covariance, result.cov_params(), 1e-5)
    assert_allclose([summary.aic, summary.bic], [result.aic, result.bic])
    assert_allclose(summary.pseudo_r2, result.prsquared, 1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_robust_and_clustered_errors(layout, n_classes, small_pieces):
    X, y = make_data(1500, 3, n_classes)
    groups = np.random.default_rng(0).permutation(np.arange(1500).clip(600) // 7)
    robust = peer(X, y, cov_type="HC0")
    assert_matches(summarise(layout(X), y, cov_type="HC0"), robust)
    factor = np.sqrt(1500 / (1500 - robust.params.size))
    assert_matches(summarise(layout(X), y, cov_type="HC1"), robust, factor)
    clustered = peer(X, y, cov_type="cluster", cov_kwds={"groups": groups})
    summary = summarise(layout(X), y, cov_type="cluster", clusters=groups.astype(str))
    assert_matches(summary, clustered)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "cluster"])
@pytest.mark.parametrize("firth", [False, True])
def test_weights_are_frequencies(cov_type, firth):
    X, y = make_data(200, 3, 2 if firth else 3)
    weights = np.random.default_rng(0).integers(0, 4, 200)
    repeated, groups = np.repeat(np.arange(200), weights), np.arange(200) // 2

    def run(rows, weights):
        model = LogisticRegression(C=np.inf, firth=firth)
        clusters = groups[rows] if cov_type == "cluster" else None
        return summarise(
            X[rows], y[rows], weights, None, model, cov_type=cov_type, clusters=clusters
        )

    assert_same(run(slice(None), weights), run(repeated, None))


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "cluster"])
def test_sampling_weights(cov_type, whole):
    X, y = make_data(600, 3)
    weights = np.random.default_rng(0).uniform(500, 5000, 600) * (np.arange(600) >= 100)
    weights, groups = weights.round() if whole else weights, np.arange(600) // 10
    options = {"clusters": groups} if cov_type == "cluster" else {}
    options["weight_type"] = "sampling" if whole else "auto"
    summary = summarise(X, y, weights, cov_type=cov_type, **options)
    family = sm.families.Binomial()
    result = sm.GLM(y[100:], sm.add_constant(X[100:]), family, var_weights=weights[100:])
    if cov_type == "cluster":
        result = result.fit(cov_type="cluster", cov_kwds={"groups": groups[100:]}, tol=1e-14)
    else:
        result = result.fit(cov_type="HC0", tol=1e-14)
    factor = np.sqrt(500 / 496) if cov_type == "HC1" else 1
    assert_allclose(summary.std_err, result.bse * factor, 1e-6)
    assert summary.cov_type == cov_type.replace("nonrobust", "HC0")
    assert (summary.weight_type, summary.n_obs) == ("sampling", 500)
    assert np.isnan([summary.aic, summary.bic]).all() and "'frequency'" in str(summary)


def test_sampling_weights_have_no_scale_and_may_come_in_batches():
    X, y = make_data(600, 3, 3)
    weights = np.append(np.arange(300) % 4, np.full(300, 0.5))
    batches = [(X[rows], y[rows], weights[rows]) for rows in np.split(np.arange(600), 2)]
    summary = LogisticRegression(C=np.inf).fit_batches(batches).summary(batches)
    assert_allclose(summary.covariance, summarise(X, y, weights * 1e-3).covariance, 1e-5)


def test_the_table_says_how_weights_were_read():
    X, y = make_data(100, 2)
    assert "weight_type='sampling'" in summarise(X, y, np.arange(100) % 3).notes[0]
    assert not summarise(X, y, np.arange(100) % 2).notes and not summarise(X, y).notes
    halves = summarise(X, y, 0.5, weight_type="frequency")
    assert_allclose(halves.std_err, peer(X, y).bse * np.sqrt(2), 1e-6)
    assert_matches(summarise(X, y, weight_type="sampling"), peer(X, y, cov_type="HC0"))


def test_clustered_figures_use_t():
    X, y = make_data(600, 2)
    groups = np.arange(600) % 6
    summary = summarise(X, y, cov_type="cluster", clusters=groups)
    result = peer(X, y, cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)
    assert_allclose(summary.p_value, result.pvalues, 1e-5)
    assert_allclose(summary.conf_int, result.conf_int(), 1e-5)
    assert "t with 5 degrees of freedom" in str(summary)


@pytest.mark.parametrize("weight", [None, 1e-15])
def test_one_cluster_in_each_arm(weight):
    arm, y = np.repeat([0, 1], 20), np.arange(40) % 20 < np.repeat([10, 11], 20)
    summary = summarise(arm[:, None], y, weight, cov_type="cluster", clusters=arm)
    assert np.isnan([summary.std_err, summary.p_value]).all()
    assert "Too few clusters: intercept, x0" in summary.notes[0]
    finer = summarise(arm[:, None], y, weight, cov_type="cluster", clusters=np.arange(40) // 2)
    assert np.isfinite(finer.std_err).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_treated", [1, 4])
def test_few_treated_clusters_among_many(layout, n_classes, n_treated):
    X, y = make_data(1200, 1, n_classes)
    groups = np.arange(1200) % 30
    X = np.column_stack([X, groups < n_treated])
    summary = summarise(layout(X), y, cov_type="cluster", clusters=groups)
    expected = peer(X, y, cov_type="cluster", cov_kwds={"groups": groups}).bse.T.copy()
    expected[..., 2] *= np.nan if n_treated == 1 else 1
    assert_allclose(summary.std_err, expected, 1e-6)


def test_clusters_that_agree_exactly():
    X, y = np.tile([[0], [0], [0], [1], [1]], (4, 1)), np.tile([0, 0, 1, 0, 1], 4)
    summary = summarise(X, y, cov_type="cluster", clusters=np.arange(20) // 5)
    assert np.isnan(summary.p_value).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_variance_that_clusters_hide(layout, n_classes, monkeypatch, small_pieces):
    X, y = make_data(700, 4, n_classes)
    weights, groups = 1 + np.arange(700) % 3, np.arange(700).clip(300) // 4
    found = []

    def spy(*arguments):
        found.append(clusters.hidden_variances(*arguments))
        return found[-1]

    monkeypatch.setattr("fastlogreg.inference.summary.hidden_variances", spy)
    model = LogisticRegression(C=np.inf, tol=1e-8)
    for least in clusters.SMALL_LEVERAGE, 0:
        monkeypatch.setattr(clusters, "SMALL_LEVERAGE", least)
        summarise(layout(X), y, weights, model=model, cov_type="cluster", clusters=groups)
    hessians = np.zeros((groups.max() + 1, *[5 * (n_classes - 1)] * 2))
    for x, p, w, g in zip(sm.add_constant(X), model.predict_proba(X), weights, groups, strict=True):
        hessians[g] += w * np.kron((np.diag(p) - np.outer(p, p))[1:, 1:], np.outer(x, x))
    C = np.linalg.inv(hessians.sum(axis=0))
    expected = sum(C @ H @ C @ H @ C for H in hessians).diagonal()
    assert_allclose(found[1], expected, 1e-5)
    assert (abs(found[0] - expected) < 0.05 * C.diagonal()).all()


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_offsets(cov_type):
    X, y = make_data(500, 4)
    X, offset = X[:, 1:], X[:, 0]
    result = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), offset=offset)
    null = sm.GLM(y, np.ones(500), sm.families.Binomial(), offset=offset).fit()
    summary = summarise(X, y, offset=offset, cov_type=cov_type)
    assert_matches(summary, result.fit(cov_type=cov_type, tol=1e-14))
    assert_allclose(summary.null_log_likelihood, null.llf)


def test_without_an_intercept():
    X, y = make_data(300, 3)
    summary = summarise(X, y, model=LogisticRegression(C=np.inf, fit_intercept=False))
    assert summary.names.tolist() == ["x0", "x1", "x2"]
    assert_matches(summary, sm.Logit(y, X).fit(disp=0))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cov_type", ["nonrobust", "cluster"])
def test_categories(n_classes, cov_type):
    X, y = make_data(900, 3, n_classes)
    many, few = pd.qcut(X[:, 0], 4, list("abcd")), np.where(X[:, 2] > 0, "yes", "no")
    frame = pd.DataFrame({"many": many, "x": X[:, 1], "few": few})
    groups = np.arange(900) % 40 if cov_type == "cluster" else None
    summary = summarise(frame, y, cov_type=cov_type, clusters=groups)
    assert summary.names.tolist() == ["intercept", "many[b]", "many[c]", "many[d]", "x", "few[yes]"]
    dummies = np.column_stack([many == "b", many == "c", many == "d", X[:, 1], few == "yes"])
    options = {} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    assert_matches(summary, peer(dummies, y, **options))


def test_batches():
    X, y = make_data(900, 3, 3)
    order = np.argsort(y)
    batches = [(X[rows], y[rows]) for rows in np.array_split(order, 5)]
    model = LogisticRegression(C=np.inf).fit_batches(batches)
    assert_matches(model.summary(batches, cov_type="HC0"), peer(X, y, cov_type="HC0"))
    with pytest.raises(ValueError, match="in memory"):
        model.summary(batches, cov_type="cluster", clusters=order)


def test_dask_arrays():
    X, y = make_data(900, 3)
    pure = (y == 1) & (np.arange(900) < 30)
    lazy = da.from_array(np.column_stack([X, pure]), (200, 4)), da.from_array(y, 200)
    with pytest.warns(SeparationWarning, match="'x3'"):
        summary = summarise(*lazy, cov_type="HC0")
    assert_allclose(summary.std_err[:4], peer(X[~pure], y[~pure], cov_type="HC0").bse, 1e-6)


def test_polishes_a_loose_fit_and_leaves_it_alone():
    X, y = make_data(30_000, 4)
    model = LogisticRegression(C=np.inf, tol=1e-2).fit(X, y)
    before = pickle.dumps(model)
    assert_matches(model.summary(X, y), peer(X, y))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_penalised_model_gets_no_errors(l1_ratio):
    X, y = make_data(300, 4)
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio)
    summary = summarise(X, y, model=model)
    reference = Reference(X, y, C=0.1, l1_ratio=l1_ratio)
    assert_allclose(summary.coef[1:], reference.optimum(reference.flatten(model))[:-1], atol=1e-6)
    for name in "std_err", "z", "p_value", "conf_int", "covariance", "aic", "bic":
        assert np.isnan(getattr(summary, name)).all()
    assert "C=np.inf" in str(summary) and "std err" not in str(summary)


def test_cross_validated_models():
    X, y = make_data(300, 4)
    summary = summarise(X, y, model=(model := LogisticRegressionCV(Cs=3)))
    assert_allclose(summary.coef[1:], model.coef_[0], atol=1e-2)
    assert np.isnan(summary.p_value).all()
    assert_matches(summarise(X, y, model=LogisticRegressionCV(Cs=[np.inf])), peer(X, y))
    with pytest.raises(ValueError, match="refit=True"):
        summarise(X, y, model=LogisticRegressionCV(Cs=3, refit=False))


def test_class_weights_need_robust_errors():
    X, y = make_data(300, 3)
    model = LogisticRegression(C=np.inf, class_weight={0: 1, 1: 5})
    assert np.isnan(summarise(X, y, model=model).p_value).all()
    result = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=1 + 4 * y)
    summary = model.summary(X, y, cov_type="HC0")
    assert_allclose(summary.std_err, result.fit(cov_type="HC0", tol=1e-14).bse, 1e-6)
    assert summary.n_obs == 300


@pytest.mark.parametrize("n_classes", [2, 3])
def test_collinear_columns(n_classes):
    X, y = make_data(400, 3, n_classes)
    summary, result = summarise(np.column_stack([X, X[:, 1]]), y), peer(X, y)
    assert summary.collinear == ["x1", "x3"] and "Collinear: x1, x3" in str(summary)
    assert np.isnan(summary.p_value[..., [2, 4]]).all()
    assert_allclose(summary.coef[..., 2], summary.coef[..., 4], 1e-3)
    assert_allclose(summary.std_err[..., [0, 1, 3]], result.bse.T[..., [0, 1, 3]], 1e-6)
    assert_allclose(summary.aic, result.aic)
    assert summarise(np.column_stack([X, np.full(400, 7)]), y).collinear == ["intercept", "x3"]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("marked", [0, 1])
def test_separated_columns(cov_type, marked):
    X, y = make_data(400, 2)
    pure = (y == 1) & (np.arange(400) < 30)
    with pytest.warns(SeparationWarning):
        summary = summarise(np.column_stack([X, pure == marked]), y, cov_type=cov_type)
    result = peer(X[~pure], y[~pure], cov_type=cov_type)
    assert summary.separated == (["x2"] if marked else ["intercept", "x2"])
    assert summary.coef[3] == (np.inf if marked else -np.inf) and np.isnan(summary.p_value[3])
    assert_allclose(summary.std_err[1:3], result.bse[1:], 1e-6)
    assert_allclose([summary.log_likelihood, summary.aic], [result.llf, result.aic + 2])


def test_complete_separation():
    X, _ = make_data(100, 2)
    with pytest.warns(SeparationWarning):
        summary = summarise(X, X[:, 0] > 0, cov_type="HC0")
    assert np.isnan(summary.p_value).all() and summary.pseudo_r2 == 1


def test_endometrial_limit(data_folder):
    figures = json.loads((data_folder / "reference.json").read_text())["separation"]
    expected = figures["endometrial"]["glm_limit"]
    data = pd.read_parquet(data_folder / "endometrial.parquet")
    with pytest.warns(SeparationWarning):
        summary = summarise(data[["NV", "PI", "EH"]], data["target"])
    assert summary.separated == ["NV"]
    assert_allclose(summary.coef[[0, 2, 3]], expected["coef"], 1e-7)
    assert_allclose(summary.std_err[[0, 2, 3]], expected["se"], 1e-6)


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"firth": True}])
def test_other_data_is_refused(options):
    X, y = make_data(600, 3)
    model = LogisticRegression(**options).fit(X[:300], y[:300])
    same = X[:300], y[:300]
    for data in (
        (X[300:], y[300:]),
        (X[:300], 1 - y[:300]),
        (X[:300], y[:300] + 1),
        (*same, 1 + y[:300]),
    ):
        with pytest.raises(ValueError, match="data that the model was fitted on"):
            model.summary(*data)
    with pytest.raises(ValueError, match="no offset"):
        model.summary(*same, offset=np.zeros(300))
    with pytest.raises(ValueError, match="2 features"):
        model.summary(X[:300, :2], y[:300])
    X[5, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 5"):
        model.summary(*same)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"cov_type": "HC3"}, "cov_type must"),
        ({"cov_type": "cluster"}, "together"),
        ({"clusters": np.arange(50)}, "together"),
        ({"cov_type": "cluster", "clusters": [1, 2]}, "shape"),
        ({"cov_type": "cluster", "clusters": np.ones(50)}, "2 clusters"),
        ({"cov_type": "cluster", "clusters": [np.nan, 1] * 25}, "missing"),
        ({"cov_type": "cluster", "clusters": [None, "a"] * 25}, "missing"),
        ({"cov_type": "cluster", "clusters": [np.nan, "a"] * 25}, "missing"),
        ({"cov_type": "HC1", "sample_weight": 0.01, "weight_type": "frequency"}, "frequencies"),
        ({"weight_type": "survey"}, "weight_type must"),
        ({"alpha": 95}, "alpha"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        summarise(*make_data(50, 2), **options)


def test_refuses_before_reading():
    model = LogisticRegression()
    with pytest.raises(NotFittedError):
        model.summary(None, None)
    model.coef_ = np.zeros((1, 6000))
    with pytest.raises(ValueError, match="limited to 5,000"):
        model.summary(None, None)


def test_needs_the_data():
    with pytest.raises(TypeError, match=r"training data.*summary\(X, y\)"):
        LogisticRegression().fit(*make_data(50, 2)).summary()


def test_presentation():
    X, y = make_data(300, 2, 3)
    labels = np.array(["<a>", "b", "c"])[y]
    summary = copy.deepcopy(summarise(pd.DataFrame(X, columns=["<b>x</b>", "z"]), labels))
    table = [line for line in str(summary).splitlines()[3:] if line]
    assert len(table) == 10 and len(set(map(len, table))) == 1
    page = summary._repr_html_()
    assert "&lt;b&gt;x" in page and "<b>" not in page and "<a>" not in page
    frame = summary.to_frame()
    assert frame.loc[("c", "z"), "std_err"] == summary.std_err[1, 2]
    assert_array_equal(frame[["lower", "upper"]], summary.conf_int.reshape(-1, 2))


@pytest.mark.parametrize("with_offset", [False, True])
@pytest.mark.parametrize("constant", ["ones", "indicators"])
def test_the_null_model_keeps_a_constant_that_the_columns_span(with_offset, constant):
    rng = np.random.default_rng(0)
    X, y, group = rng.normal(size=(5000, 3)), rng.random(5000) < 0.02, rng.random(5000) < 0.5
    offset = rng.normal(0, 0.3, 5000) if with_offset else None
    own = np.c_[X, np.ones(5000)] if constant == "ones" else np.c_[X, group, ~group]

    def null(X, fit_intercept):
        model = LogisticRegression(C=np.inf, fit_intercept=fit_intercept).fit(X, y, offset=offset)
        return model.summary(X, y, offset=offset).null_log_likelihood

    assert null(own, False) == pytest.approx(null(X, True))
    assert null(X, False) < 5 * null(X, True)
