"""Ours against the fastest peer on drawn cases; fits are compared at an equal gap."""

import time

import pytest
from threadpoolctl import threadpool_limits

from bench import calls
from bench.contests import US, no_warnings, time_ours, time_peer
from bench.recorder import OURS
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
        if case.call not in SOLVED:
            with no_warnings():
                call = calls.call_of(case.call, arena.problem, ours)
                name = OURS if ours else calls.peer_of(case.call)
                record.time(call, case.name, name, X=arena.problem.X, target=1)
        elif ours:
            time_ours(record, arena)
            arena.our_seconds = record.seconds
        else:
            time_peer(record, arena, "any")
