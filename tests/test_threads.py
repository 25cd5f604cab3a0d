"""Our threads among the program's own, its processes, its limits and its interrupts."""

import joblib
import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from fastlogreg import LogisticRegression
from fastlogreg.kernels.runtime import limits, parallel
from fastlogreg.kernels.runtime.parallel import serial_blas
from tests.interpreter import PRELUDE, python
from tests.reference import make_data

X, y = make_data(60_000, 10)
N_CORES = min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)
needs_two_cores = pytest.mark.skipif(N_CORES < 2, reason="needs two cores")


@pytest.fixture
def team_sizes(monkeypatch):
    sizes, launch = set(), parallel._launch
    monkeypatch.setattr(parallel, "_launch", lambda *a: sizes.add(a[-1]) or launch(*a))
    return sizes


def test_the_pool(tmp_path):
    python("-m", "tests.pool_probe", NUMBA_NUM_THREADS="80", NUMBA_CACHE_DIR=str(tmp_path))


def test_results_are_identical_at_any_thread_count():
    code = """
from scipy import sparse
for n_classes in 2, 3:
    X, y = make_data(60_000, 10, n_classes)
    for X in X, np.asfortranarray(X), sparse.csr_array(X):
        assert len({fit(n) for n in (1, 2, 3, 7, 64)}) == 1
"""
    python("-c", PRELUDE + code, NUMBA_NUM_THREADS="64")


def test_python_threads_fork_and_spawn(tmp_path):
    code = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from fastlogreg.kernels.runtime.limits import allowed_threads
if __name__ == "__main__":
    expected = fit()
    multiprocessing.set_start_method("spawn")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit, [None] * 24)) == {expected}
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map_async(fit, [None, 2]).get(300) == [expected] * 2
            if method == "fork":
                assert pool.map(allowed_threads, [None, 2]) == [1, 2]
"""
    (tmp_path / "script.py").write_text(PRELUDE + code)
    python(str(tmp_path / "script.py"), NUMBA_NUM_THREADS="2")


def test_beside_the_programs_own_parallel_loop_on_workqueue():
    code = """
import numba
from concurrent.futures import ThreadPoolExecutor
@numba.njit(parallel=True, nogil=True)
def theirs(values):
    return np.sin(values).sum()
expected, _ = fit(), theirs(X)
with ThreadPoolExecutor(1) as pool:
    fits = pool.submit(lambda: {fit() for _ in range(30)})
    while not fits.done():
        theirs(X)
assert fits.result() == {expected}
"""
    python("-c", PRELUDE + code, NUMBA_THREADING_LAYER="workqueue", NUMBA_NUM_THREADS="2")


def test_joblib_workers():
    jobs = (joblib.delayed(LogisticRegression().fit)(X, y) for _ in range(2))
    for model in joblib.Parallel(n_jobs=2)(jobs):
        np.testing.assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)


@needs_two_cores
def test_thread_limits_are_honoured(team_sizes, monkeypatch):
    with threadpool_limits(1):
        LogisticRegression().fit(X, y).predict(X)
    LogisticRegression(n_threads=1).fit(X, y)
    LogisticRegression(n_jobs=1).fit(X, y)
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
        assert limits.allowed_threads(None) == limits.allowed_threads(2) == 1
    assert team_sizes == {1}
    LogisticRegression(n_threads=2, n_jobs=1).fit(X, y)
    assert team_sizes == {1, 2}


def test_a_cpu_quota_caps_the_default(team_sizes, monkeypatch):
    monkeypatch.setattr(limits, "_process", limits._Process())
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    LogisticRegression().fit(X, y).predict(X)
    assert team_sizes == {1}


@needs_two_cores
def test_our_limit_on_blas_is_not_read_back_from_openmp():
    before = limits.allowed_threads(None)
    # OpenBLAS that is built on OpenMP lowers both limits at once.
    with serial_blas(), threadpool_limits(1, "openmp"), serial_blas():
        assert limits.allowed_threads(None) == before


def test_blas_limits():
    command = "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "tests/blas_checks.py"
    python(*command, OPENBLAS_NUM_THREADS="2", OMP_NUM_THREADS="2")


def test_long_passes_are_cut_into_launches(monkeypatch):
    whole = LogisticRegression().fit(X, y)
    monkeypatch.setattr(parallel, "LAUNCH_COST", 100_000)
    cut = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(cut.predict_proba(X), whole.predict_proba(X), atol=1e-9)
