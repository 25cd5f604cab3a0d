"""A workload's data, scorer and calibrated peers, shared by all who compete on it."""

from functools import cached_property

from bench import ours, peers, workloads
from bench.bare_read import bare_read_seconds
from bench.calibration import Calibration, Outcome
from bench.scoring import Scorer
from bench.winners import WINNERS

SEARCHES = "all", "light", "none"


def stated_winners(workload, profile, search):
    """The solvers to time without a search, if there are any."""
    if profile != "full" or search == "all" or (search == "light" and not workload.is_heavy):
        return []
    return WINNERS.get((workload.unsorted or workload).name, [])


class Arena:
    def __init__(self, workload, profile, cache, peer_names, search):
        self.workload, self.profile, self.cache = workload, profile, cache
        self.peer_names, self.search = peer_names, search
        self.winners = stated_winners(workload, profile, search)
        self.problem = workloads.load(workload, profile)
        self.our_seconds = 0.0

    @cached_property
    def scorer(self):
        def closer(penalised_intercept):
            solver, tol = ("liblinear", 3e-5) if penalised_intercept else ("auto", 1e-6)
            return ours.fit(self.problem, solver=solver, tol=tol, max_iter=1000)

        return Scorer(self.problem, self.cache, closer if self.workload.is_heavy else None)

    @cached_property
    def bare_read_seconds(self):
        return bare_read_seconds(self.problem.X)

    def figures(self, solution, seconds):
        return {
            "gap": self.scorer.gap(solution),
            "passes": solution.passes,
            "bare_reads": seconds / self.bare_read_seconds,
        }

    @cached_property
    def outcomes(self):
        """What each installed solver achieves, fastest first."""
        if self.winners:
            solvers = {(s.peer, s.name): s for s in peers.solvers_for(self.problem)}
            ready = [w for w in self.winners if w[:2] in solvers and peers.version(w.peer)]
            return [Outcome(solvers[w[:2]], w.seconds, w.tol) for w in ready]
        if self.workload.unsorted:
            # Row order hardly changes a peer's time, so only the winner is tried again.
            winner = Arena(
                self.workload.unsorted, self.profile, self.cache, self.peer_names, self.search
            )
            solvers = [o.solver._replace(first_tol=o.tol) for o in winner.outcomes[:1] if o.tol]
        else:
            installed = [name for name in self.peer_names if peers.version(name)]
            solvers = [s for s in peers.solvers_for(self.problem) if s.peer in installed]
        subject = (self.workload.name, self.problem, self.scorer, self.cache)
        limit = self.workload.peer_seconds / min(workloads.SHRINKAGE[self.profile], 4)
        if self.profile == "sweep":  # many cases, so little patience with any one
            limit = max(limit, 2 * self.our_seconds)  # but enough to show any case that we lose
            return Calibration(*subject, search_seconds=limit).race(solvers, [limit])
        limits = [limit] if self.profile == "quick" else [limit, 4 * limit]
        return Calibration(*subject).race(solvers, limits)
