"""Dual ascent on dense rows: batches that threads share, read where they lie."""

import numpy as np
from scipy import sparse

from ...costs import BATCH_PART_COST
from ...kernels.ascent.dense import GROUP, DenseEpoch, Metric
from ...kernels.ascent.guesses import EXPECTED, FOUND
from ...kernels.products import BLOCK, SPAN, padded
from ...kernels.runtime.limits import allowed_threads
from ...kernels.runtime.memory import aligned_zeros
from ...kernels.runtime.parallel import launches, run
from .. import rows
from ..block import Block, pack
from ..matrices import FLOAT32, FLOAT64, RowMatrix
from .base import ONE_ROW, Ascent, Setting

RANK = 32  # principal directions that get damping of their own
SAMPLE = 2048  # rows that they are found from
FLATTEST = 0.003  # of a column's variance, for the other directions: float32 must invert the ratio
LEAST_BATCH, FEWEST_BATCHES, MOST_PARTS = 256, 32, 16
RUN_BYTES = 1024  # of neighbouring rows, which read about as fast as all in order
DOUBT = 0.25  # the curvature of such a row
CROWDED = 1.1  # times what its rows expected: a score whose steps are this large needs more damping


def _power_of_two(most: float) -> int:
    return 1 << int(max(most, 1)).bit_length() - 1


def _sample(setting: Setting) -> tuple[np.ndarray, np.ndarray]:
    """Some rows after a 1, and what they were shifted by to centre them better.

    Columns that are off centre share a direction with the intercept, which is slow to settle.
    """
    block, centre = setting.block, setting.centre
    pieces = (X for _, X in rows.pieces(block.sample(SAMPLE), centre, 1))
    sample = np.vstack([X.toarray() if sparse.issparse(X) else X for X in pieces], dtype=FLOAT32)
    sample[:, 0], shift = setting.fit_intercept, np.zeros(block.n_columns)
    if setting.fit_intercept and not setting.ridge[0]:
        numeric = slice(block.matrix.n_numeric)
        means = centre[numeric] + sample[:, 1:][:, numeric].mean(axis=0)
        shift[numeric] = means.astype(FLOAT32) - centre[numeric]
        sample[:, 1:] -= shift.astype(FLOAT32)
    return sample, shift


