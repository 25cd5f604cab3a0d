"""Read X for training, and later X in the same way."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..notices import warn
from ..sources.chunks import Chunks
from ..sources.matrices import FLOAT32, FLOAT64, Category, Matrix, TableMatrix
from . import text
from .arrays import READABLE, as_matrix, checked_array, with_standard_dtype
from .categories import Coded, Found, Lookup, as_levels, find_values, ordered_levels
from .frames import LIST_ADVICE, NUMPY, Reader, open_table
from .schema import Schema, check_columns, feature_names


class DropFirst(IntEnum):
    """Which categorical columns hold their first level at zero. False and True serve too."""

    NONE = 0
    ALL = 1
    LATER = 2  # without an intercept, the first such column's levels stand in for it


class Design(NamedTuple):
    """X ready for the kernels."""

    matrix: Matrix
    schema: Schema
    dtype: np.dtype  # of results
    places: np.ndarray | None = None  # each matrix column's place in `coef_`, if not its own
    width: int | None = None  # of `coef_`, if not the matrix's


class Matched(NamedTuple):
    """A categorical column, with the place of each of its values among the schema's levels."""

    found: Found
    places: np.ndarray  # -1 for an unseen level


def read_training(
    X: Any,
    categorical_features: Any = None,
    drop_first: int = DropFirst.NONE,
    *,
    warn_of_levels: bool = True,
    keep_declared: bool = False,
) -> Design:
    """Find X's schema, and read X by it. A level that `drop_first` holds gets no matrix column.

    One batch of many says little about identifiers, so it is read without `warn_of_levels`.
    `keep_declared` keeps declared levels that do not occur, for rows that are yet to come.
    """
    if categorical_features is not None and not np.size(categorical_features):
        categorical_features = None
    if drop_first == DropFirst.ALL and (design := _intercept_alone(X)):
        return design
    X, reader, names = _open(X, categorical_features is not None)
    schema = Schema(X.shape[1], names)
    if reader is None:
        return _array_design(X, schema)
    named = named_positions(categorical_features, schema)
    numeric, found = _read_columns(X, reader, schema, named, infer=True)
    categories, declared, matched, by_text = {}, {}, {}, set()
    for j, values in found.items():
        column, present = values.column, as_levels(values.values)
        levels, pairs = present, zip(present, values.values, strict=True)
        if any(isinstance(level, str) and not isinstance(value, str) for level, value in pairs):
            by_text.add(j)
        if column.declared:
            if len(present) - (values.places[0] == 0) < column.size:
                levels = as_levels(column.take(np.arange(column.size)))
            declared[j] = [level for level in levels if level is not None]
            levels = levels + present if keep_declared else present
        categories[j] = levels = ordered_levels(levels, column.declared)
        places = np.arange(len(levels)) if levels == present else Lookup(levels).find(present)
        matched[j] = Matched(values, places)
    schema = Schema(schema.n_features, names, categories or None, declared or None, {})
    schema = schema._replace(by_text=frozenset(by_text))
    if warn_of_levels:
        text.warn_of_doubtful_levels(schema, len(X), categories.keys() - named)
    return _table_design(numeric, matched, schema, len(X), drop_first)


