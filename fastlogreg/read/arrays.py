"""Choose the layout for an array, a sparse matrix or anything that converts to one."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ..devices import on_host
from ..kernels.runtime.memory import COLUMN_DTYPES
from ..sources.matrices import FLOAT32, FLOAT64, Matrix, RowMatrix, SparseMatrix, TableMatrix

READABLE = {*COLUMN_DTYPES, np.dtype(bool)}
TEXT_ADVICE = (
    "X holds text, and only a data frame says which columns are categorical. Pass one, or name "
    "the columns in categorical_features. A ColumnTransformer gives a frame after "
    "set_output(transform='pandas')."
)


def with_standard_dtype(values: Any) -> Any:
    """Any library's array as NumPy's, in this machine's byte order and without bfloat16."""
    values = on_host(values)
    if not isinstance(dtype := getattr(values, "dtype", None), np.dtype):
        return values
    if dtype.kind == "V" and np.can_cast(dtype, FLOAT32):
        return values.astype(FLOAT32)
    return values if dtype.isnative else values.astype(dtype.newbyteorder("="))


def checked_array(X: Any) -> Any:
    """X as a two-dimensional array or CSR matrix of a dtype that the kernels read."""
    X = on_host(X)
    if sparse.issparse(X):
        _check_structure(X)
        if X.format == "csr" and X.dtype in READABLE and X.ndim == 2 and min(X.shape):
            return X
    elif isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data) if X.mask.any() else X.data
    if isinstance(X, np.ndarray) and X.dtype in READABLE and X.ndim == 2 and X.size:
        return np.asarray(X)
    X = with_standard_dtype(X)
    try:
        X = check_array(
            X, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, input_name="X"
        )
    except ValueError as error:
        if not _holds_text(X):
            raise
        raise ValueError(f"{str(error).rstrip('.')}. {TEXT_ADVICE}") from None
    if X.dtype in READABLE:
        return X
    return X.astype(FLOAT32 if X.dtype.kind == "f" and X.dtype.itemsize <= 4 else FLOAT64)


def _holds_text(X: Any) -> bool:
    table = np.asarray(X, object) if isinstance(X, list | tuple) else X
    if not isinstance(table, np.ndarray) or table.ndim != 2 or table.dtype.kind not in "OUT":
        return False
    return any(isinstance(value, str) for value in table.flat)


def as_matrix(X: Any) -> Matrix:
    """The layout for what `checked_array` returned."""
    if not isinstance(X, np.ndarray):
        return SparseMatrix(X)
    if X.flags.c_contiguous and X.flags.aligned:
        return RowMatrix(X)
    if not X.flags.aligned or any(stride < 0 or stride % X.itemsize for stride in X.strides):
        return RowMatrix(X.copy())
    return TableMatrix(X.T) if X.strides[0] == X.itemsize else RowMatrix(X)


def _check_structure(X: Any) -> None:
    """Neither the kernels nor SciPy's conversions check bounds."""
    if X.ndim != 2:
        return
    if X.format == "coo":
        for indices, size in zip(X.coords, X.shape, strict=True):
            _check_indices(indices, len(X.data), size)
    elif X.format in ("csr", "csc", "bsr"):
        blocks = np.floor_divide(X.shape, getattr(X, "blocksize", 1))
        n_lines, size = blocks[::-1] if X.format == "csc" else blocks
        indptr = X.indptr
        if (
            indptr.dtype.kind != "i"
            or indptr.shape != (n_lines + 1,)
            or indptr[0] != 0
            or indptr[-1] > len(X.data)
            or (indptr[1:] < indptr[:-1]).any()
        ):
            raise ValueError(
                f"Sparse X is malformed: indptr must hold {n_lines + 1} integers that rise from 0 "
                "to at most the number of stored values."
            )
        _check_indices(X.indices[: indptr[-1]], indptr[-1], size)


def _check_indices(indices: np.ndarray, count: int, size: int) -> None:
    if indices.dtype.kind != "i" or indices.shape != (count,):
        raise ValueError("Sparse X is malformed: it needs one integer index for each stored value.")
    # Read as unsigned, a negative index is huge, so one scan checks both ends.
    limit = min(size, np.iinfo(indices.dtype).max + 1)
    if count and indices.view(f"u{indices.itemsize}").max() >= limit:
        bad = indices[(indices < 0) | (indices >= size)][0]
        raise ValueError(f"Sparse X is malformed: index {bad} is out of range for size {size}.")
