"""Run code in an interpreter of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PRELUDE = """
import numpy as np
from fastlogreg import LogisticRegression
from tests.reference import make_data
X, y = make_data(60_000, 10)
def fit(n_threads=None):
    return LogisticRegression(n_threads=n_threads).fit(X, y).coef_.tobytes()
"""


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
