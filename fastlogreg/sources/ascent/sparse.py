"""Dual ascent on sparse rows and on categories: sequential steps on one shuffled copy."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...costs import SCATTERED_PASSES
from ...kernels.ascent.guesses import FOUND
from ...kernels.ascent.sparse import Copy, Scaled, SparseEpoch
from ...kernels.passes import Packed, Scan
from ...kernels.products import padded
from ...kernels.runtime.memory import aligned_zeros
from ...kernels.runtime.parallel import count_parts, launches, read_only, run
from ...kernels.sparse import Sparse
from ...kernels.tiles import TileShape
from .. import rows
from ..block import Block, run_scan
from ..matrices import FLOAT32, FLOAT64, Matrix, SparseMatrix
from .base import ONE_ROW, Ascent, Setting

RUN = 64  # rows of the copy that stay together. They are strangers in X, so that is no harm
LARGEST_BATCH = 16  # its rows' reads overlap, and fill a vector
DAMPED = 2  # times its ridge: a column with less curvature gets no damping
INTERCEPT_SHARE = 0.1  # of the damping. It has no ridge to pay for a gradient that is left
# The rows with the largest gaps are visited again if they hold most of the gap.
HARD_SHARES, HARD_GAP, HARD_WORK = (0.05, 0.005), 0.8, 0.5


class Shuffled(NamedTuple):
    """The rows that have weight, in float32, with the commonest columns first."""

    X: Sparse
    targets: Any
    rows: np.ndarray  # of the original
    columns: np.ndarray
    seed: int | None


# A path's fits share one copy, which goes when their block does.
_copies: weakref.WeakKeyDictionary[Block, Shuffled] = weakref.WeakKeyDictionary()


def row_lengths(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, SparseMatrix):
        return np.diff(matrix.layout.indptr)
    return np.broadcast_to(matrix.n_numeric + len(matrix.categories), matrix.n_rows)


def _shuffle(setting: Setting) -> Shuffled:
    block = setting.block
    matrix, places = block.matrix, np.arange(block.matrix.n_rows)[block.rows]
    if block.targets.weights.size:
        places = places[rows.sample_weights(block) > 0]
    if setting.seed is not None:
        np.random.default_rng(setting.seed).shuffle(places)
    indptr = np.zeros(len(places) + 1, np.int64)
    np.cumsum(row_lengths(matrix.about(setting.centre))[places], out=indptr[1:])
    starts = np.full(matrix.n_rows, -1)
    starts[places] = indptr[:-1]
    # By exponent alone, which takes a radix sort. Common columns then share cache lines.
    squares = setting.squares[1:]
    columns = np.argsort(-np.frexp(squares + 1e-300)[1].astype(np.int16), kind="stable")
    numbers = np.empty(len(columns), np.int32)
    numbers[columns] = np.arange(len(columns))
    X = Sparse(np.empty(indptr[-1], FLOAT32), np.empty(indptr[-1], np.int32), indptr)
    cost = matrix.n_rows * matrix.row_cost(1)
    scan = block.scan(setting.centre, block.precision, 2, 0, count_parts(cost))
    run_scan(Copy(scan._replace(end=matrix.n_rows), starts, numbers, X), cost, block.n_threads)
    by_row = {name: getattr(block.targets, name) for name in ("labels", "weights", "offsets")}
    targets: Any = block.targets
    targets = targets._replace(
        **{name: read_only(array[places]) for name, array in by_row.items() if array.size}
    )
    return Shuffled(X, targets, places, columns, setting.seed)


class SparseAscent(Ascent):
    """Its arrays cover the intercepts and the damped columns. The others' gradient is zero."""

    least_damping, first_damping = 1e-5, 0.01

    def __init__(self, setting: Setting, start: np.ndarray, gradient: np.ndarray | None) -> None:
        super().__init__(setting, start, gradient)
        block, n_scores = setting.block, setting.block.n_scores
        if block not in _copies or _copies[block].seed != setting.seed:
            _copies[block] = _shuffle(setting)
        self._copy = copy = _copies[block]
        order = np.append(0, 1 + copy.columns)
        self._all_ridge = setting.ridge[order, None].astype(FLOAT32)
        squares = setting.squares[order, None].astype(FLOAT32)
        most = self._curvatures.mean() * squares
        self._n_damped = 1 + np.flatnonzero(most >= DAMPED * self._all_ridge).max(initial=0)
        self._ridge, self._squares = self._all_ridge[: self._n_damped], squares[: self._n_damped]
        self._prices = setting.prices[order[: self._n_damped], None].astype(FLOAT32)
        self._prices[0] = 0
        width = 2 if n_scores == 1 else padded(n_scores, 16)
        self._model = Packed(aligned_zeros((len(order) - 1, width), FLOAT32), start[0].copy())
        self._slopes = self._model.packed[:, :n_scores]
        self._guesses = np.zeros((n_scores, len(copy.rows)), FLOAT32)
        self._gaps = np.zeros(len(copy.rows), FLOAT32)
        scales = self._model.packed.ravel() if n_scores == 1 else np.zeros(len(order) - 1, FLOAT32)
        self._X, self._scales = Scaled(*copy.X, scales), scales[1::2] if n_scores == 1 else scales
        self._leverages = np.zeros((n_scores, 2), FLOAT32)
        self._step = np.zeros((self._n_damped, n_scores), FLOAT32)
        self._gradient = (self._ridge * start[order[: self._n_damped]]).astype(FLOAT32)
        if gradient is not None:
            self._slopes[...] = start[order[1:]]
            self._sweep(np.zeros(1, np.int64), len(copy.rows), len(copy.rows), LARGEST_BATCH)
            self._adopt(gradient[order])
        self._scales[self._n_damped - 1 :] = -1 / self._all_ridge[self._n_damped :, 0]
        self._leverages[:, 1] = 1

    def _adopt(self, gradient: np.ndarray) -> None:
        """Columns without damping move at once to where their gradient is zero."""
        count = self._n_damped
        self._gradient[...] = gradient[:count]
        self._slopes[count - 1 :] -= gradient[count:] / self._all_ridge[count:]

    def refresh(self) -> None:
        """The gradient is inferred from float32 steps, whose errors the damping magnifies."""
        (data, indices, indptr), guesses = self._copy.X, self._guesses.T.astype(FLOAT64)
        gradient = self._all_ridge * np.vstack([self._model.intercepts, self._slopes])
        gradient[0] += guesses.sum(axis=0) * self._setting.fit_intercept
        for begin, end in launches(len(guesses), 50 * len(data)):  # SciPy copies what it multiplies
            held = slice(indptr[begin], indptr[end])
            arrays = data[held], indices[held], indptr[begin : end + 1] - indptr[begin]
            gradient[1:] += (
                csr_array(arrays, (end - begin, len(self._slopes))).T @ guesses[begin:end]
            )
        self._adopt(gradient)
        self.n_rows_read += len(guesses)

    def _damped_coefficients(self) -> np.ndarray:
        return np.vstack(
            [self._model.intercepts, self._slopes[: self._n_damped - 1]], dtype=FLOAT32
        )

    def _run(self, damping: float, momentum: float) -> tuple[np.ndarray, float]:
        n_rows, before = len(self._gaps), self._damped_coefficients()
        # The rows of a batch share their common columns, which the damping must allow for.
        fitting = min(4 * damping * n_rows**2 / max(len(self._copy.X.data), 1), LARGEST_BATCH)
        batch_size = (
            1 << int(max(min(fitting, self._setting.batch_size or RUN), 1)).bit_length() - 1
        )
        metric = self._ridge + self._squares * float(damping * self._curvatures.mean()) + 1e-30
        metric = metric.repeat(len(self._curvatures), axis=1)
        share = max(INTERCEPT_SHARE * damping, 2 * batch_size / n_rows)
        metric[0] = self._ridge[0] + share * self._curvatures + ONE_ROW
        self._scales[: self._n_damped - 1] = -1 / metric[1:, 0]
        self._leverages[:, 0] = self._setting.fit_intercept / metric[0]
        carried = momentum * self._step
        drift = carried - (self._gradient + self._ridge * carried) / metric
        drift[0] *= self._setting.fit_intercept
        self._model.intercepts[:] += drift[0]
        self._slopes[: self._n_damped - 1] += drift[1:]

        starts = RUN * self._shuffled(-(-n_rows // RUN), n_rows % RUN > 0)
        sums = self._sweep(starts, RUN, n_rows, batch_size)
        self._revisit()

        self._step = self._damped_coefficients() - before
        self._gradient += self._ridge * self._step - metric * (self._step - drift)
        squares = np.einsum("jk,jk->j", self._slopes, self._slopes)
        return sums, float(squares @ self._all_ridge[1:, 0]) / 2

    def _revisit(self) -> None:
        """Near twins with different labels take hundreds of steps, but there are few of them."""
        gaps, indptr = self._gaps, self._copy.X.indptr
        for share in HARD_SHARES if self._rng is not None else ():
            sample = np.sort(gaps[:: len(gaps) // 20_000 + 1])
            hardest = sample[-int(share * len(sample)) - 1 :]
            if not hardest.sum() > HARD_GAP * sample.sum():
                return
            hard = np.flatnonzero(gaps >= hardest[0])
            work = np.sum(indptr[hard + 1] - indptr[hard]) + 10 * len(hard)
            n_sweeps = int(HARD_WORK * (indptr[-1] + 10 * len(gaps)) / work)
            visits = self._rng.permuted(np.tile(hard, (n_sweeps, 1)), axis=1).ravel()  # type: ignore[union-attr]
            self._sweep(visits, 1, len(visits), 1)

    def _sweep(self, starts: np.ndarray, length: int, n_rows: int, batch_size: int) -> np.ndarray:
        """Steps on `n_rows` rows, in runs of `length` from `starts`."""
        block, copy = self._setting.block, self._copy
        shape = TileShape(LARGEST_BATCH, 0, 0, 2)
        scan = Scan(self._X, np.zeros(0, FLOAT32), shape, starts, length, 0, n_rows, 1)
        sums = np.zeros((FOUND + 1, block.n_scores))
        state = self._model, self._guesses, self._gaps, sums, self._leverages
        cost = SCATTERED_PASSES * block.pass_cost * n_rows / block.n_rows / batch_size
        for first, last in launches(-(-n_rows // RUN), cost):
            part = scan._replace(begin=RUN * first, end=min(RUN * last, n_rows))
            run(SparseEpoch(part, block.link, copy.targets, *state, batch_size))
        self.n_rows_read += n_rows
        return sums

    def _intercept_gradient(self) -> np.ndarray:
        return self._gradient[0]

    def coefficients(self) -> np.ndarray:
        result = np.empty((1 + len(self._slopes), self._slopes.shape[1]))
        result[0], result[1 + self._copy.columns] = self._model.intercepts, self._slopes
        return result

    def _guesses_by_position(self) -> tuple[Block, np.ndarray]:
        block = self._setting.block
        guesses = np.zeros((block.n_scores, block.matrix.n_rows), FLOAT32)
        guesses[:, self._copy.rows] = self._guesses
        return block, np.ascontiguousarray(guesses[:, block.rows])
