"""From a fitted model and its training rows to a `Summary`."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..objective.function import Objective
from ..read.problem import Problem
from .clusters import cluster_codes, count_clusters, hidden_variances
from .covariance import clustered_meat, robust_meat
from .estimate import (
    Estimate,
    count_parameters,
    estimate_from,
    has_constant,
    held_by_bounds,
    null_loss,
)
from .information import against_first
from .predictor import Predictor
from .separation import listed
from .table import Summary
from .weighting import WEIGHT_TYPES, Weighting, count_terms, weighting_of

COV_TYPES = ("nonrobust", "HC0", "HC1", "cluster")
LEAST_SEEN = 0.5  # of a term's variance, that its clustered error must show on average
NEGLIGIBLE = 1e-12  # of the ordinary variance: a clustered one that is smaller is really zero
PENALISED = (
    "The model is penalised, and Wald standard errors and p-values do not hold for it. "
    "Fit with C=np.inf to get them."
)
REWEIGHTED = (
    "Class weights are not frequencies, so ordinary standard errors do not hold. "
    "Pass cov_type='HC0' for ones that do."
)
AT_BOUND = (
    "At a bound: {}. The bound sets these coefficients, and not the data, so Wald standard errors "
    "and the likelihood-ratio test do not hold for them."
)
FEW_CLUSTERS = (
    "Too few clusters: {}. These rest on clusters that the fit matches closely, as when each arm "
    "of a trial is one cluster, so clustered errors would be far too small. They need more "
    "clusters, or finer ones."
)
NO_LIKELIHOOD_RATIO = (
    "The likelihood-ratio test needs independent rows of equal weight, fitted by maximum "
    "likelihood. For a Wald test in its place, use compare."
)


class Options(NamedTuple):
    cov_type: str
    clusters: Any
    alpha: float
    weight_type: str

    def check(self, in_memory: bool) -> None:
        for name, choices in ("cov_type", COV_TYPES), ("weight_type", WEIGHT_TYPES):
            if not isinstance(value := getattr(self, name), str) or value not in choices:
                raise ValueError(f"{name} must be one of {choices}. Got {value!r} instead.")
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
    source, codes, n_clusters = problem.source, None, math.inf
    if not source.class_totals.all():
        absent = problem.classes[source.class_totals == 0].tolist()[0]
        raise ValueError(f"Class {absent!r} has no weight, so it has no estimates. Drop its rows.")
    if options.clusters is not None:
        codes = cluster_codes(options.clusters, source.n_rows)
        n_clusters = count_clusters(objective, codes)
    estimate = estimate_from(objective, start, slack, use_firth)

    total, weighting = source.total_weight, weighting_of(problem, options.weight_type)
    sampling = weighting.weight_type == "sampling"
    cov_type = "HC0" if sampling and options.cov_type == "nonrobust" else options.cov_type
    terms = np.append(0, 1 + np.argsort(_places(problem)))[int(not objective.fit_intercept) :]
    names = np.append("intercept", problem.column_names())[terms]

    def public(values: np.ndarray) -> np.ndarray:
        return values[terms, 0] if values.shape[1] == 1 else values[terms, 1:].T

    def named(mask: np.ndarray) -> list[str]:
        return names[mask.reshape(-1, len(names)).any(axis=0)].tolist()

    coef = against_first(objective.uncentred(estimate.coefficients))
    coef[estimate.separated] = np.nan
    coef[estimate.escape > 0], coef[estimate.escape < 0] = np.inf, -np.inf
    collinear, separated = named(public(estimate.collinear)), named(public(estimate.separated))
    notes = _notes(collinear, separated, objective.shape[1] == 1)
    size, centred = public(coef).size, None
    held = held_by_bounds(estimate)
    if held.any():
        notes.append(AT_BOUND.format(listed(named(public(held)))))
    withheld = public(estimate.collinear | estimate.separated | held).ravel()
    if estimate.information is None or (reweighted and cov_type == "nonrobust"):
        notes.insert(0, PENALISED if estimate.information is None else REWEIGHTED)
        covariance = np.full((size, size), np.nan)
    else:
        covariance, centred, unseen = _covariance(
            estimate, cov_type, codes, n_clusters, weighting, total, terms
        )
        if on_few_clusters := named(unseen & ~withheld):
            notes.append(FEW_CLUSTERS.format(listed(on_few_clusters)))
        notes += weighting.notes
        withheld = withheld | unseen
    n_parameters, constant = count_parameters(objective, estimate), has_constant(objective)
    is_likelihood = estimate.information is not None and not reweighted and not sampling
    rank = n_parameters if is_likelihood else math.nan
    covariance[withheld], covariance[:, withheld] = np.nan, np.nan
    orderings, saturated = count_terms(problem)
    log_likelihood = orderings - estimate.loss * total
    null_log_likelihood = orderings - null_loss(objective, problem.has_offset, constant) * total
    llr = max(2 * (log_likelihood - null_log_likelihood), 0.0)
    if not is_likelihood or use_firth or codes is not None:
        llr = math.nan
        notes += [NO_LIKELIHOOD_RATIO] * (centred is not None)
    if held.any():  # its null distribution is then no chi-squared
        llr = math.nan
    return Summary(
        names=names,
        classes=problem.classes,
        coef=public(coef),
        covariance=covariance,
        cov_type=cov_type,
        alpha=float(options.alpha),
        method="Firth"
        if use_firth
        else "maximum likelihood"
        if estimate.information
        else "penalised",
        has_intercept=objective.fit_intercept,
        n_obs=weighting.n_obs,
        log_likelihood=log_likelihood,
        null_log_likelihood=null_log_likelihood,
        deviance=max(2 * (saturated + estimate.loss * total), 0.0),
        aic=2 * rank - 2 * log_likelihood,
        bic=math.log(weighting.n_obs) * rank - 2 * log_likelihood,
        collinear=collinear,
        separated=separated,
        notes=notes,
        llr=llr,
        llr_df=n_parameters - constant * (len(problem.classes) - 1),
        n_parameters=n_parameters,
        class_totals=source.class_totals / source.weight_scale,
        _has_counts=problem.has_counts,
        _predictor=_predictor(problem, estimate, centred, terms, withheld),
        weight_type=weighting.weight_type,
        degrees_of_freedom=n_clusters - 1,
    )


def _places(problem: Problem) -> np.ndarray:
    return np.arange(problem.source.n_columns) if problem.places is None else problem.places


def _predictor(
    problem: Problem,
    estimate: Estimate,
    covariance: np.ndarray | None,
    terms: np.ndarray,
    withheld: np.ndarray,
) -> Predictor:
    """`covariance` is centred, and `withheld` masks the `terms`, class by class."""
    coefficients = against_first(estimate.coefficients).T[1 - len(problem.classes) :]
    without_errors = np.zeros(coefficients.shape[1], bool)
    without_errors[terms] = withheld.reshape(len(coefficients), -1).any(axis=0)
    return Predictor(
        problem.schema._replace(lookups={}),
        _places(problem),
        estimate.objective.centre,
        coefficients,
        None if covariance is None else covariance.reshape(2 * coefficients.shape),
        without_errors,
        estimate.separated.any(axis=1),
        problem.has_offset,
        problem.has_weights or problem.has_counts,
        problem.source.n_threads,
    )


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
    n_clusters: float,
    weighting: Weighting,
    total: float,
    terms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the uncentred `terms`, class by class, and then of all the centred coefficients.

    The last result masks the terms that have too few clusters. `total` is the rows' weight.
    """
    objective, information, n_obs = estimate.objective, estimate.information, weighting.n_obs
    assert information is not None
    rank, n_classes = information.rank, max(objective.shape[1] - 1, 1)
    root = information.root().reshape(*objective.shape, rank)[:, -n_classes:].swapaxes(0, 1)
    root = root / math.sqrt(total)
    public = root.copy()
    public[:, 0] -= objective.centre @ root[:, 1:]
    public = public[:, terms].reshape(n_classes * len(terms), rank)
    root, unseen = root.reshape(n_classes * objective.shape[0], rank), np.zeros(len(public), bool)
    if cov_type == "nonrobust":
        return public @ public.T, root @ root.T, unseen
    correction = 1.0
    if cov_type != "HC0":
        if n_obs <= rank:
            raise ValueError(
                f"cov_type={cov_type!r} needs more observations than the {rank} coefficients, but "
                f"there are {n_obs:g}. Weights that count as frequencies add up to that number."
            )
        correction = n_obs / (n_obs - rank)
    if codes is None:
        meat = robust_meat(objective, estimate.coefficients, weighting.weight_type == "sampling")
    else:
        meat = clustered_meat(objective, estimate.coefficients, codes)
    meat = root.T @ meat @ root
    covariance = public @ meat @ public.T
    if codes is not None:
        allowance = n_clusters / (n_clusters - 1)
        correction *= (n_obs - 1) / n_obs * allowance
        ordinary = (public**2).sum(axis=1)
        hidden = hidden_variances(
            objective, estimate.coefficients, codes, root @ root.T, root @ public.T
        )
        unseen = allowance * (ordinary - hidden) < LEAST_SEEN * ordinary
        # Clusters that agree exactly show no noise either.
        unseen |= covariance.diagonal() < NEGLIGIBLE * ordinary * total / n_obs
    centred = correction * root @ meat @ root.T
    return correction * (covariance + covariance.T) / 2, centred, unseen
