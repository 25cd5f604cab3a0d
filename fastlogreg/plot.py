"""Pictures of a model. Each function draws on `ax`, or on a new figure, and returns the Axes."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .inference.table import Summary

__all__ = ["coefficient_path", "cv_scores", "loss_curve", "odds_ratios"]

MAX_LABEL = 36  # characters
MAX_LOG_ODDS = 200.0  # a logarithmic axis overflows on wider ranges


def _axes(ax: Any, height: float = 4.2, width: float = 6.4) -> Any:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need matplotlib: pip install 'fastlogreg[plot]'") from error
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def _label(name: Any) -> str:
    """Long names lose their middle, since a column's start and a level's end tell them apart."""
    text = str(name)
    if len(text) > MAX_LABEL:
        text = f"{text[: MAX_LABEL // 2]}\N{HORIZONTAL ELLIPSIS}{text[1 - MAX_LABEL // 2 :]}"
    return text.replace("$", r"\$")  # a pair of them would start a formula


def _check_count(max_terms: Any) -> None:
    if not isinstance(max_terms, int | np.integer) or max_terms < 1:
        raise ValueError(f"max_terms must be a positive integer. Got {max_terms!r} instead.")


def _legend_beside(ax: Any, lines: list[Any], labels: list[str], title: str | None = None) -> None:
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": 1 + len(lines) // 21}
    ax.legend(lines, labels, title=title, frameon=False, fontsize="small", **place)


def loss_curve(model: Any, ax: Any = None) -> Any:
    """The objective after each iteration or epoch of a fitted model.

    Parameters
    ----------
    model : LogisticRegression or LogisticRegressionCV
        A fitted model.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from fastlogreg import LogisticRegression, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = plot.loss_curve(LogisticRegression().fit(X, y), Figure().subplots())
    >>> ax.get_xlabel()
    'iteration'
    """
    check_is_fitted(model, "loss_curve_")
    ax, values = _axes(ax), model.loss_curve_
    ax.plot(np.arange(1, len(values) + 1), values, marker="o" if len(values) <= 40 else None)
    ax.set(xlabel="epoch" if model.solver_ == "sgd" else "iteration", ylabel="objective per row")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False)
    return ax


def odds_ratios(summary: Summary, ax: Any = None, *, max_terms: int = 30) -> Any:
    """The odds ratios of a summary, with their intervals where it has them.

    The intercept is not an odds ratio, and is left out.

    Parameters
    ----------
    summary : Summary
        The result of `model.summary`.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.
    max_terms : int, default=30
        Of more terms than this, those with the largest absolute z are shown, or without standard
        errors those with the largest coefficients.

    Returns
    -------
    ax : matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from fastlogreg import LogisticRegression, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> summary = LogisticRegression().fit(X, y).summary(X, y)
    >>> plot.odds_ratios(summary, Figure().subplots(), max_terms=2).get_title()
    'The 2 strongest of 4 terms'
    """
    if not isinstance(summary, Summary):
        raise TypeError("odds_ratios needs the result of model.summary(X, y).")
    _check_count(max_terms)
    first = int(summary.has_intercept)
    coef, z = np.atleast_2d(summary.coef)[:, first:], np.atleast_2d(summary.z)[:, first:]
    limits = summary.conf_int.reshape(len(coef), -1, 2)[:, first:]
    has_errors = bool(np.isfinite(z).any())
    strength = np.nan_to_num(abs(z if has_errors else coef)).max(axis=0)
    shown = np.sort(np.argsort(-strength, kind="stable")[:max_terms])
    ax = _axes(ax, 1.3 + len(shown) * min(0.15 + 0.09 * len(coef), 0.6), 7.5)
    ax.axvline(1, color="0.6", linewidth=0.8)
    lines = []
    for k in range(len(coef)):
        heights = np.arange(len(shown)) + 0.7 * ((k + 0.5) / len(coef) - 0.5)
        logs = np.column_stack([coef[k], limits[k]])[shown]
        logs = np.where(np.isfinite(logs), logs.clip(-MAX_LOG_ODDS, MAX_LOG_ODDS), np.nan)
        ratios, lower, upper = np.exp(logs).T
        lines += ax.plot(ratios, heights, "os^D"[k // 10 % 4], markersize=4)  # ten colours
        ax.hlines(heights, lower, upper, color=lines[-1].get_color())
    flags = dict.fromkeys(summary.collinear, " (collinear)")
    flags |= dict.fromkeys(summary.separated, " (separated)")
    labels = [_label(name) + flags.get(name, "") for name in summary.names[first:][shown]]
    ax.set_yticks(range(len(shown)), labels)
    interval = f" with {100 - 100 * summary.alpha:g}% interval" if has_errors else ""
    ax.set(xscale="log", xlabel=f"odds ratio{interval}", ylim=(len(shown) - 0.5, -0.5))
    _plain_ticks(ax)
    if len(shown) < len(strength):
        ax.set_title(f"The {len(shown)} strongest of {len(strength):,} terms", fontsize="medium")
    if len(coef) > 1:
        title = f"against {_label(summary.classes[0])}"
        _legend_beside(ax, lines, [_label(label) for label in summary.classes[1:]], title)
    return ax


def _plain_ticks(ax: Any) -> None:
    """Odds ratios are read as 0.5 and 2, not as powers of ten."""
    from matplotlib import ticker

    decades = np.ptp(np.log10(ax.get_xlim()))
    if decades < 0.7:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    elif decades < 3:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())


def _by_fold(model: Any, table: Any) -> np.ndarray:
    """A cross-validation table with axes (folds, l1_ratios, Cs, ...), from either of its shapes."""
    if not isinstance(table, dict):
        return table
    stacked = np.stack(list(table.values()), axis=2 + (model.l1_ratios_[0] is not None))
    return stacked[:, None] if model.l1_ratios_[0] is None else stacked.swapaxes(1, 2)


def _mark_choice(ax: Any, model: Any) -> Any:
    return ax.axvline(np.ravel(model.C_)[0], color="0.4", linestyle="--", linewidth=1)


def _in_order(Cs: np.ndarray) -> np.ndarray:
    """The places of those that a logarithmic axis can show."""
    return np.argsort(Cs)[: np.isfinite(Cs).sum()]


def coefficient_path(path: Any, ax: Any = None, *, max_terms: int = 10) -> Any:
    """Coefficients against C.

    Parameters
    ----------
    path : Path or LogisticRegressionCV
        The result of `logistic_regression_path`, or a fitted `LogisticRegressionCV`, whose paths
        at the chosen `l1_ratio` are averaged over the folds.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.
    max_terms : int, default=10
        This many of the coefficients that grow largest are named, and the rest are grey.

    Returns
    -------
    ax : matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from fastlogreg import logistic_regression_path, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> path = logistic_regression_path(X, y == 2, Cs=10)
    >>> ax = plot.coefficient_path(path, Figure().subplots(), max_terms=1)
    >>> ax.get_legend().get_texts()[0].get_text()
    'petal width (cm)'
    """
    _check_count(max_terms)
    model = None if isinstance(path, tuple) else path
    if model is None:
        Cs, coefs, names, classes = path.Cs, path.coefs, path.names, range(path.coefs.shape[1])
    else:
        check_is_fitted(model, "coefs_paths_", msg="This plot needs a fitted LogisticRegressionCV.")
        Cs, names, classes, ratios = model.Cs_, model.coef_names_, model.classes_, model.l1_ratios_
        chosen = 0 if len(ratios) == 1 else abs(ratios - np.ravel(model.l1_ratio_)[0]).argmin()
        coefs = _by_fold(model, model.coefs_paths_)[:, chosen].mean(axis=0)[..., : len(names)]
    order = _in_order(Cs)
    Cs, curves = Cs[order], coefs[order].reshape(len(order), -1)
    sizes = abs(curves).max(axis=0)
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ax = _axes(ax, width=8)
    # One line with gaps: thousands of separate ones would be slow to draw.
    rest = np.vstack([curves[:, ranked[max_terms:]], np.full(len(ranked[max_terms:]), np.nan)])
    ax.plot(np.tile(np.append(Cs, np.nan), rest.shape[1]), rest.T.ravel(), "0.8", linewidth=0.7)
    lines, labels = [], []
    for place in ranked[:max_terms]:
        k, j = divmod(place, len(names))
        lines += ax.plot(Cs, curves[:, place], marker="o" if len(Cs) == 1 else None)
        labels.append(_label(names[j]) + (f" (class {_label(classes[k])})" * (coefs.shape[1] > 1)))
    if model is not None:
        lines.append(_mark_choice(ax, model))
        labels.append("chosen C")
    ax.set(xscale="log", xlabel="C (larger is less penalised)", ylabel="coefficient")
    _legend_beside(ax, lines, labels)
    return ax


def cv_scores(model: Any, ax: Any = None) -> Any:
    """The mean held-out score against C, give or take a standard error, and the chosen C.

    Parameters
    ----------
    model : LogisticRegressionCV
        A fitted model. Each of its `l1_ratios` gets a curve.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        What was drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from fastlogreg import LogisticRegressionCV, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> plot.cv_scores(LogisticRegressionCV(Cs=5).fit(X, y), Figure().subplots()).get_ylabel()
    'held-out neg_log_loss'
    """
    check_is_fitted(model, "scores_", msg="This plot needs a fitted LogisticRegressionCV.")
    order, scores = _in_order(model.Cs_), _by_fold(model, model.scores_)
    scores = scores.reshape(*scores.shape[:3], -1)[:, :, order, 0]  # every class has the same
    ax, Cs = _axes(ax), model.Cs_[order]
    errors = scores.std(axis=0) / np.sqrt(max(len(scores) - 1, 1))
    for ratio, mean, error in zip(model.l1_ratios_, scores.mean(axis=0), errors, strict=True):
        label = "mean of folds" if len(errors) == 1 else f"l1_ratio = {ratio:g}"
        (line,) = ax.plot(Cs, mean, marker="o", markersize=4, label=label)
        ax.fill_between(Cs, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)
    _mark_choice(ax, model).set_label(f"chosen C = {np.ravel(model.C_)[0]:.3g}")
    scoring = {"auto": "neg_log_loss", "warn": "neg_log_loss", None: "accuracy"}
    name = "score" if callable(model.scoring) else scoring.get(model.scoring, model.scoring)
    ax.set(xscale="log", xlabel="C (larger is less penalised)", ylabel=f"held-out {name}")
    ax.legend(frameon=False)
    return ax
