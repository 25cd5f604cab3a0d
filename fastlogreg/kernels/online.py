"""Online Newton steps on sparse rows, with a diagonal for the curvature of all earlier rows.

Each step is implicit: it aims at the residuals that the row will have after it. Only plain indexing
and scalar arithmetic are used, so Python can run the same code to the same bits, uncompiled.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .runtime.compilation import inlined
from .runtime.memory import CACHE_LINE, address_of, at, prefetch
from .runtime.parallel import work

LONGEST_MOVE = 6.0  # of a margin, which the curvature where it starts cannot vouch for
MARGIN_VARIANCE = 64.0  # the most that a weak ridge may leave to a row of new columns
INTERCEPT_PRECISION = 0.1
NEAR, FAR, FARTHEST = 2, 6, 10  # rows ahead whose slopes, entries and starts are fetched
MARGIN, LEVERAGE, STEP, CURVATURE = range(4)


class Steps(NamedTuple):
    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    order: np.ndarray  # of the rows
    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray  # (rows, scores), or empty
    l1: float
    l2: float
    factors: np.ndarray  # of each column's penalty, or empty
    # Updated in place, with the scores on the last axis:
    slopes: np.ndarray
    curvatures: np.ndarray
    subgradients: np.ndarray  # of L1, or empty
    intercepts: np.ndarray  # with their curvatures in a second row, or empty
    scratch: np.ndarray  # (4, scores)
    scores: Any  # anything of that length: a tuple's is known to the compiler
    prefetches: bool  # which only compiled code can


@inlined
def _fill_probabilities(scratch: np.ndarray, n_scores: int) -> None:
    """Of the margins, in the curvatures' place."""
    if n_scores == 1:
        scratch[CURVATURE, 0] = 1 / (1 + math.exp(min(-scratch[MARGIN, 0], 700.0)))
        return
    largest, total = -math.inf, 0.0
    for k in range(n_scores):
        largest = max(largest, scratch[MARGIN, k])
    for k in range(n_scores):
        scratch[CURVATURE, k] = math.exp(scratch[MARGIN, k] - largest)
        total += scratch[CURVATURE, k]
    for k in range(n_scores):
        scratch[CURVATURE, k] /= total


@inlined
def _solve_row(scratch: np.ndarray, n_scores: int, label: int, weight: float) -> None:
    """From margins and leverages to the steps, and the curvatures where they end."""
    _fill_probabilities(scratch, n_scores)
    step_sum, share_sum = 0.0, 1e-300
    for k in range(n_scores):
        p = scratch[CURVATURE, k]
        error = (1.0 if label == k + (n_scores == 1) else 0.0) - p
        curvature = weight * max(p * (1 - p) if n_scores == 1 else p, abs(error) / LONGEST_MOVE)
        kept = 1 / (1 + scratch[LEVERAGE, k] * curvature)
        scratch[STEP, k], scratch[CURVATURE, k] = kept * weight * error, kept * curvature
        step_sum, share_sum = step_sum + scratch[STEP, k], share_sum + kept * curvature
    for k in range(n_scores):
        if n_scores > 1:  # softmax's Hessian is diag(p) - p p', which keeps the sum at zero
            scratch[STEP, k] -= step_sum / share_sum * scratch[CURVATURE, k]
        scratch[MARGIN, k] += scratch[LEVERAGE, k] * scratch[STEP, k]
    _fill_probabilities(scratch, n_scores)
    for k in range(n_scores):
        scratch[CURVATURE, k] *= weight * (1 - scratch[CURVATURE, k])


