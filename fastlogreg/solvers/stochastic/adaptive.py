"""SGD that needs no learning rate.

A step goes towards the minimum of the batch's loss, the penalty, and a quadratic that stands for
all earlier rows. The quadratic's curvature is the preconditioner. Since it grows with each batch,
the rate falls as 1 / t, which makes the iterate the average of what all batches have said.
"""

import functools
import math

import numpy as np

from ...costs import CALL_COST
from ...objective.function import Objective, Point
from ...objective.penalty import Penalty
from ...sources.block import Block
from ...sources.epochs import Order
from ...sources.matrices import FLOAT32
from ...sources.source import Detail, Request, Sums
from .. import planning
from ..line_search import line_search, moved, slope
from ..models import Diagonal, Hessian, Model
from .quadratic import Quadratic, scaled, spread, with_curvature

RUNS_IN_A_BATCH = 128  # of the first; enough to mix rows that are sorted by label
MAX_STEPS = 8  # on one batch
SETTLED = 0.02  # a step that gains less than this share of the batch's loss is the batch's last
TRUSTED = 1e-3  # and one that promises less than this is too short to need a check
MARGIN_VARIANCE = 9.0  # that margins are expected to have, until the rows say otherwise


class Surrogate(Objective):
    """A batch's loss, the quadratic of earlier rows and the penalty: as sums, not as means."""

    def __init__(
        self, objective: Objective, past: Quadratic, order: Order, begin: int, end: int
    ) -> None:
        vars(self).update(vars(objective))
        self.source, self.past = order.batch(begin, end), past
        self.sample = functools.partial(order.sample, begin, end)

    def _read(self, rows: Block, coefficients: np.ndarray, detail: Detail) -> Sums:
        self.rows_read[0] += rows.n_rows
        sums = rows.sums(Request(coefficients, self.centre, self.precision, detail))
        return scaled(sums, self.source.n_rows / rows.n_rows / rows.weight_scale)

    def _with_past(self, coefficients: np.ndarray, batch: Sums) -> Sums:
        sums = self.past.at(coefficients) + Sums(batch.weight, batch.loss, batch.gradient)
        sums.gradient[0] *= self.fit_intercept
        return sums

    def evaluate(self, coefficients: np.ndarray, detail: Detail = Detail.GRADIENT) -> Point:
        assert isinstance(self.source, Block)
        batch = self._read(self.source, coefficients, Detail.GRADIENT)
        return self.point(coefficients, self._with_past(coefficients, batch), Detail.GRADIENT)

    def _finite(self, rows: Block, coefficients: np.ndarray, detail: Detail) -> Sums:
        while True:
            sums = self._read(rows, coefficients, detail)
            if math.isfinite(sums.loss + sums.gradient.sum() + _diagonal(sums).sum()):
                return sums
            self.source.check_finite()
            if not self.use_float64():
                raise ValueError("X holds values whose squares overflow. Rescale its columns.")

    def measure(self, coefficients: np.ndarray) -> Sums:
        """The sums of all rows so far, with the batch's Hessian from a sample if one will do."""
        batch, past = self.source, self.past.sums
        assert isinstance(batch, Block)
        detail = Detail.MEANS if past.grams is None else Detail.HESSIAN
        sample = self.sample(_sample_size(batch, self.past))
        curvature = sums = self._finite(sample, coefficients, detail)
        if sample.n_rows < batch.n_rows:
            sums = self._finite(batch, coefficients, Detail.DIAGONAL)
            # A rare column with a gradient but no curvature would be sent far away.
            needed = (_diagonal(sums) - _diagonal(past) - self.penalty.l2) / 2
            while sample.n_rows < batch.n_rows and np.any(_diagonal(curvature) < needed):
                sample = self.sample(4 * sample.n_rows)
                curvature = self._finite(sample, coefficients, detail)
        return with_curvature(self._with_past(coefficients, sums), past + curvature)


def _diagonal(sums: Sums) -> np.ndarray:
    assert sums.diagonal is not None
    return sums.diagonal


def epoch(
    objective: Objective,
    block: Block,
    past: Quadratic,
    batch_size: int | None,
    rng: np.random.Generator | None,
) -> Quadratic:
    """Add a block's rows to `past`, in batches as large as all that came before them."""
    weight = block.total_weight
    penalty = objective.penalty
    objective = objective.with_penalty(Penalty(penalty.l1 * weight, penalty.l2 * weight))
    columns = block.used_columns() if past.sums.grams is None else None
    if columns is None:
        return _read_batches(objective, past, batch_size, rng)
    rows = np.append(0, 1 + columns)
    part = _read_batches(objective.select(rows), past.select(rows), batch_size, rng)
    return past.merged(rows, part)


