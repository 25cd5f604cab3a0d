"""The package's own threads, which run compiled code and never take the GIL.

Each thread has a seat in one shared table, and the first is the caller's. A thread offers a job to
a few helpers, who pass it on, and then works on it. An offer that is still open afterwards is
withdrawn, so nobody waits for a helper that is asleep, has no core, or could not be started.
"""

import ctypes
import threading
from typing import Any

import numpy as np

from ...costs import FAN_OUT, SPINS_BEFORE_SLEEP, SPINS_BEFORE_YIELD
from .compilation import kernel
from .memory import aligned_zeros, store
from .native import acquire, c_function, call, exchange, give_way, peek, replace, rest, unlock

N_SEATS = 128
SEAT_BYTES = 128  # two cache lines, which processors fetch together

# Compiled code knows a seat by its address, and its int64 fields by these offsets.
OWN_ADDRESS, FIRST_HELPER, HELPERS_END, TASK, ARGUMENTS, TEAM_END, FAILED = range(0, 56, 8)
# Two signals follow. Each has a state, a lock for its one waiter to sleep on, and the numbers of
# spins after which it sleeps and yields. Compiled in, those would go stale in the cache.
OFFER, DONE = 56, 88
LOCK, SLEEP_AFTER, YIELD_AFTER = 8, 16, 24
LOWERED, RAISED, ASLEEP = range(3)


@kernel
def _raise(signal: int) -> None:
    if exchange(signal, RAISED) == ASLEEP:
        unlock(peek(signal + LOCK))


@kernel
def _await(signal: int, idle: bool) -> None:
    """Lower the signal once it is raised. Waking is slow, so spin for a while before sleeping."""
    spins = 0
    while not (peek(signal) == RAISED and replace(signal, RAISED, LOWERED)):
        rest()
        spins += 1
        # On a busy machine an idle thread must not keep a core. One whose job is all but done
        # must, or it would wait a whole time slice to get it back.
        if idle and spins % peek(signal + YIELD_AFTER) == 0:
            give_way()
        if spins > peek(signal + SLEEP_AFTER) and replace(signal, LOWERED, ASLEEP):
            acquire(peek(signal + LOCK))
            spins = 0


@kernel
def _share(seat: int, task: int, arguments: int, team_end: int) -> int:
    """Run the task on this seat's thread and on its helpers. Non-zero if any of them failed."""
    helpers = range(peek(seat + FIRST_HELPER), min(peek(seat + HELPERS_END), team_end), SEAT_BYTES)
    for helper in helpers:
        exchange(helper + TASK, task)
        exchange(helper + ARGUMENTS, arguments)
        exchange(helper + TEAM_END, team_end)
        _raise(helper + OFFER)
    failed = call(task, arguments)
    for helper in helpers:
        if not replace(helper + OFFER, RAISED, LOWERED):
            _await(helper + DONE, False)
            failed |= peek(helper + FAILED)
    return failed


@kernel
def _serve(seat: int) -> None:
    while seat:  # forever, but Numba wants a way out
        _await(seat + OFFER, True)
        failed = _share(seat, peek(seat + TASK), peek(seat + ARGUMENTS), peek(seat + TEAM_END))
        exchange(seat + FAILED, failed)
        _raise(seat + DONE)


@kernel
def _lead(seat: int, task: int, arguments: int, n_threads: int) -> None:
    if replace(seat + OFFER, LOWERED, RAISED):  # the first seat's signal says that it is taken
        failed = _share(seat, task, arguments, seat + n_threads * SEAT_BYTES)
        exchange(seat + OFFER, LOWERED)
    else:
        failed = call(task, arguments)
    if failed:
        raise RuntimeError


@kernel
def write_entry_points(addresses: Any) -> None:
    """The addresses of the pool's code, which is compiled once for all jobs."""
    store(addresses, 0, c_function(_lead, (0, 0, 0, 0)))
    store(addresses, 1, c_function(_serve, (0,)))


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_new_lock = _python_api("PyThread_allocate_lock", ctypes.c_void_p)
_take_lock = _python_api("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
_start = _python_api("PyThread_start_new_thread", ctypes.c_ulong, ctypes.c_void_p, ctypes.c_void_p)
_keep_forever = _python_api("Py_IncRef", None, ctypes.py_object)


def _write(address: int, value: int) -> None:
    ctypes.c_int64.from_address(address).value = value


class Pool:
    """Threads start when a job first needs them, and last as long as the process."""

    def __init__(self, lead: int, serve: int) -> None:
        table = aligned_zeros((N_SEATS, SEAT_BYTES), np.uint8)
        _keep_forever(table)  # threads may still be spinning while the interpreter exits
        self.lead, self._serve, self.first_seat = lead, serve, table.ctypes.data
        self.n_threads, self._growing = 1, threading.Lock()
        self._prepare(0)

    def _prepare(self, number: int) -> int:
        seat = self.first_seat + number * SEAT_BYTES
        first_helper = self.first_seat + (number * FAN_OUT + 1) * SEAT_BYTES
        _write(seat + OWN_ADDRESS, seat)  # the thread's one argument
        _write(seat + FIRST_HELPER, first_helper)
        _write(seat + HELPERS_END, first_helper + FAN_OUT * SEAT_BYTES)
        for signal in seat + OFFER, seat + DONE:
            _take_lock(lock := _new_lock(), 0)
            _write(signal + LOCK, lock)
            _write(signal + SLEEP_AFTER, SPINS_BEFORE_SLEEP)
            _write(signal + YIELD_AFTER, SPINS_BEFORE_YIELD)
        return seat

    def grow(self, n_threads: int) -> None:
        with self._growing:
            while self.n_threads < n_threads:
                seat = self._prepare(self.n_threads)
                self.n_threads += 1  # first, so that Ctrl-C cannot leave two threads in one seat
                _start(self._serve, seat)
