"""How kernels are compiled, dispatched and cached."""

import contextlib
import functools
import hashlib
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import config
from numba.core.caching import FunctionCache, NullCache
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable

Function = Callable[..., Any]

# No fast-math: it deletes NaN checks, and sums are vectorised explicitly instead.
# No reference counts: they are atomic, so threads that share an array would contend.
OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Make `function` callable from compiled code."""
    return register_jitable(**OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A kernel for inner loops, where a call would push vectors out of their registers."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def generic(declaration: Function) -> Any:
    """A kernel chosen at compile time by the named tuple class of its first argument.

    Used like `functools.singledispatch`. Passing kernels as arguments would defeat the cache.
    """
    implementations: dict[type, Function] = {}

    @overload(declaration, jit_options={**OPTIONS, "forceinline": True}, strict=False)
    def choose(*arguments: Any) -> Function:
        return implementations[arguments[0].instance_class]

    def register(kind: type) -> Callable[[Function], Function]:
        return lambda function: implementations.setdefault(kind, function)

    declaration.register = register  # type: ignore[attr-defined]
    return declaration


@functools.cache
def _build_fingerprint() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    target = cpu_target.target_context.codegen().magic_tuple()
    return f"{hashlib.sha256(sources).hexdigest()} {target} {config.BOUNDSCHECK}"


class VariantCache(NullCache):
    """Numba's disk cache, with files of its own for each signature and build.

    Numba alone would miss a change to a callee's file, and processes that cache different
    signatures of one function can corrupt its index. A cache that is damaged or cannot be
    written costs a compilation and nothing more.
    """

    def __init__(self, function: Function) -> None:
        self._function = function

    def _files(self, signature: Any) -> FunctionCache:
        digest = hashlib.sha256(f"{_build_fingerprint()} {signature}".encode()).hexdigest()
        variant = types.FunctionType(self._function.__code__, self._function.__globals__)
        variant.__qualname__ = f"{self._function.__name__}_{digest[:20]}"
        return FunctionCache(variant)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with contextlib.suppress(Exception):  # unpickling a damaged file can raise anything
            return self._files(signature).load_overload(signature, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # no folder can be written
            files = self._files(signature)
            files.flush()
            files.save_overload(signature, compiled)
