"""Rows in memory, and the launching of passes over them."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..costs import CALL_COST, PART_SUM_COST
from ..kernels import passes
from ..kernels.links import link_for
from ..kernels.parts import add_parts
from ..kernels.passes import Packed, Predict, Scan, Sum
from ..kernels.products import BLOCK, SPAN, padded
from ..kernels.runtime.memory import aligned_zeros
from ..kernels.runtime.parallel import count_parts, launches, read_only, run
from ..kernels.targets import ClassCodes, ClassCounts, Targets
from .matrices import FLOAT32, FLOAT64, Matrix, SparseMatrix, golden_sequence
from .source import Detail, Request, Source, Sums, T

PARTS_BUDGET = 1 << 23  # float64 values that all parts' sums may take together
BUDGET_COST = 20  # or one for so many cycles of a pass, if that is more
_ROW_ZERO = read_only(np.zeros(1, np.int64))
_NO_LABELS = read_only(np.empty(0, np.uint8))
_NO_WEIGHTS = read_only(np.empty(0))
_NO_OFFSETS = read_only(np.empty((0, 0)))
_NO_GRAMS = np.empty((0, 0, 0, 0))
_NO_FALLS = {kind: np.empty((0, 0, 0), kind) for kind in (FLOAT32, FLOAT64)}
_SQUARES = {
    Detail.SQUARES: passes.BY_WEIGHT,
    Detail.TERMS: passes.BY_RESIDUAL,
    Detail.HESSIAN: passes.BY_WEIGHT,  # its diagonal is in its Gram matrices
}
_NO_MODEL = {kind: Packed(np.empty((0, 0), kind), np.empty(0)) for kind in (FLOAT32, FLOAT64)}


def _or_empty(array: np.ndarray | None, empty: np.ndarray) -> np.ndarray:
    return empty if array is None else read_only(array)


def _zeros(matrix: Matrix, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Aligning takes longer than it saves on a small matrix."""
    small = matrix.n_rows * matrix.n_columns < 200_000
    return np.zeros(shape, dtype) if small else aligned_zeros(shape, dtype)


def pack(matrix: Matrix, coefficients: np.ndarray, precision: np.dtype) -> Packed:
    n_scores = coefficients.shape[1]
    packed = _zeros(matrix, matrix.packed_shape(n_scores), precision)
    matrix.unpack(packed, n_scores)[...] = coefficients[1:]
    return Packed(packed, coefficients[0].copy())


