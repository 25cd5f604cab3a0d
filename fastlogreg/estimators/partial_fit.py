"""`partial_fit`: check one more batch of a stream, and learn from it."""

from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from ..devices import on_host
from ..engine.advance import Model, advance
from ..engine.settings import Settings
from ..engine.stream import State, new_state, placed, spread, with_levels
from ..read.inputs import Design, read_like, read_training
from ..read.known_labels import encode_known
from ..read.labels import encode_labels
from ..read.problem import Problem, check_classes, in_memory
from ..read.schema import Schema
from ..read.weights import aged
from ..sources.matrices import FLOAT32, FLOAT64
from .array_api import follows_input
from .base import LinearModel
from .descriptors import SgdMethod
from .fitted import dense_coef, schema_of

MOST_LEVELS = 100_000  # that a stream adds to one column: identifiers would grow it without end
_SETTINGS: WeakKeyDictionary[Any, tuple[list[Any], Settings]] = WeakKeyDictionary()


class PartialFit(LinearModel):
    half_life: float | None

    @SgdMethod
    @follows_input
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Learn from one more batch, in one pass over it. Only with `solver="sgd"`.

        `C` weighs the loss of all rows so far, so a pass over a data set in batches approaches
        `fit` on the whole of it. New levels of a categorical column get coefficients, until it has
        100,000. A model of many sparse columns changes its `coef_` in place.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The batch.
        y : array-like of shape (n_samples,)
            It need not hold every class.
        classes : array-like of shape (n_classes,) or None, default=None
            All classes of the stream. Needed at the first call, and the same at any later one.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Multiplies each row's loss.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. Later batches and predictions then need one too.

        Returns
        -------
        self
            The model after this batch. Its `gap_` is infinite, since a stream has no end.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression(solver="sgd", random_state=0)
        >>> for _ in range(5):
        ...     model = model.partial_fit([[0], [1], [2], [3]], [0, 0, 1, 1], classes=[0, 1])
        >>> model.predict([[0], [3]])
        array([0, 1])
        """
        fitted, settings = {"classes_", "coef_"} <= vars(self).keys(), self._kept_settings()
        if settings.standardize:
            raise ValueError(
                "standardize=True is not supported for partial_fit, since a batch does not show "
                "the columns' variances. Use fit_batches, or pass penalty_factor."
            )
        state = (fitted and getattr(self, "stream_state_", None)) or new_state(settings)
        classes = self._stream_classes(classes)
        if fitted:
            schema, name, held = schema_of(self), type(self).__name__, state["drop_first"]
            design = read_like(X, schema, name, held, all_levels=False, most_levels=MOST_LEVELS)
            if offset is None and getattr(self, "uses_offset_", False):
                raise ValueError("Earlier rows had an offset, so these need offset= too.")
        else:
            options = {"warn_of_levels": False, "keep_declared": True}
            design = read_training(X, self.categorical_features, state["drop_first"], **options)
        problem = self._batch(design, y, classes, sample_weight, offset, state)
        if fitted:
            model = self._so_far(problem, schema, state)
        else:
            coef = np.zeros((problem.width, problem.source.n_scores), design.dtype).T
            model = Model(coef, np.zeros(len(coef), design.dtype), state)
        coef, intercept, state = advance(problem, settings, model, self.half_life)
        attributes = self._describe(problem, coef, intercept)
        attributes |= {"n_iter_": np.array([1], np.int32), "n_passes_": 1.0, "solver_": "sgd"}
        # A stream has no end, and its objective cannot be computed without the earlier rows.
        attributes |= {"converged_": False, "gap_": np.inf, "loss_curve_": []}
        self._adopt(attributes | {"stream_state_": state})
        return self

    def _kept_settings(self) -> Settings:
        """Checking the parameters would take a good part of a call, so it waits for a change."""
        values = [value for name, value in vars(self).items() if not name.endswith("_")]
        checked, settings = _SETTINGS.get(self, ([], None))
        if settings is None or list(map(id, values)) != list(map(id, checked)):
            _SETTINGS[self] = values, (settings := self._settings())
        return settings

    def _so_far(self, problem: Problem, before: Schema, state: State) -> Model:
        """The fitted model, with zeros for the levels that are new since the schema `before`."""
        coef, n_scores, schema = dense_coef(self), problem.source.n_scores, problem.schema
        if len(coef) != n_scores:
            raise ValueError(
                f"coef_ has shape {coef.shape}, but this stream needs {(n_scores, problem.width)}."
            )
        dtype = FLOAT32 if coef.dtype == problem.dtype == FLOAT32 else FLOAT64
        intercept = np.full(n_scores, self.intercept_, dtype)
        if schema is not before:
            moves = _moves(before, schema)
            coef = spread(coef.T, moves, problem.width).T
            state = with_levels(placed(state, moves, problem.width), schema, moves, n_scores)
        return Model(coef.astype(dtype, copy=False), intercept, state)

    def _weights(self, sample_weight: Any, design: Design) -> Any:
        if self.half_life is None or self.solver != "sgd":
            return sample_weight
        return aged(sample_weight, design.matrix.n_rows, self.half_life)

    def _stream_classes(self, classes: Any) -> np.ndarray:
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        classes = None if classes is None else list(on_host(classes))
        if known is not None and hasattr(self, "stream_state_") and classes in (None, list(known)):
            return known
        found = np.asarray(known) if classes is None else encode_labels(classes).classes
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
        labels, weights = encode_known(y, classes, threads), self._weights(sample_weight, design)
        return in_memory(design, labels, weights, self.class_weight, offset, threads, past)


def _moves(before: Schema, after: Schema) -> np.ndarray:
    """Where each column of `coef_` goes when levels are added."""
    assert before.categories and after.categories and after.lookups
    places = [np.arange(width) for width in before.widths()]
    for j, levels in before.categories.items():
        if levels is not after.categories[j]:
            places[j] = after.lookups[j].find(levels)
    return np.concatenate([start + own for start, own in zip(after.starts(), places, strict=False)])
