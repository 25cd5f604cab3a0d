import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from fastlogreg import costs

# Small data runs on NumPy. These modules also run on the kernels, at the same sizes.
ON_BOTH_SOURCES = {
    "test_bad_input",
    "test_contract",
    "test_counts",
    "test_cv",
    "test_frames",
    "test_functions",
    "test_hard_cases",
    "test_inputs",
    "test_proof",
    "test_properties",
    "test_rare_types",
    "test_separation",
    "test_series_labels",
    "test_sgd",
}
ON_KERNELS_ONLY = {"test_threads", "test_wide_sparse"}

untimed = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **untimed)
settings.register_profile("long", max_examples=1500, **untimed)
settings.load_profile("quick")


def pytest_generate_tests(metafunc):
    if metafunc.definition.path.stem in ON_BOTH_SOURCES:
        metafunc.parametrize("passes_on", ["arrays", "kernels"], indirect=True)


@pytest.fixture(autouse=True)
def passes_on(request, monkeypatch):
    if getattr(request, "param", None) == "kernels" or request.path.stem in ON_KERNELS_ONLY:
        monkeypatch.setattr(costs, "SMALL_DATA", -1)


@pytest.fixture(scope="session", autouse=True)
def serial_references():
    """The references run on BLAS, whose threads spin against those of other test workers."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets, which are not part of the project."""
    if "FASTLOGREG_DATA" not in os.environ:
        pytest.skip("FASTLOGREG_DATA does not name the folder of real data sets")
    return Path(os.environ["FASTLOGREG_DATA"])
