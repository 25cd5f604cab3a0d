"""A block's rows as the batches of an epoch, and the launching of compiled steps over them."""

import math

import numpy as np
from scipy import sparse

from ..costs import SCATTERED_PASSES, STEP_COST
from ..kernels.epoch import Epoch, State
from ..kernels.runtime.memory import aligned_zeros
from ..kernels.runtime.parallel import launches, run
from ..kernels.small_epoch import SmallEpoch
from . import rows
from .array_block import ArrayBlock
from .block import Block, pack
from .matrices import FLOAT64, SparseMatrix

LONGEST_RUN = 256
MOST_SMALL_UPDATES = 1 << 21  # of coefficients in an epoch: about two milliseconds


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
    # The plain loop updates every coefficient at each step, which wide sparse rows cannot afford.
    n_updates = math.ceil(block.n_rows / batch_size) * coefficients.size
    if type(block) is ArrayBlock and n_updates <= MOST_SMALL_UPDATES:
        return _take_small_steps(block, coefficients, batch_size, rates, shrinkage)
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


def _take_small_steps(
    block: Block,
    coefficients: np.ndarray,
    batch_size: int,
    rates: tuple[float, float],
    shrinkage: np.ndarray,
) -> np.ndarray:
    pieces = [X for _, X in rows.pieces(block, np.zeros(block.n_columns), 1)]
    if isinstance(pieces[0], np.ndarray):
        X = np.vstack(pieces)
        indptr = np.arange(len(X) + 1) * X.shape[1]
        stored = X.ravel(), np.tile(np.arange(X.shape[1]), len(X)), indptr
    else:
        csr = sparse.vstack(pieces, "csr")
        stored = csr.data, csr.indices.astype(np.intp), csr.indptr.astype(np.intp)
    weights, shares = rows.weights(block), block.targets.shares(block.rows, len(block.class_totals))
    updates = np.column_stack([shrinkage, np.full(len(shrinkage), rates[0])])
    updates[0, -1], result = rates[1], np.array(coefficients, FLOAT64, order="C")
    observed = np.multiply(weights[:, None], shares[:, -block.n_scores :], order="C")
    state = np.array(rows.offsets(block), order="C"), result, np.zeros_like(result), updates
    run(SmallEpoch(*stored, weights, observed, *state, batch_size))
    return result
