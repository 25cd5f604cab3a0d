"""A pytest plugin that points scikit-learn's own tests at our classes.

pytest -p tests.sklearn_plugin --pyargs sklearn.linear_model.tests.test_logistic
"""

from fnmatch import fnmatchcase

from sklearn import linear_model

import fastlogreg
from fastlogreg.versions import VERSION
from tests.sklearn_exclusions import EXCLUDED


def pytest_configure():
    linear_model.LogisticRegression = fastlogreg.LogisticRegression
    linear_model.LogisticRegressionCV = fastlogreg.LogisticRegressionCV
    if VERSION < (1, 9):  # its tests count on accuracy without asking for it
        fastlogreg.LogisticRegressionCV.__init__.__kwdefaults__["scoring"] = None


def pytest_collection_modifyitems(config, items):
    patterns = [pattern.replace("[", "[[]") for group in EXCLUDED.values() for pattern in group]
    excluded = [
        item
        for item in items
        if any(fnmatchcase(name, p) for name in (item.name, item.originalname) for p in patterns)
    ]
    config.hook.pytest_deselected(items=excluded)
    items[:] = [item for item in items if item not in excluded]
