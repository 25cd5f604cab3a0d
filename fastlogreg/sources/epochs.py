"""A block's rows as the batches of an epoch, and the launching of compiled steps over them."""

import math

import numpy as np

from ..costs import SCATTERED_PASSES, STEP_COST
from ..kernels import dual
from ..kernels.epoch import Epoch, State
from ..kernels.runtime.memory import aligned_zeros
from ..kernels.runtime.parallel import launches, run
from .block import Block, pack
from .matrices import FLOAT64, SparseMatrix

LONGEST_RUN = 256


class Order:
    """All rows once. Runs of neighbouring rows are shuffled, so X is read fast and not copied."""

    def __init__(
        self, block: Block, batch_size: int, longest: int, rng: np.random.Generator | None
    ) -> None:
        """Batches of `batch_size` rows are made of whole runs, of at most `longest` rows."""
        longest = min(max(longest, 1), LONGEST_RUN)
        self.block = block
        self.run = next(run for run in range(longest, 0, -1) if batch_size % run == 0)
        self.starts = np.arange(0, block.n_rows, self.run)
        self.shuffled = rng is not None and batch_size < block.n_rows
        if rng is not None and self.shuffled:
            rng.shuffle(self.starts[: block.n_rows // self.run])  # a short run stays last

    def batch(self, begin: int, end: int) -> Block:
        """The rows between two positions, of which the first begins a run."""
        starts, n_rows = self.starts[begin // self.run :], end - begin
        return self.block.in_runs(starts, self.run if self.shuffled else n_rows, n_rows)

    def sample(self, begin: int, end: int, n_rows: int) -> Block:
        """At least about `n_rows` rows of a batch, spread over it."""
        step = (end - begin) // max(n_rows, self.run)
        if step < 2:
            return self.batch(begin, end)
        starts = self.starts[begin // self.run : end // self.run : step].copy()
        return self.block.in_runs(starts, self.run, len(starts) * self.run)


def take_steps(
    order: Order,
    coefficients: np.ndarray,
    batch_size: int,
    rates: tuple[float, float],
    shrinkage: np.ndarray,
) -> np.ndarray:
    """Uncentred coefficients after an epoch. `rates` are the slopes' and the intercepts'.

    See `kernels.epoch.State` for `shrinkage`.
    """
    block = order.batch(0, order.block.n_rows)
    matrix, n_scores, precision = block.matrix, block.n_scores, block.precision
    model = pack(matrix, coefficients, precision)
    exact = model.packed if precision == FLOAT64 else pack(matrix, coefficients, FLOAT64).packed
    gradient, slopes = aligned_zeros((1, *exact.shape), FLOAT64), matrix.unpack(exact, n_scores)
    n_dense = 0 if isinstance(matrix, SparseMatrix) else matrix.n_numeric
    state = State(
        exact.reshape(-1),
        model.packed.reshape(-1),
        gradient.reshape(-1),
        slopes.strides[0] // exact.itemsize,
        slopes.strides[1] // exact.itemsize,
        n_scores,
        shrinkage,
        np.zeros((matrix.n_columns, 2), np.int64),
        np.arange(matrix.n_columns + 1),
        n_dense,
    )
    scan = block.scan(np.zeros(matrix.n_columns), precision, n_scores, 0, 1)
    parts = block.link, block.targets, model, gradient, np.zeros(n_scores), state, batch_size
    n_steps = math.ceil(block.n_rows / batch_size)
    # Scattered rows and the lazy penalty make these steps several times dearer than a pass.
    cost = SCATTERED_PASSES * block.pass_cost + n_steps * (STEP_COST + 4 * n_dense * n_scores)
    for first, last in launches(n_steps, cost):
        part = scan._replace(begin=first * batch_size, end=min(last * batch_size, block.n_rows))
        run(Epoch(part, *parts, *rates, last == n_steps))
    return np.vstack([model.intercepts, slopes])


def typical_squared_length(block: Block) -> float:
    """Of a sparse row, from some of the entries. Infinite for other layouts."""
    if not isinstance(block.matrix, SparseMatrix):
        return math.inf
    data, _, indptr = block.matrix.layout
    values = data[: indptr[-1] : indptr[-1] // 50_000 | 1].astype(FLOAT64)
    return float(values @ values) / max(len(values), 1) * int(indptr[-1]) / block.matrix.n_rows


class DualAscent:
    """Epochs of `kernels.dual` on a block of sparse rows, from a model with no slopes."""

    def __init__(self, block: Block, start: np.ndarray, rate: float, intercept_rate: float) -> None:
        self._block, self._rates = block, (rate, intercept_rate)
        self._model = pack(block.matrix, start, FLOAT64)
        self._guesses = np.zeros((block.n_rows, block.n_scores))
        self._rng = np.random.default_rng(0)

    def epoch(self) -> tuple[float, float]:
        """The rows' loss and the gap that they show, both as sums."""
        block = Order(self._block, 4, 4, self._rng).batch(0, self._block.n_rows)
        scan, model = (
            block.scan(np.zeros(block.n_columns), FLOAT64, block.n_scores, 0, 1),
            self._model,
        )
        totals = np.zeros(2)
        state = model, model.packed[None], self._guesses, *self._rates, totals
        for begin, end in launches(block.n_rows, 2 * block.pass_cost):
            run(dual.Ascend(scan._replace(begin=begin, end=end), block.link, block.targets, *state))
        # Free intercepts need residuals that sum to zero: a step of the method of multipliers.
        model.intercepts[:] -= self._rates[1] * self._guesses.sum(axis=0)
        return totals[dual.LOSS], totals[dual.GAP]

    def coefficients(self) -> np.ndarray:
        slopes = self._block.matrix.unpack(self._model.packed, self._block.n_scores)
        return np.vstack([self._model.intercepts, slopes])