def read_like(
    X: Any,
    schema: Schema,
    owner: str,
    drop_first: int = DropFirst.NONE,
    *,
    all_levels: bool = True,
    most_levels: int = 0,
) -> Design:
    """Read X with a trained model's columns. `owner` names that model in messages.

    Without `all_levels`, only those that occur get a matrix column, so a few rows cost little.
    A column takes on new levels until it has `most_levels`, and the design's schema has them.
    """
    if not schema.n_features and (design := _intercept_alone(X)):
        return design
    categories = schema.categories or {}
    X, reader, names = _open(X, bool(categories))
    check_columns(schema, names, X.shape[1], owner)
    if reader is None:
        return _array_design(X, schema)
    numeric, found = _read_columns(X, reader, schema, categories, infer=False)
    lookups = {} if schema.lookups is None else schema.lookups
    matched, unseen = {}, {}
    for j, values in found.items():
        if j not in lookups or lookups[j].levels is not categories[j]:
            lookups[j] = Lookup(categories[j])
        present = as_levels(values.values)
        places = lookups[j].find(present)
        if places.min() < 0 and len(categories[j]) < most_levels:
            lookups[j] = lookups[j].extended(present, places, most_levels, bool(drop_first))
            places, categories = lookups[j].find(present), categories | {j: lookups[j].levels}
            schema = schema._replace(categories=categories)
        matched[j] = Matched(values, places)
        if places.min() < 0 and (levels := lookups[j].unreported(present, places)):
            unseen[j] = levels
    if unseen:
        _warn_of_unseen(unseen, schema, owner)
        for j, levels in unseen.items():
            lookups[j].reported.update(levels)
    return _table_design(numeric, matched, schema, len(X), drop_first, all_levels)


