"""Options, profiles and fixtures of the suite."""

import json
import os
from functools import lru_cache
from importlib import metadata

import pytest
from threadpoolctl import threadpool_limits

import fastlogreg
from bench import aims, peers, tables, workloads
from bench.arena import SEARCHES, Arena
from bench.recorder import Recorder

SAVED_RUN = pytest.StashKey[dict]()
skipped = {}


def pytest_addoption(parser):
    add = parser.getgroup("fastlogreg benchmarks").addoption
    add("--profile", default="quick", choices=list(workloads.SHRINKAGE))
    add("--peers", help="comma-separated; by default all in the full profile")
    explanation = "the workloads whose fastest peer is searched for, and not taken from winners.py"
    add("--search", default="light", choices=SEARCHES, help=explanation)
    add("--rounds", type=int, default=1, help="time even slow contenders this many times")
    add("--data", help="fit only this .parquet, .csv, .tsv, .npz or svmlight file")
    example = '{"decimal": ",", "na_values": ["?"]}'
    add("--read-options", type=json.loads, help=f"for the reader of --data, such as {example}")
    add("--target", default="target", help="the label column of --data")
    add("--seed", type=int, default=0, help="which cases the sweep draws")
    add("--cases", type=int, default=48, help="how many cases the sweep draws")
    add("--min-size", type=float, default=0, help="least rows x columns x classes in the sweep")
    add("--max-size", type=float, default=1e7, help="most rows x columns x classes in the sweep")


def pytest_configure(config):
    config.addinivalue_line("markers", "profiles(*names): where a benchmark runs; default: full")
    config.addinivalue_line("filterwarnings", "ignore:Benchmark fixture was not used")
    if unknown := set(chosen_peers(config)) - set(peers.PEERS):
        raise pytest.UsageError(f"unknown peers {sorted(unknown)}; choose from {peers.PEERS}")


def chosen_peers(config):
    if config.option.peers:
        return tuple(config.option.peers.split(","))
    everyone = config.option.profile == "full" or config.option.data
    if everyone:
        return tuple(peers.PEERS)
    # statsmodels stands in for `summary`, which scikit-learn lacks.
    return (
        ("scikit-learn", "statsmodels") if config.option.profile == "sweep" else ("scikit-learn",)
    )


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        marker = item.get_closest_marker("profiles")
        profile = "own data" if config.option.data else config.option.profile
        return profile in (marker.args if marker else ("full",))

    items[:] = filter(is_wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped:
        skipped[item.nodeid] = str(call.excinfo.value)
    return report


@pytest.fixture(autouse=True)
def restore_threads():
    """A peer may leave OpenMP at one thread, which would slow later contenders."""
    with threadpool_limits(None):
        yield


@pytest.fixture(scope="session")
def profile(request):
    return request.config.option.profile


@pytest.fixture
def rows(profile):
    """Scales a full-profile row count to the running profile."""
    return lambda n_rows: workloads.scaled_rows(profile, n_rows)


@pytest.fixture(scope="module")
def arena_of(request, profile):
    """Gives a workload's data, scorer and calibrated peers."""
    config = request.config

    @lru_cache(maxsize=1)
    def arena(workload):
        return Arena(workload, profile, config.cache, chosen_peers(config), config.option.search)

    yield arena
    arena.cache_clear()


@pytest.fixture
def record(request, benchmark):
    """Times a contender. Its table is headed by the test module's SECTION."""
    section = getattr(request.module, "SECTION", request.path.stem)
    return Recorder(benchmark, section, request.config.option.rounds)


def pytest_benchmark_update_machine_info(machine_info):
    ours = ["numba", "numpy", "scipy"]
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = {"fastlogreg": fastlogreg.__version__} | {name: installed.get(name) for name in ours}
    versions |= {name: peers.version(name) for name in peers.PEERS}
    machine_info["versions"] = {name: version for name, version in versions.items() if version}
    machine_info["settings"] = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("OPENBLAS_", "OMP_", "NUMBA_CPU_NAME", "NUMBA_NUM_THREADS"))
    }


def pytest_benchmark_update_json(config, output_json):
    machine = output_json["machine_info"]
    for benchmark in output_json["benchmarks"]:
        benchmark["extra_info"] |= {
            "versions": machine["versions"],
            "hardware": tables.hardware(machine),
        }
    output_json |= {"profile": config.option.profile, "skipped": skipped}
    config.stash[SAVED_RUN] = output_json


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if run := config.stash.get(SAVED_RUN, None):
        terminalreporter.section("speed-ups, worst first")
        rows = tables.records(run)
        ratios = sorted(tables.speed_ups(rows), key=lambda row: row["speed_up"])
        terminalreporter.line(f"{tables.table(ratios)}\n\n{tables.headline(ratios)}")
        if run["profile"] in ("full", "sweep"):  # the aims are set for these sizes
            terminalreporter.section("aims that were missed")
            terminalreporter.line(tables.table(aims.misses(rows)))
