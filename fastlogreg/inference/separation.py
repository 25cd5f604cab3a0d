"""Prove that an unpenalised fit has a finite optimum, or find a direction which shows it has none.

Data is *separated* if some direction lowers no comparison's lead (see `rows`) and raises at least
one. By Stiemke's lemma the alternative is a set of positive weights under which the comparisons
cancel. The dual point that proves a fit's gap supplies them, so healthy fits are cleared for free.
"""

import operator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..notices import warn
from ..objective.function import Meter, Objective, Point
from ..objective.penalty import Penalty
from ..read.problem import Problem
from ..solvers import exact, newton
from ..solvers.linear import TINY
from ..solvers.models import Hessian, Model, Proposal
from ..solvers.newton import Solution, Status
from ..solvers.stopping import UNPROVED, Certificate, Estimated, Verdict
from ..sources import rows
from ..sources.block import Block
from ..sources.matrices import FLOAT64
from ..sources.source import Detail, Request, Source
from .information import COLLINEAR, Information, against_first, free_coefficients, hessian_of

MAX_SEARCHED = 2000  # coefficients; beyond them a Hessian would cost far more than the fit
MAX_STEPS = 25
MOVING = 0.02  # a Newton step raises a lead by more only if that lead has not settled
FAR = 15.0  # a lead whose curvature may be lost in rounding
GONE = 50.0  # one that has no pull left on the other rows


class SeparationWarning(ConvergenceWarning):
    """Some columns predict a class without error, so an unpenalised fit has no finite optimum."""


class Separation(NamedTuple):
    direction: np.ndarray  # centred, and against the first class
    centre: np.ndarray
    importance: np.ndarray  # of each column to the direction
    complete: bool  # whether it wins every comparison

    def won(self, block: Block) -> np.ndarray:
        return rows.outcomes(block, self.direction, self.centre) > 0

    def limit(self, source: Source) -> Source:
        """The rows as they count infinitely far along the direction."""
        return rows.altered(source, lambda block: rows.without(block, self.won(block)))


