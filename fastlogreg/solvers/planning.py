"""Which model of curvature to pay for, and on how many rows, by cost and by memory."""

import math
from typing import NamedTuple

from .. import costs
from ..costs import CALL_COST, COEFFICIENT_COST, CUBE_COST, ENTRY_COST, FACTOR_CALL_COST
from ..objective.function import Objective
from ..sources.source import Detail, Source

MAX_FACTORED = 3000  # coefficients: a larger Cholesky factor is too slow to answer Ctrl-C
MAX_ENTRIES = 16_000_000  # of a Hessian
AFFORDABLE = 15  # passes that a first model may cost
DENSE_L1, OTHER_L1 = 50, 8  # times as many passes that L1 would take without a Hessian
LEAST_SAMPLE = 2000  # rows
PROVING_SHARE = 1 / 16  # of the rows


class Plan(NamedTuple):
    detail: Detail
    n_rows: int


def evenness(source: Source) -> float:
    """1 for even classes, and near 0 for rare events, whose rows carry little information."""
    totals = source.class_totals.tolist()
    return max((1 - (math.hypot(*totals) / sum(totals)) ** 2) / (1 - 1 / len(totals)), 1e-9)


def runs_on_device(objective: Objective, detail: Detail) -> bool:
    """Whether steps with such a model keep the coefficients on the device where the rows lie."""
    if objective.source.place is None or not objective.penalty.is_smooth:
        return False
    is_large = COEFFICIENT_COST * math.prod(objective.shape) > costs.DEVICE_STEP_COST
    return detail in (Detail.POOLED, Detail.CLASSES) or (detail == Detail.MEANS and is_large)


def pass_cost(objective: Objective) -> float:
    """With the arithmetic on coefficients that goes with a pass."""
    arithmetic = COEFFICIENT_COST * objective.shape[0] * objective.shape[1]
    if runs_on_device(objective, Detail.MEANS):
        arithmetic = costs.DEVICE_STEP_COST + arithmetic // costs.DEVICE_SPEED
    return objective.source.pass_cost + arithmetic


def _n_factored(objective: Objective, size: int) -> float:
    """L1 factors only what is not zero, and softmax leaves most of a row at zero."""
    return size * (1 if objective.penalty.is_smooth or objective.shape[1] == 1 else 0.6)


def step_cost(objective: Objective) -> float:
    """Of a step with the Hessian in hand. L1 must factor each face that it tries."""
    if objective.penalty.is_smooth:
        return pass_cost(objective)
    size = objective.shape[0] * objective.shape[1]
    return (
        pass_cost(objective) + ENTRY_COST * size**2 + CUBE_COST * _n_factored(objective, size) ** 3
    )


def cost(objective: Objective, plan: Plan) -> float:
    """Of a model, or infinity if it is past the limits."""
    source = objective.source
    share = min(1.0, plan.n_rows / source.n_rows)
    if plan.detail == Detail.MEANS:
        return 2 * pass_cost(objective)
    n_scores = source.n_scores if plan.detail == Detail.HESSIAN else 1
    head = source.n_head if objective.penalty.is_smooth else source.n_columns
    height, width = (1 + head) * n_scores, (1 + source.n_columns) * n_scores
    n_factors = {Detail.POOLED: min(source.n_scores, 3), Detail.CLASSES: source.n_scores}.get(
        plan.detail, 1
    )
    factored = _n_factored(objective, height)
    if factored > MAX_FACTORED or n_factors * height * width > MAX_ENTRIES:
        return math.inf
    speed = costs.DEVICE_SPEED if runs_on_device(objective, plan.detail) else 1
    if plan.detail != Detail.HESSIAN and n_factors * height * width > speed * pass_cost(objective):
        return math.inf  # each use would cost more than the passes that it saves
    factoring: float = FACTOR_CALL_COST + ENTRY_COST * height * width
    factoring += CUBE_COST * factored**2 * (factored + 2 * (width - height))
    summing = source.pass_cost + plan.detail.n_grams(source.n_scores) * source.gram_cost
    if speed > 1:
        return share * summing + costs.device_inverse_cost(n_factors, height)
    return share * summing + n_factors * factoring


def is_cheap(objective: Objective) -> bool:
    """Whether a Hessian on all rows adds so little that every pass may as well take one."""
    hessian = cost(objective, Plan(Detail.HESSIAN, objective.source.n_rows))
    return hessian < max(2.5 * step_cost(objective), 6 * CALL_COST)


