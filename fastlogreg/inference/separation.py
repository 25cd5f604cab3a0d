"""Prove that an unpenalised fit has a finite optimum, or find a direction which shows it has none.

Data is *separated* if some direction lowers no contest's lead (see `rows`) and raises at least one.
By Stiemke's lemma the alternative is a set of positive weights under which the contests cancel.
A Newton step that moves no lead by as much as 1 supplies them, so healthy fits are cleared at once.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..notices import warn
from ..objective.function import Objective, Point
from ..read.problem import Problem
from ..solvers import exact, planning
from ..solvers.line_search import line_search
from ..solvers.newton import Solution, Status
from ..sources import rows
from ..sources.block import Block
from ..sources.matrices import FLOAT32, FLOAT64
from ..sources.source import Detail, Request, Source
from .information import COLLINEAR, Information, against_first, free_coefficients, hessian_of

MAX_FACTORED = 2000  # coefficients; beyond them a Hessian would cost far more than the fit
MAX_STEPS = 25
MOVING = 0.02  # a Newton step raises a lead by more only if that lead has not settled
FAR = 15.0  # a lead whose curvature may be lost in rounding
GONE = 50.0  # one that has no pull left on the other rows


class SeparationWarning(ConvergenceWarning):
    """Some columns predict a class without error, so an unpenalised fit has no finite optimum."""


class Separation(NamedTuple):
    direction: np.ndarray  # centred, and against the first class
    centre: np.ndarray
    noise: float  # what rounding may add to a lead along the direction
    importance: np.ndarray  # of each column to the direction
    complete: bool  # whether it wins every contest

    def won(self, block: Block) -> np.ndarray:
        return rows.leads(block, block.margins(self.direction, self.centre)) > self.noise

    def limit(self, source: Source) -> Source:
        """The rows as they count infinitely far along the direction."""
        return rows.Altered(source, lambda block: rows.without(block, self.won(block)))


def listed(names: list[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def warn_if_separated(problem: Problem, objective: Objective, solution: Solution) -> bool:
    cut_short = solution.status == Status.OUT_OF_ITERATIONS and solution.n_iter < MAX_STEPS
    if cut_short or solution.status == Status.STOPPED:
        return False
    columns = separating_columns(objective, solution.point)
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


def separating_columns(objective: Objective, point: Point) -> np.ndarray | None:
    """The unpenalised columns that separate the classes, chief first, given a fit's last point."""
    if not objective.penalty.has_free_slopes:
        return None
    unpenalised = objective.penalty.unpenalised
    columns = np.flatnonzero(unpenalised[1:])
    if not unpenalised.all():
        # Any direction that the penalty resists is finite, so the other columns play no part.
        kept = np.append(0, columns + 1)
        part = objective.select(kept)
        part.fit_intercept, part.rows_read = objective.free_intercept, [0]
        sample = part.source.sample(int(2000 * len(kept) / planning.balance(part.source)))
        if sample is not part.source:
            trial = part.on(sample)
            if _overlaps(trial, exact.solve(trial, None, 1e-6, 30).point, sample, part.source):
                return None
        objective, point = part, exact.solve(part, None, 1e-6, 100).point
    found = find_separation(objective, point)
    if found is None:
        return None
    # Where every row is won, any column can take a small part without harm.
    least = 0.2 * found.importance.max() if found.complete else 0
    order = np.argsort(-found.importance, kind="stable")
    return columns[order[found.importance[order] > least]]


def find_separation(
    objective: Objective, point: Point, max_factored: int = MAX_FACTORED
) -> Separation | None:
    """For an objective without a penalty, from a point near its least value."""
    objective = objective.on(objective.source)  # a copy, whose precision may change
    objective.rows_read = [0]
    coefficients = against_first(point.coefficients)
    if coefficients.size > max_factored:
        return _by_single_columns(objective) or _by_own_margins(objective, coefficients)
    for sample in _samples(objective, point):
        if _overlaps(objective, point, sample, objective.source):
            return None
    objective.use_float64()
    return _by_own_margins(objective, coefficients) or _search(objective, point)


