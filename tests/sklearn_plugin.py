"""A pytest plugin that points scikit-learn's own tests at our classes.

pytest -p tests.sklearn_plugin --pyargs sklearn.linear_model.tests.test_logistic
"""

from fnmatch import fnmatchcase

from sklearn import linear_model

import fastlogreg
from fastlogreg.estimators.versions import VERSION
from tests.sklearn_exclusions import EXCLUDED, EXCLUDED_BEFORE_1_8


def pytest_configure():
    for module in linear_model, linear_model._logistic:  # before 1.8, its tests use the second
        module.LogisticRegression = fastlogreg.LogisticRegression
        module.LogisticRegressionCV = fastlogreg.LogisticRegressionCV
    if VERSION < (1, 9):  # its tests count on accuracy without asking for it
        fastlogreg.LogisticRegressionCV.__init__.__kwdefaults__["scoring"] = None


def pytest_collection_modifyitems(config, items):
    bound = vars(items[0].module).values()
    for ours in fastlogreg.LogisticRegression, fastlogreg.LogisticRegressionCV:
        assert any(value is ours for value in bound), f"The tests did not import our {ours}."
    reasons = EXCLUDED | (EXCLUDED_BEFORE_1_8 if VERSION < (1, 8) else {})
    patterns = [pattern.replace("[", "[[]") for group in reasons.values() for pattern in group]
    excluded = [
        item
        for item in items
        if any(fnmatchcase(name, p) for name in (item.name, item.originalname) for p in patterns)
    ]
    config.hook.pytest_deselected(items=excluded)
    items[:] = [item for item in items if item not in excluded]