def _kinds(objective: Objective) -> tuple[Detail, ...]:
    """The kinds of model that have Gram matrices, best first."""
    if objective.source.n_scores == 1 and runs_on_device(objective, Detail.POOLED):
        return Detail.HESSIAN, Detail.POOLED  # the same matrix, but the device inverts it
    if objective.source.n_scores == 1 or not objective.penalty.is_smooth:
        return (Detail.HESSIAN,)
    return Detail.HESSIAN, Detail.CLASSES, Detail.POOLED


def first_plan(objective: Objective) -> Plan:
    """The best kind of model that is affordable."""
    source = objective.source
    if is_cheap(objective) and source.gram_cost < source.pass_cost / 2:
        return Plan(Detail.HESSIAN, source.n_rows)
    budget = AFFORDABLE
    if not objective.penalty.is_smooth:
        # Without a Hessian its steps take more passes: far more on dense columns, which correlate.
        # Softmax's Hessian, though, outgrows the data that its products would read.
        dense = source.pass_cost > source.n_rows * source.n_columns / 4
        budget *= DENSE_L1 if dense and source.n_scores == 1 else OTHER_L1
    for detail in _kinds(objective):
        plan = sized_plan(objective, detail, 1e6 if detail == Detail.HESSIAN else 1)
        if cost(objective, plan) <= budget * pass_cost(objective):
            return plan
    return Plan(Detail.MEANS, source.n_rows)


def _error_size(objective: Objective, detail: Detail) -> float:
    """A step from a Hessian of m rows leaves about this over m of the gap."""
    size = 1.5 * objective.shape[0] / evenness(objective.source)
    return size * objective.source.n_scores**0.5 if detail == Detail.HESSIAN else size


def sized_plan(objective: Objective, detail: Detail, reduction: float) -> Plan:
    """The sample that shrinks the gap by `reduction` at the least cost, passes included."""
    source = objective.source
    if detail == Detail.MEANS:
        return Plan(detail, source.n_rows)
    size = _error_size(objective, detail)
    # A proof on a Hessian's rows is looser the fewer they are, so it gets all that come cheap.
    cheap_share = 0.4 / (1 + detail.n_grams(source.n_scores) * source.gram_cost / source.pass_cost)
    if detail != Detail.HESSIAN:
        reduction, cheap_share = 1, 0  # more rows would not mend what these models leave out

    def plan_for(n_steps: int) -> Plan:
        n_rows = max(LEAST_SAMPLE, size * max(8, max(reduction, 1) ** (1 / n_steps)))
        n_rows = max(n_rows, source.n_rows * min(cheap_share, PROVING_SHARE))
        if source.at_hand is not None:  # more rows than are in memory can only be all of them
            enough = source.at_hand.n_rows >= 8 * size and not is_cheap(objective)
            n_rows = min(n_rows, source.at_hand.n_rows) if enough else source.n_rows
        return Plan(detail, int(n_rows) if 2 * n_rows < source.n_rows else source.n_rows)

    plans = {n_steps: plan_for(n_steps) for n_steps in (1, 2, 3, 5, 8)}
    return plans[min(plans, key=lambda n: n * step_cost(objective) + cost(objective, plans[n]))]


def correcting_sample(objective: Objective, modelled: Source, reduction: float) -> Source | None:
    """Rows with whose help a step from the Hessian of `modelled` rows gains `reduction`, if few."""
    source = objective.source
    if source.pass_cost < 10 * CALL_COST:
        return None
    size = _error_size(objective, Detail.HESSIAN)
    needed, most = size * reduction, 0.45 * source.n_rows
    if not 2 * modelled.n_rows < needed < most or reduction * (size / modelled.n_rows) ** 2 > 1:
        return None
    n_rows = min(2 * needed, most)  # with a margin, as far as it can be afforded
    sample = source.sample(int(n_rows))
    return sample if 0.7 * n_rows < sample.n_rows < source.n_rows else None


def next_plan(objective: Objective, plan: Plan) -> Plan:
    """A better model. A dearer kind is bought once cheaper ones have cost as much (ski rental)."""
    everything, spent = objective.source.n_rows, objective.n_passes * pass_cost(objective)
    larger = Plan(plan.detail, min(everything, 4 * plan.n_rows))
    if plan.detail != Detail.HESSIAN and cost(objective, larger) > spent / 2:
        larger = plan  # a fresh one of the same size mends more for the price
    for detail in _kinds(objective):
        if detail > plan.detail:
            n_rows = sized_plan(objective, detail, 1).n_rows
            dearer = Plan(
                detail, n_rows if plan.detail == Detail.MEANS else max(n_rows, plan.n_rows)
            )
            if cost(objective, dearer) <= spent:
                return dearer
    return larger
