"""A first epoch of SGD that needs no learning rate, where a Hessian is affordable.

A step goes towards the minimum of the batch's loss, the penalty, and a quadratic that stands for
all earlier rows. The quadratic's curvature is the preconditioner. Since it grows with each batch,
the rate falls as 1 / t, which makes the iterate the average of what all batches have said.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...costs import BATCH_COST, COEFFICIENT_COST
from ...objective.function import Objective, Point
from ...objective.penalty import Penalty, elastic_net
from ...sources.block import Block
from ...sources.epochs import Order
from ...sources.source import Detail, Request, Source, Sums
from .. import planning
from ..line_search import line_search, rounding
from ..models import Hessian, centred_diagonal
from .past import Past, scaled, with_curvature

RUNS_IN_A_BATCH = 128  # of the first; enough to mix rows that are sorted by label
MAX_STEPS = 8  # on one batch
LAST_GAIN = 0.02  # a step that gains less than this share of the batch's loss is the batch's last
UNCHECKED_GAIN = 1e-3  # and one that promises less than this is too short to need a check
MARGIN_VARIANCE = 9.0  # that margins are expected to have, until the rows say otherwise


@dataclass(frozen=True, kw_only=True)
class Surrogate(Objective):
    """A batch's loss, the quadratic of earlier rows and the penalty: as sums, not as means."""

    past: Past
    sample: Callable[[int], Block]  # of about so many of the batch's rows

    def _read(self, rows: Source, coefficients: np.ndarray, detail: Detail) -> Sums:
        self.meter.rows += rows.n_rows
        sums = rows.sums(Request(coefficients, self.centre, self.precision, detail))
        return scaled(sums, self.source.n_rows / rows.n_rows / rows.weight_scale)

    def _with_past(self, coefficients: np.ndarray, batch: Sums) -> Sums:
        sums = self.past.at(coefficients) + Sums(batch.weight, batch.loss, batch.gradient)
        sums.gradient[0] *= self.fit_intercept
        return sums

    def evaluate(self, coefficients: np.ndarray, detail: Detail = Detail.GRADIENT) -> Point:
        """Curvature is that of all rows so far, with the batch's from a sample if one will do."""
        batch, past = self.source, self.past.sums
        if detail == Detail.GRADIENT:
            sums = self._with_past(coefficients, self._read(batch, coefficients, detail))
            return self.point(coefficients, sums, detail)
        sample = self.sample(_sample_size(batch, self.past))
        curvature = sums = self._read(sample, coefficients, detail)
        if sample.n_rows < batch.n_rows:
            sums = self._read(batch, coefficients, Detail.DIAGONAL)
            # A rare column with a gradient but no curvature would be sent far away.
            needed = (_diagonal(sums) - _diagonal(past) - self.penalty.l2) / 2
            while sample.n_rows < batch.n_rows and np.any(_diagonal(curvature) < needed):
                sample = self.sample(4 * sample.n_rows)
                curvature = self._read(sample, coefficients, detail)
        sums = with_curvature(self._with_past(coefficients, sums), past + curvature)
        return self.point(coefficients, sums, detail)

    def measure(self, coefficients: np.ndarray) -> Point:
        if math.isinf((point := self.evaluate_checked(coefficients, Detail.HESSIAN)).value):
            raise ValueError("X holds values whose squares overflow. Rescale its columns.")
        return point


def _diagonal(sums: Sums) -> np.ndarray:
    assert sums.diagonal is not None
    return sums.diagonal


