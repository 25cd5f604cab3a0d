"""Parquet files as batches."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from .parquet_files import File

BATCH_VALUES = 8_000_000  # a larger row group is read in pieces of about this size
READ_AHEAD = 5  # batches: enough to cover the pause in which the next row group is fetched


def parquet_batches(
    path: Any,
    target: str | Sequence[str] = "target",
    columns: Sequence[str] | None = None,
    weight: str | None = None,
) -> ParquetBatches:
    """Batches for `fit_batches` from Parquet files, which need not fit in memory.

    Parameters
    ----------
    path : str, path or list of them
        A file, a folder or a list of files. Folders named `key=value` become columns. Columns are
        matched by name, and where the files' types differ, the widest is taken.
    target : str or list of str, default="target"
        The column of labels, or a column of counts for each class.
    columns : list of str or None, default=None
        The features. None means all other columns of any file, except an index that pandas saved.
    weight : str or None, default=None
        The column of sample weights.

    Returns
    -------
    batches : re-iterable
        Of `(X, y)` or `(X, y, sample_weight)`, where X is a `pyarrow.Table`.

    Raises
    ------
    ValueError
        If a column's types cannot be joined, or a file lacks a column that is not a text feature.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> from fastlogreg import LogisticRegression, parquet_batches
    >>> sales = pd.DataFrame({"price": [1, 2, 3, 4], "shop": list("abab"), "sold": [1, 1, 0, 0]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sales.to_parquet(folder, partition_cols=["shop"])
    ...     model = LogisticRegression().fit_batches(parquet_batches(folder, target="sold"))
    >>> model.coef_names_.tolist()
    ['price', 'shop[a]', 'shop[b]']
    """
    try:
        import_module("pyarrow")
    except ImportError as error:
        raise ImportError(
            "parquet_batches needs pyarrow: pip install 'fastlogreg[parquet]'"
        ) from error
    from .parquet_files import joined_type, open_files

    files = open_files(path)
    targets = [target] if isinstance(target, str) else list(target)
    if not 0 < len(targets) == len(set(targets)):
        raise ValueError(f"target must name some columns, each once. Got {targets}.")
    special = targets if weight is None else [*targets, weight]
    features = _features(files, targets, special, columns)
    joined = {name: joined_type(files, name, name not in special) for name in features + special}
    files = [file for file in files if file.n_rows]
    return ParquetBatches(files, joined, features, targets, weight)


def _features(files: list[File], targets: list[str], special: list[str], columns: Any) -> list[str]:
    stored = [name for file in files for name in file.stored.names]
    names = list(dict.fromkeys(stored + [name for file in files for name in file.types]))
    if columns is None:
        notes = [file.stored.pandas_metadata or {} for file in files]
        index = {str(name) for note in notes for name in note.get("index_columns", [])}
        columns = [name for name in names if name not in special and name not in index]
    features = [columns] if isinstance(columns, str) else list(columns)
    if absent := [name for name in special + features if name not in names]:
        raise ValueError(f"The files have no column {absent[0]!r}. They have {names}.")
    if not features or len({*targets, *features}) < len(targets + features):
        raise ValueError(
            f"columns must name some features, each once, and not the target. Got {features}."
        )
    return features


class ParquetBatches:
    def __init__(
        self,
        files: list[File],
        joined: dict[str, Any],
        features: list[str],
        targets: list[str],
        weight: str | None,
    ) -> None:
        """`joined` holds each column's type. Several `targets` hold counts."""
        self._files, self._joined, self._features = files, joined, features
        self._targets, self._weights = targets, [] if weight is None else [weight]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return (batch for _, batch in self.with_paths())

    def with_paths(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Each batch after its file's path. The next are read while the caller works on this."""
        batches = self._read()
        with ThreadPoolExecutor(1) as reader:
            ahead = deque(reader.submit(next, batches, None) for _ in range(READ_AHEAD))
            while (batch := ahead.popleft().result()) is not None:
                ahead.append(reader.submit(next, batches, None))
                yield batch

    def _read(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        from pyarrow import table

        row_size = sum(getattr(dtype, "list_size", 1) for dtype in self._joined.values())
        for file in self._files:
            for piece in file.read(self._joined, max(BATCH_VALUES // row_size, 1)):
                X = table({name: piece[name] for name in self._features})
                y = table({name: piece[name] for name in self._targets})
                y = y if len(self._targets) > 1 else _values(piece[self._targets[0]])
                yield file.path, (X, y, *(_values(piece[name]) for name in self._weights))


def _values(column: Any) -> np.ndarray:
    """Coded text becomes references to a few strings, which are quick to match."""
    return column.to_numpy(zero_copy_only=False)
