"""Threads, forks, interrupts and the compile cache. Most cases need an interpreter of their own."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numba
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import fastlogreg
from fastlogreg import LogisticRegression
from fastlogreg.kernels.runtime import parallel
from tests.reference import make_data

ROOT = Path(__file__).parent.parent
PRELUDE = """
import numpy as np
from fastlogreg import LogisticRegression
from tests.reference import make_data
X, y = make_data(60_000, 10)
def fit(n_threads=None):
    return LogisticRegression(n_threads=n_threads).fit(X, y).coef_.tobytes()
"""
# The smallest kernel there is, for the cases that must compile.
SIGMOID = "import fastlogreg; print(fastlogreg.sigmoid([0.0])[0], fastlogreg.__file__)"


def python(*arguments, folder=ROOT, **variables):
    environment = {**os.environ, "PYTHONPATH": str(folder), **variables}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def thread_settings():
    return numba.get_num_threads(), [(i["filepath"], i["num_threads"]) for i in threadpool_info()]


def test_results_are_identical_at_any_thread_count():
    code = """
from scipy import sparse
from fastlogreg.kernels.runtime import parallel
parallel.TIME_SLICE = 0  # use the threads even on a busy machine
for n_classes in 2, 3:
    X, y = make_data(60_000, 10, n_classes)
    for X in X, np.asfortranarray(X), sparse.csr_array(X):
        assert len({fit(n) for n in (1, 2, 3, 7)}) == 1
"""
    python("-c", PRELUDE + code, NUMBA_NUM_THREADS="7")


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_python_threads_fork_and_spawn(layer, tmp_path):
    probe = subprocess.run(
        [sys.executable, "-c", f"import numba.np.ufunc.{layer}pool"], capture_output=True
    )
    if layer != "workqueue" and probe.returncode:
        pytest.skip(f"Numba's {layer} layer is not installed")
    code = f"""
import multiprocessing, numba
from concurrent.futures import ThreadPoolExecutor
if __name__ == "__main__":
    expected = fit()
    assert numba.threading_layer() == {layer!r}
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fit, [None] * 24)) == {{expected}}
    for method in {{"fork", "spawn"}} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.map_async(fit, [None, 2]).get(300) == [expected] * 2
"""
    (tmp_path / "script.py").write_text(PRELUDE + code)
    python(str(tmp_path / "script.py"), NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2")


def test_joblib_workers():
    X, y = make_data(60_000, 10)
    jobs = (joblib.delayed(LogisticRegression().fit)(X, y) for _ in range(2))
    for model in joblib.Parallel(n_jobs=2)(jobs):
        np.testing.assert_array_equal(model.coef_, LogisticRegression().fit(X, y).coef_)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
def test_thread_limits_are_honoured(monkeypatch):
    monkeypatch.setattr(parallel, "TIME_SLICE", 0)  # a busy machine would also run them alone
    sizes, launch = set(), parallel._launch
    monkeypatch.setattr(
        parallel,
        "_launch",
        lambda job, team, spare: (sizes.add(team.size), launch(job, team, spare)),
    )
    X, y = make_data(60_000, 10)
    with threadpool_limits(1):
        LogisticRegression().fit(X, y)
    LogisticRegression(n_threads=1).fit(X, y)
    LogisticRegression(n_jobs=1).fit(X, y)
    assert sizes == {1}
    LogisticRegression(n_threads=2, n_jobs=1).fit(X, y)
    assert sizes == {1, 2}


@threadpool_limits.wrap(2, "blas")
def test_thread_settings_and_the_earlier_fit_survive(monkeypatch):
    X, y = make_data(60_000, 10)
    model = LogisticRegression().fit(X, y)
    before, coef = thread_settings(), model.coef_.copy()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: LogisticRegression().fit(X, y), range(9)))
    with pytest.raises(ValueError, match="NaN"):
        model.fit(sparse.csr_array(np.where(X > 4, np.nan, X)), y)
    launch = parallel._launch

    def interrupt(job, team, spare):
        launch(job, team, spare)
        if type(job).__name__ == "Sum":
            raise KeyboardInterrupt

    monkeypatch.setattr(parallel, "_launch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], y)
    assert thread_settings() == before
    assert not parallel._guard.loop.locked()
    np.testing.assert_array_equal(model.coef_, coef)


def test_long_passes_are_cut_into_launches(monkeypatch):
    X, y = make_data(60_000, 10)
    whole = LogisticRegression().fit(X, y)
    monkeypatch.setattr(parallel, "LAUNCH_COST", 100_000)
    cut = LogisticRegression().fit(X, y)
    np.testing.assert_allclose(cut.predict_proba(X), whole.predict_proba(X), atol=1e-9)


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with no compile cache, and a way to run it."""
    package = tmp_path / "fastlogreg"
    shutil.copytree(
        Path(fastlogreg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )

    def run(**variables):
        output = python("-c", SIGMOID, folder=tmp_path, NUMBA_CACHE_DIR="", **variables)
        assert str(package) in output
        return float(output.split()[0])

    return package, run


def test_cache_survives_races_damage_and_upgrades(installed):
    package, run = installed
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: run(), range(3))) == [0.5] * 3
    for pattern, contents in ("*.nbi", b""), ("*.nbc", b"damaged"):
        files = list(package.rglob(pattern))
        assert files
        for path in files:
            path.write_bytes(contents)
        assert run() == 0.5
        assert all(path.stat().st_size > 100 for path in files)

    # Numba itself would not notice a change to a callee's file.
    links = package / "kernels" / "links.py"
    links.write_text(links.read_text().replace("e) / (1.0 + e)", "e) / (3.0 + e)"))
    assert run() == 0.25


def test_no_writable_folder(installed):
    package, run = installed
    # Permissions do not stop root, but a file in a folder's place does.
    blocked = package / "kernels" / "runtime" / "__pycache__"
    blocked.touch()
    assert run(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == 0.5


def test_kernels_pass_with_bounds_checks():
    selection = "test_sums and float32 and not 700"
    output = python(
        "-m", "pytest", "-q", "tests/test_kernels.py", "-k", selection, NUMBA_BOUNDSCHECK="1"
    )
    assert " passed" in output
    code = """
import pytest
from fastlogreg.sources.block import Block
from fastlogreg.sources.matrices import RowMatrix
from fastlogreg.sources.source import Request
X = X.astype(np.float32)
short = Block(RowMatrix(X), y[:-1].astype(np.uint8), np.ones(2))
with pytest.raises(RuntimeError, match="bounds"):
    short.sums(Request(np.zeros((11, 1)), np.zeros(10), X.dtype))
"""
    python("-c", PRELUDE + code, NUMBA_BOUNDSCHECK="1")


def test_warmup_leaves_nothing_to_compile():
    code = """
import fastlogreg
from fastlogreg.kernels.runtime import parallel
fastlogreg.warmup(dtypes=[np.float32], layouts=["rows"], n_classes=[2])
parallel._launch.disable_compile()
X = X.astype(np.float32)
for options in {}, {"l1_ratio": 0.5}, {"C": np.inf}:
    assert LogisticRegression(**options).fit(X, y).score(X, y) > 0.7
"""
    python("-c", PRELUDE + code)