def _principal(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Up to RANK + 1 leading eigenvalues of its second moments, and their vectors as rows.

    By subspace iteration (Halko, Martinsson and Tropp, 2011).
    """
    basis = sample[:: max(len(sample) // (RANK + 8), 1)][: RANK + 8].T
    for _ in range(2):
        basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
    projected = sample @ basis
    values, vectors = np.linalg.eigh(projected.T @ projected / len(sample))
    return values[::-1][: RANK + 1], (basis @ vectors).T[::-1][: RANK + 1]


class DenseAscent(Ascent):
    """Its arrays have a padded line for each score, with the intercept after the columns."""

    least_damping, first_damping = 1e-3, 0.03

    def __init__(self, setting: Setting, start: np.ndarray, gradient: np.ndarray | None) -> None:
        super().__init__(setting, start, gradient)
        block, matrix = setting.block, setting.block.matrix
        self._n_columns, self._width = block.n_columns, padded(block.n_columns + 1, SPAN)
        self._ridge, self._prices = self._line(setting.ridge), self._line(setting.prices)
        self._prices[self._n_columns] = 0
        sample, self._shift = _sample(setting)
        self._model = pack(matrix, start, FLOAT32)
        self._model.intercepts[:] += self._shift @ start[1:]
        self._loss_gradient = aligned_zeros((block.n_scores, self._width), FLOAT64)
        self._step = np.zeros_like(self._loss_gradient, FLOAT32)
        self._crowding = np.ones(block.n_scores)
        self._kinds: dict[int, tuple[np.ndarray, np.ndarray, float]] = {}
        self._find_directions(sample)

        # Rows are dealt to groups once, and epochs shuffle the groups.
        places, self._run_length = np.arange(matrix.n_rows)[block.rows], 16
        if isinstance(matrix, RowMatrix):
            self._run_length = _power_of_two(min(RUN_BYTES / 4 / block.n_columns, 16))
        if self._run_length == 1 and block.targets.weights.size:
            places = places[rows.sample_weights(block) > 0]
        starts, self._n_rows = places[:: self._run_length], len(places)
        self._starts = starts[self._shuffled(len(starts), len(places) % self._run_length > 0)]
        self._guesses = aligned_zeros((block.n_scores, padded(len(places), GROUP) + 16), FLOAT32)
        self._changes = aligned_zeros((MOST_PARTS, 1, *self._model.packed.shape), FLOAT32)
        if gradient is not None:
            still = self._metric(self._curvatures + 1)[0]
            still = still._replace(diagonals=0 * still.diagonals)
            self._sweep(still, np.zeros((block.n_scores, 2), FLOAT32), self._step, FEWEST_BATCHES)
        self._gradient = (self._loss_gradient + self._ridge * self._lines()).astype(FLOAT32)

    def _line(self, values: np.ndarray) -> np.ndarray:
        line = aligned_zeros((self._width,), FLOAT32)
        line[: len(values)] = np.roll(values, -1)
        return line

    def _lines(self) -> np.ndarray:
        lines = self._model.packed[: len(self._curvatures)].copy()
        lines[:, self._n_columns] = self._model.intercepts
        return lines

    def _find_directions(self, sample: np.ndarray) -> None:
        """Model the columns' second moments as `_variances` on the diagonal, plus V'V."""
        squares, ridge = self._setting.squares, self._setting.ridge
        # A rare column is held by its ridge, and should not look wide once it is standardised.
        held = ridge / (self.first_damping * self._curvatures.mean())
        variances = squares + np.minimum(squares[1:].mean() / 20, held / 3) + 1e-30
        sample = sample / np.sqrt(variances, dtype=FLOAT32)
        values, vectors = _principal(sample)
        level = max(float(values[-1]), FLATTEST)
        vectors = vectors * np.sqrt(np.maximum(values - level, 0)[:, None] * variances)
        self._directions = aligned_zeros((RANK, self._width), FLOAT32)
        self._directions[: len(vectors) - 1, : len(squares)] = np.roll(vectors[:-1], -1, axis=1)
        self._variances, self._squares = self._line(level * variances), self._line(squares)
        self._rest = max(1 - values[:-1].sum() * len(sample) / np.vdot(sample, sample), 0)
        # With less damping, a row that is in doubt would undo most of its own step.
        self._least = DOUBT * self._rest * np.sum(squares / variances) / level
        self._least -= np.median(ridge[1:] / variances[1:]) / level

    def _inverse(self, level: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Of the ridge plus sqrt(2) ** level times those moments: A, S and a row's leverage."""
        if level not in self._kinds:
            damping, live = 2 ** (level / 2), self._n_columns + self._setting.fit_intercept
            diagonal = np.zeros(self._width, FLOAT32)
            diagonal[:live] = 1 / (self._ridge + damping * self._variances)[:live]
            directions = self._directions.astype(np.float64)
            gram = directions * diagonal @ directions.T
            core = np.linalg.inv(gram + np.eye(RANK) / damping)
            leverage = self._rest * (diagonal @ self._squares) + np.vdot(core, gram) / damping
            self._kinds[level] = diagonal, core.astype(FLOAT32), leverage
        return self._kinds[level]

    def _metric(self, dampings: np.ndarray) -> tuple[Metric, np.ndarray]:
        """Dampings are rounded, so that many classes share few inverses."""
        levels, kinds = np.unique(np.ceil(2 * np.log2(dampings)).astype(int), return_inverse=True)
        diagonals, cores, leverages = map(
            np.array, zip(*map(self._inverse, levels.tolist()), strict=True)
        )
        by_score = np.zeros((len(kinds), 2), FLOAT32)
        by_score[:, 0], by_score[:, 1] = np.outer([0.1, 0.9], leverages[kinds])
        return Metric(kinds, diagonals, cores, self._directions), by_score

    def _run(self, damping: float, momentum: float) -> tuple[np.ndarray, float]:
        # A batch's share of the Hessian must not exceed the damping, or its step would overshoot.
        n_batches = max(np.median(self._crowding) / damping, FEWEST_BATCHES)
        n_batches = min(n_batches, self._n_rows / LEAST_BATCH)
        if self._setting.batch_size:
            n_batches = max(n_batches, self._n_rows / max(self._setting.batch_size, GROUP))
        n_batches = max(int(n_batches), 1)
        dampings = np.maximum(damping, self._crowding / n_batches) * self._curvatures
        least = self._least * damping / self.first_damping
        metric, leverages = self._metric(np.maximum(dampings, least) + ONE_ROW)

        before, carried = self._lines(), momentum * self._step
        diagonals, directions = metric.diagonals[metric.kinds], metric.directions
        pull = diagonals * (self._gradient + self._ridge * carried)
        inner = np.matvec(metric.cores[metric.kinds], pull @ directions.T)
        pull -= diagonals * (inner @ directions)
        sums = self._sweep(metric, leverages, (carried - pull) / n_batches, n_batches)
        if self.n_rows_read > self._n_rows:  # the first epoch's rows all push the same way
            crowded = sums[FOUND] > CROWDED * sums[EXPECTED]
            self._crowding[crowded & (2 * self._crowding <= n_batches)] *= 2

        if len(before) > 1:  # the loss cannot tell, and the ridge prefers it
            slopes = self._model.packed[: len(before)]
            slopes -= slopes.mean(axis=0)
            self._model.intercepts[:] -= self._model.intercepts.mean()
        lines = self._lines()
        shrinkage = self._ridge * lines
        self._step = lines - before
        self._gradient = (self._loss_gradient + shrinkage).astype(FLOAT32)
        return sums, float(np.vdot(shrinkage, lines)) / 2

    def _sweep(
        self, metric: Metric, leverages: np.ndarray, drift: np.ndarray, n_batches: int
    ) -> np.ndarray:
        block, n_rows, n_scores = self._setting.block, self._n_rows, len(leverages)
        groups, runs = (
            self._shuffled(-(-n_rows // GROUP), n_rows % GROUP > 0),
            GROUP // self._run_length,
        )
        starts = self._starts[
            (groups[:, None] * runs + np.arange(runs)).ravel()[: len(self._starts)]
        ]
        block = block.in_runs(starts, self._run_length, n_rows)
        most = min(n_rows / GROUP, block.pass_cost / BATCH_PART_COST) / n_batches
        n_parts = _power_of_two(min(most, MOST_PARTS))
        scan = block.scan(self._setting.centre + self._shift, FLOAT32, 2, 0, n_parts)
        height = GROUP if isinstance(block.matrix, RowMatrix) else scan.shape.height
        scan = scan._replace(shape=scan.shape._replace(n_rows=GROUP, height=height))
        precisions = metric.diagonals[len(metric.diagonals) // 2].copy()
        precisions[self._n_columns] = 0
        precisions /= precisions @ self._squares + 1e-30
        sums = np.zeros((n_parts + 1, FOUND + 1, n_scores + 8))
        job = DenseEpoch(
            scan,
            block.link,
            block.targets,
            self._model,
            self._guesses,
            self._loss_gradient,
            sums,
            self._changes[:n_parts],
            drift,
            groups,
            metric,
            precisions,
            leverages,
            self._n_columns,
            n_batches,
            min(-(-n_scores // BLOCK), n_parts),
            _power_of_two(min(allowed_threads(block.n_threads), n_parts)),
            np.zeros(1, np.int64),
        )
        for first, last in launches(n_batches, block.pass_cost):
            begin, end = (GROUP * (len(groups) * i // n_batches) for i in (first, last))
            part, job.n_done[0] = scan._replace(begin=begin, end=min(end, n_rows)), 0
            run(job._replace(scan=part, n_batches=last - first), n_parts, block.n_threads)
        self.n_rows_read += n_rows
        return sums.sum(axis=0)[:, :n_scores]

    def refresh(self) -> None:
        """Its gradient is summed in float64."""

    def _intercept_gradient(self) -> np.ndarray:
        return self._gradient[:, self._n_columns]

    def coefficients(self) -> np.ndarray:
        slopes = self._setting.block.matrix.unpack(self._model.packed, len(self._curvatures))
        return np.vstack([self._model.intercepts - self._shift @ slopes, slopes])

    def _guesses_by_position(self) -> tuple[Block, np.ndarray]:
        block = self._setting.block.in_runs(self._starts, self._run_length, self._n_rows)
        return block, self._guesses