class Block(Source):
    def __init__(
        self,
        matrix: Matrix,
        labels: np.ndarray,
        class_totals: np.ndarray,
        *,
        weights: np.ndarray | None = None,
        class_weights: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
        n_threads: int | None = None,
        weight_scale: float | None = None,
    ) -> None:
        """`labels` are codes below `len(class_totals)`, or a column of counts for each class.

        `class_totals` sum `weights` by class.
        """
        if class_weights is not None:
            class_totals = class_totals * class_weights
        if weight_scale is None:
            weight_scale = matrix.n_rows / float(class_totals.sum())
        self.n_scores = 1 if len(class_totals) == 2 else len(class_totals)
        self.class_totals, self.weight_scale = class_totals * weight_scale, weight_scale
        self.n_threads = n_threads
        self.has_counts = labels.ndim == 2
        self.link = link_for(self.n_scores, self.has_counts)
        row_scale = weight_scale
        if class_weights is not None:  # each factor must stay in float32's range by itself
            largest = float(class_weights.max())
            row_scale, class_weights = weight_scale * largest, class_weights / largest
        self.targets: Targets = (ClassCounts if self.has_counts else ClassCodes)(
            read_only(labels),
            _or_empty(weights, _NO_WEIGHTS),
            _or_empty(class_weights, _NO_WEIGHTS),
            row_scale,
            _or_empty(offsets, _NO_OFFSETS),
        )
        self._point_at(matrix, _ROW_ZERO, matrix.n_rows, matrix.n_rows)

    def _point_at(self, matrix: Matrix, starts: np.ndarray, run: int, n_rows: int) -> Block:
        self.matrix, self._starts, self._run, self.n_rows = matrix, starts, run, n_rows
        self.n_columns, self.n_head = matrix.n_columns, matrix.n_head
        self.precision = matrix.precision
        self.pass_cost = CALL_COST + n_rows * matrix.row_cost(self.n_scores)
        self.gram_cost = n_rows * matrix.gram_cost()
        return self

    def in_runs(self, starts: np.ndarray, run: int, n_rows: int) -> Block:
        """The first `n_rows` of the runs of `run` rows that begin at `starts`, in that order."""
        return copy.copy(self)._point_at(self.matrix, read_only(starts), run, n_rows)

    @property
    def is_whole(self) -> bool:
        """Whether it has all of its matrix's rows, in their order."""
        return self._starts is _ROW_ZERO

    @property
    def starts(self) -> np.ndarray:
        """Of the runs that it uses."""
        return self._starts[: -(-self.n_rows // self._run)]

    @property
    def rows(self) -> np.ndarray | slice:
        """Where the block's rows stand in its matrix and targets."""
        if self.is_whole:
            return slice(0, self.n_rows)
        return (self.starts[:, None] + np.arange(self._run)).ravel()[: self.n_rows]

    def margins(self, coefficients: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """Of centred coefficients, in float64 and without offsets, with shape (rows, scores).

        Several models may stand side by side, as further scores.
        """
        n_scores = coefficients.shape[1]
        cost = self.n_rows * self.matrix.row_cost(n_scores)
        job = Predict(
            self.scan(centre, FLOAT64, n_scores, 0, count_parts(cost)),
            link_for(n_scores),
            ClassCodes(_NO_LABELS, _NO_WEIGHTS, _NO_WEIGHTS, 1.0, _NO_OFFSETS),
            pack(self.matrix, coefficients, FLOAT64),
            passes.MARGINS,
            np.empty((self.n_rows, n_scores)),
            np.empty(0, np.intp),
            np.zeros(count_parts(cost)),
        )
        run_scan(job, cost, self.n_threads)
        return job.values

    def scoring_margins(self, coefficients: np.ndarray) -> np.ndarray:
        """As `margins` of uncentred coefficients, but only as exact as predictions are."""
        return self.margins(coefficients, np.zeros(self.n_columns))

    def reduce(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T:
        return function(self)

    def sample(self, n_rows: int) -> Block:
        if 2 * n_rows > self.n_rows:
            return self
        # Runs keep reads efficient. One at a random place in each stretch of rows covers sorted
        # data evenly, and has no period for the data to share.
        run = min(max(n_rows // self.matrix.n_sample_runs, 16), 256) // 16 * 16
        n_runs = max(1, n_rows // run)
        stretch = self.matrix.n_rows / n_runs
        if stretch < 2 * run:
            return self
        jitter = np.random.default_rng(n_runs).random(n_runs) * (stretch - run)
        starts = (np.arange(n_runs) * stretch + jitter).astype(np.int64)
        return self.in_runs(starts, run, n_runs * run)

    def portion(self, start: float, stop: float) -> Block | None:
        run = min(max(self.matrix.n_rows // self.matrix.n_sample_runs, 16), 256) // 16 * 16
        places = golden_sequence(self.matrix.n_rows // run)
        starts = run * np.flatnonzero((start <= places) & (places < stop))
        return self.in_runs(starts, run, len(starts) * run) if len(starts) else None

    def select(self, columns: np.ndarray) -> Block:
        return self.on(self.matrix.select(columns))

    def on(self, matrix: Matrix) -> Block:
        """The same rows with other columns."""
        return copy.copy(self)._point_at(matrix, self._starts, self._run, self.n_rows)

    def used_columns(self) -> np.ndarray | None:
        """The columns that hold any value, if most do not and dropping them would repay a copy."""
        matrix = self.matrix
        if not isinstance(matrix, SparseMatrix):
            return None
        indices = matrix.layout.indices[: matrix.layout.indptr[-1]]
        if len(indices) > 8 * matrix.n_columns * self.n_scores:
            return None
        used = np.zeros(matrix.n_columns, bool)
        used[0] = used[indices] = True  # a matrix needs a column
        return np.flatnonzero(used) if 2 * np.count_nonzero(used) < len(used) else None

    def centre(self) -> np.ndarray:
        return self.matrix.centre()

    def check_finite(self) -> None:
        self.matrix.check_finite()

    def scan(
        self, centre: np.ndarray, precision: np.dtype, n_scores: int, n_grams: int, n_parts: int
    ) -> Scan:
        padded_centre = _zeros(self.matrix, (padded(self.n_columns, SPAN),), precision)
        padded_centre[: self.n_columns] = centre
        shape = self.matrix.tile_shape(precision, n_scores, n_grams, self._run)
        layout = self.matrix.about(centre).layout
        return Scan(layout, padded_centre, shape, self._starts, self._run, 0, self.n_rows, n_parts)

    def count_summing_parts(self, cost: float, size: int) -> int:
        """Each has `size` sums of its own, which must stay small beside its work and beside X."""
        budget = max(PARTS_BUDGET, min(self.pass_cost / BUDGET_COST, 8 * PARTS_BUDGET))
        return count_parts(cost, max(2, min(cost / PART_SUM_COST, budget) / size))

    def sums(self, request: Request) -> Sums:
        coefficients, centre, precision, detail, direction = request
        matrix, n_scores, link, targets = (
            self.matrix,
            coefficients.shape[1],
            self.link,
            self.targets,
        )
        if n_scores < self.n_scores:  # see `squares`
            link, targets = link._replace(n_scores=1), targets._replace(offsets=_NO_OFFSETS)
        n_grams = detail.n_grams(n_scores)
        n_moments = 1 + (detail > Detail.GRADIENT) + (Detail.MEANS <= detail < Detail.HESSIAN)
        columns_shape = (n_moments, *matrix.packed_shape(n_scores))
        gram_shape = (n_grams, 1 + padded(self.n_head + 1, BLOCK), padded(self.n_columns + 1, SPAN))
        size = math.prod(columns_shape) + math.prod(gram_shape)
        cost = self.pass_cost - CALL_COST + n_grams * self.gram_cost
        n_parts = self.count_summing_parts(cost, size)
        job = Sum(
            self.scan(centre, precision, n_scores, n_grams, n_parts),
            link,
            targets,
            pack(matrix, coefficients, precision),
            _NO_MODEL[precision] if direction is None else pack(matrix, direction, precision),
            np.zeros((n_parts, passes.RESIDUALS + 2 * n_scores + n_grams + 8)),
            _zeros(matrix, (n_parts, *columns_shape), FLOAT64),
            _zeros(matrix, (n_parts, *gram_shape), FLOAT64) if n_grams else _NO_GRAMS,
            detail == Detail.HESSIAN,
            _SQUARES.get(detail, passes.BY_CURVATURE),
            _NO_FALLS[precision] if direction is None else np.zeros((n_parts, 2, SPAN), precision),
        )
        run_scan(job, cost, self.n_threads)
        return self._collect(job, n_grams).completed(detail)

    def _collect(self, job: Sum, n_grams: int) -> Sums:
        n_scores, d, head = job.link.n_scores, self.n_columns, self.n_head
        totals = add_parts(job.totals, self.n_threads)
        by_score = totals[passes.RESIDUALS :]
        moments = np.empty((job.columns.shape[1], 1 + d, n_scores))
        moments[:, 1:] = self.matrix.unpack(add_parts(job.columns, self.n_threads), n_scores)
        moments[0, 0], moments[1:, 0] = by_score[:n_scores], by_score[n_scores : 2 * n_scores]
        sums = Sums(float(totals[passes.WEIGHT]), float(totals[passes.LOSS]), *moments)
        if job.squares == passes.BY_WEIGHT:
            sums.diagonal, sums.squares = None, moments[1, :, :1].copy()
        if job.falls.size:
            sums.falls = job.falls.max(axis=(0, 2)).astype(FLOAT64)
        if n_grams:
            upper = add_parts(job.grams, self.n_threads)
            grams = sums.grams = np.empty((len(upper), 1 + head, 1 + d))
            grams[:, 0, 0] = by_score[2 * n_scores : 2 * n_scores + n_grams]
            grams[:, :, 1:] = upper[:, : 1 + head, :d]
            if head > self.matrix.n_numeric:
                levels = np.arange(1 + self.matrix.n_numeric, 1 + head)
                grams[:, levels, levels] = grams[:, 0, levels]
            if isinstance(self.matrix, SparseMatrix):
                grams[:, 1:, 1:] += upper[:, 1 : 1 + d, :d].swapaxes(1, 2)
            square = grams[:, :, : 1 + head]
            np.copyto(square, square.swapaxes(1, 2), where=_below_diagonal(1 + head))
        return sums


@functools.lru_cache(maxsize=1)
def _below_diagonal(size: int) -> np.ndarray:
    return np.tri(size, k=-1, dtype=bool)


def run_scan(job: Any, cost: float, n_threads: int | None) -> None:
    ranges = launches(job.scan.end, cost)
    for begin, end in ranges:
        if len(ranges) > 1:
            job = job._replace(scan=job.scan._replace(begin=begin, end=end))
        run(job, job.scan.n_parts, n_threads)


def predict(
    matrix: Matrix,
    coefficients: np.ndarray,
    output: int,
    dtype: np.dtype = FLOAT64,
    offsets: np.ndarray | None = None,
    n_threads: int | None = None,
) -> np.ndarray:
    """Margins, probabilities, their logarithms or class codes, by `output`, for uncentred X.

    The arithmetic is float64, since large column means cancel against the intercept.
    """
    n_rows, n_scores = matrix.n_rows, coefficients.shape[1]
    width = n_scores if output == passes.MARGINS else max(n_scores, 2)
    n_values = 0 if output == passes.CLASSES else n_rows
    cost = n_rows * matrix.row_cost(n_scores)
    n_parts = count_parts(cost)
    shape = matrix.tile_shape(FLOAT64, n_scores, 0, n_rows)._replace(margins_only=True)
    centre = np.zeros(padded(matrix.n_numeric, SPAN))
    job = Predict(
        Scan(matrix.layout, centre, shape, _ROW_ZERO, n_rows, 0, n_rows, n_parts),
        link_for(n_scores),
        ClassCodes(_NO_LABELS, _NO_WEIGHTS, _NO_WEIGHTS, 1.0, _or_empty(offsets, _NO_OFFSETS)),
        pack(matrix, coefficients, FLOAT64),
        output,
        np.empty((n_values, width), dtype),
        np.empty(n_rows - n_values, np.intp),
        np.zeros(n_parts),
    )
    run_scan(job, cost, n_threads)
    if not math.isfinite(sum(job.checksums.tolist())):
        matrix.check_finite()
    return job.classes if output == passes.CLASSES else job.values
