"""Counts of each class in each row, which stand in the place of labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..devices import on_host
from .frames import open_table

STORED = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)  # these are not copied
LINE = 1024  # values that are added at once, since NumPy would take short rows one by one


@dataclass(frozen=True)
class Counts:
    """Marks a table as counts, on its way through everything that takes `y`."""

    table: Any
    classes: Any = None  # of its columns

    def __len__(self) -> int:
        return self.table.shape[0] if hasattr(self.table, "shape") else len(self.table)

    def column_classes(self) -> list[Any] | None:
        """Those that were given, or else a frame's column names."""
        if self.classes is not None:
            return list(self.classes)
        table, reader = open_table(self.table)
        if reader:
            return reader.labels(table)
        return list(table.columns) if hasattr(table, "columns") else None  # as Dask's frames have

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sorted classes, the counts with a column for each, and the columns' sums."""
        values = _matrix(open_table(on_host(self.table))[0])
        classes, order = _sorted_classes(self.column_classes(), values.shape[1])
        totals = _column_sums(values)
        if not (values.min(initial=0) >= 0 and np.isfinite(totals).all()):
            _locate_bad_count(values)
        if (order != np.arange(len(order))).any():
            values, totals = values[:, order], totals[order]
        return classes, values, totals


def labels_or_counts(y: Any, counts: Any, classes: Any, fitted: Any = None) -> Any:
    """For functions that take either. Columns without names are those of the `fitted` classes."""
    if counts is None and classes is not None:
        raise ValueError("classes= names the columns of counts=, which was not given.")
    if counts is not None and y is not None:
        raise ValueError("Pass either y or counts, not both.")
    if counts is None:
        return y
    named = Counts(counts, classes).column_classes()
    return Counts(counts, fitted if named is None else named)


def has_columns(y: Any) -> bool:
    """Whether y has two columns or more, and so cannot be labels."""
    if isinstance(y, list | tuple):
        return bool(y) and np.ndim(y[0]) == 1 and len(y[0]) > 1
    shape: Any = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def refuse_columns(y: Any) -> None:
    if has_columns(y):  # scikit-learn's checks look for the first words
        raise ValueError(
            "y should be a 1d array, but it has several columns. For counts or probabilities of "
            "each class, use fit_counts. For 0s and 1s that give a row several labels, wrap the "
            "estimator in OneVsRestClassifier."
        )


def strata(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """For each row, the class of whose total it has the largest part, which favours rare ones."""
    return (counts / np.where(totals > 0, totals, 1)).argmax(axis=1)


def _matrix(table: Any) -> np.ndarray:
    if isinstance(table, np.ma.MaskedArray):
        table = np.where(table.mask, np.nan, table.data)
    values = table.toarray() if sparse.issparse(table) else np.asarray(table)
    if values.ndim != 2 or values.shape[1] < 2:
        raise ValueError(
            f"counts needs a column for each of two classes or more, but has shape {values.shape}. "
            "For shares p of one class, pass np.column_stack([1 - p, p]); for successes in n "
            "trials, np.column_stack([n - successes, successes])."
        )
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in counts.")
    try:
        values = values if values.dtype in STORED else values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"counts must hold only numbers, with none missing: {error}") from None
    return np.require(values, requirements=["A"] if values.flags.forc else ["A", "C"])


def _sorted_classes(given: Any, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """With the column of each."""
    names = np.arange(n_columns) if given is None else np.asarray(given)
    if names.shape != (n_columns,):
        raise ValueError(f"classes has shape {names.shape}, but counts has {n_columns} columns.")
    classes, order = np.unique(names, return_index=True)
    if len(classes) < n_columns:
        raise ValueError(f"Each column of counts needs a class of its own. Got {names.tolist()}.")
    return classes, order


@np.errstate(all="ignore")
def _column_sums(values: np.ndarray) -> np.ndarray:
    if not values.flags.c_contiguous:
        return values.sum(axis=0, dtype=np.float64)
    width, height = values.shape[1], max(LINE // values.shape[1], 1)
    end = len(values) // height * height
    lines = values[:end].reshape(-1, height * width).sum(axis=0, dtype=np.float64)
    return np.vstack([lines.reshape(height, width), values[end:]]).sum(axis=0)


def _locate_bad_count(values: np.ndarray) -> None:
    if not (fine := (values >= 0) & (values < np.inf)).all():
        row, column = np.argwhere(~fine)[0]
        raise ValueError(
            f"counts must be finite and not negative, but has {values[row, column]} at row {row}, "
            f"column {column}."
        )
