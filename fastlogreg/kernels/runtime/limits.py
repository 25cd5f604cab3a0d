"""How many threads a job may use, and BLAS's share of them."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import joblib
from numba import config
from threadpoolctl import ThreadpoolController


@functools.cache
def _libraries(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


class _Process:
    def __init__(self) -> None:
        self.n_cores = 0  # counted at first use
        self.lock = threading.Lock()
        self.fits: dict[int, int] = {}  # by thread, what it was allowed when its fit began
        self.lowered: dict[Any, int] = {}  # by BLAS library, the limit to give back

    def after_fork(self) -> None:
        self.n_cores = 1  # a program that forks is sharing out the cores itself
        self.lock = threading.Lock()
        self.fits = {own: n for own, n in self.fits.items() if own == threading.get_ident()}


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.after_fork)


def allowed_threads(n_threads: int | None) -> int:
    """How many threads a request gets. None asks for all that the process and the user allow."""
    if n_threads is None:
        # Where BLAS is built on OpenMP, a fit's limit on one would be read back from the other.
        n_threads = _process.fits.get(threading.get_ident()) or _default_threads()
    return min(n_threads, config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def _default_threads() -> int:
    _process.n_cores = _process.n_cores or joblib.cpu_count()
    # A user's limit holds for all OpenMP runtimes, while a library may throttle just its own.
    limits = [runtime.num_threads for runtime in _libraries("openmp").lib_controllers]
    return min(_process.n_cores, max(limits, default=_process.n_cores))


def _limit_is_per_thread(blas: Any) -> bool:
    layer = getattr(blas, "threading_layer", None)
    return blas.internal_api == "mkl" or (blas.internal_api, layer) == ("openblas", "openmp")


@contextlib.contextmanager
def _changing_limits() -> Iterator[None]:
    """threadpoolctl reserves OpenBLAS for the thread that sets it, until a `with` of its own ends.

    This one limits nothing. It ends at once, so that any thread can give the limit back.
    """
    with _process.lock, _libraries("none").limit():
        yield


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its pool fights ours, and its results vary with its size."""
    if (thread := threading.get_ident()) in _process.fits:
        yield
        return
    own: dict[Any, int] = {}
    try:
        with _changing_limits():
            _process.fits[thread] = _default_threads()
            for blas in _libraries("blas").lib_controllers:
                if (limit := blas.num_threads) > 1:
                    (own if _limit_is_per_thread(blas) else _process.lowered)[blas] = limit
                    blas.set_num_threads(1)
        yield
    finally:
        with _changing_limits():
            _process.fits.pop(thread, None)
            if not _process.fits:  # of fits that overlap, the last restores what they share
                own, _process.lowered = own | _process.lowered, {}
            for blas, limit in own.items():
                if blas.num_threads == 1:  # or else the program has set a new limit since
                    blas.set_num_threads(limit)
