"""How a batch changes a stream's summary, and the coefficients of its head."""

import numpy as np
from scipy.constants import golden

from ...kernels.runtime.parallel import serial_blas
from ...objective.penalty import Penalty
from . import misfit, outliers, refit
from .batch import Batch
from .mixture import ExpectedLoss, Mixture
from .preconditioner import Preconditioner
from .summary import Solve, Summary

STEP_GAP = 3e-3  # of the value: a smaller gap is left to one step with the stored curvature
GROWTH = 1.0  # of the weight, after which that curvature is out of date
FIRST_RIDGE = 0.1  # for a column of unit variance
SAMPLED_ROWS, LEAST_ROWS = 40, 2000  # of a class, for each column and in all: then a sample will do
LEAST_SHARE = 1 / 12
MANY_BATCHES = (
    20  # from so many on, the sample is of whole batches, which spares most calls its cost
)
FIRST_ROWS = 16  # that it takes to know an ordinary value of each column
BLOWN_UP = 100.0  # the spread of margins from one column, which no step would recover from
UNSEEN = -40.0  # the margin of a class that has had no rows, which leaves it out of every sum


def absorb(
    summary: Summary, batch: Batch, penalty: Penalty, fit_intercept: bool
) -> tuple[Summary, np.ndarray]:
    """The summary with the batch, and the uncentred coefficients that are then best.

    The penalty goes with summed losses. A FloatingPointError means that X is not finite.
    """
    n_offsets = summary.mixture.means.shape[1] - len(summary.centre)
    if batch.offsets is not None and not n_offsets:
        mixture = summary.mixture.widened(len(summary.centre), batch.offsets.shape[1])
        summary = summary._replace(mixture=mixture, solve=None)
    elif batch.offsets is None and n_offsets:
        batch = batch._replace(offsets=np.zeros((len(batch.X), n_offsets)))
    totals = summary.mixture.weights.sum(axis=1)
    complete = bool(totals.all())
    known = complete or totals[batch.labels].all()
    if not (known and (found := _stepped(summary, batch, penalty, totals))):
        summary = _solved(summary, batch, penalty, fit_intercept)
        found = summary, summary.anchor
    summary, coefficients = found
    if len(summary.hinges.labels):
        assert summary.preconditioner is not None
        solve, face = summary.preconditioner.solve, penalty.face(coefficients)
        coefficients = summary.hinges.met(coefficients, lambda right: face * solve(face * right))
    if fit_intercept and not complete:  # a class that is yet to come is given half a row's chance
        seen = summary.mixture.weights.any(axis=1)
        coefficients = _placed(coefficients, seen, -np.log(2 * summary.n_rows + 1))
    coefficients = summary.uncentred(coefficients)
    if fit_intercept and coefficients.shape[1] > 1:
        coefficients[0] -= coefficients[0].mean()
    return summary, coefficients


def _placed(coefficients: np.ndarray, kept: np.ndarray, leads: np.ndarray | float) -> np.ndarray:
    """With the intercepts of other classes at `leads` from the mean of the `kept` ones."""
    result, is_sigmoid = coefficients.copy(), coefficients.shape[1] == 1
    intercepts = np.append(0, result[0]) if is_sigmoid else result[0]
    level = intercepts[kept].mean() if kept.any() else 0.0
    intercepts = np.where(kept, intercepts, level + leads)
    result[0] = intercepts[1] - intercepts[0] if is_sigmoid else intercepts
    return result


def _stepped(
    summary: Summary, batch: Batch, penalty: Penalty, totals: np.ndarray
) -> tuple[Summary, np.ndarray] | None:
    """Most batches need no solve: they add to the sums, and one step accounts for them."""
    model, last, anchor = summary.preconditioner, summary.solve, summary.anchor
    if model is None or last is None or summary.first_values is not None:
        return None
    if (room := last.room - batch.weights.sum()) < 0:
        return None
    gradient = summary.gradient + batch.gradient(
        batch.margins(anchor, summary.centre), summary.centre
    )
    violation = penalty.violation(anchor, gradient + np.maximum(penalty.l2, last.floor) * anchor)
    n_rows = summary.n_rows + len(batch.X)
    growth = max(n_rows / last.n_rows, 1)  # of the curvature and of the value
    step = model.solve(violation) / growth
    if not np.vdot(violation, step) <= 2 * STEP_GAP * growth * last.value:
        return None
    mixture = summary.mixture
    if sample := _sample(batch, totals, summary.n_rows, last.n_steps):
        mixture = mixture.added(sample, anchor, summary.centre)
        if not (mixture.moments()[1] <= outliers.SWAMPING / 2 * last.squares).all():
            return None
    last = Solve(*last[:-2], room, last.n_steps + 1)
    summary = Summary(
        mixture, summary.hinges, summary.centre, anchor, gradient, n_rows, None, last, model
    )
    return summary, anchor - penalty.balance(step) if penalty.is_smooth else anchor


def _sample(batch: Batch, totals: np.ndarray, n_rows: float, turn: int) -> Batch | None:
    """Moments cost columns squared for each row, and a long, mixed stream knows them well."""
    by_class, (count, width) = totals.tolist(), batch.X.shape
    enough = max(SAMPLED_ROWS * width, LEAST_ROWS) * sum(by_class) / n_rows
    if not min(by_class) or max(by_class) <= enough:
        return batch
    chance = 1.0
    if n_rows > MANY_BATCHES * count:
        chance = min(max(enough / min(by_class), MANY_BATCHES * count / n_rows / 2, LEAST_SHARE), 1)
    if turn * golden % 1 >= chance:
        return None
    shares = np.clip(enough / totals, LEAST_SHARE, chance)[batch.labels]
    rows = np.flatnonzero((turn + np.arange(count)) * np.sqrt(2) % 1 * chance < shares)
    return batch._replace(weights=batch.weights / shares).take(rows)