def _samples(objective: Objective, point: Point) -> Iterator[Source]:
    source = objective.source
    if point.detail < Detail.HESSIAN:
        size = objective.shape[0] * objective.shape[1] ** 0.5 / planning.balance(source)
        n_rows = int(max(2000, 8 * size, min(source.n_rows / 30, 1000 * size)))
        while (sample := source.sample(n_rows)) is not source:
            yield sample
            if 2 * sample.n_rows < n_rows:  # no larger one is at hand
                break
            n_rows *= 8
    yield source


def _overlaps(objective: Objective, point: Point, sample: Source, everything: Source) -> bool:
    """Whether changing only the sample's weights can cancel the contests: its own, or the point's.

    That clears all rows, provided that they span no direction which the sample does not.
    """
    own, free, centre = point, free_coefficients(objective), objective.centre
    if point.detail < Detail.HESSIAN or sample is not objective.source:
        own = objective.on(sample).evaluate(point.coefficients, Detail.HESSIAN)
    if not np.isfinite(own.value):
        return False
    tolerance = 1e-4 if objective.precision == FLOAT32 else 1e-9
    information = Information(hessian_of(own.sums), free, tolerance)
    if information.n_flat and objective.use_float64():
        return _overlaps(objective, point._replace(detail=Detail.GRADIENT), sample, everything)

    def largest(source: Source, direction: np.ndarray) -> float:
        return source.reduce(lambda block: abs(block.margins(direction, centre)).max(), max)

    gradients = own.gradient, point.gradient * (point.sums.weight / own.sums.weight)
    steps = [(np.vdot(g, step := information.solve(g)), step) for g in gradients]
    step = min(steps, key=operator.itemgetter(0))[1]
    if not largest(sample, step) < (0.9 if objective.shape[1] == 1 else 0.45):
        return False
    if not information.n_flat:
        return True
    # Collinear columns are harmless. One mixture of the flat directions tests them all.
    flat = information.flat_directions() @ np.random.default_rng(0).uniform(
        1, 2, information.n_flat
    )
    noise = 1e-9 * float(abs(flat) @ information.spread)
    flat[information.spread == 0] *= 1e50  # any value at all in an empty column must show
    return bool(largest(everything, flat.reshape(free.shape)) <= noise)


def _certified(
    objective: Objective, direction: np.ndarray, noise: float, spread: np.ndarray
) -> Separation | None:
    """Check a direction on every row."""
    centre, present = objective.centre, objective.source.class_totals > 0

    def tally(block: Block) -> np.ndarray:
        leads = rows.leads(block, block.margins(direction, centre))
        kinds = leads > noise, abs(leads) <= noise, ~(leads >= -noise)
        counted = rows.weighty(block, present)
        return np.array([np.count_nonzero(kind & counted) for kind in kinds])

    won, tied, lost = objective.source.reduce(tally, operator.add)
    if lost or not won:
        return None
    importance = (abs(direction) * spread.reshape(direction.shape))[1:].max(axis=1)
    return Separation(direction, centre, noise, importance, not tied)


def _spread(objective: Objective) -> np.ndarray:
    diagonal = objective.evaluate(np.zeros(objective.shape), Detail.DIAGONAL).sums.diagonal
    assert diagonal is not None
    return np.sqrt(diagonal)


def _by_own_margins(objective: Objective, coefficients: np.ndarray) -> Separation | None:
    """Complete separation: the fit itself gets every row right."""
    found = _certified(objective, coefficients, 1e-9, np.ones(objective.shape))
    if found is None or not found.complete:
        return None
    return found._replace(importance=(abs(coefficients) * _spread(objective))[1:].max(axis=1))


