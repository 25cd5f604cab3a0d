"""Finds each peer's best solver and the loosest tolerance at which it reaches the promised gap.

Every trial is cached, so an interrupted calibration resumes and a finished one costs nothing.
Tolerances are searched in half decades: level k is the tolerance 10 ** (-k / 2).
"""

import math
from contextlib import closing
from typing import NamedTuple

from bench import peers
from bench.scoring import PROMISED_GAP
from bench.trials import Trials

TIGHTEST_LEVEL = 26


class Outcome(NamedTuple):
    solver: peers.Solver
    seconds: float = math.inf
    tol: float | None = None
    failure: str | None = None


def tolerance(level):
    return float(f"{10 ** (-level / 2):.2g}")


def time_limit(best_seconds):
    """Far enough past the best time that neither noise nor a looser tolerance closes the gap."""
    return best_seconds + min(best_seconds, 5) + 0.1


class Calibration:
    def __init__(self, name, problem, scorer, cache, search_seconds=math.inf):
        self.search_seconds = search_seconds  # how long one solver may spend on missed trials
        self.problem, self.scorer, self.cache = problem, scorer, cache
        self.key = f"bench/peer-trials/{name}-{problem.fingerprint}"

    def race(self, solvers, limits):
        """One outcome for each solver, fastest first. A later limit is used if all fail."""
        with closing(Trials(self.problem)) as trials:
            for limit in limits:
                outcomes = []
                for solver in solvers:
                    outcomes.append(self.search(trials, solver, limit))
                    if self.problem.task != "summary":  # there each peer's time is wanted
                        limit = min(limit, time_limit(outcomes[-1].seconds))
                if any(outcome.tol for outcome in outcomes):
                    break
        return sorted(outcomes, key=lambda outcome: outcome.seconds)

    def search(self, trials, solver, limit):
        level = round(-2 * math.log10(solver.first_tol))
        missed_level, gaps = level - 7, []  # at most three decades looser than the first guess
        spent = 0
        while (trial := self.trial(trials, solver, level, limit)).get("gap", 0) > PROMISED_GAP:
            gaps.append(trial["gap"])
            stalled = len(gaps) > 3 and gaps[-1] > 0.99 * gaps[-4]
            if stalled or level >= TIGHTEST_LEVEL:
                return Outcome(solver, failure=f"stalls at a gap of {min(gaps):.1e}")
            if (spent := spent + trial["seconds"]) > self.search_seconds:
                return Outcome(solver, failure=f"given up at a gap of {min(gaps):.1e}")
            # Near the optimum the gap falls with the square of the tolerance.
            jump = min(4, max(1, int(math.log10(trial["gap"] / PROMISED_GAP))))
            missed_level, level = level, level + jump
        if "error" in trial:
            return Outcome(solver, failure=f"fails ({trial['error']})")
        if "over" in trial:
            return Outcome(solver, failure=f"over {trial['over']:.2g} s")
        seconds = trial["seconds"]
        while level - 1 > missed_level:
            looser = self.trial(trials, solver, level - 1, limit)
            if looser.get("gap", math.inf) > PROMISED_GAP:
                break
            level, seconds = level - 1, min(seconds, looser["seconds"])
        return Outcome(solver, seconds, tolerance(level))

    def trial(self, trials, solver, level, limit):
        key = f"{self.key}/{solver.peer}-{peers.version(solver.peer)}-{solver.name}-{level}"
        trial = self.cache.get(key, None)
        # An error may have been the machine's fault, so it is always tried again.
        if trial is None or "error" in trial or trial.get("over", math.inf) < 0.8 * limit:
            try:
                seconds, solution = trials.run(solver, tolerance(level), limit)
                if seconds < 0.05:  # a first call's overhead would decide the race
                    seconds = min(seconds, trials.run(solver, tolerance(level), 1 + limit)[0])
            except TimeoutError:
                trial = {"over": limit}
            except RuntimeError as error:
                trial = {"error": str(error)}
            else:
                trial = {"seconds": seconds, "gap": self.scorer.gap(solution)}
            self.cache.set(key, trial)
        return trial
