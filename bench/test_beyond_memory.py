"""Fits on a stream that exceeds memory, on Parquet files, and on a local Dask cluster."""

import time
from contextlib import suppress

import numpy as np
import pytest
from scipy.special import expit

from bench import ours
from bench.contests import US, no_warnings, require
from bench.problem import Problem, Solution
from bench.recorder import OURS
from bench.scoring import PROMISED_GAP, Scorer
from bench.synthetic import correlated_columns
from bench.workloads import TALL

SECTION = "Beyond memory"
pytestmark = pytest.mark.profiles("full", "tiny")

MAX_READS = 4
MAX_EXTRA_MB = 1500
PEER_SECONDS = 12  # a dask-ml solver is given up once a trial has taken this long
# Its tolerances do not map to a gap, so it gets the fewest iterations that suffice.
PEER_ITERATIONS = {"newton": (1, 2, 3, 4, 6), "lbfgs": (8, 11, 15, 20, 30), "admm": (2, 6, 20)}


class Generated:
    """Batches of 28 float32 columns, copied in turn from a pool, each with labels drawn anew.

    Drawing all of X would take far longer than fitting it. The pool also gives an exact check: the
    stream's objective is that of the pool's rows, weighted by how often each had either label.
    """

    def __init__(self, n_rows, batch_rows):
        rng = np.random.default_rng(0)
        self.n_batches, self.n_reads = n_rows // batch_rows, 0
        self.pool = correlated_columns(rng, 4 * batch_rows, 28, 0.5).reshape(4, batch_rows, 28)
        margins = self.pool @ rng.standard_normal(28, np.float32)
        self.chances = expit(2 * margins / margins.std())

    def labels(self, index):
        chances = self.chances[index % 4]
        return np.random.default_rng(index).random(len(chances), np.float32) < chances

    def __iter__(self):
        self.n_reads += 1
        for index in range(self.n_batches):
            yield self.pool[index % 4].copy(), self.labels(index)

    def gap(self, model, cache):
        counts = np.zeros((2, *self.chances.shape))
        for index in range(self.n_batches):
            counts[:, index % 4] += [~(labels := self.labels(index)), labels]
        X = self.pool.reshape(-1, 28)
        problem = Problem(
            np.vstack([X, X]), np.repeat([0, 1], len(X)), sample_weight=counts.ravel()
        )
        return Scorer(problem, cache).gap(Solution.of(model, 1.0))


def time_batches(record, workload, batches, n_rows):
    ours.estimator(OURS).fit_batches([next(iter(batches))] * 4)  # compiles
    return record.time(
        lambda: ours.estimator(OURS).fit_batches(batches), workload, OURS, rows=n_rows, once=True
    )


def fastest_of_three(read):
    def seconds():
        start = time.perf_counter()
        for _ in read():
            pass
        return time.perf_counter() - start

    return min(seconds() for _ in range(3))


@pytest.mark.parametrize("contender", [US])
@pytest.mark.parametrize("millions", [10, 30, 100])
def test_stream(record, request, rows, millions, contender):
    n_rows = rows(millions * 1_000_000)
    batches = Generated(n_rows, rows(250_000))
    model = time_batches(record, f"stream, {n_rows:,} x 28", batches, n_rows)
    reads = (batches.n_reads - 1) / request.config.option.rounds
    gap = batches.gap(model, request.config.cache)
    record.note(reads=reads, gap=gap)
    assert gap <= PROMISED_GAP and reads <= MAX_READS
    assert record.benchmark.extra_info.get("extra_MB", 0) <= MAX_EXTRA_MB


