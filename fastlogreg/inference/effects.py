"""Average marginal effects on the probabilities, with standard errors by the delta method.

Effects and their gradients are found for all classes but the first, whose own are minus their sum.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement, permutations
from typing import Any

import numpy as np

from .predictor import OnRows, Piece, padded
from .wald import WaldTable

DIGITS = 12  # to which probabilities are interpolated between levels


@dataclass(frozen=True, repr=False, eq=False)
class MarginalEffects(WaldTable):
    """What `Summary.marginal_effects` returns.

    For two classes, arrays have shape (terms,), and are for the probability of `classes[1]`. For
    more they have shape (classes, terms).

    Attributes
    ----------
    names : ndarray of shape (terms,)
        The numeric columns, and the levels of each category but its reference.
    classes : ndarray of shape (classes,)
        The sorted labels.
    effect : ndarray
        The mean slope of the probability, or its mean change from the reference level.
    std_err, z, p_value, conf_int : ndarray
        As in the summary.
    alpha, degrees_of_freedom : float
        The summary's.
    notes : list of str
        Why figures are missing.
    """

    names: np.ndarray
    classes: np.ndarray
    effect: np.ndarray
    std_err: np.ndarray
    alpha: float
    degrees_of_freedom: float
    notes: list[str]

    def to_frame(self) -> Any:
        """A pandas data frame, indexed by term, or by class and term for three or more classes."""
        return self._frame(self.classes if self.effect.ndim == 2 else None)

    def _estimates(self) -> tuple[np.ndarray, np.ndarray]:
        return self.effect, self.std_err

    def _heading(self) -> list[str]:
        return ["Average marginal effects on the probability"]

    def _corners(self) -> list[str]:
        return [f"P({label})" for label in self.classes[2 - self.effect.ndim :]]

    def _columns(self) -> dict[str, np.ndarray]:
        return {"effect": self.effect} | self._wald_columns()


def average_effects(data: OnRows, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Names, effects and errors, shaped as in `MarginalEffects`. The rows' `shares` sum to 1."""
    model, n_numeric = data.model, data.design.matrix.n_numeric
    schema, owners = model.schema, model.schema.owners()[model.places]
    terms, groups = [1 + np.arange(n_numeric)], []
    for j, levels in (schema.categories or {}).items():
        own = 1 + np.flatnonzero(owners == j)
        weighted = own[[(j, level) not in schema.weightless for level in levels]]
        terms.append(weighted[1:])
        groups.append(_Contrasts(own, weighted, model.coefficients))
    slopes = _Slopes(terms[0], model.coefficients)
    parts: list[_Slopes | _Contrasts] = [slopes, *groups]

    def measure(piece: Piece) -> list[tuple[np.ndarray, np.ndarray]]:
        return [part.measure(piece, shares[piece.rows]) for part in parts]

    for measured in data.map(measure, max(part.width for part in parts)):
        for part, sums in zip(parts, measured, strict=True):
            part.add(*sums)
    effects, gradients = map(np.concatenate, zip(*(part.finish() for part in parts), strict=True))
    if len(model.coefficients) > 1:
        effects, gradients = _with_first_class(effects), _with_first_class(gradients)
    errors, shown = np.full(effects.shape, np.nan), np.concatenate(terms)
    if model.covariance is not None:
        flat = gradients.reshape(effects.size, size := model.coefficients.size)
        variances = np.vecdot(flat @ model.covariance.reshape(size, size), flat)
        errors = np.sqrt(np.maximum(variances, 0)).reshape(effects.shape)
    errors[model.withheld[shown]], effects[model.separated[shown]] = np.nan, np.nan
    order = np.argsort(places := model.places[shown - 1])
    classes = 0 if len(model.coefficients) == 1 else slice(None)
    return schema.coef_names()[places[order]], effects[order].T[classes], errors[order].T[classes]


def _with_first_class(values: np.ndarray) -> np.ndarray:
    return np.concatenate([-values.sum(axis=1, keepdims=True), values], axis=1)


def _probabilities(margins: np.ndarray) -> np.ndarray:
    """Of all classes but the first, which run along the first axis."""
    if len(margins) == 1:
        with np.errstate(over="ignore"):
            odds = np.exp(-margins)
        return np.reciprocal(np.add(odds, 1, out=odds), out=odds)
    largest = np.maximum(margins.max(axis=0), 0)
    odds = np.exp(margins - largest)
    return odds / (np.exp(-largest) + odds.sum(axis=0))


