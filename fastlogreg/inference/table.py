"""`Summary`: a model's estimates, as arrays, as text, as HTML and as a data frame."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..notices import warn
from ..read.weights import checked_weights
from . import hypotheses
from .effects import MarginalEffects, average_effects
from .predictor import Predictor, probability_limits
from .printing import cell
from .wald import WaldTable, critical_value


@dataclass(frozen=True, repr=False, eq=False)
class Summary(WaldTable):
    """What `model.summary` returns. A figure that would mislead is NaN, and `notes` say why.

    For two classes, `coef` and the like have shape (terms,). For more they have shape
    (classes - 1, terms): each later class against the first.

    Attributes
    ----------
    names : ndarray of shape (terms,)
        The intercept comes first. Reference levels of categories are left out, and so are levels
        whose rows have no weight.
    classes : ndarray of shape (classes,)
        The sorted labels.
    coef, odds_ratio : ndarray
        The estimates, and their exponentials.
    std_err, z, p_value : ndarray
        Wald's standard errors, `coef / std_err`, and two-sided p-values.
    conf_int, odds_ratio_conf_int : ndarray with a last axis of length 2
        Wald limits for `coef` and for `odds_ratio`, at the level 1 - `alpha`.
    covariance : ndarray
        Of `coef.ravel()`.
    cov_type : {"nonrobust", "HC0", "HC1", "cluster"}
        The one that was used. Sampling weights turn "nonrobust" into "HC0".
    weight_type : {"frequency", "sampling"}
        What the weights were taken for.
    degrees_of_freedom : float
        Of the t distribution behind `p_value` and `conf_int`: one less than the number of
        clusters. Without clusters it is infinite, which gives the normal distribution.
    alpha : float
        Intervals have the level 1 - alpha.
    method : {"maximum likelihood", "Firth", "penalised"}
        How the model was fitted.
    has_intercept : bool
        Whether the first term is the intercept.
    log_likelihood, null_log_likelihood, aic, bic, pseudo_r2 : float
        Measures of the fit. The pseudo R2 is McFadden's.
    deviance : float
        Twice the log-likelihood that is lost against a model which fits each row exactly.
    llr, llr_df, llr_p_value : float
        The likelihood-ratio test against the null model, which has no columns.
    n_parameters : int
        Infinite coefficients count, and redundant ones do not.
    class_totals : ndarray of shape (classes,)
        Each class's weight.
    n_obs : float
        The sum of frequency weights, or else the number of rows that have any weight. A row of
        counts is one observation.
    collinear, separated : list of str
        Terms that the data does not determine.
    notes : list of str
        Why figures are missing, and how the weights were read.

    Examples
    --------
    >>> import numpy as np
    >>> from fastlogreg import LogisticRegression
    >>> X, y, counts = [[0], [0], [1], [1]], [1, 0, 1, 0], [2, 8, 7, 3]
    >>> summary = LogisticRegression(C=np.inf).fit(X, y, counts).summary(X, y, counts)
    >>> summary.names.tolist()
    ['intercept', 'x0']
    >>> summary.odds_ratio.round(2).tolist(), summary.p_value.round(3).tolist()
    ([0.25, 9.33], [0.08, 0.033])
    """

    names: np.ndarray
    classes: np.ndarray
    coef: np.ndarray
    covariance: np.ndarray
    cov_type: str
    alpha: float
    method: str
    has_intercept: bool
    n_obs: float
    log_likelihood: float
    null_log_likelihood: float
    deviance: float
    aic: float
    bic: float
    collinear: list[str]
    separated: list[str]
    notes: list[str]
    llr: float
    llr_df: int
    n_parameters: int
    class_totals: np.ndarray
    _has_counts: bool
    _predictor: Predictor
    weight_type: str = "frequency"
    degrees_of_freedom: float = math.inf

    @property
    def std_err(self) -> np.ndarray:
        """The standard error of each coefficient."""
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0)).reshape(self.coef.shape)

    @property
    def odds_ratio(self) -> np.ndarray:
        """The exponential of each coefficient."""
        with np.errstate(over="ignore"):
            return np.exp(self.coef)

    @property
    def odds_ratio_conf_int(self) -> np.ndarray:
        """The lower and upper limit of each odds ratio, along the last axis."""
        with np.errstate(over="ignore"):
            return np.exp(self.conf_int)

    @property
    def pseudo_r2(self) -> float:
        """McFadden's: the share of the null model's loss that the columns remove."""
        return 1 - self.log_likelihood / self.null_log_likelihood

    @property
    def llr_p_value(self) -> float:
        """For the hypothesis that no column has an effect."""
        return hypotheses.likelihood_ratio_p_value(self.llr, self.llr_df)

    def compare(self, other: Summary) -> hypotheses.Comparison:
        """Test whether the smaller of two nested models is enough.

        Parameters
        ----------
        other : Summary
            Of the same rows, with the same weights and `cov_type`. It may be either of the two.

        Returns
        -------
        Comparison
            A named tuple of `statistic`, `p_value`, `df`, `test` and `notes`. The test is by the
            likelihood ratio. With sandwich errors or Firth's fit, it is Wald's test of the terms
            that the smaller model lacks.

        Examples
        --------
        >>> import numpy as np
        >>> from fastlogreg import LogisticRegression
        >>> X, y, counts = np.array([[0], [0], [1], [1]]), [1, 0, 1, 0], [2, 8, 7, 3]
        >>> def summary(X):
        ...     return LogisticRegression(C=np.inf).fit(X, y, counts).summary(X, y, counts)
        >>> round(summary(X).compare(summary(X[:, :0])).p_value, 3)
        0.021
        """
        if not isinstance(other, Summary):
            raise TypeError(f"compare needs another model's summary. Got {type(other).__name__}.")
        return hypotheses.compare(self, other)

    def joint_tests(self) -> hypotheses.JointTests:
        """One Wald test for each column of X, over all its levels and all classes.

        Returns
        -------
        JointTests
            With `names`, `statistic`, `df` and `p_value`. It prints, and has `to_frame`.

        Examples
        --------
        >>> import numpy as np
        >>> from fastlogreg import LogisticRegression
        >>> X, y, counts = [[0], [1], [2]] * 2, [0, 0, 0, 1, 1, 1], [8, 5, 3, 2, 5, 7]
        >>> model = LogisticRegression(C=np.inf, categorical_features=[0]).fit(X, y, counts)
        >>> tests = model.summary(X, y, counts).joint_tests()
        >>> tests.df.tolist(), tests.p_value.round(3).tolist()
        ([2], [0.103])
        """
        schema, places = self._predictor.schema, np.sort(self._predictor.places)
        columns = np.append(-1, schema.owners()[places])[int(not self.has_intercept) :]
        return hypotheses.joint_tests(self, schema.column_names(), columns)

    def marginal_effects(
        self, X: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> MarginalEffects:
        """Each term's effect on the probability, averaged over the rows of X.

        A numeric column's effect is the probability's slope. A level's is the change from setting
        every row to the reference level to setting every row to that level.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows to average over, which are usually the training rows.
        sample_weight : array-like of shape (n_samples,), float or None, default=None
            Of the average. A summary of weights or counts needs them, or 1 for none.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. A model that was fitted with an offset needs one.

        Returns
        -------
        MarginalEffects
            With `names`, `effect`, `std_err`, `z`, `p_value` and `conf_int`. It prints, and has
            `to_frame`.

        Examples
        --------
        >>> import numpy as np
        >>> from fastlogreg import LogisticRegression
        >>> X, y = np.repeat([[0], [1]], 10, axis=0), [1] * 2 + [0] * 8 + [1] * 7 + [0] * 3
        >>> model = LogisticRegression(C=np.inf, categorical_features=[0]).fit(X, y)
        >>> model.summary(X, y).marginal_effects(X).effect.round(3).tolist()  # 70% less 20%
        [0.5]
        """
        if sample_weight is None and self._predictor.has_weights:
            raise ValueError(
                "This summary was made with weights or counts, so its effects need sample_weight= "
                "for their average. Pass each row's weight or total, or 1 to count all rows alike."
            )
        data = self._predictor.on(X, offset, all_levels=True)
        weights: Any = checked_weights(
            1 if sample_weight is None else sample_weight, data.design.matrix.n_rows
        )
        if not weights.any():
            raise ValueError("sample_weight is zero for every row, so there is no average.")
        names, effect, errors = average_effects(data, weights / weights.sum())
        return MarginalEffects(
            names, self.classes, effect, errors, self.alpha, self.degrees_of_freedom, self.notes
        )

    def predict_interval(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Confidence limits for each row's probability, at the level 1 - `alpha`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            With the columns of the fit.
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), or None, default=None
            Added to the margins. A model that was fitted with an offset needs one.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_classes, 2)
            The lower and upper limits. For two classes they are those of `classes[1]`. They are
            NaN, with a warning, for a row that needs a term without a standard error.

        Examples
        --------
        >>> import numpy as np
        >>> from fastlogreg import LogisticRegression
        >>> X, y = np.repeat([[0], [1]], 10, axis=0), [1] * 2 + [0] * 8 + [1] * 7 + [0] * 3
        >>> summary = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
        >>> summary.predict_interval([[0], [1]]).round(2).tolist()
        [[0.05, 0.54], [0.38, 0.9]]
        """
        data = self._predictor.on(X, offset, all_levels=False)
        limits = probability_limits(data, critical_value(self.alpha, self.degrees_of_freedom))
        if missing := np.count_nonzero(np.isnan(limits[:, 0, 0])):
            warn(f"{missing:,} of {len(limits):,} rows get no limits. {' '.join(self.notes)}")
        return limits[:, 0] if len(self.classes) == 2 else limits

    def to_frame(self) -> Any:
        """The coefficient table as a pandas data frame.

        Returns
        -------
        frame : pandas.DataFrame
            Indexed by term, or by class and term for three or more classes. Its columns are
            `coef`, `std_err`, `z`, `p_value`, `lower`, `upper`, `odds_ratio`, `odds_ratio_lower`
            and `odds_ratio_upper`.

        Examples
        --------
        >>> import numpy as np
        >>> from fastlogreg import LogisticRegression
        >>> X, y, counts = [[0], [0], [1], [1]], [1, 0, 1, 0], [2, 8, 7, 3]
        >>> summary = LogisticRegression(C=np.inf).fit(X, y, counts).summary(X, y, counts)
        >>> summary.to_frame().loc["x0", ["coef", "std_err"]].round(3).to_dict()
        {'coef': 2.234, 'std_err': 1.049}
        """
        return self._frame(self.classes[1:] if self.coef.ndim == 2 else None)

    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        return self.coef, self.std_err

    def _columns(self) -> dict[str, np.ndarray]:
        lower, upper = np.moveaxis(self.odds_ratio_conf_int, -1, 0)
        odds = {"odds_ratio": self.odds_ratio, "odds_ratio_lower": lower, "odds_ratio_upper": upper}
        return {"coef": self.coef} | self._wald_columns() | odds

    def _shown(self) -> dict[str, str]:
        shown = super()._shown()
        for side in "lower", "upper":
            if side in shown:
                shown[f"odds_ratio_{side}"] = f"OR {shown[side]}"
                shown[side] = f"coef {shown[side]}"
            else:
                del shown[f"odds_ratio_{side}"]
        return shown

    def _corners(self) -> list[str]:
        return [f"{label} vs {self.classes[0]}" for label in self.classes[1:]]

    def _heading(self) -> list[str]:
        title = f"Logistic regression ({self.method}), {self.n_obs:,.10g} observations"
        if self.cov_type != "nonrobust" and self._has_errors:
            title += f", {self.cov_type} standard errors"
        figures = [
            ("Log-likelihood", self.log_likelihood, ",.2f"),
            ("Deviance", self.deviance if self._has_counts else math.nan, ",.2f"),
            ("AIC", self.aic, ",.2f"),
            ("BIC", self.bic, ",.2f"),
            ("Pseudo R2", self.pseudo_r2, ".4f"),
        ]
        shown = [f"{name} {value:{form}}" for name, value, form in figures if not math.isnan(value)]
        if not math.isnan(self.llr_p_value):
            shown.append(f"LLR p value {cell('p_value', self.llr_p_value)}")
        first, second, *others = self.classes.tolist()
        event = f"The event is {second!r}: odds are those of {second!r}"
        if others:
            event = "Each later class is an event: odds are those of that class"
        lines = [title, f"{event} against {first!r}", "   ".join(shown)]
        if math.isfinite(freedom := self.degrees_of_freedom) and self._has_errors:
            lines.append(
                f"{freedom + 1:,} clusters, so p-values and limits use t with {freedom:,} "
                f"degree{'s' * (freedom > 1)} of freedom"
            )
        return lines
