"""When to stop: on a proof, by weak duality, that the value is near the optimum.

Any probabilities q give a lower bound on the optimum. With p the fitted probabilities, v the loss's
gradient at q and R* the conjugate of the penalty R, the gap at coefficients w is at most

    sum_i s_i KL(q_i || p_i)  +  R(w) + R*(-v) + v.w

Here q is p after the first-order effect of a Newton step, which makes both terms small. The step
may act on a sample of the rows only, magnified to stand for all, and may come from any model: what
it leaves of the gradient is measured, and paid for. So a poor model gives no proof, never a false
one. docs/architecture.md has the derivation.
"""

import functools
import math
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..costs import CALL_COST
from ..objective.function import Objective, Point
from ..sources import rows
from ..sources.block import Block
from ..sources.matrices import FLOAT32, FLOAT64
from ..sources.source import Detail
from . import curvature, planning
from .linear import TINY, Factor, conjugate_residuals
from .models import Hessian, Model, Proposal, ridge_at
from .truncated import Truncated

FINEST = 1e-11  # a finer relative gap is pursued, but need not be proved
FINEST_IN_FLOAT32 = 1e-9
# Four times the unit roundoff, and the least relative gap that such arithmetic can prove.
ROUNDING = {FLOAT32: (2.4e-7, 1e-10), FLOAT64: (4.4e-16, 1e-12)}
SEPARATED = 1e-9  # of the null model's loss: below this an unpenalised fit has no optimum to find
MOST_FALL = 0.5  # of any probability. q stays feasible up to 1, and the rest is left for rounding
FALL_PER_DISTANCE = 200  # a generous guess, by which steps are sized
MOST_DRIFT = 100, 1e5  # of a probability since a Hessian was made: with kinks, and without
TRUSTED = 0.1  # the most that damping, which exceeds rounding, may be of a Hessian's curvature
CHEAP_PASS = 12 * CALL_COST  # such a pass is spent on a step that the gap does not need
SETTLED = 0.02  # a change in margins that moves no probability by more than 0.005


class Verdict(Enum):
    DONE = auto()
    STEP = auto()
    REMAKE = auto()  # the same model, at this point
    IMPROVE = auto()  # the model
    REFINE = auto()  # the arithmetic


class Certificate(NamedTuple):
    """The value is at most `excess` above the optimum."""

    excess: float
    distance: float = math.inf  # from p to q, in the norm of the loss's curvature
    has_optimum: bool = False  # whether the proof also rules out separation
    cure: Verdict = Verdict.STEP  # for an excess that is too large
    step: np.ndarray | None = None  # a Newton step that outliers do not hold back

    def gap(self, value: float) -> float:
        return self.excess / (value - self.excess) if self.excess < value else math.inf


UNPROVED = Certificate(math.inf)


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
        self._gap, self._polishes = gap, polishes
        self._n_failures, self._n_extra, self._retry_below = 0, 0, math.inf

    def goal(self, point: Point) -> float:
        return min(self._gap * point.value / 8, self._retry_below)

    def is_due(self, point: Point, model: Model, proposal: Proposal) -> bool:
        if curvature.is_last_resort(model):
            self._retry_below = math.inf
        # A sample proves a gap at a cost that grows with it, so then a step may be cheaper.
        sampled = model.source is not point.objective.source and isinstance(model, Hessian)
        if proposal.forecast > min((1.5 if sampled else 6) * self.goal(point), self._retry_below):
            return _is_vanishing(point)
        return not self._wants_extra_step(point, model, proposal)

    def judge(
        self, point: Point, model: Model, proposal: Proposal, last: bool
    ) -> tuple[Verdict, Certificate]:
        if _is_vanishing(point):
            return Verdict.DONE, UNPROVED
        # A tenth is kept for rounding the coefficients to the user's dtype.
        allowed = 0.9 * point.value * (gap := max(self._gap, FINEST)) / (1 + gap)
        certificate = certify(point, model, allowed, proposal)
        if certificate.excess <= allowed:
            return Verdict.DONE, certificate
        if proposal.decrement > allowed or curvature.is_last_resort(model):
            return Verdict.STEP, certificate
        if certificate.cure != Verdict.STEP:
            return certificate.cure, certificate
        self._n_failures += 1
        if last or self._n_failures % 2 == 0:
            return Verdict.IMPROVE, certificate
        self._retry_below = proposal.forecast * max(allowed / certificate.excess, 0.1) / 2 + TINY
        return Verdict.STEP, certificate

    def _wants_extra_step(self, point: Point, model: Model, proposal: Proposal) -> bool:
        """A small gap says little about one coefficient, least of all about a rare level's."""
        objective, self._n_extra = point.objective, self._n_extra + 1
        if self._n_extra > 8 or proposal.decrement < 1e-15 * point.value:
            return False
        if planning.pass_cost(objective) < CHEAP_PASS:
            return self._polishes and self._n_extra == 1 and isinstance(model, Hessian)
        step = proposal.newton
        if step is None:
            step = model.solve(point.violation(), objective.penalty.face(point.coefficients))
        # An indicator's coefficient is a change in margins, and no value exceeds its column's norm.
        moving = np.nonzero(abs(step) > SETTLED)
        squares = model.diagonal[moving] / model.diagonal[0, moving[1]] * objective.source.n_rows
        return bool(np.any((step[moving] ** 2 * squares > SETTLED**2) | (squares == 0)))


