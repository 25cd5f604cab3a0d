"""Take the columns out of pandas, polars and Arrow tables, in place wherever their memory allows.

narwhals recognises the tables. Reading is done by each library's own calls, since narwhals does
not expose codes or chunks.
"""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as narwhals
import numpy as np
from narwhals import dependencies

from ..sources.chunks import SHORTEST, Chunks
from .arrays import READABLE, with_standard_dtype
from .arrow_types import simplified
from .categories import FEW_ROWS, Coded, encode_array
from .text import DATE_ADVICE

Column = np.ndarray | Chunks | Coded  # a missing number is NaN
LIST_ADVICE = (
    "For embeddings, stack the lists into a 2-D array, or cast the column to a fixed-size list "
    "(Array in polars)."
)


def _unreadable(dtype: Any, is_date: bool) -> Exception:
    if is_date:
        return ValueError(f"it holds dates or times ({dtype}). {DATE_ADVICE}")
    advice = f" {LIST_ADVICE}" * ("list" in str(dtype).lower())
    return ValueError(f"its type, {dtype}, is neither real numbers nor text.{advice}")


def _is_small(table: Any) -> bool:
    """Whether a copy is both modest and quicker than a visit to each column."""
    n_rows, n_columns = table.shape
    return n_rows * n_columns <= (1 << 23 if n_rows <= 2048 else 1 << 18)


def _item_names(name: str, count: int) -> list[str]:
    return [f"{name}[{place}]" for place in range(count)]


def _chunks(arrays: list[np.ndarray]) -> Column:
    return Chunks(arrays) if arrays[0].dtype in READABLE else np.concatenate(arrays)


class Reader:
    """Reads the columns of a NumPy array. Subclasses read each library's tables."""

    def labels(self, table: Any) -> list[Any]:
        return list(range(table.shape[1]))

    def columns(self, table: Any) -> Iterable[Any]:
        return table.T

    def whole(self, table: Any) -> Any:
        """A table of numbers as one array, where that is free or cheap. Otherwise None."""

    def unpacked(self, table: Any) -> Any:
        """The table with a column for each place in its fixed-size lists, such as embeddings."""
        return table

    def simplified(self, column: Any) -> Any:
        """The column in an encoding that its library can take rows of, and hand to NumPy."""
        return column

    def take(self, column: Any, rows: np.ndarray) -> Any:
        return column.take(rows)

    def read(self, column: Any, as_category: bool) -> Column:
        """Numbers stay numbers unless `as_category`. All else is coded."""
        column = with_standard_dtype(column)
        kind = column.dtype.kind
        if kind not in "biufOSUT":
            raise _unreadable(column.dtype, kind in "mM")
        if kind in "biuf" and not as_category:
            return column
        if kind == "O" and not as_category:
            with contextlib.suppress(TypeError, ValueError):  # text fails at its first value
                return column.astype(np.float64)
        return self._encode(column)

    def _encode(self, values: np.ndarray) -> Coded:
        return encode_array(values)


