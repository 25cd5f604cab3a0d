"""A dual point for data that is too ill-conditioned for a Hessian's factor to be trusted."""

import functools
import math

import numpy as np

from ...objective.function import Point
from ...sources import rows
from ...sources.block import Block
from .. import curvature
from ..linear import conjugate_residuals
from ..models import Hessian, Model
from ..truncated import Truncated
from ..whitening import Whitening
from .dual_point import MOST_FALL, UNPROVED, Certificate, Dual, with_intercepts
from .rounding import FORGIVEN, Rounding

MAX_ROUNDS = 12  # of leaving comparisons out
MAX_REFINEMENTS = 5
MARGIN = 1.25  # for what a gradient at rounding level adds to the step that the bound measures


def in_last_resort(start: Point, model: Model, allowed: float, thorough: bool) -> Certificate:
    """Solve for the step to rounding level, and leave out the comparisons that it would overturn.

    Leaving one out lowers the loss everywhere, so the bound holds once its loss has been added.
    """
    point, given_up = start, 0.0
    for _ in range(MAX_ROUNDS):
        dual, found = _solved_dual(point, model, allowed - given_up, thorough)
        if point is not start and dual.distance**2 > 2 * allowed:
            return UNPROVED._replace(step=dual.coefficients - point.coefficients)
        if dual.fall <= MOST_FALL:
            return found if point is start else Certificate(found.excess + given_up)
        objective = point.objective
        change = functools.partial(_without_moved, point, dual.coefficients - point.coefficients)
        objective = objective.on(rows.altered(objective.source, change))
        point = objective.evaluate(point.coefficients)
        # Counts that are left out no longer divide the loss.
        remaining = point.value * point.sums.weight / start.sums.weight
        given_up = 1.01 * max(start.value - remaining, 0)
        if given_up > allowed:
            break
        point, model = curvature.remade(point, model)
    return UNPROVED


def _solved_dual(
    point: Point, model: Model, allowed: float, thorough: bool
) -> tuple[Dual, Certificate]:
    assert isinstance(model, Truncated) and model.whitening is not None
    objective, penalty, whitening = point.objective, point.objective.penalty, model.whitening
    dual, rounding = Dual.at(point), Rounding.by_row(point)

    def enough(residual: np.ndarray) -> bool:
        left = np.where(abs(residual) > rounding.gradient / 2, residual, 0)
        left[whitening.rows] *= penalty.has_free_slopes
        return (
            penalty.conjugate_gap(0 * left, 0 * left, 0 * left, abs(left), point.value)
            <= allowed / 8
        )

    found = UNPROVED
    # Without a Hessian a solve is as dear as a step, which gains more, so first try without one.
    n_solves = MAX_REFINEMENTS if (factored := isinstance(model.base, Hessian)) or thorough else 0
    for count in range(factored, n_solves + 1):
        if count:
            violation = dual.violation()
            gradient = dual.gradient - violation * (abs(violation) <= rounding.gradient / 2)
            step = model.minimum(point, dual.coefficients, gradient, enough, True)[0]
            dual = dual.corrected(step, objective, point.coefficients)
        if not (dual.fall <= MOST_FALL and dual.distance**2 <= 2 * allowed):
            break
        if not count and (found := with_intercepts(dual).certificate(rounding)).excess <= allowed:
            break
        # Where the largest columns are collinear, closing them adds noise. Later tries go without.
        solved_all = count > (0 if penalty.has_free_slopes else MAX_REFINEMENTS // 2)
        closed = dual if solved_all else _with_largest(dual, whitening, rounding)
        if closed.fall > MOST_FALL and (count or not n_solves) and closed.distance**2 <= allowed:
            return closed, UNPROVED  # so that what it overturns is left out
        if (found := closed.certificate(rounding)).excess <= allowed:
            break
        # A gradient at rounding level is zero for data that differs from X by rounding. That data
        # has the same optimum, unless huge values drown the differences between some columns.
        violation = closed.violation()
        solved = abs(violation) <= FORGIVEN * rounding.gradient
        hidden = model.solve(
            violation * solved, penalty.face(closed.coefficients) | (violation != 0)
        )
        further = 2 * math.sqrt(abs(np.vdot(violation * solved, hidden)))
        if (nearly := closed.certificate(rounding, solved, further)).excess <= allowed / MARGIN:
            # Such a gradient may also hide the L1 pull that moves weight between collinear columns.
            hiding = solved & (abs(violation) > penalty.l1 / 10)
            drowned = whitening.drowned_loss()
            drowned += float(np.sum(penalty.l1 * abs(point.coefficients), where=hiding))
            return dual, Certificate(
                *min(found[:2], (MARGIN * nearly.excess + drowned, nearly.distance))
            )
    return dual, found


def _with_largest(dual: Dual, whitening: Whitening, rounding: Rounding) -> Dual:
    """Remove the gradient of intercepts and the largest columns. The penalty pays for the rest."""
    if not whitening.rows.any():
        return with_intercepts(dual)
    objective, at = dual.point.objective, dual.point.coefficients
    face = np.zeros(objective.shape, bool)
    face[whitening.rows] = objective.penalty.face(dual.coefficients)[whitening.rows]
    solve = whitening.solver(None if objective.penalty.is_smooth else face, alone=True)
    for _ in range(2):
        if (abs(right := dual.violation() * face) <= rounding.gradient).all():
            break
        step = conjugate_residuals(
            lambda v: objective.hessian_product(at, v) * face, solve, right, 1e-14
        )
        dual = dual.corrected(-step, objective, at)
    return dual


def _without_moved(point: Point, step: np.ndarray, block: Block) -> Block:
    link, centre = point.objective.link, point.objective.centre
    p = link.probabilities(rows.margins(block, point.coefficients, centre))
    changes = link.relative_changes(p, block.margins(step, centre))
    return rows.without(
        block, np.take_along_axis(abs(changes) > MOST_FALL / 2, rows.rivals(block), 1)
    )