def listed(names: list[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def warn_if_separated(problem: Problem, solution: Solution) -> bool:
    objective = solution.point.objective
    cut_short = solution.status == Status.OUT_OF_ITERATIONS and solution.n_iter < MAX_STEPS
    if cut_short or solution.status == Status.STOPPED:
        return False
    columns = separating_columns(solution)
    if columns is None:
        return False
    names = listed([repr(str(name)) for name in problem.column_names()[columns]])
    cure = "Penalise or drop these columns"
    if objective.penalty.unpenalised.all():
        firth = ", use firth=True" if objective.shape[1] == 1 else ""
        cure = f"Set a finite C{firth}, or drop or merge these columns"
    warn(
        f"Separation: the classes of some rows are predicted perfectly by {names}. Without a "
        f"penalty the best coefficients are infinite, and those returned are arbitrary. {cure}.",
        SeparationWarning,
    )
    return True


def is_separated(point: Point) -> bool:
    """For a solver that cannot prove its gap, and would otherwise try much harder."""
    return separating_columns(Solution(point, Status.STALLED, 0)) is not None


def separating_columns(solution: Solution) -> np.ndarray | None:
    """The unpenalised columns that separate the classes, chief first."""
    objective = replace(solution.point.objective, meter=Meter(), is_separated=None)
    if solution.certificate.has_optimum or not objective.penalty.has_free_slopes:
        return None
    penalty, w = objective.penalty, solution.point.coefficients
    can_fall, can_rise = (np.isinf(bound[:, 0]) for bound in penalty.bounds)
    # Any direction that the penalty or a bound resists is finite, so those columns play no part.
    # A softmax row can shift away from a single bound.
    open_ended = penalty.unpenalised & (can_fall | can_rise)
    if binary := w.shape[1] == 1:
        open_ended &= penalty.face(w)[:, 0]
    while True:
        columns = np.flatnonzero(open_ended[1:])
        if not len(columns):
            return None
        point = solution.point._replace(objective=objective)
        if not (open_ended.all() and penalty.is_smooth):
            part = objective.select(np.append(0, columns + 1))
            part = part.with_penalty(Penalty(*np.zeros((2, 1 + len(columns), 1))))
            solution = exact.solve(
                replace(part, fit_intercept=objective.free_intercept), None, 1e-6, 100
            )
            point = solution.point
        if (found := find_separation(point, solution.certificate)) is None:
            return None
        direction = found.direction[1:, 0] * binary
        stopped = (direction > 0) & ~can_rise[1 + columns] | (direction < 0) & ~can_fall[
            1 + columns
        ]
        if not stopped.any():
            break
        open_ended[1 + columns[stopped]] = False
    # Where every row is won, any column can take a small part without harm.
    least = 0.2 * found.importance.max() if found.complete else 0
    order = np.argsort(-found.importance, kind="stable")
    return columns[order[found.importance[order] > least]]


def find_separation(
    point: Point, certificate: Certificate, max_searched: int = MAX_SEARCHED
) -> Separation | None:
    """For an objective without a penalty, from a point near its least value."""
    if certificate.has_optimum:
        return None
    objective, coefficients = point.objective.with_precision(), against_first(point.coefficients)
    if coefficients.size > max_searched:
        return _by_single_columns(objective) or _by_own_margins(objective, coefficients)
    if found := _by_own_margins(objective, coefficients):
        return found
    point, search = objective.evaluate(point.coefficients, Detail.HESSIAN), _Search()
    if np.isfinite(point.value):
        newton.minimise(point, Hessian(point), search, MAX_STEPS)
    return search.best


def _certified(
    objective: Objective, direction: np.ndarray, spread: np.ndarray
) -> Separation | None:
    """Check a direction on every row."""
    centre, present = objective.centre, objective.source.class_totals > 0

    def tally(block: Block) -> np.ndarray:
        outcomes = rows.outcomes(block, direction, centre)
        kinds = outcomes > 0, outcomes == 0, ~(outcomes >= 0)
        counted = rows.weighty(block, present)
        return np.array([np.count_nonzero(kind & counted) for kind in kinds])

    won, tied, lost = objective.source.reduce(tally, operator.add)
    if lost or not won:
        return None
    importance = (abs(direction) * spread.reshape(direction.shape))[1:].max(axis=1)
    return Separation(direction, centre, importance, not tied)


def _spread(objective: Objective) -> np.ndarray:
    diagonal = objective.evaluate(np.zeros(objective.shape), Detail.DIAGONAL).sums.diagonal
    assert diagonal is not None
    return np.sqrt(diagonal)


def _by_own_margins(objective: Objective, coefficients: np.ndarray) -> Separation | None:
    """Complete separation: the fit itself gets every row right."""
    found = _certified(objective, coefficients, np.ones(objective.shape))
    if found is None or not found.complete:
        return None
    return found._replace(importance=(abs(coefficients) * _spread(objective))[1:].max(axis=1))


def _by_single_columns(objective: Objective) -> Separation | None:
    """Columns with one sign in a class and the other sign, or zero, in all other classes."""
    present = objective.source.class_totals > 0

    def count_signs(block: Block) -> np.ndarray:
        members = block.targets.shares(block.rows, len(present))[:, present] > 0
        members &= rows.sample_weights(block)[:, None] > 0
        counts = np.zeros((2, 1 + block.n_columns, present.sum()))
        for part, X in rows.pieces(block, np.zeros(block.n_columns), len(present)):
            classes = members[part].astype(FLOAT64)
            counts[0] += (X > 0).T @ classes
            counts[1] += (X < 0).T @ classes
        return counts

    for source in objective.source.sample(2000), objective.source:
        inside = source.reduce(count_signs, operator.add)
        outside = inside.sum(axis=2, keepdims=True) - inside
        rising, falling = (inside[::-1] == 0) & (outside == 0)
        if not (rising | falling).any():
            return None
    signs = np.zeros((objective.shape[0], len(present)))
    signs[1:, present] = (rising.astype(FLOAT64) - falling)[1:]
    direction = against_first(signs)[:, -objective.shape[1] :]
    if not direction.any():
        return None
    uncentred = replace(objective, centre=np.zeros_like(objective.centre))
    return _certified(uncentred, direction, np.ones(objective.shape))


class Suspects(NamedTuple):
    """The comparisons that may be separated: far ahead or still gaining, unless shown otherwise."""

    coefficients: np.ndarray
    step: np.ndarray
    centre: np.ndarray
    present: np.ndarray
    failed: tuple[np.ndarray, ...] = ()  # directions that lose some

    def _measure(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        margins = rows.margins(block, self.coefficients, self.centre)
        return rows.leads(block, margins), rows.leads(block, block.margins(self.step, self.centre))

    def tally(self, block: Block, known: Separation | None) -> np.ndarray:
        """Of those that `known` does not win: how many there are, and how many still move."""
        leads, gains = self._measure(block)
        counted = rows.weighty(block, self.present)
        if known is not None:
            counted = counted & ~known.won(block)
        moving = (abs(gains) > MOVING) & (leads < GONE) & counted
        return np.array([np.count_nonzero(moving | (leads > FAR) & counted), moving.sum()])

    def removed(self, block: Block) -> Block:
        leads, gains = self._measure(block)
        suspected = ((leads > FAR) | (gains > MOVING)) & ~rows.contested(block)
        for direction in self.failed:
            suspected &= rows.outcomes(block, direction, self.centre) >= 0
        return rows.without(block, suspected | ~rows.weighty(block, self.present), plain=True)


class _Search(Estimated):
    """Stops once each comparison has settled or is won by a direction that loses none."""

    def __init__(self) -> None:
        super().__init__(TINY)
        self.best: Separation | None = None
        self._gram: np.ndarray | None = None

    def judge(
        self, point: Point, model: Model, proposal: Proposal, last: bool
    ) -> tuple[Verdict, Certificate]:
        objective, source = point.objective, point.objective.source
        information = Information(hessian_of(point.sums), free_coefficients(objective), 1e-14)
        step, present = -information.solve(point.gradient), source.class_totals > 0
        suspects = Suspects(against_first(point.coefficients), step, objective.centre, present)
        n_suspects, n_moving = _count(source, suspects, self.best)
        if n_suspects:
            self._gram = design_gram(objective) if self._gram is None else self._gram
            self.best = _direction_among(objective, suspects, self._gram, self.best)
            n_moving = n_moving if self.best is None else _count(source, suspects, self.best)[1]
        return Verdict.STEP if n_moving and not last else Verdict.DONE, UNPROVED


def _count(source: Source, suspects: Suspects, known: Separation | None) -> np.ndarray:
    return source.reduce(lambda block: suspects.tally(block, known), operator.add)


def design_gram(objective: Objective) -> np.ndarray:
    """`_gram` of all comparisons that count, which is flat where columns are collinear."""
    present = objective.source.class_totals > 0

    def plain(block: Block) -> Block:
        return rows.without(block, ~rows.weighty(block, present), plain=True)

    return _gram(objective, rows.altered(objective.source, plain))


def _gram(objective: Objective, source: Source) -> np.ndarray:
    """A matrix that is flat along just the directions that change none of the source's leads."""
    request = Request(np.zeros(objective.shape), objective.centre, FLOAT64, Detail.HESSIAN)
    sums = source.sums(request)
    return hessian_of(sums) / sums.weight


def _direction_among(
    objective: Objective, suspects: Suspects, gram: np.ndarray, known: Separation | None
) -> Separation | None:
    """Look among the directions that leave all unsuspected comparisons as they are."""
    spread = np.sqrt(gram.diagonal())
    for _ in range(4):
        rest = _gram(objective, rows.altered(objective.source, suspects.removed))
        information = Information(rest, free_coefficients(objective))
        if not information.n_flat:
            break
        basis = information.flat_directions()
        for target in suspects.coefficients, suspects.step:
            direction = _nearest(basis, gram, target)
            if not direction.any():
                return known
            if found := _certified(objective, direction, spread):
                if known is None:
                    return found
                both = known.direction + direction
                return _certified(objective, both, spread) or found
        suspects = suspects._replace(failed=(*suspects.failed, direction))
    return known


def _nearest(basis: np.ndarray, gram: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The combination of the basis whose leads are nearest to the target's."""
    images = gram @ basis
    products = basis.T @ images
    sizes = gram.diagonal() @ basis**2
    # Collinear columns change no lead at all.
    useful = products.diagonal() > 10 * COLLINEAR * sizes
    shares = Information(products, useful).solve(target.ravel() @ images)
    direction = basis @ shares
    direction[abs(direction) < 1e-10 * (abs(basis) @ abs(shares))] = 0
    return direction.reshape(target.shape)
