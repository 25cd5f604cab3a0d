"""scikit-learn's estimator checks, and its own tests of logistic regression, on our classes."""

import re

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlogreg import LogisticRegression, LogisticRegressionCV
from tests.interpreter import python


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegression(solver="sgd"),
        LogisticRegressionCV(cv=3),  # some checks have only three rows a class
    ]
)
def test_estimator_checks(estimator, check):
    if "sample_weight_equivalence" in check.func.__name__:
        # These compare two fits to seven digits, which is more than the default gap gives to SGD
        # or to the nearly unpenalised model that the search picks on their separable rows.
        if estimator.solver == "sgd":
            estimator = clone(estimator).set_params(tol=1e-18, max_iter=1000)
        elif isinstance(estimator, LogisticRegressionCV):
            estimator = clone(estimator).set_params(tol=1e-8)  # a gap of 1e-14: seven digits
    if (
        isinstance(estimator, LogisticRegressionCV)
        and check.keywords.get("dtype_name") == "float32"
    ):
        pytest.skip("It expects the dtypes of a search on NumPy's arrays, which are float64.")
    check(estimator)


def passed(*arguments):
    """How many tests pass in an interpreter where SciPy lets the array API be turned on."""
    options = "-q", "--tb=short", "-p", "no:cacheprovider"
    output = python("-m", "pytest", *options, *arguments, SCIPY_ARRAY_API="1")
    return int(re.search(r"(\d+) passed", output)[1])


def test_scikit_learns_own_tests():
    module = "sklearn.linear_model.tests.test_logistic"
    assert passed("-p", "tests.sklearn_plugin", "-W", "ignore", "--pyargs", module) >= 150


def test_estimator_checks_under_dispatch():
    assert passed(__file__, "-k", "check_array_api") >= 3


@pytest.mark.parametrize("estimator", [LogisticRegression, LogisticRegressionCV])
def test_nothing_public_comes_from_the_parents_own_code(estimator):
    """Its mixins serve every estimator, but its logistic classes assume their own parameters."""
    for name in dir(estimator):
        owner = next(base for base in estimator.__mro__ if name in vars(base))
        is_code = hasattr(vars(owner)[name], "__get__")
        if is_code and (name == "__sklearn_tags__" or not name.startswith("_")):
            assert not owner.__module__.endswith("linear_model._logistic"), name
