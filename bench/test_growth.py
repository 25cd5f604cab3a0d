"""Heavy work that no peer finishes in good time: ten times the data, and searches over C."""

import numpy as np
import pytest

from bench import heavy, ours
from bench.contests import US
from bench.problem import N_FOLDS
from bench.recorder import OURS
from bench.synthetic import embeddings

SECTION = "Heavy work without a peer"
pytestmark = [pytest.mark.profiles("growth"), pytest.mark.parametrize("contender", [US])]

LARGE = {
    "clicks_2M": lambda: heavy.clicks(2_000_000),
    "clicks_20M": lambda: heavy.clicks(20_000_000),
    "embeddings_25k": lambda: embeddings(25_000, 768, 1000),
    "embeddings_100k": lambda: embeddings(100_000, 768, 1000),
}
SEARCHED = {"wordnet_41": heavy.wordnet, "crossed_flights": heavy.crossed_flights}


def time_once(record, model, problem, workload):
    """A reference optimum would take far longer than the fit, so the proved gap is shown."""
    X, y = problem.X, problem.y
    ours.estimator(OURS).fit(
        X[:: max(len(y) // 10_000, 1)], y[:: max(len(y) // 10_000, 1)]
    )  # compiles
    record.time(lambda: model.fit(X, y), workload, OURS, role="reference", X=X, once=True)
    record.note(passes=model.n_passes_, gap=model.gap_)
    assert model.converged_


@pytest.mark.parametrize("name", LARGE)
def test_large(record, name, contender):
    time_once(record, ours.estimator(OURS), LARGE[name](), name)


@pytest.mark.parametrize("name", SEARCHED)
def test_search(record, name, contender):
    from fastlogreg import LogisticRegressionCV

    model = LogisticRegressionCV(Cs=np.logspace(-4, 4, 10), cv=N_FOLDS)
    time_once(record, model, SEARCHED[name](), f"{name}, 10 values of C")
