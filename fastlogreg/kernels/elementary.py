"""Exponential and logarithm on vectors. NumPy's stay scalar under Numba; polynomials do not."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .runtime.compilation import inlined
from .runtime.simd import call_llvm, emit, llvm_name, magnitude, splat, where

# ln 2 in two pieces. The first has few enough bits that its product with an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.121944400546905827678785e-4


def _by_precision(single: float, double: float) -> Any:
    @intrinsic
    def constant(typing_context: Any, like: Any) -> Any:
        value = single if like.dtype.bitwidth == 32 else double
        return emit(like, (like,), lambda context, builder, vector: vector.type(value))

    return constant


def _polynomial(coefficients: list[float], single_terms: int) -> Any:
    """A polynomial from its constant term up, of which float32 needs only the first terms."""

    @intrinsic
    def evaluate(typing_context: Any, vector: Any) -> Any:
        terms = coefficients[:single_terms] if vector.dtype.bitwidth == 32 else coefficients

        def body(context: Any, builder: Any, x: Any) -> Any:
            result, name = x.type(terms[-1]), f"llvm.fmuladd.{llvm_name(x.type)}"
            for term in reversed(terms[:-1]):
                result = call_llvm(builder, name, x.type, [result, x, x.type(term)])
            return result

        return emit(vector, (vector,), body)

    return evaluate


_exp_series = _polynomial([1 / math.factorial(k) for k in range(14)], single_terms=8)
_atanh_series = _polynomial([2 / (2 * k + 3) for k in range(10)], single_terms=4)
_underflow = _by_precision(110.0, 760.0)
_negligible = _by_precision(60.0, 600.0)
_smallest_normal = _by_precision(2.0**-126, 2.0**-1022)


def _format(vector: Any) -> tuple[Any, int, int]:
    """The integer vector of the same size, the mantissa's bits and the exponent's bias."""
    info = np.finfo(vector.dtype.name)
    return ir.VectorType(ir.IntType(info.bits), vector.lanes), info.nmant, info.maxexp - 1


@intrinsic
def _nearest(typing_context: Any, vector: Any) -> Any:
    def body(context: Any, builder: Any, x: Any) -> Any:
        return call_llvm(builder, f"llvm.rint.{llvm_name(x.type)}", x.type, [x])

    return emit(vector, (vector,), body)


@intrinsic
def _power_of_two(typing_context: Any, vector: Any) -> Any:
    """2**k for whole k in the normal range."""
    integers, mantissa, bias = _format(vector)

    def body(context: Any, builder: Any, k: Any) -> Any:
        # Adding 2**mantissa leaves the biased exponent in the lowest bits.
        bits = builder.bitcast(builder.fadd(k, k.type(2.0**mantissa + bias)), integers)
        return builder.bitcast(builder.shl(bits, integers(mantissa)), k.type)

    return emit(vector, (vector,), body)


@intrinsic
def exponent(typing_context: Any, vector: Any) -> Any:
    """The whole k that brings a positive, normal x / 2**k between sqrt(1/2) and sqrt(2)."""
    integers, mantissa, _ = _format(vector)

    def body(context: Any, builder: Any, x: Any) -> Any:
        bits = [builder.bitcast(value, integers) for value in (x, x.type(math.sqrt(0.5)))]
        return builder.sitofp(builder.ashr(builder.sub(*bits), integers(mantissa)), x.type)

    return emit(vector, (vector,), body)


@inlined
def _scale(x: Any, k: Any) -> Any:
    """x * 2**k, in two steps so that k may pass the normal range."""
    half = _nearest(k * 0.5)
    return x * _power_of_two(half) * _power_of_two(k - half)


@inlined
def _exp_minus_parts(a: Any) -> Any:
    """exp(-a) as a value near 1 and a power of two."""
    k = _nearest(a * -1.4426950408889634)
    return _exp_series((k * -_LN2_HIGH - a) - k * _LN2_LOW), k


@inlined
def exp_minus(a: Any) -> Any:
    """exp(-a) for a >= 0, down to the subnormals. NaN stays NaN."""
    value, k = _exp_minus_parts(where(a > _underflow(a), _underflow(a), a))
    return _scale(value, k)


@inlined
def exp_minus_flushed(a: Any) -> Any:
    """As `exp_minus`, but zero long before the subnormals, which slow sums a hundredfold."""
    value, k = _exp_minus_parts(a)
    return where(a > _negligible(a), 0.0, value * _power_of_two(k))


@inlined
def _log_reduced(f: Any, k: Any) -> Any:
    """log((1 + f) * 2**k) for 1 + f between sqrt(1/2) and sqrt(2)."""
    s = f / (2.0 + f)
    return k * _LN2_HIGH + (f - (s * (f - s * s * _atanh_series(s * s)) - k * _LN2_LOW))


@inlined
def log1p(x: Any) -> Any:
    """log(1 + x) for -1 < x < 1e30."""
    k = exponent(1.0 + x)
    unit = _power_of_two(0.0 - k)
    return _log_reduced(x * unit + (unit - 1.0), k)


@inlined
def log(x: Any) -> Any:
    """The natural logarithm over the whole float range, with NumPy's special values."""
    shift = where(x < _smallest_normal(x), splat(64.0, x), 0.0)
    normal = x * _power_of_two(shift)
    k = exponent(normal)
    result = _log_reduced(_scale(normal, 0.0 - k) - 1.0, k - shift)
    result = where(magnitude(x) < math.inf, result, x)
    return where(x < 0.0, math.nan, where(x == 0.0, -math.inf, result))
