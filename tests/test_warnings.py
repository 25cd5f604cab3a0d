"""Every warning points at the line that called the package."""

import numpy as np
import pandas as pd
import pytest

from fastlogreg import LogisticRegression, LogisticRegressionCV, logistic_regression_path

X = np.random.default_rng(0).normal(size=(60, 2))
y = X[:, 0] + np.random.default_rng(1).logistic(size=60) > 0
CALLS = {
    "max_iter=1": lambda: LogisticRegression(max_iter=1).fit(X, y),
    "failed to converge": lambda: LogisticRegressionCV(max_iter=1).fit(X, y),
    "max_iter=0": lambda: logistic_regression_path(X, y, Cs=2, max_iter=0),
    "will ignore the C": lambda: LogisticRegression(None, C=2).fit_batches([(X, y)]),
    "l1_ratio parameter": lambda: LogisticRegression("l2", l1_ratio=0.5).fit(X, y),
    "l1_ratios parameter": lambda: LogisticRegressionCV(penalty="l2", l1_ratios=[1]).fit(X, y),
    "column-vector": lambda: LogisticRegression().fit(X, y[:, None].tolist()),
    "Separation": lambda: LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0),
    "feature names": lambda: LogisticRegression().fit(X, y).predict(pd.DataFrame(X, None, [*"ab"])),
}


@pytest.mark.parametrize("words", CALLS)
def test_a_warning_names_the_callers_line(words):
    with pytest.warns(Warning, match=words) as caught:
        CALLS[words]()
    places = {(warning.filename, warning.lineno) for warning in caught}
    assert places == {(__file__, CALLS[words].__code__.co_firstlineno)}
