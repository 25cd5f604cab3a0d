"""Checks of the pool that would hang if it were wrong, so tests/test_threads.py runs them apart."""

import ctypes
import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from fastlogreg.kernels.runtime import parallel, pool
from fastlogreg.kernels.runtime.memory import address_of
from fastlogreg.kernels.runtime.native import give_way, increment, peek
from fastlogreg.kernels.runtime.parallel import next_part, run, work

MANY = 80  # enough for three rounds of helpers


class Meet(NamedTuple):
    counts: np.ndarray  # how often each part was done, and last, how many were begun
    quorum: int  # no part ends until this many have begun, which takes as many threads
    failing: int


@work.register(Meet)
def meet_parts(job, queue):
    n_parts, part = len(job.counts) - 1, next_part(queue)
    while part < n_parts:
        increment(address_of(job.counts, n_parts))
        while peek(address_of(job.counts, n_parts)) < job.quorum:
            give_way()
        if part == job.failing:
            raise ValueError
        job.counts[part] += 1
        part = next_part(queue)


def meet(n_threads, quorum, failing=-1):
    job = Meet(np.zeros(n_threads + 1, np.int64), quorum, failing)
    run(job, n_threads, n_threads)
    assert (job.counts[:-1] == 1).all()


def all_threads_work_and_idle_ones_sleep_and_wake():
    meet(MANY, MANY)
    for number in range(1, MANY):
        state = parallel._pool().first_seat + number * pool.SEAT_BYTES + pool.OFFER
        while ctypes.c_int64.from_address(state).value != pool.ASLEEP:
            time.sleep(0.001)
    meet(MANY, MANY)


def a_failure_on_any_thread_is_raised():
    for failing in range(12):
        try:
            meet(12, 12, failing)
        except RuntimeError:
            continue
        raise AssertionError(failing)
    meet(12, 12)


def a_forked_child_starts_threads_of_its_own():
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(1) as children:
            children.apply(meet, (3, 3))


def the_table_outlives_its_pool_as_the_threads_do():
    seat = parallel._pool().first_seat
    parallel._pool.cache_clear()
    others = [np.full(pool.N_SEATS * pool.SEAT_BYTES, 255, np.uint8) for _ in range(100)]
    assert others and ctypes.c_int64.from_address(seat + pool.OWN_ADDRESS).value == seat


def no_signal_is_lost_by_threads_that_sleep_at_once():
    parallel._pool.cache_clear()
    pool.SPINS_BEFORE_SLEEP = 0
    for turn in range(2000):
        meet(2 + turn % 11, 1 + turn % 2)
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(meet, [12] * 2000, [1] * 2000))


def nobody_waits_for_threads_that_could_not_be_started():
    parallel._pool.cache_clear()
    pool._start = lambda *_: None
    meet(MANY, 1)


if __name__ == "__main__":
    all_threads_work_and_idle_ones_sleep_and_wake()
    a_failure_on_any_thread_is_raised()
    a_forked_child_starts_threads_of_its_own()
    the_table_outlives_its_pool_as_the_threads_do()
    no_signal_is_lost_by_threads_that_sleep_at_once()
    nobody_waits_for_threads_that_could_not_be_started()
