"""The timed fits that several benchmark files share."""

import time
import warnings
from contextlib import contextmanager

import pytest

from bench import ours, peer_process, peers
from bench.recorder import OURS, SLOW_SECONDS
from bench.scoring import PROMISED_GAP
from bench.span import span_bound

# `-k ours` selects our side alone.
US = pytest.param(OURS, id="ours")
MOST_TIGHTENINGS = 4


@contextmanager
def no_warnings():
    """Peers warn when they stop short; their gap says as much."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def require(peer):
    if not peers.version(peer):
        variable = peer_process.VARIABLES.get(peer)
        cure = f": set {variable} to its Python" if variable else ""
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


def note_span_bound(record, arena):
    seconds, bound = span_bound(lambda: ours.fit(arena.problem, n_threads=1))
    record.note(one_thread_seconds=seconds, span_bound=bound)


class Tightening:
    """Fits with a stated tolerance, or the first below it that reaches the gap."""

    def __init__(self, fit, tol, scorer):
        self.fit, self.tol, self.scorer, self.tries = fit, tol, scorer, MOST_TIGHTENINGS

    def __call__(self):
        start = time.perf_counter()
        solution = self.fit(self.tol)
        seconds = solution.seconds or time.perf_counter() - start
        if self.tries and self.scorer.gap(solution) > 2 * PROMISED_GAP:
            self.tol, self.tries = float(f"{self.tol / 10**0.5:.2g}"), self.tries - 1
            return self()
        self.tries = 0
        return solution._replace(seconds=seconds)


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
        run = Tightening(fit, best.tol, arena.scorer) if arena.winners else lambda: fit(best.tol)
        gap = time_fit(record, arena, run, best.solver.peer, once=best.seconds > SLOW_SECONDS)
    record.note(setting=f"{best.solver.name}, tol {getattr(run, 'tol', best.tol):g}")
    if arena.problem.task == "cv":  # it fits in other processes
        record.forget("extra_MB", "extra_share_of_X")
    if gap > 2 * PROMISED_GAP:  # a threaded peer's result varies a little from its calibration
        record.note(role="reference")
