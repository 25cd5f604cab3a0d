"""The state of a stream, as plain data: at its start, after a fit, and when levels are added.

At a given rate it holds `coefficients`. At the automatic rate it holds the places in `coef_` of the
`head`, with its `summary` and `head_coefficients`, and the `curvatures` of any other columns.
"""

from typing import Any

import numpy as np

from ..objective.function import Point
from ..read.inputs import DropFirst
from ..read.schema import Schema
from ..solvers.online import columns, resumed
from ..solvers.online.batch import Batch
from ..solvers.online.summary import Summary
from ..solvers.stochastic.sgd import draw_seed
from ..sources.block import Block
from ..sources.matrices import FLOAT64
from ..sources.source import Detail
from .settings import Settings

State = dict[str, Any]

COMMON = "seed", "drop_first", "n_rows", "weight"
MOST_FITTED_ENTRIES = 1 << 19  # of the moments that a fit leaves, though no stream may follow
SAMPLE_ROWS, DIAGONAL_ROWS = 4000, 1 << 18  # that a fit's moments, or its diagonal, are taken from


def new_state(settings: Settings) -> State:
    seed = draw_seed(settings.random_state)
    return {"seed": seed, "drop_first": int(settings.drop_first), "n_rows": 0, "weight": 0.0}


def batch_of(block: Block, X: np.ndarray, rows: np.ndarray | slice) -> Batch:
    targets = block.targets
    labels = targets.labels[rows].astype(np.intp)
    weights = targets.sample_weights(rows)
    if targets.class_weights.size:
        weights = weights * targets.class_factors(rows) / block.weight_scale
    return Batch(X, labels, weights, targets.offsets[rows] if targets.offsets.size else None)


def _level_places(schema: Schema, drop_first: int) -> list[np.ndarray]:
    """Those of each category that have coefficients."""
    starts, places = schema.starts(), []
    for rank, j in enumerate(sorted(schema.categories or ())):
        held = drop_first == DropFirst.ALL or (drop_first == DropFirst.LATER and rank > 0)
        places.append(np.arange(starts[j] + held, starts[j + 1]))
    return places


def spread(array: np.ndarray, places: np.ndarray, height: int) -> np.ndarray:
    """Rows at their `places` among zeros."""
    result = np.zeros((height, array.shape[1]), array.dtype)
    result[places] = array
    return result


def placed(state: State, places: np.ndarray | None, width: int) -> State:
    """With its columns moved to `places` in a `coef_` of this width."""
    if places is None:
        return state
    state = dict(state)
    for name in state.keys() & {"curvatures", "subgradients"}:
        state[name] = spread(state[name], places, width)
    if "coefficients" in state:
        state["coefficients"] = spread(state["coefficients"], np.append(0, 1 + places), 1 + width)
    if "head" in state:
        state["head"] = places[state["head"]]
    return state


def with_levels(state: State, schema: Schema, old: np.ndarray, n_scores: int) -> State:
    """With new levels in the head, as far as they fit. `old` are the places that are not new."""
    has_head = "head" in state and "intercepts" not in state and n_scores <= columns.MOST_SCORES
    if not (schema.categories and has_head):
        return state
    state, head, is_old = dict(state), state["head"], np.zeros(schema.starts()[-1], bool)
    is_old[old] = True
    levels = _level_places(schema, state["drop_first"])
    joining = columns.joining_levels(head, [(each, is_old[each].sum()) for each in levels])
    state["head"] = np.append(head, joining)
    if len(joining) and "summary" in state:
        state["summary"] = Summary.from_plain(state["summary"]).widened(len(joining)).plain()
        state["head_coefficients"] = np.pad(state["head_coefficients"], ((0, len(joining)), (0, 0)))
    return state


def state_after_fit(settings: Settings, point: Point) -> State:
    """As if a fit's rows had been the first batches. Its columns are yet to be `placed`."""
    objective, block = point.objective, point.objective.source
    assert isinstance(block, Block)
    weight, coefficients = block.total_weight, objective.uncentred(point.coefficients)
    state = new_state(settings) | {"n_rows": block.n_rows, "weight": weight}
    if settings.learning_rate is not None:
        return state | {"coefficients": coefficients}
    n_classes, head = len(block.class_totals), np.arange(block.n_columns)
    if not 0 < n_classes * len(head) ** 2 <= MOST_FITTED_ENTRIES:
        sample = objective.on(block.sample(DIAGONAL_ROWS))
        diagonal = sample.evaluate(point.coefficients, Detail.DIAGONAL).sums.diagonal
        assert diagonal is not None
        diagonal *= weight
        return state | _diagonal_state(coefficients, diagonal, objective.centre)
    rows = block.sample(SAMPLE_ROWS).rows
    rows = np.arange(rows.stop) if isinstance(rows, slice) else rows
    X, targets = columns.split(block.matrix, None, head, rows)[0], block.targets
    # A row of counts stands for one row of each class.
    weights = targets.sample_weights(rows) * targets.class_factors(rows)
    weights = weights[:, None] * targets.shares(rows, n_classes)
    own, labels = np.nonzero(weights)
    if not len(own):
        return new_state(settings)
    offsets = targets.offsets[rows[own]] if targets.offsets.size else None
    summary = resumed.from_sample(
        Batch(X[own], labels, weights[own, labels] / block.weight_scale, offsets),
        block.class_totals / block.weight_scale,
        block.n_rows,
        objective.centre,
        point.coefficients,
        weight * point.sums.gradient,
    )
    return state | {"head": head, "summary": summary.plain(), "head_coefficients": coefficients}


def _diagonal_state(coefficients: np.ndarray, diagonal: np.ndarray, centre: np.ndarray) -> State:
    """With no head. The tail's columns are not centred, so their means add to their curvature."""
    off_centre = np.flatnonzero(centre)
    diagonal[1 + off_centre] += centre[off_centre, None] ** 2 * diagonal[0]
    return {
        "head": np.zeros(0, np.intp),
        "intercepts": np.array([coefficients[0], diagonal[0]], FLOAT64),
        "curvatures": diagonal[1:],
    }


def from_format_1(old: State, schema: Schema) -> State:
    """It had the numeric columns first, and then the categories by their size."""
    starts, categories = schema.starts(), schema.categories or ()
    numeric = np.array(
        [starts[j] for j in range(schema.n_features) if j not in categories], np.intp
    )
    levels = sorted(_level_places(schema, old["drop_first"]), key=len)
    state = {name: old[name] for name in COMMON} | _from_quadratic(old)
    return placed(state, np.concatenate([numeric, *levels]), starts[-1])


def _from_quadratic(old: State) -> State:
    coefficients = old["coefficients"]
    if "summary" not in old:
        return {"coefficients": coefficients}
    past, sums, head = old["summary"], old["summary"]["sums"], np.arange(len(coefficients) - 1)
    if sums["grams"] is None or len(head) > columns.MOST_DENSE:
        return _diagonal_state(coefficients, sums["diagonal"].copy(), past["centre"])
    top = sums["grams"].sum(axis=0)
    gram = np.diag(top[0])  # as it is for the levels of the last category
    gram[: len(top)], gram[:, : len(top)] = top, top.T
    summary = resumed.from_quadratic(
        gram,
        sums["diagonal"][0].sum(),
        past["n_rows"],
        past["centre"],
        past["coefficients"],
        sums["gradient"],
    )
    return {"head": head, "summary": summary.plain(), "head_coefficients": coefficients}
