"""Dask arrays and data frames: each pass is one graph, and predictions stay lazy.

Dask is imported only once a Dask collection has been passed in.
"""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..read.counts import Counts, refuse_columns
from ..sources.source import T
from .batch import Fingerprint, naming
from .shuffles import shuffles, warn_if_shuffled_apart
from .source import Parts
from .survey import Survey

FAN_IN = 8  # of the tree of sums


def is_dask(X: Any) -> bool:
    return type(X).__module__.startswith("dask.")


def check_in_memory(X: Any, owner: str) -> None:
    if is_dask(X):
        raise TypeError(f"{owner} needs X in memory. Compute it first, or pass a sample of it.")


def _sizes(collection: Any) -> tuple[float, ...]:
    """The rows in each partition, with NaN where they are not known."""
    return (
        collection.chunks[0]
        if hasattr(collection, "chunks")
        else (math.nan,) * collection.npartitions
    )


def _split(collection: Any) -> list[Any]:
    """Unoptimised, since Dask merges the partitions of X and of y in ways of their own."""
    if hasattr(collection, "chunks"):
        if any(count > 1 for count in collection.numblocks[1:]):
            collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(collection.to_delayed(optimize_graph=False).ravel())
    return collection.to_delayed(optimize_graph=False)


def _counted(collection: Any) -> tuple[int, ...]:
    """The rows in each partition, at the price of a read where they are not known."""
    import dask

    sizes: Any = _sizes(collection)
    if math.isnan(sum(sizes)):
        sizes = dask.compute(*(part.shape[0] for part in _split(collection)))
    return sizes


def _aligned(X: Any, **others: Any) -> list[tuple[Any, ...]]:
    """For each partition of X: it, and the same rows of the others, all delayed."""
    import dask.array as da

    if len(getattr(X, "shape", ())) != 2:
        raise ValueError("X must be a Dask array with two dimensions or a Dask data frame.")
    sizes, columns = _sizes(X), [_split(X)]
    count_rows = functools.cache(lambda: _counted(X))
    for name, values in others.items():
        if values is None or np.isscalar(values):
            columns.append([values] * len(sizes))
            continue
        warn_if_shuffled_apart(X, values, name)
        if not is_dask(values):
            values = da.from_array(np.asanyarray(values), chunks=-1, name=False)
        elif len(_sizes(values)) == len(sizes) and np.isnan(sizes + _sizes(values)).all():
            columns.append(_split(values))  # each pair's lengths are checked as it is read
            continue
        else:
            values = _as_array(values)
        if len(values) != sum(count_rows()):
            raise ValueError(
                "Found input variables with inconsistent numbers of samples: "
                f"X has {sum(count_rows())} rows and {name} has {len(values)}."
            )
        columns.append(_split(values.rechunk({0: count_rows()})))
    return list(zip(*columns, strict=True))


def _with_counts(items: list[tuple[Any, ...]], classes: Any) -> list[tuple[Any, ...]]:
    from dask import delayed

    mark = delayed(functools.partial(Counts, classes=classes))
    return [(X, mark(counts), *rest) for X, counts, *rest in items]


def _as_array(collection: Any) -> Any:
    """A Dask array with chunks of known size."""
    from dask import delayed

    if not math.isnan(sum(_sizes(collection))):
        return collection
    parts = [delayed(np.asarray)(part) for part in _split(collection)]
    dtype = np.asarray(collection._meta).dtype
    return _stacked(parts, _counted(collection), collection.shape[1:], dtype)


def _stacked(parts: list[Any], sizes: tuple[float, ...], row: tuple[int, ...], dtype: Any) -> Any:
    import dask.array as da

    pairs = zip(parts, sizes, strict=True)
    return da.concatenate([da.from_delayed(part, (size, *row), dtype) for part, size in pairs])


def _on_partition(index: int, extra: Any, function: Callable[..., T], *arrays: Any) -> T:
    with naming(f"partition {index}"):
        return function(extra, *arrays)


def _combined(combine: Callable[[T, T], T], first: T, *rest: T) -> T:
    # `combine` may change its first argument, and Dask may run a task twice.
    return functools.reduce(combine, rest, copy.deepcopy(first))


