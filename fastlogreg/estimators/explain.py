"""How the estimators make a summary."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.settings import Settings, objective_for
from ..inference.estimate import not_training_data
from ..inference.information import check_size
from ..inference.summary import Options, summarise
from ..inference.table import Summary
from ..kernels.runtime.parallel import serial_blas
from ..read.counts import labels_or_counts
from ..read.problem import Problem, from_public
from ..read.schema import check_columns
from .array_api import reads_numpy_attributes
from .beyond_memory import is_elsewhere
from .fitted import dense_coef, schema_of


class Summarises:
    """The `summary` method of both estimators."""

    _read: Callable[..., Problem]
    _settings: Callable[..., Settings]

    @reads_numpy_attributes
    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        cov_type: str = "nonrobust",
        clusters: Any = None,
        alpha: float = 0.05,
        *,
        offset: Any = None,
        weight_type: str = "auto",
        counts: Any = None,
        classes: Any = None,
    ) -> Summary:
        """Coefficients and odds ratios; without a penalty, also standard errors and p-values.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, Dask collection or batches
            The training rows, which the model does not keep. Batches are passed as X alone.
        y : array-like of shape (n_samples,) or None, default=None
            The training labels.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The same as for `fit`. See `weight_type`.
        cov_type : {"nonrobust", "HC0", "HC1", "cluster"}, default="nonrobust"
            The inverse Hessian, or a sandwich of each observation's or each cluster's gradient.
        clusters : array-like of shape (n_samples,) or None, default=None
            Each row's group, for `cov_type="cluster"`. With G groups, p-values and intervals use
            the t distribution with G - 1 degrees of freedom.
        alpha : float, default=0.05
            Intervals have the level 1 - alpha.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            The same as for `fit`.
        weight_type : {"auto", "frequency", "sampling"}, default="auto"
            A frequency of 3 is three identical rows. With sampling weights, such as a survey's or
            inverse propensities, each row is one observation: "nonrobust" becomes "HC0", and
            there is no AIC or BIC. "auto" takes whole numbers for frequencies, and any others for
            sampling weights.
        counts, classes
            In the place of y, the same as for `fit_counts`. The figures are those of a binomial
            or multinomial model, in which each row is one observation.

        Returns
        -------
        summary : Summary
            It prints as a table. A figure that would mislead is NaN, and its `notes` say why.

        Examples
        --------
        >>> import numpy as np
        >>> from fastlogreg import LogisticRegression
        >>> X, y = np.repeat([[0], [1]], 10, axis=0), [1] * 2 + [0] * 8 + [1] * 7 + [0] * 3
        >>> summary = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
        >>> summary.coef.round(3).tolist(), summary.std_err.round(3).tolist()
        ([-1.386, 2.234], [0.791, 1.049])
        """
        y = labels_or_counts(y, counts, classes, getattr(self, "classes_", None))
        options = Options(cov_type, clusters, alpha, weight_type)
        _check_request(self, options, in_memory=not is_elsewhere(X, y))
        if X is None:
            raise TypeError(
                "summary needs the training data, which the model does not keep. Call "
                "summary(X, y), or summary(batches) after fit_batches."
            )
        settings = self._settings()
        # Cross-validation reads X once for all its candidates.
        as_read = settings._replace(C=min(getattr(self, "Cs_", [settings.C])))
        problem = self._read(X, y, sample_weight, offset, as_read.drop_first)
        return _summary_of(self, problem, settings, options)


def _check_request(model: Any, options: Options, in_memory: bool) -> None:
    """Refuse a summary that cannot be made, before any data is read."""
    coef = dense_coef(model)
    check_size(coef.size + len(coef), "summary")
    options.check(in_memory=in_memory)
    if not getattr(model, "refit", True):
        raise ValueError("summary needs refit=True: an average over folds is the fit of no data.")


def _summary_of(model: Any, problem: Problem, settings: Settings, options: Options) -> Summary:
    _check_same_model(model, problem)
    coef = dense_coef(model)
    narrow = problem.without_weightless_levels()
    # SGD and earlier releases give coefficients to levels that this would hold at zero.
    if narrow.places is not None and not np.delete(coef, narrow.places, axis=1).any():
        problem = narrow._replace(schema=problem.schema)  # which still names those levels
    with serial_blas():
        objective = objective_for(problem, settings)
        start = objective.centred(from_public(coef, model.intercept_, problem.places))
        return summarise(
            problem,
            objective,
            start,
            options,
            slack=10 * max(settings.gap, 1e-4 if settings.sgd else 1e-6),
            use_firth=settings.firth,
            reweighted=model.class_weight is not None,
        )


def _check_same_model(model: Any, problem: Problem) -> None:
    schema = problem.schema
    check_columns(schema_of(model), schema.names, schema.n_features, type(model).__name__)
    if not np.array_equal(problem.classes, model.classes_):
        raise not_training_data("y has other classes")
    if (schema.categories or None) != getattr(model, "categories_", None):
        raise not_training_data("the categorical columns of X have other levels")
    if problem.has_offset != getattr(model, "uses_offset_", False):
        raise not_training_data(f"the fit had {'no' if problem.has_offset else 'an'} offset")
