"""One batch of a stream, or one partition of a Dask collection, checked and encoded."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..read.counts import Counts, has_columns
from ..read.inputs import Design
from ..read.labels import Labels, class_totals, encode_labels
from ..read.problem import check_lengths
from ..read.weights import checked_offsets, checked_weights
from ..sources.block import Block
from ..sources.source import Detail, Request


class Batch(NamedTuple):
    design: Design
    labels: Labels
    weights: np.ndarray | None
    offsets: np.ndarray | None
    totals: np.ndarray  # the weight of each of this batch's classes


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Say in any complaint about the data where it arose."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In {place}: {error}") from error


def _count(values: Any) -> int:
    return values.shape[0] if getattr(values, "shape", None) else len(values)


def read_batch(item: Any, read: Callable[[Any], Design], n_threads: int | None) -> Batch | None:
    """`read` turns X into a design. None stands for a batch without rows.

    A y of several columns holds counts.
    """
    if not isinstance(item, tuple | list) or not 2 <= len(item) <= 4:
        size = f" of length {len(item)}" if isinstance(item, tuple | list) else ""
        raise TypeError(
            "A batch must be (X, y), (X, y, sample_weight) or (X, y, sample_weight, offset). "
            f"Got a {type(item).__name__}{size}."
        )
    X, y, sample_weight, offset = (*item, None, None)[:4]
    if not _count(X) and y is not None and not _count(y):
        return None
    design, labels = read(X), encode_labels(Counts(y) if has_columns(y) else y, n_threads)
    check_lengths(design, labels)
    n_rows = design.matrix.n_rows
    weights = checked_weights(sample_weight, n_rows)
    shape = np.asarray(offset).shape  # the classes are not yet known, so any width will do
    offsets = checked_offsets(offset, n_rows, shape[1] if len(shape) > 1 else 1)
    return Batch(design, labels, weights, offsets, class_totals(labels, weights, n_threads))


class Fingerprint(NamedTuple):
    """A few numbers that change with a batch's contents, but not with the order of its rows.

    A hash would be slower, and would refuse partitions that Dask has shuffled anew.
    """

    n_rows: int
    classes: list[Any]
    sums: np.ndarray
    tolerance: float  # for rounding

    def check(self, first: Fingerprint) -> None:
        """Raise unless this is the batch that the first read saw."""
        if self.n_rows != first.n_rows:
            change = f"It had {first.n_rows} rows at first, and now has {self.n_rows}"
        elif self.classes != first.classes:
            change = f"It had the classes {first.classes} at first, and now has {self.classes}"
        elif self.sums.shape != first.sums.shape or np.any(
            abs(self.sums - first.sums) > self.tolerance
        ):
            change = "Its values, labels or weights differ from those of the first read"
        else:
            return
        raise changed(change)


def changed(how: str) -> ValueError:
    return ValueError(f"The data changed between reads. {how}. Every read must give the same data.")


def fingerprint(batch: Batch | None, n_threads: int | None) -> Fingerprint:
    """Its pass over X is also the check for NaN and infinity."""
    if batch is None:
        return Fingerprint(0, [], np.empty(0), 0.0)
    matrix, labels = batch.design.matrix, batch.labels
    total = float(batch.totals.sum())
    if math.isinf(total):
        raise ValueError("The sum of the weights overflows float64. Rescale them.")
    if labels.are_counts:  # the classes are merged into odd and even
        parities = labels.codes @ np.eye(2)[np.arange(len(labels.classes)) & 1]
    else:
        parities = (labels.codes & 1).astype(np.uint8, copy=False)
    block = Block(
        matrix,
        parities,
        np.ones(2),
        weights=batch.weights,
        n_threads=n_threads,
        weight_scale=1 / (total or 1),
    )
    zeros = np.zeros((1 + matrix.n_columns, 1))
    sums = block.sums(Request(zeros, zeros[1:, 0], matrix.precision, Detail.DIAGONAL))
    assert sums.diagonal is not None
    signed, squares = sums.gradient[1:, 0], sums.diagonal[1:, 0]
    if not np.isfinite(squares).all():
        matrix.check_finite()
    used = np.flatnonzero((squares > 0) & (squares < np.inf))
    # Levels share one factor, since their places move as later batches bring more of them.
    factors = np.where(used < matrix.n_numeric, np.cos(used + 0.5), 1) / math.sqrt(len(used) or 1)
    of_X = factors @ (signed[used] / np.sqrt(squares[used])), factors @ np.log(squares[used])
    of_offsets = 0.0 if batch.offsets is None else np.log1p(abs(batch.offsets)).mean()
    values = np.array([*of_X, of_offsets, *np.log(np.maximum(batch.totals, 1e-300))])
    tolerance = 1e-5 if matrix.precision.itemsize == 4 else 1e-9
    return Fingerprint(matrix.n_rows, labels.classes.tolist(), values, tolerance)
