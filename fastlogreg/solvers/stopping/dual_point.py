"""A dual point, and the bound that it gives."""

import math
import operator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...objective.function import Objective, Point
from ...sources import rows
from ...sources.block import Block
from ...sources.device_block import DeviceBlock
from ...sources.matrices import NO_INDICES
from ...sources.source import Detail
from .. import planning
from ..linear import TINY, Factor
from ..models import ridge_at
from .rounding import Rounding

MOST_FALL = 0.5  # of any probability. q stays feasible up to 1, and the rest is left for rounding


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
        return float(self.excess / (value - self.excess)) if self.excess < value else math.inf


UNPROVED = Certificate(math.inf)


class Dual(NamedTuple):
    """A dual point q, known by its effects."""

    point: Point
    coefficients: np.ndarray  # the point's, after the steps that made q
    gradient: np.ndarray  # of the loss at q, and of the ridge at `coefficients`
    distance: float = 0.0
    fall: float = 0.0  # the largest share by which q is below p

    @classmethod
    def at(cls, point: Point) -> Dual:
        return cls(point, point.coefficients, point.gradient)

    def corrected(
        self,
        step: np.ndarray,
        on: Objective,
        at: np.ndarray,
        drift: float = 1,
        disjoint: bool = False,
    ) -> Dual:
        """Add a step's effect on the rows of `on`, under the curvature at coefficients `at`.

        The probabilities there must be at most `drift` times the point's. If no earlier step has
        acted on these rows they are `disjoint`, and the distances are at right angles.
        """
        sums = on.means(at, Detail.GRADIENT, step)
        assert sums.falls is not None
        factor = drift * magnification(on, sums.weight)
        distance, fall = (
            math.sqrt(factor * abs(np.vdot(step, sums.gradient))),
            factor * sums.falls[0],
        )
        near = on.penalty.stepped(self.coefficients, step)
        return Dual(
            self.point,
            near,
            self.gradient + sums.gradient + on.penalty.l2 * (near - self.coefficients),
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
            left[0, abs(self.gradient[0]) <= rounding.gradient[0]] = 0
            if absent.any():
                left[np.ix_(objective.penalty.unpenalised, absent)] = 0
            rest += 2 * abs(point.gradient[0, absent]).sum()  # all that such a class can gain
        rest += objective.penalty.conjugate_gap(
            point.coefficients, self.coefficients, self.gradient, left, point.value
        )
        # KL(q || p) is at most (1 + fall) / 2 times the chi-squared divergence.
        distance = self.distance + further + rounding.margins
        excess = (1.01 + self.fall) / 2 * distance**2 + rest + further * math.sqrt(2 * rest)
        return Certificate(excess, distance) if excess >= 0 else UNPROVED


def magnification(sample: Objective, weight: float) -> float:
    """How much more a row counts in a sample of this weight than it does among all rows."""
    return sample.source.inflation * sample.source.class_totals.sum() / (weight + TINY)


def with_intercepts(dual: Dual, stiff: np.ndarray = NO_INDICES) -> Dual:
    """Remove the gradient of free intercepts, which no penalty can pay for.

    So too for the `stiff` rows of the coefficients, where the ridge would ask too much.
    """
    point, objective = dual.point, dual.point.objective
    chosen = np.append(0, stiff) if objective.free_intercept else stiff
    if not len(chosen):
        return dual
    link, n_scores = objective.link, objective.shape[1]
    size = min(objective.source.n_rows // 8, max((1 << 18) // n_scores, 20 * n_scores))
    sample = objective.on(objective.source.sample(max(size, planning.LEAST_SAMPLE)))

    def grams(block: Block) -> np.ndarray:
        if (
            not len(stiff)
            and isinstance(block, DeviceBlock)
            and block.computes_in(objective.precision)
        ):
            return block.intercept_pairs(point.coefficients, objective.centre, objective.precision)
        p = link.probabilities(rows.margins(block, point.coefficients, objective.centre))
        X = np.ones((block.n_rows, len(chosen)))
        for part, piece in rows.pieces(block, objective.centre, 1) if len(stiff) else ():
            X[part] = sparse.csr_array(piece[:, chosen]).toarray()
        return np.append(link.grams(p, weights := rows.weights(block), X), weights.sum())

    sums = sample.source.reduce(grams, operator.add)
    hessian = link.hessian(sums[:-1].reshape(-1, len(chosen), len(chosen)) / sums[-1])
    if not np.isfinite(hessian).all():
        return dual
    step = np.zeros(objective.shape)
    step[chosen] = hessian.diagonal().reshape(-1, n_scores)
    factor = Factor(hessian, ridge_at(point, step)[chosen].ravel(), 1e-14)
    step[chosen] = -factor.solve(dual.gradient[chosen].ravel()).reshape(-1, n_scores)
    return dual.corrected(objective.penalty.balance(step), sample, point.coefficients)
