"""The loss and its derivatives in array-API operations, for passes that compile nothing.

The formulas are those of `kernels.links`. Margins have shape (scores, rows), so that sums over a
few classes run along whole lines. Each function may overwrite the margins that it is given.
"""

import functools
from typing import Any

from ..devices import Array


class Outcomes:
    """The targets of some rows, in the library and the arithmetic of a pass."""

    def __init__(
        self, xp: Any, labels: Array, weights: Array, offsets: Array | None, n_scores: int
    ) -> None:
        """`labels` have the library's dtype for indices, and `offsets` the shape of margins.

        Or `labels` are weighted counts of shape (classes, rows), which sum to `weights`.
        """
        self.xp, self.labels, self.weights, self.offsets = xp, labels, weights, offsets
        self._n_scores = n_scores

    def _range(self, count: int) -> Array:
        return self.xp.arange(count, dtype=self.labels.dtype, device=self.labels.device)

    @functools.cached_property
    def signs(self) -> Array:
        """Of the margin that speaks against each row's label."""
        return 1 - 2 * self.xp.astype(self.labels > 0, self.weights.dtype)

    @functools.cached_property
    def is_own(self) -> Array:
        return self.labels == self._range(self._n_scores)[:, None]

    @functools.cached_property
    def _places(self) -> Array:
        count = self.labels.shape[0]
        return self.labels * count + self._range(count)

    def own(self, values: Array) -> Array:
        """Each row's value for its own class."""
        return self.xp.take(self.xp.reshape(values, (-1,)), self._places)


def _one_where_positive(xp: Any, margins: Array, odds: Array) -> Array:
    """And elsewhere the odds, which are at most 1."""
    return xp.maximum(xp.astype(margins > 0, odds.dtype), odds)


def _largest_where(xp: Any, falls: Array, sizes: Array) -> Array:
    return xp.max(xp.where(sizes > 0, falls, 0.0))


class SigmoidTerms:
    """Each row's weighted part in the loss, and in its derivatives by the margins."""

    def __init__(self, margins: Array, outcomes: Outcomes) -> None:
        xp, self._outcomes = outcomes.xp, outcomes
        # Working against the label keeps tiny residuals exact, where p - 1 would round to zero.
        self._against = margins * outcomes.signs
        self._sizes = xp.abs(margins)
        self._odds = xp.exp(-self._sizes)
        self._likelier = 1 / (1 + self._odds)
        self._shares = outcomes.weights * self._likelier

    def losses(self) -> Array:
        losses = self._against + self._sizes  # `where` would be several times slower
        losses *= 0.5
        losses += self._outcomes.xp.log1p(self._odds)
        losses *= self._outcomes.weights
        return losses[0, :]

    def residuals(self) -> Array:
        residuals = _one_where_positive(self._outcomes.xp, self._against, self._odds)
        residuals *= self._shares
        residuals *= self._outcomes.signs
        return residuals

    @functools.cached_property
    def curvatures(self) -> Array:
        return self._shares * self._odds * self._likelier

    def pairs(self) -> list[Array]:
        return [self.curvatures]

    def apply_curvature(self, changes: Array) -> tuple[Array, Array]:
        """The change in weighted probabilities, and `Sums.falls`."""
        xp, weights = self._outcomes.xp, self._outcomes.weights
        sizes = xp.abs(changes)
        falls = [_largest_where(xp, sizes, counted) for counted in (self.curvatures, weights)]
        return changes * self.curvatures, xp.stack(falls)


