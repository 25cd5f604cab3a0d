"""One pass of loss and gradient, beside plain NumPy and a bare read of X."""

from functools import lru_cache
from importlib import import_module

import numpy as np
import pytest

from bench import baselines
from bench.bare_read import bare_read, bare_read_seconds
from bench.contests import US
from bench.recorder import OURS
from bench.synthetic import dense

SECTION = "Kernel throughput"
pytestmark = pytest.mark.profiles("full", "quick", "tiny")

SHAPES = [(n_columns, "float32", "C") for n_columns in (8, 28, 100, 1000)]
SHAPES += [(100, "float64", "C"), (100, "float32", "F")]


@lru_cache(maxsize=1)
def data(n_rows, n_columns, dtype, order):
    problem = dense(n_rows, n_columns, rho=0.0)
    coef = np.full(n_columns, 2 / np.sqrt(n_columns), dtype)
    return np.asarray(problem.X, dtype, order), problem.y.astype(dtype), coef


@pytest.mark.parametrize("contender", [US, "numpy", "bare_read"])
@pytest.mark.parametrize(("n_columns", "dtype", "order"), SHAPES)
def test_pass(record, rows, n_columns, dtype, order, contender):
    X, y, coef = data(rows(100_000_000 // n_columns), n_columns, dtype, order)
    workload = f"pass, {n_columns} columns, {dtype}, order {order}"
    if contender == "bare_read":
        record.time(lambda: bare_read(X), workload, "bare read", role="reference", X=X)
    else:
        module = import_module(OURS) if contender == OURS else baselines
        name = OURS if contender == OURS else "NumPy"
        record.time(lambda: module.loss_and_gradient(X, y, coef, 0.1), workload, name, X=X)
    record.note(GB_per_second=X.nbytes / record.seconds / 1e9)
    record.note(bare_reads=record.seconds / bare_read_seconds(X))
