"""Levels whose rows all have a weight of zero. A fit treats them as if those rows were absent."""

import numpy as np

from ..kernels.targets import row_sums
from .inputs import Design
from .labels import Labels
from .schema import Schema


def noting_weightless(design: Design, labels: Labels, weights: np.ndarray | None) -> Schema:
    """The design's schema, with its `weightless` levels filled in."""
    matrix, schema, _, places, _ = design
    if schema.categories and labels.are_counts:
        weights = row_sums(labels.codes) * (1 if weights is None else weights)
    if weights is None or not schema.categories or weights.all():
        return schema
    assert places is not None
    starts, weighted = schema.starts(), weights > 0
    weightless, column = set(), matrix.n_numeric
    for codes, table, n_levels in matrix.categories:
        j = int(np.searchsorted(starts, places[column], "right")) - 1
        levels = schema.categories[j]
        # A first level that is held at zero has no column, and the table gives it -1.
        ranks = table[codes[weighted].astype(np.intp) + 1] + (len(levels) - n_levels)
        absent = np.flatnonzero(np.bincount(ranks, minlength=len(levels)) == 0)
        weightless |= {(j, levels[rank]) for rank in absent.tolist()}
        column += n_levels
    return schema._replace(weightless=frozenset(weightless))


def weighted_columns(schema: Schema, places: np.ndarray) -> np.ndarray:
    """The matrix columns to fit. If a reference level has no weight, the next that has is held."""
    starts = schema.starts()
    fitted = np.zeros(starts[-1], bool)
    fitted[places] = True
    for j, levels in (schema.categories or {}).items():
        own = fitted[starts[j] : starts[j + 1]]
        has_reference = not own[0]
        own[:] = [(j, level) not in schema.weightless for level in levels]
        if has_reference:
            own[own.argmax()] = False
    return np.flatnonzero(fitted[places])
