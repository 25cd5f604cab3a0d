"""What solvers may ask of rows, wherever those rows live."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..devices import Place, to_host

T = TypeVar("T")


class Detail(IntEnum):
    """What a pass sums beside the loss and its gradient. Levels from MEANS on include that one."""

    GRADIENT = 0
    SQUARES = 1  # which HESSIAN gives too
    TERMS = 2  # the squares of the gradient's terms, in the diagonal's place
    DIAGONAL = 3
    MEANS = 4
    POOLED = 5  # one Gram matrix for all classes
    CLASSES = 6  # one for each class
    HESSIAN = 7  # one for each pair of classes k > l, in `np.tril_indices` order

    def n_grams(self, n_scores: int) -> int:
        counts = 0, 1, n_scores, max(1, n_scores * (n_scores - 1) // 2)
        return counts[max(self - Detail.MEANS, 0)]


class Request(NamedTuple):
    """One pass. Coefficients have shape (1 + columns, scores), with the intercepts first.

    They may lie at the source's `place`. The gradient and Gram matrices are then left there.
    """

    coefficients: np.ndarray
    centre: np.ndarray  # margins are intercepts + (x - centre) @ the rest
    precision: np.dtype
    detail: Detail = Detail.GRADIENT
    direction: np.ndarray | None = None  # ask for Hessian @ direction in the gradient's place


@dataclass
class Sums:
    """Weighted sums over rows in float64. Below, x is a centred row with a leading 1."""

    weight: float
    loss: float
    gradient: np.ndarray
    diagonal: np.ndarray | None = None  # of the Hessian
    means: np.ndarray | None = None  # curvature * x
    pairs: np.ndarray | None = None  # each Gram matrix's corner
    grams: np.ndarray | None = None  # (count, 1 + n_head, 1 + columns): curvature * x x'
    squares: np.ndarray | None = None  # weight * x**2, as one column
    falls: np.ndarray | None = None  # with a direction: the two maxima of `apply_curvature`

    def __add__(self, other: Sums) -> Sums:
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        total = Sums(*(None if a is None else a + b for a, b in both))  # type: ignore[arg-type]
        if self.falls is not None and other.falls is not None:
            total.falls = np.maximum(self.falls, other.falls)
        return total

    def completed(self, detail: Detail) -> Sums:
        """With the sums that its Gram matrices imply."""
        if self.grams is not None:
            self.pairs = np.array(to_host(self.grams[:, 0, 0]))
        if detail == Detail.HESSIAN:
            assert self.grams is not None
            n_scores, head = self.gradient.shape[1], self.grams.shape[1]
            self.means = _by_class(self.grams[:, 0], n_scores)
            self.diagonal = self.means.copy()  # as it is for the last category's levels
            self.diagonal[:head] = _by_class(self.grams.diagonal(0, 1, 2), n_scores)
        return self


def _by_class(by_pair: np.ndarray, n_scores: int) -> np.ndarray:
    """Each class's sum over its pairs, with shape (values, scores)."""
    return by_pair.T.copy() if n_scores == 1 else by_pair.T @ _members(n_scores)


@functools.lru_cache(maxsize=1)
def _members(n_classes: int) -> np.ndarray:
    return np.eye(n_classes)[list(np.tril_indices(n_classes, -1))].sum(axis=0)


class Source(ABC):
    n_rows: int
    n_columns: int
    n_head: int  # see `Matrix`
    n_scores: int  # 1 for two classes
    class_totals: np.ndarray  # each class's share of the weight, in the units of `Sums.weight`
    weight_scale: float  # what the user's weights were multiplied by
    precision: np.dtype  # the cheapest arithmetic that holds X
    pass_cost: float  # of a gradient pass, in processor cycles
    gram_cost: float  # that one Gram matrix over all rows adds to it
    n_threads: int | None = 1  # that work in this process may use
    is_compiled: bool = True  # whether its passes are, so that other work may as well be
    place: Place | None = None  # the device of its rows, if coefficients can be kept there too
    inflation: float = 1.0  # the most by which a sample has multiplied a row's share of the weight
    at_hand: Source | None = None  # a sample in memory, if the rows are not

    @property
    def total_weight(self) -> float:
        """In the units of the user's weights."""
        return float(self.class_totals.sum()) / self.weight_scale

    @abstractmethod
    def sums(self, request: Request) -> Sums: ...

    def squares(self, centre: np.ndarray, precision: np.dtype) -> np.ndarray:
        """Each centred column's mean square, for the price of a pass with two classes."""
        sums = self.sums(
            Request(np.zeros((1 + self.n_columns, 1)), centre, precision, Detail.SQUARES)
        )
        assert sums.squares is not None
        return sums.squares / sums.weight

    @abstractmethod
    def reduce(self, function: Callable[[Any], T], combine: Callable[[T, T], T]) -> T:
        """Apply `function` to each in-memory `Block` of rows, and combine in a fixed order."""

    @abstractmethod
    def sample(self, n_rows: int) -> Source:
        """About `n_rows` rows spread over all, or fewer if no more are at hand.

        The source itself where that would be most of it.
        """

    def portion(self, start: float, stop: float) -> Source | None:
        """Rows spread over all, if any can be had. Disjoint parts of [0, 1) give disjoint rows."""
        return None

    @abstractmethod
    def select(self, columns: np.ndarray) -> Source:
        """The same rows with some of the columns, given in rising order."""

    @abstractmethod
    def centre(self) -> np.ndarray:
        """A typical value of each column that can be centred, and zero for the rest."""

    @abstractmethod
    def check_finite(self) -> None:
        """Raise a ValueError that locates the first NaN or infinity in X, if there is one."""
