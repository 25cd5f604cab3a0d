"""Batches that can be read again and again."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from joblib import cpu_count

from ..sources.source import T
from .batch import Fingerprint, changed, naming
from .parquet import ParquetBatches
from .source import Parts
from .survey import Survey

ONE_SHOT = (
    "An exact fit reads the data several times, and {}. Pass a list, or a function that returns "
    "a new iterator each time. For data that goes by once, use solver='sgd' with partial_fit."
)


def is_stream(X: Any) -> bool:
    """Tells batches from an X whose y was forgotten."""
    if isinstance(X, list | tuple):
        first = X[0] if X else None
        return isinstance(first, list | tuple) and bool(first) and _has_rows(first[0])
    if hasattr(X, "shape") or hasattr(X, "__array__") or isinstance(X, str | bytes):
        return False
    return callable(X) or isinstance(X, Iterable | Stream)


def _has_rows(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", None))


class Stream(Parts):
    def __init__(self, batches: Any, n_threads: int | None) -> None:
        if isinstance(batches, Iterator):
            name = type(batches).__name__
            raise TypeError(ONE_SHOT.format(f"a {name} can be read only once"))
        readable = callable(batches) or isinstance(batches, Iterable)
        if not readable or isinstance(batches, str | bytes) or hasattr(batches, "shape"):
            raise TypeError(
                "batches must be a re-iterable of (X, y), or a function that returns an iterator "
                f"of them. Got a {type(batches).__name__}. For a file, use parquet_batches."
            )
        if n_threads is None and isinstance(batches, ParquetBatches) and cpu_count() == 2:
            n_threads = 1  # a second thread would spin between batches, on the reader's core
        self._batches, self.n_threads = batches, n_threads

    def _start(self) -> Iterator[tuple[int, str, Any]]:
        """Each batch after its number, and the words by which messages refer to it."""
        batches = self._batches
        if isinstance(batches, ParquetBatches):
            files = enumerate(batches.with_paths())
            return ((i, f"{path}, batch {i}", item) for i, (path, item) in files)
        items = enumerate(batches if isinstance(batches, Iterable) else batches())
        return ((i, f"batch {i}", item) for i, item in items)

    def survey(self, categorical_features: Any) -> Survey:
        survey = Survey(categorical_features, self.n_threads)
        for index, place, item in self._start():
            with naming(place):
                survey.add(index, item)
        return survey

    def fold(
        self,
        function: Callable[[Any, Fingerprint], T],
        combine: Callable[[T, T], T],
        fingerprints: list[Fingerprint],
    ) -> T:
        index, count = -1, len(fingerprints)
        total: Any = None
        for index, place, item in self._start():
            with naming(place):
                if index == count:
                    raise changed(f"The first read ended after {count} batches")
                value = function(item, fingerprints[index])
            total = combine(total, value) if index else value
        if index < 0:
            raise ValueError(ONE_SHOT.format("batch 0 was missing on the second read"))
        if index + 1 < count:
            raise changed(f"It had {count} batches at first, and now batch {index + 1} is missing")
        return total
