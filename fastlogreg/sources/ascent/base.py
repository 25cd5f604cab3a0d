"""What dual ascent does alike on every layout. All values are sums over the rows, not means."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ...kernels.ascent.guesses import CURVATURE, DISTANCE, LOSS, Approach
from ...kernels.parts import add_parts
from ...kernels.products import SPAN
from ...kernels.runtime.memory import aligned_zeros
from ..block import Block, pack, run_scan
from ..matrices import FLOAT64
from ..source import Sums

ONE_ROW = 0.5  # curvature. With less damping, a rare class would drift far between its rows


class Setting(NamedTuple):
    """The problem, with a first row for the intercepts in each array."""

    block: Block
    centre: np.ndarray
    squares: np.ndarray  # each centred column's mean square
    ridge: np.ndarray
    prices: np.ndarray  # of the gradient's squares, in the duality gap
    fit_intercept: bool
    seed: int | None = 0  # None keeps the rows in order
    batch_size: int | None = None  # the most


class Progress(NamedTuple):
    """Estimates from the rows as an epoch met them."""

    value: float
    distance: float  # the part of the duality gap that is between guesses and residuals
    remainder: float  # the part that the ridge must pay for
    imbalance: float  # the part that comes of residuals whose sum is not zero
    uphill: bool  # whether the epoch's step has passed the minimum


class Ascent(ABC):
    """Subclasses keep coefficient-sized arrays in shapes of their own, in float32."""

    least_damping: float
    first_damping: float
    _prices: np.ndarray  # without the intercepts'
    _gradient: np.ndarray  # of the objective, if the guesses were the residuals
    _step: np.ndarray  # of the last epoch

    def __init__(self, setting: Setting, start: np.ndarray, gradient: np.ndarray | None) -> None:
        """With the objective's `gradient`, guesses start as the residuals. Otherwise as zeros."""
        self._setting, totals = setting, setting.block.class_totals
        self._weight = float(totals.sum())
        self._curvatures = (totals * (1 - totals / self._weight))[-setting.block.n_scores :]
        self._rng = None if setting.seed is None else np.random.default_rng([setting.seed, 1])
        self.n_rows_read = 0

    @abstractmethod
    def coefficients(self) -> np.ndarray: ...

    @abstractmethod
    def _run(self, damping: float, momentum: float) -> tuple[np.ndarray, float]:
        """Update `_gradient` and `_step`. Return the epoch's sums, and the penalty."""

    @abstractmethod
    def _intercept_gradient(self) -> np.ndarray: ...

    @abstractmethod
    def _guesses_by_position(self) -> tuple[Block, np.ndarray]:
        """The rows on the original X, in any order, and their guesses in that order."""

    def epoch(self, damping: float, momentum: float) -> Progress:
        """`damping` is the share of the Hessian that holds the coefficients back."""
        sums, penalty = self._run(float(damping), float(momentum))  # which keeps float32
        self._curvatures, gradient = sums[CURVATURE, : len(self._curvatures)], self._gradient
        remainder = float(np.vdot(gradient * self._prices, gradient))
        imbalance = self._setting.prices[0] * float(np.sum(self._intercept_gradient() ** 2))
        uphill = np.vdot(gradient, self._step) > 0
        return Progress(
            sums[LOSS, 0] + penalty, sums[DISTANCE, 0], remainder, imbalance, bool(uphill)
        )

    @abstractmethod
    def refresh(self) -> None:
        """Undo what rounding has added to the gradient over many epochs."""

    def _shuffled(self, count: int, last_is_short: bool) -> np.ndarray:
        order = np.arange(count)
        if self._rng is not None:
            self._rng.shuffle(order[: count - last_is_short])
        return order

    def approach(self, coefficients: np.ndarray, precision: np.dtype) -> Sums:
        """A pass that moves the probabilities towards the guesses, as far as a proof allows.

        The result has the change in the gradient, and the squared distance in the loss's place.
        """
        block, guesses = self._guesses_by_position()
        matrix, n_scores = block.matrix, block.n_scores
        shape = matrix.packed_shape(n_scores)
        n_parts = block.count_summing_parts(block.pass_cost, shape[0] * shape[1])
        job = Approach(
            block.scan(self._setting.centre, precision, n_scores, 0, n_parts),
            block.link,
            block.targets,
            pack(matrix, coefficients, precision),
            guesses,
            np.zeros((n_parts, 1 + n_scores + 8)),
            aligned_zeros((n_parts, 1, *shape), FLOAT64),
            np.zeros((n_parts, 2, SPAN), precision),
        )
        run_scan(job, block.pass_cost, block.n_threads)
        totals = job.totals.sum(axis=0)
        slopes = matrix.unpack(add_parts(job.columns, block.n_threads)[0], n_scores)
        gradient = np.vstack([totals[1 : 1 + n_scores] * self._setting.fit_intercept, slopes])
        falls = job.falls.max(axis=(0, 2)).astype(FLOAT64)
        return Sums(self._weight, abs(totals[0]), gradient, falls=falls)
