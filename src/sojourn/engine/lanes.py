"""A vector of WIDTH numbers as one value inside kernels, so that WIDTH problems are solved side by side.

Left to the loop vectoriser, short inner loops spend their time on overlap checks and on stores to memory. `Lanes` is
LLVM's own vector type: it lives in registers, compiles quickly, and is split to suit whatever processor runs it.
It has + - * /, with other lanes or with numbers. Arrays that hold lanes are C-contiguous float64, (rows, WIDTH).
"""

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from sojourn.arrays import Floats

WIDTH = 16

Lanes = Any  # exists only in compiled code

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_FUSED = ("contract",)


def empty_lanes(rows: int) -> Floats:
    """An empty array whose rows each start a cache line: vectors that straddle two are twice as slow to store."""
    raw = np.empty(rows * WIDTH + 8)
    skip = -raw.__array_interface__["data"][0] % 64 // 8
    return raw[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


class LanesType(types.Type):
    """numba's name for the vector."""


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


lanes = LanesType("Lanes")


def _vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """The arguments as vectors, with each number repeated in every lane."""

    def repeated(kind: Any, value: Any) -> Any:
        number = context.cast(builder, value, kind, types.float64)
        first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return [value if kind == lanes else repeated(kind, value) for kind, value in zip(kinds, values, strict=True)]


def _emitter(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(
        builder, *_vectors(context, builder, signature.args, values)
    )


def _binary(emit: Callable[[Any, Any, Any], Any], returns: Any = lanes) -> Any:
    return intrinsic(lambda _, left, right: (returns(left, right), _emitter(emit)))


def _define(operators: list[Any], instruction: str) -> None:
    compute = _binary(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=_FUSED))

    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return compute(left, right)

        apply.__qualname__ = instruction  # or only a counter, which differs between processes, tells the symbols apart
        return apply if lanes in (left, right) else None

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul, operator.imul], "fmul")
_define([operator.truediv, operator.itruediv], "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(WIDTH))], inbounds=True), _VECTOR.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """array[row]; not checked against the bounds."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8, typ=_VECTOR)

    return (lanes(array, row), emit) if _holds_lanes(array) else None


def _writer(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        (vector,) = _vectors(context, builder, signature.args[2:], values[2:])
        builder.store(combine(builder, address, vector), address, align=8)

    return intrinsic(
        lambda _, array, row, value: (types.void(array, row, value), emit) if _holds_lanes(array) else None
    )


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _any_above(builder: Any, left: Any, right: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_unordered(">", left, right), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_FUSED), addend, flags=_FUSED)


def _polynomial(builder: Any, coefficients: list[float], point: Any) -> Any:
    value = _VECTOR(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = _multiply_add(builder, value, point, _VECTOR(coefficient))
    return value


def _low_bits(builder: Any, integers: Any) -> Any:
    return builder.sitofp(builder.trunc(integers, ir.VectorType(ir.IntType(32), WIDTH)), _VECTOR)


def _exp(builder: Any, power: Any) -> Any:
    """exp(power) = 2**n exp(rest), with |rest| <= log(2) / 2 and a Taylor series that is exact to rounding there."""
    power = _smaller(builder, _VECTOR(709.0), _larger(builder, _VECTOR(-708.0), power))
    rounder = _VECTOR(1.5 * 2.0**52)  # adding it rounds to a whole number, and leaves that in the low bits
    shifted = _multiply_add(builder, power, _VECTOR(1 / math.log(2)), rounder)
    rest = _multiply_add(builder, _low_bits(builder, builder.bitcast(shifted, _INTEGERS)), _VECTOR(-math.log(2)), power)
    series = _polynomial(builder, [1 / math.factorial(order) for order in range(13)], rest)
    exponent = builder.shl(builder.add(builder.bitcast(shifted, _INTEGERS), _INTEGERS(1023)), _INTEGERS(52))
    return builder.fmul(series, builder.bitcast(exponent, _VECTOR))


def _log(builder: Any, value: Any) -> Any:
    """log(value) = n log(2) + 2 atanh((m - 1) / (m + 1)), where value = 2**n m and m is within sqrt(2) of 1."""
    bits = builder.bitcast(value, _INTEGERS)
    exponent = builder.ashr(builder.sub(bits, builder.bitcast(_VECTOR(math.sqrt(0.5)), _INTEGERS)), _INTEGERS(52))
    near_one = builder.bitcast(builder.sub(bits, builder.shl(exponent, _INTEGERS(52))), _VECTOR)
    ratio = builder.fdiv(builder.fsub(near_one, _VECTOR(1.0)), builder.fadd(near_one, _VECTOR(1.0)))
    series = _polynomial(builder, [2 / (2 * order + 1) for order in range(11)], builder.fmul(ratio, ratio))
    logs = _multiply_add(builder, _low_bits(builder, exponent), _VECTOR(math.log(2)), builder.fmul(series, ratio))
    logs = builder.select(builder.fcmp_ordered("<", value, _VECTOR(math.inf)), logs, value)
    return builder.select(builder.fcmp_ordered("<", value, _VECTOR(sys.float_info.min)), _VECTOR(-math.inf), logs)


store = _writer(lambda builder, address, vector: vector)
add_to = _writer(
    lambda builder, address, vector: builder.fadd(builder.load(address, align=8, typ=_VECTOR), vector, flags=_FUSED)
)
maximum = _binary(_larger)
minimum = _binary(_smaller)
any_above = _binary(_any_above, types.boolean)  # whether left > right, or either is NaN, in some lane


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    return lanes(number), _emitter(lambda builder, vector: vector)


@intrinsic
def exp(_: Any, power: Any) -> Any:
    """Powers are clipped to [-708, 709], so the result is never 0 or infinite."""
    return lanes(power), _emitter(_exp)


@intrinsic
def log(_: Any, value: Any) -> Any:
    """Values below the smallest normal number count as 0."""
    return lanes(value), _emitter(_log)


@intrinsic
def where_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left > right, and `otherwise` in the rest."""

    def emit(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)

    return lanes(left, right, then, otherwise), _emitter(emit)


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    return types.float64(vector, lane), lambda context, builder, signature, values: builder.extract_element(*values)


@intrinsic
def lane_sum(_: Any, vector: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            halves = (ir.VectorType(ir.IntType(32), half)(list(range(start, start + half))) for start in (0, half))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, each) for each in halves))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(vector), _emitter(emit)


@intrinsic
def sums_from(_: Any, vector: Any) -> Any:
    """In each lane, the sum of that lane and the later ones."""

    def emit(builder: Any, vector: Any) -> Any:
        for step in (1 << power for power in range(WIDTH.bit_length() - 1)):
            later = ir.VectorType(ir.IntType(32), WIDTH)(list(range(step, step + WIDTH)))
            vector = builder.fadd(vector, builder.shuffle_vector(vector, _VECTOR(0.0), later))
        return vector

    return lanes(vector), _emitter(emit)


@intrinsic
def gather(_: Any, values: Any, indices: Any, row: Any) -> Any:
    """values[indices[row, lane]] in each lane. `values` has one axis, of any stride; `indices` is C-contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, places = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1))
        row = context.cast(builder, arguments[2], signature.args[2], types.intp)
        first = builder.gep(places.data, [builder.mul(row, row.type(WIDTH))])
        vector = _VECTOR(ir.Undefined)
        for lane in map(ir.IntType(32), range(WIDTH)):
            index = context.cast(builder, builder.load(builder.gep(first, [lane])), indices.dtype, types.intp)
            cell = cgutils.get_item_pointer(context, builder, values, source, [index])
            vector = builder.insert_element(vector, builder.load(cell), lane)
        return vector

    suits = values.ndim == 1 and values.dtype == types.float64 and indices.layout == "C"
    return (lanes(values, indices, row), emit) if suits else None
