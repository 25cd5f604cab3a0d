"""Models of the objective's curvature. Each proposes a step, and none says when to stop."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..devices import beside, dot
from ..objective.function import Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail, Sums
from . import lasso, planning
from .diagonal import CentredDiagonal
from .history import History
from .inverses import Inverses
from .linear import TINY, Factor, completed

# A Hessian's damping must exceed its rounding errors, and it hides all flatter directions.
DAMPING_IN_FLOAT32, DAMPING = 1e-6, 1e-13
FREE_DAMPING = 1e-10  # so that rounding does not decide how equal, unpenalised columns share weight
STIFF = 1e8  # a curvature this many times its ridge is more than the ridge alone can prove
FEW_STIFF = 30
ROUGH_GAIN = 1e-5  # of the value: an L1 step that gains more need not be solved exactly


class Proposal(NamedTuple):
    decrement: float  # the fall in value that the model expects: half the squared Newton decrement
    forecast: float  # of the gap that a proof would show
    step: Callable[[], np.ndarray]  # it may take passes, so it is found only if it is needed
    newton: np.ndarray | None = None  # the step to a Hessian's exact minimum, if that was found


class Model(ABC):
    """Made from the sums at `origin`, whose rows may be a sample."""

    iteration_share = 1.0  # of one step, counted against `max_iter`
    renewals: tuple[int, ...] = ()  # the steps after which it is made again
    damping = 1.0  # directions flatter than this share of the diagonal are modelled too stiff

    def __init__(self, origin: Point) -> None:
        assert origin.sums.diagonal is not None
        self.origin, self.diagonal = origin, origin.sums.diagonal
        self.source, self.penalty = origin.objective.source, origin.objective.penalty

    @abstractmethod
    def solve(self, right: np.ndarray, face: np.ndarray | None = None) -> np.ndarray:
        """With the model's matrix, or with its part for the coefficients in `face`."""

    @abstractmethod
    def propose(self, point: Point, history: History, goal: float) -> Proposal:
        """`goal` is the decrement at which the fit is expected to end."""

    def is_exact(self, point: Point) -> bool:
        """Whether it was made at this point, from all rows."""
        fresh = self.origin.coefficients is point.coefficients
        return fresh and self.source is point.objective.source


def ridge_at(origin: Point, diagonal: np.ndarray) -> np.ndarray:
    """L2 weights for each coefficient. An absent intercept is held by an immense one."""
    objective = origin.objective
    ridge = objective.penalty.l2.repeat(diagonal.shape[1], axis=1)
    if not objective.fit_intercept:
        ridge[0] = 1e100
    elif diagonal.shape[1] > 1 and not objective.source.class_totals.all():
        # A class without weight has almost no curvature, so rounding would fling what is free.
        free = objective.penalty.unpenalised
        ridge[free] += np.outer(diagonal[free].max(axis=1), objective.source.class_totals == 0)
    return ridge


