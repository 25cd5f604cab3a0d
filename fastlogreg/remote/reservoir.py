"""A bounded random sample of rows that go by once, weighted to stand for all of them.

This is priority sampling (Duffield, Lund and Thorup, 2007) within each class. A row stays while its
draw is below its chance, and chances only fall. Each class gets an equal share of the room, and a
row's chance grows with its weight and with the rarity of its levels. So rare classes and levels are
kept whole, and rows without weight never are. A row of counts is in the class that it has most of,
as a part of that class's total.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..kernels.targets import row_sums
from ..read.categories import Lookup
from ..read.counts import strata
from ..read.labels import code_dtype, encode_labels
from ..read.schema import Schema
from ..sources.block import Block
from ..sources.matrices import Category, Matrix, RowMatrix, SparseMatrix, TableMatrix
from .batch import Batch

MAX_BYTES = 64_000_000
ROWS_PER_COLUMN = 4000  # the sample's optimum is then one Newton step from the true one
MIN_ROWS = 100_000
MAX_PIECES = 256


class Piece(NamedTuple):
    """Copies of some rows, in a form that does not depend on the other batches."""

    numeric: Any  # an array or a CSR matrix
    levels: np.ndarray  # of objects, with a column for each categorical feature
    offsets: np.ndarray
    labels: np.ndarray
    counts: np.ndarray  # without columns, unless the rows have counts
    weights: np.ndarray
    importance: np.ndarray
    draws: np.ndarray
    chances: np.ndarray


def _joined(pieces: list[Piece]) -> Piece:
    def join(parts: tuple[Any, ...]) -> Any:
        return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)

    return pieces[0] if len(pieces) == 1 else Piece(*map(join, zip(*pieces, strict=True)))


def _owners(schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """For each column of `coef_`: its feature, and its place among that one's levels."""
    features = np.repeat(np.arange(schema.n_features), schema.widths())
    return features, np.arange(len(features)) - np.searchsorted(features, features)


def _levels(batch: Batch, rows: np.ndarray) -> np.ndarray:
    matrix, schema, _, places, _ = batch.design
    levels = np.empty((len(rows), len(matrix.categories)), object)
    if schema.categories:
        features, ranks = _owners(schema)
        places = np.arange(matrix.n_columns) if places is None else places
        first = matrix.n_numeric
        for category in matrix.categories:
            feature = int(features[places[first]])
            columns = first + category.levels[category.codes[rows].astype(np.intp) + 1]
            names = np.fromiter(schema.categories[feature], object)
            levels[:, sorted(schema.categories).index(feature)] = names[ranks[places[columns]]]
            first += category.n_levels
    return levels


def _importance(batch: Batch) -> np.ndarray:
    matrix = batch.design.matrix
    importance = np.ones(matrix.n_rows)
    for category in matrix.categories:
        slots = category.codes.astype(np.intp) + 1
        counts = np.bincount(slots)
        rarity = matrix.n_rows / np.count_nonzero(counts) / np.maximum(counts, 1)
        np.maximum(importance, rarity[slots], out=importance)
    if batch.labels.are_counts:
        importance *= row_sums(batch.labels.codes)
    return importance if batch.weights is None else importance * batch.weights


def _capacity(matrix: Matrix) -> float:
    """In rows like those of `matrix`."""
    row_bytes = matrix.n_numeric * matrix.precision.itemsize + 8 * len(matrix.categories)
    if isinstance(matrix, SparseMatrix):
        row_bytes = matrix.csr.nnz * (4 + matrix.csr.dtype.itemsize) / matrix.n_rows
    return min(max(ROWS_PER_COLUMN * matrix.n_columns, MIN_ROWS), MAX_BYTES / (row_bytes + 40))


def _quota(counts: np.ndarray, room: float) -> int:
    """The most rows of one class, such that smaller classes leave their room to larger ones."""
    counts = np.sort(counts)
    smaller = np.cumsum(counts) - counts
    return max(int(((room - smaller) / np.arange(len(counts), 0, -1)).max()), 1)


