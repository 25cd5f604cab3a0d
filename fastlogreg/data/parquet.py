"""Parquet files as batches."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

BATCH_VALUES = 8_000_000  # a larger row group is read in pieces of about this size


def parquet_batches(
    path: Any,
    target: str = "target",
    columns: Sequence[str] | None = None,
    weight: str | None = None,
) -> "ParquetBatches":
    """Batches for `fit_batches` from Parquet files, which need not fit in memory.

    Parameters
    ----------
    path : str, path or list of them
        A file, a folder or a list of files. Folders named `key=value` become columns.
    target : str, default="target"
        The column of labels.
    columns : list of str or None, default=None
        The features. None means all other columns, except an index that pandas saved.
    weight : str or None, default=None
        The column of sample weights.

    Returns
    -------
    A re-iterable of `(X, y)` or `(X, y, sample_weight)`, where X is a `pyarrow.Table`.
    """
    try:
        from pyarrow import dataset, types
    except ImportError as error:
        raise ImportError(
            "parquet_batches needs pyarrow: pip install 'fastlogreg[parquet]'"
        ) from error

    found = dataset.dataset(path, format="parquet", partitioning="hive")
    if not found.files:
        raise ValueError(f"There are no Parquet files in {os.fspath(path)!r}.")
    features = _features(found.schema, target, columns, weight)
    # Parquet stores text as codes, and expanding those would cost more than the fit.
    text = [
        f.name for f in found.schema if types.is_string(f.type) or types.is_large_string(f.type)
    ]
    coded = dataset.ParquetFileFormat(read_options={"dictionary_columns": text})
    return ParquetBatches(
        dataset.dataset(path, format=coded, partitioning="hive"), features, target, weight
    )


def _features(schema: Any, target: str, columns: Any, weight: str | None) -> list[str]:
    special = [target] if weight is None else [target, weight]
    if columns is None:
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        columns = [name for name in schema.names if name not in special + index]
    features = [columns] if isinstance(columns, str) else list(columns)
    if absent := [name for name in special + features if name not in schema.names]:
        raise ValueError(f"The files have no column {absent[0]!r}. They have {schema.names}.")
    if not features or len({target, *features}) <= len(features):
        raise ValueError(
            f"columns must name some features, each once, and not the target. Got {features}."
        )
    return features


class ParquetBatches:
    def __init__(self, dataset: Any, features: list[str], target: str, weight: str | None) -> None:
        self._dataset, self._features = dataset, features
        self._special = [target] if weight is None else [target, weight]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """The next batch is read while the caller works on this one."""
        batches = self._read()
        with ThreadPoolExecutor(1) as reader:
            ahead = reader.submit(next, batches, None)
            while (batch := ahead.result()) is not None:
                ahead = reader.submit(next, batches, None)
                yield batch

    def _read(self) -> Iterator[tuple[Any, ...]]:
        import pyarrow

        names = list(dict.fromkeys(self._features + self._special))
        for fragment in self._dataset.get_fragments():
            for piece in fragment.to_batches(
                self._dataset.schema,
                names,
                batch_size=BATCH_VALUES // len(names),
                batch_readahead=0,
                fragment_scan_options=pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=False),
            ):
                table = pyarrow.table(piece)
                yield (
                    table.select(self._features),
                    *(_values(table[name]) for name in self._special),
                )


def _values(column: Any) -> np.ndarray:
    return column.to_numpy()
