"""The table of whole-fit workloads, and their sizes under each profile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bench import real_data
from bench.synthetic import dense, lasso_path, text, unscaled

SHRINKAGE = {"full": 1, "quick": 10, "tiny": 500, "sweep": 1}


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable  # takes a function that scales a row count to the profile; gives a Problem
    target: float | None = None  # the speed-up over the fastest peer that we aim for
    section: str = "Fits"
    profiles: tuple = ("full",)
    peer_seconds: float = 8  # the time limit of a peer's trial, until one has succeeded
    unsorted: Workload | None = None


def scaled_rows(profile, n_rows):
    return max(n_rows // SHRINKAGE[profile], min(n_rows, 1000))


@lru_cache(maxsize=2)  # a workload and its sorted twin; more would only hold memory
def load(workload, profile):
    if workload.unsorted:
        return workload.make(load(workload.unsorted, profile))
    return workload.make(lambda n_rows: scaled_rows(profile, n_rows))


def with_sorted_twins(workload):
    twin = replace(workload, section="Sorted rows", profiles=("full",), unsorted=workload)
    return [
        workload,
        replace(twin, name=f"{workload.name}_by_label", make=lambda p: p.sorted_by(p.y)),
        replace(twin, name=f"{workload.name}_by_column", make=lambda p: p.sorted_by(p.X[:, 0])),
    ]


def lasso(rows):
    n_rows = rows(500_000)
    return dense(n_rows, 200, 0.8, support=0.1, C=1000 / n_rows, l1_ratio=1.0)


def cross_validation(rows):
    return dense(rows(200_000), 100, 0.8, task="cv", Cs=np.logspace(-4, 4, 10))


def inference(rows):
    return dense(rows(2_000_000), 50, 0.5, C=np.inf, task="summary")


def small(n_rows, n_columns):
    return Workload(f"small_{n_rows}", lambda _: dense(n_rows, n_columns, 0.5), 1.5, "Small", ALL)


ALL = ("full", "quick", "tiny")
NOT_QUICK = ("full", "tiny")

TALL = Workload("tall", lambda rows: dense(rows(5_000_000), 28, 0.5), 15, profiles=ALL)
CORRELATED = Workload("correlated", lambda rows: dense(rows(2_000_000), 100, 0.8), 15, profiles=ALL)
UNSCALED = Workload("unscaled", lambda rows: unscaled(rows(1_000_000), 50), 15, profiles=ALL)
FLIGHTS = Workload("flights", lambda _: real_data.flights(), 5, profiles=NOT_QUICK)

WORKLOADS = [
    *with_sorted_twins(TALL),
    *with_sorted_twins(CORRELATED),
    *with_sorted_twins(UNSCALED),
    *with_sorted_twins(Workload("easy", lambda rows: dense(rows(2_000_000), 100, 0.0), 6)),
    *with_sorted_twins(Workload("wide", lambda rows: dense(rows(200_000), 1000, 0.8), 5)),
    *with_sorted_twins(Workload("adult", lambda _: real_data.adult(), 10, profiles=NOT_QUICK)),
    Workload("softmax", lambda rows: dense(rows(500_000), 54, 0.8, 7), 10, profiles=ALL),
    Workload("text", lambda rows: text(rows(500_000), rows(50_000)), 4, profiles=ALL),
    Workload("lasso", lasso, 15, profiles=ALL),
    FLIGHTS,
    Workload("flights_tailnum", lambda _: real_data.flights("tailnum"), 10, peer_seconds=15),
    Workload("letter", lambda _: real_data.letter(), 10),
    Workload("news20", lambda _: real_data.news20(), 3, peer_seconds=15),
    Workload("news20_l1", lambda _: real_data.news20_lasso(), 2),
    Workload("fashion_mnist", lambda _: real_data.fashion_mnist(), 5, peer_seconds=60),
    Workload("cross_validation", cross_validation, 10, profiles=NOT_QUICK, peer_seconds=30),
    small(100, 5),
    Workload("small_breast_cancer", lambda _: real_data.breast_cancer(), 1.5, "Small", ALL),
    small(3000, 20),
    small(30_000, 50),
    *(
        Workload(name, make, 2, "Lasso paths", NOT_QUICK, peer_seconds=30)
        for name, make in {
            "path_tall": lambda rows: lasso_path(rows(100_000), 100, support=0.1, span=1000),
            "path_wide": lambda rows: lasso_path(500, rows(5000), support=0.004, span=20),
        }.items()
    ),
    Workload("summary", inference, 5, "Fit and summary", NOT_QUICK, peer_seconds=30),
]
