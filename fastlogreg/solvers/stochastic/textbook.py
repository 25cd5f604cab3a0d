"""SGD at a given rate: w -= rate * mean gradient, then L1's move towards zero."""

import numpy as np

from ...costs import BATCH_COST, COEFFICIENT_COST
from ...objective.function import Objective
from ...sources.block import Block
from ...sources.epochs import Order, take_steps
from ...sources.source import Request

BATCH_SIZE = 256
RUNS_IN_A_BATCH = 32  # enough to mix rows that are sorted by label


def epoch(
    objective: Objective,
    block: Block,
    coefficients: np.ndarray,
    rate: float,
    batch_size: int | None,
    rng: np.random.Generator | None,
) -> np.ndarray:
    """From uncentred coefficients to the next. The block's weights should average about 1."""
    n_rows, penalty = block.n_rows, objective.penalty
    batch_size = min(batch_size or BATCH_SIZE, n_rows)
    order = Order(block, batch_size, batch_size // RUNS_IN_A_BATCH, rng)
    keep, threshold = 1 - rate * penalty.l2, rate * penalty.l1
    rates = rate, rate * objective.fit_intercept
    objective.meter.rows += n_rows
    if (
        block.pass_cost * batch_size / n_rows
        < BATCH_COST + COEFFICIENT_COST / 5 * coefficients.size
    ):
        coefficients = take_steps(
            order, coefficients, batch_size, rates, np.hstack([keep, threshold])
        )
    else:  # a batch this large repays the use of all cores
        centre = np.zeros(block.n_columns)
        for begin in range(0, n_rows, batch_size):
            batch = order.batch(begin, min(begin + batch_size, n_rows))
            with np.errstate(over="ignore", invalid="ignore"):
                gradient = batch.sums(Request(coefficients, centre, block.precision)).gradient
                gradient[0] *= objective.fit_intercept
                coefficients = penalty.prox(
                    keep * coefficients - rate / batch.n_rows * gradient, rate
                )
    if not np.isfinite(coefficients).all():
        block.check_finite()
        raise diverged(rate, "the coefficients overflowed")
    return coefficients


def check_rate(objective: Objective, rate: float) -> None:
    if rate * (strongest := float(objective.penalty.l2.max())) > 2:
        raise diverged(rate, f"this penalty needs a rate below {2 / strongest:.3g}")


def diverged(rate: float, cause: str) -> ValueError:
    return ValueError(
        f"SGD diverges at learning_rate={rate:g}: {cause}. Lower it, or use learning_rate='auto'."
    )
