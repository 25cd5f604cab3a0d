"""The table of whole-fit workloads, and their sizes under each profile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bench import heavy, real_data
from bench.synthetic import dense, lasso_path, misspecified, rare_events, text, unscaled

SHRINKAGE = {"full": 1, "quick": 10, "tiny": 500, "sweep": 1, "growth": 1, "gpu": 1}
HEAVY = "Heavy fits"


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable  # takes a function that scales a row count to the profile; gives a Problem
    target: float | None = None  # the speed-up over the fastest peer that we aim for
    section: str = "Fits"
    profiles: tuple = ("full",)
    peer_seconds: float = 8  # the time limit of a peer's trial, until one has succeeded
    unsorted: Workload | None = None
    most_bare_reads: float | None = None  # an aim, too

    @property
    def is_heavy(self):
        return self.section == HEAVY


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


def small(n_rows, n_columns, target=None):
    """Fits that compile nothing aim only to beat scikit-learn's default fit."""
    return Workload(
        f"small_{n_rows}", lambda _: dense(n_rows, n_columns, 0.5), target, "Small", ALL
    )


def slow(name, make, target, profiles=("full",)):
    return Workload(name, make, target, HEAVY, profiles, peer_seconds=150)


def clicks(rows):
    return heavy.clicks(rows(2_000_000), bits=rows(1 << 20).bit_length() - 1)


ALL = ("full", "quick", "tiny")
NOT_QUICK = ("full", "tiny")

TALL = Workload(
    "tall", lambda rows: dense(rows(5_000_000), 28, 0.5), 21, profiles=ALL, most_bare_reads=4
)
CORRELATED = Workload("correlated", lambda rows: dense(rows(2_000_000), 100, 0.8), 23, profiles=ALL)
UNSCALED = Workload("unscaled", lambda rows: unscaled(rows(1_000_000), 50), 45, profiles=ALL)
FLIGHTS = Workload("flights", lambda _: real_data.flights(), 8.2, profiles=NOT_QUICK)

WORKLOADS = [
    *with_sorted_twins(TALL),
    *with_sorted_twins(CORRELATED),
    *with_sorted_twins(UNSCALED),
    *with_sorted_twins(Workload("easy", lambda rows: dense(rows(2_000_000), 100, 0.0), 10)),
    *with_sorted_twins(Workload("wide", lambda rows: dense(rows(200_000), 1000, 0.8), 10)),
    *with_sorted_twins(Workload("adult", lambda _: real_data.adult(), 13, profiles=NOT_QUICK)),
    Workload(
        "float64", lambda rows: dense(rows(1_000_000), 100, 0.8, dtype=np.float64), 1, profiles=ALL
    ),
    Workload("misspecified", lambda rows: misspecified(rows(1_000_000), 50), 1, profiles=ALL),
    Workload("rare_events", lambda rows: rare_events(rows(2_000_000), 50), 1, profiles=ALL),
    Workload("softmax", lambda rows: dense(rows(500_000), 54, 0.8, 7), 28, profiles=ALL),
    Workload("text", lambda rows: text(rows(500_000), rows(50_000)), 10, profiles=ALL),
    Workload("lasso", lasso, 19, profiles=ALL),
    FLIGHTS,
    Workload("flights_tailnum", lambda _: real_data.flights("tailnum"), 54, peer_seconds=15),
    Workload("letter", lambda _: real_data.letter(), 32),
    Workload("news20", lambda _: real_data.news20(), 6, peer_seconds=15),
    Workload("news20_l1", lambda _: real_data.news20_lasso(), 4),
    Workload("cross_validation", cross_validation, 27, profiles=NOT_QUICK, peer_seconds=30),
    slow("clicks", clicks, 5, NOT_QUICK),
    slow("crossed_flights", lambda _: heavy.crossed_flights(), 6),
    slow("crossed_flights_frame", lambda _: heavy.crossed_flights(as_frame=True), 6),
    slow("news20_counts", lambda _: real_data.news20_counts(), 20),
    slow("news20_weak_l1", lambda _: real_data.news20_lasso(label=3, C=100.0), 3),
    slow("wordnet_41", lambda _: heavy.wordnet(), 15),
    slow("wordnet_398", lambda _: heavy.wordnet(fine=True), 10),
    slow("wordnet_raw", lambda _: heavy.wordnet(unit=False), 10),
    slow("fashion_mnist", lambda _: real_data.fashion_mnist(), 12),
    small(100, 5),
    Workload("small_breast_cancer", lambda _: real_data.breast_cancer(), None, "Small", ALL),
    small(3000, 20),
    small(30_000, 50, 3.1),
    *(
        Workload(name, make, 2, "Lasso paths", NOT_QUICK, peer_seconds=30)
        for name, make in {
            "path_tall": lambda rows: lasso_path(rows(100_000), 100, support=0.1, span=1000),
            "path_wide": lambda rows: lasso_path(500, rows(5000), support=0.004, span=20),
        }.items()
    ),
    Workload("summary", inference, 16, "Fit and summary", NOT_QUICK, peer_seconds=30),
]
