"""Convert Arrow's rarer encodings to those that all of its functions take."""

import sys
from typing import Any


def simplified(column: Any) -> Any:
    """An array or a chunked array with the same values. Common types come back untouched.

    A dictionary column comes back as one array.
    """
    arrow, dtype = sys.modules["pyarrow"], column.type
    types = arrow.types
    if types.is_primitive(dtype):
        return column
    if types.is_dictionary(dtype):
        return _one_dictionary(getattr(column, "chunks", [column])) if len(column) else column
    if types.is_run_end_encoded(dtype):
        from pyarrow import compute

        return simplified(compute.run_end_decode(column))
    if types.is_string_view(dtype):
        return column.cast(arrow.large_string())
    if types.is_binary_view(dtype):
        return column.cast(arrow.large_binary())
    if types.is_decimal(dtype) and dtype.bit_width < 128:
        return column.cast(arrow.decimal128(dtype.precision, dtype.scale))
    return column.cast(arrow.bool_()) if isinstance(dtype, arrow.Bool8Type) else column


def _one_dictionary(chunks: list[Any]) -> Any:
    arrow, recoded = sys.modules["pyarrow"], []
    for chunk in chunks:
        values = simplified(chunk.dictionary)
        if len(chunks) == 1 and values.type == chunk.type.value_type:
            return chunk
        # Arrow joins dictionaries only if they hold no null and the codes are wide enough for
        # all levels. Encoding the values anew moves their nulls into 32-bit codes.
        recoded.append(values.dictionary_encode().take(chunk.indices))
    return arrow.chunked_array(recoded).combine_chunks()
