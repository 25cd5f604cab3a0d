"""The one Newton loop, for every penalty, link, model of curvature and stopping rule."""

import math
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..objective.function import Point
from ..sources.source import Detail
from . import curvature, planning
from .history import History
from .line_search import line_search, rounding
from .models import Diagonal, Hessian, Model, Proposal
from .stopping import UNPROVED, Certificate, Rule, Verdict
from .truncated import Truncated

if TYPE_CHECKING:
    from .descent import Descent

Report = Callable[[Point, float], bool]  # told of each iteration's estimated gap; True asks to stop

MAX_IDLE = 4  # steps in a row that lower neither the value nor the decrement
SHORT = 0.3  # of a step: a Hessian whose step is cut to less is replaced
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
    descent: Descent | None = None  # to go on with, along a path


@np.errstate(all="ignore")  # a wild step gets an infinite value, and is cut
def minimise(
    point: Point, model: Model, rule: Rule, max_iter: int, report: Report | None = None
) -> Solution:
    """Step until `rule` is met. Where progress is slow, improve the model, then the arithmetic."""
    if model.penalty is not point.objective.penalty:
        model = curvature.model_at(model.origin.under(point.objective.penalty))
    point = point.at(point.objective.source.place if model.origin.is_on_device else None)
    run, n_reported, status = _Run(point, model, rule), 0, None

    def tell() -> bool:
        return report is not None and report(run.point, proposal.decrement / (run.point.value or 1))

    while status is None:
        proposal = run.propose()
        stopped, n_reported = run.n_iter >= n_reported + 1 and tell(), int(run.n_iter)
        last = stopped or run.n_iter >= max_iter
        verdict, certificate = run.judge(proposal, last)
        if verdict == Verdict.DONE:
            status = Status.CONVERGED
        elif stopped or (last and verdict == Verdict.STEP):
            status = Status.STOPPED if stopped else Status.OUT_OF_ITERATIONS
        elif certificate.step is not None and run.try_step(certificate.step):
            continue
        elif verdict != Verdict.STEP or run.is_stuck:
            status = None if run.escalate(verdict) else Status.STALLED
        else:
            run.advance(proposal, max_iter - run.n_iter)
    # A part of an iteration counts as one, and so does a proof that needed no step.
    if (run.n_iter > n_reported or not n_reported) and max_iter and not stopped:
        n_reported += 1
        tell()
    return Solution(run.point.on_host(), status, n_reported, certificate, run.model)


