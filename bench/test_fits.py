"""Whole fits, paths and cross-validation: ours, every peer, and two references."""

import pytest

from bench import baselines, peers, real_data
from bench.arena import stated_winners
from bench.contests import no_warnings, note_span_bound, require, time_fit, time_ours, time_peer
from bench.problem import Solution
from bench.tables import DEFAULTS, NOT_APPLICABLE
from bench.workloads import WORKLOADS, Workload

BASELINE_EPOCHS = 20


def contenders_of(workload, profile, search):
    if profile == "tiny":
        return ["ours", "defaults", "numpy"] if workload.name == "tall" else ["ours"]
    if workload.unsorted:
        return ["ours", "fastest_peer"]
    names = [winner.peer for winner in stated_winners(workload, profile, search)]
    names = names or (peers.PEERS if profile == "full" else ["scikit-learn"])
    return ["ours", *names, "defaults"] + ["numpy"] * (not workload.is_heavy)


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    workloads, profile = WORKLOADS, option.profile
    if option.data:
        own = Workload(
            "own_data",
            lambda _: real_data.data_of(option),
            profiles=("own data",),
            peer_seconds=120,
        )
        workloads, profile = [own], "full"
    # One test for all, so that a workload's contenders run back to back on one copy of its data.
    cases = [
        pytest.param(w, name, id=f"{w.name}-{name}", marks=pytest.mark.profiles(*w.profiles))
        for w in workloads
        for name in contenders_of(w, profile, option.search)
    ]
    metafunc.parametrize(("workload", "contender"), cases)


def test_fit(record, arena_of, workload, contender):
    arena = arena_of(workload)
    record.note(section=workload.section)
    if contender == "ours":
        time_ours(record, arena)
        if not workload.unsorted:
            note_span_bound(record, arena)
            record.note(
                limits=workload.most_bare_reads and {"bare_reads": workload.most_bare_reads}
            )
    elif contender == "fastest_peer":
        time_peer(record, arena, "any")
    elif contender in peers.PEERS:
        if contender not in arena.peer_names or contender not in peers_for(arena.problem):
            pytest.skip(NOT_APPLICABLE)
        require(contender)
        time_peer(record, arena, contender)
    else:
        time_reference(record, arena, contender)


def peers_for(problem):
    return {solver.peer for solver in peers.solvers_for(problem)}


def time_reference(record, arena, contender):
    from sklearn.linear_model import LogisticRegression

    problem = arena.problem
    if problem.task != "fit" or problem.l1_ratio:
        pytest.skip(NOT_APPLICABLE)

    def at_defaults():
        return Solution.of(LogisticRegression(C=problem.C).fit(problem.X, problem.y), problem.C)

    def in_numpy():
        return baselines.gradient_descent(problem, BASELINE_EPOCHS)

    name, fit = {
        "defaults": (DEFAULTS, at_defaults),
        "numpy": ("NumPy gradient descent", in_numpy),
    }[contender]
    with no_warnings():
        time_fit(record, arena, fit, name, role="reference", once=problem.X.size > 200_000)
