"""`gap_` bounds the true gap, and huge, nearly equal columns are solved and proved."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from fastlogreg import (
    LogisticRegression,
    LogisticRegressionCV,
    SeparationWarning,
    logistic_regression_path,
)
from fastlogreg.solvers import exact, planning
from tests.reference import Reference, SparseReference, gap, make_data

SENTINEL = 999_999_999.0


def table(n_rows, levels=(), n_wild=0, value=SENTINEL):
    """Columns a and b, whose margin is a - b, and the codes of some categories."""
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(n_rows, 2)), [rng.integers(0, n, n_rows) for n in levels]
    effects = sum(rng.normal(0, 0.5, n)[code] for n, code in zip(levels, codes, strict=True))
    y = numbers[:, 0] - numbers[:, 1] + effects + rng.logistic(size=n_rows) > 0
    numbers[rng.choice(n_rows, n_wild, replace=False)] = value
    return numbers, codes, y


def as_csr(numbers, codes):
    rows = np.arange(len(numbers))
    indicators = [sparse.csr_array((np.ones(len(rows)), (rows, code))) for code in codes]
    return sparse.hstack([sparse.csr_array(numbers), *indicators], "csr")


def as_frame(numbers, codes):
    columns = {f"c{j}": np.char.mod("level %05d", code) for j, code in enumerate(codes)}
    return pd.DataFrame(numbers, columns=["a", "b"]).assign(**columns)


def twin_gap(model, X, y, kind=Reference):
    """The gap where columns 0 and 1 are huge twins, found on columns a and b - a.

    Their coefficients are then w_a + w_b, which is too small to penalise, and w_b, which pays for
    both.
    """
    X = sparse.csr_array(X, dtype=np.float64)
    X = sparse.hstack([X[:, [0]], X[:, [1]] - X[:, [0]], X[:, 2:]], "csr")
    factor = np.r_[0, 2, np.ones(X.shape[1] - 2)]
    reference = kind(X, y, C=model.C, l1_ratio=model.l1_ratio, factor=factor)
    coef = model.coef_.astype(np.float64)
    coef[:, 0] += coef[:, 1]
    theta = np.c_[coef, model.intercept_ + coef @ reference.centre].ravel()
    return reference.value(theta) / reference.value(reference.optimum(theta)) - 1


@pytest.mark.parametrize("layout", [as_frame, as_csr])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"solver": "sgd", "random_state": 0}])
def test_one_sentinel_in_two_columns_beside_many_levels(layout, options):
    numbers, codes, y = table(20_000, (1000, 1000), 30)
    model = LogisticRegression(**options).fit(layout(numbers, codes), y)
    assert model.converged_ and model.gap_ <= (1e-4 if "solver" in options else 1e-6)
    np.testing.assert_allclose(model.coef_[0, :2], [1, -1], atol=0.05)
    if layout is as_csr:
        assert twin_gap(model, as_csr(numbers, codes), y, SparseReference) <= model.gap_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"l1_ratio": 0.5}, {"C": np.inf}])
@pytest.mark.parametrize("source", ["rows", "columns", "batches"])
def test_one_sentinel_in_two_columns_of_many_rows(dtype, options, source):
    X, _, y = table(200_000, n_wild=4000)
    X, model = X.astype(dtype, "F" if source == "columns" else "C"), LogisticRegression(**options)
    if source == "batches":
        model.fit_batches(list(zip(np.split(X, 4), np.split(y, 4), strict=True)))
    else:
        model.fit(X, y)
    assert twin_gap(model, X, y) <= model.gap_ <= 1e-6
    assert model.n_iter_ < 15


def test_one_sentinel_in_two_columns_with_too_many_classes_for_a_hessian():
    X, y = make_data(20_000, 200, 20, rho=0)
    X[::50, :2] = SENTINEL
    model = LogisticRegression().fit(X, y)
    assert model.converged_
    # On columns a and b - a, the gradient shows what is left.
    X[:, 1] -= X[:, 0]
    coef = model.coef_.copy()
    coef[:, 0] += coef[:, 1]
    residuals = softmax(X @ coef.T + model.intercept_, axis=1) - np.eye(20)[y]
    gradient = residuals.T @ X + coef * np.r_[0, 2, np.ones(198)]
    assert abs(gradient / np.linalg.norm(X, axis=0)).max() < 0.01


@pytest.mark.parametrize("layout", [as_frame, as_csr])
def test_two_timestamps_beside_many_levels(layout, monkeypatch):
    monkeypatch.setattr(planning, "MAX_FACTORED", 300)  # as thousands of levels would pass it
    numbers, codes, y = table(40_000, (600, 400, 800))
    start = 1.7e9 + np.random.default_rng(1).uniform(0, 3e7, len(y))
    numbers = np.c_[start, start + 600 + 100 * (numbers[:, 0] - numbers[:, 1])].round()
    model = LogisticRegression(C=100).fit(layout(numbers, codes), y)
    assert model.converged_ and model.n_passes_ < 400
    model.intercept_ += 1.7e9 * model.coef_[:, :2].sum()
    assert twin_gap(model, as_csr(numbers - 1.7e9, codes), y, SparseReference) <= model.gap_


@pytest.mark.parametrize("value", [1e20, 3e38])
@pytest.mark.parametrize("C", [1, np.inf])
def test_twins_beyond_float64_are_named(value, C):
    X, _, y = table(5000, n_wild=100, value=value)
    with pytest.warns(ConvergenceWarning, match="columns 'x0', 'x1' are so nearly collinear"):
        model = LogisticRegression(C=C).fit(X, y)
    assert not model.converged_ and model.gap_ > 0.1


@pytest.mark.parametrize(("dtype", "value"), [("f4", 3e38), ("f8", 3e38), ("f8", 1e100)])
@pytest.mark.parametrize("label", [False, True])
def test_a_lone_huge_value_is_no_obstacle(dtype, value, label):
    X, _, y = table(5000)
    X[np.argmax(y == label), 0] = value
    model = LogisticRegression().fit(X.astype(dtype), y)
    assert model.converged_
    assert model.coef_[0, 0] == pytest.approx(float(label), abs=0.1)


@pytest.mark.parametrize("layout", [as_frame, as_csr])
def test_probabilities_of_rare_levels(layout):
    rng = np.random.default_rng(0)
    sizes = np.r_[[190_000] * 10, np.geomspace(3, 200, 1000).astype(int)]
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    numbers = rng.normal(size=(len(codes), 2))
    margins = numbers @ [1, -1] + rng.normal(0, 1.5, len(sizes))[codes]
    y, X = rng.random(len(codes)) < expit(margins), as_csr(numbers, [codes])
    model, reference = LogisticRegression().fit(layout(numbers, [codes]), y), SparseReference(X, y)
    theta = reference.flatten(model)
    best = theta - np.linalg.solve(*reference.derivatives(theta)[::-1])
    assert abs(expit(reference.X @ theta) - expit(reference.X @ best)).max() < 0.01


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1, "C": 1e-3}, {"C": np.inf}])
@pytest.mark.parametrize("tol", [1e-2, 1e-3, 1e-4])
def test_a_proof_from_some_of_the_rows(n_classes, options, tol):
    X, y = make_data(200_000, 12, n_classes, raw=True)
    weights = np.random.default_rng(0).lognormal(size=len(y))
    X = X.astype(np.float32)
    model = LogisticRegression(tol=tol, **options).fit(X, y, weights)
    assert gap(model, X, y, weights) <= model.gap_ <= 100 * tol**2
    assert model.n_passes_ < 10


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_fit_that_is_cut_short_gives_its_bound(n_classes):
    X, y = make_data(n_classes=n_classes)
    with pytest.warns(ConvergenceWarning, match=r"gap is at most \d.* goal was 1e-06") as caught:
        model = LogisticRegression(max_iter=2).fit(X, y)
    assert 1e-6 < gap(model, X, y) <= model.gap_ < 3 * gap(model, X, y)
    assert f"{model.gap_:.1e}" in str(caught[0].message) and not model.converged_


def test_the_bound_covers_the_rounding_of_float32_coefficients():
    X, y = make_data(raw=True)
    X = (X + 1e3 * X.std(axis=0)).astype(np.float32)
    model = LogisticRegression(tol=1e-5).fit(X, y)
    assert model.coef_.dtype == np.float32 and gap(model, X, y) <= model.gap_ <= 1e-8


def test_the_bound_holds_where_float32_squares_underflow():
    X, y = make_data(300, 6, density=0.02, seed=13142)
    X = ((X**3 + 100) * 1e-26).astype(np.float32)
    model = LogisticRegression(C=1e60, fit_intercept=False).fit(X, y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6


@pytest.mark.parametrize("options", [{"C": np.inf}, {"penalty_factor": [0, 1, 1, 1, 1, 1, 1]}])
def test_free_columns_beside_a_class_without_weight(options):
    X, y = make_data(20_000, n_classes=4)
    model = LogisticRegression(class_weight={0: 0}, **options).fit(X, y)
    assert model.converged_ and model.n_passes_ < 50


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["indicators", "sum"])
def test_collinear_columns_without_a_penalty_take_four_reads(kind, n_classes):
    X, y = make_data(400_000, 5, n_classes)
    extra = np.eye(4)[np.arange(len(y)) % 4] if kind == "indicators" else X[:, :1] + X[:, 1:2]
    batches = list(zip(np.split(np.c_[X, extra], 4), np.split(y, 4), strict=True))
    reads = []
    model = LogisticRegression(C=np.inf).fit_batches(lambda: reads.append(1) or iter(batches))
    assert model.converged_ and len(reads) <= 4


def test_separated_text_is_diagnosed_before_the_last_resort():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 6000), density=0.002, format="csr", random_state=rng)
    X, y = sparse.vstack([X, X[:30]], "csr"), np.r_[np.arange(3000) % 2, np.arange(1, 31) % 2]
    with pytest.warns(SeparationWarning):
        assert LogisticRegression(C=np.inf).fit(X, y).n_passes_ < 400


def test_a_warm_start_whose_class_has_lost_its_weight():
    X, y = make_data(n_classes=4)
    model = LogisticRegression(warm_start=True).fit(X, y).fit(X, y, y != 1)
    without = LogisticRegression().fit(X[y != 1], y[y != 1])
    assert model.converged_
    np.testing.assert_allclose(
        model.predict_proba(X)[:, [0, 2, 3]], without.predict_proba(X), atol=1e-3
    )


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("shape", [(600, 7), (60, 300)])
def test_a_path_bounds_each_model(l1_ratio, shape):
    X, y = make_data(*shape)
    path = logistic_regression_path(X, y, Cs=[3, 0.1, 1], l1_ratio=l1_ratio)
    for C, coef, intercept, bound in zip(*path[:3], path.gaps, strict=True):
        model = LogisticRegression(C=C, l1_ratio=l1_ratio)
        model.coef_, model.intercept_ = coef, intercept
        assert gap(model, X, y) <= bound <= 1e-6
    assert len(path) == 5


def test_cross_validation_gives_its_worst_bound():
    X, y = make_data()
    assert LogisticRegressionCV(Cs=3, cv=3).fit(X, y).gap_ <= 1e-6
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegressionCV(Cs=[1e-4, 1], cv=3, max_iter=2).fit(X, y)
        refit = LogisticRegression(C=model.C_.item() if np.ndim(model.C_) else model.C_, max_iter=2)
        assert model.gap_ >= refit.fit(X, y).gap_ > 1e-6


def test_where_there_is_no_bound():
    X, y = make_data()
    assert np.isnan(LogisticRegression(firth=True).fit(X, y).gap_)
    assert LogisticRegression(solver="sgd").partial_fit(X, y, [0, 1]).gap_ == np.inf


def test_a_fixed_rate_stops_on_a_proof_and_not_on_another_fit(monkeypatch):
    monkeypatch.setattr(exact, "solve", None)
    X, y = make_data()
    model = LogisticRegression(solver="sgd", learning_rate=1.0, batch_size=600, max_iter=2000)
    assert gap(model.fit(X, y), X, y) <= model.gap_ <= 1e-4


def test_a_fixed_rate_is_not_proved_while_its_classes_are_shifted():
    X, y = make_data(n_classes=3, raw=False)
    model = LogisticRegression(C=1e4, warm_start=True, tol=1e-7).fit(1e4 * X, y)
    model.coef_ += 100
    model.set_params(solver="sgd", learning_rate=1e-30, max_iter=1, tol=1e-4)
    with pytest.warns(ConvergenceWarning):
        model.fit(1e4 * X, y)
    assert gap(model, 1e4 * X, y) <= model.gap_


def test_verbose_shows_the_gap_that_is_left(capsys):
    model = LogisticRegression(verbose=1).fit(*make_data())
    *iterations, last = capsys.readouterr().out.splitlines()
    estimates = [float(line.split("gap about ")[1].split()[0]) for line in iterations]
    assert estimates == sorted(estimates, reverse=True) and estimates[-1] < 1e-6 < estimates[0]
    assert f"proved a gap of at most {model.gap_:.1e}" in last


def test_a_small_sample_waits_for_a_step_before_it_tries_a_proof():
    X, y = make_data(40_000, 300, rho=0.8)
    model = LogisticRegression().fit(X.astype(np.float32), y)
    assert model.converged_ and model.n_passes_ < 11  # a proof that fails takes two more


def test_float64_comes_before_the_last_resort_without_a_hessian(monkeypatch):
    monkeypatch.setattr("fastlogreg.solvers.curvature._last_resort", pytest.fail)
    X, y = make_data(8000, 110, 30, rho=0.9)
    assert LogisticRegression(C=1000).fit(X.astype(np.float32), y).gap_ <= 1e-6


@pytest.mark.parametrize("seed", [8, 21, 43, 153, 162])
def test_huge_and_nearly_constant_columns_without_an_intercept(seed):
    X, y = make_data(60, 6, 5, seed=seed, density=0.02)
    X = ((X + 100) * [1e5, 1e2, 2, 1, 3e6, 2e7]).astype(np.float32)
    model = LogisticRegression(C=1e4, fit_intercept=False).fit(X, y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6


@pytest.mark.parametrize("seed", [9, 18, 45])
def test_the_bound_covers_an_l1_pull_that_rounding_hides(seed):
    X, y = make_data(60, 12, seed=seed, density=0.02)
    X = (X**3 + 100) * np.logspace(6, 17, 12)
    model = LogisticRegression(C=1e-4, l1_ratio=1, fit_intercept=False).fit(X, y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6
