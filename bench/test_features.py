"""Calls that have no peer, each timed beside the call of ours that it should stay close to."""

import timeit
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from bench import ours
from bench.contests import US
from bench.recorder import OURS
from bench.synthetic import dense

SECTION = "Counts and inference"
pytestmark = [pytest.mark.profiles("full", "tiny"), pytest.mark.parametrize("contender", [US])]


def time_beside(record, call, workload, usual, name, limit):
    usual_seconds = min(timeit.repeat(usual, number=1, repeat=3))
    record.time(call, workload, OURS, role="reference")
    record.note(
        beside=name, time_ratio=record.seconds / usual_seconds, limits={"time_ratio": limit}
    )


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1_000_000, 2), (200_000, 10)])
def test_fit_counts(record, rows, n_rows, n_classes, contender):
    problem = dense(rows(n_rows), 50, 0.5, n_classes)
    X, model = problem.X, ours.estimator(OURS)
    noise = np.random.default_rng(0).normal(size=(len(X), n_classes))
    shares = softmax(3 * np.eye(n_classes)[problem.y] + noise, axis=1)
    workload = f"fit_counts, {len(X):,} x 50, {n_classes} classes"
    call, usual = partial(model.fit_counts, X, shares), partial(model.fit, X, problem.y)
    time_beside(record, call, workload, usual, "fit", 1.5)


@pytest.mark.parametrize("method", ["marginal_effects", "predict_interval"])
@pytest.mark.parametrize("n_categories", [0, 5])
def test_inference(record, rows, method, n_categories, contender):
    problem = dense(rows(1_000_000), 50 - n_categories, 0.5)
    X, rng, n_levels = problem.X, np.random.default_rng(0), max(rows(1_000_000) // 10_000, 3)
    if n_categories:
        X, levels = pd.DataFrame(X).add_prefix("x"), [f"#{i}" for i in range(n_levels)]
        for j in range(n_categories):
            X[f"c{j}"] = pd.Categorical.from_codes(rng.integers(n_levels, size=len(X)), levels)
    usual = partial(ours.estimator(OURS, C=np.inf).fit(X, problem.y).summary, X, problem.y)
    workload = f"{method}, {len(X):,} x 50" + f", 5 of {n_levels} levels" * bool(n_categories)
    time_beside(record, partial(getattr(usual(), method), X), workload, usual, "summary", 3)
