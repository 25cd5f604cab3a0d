"""BLAS's limits around a fit. tests/test_threads.py runs these without tests/conftest.py, whose
own limit would keep other threads from changing them."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from fastlogreg import LogisticRegression
from fastlogreg.kernels.runtime import limits, parallel
from fastlogreg.kernels.runtime.parallel import serial_blas
from tests.interpreter import PRELUDE, python
from tests.reference import make_data

X, y = make_data(60_000, 10)


def blas_limits():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture
def two_blas_threads():
    if blas_limits() != {2}:
        pytest.skip("needs two cores, and a BLAS that threadpoolctl knows")


@contextlib.contextmanager
def fit_on_another_thread():
    """Gives a function that ends the fit. The thread lives on, as those of a server do."""
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as fit:
        thread.submit(fit.enter_context, serial_blas()).result()
        try:
            yield lambda: thread.submit(fit.close).result()
        finally:
            thread.submit(fit.close).result()


def test_another_thread_can_limit_blas_after_a_fit(two_blas_threads):
    with fit_on_another_thread() as end:
        end()
        with threadpool_limits(1, "blas"):
            assert blas_limits() == {1}
        assert blas_limits() == {2}


def test_overlapping_fits_keep_blas_serial_until_the_last_ends(two_blas_threads):
    with fit_on_another_thread() as end:
        with serial_blas():
            end()
            assert blas_limits() == {1}
        assert blas_limits() == {2}


def test_a_limit_that_is_set_during_a_fit_stays(two_blas_threads):
    with threadpool_limits(2, "blas"):
        with serial_blas():
            threadpool_limits(3, "blas")
        assert blas_limits() == {3}


@pytest.mark.parametrize(("name", "layer"), [("mkl", "intel"), ("openblas", "openmp")])
def test_each_thread_gets_its_own_blas_limit_back(name, layer, monkeypatch):
    class Blas:
        internal_api, threading_layer, local = name, layer, threading.local()
        num_threads = property(lambda self: getattr(self.local, "limit", 4))

        def set_num_threads(self, limit):
            self.local.limit = limit

    monkeypatch.setattr(limits._libraries("blas"), "lib_controllers", [blas := Blas()])
    with fit_on_another_thread():
        with serial_blas():
            assert blas.num_threads == 1
        assert blas.num_threads == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_another_threads_fit_gets_blas_back():
    code = """
import os
from tests.blas_checks import blas_limits, fit_on_another_thread, limits
before = blas_limits()
with fit_on_another_thread(), limits._process.lock:
    if not os.fork():
        fit()
        os._exit(blas_limits() != before)
assert os.wait()[1] == 0
"""
    python("-c", PRELUDE + code)


def test_limits_and_the_earlier_fit_survive(two_blas_threads, monkeypatch):
    model = LogisticRegression().fit(X, y)
    before, coef = threadpool_info(), model.coef_.copy()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: LogisticRegression().fit(X, y), range(9)))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(sparse.csr_array(np.where(X > 4, np.nan, X)), y)
    launch = parallel._launch

    def interrupt(job, *pool):
        failed = launch(job, *pool)
        if type(job).__name__ == "Sum":
            raise KeyboardInterrupt
        return failed

    monkeypatch.setattr(parallel, "_launch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], y)
    assert threadpool_info() == before
    np.testing.assert_array_equal(model.coef_, coef)
