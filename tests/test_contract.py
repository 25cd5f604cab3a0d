"""Every combination of link, layout, penalty, weights and dtype reaches the promised gap."""

import numpy as np
import pytest
from scipy import sparse

from fastlogreg import LogisticRegression
from fastlogreg.solvers import planning
from tests.reference import Reference, gap, make_data

LAYOUTS = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "sparse": sparse.csr_array}
PENALTIES = {
    "none": {"C": np.inf},
    "l2": {"C": 0.5},
    "l1": {"C": 0.05, "l1_ratio": 1.0},
    "elastic": {"C": 0.05, "l1_ratio": 0.5},
}

every_link = pytest.mark.parametrize("n_classes", [2, 4])
every_layout = pytest.mark.parametrize("layout", LAYOUTS)
every_penalty = pytest.mark.parametrize("penalty", PENALTIES)


def case(n_classes, layout, dtype=np.float64, weighted=False, n_rows=900):
    X, y = make_data(n_rows, 9, n_classes, raw=True, density=0.6)
    weights = np.random.default_rng(1).integers(0, 50, n_rows) if weighted else None
    return LAYOUTS[layout](X.astype(dtype)), y, weights


@every_link
@every_layout
@every_penalty
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("solver", "promise"), [("auto", 1e-6), ("sgd", 1e-4)])
def test_gap(n_classes, layout, penalty, weighted, dtype, solver, promise):
    X, y, weights = case(n_classes, layout, dtype, weighted)
    model = LogisticRegression(solver=solver, random_state=0, **PENALTIES[penalty])
    model.fit(X, y, weights)
    assert model.converged_
    assert gap(model, X, y, weights) <= model.gap_ <= promise
    assert model.coef_.dtype == model.intercept_.dtype == dtype


@every_link
@every_layout
@every_penalty
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_gap_without_a_hessian(n_classes, layout, penalty, fit_intercept, monkeypatch):
    monkeypatch.setattr(planning, "MAX_FACTORED", 10 if n_classes > 2 and layout == "rows" else 0)
    X, y, weights = case(n_classes, layout, weighted=True)
    model = LogisticRegression(fit_intercept=fit_intercept, **PENALTIES[penalty]).fit(X, y, weights)
    assert gap(model, X, y, weights) <= model.gap_ <= 1e-6


@every_link
@every_layout
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_gap_from_samples_of_sorted_rows(n_classes, layout, penalty):
    X, y = make_data(150_000, 6, n_classes, raw=True, density=0.6)
    order = np.argsort(y, kind="stable")
    X, y = LAYOUTS[layout](X[order].astype(np.float32)), y[order]
    model = LogisticRegression(**PENALTIES[penalty]).fit(X, y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6
    assert model.n_passes_ < 10


@every_link
@every_layout
@every_penalty
def test_offsets_and_penalty_factors(n_classes, layout, penalty):
    X, y, _ = case(n_classes, layout)
    offset = np.random.default_rng(2).normal(size=(len(y), n_classes) if n_classes > 2 else len(y))
    factor = np.arange(9) % 3 * 1.5
    model = LogisticRegression(penalty_factor=factor, **PENALTIES[penalty]).fit(X, y, offset=offset)
    assert gap(model, X, y, offset=offset) <= model.gap_ <= 1e-6
    assert model.coef_[:, factor == 0].all()

    reference = Reference(X, y, offset=offset)
    margins = reference.margins(reference.flatten(model))[:, -reference.n_scores :]
    np.testing.assert_allclose(
        model.decision_function(X, offset=offset), margins.squeeze(), atol=1e-9
    )
    with pytest.raises(ValueError, match="offset"):
        model.predict(X)


@every_link
@every_penalty
def test_small_tol_reaches_rounding_level(n_classes, penalty):
    X, y, _ = case(n_classes, "rows")
    assert gap(LogisticRegression(tol=0, **PENALTIES[penalty]).fit(X, y), X, y) <= 1e-13


@every_penalty
def test_softmax_sums_to_zero(penalty):
    model = LogisticRegression(**PENALTIES[penalty]).fit(*case(4, "rows")[:2])
    assert abs(model.intercept_.sum()) < 1e-9
    if model.l1_ratio == 0:
        np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-9)


@every_link
@every_layout
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_more_columns_than_rows(n_classes, layout, l1_ratio):
    X, y = make_data(60, 230, n_classes, density=0.5)
    X = LAYOUTS[layout](X * np.logspace(-1, 2, 230))
    model = LogisticRegression(C=0.1, l1_ratio=l1_ratio).fit(X, y)
    assert gap(model, X, y) <= model.gap_ <= 1e-6
    assert (np.mean(model.coef_ == 0) > 0.5) == (l1_ratio > 0)


def test_hundreds_of_unequal_classes():
    rng = np.random.default_rng(0)
    y = np.append(np.arange(260), np.minimum(rng.zipf(1.5, 2000), 260) - 1)
    X = rng.normal(size=(260, 2))[y] + rng.normal(size=(len(y), 2))
    model = LogisticRegression().fit(X, y)
    # Both gradients vanish at the optimum.
    residuals = model.predict_proba(X) - np.eye(260)[y]
    np.testing.assert_allclose(residuals.T @ X, -model.coef_, atol=0.05)
    np.testing.assert_allclose(residuals.sum(axis=0), 0, atol=0.05)
