"""The columns that a model was trained on: their names, and the levels of the categorical ones."""

from collections.abc import Iterable
from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..notices import warn
from .codes import without_respellings

MISSING = "<missing>"  # how the level None is shown


class Schema(NamedTuple):
    """Its first three fields are plain data, and are saved with a model."""

    n_features: int
    names: np.ndarray | None = None
    categories: dict[int, list[Any]] | None = None  # the levels of each categorical column
    declared: dict[int, list[Any]] | None = None  # the order that a column's dtype gives, if any
    lookups: dict[int, Any] | None = None  # where readers may keep level tables between calls
    weightless: frozenset[tuple[int, Any]] = frozenset()  # (column, level) whose rows all weigh 0
    by_text: frozenset[int] = frozenset()  # columns of other values than text, known by their text

    def column_names(self) -> np.ndarray:
        """A label for each input column."""
        if self.names is not None:
            return self.names
        return np.array([f"x{j}" for j in range(self.n_features)], object)

    def coef_names(self) -> np.ndarray:
        """A label for each column of `coef_`."""
        labels = []
        for j, name in enumerate(self.column_names()):
            if self.categories and j in self.categories:
                levels = self.categories[j]
                labels += [f"{name}[{MISSING if level is None else level}]" for level in levels]
            else:
                labels.append(name)
        return np.array(labels, object)

    def widths(self) -> list[int]:
        """The number of columns of `coef_` that each input column has."""
        categories = self.categories or {}
        return [len(categories[j]) if j in categories else 1 for j in range(self.n_features)]

    def starts(self) -> list[int]:
        """Each input column's first place in `coef_`, and then the width of `coef_`."""
        return [0, *accumulate(self.widths())]

    def owners(self) -> np.ndarray:
        """The input column that each column of `coef_` belongs to."""
        return np.repeat(np.arange(self.n_features), self.widths())

    def positions(self, features: Iterable[Any], parameter: str) -> list[int]:
        """Of columns that are given by name or by index. `parameter` is for the message."""
        count, names = self.n_features, [] if self.names is None else self.names.tolist()
        by_name = {name: j for j, name in reversed(list(enumerate(names)))}
        positions = []
        for feature in features:
            is_index = isinstance(feature, Integral) and not isinstance(feature, bool)
            if isinstance(feature, str) and feature in by_name:
                positions.append(by_name[feature])
            elif is_index and -count <= feature < count:
                positions.append(int(feature) % count)
            else:
                raise ValueError(
                    f"{parameter} holds {feature!r}, which is not the name or the index of "
                    f"any of X's {count} columns{'' if names else ', which have no names'}."
                )
        return positions

    def title(self, j: int) -> str:
        """How messages refer to an input column."""
        return f"Column {j if self.names is None else repr(self.names[j])}"


def feature_names(labels: list[Any]) -> np.ndarray | None:
    """A frame's column labels count as names only if they are text, as in scikit-learn."""
    is_text = {issubclass(kind, str) for kind in set(map(type, labels))}
    if len(is_text) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X mixes "
            "them with other types. Convert them with X.columns = X.columns.astype(str)."
        )
    return np.array(labels, object) if True in is_text else None


def check_columns(schema: Schema, names: np.ndarray | None, count: int, owner: str) -> None:
    """Programs and scikit-learn's common checks look for these very words."""
    if names is not None and schema.names is not None:
        if names.tolist() != list(schema.names):
            raise ValueError(_name_changes(set(schema.names), set(names)))
    elif names is not None:
        warn(f"X has feature names, but {owner} was fitted without feature names")
    elif schema.names is not None:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")
    if count != schema.n_features:
        raise ValueError(
            f"X has {count} features, but {owner} is expecting {schema.n_features} features as "
            "input."
        )


def _name_changes(fitted: set[str], given: set[str]) -> str:
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", sorted(given - fitted)),
        ("Feature names seen at fit time, yet now missing:", sorted(fitted - given)),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in names[:5]), *["- ..."] * (len(names) > 5)]
    if fitted == given:
        lines.append("Feature names must be in the same order as they were in fit.")
    return "\n".join(lines) + "\n"


def sorted_levels(levels: Any) -> list[Any]:
    """Numbers, then text, then the missing level."""
    text = sorted([level for level in levels if isinstance(level, str)])
    others = [level for level in levels if not isinstance(level, str)]
    numbers = sorted([level for level in others if level is not None])
    return numbers + text + [None] * (len(others) - len(numbers))


def merge_schemas(first: Schema, second: Schema, owner: str = "the first batch") -> Schema:
    """The schema of two batches of rows taken together."""
    check_columns(first, second.names, second.n_features, owner)
    ours, theirs = first.categories or {}, second.categories or {}
    for j in ours.keys() ^ theirs.keys():
        raise ValueError(
            f"{first.title(j)} holds text in one batch and only numbers or missing values in "
            "another. Give it one type, or name it in categorical_features."
        )
    categories, declared = {}, {}
    for j in ours:
        levels = set(without_respellings([*ours[j], *theirs[j]]))
        orders = [s.declared[j] for s in (first, second) if s.declared and j in s.declared]
        order = list(dict.fromkeys(level for order in orders for level in order))
        # Batches that were each made categorical on their own declare no more than sorted order.
        if all(order == sorted_levels(order) for order in orders):
            order = sorted_levels(order)
        if orders:
            declared[j] = order
        known = [level for level in order if level in levels]
        categories[j] = known + sorted_levels(levels.difference(order))
    weightless = first.weightless | second.weightless
    if weightless:
        weightless -= _weighted_levels(first) | _weighted_levels(second)
    by_text = first.by_text | second.by_text
    return Schema(
        first.n_features, first.names, categories or None, declared or None, {}, weightless, by_text
    )


def _weighted_levels(schema: Schema) -> set[tuple[int, Any]]:
    columns = (schema.categories or {}).items()
    return {(j, level) for j, levels in columns for level in levels} - schema.weightless
