"""Run a compiled job, alone or on the pool's threads.

A job is a named tuple, cut into parts whose bounds depend on the data's shape alone. Threads take
parts from a queue and each part has its own output, so the thread count never changes a result.
The pool reaches a job's code through a function pointer. It is therefore compiled once for all
jobs, and each job once for both serial and parallel runs.
"""

import functools
import os
from typing import Any, NamedTuple

import numba
import numpy as np

from ...costs import LAUNCH_COST, PART_COST, SPINS_BEFORE_YIELD
from .compilation import OPTIONS, VariantCache, generic, kernel
from .limits import allowed_threads
from .limits import serial_blas as serial_blas
from .native import c_function, call, give_way, increment, on_stack, peek, rest
from .pool import N_SEATS, Pool, write_entry_points

MAX_PARTS = N_SEATS


@generic
def work(job: Any, queue: Any) -> None:
    """Do parts of `job` until `next_part(queue)` passes the last."""


next_part = increment


@kernel
def wait_for(counter: int, count: int) -> None:
    """Until the int64 at a raw address reaches `count`, as other threads finish earlier parts.

    Parts are taken in order, so those threads are at work, however few there are.
    """
    spins = 0
    while peek(counter) < count:
        rest()
        spins += 1
        if spins % SPINS_BEFORE_YIELD == 0:
            give_way()


@numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)
def _launch(job: Any, lead: int, seat: int, n_threads: int) -> int:
    """Call `work` on each thread, with one queue for all. Non-zero if any of them raised."""
    arguments = (job, on_stack(0))
    task, address = c_function(work, arguments), on_stack(arguments)
    if n_threads == 1:
        return call(task, address)
    return call(lead, on_stack((seat, task, address, n_threads)))


_launch._cache = VariantCache(_launch.py_func)


class _Locate(NamedTuple):
    addresses: np.ndarray


@work.register(_Locate)
def _locate_pool(job: _Locate, queue: Any) -> None:
    write_entry_points(job.addresses)


@functools.cache
def _pool() -> Pool:
    job = _Locate(np.zeros(2, np.int64))
    run(job)
    return Pool(*job.addresses.tolist())


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run(job: Any, n_parts: int = 1, n_threads: int | None = 1) -> None:
    """Do all parts of `job` on up to `n_threads` threads; None means all that are allowed."""
    size = 1 if n_parts == 1 else min(allowed_threads(n_threads), n_parts, N_SEATS)
    if size > 1:
        pool = _pool()
        pool.grow(size)
        failed = _launch(job, pool.lead, pool.first_seat, size)
    else:
        failed = _launch(job, 0, 0, 1)
    if failed:
        raise RuntimeError("A compiled loop ran out of memory or failed a bounds check.")


def count_parts(cost: float, most: float = MAX_PARTS) -> int:
    """How many parts a job of this cost gets: a power of two, which divides well among cores."""
    return 1 << int(max(1, min(cost / PART_COST, most, MAX_PARTS))).bit_length() - 1


def launches(n_rows: int, cost: float) -> list[tuple[int, int]]:
    """Cut rows into ranges that are each short enough to run without answering Ctrl-C."""
    count = int(cost // LAUNCH_COST) + 1
    return [(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that kernels cannot write to. Writable input would compile each kernel twice."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view
