"""Vectors of eight numbers, which LLVM lowers to the widest instructions that the processor has.

Memory is a flat array of numbers, and an address counts vectors.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model

from qexec.simulation.instructions import LANES

_Function = TypeVar("_Function", bound=Callable[..., Any])
_INT = ir.IntType(32)
OPTIONS = {"_nrt": False, "error_model": "numpy"}


def compiled(function: _Function) -> _Function:
    """Part of the interpreter, and compiled and cached with it."""
    register_jitable(**OPTIONS)(function)
    return function


def inlined(function: _Function) -> _Function:
    register_jitable(forceinline=True, **OPTIONS)(function)
    return function


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _pointer(context: Any, builder: Any, kind: Any, memory: Any, address: Any) -> Any:
    vector = context.get_value_type(Lanes(kind.dtype))
    data = context.make_array(kind)(context, builder, memory).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [address])


def _splat(builder: Any, number: Any) -> Any:
    one = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT(0))
    return _shuffled(builder, one, [0] * LANES)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, LANES)(order))


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
    name = f"llvm.{name}.v{LANES}{vectors[0].type.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


@intrinsic
def load(_: Any, memory: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, memory, *values), align=4)

    return Lanes(memory.dtype)(memory, types.intp), emit


@intrinsic
def store(_: Any, memory: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, memory, *values[:2]), align=4)

    return types.void(memory, types.intp, Lanes(memory.dtype)), emit


@intrinsic
def as_lanes(_: Any, memory: Any, value: Any) -> Any:
    """A number in every lane, or a vector, in the precision of `memory`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(value, Lanes):
            return _splat(builder, context.cast(builder, values[1], value, memory.dtype))
        convert = builder.fpext if value.dtype < memory.dtype else builder.fptrunc
        return convert(values[1], context.get_value_type(signature.return_type))

    return Lanes(memory.dtype)(memory, value), emit


@intrinsic
def crossed(_: Any, vector: Any, mask: Any) -> Any:
    """Lane `l` takes the value of lane `l ^ mask`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, bits = values[0], builder.trunc(values[1], _INT)
        if vector.dtype == types.float32 and "+avx2" in context.codegen().magic_tuple()[2]:
            order = builder.xor(_splat(builder, bits), ir.VectorType(_INT, LANES)([*range(LANES)]))
            kind = ir.FunctionType(result.type, [result.type, order.type])
            permute = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permps")
            return builder.call(permute, [result, order])
        for bit in (1, 2, 4):
            wanted = builder.icmp_unsigned("!=", builder.and_(bits, _INT(bit)), _INT(0))
            swapped = _shuffled(builder, result, [lane ^ bit for lane in range(LANES)])
            result = builder.select(wanted, swapped, result)
        return result

    return vector(vector, types.intp), emit


@intrinsic
def floor(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, _, values: _call(builder, "floor", *values)


@intrinsic
def sine_series(_: Any, half_turns: Any) -> Any:
    """To full precision, within a quarter turn of 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x,), terms = values, 7 if half_turns.dtype == types.float32 else 11
        powers = range(2 * terms - 1, 0, -2)
        factors = [(-1) ** (n // 2) * math.pi**n / math.factorial(n) for n in powers]
        total, *rest = (x.type([factor] * LANES) for factor in factors)
        square = builder.fmul(x, x)
        for factor in rest:
            total = _call(builder, "fmuladd", total, square, factor)
        return builder.fmul(total, x)

    return half_turns(half_turns), emit


@intrinsic
def magnitude(_: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, _, values: _call(builder, "fabs", *values)


@intrinsic
def parity(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(builder.ctpop(values[0]), values[0].type(1))

    return types.intp(types.intp), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Its position."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return types.intp(types.intp), emit


def _arithmetic(function: Any, name: str) -> None:
    @intrinsic
    def apply(_: Any, x: Any, y: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first, second = (
                value
                if isinstance(kind, Lanes)
                else _splat(builder, context.cast(builder, value, kind, result.dtype))
                for value, kind in zip(values, (x, y), strict=True)
            )
            return getattr(builder, name)(first, second, flags=("contract",))

        result = x if isinstance(x, Lanes) else y
        return result(x, y), emit

    def choose(x, y):  # type: ignore[no-untyped-def]
        return (lambda x, y: apply(x, y)) if Lanes in (type(x), type(y)) else None

    overload(function, inline="never", jit_options={"forceinline": True})(choose)


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")


@inlined
def cos_sin(half_turns: Any) -> tuple[Any, Any]:
    """Exact at every quarter turn."""
    whole = floor(half_turns + 0.5)
    rest, sign = half_turns - whole, 1.0 - 2.0 * whole + 4.0 * floor(0.5 * whole)
    return sign * sine_series(0.5 - magnitude(rest)), sign * sine_series(rest)