@pytest.mark.parametrize("contender", [US])
def test_parquet(record, request, rows, tmp_path, contender):
    """The files have pyarrow's default settings, and are in the page cache."""
    import pyarrow as pa
    from pyarrow import dataset, parquet

    from fastlogreg import parquet_batches

    n_rows, names = rows(20_000_000), [*(f"x{j}" for j in range(28)), "target"]
    batches = Generated(n_rows, rows(250_000))
    tables = (pa.table([*X.T.copy(), y.astype(np.int64)], names) for X, y in batches)
    paths = [tmp_path / f"{index:02}.parquet" for index in range(batches.n_batches // 4)]
    try:
        for path in paths:
            parquet.write_table(pa.concat_tables([next(tables) for _ in range(4)]), path)
        model = time_batches(record, f"Parquet, {n_rows:,} x 28", parquet_batches(tmp_path), n_rows)
        readers = {
            "iter_batches": lambda: (
                b for p in paths for b in parquet.ParquetFile(p).iter_batches()
            ),
            "dataset": lambda: dataset.dataset(tmp_path).to_batches(),
        }
        bare_seconds = min(map(fastest_of_three, readers.values()))
    finally:
        for path in paths:  # pytest would keep these gigabytes
            path.unlink(missing_ok=True)
    gap = batches.gap(model, request.config.cache)
    record.note(gap=gap, bare_reads=record.seconds / bare_seconds, limits={"bare_reads": 5})
    assert gap <= PROMISED_GAP


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it serves HTTP regardless
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def collections(client, arena_of):
    """The tall workload in 10 partitions, in the workers' memory."""
    import dask.array as da

    def scattered(array):
        chunks = np.array_split(array, 10)
        futures = [client.scatter(c, workers=[i % 2]) for i, c in enumerate(chunks)]
        pairs = zip(futures, chunks, strict=True)
        return da.concatenate([da.from_delayed(f, c.shape, c.dtype) for f, c in pairs]).persist()

    problem = arena_of(TALL).problem
    return scattered(problem.X), scattered(problem.y)


def traffic(client, fit):
    """The graphs that `fit` runs, and the bytes that workers send to each other or the client."""
    import dask

    def of_worker(dask_worker):
        return sum(transfer["compressed"] for transfer in dask_worker.transfer_outgoing_log)

    def sent():
        return sum(client.run(of_worker).values())

    def scheduler(*arguments, **options):
        rounds.append(None)
        return client.get(*arguments, **options)

    rounds, before = [], sent()
    with dask.config.set(scheduler=scheduler):
        fit()
    return {"rounds": len(rounds), "MB_sent": (sent() - before) / 1e6}


def dask_ml_fit(X, y, solver, max_iter):
    from dask_ml.linear_model import LogisticRegression

    with no_warnings():
        model = LogisticRegression(solver=solver, max_iter=max_iter, tol=1e-12).fit(X, y)
    return Solution.of(model, 1.0)


def best_dask_ml_setting(X, y, scorer):
    best, limit = None, PEER_SECONDS
    for solver, ladder in PEER_ITERATIONS.items():
        for max_iter in ladder:
            start, solution = time.perf_counter(), None
            with suppress(TypeError):  # a solver that the installed SciPy has broken
                solution = dask_ml_fit(X, y, solver, max_iter)
            seconds = time.perf_counter() - start
            exact = solution is not None and scorer.gap(solution) <= PROMISED_GAP
            if exact and (best is None or seconds < limit):
                best, limit = (solver, max_iter), seconds
            if exact or solution is None or seconds > limit:
                break
    return best


@pytest.mark.parametrize("contender", [US, "dask-ml"])
def test_dask(record, profile, arena_of, client, collections, contender):
    arena, workload = arena_of(TALL), "tall on 2 Dask workers"
    if contender == OURS:

        def fit():
            return Solution.of(ours.estimator(OURS).fit(*collections), 1.0)

        solution = record.time(fit, workload, OURS, target=12)
        record.note(**traffic(client, fit))
    else:
        require(contender)
        if profile != "full":
            pytest.skip("dask-ml penalises differently, which only many rows hide")
        setting = best_dask_ml_setting(*collections, arena.scorer)
        if setting is None:
            pytest.skip(f"no solver reached the gap in trials of {PEER_SECONDS} s")
        record.note(setting=f"{setting[0]}, {setting[1]} iterations")
        solution = record.time(
            lambda: dask_ml_fit(*collections, *setting), workload, contender, once=True
        )
    record.note(gap=(gap := arena.scorer.gap(solution)))
    assert gap <= PROMISED_GAP
