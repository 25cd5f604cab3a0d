"""What a stream remembers of the columns in its head.

The loss of past rows is modelled as a mixture's, tilted to have their own gradient at the latest
solution. In a mixed stream the solution hardly moves, so the gradient decides, and it is nearly
exact. In a sorted or drifting stream the solution moves far, and the mixture says how the gradient
changes on the way. This is mirror descent, with the mixture's loss as the mirror map.
"""

from typing import Any, NamedTuple

import numpy as np

from .mixture import ExpectedLoss, Mixture
from .outliers import Hinges
from .preconditioner import Preconditioner


class Solve(NamedTuple):
    """What the latest solve left for the batches that follow it."""

    floor: np.ndarray  # under the ridge
    squares: np.ndarray  # see `Mixture.moments`
    value: float
    n_rows: float
    is_bell_shaped: bool  # this and the next: see `misfit`
    rests_on_few_rows: bool
    room: float  # the weight that may come before the next solve
    n_steps: int  # batches that have needed no solve


class Summary(NamedTuple):
    mixture: Mixture
    hinges: Hinges
    centre: np.ndarray
    anchor: np.ndarray  # the latest solution, centred
    gradient: np.ndarray  # of the loss of all rows so far, at the anchor
    n_rows: float
    first_values: np.ndarray | None = None  # while rows are few: each column's, sorted by itself
    solve: Solve | None = None
    preconditioner: Preconditioner | None = None

    @classmethod
    def empty(cls, start: np.ndarray) -> Summary:
        width, n_classes = len(start) - 1, max(start.shape[1], 2)
        parts = Mixture.empty(n_classes, width), Hinges.empty(width), np.zeros(width)
        return cls(*parts, start, np.zeros_like(start), 0.0, np.zeros((0, width)))

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> Summary:
        parts = {name: kind(*saved[name]) for name, kind in _PARTS.items() if saved[name]}
        return cls(**saved | parts)

    def plain(self) -> dict[str, Any]:
        saved = self._asdict()
        return saved | {name: tuple(saved[name] or ()) or None for name in _PARTS}

    def faded(self, factor: float) -> Summary:
        return self._replace(
            mixture=self.mixture.scaled(factor),
            hinges=self.hinges._replace(weights=np.maximum(self.hinges.weights * factor, 1e-300)),
            gradient=self.gradient * factor,
            n_rows=self.n_rows * factor,
        )

    def widened(self, count: int) -> Summary:
        """With more columns, in which all past rows held zero."""
        below, first = ((0, count), (0, 0)), self.first_values
        return Summary(
            self.mixture.widened(len(self.centre), count),
            self.hinges._replace(values=np.pad(self.hinges.values, below[::-1])),
            np.pad(self.centre, (0, count)),
            np.pad(self.anchor, below),
            np.pad(self.gradient, below),
            self.n_rows,
            None if first is None else np.pad(first, below[::-1]),
        )

    def centred(self, coefficients: np.ndarray) -> np.ndarray:
        result = coefficients.astype(np.float64)
        result[0] += self.centre @ result[1:]
        return result

    def uncentred(self, coefficients: np.ndarray) -> np.ndarray:
        result = coefficients.copy()
        result[0] -= self.centre @ coefficients[1:]
        return result

    def about(self, centre: np.ndarray) -> Summary:
        shift, anchor, gradient = centre - self.centre, self.anchor.copy(), self.gradient.copy()
        anchor[0] += shift @ anchor[1:]
        gradient[1:] -= np.outer(shift, gradient[0])
        return self._replace(centre=centre, anchor=anchor, gradient=gradient)

    def moved(self, anchor: np.ndarray) -> Summary:
        """The same function, held at other coefficients."""
        loss = ExpectedLoss(self.mixture, self.centre, self.mixture.weights.sum(axis=1) + 1e-300)
        gradient = self.gradient + loss(anchor)[1] - loss(self.anchor)[1]
        return self._replace(anchor=anchor, gradient=gradient)


_PARTS: dict[str, Any] = {
    "mixture": Mixture,
    "hinges": Hinges,
    "solve": Solve,
    "preconditioner": Preconditioner,
}
