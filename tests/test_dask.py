"""Fits and lazy predictions on Dask collections, in threads and on a cluster of processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from scipy import sparse
from statsmodels.api import Logit

from fastlogreg import LogisticRegression
from fastlogreg.estimators.cv import LogisticRegressionCV
from fastlogreg.estimators.path import logistic_regression_path
from fastlogreg.remote import reservoir
from fastlogreg.remote.partitions import Partitions
from tests.reference import gap, make_data
from tests.test_batches import make_table

X, y = make_data(4000, raw=True)
WEIGHTS = np.arange(len(y)) % 3


def frame_of(values, npartitions):
    table = pd.DataFrame(values) if values.ndim == 2 else pd.Series(values)
    return dd.from_pandas(table, npartitions=npartitions)


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("a graph was computed")


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (da.from_array(X, (300, 3)), da.from_array(y, 700)),
        (da.from_array(X, ((0, 1000, 0, 3000), 7)), y),
        (da.from_array(X, -1), list(y)),
        (da.from_array(X, (1000, 7)).map_blocks(sparse.csr_array), frame_of(y, 3)),
        (da.from_array(X, ((500, 3500), 7)), frame_of(y, 2)),
        (frame_of(X, 5), frame_of(y, 5)),
        (frame_of(X, 5), frame_of(y, 3)),
        (frame_of(X, 2), da.from_array(y, ((500, 3500),))),
        (frame_of(X, 5).values, frame_of(y, 5).values),
        (frame_of(X, 5), pd.Series(y)),
    ],
)
def test_any_partitioning(rows, labels):
    assert gap(LogisticRegression().fit(rows, labels, WEIGHTS), X, y, WEIGHTS) < 1e-6


def test_sampled_softmax_lasso_with_offsets_sorted_by_label(monkeypatch):
    monkeypatch.setattr(reservoir, "MAX_BYTES", 60_000)
    X, y = make_data(4000, n_classes=3)
    X, y = X[np.argsort(y)], np.sort(y)
    offset = np.random.default_rng(0).normal(size=(4000, 3))
    model = LogisticRegression(l1_ratio=1.0, C=0.02)
    model.fit(da.from_array(X, (200, 7)), y, offset=da.from_array(offset, 999))
    assert gap(model, X, y, offset=offset) < 1e-6
    lazy = model.predict_proba(da.from_array(X, (200, 7)), offset=offset)
    np.testing.assert_allclose(lazy.compute(), model.predict_proba(X, offset=offset), rtol=1e-12)


def test_filtered_parquet_frame_with_text(tmp_path):
    frame, y, X = make_table()
    dd.from_pandas(frame.assign(y=y), npartitions=12).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    table, kept = table[table["city"] != "10"], (frame["city"] != "10").to_numpy()
    model = LogisticRegression().fit(table[list(frame)], table["y"])
    assert model.categories_[0] == ["a", "b", "c", "rare"]
    assert gap(model, X[kept, 1:], y[kept]) < 1e-6
    np.testing.assert_array_equal(model.predict(table[list(frame)]), model.predict(frame[kept]))
    assert model.score(table[list(frame)], table["y"]) == model.score(frame[kept], y[kept])


@pytest.mark.parametrize("columns", [["x", "n", "y"], ["y", "kind", "n", "x"]])
def test_the_manuals_way_to_persist_some_columns(tmp_path, columns):
    frame, y, X = make_table()
    dd.from_pandas(frame.assign(y=y), npartitions=6).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path, columns=columns).reset_index(drop=True).persist()
    assert gap(LogisticRegression().fit(table[["x", "n"]], table["y"]), X[:, [5, 8]], y) < 1e-6


def test_each_read_is_one_graph_and_the_scheduler_changes_nothing():
    graphs = []

    def scheduler(graph, keys, **options):
        graphs.append(graph)
        return dask.get(graph, keys)

    rows = da.from_array(X, (150, 7))
    with dask.config.set(scheduler=scheduler):
        serial = LogisticRegression().fit(rows, y)
    assert len(graphs) <= 4
    np.testing.assert_array_equal(serial.coef_, LogisticRegression().fit(rows, y).coef_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "predict_log_proba", "decision_function"]
)
def test_predictions_are_lazy_and_outlive_a_new_fit(method, dtype):
    rows = X.astype(dtype)
    model = LogisticRegression().fit(rows, y)
    expected = getattr(model, method)(rows)
    with dask.config.set(scheduler=refuse_to_compute):
        from_array = getattr(model, method)(da.from_array(rows, ((0, 1500, 2500), 4)))
        from_frame = getattr(model, method)(frame_of(rows, 3))
    model.fit(rows, 1 - y)
    assert from_array.shape == expected.shape
    for lazy in from_array, from_frame:
        assert lazy.dtype == lazy.compute().dtype == expected.dtype
        np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_summary(cov_type):
    frame, y, X = make_table()
    frame = frame.replace("10", "A")
    rows = dd.from_pandas(frame, npartitions=5)
    summary = LogisticRegression(C=np.inf).fit(rows, y).summary(rows, y, cov_type=cov_type)
    design = np.column_stack([np.ones(len(y)), np.delete(X, [0, 6], axis=1)])
    peer = Logit(y == "yes", design).fit(disp=False, cov_type=cov_type.replace("1", "0"))
    factor = np.sqrt(len(y) / peer.df_resid) if cov_type == "HC1" else 1
    np.testing.assert_allclose(summary.std_err.ravel(), factor * peer.bse, rtol=1e-4)


def test_firth():
    model = LogisticRegression(C=np.inf, firth=True).fit(da.from_array(X[:60], (25, 7)), y[:60])
    design = np.column_stack([np.ones(60), X[:60] / X.std(axis=0)])
    p = model.predict_proba(X[:60])[:, 1]
    leverage = (np.linalg.qr(design * np.sqrt(p * (1 - p))[:, None])[0] ** 2).sum(axis=1)
    assert abs(design.T @ (y[:60] - p + leverage * (0.5 - p))).max() < 1e-2


def test_refusals_need_no_read():
    rows, fitted = da.from_array(X, (1000, 7)), LogisticRegression().fit(X, y)
    with dask.config.set(scheduler=refuse_to_compute):
        for call, message in [
            (lambda: LogisticRegression(solver="sgd").fit(rows, y), "partial_fit"),
            (lambda: logistic_regression_path(rows, y), "memory"),
            (lambda: LogisticRegressionCV().fit(rows, y), "memory"),
            (lambda: LogisticRegression().fit(rows, None), "y is None"),
            (lambda: LogisticRegression().fit(rows, y[1:]), "4000 rows and y has 3999"),
            (lambda: LogisticRegression().fit(rows[:, 0], y), "two dimensions"),
            (lambda: fitted.predict(rows[:, 1:]), "6 features"),
            (lambda: fitted.predict(frame_of(y, 2)), "two dimensions"),
        ]:
            with pytest.raises((ValueError, TypeError), match=message):
                call()


def test_bad_partition_is_named():
    rows = da.from_array(np.where(X[2003, 1] == X, np.nan, X), (1000, 7))
    with pytest.raises(ValueError, match=r"partition 2: .*NaN at row 3, column 1"):
        LogisticRegression().fit(rows, y)


def test_text_that_is_missing_in_whole_partitions():
    frame, y, X = make_table()
    frame["city"] = frame["city"].where(frame["city"] != "10")
    model = LogisticRegression().fit(dd.from_pandas(frame, npartitions=10), y)
    assert model.categories_[0] == ["a", "b", "c", "rare", None]
    assert gap(model, X[:, [1, 2, 3, 4, 0, 5, 6, 7, 8]], y) < 1e-6


def test_text_that_spells_numbers_in_whole_partitions_needs_naming():
    frame, y, _ = make_table()
    with pytest.raises(ValueError, match=r"partition [78]: Column 'city'.*categorical_features"):
        LogisticRegression().fit(dd.from_pandas(frame, npartitions=10), y)


def test_graph_that_gives_new_values_each_time():
    rng = np.random.default_rng(0)
    rows = da.from_array(X, -1).map_blocks(lambda a: a + rng.random(a.shape), dtype=float)
    with pytest.raises(ValueError, match="partition 0: The data changed"):
        LogisticRegression().fit(rows, y)


def test_a_worker_that_dies_in_mid_fit_changes_nothing(monkeypatch, tmp_path):
    frame, y, X = make_table()
    fuse = tmp_path / "fuse"

    def die_once_if_lit(partition):
        """Runs in a worker of this test's own cluster, in the middle of a pass."""
        try:
            fuse.unlink()
        except FileNotFoundError:
            return partition
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # it serves HTTP regardless
    settings = {"n_threads": 1, "categorical_features": ["city"]}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        table = dd.from_pandas(frame.assign(y=y), npartitions=10).persist()
        wait(table)
        rows = table[list(frame)].map_partitions(die_once_if_lit, meta=table[list(frame)]._meta)
        undisturbed = LogisticRegression(**settings).fit(rows, table["y"])
        pids, fold, folds = set(client.run(os.getpid).values()), Partitions.fold, []

        def light_the_fuse(*arguments):
            folds.append(len(folds) or fuse.touch())
            return fold(*arguments)

        monkeypatch.setattr(Partitions, "fold", light_the_fuse)
        model = LogisticRegression(**settings).fit(rows, table["y"])
        assert len(pids - set(client.run(os.getpid).values())) == 1
        predicted = model.predict(rows).compute()
        unpenalised = LogisticRegression(C=np.inf, **settings).fit(rows, table["y"])
        summary = unpenalised.summary(rows, table["y"], cov_type="HC0")
    np.testing.assert_array_equal(model.coef_, undisturbed.coef_)
    assert gap(model, X, y) < 1e-6
    np.testing.assert_array_equal(predicted, model.predict(frame))
    local = unpenalised.summary(frame, y, cov_type="HC0")
    np.testing.assert_allclose(summary.std_err, local.std_err, rtol=1e-6)
