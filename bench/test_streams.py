"""A whole stream through partial_fit, against SGDClassifier's, with the gap that each ends at."""

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier

from bench import ours
from bench.contests import US
from bench.problem import Solution
from bench.recorder import OURS
from bench.workloads import WORKLOADS

SECTION = "Streams"
pytestmark = pytest.mark.profiles("full", "tiny")

MOST_CALLS = 500
STREAMED = [each for each in WORKLOADS if each.name in ("correlated", "softmax", "clicks")]


@pytest.mark.parametrize("contender", [US, "SGDClassifier"])
@pytest.mark.parametrize("size", [100, 1000, 10_000])
@pytest.mark.parametrize("workload", STREAMED, ids=lambda workload: workload.name)
def test_partial_fit(record, arena_of, workload, size, contender):
    arena = arena_of(workload)
    problem, classes = arena.problem, np.unique(arena.problem.y)
    starts = range(0, min(problem.n_rows, MOST_CALLS * size), size)
    batches = [(problem.X[i : i + size], problem.y[i : i + size]) for i in starts]
    n_rows = sum(len(y) for _, y in batches)

    def run():
        if contender == OURS:
            model = ours.estimator(OURS, C=problem.C, solver="sgd", random_state=0)
        else:
            model = SGDClassifier("log_loss", alpha=1 / (problem.C * n_rows), random_state=0)
        for X, y in batches:
            model.partial_fit(X, y, classes)
        return model

    name, target = f"{workload.name}, batches of {size:,}", 2 if size >= 1000 else 1
    model = record.time(run, name, contender, rows=n_rows, target=target)
    if n_rows == problem.n_rows and (contender == OURS or len(classes) == 2):
        record.note(gap=arena.scorer.gap(Solution.of(model, problem.C)))