class Reservoir:
    def __init__(self, share: float = 1.0) -> None:
        """`share` is the part of the room that one of many reservoirs may use."""
        self._share, self._room = share, np.inf
        self._pieces: list[Piece] = []
        self._cutoffs: dict[Any, float] = {}  # a row's chance is its importance times its class's

    def add(self, batch: Batch, seed: int) -> None:
        """Copy only those rows that are likely to stay."""
        matrix, (classes, given, counts) = batch.design.matrix, batch.labels
        are_counts = batch.labels.are_counts
        codes = strata(given, counts) if are_counts else given
        self._room = min(self._room, _capacity(matrix))
        if batch.weights is None and not matrix.categories and not are_counts:
            # All rows count alike, so the cutoffs need no sorting.
            importance = np.broadcast_to(1.0, matrix.n_rows)
            quota = _quota(counts, self._share * self._room)
            for label, count in zip(classes.tolist(), counts, strict=True):
                if count > quota:
                    self._cutoffs[label] = min(self._cutoffs.get(label, 1), quota / count)
        else:
            importance = _importance(batch)
        # Users seed their own data with small numbers, and these draws must not repeat theirs.
        draws = np.random.default_rng([0x5A3B1E, seed]).random(matrix.n_rows, np.float32)
        rows = self._staying(classes, codes, importance, draws)
        if len(rows) > self._share * self._room:
            self._lower_cutoffs(classes, codes[rows], importance[rows], draws[rows])
            rows = self._staying(classes, codes, importance, draws)
        self._pieces.append(
            Piece(
                matrix.csr[rows] if isinstance(matrix, SparseMatrix) else _numeric(matrix, rows),
                _levels(batch, rows),
                np.empty((len(rows), 0)) if batch.offsets is None else batch.offsets[rows],
                classes[codes[rows]],
                given[rows] if are_counts else np.empty((len(rows), 0)),
                np.ones(len(rows)) if batch.weights is None else batch.weights[rows],
                importance[rows],
                draws[rows],
                self._chances(classes, codes[rows], importance[rows]),
            )
        )
        self._thin(1.5)

    def merge(self, other: Reservoir) -> None:
        self._share = min(self._share + other._share, 1)
        self._room = min(self._room, other._room)
        self._pieces = self._pieces + other._pieces
        self._cutoffs = {}
        self._thin(1.5)

    @property
    def nbytes(self) -> int:
        parts = [part for piece in self._pieces for part in piece]
        return sum(part.data.nbytes * 2 if sparse.issparse(part) else part.nbytes for part in parts)

    def _chances(
        self, classes: np.ndarray, codes: np.ndarray, importance: np.ndarray
    ) -> np.ndarray:
        cutoffs = np.array([self._cutoffs.get(label, 1e308) for label in classes.tolist()])
        with np.errstate(over="ignore"):
            return np.minimum(importance * cutoffs.take(codes), 1)

    def _staying(
        self, classes: np.ndarray, codes: np.ndarray, importance: np.ndarray, draws: np.ndarray
    ) -> np.ndarray:
        # One comparison with the best chance rules out most rows.
        best = self._chances(classes, np.arange(len(classes)), importance.max()).max()
        rows = np.flatnonzero(draws < best)
        return rows[draws[rows] < self._chances(classes, codes[rows], importance[rows])]

    def _lower_cutoffs(
        self, classes: np.ndarray, codes: np.ndarray, importance: np.ndarray, draws: np.ndarray
    ) -> None:
        counts = np.bincount(codes, minlength=len(classes))
        quota, keys = _quota(counts, self._share * self._room), draws / importance
        for code in np.flatnonzero(counts > quota):
            cutoff = np.partition(keys[codes == code], quota)[quota]
            self._cutoffs[classes.tolist()[code]] = cutoff

    def _thin(self, slack: float) -> None:
        """Drop rows once they fill `slack` times the room: doing so for each batch is too slow."""
        if len(self._pieces) > MAX_PIECES:
            self._pieces = [_joined(self._pieces)]
        if sum(len(piece.draws) for piece in self._pieces) <= slack * self._share * self._room:
            return
        piece = _joined(self._pieces)
        self._pieces = []
        classes, codes, _ = encode_labels(piece.labels)
        self._lower_cutoffs(classes, codes, piece.importance, piece.draws)
        chances = np.minimum(piece.chances, self._chances(classes, codes, piece.importance))
        rows = np.flatnonzero(piece.draws < chances)
        self._pieces = [Piece(*(part[rows] for part in piece._replace(chances=chances)))]

    def block(
        self,
        schema: Schema,
        places: np.ndarray | None,
        classes: np.ndarray,
        totals: np.ndarray,
        **options: Any,
    ) -> Block:
        """The sample with the columns at `places`, weighted so that its classes have `totals`."""
        piece = _joined(self._pieces)
        codes: np.ndarray = classes.searchsorted(piece.labels).astype(code_dtype(len(classes)))
        weights, are_counts = piece.weights / piece.chances, piece.counts.size > 0
        sampled = (
            weights @ piece.counts if are_counts else np.bincount(codes, weights, len(classes))
        )
        factors = totals / np.where(sampled > 0, sampled, 1)
        inflation = np.max((factors.max() if are_counts else factors[codes]) / piece.chances)
        if are_counts:
            codes = piece.counts * factors
        else:
            weights *= factors[codes]
        offsets = piece.offsets if piece.offsets.size else None
        matrix = _matrix(piece, schema, places)
        block = Block(matrix, codes, totals, weights=weights, offsets=offsets, **options)
        block.inflation = float(inflation)
        return block


def _numeric(matrix: Matrix, rows: np.ndarray) -> np.ndarray:
    values = matrix.numeric_rows(rows).astype(matrix.precision, "C", copy=False)
    return values.reshape(len(rows), matrix.n_numeric)


def _matrix(piece: Piece, schema: Schema, places: np.ndarray | None) -> Matrix:
    if sparse.issparse(piece.numeric):
        return SparseMatrix(piece.numeric)
    if not schema.categories:
        return RowMatrix(piece.numeric)
    features, ranks = _owners(schema)
    columns = slice(piece.numeric.shape[1], None)
    features, ranks = (
        a[columns] if places is None else a[places[columns]] for a in (features, ranks)
    )
    categories = []
    for feature in dict.fromkeys(features.tolist()):
        names, kept = schema.categories[feature], ranks[features == feature]
        code_of = np.full(len(names), -1, np.int32)
        code_of[kept] = np.arange(len(kept))
        values = piece.levels[:, sorted(schema.categories).index(feature)]
        codes = code_of[Lookup(names).find(values.tolist())]
        categories.append(Category(codes, np.arange(-1, len(kept)), len(kept)))
    return TableMatrix(list(piece.numeric.T.copy()), categories, len(piece.draws))
