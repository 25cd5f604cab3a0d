"""Moving vectors to and from arrays, and scratch memory for kernels.

An index is an integer or a tuple, never negative. Vectors run along an array's last axis, which
must be contiguous. With NUMBA_BOUNDSCHECK=1 every lane of every access is checked.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from .simd import (
    HAS_HALVES,
    HAS_MASKS,
    INT32,
    Vector,
    call_llvm,
    emit,
    lanes_below,
    llvm_name,
    vector_like,
)

CACHE_LINE = 64
# What `load_column` reads; a column's kind is its place here.
COLUMN_DTYPES = [
    np.dtype(code)
    for code in ["f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", *["f2"] * HAS_HALVES]
]
HALF = np.dtype([("half", "u2")])  # Numba has no float16, so kernels get such arrays as this
_BYTES = ir.IntType(8).as_pointer()


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line: a vector that straddles two loads at half the speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def _address(context: Any, builder: Any, kinds: Any, array: Any, index: Any, span: Any) -> Any:
    """The address of `array[index]`, of which `span` elements will be touched."""
    array_type, index_type = kinds
    if isinstance(index_type, types.BaseTuple):
        pairs = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    else:
        pairs = [(index, index_type)]
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in pairs]
    view = context.make_array(array_type)(context, builder, array)
    if config.BOUNDSCHECK and span is not None:  # type: ignore[attr-defined]
        span = indices[-1].type(span) if isinstance(span, int) else span
        end = builder.add(indices[-1], builder.sub(span, span.type(1)))
        for corner in indices, [*indices[:-1], end]:
            cgutils.get_item_pointer(context, builder, array_type, view, corner, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array_type, view, indices)


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    result = ir.VectorType(context.get_value_type(target), value.type.count)
    if isinstance(source, types.Record):
        value = builder.bitcast(value, ir.VectorType(ir.HalfType(), result.count))
        value = builder.fpext(value, ir.VectorType(ir.FloatType(), result.count))
        source = types.float32
    if isinstance(source, types.Float):
        if isinstance(target, types.Integer):
            return builder.fptosi(value, result)
        widen, narrow = builder.fpext, builder.fptrunc
    elif isinstance(target, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(value, result)
    else:
        widen, narrow = builder.sext if source.signed else builder.zext, builder.trunc
    if source.bitwidth == target.bitwidth:
        return value
    return (widen if source.bitwidth < target.bitwidth else narrow)(value, result)


def _read(
    context: Any, builder: Any, pointer: Any, dtype: Any, lanes: int, count: Any, fill: Any = None
) -> Any:
    """`lanes` values. Those past `count` (None for no limit) are not read, but zero or `fill`."""
    dtype = types.uint16 if isinstance(dtype, types.Record) else dtype
    stored = ir.VectorType(context.get_value_type(dtype), lanes)
    pointer = builder.bitcast(pointer, stored.as_pointer())
    if count is None:
        return builder.load(pointer, align=1)

    def masked() -> Any:
        mask = lanes_below(builder, count, lanes)
        arguments = [pointer, INT32(1), mask, stored(None) if fill is None else fill]
        return call_llvm(builder, f"llvm.masked.load.{llvm_name(stored)}.p0", stored, arguments)

    if HAS_MASKS:
        return masked()
    result = cgutils.alloca_once(builder, stored)
    with builder.if_else(builder.icmp_signed(">=", count, count.type(lanes))) as (whole, short):
        with whole:
            builder.store(builder.load(pointer, align=1), result)
        with short:
            builder.store(masked(), result)
    return builder.load(result)


@intrinsic
def at(typing_context: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without Numba's test for a negative index."""

    def body(context: Any, builder: Any, values: Any, place: Any) -> Any:
        pointer = _address(context, builder, (array, index), values, place, 1)
        if not half:
            return builder.load(pointer, align=1)
        value = builder.load(builder.bitcast(pointer, ir.HalfType().as_pointer()), align=1)
        return builder.fpext(value, ir.FloatType())

    half = isinstance(array.dtype, types.Record)
    return emit(types.float32 if half else array.dtype, (array, index), body)


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """The register of values that starts at `array[index]`."""
    vector = vector_like(array)

    def body(context: Any, builder: Any, values: Any, place: Any) -> Any:
        pointer = _address(context, builder, (array, index), values, place, vector.lanes)
        return _read(context, builder, pointer, array.dtype, vector.lanes, None)

    return emit(vector, (array, index), body)


