"""The timed fits that several benchmark files share."""

import warnings
from contextlib import contextmanager

import pytest

from bench import ours, peers
from bench.recorder import OURS, SLOW_SECONDS
from bench.scoring import PROMISED_GAP

# `-k ours` selects our side alone.
US = pytest.param(OURS, id="ours")


@contextmanager
def no_warnings():
    """Peers warn when they stop short; their gap says as much."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def require(peer):
    if not peers.version(peer):
        cure = f": set {peers.ADELIE_PYTHON} to its Python" if peer == "adelie" else ""
        pytest.skip(f"{peer} is not installed{cure}")


def time_fit(record, arena, fit, contender, **options):
    """Time `fit()`, record the gap of the Solution that it gives, and return that gap."""
    solution = record.time(fit, arena.workload.name, contender, X=arena.problem.X, **options)
    figures = arena.figures(solution, record.seconds)
    record.note(**figures)
    return figures["gap"]


def time_ours(record, arena, **settings):
    def fit():
        return ours.fit(arena.problem, **settings)

    assert time_fit(record, arena, fit, OURS, target=arena.workload.target) <= PROMISED_GAP


def time_peer(record, arena, peer):
    """Time the peer's best solver at its loosest sufficient tolerance, or skip and say why."""
    outcomes = [outcome for outcome in arena.outcomes if peer in (outcome.solver.peer, "any")]
    if not outcomes:
        pytest.skip("no solver for this workload")
    best = outcomes[0]
    if best.failure:
        pytest.skip("; ".join(f"{outcome.solver.name} {outcome.failure}" for outcome in outcomes))
    with no_warnings():
        fit = best.solver.prepare(arena.problem)
        once = best.seconds > SLOW_SECONDS
        gap = time_fit(record, arena, lambda: fit(best.tol), best.solver.peer, once=once)
    record.note(setting=f"{best.solver.name}, tol {best.tol:g}")
    if best.solver.peer == "adelie" or arena.problem.task == "cv":  # these fit in other processes
        record.forget("extra_MB", "extra_share_of_X")
    if gap > 2 * PROMISED_GAP:  # a threaded peer's result varies a little from its calibration
        record.note(role="reference")