@serial_blas()
def _solved(summary: Summary, batch: Batch, penalty: Penalty, fit_intercept: bool) -> Summary:
    summary, width = _after_first_rows(summary, batch), len(summary.centre)
    past = summary.mixture
    mixture = past.added(batch, summary.anchor, summary.centre)
    means, squares = mixture.moments()
    if not np.isfinite(squares).all():
        raise FloatingPointError
    sudden = (squares > outliers.SWAMPING * past.moments()[1])[:width]
    if sudden.any() and (apart := without_outliers(summary, batch))[1] is not batch:
        summary, batch = apart
        mixture = past.added(batch, summary.anchor, summary.centre)
        means, squares = mixture.moments()
    totals = mixture.weights.sum(axis=1)
    n_rows, weight = summary.n_rows + len(batch.X), float(totals.sum())
    blown = sudden & (squares[:width] * (summary.anchor[1:] ** 2).max(1) > BLOWN_UP**2 * weight)
    if blown.any():
        summary = summary.moved(summary.anchor * np.append(True, ~blown)[:, None])
    start = summary.anchor
    if fit_intercept:
        summary = summary.about(means[:width])
        leads = np.log(np.maximum(totals / totals.max(), np.exp(UNSEEN)))
        start = _placed(summary.anchor, past.weights.any(axis=1), leads)

    # The first rows are separable, so a ridge holds them until it fades.
    variances = squares[:width] / weight + (means[:width] - summary.centre) ** 2
    fading = FIRST_RIDGE * weight / n_rows * (1 + width) / (1 + width + n_rows)
    floor = fading * np.append(0, variances)[:, None]
    penalty = penalty.with_ridge(np.maximum(penalty.l2, floor))
    earlier, whole = (ExpectedLoss(each, summary.centre, totals) for each in (past, mixture))
    tilt = summary.gradient - earlier(summary.anchor)[1]
    surrogate = refit.Surrogate(
        batch, earlier, tilt, penalty, summary.centre, start, fit_intercept, weight / n_rows
    )
    ridge = np.append(surrogate.damping, penalty.l2[1:, 0])

    def curvature(at: np.ndarray, stiffening: float) -> Preconditioner:
        return Preconditioner.of(whole, at, means[:width], ridge, fit_intercept, stiffening)

    is_trivial = fit_intercept and np.count_nonzero(totals) == 1
    point, model = refit.minimise(surrogate, curvature, 0 if is_trivial else refit.MAX_STEPS)
    if not past.weights.any():  # the first batch could not be banded before there was a solution
        mixture = past.added(batch, point.coefficients, summary.centre)
        whole = ExpectedLoss(mixture, summary.centre, totals)
        model = curvature(point.coefficients, 0.0)
    value, n_steps = (
        abs(point.value) + weight / n_rows,
        summary.solve.n_steps if summary.solve else 0,
    )
    tilt = point.loss_gradient - whole(point.coefficients)[1]
    found = mixture, point.coefficients, float(np.vdot(tilt, model.solve(tilt))) / 2 / value
    verdicts = misfit.is_bell_shaped(*found), misfit.rests_on_few_rows(*found, value, n_rows)
    swamping = (summary.hinges.values**2 * summary.hinges.weights[:, None] > squares[:width]).any(1)
    return summary._replace(
        mixture=mixture,
        hinges=summary.hinges.take(swamping),
        anchor=point.coefficients,
        gradient=point.loss_gradient,
        n_rows=n_rows,
        solve=Solve(floor, squares, value, n_rows, *verdicts, GROWTH * weight, n_steps),
        preconditioner=model,
    )


def without_outliers(summary: Summary, batch: Batch) -> tuple[Summary, Batch]:
    mixture, width = summary.mixture, len(summary.centre)
    means, squares = (part[:width] for part in mixture.moments())
    squares = squares * (summary.n_rows / max(mixture.weights.sum(), 1e-300))
    centre = means
    if summary.n_rows < len(batch.X):
        centre = np.median(batch.X[:: len(batch.X) // 64 | 1], axis=0)
        squares += summary.n_rows * (means - centre) ** 2
    deviations = batch.X - centre
    wild = outliers.wild(deviations, squares, summary.n_rows)
    if not wild.any():
        return summary, batch
    hinges, batch = outliers.set_apart(summary.hinges, batch, deviations * wild, centre)
    return summary._replace(hinges=hinges), batch


def _after_first_rows(summary: Summary, batch: Batch) -> Summary:
    """A wild value among the very first rows shows only later. Those few rows are then dropped."""
    earlier, mixture = summary.first_values, summary.mixture
    if earlier is None:
        return summary
    values = np.vstack([earlier, batch.X[:FIRST_ROWS]])
    if len(earlier):
        deviations = values - np.median(values, axis=0)
        wild = deviations * outliers.wild(deviations, np.zeros(values.shape[1]), 0)
        if (found := wild[: len(earlier)].sum(axis=0)).any():
            used = np.flatnonzero(mixture.weights)
            label = used[(mixture.means[used, : len(found)] @ found).argmax()]
            weights = np.full(1, mixture.weights.sum() / summary.n_rows)
            hinges = outliers.Hinges(found[None], label[None] // mixture.weights.shape[1], weights)
            empty = Mixture(*map(np.zeros_like, mixture))
            summary = Summary.empty(0 * summary.anchor)._replace(mixture=empty, hinges=hinges)
            values = values[len(earlier) :]
    values = np.sort(values, axis=0)
    return summary._replace(first_values=values if len(values) < FIRST_ROWS else None)
