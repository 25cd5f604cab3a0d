"""`partial_fit`: check one more batch of a stream, and learn from it."""

from typing import Any, Self

import numpy as np

from ..engine.stream import State, advance, new_state
from ..read.inputs import Design, read_like, read_training
from ..read.known_labels import encode_known
from ..read.labels import encode_labels
from ..read.problem import Problem, check_classes, from_public, in_memory
from ..sources.matrices import FLOAT32, FLOAT64
from .base import LinearModel
from .descriptors import SgdMethod
from .fitted import dense_coef, schema_of


class PartialFit(LinearModel):
    @SgdMethod
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Learn from one more batch, in one pass over it. Only with `solver="sgd"`.

        `C` weighs the loss of all rows so far, so a pass over a data set in batches approaches
        `fit` on the whole of it. The first call fixes the levels of categorical columns.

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
        settings, fitted = self._settings(), hasattr(self, "classes_") and hasattr(self, "coef_")
        state = (fitted and getattr(self, "stream_state_", None)) or new_state(settings)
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
        state = advance(problem, settings, state, given)
        if np.abs(state["coefficients"]).max() > np.finfo(dtype).max:
            dtype = FLOAT64
        public = (a.astype(dtype, copy=False) for a in problem.to_public(state["coefficients"]))
        attributes = self._describe(problem, *public)
        attributes |= {"n_iter_": np.array([1], np.int32), "n_passes_": 1.0, "solver_": "sgd"}
        # A stream has no end, and its objective cannot be computed without the earlier rows.
        attributes |= {"converged_": False, "gap_": np.inf, "loss_curve_": []}
        self._adopt(attributes | {"stream_state_": state})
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
