"""Proximal Newton steps on some coefficients, solved by coordinate descent on their columns.

This is newGLMNET's method (Yuan, Ho and Lin, 2012). It needs no Gram matrix, so a sweep costs only
the entries of the columns in use.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..costs import CUBE_COST, ENTRY_COST, LAUNCH_COST
from ..kernels import columns as kernels
from ..kernels import sweeps
from ..kernels.products import padded
from ..kernels.runtime.parallel import count_parts, run
from ..objective.function import Objective
from ..sources.columns import WHOLE_VECTORS, Columns
from ..sources.source import Detail
from . import lasso
from .line_search import ARMIJO
from .linear import TINY
from .models import FREE_DAMPING
from .planning import MAX_FACTORED

MAX_SWEEPS = 150  # in one step
MANY_SWEEPS = 90  # after which an exact step on a block follows
BLOCK_SIZE = 400
ROUGH, FINE = 0.2, 0.02  # the shares of the violation that sweeps leave, far from the end and near
NEAR = 1e-5  # of the value: a step that gains less should converge fast
LONGEST_MOVE = 3.0  # of a typical margin by one coefficient, which damping allows
SAMPLED = 0.01  # the share of the curvature that the model takes from a sample of its rows
NEGLIGIBLE = 0.3  # of an L1 weight: the most that such a row may add to a typical gradient
LEAST_MODELLED = 0.8  # of a column's curvature. Damping makes up for a sample that has less
NOISE = 1e-5  # of a column's curvature: what float32 may leave of it after centring
SHORTEST = 1e-4  # of a step


@dataclass
class Trust:
    """How far the model is trusted. Steps adapt it, and it outlives their working set."""

    longest_move: float = LONGEST_MOVE
    sampled: float = SAMPLED


class WorkingSet:
    """An objective of the coefficients at `places` in the flattened ones. The rest are zero.

    Its arrays have one column, and a row for each place. Sweeps take the places in their order.
    """

    def __init__(
        self,
        columns: Columns,
        objective: Objective,
        places: np.ndarray,
        start: np.ndarray,
        trust: Trust,
        derivatives: kernels.Differentiate | None = None,
    ) -> None:
        """`derivatives` are those at `start`, if they are known."""
        assert objective.squares is not None
        self.places, (rows, scores) = places, np.divmod(places, objective.shape[1])
        self.penalty, self._columns = objective.penalty.select(rows), columns
        self._X = columns.coordinates(rows, scores)
        self._copy = columns.room_for(self._X)
        self._weight = float(objective.source.class_totals.sum())
        self._sizes = np.sqrt(objective.squares[rows, 0]) + TINY
        self._kinks = self._weight * self.penalty.l1.ravel(), *map(np.ravel, self.penalty.bounds)
        self._intercepts = np.flatnonzero((rows == 0) & objective.free_intercept)
        self._read_cost = columns.cost(self._X)
        self._trust = trust
        self.step_cost, self.n_sweeps = 0.0, 0  # of the last step
        self.coefficients = start[:, None]
        self.rows = derivatives or columns.derivatives(columns.margins(self._X, start))
        self.value = self._value(self.rows, self.coefficients)
        self._differentiate()

    def _value(self, rows: kernels.Differentiate, coefficients: np.ndarray) -> float:
        return sum(rows.losses.tolist()) / self._weight + self.penalty.value(coefficients)

    def _differentiate(self) -> None:
        gradient = self._columns.gradient(self._X, self.rows.residuals, self._read_cost)
        self.gradient = gradient[:, None] / self._weight + self.penalty.l2 * self.coefficients
        self.violation = self.penalty.violation(self.coefficients, self.gradient)
        left = abs(self.violation)
        left[self.penalty.unpenalised] = 0
        # Of the relative gap that a proof would show.
        self.forecast = self.penalty.price(self.coefficients, left, self.value) / self.value

    @property
    def is_slow(self) -> bool:
        return self.n_sweeps >= MAX_SWEEPS

    @property
    def curvature(self) -> float:
        """Of the first score's intercept."""
        return float(self.rows.curvatures[0].sum()) / self._weight

    def factoring_cost(self) -> float:
        """Of a step with the Hessian of these coefficients instead."""
        size, n_scores = len(self.places), self._columns.shape[0]
        if n_scores > 1:  # it would cover all classes of each column
            size = len(np.unique(self.places // n_scores)) * n_scores
        if size > MAX_FACTORED:
            return math.inf
        summing = Detail.HESSIAN.n_grams(n_scores) * self._columns.gram_cost(self._X)
        return summing + 3 * (ENTRY_COST * size**2 + CUBE_COST * size**3)

    def step(self, enough: float) -> bool:
        """False if it failed. A fall of the violation to the share `enough` would end the fit."""
        start, value, forecast, trust = self.coefficients, self.value, self.forecast, self._trust
        length = self._move_towards(self._minimum(enough))
        trust.longest_move = min(trust.longest_move * (1.5 if length == 1 else 0.5), LONGEST_MOVE)
        if self.value > value * (1 - NEAR) and self.forecast > forecast / 2:
            trust.sampled /= 2  # a row of huge values matters, however little curvature it has
        if length and self.n_sweeps >= MANY_SWEEPS:
            self._move_towards(self._block_minimum(abs(self.coefficients - start)))
        return length > 0

    def _move_towards(self, end: np.ndarray) -> float:
        """A line search. Return the share of the way that it went."""
        start, penalty = self.coefficients, self.penalty
        step = end - start
        promised = np.vdot(self.gradient, step) + np.vdot(penalty.l1, abs(end) - abs(start))
        change, length = self._columns.margins(self._X, step.ravel()), 1.0
        while length > SHORTEST:
            rows = self._columns.derivatives(self.rows.margins + change)
            value = self._value(rows, end)
            if value - self.value <= ARMIJO * length * min(promised, 0) + 1e-14 * self.value:
                self.coefficients, self.rows, self.value = end, rows, value
                self._differentiate()
                return length
            length, change = length / 2, change / 2
            end = penalty.stepped(start, length * step)
        return 0.0

    def _block_minimum(self, moved: np.ndarray) -> np.ndarray:
        """An exact step for the sparse columns that have moved furthest.

        Rare columns that share a few rows make nearly flat valleys, along which sweeps crawl.
        """
        X, rows, end = self._X, self.rows, self.coefficients.copy()
        distances = moved[:, 0] * self._sizes * (X.lines < 0)
        block = np.argsort(-distances)[: min(BLOCK_SIZE, np.count_nonzero(distances))]
        if not len(block):
            return end
        part, scores, penalty = (
            self._columns.sparse_part(X, block),
            X.scores[block],
            self.penalty.select(block),
        )
        places = np.repeat(scores, np.diff(part.indptr)), part.indices

        def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            weighed = (
                sparse.csc_array((part.data * by[places], part.indices, part.indptr), part.shape)
                for by in (left, right)
            )
            return (next(weighed).T @ next(weighed)).toarray()

        hessian = products(rows.curvatures, np.broadcast_to(1.0, rows.curvatures.shape))
        if (p := rows.probabilities).size:
            hessian = np.where(scores == scores[:, None], hessian, -products(rows.weights * p, p))
        hessian /= self._weight
        np.fill_diagonal(
            hessian, (hessian.diagonal() + penalty.l2[:, 0]) * (1 + FREE_DAMPING) + TINY
        )
        faces = lasso.Faces(hessian)
        state = lasso.Subproblem(end[block], self.gradient[block], penalty, faces.multiply)
        lasso.solve_explicitly(state, faces, math.inf)
        end[block] = state.point
        return end

    def _sampling_weights(self) -> np.ndarray | float:
        """Importance sampling of the rows with little curvature, which sparse columns can skip.

        Unlike a diagonal for those rows, a sample leaves collinear columns collinear.
        """
        X, curvatures, n_rows = self._X, self.rows.curvatures, self.rows.n_rows
        if not (is_sparse := X.lines < 0).any():
            return 1.0
        sample = np.sort(curvatures[:, :: n_rows // 2000 | 1], axis=1)
        sums = sample.cumsum(axis=1)
        cuts = sample.max(axis=1, where=sums <= self._trust.sampled * sums[:, -1:], initial=0)
        typical = self._sizes * np.sqrt(n_rows / np.maximum(X.stops - X.starts, 1))
        most = NEGLIGIBLE * np.median((self._kinks[0] / typical)[is_sparse])
        chances = np.minimum(curvatures / (np.minimum(cuts, most)[:, None] + TINY), 1)
        draws = self._columns.random.random(chances.shape[1])
        return (chances > draws) / (chances + TINY)

    def _row_hessians(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the sampled rows: the factors of A and of B (see `Quadratic`), and the diagonal."""
        rows, weights = self.rows, self._sampling_weights()
        if not rows.probabilities.size:
            diagonal = weights * rows.curvatures
            return np.sqrt(diagonal), rows.probabilities.astype(np.float32), diagonal
        # Sampling the unlikely classes' probabilities keeps a shift of all classes exactly flat.
        masses = rows.probabilities * np.where(rows.probabilities > 0.5, 1, weights)
        shares = masses / (masses.sum(axis=0) + TINY)
        masses *= rows.weights * (shares < 1)
        return np.sqrt(masses), np.sqrt(shares, dtype=np.float32), masses * (1 - shares)

    def _model(self, moving: np.ndarray) -> sweeps.Quadratic:
        """In the units of the loss's sum. Its `means` are still the Hessian's intercept columns."""
        roots, root_probabilities, sampled = self._row_hessians()
        sums, n_parts = np.zeros((4, len(self.places))), count_parts(2 * self._read_cost)
        curvatures, n_threads = self.rows.curvatures, self._columns.block.n_threads
        run(
            kernels.Weigh(
                self._X, moving, roots, sampled, curvatures, self._sizes, self._copy, sums, n_parts
            ),
            n_parts,
            n_threads,
        )
        squares, lengths, modelled, own_means = sums
        typical = np.maximum(squares / (lengths + TINY), self._sizes / 10)
        # Where rows have no curvature a Newton step has no end. This fades with the violation.
        added = (
            abs(self.violation[:, 0]) * typical / self._trust.longest_move + self.penalty.l2[:, 0]
        )
        added = self._weight * added + np.maximum(LEAST_MODELLED * squares - modelled, TINY)
        means = own_means[:, None][:, : len(self._intercepts)]
        if (n_scores := len(self._intercepts)) > 1:
            columns = np.zeros((roots.shape[1], padded(n_scores, 8)))
            np.multiply(roots, root_probabilities, out=columns[:, :n_scores].T)
            out = np.zeros((len(means), columns.shape[1]))
            job = kernels.Couple(self._copy, moving, root_probabilities, columns, out, n_parts)
            run(job, n_parts, n_threads)
            means = out[:, :n_scores] * -self._sizes[:, None]
            means[np.arange(len(means)), self._X.scores] = own_means
        return sweeps.Quadratic(
            self._copy,
            self._sizes,
            root_probabilities,
            means,
            added,
            added + modelled,
            self.coefficients.ravel(),
            self.gradient.ravel() * self._weight,
            *self._kinks,
        )

    def _minimum(self, enough: float) -> np.ndarray:
        """Free intercepts are solved for exactly, as if each column were centred."""
        free = self.penalty.face(self.coefficients) | (self.violation != 0)
        model, intercepts = self._model(np.flatnonzero(free)), self._intercepts
        # Solve roughly far from the optimum, and more exactly near it.
        distance = np.vdot(self.violation**2, 1 / model.diagonal) * self._weight / self.value
        reduction = min(max(math.sqrt(distance), FINE, enough), ROUGH) ** 2
        root = _inverse_root(model.means[intercepts], model.diagonal[intercepts])
        means, pull = model.means @ root, model.gradient[intercepts] @ root
        diagonal = np.maximum(model.diagonal - np.vecdot(means, means), NOISE * model.diagonal)
        model = model._replace(
            means=means, diagonal=diagonal, gradient=model.gradient - means @ pull
        )
        free[intercepts] = False
        end, products = self._sweep(model, np.flatnonzero(free), reduction)
        end[intercepts] -= root @ (pull + products)
        return end[:, None]

    def _sweep(
        self, model: sweeps.Quadratic, moving: np.ndarray, reduction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The model's rough minimum, and the products of its step with the model's `means`."""
        (n_scores, length), (size, n_intercepts) = self._columns.shape, model.means.shape
        ends, moves = np.zeros((2, sweeps.MEMORY, padded(len(moving), WHOLE_VECTORS)))
        job = sweeps.Sweep(
            model,
            moving,
            np.zeros((3, size + n_intercepts)),
            np.zeros((3, n_scores + (n_scores > 1), length), np.float32),
            ends,
            moves,
            np.zeros(5),
            float(reduction),
            0,
        )
        job.points[:, :size] = model.start
        cost = 2 * self._columns.cost(self._copy) + job.images.size
        while job.n_sweeps < MAX_SWEEPS and not job.progress[sweeps.SOLVED]:
            job = job._replace(n_sweeps=min(job.n_sweeps + 1 + int(LAUNCH_COST / cost), MAX_SWEEPS))
            run(job)
        self.n_sweeps = int(job.progress[sweeps.N_SWEEPS])
        self.step_cost = self.n_sweeps * cost + 4 * self._read_cost
        return job.points[sweeps.LATEST, :size], job.points[sweeps.LATEST, size:]


def _inverse_root(matrix: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    """R with R @ R.T the inverse of the matrix, once it has been given this diagonal."""
    if len(matrix) < 2:
        return np.diag(diagonal**-0.5)
    np.fill_diagonal(matrix, diagonal)
    scale = diagonal**-0.5
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix * scale * scale[:, None]))
    return scale[:, None] * vectors * np.where(values > NOISE, values, np.inf) ** -0.5
