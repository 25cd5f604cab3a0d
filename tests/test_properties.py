"""Seeded property tests. `--hypothesis-profile=long` runs many more, and new ones each time."""

import warnings
from unittest import mock

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastlogreg import LogisticRegression, SeparationWarning
from fastlogreg.solvers import working_sets
from tests.reference import Reference, gap, make_data

layouts = st.sampled_from([np.ascontiguousarray, np.asfortranarray, sparse.csr_array])


@st.composite
def problems(draw, widest_scale):
    n_rows = draw(st.sampled_from([5, 17, 60, 300, 2500]))
    n_columns, n_classes = draw(st.integers(1, 20)), draw(st.sampled_from([2, 2, 3, 5]))
    seed = draw(st.integers(0, 10**6))
    rho, density = draw(st.sampled_from([0, 0.9, 0.999])), draw(st.sampled_from([1, 0.3, 0.02]))
    with np.errstate(invalid="ignore"):  # a matrix of zeros has margins of no spread
        X, y = make_data(n_rows, n_columns, n_classes, seed=seed, rho=rho, density=density)
    rng = np.random.default_rng(seed)
    X = X ** draw(st.sampled_from([1, 1, 3])) + draw(st.sampled_from([0, 0, 100]))
    low, high = sorted(draw(st.integers(-widest_scale, widest_scale)) for _ in range(2))
    X = (X * 10 ** rng.uniform(low, high, n_columns)).astype(draw(st.sampled_from(["f4", "f8"])))
    weights = draw(st.sampled_from([np.ones(n_rows, int), rng.integers(0, 9, n_rows)]))
    assume(len(np.unique(y)) > 1 and set(y[weights > 0]) == set(y))
    settings = {
        "C": draw(st.sampled_from([1e-4, 0.1, 1, 1e4, np.inf])),
        "l1_ratio": draw(st.sampled_from([0, 0, 0.5, 1])),
        "fit_intercept": draw(st.booleans()),
    }
    return X, y, weights, settings


@st.composite
def bounded_problems(draw, widest_scale):
    """With signs, boxes about zero, boxes away from zero and fixed values, on some columns."""
    X, y, weights, settings = draw(problems(widest_scale))
    inf, rng = np.inf, np.random.default_rng(draw(st.integers(0, 1000)))
    kinds = np.array([(0, inf), (-inf, 0), (-0.3, 0.1), (0.1, 2), (0.2, 0.2), (-inf, inf)])
    chosen = kinds[rng.choice(draw(st.lists(st.integers(0, 5), min_size=1)), X.shape[1])]
    lower, upper = chosen.T / np.where(X.any(axis=0), abs(X).max(axis=0).astype(float), 1)
    extras = {"lower_bounds": lower, "upper_bounds": upper, "standardize": draw(st.booleans())}
    return X, y, weights, settings | extras


def fit(X, y, weights, settings):
    """The model. Only separation, which leaves no optimum, may stop it from converging."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = LogisticRegression(**settings).fit(X, y, weights)
    assert np.isfinite(model.coef_).all()
    assert model.converged_ == (not caught)
    if caught:
        assert [w.category for w in caught] == [SeparationWarning] and settings["C"] == np.inf
    else:
        assert model.gap_ <= 1e-6
    return model


@given(problems(widest_scale=30), layouts)
def test_every_fit_is_proved_and_its_bound_holds(problem, layout):
    X, y, weights, settings = problem
    model = fit(layout(X), y, weights, settings)
    assert model.gap_ == np.inf or gap(model, X, y, weights) <= model.gap_


@given(bounded_problems(widest_scale=6), layouts)
def test_bounded_fits_are_proved_and_within_their_bounds(problem, layout):
    X, y, weights, settings = problem
    model = fit(layout(X), y, weights, settings)
    lower, upper = (
        settings[f"{end}_bounds"].astype(model.coef_.dtype) for end in ("lower", "upper")
    )
    assert ((lower <= model.coef_) & (model.coef_ <= upper)).all()
    assert model.gap_ == np.inf or gap(model, X, y, weights) <= model.gap_


@given(
    problems(widest_scale=6) | bounded_problems(widest_scale=3), layouts, st.sampled_from([1, 100])
)
def test_working_sets_keep_the_same_promises(problem, layout, max_iter):
    X, y, weights, settings = problem
    settings |= {"max_iter": max_iter, "l1_ratio": settings["l1_ratio"] or 1}
    with mock.patch.object(working_sets, "are_needed", lambda given: not given.penalty.is_smooth):
        if max_iter == 100:
            model = fit(layout(X), y, weights, settings)
        else:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model = LogisticRegression(**settings).fit(layout(X), y, weights)
    assert model.gap_ == np.inf or gap(model, X, y, weights) <= model.gap_


@given(problems(widest_scale=3), layouts, st.integers(1, 6), st.sampled_from(["auto", "sgd"]))
def test_the_bound_holds_for_fits_that_are_cut_short(problem, layout, max_iter, solver):
    X, y, weights, settings = problem
    model = LogisticRegression(max_iter=max_iter, solver=solver, random_state=0, **settings)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(layout(X), y, weights)
    assert model.gap_ == np.inf or gap(model, X, y, weights) <= model.gap_
    assert model.gap_ <= (1e-6 if solver == "auto" else 1e-4) or not model.converged_


@given(problems(widest_scale=2), layouts)
def test_order_layout_threads_and_repeated_rows_do_not_matter(problem, layout):
    X, y, weights, settings = problem
    assume(settings["C"] <= 1)
    rows = np.random.default_rng(0).permutation(np.arange(len(y)).repeat(weights))
    first = fit(X, y, weights, settings)
    second = fit(layout(X[rows]), y[rows], None, {**settings, "n_threads": 1})
    assert first.converged_ and second.converged_
    reference = Reference(X, y, weight=weights, **settings)
    values = [reference.value(reference.flatten(model)) for model in (first, second)]
    assert max(values) <= min(values) * (1 + 1e-6)
