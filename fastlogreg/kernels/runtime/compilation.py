"""How kernels are compiled, dispatched and cached."""

import contextlib
import functools
import hashlib
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import config
from numba import types as numba_types
from numba.core import compiler
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer, infer_global
from numba.extending import lower_builtin

Function = Callable[..., Any]

# No fast-math: it deletes NaN checks, and sums are vectorised explicitly instead.
# No reference counts: they are atomic, so threads that share an array would contend.
OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "_nrt": False}

TARGET = cpu_target.target_context.codegen().magic_tuple()  # its triple, name and features


class _Unfinished(JITCodeLibrary):
    """Code that is only ever linked into a launch, which optimises it and makes machine code.

    Numba would do both for every function, again at each level of calls: twice the time in all.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _compile(function: Function, arguments: tuple[Any, ...], inline: bool) -> Any:
    flags = cpu_target.options.parse_as_flags(compiler.Flags(), {**OPTIONS, "nopython": True})
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = inline
    contexts = cpu_target.typing_context, cpu_target.target_context
    library = _Unfinished(contexts[1].codegen(), function.__name__)
    return compiler.compile_internal(*contexts, library, function, arguments, None, flags, {})


def _declare(name: Function, choose: Callable[[Any], Function], inline: bool) -> Function:
    """Make calls of `name` in compiled code run `choose(type of the first argument)`."""

    def compiled(arguments: Any) -> Any:
        return _compile(choose(arguments[0]), tuple(map(numba_types.unliteral, arguments)), inline)

    @infer
    class Template(AbstractTemplate):
        key = staticmethod(name)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return compiled(arguments).signature

    infer_global(name, numba_types.Function(Template))

    @lower_builtin(name, numba_types.VarArg(numba_types.Any))
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, values)

    return name


def kernel(function: Function) -> Function:
    """Make `function` callable from compiled code, with positional arguments."""
    return _declare(function, lambda _: function, inline=False)


def inlined(function: Function) -> Function:
    """A kernel for inner loops, where a call would push vectors out of their registers."""
    return _declare(function, lambda _: function, inline=True)


def generic(declaration: Function) -> Any:
    """A kernel chosen at compile time by the named tuple class of its first argument.

    Used like `functools.singledispatch`. Passing kernels as arguments would defeat the cache.
    """
    implementations: dict[type, Function] = {}

    def register(kind: type) -> Callable[[Function], Function]:
        return lambda function: implementations.setdefault(kind, function)

    declaration.register = register  # type: ignore[attr-defined]
    return _declare(declaration, lambda first: implementations[first.instance_class], inline=True)


@functools.cache
def _build_fingerprint() -> str:
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    sources = b"".join(path.read_bytes() for path in paths)
    return f"{hashlib.sha256(sources).hexdigest()} {TARGET} {config.BOUNDSCHECK}"


@functools.cache
def _announce() -> None:
    """Explain the wait to a person, once. Logs and pipes are left alone."""
    if sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print(
            "fastlogreg: compiling for this kind of data. It takes a few seconds, and is cached.",
            file=sys.stderr,
            flush=True,
        )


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
            if (compiled := self._files(signature).load_overload(signature, context)) is not None:
                return compiled
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # no folder can be written
            files = self._files(signature)
            files.flush()
            files.save_overload(signature, compiled)