def epoch(
    objective: Objective, batch_size: int | None, rng: np.random.Generator | None
) -> np.ndarray:
    """The coefficients after batches that are each as large as all that came before them."""
    block = objective.source
    assert isinstance(block, Block)
    objective = objective.with_penalty(objective.penalty.scaled(block.total_weight))
    past = Past.empty(objective.null_model(), block.n_head)
    first = batch_size or _first_batch_size(block, past)
    # A small first batch must not leave later ones to be read row by row.
    run = max(first // RUNS_IN_A_BATCH, min(first // 8, 8), min(first // 2, block.n_rows >> 16))
    order, begin = Order(block, min(first, block.n_rows), run, rng), 0
    penalty = objective.penalty
    while begin < block.n_rows:
        end = min(begin + max(first, begin), block.n_rows)
        # All of L1 on the first few rows would hold them at zero, far from where they end.
        eased = elastic_net(penalty.l1 * end / block.n_rows, penalty.l2)
        batch = objective.on(order.batch(begin, end)).with_penalty(eased)
        sample = functools.partial(order.sample, begin, end)
        with np.errstate(all="ignore"):
            past, precision = _absorb(Surrogate(**vars(batch), past=past, sample=sample))
        objective, begin = objective.with_precision(precision), end
    return past.coefficients


def _first_batch_size(block: Block, past: Past) -> int:
    """A batch should outweigh the work around it, but an epoch should still have several."""
    overhead = BATCH_COST + COEFFICIENT_COST * past.coefficients.size
    wanted = min(block.n_rows * overhead / block.pass_cost, block.n_rows / 8)
    return 1 << int(max(wanted, 64)).bit_length() - 1


def _sample_size(batch: Source, past: Past) -> int:
    """Rows for the curvature: enough to pin it down, or as many as cost a quarter of a pass."""
    grams = past.sums.grams
    assert grams is not None
    share = batch.pass_cost / (batch.pass_cost + len(grams) * batch.gram_cost) / 4
    return int(max(2000, 8 * grams.shape[2] / planning.evenness(batch), share * batch.n_rows))


def _steadied(objective: Objective, sums: Sums, n_rows: int) -> Penalty:
    """The penalty with a floor under its ridge, which follows the columns' scales and fades.

    The first few rows are separable. Fitted freely, they would leave no curvature to remember.
    """
    assert sums.diagonal is not None
    squares = centred_diagonal(sums, objective.free_intercept)[1]
    variances = squares.sum(axis=1, keepdims=True) / max(sums.diagonal[0].sum(), 1e-300)
    count = 1 + np.count_nonzero(variances[1:])
    variances[0] = 1 / count
    fading = sums.weight / n_rows * count / (count + n_rows / 10)
    floor = variances * (fading * count / MARGIN_VARIANCE)
    return objective.penalty.with_ridge(np.maximum(objective.penalty.l2, floor))


def _absorb(surrogate: Surrogate) -> tuple[Past, np.dtype]:
    """One step for most batches. The first ones move far, and get a few."""
    past = surrogate.past
    n_rows, point = past.n_rows + surrogate.source.n_rows, surrogate.measure(past.coefficients)
    surrogate, sums = surrogate.with_precision(point.objective.precision), point.sums
    if sums.weight == past.sums.weight:
        return past._replace(n_rows=n_rows), surrogate.precision
    surrogate = surrogate.with_penalty(_steadied(surrogate, sums, n_rows))
    point, share = point.under(surrogate.penalty), 1 - past.sums.weight / sums.weight
    for _ in range(MAX_STEPS):
        step = Hessian(point).minimum(point.coefficients, point.gradient)[0]
        if point.slope(step) >= -UNCHECKED_GAIN * share * point.value:
            moved = Past(point.coefficients, n_rows, sums).moved(point.moved(step))
            return moved, surrogate.precision
        if (new := line_search(point, step, Detail.GRADIENT, rounding(point))[0]) is None:
            break
        gain, point = point.value - new.value, new
        if gain <= LAST_GAIN * share * abs(point.value):
            break
        point = surrogate.measure(point.coefficients)
        sums = point.sums
    # Take the point as the optimum. What is left of its gradient may lie where the quadratic is
    # flat, and later batches would follow that without end.
    settled = Sums(point.sums.weight, point.sums.loss, point.sums.gradient - point.violation())
    return Past(point.coefficients, n_rows, with_curvature(settled, sums)), surrogate.precision
