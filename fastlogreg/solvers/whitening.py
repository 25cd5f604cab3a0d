"""A QR factor of the largest columns, which keeps the differences that a Gram matrix loses.

Two timestamps, or one sentinel in two columns, agree in most of their digits. Squaring them into a
Hessian doubles the digits that their difference needs, and past sixteen it is gone.
"""

import math
import operator
from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse

from ..costs import QR_COST
from ..objective.function import Point
from ..sources import rows
from ..sources.block import Block
from . import planning
from .linear import TINY, Operator
from .models import Model, class_groups

LARGE = 1e4  # times its penalty's curvature: a column with less is safe in a Gram matrix
QR_PASSES = 30  # passes that the factor may cost, or a quarter of those taken so far
FLAT = 1e-13  # a singular value of unit columns that rounding alone could make


class Whitening:
    """R with R'R = X'WX on some rows of the coefficients, W being the curvature of all classes."""

    def __init__(self, point: Point, model: Model) -> None:
        objective, penalty = point.objective, point.objective.penalty
        self._point, self._model = point, model
        budget = max(QR_PASSES, objective.n_passes / 4) * planning.pass_cost(objective)
        count = int(math.sqrt(budget / QR_COST / objective.source.n_rows))
        stiffness = model.diagonal.max(axis=1) / (penalty.l2 + penalty.l1**2 + TINY)[:, 0]
        stiffness[0] = 0
        largest = np.argsort(-stiffness)[: min(max(count, 2), planning.MAX_FACTORED // 3)]
        self._columns = np.sort(largest[stiffness[largest] > LARGE]) - 1
        self.rows = np.append(0, self._columns + 1)[int(not objective.fit_intercept) :]
        self._root = np.zeros((1, len(self.rows)))
        if len(self._columns):
            root = objective.source.reduce(self._factor, _joined)
            self._root = root / math.sqrt(objective.source.class_totals.sum())
        self._inverses: dict[tuple[bytes, float, float], np.ndarray] = {}

    def _pieces(self, block: Block) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Of some rows at a time: the columns, each row's curvature, and about its loss."""
        objective = self._point.objective
        margins = rows.margins(block, self._point.coefficients, objective.centre)
        p, weights = objective.link.probabilities(margins), rows.weights(block)
        curvatures = np.sum(p[:, 1:] * np.cumsum(p, axis=1)[:, :-1], axis=1) * min(
            p.shape[1] - 1, 2
        )
        losses = np.vecdot(p, 1 - block.targets.shares(block.rows, p.shape[1]))
        centre = objective.centre[self._columns]
        for part, X in rows.pieces(block.select(self._columns), centre, len(self.rows)):
            X = (X.toarray() if sparse.issparse(X) else X)[:, -len(self.rows) :]
            yield X, weights[part] * curvatures[part], weights[part] * losses[part]

    def _factor(self, block: Block) -> np.ndarray:
        root = self._root
        for X, curvatures, _ in self._pieces(block):
            root = _joined(root, X * np.sqrt(curvatures)[:, None])
        return root

    def _inverse(self, used: np.ndarray, share: float, damping: float) -> np.ndarray:
        """B, where B @ B.T is what `damping` takes from the inverse Hessian."""
        if (key := (used.tobytes(), share, damping)) not in self._inverses:
            ridge = np.diag(np.sqrt(self._model.penalty.l2[self.rows[used], 0]))
            values, vectors, _ = _singular(np.vstack([self._root[:, used] * share**0.5, ridge]))
            kept = values > FLAT
            lengths = np.sqrt(damping / (values[kept] ** 2 + damping)) / values[kept]
            self._inverses[key] = vectors[:, kept] * lengths
        return self._inverses[key]

    def solver(self, face: np.ndarray | None, alone: bool = False) -> Operator:
        """The part of a solution that the model misses, or with `alone` all of it on `rows`."""
        groups = class_groups(self._model.diagonal) if len(self._columns) else []
        damping = 1 / TINY if alone else self._model.damping
        everything, parts = np.ones(len(self.rows), bool), []
        for classes, share in groups:
            for some in [classes] if face is None else classes[:, None]:
                if (used := everything if face is None else face[self.rows, some]).any():
                    parts.append(
                        (np.ix_(self.rows[used], some), self._inverse(used, share, damping))
                    )

        def solve(right: np.ndarray) -> np.ndarray:
            solution = np.zeros_like(right)
            for place, inverse in parts:
                solution[place] = inverse @ (inverse.T @ right[place])
            return self._model.penalty.balance(solution)

        return solve

    def flat(self, level: float = FLAT) -> np.ndarray:
        """A random mixture of the directions that are flatter than `level`, over `rows`."""
        values, vectors, norms = _singular(self._root)
        mixture = vectors @ (
            np.random.default_rng(0).uniform(1, 2, len(values)) * (values <= level)
        )
        return np.where(abs(mixture) * norms > level**0.5, mixture, 0)

    def drowned_loss(self) -> float:
        """The loss of rows that tell columns apart which, beside huge values, look equal."""
        if not len(self._columns) or not (direction := self.flat()).any():
            return 0.0
        objective = self._point.objective
        sizes = abs(direction) @ abs(np.append(0, objective.centre)[self.rows])

        def moved_loss(block: Block) -> float:
            return sum(
                losses @ (abs(X @ direction) > 1e-5 * (abs(X) @ abs(direction) + sizes))
                for X, _, losses in self._pieces(block)
            )

        return (
            objective.source.reduce(moved_loss, operator.add) / objective.source.class_totals.sum()
        )


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    stacked = np.asfortranarray(np.vstack([first, second]))
    return linalg.qr(stacked, overwrite_a=True, mode="raw", check_finite=False)[1]


def _singular(root: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With columns scaled to unit length: all singular values, the directions, and the lengths."""
    norms = np.linalg.norm(root, axis=0)
    norms[norms == 0] = 1
    _, values, vectors = linalg.svd(np.vstack([root / norms, np.zeros((len(norms),) * 2)]), False)
    return values, vectors.T / norms[:, None], norms
