"""Models of the objective's curvature. Each estimates the gap that remains, and proposes a step."""

import functools
import math
from abc import ABC, abstractmethod

import numpy as np

from ..kernels.coefficients import CentredDiagonal
from ..objective.function import Objective, Point
from ..sources.matrices import FLOAT32
from ..sources.source import Detail, Source, Sums
from . import lasso
from .history import History
from .linear import TINY, Factor, Operator, assemble, conjugate_gradients
from .planning import balance

SAFETY = 4  # a Hessian's estimate of the gap is multiplied by this
FLATTEST = (
    1e-8  # without a Hessian, no direction is taken to be flatter than this times its diagonal
)
MAX_PRODUCTS = 500  # in one step


class Model(ABC):
    """Made from one pass over `source`, which may be a sample. It outlives changes of penalty."""

    detail: Detail
    iteration_share = 1.0  # of one step, counted against `max_iter`
    rate = 1e-3  # the share of the gap that a step is expected to leave

    def __init__(self, source: Source, sums: Sums) -> None:
        assert sums.diagonal is not None
        self.source, self.sums, self.diagonal = source, sums, sums.diagonal
        self.n_steps = 0
        self._history: History | None = None  # made at the first step, which many never take

    def bind(self, objective: Objective) -> None:
        """Prepare for an objective."""
        if getattr(self, "penalty", None) is not objective.penalty:
            self.penalty = objective.penalty
            self._prepare(objective)

    @abstractmethod
    def _prepare(self, objective: Objective) -> None: ...

    @abstractmethod
    def solve(self, gradient: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def gain(self, point: Point) -> float:
        """How far the value is above the model's own optimum."""

    @abstractmethod
    def remaining(self, point: Point) -> float:
        """A cautious estimate of how far the value is above the true optimum."""

    @abstractmethod
    def step(self, objective: Objective, point: Point, goal: float) -> np.ndarray:
        """Called after `gain` or `remaining` on the same point."""

    def certain(self) -> bool:
        """Whether `remaining` rests on the penalty alone, and so holds even for a wrong model."""
        return False

    def overlooked(self, point: Point) -> float:
        """What `remaining` may miss in directions too flat for the model's precision."""
        return 0.0

    def is_held_back(self) -> bool:
        """Whether damping, and not curvature, set the length of the step just proposed."""
        return False

    def learn(self, old: Point, new: Point) -> None:
        self.n_steps += 1
        if not self.penalty.has_l1:
            if self._history is None:
                self._history = History(self.diagonal.size)
            self._history.add(old, new)

    def inherit(self, old: "Model") -> None:
        self.n_steps, self._history = old.n_steps, old._history

    def is_due(self) -> bool:
        """Whether to make the model again after its next step."""
        return False

    def forget(self) -> None:
        self._history = None


def _ridge(objective: Objective, diagonal: np.ndarray) -> np.ndarray:
    """L2 weights for each coefficient. An absent intercept is held by an immense one."""
    ridge = objective.penalty.l2.repeat(diagonal.shape[1], axis=1)
    if not objective.fit_intercept:
        ridge[0] = 1e100
    elif diagonal.shape[1] > 1:
        # A class without weight has almost no curvature, so rounding would fling what is free.
        free = objective.penalty.unpenalised
        ridge[free] += np.outer(diagonal[free].max(axis=1), objective.source.class_totals == 0)
    return ridge.ravel()


class Hessian(Model):
    """The whole Hessian. Its steps do not care how columns are scaled or correlated."""

    detail = Detail.HESSIAN

    def __init__(self, source: Source, sums: Sums, damping: float, sampled: bool = False) -> None:
        super().__init__(source, sums)
        self.damping = damping
        # The fewer rows for each coefficient, the more a sample may overstate some curvature.
        if sampled:
            self.rate = len(self.diagonal) / source.n_rows
        self._safety = max(SAFETY, 25 * math.sqrt(self.rate))
        # An uncentred column's mean can swamp its diagonal, and so hide fading curvature.
        means, diagonal = sums.means, self.diagonal
        if means is not None and np.count_nonzero(
            means[1:] ** 2 > 0.99 * diagonal[0] * diagonal[1:]
        ):
            self._safety *= 100

    def _prepare(self, objective: Objective) -> None:
        assert self.sums.grams is not None
        n_scores = objective.shape[1]
        top = assemble(self.sums.grams, n_scores)
        self._ridge = ridge = _ridge(objective, self.diagonal)
        if self.penalty.has_l1:
            matrix = completed(top, n_scores)
            diagonal = matrix.diagonal() + ridge
            matrix.flat[:: len(ridge) + 1] = diagonal * (1 + self.damping) + TINY
            self._faces = lasso.Faces(matrix)
        else:
            self._factor = Factor(top, ridge, self.damping, n_scores)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self.penalty.balance(self._factor.solve(gradient.ravel()).reshape(gradient.shape))

    def remaining(self, point: Point) -> float:
        return self._safety * self.gain(point)

    def gain(self, point: Point) -> float:
        start, gradient, penalty = point.coefficients, point.gradient, self.penalty
        if not penalty.has_l1:
            self._step = -self.solve(penalty.balance(gradient))
            self._gain = -float(np.vdot(gradient, self._step)) / 2
            return self._gain
        self._step, self._gain = lasso.explicit_step(
            self._faces, start, penalty.balance(gradient), penalty, plenty=1e-5 * point.value
        )
        return self._gain

    def step(self, objective: Objective, point: Point, goal: float) -> np.ndarray:
        if not np.count_nonzero(point.coefficients[1:]):
            return self._step * _first_length(objective, self._gain)
        if not self._history:
            return self._step
        return self._history.step(self.penalty.balance(point.gradient), self.solve, None)

    def is_held_back(self) -> bool:
        damping = self.damping if self.penalty.has_l1 else self._factor.damping
        return damping * float(np.vdot(self._step**2, self.diagonal)) > self._gain / 2

    def is_singular(self) -> bool:
        """Whether some columns are collinear to within the damping."""
        return not self.penalty.has_l1 and self._factor.is_singular(self.diagonal.shape[1])

    def overlooked(self, point: Point) -> float:
        penalty, ridge = self.penalty, self._ridge.reshape(self.diagonal.shape)
        pull = penalty.balance(penalty.violation(point.coefficients, point.gradient))
        if penalty.has_l1:
            face = (point.coefficients != 0) | (penalty.l1 == 0)
            added = self.damping * (self.diagonal + ridge) + TINY
        # Each round keeps the part of the pull that only damping resists, and shrinks the rest.
        # Where no finer damping is left, the answer leads to a warning, so it must be sharper.
        for _ in range(3 if self.damping > 1e-12 else 12):
            if penalty.has_l1:
                pull = added * self._faces.solve(face, pull)
            else:
                pull = (self._factor.added * self._factor.solve(pull.ravel())).reshape(pull.shape)
            pull = penalty.balance(pull)  # softmax's flat shift would keep what rounding adds
        return float(np.sum((pull**2 / (ridge + 1e-20 * self.diagonal + TINY))[1:])) / 2


def _first_length(objective: Objective, gain: float) -> float:
    """Curvature is greatest with no slopes, so the first Newton step falls short.

    It is the least-squares fit, and dividing by the share of variance left gives the linear
    discriminant, which is near the optimum. Rare classes gain curvature, and need no stretch.
    """
    explained = 2 * gain / (len(objective.source.class_totals) - 1)
    return 1 / (1 - min(explained * balance(objective.source) ** 2, 0.75))


def completed(top: np.ndarray, n_scores: int) -> np.ndarray:
    """The square Hessian from its top rows (see `Factor`)."""
    size, full_size = top.shape
    if size == full_size:
        return top
    hessian = np.zeros((full_size, full_size))
    hessian[:size], hessian[size:, :size] = top, top[:, size:].T
    for start in range(size, full_size, n_scores):
        level = slice(start, start + n_scores)
        hessian[level, level] = top[:n_scores, level]
    return hessian


class Diagonal(Model):
    """The Hessian's diagonal once the columns are centred, which is done by algebra.

    It steers quasi-Newton steps while those go well, and then preconditions Newton steps that
    conjugate gradients find from the true Hessian's products.
    """

    detail = Detail.MEANS
    iteration_share = 0.25  # its steps achieve less, and `max_iter` should mean much the same
    newton = False

    def _prepare(self, objective: Objective) -> None:
        assert self.sums.means is not None
        spread, means, ridge = self.diagonal, np.zeros(self.diagonal.shape), self.penalty.l2
        if objective.free_intercept:
            means = self.sums.means / np.maximum(self.diagonal[0], 1e-300)
            means[0] = 0
            noise = 1e-6 if objective.precision == FLOAT32 else 1e-14
            spread = np.maximum(spread - means * self.sums.means, noise * spread)
        self._spread, inverse = spread, _reciprocal(self._levelled(spread), 1, ridge)
        balanced = (self.penalty.l1[:, 0] == 0) & (objective.shape[1] > 1)
        self._centred = CentredDiagonal(means, inverse, balanced, self.source.n_threads)
        self._certain = bool(np.all(ridge[1:] / (10 * FLATTEST) >= spread[1:]))
        # The most that a unit of gradient, squared, can be worth.
        gains = _reciprocal(spread, 2 * FLATTEST, 2 * ridge)
        gains[0] = SAFETY * inverse[0]
        self._bound = self._centred._replace(factors=gains).size

    def _levelled(self, spread: np.ndarray) -> np.ndarray:
        """With more columns than rows, treat all but the widest alike.

        Scaling each to its own spread would lead steps out of the span of the rows, into
        directions that only the penalty sees and that then converge very slowly.
        """
        rank = max(1, self.source.n_rows // 2)
        if len(spread) <= 2 * rank or self.penalty.has_l1:
            return spread
        widths = spread[1:] @ np.full(spread.shape[1], 1 / spread.shape[1])
        shares = spread[0] / spread[0].mean()
        floor = np.partition(widths, -rank)[-rank] * shares
        levelled, free = np.maximum(spread, floor), self.penalty.l2[:, 0] == 0
        levelled[free] = spread[free]
        return levelled

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self._centred.solve(gradient)

    def _size(self, gradient: np.ndarray) -> float:
        return self._centred.size(gradient)

    def remaining(self, point: Point) -> float:
        return self._bound(self.penalty.violation(point.coefficients, point.gradient))

    def gain(self, point: Point) -> float:
        return self._size(self.penalty.violation(point.coefficients, point.gradient)) / 2

    def certain(self) -> bool:
        return self._certain

    def is_due(self) -> bool:
        # At the start all classes look alike. Two steps on, each has means and spreads of its own.
        first = self.n_steps == 1 and not self.newton and not self.penalty.has_l1
        return first and self.diagonal.shape[1] > 1

    def step(self, objective: Objective, point: Point, goal: float) -> np.ndarray:
        gradient = point.gradient
        multiply = functools.partial(objective.hessian_product, point.coefficients)
        if self.penalty.has_l1:

            def solve(face: np.ndarray, pull: np.ndarray, damping: float) -> np.ndarray:
                on_face = self._centred._replace(factors=self._centred.factors * face)
                added = (damping + FLATTEST) * self._spread
                return self._newton(
                    lambda v: (multiply(v) + added * v) * face,
                    on_face.solve,
                    pull,
                    point,
                    goal,
                )

            return lasso.implicit_step(solve, multiply, point.coefficients, gradient, self.penalty)
        if self.newton:
            return -self._newton(multiply, self.solve, gradient, point, goal)
        if not self._history:
            return -self.solve(gradient)
        return self._history.step(gradient, self.solve, self._size)

    def _newton(
        self,
        multiply: Operator,
        precondition: Operator,
        pull: np.ndarray,
        point: Point,
        goal: float,
    ) -> np.ndarray:
        # Solve roughly far from the optimum, and ever more exactly near it.
        distance = np.vdot(pull, precondition(pull)) / point.value
        reduction = float(np.clip(np.sqrt(max(distance, 0)), 1e-3, 0.1))

        def enough(residual: np.ndarray) -> bool:
            return self._bound(residual) <= goal / 2

        return conjugate_gradients(multiply, precondition, pull, reduction, enough, MAX_PRODUCTS)


class Blocks(Diagonal):
    """For many classes: each class's own block of the Hessian, without those between classes.

    Where even that is too large, one block serves all classes, scaled to each one's curvature.
    """

    def __init__(self, source: Source, sums: Sums, detail: Detail) -> None:
        super().__init__(source, sums)
        self.detail = detail

    def _prepare(self, objective: Objective) -> None:
        super()._prepare(objective)
        grams = self.sums.grams
        assert grams is not None
        ridge = _ridge(objective, self.diagonal[:, :1])
        if self.detail == Detail.CLASSES:
            groups = [(np.array([k]), gram) for k, gram in enumerate(grams)]
        else:  # classes whose curvatures are within a factor of about four share a block
            shares = np.maximum(self.diagonal[0] / max(self.diagonal[0].sum(), 1e-300), 1e-6)
            sizes = np.round(np.log2(shares / np.median(shares)) / 2)
            members = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]
            groups = [(classes, grams[0] * shares[classes].mean()) for classes in members]
        self._factors = [(classes, Factor(gram, ridge, 1e-6)) for classes, gram in groups]

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step = np.empty_like(gradient)
        for classes, factor in self._factors:
            step[:, classes] = factor.solve(gradient[:, classes])
        return self.penalty.balance(step)

    def _size(self, gradient: np.ndarray) -> float:
        return float(np.vdot(gradient, self.solve(gradient)))


def _reciprocal(spread: np.ndarray, share: float, ridge: np.ndarray) -> np.ndarray:
    """1 / (share * spread + ridge), in one new array."""
    result = share * spread
    result += ridge + TINY
    return np.reciprocal(result, out=result)
