import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

untimed = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **untimed)
settings.register_profile("long", max_examples=1500, **untimed)
settings.load_profile("quick")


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
