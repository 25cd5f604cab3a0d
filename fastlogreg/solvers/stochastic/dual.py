"""A start for sparse rows whose coefficients outweigh them, such as text in many classes.

There a Newton-type step spends its time on coefficient-sized arrays. Dual coordinate ascent
(Shalev-Shwartz and Zhang, 2013) touches only those of each row's own entries.
"""

import math

import numpy as np

from ...objective.function import Objective
from ...sources.block import Block
from ...sources.epochs import DualAscent, typical_squared_length
from .. import planning

MOST_LEVERAGE = 20  # C times a row's squared length, past which epochs gain too little
INTERCEPT_SHARE = 0.2  # the intercept moves like a column with this share of a row's square


def start(objective: Objective, gap: float) -> np.ndarray | None:
    """Coefficients that may well be within `gap`, unverified. None where this would not pay."""
    block, penalty = objective.source, objective.penalty
    ridge = float(penalty.l2[1, 0])
    if (
        not isinstance(block, Block)
        or not block.is_compiled
        or block.n_rows < block.matrix.n_rows  # epochs would not follow a fold's runs
        or planning.pass_cost(objective) < 2 * block.pass_cost
        or not penalty.is_smooth
        or objective.fit_intercept != objective.free_intercept
        or not np.all(penalty.l2[1:] == ridge)
    ):
        return None
    strength, length = ridge * float(block.class_totals.sum()), typical_squared_length(block)
    if not 0 < length < MOST_LEVERAGE * strength:
        return None
    intercept_rate = INTERCEPT_SHARE * length / strength * objective.fit_intercept
    ascent = DualAscent(block, objective.null_model(), 1 / strength, intercept_rate)
    before = math.inf
    while True:
        loss, remaining = ascent.epoch()
        objective.meter.rows += block.n_rows
        # The gradient's bound on the gap, which must confirm it, is some tens of times looser.
        if not gap * loss / 50 < remaining < 0.7 * before:
            return objective.centred(ascent.coefficients())
        before = remaining
