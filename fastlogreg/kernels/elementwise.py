"""The public maths functions on whole arrays: value by value, and softmax row by row."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from .elementary import exp_minus, log, log1p
from .links import sigmoid_of, softplus_of
from .runtime.compilation import inlined
from .runtime.memory import at, load, load_up_to, release, scratch, store, store_up_to
from .runtime.parallel import next_part, work
from .runtime.simd import (
    call_llvm,
    emit,
    lanes,
    lanes_below,
    llvm_name,
    magnitude,
    splat,
    total,
    where,
)

SIGMOID, LOG_SIGMOID, LOGIT, LOSS_OF_MARGIN, LOSS_OF_PROBABILITY = range(5)


class Map(NamedTuple):
    function: int
    values: np.ndarray
    labels: np.ndarray  # for the losses
    out: np.ndarray
    n_parts: int


class Normalise(NamedTuple):
    """Softmax of each row of `width` values."""

    values: np.ndarray  # flat
    columns: np.ndarray  # if not empty, the input column by column; `values` then views `out`
    width: int
    logarithms: bool
    out: np.ndarray
    n_parts: int


@intrinsic
def _keep_first(typing_context: Any, vector: Any, count: Any, filler: Any) -> Any:
    """The first `count` lanes of `vector`, and the rest of `filler`."""

    def body(context: Any, builder: Any, kept: Any, limit: Any, rest: Any) -> Any:
        return builder.select(lanes_below(builder, limit, vector.lanes), kept, rest)

    return emit(vector, (vector, types.intp, filler), body)


@intrinsic
def _largest_lane(typing_context: Any, vector: Any) -> Any:
    def body(context: Any, builder: Any, value: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{llvm_name(value.type)}"
        return call_llvm(builder, name, value.type.element, [value])

    return emit(vector.dtype, (vector,), body)


@inlined
def _logit(p: Any) -> Any:
    # From the nearer end, where 1 - p is exact. log1p keeps the digits near one half.
    near = where(p > 0.5, 1.0 - p, p)
    size = where(near > 1e-20, log1p((1.0 - 2.0 * near) / near), 0.0 - log(near))
    return where(p < 0.5, 0.0 - size, size)


@inlined
def _mixed(label: Any, loss_of_one: Any, loss_of_zero: Any) -> Any:
    """A class that the label rules out adds nothing, even if its loss is infinite."""
    one = where(label == 0.0, 0.0, label * loss_of_one)
    return one + where(label == 1.0, 0.0, (1.0 - label) * loss_of_zero)


@work.register(Map)
def map_parts(job: Map, queue: Any) -> None:
    function, out = job.function, job.out
    part = next_part(queue)
    while part < job.n_parts:
        stop = len(out) * (part + 1) // job.n_parts
        for i in range(len(out) * part // job.n_parts, stop, lanes(out)):
            x = load_up_to(job.values, i, stop - i, out)
            if function == LOGIT:
                result = _logit(x)
            elif function == LOSS_OF_PROBABILITY:
                other = where(x == 1.0, math.inf, 0.0 - log1p(0.0 - x))
                result = _mixed(load_up_to(job.labels, i, stop - i, out), 0.0 - log(x), other)
            else:
                e = exp_minus(magnitude(x))
                if function == SIGMOID:
                    result = sigmoid_of(x, e)
                elif function == LOG_SIGMOID:
                    result = 0.0 - softplus_of(0.0 - x, e)
                else:
                    label = load_up_to(job.labels, i, stop - i, out)
                    result = _mixed(label, softplus_of(0.0 - x, e), softplus_of(x, e))
            store_up_to(out, i, stop - i, result)
        part = next_part(queue)


@inlined
def _exp_of_difference(z: Any, largest: Any) -> Any:
    """exp(z - largest), with the rounding error of the difference put back: exp magnifies it."""
    below = largest - z
    taken = below - largest
    error = (largest - (below - taken)) - (z + taken)
    e = exp_minus(below)
    return where(e > 0.0, e - e * error, e)


@inlined
def _gather_rows(job: Normalise, begin: int, stop: int) -> None:
    """Transpose a few rows at a time, which stay in the cache."""
    n_rows = len(job.out) // job.width
    for first in range(begin, stop, 64):
        for j in range(job.width):
            for row in range(first, min(first + 64, stop)):
                store(job.out, row * job.width + j, at(job.columns, j * n_rows + row))


@work.register(Normalise)
def normalise_parts(job: Normalise, queue: Any) -> None:
    values, width, out = job.values, job.width, job.out
    n_rows, step = len(out) // width, lanes(out)
    powers, zeros = scratch(out, 1, width + step), splat(0, out)
    part = next_part(queue)
    while part < job.n_parts:
        begin, stop = n_rows * part // job.n_parts, n_rows * (part + 1) // job.n_parts
        if job.columns.size:
            _gather_rows(job, begin, stop)
        for row in range(begin, stop):
            start, largest = row * width, splat(-math.inf, out)
            for j in range(0, width, step):
                z = _keep_first(load_up_to(values, start + j, width - j, out), width - j, largest)
                largest = where(z > largest, z, largest)
            largest = splat(_largest_lane(largest), out)
            # The sum less its leading 1, so that a log-probability near zero keeps its digits.
            smaller = lost = ties = zeros
            for j in range(0, width, step):
                z = _keep_first(load_up_to(values, start + j, width - j, out), width - j, largest)
                e = _keep_first(_exp_of_difference(z, largest), width - j, zeros)
                store(powers, (0, j), e)
                ties += where(e == 1.0, e, 0.0)
                term = where(e == 1.0, 0.0, e) - lost  # Kahan's sum, for long rows
                smaller, lost = smaller + term, ((smaller + term) - smaller) - term
            rest = splat(total(smaller), out) + (splat(total(ties), out) - 1.0)
            if job.logarithms:
                log_sum = log1p(rest)
                for j in range(0, width, step):
                    z = load_up_to(values, start + j, width - j, out)
                    store_up_to(out, start + j, width - j, (z - largest) - log_sum)
            else:
                share = 1.0 / (1.0 + rest)
                for j in range(0, width, step):
                    store_up_to(out, start + j, width - j, load(powers, (0, j)) * share)
        part = next_part(queue)
    release((powers,))
