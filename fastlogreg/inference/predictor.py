"""A summary's model as it acts on new rows, and the limits of the probabilities that it gives.

Coefficients stay centred, since a timestamp's variance would cancel against the intercept's.
Arrays over rows have the rows on their last axis, which keeps NumPy's inner loops long.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from ..kernels.runtime.limits import allowed_threads, serial_blas
from ..read.inputs import Design, read_like
from ..read.schema import Schema
from ..read.weights import checked_offsets, needed_offset
from ..remote.partitions import check_in_memory
from ..sources import rows
from ..sources.matrices import SparseMatrix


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
    n_threads: int | None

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


class Piece(NamedTuple):
    """Some rows. Levels stay codes, so that the work does not grow with their number."""

    rows: slice
    X: Any  # a 1 and the centred numeric columns, dense or CSR
    terms: np.ndarray  # (categories, rows). A level that has no term has one past the last
    margins: np.ndarray  # against the first class

    def sums(self, factors: np.ndarray, n_terms: int) -> np.ndarray:
        """For each line of `factors`, the sum of the whole rows times it."""
        sums = np.zeros((len(factors), n_terms + 1))
        if count := len(self.terms):
            places, starts = self.terms.T.ravel(), np.arange(0, self.terms.size + 1, count)
            shape = self.terms.shape[1], n_terms + 1
            sums += factors @ sparse.csr_array((np.ones(len(places)), places, starts), shape)
        sums[:, : self.X.shape[1]] = factors @ self.X
        return sums[:, :-1]


def padded(values: np.ndarray, *axes: int) -> np.ndarray:
    """With a zero after the last term, along these axes."""
    return np.pad(values, [(0, int(axis in axes)) for axis in range(values.ndim)])


class OnRows(NamedTuple):
    model: Predictor
    design: Design
    offsets: np.ndarray | None

    def map[T](self, function: Callable[[Piece], T], width: int) -> Iterator[T]:
        """Over all pieces in order, on threads. It will make `width` values of each row."""
        matrix, model = self.design.matrix, self.model
        numeric = matrix.select(np.arange(matrix.n_numeric)) if matrix.categories else matrix
        stored = 0 if isinstance(matrix, SparseMatrix) else matrix.n_numeric
        step = max(256, rows.CHUNK // max(width, stored, 8))
        coefficients, tables, first = padded(model.coefficients, 1), [], 1 + matrix.n_numeric
        for codes, levels, n_levels in matrix.categories:
            tables.append((codes, np.where(levels < 0, 1 + matrix.n_columns, first + levels)))
            first += n_levels

        @serial_blas()
        @np.errstate(invalid="ignore")
        def work(start: int) -> T:
            count = min(step, matrix.n_rows - start)
            part = slice(start, start + count)
            X = rows.written_out(numeric, part, count, model.centre[: matrix.n_numeric])
            terms = np.empty((len(tables), count), np.intp)
            for line, (codes, table) in zip(terms, tables, strict=True):
                line[:] = table[codes[part].astype(np.intp) + 1]
            margins = (X @ coefficients[:, : X.shape[1]].T).T + coefficients[:, terms].sum(axis=1)
            if not np.isfinite(margins).all():
                matrix.check_finite()
            if self.offsets is not None:
                margins += self.offsets[part].T
            return function(Piece(part, X, terms, margins))

        n_threads = allowed_threads(model.n_threads)
        with serial_blas(), ThreadPoolExecutor(n_threads) as pool:
            yield from pool.map(work, range(0, matrix.n_rows, step), buffersize=2 * n_threads)


def probability_limits(data: OnRows, critical_value: float) -> np.ndarray:
    """Wald's limits for each class's log odds, as probabilities of shape (rows, classes, 2).

    Of two classes, only the second is given.
    """
    model, matrix = data.model, data.design.matrix
    n_rivals = len(model.coefficients)
    limits = np.full((matrix.n_rows, 1 if n_rivals == 1 else n_rivals + 1, 2), np.nan)
    if model.covariance is None or model.withheld[0]:
        return limits
    withheld = padded(model.withheld, 0)
    columns = np.flatnonzero(withheld[: 1 + matrix.n_numeric])
    blocks = padded(model.covariance, 1, 3).swapaxes(1, 2).copy()

    def fill(piece: Piece) -> None:
        log_odds, variances = _log_odds(piece.margins, _margin_covariance(piece, blocks))
        half = critical_value * np.sqrt(np.maximum(variances, 0))
        if withheld.any():
            half[:, withheld[piece.terms].any(axis=0)] = np.nan
            zeros = -model.centre[columns - 1]
            half[:, (rows.dense(piece.X[:, columns]) != zeros).any(axis=1)] = np.nan
        limits[piece.rows, :, 0] = expit(log_odds - half).T
        limits[piece.rows, :, 1] = expit(log_odds + half).T

    for _ in data.map(fill, max(1 + matrix.n_numeric, n_rivals**2)):
        pass
    return limits


def _margin_covariance(piece: Piece, blocks: np.ndarray) -> np.ndarray:
    """`blocks` holds the coefficients' covariance for each pair of classes."""
    X, terms, width = piece.X, piece.terms, piece.X.shape[1]
    result = np.empty((len(blocks), len(blocks), X.shape[0]))
    for a, b in zip(*np.tril_indices(len(blocks)), strict=True):
        block = blocks[a, b]
        images, forms = X @ block[:width, :width], np.zeros(X.shape[0])
        if len(terms):
            across = block[:, :width] + block[:width].T
            for own in terms:
                images += across.take(own, axis=0)
                forms += block.take(own * len(block) + terms).sum(axis=0)
        forms += (X * images).sum(axis=1) if sparse.issparse(X) else np.vecdot(X, images)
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
