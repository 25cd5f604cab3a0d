"""A summary's model as it acts on new rows, and the limits of the probabilities that it gives.

Coefficients stay centred, since a timestamp's variance would cancel against the intercept's.
Arrays over rows have the rows on their last axis, which keeps NumPy's inner loops long.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from ..read.inputs import Design, read_like
from ..read.schema import Schema
from ..read.weights import checked_offsets, needed_offset
from ..remote.partitions import check_in_memory
from ..sources import rows


class Predictor(NamedTuple):
    """Arrays over terms have the intercept first, and leave out the first class."""

    schema: Schema
    places: np.ndarray  # of each later term in `coef_`
    centre: np.ndarray  # of each later term
    coefficients: np.ndarray  # (classes - 1, terms)
    covariance: np.ndarray | None  # (classes - 1, terms, classes - 1, terms)
    withheld: np.ndarray  # a mask of the terms that have no standard error in some class
    separated: np.ndarray  # and of those that have no finite estimate
    has_offset: bool
    has_weights: bool

    def on(self, X: Any, offset: Any, all_levels: bool) -> OnRows:
        check_in_memory(X, "This method")
        needed_offset(offset, self.has_offset)
        design = read_like(X, self.schema, "the model", all_levels=all_levels)
        n_rivals, n_rows = len(self.coefficients), design.matrix.n_rows
        offsets = checked_offsets(offset, n_rows, 1 if n_rivals == 1 else n_rivals + 1)
        if offsets is not None and n_rivals > 1:
            offsets = offsets[:, 1:] - offsets[:, :1]
        return OnRows(self._with_columns(design), design, offsets)

    def _with_columns(self, design: Design) -> Predictor:
        """With a term for each of the matrix's columns. Levels that had none are held at zero."""
        places = np.arange(design.matrix.n_columns) if design.places is None else design.places
        terms = np.full(self.schema.starts()[-1], -1)
        terms[self.places] = 1 + np.arange(len(self.places))
        terms = np.append(0, terms[places])
        fitted, covariance = terms >= 0, self.covariance
        if covariance is not None:
            covariance = covariance.take(terms, 1).take(terms, 3) * fitted * fitted[:, None, None]
        return self._replace(
            places=places,
            centre=(np.append(0, self.centre)[terms] * fitted)[1:],
            coefficients=self.coefficients[:, terms] * fitted,
            covariance=covariance,
            withheld=self.withheld[terms] & fitted,
            separated=self.separated[terms] & fitted,
        )


class OnRows(NamedTuple):
    model: Predictor
    design: Design
    offsets: np.ndarray | None

    def pieces(self, width: int) -> Iterator[tuple[slice, Any, np.ndarray]]:
        """As `rows.pieces` gives them, with their margins against the first class."""
        matrix, model = self.design.matrix, self.model
        for part, X in rows.matrix_pieces(matrix, None, model.centre, width):
            with np.errstate(invalid="ignore"):
                margins = (X @ model.coefficients.T).T
            if not np.isfinite(margins).all():
                matrix.check_finite()
            yield part, X, margins if self.offsets is None else margins + self.offsets[part].T


def probability_limits(data: OnRows, critical_value: float) -> np.ndarray:
    """Wald's limits for each class's log odds, as probabilities of shape (rows, classes, 2).

    Of two classes, only the second is given.
    """
    model, n_rows = data.model, data.design.matrix.n_rows
    n_rivals, n_terms = model.coefficients.shape
    limits = np.full((n_rows, 1 if n_rivals == 1 else n_rivals + 1, 2), np.nan)
    if model.covariance is None or model.withheld[0]:
        return limits
    withheld = np.flatnonzero(model.withheld)
    zeros = -model.centre[withheld - 1]
    for part, X, margins in data.pieces(max(n_terms, n_rivals**2)):
        log_odds, variances = _log_odds(margins, _margin_covariance(X, model.covariance))
        half = critical_value * np.sqrt(np.maximum(variances, 0))
        if len(withheld):
            half[:, (rows.dense(X[:, withheld]) != zeros).any(axis=1)] = np.nan
        limits[part, :, 0], limits[part, :, 1] = (log_odds - half).T, (log_odds + half).T
    return expit(limits, out=limits)


def _margin_covariance(X: Any, covariance: np.ndarray) -> np.ndarray:
    n_rivals = len(covariance)
    result = np.empty((n_rivals, n_rivals, X.shape[0]))
    for a, b in zip(*np.tril_indices(n_rivals), strict=True):
        images = X @ covariance[a, :, b]
        forms = (X * images).sum(axis=1) if sparse.issparse(X) else np.vecdot(X, images)
        result[a, b] = result[b, a] = forms
    return result


def _log_odds(margins: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each class against all others, with their variances by the delta method."""
    if len(margins) == 1:
        return margins, covariance[0]
    margins = np.vstack([np.zeros(margins.shape[1]), margins])
    log_odds, variances = np.empty((2, *margins.shape))
    for k in range(len(margins)):
        others = margins.copy()
        others[k] = -np.inf
        rest = logsumexp(others, axis=0)
        gradient = -np.exp(others - rest)
        gradient[k] = 1
        log_odds[k] = margins[k] - rest
        variances[k] = np.einsum("ai,abi,bi->i", gradient[1:], covariance, gradient[1:])
    return log_odds, variances
