"""Wide problems with kinks, in memory: coordinate descent on working sets, checked by passes.

A round chooses a set from the last pass's gradient, takes some steps on it, and makes a new pass.
Where descent cannot finish, or a Hessian would be sooner, it stalls and Newton's method goes on.
"""

import math

import numpy as np

from ..objective.function import Objective, Point
from ..objective.penalty import Penalty
from ..sources.block import Block
from ..sources.columns import Columns
from ..sources.explicit import count_values
from ..sources.matrices import SparseMatrix, golden_sequence
from ..sources.source import Detail, Sums
from . import planning
from .coordinates import FINE, Trust, WorkingSet
from .line_search import rounding
from .newton import PATIENCE, Report, Solution, Status
from .stopping import FINEST, UNPROVED, Certificate, allowed_excess, certify_without_model

FIRST_SIZE = 100  # coefficients that may enter at first. Later a set may double
NEARLY = 0.1  # of its L1 weight: a coefficient that is held at zero by less joins the set too
CONTINUATION = 0.25  # the penalty of one round over that of the last, on the way from zero slopes
PASSES_IN_A_ROUND = 4  # steps go on until they have cost as much
ROUNDS = 4  # in one iteration
MAX_IDLE = 6  # rounds in a row that lower neither the value nor the forecast
SLOWNESS = 5  # times as many steps are expected, once one has run out of sweeps
CLOSE = 0.7  # the most by which a path's penalty changes, in logarithms, where it is extrapolated
MOST_MARGINS = 1 << 22  # of many classes, or as many as X has values


def suits(objective: Objective) -> bool:
    """Tall dense columns are better served by a Hessian of sampled rows."""
    block = objective.source
    if not (isinstance(block, Block) and block.is_compiled and block.n_rows < 1 << 31):
        return False
    matrix = block.matrix
    if block.n_rows * (block.n_scores - 1) > max(MOST_MARGINS, count_values(matrix)):
        return False
    mostly_sparse = isinstance(matrix, SparseMatrix) or 4 * matrix.n_numeric < matrix.n_columns
    return mostly_sparse or block.n_rows < 4 * matrix.n_columns


