"""The one parallel loop, and the guard that makes it safe in a library.

A job is a named tuple, cut into parts whose bounds depend on the data's shape alone. Workers take
parts from a queue and each part has its own output, so the thread count never changes a result.
The loop reaches a job's code through a function pointer. It is therefore compiled once for all
jobs, and each job once for both serial and parallel runs.
"""

import contextlib
import functools
import math
import os
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic
from threadpoolctl import ThreadpoolController

from ...costs import CYCLES_PER_SECOND, LAUNCH_COST, PART_COST, TIME_SLICE
from .compilation import OPTIONS, VariantCache, generic

MAX_PARTS = 128

_BYTES = ir.IntType(8).as_pointer()
_TASK = ir.FunctionType(ir.VoidType(), [_BYTES])


class Team(NamedTuple):
    loop: int  # address of the parallel loop, or 0 to stay on the calling thread
    size: int


ALONE = Team(0, 1)


@generic
def work(job: Any, queue: Any, team: Team) -> None:
    """Do parts of `job` until `next_part(queue)` passes the last. `team` is for nested jobs."""


@intrinsic
def next_part(typing_context: Any, queue: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", arguments[0], ir.IntType(64)(1), "monotonic")

    return types.int64(queue), generate


@intrinsic
def _call_task(typing_context: Any, task: Any, frame: Any, worker: Any) -> Any:
    # `worker` is unused, but keeps Numba from hoisting the call out of the loop.
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        task, frame, _ = arguments
        builder.call(builder.inttoptr(task, _TASK.as_pointer()), [builder.inttoptr(frame, _BYTES)])

    return types.none(task, frame, worker), generate


def _loop(task: int, frame: int, n_workers: int) -> None:
    for worker in numba.prange(n_workers):
        _call_task(task, frame, worker)


@intrinsic
def spread(typing_context: Any, job: Any, team: Any, spare: Any) -> Any:
    """Call `work(job, queue, spare)` on each thread of `team`, with one queue for all."""
    work_type = typing_context.resolve_value_type(work)
    call = work_type.get_call_type(typing_context, (job, types.CPointer(types.int64), spare), {})

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        job, team, spare = arguments
        queue = cgutils.alloca_once_value(builder, ir.IntType(64)(0))
        failed = cgutils.alloca_once_value(builder, cgutils.true_bit.type(0))
        contents = cgutils.make_anonymous_struct(builder, [job, queue, spare, failed])
        frame = cgutils.alloca_once_value(builder, contents)

        # A function with Numba's calling convention, so that `work` may raise...
        module = builder.module
        body_type = context.call_conv.get_function_type(types.none, [types.voidptr])
        body = ir.Function(module, body_type, module.get_unique_name("body"))
        inner = ir.IRBuilder(body.append_basic_block())
        (address,) = context.call_conv.get_arguments(body)
        values = cgutils.unpack_tuple(inner, inner.load(inner.bitcast(address, frame.type)), 4)
        context.get_function(work_type, call)(inner, values[:3])
        context.call_conv.return_native_none(inner)

        # ...and a C function for the threads, which notes whether it did.
        task = ir.Function(module, _TASK, module.get_unique_name("task"))
        inner = ir.IRBuilder(task.append_basic_block())
        status, _ = context.call_conv.call_function(
            inner, body, types.none, [types.voidptr], task.args
        )
        with inner.if_then(status.is_error):
            shared = inner.load(inner.bitcast(task.args[0], frame.type))
            inner.store(cgutils.true_bit, inner.extract_value(shared, 3))
        inner.ret_void()
        body.linkage = task.linkage = "internal"

        loop, size = cgutils.unpack_tuple(builder, team, 2)
        with builder.if_else(cgutils.is_null(builder, loop)) as (alone, together):
            with alone:
                builder.call(task, [builder.bitcast(frame, _BYTES)])
            with together:
                loop_type = ir.FunctionType(ir.VoidType(), [size.type] * 3)
                addresses = [builder.ptrtoint(pointer, size.type) for pointer in (task, frame)]
                builder.call(builder.inttoptr(loop, loop_type.as_pointer()), [*addresses, size])
        with cgutils.if_unlikely(builder, builder.load(failed)):
            message = "A compiled loop ran out of memory or failed a bounds check."
            context.call_conv.return_user_exc(builder, RuntimeError, (message,))

    return types.none(job, team, spare), generate


@numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)
def _launch(job: Any, team: Team, spare: Team) -> None:
    spread(job, team, spare)


