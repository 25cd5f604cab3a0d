"""Bounds against glum's, and what bounds and `standardize` add to our own fit."""

import numpy as np
import pytest

from bench.contests import US, no_warnings
from bench.ours import estimator
from bench.recorder import OURS
from bench.synthetic import dense

SECTION = "Bounds and standardised penalties"
pytestmark = pytest.mark.profiles("full", "tiny")


@pytest.fixture
def data(rows):
    """X, y, and lower bounds that bind on a third of the columns."""
    problem = dense(rows(1_000_000), 50, rho=0.5)
    coef = estimator(OURS).fit(problem.X, problem.y).coef_[0]
    return problem.X, problem.y, np.where(coef <= np.quantile(coef, 1 / 3), 0, -np.inf)


@pytest.mark.parametrize("contender", [US, "glum"])
def test_bounded_fit(record, data, contender):
    X, y, lower = data
    model = estimator(OURS, lower_bounds=lower)
    expected = model.fit(X, y).coef_[0]
    if contender != OURS:
        model = pytest.importorskip("glum").GeneralizedLinearRegressor(
            family="binomial", alpha=1 / len(y), l1_ratio=0, lower_bounds=lower, gradient_tol=1e-3
        )
    with no_warnings():
        record.time(lambda: model.fit(X, y), "bounded", contender, X=X, target=10)
    np.testing.assert_allclose(np.ravel(model.coef_), expected, atol=1e-2)


@pytest.mark.parametrize("contender", [US])
@pytest.mark.parametrize("standardize", [False, True])
def test_without_bounds(record, data, standardize, contender):
    """A bounded fit should take at most twice as long as the first of these."""
    X, y, _ = data
    model = estimator(OURS, standardize=standardize)
    workload = "standardised" if standardize else "unbounded"
    record.time(lambda: model.fit(X, y), workload, contender, X=X, role="reference")
