"""predict_proba on millions of rows and on one, from arrays and from frames."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from bench.calls import behind_encoder
from bench.contests import US
from bench.ours import estimator
from bench.recorder import OURS
from bench.synthetic import dense
from bench.workloads import FLIGHTS

SECTION = "Prediction"
pytestmark = [
    pytest.mark.parametrize("contender", [US, "scikit-learn"]),
    pytest.mark.parametrize("one_row", [False, True], ids=["many_rows", "one_row"]),
]


def time_prediction(record, model, X, kind, contender, target=None):
    workload = f"predict_proba, {kind}, {'one row' if len(X) == 1 else f'{len(X):,} rows'}"
    result = record.time(lambda: model.predict_proba(X), workload, contender, X=X, target=target)
    np.testing.assert_allclose(result.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.profiles("full", "quick", "tiny")
def test_predict_array(record, rows, one_row, contender):
    problem = dense(10_000 if one_row else rows(2_000_000), 45, 0.5)
    model = estimator(contender).fit(problem.X[:10_000], problem.y[:10_000])
    time_prediction(record, model, problem.X[:1] if one_row else problem.X, "array", contender, 3)


@pytest.mark.profiles("full", "tiny")
def test_predict_frame(record, arena_of, rows, one_row, contender):
    """scikit-learn needs an encoder in front of the model, so that is timed too."""
    problem = arena_of(FLIGHTS).problem
    model = estimator(contender)
    if contender != OURS:
        model = behind_encoder(model.set_params(solver="newton-cholesky"), StandardScaler())
    model.fit(problem.frame, problem.y)
    frame = problem.frame.sample(1 if one_row else rows(2_000_000), replace=True, random_state=0)
    time_prediction(record, model, frame, "frame", contender)
