"""Real data sets, and the user's own."""

import csv
import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder, scale

from bench.problem import Problem

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
NEWS20_TRAINING_ROWS = 11_314


def data_file(name):
    folder = os.environ.get("FASTLOGREG_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"set FASTLOGREG_DATA to the folder that holds {name}")
    return Path(folder, name)


def table_problem(frame, y, dtype=np.float64):
    """The table with category dtypes, numbers first, beside its one-hot CSR matrix.

    The matrix is float64 by default, as in float32 the peers' Newton solvers break down on raw
    tables.
    """
    numbers = frame.select_dtypes(["number", "bool"])
    categories = frame.drop(columns=numbers.columns).astype(str).astype("category")
    if categories.empty:
        return Problem(np.ascontiguousarray(numbers, dtype), np.asarray(y))
    one_hot = OneHotEncoder(dtype=dtype).fit_transform(categories)
    X = sparse.hstack(
        [sparse.csr_matrix(numbers.to_numpy(dtype)), one_hot], format="csr", dtype=dtype
    )
    return Problem(X, np.asarray(y), frame=pd.concat([numbers, categories], axis=1))


def adult():
    table = pd.read_parquet(data_file("adult.parquet"))
    y = (table.pop("target") == ">50K").astype(int)
    encoded = table_problem(table, y)
    return Problem(encoded.X.toarray(), encoded.y)


def flights(*more_columns):
    table = pd.read_parquet(data_file("flights.parquet"))
    numbers = ["month", "day", "sched_dep_time", "sched_arr_time", "distance"]
    columns = [*numbers, "carrier", "origin", "dest", *more_columns]
    return table_problem(table[columns], table["target"])


def letter():
    table = pd.read_parquet(data_file("letter.parquet"))
    y, _ = pd.factorize(table.pop("target"), sort=True)
    return table_problem(table, y)


def read_news20():
    return load_svmlight_file(str(data_file("news20.svm.gz")), zero_based=False)


def news20_counts():
    counts, y = (part[:NEWS20_TRAINING_ROWS] for part in read_news20())
    return Problem(with_int32_indices(counts.astype(np.float32)), y.astype(int))


def news20():
    counts, y = read_news20()
    X = TfidfTransformer().fit_transform(counts).astype(np.float32)
    return Problem(with_int32_indices(X), y.astype(int))


def news20_lasso(label=0, C=1.0):
    data = news20()
    return Problem(data.X, (data.y == label).astype(int), C=C, l1_ratio=1.0)


def with_int32_indices(X):
    """Several peers refuse the int64 indices that the svmlight reader gives."""
    return sparse.csr_matrix((X.data, X.indices, X.indptr), X.shape)


def fashion_mnist():
    if not FASHION_MNIST.exists():
        pytest.skip("install the Debian package dataset-fashion-mnist")

    def read(name, header_bytes):
        with gzip.open(FASHION_MNIST / f"train-{name}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header_bytes)

    pixels = read("images-idx3", 16).reshape(-1, 784)
    return Problem(pixels / np.float32(255), read("labels-idx1", 8).astype(int))


def breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    return Problem(scale(X), y)


def own_data(path, target, read_options=None):
    """A Parquet or text table, an .npz file with arrays X and y, or an svmlight file."""
    suffixes = {suffix.lower() for suffix in Path(path).suffixes}
    options = read_options or {}
    if ".npz" in suffixes:
        with np.load(path, **options) as arrays:
            return Problem(arrays["X"], arrays["y"])
    if suffixes & {".csv", ".tsv"}:
        # Without a separator, pandas finds it from the first line.
        defaults = {"sep": None, "engine": "python", "skipinitialspace": True}
        table = pd.read_csv(path, **defaults | options)
    elif ".parquet" in suffixes or Path(path).is_dir():
        table = pd.read_parquet(path, **options)
    else:
        X, y = load_svmlight_file(str(path), **options)
        return Problem(with_int32_indices(X), y)
    table = table.rename(columns=str)  # those of a file without a header are numbers
    if target not in table:
        raise ValueError(f"There is no column {target!r}. Give --target one of {list(table)}.")
    labels = table.pop(target)
    return as_fastlogreg_reads(table, labels)


def as_fastlogreg_reads(table, labels):
    """The table as it is, beside the matrix for the peers. A bad table gets the fit's own error."""
    from fastlogreg import LogisticRegression
    from fastlogreg.read.categories import Lookup, as_levels

    model = LogisticRegression().fit(table, labels)
    y = model.classes_.searchsorted(np.asarray(labels))
    if not hasattr(model, "categories_"):
        return Problem(np.ascontiguousarray(table, np.float64), y, frame=table)
    parts = []
    for j, (_, column) in enumerate(table.items()):
        if levels := model.categories_.get(j):
            codes = Lookup(levels).find(as_levels(column.tolist()))
            parts.append(sparse.eye(len(levels), format="csr")[codes])
        else:
            parts.append(sparse.csr_matrix(column.to_numpy(np.float64)[:, None]))
    return Problem(with_int32_indices(sparse.hstack(parts, format="csr")), y, frame=table)


def data_of(option):
    """What --data names. A file that cannot be used ends the run, since every test needs it."""
    try:
        return own_data(option.data, option.target, option.read_options)
    except (csv.Error, OSError, TypeError, ValueError) as error:
        advice = "--read-options passes options to the file's reader."
        pytest.exit(f"Cannot use {option.data}: {error}\n{advice}", pytest.ExitCode.USAGE_ERROR)
