"""One epoch of SGD, against SGDClassifier and a plain-NumPy mini-batch loop."""

import pytest
from sklearn.linear_model import SGDClassifier

from bench import baselines, ours
from bench.contests import US, no_warnings, time_fit
from bench.problem import Solution
from bench.recorder import OURS
from bench.workloads import CORRELATED, UNSCALED

SECTION = "One SGD epoch"
pytestmark = pytest.mark.profiles("full", "quick", "tiny")

EPOCH_GAP = 1e-3


@pytest.mark.parametrize("contender", [US, "SGDClassifier", "numpy"])
@pytest.mark.parametrize("workload", [CORRELATED, UNSCALED], ids=lambda workload: workload.name)
def test_epoch(record, arena_of, profile, workload, contender):
    arena = arena_of(workload)
    problem = arena.problem

    def by_us():
        return ours.fit(problem, solver="sgd", max_iter=1, random_state=0)

    def by_scikit_learn():
        alpha = 1 / (problem.C * problem.n_rows)
        model = SGDClassifier("log_loss", alpha=alpha, max_iter=1, tol=None, random_state=0)
        return Solution.of(model.fit(problem.X, problem.y), problem.C)

    def in_numpy():
        rate = baselines.safe_rate(problem.X) / 10
        return baselines.gradient_descent(problem, epochs=1, batch_size=256, rate=rate)

    with no_warnings():  # one epoch is short of anyone's tolerance
        if contender == OURS:
            gap = time_fit(record, arena, by_us, OURS, target=10)
            assert gap <= EPOCH_GAP or profile != "full"  # with fewer rows an epoch does less
        elif contender == "numpy":
            time_fit(record, arena, in_numpy, "NumPy mini-batch", role="reference", once=True)
        else:
            time_fit(record, arena, by_scikit_learn, contender, once=True)