class PandasReader(Reader):
    def labels(self, table: Any) -> list[Any]:
        return table.columns.tolist()

    def columns(self, table: Any) -> Iterable[Any]:
        if table.shape[1] < 100 or not _is_small(table):
            return (column for _, column in table.items())
        # Making a series takes longer than copying a short column.
        groups = defaultdict(list)
        columns: dict[int, Any] = {}
        for j, dtype in enumerate(table.dtypes.tolist()):
            groups[
                dtype if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else "other"
            ].append(j)
        others = groups.pop("other", [])
        for places in groups.values():
            values = np.ascontiguousarray(table.iloc[:, places].to_numpy().T)
            columns.update(zip(places, values, strict=True))
        columns.update(zip(others, (c for _, c in table.iloc[:, others].items()), strict=True))
        return map(columns.get, range(table.shape[1]))

    def whole(self, table: Any) -> Any:
        dtypes, sparse_dtype = table.dtypes.tolist(), sys.modules["pandas"].SparseDtype
        if all(isinstance(dtype, sparse_dtype) for dtype in dtypes):
            if not all(dtype.kind in "biuf" and dtype.fill_value == 0 for dtype in dtypes):
                return None
            # Left to itself, pandas joins booleans and numbers as objects.
            common = np.result_type(*{dtype.subtype for dtype in dtypes})
            if any(dtype.subtype != common for dtype in dtypes):
                table = table.astype(sparse_dtype(common, common.type(0)))
            return table.sparse.to_coo()
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return None
        dtypes = set(dtypes)
        if _is_small(table):
            return table.to_numpy(np.result_type(*dtypes))
        # Only a frame that wraps one array gives the same memory twice.
        if len(dtypes) == 1 and np.may_share_memory(*(table.iloc[:1].to_numpy() for _ in "12")):
            return table.to_numpy()
        return None

    def simplified(self, column: Any) -> Any:
        pandas = sys.modules["pandas"]
        if not isinstance(column.dtype, pandas.ArrowDtype):
            return column
        values = simplified(column.array.__arrow_array__())
        return pandas.Series(pandas.arrays.ArrowExtensionArray(values))

    def read(self, column: Any, as_category: bool) -> Column:
        pandas, dtype = sys.modules["pandas"], column.dtype
        if isinstance(dtype, np.dtype):
            return super().read(getattr(column, "values", column), as_category)
        if isinstance(dtype, pandas.CategoricalDtype):
            return self._coded(column.array.codes, dtype.categories, declared=True)
        if isinstance(dtype, pandas.ArrowDtype):
            return ARROW.read(column.array.__arrow_array__(), as_category)
        if dtype.kind in "mM" or isinstance(dtype, pandas.PeriodDtype):
            raise _unreadable(dtype, True)
        if dtype.kind in "biuf" and not as_category:
            if column.hasnans:
                return column.to_numpy(np.float64, na_value=np.nan)
            return column.to_numpy(getattr(dtype, "numpy_dtype", None))
        return self._encode(column.array)

    def _encode(self, values: Any) -> Coded:
        if len(values) <= FEW_ROWS:
            return Coded.row_by_row(values.tolist())
        codes, distinct = sys.modules["pandas"].factorize(values)
        return self._coded(codes.astype(np.min_scalar_type(-len(distinct) - 1)), distinct)

    @staticmethod
    def _coded(codes: np.ndarray, values: Any, declared: bool = False) -> Coded:
        def take(places: np.ndarray) -> list[Any]:
            if len(places) == 1:
                return [values[places[0]]]
            return np.asarray(values.take(places), object).tolist()

        return Coded(codes, len(values), take, declared)


class PolarsReader(Reader):
    def labels(self, table: Any) -> list[Any]:
        return table.columns

    def columns(self, table: Any) -> Iterable[Any]:
        return table.get_columns()

    def unpacked(self, table: Any) -> Any:
        polars = sys.modules["polars"]
        if polars.Array not in map(type, table.dtypes):
            return table
        columns = []
        for column in table.get_columns():
            if isinstance(column.dtype, polars.Array):
                names = _item_names(column.name, column.dtype.size)
                columns += column.arr.to_struct(names).struct.unnest().get_columns()
            else:
                columns.append(column)
        return self.unpacked(polars.DataFrame(columns))

    def take(self, column: Any, rows: np.ndarray) -> Any:
        return column.gather(rows)

    def whole(self, table: Any) -> Any:
        copy = _is_small(table) and all(map(self._is_plain, set(table.dtypes)))
        return table.to_numpy() if copy else None

    @staticmethod
    def _is_plain(dtype: Any) -> bool:
        """Whether NumPy has this type of number."""
        return dtype.is_numeric() and not dtype.is_decimal() and "128" not in str(dtype)

    def read(self, column: Any, as_category: bool) -> Column:
        polars, dtype = sys.modules["polars"], column.dtype
        if dtype.is_temporal() or dtype.is_nested():
            raise _unreadable(dtype, dtype.is_temporal())
        if dtype.is_numeric() or dtype == polars.Boolean:
            complete = not column.null_count()
            if complete and (dtype == polars.Boolean or self._is_plain(dtype)):
                if not as_category and 1 < column.n_chunks() <= len(column) / SHORTEST:
                    return _chunks([chunk.to_numpy() for chunk in column.get_chunks()])
                return super().read(column.to_numpy(), as_category)
            if not as_category:
                return column.cast(polars.Float64).to_numpy()
        if dtype == polars.Enum:
            return self._coded(column.to_physical(), dtype.categories, declared=True)
        if len(column) <= FEW_ROWS or dtype in (polars.Object, polars.Null):
            return Coded.row_by_row(column.to_list())
        if dtype == polars.Categorical:  # its codes may be shared with any other column's
            values = column.gather(column.arg_unique()).drop_nulls()
            own = values.to_physical().to_numpy()
            positions = np.zeros(int(own.max(initial=0)) + 1, np.intp)
            positions[own] = np.arange(len(own))
            codes = self._codes(column.to_physical())
            return Coded(codes, len(positions), lambda at: values[positions[at]].to_list())
        values = column.unique().drop_nulls()
        if dtype == polars.String:
            return self._coded(column.cast(polars.Enum(values)).to_physical(), values)
        return self._coded(column.rank("dense") - 1, values.sort())

    def _coded(self, codes: Any, values: Any, declared: bool = False) -> Coded:
        return Coded(self._codes(codes), len(values), lambda at: values[at].to_list(), declared)

    @staticmethod
    def _codes(codes: Any) -> np.ndarray:
        if codes.null_count():
            codes = codes.cast(sys.modules["polars"].Int32).fill_null(-1)
        return codes.to_numpy()


