"""The compile cache and compile options. Each case needs an interpreter of its own."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fastlogreg
from tests.interpreter import PRELUDE, python

# The smallest kernel there is, for the cases that must compile.
SIGMOID = "import fastlogreg; print(fastlogreg.sigmoid([0.0] * 200_000)[0], fastlogreg.__file__)"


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
    selection = "test_sums and float32 and not 700 and not Array"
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
wide = np.random.default_rng(0).random((2500, 4000), np.float32).cumsum(axis=1) % 9 / 100
assert LogisticRegression().fit(wide, y[:2500]).converged_
"""
    python("-c", PRELUDE + code)
