"""scikit-learn's conventions under `array_api_dispatch`: results follow X's library and device.

Inside, a model's attributes are NumPy's. They are moved at the edges.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import config_context, get_config

from ..devices import Array, Place, is_foreign, on_host, to_host
from ..sources.matrices import FLOAT32, FLOAT64


def result_place(values: Any) -> Place | None:
    """Where results for this input belong. None is NumPy."""
    return Place.of(values) if is_foreign(values) and get_config()["array_api_dispatch"] else None


def with_numpy_attributes(model: Any) -> Any:
    """The model, or a shallow copy of it if its attributes are another library's."""
    if not any(is_foreign(vars(model).get(name)) for name in ("coef_", "classes_", "n_iter_")):
        return model
    moved = copy.copy(model)
    for name in _fitted_names(model):
        setattr(moved, name, _each_array(on_host, getattr(model, name)))
    return moved


def reads_numpy_attributes[F: Callable[..., Any]](method: F) -> F:
    """For a method that does not change the model, and whose results are never on a device."""

    @functools.wraps(method)
    def wrapper(self: Any, *arguments: Any, **options: Any) -> Any:
        with config_context(array_api_dispatch=False):
            return method(with_numpy_attributes(self), *arguments, **options)

    return wrapper  # type: ignore[return-value]


def follows_input[F: Callable[..., Any]](fit: F) -> F:
    """For a method that fits: `classes_` goes where y lies, and other arrays where X does."""

    @functools.wraps(fit)
    def wrapper(self: Any, X: Any, y: Any, *arguments: Any, **options: Any) -> Any:
        place, labels_place, before = result_place(X), result_place(y), vars(self)
        plain = with_numpy_attributes(self)
        if place is None and plain is self:
            return fit(self, X, y, *arguments, **options)
        try:
            self.__dict__ = dict(vars(plain))
            with config_context(array_api_dispatch=False):
                fit(self, X, y, *arguments, **options)
        except BaseException:
            self.__dict__ = before
            raise
        if place is not None:
            self.__dict__ = vars(self) | _placed(self, place, labels_place)
        return self

    return wrapper  # type: ignore[return-value]


def _fitted_names(model: Any) -> list[str]:
    """Of the attributes that may hold arrays. A stream's state is the package's own."""
    return [name for name in vars(model) if name.endswith("_") and name != "stream_state_"]


def _each_array(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    return function(value)


def _placed(model: Any, place: Place, labels_place: Place | None) -> dict[str, Any]:
    names = set(_fitted_names(model)) - {"classes_"}
    if model.coef_.dtype == FLOAT64 and not place.has(FLOAT64):
        names -= {"coef_", "intercept_"}  # float32 could not hold the promised gap
    move = functools.partial(put, place=place)
    placed = {name: _each_array(move, getattr(model, name)) for name in names}
    return placed | {"classes_": put(model.classes_, labels_place)}


def put(values: Any, place: Place | None) -> Any:
    """An array of numbers at this place, in the widest dtype of its kind if its own is missing."""
    if place is None or not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        return values
    if place.has(values.dtype):
        return place.put(values)
    return place.put(values, FLOAT32 if values.dtype.kind == "f" else np.int32)


def as_result(values: Array, classes: Any, place: Place | None) -> Array:
    """Predictions where they belong. With `classes`, they are places among those."""
    if classes is None:
        return to_host(values) if place is None else put(values, place)
    labels = put(np.asarray(on_host(classes)), place)
    if isinstance(labels, np.ndarray):  # text stays NumPy's
        return labels.take(to_host(values))
    assert place is not None
    return place.xp.take(labels, place.xp.astype(put(values, place), place.index_dtype))


def check_same_place(model: Any, X: Any, method: str) -> None:
    """As scikit-learn does, but that a model with NumPy's attributes serves any X."""
    if (own := result_place(model.coef_)) is not None and own != result_place(X):
        raise ValueError(
            f"Inputs passed to {type(model).__name__}.{method}() must use the same namespace and "
            f"the same device as those passed to fit(): {own.xp.__name__} on {own.device}. Move X "
            "there, or predict without array_api_dispatch."
        )
