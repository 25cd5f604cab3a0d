"""Parquet files that differ give the fit of the joined table, or an error with file and column."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from fastlogreg import LogisticRegression, parquet_batches
from fastlogreg.remote import parquet

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N = 120
rng = np.random.default_rng(0)
X, CODES = rng.normal(size=N), rng.integers(3, size=N)
Y = rng.logistic(size=N) < X + CODES - 1
WORDS = np.array(["b c", "a/b", "d"])[CODES].tolist()


def write(folder, *columns, name="it"):
    """A file for each version of one column. None leaves it out."""
    for place, column in enumerate(columns):
        table = {"x": X, "target": Y, name: column}
        table = pa.table({name: values for name, values in table.items() if values is not None})
        pq.write_table(table, folder / f"{place}.parquet")


def assert_fits(batches, frame, y):
    model, expected = LogisticRegression(tol=1e-7), LogisticRegression(tol=1e-7).fit(frame, y)
    model.fit_batches(batches)
    assert model.coef_names_.tolist() == expected.coef_names_.tolist()
    assert repr(model.classes_.tolist()) == repr(expected.classes_.tolist())
    assert_allclose(model.coef_, expected.coef_, 1e-4, 1e-9)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    "columns",
    [
        (pa.array(CODES), pa.array(CODES + 0.5)),
        (pa.array(CODES, pa.int8()), pa.array(CODES * 300, pa.int16())),
        (pa.array(CODES, pa.uint8()), pa.array(-CODES, pa.int8())),
        (pa.array(CODES, pa.float32()), pa.array(1e6 + CODES / 100)),
        (pa.array(CODES * (2**53 + 1)), pa.array(CODES * 1e15)),
        (pa.nulls(N), pa.array(WORDS)),
        (None, pa.array(WORDS)),
        (pa.array(WORDS), pa.array(WORDS[::-1], pa.large_string())),
        (pa.array(WORDS), pa.array(pd.Categorical(WORDS))),
        pytest.param(
            (pa.array(WORDS), pa.array(WORDS, pa.string_view())),
            marks=pytest.mark.skipif(pa.cpp_version_info.major < 21, reason="cannot write views"),
        ),
    ],
)
def test_types_are_joined(tmp_path, columns, step):
    write(tmp_path, *columns[::step])
    values = [value for c in columns for value in ([None] * N if c is None else c.to_pylist())]
    frame = pd.DataFrame({"x": np.tile(X, 2), "it": values})
    assert_fits(parquet_batches(tmp_path), frame, np.tile(Y, 2))


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("it", (CODES, WORDS), r"'it' holds .*string in .*1\.parquet, but int64"),
        ("it", (None, CODES), r"'it' is absent or empty in .*0\.parquet"),
        ("it", (pa.nulls(N), CODES), r"'it' is absent or empty in .*0\.parquet"),
        ("target", (WORDS, None), r"'target' is absent or empty in .*1\.parquet"),
        ("it", (X, X * np.nan), r"1\.parquet, batch 1: .*NaN at row 0, column 'it'"),
        ("it", (CODES, np.full(N, 2**63, np.uint64)), r"column 'it' of .*1\.parquet"),
    ],
)
def test_what_cannot_be_joined_is_named(tmp_path, name, columns, message):
    write(tmp_path, *columns, name=name)
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit_batches(parquet_batches(tmp_path))


def test_unused_columns_empty_files_and_indexes_do_not_count(tmp_path):
    write(tmp_path, CODES, WORDS)
    frame = pd.DataFrame({"x": np.tile(X, 2)})
    assert_fits(parquet_batches(tmp_path, columns=["x"]), frame, np.tile(Y, 2))
    table = pd.DataFrame({"x": X, "target": Y})
    table.to_parquet(tmp_path / "0.parquet")
    table.set_axis(CODES)[["target", "x"]].to_parquet(tmp_path / "1.parquet")
    table[:0].astype(str).to_parquet(tmp_path / "2.parquet")
    assert_fits(parquet_batches(tmp_path), frame, np.tile(Y, 2))


WRITERS = {
    "pandas": lambda table, folder, key: table.to_parquet(folder, partition_cols=[key]),
    "polars": lambda table, folder, key: pl.from_pandas(table).write_parquet(
        folder, partition_by=key
    ),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("it", WORDS),
        ("it", [None, *WORDS[1:]]),
        ("it", CODES),
        ("it", CODES / 2),
        ("it", CODES > 0),
        ("target", Y),
        ("target", Y * 1),
        ("target", Y * 1.0),
        ("target", WORDS),
    ],
)
def test_partitioned_folders(tmp_path, writer, key, values):
    table, folder = pd.DataFrame({"x": X, "target": Y, key: values}), tmp_path / "run=1" / "data"
    writer(table, folder, key)
    y = table.pop("target")
    # pandas names the folder of 1.0 with a plain 1.
    y = y.astype(int) if y.dtype == float and writer is WRITERS["pandas"] else y
    assert_fits(parquet_batches(folder), table, y)


def test_embeddings_count_towards_the_size_of_a_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_VALUES", 200)
    values = rng.normal(size=(N, 3))
    write(tmp_path, pa.FixedSizeListArray.from_arrays(values.ravel(), 3))
    frame = pd.DataFrame(np.column_stack([X, values]), columns=["x", "it[0]", "it[1]", "it[2]"])
    assert_fits(parquet_batches(tmp_path), frame, Y)
    assert max(len(y) for _, y in parquet_batches(tmp_path)) == 40
