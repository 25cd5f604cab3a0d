"""Check the numbers that come with rows, columns and classes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .arrays import with_standard_dtype


def checked_weights(weights: Any, count: int, name: str = "sample_weight") -> np.ndarray | None:
    """`count` finite, non-negative float64 weights. A number stands for all of them."""
    if weights is None:
        return None
    values = np.full(count, float(weights)) if isinstance(weights, Real) else _floats(weights)
    if values.shape != (count,):
        raise ValueError(f"{name} has shape {values.shape}, expected {(count,)}.")
    if count and not 0 <= values.min() <= values.max() < np.inf:
        place = np.argmin((values >= 0) & (values < np.inf))
        raise ValueError(
            f"{name} must be finite and not negative, but has {values[place]} at position {place}."
        )
    return values


def needed_offset(offset: Any, fitted_with_one: bool) -> None:
    if offset is None and fitted_with_one:
        raise ValueError(
            "This model was fitted with an offset, so it needs offset= to predict. "
            "Pass zeros to leave the offset out."
        )


def aged(weights: Any, count: int, half_life: float) -> np.ndarray:
    """The weights of rows in time order, each halved for every `half_life` rows that follow it."""
    given, factors = checked_weights(weights, count), np.exp2(np.arange(1 - count, 1) / half_life)
    return factors if given is None else given * factors


def checked_offsets(offset: Any, n_rows: int, n_scores: int) -> np.ndarray | None:
    """Finite float64 offsets of shape (rows, scores)."""
    if offset is None:
        return None
    values = _floats(offset)
    expected = (n_rows,) if n_scores == 1 else (n_rows, n_scores)
    if values.shape not in (expected, (n_rows, n_scores)):
        raise ValueError(f"offset has shape {values.shape}, expected {expected}.")
    values = values.reshape(n_rows, n_scores)
    if not (finite := np.isfinite(values)).all():
        raise ValueError(f"offset contains NaN or infinity at row {finite.argmin() // n_scores}.")
    return values


def _floats(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    return np.require(np.asarray(with_standard_dtype(values)), np.float64, ["C", "A"])


def class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray | None:
    """A weight for each class, as in scikit-learn. `totals` sum the sample weights by class."""
    if class_weight is None:
        return None
    if not isinstance(class_weight, Mapping):
        return totals.sum() / (len(classes) * np.where(totals > 0, totals, np.inf))
    unweighted = [label for label in classes.tolist() if label not in class_weight]
    # Spare keys are fine where every class has one: a fold may lack a class.
    if unweighted and len(classes) - len(unweighted) != len(class_weight):
        raise ValueError(f"The classes, {unweighted}, are not in class_weight")
    weights = [class_weight.get(label, 1.0) for label in classes.tolist()]
    return checked_weights(weights, len(classes), "class_weight")
