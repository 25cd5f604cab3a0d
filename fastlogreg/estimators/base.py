"""What both estimators share: reading a training set, keeping the result, and predicting."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from ..devices import on_host
from ..engine.settings import Settings
from ..kernels import passes
from ..read.counts import Counts
from ..read.inputs import Design
from ..read.labels import encode_labels
from ..read.on_device import read_like_in_place, read_training_in_place
from ..read.problem import Problem, from_public, in_memory
from ..read.weights import checked_offsets, needed_offset
from ..sources.choice import predict
from ..sources.matrices import FLOAT32, FLOAT64
from .array_api import as_result, check_same_place, reads_numpy_attributes, result_place
from .beyond_memory import is_dask, is_elsewhere, predict_lazily, read_elsewhere
from .columns import ByColumn
from .explain import Summarises
from .export import to_sklearn
from .fitted import dense_coef, schema_of
from .parameters import InvalidParameterError, check_parameters, gap_for, is_unset, thread_limit
from .saving import Versioned
from .versions import Callbacks

SCHEMA_ATTRIBUTES = "feature_names_in_", "categories_", "_known_by_text"
OPTIONAL_ATTRIBUTES = (
    *SCHEMA_ATTRIBUTES,
    "stream_state_",
    "coefs_paths_",
    "_narrow_paths",
)
METHODS = {
    passes.MARGINS: "decision_function",
    passes.PROBABILITIES: "predict_proba",
    passes.LOG_PROBABILITIES: "predict_log_proba",
    passes.CLASSES: "predict",
}


class LinearModel(Summarises, ByColumn, Versioned, Callbacks):
    """Comes before scikit-learn's class among the bases, so that these methods replace its own."""

    classes_: np.ndarray
    coef_: Any
    intercept_: np.ndarray
    categorical_features: Any
    class_weight: Any
    fit_intercept: bool
    intercept_scaling: float
    lower_bounds: Any
    max_iter: int
    multi_class: str
    n_jobs: int | None
    n_threads: int | None
    penalty_factor: Any
    random_state: Any
    solver: str
    standardize: bool
    tol: float
    upper_bounds: Any
    fit: Callable[..., Self]

    def _settings(self) -> Settings:
        """Those of the model that `coef_` belongs to."""
        raise NotImplementedError

    def _shared_settings(self) -> Settings:
        check_parameters(vars(self), type(self).__name__)
        scaling = 1.0 if is_unset(self.intercept_scaling) else self.intercept_scaling
        settings = Settings(
            penalty_factor=self.penalty_factor,
            lower_bounds=self.lower_bounds,
            upper_bounds=self.upper_bounds,
            standardize=bool(self.standardize),
            fit_intercept=bool(self.fit_intercept),
            intercept_scaling=scaling if self.solver == "liblinear" else None,
            gap=gap_for(self.tol),
            max_iter=self.max_iter,
            sgd=self.solver == "sgd",
            random_state=self.random_state,
        )
        if settings.sgd and settings.has_bounds:
            raise InvalidParameterError(
                "solver='sgd' and partial_fit take no lower_bounds or upper_bounds. The default "
                "solver does, also in fit_batches."
            )
        return settings

    def _threads(self) -> int | None:
        return thread_limit(self.n_threads, self.n_jobs)

    def _read(self, X: Any, y: Any, sample_weight: Any, offset: Any, drop_first: int) -> Problem:
        threads = self._threads()
        if is_elsewhere(X, y):
            return read_elsewhere(self, X, y, sample_weight, offset, drop_first, threads)
        design = read_training_in_place(X, self.categorical_features, drop_first)
        labels, weights = encode_labels(y, threads), self._weights(sample_weight, design)
        return in_memory(design, labels, weights, self.class_weight, offset, threads)

    def _weights(self, sample_weight: Any, design: Design) -> Any:
        return sample_weight

    def _check_multiclass(self, classes: np.ndarray) -> None:
        if len(classes) > 2 and (self.multi_class == "ovr" or self.solver == "liblinear"):
            option = "multi_class='ovr'" if self.multi_class == "ovr" else "The 'liblinear' solver"
            raise ValueError(
                f"{option} does not support multiclass classification. For one class against the "
                "rest, wrap the estimator in OneVsRestClassifier."
            )

    def _describe(
        self, problem: Problem, coef: np.ndarray, intercept: np.ndarray
    ) -> dict[str, Any]:
        """The attributes that prediction needs."""
        return {
            "coef_": coef,
            "intercept_": intercept,
            "classes_": problem.classes,
            "n_features_in_": problem.schema.n_features,
            "feature_names_in_": problem.schema.names,
            "categories_": problem.schema.categories,
            "_known_by_text": sorted(problem.schema.by_text) or None,
            "uses_offset_": problem.has_offset,
            "stream_state_": None,  # it belongs to earlier coefficients
        }

    def _adopt(self, attributes: dict[str, Any]) -> None:
        """Become fitted at one stroke, so that a failed fit leaves an earlier one whole."""
        state = {**vars(self), **attributes}
        absent = [name for name in OPTIONAL_ATTRIBUTES if state.get(name) is None]
        self.__dict__ = {name: value for name, value in state.items() if name not in absent}

    def fit_counts(
        self, X: Any, counts: Any, classes: Any = None, *, offset: Any = None, **params: Any
    ) -> Self:
        """Fit rows that each have a count of every class.

        The result is that of `fit` on one row for each count, weighted by it. X is not copied.

        Parameters
        ----------
        X, offset, **params
            As for `fit`.
        counts : array-like or data frame of shape (n_samples, n_classes)
            Not negative: failures and successes, votes, or a teacher model's probabilities.
        classes : array-like of shape (n_classes,) or None, default=None
            The class of each column. None means a frame's column names, or else 0, 1 and so on.
            `classes_` holds them sorted, as after `fit`.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression(alpha=0).fit_counts([[0], [1]], [[90, 10], [70, 30]])
        >>> model.predict_proba([[0], [1]]).round(2)
        array([[0.9, 0.1],
               [0.7, 0.3]])
        """
        return self.fit(X, Counts(counts, classes), offset=offset, **params)

    @property
    def coef_names_(self) -> np.ndarray:
        """A label for each column of `coef_`."""
        return schema_of(self).coef_names()

    def _predict(self, X: Any, offset: Any, output: int) -> np.ndarray:
        coef = dense_coef(self)
        needed_offset(offset, getattr(self, "uses_offset_", False))
        if is_dask(X):
            return predict_lazily(LinearModel._predict, self, X, offset, output)
        check_same_place(self, X, METHODS[output])
        design = read_like_in_place(X, schema_of(self), type(self).__name__)
        values = predict(
            design.matrix,
            from_public(coef, on_host(self.intercept_), design.places),
            output,
            FLOAT32 if design.dtype == coef.dtype == FLOAT32 else FLOAT64,
            checked_offsets(offset, design.matrix.n_rows, len(coef)),
            self._threads(),
        )
        if output == passes.MARGINS and len(coef) == 1:
            values = values[:, 0]
        classes = self.classes_ if output == passes.CLASSES else None
        return as_result(values, classes, result_place(X))

    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The margins, `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection, (n_samples, n_features)
            With the columns of the fit. A Dask collection gives a lazy Dask array.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. A model that was fitted with an offset needs one.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log odds of `classes_[1]`.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.decision_function([[0], [3]]).round(1)
        array([-1.4,  1.4])
        """
        return self._predict(X, offset, passes.MARGINS)

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The likeliest class of each row. A tie goes to the first.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection, (n_samples, n_features)
            With the columns of the fit. A Dask collection gives a lazy Dask array.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. A model that was fitted with an offset needs one.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        return self._predict(X, offset, passes.CLASSES)

    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection, (n_samples, n_features)
            With the columns of the fit. A Dask collection gives a lazy Dask array.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. A model that was fitted with an offset needs one.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.predict_proba([[3]]).round(2)
        array([[0.19, 0.81]])
        """
        return self._predict(X, offset, passes.PROBABILITIES)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Logarithms of `predict_proba`, finite even where the probability underflows.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection, (n_samples, n_features)
            With the columns of the fit. A Dask collection gives a lazy Dask array.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. A model that was fitted with an offset needs one.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> round(model.predict_log_proba([[1000]])[0, 0], -1).item()
        -960.0
        """
        return self._predict(X, offset, passes.LOG_PROBABILITIES)

    @reads_numpy_attributes
    def to_sklearn(self) -> Any:
        """A fitted model of scikit-learn's own, which predicts the same without Numba.

        Returns
        -------
        sklearn.linear_model.LogisticRegression or sklearn.pipeline.Pipeline
            With the same coefficients, and the penalty in the installed version's own terms. A
            model with categorical columns gives a pipeline of an encoder and such a model.

        Raises
        ------
        ValueError
            For a model with an offset.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.to_sklearn().predict([[0], [3]]).tolist()
        ['no', 'yes']
        """
        check_is_fitted(self, "coef_")
        return to_sklearn(self, self._settings())

    def __sklearn_tags__(self) -> Any:
        # The parent's own tags read parameters whose meaning changes between its releases.
        tags = BaseEstimator.__sklearn_tags__(self)
        binary = self.solver == "liblinear" or self.multi_class == "ovr"
        tags.classifier_tags = ClassifierTags(
            multi_class=not (binary or getattr(self, "firth", False))
        )
        tags.estimator_type = "classifier"
        tags.target_tags.required = tags.input_tags.sparse = tags.array_api_support = True
        return tags
