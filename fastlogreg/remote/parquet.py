"""Parquet files as batches."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

BATCH_VALUES = 8_000_000  # a larger row group is read in pieces of about this size
READ_AHEAD = 5  # batches: enough to cover the pause in which the next row group is fetched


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
    # Parquet stores text as codes, and expanding those would cost more than the fit.
    text = [
        f.name for f in found.schema if types.is_string(f.type) or types.is_large_string(f.type)
    ]
    coded = dataset.ParquetFileFormat(read_options={"dictionary_columns": text})
    special = [target] if weight is None else [target, weight]
    files = dataset.dataset(path, format=coded, partitioning="hive")
    return ParquetBatches(files, _features(found.schema, special, columns), special, text)


def _features(schema: Any, special: list[str], columns: Any) -> list[str]:
    if columns is None:
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        columns = [name for name in schema.names if name not in special + index]
    features = [columns] if isinstance(columns, str) else list(columns)
    if absent := [name for name in special + features if name not in schema.names]:
        raise ValueError(f"The files have no column {absent[0]!r}. They have {schema.names}.")
    if not features or len({special[0], *features}) <= len(features):
        raise ValueError(
            f"columns must name some features, each once, and not the target. Got {features}."
        )
    return features


class ParquetBatches:
    def __init__(
        self, files: Any, features: list[str], special: list[str], text: list[str]
    ) -> None:
        """`special` names the labels and any weights, and `text` the columns read as codes."""
        self._files, self._features, self._special, self._text = files, features, special, text

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """The next batches are read while the caller works on this one."""
        batches = self._read()
        with ThreadPoolExecutor(1) as reader:
            ahead = deque(reader.submit(next, batches, None) for _ in range(READ_AHEAD))
            while (batch := ahead.popleft().result()) is not None:
                ahead.append(reader.submit(next, batches, None))
                yield batch

    def _read(self) -> Iterator[tuple[Any, ...]]:
        """One piece at a time, since Arrow's own reading ahead has no bound."""
        from pyarrow import dataset, table

        names = list(dict.fromkeys(self._features + self._special))
        options = {
            "batch_size": max(BATCH_VALUES // len(names), 1),
            "batch_readahead": 0,
            "fragment_scan_options": dataset.ParquetFragmentScanOptions(pre_buffer=False),
        }
        for file in self._files.get_fragments():
            for piece in file.to_batches(self._files.schema, names, **options):
                X = {n: _sorted(piece[n]) if n in self._text else piece[n] for n in self._features}
                yield table(X), *(_values(piece[name]) for name in self._special)


def _sorted(column: Any) -> Any:
    """Parquet numbers text as it meets it, and a dictionary's order would be that of the levels."""
    from pyarrow import DictionaryArray, compute

    if not isinstance(column, DictionaryArray):  # it comes from the folders' names
        return column
    order = compute.sort_indices(column.dictionary)
    codes = compute.sort_indices(order).cast("int32").take(column.indices)
    return DictionaryArray.from_arrays(codes, column.dictionary.take(order))


def _values(column: Any) -> np.ndarray:
    """Coded text becomes references to a few strings, which are quick to match."""
    return column.to_numpy(zero_copy_only=False)
