"""The state of dual ascent on a block, for each layout. See `solvers/stochastic/dual.py`."""

from ..block import Block
from ..matrices import Matrix, SparseMatrix
from .base import Ascent, Setting
from .dense import DenseAscent
from .sparse import SparseAscent, row_lengths

__all__ = ["Ascent", "Setting", "kind_for"]

BUDGET = 1 << 30  # bytes that guesses and a copy may take, or twice X's entries in float32 if more


def _is_dense(matrix: Matrix) -> bool:
    stored = matrix.n_numeric + len(matrix.categories)
    return not isinstance(matrix, SparseMatrix) and matrix.n_columns <= 2 * stored


def kind_for(block: Block) -> type[Ascent] | None:
    """None past the budget. It depends on the shape alone, so that results repeat."""
    matrix, n_guesses = block.matrix, block.n_rows * block.n_scores
    if _is_dense(matrix):
        kind, copied, held = DenseAscent, 0, block.n_rows * matrix.n_numeric
    else:
        kind = SparseAscent  # type: ignore[assignment]
        copied = held = 2 * int(row_lengths(matrix).sum())
    return kind if 4 * (n_guesses + copied) <= max(BUDGET, 8 * held) else None
