"""Find a dual point with whichever model is at hand, in as few passes as its bound allows."""

import functools
import math

import numpy as np

from ...objective.function import Point
from ...sources import rows
from ...sources.matrices import FLOAT32
from ...sources.source import Detail
from .. import curvature, planning
from ..linear import TINY, conjugate_residuals
from ..models import Hessian, Model, Proposal
from .dual_point import (
    MOST_FALL,
    UNPROVED,
    Certificate,
    Dual,
    Verdict,
    magnification,
    with_intercepts,
)
from .last_resort import in_last_resort
from .rounding import FORGIVEN, Rounding, column_squares

FALL_PER_DISTANCE = 200  # a generous guess, by which steps are sized
MOST_DRIFT = 100, 1e5  # of a probability since a Hessian was made: with kinks, and without
NO_STEP_LEFT = 1e-13  # of the value: steps with a smaller decrement would not help a proof
TRUSTED = 0.1  # the most that damping, which exceeds rounding, may be of a Hessian's curvature


@np.errstate(all="ignore")  # what cannot be bounded is infinite or NaN, and proves nothing
def certify(
    point: Point, model: Model, allowed: float, proposal: Proposal | None = None, last: bool = True
) -> Certificate:
    """Bound the point's excess over the optimum, working no harder than `allowed` calls for."""
    if curvature.is_last_resort(model):
        spent = proposal is None or proposal.decrement < NO_STEP_LEFT * point.value
        return in_last_resort(point, model, allowed, thorough=last or spent)
    objective, rounding = point.objective, Rounding.of(point)
    if not rounding.margins**2 + rounding.value <= allowed / 2:
        return UNPROVED._replace(cure=Verdict.REFINE)
    if not isinstance(model, Hessian):
        found = with_intercepts(Dual.at(point)).certificate(rounding)
        return found if found.excess < 100 * allowed else found._replace(cure=Verdict.REFINE)
    if proposal is None or proposal.newton is None:
        newton = model.minimum(point.coefficients, point.gradient)
    else:
        newton = proposal.newton, proposal.decrement
    if (at_hand := objective.source.at_hand) and model.source is objective.source:
        origin = objective.on(at_hand).evaluate(point.coefficients, Detail.HESSIAN)
        will_do = magnification(origin.objective, origin.sums.weight) * newton[1] < allowed / 2
        if will_do and (found := certify(point, Hessian(origin), allowed)).excess <= allowed:
            return found  # and no read was needed
    return _HessianProof(point, model, allowed).run(*newton, rounding)


def certify_without_model(point: Point, allowed: float, curvature: float) -> Certificate:
    """The penalty pays for all of the gradient but the intercepts'.

    `curvature` is an intercept's. With two classes it bounds the effects of that intercept's step,
    which then needs no pass.
    """
    objective, dual, rounding = point.objective, Dual.at(point), Rounding.of(point)
    if objective.shape[1] == 1 and objective.free_intercept:
        step = (abs(point.gradient[0, 0]) + rounding.gradient[0, 0]) / (curvature + TINY)
        distance = step * math.sqrt(curvature + TINY)
        error = distance * np.sqrt(objective.link.most_curvature * column_squares(point))
        found = dual._replace(distance=distance, fall=step).certificate(
            rounding._replace(gradient=rounding.gradient + error)
        )
        if found.excess <= allowed:
            return found
    return with_intercepts(dual).certificate(rounding)


