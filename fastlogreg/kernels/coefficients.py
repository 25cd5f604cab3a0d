"""Loops over coefficients that NumPy cannot express, or only in many passes."""

from typing import Any, NamedTuple

import numpy as np

from .runtime.compilation import inlined
from .runtime.memory import add_to, at, load, load_up_to, release, scratch, store, store_up_to
from .runtime.parallel import next_part, work
from .runtime.simd import lanes, splat, total


@inlined
def soft_threshold(value: Any, threshold: Any) -> Any:
    """Move towards zero by `threshold`, and stop there. Python may call it too, on arrays."""
    return value - np.minimum(np.maximum(value, -threshold), threshold)


class Descend(NamedTuple):
    """Coordinate descent on a quadratic with an L1 term, within bounds."""

    hessian: np.ndarray
    l1: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    point: np.ndarray  # updated in place
    gradient: np.ndarray  # of the quadratic at `point`; updated in place
    n_sweeps: int


@work.register(Descend)
def sweep(job: Descend, queue: Any) -> None:
    for _ in range(job.n_sweeps):
        for j in range(len(job.point)):
            curvature, old = at(job.hessian, (j, j)), at(job.point, j)
            new = soft_threshold(curvature * old - at(job.gradient, j), at(job.l1, j)) / curvature
            new = min(max(new, at(job.lower, j)), at(job.upper, j))
            if new != old:
                store(job.point, j, new)
                for k in range(len(job.point)):
                    add_to(job.gradient, k, (new - old) * at(job.hessian, (j, k)))


class Scale(NamedTuple):
    gradient: np.ndarray  # (1 + columns, scores), as are the next three
    means: np.ndarray
    factors: np.ndarray
    out: np.ndarray  # or empty
    balanced: np.ndarray  # for each row: whether it must sum to zero in `out`
    shifts: np.ndarray  # (parts, scores and padding): what centring adds to the intercepts
    products: np.ndarray  # for each part


@work.register(Scale)
def scale_parts(job: Scale, queue: Any) -> None:
    (n_rows, n_scores), n_parts, out = job.gradient.shape, len(job.shifts), job.out
    row, share = scratch(out, 1, job.shifts.shape[1]), 1 / n_scores
    part = next_part(queue)
    while part < n_parts:
        product = splat(0, out)
        for j in range(n_rows * part // n_parts, n_rows * (part + 1) // n_parts):
            row_sum = splat(0, out)
            for k in range(0, n_scores, lanes(out)):
                mean = load_up_to(job.means, (j, k), n_scores - k, out)
                centred = load_up_to(job.gradient, (j, k), n_scores - k, out)
                centred -= mean * load_up_to(job.gradient, (0, k), n_scores - k, out)
                scaled = centred * load_up_to(job.factors, (j, k), n_scores - k, out)
                product, row_sum = product + centred * scaled, row_sum + scaled
                add_to(job.shifts, (part, k), mean * scaled)
                store(row, (0, k), scaled)
            if out.size:
                level = total(row_sum) * share if job.balanced[j] else 0.0
                for k in range(0, n_scores, lanes(out)):
                    store_up_to(out, (j, k), n_scores - k, load(row, (0, k)) - level)
        store(job.products, part, total(product))
        part = next_part(queue)
    release((row,))
