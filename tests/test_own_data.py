"""The benchmarks read a user's table as the package does."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bench.real_data import data_of
from fastlogreg import LogisticRegression

TABLE = pd.DataFrame(
    {
        "kind": ["a", "b", np.nan] * 10,
        "x": np.arange(30) / 4,
        "target": ["no", "yes"] * 15,
    }
)


def read(path, **options):
    return data_of(SimpleNamespace(data=str(path), target="target", read_options=options))


@pytest.mark.parametrize(
    ("name", "separator", "options"),
    [
        ("a.csv", ",", {}),
        ("A.CSV", ",", {}),
        ("a.tsv", "\t", {}),
        ("a.csv.gz", ";", {}),
        ("a.csv", ";", {"decimal": ","}),
    ],
)
def test_text_tables(tmp_path, name, separator, options):
    TABLE.to_csv(tmp_path / name, sep=separator, index=False, **options)
    problem = read(tmp_path / name, **options)
    pd.testing.assert_frame_equal(problem.frame, TABLE[["kind", "x"]])
    assert problem.y.tolist() == [0, 1] * 15
    expected = np.column_stack([np.tile(np.eye(3), (10, 1)), TABLE["x"]])
    assert_allclose(problem.X.toarray(), expected)
    models = (LogisticRegression(tol=1e-7).fit(X, problem.y) for X in (problem.X, problem.frame))
    assert_allclose(*(model.coef_ for model in models), atol=1e-5)


def test_a_parquet_folder_of_numbers(tmp_path):
    TABLE[["x", "target"]].to_parquet(tmp_path, partition_cols=["target"])
    assert sorted(read(tmp_path).X[:, 0]) == TABLE["x"].tolist()


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("x", "#DIV/0!", "'x'.*'#DIV/0!' at row 4"), ("target", "", "row 4 is missing")],
)
def test_a_bad_value_ends_the_run(tmp_path, column, value, message):
    table = TABLE.astype(object)
    table.loc[4, column] = value
    table.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(pytest.exit.Exception, match=message):
        read(tmp_path / "a.csv")


def test_spaces_after_the_separator(tmp_path):
    (tmp_path / "a.csv").write_text("x, target\n1, no\n2, yes\n")
    assert read(tmp_path / "a.csv").y.tolist() == [0, 1]


def test_an_empty_file_ends_the_run(tmp_path):
    (tmp_path / "a.csv").touch()
    with pytest.raises(pytest.exit.Exception, match="Cannot use"):
        read(tmp_path / "a.csv")