class Hessian(Model):
    """The whole Hessian. Its steps do not care how columns are scaled or correlated."""

    def __init__(self, origin: Point) -> None:
        super().__init__(origin)
        assert origin.sums.grams is not None
        self.damping = FREE_DAMPING if self.penalty.has_free_slopes else DAMPING
        if origin.objective.precision == FLOAT32:
            self.damping = DAMPING_IN_FLOAT32
        top, n_scores = origin.objective.link.hessian(origin.sums.grams), self.diagonal.shape[1]
        self.ridge = ridge_at(origin, self.diagonal)
        if self.penalty.is_smooth:
            self.factor = Factor(top, self.ridge.ravel(), self.damping, n_scores)
            self.damping = self.factor.damping
        else:
            matrix = completed(top, n_scores)
            diagonal = matrix.diagonal() + self.ridge.ravel()
            np.fill_diagonal(matrix, diagonal * (1 + self.damping) + TINY)
            self._faces = lasso.Faces(matrix)

    def solve(self, right: np.ndarray, face: np.ndarray | None = None) -> np.ndarray:
        if self.penalty.is_smooth:
            return self.penalty.balance(self.factor.solve(right.ravel()).reshape(right.shape))
        assert face is not None
        return self.penalty.balance(self._faces.solve(face, right))

    def minimum(
        self, start: np.ndarray, gradient: np.ndarray, plenty: float = np.inf
    ) -> tuple[np.ndarray, float]:
        """The step to the model's minimum, and the fall in value that it expects."""
        if self.penalty.is_smooth:
            step = -self.solve(gradient)
            return step, abs(float(np.vdot(gradient, step))) / 2
        state = lasso.Subproblem(start, gradient, self.penalty, self._faces.multiply)
        lasso.solve_explicitly(state, self._faces, plenty)
        return state.step(), abs(state.gain())

    def propose(self, point: Point, history: History, goal: float) -> Proposal:
        newton, decrement = self.minimum(
            point.coefficients, point.gradient, ROUGH_GAIN * point.value
        )

        def step() -> np.ndarray:
            if not np.count_nonzero(point.coefficients[1:]):
                return newton * _first_length(point, decrement)
            found = history.step(point.gradient, self.solve, None) if history else newton
            return self._corrected(point, found, decrement / goal)

        solved = self.penalty.is_smooth or decrement <= ROUGH_GAIN * point.value
        return Proposal(decrement, decrement, step, newton if solved else None)

    def holds_back(self, step: np.ndarray, decrement: float) -> bool:
        """Whether damping, and not curvature, has set the length of a step."""
        return self.damping * float(np.vdot(step**2, self.diagonal)) > decrement

    def _corrected(self, point: Point, step: np.ndarray, reduction: float) -> np.ndarray:
        """Where the step falls just short of being the last, correct it on a larger sample.

        One Hessian product there costs a fraction of the pass that another step would take.
        """
        objective, at_hand = point.objective, point.objective.source.at_hand
        if at_hand and self.is_exact(point) and self.penalty.is_smooth and reduction > 1:
            # Chebyshev's method, with the sample's change in curvature. The step then ends so
            # near the optimum that the sample can prove it, which saves a read.
            multiply = functools.partial(objective.on(at_hand).hessian_product, direction=step)
            change = multiply(point.moved(step / 2)) - multiply(point.coefficients)
            return self._unless_far(point, step, change)
        likely_last = reduction * len(step) / self.source.n_rows < 2
        if likely_last or not self.penalty.is_smooth:
            return step
        if (sample := planning.correcting_sample(objective, self.source, reduction)) is None:
            return step
        left = point.gradient + objective.on(sample).hessian_product(point.moved(step / 2), step)
        return self._unless_far(point, step, left)

    def _unless_far(self, point: Point, step: np.ndarray, left: np.ndarray) -> np.ndarray:
        """The step, corrected for the gradient that it is expected to leave."""
        correction = self.solve(left)
        # If the two samples disagree by much, neither can be trusted.
        agreed = np.vdot(left, correction) < -np.vdot(point.gradient, step) / 4
        return step - correction if agreed else step


def _first_length(point: Point, decrement: float) -> float:
    """Curvature is greatest with no slopes, so the first Newton step falls short.

    It is the least-squares fit, and dividing by the share of variance left gives the linear
    discriminant, which is near the optimum. Rare classes gain curvature, and need no stretch.
    """
    source = point.objective.source
    explained = 2 * decrement / (len(source.class_totals) - 1)
    return 1 / (1 - min(explained * planning.evenness(source) ** 2, 0.75))


