"""A training set: a source of rows, with what is needed to name the result."""

from typing import Any, NamedTuple

import numpy as np

from ..sources.block import Block
from ..sources.choice import block_of
from ..sources.source import Source
from .inputs import Design
from .labels import Labels, class_totals
from .schema import Schema
from .span import Span, in_span
from .text import warn_of_doubtful_classes
from .weightless import noting_weightless, weighted_columns
from .weights import checked_offsets, checked_weights, class_weights


class Problem(NamedTuple):
    source: Source
    classes: np.ndarray
    schema: Schema
    dtype: np.dtype  # of results
    places: np.ndarray | None  # see `Design`
    width: int
    has_offset: bool
    has_weights: bool = False
    span: Span | None = None  # whose basis the source's columns are, if not X's own

    @property
    def has_counts(self) -> bool:
        block = self.source.at_hand or self.source
        assert isinstance(block, Block)
        return block.has_counts

    def column_names(self) -> np.ndarray:
        """A label for each matrix column."""
        names = self.schema.coef_names()
        return names if self.places is None else names[self.places]

    def without_empty_columns(self) -> Problem:
        """Hashed text leaves most columns empty, and their coefficients can only be zero."""
        columns = self.source.used_columns() if isinstance(self.source, Block) else None
        if columns is None:
            return self.without_weightless_levels()
        return self._replace(source=self.source.select(columns), places=columns)

    def without_weightless_levels(self) -> Problem:
        """They keep their places in `coef_`, which hold zero."""
        if not self.schema.weightless:
            return self
        assert self.places is not None
        columns = weighted_columns(self.schema, self.places)
        return self._replace(
            source=self.source.select(columns),
            schema=self.schema._replace(weightless=frozenset()),
            places=self.places[columns],
        )

    def in_span(self, centred: bool) -> Problem:
        """See `span.py`. Only a free intercept allows `centred`."""
        assert isinstance(self.source, Block)
        found = in_span(self.source.matrix, centred)
        return self._replace(source=self.source.on(found[0]), span=found[1]) if found else self

    def to_public(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`coef_` and `intercept_`, in float64, from uncentred coefficients."""
        if self.span is not None:
            coefficients = self.span.expand(coefficients)
        if self.places is None:
            return coefficients[1:].T.copy(), coefficients[0].copy()
        coef = np.zeros((coefficients.shape[1], self.width))
        coef[:, self.places] = coefficients[1:].T
        return coef, coefficients[0].copy()


def from_public(coef: np.ndarray, intercept: Any, places: np.ndarray | None) -> np.ndarray:
    """Uncentred coefficients of shape (1 + matrix columns, scores)."""
    coef = coef if places is None else coef[:, places]
    coefficients = np.empty((1 + coef.shape[1], len(coef)))
    coefficients[0], coefficients[1:] = intercept, coef.T
    return coefficients


def check_classes(classes: np.ndarray, totals: np.ndarray) -> None:
    """`totals` holds each class's weight."""
    if len(classes) < 2:
        raise ValueError(
            "This solver needs samples of at least 2 classes in the data, but the data contains "
            f"only one class: {classes.tolist()[0]!r}."
        )
    n_weighted = np.count_nonzero(totals)
    if not n_weighted:
        raise ValueError(
            "Sample weights must contain at least one non-zero number: all weights are zero."
        )
    if not np.isfinite(totals.sum()):
        raise ValueError("The sum of the weights overflows float64. Rescale them.")
    if n_weighted < 2:
        raise ValueError(
            f"Only one class, {classes[totals > 0].tolist()[0]!r}, has any weight. "
            "A fit needs at least 2 classes."
        )


def checked_class_weights(
    class_weight: Any, classes: np.ndarray, totals: np.ndarray
) -> np.ndarray | None:
    check_classes(classes, totals)
    by_class = class_weights(class_weight, classes, totals)
    if by_class is not None:
        check_classes(classes, totals * by_class)
    return by_class


def check_lengths(design: Design, labels: Labels) -> None:
    if len(labels.codes) != design.matrix.n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {design.matrix.n_rows} rows and {'counts' if labels.are_counts else 'y'} has "
            f"{len(labels.codes)}."
        )


def in_memory(
    design: Design,
    labels: Labels,
    sample_weight: Any = None,
    class_weight: Any = None,
    offset: Any = None,
    n_threads: int | None = None,
    past: tuple[int, float] | None = None,
) -> Problem:
    """For one batch of a stream, `past` holds the number of earlier rows and their weight."""
    check_lengths(design, labels)
    matrix, classes = design.matrix, labels.classes
    weights = checked_weights(sample_weight, matrix.n_rows)
    totals = class_totals(labels, weights, n_threads)
    if past is None:
        by_class, weight_scale = checked_class_weights(class_weight, classes, totals), None
        warn_of_doubtful_classes(classes, None if labels.are_counts else matrix.n_rows)
    else:
        by_class = class_weights(class_weight, classes, totals)
        weight = float(totals.sum() if by_class is None else totals @ by_class)
        check_classes(classes, np.full(len(classes), weight / len(classes)))  # some may be absent
        if not past[0]:
            warn_of_doubtful_classes(classes, None)
        # A textbook step divides by its rows, so weights must average 1 over the stream.
        weight_scale = (past[0] + matrix.n_rows) / (past[1] + weight)
    offsets = checked_offsets(offset, matrix.n_rows, 1 if len(classes) == 2 else len(classes))
    block = block_of(
        matrix,
        labels.codes,
        totals,
        weights=weights,
        class_weights=by_class,
        offsets=offsets,
        n_threads=n_threads,
        weight_scale=weight_scale,
    )
    width = matrix.n_columns if design.width is None else design.width
    schema = noting_weightless(design, labels, weights) if past is None else design.schema
    given = offset is not None, weights is not None
    return Problem(block, classes, schema, design.dtype, design.places, width, *given)
