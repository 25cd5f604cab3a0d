"""SGD's time to an equal gap, against SGDClassifier and a plain-NumPy mini-batch loop.

Each peer gets the best of a few step sizes, and the fewest epochs that reach the gap.
"""

import itertools
import math
import time
from functools import partial

import pytest
from sklearn.linear_model import SGDClassifier

from bench import baselines, ours
from bench.contests import US, no_warnings, time_fit
from bench.problem import Solution
from bench.recorder import OURS
from bench.workloads import CORRELATED, SHRINKAGE, UNSCALED

SECTION = "SGD to a gap of 1e-3"
pytestmark = pytest.mark.profiles("full", "quick", "tiny")

GOAL = 1e-3
PATIENCE = 2  # seconds of a trial, after which a setting gets no more epochs


def by_scikit_learn(problem, epochs, **settings):
    alpha = 1 / (problem.C * problem.n_rows)
    model = SGDClassifier("log_loss", alpha=alpha, max_iter=epochs, tol=None, random_state=0)
    return Solution.of(model.set_params(**settings).fit(problem.X, problem.y), problem.C)


def settings_of(contender, problem):
    """By name, functions of the number of epochs."""
    rate = baselines.safe_rate(problem.X)
    if contender == "numpy":
        loop = partial(baselines.gradient_descent, problem, batch_size=256)
        return {f"rate {rate / k:.2g}": partial(loop, rate=rate / k) for k in (10, 30, 100)}
    constant = partial(by_scikit_learn, problem, learning_rate="constant")
    return {
        f"rate {rate / 3000:.2g}": partial(constant, eta0=rate / 3000),
        f"averaged, rate {rate / 100:.2g}": partial(constant, eta0=rate / 100, average=True),
    }


def quickest(settings, scorer, patience):
    """The name and the fit of the quickest setting that reaches the goal."""
    best, nearest = (math.inf, None, None), math.inf
    for name, fit in settings.items():
        for epochs in (2**k for k in itertools.count()):
            start = time.perf_counter()
            solution = fit(epochs)
            seconds, gap = time.perf_counter() - start, scorer.gap(solution)
            nearest = min(nearest, gap)
            if gap <= GOAL and seconds < best[0]:
                best = seconds, f"{name}, {epochs} epoch{'s' * (epochs > 1)}", partial(fit, epochs)
            if gap <= GOAL or seconds > min(patience, best[0] / 2):
                break
    if best[1] is None:
        pytest.skip(f"still at a gap of {nearest:.1e} after trials of {patience:g} s or more")
    return best[1:]


@pytest.mark.parametrize("contender", [US, "SGDClassifier", "numpy"])
@pytest.mark.parametrize("workload", [CORRELATED, UNSCALED], ids=lambda workload: workload.name)
def test_sgd(record, arena_of, profile, workload, contender):
    arena = arena_of(workload)
    if contender == OURS:
        fit = partial(ours.fit, arena.problem, solver="sgd", tol=GOAL, random_state=0)
        assert time_fit(record, arena, fit, OURS) <= GOAL
        return
    with no_warnings():
        settings = settings_of(contender, arena.problem)
        setting, fit = quickest(settings, arena.scorer, PATIENCE / SHRINKAGE[profile])
        name = "NumPy mini-batch" if contender == "numpy" else contender
        time_fit(record, arena, fit, name, once=True)
    record.note(setting=setting)