def _read_batches(
    objective: Objective, past: Quadratic, batch_size: int | None, rng: np.random.Generator | None
) -> Quadratic:
    block = objective.source
    assert isinstance(block, Block)
    first = max(batch_size or _first_batch_size(block, past), past.n_rows // 256 * 256)
    # A small first batch must not leave later ones to be read row by row.
    run = max(first // RUNS_IN_A_BATCH, min(first // 8, 8), min(first // 2, block.n_rows >> 16))
    order, begin = Order(block, min(first, block.n_rows), run, rng), 0
    penalty, n_rows = objective.penalty, past.n_rows + block.n_rows
    while begin < block.n_rows:
        end = min(begin + max(first, begin), block.n_rows)
        surrogate = Surrogate(objective, past, order, begin, end)
        # All of L1 on the first few rows would hold them at zero, far from where they end.
        surrogate.penalty = Penalty(penalty.l1 * (1 - (block.n_rows - end) / n_rows), penalty.l2)
        with np.errstate(over="ignore", invalid="ignore"):
            past = _absorb(surrogate)
        objective.precision, begin = surrogate.precision, end
    return past


def _first_batch_size(block: Block, past: Quadratic) -> int:
    """A batch should outweigh the work around it, but an epoch should still have several."""
    overhead = 8 * CALL_COST + 100 * past.coefficients.size
    wanted = min(block.n_rows * overhead / block.pass_cost, block.n_rows / 8)
    return 1 << int(max(wanted, 64)).bit_length() - 1


def _sample_size(batch: Block, past: Quadratic) -> int:
    """Rows for the curvature: enough to pin it down, or as many as cost a quarter of a pass."""
    grams = past.sums.grams
    if grams is None:
        return batch.n_rows
    share = batch.pass_cost / (batch.pass_cost + len(grams) * batch.gram_cost) / 4
    return int(max(2000, 8 * grams.shape[2] / planning.balance(batch), share * batch.n_rows))


def _steadied(objective: Objective, sums: Sums, n_rows: int) -> Penalty:
    """The penalty with a floor under its ridge, which follows the columns' scales and fades.

    The first few rows are separable. Fitted freely, they would leave no curvature to remember.
    """
    assert sums.diagonal is not None
    squares = spread(sums)[1] if objective.free_intercept else sums.diagonal
    variances = squares.sum(axis=1, keepdims=True) / max(sums.diagonal[0].sum(), 1e-300)
    count = 1 + np.count_nonzero(variances[1:])
    variances[0] = 1 / count
    fading = sums.weight / n_rows * count / (count + n_rows / 10)
    floor = variances * (fading * count / MARGIN_VARIANCE)
    return Penalty(objective.penalty.l1, np.maximum(objective.penalty.l2, floor))


def _model(objective: Objective, curvature: Sums) -> Model:
    model: Model = Diagonal(objective.source, curvature)
    if curvature.grams is not None:
        damping = 1e-6 if objective.precision == FLOAT32 else 1e-10
        model = Hessian(objective.source, curvature, damping)
    model.bind(objective)
    return model


def _direction(objective: Objective, model: Model, point: Point) -> np.ndarray:
    penalty = objective.penalty
    if isinstance(model, Hessian) or not penalty.has_l1:
        model.remaining(point)
        return model.step(objective, point, 0.0)
    # A proximal step in centred columns: solving each face would cost many reads of the batch.
    typical, curvature = spread(model.sums)
    curvature[0] = model.diagonal[0]
    if not objective.free_intercept:
        typical, curvature = np.zeros_like(typical), model.diagonal
    typical[0] = 0
    curvature = curvature + penalty.l2
    pull = curvature * point.coefficients - (point.gradient - typical * point.gradient[0])
    target = (pull - np.clip(pull, -penalty.l1, penalty.l1)) / (curvature + (curvature == 0))
    step = target - point.coefficients
    step[0] -= np.einsum("jk,jk->k", typical, step)
    return penalty.balance(step)


def _absorb(surrogate: Surrogate) -> Quadratic:
    """One step for most batches. The first ones move far, and get a few."""
    past = surrogate.past
    n_rows = past.n_rows + surrogate.source.n_rows
    sums = surrogate.measure(past.coefficients)
    if sums.weight == past.sums.weight:
        return past._replace(n_rows=n_rows)
    surrogate.penalty = _steadied(surrogate, sums, n_rows)
    point = surrogate.point(past.coefficients, sums, Detail.GRADIENT)
    model, share = _model(surrogate, sums), 1 - past.sums.weight / sums.weight
    for _ in range(MAX_STEPS):
        step = _direction(surrogate, model, point)
        if (
            sums.grams is not None
            and slope(surrogate, point, -step) <= TRUSTED * share * point.value
        ):
            quadratic = Quadratic(point.coefficients, past.centre, n_rows, sums)
            return quadratic.moved(moved(surrogate, point, step))
        trial, _ = line_search(surrogate, point, step, Detail.GRADIENT)
        if trial is None:
            break
        model.learn(point, trial)
        gain, point = point.value - trial.value, trial
        if gain <= SETTLED * share * abs(point.value):
            break
        if sums.grams is not None:
            sums = surrogate.measure(point.coefficients)
            model = _model(surrogate, sums)
    if model.n_steps > 1:
        sums = surrogate.measure(point.coefficients)
    # Take the point as the optimum. What is left of its gradient may lie where the quadratic is
    # flat, and later batches would follow that without end.
    point.sums.gradient -= surrogate.penalty.violation(point.coefficients, point.gradient)
    return Quadratic(point.coefficients, past.centre, n_rows, with_curvature(point.sums, sums))