def _is_vanishing(point: Point) -> bool:
    """Whether unpenalised columns are taking the whole objective to zero."""
    if not point.objective.penalty.has_free_slopes:
        return False
    return point.value <= min(SEPARATED * point.objective.null_value(), 2 * point.sums.loss)


class Rounding(NamedTuple):
    """Allowances for the rounding errors of a pass."""

    gradient: np.ndarray
    margins: float  # in the norm of the loss's curvature
    value: float  # for computing it in float64, and for errors that repeat and do not average out

    @classmethod
    def of(cls, point: Point) -> "Rounding":
        """From the sizes of the columns, which no margin or residual can hide."""
        objective, sizes = point.objective, np.sqrt(column_squares(point))
        n_rows, n_scores = objective.source.n_rows, objective.source.n_scores
        terms = sizes * math.sqrt(2 * abs(point.sums.loss) / n_scores / n_rows)
        # Errors add up within a tile of rows, and average out over the tiles.
        return cls._from(
            point, terms, min(n_rows**0.5, 64), sizes * objective.link.most_curvature**0.5
        )

    @classmethod
    def by_row(cls, point: Point) -> "Rounding":
        """Rows that are far from any boundary add no error here, but it takes two passes."""
        objective, source = point.objective, point.objective.source
        terms, diagonal = (
            objective.means(point.coefficients, detail).diagonal
            for detail in (Detail.TERMS, Detail.DIAGONAL)
        )
        assert terms is not None and diagonal is not None
        terms = np.sqrt(terms / source.class_totals.sum())
        return cls._from(point, terms, 8 * source.n_rows**0.5, np.sqrt(2 * diagonal))

    @classmethod
    def _from(cls, point: Point, terms: np.ndarray, growth: float, sizes: np.ndarray) -> "Rounding":
        """`terms` is the root sum of squares of the gradient's terms, and `sizes` of the columns."""
        objective, w = point.objective, abs(point.coefficients)
        unit, floor = ROUNDING[objective.precision]
        terms[0] *= objective.fit_intercept
        margins = unit * (_dots(w, sizes) + sizes[0])
        margins += ROUNDING[FLOAT64][0] * sizes[0] * (abs(objective.centre) @ w[1:])  # uncentring
        value = floor * point.value + ROUNDING[FLOAT64][0] * _dots(w**2, terms**2).sum() ** 0.5
        return cls(unit * growth * terms, float(np.linalg.norm(margins)), value)