@intrinsic
def load_up_to(typing_context: Any, array: Any, index: Any, count: Any, like: Any) -> Any:
    """As `load`, but converted to the dtype of `like`, and zero past `count` values."""
    vector = vector_like(like)

    def body(context: Any, builder: Any, values: Any, place: Any, limit: Any, _: Any) -> Any:
        full = limit.type(vector.lanes)
        span = builder.select(builder.icmp_signed("<", limit, full), limit, full)
        pointer = _address(context, builder, (array, index), values, place, span)
        stored = _read(context, builder, pointer, array.dtype, vector.lanes, limit)
        return _convert(context, builder, stored, array.dtype, vector.dtype)

    return emit(vector, (array, index, types.intp, like), body)


@intrinsic
def load_column(typing_context: Any, address: Any, kind: Any, count: Any, like: Any) -> Any:
    """As `load_up_to`, from a raw address that holds values of `COLUMN_DTYPES[kind]`.

    Choosing the dtype at run time lets one compiled pass read any mix of columns.
    """
    vector = vector_like(like)

    def body(context: Any, builder: Any, start: Any, code: Any, limit: Any, _: Any) -> Any:
        result = cgutils.alloca_once(builder, context.get_value_type(vector))
        done = builder.append_basic_block()
        pointer = builder.inttoptr(start, _BYTES)
        switch = builder.switch(code, done)
        for case, column_dtype in enumerate(COLUMN_DTYPES):
            dtype = from_dtype(HALF if column_dtype == np.float16 else column_dtype)
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(case, builder.block)
            stored = _read(context, builder, pointer, dtype, vector.lanes, limit)
            builder.store(_convert(context, builder, stored, dtype, vector.dtype), result)
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    return emit(vector, (types.intp, types.intp, types.intp, like), body)


@intrinsic
def load_centred(typing_context: Any, address: Any, count: Any, centre: Any) -> Any:
    """A vector of the dtype of `centre` from a raw address, less `centre`. Zero past `count`."""

    def body(context: Any, builder: Any, start: Any, limit: Any, middle: Any) -> Any:
        pointer = builder.inttoptr(start, _BYTES)
        values = _read(context, builder, pointer, centre.dtype, centre.lanes, limit, middle)
        return builder.fsub(values, middle)

    return emit(centre, (types.intp, types.intp, centre), body)


@intrinsic
def float_at(typing_context: Any, address: Any, size: Any, like: Any) -> Any:
    """The float of `size` bytes at a raw address, in the dtype of `like`."""

    def body(context: Any, builder: Any, start: Any, n_bytes: Any, _: Any) -> Any:
        result = cgutils.alloca_once(builder, context.get_value_type(like.dtype))
        with builder.if_else(builder.icmp_signed("==", n_bytes, n_bytes.type(4))) as branches:
            for branch, dtype in zip(branches, (types.float32, types.float64), strict=True):
                with branch:
                    pointer = builder.inttoptr(start, context.get_value_type(dtype).as_pointer())
                    value = builder.load(pointer, align=1)
                    builder.store(context.cast(builder, value, dtype, like.dtype), result)
        return builder.load(result)

    return emit(like.dtype, (types.intp, types.intp, like), body)


