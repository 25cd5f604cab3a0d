"""`LogisticRegression`."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.metrics import accuracy_score

from ..devices import on_host
from ..engine.settings import Settings, without_empty_columns
from ..engine.stream import placed
from ..engine.training import train
from ..notices import warn
from ..read.problem import Problem, from_public
from ..remote.stream import Stream
from .array_api import follows_input, reads_numpy_attributes
from .beyond_memory import for_scoring
from .descriptors import plain_attributes
from .fitted import dense_coef
from .parameters import is_unset
from .partial_fit import PartialFit
from .progress import Progress, task_data
from .routing import route
from .strengths import strength_and_ratio
from .versions import with_callbacks


@plain_attributes
class LogisticRegression(PartialFit, linear_model.LogisticRegression):
    """Logistic regression with scikit-learn's objective and interface, solved exactly.

    With default settings the objective ends within a relative 1e-6 of its optimum, on data as it
    comes: no scaling is needed. A fit that falls short warns.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "auto" leaves the choice to `l1_ratio`, and to `C` or `alpha`.
    C : float, default=1.0
        The weight of the loss against the penalty. `np.inf` means no penalty.
    alpha : float, default=1.0
        The same choice as `1 / C`, so 0 means no penalty. Set at most one of the two.
    l1_ratio : float, default=0.0
        0 is L2, 1 is L1, and anything between is the elastic net.
    dual : bool, default=False
        Accepted from scikit-learn. Both forms have the same optimum.
    tol : float, default=1e-4
        The fit ends at a relative gap of `min(100 * tol**2, tol)`, or of `tol` with SGD.
    fit_intercept : bool, default=True
        Whether the margins have an intercept. Only `solver="liblinear"` penalises it.
    intercept_scaling : float, default=1
        With `solver="liblinear"`, the intercept is penalised as a column of this value would be.
    class_weight : dict, "balanced" or None, default=None
        Multiplies the loss of each class's rows. "balanced" gives all classes the same total.
    random_state : int, RandomState or None, default=None
        Seeds the shuffling of `solver="sgd"`. The exact solver is deterministic.
    solver : str, default="auto"
        "auto" and scikit-learn's names get the exact solver. "sgd" is mini-batch SGD, which
        promises a gap of 1e-4 and offers `partial_fit`.
    max_iter : int, default=100
        The most iterations, or epochs with `solver="sgd"`. An iteration of the exact solver is a
        Newton step on all rows, four matrix-free steps, or up to 32 epochs of dual ascent.
    multi_class : {"auto", "multinomial", "ovr"}, default="auto"
        Three or more classes always use softmax; "ovr" is refused for them.
    verbose : int, default=0
        Print each iteration's objective and estimated gap, and then the proved gap.
    warm_start : bool, default=False
        Start from the last fit's coefficients.
    n_jobs : int or None, default=None
        Caps the threads where `n_threads` is None.
    n_threads : int or None, default=None
        None means all cores that are allowed. The result does not depend on it.
    penalty_factor : array-like of shape (n_features,), dict or None, default=None
        Multiplies each column's penalty. 0 leaves a column unpenalised. A dict or a pandas series
        is matched by name, and columns that it leaves out get 1.
    lower_bounds, upper_bounds : float, array-like of shape (n_features,), dict or None, \
