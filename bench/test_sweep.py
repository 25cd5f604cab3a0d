"""Ours against scikit-learn on drawn cases; fits are compared at an equal gap."""

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier
from threadpoolctl import threadpool_limits

from bench.contests import US, no_warnings, time_ours, time_peer
from bench.ours import estimator
from bench.recorder import OURS
from bench.sweep import PREDICTIONS, draw_cases
from bench.workloads import Workload

SECTION = "Sweep"
pytestmark = pytest.mark.profiles("sweep")


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    cases = [
        pytest.param(
            case,
            Workload(case.name, lambda _, c=case: c.problem(), 1, peer_seconds=2),
            id=case.name,
        )
        for case in draw_cases(option.seed, option.cases, option.max_size)
    ]
    metafunc.parametrize(("case", "workload"), cases)
    metafunc.parametrize("contender", [US, "scikit-learn"])


def test_case(record, arena_of, case, workload, contender):
    arena = arena_of(workload)
    with threadpool_limits(1 if case.one_thread else None):
        if case.call not in ("fit", "cv"):
            X = arena.problem.native_input if contender == OURS else arena.problem.X
            with no_warnings():
                call = other_call(case.call, X, arena.problem, contender)
                record.time(call, case.name, contender, X=X, target=1)
        elif contender == OURS:
            time_ours(record, arena)
        else:
            time_peer(record, arena, contender)


def other_call(name, X, problem, contender):
    """A prediction or an SGD epoch, whose cost does not depend on convergence."""
    y = problem.y
    if name in PREDICTIONS:
        method = getattr(estimator(contender, max_iter=3).fit(X, y), name)
        return lambda: method(X)
    if contender == OURS:
        model = estimator(OURS, C=problem.C, solver="sgd", max_iter=1, random_state=0)
    else:
        model = SGDClassifier("log_loss", alpha=1 / (problem.C * len(y)), max_iter=1, tol=None)
    classes = np.unique(y)
    if name == "partial_fit":
        return lambda: model.partial_fit(X, y, classes=classes)
    return lambda: model.fit(X, y)
