"""Tell text that names categories from text that stands for numbers or dates."""

import datetime
import re
import unicodedata
from typing import Any

import numpy as np

from ..notices import warn
from .categories import Found, is_missing
from .schema import Schema

SAMPLE = 200  # values that decide what a column mostly is
LEAST_ROWS_OF_IDENTIFIER = 20
DATE_ADVICE = "Derive numbers or categories from it, such as the month, or drop it."

# Numbers as people and spreadsheets write them: 1,5  1 234.50  $12  (3.5)  7%  <0.1
_SIGNS = r"[-+\u2212\u2013(<>~'$\u20ac\u00a3\u00a5\s]*"
_DIGITS = r"[.,]?\d+(?:[.,'\u2019\s]\d+)*[.,]?(?:e[-+]?\d+)?"
_NUMBER = re.compile(rf"{_SIGNS}{_DIGITS}[-)%$\u20ac\u00a3\u00a5\s]*", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = re.compile(rf"\s*(?:{_DAY})(?:[T, ]+\d\d?:\d\d.*)?\s*", re.IGNORECASE)


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _number(value: Any) -> float | None:
    try:
        return np.nan if _is_blank(value) else float(value)
    except TypeError, ValueError:
        return None


def as_numbers(found: Found) -> np.ndarray | None:
    """The column as floats, if every value converts as it does in scikit-learn."""
    numbers = []
    for value in found.values:
        if (number := _number(value)) is None:
            return None
        numbers.append(number)
    return np.roll(found.table(numbers, np.nan), -1)[found.column.codes]


def first_text(found: Found) -> str:
    """The first value that is not a number, and its row, for a message."""
    is_text = found.table([_number(value) is None for value in found.values], False)
    row = int(np.roll(is_text, -1)[found.column.codes].argmax())
    return f"{found.column.take(found.column.codes[row : row + 1])[0]!r} at row {row}"


def _kind(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | np.datetime64):
        return "date"
    if isinstance(value, str) and _DATE.fullmatch(value):
        return "date"
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return "number"
    return "text" if isinstance(value, str) or _number(value) is None else "number"


def check_text(found: Found) -> None:
    """Refuse a column that is mostly numbers or dates, by its rows or by its distinct values."""
    codes = found.column.codes
    values = found.values[:: len(found.values) // SAMPLE + 1]
    rows = codes[:: len(codes) // SAMPLE | 1]
    used, counts = np.unique(rows[rows >= 0], return_counts=True)
    in_rows = found.column.take(used)
    kinds = {value: _kind(value) for value in {*values, *in_rows} if not _is_blank(value)}
    if not {"date", "number"}.intersection(kinds.values()):
        return
    for sample, weights in (in_rows, counts.tolist()), (values, [1] * len(values)):
        totals = dict.fromkeys(("date", "number", "text"), 0)
        for value, weight in zip(sample, weights, strict=True):
            if value in kinds:
                totals[kinds[value]] += weight
        half = sum(totals.values()) / 2
        if totals["date"] > half:
            example = next(value for value in sample if kinds.get(value) == "date")
            raise ValueError(
                f"it holds dates, such as {example!r}. {DATE_ADVICE} If each date is a category, "
                "name the column in categorical_features."
            )
        if totals["number"] > half:
            raise ValueError(
                f"it is mostly numbers, but holds {first_text(found)}. Mend such values, or tell "
                "the file's reader of its decimal mark and its signs for a missing value. If the "
                "values are categories, name the column in categorical_features."
            )


def _plain_spelling(level: str) -> str:
    word = unicodedata.normalize("NFKC", level).strip().removesuffix(".")
    # In codes, and in single letters, case may carry meaning.
    return word.casefold() if word.isalpha() and len(word) > 1 else word


def _two_spellings(values: Any) -> str | None:
    """The first two of these distinct values that look like one, for a message."""
    spellings: dict[str, str] = {}
    for value in values[: 50 * SAMPLE]:
        if isinstance(value, str):
            other = spellings.setdefault(_plain_spelling(value), value)
            if other != value:
                return f"{other!r} and {value!r}, which look like one"
    return None


def warn_of_doubtful_classes(classes: np.ndarray, n_rows: int | None) -> None:
    """Of labels that are likely no classes. `n_rows` is None if more rows are to come."""
    if n_rows and n_rows > LEAST_ROWS_OF_IDENTIFIER and len(classes) > round(n_rows / 2):
        warn(  # programs filter scikit-learn's warning by these first words
            "The number of unique classes is greater than 50% of the number of samples: y has "
            f"{len(classes):,} in {n_rows:,} rows. It may hold prices, counts or an identifier, "
            "but each value is fitted as a class of its own."
        )
    if classes.dtype.kind not in "OUT":
        return
    labels = classes.tolist()
    if pair := _two_spellings(labels):
        warn(f"y has the labels {pair}. They are fitted as two classes unless you make them equal.")
    if _is_blank(labels[0]):  # blanks sort first
        warn(f"y has the blank label {labels[0]!r}, which is fitted as a class. Drop such rows.")


def warn_of_doubtful_levels(schema: Schema, n_rows: int, columns: Any = None) -> None:
    """Of likely identifiers, and of levels that are likely two spellings of one."""
    for j, levels in (schema.categories or {}).items():
        if columns is not None and j not in columns:
            continue
        if n_rows >= LEAST_ROWS_OF_IDENTIFIER and len(levels) >= 0.9 * n_rows:
            warn(
                f"{schema.title(j)} has {len(levels):,} different values in {n_rows:,} rows, so it "
                "is likely an identifier, which predicts nothing for new rows. Drop it, or name "
                "it in categorical_features to keep it."
            )
        if pair := _two_spellings(levels):
            warn(
                f"{schema.title(j)} has the levels {pair}. Make them equal, or name the column in "
                "categorical_features to keep them apart."
            )
