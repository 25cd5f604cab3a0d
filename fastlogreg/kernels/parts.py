"""Add up the sums of a pass's parts, on all threads and in a fixed order."""

from typing import Any, NamedTuple

import numpy as np

from ..costs import PART_COST, VALUE_COST
from .runtime.memory import load_up_to, store_up_to
from .runtime.parallel import count_parts, next_part, run, work
from .runtime.simd import lanes


class AddUp(NamedTuple):
    sums: np.ndarray  # a line for each part. The first gets the result
    n_parts: int  # stretches of the lines


@work.register(AddUp)
def add_up_stretches(job: AddUp, queue: Any) -> None:
    sums, size = job.sums, job.sums.shape[1]
    part = next_part(queue)
    while part < job.n_parts:
        stop = size * (part + 1) // job.n_parts
        for j in range(size * part // job.n_parts, stop, lanes(sums)):
            total = load_up_to(sums, (0, j), stop - j, sums)
            for line in range(1, len(sums)):
                total += load_up_to(sums, (line, j), stop - j, sums)
            store_up_to(sums, (0, j), stop - j, total)
        part = next_part(queue)


def add_parts(parts: np.ndarray, n_threads: int | None) -> np.ndarray:
    """The sum over the first axis, which may spoil `parts`."""
    if len(parts) == 1:
        return parts[0]
    if (cost := VALUE_COST * parts.size) < 10 * PART_COST:  # it would not repay compiling
        return parts.sum(axis=0)
    job = AddUp(parts.reshape(len(parts), -1), count_parts(cost))
    run(job, job.n_parts, n_threads)
    return parts[0]
