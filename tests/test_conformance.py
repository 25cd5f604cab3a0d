"""scikit-learn's estimator checks, and its own tests of logistic regression, on our classes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastlogreg import LogisticRegression, LogisticRegressionCV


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
    check(estimator)


def test_scikit_learns_own_tests():
    command = [sys.executable, "-m", "pytest", "-p", "tests.sklearn_plugin", "-q", "--tb=short"]
    command += ["-p", "no:cacheprovider", "-W", "ignore"]
    command += ["--pyargs", "sklearn.linear_model.tests.test_logistic"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= 150


@pytest.mark.parametrize("estimator", [LogisticRegression, LogisticRegressionCV])
def test_nothing_public_comes_from_the_parents_own_code(estimator):
    """Its mixins serve every estimator, but its logistic classes assume their own parameters."""
    for name in dir(estimator):
        owner = next(base for base in estimator.__mro__ if name in vars(base))
        is_code = hasattr(vars(owner)[name], "__get__")
        if is_code and (name == "__sklearn_tags__" or not name.startswith("_")):
            assert not owner.__module__.endswith("linear_model._logistic"), name
