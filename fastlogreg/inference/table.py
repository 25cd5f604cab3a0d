"""`Summary`: a model's estimates, as arrays, as text, as HTML and as a data frame."""

import html
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

MAX_LINES = 200  # of coefficients that are shown unasked; `print` and `to_frame` give all


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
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
    conf_int : ndarray with a last axis of length 2
        Wald limits for `coef`, at the level 1 - `alpha`.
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
    n_obs : float
        The sum of frequency weights, or else the number of rows that have any weight.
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
    aic: float
    bic: float
    collinear: list[str]
    separated: list[str]
    notes: list[str]
    weight_type: str = "frequency"
    degrees_of_freedom: float = math.inf

    @property
    def std_err(self) -> np.ndarray:
        """The standard error of each coefficient."""
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0)).reshape(self.coef.shape)

    @property
    def z(self) -> np.ndarray:
        """Each coefficient over its standard error. With clusters, this is a t statistic."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, for the hypothesis that a coefficient is zero."""
        return 2 * stdtr(self.degrees_of_freedom, -abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        """The lower and upper limit of each coefficient, along the last axis."""
        reach = -stdtrit(self.degrees_of_freedom, self.alpha / 2) * self.std_err
        return np.stack([self.coef - reach, self.coef + reach], axis=-1)

    @property
    def odds_ratio(self) -> np.ndarray:
        """The exponential of each coefficient."""
        with np.errstate(over="ignore"):
            return np.exp(self.coef)

    @property
    def pseudo_r2(self) -> float:
        """McFadden's: the share of the null model's loss that the columns remove."""
        return 1 - self.log_likelihood / self.null_log_likelihood

    def _columns(self) -> dict[str, np.ndarray]:
        lower, upper = np.moveaxis(self.conf_int, -1, 0)
        return {
            "coef": self.coef,
            "std_err": self.std_err,
            "z": self.z,
            "p_value": self.p_value,
            "lower": lower,
            "upper": upper,
            "odds_ratio": self.odds_ratio,
        }

    def to_frame(self) -> Any:
        """The coefficient table as a pandas data frame.

        Returns
        -------
        frame : pandas.DataFrame
            Indexed by term, or by class and term for three or more classes. Its columns are
            `coef`, `std_err`, `z`, `p_value`, `lower`, `upper` and `odds_ratio`.

        Examples
        --------
        >>> import numpy as np
        >>> from fastlogreg import LogisticRegression
        >>> X, y, counts = [[0], [0], [1], [1]], [1, 0, 1, 0], [2, 8, 7, 3]
        >>> summary = LogisticRegression(C=np.inf).fit(X, y, counts).summary(X, y, counts)
        >>> summary.to_frame().loc["x0", ["coef", "std_err"]].round(3).to_dict()
        {'coef': 2.234, 'std_err': 1.049}
        """
        import pandas as pd

        index = pd.Index(self.names, name="term")
        if self.coef.ndim == 2:
            index = pd.MultiIndex.from_product([self.classes[1:], index], names=["class", "term"])
        return pd.DataFrame({name: v.ravel() for name, v in self._columns().items()}, index)

    def _heading(self) -> list[str]:
        title = f"Logistic regression ({self.method}), {self.n_obs:,.10g} observations"
        if self.cov_type != "nonrobust" and np.isfinite(self.std_err).any():
            title += f", {self.cov_type} standard errors"
        figures = [
            ("Log-likelihood", self.log_likelihood, ",.2f"),
            ("AIC", self.aic, ",.2f"),
            ("BIC", self.bic, ",.2f"),
            ("Pseudo R2", self.pseudo_r2, ".4f"),
        ]
        shown = [f"{name} {value:{form}}" for name, value, form in figures if not math.isnan(value)]
        lines = [title, "   ".join(shown)]
        if math.isfinite(freedom := self.degrees_of_freedom) and np.isfinite(self.std_err).any():
            lines.append(
                f"{freedom + 1:,} clusters, so p-values and limits use t with {freedom:,} "
                f"degree{'s' * (freedom > 1)} of freedom"
            )
        return lines

    def _tables(self, limit: int | None) -> Iterator[list[list[str]]]:
        """For each class, lines of cells, headings first."""
        columns = {name: np.atleast_2d(values) for name, values in self._columns().items()}
        if not np.isfinite(self.std_err).any():
            columns = {name: columns[name] for name in ("coef", "odds_ratio")}
        tail = 50 * self.alpha
        renamed = {"lower": f"{tail:g}%", "upper": f"{100 - tail:g}%"}
        renamed["z"] = "t" if math.isfinite(self.degrees_of_freedom) else "z"
        headings = [renamed.get(name, name.replace("_", " ")) for name in columns]
        count = len(self.names) if limit is None else max(limit // (len(self.classes) - 1), 5)
        for k, label in enumerate(self.classes[1:]):
            lines = [[f"{label} vs {self.classes[0]}", *headings]]
            for j, term in enumerate(self.names[:count]):
                lines.append([str(term), *(_cell(name, v[k, j]) for name, v in columns.items())])
            if count < len(self.names):
                lines.append([f"... {len(self.names) - count:,} more", *[""] * len(columns)])
            yield lines

    def _text(self, limit: int | None) -> str:
        tables = list(self._tables(limit))
        cells = zip(*(line for table in tables for line in table), strict=True)
        widths = [max(map(len, column)) for column in cells]
        blocks = ["\n".join(self._heading())]
        for table in tables:
            lines = [
                "  ".join(
                    [term.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)]
                ).rstrip()
                for term, *rest in table
            ]
            blocks.append("\n".join([lines[0], "-" * len(lines[0]), *lines[1:]]))
        return "\n\n".join(blocks + [textwrap.fill(note, 80) for note in self.notes])

    def __str__(self) -> str:
        return self._text(None)

    def __repr__(self) -> str:
        return self._text(MAX_LINES)

    def _repr_html_(self) -> str:
        def line(cells: list[str], tag: str) -> str:
            term, *rest = map(html.escape, cells)
            figures = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align:left">{term}</th>{figures}</tr>'

        parts = ["<p>" + "<br>".join(map(html.escape, self._heading())) + "</p>"]
        for headings, *lines in self._tables(MAX_LINES):
            head, body = line(headings, "th"), "".join(line(cells, "td") for cells in lines)
            parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        return "<div>" + "\n".join(parts) + "</div>"


def _cell(column: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if column == "p_value":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column == "z":
        return f"{value:.2f}"
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.2e}"
