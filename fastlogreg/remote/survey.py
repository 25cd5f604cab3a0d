"""The first read of rows that are not in memory: what they hold, and a sample of them."""

from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np

from ..read.frames import open_table
from ..read.inputs import Design, named_positions, read_training
from ..read.labels import encode_labels
from ..read.schema import Schema, feature_names, merge_schemas
from ..read.weightless import noting_weightless
from ..sources.matrices import FLOAT32, SparseMatrix
from .batch import Batch, Fingerprint, fingerprint, read_batch
from .reservoir import Reservoir


def _form(batch: Batch) -> tuple[str, ...]:
    """What all batches must have in common, beside their columns, in words for a message."""
    offsets, labels = batch.offsets, batch.labels
    return (
        "sparse X" if isinstance(batch.design.matrix, SparseMatrix) else "dense X",
        f"counts of the classes {labels.classes.tolist()}" if labels.are_counts else "labels",
        "text labels" if isinstance(labels.classes[0], str | bytes) else "labels not in text",
        "no offset" if offsets is None else f"an offset of width {offsets.shape[1]}",
    )


def _blank_text(X: Any) -> list[int]:
    """Text columns without a value here, which would otherwise be read as missing numbers."""
    frame = narwhals.from_native(X, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        return []
    text = narwhals.String, narwhals.Categorical, narwhals.Enum
    columns = enumerate(frame.iter_columns())
    return [
        j for j, column in columns if column.dtype in text and column.null_count() == len(frame)
    ]


class Survey:
    """Filled by `add` for each batch in turn, or by a `merge` of neighbouring surveys."""

    def __init__(self, categorical_features: Any, n_threads: int | None, share: float = 1) -> None:
        self._categorical_features, self._n_threads = categorical_features, n_threads
        self.fingerprints: list[Fingerprint] = []
        self.reservoir = Reservoir(share)
        self.n_rows = self.first_index = 0
        self.dtype = self.precision = FLOAT32
        self.has_weights = False
        # Set by the first batch that has rows:
        self.schema: Schema
        self.form: tuple[str, ...]
        self.classes: np.ndarray
        self.totals: np.ndarray

    def __sizeof__(self) -> int:
        """Dask goes by this to place tasks and to manage memory."""
        return self.reservoir.nbytes

    def _read(self, X: Any) -> Design:
        named = self._categorical_features
        if self.n_rows:  # text stays categorical in a batch where all of it spells numbers
            named = list(self.schema.categories or ())
        else:
            X, reader = open_table(X)
            if reader and (blank := _blank_text(X := reader.unpacked(X))):
                schema = Schema(X.shape[1], feature_names(reader.labels(X)))
                named = [*named_positions(named, schema), *blank]
        return read_training(X, named, warn_of_levels=False)

    def add(self, index: int, item: Any) -> None:
        batch = read_batch(item, self._read, self._n_threads)
        self.fingerprints.append(fingerprint(batch, self._n_threads))
        if batch is not None:
            self.first_index = self.first_index if self.n_rows else index
            matrix, dtype = batch.design.matrix, batch.design.dtype
            schema = noting_weightless(batch.design, batch.labels, batch.weights)
            self.has_weights |= batch.weights is not None
            self._count(matrix.n_rows, schema, _form(batch), batch.labels.classes, batch.totals)
            self._widen(dtype, matrix.precision)
            self.reservoir.add(batch, index)

    def merge(self, other: Survey) -> Survey:
        self.fingerprints += other.fingerprints
        if other.n_rows:
            self.first_index = (self if self.n_rows else other).first_index
            self._count(other.n_rows, other.schema, other.form, other.classes, other.totals)
            self.has_weights |= other.has_weights
            self._widen(other.dtype, other.precision)
            self.reservoir.merge(other.reservoir)
        return self

    def _widen(self, dtype: np.dtype, precision: np.dtype) -> None:
        self.dtype, self.precision = max(self.dtype, dtype), max(self.precision, precision)

    def _count(
        self,
        n_rows: int,
        schema: Schema,
        form: tuple[str, ...],
        classes: np.ndarray,
        totals: np.ndarray,
    ) -> None:
        if self.n_rows:
            for found, expected in zip(form, self.form, strict=True):
                if found != expected:
                    raise ValueError(f"It has {found}, but those before it have {expected}.")
            schema = merge_schemas(self.schema, schema)
            classes, codes, _ = encode_labels(np.concatenate([self.classes, classes]))
            totals = np.bincount(codes, np.concatenate([self.totals, totals]))
        self.schema, self.form, self.classes, self.totals = schema, form, classes, totals
        self.n_rows += n_rows
