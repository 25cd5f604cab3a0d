"""The state of a stream, as plain data, and one more batch of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..kernels.runtime.parallel import serial_blas
from ..objective.function import Objective, Point
from ..read.problem import Problem
from ..solvers.stochastic import adaptive, textbook
from ..solvers.stochastic.past import Past, scaled, with_curvature
from ..solvers.stochastic.sgd import draw_seed
from ..sources.block import Block
from ..sources.matrices import FLOAT64, SparseMatrix
from ..sources.source import Detail, Sums
from .settings import Settings, penalty_for

MAX_KEPT_ENTRIES = 1 << 18  # of a Hessian that is kept in the model, and factored at every call
CURVATURE_ROWS = 20_000  # from which a fit's Hessian is taken
PAST = "summary"  # the key of the `Past` in a state, as saved models have it

State = dict[str, Any]


def _head(block: Any) -> int | None:
    """For `Past.empty`. It depends on the model's size alone, as later batches are unknown."""
    entries = (1 + block.n_head) * (1 + block.n_columns) * block.n_scores**2
    return block.n_head if entries <= MAX_KEPT_ENTRIES else None


def new_state(settings: Settings) -> State:
    seed = draw_seed(settings.random_state)
    return {"seed": seed, "drop_first": int(settings.drop_first), "n_rows": 0, "weight": 0.0}


def _saved(quadratic: Past) -> State:
    sums = {
        name: part
        for name, part in vars(quadratic.sums).items()
        if name not in ("squares", "falls")
    }
    return {**quadratic._asdict(), "sums": sums}


def state_after_fit(settings: Settings, point: Point) -> State:
    """What lets `partial_fit` go on from a fit by SGD, as if its rows had been the first batch."""
    objective = point.objective
    block, weight = objective.source, objective.source.total_weight
    state = new_state(settings)
    state |= {"n_rows": block.n_rows, "weight": weight}
    state["coefficients"] = objective.uncentred(point.coefficients)
    if settings.learning_rate is None:
        whole = _head(block) is not None
        sample = objective.on(block.sample(CURVATURE_ROWS) if whole else block)
        sums = sample.evaluate(point.coefficients, Detail.HESSIAN if whole else Detail.MEANS).sums
        sums = replace(scaled(with_curvature(point.sums, sums), weight), weight=weight)
        state[PAST] = _saved(Past(point.coefficients, objective.centre, block.n_rows, sums))
    return state


def _past(objective: Objective, state: State, start: np.ndarray, edited: bool) -> Past:
    """The state's quadratic, for the objective's centre."""
    if PAST not in state:
        return Past.empty(objective.centred(start), objective.centre, _head(objective.source))
    saved = state[PAST]
    past = Past(**{**saved, "sums": Sums(**saved["sums"])}).about(objective.centre)
    if not edited:
        return past
    # Coefficients that were set by hand count as the optimum so far.
    start, penalty = objective.centred(start), objective.penalty
    gradient = -objective.source.total_weight * (penalty.l2 * start + penalty.l1 * np.sign(start))
    return past._replace(coefficients=start, sums=replace(past.sums, gradient=gradient))


@serial_blas()
def advance(problem: Problem, settings: Settings, state: State, given: np.ndarray | None) -> State:
    """The state after a pass over a batch. `given` are the model's coefficients, if any."""
    block = problem.source
    assert isinstance(block, Block)
    start = state.get("coefficients", np.zeros((1 + block.n_columns, block.n_scores)))
    edited = False
    if given is not None and not np.array_equal(given, start.astype(given.dtype)):
        start, edited = given.astype(FLOAT64), True
    if not settings.fit_intercept:
        start = np.vstack([np.zeros(block.n_scores), start[1:]])
    rng = np.random.default_rng([state["seed"], state["n_rows"]]) if settings.shuffle else None
    n_rows, weight = state["n_rows"] + block.n_rows, state["weight"] + block.total_weight
    new = {name: state[name] for name in ("seed", "drop_first")}
    new |= {"n_rows": n_rows, "weight": weight}

    penalty, rate = penalty_for(problem, settings), settings.learning_rate
    centre = state[PAST]["centre"] if PAST in state else None
    if rate is not None or isinstance(block.matrix, SparseMatrix) or not settings.fit_intercept:
        centre = np.zeros(block.n_columns)
    if rate is not None:
        # All rows so far share the penalty. While they are few, a step must not pass zero.
        penalty = penalty.scaled(block.total_weight / weight)
        penalty = penalty.with_ridge(np.minimum(penalty.l2, 1 / rate))
    objective = Objective.of(block, penalty, settings.fit_intercept, centre)
    if rate is not None:
        coefficients = textbook.epoch(objective, block, start, rate, settings.batch_size, rng)
        return new | {"coefficients": coefficients}
    past = _past(objective, state, start, edited)
    past = adaptive.epoch(objective, block, past, settings.batch_size, rng)
    return new | {"coefficients": objective.uncentred(past.coefficients), PAST: _saved(past)}
