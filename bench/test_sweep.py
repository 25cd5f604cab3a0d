"""Ours against the fastest peer on drawn cases; fits are compared at an equal gap."""

import time

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from bench import calls
from bench.contests import US, no_warnings, time_ours, time_peer
from bench.recorder import OURS
from bench.scoring import PROMISED_GAP
from bench.sweep import SOLVED, draw_cases
from bench.workloads import Workload

SECTION = "Sweep"
pytestmark = pytest.mark.profiles("sweep")


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    cases = [
        pytest.param(
            case,
            Workload(case.name, lambda _, c=case: c.problem(), 1, peer_seconds=1),
            id=case.name,
        )
        for case in draw_cases(option.seed, option.cases, option.min_size, option.max_size)
    ]
    metafunc.parametrize(("case", "workload"), cases)
    metafunc.parametrize("contender", [US, "peer"])


def test_case(record, arena_of, case, workload, contender):
    arena, ours = arena_of(workload), contender == OURS
    time.sleep(0.2)  # BLAS threads spin on after the last test, and would slow a short call
    with threadpool_limits(1 if case.one_thread else None):
        if case.call in SOLVED and ours:
            time_ours(record, arena)
        elif case.call in SOLVED:
            time_peer(record, arena, "any")
        else:
            with no_warnings():
                time_call(record, arena, case, ours)
    arena.our_seconds = record.seconds


def time_call(record, arena, case, ours):
    call = calls.call_of(case.call, arena.problem, ours)
    if case.call == "sgd_epoch" and not ours:
        call = enough_epochs(record, arena)
    name = OURS if ours else calls.peer_of(case.call)
    record.time(call, case.name, name, X=arena.problem.X, target=1)


def enough_epochs(record, arena):
    """The peer's fit with as many epochs as get it as near the optimum as one of ours."""

    def value_after(fit):
        model = fit()
        weights = np.column_stack([model.coef_, model.intercept_])
        return arena.scorer.objective.value(weights, arena.problem.C)

    goal = value_after(calls.epoch("sgd_epoch", arena.problem, True)) * (1 + PROMISED_GAP)
    deadline, n_epochs = time.perf_counter() + max(1, 8 * arena.our_seconds), 1
    while value_after(fit := calls.epoch("sgd_epoch", arena.problem, False, n_epochs)) > goal:
        if time.perf_counter() > deadline:
            pytest.skip(f"SGDClassifier is still behind our one epoch after {n_epochs}")
        n_epochs *= 2
    record.note(setting=f"{n_epochs} epochs")
    return fit
