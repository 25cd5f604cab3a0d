"""Import, first fit and first prediction, with an empty compile cache and with a filled one."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from bench.contests import US
from bench.first_fit import KINDS

SECTION = "Start-up"

BUDGET_SECONDS = {"cold": 5, "cached": 2}
COLD_SECONDS = {"summary": 8, "small": 1, "small_lasso": 2, "small_rate": 2}


@pytest.mark.parametrize("contender", [US])
@pytest.mark.parametrize("state", BUDGET_SECONDS)
@pytest.mark.parametrize(
    "kind", [pytest.param(KINDS[0], marks=pytest.mark.profiles("full", "quick")), *KINDS[1:]]
)
def test_first_fit(record, pytestconfig, tmp_path_factory, kind, state, contender):
    cache = tmp_path_factory.getbasetemp() / f"compiled-{kind}"
    processes = []

    def start():
        if state == "cold":
            shutil.rmtree(cache, ignore_errors=True)
        process = subprocess.Popen(
            [sys.executable, "-m", "bench.first_fit", kind],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=pytestconfig.rootpath,
            env=os.environ | {"NUMBA_CACHE_DIR": str(cache)},
        )
        processes.append(stack.enter_context(process))
        process.stdout.readline()

    def first_fit():
        print(file=processes[-1].stdin, flush=True)
        assert processes[-1].stdout.readline() == "done\n"

    with ExitStack() as stack:
        if state == "cached" and not cache.exists():
            start()
            first_fit()
        record.time(first_fit, f"first fit, {kind}", contender, once=True, setup=start)
    own_budget = COLD_SECONDS.get(kind) if state == "cold" else None
    record.note(setting=state, budget_seconds=own_budget or BUDGET_SECONDS[state])
