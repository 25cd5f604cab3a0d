"""Which columns a stream keeps moments of, and a batch's rows cut into those and the rest.

Columns go by their places in `coef_`. The *head* has moments, and the *tail* only a diagonal.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...sources.matrices import FLOAT64, Matrix, SparseMatrix

MOST_DENSE = 2048
MOST_SPARSE = 128  # columns of a sparse X, or levels of one category
MOST_LEVELS = 256
MOST_SCORES = 512
UNSCALED = 4.0  # a full column's mean square, past which it is taken for a raw measurement


class Entries(NamedTuple):
    """Rows in CSR form."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray

    def margins(self, slopes: np.ndarray) -> np.ndarray:
        """Only the slopes in use are read."""
        shape = len(self.starts) - 1, len(self.values)
        rows = sparse.csr_array((self.values, np.arange(shape[1]), self.starts), shape)
        return rows @ slopes[self.columns].astype(FLOAT64)


def first_head(matrix: Matrix, places: np.ndarray | None, n_scores: int) -> np.ndarray:
    """The numeric columns of the head. A sparse X gives those that a diagonal would serve worst."""
    head = np.arange(min(matrix.n_numeric, MOST_DENSE) if n_scores <= MOST_SCORES else 0)
    if isinstance(matrix, SparseMatrix) and matrix.n_columns > MOST_SPARSE and len(head):
        values, columns, starts = matrix.layout
        if 4 * starts[-1] < matrix.n_rows * matrix.n_columns:
            count = min(matrix.n_rows, 256)
            used, own = np.unique(columns[: starts[count]], return_inverse=True)
            squares = np.bincount(own, values[: len(own)].astype(FLOAT64) ** 2)
            raw = (np.bincount(own) >= max(count / 2, 8)) & (squares > UNSCALED * count)
            head = used[raw][:MOST_SPARSE].astype(np.intp)
    return head if places is None else places[head]


def joining_levels(head: np.ndarray, categories: list[tuple[np.ndarray, int]]) -> np.ndarray:
    """Levels for the head. Each category is the places of its levels, and how many are not new."""
    held = [np.isin(levels, head) for levels, _ in categories]
    room, joining = MOST_LEVELS - sum(int(each.sum()) for each in held), [head[:0]]
    for c in sorted(range(len(held)), key=lambda c: len(held[c])):
        (levels, n_old), n_held = categories[c], int(held[c].sum())
        if n_held == n_old and len(levels) <= min(MOST_SPARSE, n_held + room):
            joining.append(levels[~held[c]])
            room -= len(joining[-1])
    return np.concatenate(joining)


def split(
    matrix: Matrix, places: np.ndarray | None, head: np.ndarray, rows: np.ndarray | slice
) -> tuple[np.ndarray, Entries | None]:
    """The head as a float64 array, and the tail, in which the head's entries are zero."""
    n_numeric = matrix.n_numeric
    if isinstance(matrix, SparseMatrix):
        csr = matrix.csr if isinstance(rows, slice) else matrix.csr[rows]
        numbers, stop = np.empty((csr.shape[0], 0)), csr.indptr[-1]
        entries = Entries(csr.data[:stop], csr.indices[:stop], csr.indptr)
    else:
        count = matrix.n_rows if isinstance(rows, slice) else len(rows)
        numbers = matrix.numeric_rows(rows) if n_numeric else np.empty((count, 0))
        numbers = numbers.astype(FLOAT64, copy=False)
        in_head = n_numeric if len(head) >= n_numeric else 0  # which then begins with them
        if in_head == matrix.n_columns == len(head):
            return numbers, None
        entries = _table_entries(matrix, places, numbers[:, in_head:], rows)
        numbers = numbers[:, :in_head]
    if len(head) == numbers.shape[1]:
        return numbers, entries
    by_place = head.argsort()
    slots = by_place.take(head[by_place].searchsorted(entries.columns), mode="clip")
    in_tail = head[slots] != entries.columns
    slots += len(head) * np.arange(len(numbers)).repeat(np.diff(entries.starts))
    X = np.bincount(slots, entries.values * ~in_tail, len(numbers) * len(head))
    X = X.astype(FLOAT64, copy=False).reshape(len(numbers), len(head))
    X[:, : numbers.shape[1]] = numbers
    return X, entries._replace(values=entries.values * in_tail) if in_tail.any() else None


def _table_entries(
    matrix: Matrix, places: np.ndarray | None, numbers: np.ndarray, rows: np.ndarray | slice
) -> Entries:
    count, width = numbers.shape
    values = np.hstack([numbers, np.empty((count, len(matrix.categories)))])
    columns, first = np.tile(np.arange(values.shape[1]), (count, 1)), matrix.n_numeric
    for j, (codes, levels, n_levels) in enumerate(matrix.categories, width):
        own = levels[codes[rows].astype(np.intp) + 1]
        values[:, j], columns[:, j] = own >= 0, first + np.maximum(own, 0)
        first += n_levels
    columns = columns if places is None else places[columns]
    return Entries(values.ravel(), columns.ravel(), np.arange(count + 1) * values.shape[1])