def _dots(w: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return sizes[:, 0] @ w if sizes.shape[1] == 1 else np.einsum("jk,jk->k", w, sizes)


def column_squares(point: Point) -> np.ndarray:
    squares = point.with_squares().objective.squares
    assert squares is not None
    return squares


class Dual(NamedTuple):
    """A dual point q, known by its effects."""

    point: Point
    coefficients: np.ndarray  # the point's, after the steps that made q
    gradient: np.ndarray  # of the loss at q, and of the ridge at `coefficients`
    distance: float = 0.0
    fall: float = 0.0  # the largest share by which q is below p

    @classmethod
    def at(cls, point: Point) -> "Dual":
        return cls(point, point.coefficients, point.gradient)

    def corrected(
        self,
        step: np.ndarray,
        on: Objective,
        at: np.ndarray,
        drift: float = 1,
        disjoint: bool = False,
    ) -> "Dual":
        """Add a step's effect on the rows of `on`, under the curvature at coefficients `at`.

        The probabilities there must be at most `drift` times the point's. If no earlier step has
        acted on these rows they are `disjoint`, and the distances are at right angles.
        """
        sums = on.means(at, Detail.GRADIENT, step)
        assert sums.falls is not None
        factor = drift * _magnification(on, sums.weight)
        distance, fall = (
            math.sqrt(factor * abs(np.vdot(step, sums.gradient))),
            factor * sums.falls[0],
        )
        return Dual(
            self.point,
            self.coefficients + step,
            self.gradient + sums.gradient + on.penalty.l2 * step,
            math.hypot(self.distance, distance) if disjoint else self.distance + distance,
            max(fall, self.fall) if disjoint else self.fall + fall,
        )

    def violation(self) -> np.ndarray:
        return self.point.objective.penalty.violation(self.coefficients, self.gradient)

    def certificate(
        self, rounding: Rounding, solved: np.ndarray | bool = False, further: float = 0.0
    ) -> Certificate:
        """A `further` distance would remove what is left of the gradient where it is `solved`."""
        point, objective = self.point, self.point.objective
        if not self.fall <= MOST_FALL:
            return UNPROVED
        left = objective.penalty.worst_violation(
            self.coefficients, self.gradient, rounding.gradient
        )
        left *= np.logical_not(solved)
        rest = rounding.value
        if objective.free_intercept:
            # Only rounding is left of a gradient that the step has removed.
            absent = objective.source.class_totals[-len(left[0]) :] == 0
            left[0, (abs(self.gradient[0]) <= rounding.gradient[0]) | absent] = 0
            rest += 2 * abs(point.gradient[0, absent]).sum()  # all that such a class can gain
        rest += objective.penalty.conjugate_gap(
            point.coefficients, self.coefficients, self.gradient, left, point.value
        )
        # KL(q || p) is at most (1 + fall) / 2 times the chi-squared divergence.
        distance = self.distance + further + rounding.margins
        excess = (1 + self.fall + 0.01) / 2 * distance**2 + rest + further * math.sqrt(2 * rest)
        return Certificate(excess, distance) if excess >= 0 else UNPROVED


def _magnification(sample: Objective, weight: float) -> float:
    """How much more a row counts in a sample of this weight than it does among all rows."""
    return sample.source.inflation * sample.source.class_totals.sum() / (weight + TINY)


@np.errstate(all="ignore")  # what cannot be bounded is infinite or NaN, and proves nothing
def certify(
    point: Point, model: Model, allowed: float, proposal: Proposal | None = None
) -> Certificate:
    """Bound the point's excess over the optimum, working no harder than `allowed` calls for."""
    if isinstance(model, Truncated) and model.whitening is not None:
        return _in_last_resort(point, model, allowed)
    rounding = Rounding.of(point)
    if rounding.margins**2 + rounding.value > allowed / 2:
        return UNPROVED._replace(cure=Verdict.REFINE)
    if isinstance(model, Hessian):
        newton = (
            (proposal.newton, proposal.decrement)
            if proposal and proposal.newton is not None
            else model.minimum(point.coefficients, point.gradient)
        )
        at_hand = point.objective.source.at_hand
        if at_hand is not None and model.source is point.objective.source:  # to spare a read
            origin = point.objective.on(at_hand).evaluate(point.coefficients, Detail.HESSIAN)
            if _magnification(origin.objective, origin.sums.weight) * newton[1] < allowed / 2:  # noqa: SIM102
                if (found := certify(point, Hessian(origin), allowed)).excess <= allowed:
                    return found
        return _by_hessian(point, model, newton, rounding, allowed)
    found = _with_intercepts(Dual.at(point)).certificate(rounding)
    return found if found.excess < 100 * allowed else found._replace(cure=Verdict.REFINE)


def _with_intercepts(dual: Dual) -> Dual:
    """Remove the gradient of free intercepts, which no penalty can pay for."""
    point, objective = dual.point, dual.point.objective
    if not objective.free_intercept:
        return dual
    link, n_scores = objective.link, objective.shape[1]
    size = min(objective.source.n_rows // 8, max((1 << 18) // n_scores, 20 * n_scores))
    sample = objective.on(objective.source.sample(max(size, planning.LEAST_SAMPLE)))

    def pairs(block: Block) -> np.ndarray:
        p = link.probabilities(rows.margins(block, point.coefficients, objective.centre))
        return np.append(link.pairs(p, weights := rows.weights(block)), weights.sum())

    sums = sample.source.reduce(pairs, np.add)
    hessian = link.hessian(sums[:-1, None, None] / sums[-1])
    if not np.isfinite(hessian).all():
        return dual
    step = np.zeros(objective.shape)
    ridge = ridge_at(point, np.broadcast_to(hessian.diagonal(), step.shape))[0]
    step[0] = -Factor(hessian, ridge, 1e-14).solve(dual.gradient[0])
    return dual.corrected(objective.penalty.balance(step), sample, point.coefficients)


def _by_hessian(
    point: Point,
    model: Hessian,
    newton: tuple[np.ndarray, float],
    rounding: Rounding,
    allowed: float,
) -> Certificate:
    """The model's own rows and curvature remove the gradient exactly, at a magnified distance."""
    objective, origin = point.objective, model.origin
    own, drift = origin.objective.with_precision(objective.precision), 1.0
    if origin.coefficients is not point.coefficients:
        sums = own.means(
            point.coefficients, Detail.GRADIENT, point.coefficients - origin.coefficients
        )
        assert sums.falls is not None
        drift = float(np.exp(sums.falls[1]))
    if not drift <= MOST_DRIFT[objective.penalty.is_smooth]:
        return UNPROVED._replace(cure=Verdict.REMAKE)
    factor = drift * _magnification(own, origin.sums.weight)
    dual, step, decrement = _reduced(point, model, newton, own, drift, factor, math.sqrt(1.7 * allowed))
    dual = dual.corrected(step, own, origin.coefficients, drift)
    found = dual.certificate(rounding)
    if found.excess <= allowed or not dual.fall <= MOST_FALL:
        return found

    # The penalty cannot pay for what rounding has left. A sound factor shows a step that would.
    penalty, face, diagonal = objective.penalty, False, model.diagonal + model.ridge + TINY
    error, wider = rounding.gradient, penalty.face(dual.coefficients)
    while np.any(wider != face):  # that step must not push a coefficient over its kink
        face, share = wider, _damped_share(model, wider)
        left = dual.violation() * face
        unsolved = abs(np.vdot(left, model.solve(left, face)))
        uncertain = np.sum(rounding.gradient**2 / diagonal, where=face) * share / model.damping
        if not (share <= TRUSTED and unsolved <= decrement / 10 + uncertain):
            return found._replace(cure=Verdict.REFINE)
        further = math.sqrt(2 * factor) * (math.sqrt(unsolved) + math.sqrt(uncertain))
        error = rounding.gradient + further * np.sqrt(model.diagonal)
        wider = face | (penalty.worst_violation(dual.coefficients, dual.gradient, error) > 0)
    sound = dual.certificate(rounding._replace(gradient=error), face, further)
    cure = Verdict.STEP if further**2 < allowed / 10 else Verdict.REMAKE if drift > 2 else Verdict.REFINE
    return Certificate(*min(found[:2], sound[:2]), has_optimum=True, cure=cure)


def _reduced(
    point: Point,
    model: Hessian,
    newton: tuple[np.ndarray, float],
    own: Objective,
    drift: float,
    factor: float,
    room: float,
) -> tuple[Dual, np.ndarray, float]:
    """Steps under today's curvature remove most of the gradient, until the model's own step fits.

    `room` is the distance that all may take. Each step goes on as few rows as its part allows.
    """
    dual, objective, (step, decrement) = Dual.at(point), point.objective, newton
    used, own_share = 0.0, own.source.n_rows / objective.source.n_rows
    for _ in range(5 if factor > 1 else 0):
        left = room - dual.distance
        fitting = min(left**2 / 2 / factor, (FALL_PER_DISTANCE * factor) ** -2)
        if decrement <= fitting or left <= 0:
            break
        own_will_do = 2.5 * decrement / own_share < left**2
        if objective.penalty.is_smooth and drift > 10:  # the factor is then only a preconditioner
            multiply = functools.partial(own.hessian_product, point.coefficients)
            reduction = fitting / decrement / 3 if own_will_do else own_share
            step = -conjugate_residuals(multiply, model.solve, dual.gradient, reduction, lambda _: False)
        if own_will_do:
            dual, used = dual.corrected(step, own, point.coefficients), 1.0
        else:
            share = max(2 * decrement / (0.45 * (room**2 - dual.distance**2)), own_share / 2)
            rows = objective.source.portion(used, used + share) if used + share < 1 else None
            on, used = objective.on(rows or objective.source), used + share if rows else 1.0
            dual = dual.corrected(step, on, point.coefficients, disjoint=rows is not None)
        step, decrement = model.minimum(dual.coefficients, dual.gradient)
    return dual, step, decrement


def _damped_share(model: Hessian, face: np.ndarray) -> float:
    """Damping's share of the curvature in the flattest direction, by inverse iteration."""
    root = np.sqrt(model.damping * (model.diagonal + model.ridge * (model.ridge < 1e100))) * face
    vector, share = np.cos(np.arange(face.size) ** 2.0).reshape(face.shape), 0.0
    for _ in range(3):
        vector = root * model.solve(model.penalty.balance(root * vector), face)
        share = float(np.linalg.norm(vector))
        vector /= share + TINY
    return share


def _in_last_resort(start: Point, model: Truncated, allowed: float) -> Certificate:
    """Solve for the step to rounding level, and leave out the contests that it would overturn.

    Leaving one out lowers the loss everywhere, so the bound holds once its loss has been added.
    """
    point, given_up = start, 0.0
    for _ in range(12):
        dual, found = _solved_dual(point, model, allowed - given_up)
        if point is not start and dual.distance**2 > 2 * allowed:
            return UNPROVED._replace(step=dual.coefficients - point.coefficients)
        if dual.fall <= MOST_FALL:
            return found if point is start else Certificate(found.excess + given_up)
        objective = point.objective
        change = functools.partial(_without_moved, point, dual.coefficients - point.coefficients)
        objective = objective.on(rows.altered(objective.source, change))
        point = objective.evaluate(point.coefficients)
        given_up = max(start.value - point.value, 0)
        if given_up > allowed:
            break
        point, model = curvature.last_resort(point, curvature.plan_of(model))
    return UNPROVED


def _solved_dual(point: Point, model: Truncated, allowed: float) -> tuple[Dual, Certificate]:
    assert model.whitening is not None
    objective, penalty = point.objective, point.objective.penalty
    dual, rounding = Dual.at(point), Rounding.by_row(point)

    def enough(residual: np.ndarray) -> bool:
        left = np.where(abs(residual) > rounding.gradient / 2, residual, 0)
        left[0] *= penalty.has_free_slopes
        return (
            penalty.conjugate_gap(0 * left, 0 * left, 0 * left, abs(left), point.value)
            <= allowed / 8
        )

    found = UNPROVED
    for _ in range(5):
        violation = dual.violation()
        gradient = dual.gradient - violation * (abs(violation) <= rounding.gradient / 2)
        step = model.minimum(point, dual.coefficients, gradient, enough, True)[0]
        dual = dual.corrected(step, objective, point.coefficients)
        if not (dual.fall <= MOST_FALL and dual.distance**2 <= 2 * allowed):
            break
        closed = dual if penalty.has_free_slopes else _with_intercepts(dual)
        if (found := closed.certificate(rounding)).excess <= allowed:
            break
        # A gradient at rounding level is zero for data that differs from X by rounding. That data
        # has the same optimum, unless huge values drown the differences between some columns.
        violation = closed.violation()
        solved = abs(violation) <= 100 * rounding.gradient
        hidden = model.whitening.solver(penalty.face(closed.coefficients))(violation * solved)
        further = 2 * math.sqrt(abs(np.vdot(violation * solved, hidden)))
        if (nearly := closed.certificate(rounding, solved, further)).excess <= allowed:
            drowned = model.whitening.drowned_loss()
            return dual, Certificate(*min(found[:2], (nearly.excess + drowned, nearly.distance)))
    return dual, found


def _without_moved(point: Point, step: np.ndarray, block: Block) -> Block:
    link, centre = point.objective.link, point.objective.centre
    p = link.probabilities(rows.margins(block, point.coefficients, centre))
    changes = link.relative_changes(p, block.margins(step, centre))
    return rows.without(
        block, np.take_along_axis(abs(changes) > MOST_FALL / 2, rows.rivals(block), 1)
    )


def may_enter(point: Point, certificate: Certificate) -> np.ndarray:
    """By how much each coefficient's gradient may pass its L1 weight at the certificate's q.

    This is the Gap Safe test (Ndiaye, Fercoq, Gramfort and Salmon, 2017). Where it is negative for
    all columns outside a working set, the set's certificate holds for the whole problem.
    """
    assert point.sums.diagonal is not None and point.detail >= Detail.DIAGONAL
    by_pinsker = np.sqrt(column_squares(point) * certificate.excess / 2)
    radius = np.fmin(np.sqrt(point.sums.diagonal) * certificate.distance, by_pinsker)
    return abs(point.gradient) + Rounding.of(point).gradient + radius - point.objective.penalty.l1


def rise_to(point: Point, near: np.ndarray, allowed: float) -> float:
    """Bound how much higher the value is at rounded coefficients, by passes if `allowed` asks."""
    objective, change = point.objective, near - point.coefficients
    margins = np.sqrt(column_squares(point)[:, 0]) @ abs(change)
    rise = np.vdot(point.sums.gradient, change) + objective.link.most_curvature * margins @ margins
    rise += objective.penalty.value(near) - objective.penalty.value(point.coefficients)
    if not rise <= allowed:
        before, after = (objective.with_precision().evaluate(w) for w in (point.coefficients, near))
        rise = 1.01 * (after.value - before.value)
    return max(float(rise), 0.0)
