"""A source whose rows are not in memory: each pass reads them again, part by part."""

import copy
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..costs import CALL_COST, READ_COST
from ..read.inputs import Design, named_positions, read_like
from ..read.labels import code_dtype
from ..read.problem import Problem, checked_class_weights
from ..read.schema import Schema
from ..read.text import warn_of_doubtful_classes, warn_of_doubtful_levels
from ..sources.block import Block
from ..sources.source import Request, Source, Sums, T
from .batch import Fingerprint, fingerprint, read_batch
from .survey import Survey


class Parts(ABC):
    """The batches of a stream, or the partitions of Dask collections."""

    n_threads: int | None  # for the work on one part

    @abstractmethod
    def survey(self, categorical_features: Any) -> Survey:
        """The first read."""

    @abstractmethod
    def fold(
        self,
        function: Callable[[Any, Fingerprint], T],
        combine: Callable[[T, T], T],
        fingerprints: list[Fingerprint],
    ) -> T:
        """A later read: combine `function(part, its fingerprint)` over the parts, in order."""


@dataclass(frozen=True)
class Encoding:
    """Turns each part into a `Block` of the whole problem. It travels to Dask's workers."""

    schema: Schema
    classes: np.ndarray
    class_weights: np.ndarray | None
    weight_scale: float
    n_threads: int | None
    columns: np.ndarray | None  # of the matrix with all levels, if only some are in use

    def _read(self, X: Any) -> Design:
        return read_like(X, self.schema, "the fit")

    def apply(self, function: Callable[[Block], T], item: Any, first: Fingerprint) -> T | None:
        batch = read_batch(item, self._read, self.n_threads)
        fingerprint(batch, self.n_threads).check(first)
        if batch is None:
            return None
        matrix, (classes, codes, _) = batch.design.matrix, batch.labels
        places, totals = self.classes.searchsorted(classes), np.zeros(len(self.classes))
        totals[places] = batch.totals
        if len(classes) < len(self.classes):
            codes = places.astype(code_dtype(len(self.classes))).take(codes)
        block = Block(
            matrix if self.columns is None else matrix.select(self.columns),
            codes,
            totals,
            weights=batch.weights,
            class_weights=self.class_weights,
            offsets=batch.offsets,
            n_threads=self.n_threads,
            weight_scale=self.weight_scale,
        )
        return function(block)


def _skipping_empty(combine: Callable[[T, T], T], first: T | None, second: T | None) -> T | None:
    return second if first is None else first if second is None else combine(first, second)


class Remote(Source):
    at_hand: Block

    def __init__(self, parts: Parts, survey: Survey, encoding: Encoding, sample: Block) -> None:
        self._parts, self._fingerprints, self._encoding = parts, survey.fingerprints, encoding
        self.n_rows, self.n_scores, self.precision = (
            survey.n_rows,
            sample.n_scores,
            survey.precision,
        )
        self.weight_scale = encoding.weight_scale
        self.class_totals = sample.class_totals * (self.n_rows / sample.n_rows)
        self._describe(sample)

    def _describe(self, sample: Block) -> Remote:
        self.at_hand, self.n_columns, self.n_head = sample, sample.n_columns, sample.n_head
        self.pass_cost = READ_COST * self.n_rows * sample.matrix.row_cost(self.n_scores)
        self.pass_cost += READ_COST * CALL_COST * len(self._fingerprints)
        self.gram_cost = self.n_rows * sample.matrix.gram_cost()
        return self

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        result: Any = self._parts.fold(
            functools.partial(self._encoding.apply, function),
            functools.partial(_skipping_empty, combine),
            self._fingerprints,
        )
        return result

    def sums(self, request: Request) -> Sums:
        return self.reduce(operator.methodcaller("sums", request), operator.add)

    def sample(self, n_rows: int) -> Source:
        return self if 2 * n_rows > self.n_rows else self.at_hand.sample(n_rows)

    def select(self, columns: np.ndarray) -> Remote:
        other, kept = copy.copy(self), self._encoding.columns
        other._encoding = replace(
            self._encoding, columns=columns if kept is None else kept[columns]
        )
        other._describe(self.at_hand.select(columns))
        other.pass_cost = self.pass_cost  # all columns are still read
        return other

    def centre(self) -> np.ndarray:
        return self.at_hand.centre()

    def check_finite(self) -> None:
        """Every read checks its batches."""


def _layout(schema: Schema, drop_first: int) -> tuple[np.ndarray | None, int, np.ndarray | None]:
    """`Problem.places` and `width`, and `Encoding.columns`, as one made-up row shows them."""
    if not schema.categories:
        return None, schema.n_features, None
    row = np.zeros((1, schema.n_features), object)
    for j, levels in schema.categories.items():
        row[0, j] = levels[0]
    unnamed = schema._replace(names=None)
    whole, used = (read_like(row, unnamed, "the fit", drop) for drop in (False, drop_first))
    assert whole.places is not None and used.places is not None and whole.width is not None
    columns = np.flatnonzero(np.isin(whole.places, used.places))
    return whole.places[columns], whole.width, columns if drop_first else None


def remote_problem(
    parts: Parts, categorical_features: Any, class_weight: Any, drop_first: int
) -> Problem:
    """Reads the parts once."""
    survey = parts.survey(categorical_features)
    if not survey.n_rows:
        raise ValueError("The data has no rows: a fit needs at least one sample of each class.")
    schema, classes, totals = survey.schema, survey.classes, survey.totals
    by_class = checked_class_weights(class_weight, classes, totals)
    inferred = set(schema.categories or ()) - named_positions(categorical_features, schema)
    warn_of_doubtful_levels(schema, survey.n_rows, inferred)
    places, width, columns = _layout(schema, drop_first)
    sample = survey.reservoir.block(
        schema, places, classes, totals, class_weights=by_class, n_threads=parts.n_threads
    )
    warn_of_doubtful_classes(classes, None if sample.has_counts else survey.n_rows)
    offsets = sample.targets.offsets
    if offsets.size and offsets.shape[1] != sample.n_scores:
        raise ValueError(
            f"offset has {offsets.shape[1]} values a row, and {len(classes)} classes need "
            f"{sample.n_scores}."
        )
    weight_scale = sample.weight_scale * (survey.n_rows / sample.n_rows)
    encoding = Encoding(schema, classes, by_class, weight_scale, parts.n_threads, columns)
    source = Remote(parts, survey, encoding, sample)
    given = bool(offsets.size), survey.has_weights
    problem = Problem(source, classes, schema, survey.dtype, places, width, *given)
    return problem.without_weightless_levels()
