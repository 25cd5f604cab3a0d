"""The saved form of a model: its parameters and fitted attributes, as plain data, and a version."""

import functools
import importlib
import inspect
import math
from typing import Any

from ..engine.stream import from_format_1
from .fitted import schema_of
from .strengths import reciprocal

FORMAT_VERSION = 2
KEY = "_fastlogreg_format"
PACKAGE = "fastlogreg"


def _new_model(name: str) -> Any:
    """A blank estimator, for a pickle to fill. Saved models call this, so never rename it."""
    return object.__new__(getattr(importlib.import_module(PACKAGE), name))


# Pickles name only the package, so that every file is free to move.
_new_model.__module__ = PACKAGE


class Versioned:
    def __reduce_ex__(self, protocol: Any) -> Any:
        if not type(self).__module__.startswith(f"{PACKAGE}."):  # a program's own subclass
            return super().__reduce_ex__(protocol)
        return _new_model, (type(self).__name__,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), KEY: FORMAT_VERSION}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state[KEY] > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {state[KEY]}, and this fastlogreg reads formats "
                f"up to {FORMAT_VERSION}. Upgrade fastlogreg."
            )
        vars(self).update(_added_since(type(self), state) | state)
        if vars(self).pop(KEY) == 1 and "stream_state_" in state:
            vars(self)["stream_state_"] = from_format_1(state["stream_state_"], schema_of(self))


def _added_since(estimator: type, state: dict[str, Any]) -> dict[str, Any]:
    """Values for what a model from an earlier release lacks."""
    added = dict(_defaults(estimator))
    if "converged_" in state:
        added["gap_"] = math.inf
    if "C_" in state and "alpha_" not in state:
        added |= {"alpha_": reciprocal(state["C_"]), "alphas_": reciprocal(state["Cs_"])}
    return added


@functools.cache
def _defaults(estimator: type) -> dict[str, Any]:
    """Those of our own class, since a subclass may have hidden some of its parameters."""
    ours = next(base for base in estimator.__mro__ if base.__module__.startswith(f"{PACKAGE}."))
    return {name: value.default for name, value in inspect.signature(ours).parameters.items()}
