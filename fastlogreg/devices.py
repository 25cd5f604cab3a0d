"""Arrays of any array-API library: where they lie, and moving them to and from NumPy's memory."""

import contextlib
import functools
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

Array = Any  # of any such library
HOST_MEMORY = 1, 3  # DLPack's codes for the CPU's memory, plain and pinned


class Place(NamedTuple):
    """A library's standard namespace, and one of its devices."""

    xp: Any
    device: Any

    @classmethod
    def of(cls, array: Array) -> Place:
        return cls(namespace(array), compat.device(array))

    def dtype(self, dtype: np.dtype) -> Any:
        """The library's own name for one of NumPy's dtypes."""
        return getattr(self.xp, dtype.name)

    def has(self, dtype: np.dtype) -> bool:
        return dtype.name in _info(self.xp).dtypes(device=self.device)

    @property
    def index_dtype(self) -> Any:
        return _info(self.xp).default_dtypes(device=self.device)["indexing"]

    def put(self, values: np.ndarray, dtype: Any = None) -> Array:
        """A NumPy array, perhaps in another of NumPy's dtypes."""
        values = np.require(values, dtype, ["C", "W"])  # PyTorch warns of read-only arrays
        return self.xp.asarray(values, device=self.device)

    def indices(self, values: np.ndarray) -> Array:
        return self.xp.asarray(values.copy(), dtype=self.index_dtype, device=self.device)


@functools.cache
def _info(xp: Any) -> Any:
    return xp.__array_namespace_info__()


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else compat.array_namespace(array)


def true_float32(place: Place) -> contextlib.AbstractContextManager[Any]:
    """JAX rounds the factors of a float32 product to 10 bits unless it is told not to."""
    if not compat.is_jax_namespace(place.xp):
        return contextlib.nullcontext()
    import jax

    return jax.default_matmul_precision("highest")


def is_foreign(values: Any) -> bool:
    """Whether this is a dense array in memory, of another library than NumPy."""
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return False
    return compat.is_array_api_obj(values)


def detached(array: Array) -> Array:
    """Without the record that PyTorch keeps for gradients."""
    return array.detach() if compat.is_torch_array(array) else array


def is_on_device(values: Any) -> bool:
    """Whether this is an array that NumPy cannot view."""
    if not is_foreign(values):
        return False
    if values.__dlpack_device__()[0] not in HOST_MEMORY:
        return True
    # array-api-strict's pretended devices are in the CPU's memory, and say so.
    is_pretended = compat.is_array_api_strict_namespace(xp := namespace(values))
    return is_pretended and values.device != _info(xp).default_device()


def to_host(array: Array) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    xp, array = namespace(array), detached(array)
    if xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits < 32:
        array = xp.astype(array, xp.float32)  # NumPy has no bfloat16
    if compat.is_torch_namespace(xp) or compat.is_cupy_namespace(xp):
        return np.asarray(compat.to_device(array, "cpu"))  # older releases' DLPack cannot copy
    found = (
        np.asarray(array) if compat.is_jax_namespace(xp) else np.from_dlpack(array, device="cpu")
    )
    return np.require(found, requirements="W")


def on_host(values: Any) -> Any:
    """Another library's array as NumPy's, and anything else as it is."""
    return to_host(values) if is_foreign(values) else values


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
