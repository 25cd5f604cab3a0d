"""Peers that need an older Python or older libraries. Each runs in an environment of its own."""

import os
import subprocess
import tempfile
import weakref
from pathlib import Path

import numpy as np
from scipy import sparse

from bench.problem import Solution

# The variable that names each one's interpreter. ci/bench.py sets them.
VARIABLES = {
    "scikit-learn-intelex": "FASTLOGREG_INTELEX_PYTHON",
    "snapml": "FASTLOGREG_SNAPML_PYTHON",
    "adelie": "FASTLOGREG_ADELIE_PYTHON",
}
SERVER = Path(__file__).with_name("peer_server.py")


def version(peer):
    if python := os.environ.get(VARIABLES[peer]):
        script = f"from importlib.metadata import version; print(version({peer!r}))"
        return subprocess.check_output([python, "-c", script], text=True).strip()
    return None


def prepare(peer, problem, **settings):
    """Hand the problem to the peer's process, and return `fit(tol)`."""
    folder = tempfile.TemporaryDirectory()
    path, X = Path(folder.name, "exchange.npz"), problem.X
    arrays = {"X": X}
    if sparse.issparse(X):
        arrays = {"X": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}
    np.savez(path, y=problem.class_codes(), **arrays, **settings)
    command = [os.environ[VARIABLES[peer]], SERVER, peer, path]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def wait():
        if not server.stdout.readline():
            raise RuntimeError(f"{peer} ended with the status {server.wait()}")

    def fit(tol):
        print(tol, file=server.stdin, flush=True)
        wait()
        with np.load(path) as result:
            coefs, intercepts, seconds = (result[k] for k in ("coefs", "intercepts", "seconds"))
        if len(coefs) < len(problem.grid):
            raise RuntimeError("stopped before the end of the path")
        return Solution(problem.grid, coefs, intercepts, seconds=float(seconds))

    weakref.finalize(fit, lambda: (server.kill(), server.communicate(), folder.cleanup()))
    wait()
    return fit