@inlined
def _fetch_ahead(job: Steps, position: int) -> None:
    """Rows come out of order, and most of their columns are out of cache."""
    order, last = job.order, len(job.order) - 1
    near, far = at(order, min(position + NEAR, last)), at(order, min(position + FAR, last))
    prefetch(address_of(job.starts, at(order, min(position + FARTHEST, last))))
    prefetch(address_of(job.labels, far))
    prefetch(address_of(job.weights, far))
    for entry in range(at(job.starts, far), at(job.starts, far + 1) + 7, 8):
        prefetch(address_of(job.columns, entry))
        prefetch(address_of(job.values, entry))
    for entry in range(at(job.starts, near), at(job.starts, near + 1)):
        for k in range(0, len(job.scores), CACHE_LINE // 8):
            prefetch(address_of(job.slopes, (at(job.columns, entry), k)))
            prefetch(address_of(job.curvatures, (at(job.columns, entry), k)))


@inlined
def _variance(precision: float, least: float) -> float:
    return 1 / (precision if precision > least else least)


@inlined
def _measure_row(job: Steps, entries: Any, weight: float) -> None:
    """Add the row's margins, and how far a unit step would move them."""
    slopes, curvatures, scratch, l1 = job.slopes, job.curvatures, job.scratch, job.l1
    least, n_scores = weight * len(entries) / MARGIN_VARIANCE, np.uintp(len(job.scores))
    for entry in entries:
        j, x = np.uintp(job.columns[entry]), np.float64(job.values[entry])
        factor, floor = job.factors[j] if job.factors.size else 1.0, x * x * least + 1e-300
        for k in range(n_scores):
            slope, variance = slopes[j, k], _variance(curvatures[j, k] + job.l2 * factor, floor)
            if l1 and not slope and abs(job.subgradients[j, k]) + abs(x) * weight <= l1 * factor:
                variance = 0.0
            scratch[MARGIN, k] += x * np.float64(slope)
            scratch[LEVERAGE, k] += x * x * variance


@inlined
def _step_along_row(job: Steps, entries: Any, weight: float) -> None:
    slopes, curvatures, scratch, l1 = job.slopes, job.curvatures, job.scratch, job.l1
    least, n_scores = weight * len(entries) / MARGIN_VARIANCE, np.uintp(len(job.scores))
    for entry in entries:
        j, x = np.uintp(job.columns[entry]), np.float64(job.values[entry])
        factor, floor = job.factors[j] if job.factors.size else 1.0, x * x * least + 1e-300
        if l1:  # as in FTRL-Proximal (McMahan et al., 2013)
            for k in range(n_scores if x else np.uintp(0)):
                variance = _variance(curvatures[j, k] + job.l2 * factor, floor)
                pull = np.float64(slopes[j, k]) / variance + job.subgradients[j, k]
                pull += x * scratch[STEP, k]
                job.subgradients[j, k] = min(max(pull, -l1 * factor), l1 * factor)
                slopes[j, k] = (pull - job.subgradients[j, k]) * variance
        else:
            for k in range(n_scores):
                variance = _variance(curvatures[j, k] + job.l2 * factor, floor)
                scratch[MARGIN, k] = x * scratch[STEP, k] * variance
            shift = 0.0  # that keeps softmax's sum at zero
            for k in range(n_scores if n_scores > 1 else np.uintp(0)):
                shift += scratch[MARGIN, k]
            shift *= 1 / len(job.scores)
            for k in range(n_scores):
                slopes[j, k] = np.float64(slopes[j, k]) + (scratch[MARGIN, k] - shift)
        for k in range(n_scores):
            curvatures[j, k] += x * x * scratch[CURVATURE, k]


@work.register(Steps)
def take_steps(job: Steps, queue: Any) -> None:
    intercepts, scratch, n_scores = job.intercepts, job.scratch, len(job.scores)
    for position in range(len(job.order)):
        if job.prefetches:
            _fetch_ahead(job, position)
        row = job.order[position]
        entries = range(np.uintp(job.starts[row]), np.uintp(job.starts[row + 1]))
        weight = job.weights[row]
        for k in range(n_scores):
            scratch[MARGIN, k] = job.offsets[row, k] if job.offsets.size else 0.0
            scratch[LEVERAGE, k] = 0.0
            if intercepts.size:
                scratch[MARGIN, k] += intercepts[0, k]
                scratch[LEVERAGE, k] = 1 / (intercepts[1, k] + INTERCEPT_PRECISION * weight)
        _measure_row(job, entries, weight)
        _solve_row(scratch, n_scores, job.labels[row], weight)
        for k in range(n_scores if intercepts.size else 0):
            intercepts[0, k] += scratch[STEP, k] / (intercepts[1, k] + INTERCEPT_PRECISION * weight)
            intercepts[1, k] += scratch[CURVATURE, k]
        _step_along_row(job, entries, weight)