class SoftmaxTerms:
    """As `SigmoidTerms`."""

    def __init__(self, margins: Array, outcomes: Outcomes) -> None:
        xp, self._outcomes = outcomes.xp, outcomes
        margins -= xp.max(margins, axis=0)
        self._behind = -outcomes.own(margins)
        self._own = xp.exp(-self._behind)
        self._odds = xp.exp(margins)
        self._others = xp.sum(xp.where(outcomes.is_own, 0.0, self._odds), axis=0)
        self._share = 1 / (self._own + self._others)

    def losses(self) -> Array:
        rest = self._outcomes.xp.log1p(self._others + (self._own - 1))
        return self._outcomes.weights * (self._behind + rest)

    def residuals(self) -> Array:
        outcomes = self._outcomes
        residuals = outcomes.xp.where(outcomes.is_own, -self._others, self._odds)
        residuals *= outcomes.weights * self._share
        return residuals

    @functools.cached_property
    def curvatures(self) -> Array:
        outcomes, p = self._outcomes, self._odds * self._share
        rest = outcomes.xp.where(outcomes.is_own, self._others * self._share, 1 - p)
        rest *= p
        rest *= outcomes.weights
        return rest

    def pairs(self) -> Any:
        """Each row's curvature between two classes, for one first class after another."""
        odds, scale = self._odds, self._outcomes.weights * self._share**2
        return (odds[:first, :] * (odds[first, :] * scale) for first in range(1, odds.shape[0]))

    def apply_curvature(self, changes: Array) -> tuple[Array, Array]:
        xp, weights = self._outcomes.xp, self._outcomes.weights
        # Changes are taken against the row's own class, or they would cancel where it is certain.
        changes -= self._outcomes.own(changes)
        changes -= xp.sum(self._odds * changes, axis=0) * self._share
        lowest = xp.min(xp.where(self._odds > 0, changes, 0.0), axis=0), xp.min(changes, axis=0)
        changes *= self._odds
        changes *= weights * self._share
        return changes, xp.abs(xp.stack([_largest_where(xp, -low, weights) for low in lowest]))


class CountedSigmoidTerms(SigmoidTerms):
    """For counts. Those of the likelier class are taken as the label, and the rest corrects it."""

    def __init__(self, margins: Array, outcomes: Outcomes) -> None:
        xp, counts, positive = outcomes.xp, outcomes.labels, margins > 0
        self._missed = xp.where(positive, counts[:1, :], counts[1:2, :])
        likelier = xp.astype(positive, xp.int8)
        super().__init__(margins, Outcomes(xp, likelier, outcomes.weights, None, 1))

    def losses(self) -> Array:
        return super().losses() - (self._missed * self._against)[0, :]

    def residuals(self) -> Array:
        return super().residuals() - self._missed * self._outcomes.signs


class CountedSoftmaxTerms(SoftmaxTerms):
    """As `CountedSigmoidTerms`."""

    def __init__(self, margins: Array, outcomes: Outcomes) -> None:
        xp = outcomes.xp
        as_labels = Outcomes(
            xp, xp.argmax(margins, axis=0), outcomes.weights, None, margins.shape[0]
        )
        super().__init__(margins, as_labels)
        self._missed = xp.where(as_labels.is_own, 0.0, outcomes.labels)
        self._below = margins  # the largest has been subtracted

    def losses(self) -> Array:
        return super().losses() - self._outcomes.xp.sum(self._missed * self._below, axis=0)

    def residuals(self) -> Array:
        xp, is_own = self._outcomes.xp, self._outcomes.is_own
        return super().residuals() + xp.where(is_own, xp.sum(self._missed, axis=0), -self._missed)


def terms_for(margins: Array, outcomes: Outcomes) -> SigmoidTerms | SoftmaxTerms:
    counted = outcomes.labels.ndim == 2
    if margins.shape[0] == 1:
        return (CountedSigmoidTerms if counted else SigmoidTerms)(margins, outcomes)
    return (CountedSoftmaxTerms if counted else SoftmaxTerms)(margins, outcomes)


def probabilities(xp: Any, margins: Array, logarithms: bool) -> Array:
    """Of each class, or their logarithms."""
    if margins.shape[0] == 1:
        both = xp.concat([-margins, margins])
        odds = xp.exp(-xp.abs(margins))
        if logarithms:
            return xp.where(both > 0, 0.0, both) - xp.log1p(odds)
        both = _one_where_positive(xp, both, odds)
        both /= 1 + odds
        return both
    margins -= xp.max(margins, axis=0)
    odds = xp.exp(margins)
    if not logarithms:
        odds /= xp.sum(odds, axis=0)
        return odds
    # The sum less its leading 1, so that a log-probability near zero keeps its digits.
    leading = xp.astype(margins == 0, margins.dtype)
    return margins - xp.log1p(xp.sum(odds - leading, axis=0) + (xp.sum(leading, axis=0) - 1))
