"""Categorical columns as integer codes: find their levels, and match them to known ones."""

from collections.abc import Callable
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .codes import spelt_number, without_respellings
from .schema import sorted_levels

FEW_ROWS = 32  # these are quicker to look up one by one than to encode
PIECE = 1 << 16
MOST_REPORTED = 1000  # unseen levels of one column, after which more warnings would be noise


class Coded(NamedTuple):
    """A column as places in a list of values, which may repeat, be missing or never occur."""

    codes: np.ndarray  # -1 is missing
    size: int
    take: Callable[[np.ndarray], list[Any]]  # some of the values, since all may be millions
    declared: bool = False  # whether the column's dtype says that it is categorical, and the order

    @classmethod
    def of(cls, codes: np.ndarray, values: list[Any]) -> Coded:
        return cls(codes, len(values), lambda places: [values[i] for i in places.tolist()])

    @classmethod
    def row_by_row(cls, values: list[Any]) -> Coded:
        return cls.of(np.arange(len(values)), values)


class Found(NamedTuple):
    """The values that occur in a column."""

    column: Coded
    places: np.ndarray  # of each value: its code + 1, so that 0 is the missing code
    values: list[Any]  # as the column holds them, with None for the missing code

    def table(self, entries: Any, default: Any) -> np.ndarray:
        """An entry for each value, to be looked up at code + 1."""
        table = np.full(self.column.size + 1, default)
        table[self.places] = entries
        return table


def encode_array(values: np.ndarray) -> Coded:
    if len(values) <= FEW_ROWS:
        return Coded.row_by_row(values.tolist())
    if values.dtype.kind not in "biuf":
        places: dict[Any, int] = {}
        codes = [places.setdefault(value, len(places)) for value in values.tolist()]
        return Coded.of(np.array(codes, np.int32), list(places))
    values = np.ascontiguousarray(values)
    low, high = values.min().item(), values.max().item()
    if values.dtype.kind != "b" and -(2**31) < low <= high < min(low + 4 * len(values), 2**31):
        # Whole numbers in a narrow range are their own codes, which saves a sort.
        whole = values.astype(np.int32)
        if high - low < 2**31 and (values.dtype.kind != "f" or (whole == values).all()):
            whole -= int(low)
            return Coded(whole, int(high - low) + 1, lambda places: (places + int(low)).tolist())
    distinct = np.unique(values)
    return Coded(distinct.searchsorted(values), len(distinct), lambda at: distinct[at].tolist())


def find_values(column: Coded) -> Found:
    """This is also the check of the codes that the kernels rely on."""
    codes, size = column.codes, column.size
    few = codes.tolist() if len(codes) <= FEW_ROWS else None
    low, high = (min(few), max(few)) if few else (codes.min(), codes.max())
    if low < -1 or high >= size:
        raise ValueError(f"its codes run from {low} to {high}, but it has {size} categories.")
    if few:
        used = np.array(sorted(set(few)))
    else:
        occurs = np.zeros(size + 1, bool)  # a code of -1 marks the last
        for start in range(0, len(codes), PIECE):  # in pieces, since indexing widens the codes
            occurs[codes[start : start + PIECE].astype(np.intp)] = True
            if size < PIECE and occurs[:-1].all():
                break
        used = np.flatnonzero(np.append(low < 0, occurs[:-1])) - 1
    values = [None, *column.take(used[1:])] if low < 0 else column.take(used)
    return Found(column, used + 1, values)


def is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA will not say.
    return value is None or str(value == value) != "True"


def as_level(value: Any) -> Any:
    """Plain data that is the same whichever library held the value."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return value
    if is_missing(value):
        return None
    if isinstance(value, Real):  # a missing value turns a column of integers into floats
        return int(value) if value % 1 == 0 else float(value)  # type: ignore[call-overload]
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_levels(values: list[Any]) -> list[Any]:
    return [value if type(value) in (str, int) else as_level(value) for value in values]


def ordered_levels(levels: list[Any], declared: bool) -> list[Any]:
    distinct = without_respellings(levels)
    if not declared:
        return sorted_levels(distinct)
    if None in distinct:
        distinct.append(distinct.pop(distinct.index(None)))  # the missing level goes last
    return distinct


class Lookup:
    """Finds levels by value. It is kept between calls, since building it may outlast many."""

    def __init__(self, levels: list[Any]) -> None:
        self.levels = levels
        self._places = dict(zip(levels, range(len(levels)), strict=True))
        self.reported: set[Any] = set()

    def find(self, levels: list[Any]) -> np.ndarray:
        """Each one's place, or -1."""
        places = np.fromiter(map(self._places.get, levels, repeat(-1)), np.int64, len(levels))
        for i in (places < 0).nonzero()[0].tolist():
            places[i] = self._find_respelt(levels[i])
        return places

    def _find_respelt(self, level: Any) -> int:
        """The place of the number that a text spells, or of the text that spells a number."""
        if not isinstance(level, str):
            return self._spelt.get(level, -1)
        number = spelt_number(level)
        return -1 if number is None else self._places.get(number, -1)

    @cached_property
    def _spelt(self) -> dict[Any, int]:
        """Where both "01" and "1" are levels, the number 1 could be either, and so is neither."""
        places: dict[Any, int] = {}
        for place, level in enumerate(self.levels):
            if isinstance(level, str) and (number := spelt_number(level)) is not None:
                places[number] = -1 if number in places else place
        return places

    def extended(self, levels: list[Any], places: np.ndarray, most: int, held: bool) -> Lookup:
        """With those that `find` gave no place, up to `most` in all. `held` keeps the first first.

        Sorted levels stay sorted, as a fit on all the rows would have them.
        """
        new = without_respellings(levels[i] for i in np.flatnonzero(places < 0).tolist())
        first, rest, new = self.levels[:held], self.levels[held:], new[: most - len(self.levels)]
        if rest == sorted_levels(rest):
            return Lookup(first + sorted_levels(rest + new))
        return Lookup(first + ordered_levels(rest + new, declared=True))

    def unreported(self, levels: list[Any], places: np.ndarray) -> list[Any]:
        """Those that `find` gave no place, and that no warning has named yet."""
        if len(self.reported) >= MOST_REPORTED:
            return []
        unseen = dict.fromkeys(levels[i] for i in np.flatnonzero(places < 0).tolist())
        return [level for level in unseen if level not in self.reported]
