"""The floor under any pass: the time to read every byte of X once, on all cores."""

import timeit

import numba
import numpy as np
from scipy import sparse

N_PARTS = 64


@numba.njit(parallel=True)
def checksum(words):
    sums = np.zeros(N_PARTS, np.uint32)
    for part in numba.prange(N_PARTS):
        chunk = words[len(words) * part // N_PARTS : len(words) * (part + 1) // N_PARTS]
        total = np.uint32(0)
        for i in range(len(chunk)):
            total = np.uint32(total ^ chunk[i])
        sums[part] = total
    return sums


def stored_arrays(X):
    return [X.data, X.indices] if sparse.issparse(X) else [X]


def bare_read(X):
    for array in stored_arrays(X):
        checksum(np.frombuffer(array.ravel(order="K"), np.uint32, array.nbytes // 4))


def bare_read_seconds(X):
    return min(timeit.repeat(lambda: bare_read(X), number=1, repeat=8))
