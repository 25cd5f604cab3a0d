"""A vector register as a Numba type, so that hot loops are vectorised by construction.

Arithmetic and comparisons work lane by lane, and a scalar operand takes the vector's dtype.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .compilation import TARGET

_FEATURES = TARGET[2]
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32
HAS_MASKS = "+avx512bw" in _FEATURES  # loading part of a register is then as quick as all of it
HAS_HALVES = "+f16c" in _FEATURES or "+fp-armv8" in _FEATURES  # an instruction widens float16
INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def vector_like(value: Any) -> Vector:
    """The type of a full register of the dtype of an array, or the type of a vector."""
    if isinstance(value, Vector):
        return value
    return Vector(value.dtype, 8 * REGISTER_BYTES // value.dtype.bitwidth)


def emit(result: Any, arguments: tuple[Any, ...], body: Callable[..., Any]) -> Any:
    """What an intrinsic returns, given `body(context, builder, *values)`."""
    return result(*arguments), lambda context, builder, _, values: body(context, builder, *values)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def llvm_name(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, INT32(0))
    return _shuffle(builder, one, one, [0] * lanes)


def lanes_below(builder: Any, count: Any, n_lanes: int) -> Any:
    """A mask of the first `count` lanes."""
    every = count.type(n_lanes)
    count = builder.trunc(
        builder.select(builder.icmp_signed("<", count, every), count, every), INT32
    )
    numbers = ir.VectorType(INT32, n_lanes)(list(range(n_lanes)))
    return builder.icmp_signed("<", numbers, broadcast(builder, count, n_lanes))


def _operands(context: Any, builder: Any, kinds: Any, values: Any, vector: Vector) -> list[Any]:
    return [
        value
        if isinstance(kind, Vector)
        else broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _first_vector(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _define(symbol: Any, instruction: Callable[..., Any], *, compares: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        vector = _first_vector((left, right))
        return Vector(types.boolean, vector.lanes) if vector and compares else vector

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _first_vector(signature.args)
        return instruction(builder, *_operands(context, builder, signature.args, values, vector))

    type_callable(symbol)(lambda context: typer)
    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *pair)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    # "contract" fuses a product with a sum, and allows no other change.
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "gt": ">", "eq": "=="}.items():
    _define(getattr(operator, _name), _comparison(_sign), compares=True)


@intrinsic
def lanes(typing_context: Any, like: Any) -> Any:
    """How many values of this array's dtype a register holds."""
    count = vector_like(like).lanes
    return emit(types.intp, (like,), lambda context, *_: context.get_constant(types.intp, count))


@intrinsic
def splat(typing_context: Any, value: Any, like: Any) -> Any:
    """`value` in every lane, in the dtype of the array or vector `like`."""
    vector = vector_like(like)

    def body(context: Any, builder: Any, scalar: Any, _: Any) -> Any:
        return _operands(context, builder, [value], [scalar], vector)[0]

    return emit(vector, (value, like), body)


@intrinsic
def where(typing_context: Any, mask: Any, yes: Any, no: Any) -> Any:
    vector = _first_vector((yes, no))

    def body(context: Any, builder: Any, chosen: Any, *values: Any) -> Any:
        return builder.select(chosen, *_operands(context, builder, (yes, no), values, vector))

    return emit(vector, (mask, yes, no), body)


@intrinsic
def magnitude(typing_context: Any, vector: Any) -> Any:
    def body(context: Any, builder: Any, value: Any) -> Any:
        return call_llvm(builder, f"llvm.fabs.{llvm_name(value.type)}", value.type, [value])

    return emit(vector, (vector,), body)


def _fold(builder: Any, value: Any, width: int) -> Any:
    while value.type.count > width:
        half = value.type.count // 2
        low, high = (_shuffle(builder, value, value, range(i, i + half)) for i in (0, half))
        value = builder.fadd(low, high)
    return value


@intrinsic
def total(typing_context: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def body(context: Any, builder: Any, value: Any) -> Any:
        return builder.extract_element(_fold(builder, value, 1), INT32(0))

    return emit(vector.dtype, (vector,), body)


@intrinsic
def four_totals(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The totals of four vectors as one of four lanes, in far fewer steps than one by one."""

    def body(context: Any, builder: Any, w: Any, x: Any, y: Any, z: Any) -> Any:
        def merge(first: Any, second: Any, group: int) -> Any:
            # Alternate groups of lanes from the two vectors, adding neighbouring groups.
            n = a.lanes
            even = [i if i // group % 2 == 0 else n + i - group for i in range(n)]
            odd = [i + group for i in even]
            return builder.fadd(*(_shuffle(builder, first, second, o) for o in (even, odd)))

        return _fold(builder, merge(merge(w, x, 1), merge(y, z, 1), 2), 4)

    return emit(Vector(a.dtype, 4), (a, b, c, d), body)
