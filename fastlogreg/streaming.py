"""`partial_fit`: the state of a stream, as plain data, and one more batch of it."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from .base import LinearModel
from .data.block import Block
from .data.inputs import Design, read_like, read_training
from .data.known_labels import encode_known
from .data.labels import encode_labels
from .data.matrices import FLOAT32, FLOAT64, SparseMatrix
from .data.problem import Problem, check_classes, from_public, in_memory
from .data.source import Detail, Sums
from .fitted import dense_coef, schema_of
from .kernels.parallel import serial_blas
from .objective import Objective, Point
from .penalty import Penalty
from .solvers import adaptive, textbook
from .solvers.quadratic import Quadratic, scaled, with_curvature
from .solvers.sgd import draw_seed
from .training import Settings, penalty_for

MAX_ENTRIES = 1 << 18  # of a Hessian that is kept in the model, and factored at every call
CURVATURE_ROWS = 20_000  # from which a fit's Hessian is taken
PAST = "summary"  # the key of the `Quadratic` in a state, as saved models have it

State = dict[str, Any]


def _weight(block: Any) -> float:
    return float(block.class_totals.sum()) / block.weight_scale


def _head(block: Any) -> int | None:
    """For `Quadratic.empty`. It depends on the model's size alone, as later batches are unknown."""
    entries = (1 + block.n_head) * (1 + block.n_columns) * block.n_scores**2
    return block.n_head if entries <= MAX_ENTRIES else None


def _new_state(settings: Settings) -> State:
    seed = draw_seed(settings.random_state)
    return {"seed": seed, "drop_first": int(settings.drop_first), "n_rows": 0, "weight": 0.0}


def _saved(quadratic: Quadratic) -> State:
    return {**quadratic._asdict(), "sums": vars(quadratic.sums)}


def state_after_fit(objective: Objective, settings: Settings, point: Point) -> State:
    """What lets `partial_fit` go on from a fit by SGD, as if its rows had been the first batch."""
    block, weight = objective.source, _weight(objective.source)
    state = _new_state(settings)
    state |= {"n_rows": block.n_rows, "weight": weight}
    state["coefficients"] = objective.uncentred(point.coefficients)
    if settings.learning_rate is None:
        whole = _head(block) is not None
        sample = objective.on(block.sample(CURVATURE_ROWS) if whole else block)
        sums = sample.evaluate(point.coefficients, Detail.HESSIAN if whole else Detail.MEANS).sums
        sums = replace(scaled(with_curvature(point.sums, sums), weight), weight=weight)
        state[PAST] = _saved(Quadratic(point.coefficients, objective.centre, block.n_rows, sums))
    return state


def _quadratic(objective: Objective, state: State, start: np.ndarray, edited: bool) -> Quadratic:
    """The state's quadratic, for the objective's centre."""
    if PAST not in state:
        return Quadratic.empty(objective.centred(start), objective.centre, _head(objective.source))
    saved = state[PAST]
    past = Quadratic(**{**saved, "sums": Sums(**saved["sums"])}).about(objective.centre)
    if not edited:
        return past
    # Coefficients that were set by hand count as the optimum so far.
    start, penalty = objective.centred(start), objective.penalty
    pull = -_weight(objective.source) * (penalty.l2 * start + penalty.l1 * np.sign(start))
    return past._replace(coefficients=start, sums=replace(past.sums, gradient=pull))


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
    n_rows, weight = state["n_rows"] + block.n_rows, state["weight"] + _weight(block)
    new = {name: state[name] for name in ("seed", "drop_first")}
    new |= {"n_rows": n_rows, "weight": weight}

    penalty, rate = penalty_for(problem, settings), settings.learning_rate
    centre = state[PAST]["centre"] if PAST in state else None
    if rate is not None or isinstance(block.matrix, SparseMatrix) or not settings.fit_intercept:
        centre = np.zeros(block.n_columns)
    if rate is not None:
        # All rows so far share the penalty. While they are few, a step must not pass zero.
        share = _weight(block) / weight
        penalty = Penalty(penalty.l1 * share, np.minimum(penalty.l2 * share, 1 / rate))
    objective = Objective(block, penalty, settings.fit_intercept, centre)
    if rate is not None:
        coefficients = textbook.epoch(objective, block, start, rate, settings.batch_size, rng)
        return new | {"coefficients": coefficients}
    past = _quadratic(objective, state, start, edited)
    past = adaptive.epoch(objective, block, past, settings.batch_size, rng)
    return new | {"coefficients": objective.uncentred(past.coefficients), PAST: _saved(past)}


