"""Arrays of any array-API library: where they lie, and moving them to and from NumPy's memory."""

from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

Array = Any  # of any such library


class Place(NamedTuple):
    """A library's standard namespace, and one of its devices."""

    xp: Any
    device: Any

    @classmethod
    def of(cls, array: Array) -> Place:
        return cls(namespace(array), compat.device(array))

    @property
    def has_float64(self) -> bool:
        return "float64" in self.xp.__array_namespace_info__().dtypes(device=self.device)

    def put(self, values: np.ndarray, dtype: Any = None) -> Array:
        """A copy of a NumPy array, perhaps in another of NumPy's dtypes."""
        values = np.require(values, dtype, ["C", "W"])  # PyTorch warns of read-only arrays
        return self.xp.asarray(values, device=self.device)


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else compat.array_namespace(array)


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array, device="cpu")


def beside(values: Array, other: Array) -> Array:
    """`values` in the place of `other`. One of the two is NumPy's, or both lie together."""
    if isinstance(other, np.ndarray):
        return to_host(values)
    return Place.of(other).put(values) if isinstance(values, np.ndarray) else values


def dot(first: Array, second: Array) -> float:
    """Of two arrays of one shape, as if they were flat."""
    if isinstance(first, np.ndarray):
        return float(np.vdot(first, second))
    xp = namespace(first)
    return float(xp.reshape(first, (-1,)) @ xp.reshape(second, (-1,)))