def _surveyed(empty: Survey, index: int, *item: Any) -> Survey:
    survey = copy.deepcopy(empty)
    survey.add(index, item)
    return survey


def _merged(first: Survey, second: Survey) -> Survey:
    with naming(f"partition {second.first_index}"):
        return first.merge(second)


def _revisited(function: Callable[[Any, Fingerprint], T], first: Fingerprint, *item: Any) -> T:
    return function(item, first)


class Partitions(Parts):
    n_threads = 1  # Dask runs a task on each core

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, n_threads: int | None
    ) -> None:
        if y is None:
            raise ValueError("This classifier requires y to be passed, but the target y is None.")
        if isinstance(y, Counts):
            items = _aligned(X, counts=y.table, sample_weight=sample_weight, offset=offset)
            # The columns' names do not outlast a change of partitions.
            self._items = _with_counts(items, y.column_classes())
        else:
            refuse_columns(y)
            self._items = _aligned(X, y=y, sample_weight=sample_weight, offset=offset)
        self._n_workers = n_threads

    def _compute(self, function: Callable[..., T], combine: Callable[[T, T], T], extras: Any) -> T:
        """One graph. Each partition's task is `function(its extra, *its arrays)`."""
        from dask import delayed

        shared = delayed(function, traverse=False)  # sent once, not with each task
        level = [
            delayed(functools.partial(_on_partition, index, extra))(shared, *item)
            for index, (extra, item) in enumerate(zip(extras, self._items, strict=True))
        ]
        join = delayed(functools.partial(_combined, combine))
        while len(level) > 1:
            level = [join(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        return level[0].compute(num_workers=self._n_workers)

    def survey(self, categorical_features: Any) -> Survey:
        count = len(self._items)
        empty = Survey(categorical_features, self.n_threads, share=1 / count)
        return self._compute(functools.partial(_surveyed, empty), _merged, range(count))

    def fold(
        self,
        function: Callable[[Any, Fingerprint], T],
        combine: Callable[[T, T], T],
        fingerprints: list[Fingerprint],
    ) -> T:
        return self._compute(functools.partial(_revisited, function), combine, fingerprints)


def _predicted(predict: Callable[[Any, Any], Any], empty: np.ndarray, X: Any, offset: Any) -> Any:
    return predict(X, offset).astype(empty.dtype, copy=False) if X.shape[0] else empty


def _indexed(predict: Callable[..., np.ndarray], empty: np.ndarray, X: Any, offset: Any) -> Any:
    import pandas as pd

    values = _predicted(predict, empty, X, offset)
    if values.ndim == 2:
        return pd.DataFrame(values, X.index)
    return pd.Series(values, X.index, object if values.dtype.kind in "OSU" else None)


def map_rows(
    predict: Callable[[Any, Any], np.ndarray], X: Any, offset: Any, empty: np.ndarray
) -> Any:
    """A Dask array of `predict(X, offset)` for each partition. `empty` is that of no rows.

    A shuffled frame gives a series or a frame instead. Dask shuffles once for the columns
    that it computes together, but again for an array, whose rows would then match nothing.
    """
    from dask import delayed

    shuffled = shuffles(X) if hasattr(X, "columns") else set()
    if shuffled and (offset is None or (hasattr(offset, "index") and shuffled & shuffles(offset))):
        task = functools.partial(_indexed, predict, empty)
        return X.map_partitions(task, offset, meta=task(X._meta, None))
    shared = delayed(functools.partial(_predicted, predict), traverse=False)
    items = _aligned(X, offset=offset)
    parts = [
        delayed(_on_partition)(index, empty, shared, *item) for index, item in enumerate(items)
    ]
    return _stacked(parts, _sizes(X), empty.shape[1:], empty.dtype)


def computed_in_line(lazy: Any, **others: Any) -> list[Any]:
    """All in memory, from one graph. Computed apart, shuffled rows would come in other orders."""
    import dask

    for name, values in others.items():
        if values is not None:
            warn_if_shuffled_apart(lazy, values, name)
    given = [lazy, *others.values()]
    parts = dask.compute(*(_split(values) if is_dask(values) else [] for values in given))
    return [
        np.concatenate(list(map(np.asarray, own))) if own else values
        for own, values in zip(parts, given, strict=True)
    ]
