"""Time and extra peak memory as the rows grow."""

import pytest

from bench import ours
from bench.contests import US, no_warnings
from bench.recorder import OURS
from bench.synthetic import dense

SECTION = "Scaling and peak memory"

MAX_EXTRA_SHARE_OF_X = 0.1


def time_default_fit(record, problem, contender):
    X = problem.X

    def fit():
        return ours.estimator(contender).fit(X, problem.y)

    name, once = (OURS, False) if contender == OURS else (f"{contender} defaults", True)
    workload = f"{X.shape[0]:,} x {X.shape[1]}"
    model = record.time(fit, workload, name, role="reference", X=X, once=once)
    record.note(passes=getattr(model, "n_passes_", None))


@pytest.mark.parametrize("contender", [US])
@pytest.mark.parametrize("millions", [2, 5, 10, 20])
def test_scaling(record, rows, millions, contender):
    time_default_fit(record, dense(rows(millions * 1_000_000), 28, rho=0.5), contender)


@pytest.mark.profiles("full", "quick")
@pytest.mark.parametrize("contender", [US, "scikit-learn"])
def test_peak_memory(record, rows, profile, contender):
    problem = dense(rows(4_000_000), 64, rho=0.5)
    if contender == OURS:
        time_default_fit(record, problem, contender)
        share = record.benchmark.extra_info.get("extra_share_of_X", 0)
        assert share <= MAX_EXTRA_SHARE_OF_X or profile != "full"
    else:
        with no_warnings():
            time_default_fit(record, problem, contender)
