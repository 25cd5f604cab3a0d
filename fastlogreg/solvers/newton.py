"""The one Newton loop, for every penalty, link, model of curvature and stopping rule."""

import math
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

import numpy as np

from ..objective.function import Point
from ..sources.source import Detail
from . import curvature, planning
from .history import History
from .line_search import line_search, rounding
from .models import Diagonal, Hessian, Model
from .stopping import UNPROVED, Certificate, Rule, Verdict
from .truncated import Truncated

Report = Callable[[Point, float], bool]  # told of each iteration's estimated gap; True asks to stop

MAX_IDLE = 4  # steps in a row that lower neither the value nor the decrement
PATIENCE = 30  # iterations, after which the arithmetic is taken to be too coarse


class Status(Enum):
    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "out of iterations"
    STALLED = "stalled"
    STOPPED = "stopped"


class Solution(NamedTuple):
    point: Point
    status: Status
    n_iter: int
    certificate: Certificate = UNPROVED
    model: Model | None = None  # to go on with, on other rows or with another penalty


@np.errstate(all="ignore")  # a wild step gets an infinite value, and is cut
def minimise(
    point: Point, model: Model, rule: Rule, max_iter: int, report: Report | None = None
) -> Solution:
    """Step until `rule` is met. Where progress is slow, improve the model, then the arithmetic."""
    if model.penalty is not point.objective.penalty:
        model = curvature.model_at(model.origin.under(point.objective.penalty))
    used, n_iter, n_idle, least, patience = 0.0, 0, 0, math.inf, PATIENCE
    known, history, forecasts = None, History(point.gradient.size), []

    def tell() -> bool:
        return report is not None and report(point, proposal.decrement / (point.value or 1))

    while True:
        point, model = curvature.covering(point, model)
        if model is not known:
            known, forecasts = model, []
            if point.objective.has_exact_hessian:
                history = History(point.gradient.size)
        goal, stuck = (
            rule.goal(point),
            n_idle >= MAX_IDLE * (3 if curvature.is_last_resort(model) else 1),
        )
        proposal = model.propose(point, history, goal)
        forecasts.append(proposal.forecast)
        stopped = used >= n_iter + 1 and tell()
        n_iter = int(used)
        last = stopped or used >= max_iter
        verdict, certificate = Verdict.STEP, UNPROVED
        if last or stuck or rule.is_due(point, model, proposal):
            point = point.with_squares() if rule.proves else point
            verdict, certificate = rule.judge(point, model, proposal, last or stuck)
        if verdict == Verdict.DONE or stopped or (last and verdict == Verdict.STEP):
            status = Status.STOPPED if stopped else Status.OUT_OF_ITERATIONS
            status = Status.CONVERGED if verdict == Verdict.DONE else status
            break

        noise = rounding(point, model.diagonal if curvature.is_last_resort(model) else None)
        if certificate.step is not None:
            new, _ = line_search(point, certificate.step, Detail.GRADIENT, noise)
            if new is not None and new.value < point.value - goal:
                point, model = curvature.last_resort(new, curvature.plan_of(model))
                used, n_idle, least = used + 1, 0, math.inf
                continue
        if verdict == Verdict.REMAKE:
            point, model = curvature.build(point, curvature.plan_of(model))
            continue
        if stuck or verdict != Verdict.STEP or used > patience:
            exact = model.is_exact(point) and not isinstance(model, Diagonal)
            if not exact and verdict != Verdict.REFINE and used <= patience:
                point, model = curvature.improved(point, model)
            elif finer := curvature.refined(point, model):
                point, model = finer
            elif used <= patience:
                status = Status.STALLED
                break
            n_idle, least, patience = (
                0,
                math.inf,
                max(patience, used + PATIENCE * (used > patience)),
            )
            continue
        n_left = (max_iter - used) / model.iteration_share
        if curvature.is_too_slow(point, model, forecasts, goal, n_left):
            point, model = curvature.improved(point, model)
            continue

        step, detail = proposal.step(), _detail(point, model, rule, len(forecasts))
        if isinstance(model, Hessian) and point.objective.link.shift_invariant:
            # Steps sum to zero over the classes, so none would undo what rounding has left.
            step = step + (model.penalty.balance(point.coefficients) - point.coefficients)
        new, length = line_search(
            point,
            step,
            detail,
            noise,
            stretch=model.is_exact(point) and not isinstance(model, Diagonal),
        )
        if new is None:
            n_idle = 3 * MAX_IDLE
            continue
        idle = new.value > point.value - noise and proposal.decrement > least / 2
        n_idle, least = (n_idle + 1) * idle, min(least, proposal.decrement)
        used += model.iteration_share
        if not point.objective.has_exact_hessian:
            history.add(point, new)
        if curvature.is_last_resort(model):
            new, model = curvature.last_resort(new, curvature.plan_of(model))
        elif detail == Detail.HESSIAN:
            new, model = curvature.build(new, planning.Plan(detail, new.objective.source.n_rows))
        elif length < 0.3 and isinstance(model, Hessian):
            new, model = curvature.improved(new, model)
        elif model.penalty.is_smooth and not isinstance(model, Truncated):
            history.add(point, new)
            if len(forecasts) == 2 and _is_remade(model):
                new, model = curvature.build(new, curvature.plan_of(model))
                known = model  # so that its history is kept
        point = new

    if (used > n_iter or not n_iter) and max_iter and not stopped:  # a proof alone counts as one
        n_iter += 1
        tell()
    return Solution(point, status, n_iter, certificate, model)


def _is_remade(model: Model) -> bool:
    """At the start all classes look alike. Two steps on, each has curvature of its own."""
    return isinstance(model, Diagonal) and model.diagonal.shape[1] > 1


def _detail(point: Point, model: Model, rule: Rule, n_steps: int) -> Detail:
    """What the next pass should sum, so that a model or a proof needs no pass of its own."""
    objective = point.objective
    if rule.needs_hessian:
        return Detail.HESSIAN
    if model.source is objective.source:
        if isinstance(model, Hessian) and planning.is_cheap(objective):
            return Detail.HESSIAN
        if n_steps == 2 and _is_remade(model):
            return model.origin.detail
    wanted = rule.proves and objective.squares is None and objective.shape[1] == 1
    return Detail.SQUARES if wanted else Detail.GRADIENT
