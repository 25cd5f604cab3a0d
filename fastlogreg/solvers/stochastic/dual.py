"""Stochastic dual ascent, for smooth problems that are too large for a Hessian.

A table holds a guess at each row's residuals, as in SDCA (Shalev-Shwartz and Zhang, 2013) and SAGA.
A step corrects the guesses of a batch, and the coefficients follow by the inverse of the ridge plus
a share of the Hessian, the damping. That makes an epoch a rough proximal point step, and momentum
between epochs accelerates those (Catalyst; Lin, Mairal and Harchaoui, 2015).

The guesses are also a dual point, which proves the gap long before the gradient could.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...costs import LEAST_ASCENT_COST
from ...objective.function import Objective, Point
from ...sources.ascent import MOST_DAMPING, Ascent, Setting, kind_for
from ...sources.block import Block
from ...sources.source import Detail
from .. import starts
from ..linear import TINY
from ..newton import Report, Solution, Status
from ..stopping import FINEST_IN_FLOAT32, UNPROVED, Certificate
from ..stopping.guesses import certify_by_guesses
from ..stopping.rules import allowed_excess

BALANCE = 30  # the gap's first part over its second, at the best damping
LARGEST_SQUARE = 1e20  # of a column, which float32 must hold with room to spare
WINDOW = 10  # epochs over which progress is judged
MOST_EPOCHS_LEFT = 150  # beyond which Newton's method is likely to be quicker


class Options(NamedTuple):
    iteration: int = 32  # epochs from one report to the next, which takes a pass
    seed: int | None = 0
    batch_size: int | None = None
    prove: Callable[[Point], Certificate] | None = None  # by a Hessian, in the guesses' place


def can_run(objective: Objective) -> bool:
    block, penalty = objective.source, objective.penalty
    return (
        isinstance(block, Block)
        and block.is_compiled
        and penalty.is_smooth
        and bool(block.class_totals.all())  # else an intercept has no optimum
        and kind_for(block) is not None
    )


def pays(objective: Objective) -> bool:
    """Whether it is likely to beat Newton's method without a Hessian."""
    large = objective.source.pass_cost > LEAST_ASCENT_COST
    return large and not objective.penalty.has_free_slopes and can_run(objective)


def _estimates(ascent: Ascent, gap: float, by_ridge: bool) -> Iterator[float]:
    """The relative gap after each epoch, until progress is too slow."""
    damping, n_since_restart, before = ascent.first_damping, 0, 0.0
    least: list[float] = []
    while True:
        momentum = max(n_since_restart - 1, 0) / (n_since_restart + 2)
        value, distance, remainder, imbalance, uphill = ascent.epoch(damping, momentum)
        if not 0 < value + distance + remainder < math.inf:
            return
        # Rows were met before their correction, so they show the distance of an epoch ago.
        rate = min(distance / before, 1) if before else 1
        estimate, before = (
            (rate * distance + by_ridge * (remainder + imbalance)) / value + TINY,
            distance,
        )
        yield estimate
        least.append(min([estimate, *least[-1:]]))
        if len(least) > WINDOW:
            gain = math.log(least[-1 - WINDOW] / least[-1]) / WINDOW
            if gain * MOST_EPOCHS_LEFT <= max(math.log(least[-1] / gap), 1):
                return
        n_since_restart = 0 if uphill else n_since_restart + 1
        if by_ridge and len(least) > 1:
            change = min(max((distance / (remainder + TINY) / BALANCE) ** 0.25, 0.5), 2)
            damping = min(max(damping * change, ascent.least_damping), MOST_DAMPING)


def solve(
    objective: Objective,
    start: Point | None,
    gap: float,
    max_iter: int,
    report: Report | None,
    options: Options,
) -> Solution:
    """Unless it is proved or stopped, Newton's method should go on from the result."""
    if objective.squares is None:
        objective.meter.rows += objective.source.n_rows
        objective = replace(
            objective, squares=objective.source.squares(objective.centre, objective.precision)
        )
    assert objective.squares is not None
    if not objective.squares.max() < LARGEST_SQUARE:
        point = start or starts.first_point(objective, objective.null_model(), Detail.GRADIENT)
        return Solution(point, Status.STALLED, 0)
    ascent = _begin(objective, start, options)
    due = goal = max(gap, FINEST_IN_FLOAT32)
    estimates, n_iter, status = _estimates(ascent, goal, options.prove is None), 0, None
    while status is None:
        n_iter, certificate = n_iter + 1, UNPROVED
        for _ in range(options.iteration):
            if not (estimate := next(estimates, math.nan)) > 0.7 * due:
                break
        point = _point(objective, ascent, start)
        objective, allowed = point.objective, allowed_excess(point, gap)
        if estimate <= 0.7 * due or n_iter == max_iter:
            certificate = (
                options.prove(point)
                if options.prove
                else certify_by_guesses(point, ascent, allowed)
            )
            due = estimate * min(max(allowed / certificate.excess, 0.03), 0.7) / 0.7
        stopped = report is not None and report(point, estimate)
        if certificate.excess <= allowed:
            status = Status.CONVERGED
        elif stopped or n_iter == max_iter:
            status = Status.STOPPED if stopped else Status.OUT_OF_ITERATIONS
        elif (
            not due > max(goal / 1000, FINEST_IN_FLOAT32 / 2)
            or math.isnan(estimate)
            or n_iter == max_iter // 2
        ):
            status = Status.STALLED
    objective.meter.rows += ascent.n_rows_read
    return Solution(point, status, n_iter, certificate)


def _begin(objective: Objective, start: Point | None, options: Options) -> Ascent:
    block, weight = objective.source, float(objective.source.class_totals.sum())
    assert isinstance(block, Block) and objective.squares is not None
    kind, ridge = kind_for(block), weight * objective.penalty.l2[:, 0]
    assert kind is not None
    problem = block, objective.centre, objective.squares[:, 0], ridge, objective.fit_intercept
    setting = Setting(*problem, options.seed, options.batch_size)
    if start is None:
        return kind(setting, objective.null_model(), None)
    return kind(setting, start.coefficients, weight * start.gradient)


def _point(objective: Objective, ascent: Ascent, start: Point | None) -> Point:
    """Where the epochs have come to, or where they began if that is better."""
    coefficients = objective.penalty.balance(ascent.coefficients())
    if not np.isfinite(coefficients).all():
        coefficients = objective.null_model()
    point = starts.first_point(objective, coefficients, Detail.GRADIENT)
    return start if start and start.value < point.value else point
