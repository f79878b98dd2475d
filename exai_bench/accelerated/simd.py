"""Short vectors of floats that numba keeps in registers. LLVM maps them onto whatever SIMD the processor has.

numba vectorises long loops by itself, but not a sum that runs across many short rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

LANES = 32  # lanes in single precision: the children of a node
DOUBLE_LANES = 104  # in double precision: a layer of 100 units, in whole registers
Floats32 = NDArray[np.float32]

inlined = njit(forceinline=True, _nrt=False)  # for a kernel's helpers, which need not count references to arrays


class Vector(types.Type):
    """The numba type of a vector. It is held in parts, as LLVM keeps only power-of-two lengths in registers."""

    def __init__(self, number: Any) -> None:
        super().__init__(f"Vector({number})")
        self.number = number

    @property
    def parts(self) -> Any:
        if self.number == types.float32:
            return ir.ArrayType(ir.VectorType(ir.FloatType(), LANES), 1)
        return ir.ArrayType(ir.VectorType(ir.DoubleType(), 8), DOUBLE_LANES // 8)


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.parts))


def aligned(shape: tuple[int, ...], dtype: type, values: Any = None) -> NDArray[Any]:
    """Allocate an array that starts on a cache line, so that no vector load straddles two lines."""
    room = np.empty(int(np.prod(shape)) * np.dtype(dtype).itemsize + 64, np.uint8)
    table: NDArray[Any] = room[-room.ctypes.data % 64 :][: len(room) - 64].view(dtype).reshape(shape)
    if values is not None:
        table[...] = values
    return table


def _addresses(context: Any, builder: Any, table: Any, array: Any, row: Any) -> list[Any]:
    parts = Vector(table.dtype).parts
    data = builder.bitcast(context.make_array(table)(context, builder, array).data, parts.as_pointer())
    return [builder.gep(data, [row, cgutils.int32_t(part)]) for part in range(parts.count)]


def _pairs(builder: Any, values: Any) -> Any:
    return zip(*(cgutils.unpack_tuple(builder, each) for each in values), strict=True)


def _pick(builder: Any, part: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(part, part, ir.VectorType(cgutils.int32_t, len(lanes))(lanes))


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """Read one vector from a contiguous array whose last axis is the lanes. The other axes count as one."""

    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, table, *values)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return Vector(table.dtype)(table, types.intp), code


@intrinsic
def store(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        for part, address in enumerate(_addresses(context, builder, table, *values[:2])):
            builder.store(builder.extract_value(values[2], part), address, align=4)

    return types.void(table, types.intp, Vector(table.dtype)), code


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Return a vector with the same number in every lane."""

    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        parts = Vector(number).parts
        first = builder.insert_element(parts.element(ir.Undefined), values[0], cgutils.int32_t(0))
        return cgutils.pack_array(builder, [_pick(builder, first, [0] * parts.element.count)] * parts.count)

    return Vector(number)(number), code


@intrinsic
def first_at_most(_: Any, vector: Any, limits: Any) -> Any:
    """Return the first lane that does not exceed its limit. There must be one."""

    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        [pair] = _pairs(builder, values)
        bits = builder.bitcast(builder.fcmp_ordered("<=", *pair), ir.IntType(LANES))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))

    return types.int64(vector, vector), code


@intrinsic
def reduce_min(_: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [vector.parts.element])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmin.v{LANES}f32")
        return builder.call(reduce, cgutils.unpack_tuple(builder, values[0]), fastmath=["nnan"])

    return types.float32(vector), code


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        total, other, *products = (builder.fmul(*pair, flags=["contract"]) for pair in _pairs(builder, values))
        for product in products:  # two sums take turns
            total, other = other, builder.fadd(product, total, flags=["contract"])
        total = builder.fadd(total, other)
        while half := total.type.count // 2:
            total = builder.fadd(*(_pick(builder, total, list(range(start, start + half))) for start in (0, half)))
        return builder.extract_element(total, cgutils.int32_t(0))

    return a.number(a, a), code


def _lane_by_lane(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def code(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [emit(builder, *pair) for pair in _pairs(builder, values)])

    return intrinsic(lambda _, a, b: (a(a, a), code))


add = _lane_by_lane(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
subtract = _lane_by_lane(lambda builder, a, b: builder.fsub(a, b))
multiply = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
maximum = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
