import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The folder of real data sets, which are not part of the project."""
    if "FASTLOGREG_DATA" not in os.environ:
        pytest.skip("FASTLOGREG_DATA does not name the folder of real data sets")
    return Path(os.environ["FASTLOGREG_DATA"])