class _Slopes:
    """For numeric columns. It sums the probabilities' first and second derivatives by margin."""

    def __init__(self, terms: np.ndarray, coefficients: np.ndarray) -> None:
        self._terms, self._slopes = terms, coefficients[:, terms]
        n_rivals, n_terms = coefficients.shape
        # Second derivatives are the same in any order of their three classes.
        self._triples = np.array(list(combinations_with_replacement(range(n_rivals), 3))).T
        self.width = self._triples.shape[1]
        self._first, self._second = np.zeros((n_rivals, n_rivals)), np.zeros((self.width, n_terms))

    def measure(self, piece: Piece, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p, (a, b, c) = _probabilities(piece.margins), self._triples
        weighted = p * shares
        ab, ac, bc = (a == b)[:, None], (a == c)[:, None], (b == c)[:, None]
        p_b, p_c = p[b], p[c]
        second = weighted[a] * ((ab - p_b) * (ac - p_c) - p_b * (bc - p_c))
        first = np.diag(weighted.sum(axis=1)) - weighted @ p.T
        return first, piece.sums(second, self._second.shape[1])

    def add(self, first: np.ndarray, second: np.ndarray) -> None:
        self._first += first
        self._second += second

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """Effects of shape (terms, classes - 1), and their gradients, with two further axes."""
        second = np.empty((*self._first.shape, len(self._first), self._second.shape[1]))
        for order in permutations(self._triples):
            second[order] = self._second
        gradients = np.tensordot(self._slopes.T, second, 1)
        gradients[np.arange(len(self._terms)), :, :, self._terms] += self._first
        return self._slopes.T @ self._first, gradients


def _nodes(values: np.ndarray) -> np.ndarray:
    """Chebyshev's points, from which a sigmoid can be interpolated at these shifts of its margin.

    Their number follows from the distance to its poles, which is pi. The values, if they are fewer.
    """
    middle, radius = (values.max() + values.min()) / 2, max(np.ptp(values) / 2, 1e-3)
    count = math.ceil(DIGITS * math.log(10) / math.asinh(math.pi / radius)) + 1
    if count >= len(values):
        return values
    return middle + radius * np.polynomial.chebyshev.chebpts2(count)


class _Contrasts:
    """For one category. It sums the probabilities that the rows would have at each level."""

    def __init__(self, terms: np.ndarray, levels: np.ndarray, coefficients: np.ndarray) -> None:
        """`terms` are all of the category's, and `levels` those to compare, the reference first."""
        self._terms, self._levels = terms, levels
        n_rivals, n_terms = coefficients.shape
        self._own = padded(np.zeros(coefficients.shape), 1)
        self._own[:, terms] = coefficients[:, terms]
        self._shifts = coefficients[:, levels]
        self._nodes = _nodes(self._shifts[0])[None] if n_rivals == 1 else self._shifts
        self.width = n_rivals * self._nodes.size
        self._means = np.zeros(self._nodes.shape)
        self._gradients = np.zeros((self.width, n_terms))

    def measure(self, piece: Piece, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        others = piece.margins - self._own[:, piece.terms].sum(axis=1)
        p = _probabilities(others[:, None] + self._nodes[..., None])
        derivatives = np.eye(len(p))[..., None, None] - p
        derivatives *= p[:, None]
        derivatives *= shares
        return p @ shares, piece.sums(derivatives.reshape(self.width, -1), self._gradients.shape[1])

    def add(self, means: np.ndarray, gradients: np.ndarray) -> None:
        self._means += means
        self._gradients += gradients

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        (n_rivals, n_nodes), count = self._nodes.shape, len(self._levels)
        means = self._means.T
        gradients = np.moveaxis(self._gradients.reshape(n_rivals, n_rivals, n_nodes, -1), 2, 0)
        if n_nodes < count:
            from scipy.interpolate import BarycentricInterpolator  # it is slow to import

            basis = BarycentricInterpolator(self._nodes[0], np.eye(n_nodes), rng=0)(self._shifts[0])
            means, gradients = basis @ means, np.tensordot(basis, gradients, 1)
        gradients[..., self._terms] = 0  # every row is at the one level, whatever its own
        gradients[np.arange(count), :, :, self._levels] = gradients[..., 0]
        return means[1:] - means[0], gradients[1:] - gradients[0]
