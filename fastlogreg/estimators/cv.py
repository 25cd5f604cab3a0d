"""`LogisticRegressionCV`."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from ..devices import is_foreign, on_host
from ..engine.folds import checked_rows, strata_of
from ..engine.search import Watcher, search
from ..engine.settings import Settings
from ..engine.training import train
from ..engine.walk import narrowed
from ..read.problem import Problem
from ..sources.block import Block
from ..sources.matrices import FLOAT64
from . import versions
from .array_api import follows_input, reads_numpy_attributes
from .base import SCHEMA_ATTRIBUTES, LinearModel
from .beyond_memory import for_scoring, is_elsewhere
from .descriptors import Fallback, plain_attributes
from .logistic import LogisticRegression
from .parameters import is_unset
from .progress import Progress, Task, task_data
from .routing import route, routing_is_on
from .scorers import checked_scoring, fold_scorer, score_model, take_rows
from .strengths import Grid, search_grid
from .tables import check_room_for_search, search_tables, widened_paths

LARGE_INTERCEPT = 100  # it cancels against a column far from zero, for which float32 is too coarse


@plain_attributes
class LogisticRegressionCV(LinearModel, linear_model.LogisticRegressionCV):
    """Logistic regression that chooses `C` and `l1_ratio` by cross-validation.

    Every fold is solved as exactly as `LogisticRegression` would, with no copy of its rows.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of C, or their number on a geometric grid from 1e-4 to 1e4. On large text or
        embeddings, those above about 100 take most of the time.
    alphas : int or array-like, default=10
        The same choice as `1 / Cs`, so 0 means no penalty. Set at most one of the two.
    l1_ratios : array-like or None, default="auto"
        The values of `l1_ratio`. By default there is one, which `penalty` names.
    cv : int, splitter, iterable of (train, test) or None, default=None
        A number means stratified folds, and None means 5.
    penalty : {"auto", "l2", "l1", "elasticnet"}, default="auto"
        "auto" leaves the choice to `l1_ratios`, and is L2 without them.
    scoring : str, callable or None, default="auto"
        "auto" chooses by log loss, and leaves `score` as scikit-learn's default has it.
        None is accuracy.
    refit : bool, default=True
        Fit all rows at the best mean score. If False, average each fold's best model.
    use_legacy_attributes : bool or "auto", default="auto"
        Chooses the shapes below. "auto" is the installed scikit-learn's default.
    verbose : int, default=0
        Print a line for each model.
    fit_intercept, dual, solver, tol, max_iter, class_weight, n_jobs, intercept_scaling, \
random_state, multi_class, n_threads, penalty_factor, lower_bounds, upper_bounds, standardize, \
categorical_features
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The chosen values. Legacy: repeated for each row of `coef_`.
    Cs_, alphas_, l1_ratios_ : ndarray
        The candidates.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Iterations are counted as for `LogisticRegression`'s `max_iter`. Legacy: (n_folds, n_Cs),
        then n_l1_ratios if they were given; `scores_` is a dict of these by class, and `n_iter_`
        has a first axis of length 1.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, 1 or n_classes, n_coefficients)
        With the intercept as one more coefficient, if fitted. Legacy: a dict like `scores_`.
    converged_ : bool
        Whether all fits converged.
    gap_ : float
        The largest proved bound on the relative gap, over all fits.
    n_passes_ : float
        Rows read by all fits, divided by the number of rows.
    coef_, intercept_, classes_, coef_names_, n_features_in_, feature_names_in_, categories_, \
