"""What a frame costs us beyond an array: plain strings, numeric frames and a million levels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

from bench import ours
from bench.contests import US, time_fit
from bench.recorder import OURS
from bench.scoring import PROMISED_GAP
from bench.synthetic import dense
from bench.workloads import CORRELATED, FLIGHTS

SECTION = "Frames"
pytestmark = [pytest.mark.profiles("full", "tiny"), pytest.mark.parametrize("contender", [US])]


def time_frame(record, arena, frame, contender, setting):
    problem = replace(arena.problem, frame=frame)
    record.note(setting=setting)
    gap = time_fit(record, arena, lambda: ours.fit(problem), contender, role="reference")
    assert gap <= PROMISED_GAP


@pytest.mark.parametrize("text_dtype", ["category", "string", "object"])
def test_text_columns(record, arena_of, text_dtype, contender):
    arena = arena_of(FLIGHTS)
    frame = arena.problem.frame
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("category"), text_dtype))
    time_frame(record, arena, frame, contender, f"{text_dtype} columns")


@pytest.mark.parametrize("container", ["array", "pandas", "polars"])
def test_numeric_columns(record, arena_of, container, contender):
    arena = arena_of(CORRELATED)
    X = arena.problem.X
    if container != "array":
        columns = {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(X.T))}
        X = pytest.importorskip(container).DataFrame(columns)
    time_frame(record, arena, X, contender, container)


def test_many_levels(record, rows, contender):
    n_rows = rows(10_000_000)
    n_levels = n_rows // 10
    rng = np.random.default_rng(0)
    X, codes = dense(n_rows, 4, rho=0.5).X, rng.integers(n_levels, size=n_rows)
    y = X[:, 0] - X[:, 1] + rng.standard_normal(n_levels)[codes] > rng.logistic(size=n_rows)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame["user"] = pd.Categorical.from_codes(codes, [f"u{i}" for i in range(n_levels)])
    workload = f"{n_rows:,} rows, {n_levels:,} levels"
    model = record.time(
        lambda: ours.estimator(OURS).fit(frame, y), workload, contender, role="reference", X=frame
    )
    record.note(passes=model.n_passes_)

    # A reference optimum would take minutes. At the optimum each level's gradient is zero.
    level_coef = np.zeros(n_levels)
    named = zip(model.coef_names_[4:], model.coef_[0, 4:], strict=True)
    for name, value in named:
        level_coef[int(name.removeprefix("user[u").removesuffix("]"))] = value
    margins = X @ model.coef_[0, :4].astype(float) + level_coef[codes] + model.intercept_[0]
    gradient = np.bincount(codes, special.expit(margins) - y, n_levels) + level_coef
    assert np.sqrt(np.mean(gradient**2)) < 0.01
