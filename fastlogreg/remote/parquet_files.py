"""Parquet files as one table, though their columns and types may differ."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as arrow
from pyarrow import compute, dataset, types

from .batch import naming

TEXT = arrow.large_string()


class File:
    """A file, with the columns that its folders' names give it."""

    def __init__(self, fragment: Any, constants: dict[str, Any]) -> None:
        self.path = fragment.path
        with naming(self.path):
            self.stored, self.n_rows = fragment.physical_schema, fragment.metadata.num_rows
        # polars keeps a folder's column in the file too, where it has its true type.
        self._constants = {n: v for n, v in constants.items() if n not in self.stored.names}
        self.types = {field.name: _common_form(field.type) for field in self.stored}
        self.types |= {name: value.type for name, value in self._constants.items()}
        # Parquet stores text as codes, and expanding those would cost more than the fit.
        text = [field.name for field in self.stored if self.types[field.name] == TEXT]
        self._undeclared = {n for n in text if not types.is_dictionary(self.stored.field(n).type)}
        if self._undeclared:
            coded = dataset.ParquetFileFormat(read_options={"dictionary_columns": text})
            fragment = coded.make_fragment(self.path, fragment.filesystem)
        self._fragment = fragment

    def read(self, joined: dict[str, Any], n_rows: int) -> Iterator[dict[str, Any]]:
        """Columns of the `joined` types, `n_rows` at a time. Arrow's reading ahead has no bound."""
        pieces = self._fragment.to_batches(
            columns=[name for name in joined if name in self.stored.names],
            batch_size=n_rows,
            batch_readahead=0,
            fragment_scan_options=dataset.ParquetFragmentScanOptions(pre_buffer=False),
        )
        for piece in pieces:
            yield {name: self._column(piece, name, dtype) for name, dtype in joined.items()}

    def _column(self, piece: Any, name: str, dtype: Any) -> Any:
        if name in self._constants:
            column = arrow.repeat(self._constants[name], len(piece))
        else:
            column = piece[name] if name in self.types else arrow.nulls(len(piece))
        if dtype == TEXT and types.is_dictionary(column.type):
            return _sorted(column) if name in self._undeclared else column
        if column.type == dtype:
            return column
        with naming(f"column {name!r} of {self.path}"):  # a huge integer may round to a float
            return column.cast(dtype, safe=not types.is_floating(dtype))


def _common_form(dtype: Any) -> Any:
    """Writers hold text in several ways, which Arrow would not all join."""
    dtype = dtype.value_type if types.is_dictionary(dtype) else dtype
    return TEXT if types.is_string(dtype) or types.is_string_view(dtype) else dtype


def _sorted(column: Any) -> Any:
    """Parquet numbers text as it meets it, and a dictionary's order would be that of the levels."""
    order = compute.sort_indices(column.dictionary)
    codes = compute.sort_indices(order).cast("int32").take(column.indices)
    return arrow.DictionaryArray.from_arrays(codes, column.dictionary.take(order))


def open_files(path: Any) -> list[File]:
    found = dataset.dataset(path, format="parquet")
    if not found.files:
        raise ValueError(f"There are no Parquet files in {os.fspath(path)!r}.")
    folders = _folder_columns(path, found.files)
    return [
        File(fragment, {name: values[place] for name, values in folders.items()})
        for place, fragment in enumerate(found.get_fragments())
    ]


def _folder_columns(path: Any, files: list[str]) -> dict[str, Any]:
    """For each key of a `key=value` folder, each file's value.

    Arrow's own guess at their types knows no booleans, and fails if the files hold the key too.
    """
    keys = dict.fromkeys(key for file in files for key in re.findall(r"([^/=]+)=[^/]*/", file))
    if not keys:
        return {}
    as_text = arrow.schema((unquote(key), TEXT) for key in keys)
    keyed = dataset.dataset(path, as_text, format="parquet", partitioning="hive")
    rows = [dataset.get_partition_keys(f.partition_expression) for f in keyed.get_fragments()]
    return {
        name: _typed(arrow.array([row.get(name) for row in rows], TEXT))
        for name in as_text.names
        if any(name in row for row in rows)  # folders above `path` do not count
    }


def _typed(text: Any) -> Any:
    for dtype in arrow.int64(), arrow.float64(), arrow.bool_():
        with contextlib.suppress(arrow.ArrowInvalid):
            return text.cast(dtype)
    return text


def joined_type(files: list[File], name: str, may_be_absent: bool) -> Any:
    """The type that holds every file's values of a column. Only text `may_be_absent` from some."""
    examples: dict[Any, File] = {}
    for file in files:
        if file.n_rows:  # the types of an empty file are often its writer's guess
            examples.setdefault(file.types.get(name, arrow.null()), file)
    joined = arrow.null()
    for dtype, file in examples.items():
        schemas = [arrow.schema({name: joined}), arrow.schema({name: dtype})]
        try:
            joined = arrow.unify_schemas(schemas, promote_options="permissive").types[0]
        except arrow.ArrowInvalid, arrow.ArrowTypeError:
            raise ValueError(
                f"Column {name!r} holds {dtype} in {file.path}, but {joined} in the files before "
                "it. Write them with one type, or leave the column out of columns=."
            ) from None
    if (lacking := examples.get(arrow.null())) and not (may_be_absent and joined == TEXT):
        raise ValueError(
            f"Column {name!r} is absent or empty in {lacking.path}, and only a text feature may "
            "have missing values. Fill it in, or leave out that file or the column."
        )
    return joined