class ArrowReader(Reader):
    def labels(self, table: Any) -> list[Any]:
        return table.column_names

    def columns(self, table: Any) -> Iterable[Any]:
        return table.columns

    def unpacked(self, table: Any) -> Any:
        arrow = sys.modules["pyarrow"]
        if arrow.FixedSizeListType not in map(type, table.schema.types):
            return table
        from pyarrow import compute

        columns, names = [], []
        for name, column in zip(table.column_names, table.columns, strict=True):
            if isinstance(column.type, arrow.FixedSizeListType):
                count = column.type.list_size
                columns += [compute.list_element(column, place) for place in range(count)]
                names += _item_names(name, count)
            else:
                columns.append(column)
                names.append(name)
        return self.unpacked(arrow.table(columns, names))

    def simplified(self, column: Any) -> Any:
        return simplified(column)

    def whole(self, table: Any) -> Any:
        arrow = sys.modules["pyarrow"]
        if not _is_small(table):
            return None
        first, *others = table.schema.types
        if first not in (arrow.float32(), arrow.float64()) or not all(map(first.equals, others)):
            return None
        (batch,) = [part for part in arrow.table(table).combine_chunks().to_batches() if len(part)]
        return batch.to_tensor(null_to_nan=True).to_numpy()

    def read(self, column: Any, as_category: bool) -> Column:
        arrow, column = sys.modules["pyarrow"], simplified(column)
        types, dtype = arrow.types, column.type
        if types.is_temporal(dtype) or types.is_nested(dtype):
            raise _unreadable(dtype, types.is_temporal(dtype))
        if isinstance(column, arrow.Array):
            column = arrow.chunked_array([column])
        if types.is_integer(dtype) or types.is_floating(dtype) or types.is_boolean(dtype):
            if not column.null_count:
                if not as_category and 1 < column.num_chunks <= len(column) / SHORTEST:
                    return _chunks([part.to_numpy(zero_copy_only=False) for part in column.chunks])
                return super().read(column.to_numpy(), as_category)
            if not as_category:
                return column.cast(arrow.float64(), safe=False).to_numpy()
        declared = types.is_dictionary(dtype)
        if len(column) <= FEW_ROWS and not declared:
            return Coded.row_by_row(column.to_pylist())
        column = column if declared else column.dictionary_encode()
        merged = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        codes, values = merged.indices, merged.dictionary
        if codes.null_count:
            codes = codes.cast(arrow.int32()).fill_null(-1)
        return Coded(
            codes.to_numpy(), len(values), lambda at: values.take(at).to_pylist(), declared
        )


NUMPY, PANDAS, POLARS, ARROW = Reader(), PandasReader(), PolarsReader(), ArrowReader()


def open_table(X: Any) -> tuple[Any, Reader | None]:
    """X as a table and its reader, or as it is if it is no table."""
    if isinstance(X, np.ndarray | list):
        return X, None
    if dependencies.is_narwhals_dataframe(X):
        X = X.to_native()
    if dependencies.is_pandas_dataframe(X):
        return X, PANDAS
    if dependencies.is_polars_dataframe(X):
        return X, POLARS
    if dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a polars LazyFrame. Call its collect() first.")
    if isinstance(X, _arrow_types("Table", "RecordBatch")):
        return X, ARROW
    if dependencies.is_into_dataframe(X):
        return narwhals.from_native(X, eager_only=True).to_arrow(), ARROW
    return X, None


def series_reader(y: Any) -> Reader | None:
    if dependencies.is_narwhals_series(y):
        return None
    if dependencies.is_pandas_series(y):
        return PANDAS
    if dependencies.is_polars_series(y):
        return POLARS
    return ARROW if isinstance(y, _arrow_types("Array", "ChunkedArray")) else None


def _arrow_types(*names: str) -> tuple[type, ...]:
    arrow = dependencies.get_pyarrow()
    return tuple(getattr(arrow, name) for name in names) if arrow else ()
