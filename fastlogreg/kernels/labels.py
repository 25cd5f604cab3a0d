"""Turn labels into class codes by their bytes, which needs no sort and serves every dtype.

Also sum weights by class.
"""

from typing import Any, NamedTuple

import numpy as np

from .runtime.compilation import inlined, kernel
from .runtime.memory import add_to, at, store
from .runtime.parallel import next_part, work

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which mixes bits well


class Match(NamedTuple):
    words: np.ndarray  # (rows, words): the labels' bytes
    known: np.ndarray  # (patterns, words)
    buckets: np.ndarray  # an open-addressed table of patterns, a power of two long; -1 is empty
    pattern_codes: np.ndarray
    codes: np.ndarray  # out; `unknown` where no pattern matches
    unknown: int
    counts: np.ndarray  # out: (parts, patterns and padding)


@inlined
def bucket_of(words: Any, row: int, n_buckets: int) -> int:
    mixed = np.uint64(0)
    for j in range(words.shape[1]):
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ np.uint64(words[row, j])) * MULTIPLIER
    return np.int64((mixed ^ (mixed << np.uint64(32))) >> np.uint64(44)) & (n_buckets - 1)  # type: ignore[return-value]


@inlined
def _differs(job: Match, row: int, pattern: int) -> bool:
    differs = False
    for j in range(job.words.shape[1]):
        differs |= at(job.words, (row, j)) != at(job.known, (pattern, j))
    return differs


@kernel
def _look_up(job: Match, begin: int, end: int, counts: Any) -> None:
    n_buckets = len(job.buckets)
    for row in range(begin, end):
        bucket = bucket_of(job.words, row, n_buckets)
        pattern = at(job.buckets, bucket)
        while pattern >= 0 and _differs(job, row, pattern):
            bucket = (bucket + 1) & (n_buckets - 1)
            pattern = at(job.buckets, bucket)
        if pattern < 0:
            store(job.codes, row, job.unknown)
        else:
            store(job.codes, row, at(job.pattern_codes, pattern))
            store(counts, pattern, at(counts, pattern) + 1)


@kernel
def _compare_with_two(job: Match, begin: int, end: int, counts: Any) -> None:
    """The usual case, in a loop that vectorises: it would otherwise cost as much as a pass on X."""
    first, second = at(job.known, (0, 0)), at(job.known, (1, 0))
    first_code, second_code = at(job.pattern_codes, 0), at(job.pattern_codes, 1)
    words, n_first, n_second = job.words.reshape(len(job.words)), 0, 0
    for i in range(begin, end):
        word = at(words, i)
        n_first += word == first
        n_second += word == second
        store(
            job.codes,
            i,
            first_code if word == first else second_code if word == second else job.unknown,
        )
    store(counts, 0, n_first)
    store(counts, 1, n_second)


@work.register(Match)
def match_parts(job: Match, queue: Any) -> None:
    n_rows, n_parts = len(job.words), len(job.counts)
    part = next_part(queue)
    while part < n_parts:
        begin, end = n_rows * part // n_parts, n_rows * (part + 1) // n_parts
        if job.known.shape == (2, 1):
            _compare_with_two(job, begin, end, job.counts[part])
        else:
            _look_up(job, begin, end, job.counts[part])
        part = next_part(queue)


class Tally(NamedTuple):
    codes: np.ndarray
    weights: np.ndarray
    totals: np.ndarray  # out: (parts, 4, classes and padding)


@work.register(Tally)
def tally_parts(job: Tally, queue: Any) -> None:
    n_rows, n_parts = len(job.codes), len(job.totals)
    part = next_part(queue)
    while part < n_parts:
        for i in range(n_rows * part // n_parts, n_rows * (part + 1) // n_parts):
            # Neighbours add to different sums, so that none waits for the one before.
            add_to(job.totals, (part, i & 3, at(job.codes, i)), at(job.weights, i))
        part = next_part(queue)
