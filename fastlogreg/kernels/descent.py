"""Coordinate descent on a quadratic with an L1 term."""

from typing import Any, NamedTuple

import numpy as np

from .memory import add_to, at, store
from .parallel import Team, work


class Descend(NamedTuple):
    hessian: np.ndarray
    l1: np.ndarray
    point: np.ndarray  # updated in place
    gradient: np.ndarray  # of the quadratic at `point`; updated in place
    n_sweeps: int


@work.register(Descend)
def sweep(job: Descend, queue: Any, team: Team) -> None:
    for _ in range(job.n_sweeps):
        for j in range(len(job.point)):
            curvature, old = at(job.hessian, (j, j)), at(job.point, j)
            pull, l1 = curvature * old - at(job.gradient, j), at(job.l1, j)
            new = (pull - min(max(pull, -l1), l1)) / curvature
            if new != old:
                store(job.point, j, new)
                for k in range(len(job.point)):
                    add_to(job.gradient, k, (new - old) * at(job.hessian, (j, k)))
