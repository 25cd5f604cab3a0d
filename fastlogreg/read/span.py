"""Restate wide dense rows in an orthonormal basis of their span, which has a column for each row.

Under a ridge that is the same for all columns, the optimum lies in that span and no length changes,
so the problem is the very same. Its Hessian is far smaller, and its columns correlate far less.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ..sources.matrices import FLOAT64, Matrix, RowMatrix, TableMatrix

MOST_VALUES = 1 << 24  # of X, which is copied in float64
FLATTEST = 1e-9  # of the longest row's square: each row needs this much outside the others' span


class Span(NamedTuple):
    centre: np.ndarray
    basis: np.ndarray  # (columns, rows)

    def expand(self, coefficients: np.ndarray) -> np.ndarray:
        """Coefficients of the columns from those of the basis, both with the intercepts first."""
        slopes = self.basis @ coefficients[1:]
        return np.vstack([coefficients[0] - self.centre @ slopes, slopes])


def in_span(matrix: Matrix, centred: bool) -> tuple[Matrix, Span] | None:
    """The rows in the basis, and the basis. None where that would not pay, or not be exact."""
    n_rows, n_columns = matrix.n_rows, matrix.n_columns
    dense = isinstance(matrix, RowMatrix | TableMatrix) and not matrix.categories
    if not dense or n_columns < 2 * n_rows or n_rows * n_columns > MOST_VALUES:
        return None
    centre = matrix.centre() if centred else np.zeros(n_columns)
    with np.errstate(all="ignore"):
        rows = np.subtract(matrix.numeric_rows(slice(0, n_rows)), centre, dtype=FLOAT64)
        products = rows @ rows.T
    if not (np.isfinite(products).all() and (largest := products.diagonal().max()) > 1e-200):
        return None
    factor, order, rank, _ = lapack.dpstrf(products, tol=FLATTEST * largest, lower=True)
    if rank < n_rows:
        return None
    factor, order = np.tril(factor), order - 1
    basis = blas.dtrsm(1.0, factor, rows[order].T, side=1, lower=True, trans_a=1, overwrite_b=True)
    return RowMatrix(np.ascontiguousarray(factor[np.argsort(order)])), Span(centre, basis)
