"""What threads need and Numba's language lacks: atomic operations, and calls as C makes them."""

import os
import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import INT32, call_llvm, emit

_WORD = ir.IntType(64)
_C_FUNCTION = ir.FunctionType(_WORD, [_WORD])
# The instruction that leaves a core to its other hardware thread for a moment.
_PAUSE: tuple[str, list[Any]] = ("llvm.x86.sse2.pause", [])
_BARRIER = ("llvm.aarch64.isb", [INT32(15)])
_RESTS = {"x86_64": _PAUSE, "AMD64": _PAUSE, "aarch64": _BARRIER, "arm64": _BARRIER}


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


@intrinsic
def peek(typing_context: Any, address: Any) -> Any:
    """The int64 at a raw address, which another thread may be writing."""

    def body(context: Any, builder: Any, place: Any) -> Any:
        return builder.load_atomic(_word_at(builder, place), "acquire", 8)

    return emit(types.int64, (types.int64,), body)


@intrinsic
def exchange(typing_context: Any, address: Any, value: Any) -> Any:
    """Write an int64 at a raw address and return what was there, in one step."""

    def body(context: Any, builder: Any, place: Any, new: Any) -> Any:
        return builder.atomic_rmw("xchg", _word_at(builder, place), new, "seq_cst")

    return emit(types.int64, (types.int64, types.int64), body)


@intrinsic
def increment(typing_context: Any, address: Any) -> Any:
    """Add 1 to the int64 at a raw address and return what was there, in one step."""

    def body(context: Any, builder: Any, place: Any) -> Any:
        return builder.atomic_rmw("add", _word_at(builder, place), _WORD(1), "seq_cst")

    return emit(types.int64, (types.int64,), body)


@intrinsic
def replace(typing_context: Any, address: Any, expected: Any, value: Any) -> Any:
    """Write `value` only over `expected`, in one step, and return whether that was there."""

    def body(context: Any, builder: Any, place: Any, old: Any, new: Any) -> Any:
        return builder.extract_value(
            builder.cmpxchg(_word_at(builder, place), old, new, "seq_cst"), 1
        )

    return emit(types.boolean, (types.int64,) * 3, body)


@intrinsic
def rest(typing_context: Any) -> Any:
    """One turn of a loop that waits for another thread."""

    def body(context: Any, builder: Any) -> None:
        name, arguments = _RESTS.get(platform.machine(), ("llvm.donothing", []))
        call_llvm(builder, name, ir.VoidType(), arguments)

    return emit(types.none, (), body)


@intrinsic
def give_way(typing_context: Any) -> Any:
    """Let any other thread that is waiting for this core have it."""

    def body(context: Any, builder: Any) -> None:
        call_llvm(builder, "SwitchToThread" if os.name == "nt" else "sched_yield", INT32, [])

    return emit(types.none, (), body)


@intrinsic
def acquire(typing_context: Any, lock: Any) -> Any:
    """Sleep until a lock of Python's C API is free, and take it. This needs no GIL."""

    def body(context: Any, builder: Any, address: Any) -> None:
        call_llvm(builder, "PyThread_acquire_lock", INT32, [address, INT32(1)])

    return emit(types.none, (types.int64,), body)


@intrinsic
def unlock(typing_context: Any, lock: Any) -> Any:
    """Free such a lock, which any thread may do."""

    def body(context: Any, builder: Any, address: Any) -> None:
        call_llvm(builder, "PyThread_release_lock", ir.VoidType(), [address])

    return emit(types.none, (types.int64,), body)


@intrinsic
def on_stack(typing_context: Any, value: Any) -> Any:
    """The address of a copy of `value`, which lasts until the calling function returns."""

    def body(context: Any, builder: Any, contents: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, contents), _WORD)

    return emit(types.int64, (value,), body)


@intrinsic
def c_function(typing_context: Any, function: Any, like: Any) -> Any:
    """The address of a C function that calls the kernel `function`, and returns 1 if it raises.

    It takes the address of the kernel's arguments: a tuple of the same type as `like`.
    """
    signature = function.get_call_type(typing_context, tuple(like), {})

    def body(context: Any, builder: Any, *_: Any) -> Any:
        # Only a function with Numba's calling convention may call one that raises...
        module, convention = builder.module, context.call_conv
        caller_type = convention.get_function_type(types.none, [types.int64])
        caller = ir.Function(module, caller_type, module.get_unique_name("caller"))
        inner = ir.IRBuilder(caller.append_basic_block())
        (address,) = convention.get_arguments(caller)
        values = inner.load(inner.inttoptr(address, context.get_value_type(like).as_pointer()))
        context.get_function(function, signature)(inner, cgutils.unpack_tuple(inner, values))
        convention.return_native_none(inner)

        # ...so the C function goes through one.
        entry = ir.Function(module, _C_FUNCTION, module.get_unique_name("entry"))
        inner = ir.IRBuilder(entry.append_basic_block())
        status = convention.call_function(inner, caller, types.none, [types.int64], entry.args)[0]
        inner.ret(inner.zext(status.is_error, _WORD))
        caller.linkage = entry.linkage = "internal"
        return builder.ptrtoint(entry, _WORD)

    return emit(types.int64, (function, like), body)


@intrinsic
def call(typing_context: Any, function: Any, arguments: Any) -> Any:
    """Call what `c_function` gave with the address of its arguments."""

    def body(context: Any, builder: Any, code: Any, address: Any) -> Any:
        return builder.call(builder.inttoptr(code, _C_FUNCTION.as_pointer()), [address])

    return emit(types.int64, (types.int64, types.int64), body)