def _intercept_alone(X: Any) -> Design | None:
    """For rows without columns, which an unpenalised fit takes for the null model."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and shape[0] and not shape[1]:
        return _table_design({}, {}, Schema(0), shape[0], DropFirst.NONE)
    return None


def _warn_of_unseen(unseen: dict[int, list[Any]], schema: Schema, owner: str) -> None:
    lines = [f"X has levels that {owner} did not see in training. They add nothing to the margin."]
    for j, levels in unseen.items():
        shown = ["a missing value" if level is None else repr(level) for level in levels[:3]]
        more = f" and {len(levels) - 3:,} more" if len(levels) > 3 else ""
        lines.append(f"{schema.title(j)}: {', '.join(shown)}{more}.")
    warn(" ".join(lines))


def _open(X: Any, has_categories: bool) -> tuple[Any, Reader | None, np.ndarray | None]:
    """X as a table with its reader, or as a checked array with None; and its column names."""
    X, reader = (X, None) if sparse.issparse(X) else open_table(X)
    if reader is None:
        return (_array_table(X), NUMPY, None) if has_categories else (checked_array(X), None, None)
    check_size(X)
    whole = None if has_categories else reader.whole(X)
    if whole is None:
        X = reader.unpacked(X)
    names = feature_names(reader.labels(X))
    return (X, reader, names) if whole is None else (checked_array(whole), None, names)


def _array_table(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        raise TypeError("Sparse X cannot hold categorical columns. Pass a data frame or an array.")
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, None, X.data)  # type: ignore[call-overload]
    # As objects, since NumPy would turn a list's numbers into text beside any text.
    table = np.asarray(with_standard_dtype(X), object if isinstance(X, list | tuple) else None)
    if table.ndim != 2:
        raise ValueError(f"Expected 2D array, got {table.ndim}D array instead. Reshape your data.")
    check_size(table)
    return table


def check_size(X: Any) -> None:
    """Columns come first, since a table that has lost them all may count no rows either."""
    n_rows, n_columns = X.shape
    needed = f"(shape={X.shape}) while a minimum of 1 is required."
    if not n_columns:
        raise ValueError(
            f"Found X with 0 feature(s) {needed} X has no feature columns: check how they were "
            "selected, and that the file was read with the right separator. A model of the "
            "intercept alone needs C=np.inf, and an X of shape (rows, 0)."
        )
    if not n_rows:
        raise ValueError(f"Found X with 0 sample(s) {needed}")


def named_positions(categorical_features: Any, schema: Schema) -> set[int]:
    """The columns that `categorical_features` names."""
    if categorical_features is None:
        return set()
    single = isinstance(categorical_features, str) or not isinstance(categorical_features, Iterable)
    features = [categorical_features] if single else list(categorical_features)
    if len(features) == schema.n_features and all(isinstance(f, bool | np.bool_) for f in features):
        return set(np.flatnonzero(features).tolist())
    return set(schema.positions(features, "categorical_features"))


def _read_columns(
    table: Any, reader: Reader, schema: Schema, categorical: Any, infer: bool
) -> tuple[dict[int, np.ndarray | Chunks], dict[int, Found]]:
    """The numeric and the categorical columns. With `infer`, text is categorical too."""
    numeric: dict[int, np.ndarray | Chunks] = {}
    found = {}
    for j, native in enumerate(reader.columns(table)):
        try:
            column = reader.read(native, j in categorical)
            if isinstance(column, Coded):
                values = find_values(column)
                numbers = None if j in categorical else _numbers(values, infer, schema.title(j))
                if numbers is None:
                    found[j] = values
                    continue
                column = numbers
        except (ValueError, TypeError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            advice = f". {LIST_ADVICE}" * ("unhashable" in str(error))
            raise kind(f"{schema.title(j)} of X cannot be read: {error}{advice}") from None
        numeric[j] = column if isinstance(column, Chunks) else _readable(column)
    return numeric, found


def _readable(column: np.ndarray) -> np.ndarray:
    if column.dtype not in READABLE:
        return column.astype(FLOAT32 if column.dtype == np.float16 else FLOAT64)
    return column if column.dtype in (FLOAT32, FLOAT64) else np.ascontiguousarray(column)


def _numbers(values: Found, infer: bool, title: str) -> np.ndarray | None:
    """The numbers that a coded column stands for, or None if it holds categories."""
    numbers, declared = text.as_numbers(values), values.column.declared
    if numbers is None and not infer:
        raise ValueError(f"it held numbers in training, but now has {text.first_text(values)}.")
    if numbers is None and not declared:
        text.check_text(values)
    # One slope for booleans is the same model as a coefficient for each, and NaN is refused later.
    doubtful = infer and declared and numbers is not None and type(values.values[-1]) is not bool
    if doubtful and values.values[0] is not None:
        warn(
            f"{title} has categories that are all numbers, and is read as numbers with one slope, "
            "as in scikit-learn. For a coefficient for each, name it in categorical_features. If "
            "one slope is right, give it a numeric dtype."
        )
    return numbers


def _array_design(X: Any, schema: Schema) -> Design:
    matrix = as_matrix(X)
    matrix.names = schema.names  # type: ignore[assignment]
    return Design(matrix, schema, FLOAT32 if X.dtype in (np.float16, FLOAT32) else FLOAT64)


def _table_design(
    numeric: dict[int, np.ndarray | Chunks],
    matched: dict[int, Matched],
    schema: Schema,
    n_rows: int,
    drop_first: int,
    all_levels: bool = True,
) -> Design:
    levels = schema.categories or {}
    starts = schema.starts()
    parts = []
    for rank, (j, (found, places)) in enumerate(matched.items()):
        held = int(drop_first == DropFirst.ALL or (drop_first == DropFirst.LATER and rank > 0))
        codes = np.ascontiguousarray(found.column.codes)
        if all_levels:
            kept, table = np.arange(held, len(levels[j])), found.table(places - held, -1)
        else:
            known = places >= held
            kept, slots = places[known], np.where(known, known.cumsum() - 1, -1)
            if n_rows < found.column.size:  # keep the table as short as the rows
                codes, table = found.places.searchsorted(codes.astype(np.intp) + 1) - 1, slots
            else:
                table = found.table(slots, -1)
        if len(kept):
            parts.append((Category(codes, table, len(kept)), starts[j] + kept))
    parts.sort(key=lambda part: part[0].n_levels)  # the solver eliminates the last cheaply
    matrix = TableMatrix(list(numeric.values()), [category for category, _ in parts], n_rows)
    matrix.names = [j if schema.names is None else schema.names[j] for j in numeric]  # type: ignore[misc]
    dtypes = {column.dtype for column in numeric.values()}
    dtype = FLOAT32 if dtypes and np.result_type(*dtypes) in (np.float16, FLOAT32) else FLOAT64
    if not levels:
        return Design(matrix, schema, dtype)
    own = np.array([starts[j] for j in numeric], np.int64)
    return Design(matrix, schema, dtype, np.concatenate([own, *(p for _, p in parts)]), starts[-1])