_launch._cache = VariantCache(_launch.py_func)


@functools.cache
def _compiled_loop() -> Any:
    loop = CFunc(_loop, ((types.intp,) * 3, types.none), {}, {"parallel": True})
    loop._cache = VariantCache(_loop)  # type: ignore[attr-defined]
    loop.compile()
    return loop


@functools.cache
def _pools(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


class _Guard:
    """Process-wide state. GNU OpenMP dies in a forked child, and workqueue on concurrent use."""

    def __init__(self) -> None:
        self.loop = threading.Lock()
        self.blas = threading.Lock()
        self.busy_until = 0.0
        self.blas_users = 0
        self.blas_threads: list[int] = []

    def after_fork(self) -> None:
        self.loop, self.blas = threading.Lock(), threading.Lock()
        self.loop.acquire()


_guard = _Guard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_guard.after_fork)


def run(
    job: Any,
    n_parts: int = 1,
    n_threads: int | None = 1,
    *,
    nested: bool = False,
    cost: float = math.inf,
) -> None:
    """Do all parts of `job` on up to `n_threads` threads; None means all that are allowed.

    A `nested` job runs on this thread, and is handed the team for jobs that it launches itself.
    """
    start, seconds_alone = time.perf_counter(), cost / CYCLES_PER_SECOND
    short = seconds_alone < TIME_SLICE
    alone = n_parts == 1 or n_threads == 1 or (short and start < _guard.busy_until)
    if alone or not _guard.loop.acquire(blocking=False):
        _launch(job, ALONE, ALONE)
        return
    try:
        _run_together(job, n_parts, n_threads, nested)
    finally:
        _guard.loop.release()
    # On a busy machine the loop waits a whole time slice for its last thread, which would make
    # short passes many times slower. After such a wait they run alone for a while.
    end = time.perf_counter()
    if short and end - start > 2 * seconds_alone + TIME_SLICE / 4:
        _guard.busy_until = end + 10 * TIME_SLICE


def _run_together(job: Any, n_parts: int, n_threads: int | None, nested: bool) -> None:
    before = numba.get_num_threads()
    if n_threads is None:
        # Numba ignores threadpoolctl's limits, so read them. They hold for all OpenMP runtimes,
        # while a library that throttles only its own means nothing for us.
        limits = [pool.num_threads for pool in _pools("openmp").lib_controllers]
        n_threads = min(before, max(limits, default=before))
    size = min(n_threads, n_parts, numba.config.NUMBA_NUM_THREADS)
    team = Team(_compiled_loop().address, size) if size > 1 else ALONE
    try:
        numba.set_num_threads(size)
        _launch(job, *((ALONE, team) if nested else (team, ALONE)))
    finally:
        numba.set_num_threads(before)


def count_parts(cost: float, most: float = MAX_PARTS) -> int:
    """How many parts a job of this cost gets: a power of two, which divides well among cores."""
    return 1 << int(max(1, min(cost / PART_COST, most, MAX_PARTS))).bit_length() - 1


def launches(n_rows: int, cost: float) -> list[tuple[int, int]]:
    """Cut rows into ranges that are each short enough to run without answering Ctrl-C."""
    count = int(cost // LAUNCH_COST) + 1
    return [(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its pool fights Numba's, and its results vary with its size."""
    pools = _pools("blas").lib_controllers
    with _guard.blas:  # fits on several threads overlap: the first limits, the last restores
        _guard.blas_users += 1
        if _guard.blas_users == 1:
            _guard.blas_threads = [pool.num_threads for pool in pools]
    try:
        for pool in pools:
            pool.set_num_threads(1)
        yield
    finally:
        with _guard.blas:
            _guard.blas_users -= 1
            if _guard.blas_users == 0:
                for pool, threads in zip(pools, _guard.blas_threads, strict=True):
                    pool.set_num_threads(threads)


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that kernels cannot write to. Writable input would compile each kernel twice."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view