def _by_single_columns(objective: Objective) -> Separation | None:
    """Columns with one sign in a class and the other sign, or zero, in all other classes."""
    present = objective.source.class_totals > 0

    def count_signs(block: Block) -> np.ndarray:
        members = block.targets.labels[block.rows, None] == np.flatnonzero(present)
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
    uncentred = objective.on(objective.source)
    uncentred.centre = np.zeros_like(objective.centre)
    return _certified(uncentred, direction, 0.0, np.ones(objective.shape))


class Suspects(NamedTuple):
    """The contests that may be separated: far ahead or still gaining, unless shown otherwise."""

    coefficients: np.ndarray
    step: np.ndarray
    centre: np.ndarray
    present: np.ndarray
    failed: tuple[tuple[np.ndarray, float], ...] = ()  # directions that lose some, with noise

    def _measure(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        margins = block.margins(self.coefficients, self.centre) + rows.offsets(block)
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
        suspected = (leads > FAR) | (gains > MOVING)
        for direction, noise in self.failed:
            suspected &= rows.leads(block, block.margins(direction, self.centre)) >= -noise
        return rows.without(block, suspected | ~rows.weighty(block, self.present), plain=True)


def _search(objective: Objective, point: Point) -> Separation | None:
    """Take Newton steps until each contest has settled or is won by a direction that loses none."""
    source, free, best = objective.source, free_coefficients(objective), None
    present = source.class_totals > 0
    gram = None
    point = objective.evaluate(point.coefficients, Detail.HESSIAN)
    for _ in range(MAX_STEPS if np.isfinite(point.value) else 0):
        step = -Information(hessian_of(point.sums), free, 1e-14).solve(point.gradient)
        suspects = Suspects(against_first(point.coefficients), step, objective.centre, present)
        n_suspects, n_moving = _count(source, suspects, best)
        if n_suspects:
            gram = design_gram(objective) if gram is None else gram
            best = _direction_among(objective, suspects, gram, best)
            n_moving = n_moving if best is None else _count(source, suspects, best)[1]
        trial = line_search(objective, point, step, Detail.HESSIAN)[0] if n_moving else None
        if trial is None:
            break
        point = trial
    return best


def _count(source: Source, suspects: Suspects, known: Separation | None) -> np.ndarray:
    return source.reduce(lambda block: suspects.tally(block, known), operator.add)


def design_gram(objective: Objective) -> np.ndarray:
    """`_gram` of all contests that count, which is flat where columns are collinear."""
    present = objective.source.class_totals > 0

    def plain(block: Block) -> Block:
        return rows.without(block, ~rows.weighty(block, present), plain=True)

    return _gram(objective, rows.Altered(objective.source, plain))


def _gram(objective: Objective, source: Source) -> np.ndarray:
    """A matrix that is flat along just the directions that change none of the source's leads."""
    request = Request(np.zeros(objective.shape), objective.centre, FLOAT64, Detail.HESSIAN)
    sums = source.sums(request)
    return hessian_of(sums) / sums.weight


def _direction_among(
    objective: Objective, suspects: Suspects, gram: np.ndarray, known: Separation | None
) -> Separation | None:
    """Look among the directions that leave all unsuspected contests as they are."""
    spread = np.sqrt(gram.diagonal())
    for _ in range(4):
        rest = _gram(objective, rows.Altered(objective.source, suspects.removed))
        information = Information(rest, free_coefficients(objective))
        if not information.n_flat:
            break
        basis = information.flat_directions()
        for target in suspects.coefficients, suspects.step:
            direction = _nearest(basis, gram, target)
            if not direction.any():
                return known
            noise = 1e-8 * float(abs(direction).ravel() @ information.spread)
            if found := _certified(objective, direction, noise, spread):
                if known is None:
                    return found
                both = known.direction + direction
                return _certified(objective, both, known.noise + noise, spread) or found
        suspects = suspects._replace(failed=(*suspects.failed, (direction, noise)))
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