column_importances_, uses_offset_, loss_curve_, solver_
        As for `LogisticRegression`. Coefficients are float64, unless X is another library's array.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastlogreg import LogisticRegressionCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = LogisticRegressionCV(Cs=[0.01, 1, 10], use_legacy_attributes=False).fit(X, y)
    >>> search.C_, search.alpha_
    (10.0, 0.1)
    >>> search.scores_.shape
    (5, 1, 3)
    """

    coefs_paths_ = Fallback("coefs_paths_", widened_paths)

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = 10,
        l1_ratios: Any = "auto",
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "auto",
        scoring: Any = "auto",
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        multi_class: str = "auto",
        random_state: Any = None,
        use_legacy_attributes: bool | str = "auto",
        n_threads: int | None = None,
        penalty_factor: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        standardize: bool = False,
        categorical_features: Any = None,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.multi_class = multi_class
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.n_threads = n_threads
        self.penalty_factor = penalty_factor
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.standardize = standardize
        self.categorical_features = categorical_features

    def __dir__(self) -> list[str]:
        # scikit-learn's would widen the paths, as would its HTML, which reads all that is listed.
        unlisted = {"coefs_paths_"} - vars(self).keys()
        return [name for name in set(object.__dir__(self)) - unlisted if hasattr(self, name)]

    def _settings(self) -> Settings:
        """Those of the chosen model."""
        C, l1_ratio = np.ravel(self.C_)[0], np.ravel(self.l1_ratio_)[0]
        l1_ratio = self.penalty == "l1" if l1_ratio is None else l1_ratio
        return self._shared_settings()._replace(C=float(C), l1_ratio=float(l1_ratio))

    def get_metadata_routing(self) -> MetadataRouter:
        """Where metadata goes while routing is on.

        Returns
        -------
        MetadataRouter
            `fit` routes to the splitter, the scorer and any callbacks, and `score` to the scorer.

        Examples
        --------
        >>> from sklearn.model_selection import GroupKFold
        >>> from fastlogreg import LogisticRegressionCV
        >>> LogisticRegressionCV(cv=GroupKFold()).get_metadata_routing().consumes("fit", ["groups"])
        {'groups'}
        """
        scorer = get_scorer(checked_scoring(self.scoring, "neg_log_loss"))
        if is_unset(self.scoring) and routing_is_on():
            scorer.set_score_request(sample_weight=True)
        to_scorer = MethodMapping().add(caller="fit", callee="score")
        return (
            versions.own_router(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=scorer, method_mapping=to_scorer.add(caller="score", callee="score"))
        )

    def _split(self, X: Any, problem: Problem, params: dict[str, Any]) -> list[Any]:
        assert isinstance(problem.source, Block)
        splitter = check_cv(self.cv, np.zeros(1, int), classifier=True)
        codes = strata_of(problem.source, getattr(splitter, "n_splits", 1))
        # Stratified folds depend only on which labels are equal, and codes sort far faster.
        y = codes if self.cv is None or isinstance(self.cv, Integral) else problem.classes[codes]
        splits = splitter.split(X, y, **{name: on_host(value) for name, value in params.items()})
        folds = [tuple(checked_rows(rows, len(y)) for rows in split) for split in splits]
        if not folds:
            raise ValueError("cv gave no folds. A generator of splits serves only one fit.")
        return folds

    @follows_input
    @versions.with_callbacks
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, **params: Any
    ) -> Self:
        """Score every candidate on every fold, and keep the best.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `LogisticRegression.fit`, in memory.
        **params
            `groups` for the splitter. With metadata routing, whatever it, the scorer or a
            callback requests.

        Returns
        -------
        self
            The fitted model.

        Raises
        ------
        MemoryError
            Before any fit, if the folds' models would not fit in memory.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.model_selection import GroupKFold
        >>> from fastlogreg import LogisticRegressionCV
        >>> X, y = load_iris(return_X_y=True)
        >>> search = LogisticRegressionCV(cv=GroupKFold(3))
        >>> search.fit(X, y, groups=np.arange(150) % 6).converged_
        True
        """
        settings, grid = self._shared_settings(), search_grid(self)
        if settings.sgd:
            settings = settings._replace(gap=self.tol)
        Cs, ratios, scoring = grid.Cs, grid.l1_ratios, checked_scoring(self.scoring, "neg_log_loss")
        routed = route(self, "fit", sample_weight, params, free=("groups",))
        if is_elsewhere(X, y):
            raise TypeError(
                "LogisticRegressionCV needs X in memory. Compute it first, or choose C on a sample."
            )
        problem = self._read(X, y, sample_weight, offset, settings._replace(C=Cs.min()).drop_first)
        self._check_multiclass(problem.classes)
        folds = self._split(X, problem, routed.splitter)
        with_most_l1 = settings._replace(l1_ratio=float(ratios.max()))
        # scikit-learn's array API asks for X's dtype, where NumPy's users have always had float64.
        problem = problem if is_foreign(X) else problem._replace(dtype=FLOAT64)
        problem = narrowed(problem, with_most_l1, Cs, len(folds))
        check_room_for_search(problem, grid, len(folds))
        data = task_data(X, y, routed)
        task = Task.root(self, len(folds) + bool(self.refit), data)
        of_fold = partial(_fold_data, data, problem.source.n_rows)
        watcher = Watcher(task, self.verbose, partial(self._attributes, problem), of_fold)
        score = fold_scorer(scoring, routed.scorer, problem, X, partial(self._model, problem, grid))
        results = search(problem, settings, folds, ratios, Cs, score, watcher)
        r, c = results.best(by_fold=not self.refit)
        voters = slice(1 if self.refit else None)  # for a refit, all folds make the same choice
        C, alpha = map(float, grid.spellings(grid.strengths[c[voters]].mean()))
        settings = settings._replace(C=C, l1_ratio=float(ratios[r[voters]].mean()))
        chosen = {"C_": C, "alpha_": alpha, "l1_ratio_": settings.l1_ratio}
        legacy = self.use_legacy_attributes
        legacy = versions.LEGACY_ATTRIBUTES if is_unset(legacy) else bool(legacy)
        attributes = search_tables(problem, results, grid, chosen, settings.fit_intercept, legacy)
        if self.refit:
            attributes |= self._refit(problem, settings, task)
        else:
            best = results.coefficients[np.arange(len(folds)), r, c]
            # Rounding could take a mean past a bound that all folds are at.
            coefficients = best.mean(axis=0).clip(best.min(axis=0), best.max(axis=0))
            attributes |= self._attributes(problem, coefficients) | {"loss_curve_": []}
            if abs(attributes["intercept_"]).max() < LARGE_INTERCEPT:
                for name in "coef_", "intercept_":
                    attributes[name] = attributes[name].astype(problem.dtype, copy=False)
        attributes["converged_"] = results.converged and attributes.get("converged_", True)
        attributes["gap_"] = max(results.gap, attributes.get("gap_", 0.0))
        attributes["n_passes_"] = results.n_passes + attributes.get("n_passes_", 0.0)
        attributes["solver_"] = "sgd" if settings.sgd else "newton"
        self._adopt(dict.fromkeys(SCHEMA_ATTRIBUTES) | attributes)
        task.end(dict)
        return self

    def _attributes(self, problem: Problem, coefficients: np.ndarray) -> dict[str, Any]:
        """Those that prediction needs, from uncentred coefficients."""
        attributes = self._describe(problem, *problem.to_public(coefficients))
        return {name: value for name, value in attributes.items() if value is not None}

    def _model(
        self, problem: Problem, grid: Grid, place: int, l1_ratio: float, coefficients: np.ndarray
    ) -> LogisticRegression:
        """A fold's model, for a scorer."""
        strength = {"alpha" if grid.of_alphas else "C": grid.strengths[place]}
        model = LogisticRegression(**strength, l1_ratio=l1_ratio, n_threads=self._threads())
        model._adopt(self._attributes(problem, coefficients))
        return model

    def _refit(self, problem: Problem, settings: Settings, task: Task) -> dict[str, Any]:
        progress = Progress(self, partial(self._describe, problem), {}, task)
        # From scratch, which costs little and gives what LogisticRegression would at this C.
        fit = train(problem, settings, None, progress)
        attributes = progress.attributes(fit.coef, fit.intercept)
        progress.finish(fit.gap, attributes)
        attributes |= {"converged_": fit.converged, "gap_": fit.gap, "n_passes_": fit.n_passes}
        return attributes | {"loss_curve_": progress.values}

    @reads_numpy_attributes
    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, **score_params: Any
    ) -> float:
        """The score by `scoring`. Under "auto", accuracy, until scikit-learn 1.11 changes that.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`.
        **score_params
            With metadata routing, whatever the scorer requests.

        Returns
        -------
        float
            Higher is better.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from fastlogreg import LogisticRegressionCV
        >>> X, y = load_iris(return_X_y=True)
        >>> round(LogisticRegressionCV(Cs=[1], scoring="f1_macro").fit(X, y).score(X, y), 2)
        0.97
        """
        model, y, sample_weight = for_scoring(self, X, y, sample_weight, offset)
        params = route(self, "score", sample_weight, score_params).scorer
        scoring = checked_scoring(self.scoring, versions.CV_SCORE)
        return score_model(model, scoring, X, y, offset, params)


def _fold_data(data: dict[str, Any], n_rows: int, rows: np.ndarray) -> dict[str, Any]:
    """What callbacks are given for a fold's training rows."""
    metadata = {moment: take_rows(data[moment], n_rows, rows) for moment in ("begin", "end")}
    return take_rows(data, n_rows, rows) | metadata
