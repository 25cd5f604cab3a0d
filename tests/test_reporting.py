"""What a summary gives beyond its coefficients: tests, effects and limits, against statsmodels."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import expit, logit, softmax
from statsmodels.tools.numdiff import approx_fprime

from fastlogreg import LogisticRegression, SeparationWarning
from fastlogreg.sources import rows
from tests.test_summary import peer, summarise

N = 600
GROUPS = np.arange(N) // 20
COVARIANCES = {
    "nonrobust": ({}, {}),
    "HC0": ({"cov_type": "HC0"}, {"cov_type": "HC0"}),
    "cluster": (
        {"cov_type": "cluster", "clusters": GROUPS},
        {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}, "use_t": True},
    ),
}
every_covariance = pytest.mark.parametrize(
    ("ours", "theirs"), COVARIANCES.values(), ids=COVARIANCES
)


def patients(n_classes=2, n_wards=3):
    rng = np.random.default_rng(0)
    wards = rng.integers(n_wards, size=N)
    X = pd.DataFrame(
        {"ward": [f"w{w:02}" for w in wards], "age": rng.normal(50, 10, N), "dose": rng.random(N)}
    )
    risk = 0.06 * (X["age"] - 50) + (wards == 2) - X["dose"] + rng.logistic(size=N)
    return X, np.digitize(risk, np.quantile(risk, np.arange(1, n_classes) / n_classes))


def by_formula(X, y, formula="ward + age + dose", **options):
    return smf.logit(f"y ~ {formula}", X.assign(y=y)).fit(disp=0, tol=1e-12, **options)


def test_limits_of_odds_ratios():
    X, y = patients()
    summary = summarise(X, y, alpha=0.1)
    expected = np.exp(by_formula(X, y).conf_int(0.1))
    assert_allclose(summary.odds_ratio_conf_int, expected, 1e-6)
    assert_allclose(summary.to_frame()[["odds_ratio_lower", "odds_ratio_upper"]], expected, 1e-6)
    assert "OR 95%" in str(summary) and f"{expected.iloc[1, 1]:.4f}" in str(summary)


def test_the_heading_names_the_event():
    X, y = patients()
    assert "The event is 'control'" in str(summarise(X, np.where(y, "case", "control")))
    assert "<b>" not in summarise(X, np.where(y, "<b>", "<a>"))._repr_html_()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_likelihood_ratios(n_classes):
    X, y = patients(n_classes)
    X = X[["age", "dose"]]
    large, small, null = (summarise(X.iloc[:, :count], y) for count in (2, 1, 0))
    result, fewer = peer(X, y), peer(X[["age"]], y)
    assert_allclose([large.llr, large.llr_p_value], [result.llr, result.llr_pvalue], 1e-5)
    assert_allclose(large.compare(null)[:3], (large.llr, large.llr_p_value, large.llr_df), 1e-8)
    statistic, df = 2 * (result.llf - fewer.llf), n_classes - 1
    assert_allclose(small.compare(large)[:3], (statistic, stats.chi2.sf(statistic, df), df), 1e-6)


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_the_intercept_alone(table):
    X, y = table(np.empty((100, 0))), np.arange(100) < 10
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], 0.1)
    summary = model.summary(X, y)
    assert_allclose([summary.coef[0], summary.std_err[0]], [np.log(1 / 9), 1 / 3])
    assert_allclose(summary.predict_interval(X)[0], expit(summary.conf_int[0]))
    assert np.isnan(summary.llr_p_value) and "intercept" in str(summary)
    assert not len(summary.joint_tests().names) and not len(summary.marginal_effects(X).names)


def test_the_intercept_alone_with_an_offset():
    X, y = patients()
    result = sm.Logit(y, np.ones(N), offset=X["dose"]).fit(disp=0)
    assert_allclose(summarise(X[[]], y, offset=X["dose"]).coef, result.params, 1e-6)


def test_comparisons_that_would_mislead_are_refused():
    X, y = patients()
    whole = summarise(X, y)
    for other, message in [
        (summarise(X[["age"]][:500], y[:500]), "same rows"),
        (summarise(X[["age"]], y, cov_type="HC0"), "same cov_type"),
        (whole, "neither is nested"),
    ]:
        with pytest.raises(ValueError, match=message):
            whole.compare(other)
    with pytest.raises(ValueError, match="not nested"):
        summarise(X[["age"]], y).compare(summarise(X[["dose"]].assign(even=np.arange(N) % 2), y))
    with pytest.raises(TypeError, match="summary"):
        whole.compare(LogisticRegression())


@every_covariance
def test_joint_tests(ours, theirs):
    X, y = patients()
    summary = summarise(X, y, **ours)
    tests = summary.joint_tests()
    expected = by_formula(X, y, **theirs).wald_test_terms(scalar=True).table.loc[X.columns]
    assert tests.names.tolist() == X.columns.tolist() and tests.df.tolist() == [2, 1, 1]
    assert_allclose(
        tests.to_frame()[["statistic", "p_value"]], expected.iloc[:, :2].astype(float), 1e-5
    )
    if ours:  # a likelihood ratio would assume the model
        comparison = summary.compare(summarise(X[["age", "dose"]], y, **ours))
        assert_allclose(comparison[:3], (tests.statistic[0], tests.p_value[0], 2))
    assert np.isnan(summary.llr) == ("clusters" in ours)


def test_joint_tests_cover_all_classes():
    X, y = patients(3)
    result = peer(pd.get_dummies(X, drop_first=True), y)  # age, dose and two wards
    places = [3, 4, 8, 9]
    estimates = result.params.T.ravel()[places]
    expected = estimates @ np.linalg.solve(result.cov_params()[np.ix_(places, places)], estimates)
    tests = summarise(X, y).joint_tests()
    assert_allclose([tests.statistic[0], tests.df[0]], [expected, 4], 1e-6)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_slopes(layout, n_classes, cov_type, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK", 1)
    X, y = patients(n_classes)
    X = X[["age", "dose"]].to_numpy()
    effects = summarise(layout(X), y, cov_type=cov_type).marginal_effects(layout(X))
    expected = peer(X, y, cov_type=cov_type).get_margeff()
    assert_allclose(effects.effect, expected.margeff.T, 1e-6)
    assert_allclose(effects.std_err, expected.margeff_se.T, 1e-5)
    assert len(effects.to_frame()) == effects.effect.size and "P(1)" in str(effects)


@every_covariance
def test_a_contrast_of_two_levels(ours, theirs):
    X, y = patients(n_wards=2)
    effects = summarise(X, y, **ours).marginal_effects(X)
    expected = by_formula(X, y, **theirs).get_margeff(dummy=True)
    assert effects.names.tolist() == ["ward[w01]", "age", "dose"]
    assert_allclose(
        [effects.effect, effects.std_err], [expected.margeff, expected.margeff_se], 1e-5
    )


@pytest.mark.parametrize(("n_classes", "n_wards"), [(2, 3), (3, 3), (2, 40)])
def test_contrasts_set_every_row_to_each_level(n_classes, n_wards):
    """statsmodels would set one indicator and leave the others, so this states the definition."""
    X, y = patients(n_classes, n_wards)
    weights = np.arange(N) % 3 + 0.5
    offset = np.random.default_rng(1).normal(size=(N, n_classes))
    offset[:, 0] = 0
    given = offset[:, 1] if n_classes == 2 else offset
    summary = summarise(X, y, weights, given)

    def contrasts(coef):
        coef = np.vstack([np.zeros(len(summary.names)), coef.reshape(n_classes - 1, -1)])
        rest = coef[:, 0] + X[["age", "dose"]].to_numpy() @ coef[:, -2:].T + offset
        levels = [0, *coef[:, 1:-2].T]
        means = np.array([np.average(softmax(rest + b, 1), 0, weights) for b in levels])
        return (means[1:] - means[0]).T[int(n_classes == 2) :].ravel()

    gradients = approx_fprime(summary.coef.ravel(), contrasts, 1e-5, centered=True)
    effects = summary.marginal_effects(X, weights, offset=given)
    assert_allclose(effects.effect[..., :-2].ravel(), contrasts(summary.coef), 1e-8)
    errors = np.sqrt(np.diag(gradients @ summary.covariance @ gradients.T))
    assert_allclose(effects.std_err[..., :-2].ravel(), errors, 1e-5)


def test_frequencies_equal_repeated_rows():
    X, y = patients()
    counts = np.arange(N) % 3
    places = np.repeat(np.arange(N), counts)
    weighted, repeated = summarise(X, y, counts), summarise(X.iloc[places], y[places])
    assert_allclose(weighted.llr, repeated.llr)
    assert_allclose(weighted.joint_tests().to_frame(), repeated.joint_tests().to_frame(), 1e-6)
    effects = weighted.marginal_effects(X, counts), repeated.marginal_effects(X.iloc[places])
    assert_allclose(*(each.to_frame() for each in effects), 1e-6)
    with pytest.raises(ValueError, match="sample_weight"):
        weighted.marginal_effects(X)
    assert np.isnan(summarise(X, y, counts + 0.5).llr)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("n_wards", [3, 40])
def test_limits_of_probabilities(cov_type, n_wards):
    X, y = patients(n_wards=n_wards)
    summary = pickle.loads(pickle.dumps(summarise(X, y, cov_type=cov_type, alpha=0.1)))
    model = smf.glm("y ~ ward + age + dose", X.assign(y=y), family=sm.families.Binomial())
    expected = model.fit(cov_type=cov_type, tol=1e-13).get_prediction(X).conf_int(alpha=0.1)
    assert_allclose(summary.predict_interval(X), expected, 1e-5)
    assert_allclose(summary.predict_interval(pl.from_pandas(X[5:7])), expected[5:7], 1e-5)


def test_limits_for_three_classes_are_those_of_a_share():
    X, y = np.zeros((60, 0)), np.repeat([0, 1, 2], [10, 20, 30])
    shares = np.array([[10], [20], [30]]) / 60
    half = stats.norm.ppf(0.975) / np.sqrt(60 * shares * (1 - shares))
    expected = expit(np.log(shares / (1 - shares)) + half * [-1, 1])
    assert_allclose(summarise(X, y).predict_interval(X)[0], expected, 1e-7)


def test_threads_change_no_digit(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK", 1)
    X, y = patients()
    first, second = (
        summarise(X, y, model=LogisticRegression(C=np.inf, n_threads=n)) for n in (1, 2)
    )
    assert_array_equal(first.marginal_effects(X).std_err, second.marginal_effects(X).std_err)
    assert_array_equal(first.predict_interval(X), second.predict_interval(X))


def test_categories_alone_give_their_shares():
    X, y = patients()
    summary, shares = summarise(X[["ward"]], y), pd.Series(y).groupby(X["ward"]).mean().to_numpy()
    assert_allclose(summary.marginal_effects(X[["ward"]]).effect, shares[1:] - shares[0])
    middles = logit(summary.predict_interval(X[["ward"]].drop_duplicates().sort_values("ward")))
    assert_allclose(expit(middles.mean(axis=1)), shares)


def test_a_timestamp_costs_no_digits():
    X, y = patients()
    shifted = X.assign(age=X["age"] + 1.7e9)
    first, second = summarise(X, y), summarise(shifted, y)
    assert_allclose(second.predict_interval(shifted), first.predict_interval(X), 1e-5)
    assert_allclose(second.marginal_effects(shifted).z, first.marginal_effects(X).z, 1e-5)


def test_figures_are_withheld_with_a_penalty():
    X, y = patients()
    summary = summarise(X, y, model=LogisticRegression())
    effects, tests = summary.marginal_effects(X), summary.joint_tests()
    assert np.isfinite(effects.effect).all() and "penalised" in str(effects) + str(tests)
    with pytest.warns(UserWarning, match="penalised"):
        limits = summary.predict_interval(X)
    comparison = summary.compare(summarise(X[["age"]], y))
    figures = summary.odds_ratio_conf_int, summary.llr_p_value, effects.std_err, tests.p_value
    assert all(np.isnan(each).all() for each in (*figures, limits, comparison.p_value))


def test_only_what_rests_on_a_separated_level_is_withheld():
    X, y = patients()
    y[X["ward"] == "w01"] = 1
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        summary = summarise(X, y)
    assert np.isnan(summary.joint_tests().p_value).tolist() == [True, False, False]
    assert np.isnan(summary.marginal_effects(X).std_err).tolist() == [True, False, False, False]
    with pytest.warns(UserWarning, match="Separated"):
        assert_array_equal(np.isnan(summary.predict_interval(X)[:, 0]), X["ward"] == "w01")


def test_bad_rows_are_named():
    X, y = patients()
    summary = summarise(X, y, offset=X["dose"])
    for method in summary.predict_interval, summary.marginal_effects:
        with pytest.raises(ValueError, match="needs offset"):
            method(X)
        with pytest.raises(ValueError, match="NaN at row 3, column 'age'"):
            method(X.assign(age=X["age"].mask(X.index == 3)), offset=X["dose"])