class _Run:
    """All that changes in the loop."""

    def __init__(self, point: Point, model: Model, rule: Rule) -> None:
        self.rule, self.n_iter, self.refined_at = rule, 0.0, 0.0
        self.n_idle, self.least_decrement = 0.0, math.inf
        self.history = History(math.prod(point.objective.shape))
        self.forecasts: list[float] = []  # of the present model
        self.point, self.model = curvature.covering(point, model)

    def _adopt(self, point: Point, model: Model) -> None:
        self.point, self.model = curvature.covering(point, model)
        self.forecasts = []
        if point.objective.has_exact_hessian:
            self.history = History(math.prod(point.objective.shape))

    @property
    def is_stuck(self) -> bool:
        # In the last resort, rounding may hide the gains of an outlier's last steps.
        return self.n_idle >= MAX_IDLE * (3 if curvature.is_last_resort(self.model) else 1)

    @property
    def _is_newton(self) -> bool:
        """Whether the next step will be a true Newton step."""
        return self.model.is_exact(self.point) and not isinstance(self.model, Diagonal)

    @property
    def _noise(self) -> float:
        diagonal = self.model.diagonal if curvature.is_last_resort(self.model) else None
        return rounding(self.point, diagonal)

    def propose(self) -> Proposal:
        proposal = self.model.propose(self.point, self.history, self.rule.goal(self.point))
        self.forecasts.append(proposal.forecast)
        return proposal

    def judge(self, proposal: Proposal, last: bool) -> tuple[Verdict, Certificate]:
        if not (last or self.is_stuck or self.rule.is_due(self.point, self.model, proposal)):
            return Verdict.STEP, UNPROVED
        if self.rule.proves:
            self.point = self.point.with_squares()
        return self.rule.judge(self.point, self.model, proposal, last or self.is_stuck)

    def escalate(self, verdict: Verdict) -> bool:
        """False if there is nothing better to try."""
        point, model = self.point, self.model
        if verdict == Verdict.REMAKE:
            self._adopt(*curvature.remade(point, model))
        elif verdict != Verdict.REFINE and not self._is_newton:
            self._adopt(*curvature.improved(point, model))
        elif curvature.is_last_resort(model):
            return False
        else:
            self._adopt(*curvature.refined(point, model))
            self.refined_at = self.n_iter
        self.n_idle, self.least_decrement = 0, math.inf
        return True

    def try_step(self, step: np.ndarray) -> bool:
        """Take a step that a failed proof has found, if it gains much."""
        new, _ = line_search(self.point, step, Detail.GRADIENT, self._noise)
        if new is None or new.value > self.point.value - self.rule.goal(self.point):
            return False
        self._adopt(*curvature.remade(new, self.model))
        self.n_iter, self.n_idle, self.least_decrement = (
            self.n_iter + self.model.iteration_share,
            0,
            math.inf,
        )
        return True

    def advance(self, proposal: Proposal, n_left: float) -> None:
        point, model, noise = self.point, self.model, self._noise
        if self.n_iter > self.refined_at + PATIENCE and not curvature.is_last_resort(model):
            self.escalate(Verdict.REFINE)
            return
        goal, n_steps_left = self.rule.goal(point), n_left / model.iteration_share
        if curvature.is_too_slow(point, model, self.forecasts, goal, n_steps_left):
            return self._adopt(*curvature.improved(point, model))
        step, detail = proposal.step(), self._detail()
        midway = self._is_newton and self.n_iter > 1 and proposal.decrement > goal
        if midway and isinstance(model, Hessian) and model.holds_back(step, proposal.decrement):
            self.escalate(Verdict.REFINE)
            return
        if isinstance(model, Hessian) and point.objective.link.shift_invariant:
            # Steps sum to zero over the classes, so none would undo what rounding has left.
            step = step + (model.penalty.balance(point.coefficients) - point.coefficients)
        new, length = line_search(point, step, detail, noise, stretch=self._is_newton)
        if new is None:
            self.n_idle = math.inf
            return
        idle = new.value > point.value - noise and proposal.decrement > self.least_decrement / 2
        self.n_idle, self.n_iter = (self.n_idle + 1) * idle, self.n_iter + model.iteration_share
        self.point, self.least_decrement = new, min(self.least_decrement, proposal.decrement)
        renewed = detail == Detail.HESSIAN and new.objective.has_exact_hessian
        if model.penalty.is_smooth and not renewed and not isinstance(model, Truncated):
            self.history.add(point, new)
        if curvature.is_last_resort(model):
            self._adopt(*curvature.remade(new, model))
            # While an outlier's curvature fades, the value may not show it.
            self.n_idle *= bool(np.all(self.model.diagonal >= model.diagonal / 2))
        elif detail == Detail.HESSIAN:
            self._adopt(*curvature.build(new, planning.Plan(detail, new.objective.source.n_rows)))
        elif length < SHORT and isinstance(model, Hessian):
            self._adopt(*curvature.improved(new, model))
        elif self._is_renewal_due():
            self.point, self.model = curvature.remade(new, model)

    def _is_renewal_due(self) -> bool:
        return len(self.forecasts) in self.model.renewals

    def _sample_will_prove(self) -> bool:
        """After the next step, which leaves a small part of the gap's square."""
        source, value = self.point.objective.source, self.point.value
        assert source.at_hand is not None
        part = 1 / 10 if source.n_head < source.n_columns else 1 / 200  # rare levels leave more
        left = part * self.forecasts[-1] ** 2 / value
        return source.at_hand.inflation * left < self.rule.goal(self.point) * 2

    def _detail(self) -> Detail:
        """What the next pass should sum, so that a model or a proof needs no pass of its own."""
        objective, model = self.point.objective, self.model
        on_all = model.source is objective.source
        renews = on_all and isinstance(model, Hessian) and planning.is_cheap(objective)
        if renews and objective.source.at_hand and model.penalty.is_smooth:
            renews = not self._sample_will_prove()
        if self.rule.needs_hessian or renews:
            return Detail.HESSIAN
        if on_all and self._is_renewal_due():
            return model.origin.detail
        wanted = self.rule.proves and objective.squares is None and objective.shape[1] == 1
        return Detail.SQUARES if wanted else Detail.GRADIENT