class _HessianProof:
    """The model's own rows and curvature remove the gradient exactly, at a magnified distance."""

    def __init__(self, point: Point, model: Hessian, allowed: float) -> None:
        self.point, self.model, self.allowed = point, model, allowed
        self.own = model.origin.objective.with_precision(point.objective.precision)
        self.drift = 1.0  # the most that a probability has fallen, as a ratio, since the origin
        if (origin := model.origin.coefficients) is not point.coefficients:
            sums = self.own.means(point.coefficients, Detail.GRADIENT, point.coefficients - origin)
            assert sums.falls is not None
            self.drift = float(np.exp(sums.falls[1]))
        self.factor = self.drift * magnification(self.own, model.origin.sums.weight)

    def run(self, step: np.ndarray, decrement: float, rounding: Rounding) -> Certificate:
        if not self.drift <= MOST_DRIFT[self.model.penalty.is_smooth]:
            return UNPROVED._replace(cure=Verdict.REMAKE)
        dual, step, decrement = self._reduced(step, decrement)
        dual = dual.corrected(step, self.own, self.model.origin.coefficients, self.drift)
        found = dual.certificate(rounding)
        if found.excess <= self.allowed or not dual.fall <= MOST_FALL:
            return found
        sound = self._by_factor(dual, decrement, rounding)
        return (
            sound._replace(excess=found.excess, distance=found.distance)
            if found.excess < sound.excess
            else sound
        )

    def _reduced(self, step: np.ndarray, decrement: float) -> tuple[Dual, np.ndarray, float]:
        """Steps under the point's curvature remove most of the gradient, until the model's fits.

        Each acts on as few rows as its part of the distance allows.
        """
        point, model, own, objective = self.point, self.model, self.own, self.point.objective
        dual, room, used = Dual.at(point), math.sqrt(1.7 * self.allowed), 0.0
        own_share = own.source.n_rows / objective.source.n_rows
        for _ in range(5 if self.factor > 1 else 0):
            left = room - dual.distance
            fitting = min(left**2 / 2 / self.factor, (FALL_PER_DISTANCE * self.factor) ** -2)
            if decrement <= fitting or left <= 0:
                break
            own_will_do = 4 * decrement / own_share < left**2
            if model.penalty.is_smooth and self.drift > 10:  # its factor can only precondition
                multiply = functools.partial(own.hessian_product, point.coefficients)
                reduction = fitting / decrement / 3 if own_will_do else own_share
                step = -conjugate_residuals(multiply, model.solve, dual.gradient, reduction)
            if own_will_do:
                dual, used = dual.corrected(step, own, point.coefficients), 1.0
            else:
                share = max(4.5 * decrement / (room**2 - dual.distance**2), own_share / 2)
                some = objective.source.portion(used, used + share) if used + share < 1 else None
                on, used = objective.on(some or objective.source), used + share if some else 1.0
                dual = dual.corrected(step, on, point.coefficients, disjoint=some is not None)
            step, decrement = model.minimum(dual.coefficients, dual.gradient)
        return dual, step, decrement

    def _by_factor(self, dual: Dual, decrement: float, rounding: Rounding) -> Certificate:
        """What rounding has left may be too dear for the penalty. A sound factor can remove it."""
        model, penalty, near = self.model, self.model.penalty, dual.coefficients
        face, wider = None, penalty.face(near)
        while face is None or np.any(wider != face):  # that step must cross no kink
            face, (share, flattest) = wider, _flattest(model, wider)
            left = dual.violation() * face
            unsolved = abs(np.vdot(left, model.solve(left, face)))
            scaled = rounding.gradient**2 / (model.diagonal + model.ridge + TINY)
            uncertain = np.sum(scaled, where=face) * share / model.damping
            sound = share <= TRUSTED or self._is_only_collinear(flattest, left, face, rounding)
            if not (sound and unsolved <= decrement / 10 + uncertain):
                return UNPROVED._replace(cure=Verdict.REFINE)
            further = math.sqrt(2 * self.factor) * (math.sqrt(unsolved) + math.sqrt(uncertain))
            error = rounding.gradient + further * np.sqrt(model.diagonal)
            wider = face | (penalty.worst_violation(near, dual.gradient, error) > 0)
        if not further**2 < self.allowed / 10:
            return UNPROVED._replace(cure=Verdict.REMAKE if self.drift > 2 else Verdict.REFINE)
        # The factor leaves out shifts of whole softmax rows, so what they would gain is added.
        value = rounding.value + abs(penalty.value(near) - penalty.value(penalty.balance(near)))
        found = dual.certificate(rounding._replace(gradient=error, value=value), face, further)
        if share > TRUSTED and found.excess <= self.allowed and penalty.has_free_slopes:
            # A direction that is flat for the model may still separate rows that it cannot see.
            objective = self.point.objective
            falls = objective.means(self.point.coefficients, Detail.GRADIENT, flattest).falls
            assert falls is not None
            noise = rows.TIE * np.sum(abs(flattest) * np.sqrt(column_squares(self.point)))
            return found._replace(has_optimum=bool(falls[1] <= noise))
        return found._replace(has_optimum=share <= TRUSTED)

    def _is_only_collinear(
        self, flattest: np.ndarray, left: np.ndarray, face: np.ndarray, rounding: Rounding
    ) -> bool:
        """Whether directions that the factor cannot see have no gradient, and move no row."""
        model, objective = self.model, self.point.objective
        if objective.precision == FLOAT32:
            return False
        diagonal = model.diagonal + model.ridge + TINY
        for _ in range(3):  # each round keeps what only damping resists, and shrinks the rest
            left = model.penalty.balance(model.damping * model.diagonal * model.solve(left, face))
        if np.sum(left**2 / diagonal) > np.sum((FORGIVEN * rounding.gradient) ** 2 / diagonal):
            return False
        sample = (objective.source.at_hand or objective.source).sample(planning.LEAST_SAMPLE)
        return not sample.reduce(
            lambda block: rows.outcomes(block, flattest, objective.centre).any(), max
        )


def _flattest(model: Hessian, face: np.ndarray) -> tuple[float, np.ndarray]:
    """Damping's share of the curvature in the flattest direction, and that direction."""
    root = np.sqrt(model.damping * (model.diagonal + model.ridge * (model.ridge < 1e100))) * face
    vector, share = np.cos(np.arange(face.size) ** 2.0).reshape(face.shape), 0.0
    for _ in range(3):  # inverse iteration
        vector = root * model.solve(model.penalty.balance(root * vector), face)
        share = float(np.linalg.norm(vector))
        vector /= share + TINY
    return share, np.divide(vector, root, where=abs(vector) > rows.TIE, out=np.zeros(face.shape))


def may_enter(point: Point, certificate: Certificate) -> np.ndarray:
    """By how much each gradient may pass what holds its coefficient, at the certificate's q.

    This is the Gap Safe test (Ndiaye, Fercoq, Gramfort and Salmon, 2017). Where it is negative for
    all columns outside a working set, the set's certificate holds for the whole problem.
    """
    assert point.sums.diagonal is not None and point.detail >= Detail.DIAGONAL
    by_pinsker = np.sqrt(column_squares(point) * certificate.excess / 2)
    radius = np.fmin(np.sqrt(point.sums.diagonal) * certificate.distance, by_pinsker)
    excess = point.objective.penalty.excess(point.coefficients, point.gradient)
    return excess + Rounding.of(point).gradient + radius
