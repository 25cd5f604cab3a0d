"""The gap against time, as each contender is given a tighter tolerance or more steps."""

import pytest

from bench import baselines, ours, peers
from bench.contests import no_warnings, require, time_fit
from bench.recorder import OURS
from bench.synthetic import dense
from bench.tables import CONVERGENCE, NOT_APPLICABLE
from bench.workloads import Workload

SECTION = CONVERGENCE
pytestmark = pytest.mark.profiles("full", "quick")

WORKLOAD = Workload("correlated_quarter", lambda rows: dense(rows(500_000), 100, 0.8))
SOLVERS = [
    ("scikit-learn", "lbfgs"),
    ("scikit-learn", "newton-cholesky"),
    ("scikit-learn-intelex", "lbfgs"),
    ("glum", "irls-ls"),
]


@pytest.mark.parametrize("tol", [1e-1, 1e-2, 1e-4, 1e-6, 1e-8])
def test_ours(record, arena_of, tol):
    arena = arena_of(WORKLOAD)
    time_fit(record, arena, lambda: ours.fit(arena.problem, tol=tol), OURS, role="reference")


@pytest.mark.parametrize("looseness", [100, 10, 1, 0.1, 0.01])
@pytest.mark.parametrize(("peer", "name"), SOLVERS)
def test_peer(record, arena_of, profile, peer, name, looseness):
    arena = arena_of(WORKLOAD)
    if peer not in arena.peer_names:
        pytest.skip(NOT_APPLICABLE)
    require(peer)
    solver = next(s for s in peers.solvers_for(arena.problem) if (s.peer, s.name) == (peer, name))
    fit, tol = solver.prepare(arena.problem), solver.first_tol * looseness
    once = profile == "full"  # on fewer rows a first call's overhead would show
    with no_warnings():
        time_fit(record, arena, lambda: fit(tol), f"{peer} {name}", role="reference", once=once)


@pytest.mark.parametrize("epochs", [3, 10, 30, 100])
def test_numpy(record, arena_of, epochs):
    arena = arena_of(WORKLOAD)

    def fit():
        return baselines.gradient_descent(arena.problem, epochs)

    time_fit(record, arena, fit, "NumPy gradient descent", role="reference", once=True)
