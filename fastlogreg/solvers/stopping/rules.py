"""The rules by which the Newton loop stops."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ...costs import CALL_COST
from ...devices import to_host
from ...objective.function import Point
from .. import curvature, planning
from ..linear import TINY
from ..models import Hessian, Model, Proposal
from .dual_point import UNPROVED, Certificate, Verdict
from .proof import certify

FINEST = 1e-11  # a finer relative gap is pursued, but need not be proved
FINEST_IN_FLOAT32 = 1e-9
SEPARATED = 1e-9  # of the null model's loss: below this an unpenalised fit has no optimum to find
CHEAP_PASS = 12 * CALL_COST  # such a pass is spent on a step that the gap does not need
ACCURATE_SAMPLE = 25  # rows for each column, from which a step leaves under 6% of the gap
SETTLED = 0.02  # a change in margins that moves no probability by more than 0.005, at a gap of 1e-6


def allowed_excess(point: Point, gap: float) -> float:
    """A tenth is kept for rounding the coefficients to the user's dtype."""
    return 0.9 * point.value * (gap := max(gap, FINEST)) / (1 + gap)


class Rule(ABC):
    proves = False
    needs_hessian = False  # of all rows, at every point

    @abstractmethod
    def goal(self, point: Point) -> float:
        """The forecast at which the rule expects to be met."""

    def is_due(self, point: Point, model: Model, proposal: Proposal) -> bool:
        """Whether the point is worth judging."""
        return True

    @abstractmethod
    def judge(
        self, point: Point, model: Model, proposal: Proposal, last: bool
    ) -> tuple[Verdict, Certificate]:
        """With `last`, no step is likely to follow."""


class Estimated(Rule):
    """Stop at a small Newton decrement: to polish a proved fit, or one that is not convex."""

    needs_hessian = True

    def __init__(self, decrement: float) -> None:
        self._decrement = decrement

    def goal(self, point: Point) -> float:
        return self._decrement

    def judge(
        self, point: Point, model: Model, proposal: Proposal, last: bool
    ) -> tuple[Verdict, Certificate]:
        return Verdict.DONE if proposal.decrement <= self._decrement else Verdict.STEP, UNPROVED


class Rough(Estimated):
    """For a start: `last_step` is left untried once it is expected to be enough."""

    needs_hessian = False
    last_step: np.ndarray | float = 0.0
    _stepped = False

    def judge(
        self, point: Point, model: Model, proposal: Proposal, last: bool
    ) -> tuple[Verdict, Certificate]:
        left, stepped, self._stepped = proposal.decrement, self._stepped, True
        if last or (stepped and left <= self._decrement):
            return Verdict.DONE, UNPROVED
        # What the step leaves comes from the model's sampling error, and from the loss's bend.
        share = 0.75 * len(model.diagonal) / model.source.n_rows + left / point.value / 2
        if isinstance(model, Hessian) and left * min(share, 1 / 25) <= self._decrement:
            self.last_step = proposal.step()
            return Verdict.DONE, UNPROVED
        return Verdict.STEP, UNPROVED


class Proved(Rule):
    """Stop once a relative gap is proved. Forecasts only decide when a proof is worth trying."""

    proves = True

    def __init__(self, gap: float, polishes: bool = True) -> None:
        self._gap, self._polishes = max(gap, 1e-18), polishes
        self._started = self._asked = False
        self._n_failures, self._n_extra, self._retry_below = 0, 0, math.inf

    def goal(self, point: Point) -> float:
        # Solves end a few times above the goal, which must still be low enough for a new try.
        return min(self._gap * point.value / 8, self._retry_below / 6) + TINY

    def is_due(self, point: Point, model: Model, proposal: Proposal) -> bool:
        if curvature.is_last_resort(model):
            self._retry_below = math.inf
        # A sample proves a gap at a cost that grows with it, so then a step may be cheaper. At
        # the start it is: along a path, the next penalty would pay the same cost again. So it is
        # with few rows for each coefficient, where the proof needs many corrections.
        slack, share = 6.0, model.source.n_rows / point.objective.source.n_rows
        if share < 1 and isinstance(model, Hessian):
            accurate = model.source.n_rows > ACCURATE_SAMPLE * len(model.diagonal)
            slack = 1.5 if self._started and accurate else min(1.5, 2.5 * share)
        self._started = True
        if proposal.forecast > min(slack * self._gap * point.value / 8, self._retry_below) + TINY:
            return _is_vanishing(point)
        return not self._wants_extra_step(point, model, proposal)

    def judge(
        self, point: Point, model: Model, proposal: Proposal, last: bool
    ) -> tuple[Verdict, Certificate]:
        if _is_vanishing(point):
            return Verdict.DONE, UNPROVED
        point = point.on_host()
        allowed = allowed_excess(point, self._gap)
        certificate = certify(point, model, allowed, proposal, last)
        if certificate.excess <= allowed:
            return Verdict.DONE, certificate
        if proposal.decrement > allowed or curvature.is_last_resort(model):
            return Verdict.STEP, certificate
        if certificate.cure != Verdict.REMAKE and self._is_separated(point):
            return Verdict.DONE, certificate
        if certificate.cure != Verdict.STEP:
            return certificate.cure, certificate
        self._n_failures += 1
        if last or self._n_failures % 2 == 0:
            return Verdict.REFINE if self._n_failures % 4 == 0 else Verdict.IMPROVE, certificate
        self._retry_below = proposal.forecast * max(allowed / certificate.excess, 0.1) / 2 + TINY
        return Verdict.STEP, certificate

    def _is_separated(self, point: Point) -> bool:
        test, asked, self._asked = point.objective.is_separated, self._asked, True
        return point.objective.penalty.has_free_slopes and not asked and bool(test and test(point))

    def _wants_extra_step(self, point: Point, model: Model, proposal: Proposal) -> bool:
        """A small gap says little about one coefficient, least of all about a rare level's."""
        objective, self._n_extra = point.objective, self._n_extra + 1
        if self._n_extra > 8 or proposal.decrement < 1e-15 * point.value:
            return False
        if planning.pass_cost(objective) < CHEAP_PASS:
            return self._polishes and self._n_extra == 1 and isinstance(model, Hessian)
        step = proposal.newton
        if step is None:
            face = objective.penalty.face(point.coefficients)
            step = to_host(model.solve(point.violation(), face))
        # An indicator's coefficient is a change in margins, and no value exceeds its column's norm.
        settled = SETTLED * math.sqrt(max(self._gap / 1e-6, 1))
        moving = np.nonzero(abs(step) > settled)
        squares = model.diagonal[moving] / model.diagonal[0, moving[1]] * objective.source.n_rows
        return bool(np.any((step[moving] ** 2 * squares > settled**2) | (squares == 0)))


def _is_vanishing(point: Point) -> bool:
    """Whether unpenalised columns are taking the whole objective to zero."""
    objective = point.objective
    if not objective.penalty.has_free_slopes:
        return False
    if point.value > min(SEPARATED * objective.null_value(), 2 * point.sums.loss):
        return False
    may_be_stopped = np.isfinite(objective.penalty.bounds).any()
    return not (may_be_stopped and objective.is_separated) or objective.is_separated(point)
