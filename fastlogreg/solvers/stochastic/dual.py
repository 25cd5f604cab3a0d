"""Stochastic dual ascent, for smooth problems that are too large for a Hessian.

A table holds a guess at each row's residuals, as in SDCA (Shalev-Shwartz and Zhang, 2013) and SAGA.
A step corrects the guesses of a batch, and the coefficients follow by the inverse of the ridge plus
a share of the Hessian, the damping. That makes an epoch a rough proximal point step, and momentum
between epochs accelerates those (Catalyst; Lin, Mairal and Harchaoui, 2015).

The guesses are also a dual point, which proves the gap long before the gradient could.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...costs import LEAST_ASCENT_COST
from ...objective.function import Objective, Point
from ...sources.ascent import Ascent, Setting, kind_for
from ...sources.block import Block
from ...sources.source import Detail
from .. import planning, starts
from ..linear import TINY
from ..models import Diagonal
from ..newton import Report, Solution, Status
from ..stopping import FINEST_IN_FLOAT32, UNPROVED, Certificate
from ..stopping.guesses import certify_by_guesses, prices
from ..stopping.rules import allowed_excess

BALANCE = 150  # the gap's distance over its remainder at the best damping, on an easy problem
SLOWEST = 0.9  # rate of progress that is told apart from others, and the most momentum
SAFETY = 0.7  # of the goal: the estimate at which a proof is tried
MOST_DAMPING = 1.0
UNSETTLED = 0.01  # of the value: a distance that should be falling
LARGEST_SQUARE = 1e20  # of a column, which float32 must hold with room to spare
LEAST_COUPLING = 1.4  # below it L-BFGS needs as few passes, and they use all cores
WINDOW = 30  # epochs over which progress is judged
PATIENCE = 1000  # epochs still needed, beyond which Newton's method is likely to be quicker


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
    if (
        objective.source.pass_cost < LEAST_ASCENT_COST
        or objective.penalty.has_free_slopes
        or planning.first_plan(objective).detail == Detail.HESSIAN
        or not can_run(objective)
    ):
        return False
    return objective.shape[1] > 1 or _coupling(objective) > LEAST_COUPLING


def _coupling(objective: Objective) -> float:
    """The curvature along a sample's first step, over what the Hessian's diagonal says of it."""
    source, start = objective.source, objective.null_model()
    sample = source.sample(max(source.n_rows // 32, planning.LEAST_SAMPLE))
    part = objective.on(sample).with_penalty(
        objective.penalty.scaled(source.n_rows / sample.n_rows)
    )
    point = part.evaluate(start, Detail.MEANS)
    step = Diagonal(point).solve(point.gradient)
    return np.vdot(step, part.hessian_product(start, step)) / np.vdot(step, point.gradient)


def _estimates(ascent: Ascent, gap: float, by_ridge: bool) -> Iterator[float]:
    """The relative gap after each epoch, until progress is too slow."""
    damping, needed, momentum, n_since_restart = ascent.first_damping, 0.0, 0.0, 0
    distances: list[float] = []
    least: list[float] = []  # of the excess, so far
    while True:
        value, distance, remainder, imbalance, uphill = ascent.epoch(damping, momentum)
        if not 0 < value + distance + remainder < math.inf:
            return
        distances.append(distance + TINY)
        # Rows were met before their correction, so they show the distance of an epoch ago.
        excess = _rate(distances[-2:]) * distances[-1] + by_ridge * (remainder + imbalance)
        yield excess / value
        least.append(min([excess, *least[-1:]]))
        goal = gap * value
        settling = distance > goal and not _is_hopeless(distances, goal)
        if _is_hopeless(least, goal) and not settling:
            return
        n_since_restart = 0 if uphill else n_since_restart + 1
        momentum = min(max(n_since_restart - 1, 0) / (n_since_restart + 2), SLOWEST)
        if by_ridge and len(distances) > 1:
            rate = _rate(distances[-4:])
            if distance > UNSETTLED * value and rate > SLOWEST:
                needed = 2 * damping  # under a weak ridge, less keeps the guesses from settling
            before = damping
            damping *= _rebalancing(distance / (remainder + TINY), rate)
            damping = min(max(damping, ascent.least_damping, needed * settling), MOST_DAMPING)
            momentum *= min(before / damping, 1)  # or it would push harder than the last step did


def _rate(values: list[float]) -> float:
    """By which they have fallen in an epoch."""
    return min(values[-1] / values[0], 1) ** (1 / max(len(values) - 1, 1))


def _is_hopeless(values: list[float], goal: float) -> bool:
    return len(values) > WINDOW and values[-1] * _rate(values[-WINDOW:]) ** PATIENCE > goal


def _rebalancing(ratio: float, rate: float) -> float:
    """More damping shrinks the distance sooner, and the remainder later. `ratio` is theirs.

    The slower a problem, the more its remainder overstates what is left to gain.
    """
    wanted = BALANCE * (1 - min(rate, SLOWEST)) ** 4
    return min(max((ratio / wanted) ** 0.25, 0.5, min(rate, SLOWEST) ** 2), 2)


def solve(
    objective: Objective,
    start: Point | None,
    gap: float,
    max_iter: int,
    report: Report | None,
    options: Options,
) -> Solution:
    """Unless it is proved or stopped, Newton's method should go on from the result."""
    objective = objective.with_squares()
    assert objective.squares is not None
    if not objective.squares.max() < LARGEST_SQUARE:
        point = start or starts.first_point(objective, objective.null_model(), Detail.GRADIENT)
        return Solution(point, Status.STALLED, 0)
    start = start and start._replace(objective=objective)
    ascent = _begin(objective, start, options)
    due = goal = max(gap, FINEST_IN_FLOAT32)
    estimates, n_iter, status = _estimates(ascent, goal, options.prove is None), 0, None
    while status is None:
        n_iter, certificate = n_iter + 1, UNPROVED
        for _ in range(options.iteration):
            if not (estimate := next(estimates, math.nan)) > SAFETY * due:
                break
        point = _point(objective, ascent, start)
        objective, allowed = point.objective, allowed_excess(point, gap)
        if estimate <= SAFETY * due or n_iter == max_iter:
            certificate = (
                options.prove(point)
                if options.prove
                else certify_by_guesses(point, ascent, allowed)
            )
            due = max(estimate / SAFETY, due / 3) * min(
                max(allowed / certificate.excess, 0.1), SAFETY
            )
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
        elif options.iteration > 1:
            ascent.refresh()
    objective.meter.rows += ascent.n_rows_read
    return Solution(point, status, n_iter, certificate)


def _begin(objective: Objective, start: Point | None, options: Options) -> Ascent:
    block, weight = objective.source, float(objective.source.class_totals.sum())
    assert isinstance(block, Block) and objective.squares is not None
    kind, ridge = kind_for(block), weight * objective.penalty.l2[:, 0]
    assert kind is not None
    columns = objective.centre, objective.squares[:, 0], ridge, prices(objective) / weight
    setting = Setting(block, *columns, objective.fit_intercept, options.seed, options.batch_size)
    if start is None:
        return kind(setting, objective.null_model(), None)
    return kind(setting, start.coefficients, weight * start.gradient)


def _point(objective: Objective, ascent: Ascent, start: Point | None) -> Point:
    """Where the epochs have come to, or where they began if that is better."""
    coefficients = objective.penalty.balance(ascent.coefficients())
    if not np.isfinite(coefficients).all():
        coefficients = objective.null_model()
    point = starts.first_point(objective, coefficients, Detail.GRADIENT)
    return (start if start and start.value < point.value else point).with_squares()