default=None
        Limits on `coef_`, for every class. A dict or a pandas series is matched by name, and
        columns that it leaves out have none. A category's bound covers its levels.
    standardize : bool, default=False
        Penalise each numeric column as if it had unit variance. `coef_` stays in X's units.
    categorical_features : list of names or indices, or None, default=None
        Numeric columns to treat as categories. Text columns always are.
    firth : bool, default=False
        Firth's bias-reduced fit for two classes, which is finite on separated data. It takes the
        place of the default penalty, and cannot be combined with another.
    batch_size : int or "auto", default="auto"
        Rows in a step of SGD; with the automatic rate, in the first step.
    learning_rate : float or "auto", default="auto"
        A number gives textbook SGD: `w -= learning_rate * mean gradient`.
    shuffle : bool, default=True
        Whether SGD takes the rows in a new order each epoch.
    half_life : float or None, default=None
        With SGD, a row's weight halves each time that so many rows have come after it, so that
        `partial_fit` follows a drift. None forgets nothing.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_coefficients) or (n_classes, n_coefficients)
        One row for two classes. A categorical column has a coefficient for each level.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Zero without `fit_intercept`.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_names_ : ndarray of shape (n_coefficients,)
        A label for each column of `coef_`.
    column_importances_ : ndarray of shape (n_features_in_,)
        One value for each column of X, for the `importance_getter` of scikit-learn's selectors.
    n_features_in_ : int
        The number of columns in X.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had names.
    categories_ : dict
        The levels of each categorical column, by its index. Only if X had any.
    uses_offset_ : bool
        Whether the fit had an offset.
    converged_ : bool
        Whether `gap_` meets the goal that `tol` sets.
    gap_ : float
        A proved upper bound on (objective - optimum) / optimum at `coef_` and `intercept_`. It is
        infinite where nothing was proved, as after `partial_fit`, and NaN with `firth=True`.
    loss_curve_ : list of float
        The objective after each iteration, divided by `C` times the total weight.
    n_iter_ : ndarray of shape (1,)
        Iterations, counted as for `max_iter`.
    n_passes_ : float
        How many times X was read: the rows read, divided by the number of rows.
    solver_ : str
        "sgd", "firth", or "newton" for the exact solver, even where that used dual ascent.
    stream_state_ : dict
        The state that `partial_fit` continues from. Only with `solver="sgd"`.

    See Also
    --------
    LogisticRegressionCV : Chooses the penalty by cross-validation.
    logistic_regression_path : The model at each of many values of `C`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from fastlogreg import LogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = LogisticRegression().fit(X, y)
    >>> model.converged_
    True
    >>> round(model.score(X, y), 2)
    0.96
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        multi_class: str = "auto",
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        n_threads: int | None = None,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        standardize: bool = False,
        categorical_features: Any = None,
        firth: bool = False,
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        shuffle: bool = True,
        half_life: float | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.multi_class = multi_class
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.n_threads = n_threads
        self.penalty_factor = penalty_factor
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.standardize = standardize
        self.categorical_features = categorical_features
        self.firth = firth
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.shuffle = shuffle
        self.half_life = half_life

    def _settings(self) -> Settings:
        shared = self._shared_settings()
        C, l1_ratio = strength_and_ratio(self)
        for name in "learning_rate", "batch_size", "half_life":
            if not (shared.sgd or (value := getattr(self, name)) is None or is_unset(value)):
                warn(
                    f"{name} has no effect with solver={self.solver!r}, which takes exact Newton "
                    f"steps. Pass solver='sgd' to use it, or leave {name} at its default."
                )
        return shared._replace(
            C=C,
            l1_ratio=l1_ratio,
            gap=self.tol if shared.sgd else shared.gap,
            firth=bool(self.firth),
            batch_size=None if isinstance(self.batch_size, str) else int(self.batch_size),
            learning_rate=None
            if isinstance(self.learning_rate, str)
            else float(self.learning_rate),
            shuffle=bool(self.shuffle),
        )

    @follows_input
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, **params: Any
    ) -> Self:
        """Fit the model. A fit that fails leaves an earlier one usable.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask collection, (n_samples, n_features)
            Text columns are read as categories.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Multiplies each row's loss.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. The model then needs one to predict, too.
        **params
            With metadata routing and scikit-learn 1.10 or later, what the callbacks request.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> X, y = [[0], [0], [1], [1]], [0, 1, 0, 1]
        >>> model = LogisticRegression(alpha=0).fit(X, y, sample_weight=[3, 1, 1, 3])
        >>> model.coef_.round(2)  # the logarithm of an odds ratio of 9
        array([[2.2]])
        """
        settings, routed = self._settings(), route(self, "fit", sample_weight, params)
        problem = self._read(X, y, sample_weight, offset, settings.drop_first)
        # A warm start may use them, and a given rate shrinks them only step by step.
        if settings.max_iter and not (settings.sgd and settings.learning_rate is not None):
            problem = without_empty_columns(problem, settings)
        return self._fit(problem, settings, task_data(X, y, routed))

    def fit_batches(self, batches: Any) -> Self:
        """Fit the model exactly, in a few reads of rows that need not fit in memory.

        Parameters
        ----------
        batches : re-iterable, or a function that returns an iterator
            Of `(X, y)`, `(X, y, sample_weight)` or `(X, y, sample_weight, offset)`, with the same
            batches on every read. A y of several columns holds counts, as for `fit_counts`. See
            `parquet_batches` for files.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> batches = [([[0.0], [1.0]], [0, 0]), ([[2.0], [3.0]], [1, 1])]
        >>> LogisticRegression().fit_batches(batches).coef_.round(2)
        array([[0.96]])
        """
        settings = self._settings()
        problem = self._read(
            Stream(batches, self._threads()), None, None, None, settings.drop_first
        )
        return self._fit(problem, settings, {})

    @with_callbacks
    def _fit(self, problem: Problem, settings: Settings, data: dict[str, Any]) -> Self:
        self._check_multiclass(problem.classes)
        progress = Progress(self, partial(self._describe, problem), data)
        fit = train(problem, settings, self._start(problem), progress)
        attributes = self._describe(problem, fit.coef, fit.intercept)
        if fit.stream_state is not None:
            attributes["stream_state_"] = placed(fit.stream_state, problem.places, problem.width)
        attributes["converged_"], attributes["gap_"] = fit.converged, fit.gap
        attributes["loss_curve_"] = progress.values
        attributes["n_iter_"] = np.array([fit.n_iter], np.int32)
        attributes["n_passes_"] = fit.n_passes
        attributes["solver_"] = "firth" if settings.firth else "sgd" if settings.sgd else "newton"
        self._adopt(attributes)
        progress.finish(fit.gap)
        return self

    def _start(self, problem: Problem) -> np.ndarray | None:
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        coef, shape = dense_coef(self), (problem.source.n_scores, problem.width)
        if coef.shape != shape:
            raise ValueError(
                f"warm_start needs the classes and columns of the last fit: coef_ has shape "
                f"{coef.shape}, and this data needs {shape}."
            )
        intercept = on_host(self.intercept_) if self.fit_intercept else 0
        return from_public(coef, intercept, problem.places)

    @reads_numpy_attributes
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of `predict`.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.

        Returns
        -------
        float
            The weighted share of rows whose class is predicted.

        Examples
        --------
        >>> from fastlogreg import LogisticRegression
        >>> model = LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
        >>> model.score([[0], [3]], ["yes", "yes"])
        0.5
        """
        model, y, sample_weight = for_scoring(self, X, y, sample_weight, offset)
        return accuracy_score(y, model.predict(X, offset=offset), sample_weight=sample_weight)
