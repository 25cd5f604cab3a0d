"""Fits of tensors on a GPU, beside scikit-learn's on the same device at an equal gap."""

import functools
import time
import warnings

import pytest
from sklearn import config_context, linear_model

from bench.contests import US
from bench.recorder import OURS
from fastlogreg import LogisticRegression

SECTION = "On a GPU"
pytestmark = pytest.mark.profiles("gpu")
GAP, TARGET = 1e-6, 4
PEER_SECONDS = 30  # after so long a fit, no tighter tolerance is tried
NAMES = [
    "tall_28",
    "tall_100",
    "wide",
    "softmax",
    "embeddings_100",
    "embeddings_1000",
    "embeddings_imagenet",
]


@functools.lru_cache(maxsize=1)
def data_and_optimum(name):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    from bench.gpu_workloads import load

    data = load(name)
    return data, data.value(LogisticRegression(C=data.C, tol=1e-5).fit(data.X, data.y))


def fit(estimator, data):
    with config_context(array_api_dispatch=True), warnings.catch_warnings(action="ignore"):
        estimator.fit(data.X, data.y).coef_.sum().item()  # which waits for the device
    return estimator


@pytest.mark.parametrize("contender", [US, "newton-cg", "lbfgs"])
@pytest.mark.parametrize("name", NAMES)
def test_fit_on_a_gpu(record, name, contender):
    data, optimum = data_and_optimum(name)
    if contender == OURS:
        model = LogisticRegression(C=data.C)
        record.time(lambda: fit(model, data), name, OURS, rows=len(data.y), target=TARGET)
        record.note(gap=(gap := data.value(model) / optimum - 1), passes=model.n_passes_)
        assert gap <= model.gap_ <= GAP
        return
    for exponent in range(8, 18):
        tol, start = 10 ** (-exponent / 2), time.perf_counter()
        model = linear_model.LogisticRegression(C=data.C, solver=contender, tol=tol, max_iter=9999)
        gap = data.value(fit(model, data)) / optimum - 1
        if (slow := time.perf_counter() - start > PEER_SECONDS) or gap <= GAP:
            break
    role = "peer" if gap <= GAP else "reference"
    record.time(lambda: fit(model, data), name, "scikit-learn", role=role, once=slow)
    record.note(gap=gap, setting=f"{contender}, tol={tol:.0e}")
