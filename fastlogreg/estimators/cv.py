"""`LogisticRegressionCV`."""

import copy
from functools import partial
from numbers import Integral
from typing import Any, Self

import narwhals.stable.v2 as narwhals
import numpy as np
from sklearn import get_config, linear_model
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ..engine.folds import checked_rows
from ..engine.scoring import METRICS, held_out_scores
from ..engine.search import Results, Score, Watcher, search
from ..engine.settings import Settings
from ..engine.training import train
from ..engine.walk import narrowed
from ..notices import warn
from ..read.problem import Problem
from ..read.weights import checked_weights
from ..sources.block import Block
from ..sources.matrices import FLOAT64
from . import versions
from .base import LinearModel
from .beyond_memory import for_scoring, is_elsewhere
from .logistic import LogisticRegression
from .parameters import UNSET, InvalidParameterError
from .path import checked_grid
from .progress import Progress, Task

DEFAULT = ("auto", "warn")  # the second is scikit-learn's word for it


class LogisticRegressionCV(LinearModel, linear_model.LogisticRegressionCV):
    """Logistic regression that chooses `C` and `l1_ratio` by cross-validation.

    Every fold is solved as exactly as `LogisticRegression` would, with no copy of its rows.

    Parameters
    ----------
    Cs : int or array-like, default=10
        The values of C, or their number on a geometric grid from 1e-4 to 1e4.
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
random_state, multi_class, n_threads, penalty_factor, categorical_features
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_ : float
        Legacy: repeated for each row of `coef_`.
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs)
        Legacy: (n_folds, n_Cs), then n_l1_ratios if they were given; `scores_` is a dict of these
        by class, and `n_iter_` has a first axis of length 1.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_Cs, 1 or n_classes, n_coefficients)
        With the intercept as one more coefficient, if fitted. Legacy: a dict like `scores_`.
    converged_ : bool
        Whether all fits did.
    gap_ : float
        The largest proved bound on the relative gap, over all fits.
    n_passes_ : float
        Rows read by all fits, over the number of rows.
    coef_, intercept_, classes_, coef_names_, n_features_in_, feature_names_in_, categories_, \
uses_offset_, loss_curve_, solver_
        As for `LogisticRegression`. Coefficients are float64, as in scikit-learn.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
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
        categorical_features: Any = None,
    ) -> None:
        self.Cs = Cs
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
        self.categorical_features = categorical_features

    def _settings(self) -> Settings:
        """Those of the chosen model."""
        C, l1_ratio = np.ravel(self.C_)[0], np.ravel(self.l1_ratio_)[0]
        l1_ratio = self.penalty == "l1" if l1_ratio is None else l1_ratio
        return self._shared_settings()._replace(C=float(C), l1_ratio=float(l1_ratio))

    def _ratios(self) -> tuple[np.ndarray, bool]:
        """The values of l1_ratio, and whether they come from `l1_ratios`."""
        given = self.l1_ratios is not None and not _is_default(self.l1_ratios)
        if self.penalty is None:
            raise InvalidParameterError(
                "The 'penalty' parameter of LogisticRegressionCV cannot be None. Use Cs=[np.inf]."
            )
        if self.penalty != "elasticnet" and not (given and self.penalty in UNSET):
            if given:
                warn(
                    "l1_ratios parameter is only used when penalty is 'elasticnet'. "
                    f"Got (penalty={self.penalty})"
                )
            return np.array([float(self.penalty == "l1")]), given and versions.VERSION >= (1, 8)
        ratios = np.array(self.l1_ratios)
        valid = ratios.ndim == 1 and ratios.size and ratios.dtype.kind in "iuf"
        if not valid or not ((ratios >= 0) & (ratios <= 1)).all():
            raise InvalidParameterError(
                "l1_ratios must be an array-like of numbers between 0 and 1; "
                f"got (l1_ratios={self.l1_ratios!r})"
            )
        return ratios.astype(np.float64), True

    def _scoring(self, default: str) -> Any:
        """A scorer's name, or a callable."""
        if _is_default(self.scoring):
            return default
        scoring = "accuracy" if self.scoring is None else self.scoring
        if not (callable(scoring) or (isinstance(scoring, str) and scoring in get_scorer_names())):
            raise InvalidParameterError(
                "The 'scoring' parameter of LogisticRegressionCV must be 'auto', None, a callable "
                f"or one of sklearn.metrics.get_scorer_names(). Got {scoring!r} instead."
            )
        return scoring

    def get_metadata_routing(self) -> MetadataRouter:
        """`fit` routes to the splitter and the scorer, and `score` to the scorer."""
        scorer = get_scorer(self._scoring("neg_log_loss"))
        if _is_default(self.scoring) and get_config()["enable_metadata_routing"]:
            scorer.set_score_request(sample_weight=True)
        to_scorer = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
            .add(scorer=scorer, method_mapping=to_scorer.add(caller="score", callee="score"))
        )

    def _route(self, method: str, sample_weight: Any, params: dict[str, Any]) -> tuple[Any, Any]:
        """The arguments of the splitter, and of the scorer."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **weights, **params)
            return routed.splitter.get("split", {}), routed.scorer.score
        if unknown := params.keys() - ({"groups"} if method == "fit" else set()):
            raise ValueError(
                f"Passing {sorted(unknown)} to {type(self).__name__}.{method} is only supported if "
                "enable_metadata_routing=True, which sklearn.set_config sets."
            )
        return params, weights

    def _split(self, X: Any, problem: Problem, params: dict[str, Any]) -> list[Any]:
        assert isinstance(problem.source, Block)
        codes = problem.source.targets.labels
        # Stratified folds depend only on which labels are equal, and codes sort far faster.
        y = codes if self.cv is None or isinstance(self.cv, Integral) else problem.classes[codes]
        splits = check_cv(self.cv, codes[:1], classifier=True).split(X, y, **params)
        folds = [tuple(checked_rows(rows, len(y)) for rows in split) for split in splits]
        if not folds:
            raise ValueError("cv gave no folds. A generator of splits serves only one fit.")
        return folds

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
            `groups` for the splitter. With metadata routing, whatever it or the scorer requests.
        """
        settings, Cs = self._shared_settings(), checked_grid(self.Cs)
        if settings.sgd:
            settings = settings._replace(gap=self.tol)
        (ratios, has_ratios), scoring = self._ratios(), self._scoring("neg_log_loss")
        for_splitter, for_scorer = self._route("fit", sample_weight, params)
        if is_elsewhere(X, y):
            raise TypeError(
                "LogisticRegressionCV needs X in memory. Compute it first, or choose C on a sample."
            )
        problem = self._read(X, y, sample_weight, offset, settings._replace(C=Cs.min()).drop_first)
        self._check_multiclass(problem.classes)
        folds = self._split(X, problem, for_splitter)
        with_most_l1 = settings._replace(l1_ratio=float(ratios.max()))
        problem = narrowed(problem._replace(dtype=FLOAT64), with_most_l1, Cs, len(folds))
        block = problem.source
        assert isinstance(block, Block)
        data = {"X": X, "y": y, "sample_weight": sample_weight}
        task = Task.root(self, len(folds) + bool(self.refit), data)
        watcher = Watcher(
            task, self.verbose, partial(self._attributes, problem), partial(_take, data, block)
        )
        score = self._scorer(scoring, for_scorer, problem, data, Cs)
        results = search(problem, settings, folds, ratios, Cs, score, watcher)
        r, c = results.best(by_fold=not self.refit)
        C, ratio = (Cs[c[0]], ratios[r[0]]) if self.refit else (Cs[c].mean(), ratios[r].mean())
        settings = settings._replace(C=float(C), l1_ratio=float(ratio))
        attributes = self._tables(problem, results, settings, Cs, ratios, has_ratios)
        if self.refit:
            attributes |= self._refit(problem, settings, task)
        else:
            coefficients = results.coefficients[np.arange(len(folds)), r, c].mean(axis=0)
            attributes |= self._attributes(problem, coefficients) | {"loss_curve_": []}
        attributes["converged_"] = results.converged and attributes.get("converged_", True)
        attributes["gap_"] = max(results.gap, attributes.get("gap_", 0.0))
        attributes["n_passes_"] = results.n_passes + attributes.get("n_passes_", 0.0)
        attributes["solver_"] = "sgd" if settings.sgd else "newton"
        self._adopt({"feature_names_in_": None, "categories_": None} | attributes)
        task.end(dict)
        return self

    def _attributes(self, problem: Problem, coefficients: np.ndarray) -> dict[str, Any]:
        """Those that prediction needs, from uncentred coefficients."""
        attributes = self._describe(problem, *problem.to_public(coefficients))
        return {name: value for name, value in attributes.items() if value is not None}

    def _scorer(
        self, scoring: Any, params: dict[str, Any], problem: Problem, data: Any, Cs: np.ndarray
    ) -> Score:
        block = problem.source
        assert isinstance(block, Block)
        if isinstance(scoring, str) and scoring in METRICS:
            weights = checked_weights(params.get("sample_weight"), block.n_rows)

            def score_in_place(rows: np.ndarray, _: float, models: np.ndarray) -> np.ndarray:
                some = None if weights is None else weights[rows]
                return held_out_scores(block, rows, some, models, METRICS[scoring])

            return score_in_place
        scorer = versions.told_of_classes(get_scorer(scoring), problem.classes)

        def score(rows: np.ndarray, l1_ratio: float, models: np.ndarray) -> list[float]:
            X, y = _take({"X": data["X"]}, block, rows)["X"], block.targets.labels[rows]
            arguments, scores = _take(params, block, rows), []
            for C, coefficients in zip(Cs, models, strict=True):
                model = LogisticRegression(C=C, l1_ratio=l1_ratio, n_threads=block.n_threads)
                model._adopt(self._attributes(problem, coefficients))
                offset = block.targets.offsets[rows] if problem.has_offset else None
                scores.append(scorer(_bound(model, offset), X, problem.classes[y], **arguments))
            return scores

        return score

    def _refit(self, problem: Problem, settings: Settings, task: Task) -> dict[str, Any]:
        progress = Progress(self, partial(self._describe, problem), {}, task)
        # From scratch, which costs little and gives what LogisticRegression would at this C.
        fit = train(problem, settings, None, progress)
        attributes = progress.attributes(fit.coef, fit.intercept)
        progress.finish(fit.gap, attributes)
        attributes |= {"converged_": fit.converged, "gap_": fit.gap, "n_passes_": fit.n_passes}
        return attributes | {"loss_curve_": progress.values}

    def _tables(
        self,
        problem: Problem,
        results: Results,
        chosen: Settings,
        Cs: np.ndarray,
        ratios: np.ndarray,
        has_ratios: bool,
    ) -> dict[str, Any]:
        """The attributes that describe the search, in scikit-learn's shapes."""
        shape, n_scores = results.scores.shape, problem.source.n_scores
        paths = np.empty((*shape, n_scores, problem.width + chosen.fit_intercept))
        for place in np.ndindex(shape):
            coef, intercept = problem.to_public(results.coefficients[place])
            paths[place] = np.column_stack([coef, intercept]) if chosen.fit_intercept else coef
        grids = {"Cs_": Cs, "l1_ratios_": ratios if has_ratios else np.array([None])}
        legacy = self.use_legacy_attributes
        if not (versions.LEGACY_ATTRIBUTES if _is_default(legacy) else legacy):
            chosen_values = {"C_": chosen.C, "l1_ratio_": chosen.l1_ratio}
            tables = {"coefs_paths_": paths, "scores_": results.scores, "n_iter_": results.n_iter}
            return grids | chosen_values | tables

        def arrange(table: np.ndarray) -> np.ndarray:
            return table.swapaxes(1, 2) if has_ratios else table[:, 0]

        classes = problem.classes[-n_scores:]
        return grids | {
            "C_": np.full(n_scores, chosen.C),
            "l1_ratio_": np.full(n_scores, chosen.l1_ratio if has_ratios else None),
            "coefs_paths_": {label: arrange(paths[..., k, :]) for k, label in enumerate(classes)},
            "scores_": {label: arrange(results.scores).copy() for label in classes},
            "n_iter_": arrange(results.n_iter)[None],
        }

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, **score_params: Any
    ) -> float:
        """By `scoring`. Under "auto", by scikit-learn's default: accuracy, before its 1.11."""
        model, y, sample_weight = for_scoring(self, X, y, sample_weight, offset)
        _, for_scorer = self._route("score", sample_weight, score_params)
        scorer = get_scorer(self._scoring(versions.CV_SCORE))
        return scorer(_bound(model, offset), X, y, **for_scorer)


def _is_default(value: Any) -> bool:
    return isinstance(value, str) and value in DEFAULT


def _take(values: dict[str, Any], block: Block, rows: np.ndarray) -> dict[str, Any]:
    """Some rows of each value that has one for each row of the block."""

    def take(value: Any) -> Any:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        if shape[:1] != (block.n_rows,):
            return value
        if hasattr(value, "iloc"):  # narwhals refuses pandas' repeated column labels
            return value.iloc[rows]
        value = np.asarray(value) if isinstance(value, list | tuple) else indexable(value)[0]
        table = narwhals.from_native(value, pass_through=True, allow_series=True)
        return narwhals.to_native(table[rows], pass_through=True)

    return {name: take(value) for name, value in values.items()}


def _bound(model: Any, offset: Any) -> Any:
    """The model with an offset built in, for scorers, which cannot pass one."""
    if offset is None:
        return model
    bound = copy.copy(model)
    bound._predict = lambda X, _, output: model._predict(X, offset, output)
    return bound
