"""A short vector of floats that numba keeps in registers. LLVM maps it onto whatever SIMD the processor has.

numba vectorises long loops by itself, but not a sum that runs across many short rows, which is what a search needs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

WIDTH = 32
Singles = NDArray[np.float32]

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


LANES = Lanes()
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned(values: NDArray[Any]) -> Singles:
    """A copy in single precision in which no row of lanes straddles a cache line."""
    room = np.empty(values.size + 16, np.float32)
    copy = room[-room.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
    copy[...] = values
    return copy


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [row])


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """A row of a contiguous table that is `WIDTH` wide."""

    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, table, *values), align=4)

    return LANES(table, types.intp), code


@intrinsic
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, table, *values[:2]), align=4)

    return types.void(table, types.intp, LANES), code


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return LANES(types.float32), code


@intrinsic
def at_most(_: Any, lanes: Any, limits: Any) -> Any:
    """One bit per lane."""

    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", *values), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(LANES, LANES), code


@intrinsic
def least(_: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [_VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmin.v{WIDTH}f32")
        return builder.call(reduce, values, fastmath=["nnan"])

    return types.float32(LANES), code


def _lane_by_lane(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def operation(_: Any, a: Any, b: Any) -> Any:
        return LANES(LANES, LANES), lambda context, builder, _, values: emit(builder, *values)

    return intrinsic(operation)


add = _lane_by_lane(lambda ir, a, b: ir.fadd(a, b, flags=["contract"]))
subtract = _lane_by_lane(lambda ir, a, b: ir.fsub(a, b))
multiply = _lane_by_lane(lambda ir, a, b: ir.fmul(a, b, flags=["contract"]))
larger = _lane_by_lane(lambda ir, a, b: ir.select(ir.fcmp_ordered(">", a, b), a, b))
smaller = _lane_by_lane(lambda ir, a, b: ir.select(ir.fcmp_ordered("<", a, b), a, b))