def centred_diagonal(sums: Sums, free_intercept: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean under the curvature, and the curvature that is left about that mean."""
    assert sums.diagonal is not None and sums.means is not None
    means = sums.means * (free_intercept / np.maximum(sums.diagonal[0], 1e-300))
    means[0] = 0
    return means, np.maximum(sums.diagonal - means * sums.means, 0)


class Diagonal(Model):
    """The Hessian's diagonal once the columns are centred by algebra, for L-BFGS to start from."""

    iteration_share = 0.25  # its steps achieve less, and `max_iter` should mean much the same

    def __init__(self, origin: Point) -> None:
        super().__init__(origin)
        objective, ridge = origin.objective, self.penalty.l2
        if objective.shape[1] > 1:  # all classes start alike, but two steps on they differ
            self.renewals = (2,)
        means, variances = centred_diagonal(origin.sums, objective.free_intercept)
        noise = DAMPING_IN_FLOAT32 if objective.precision == FLOAT32 else DAMPING
        self.variances = variances = np.maximum(variances, noise * self.diagonal)
        inverse = _reciprocal(self._levelled(variances), 1, ridge)
        balanced = self.penalty.without_kinks[:, 0] & objective.link.shift_invariant
        parts = (beside(part, origin.coefficients) for part in (means, inverse, 1.0 * balanced))
        self._centred = CentredDiagonal(*parts, source=self.source)  # type: ignore[misc]
        # Without a Hessian a proof rests on the ridge, so it asks far more than the decrement does.
        prices = _reciprocal(variances, 2 / STIFF, 2 * ridge)
        prices[0] = 4 * inverse[0]
        stiff = np.flatnonzero((variances > STIFF * ridge).any(axis=1))
        if len(stiff) <= FEW_STIFF:  # a proof can remove their gradient, like an intercept's
            prices[stiff] = 4 * inverse[stiff]
        self.forecast = self._centred._replace(factors=beside(prices, origin.coefficients)).size

    def _levelled(self, variances: np.ndarray) -> np.ndarray:
        """With more columns than rows, treat all but the widest alike.

        Scaling each to its own variance would lead steps out of the span of the rows, into
        directions that only the penalty sees and that then converge very slowly.
        """
        rank = max(1, self.source.n_rows // 2)
        if len(variances) <= 2 * rank or not self.penalty.is_smooth:
            return variances
        widths = variances @ np.full(variances.shape[1], 1 / variances.shape[1])
        floor = np.partition(widths[1:], -rank)[-rank] * variances[0] / widths[0]
        return np.maximum(variances, floor, where=self.penalty.l2 > 0, out=variances.copy())

    def solve(self, right: np.ndarray, face: np.ndarray | None = None) -> np.ndarray:
        if face is None or self.penalty.is_smooth:
            return self._centred.solve(right)
        return self._centred._replace(factors=self._centred.factors * face).solve(right)

    def size(self, right: np.ndarray) -> float:
        """The product of `right` and its solution."""
        return self._centred.size(right)

    def propose(self, point: Point, history: History, goal: float) -> Proposal:
        def step() -> np.ndarray:
            if not history:
                return -self.solve(point.gradient)
            return history.step(point.gradient, self.solve, self.size)

        violation = point.violation()
        return Proposal(self._centred.size(violation) / 2, self.forecast(violation), step)


class Blocks(Diagonal):
    """For many classes: each class's own block of the Hessian, without those between classes.

    Where even that is too large, one block serves all classes, scaled to each one's curvature.
    """

    damping = DAMPING_IN_FLOAT32

    @property
    def _ridge(self) -> np.ndarray:
        return ridge_at(self.origin, self.diagonal[:, :1]).ravel()

    @functools.cached_property
    def _factors(self) -> list[tuple[np.ndarray, Factor]]:
        grams, ridge = self.origin.sums.grams, self._ridge
        assert grams is not None
        if self.origin.detail == Detail.CLASSES:
            groups = [(np.array([k]), gram) for k, gram in enumerate(grams)]
        else:
            groups = [(classes, share * grams[0]) for classes, share in class_groups(self.diagonal)]
        return [(classes, Factor(gram, ridge, self.damping)) for classes, gram in groups]

    @functools.cached_property
    def _inverses(self) -> Inverses:
        groups = None if self.origin.detail == Detail.CLASSES else class_groups(self.diagonal)
        return Inverses(self.origin.sums.grams, self._ridge, groups)

    def solve(self, right: np.ndarray, face: np.ndarray | None = None) -> np.ndarray:
        if self.origin.is_on_device:
            return self.penalty.balance(self._inverses.solve(right))
        solution = np.empty_like(right)
        for classes, factor in self._factors:
            solution[:, classes] = factor.solve(right[:, classes])
        return self.penalty.balance(solution)

    def size(self, right: np.ndarray) -> float:
        return dot(right, self.solve(right))


def class_groups(diagonal: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Classes whose shares of the curvature are within a factor of about four, with that share."""
    shares = np.maximum(diagonal[0] / max(diagonal[0].sum(), 1e-300), 1e-6)
    sizes = np.round(np.log2(shares / np.median(shares)) / 2)
    members = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
    return [(classes, shares[classes].mean()) for classes in members]


def _reciprocal(variances: np.ndarray, share: float, ridge: np.ndarray) -> np.ndarray:
    """1 / (share * variances + ridge), in one new array."""
    result = share * variances
    result += ridge + TINY
    return np.reciprocal(result, out=result)