class Descent:
    """Keeps the copy of the columns and the last solutions, for the next penalty of a path."""

    def __init__(self, objective: Objective) -> None:
        assert isinstance(objective.source, Block)
        self._columns = Columns(objective.source, objective.centre)
        self._trust = Trust()
        self._trail: list[tuple[float, np.ndarray]] = []  # logarithms of strengths, and solutions

    def solve(self, point: Point, gap: float, max_iter: int, report: Report | None) -> Solution:
        """`point` must be in float64, and know its columns' squares."""
        objective, penalty = point.objective, point.objective.penalty
        scale = 1.0 if np.count_nonzero(point.coefficients[1:]) else math.inf  # of the penalty
        status, n_rounds, n_iter, n_idle, least, spent = None, 0, 0, 0, math.inf, 0.0
        known = None  # the rows' derivatives at `point`
        while status is None:
            places, scale, crowded = _choose(point, scale)
            if not self._columns.can_hold(places // objective.shape[1]):
                return Solution(point, Status.STALLED, n_iter, UNPROVED, None, self)
            eased = objective if scale == 1 else objective.with_penalty(penalty.scaled(scale))
            start = point.coefficients.flat[places] if n_rounds else self._guess(point, places)
            working = WorkingSet(self._columns, eased, places, start, self._trust, known)
            # A set that will change is worth only one step.
            spent = _improve(working, objective, gap, spent, once=crowded or scale > 1)
            solved = scale == 1 and working.forecast <= max(gap, FINEST / 100)
            before, known = point.value, working.rows
            point = self._whole_point(working, objective, for_proof=solved)
            certificate = _certify(point, working, gap) if solved else UNPROVED
            idle = not (
                scale > 1 or point.value < before - rounding(point) or working.forecast < least / 2
            )
            n_rounds, n_idle = n_rounds + 1, (n_idle + 1) * idle
            least = least if idle else working.forecast
            if certificate.excess <= allowed_excess(point, gap):
                status = Status.CONVERGED
            elif (
                math.isinf(spent)
                or n_idle >= MAX_IDLE
                or n_iter >= PATIENCE
                or (solved and _is_unprovable(point, places))
            ):
                return Solution(point, Status.STALLED, n_iter, UNPROVED, None, self)
            if status is not None or n_rounds % ROUNDS == 0:
                n_iter += 1
                estimate = abs(before / point.value - 1) if status is None else working.forecast
                if report is not None and report(point, estimate):
                    status = status or Status.STOPPED
                if n_iter >= max_iter:
                    status = status or Status.OUT_OF_ITERATIONS
        if status != Status.CONVERGED:
            point = objective.evaluate(point.coefficients)
            certificate = _certify(point, working, gap)
        self._trail = [*self._trail[-1:], (_strength(penalty), point.coefficients)]
        return Solution(point, status, n_iter, certificate, None, self)

    def _whole_point(self, working: WorkingSet, objective: Objective, for_proof: bool) -> Point:
        """A proof allows for the rounding of a pass, and for no other sums."""
        w, rows = _spread(working, objective), working.rows
        if for_proof or (gradient := self._columns.whole_gradient(rows.residuals)) is None:
            return objective.evaluate(w)
        objective.meter.rows += objective.source.n_rows
        weight = float(objective.source.class_totals.sum())
        gradient[0] *= objective.fit_intercept
        sums = Sums(weight, float(rows.losses.sum()) / weight, gradient[:, None] / weight)
        return objective.point(w, sums, Detail.GRADIENT)

    def _guess(self, point: Point, places: np.ndarray) -> np.ndarray:
        """On a path of small steps, go on in the direction of the last, as far as any kink."""
        start, penalty = point.coefficients.flat[places], point.objective.penalty
        if len(self._trail) < 2 or self._trail[1][1] is not point.coefficients:
            return start
        (earlier, before), (latest, _) = self._trail
        ahead, behind = latest - _strength(penalty), earlier - latest
        if not 0 < ahead < min(CLOSE, 2 * behind):
            return start
        w, penalty = start[:, None], penalty.select(places // point.objective.shape[1])
        step = ahead / behind * (w - before.flat[places][:, None]) * penalty.face(w)
        return np.clip(w + step, *penalty.piece(w, step)).ravel()


def _strength(penalty: Penalty) -> float:
    total = float(penalty.l1.sum() + penalty.l2.sum())
    return math.log(total) if total else -math.inf


def _choose(point: Point, scale: float) -> tuple[np.ndarray, float, bool]:
    """A working set, the penalty's next scale, and whether more coefficients wanted to enter."""
    objective, w, penalty = point.objective, point.coefficients, point.objective.penalty
    used = penalty.face(w) | (w != 0)
    used[0] = True
    excess = penalty.excess(w, point.gradient)
    near = np.flatnonzero((excess > -NEARLY * penalty.l1) & ~used)
    used[0] = objective.fit_intercept
    places = np.flatnonzero(used)
    excess, room = excess.flat[near], max(FIRST_SIZE, len(places))
    crowded = np.count_nonzero(excess > 0) > room
    if len(near) > room:
        best = np.argpartition(-excess, room)[:room]
        near, excess = near[best], excess[best]
    if scale > 1:  # start where just these would enter
        entering = np.min(1 + excess / penalty.l1[near // w.shape[1], 0]) if crowded else 1.0
        scale = max(1.0, min(entering, CONTINUATION * scale)) if entering < math.inf else 1.0
    places = np.append(places, near)
    # Neighbouring columns often correlate, and taking them in turn would be slow. One class at a
    # time keeps its rows in cache.
    return (
        places[np.argsort(places % w.shape[1] + golden_sequence(len(places)))],
        scale,
        bool(crowded),
    )


def _improve(
    working: WorkingSet, objective: Objective, gap: float, spent: float, once: bool
) -> float:
    """Step until the set is solved or a pass is due.

    Return the cost `spent` on complete sets, or infinity if Newton's method should go on.
    """
    pass_cost, goal = planning.pass_cost(objective), max(0.6 * gap, FINEST / 100)
    due = spent + PASSES_IN_A_ROUND * pass_cost
    while spent < due:
        if not working.step(goal / 3 / working.forecast if working.forecast else 1.0):
            return math.inf
        if once or not working.forecast > goal:
            break
        n_steps_left = math.log(goal / working.forecast) / math.log(FINE)
        to_come = working.step_cost * n_steps_left * (SLOWNESS if working.is_slow else 1)
        spent += working.step_cost
        if max(to_come, spent) > 3 * working.factoring_cost() + 8 * pass_cost:  # ski rental
            return math.inf
    return spent


def _spread(working: WorkingSet, objective: Objective) -> np.ndarray:
    """All coefficients, with softmax rows shifted to where their penalty is least."""
    w = np.zeros(objective.shape)
    w.flat[working.places] = working.coefficients
    if objective.link.shift_invariant:
        rows = np.flatnonzero(2 * np.count_nonzero(w, axis=1) >= w.shape[1])
        w[rows] = objective.penalty.select(rows).shifted(w[rows])
    return w


def _certify(point: Point, working: WorkingSet, gap: float) -> Certificate:
    return certify_without_model(point, allowed_excess(point, gap), working.curvature)


def _is_unprovable(point: Point, places: np.ndarray) -> bool:
    """Whether the set is complete, and only a Hessian can account for some of its gradient."""
    if not point.objective.penalty.has_free_slopes:
        return False
    violation = point.violation()
    violation.flat[places] = 0
    return not violation.any()
