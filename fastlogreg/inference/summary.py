"""From a fitted model and its training rows to a `Summary`."""

import math
import operator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..objective.function import Objective
from ..read.problem import Problem
from ..sources import rows
from ..sources.block import Block
from .covariance import cluster_codes, clustered_meat, robust_meat
from .estimate import Estimate, count_parameters, estimate_from, null_loss
from .information import against_first
from .separation import listed
from .table import Summary

COV_TYPES = ("nonrobust", "HC0", "HC1", "cluster")
PENALISED = (
    "The model is penalised, and Wald standard errors and p-values do not hold for it. "
    "Fit with C=np.inf to get them."
)
REWEIGHTED = (
    "Class weights are not frequencies, so ordinary standard errors do not hold. "
    "Pass cov_type='HC0' for ones that do."
)


class Options(NamedTuple):
    cov_type: str
    clusters: Any
    alpha: float

    def check(self, in_memory: bool) -> None:
        if not isinstance(self.cov_type, str) or self.cov_type not in COV_TYPES:
            raise ValueError(f"cov_type must be one of {COV_TYPES}. Got {self.cov_type!r} instead.")
        if (self.cov_type == "cluster") != (self.clusters is not None):
            raise ValueError("cov_type='cluster' and clusters= must be given together.")
        if self.clusters is not None and not in_memory:
            raise ValueError(
                "Clustered errors need the rows in memory, not in batches or Dask collections."
            )
        if not isinstance(self.alpha, Real) or not 0 < float(self.alpha) < 1:
            raise ValueError(f"alpha must be between 0 and 1. Got {self.alpha!r} instead.")


def summarise(
    problem: Problem,
    objective: Objective,
    start: np.ndarray,
    options: Options,
    *,
    slack: float,
    use_firth: bool,
    reweighted: bool,
) -> Summary:
    """`start` is the model's centred coefficients, due within a relative gap of `slack`."""
    source, codes = problem.source, None
    if not source.class_totals.all():
        absent = problem.classes[source.class_totals == 0].tolist()[0]
        raise ValueError(f"Class {absent!r} has no weight, so it has no estimates. Drop its rows.")
    if options.clusters is not None:
        codes = cluster_codes(options.clusters, source.n_rows)
    estimate = estimate_from(objective, start, slack, use_firth)

    total = source.total_weight
    n_obs = total
    if reweighted:
        n_obs = source.reduce(lambda block: float(rows.sample_weights(block).sum()), operator.add)
    terms = np.append(0, 1 + np.argsort(_places(problem)))[int(not objective.fit_intercept) :]
    names = np.append("intercept", problem.column_names())[terms]

    def public(values: np.ndarray) -> np.ndarray:
        return values[terms, 0] if values.shape[1] == 1 else values[terms, 1:].T

    coef = against_first(objective.uncentred(estimate.coefficients))
    coef[estimate.separated] = np.nan
    coef[estimate.escape > 0], coef[estimate.escape < 0] = np.inf, -np.inf
    collinear, separated = (
        names[np.atleast_2d(public(mask)).any(axis=0)].tolist()
        for mask in (estimate.collinear, estimate.separated)
    )
    notes = _notes(collinear, separated, objective.shape[1] == 1)
    size, rank = public(coef).size, math.nan
    if estimate.information is None or (reweighted and options.cov_type == "nonrobust"):
        notes.insert(0, PENALISED if estimate.information is None else REWEIGHTED)
        covariance = np.full((size, size), np.nan)
    else:
        covariance = _covariance(estimate, options.cov_type, codes, total, n_obs, terms)
    if estimate.information is not None and not reweighted:
        rank = count_parameters(objective, estimate)
    withheld = public(estimate.collinear | estimate.separated).ravel()
    covariance[withheld], covariance[:, withheld] = np.nan, np.nan
    log_likelihood = 0.0 - estimate.loss * total
    return Summary(
        names=names,
        classes=problem.classes,
        coef=public(coef),
        covariance=covariance,
        cov_type=options.cov_type,
        alpha=float(options.alpha),
        method="Firth"
        if use_firth
        else "maximum likelihood"
        if estimate.information
        else "penalised",
        has_intercept=objective.fit_intercept,
        n_obs=n_obs,
        log_likelihood=log_likelihood,
        null_log_likelihood=-null_loss(objective, problem.has_offset) * total,
        aic=2 * rank - 2 * log_likelihood,
        bic=math.log(n_obs) * rank - 2 * log_likelihood,
        collinear=collinear,
        separated=separated,
        notes=notes,
    )


def _places(problem: Problem) -> np.ndarray:
    return np.arange(problem.source.n_columns) if problem.places is None else problem.places


def _notes(collinear: list[str], separated: list[str], binary: bool) -> list[str]:
    notes = []
    if separated:
        cure = "firth=True or a finite C" if binary else "a finite C"
        notes.append(
            f"Separated: {listed(separated)}. The classes of some rows are predicted perfectly, "
            f"so these have no finite estimate. Fit with {cure} to get one."
        )
    if collinear:
        notes.append(
            f"Collinear: {listed(collinear)}. The data cannot tell their effects apart, so their "
            "coefficients are one choice among many. Drop the redundant columns."
        )
    return notes


def _covariance(
    estimate: Estimate,
    cov_type: str,
    codes: np.ndarray | None,
    total: float,
    n_obs: float,
    terms: np.ndarray,
) -> np.ndarray:
    """Of the uncentred `terms`, class by class. `total` is the rows' weight."""
    objective, information = estimate.objective, estimate.information
    assert information is not None
    rank, n_classes = information.rank, max(objective.shape[1] - 1, 1)
    root = information.root().reshape(*objective.shape, rank)[:, -n_classes:].swapaxes(0, 1)
    root = root / math.sqrt(total)
    public = root.copy()
    public[:, 0] -= objective.centre @ root[:, 1:]
    public = public[:, terms].reshape(n_classes * len(terms), rank)
    if cov_type == "nonrobust":
        return public @ public.T
    correction = 1.0
    if cov_type != "HC0":
        if n_obs <= rank:
            raise ValueError(
                f"cov_type={cov_type!r} needs more observations than the {rank} coefficients, but "
                f"there are {n_obs:g}. Weights count as frequencies."
            )
        correction = n_obs / (n_obs - rank)
    if codes is None:
        meat = robust_meat(objective, estimate.coefficients)
    else:

        def count(block: Block) -> int:
            return int(np.count_nonzero(np.bincount(codes, rows.sample_weights(block))))

        n_clusters = objective.source.reduce(count, operator.add)
        if n_clusters < 2:
            raise ValueError("Clustered errors need at least 2 clusters.")
        correction *= (n_obs - 1) / n_obs * n_clusters / (n_clusters - 1)
        meat = clustered_meat(objective, estimate.coefficients, codes)
    root = root.reshape(len(meat), rank)
    covariance = correction * public @ (root.T @ meat @ root) @ public.T
    return (covariance + covariance.T) / 2
