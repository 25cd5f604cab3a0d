"""A model by input column, where a category's levels count as one: shares and importances."""

from typing import Any

import numpy as np
from scipy import sparse

from ..read.inputs import Design, read_like
from ..read.schema import Schema
from ..remote.partitions import check_in_memory
from ..sources import rows
from ..sources.matrices import SparseMatrix
from .array_api import reads_numpy_attributes
from .fitted import dense_coef, schema_of


class ByColumn:
    """The methods of both estimators that give one figure for each column of X."""

    @property
    def column_importances_(self) -> np.ndarray:
        """One value for each column of X, for the `importance_getter` of a selector.

        It is the absolute coefficient, or for a category the standard deviation of its levels'
        coefficients, summed over the rows of `coef_`.
        """
        coef, schema = dense_coef(self), schema_of(self)
        if not schema.categories:
            return abs(coef).sum(axis=0)
        starts = schema.starts()
        sizes = abs(coef[:, starts[:-1]])
        for j in schema.categories:
            sizes[:, j] = coef[:, starts[j] : starts[j + 1]].std(axis=1)
        return sizes.sum(axis=0)

    @reads_numpy_attributes
    def contributions(self, X: Any, background: Any = None) -> Any:
        """Each column's share of each row's margin.

        With `intercept_` and any offset, they sum to `decision_function(X)`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            With the columns of the fit.
        background : the same, or None, default=None
            Rows whose mean share is subtracted. The results are then interventional SHAP values,
            and the background's mean margin takes the intercept's place in their sum.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
            In float64. For two classes, they are shares of the log odds of `classes_[1]`. Sparse
            X without a background gives a SciPy sparse array.

        Examples
        --------
        >>> import pandas as pd
        >>> from fastlogreg import LogisticRegression
        >>> X = pd.DataFrame({"debt": [0, 1, 2, 3], "home": ["own", "own", "own", "rent"]})
        >>> model = LogisticRegression().fit(X, [0, 0, 1, 1])
        >>> model.contributions(X[3:], background=X).round(1)
        array([[1.4, 0.2]])
        """
        design, slopes = _read(self, X)
        matrix = design.matrix
        if not isinstance(matrix, SparseMatrix):
            shares = _dense_shares(design, slopes)
        elif background is None:
            matrix.check_finite()
            return _sparse_shares(matrix.csr, slopes)
        else:
            matrix.check_finite()
            shares = matrix.csr.toarray()[:, :, None] * slopes
        if background is not None:
            shares -= _mean_shares(*_read(self, background))
        return shares[:, :, 0] if slopes.shape[1] == 1 else shares


def _read(model: Any, X: Any) -> tuple[Design, np.ndarray]:
    """With the coefficients of its matrix's columns, of shape (columns, scores)."""
    coef = dense_coef(model)
    check_in_memory(X, "contributions")
    design = read_like(X, schema_of(model), type(model).__name__, all_levels=False)
    return design, (coef if design.places is None else coef[:, design.places]).T.astype(np.float64)


def _owners(schema: Schema, places: np.ndarray | None) -> np.ndarray:
    return np.arange(schema.n_features) if places is None else schema.owners()[places]


def _dense_shares(design: Design, slopes: np.ndarray) -> np.ndarray:
    matrix, owners = design.matrix, _owners(design.schema, design.places)
    shares = np.zeros((matrix.n_rows, design.schema.n_features, slopes.shape[1]))
    first, step = matrix.n_numeric, max(rows.CHUNK // max(shares[0].size, 1), 1)
    for start in range(0, matrix.n_rows if first else 0, step):
        piece = shares[start : start + step]
        values = matrix.numeric_rows(slice(start, start + step))
        if not np.isfinite(values).all():
            matrix.check_finite()
        if design.places is None:
            np.multiply(values[:, :, None], slopes, out=piece)
        else:
            piece[:, owners[:first]] = values[:, :, None] * slopes[:first]
    for codes, levels, n_levels in matrix.categories:
        own = np.vstack([slopes[first : first + n_levels], np.zeros(slopes.shape[1])])
        shares[:, owners[first]] = own[levels][codes.astype(np.intp) + 1]  # -1 reads the zeros
        first += n_levels
    return shares


def _sparse_shares(csr: Any, slopes: np.ndarray) -> Any:
    entries, n_scores = sparse.coo_array(csr), slopes.shape[1]
    values = (entries.data[:, None] * slopes[entries.col]).ravel()
    if n_scores == 1:
        return sparse.csr_array((values, entries.coords), csr.shape)
    scores = np.tile(np.arange(n_scores), entries.nnz)
    places = (*(axis.repeat(n_scores) for axis in entries.coords), scores)
    return sparse.coo_array((values, places), (*csr.shape, n_scores))


def _mean_shares(design: Design, slopes: np.ndarray) -> np.ndarray:
    matrix = design.matrix
    pieces = rows.matrix_pieces(matrix, None, np.zeros(matrix.n_columns), 1)
    with np.errstate(invalid="ignore"):
        means: Any = sum(np.ones(X.shape[0]) @ X[:, 1:] for _, X in pieces) / matrix.n_rows
    if not np.isfinite(means).all():
        matrix.check_finite()
    shares = np.zeros((design.schema.n_features, slopes.shape[1]))
    np.add.at(shares, _owners(design.schema, design.places), means[:, None] * slopes)
    return shares
