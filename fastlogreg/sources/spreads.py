"""The columns' standard deviations, from one pass."""

import copy

import numpy as np

from . import rows
from .block import Block
from .matrices import FLOAT64
from .source import Detail, Request, Source

CONSTANT = 1e-12  # of a column's mean square: a variance that rounding alone could make


@np.errstate(all="ignore")  # the fit's first pass reports a bad value
def standard_deviations(source: Source) -> np.ndarray:
    """Under the sample weights alone. As in `StandardScaler`, a constant column gets 1."""
    zeros = np.zeros((1 + source.n_columns, source.n_scores))
    request = Request(zeros, source.centre(), FLOAT64, Detail.MEANS)
    sums = rows.altered(source, _plain).sums(request)  # at zero, all rows have one curvature
    assert sums.diagonal is not None and sums.means is not None
    squares, means = (moment[1:, 0] / sums.diagonal[0, 0] for moment in (sums.diagonal, sums.means))
    variances = squares - means**2
    return np.sqrt(np.where(variances > CONSTANT * squares, variances, 1))


def _plain(block: Block) -> Block:
    plain, targets = copy.copy(block), block.targets
    plain.targets = targets._replace(
        class_weights=targets.class_weights[:0], offsets=targets.offsets[:0, :0]
    )
    return plain