def _write(array: Any, index: Any, value: Any, *, add: bool) -> Any:
    def body(context: Any, builder: Any, values: Any, place: Any, new: Any) -> None:
        if isinstance(value, Vector):
            span, new = value.lanes, _convert(context, builder, new, value.dtype, array.dtype)
        else:
            span, new = 1, context.cast(builder, new, value, array.dtype)
        pointer = _address(context, builder, (array, index), values, place, span)
        pointer = builder.bitcast(pointer, new.type.as_pointer())
        if add:
            new = builder.fadd(builder.load(pointer, align=1), new, flags=("contract",))
        builder.store(new, pointer, align=1)

    return emit(types.none, (array, index, value), body)


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector or a scalar at `array[index]`, converted to the array's dtype."""
    return _write(array, index, value, add=False)


@intrinsic
def add_to(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """As `store`, but adding to what is there."""
    return _write(array, index, value, add=True)


@intrinsic
def store_up_to(typing_context: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """As `store`, but of no more than `count` lanes."""

    def body(context: Any, builder: Any, values: Any, place: Any, limit: Any, new: Any) -> None:
        new = _convert(context, builder, new, vector.dtype, array.dtype)
        whole = builder.icmp_signed(">=", limit, limit.type(vector.lanes))
        span = builder.select(whole, limit.type(vector.lanes), limit)
        pointer = _address(context, builder, (array, index), values, place, span)
        pointer = builder.bitcast(pointer, new.type.as_pointer())
        with builder.if_else(whole) as (all_lanes, some):
            with all_lanes:
                builder.store(new, pointer, align=1)
            with some:
                arguments = [new, pointer, INT32(1), lanes_below(builder, limit, vector.lanes)]
                name = f"llvm.masked.store.{llvm_name(new.type)}.p0"
                call_llvm(builder, name, ir.VoidType(), arguments)

    return emit(types.none, (array, index, types.intp, vector), body)


@intrinsic
def address_of(typing_context: Any, array: Any, index: Any) -> Any:
    def body(context: Any, builder: Any, values: Any, place: Any) -> Any:
        pointer = _address(context, builder, (array, index), values, place, None)
        return builder.ptrtoint(pointer, context.get_value_type(types.intp))

    return emit(types.intp, (array, index), body)


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    """Ask for a cache line ahead of its use. Any address is safe."""

    def body(context: Any, builder: Any, start: Any) -> None:
        read, second_level, data = INT32(0), INT32(2), INT32(1)
        arguments = [builder.inttoptr(start, _BYTES), read, second_level, data]
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    return emit(types.none, (types.intp,), body)


@intrinsic
def scratch(typing_context: Any, like: Any, n_rows: Any, n_columns: Any) -> Any:
    """Aligned zeros in the dtype of the array or scalar `like`. `release` frees them."""
    dtype = getattr(like, "dtype", like)
    matrix = types.Array(dtype, 2, "C")

    def body(context: Any, builder: Any, _: Any, height: Any, width: Any) -> Any:
        number = width.type
        itemsize = number(dtype.bitwidth // 8)
        stride = builder.mul(width, itemsize)
        size = builder.add(builder.mul(height, stride), number(CACHE_LINE))
        memory = call_llvm(builder, "calloc", _BYTES, [size, number(1)])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
            context.call_conv.return_user_exc(builder, MemoryError)
        start = builder.add(builder.ptrtoint(memory, number), number(CACHE_LINE - 1))
        view = context.make_array(matrix)(context, builder)
        data = builder.inttoptr(builder.and_(start, number(-CACHE_LINE)), view.data.type)
        owner = builder.bitcast(memory, view.parent.type)
        populate_array(view, data, [height, width], [stride, itemsize], itemsize, None, owner)
        return view._getvalue()

    return emit(matrix, (like, types.intp, types.intp), body)


@intrinsic
def release(typing_context: Any, matrices: Any) -> Any:
    """Free the matrices in a tuple, which must all be from `scratch`."""

    def body(context: Any, builder: Any, values: Any) -> None:
        for kind, value in zip(matrices, cgutils.unpack_tuple(builder, values), strict=True):
            if getattr(kind, "ndim", 0) == 2:
                owner = context.make_array(kind)(context, builder, value).parent
                call_llvm(builder, "free", ir.VoidType(), [builder.bitcast(owner, _BYTES)])

    return emit(types.none, (matrices,), body)
