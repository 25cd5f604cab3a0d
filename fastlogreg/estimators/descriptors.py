"""Attributes that behave in ways a plain `property` cannot."""

import functools
from collections.abc import Callable
from typing import Any


class Fallback:
    """Gives way to an instance's own attribute. Without one, it calls `compute` or is missing."""

    def __init__(self, name: str, compute: Callable[[Any], Any] | None = None) -> None:
        self._name, self._compute = name, compute

    def __get__(self, model: Any, owner: type) -> Any:
        if model is None:
            return self
        if self._compute is None:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return self._compute(model)


def plain_attributes[Class: type](estimator: Class) -> Class:
    """scikit-learn deprecates a fitted attribute by a property, which would hide our value."""
    inherited = (base for base in estimator.__mro__ if base.__module__.startswith("sklearn."))
    for base in inherited:
        for name, value in vars(base).items():
            fitted = name.endswith("_") and not name.startswith("_")
            if fitted and isinstance(value, property) and getattr(estimator, name) is value:
                setattr(estimator, name, Fallback(name))
    return estimator


class SgdMethod:
    """A method that `hasattr` finds only with SGD. `available_if` would not say why."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method
        functools.update_wrapper(self, method)  # type: ignore[arg-type]

    def __get__(self, model: Any, owner: type) -> Any:
        if model is not None and model.solver != "sgd":
            raise AttributeError(
                f"{self._method.__name__} needs solver='sgd', not {model.solver!r}. For an "
                "exact fit of rows that do not fit in memory, use fit_batches."
            )
        return self._method.__get__(model, owner)
