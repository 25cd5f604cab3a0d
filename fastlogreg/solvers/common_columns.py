"""A Hessian of the commonest columns and a diagonal for the rest, for rows beyond memory.

Such rows have no epochs, and each pass is a read. Common and dense columns correlate most, so they
are what holds a diagonal back, and the sample at hand shows their Hessian without a read.
"""

import numpy as np

from ..costs import CUBE_COST, ENTRY_COST
from ..kernels.runtime.parallel import read_only
from ..objective.function import Point
from ..sources import rows
from ..sources.block import Block
from ..sources.source import Detail
from . import planning
from .linear import TINY
from .models import Diagonal, Hessian

LEAST_STIFFNESS = 4.0  # times a column's ridge: with less curvature it has little to correlate
ROWS_PER_COLUMN = 5  # of the sample


class CommonColumns(Diagonal):
    """For two classes. With more, a Hessian that they share saves no passes."""

    renewals = 3, 8

    def __init__(self, origin: Point, kept: np.ndarray) -> None:
        """`kept` are the rows of the coefficients that get the Hessian, row 0 first."""
        super().__init__(origin)
        objective, rest = origin.objective, origin.coefficients.copy()
        self._kept, rest[kept] = kept, 0
        sample = objective.source.at_hand
        assert isinstance(sample, Block)
        part = objective.on(sample).select(kept)
        offsets = read_only(rows.margins(sample, rest, objective.centre))
        assert isinstance(part.source, Block)
        part.source.targets = sample.targets._replace(offsets=offsets)
        point = part.evaluate(origin.coefficients[kept], Detail.HESSIAN)
        assert point.sums.diagonal is not None
        # A column that the sample has nearly missed would be sent far away.
        lacking = np.maximum(self.diagonal[kept] / 2 - point.sums.diagonal, 0)
        self._head = Hessian(point.under(part.penalty.with_ridge(part.penalty.l2 + lacking)))
        factors = self._centred.factors.copy()
        factors[kept] = 0
        self._rest = self._centred._replace(factors=factors)

    def solve(self, right: np.ndarray, face: np.ndarray | None = None) -> np.ndarray:
        solution = self._rest.solve(right)
        solution[self._kept] += self._head.solve(right[self._kept])
        return solution

    def size(self, right: np.ndarray) -> float:
        return float(np.vdot(right, self.solve(right)))


def diagonal_at(origin: Point) -> Diagonal:
    """With a Hessian of the columns whose curvature most outweighs their ridge, where that pays."""
    objective, sample = origin.objective, origin.objective.source.at_hand
    if sample is None or objective.shape[1] > 1 or not objective.penalty.is_smooth:
        return Diagonal(origin)
    assert origin.sums.diagonal is not None
    stiffness = origin.sums.diagonal[1:, 0] / (objective.penalty.l2[1:, 0] + TINY)
    most = min(planning.MAX_FACTORED, sample.n_rows // ROWS_PER_COLUMN)
    count = min(int(np.count_nonzero(stiffness > LEAST_STIFFNESS)), most)
    budget = planning.AFFORDABLE / 3 * planning.pass_cost(objective)  # it is made three times
    while ENTRY_COST * count**2 + CUBE_COST * count**3 > budget:
        count = count * 3 // 4
    if count < 2:
        return Diagonal(origin)
    commonest = np.sort(np.argsort(-stiffness, kind="stable")[:count])
    return CommonColumns(origin, np.append(0, 1 + commonest))