def _uses_sgd(estimator: Any) -> bool:
    if estimator.solver != "sgd":
        raise AttributeError(f"partial_fit needs solver='sgd', not {estimator.solver!r}.")
    return True


class PartialFit(LinearModel):
    @available_if(_uses_sgd)
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Learn from one more batch, in one pass over it. Only with `solver="sgd"`.

        `C` weighs the loss of all rows so far, so a pass over a data set in batches approaches
        `fit` on the whole of it. The first call fixes the levels of categorical columns.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            It need not hold every class.
        classes : array-like of shape (n_classes,) or None, default=None
            All classes of the stream. Needed at the first call, and the same at any later one.
        sample_weight : array-like of shape (n_samples,) or None, default=None
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
        """
        settings, fitted = self._settings(), hasattr(self, "classes_") and hasattr(self, "coef_")
        state = (fitted and getattr(self, "stream_state_", None)) or _new_state(settings)
        classes = self._stream_classes(classes)
        if fitted:
            design = read_like(X, schema_of(self), type(self).__name__, state["drop_first"])
            if offset is None and getattr(self, "uses_offset_", False):
                raise ValueError("Earlier rows had an offset, so these need offset= too.")
        else:
            options = {"warn_of_levels": False, "keep_declared": True}
            design = read_training(X, self.categorical_features, state["drop_first"], **options)
        problem = self._batch(design, y, classes, sample_weight, offset, state)
        given, dtype = None, design.dtype
        if fitted:
            coef, shape = dense_coef(self), (problem.source.n_scores, problem.width)
            if coef.shape != shape:
                raise ValueError(f"coef_ has shape {coef.shape}, but this stream needs {shape}.")
            kept = FLOAT32 if coef.dtype == FLOAT32 else FLOAT64
            given = from_public(coef, self.intercept_, design.places).astype(kept, copy=False)
            dtype = np.result_type(kept, dtype)
        with serial_blas():
            state = advance(problem, settings, state, given)
        if np.abs(state["coefficients"]).max() > np.finfo(dtype).max:
            dtype = FLOAT64
        public = (a.astype(dtype, copy=False) for a in problem.to_public(state["coefficients"]))
        attributes = self._describe(problem, *public)
        attributes |= {"n_iter_": np.array([1], np.int32), "n_passes_": 1.0, "solver_": "sgd"}
        # A stream has no end, and its objective cannot be computed without the earlier rows.
        self._adopt(attributes | {"converged_": False, "loss_curve_": [], "stream_state_": state})
        return self

    def _stream_classes(self, classes: Any) -> np.ndarray:
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        found = np.asarray(known) if classes is None else encode_labels(list(classes)).classes
        if known is not None and not np.array_equal(found, known):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, "
                f"was: {known!r}"
            )
        check_classes(found, np.ones(len(found)))
        self._check_multiclass(found)
        return found if known is None else np.asarray(known)

    def _batch(
        self, design: Design, y: Any, classes: Any, sample_weight: Any, offset: Any, state: State
    ) -> Problem:
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit, since a batch does not "
                "show the classes' shares. Pass a dict of weights, as from compute_class_weight."
            )
        threads, past = self._threads(), (state["n_rows"], state["weight"])
        labels = encode_known(y, classes, threads)
        return in_memory(design, labels, sample_weight, self.class_weight, offset, threads, past)
