"""SIMD intrinsics for numba kernels, on vectors of 16 float32 or int16 lanes.

numba cannot prove that two arrays do not alias, so it keeps accumulators in memory. These vectors
stay in registers. The operations round like scalar ones (no fused multiply-add), so results are
equal on every CPU. Arrays must be C-contiguous, and `offset` is an index into the flattened array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from rarefit.runtime.jit import no_alloc_kernel

LANES = 16
_FLOAT_BYTES = 4

_IR_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_AVX512_PERMUTE = "llvm.x86.avx512.vpermi2var.ps.512"
_AVX2_MULTIPLY_HIGH = "llvm.x86.avx2.pmulh.w"
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        lane_type = manager.lookup(numba_type.dtype).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(lane_type, LANES))


_VECTOR, _INT16_VECTOR = _VectorType(types.float32), _VectorType(types.int16)


def allocate_aligned(row_count: int, column_count: int) -> NDArray[np.float32]:
    """Allocate zeros aligned to a 64-byte cache line. Loads across two lines take twice as long."""
    size = row_count * column_count
    buffer = np.zeros(size + LANES, np.float32)
    start = -_get_address(buffer) % (_FLOAT_BYTES * LANES) // _FLOAT_BYTES
    return buffer[start : start + size].reshape(row_count, column_count)


@no_alloc_kernel
def _get_address(array: NDArray[np.float32]) -> int:
    """Return `array.ctypes.data`, which takes several microseconds outside a kernel."""
    return int(np.int64(array.ctypes.data))


def copy_aligned(array: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a copy of `array` that is aligned as by `allocate_aligned`."""
    copy = allocate_aligned(1, array.size).reshape(array.shape)
    copy[:] = array
    return copy


def _emit_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    """Emit a vector pointer to `array.flat[offset]`."""
    assert array_type.layout == "C"
    data = context.make_array(array_type)(context, builder, array).data
    vector_type = context.get_value_type(_VectorType(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


@_intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset : offset + LANES]`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, array, *arguments), align=1)

    return _VectorType(array.dtype)(array, types.int64), emit_code


@_intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to `array.flat[offset : offset + LANES]`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_pointer(context, builder, array, *arguments[:2]), align=1)

    return types.void(array, types.int64, _VectorType(array.dtype)), emit_code


@_intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane, as float32 unless it is an int16."""
    dtype = types.int16 if scalar == types.int16 else types.float32

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _emit_broadcast(builder, arguments[0])

    return _VectorType(dtype)(dtype), emit_code


@_intrinsic
def multiply_add(typing_context: Any, total: Any, left: Any, right: Any) -> Any:
    """Return `total + left * right`, lane by lane."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(arguments[1], arguments[2]))

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit_code


@_intrinsic
def multiply_high_add(typing_context: Any, total: Any, left: Any, right: Any) -> Any:
    """Return `total + (left * right >> 16)` for int16 vectors. The products do not overflow."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector_type, wide_type = arguments[0].type, ir.VectorType(_INT32, LANES)
        if "+avx2" in context.codegen().magic_tuple()[2]:  # for which LLVM adds needless shuffles
            signature = ir.FunctionType(vector_type, [vector_type] * 2)
            multiply = get_or_insert_function(builder.module, signature, _AVX2_MULTIPLY_HIGH)
            return builder.add(arguments[0], builder.call(multiply, arguments[1:]))
        product = builder.mul(*(builder.sext(factor, wide_type) for factor in arguments[1:]))
        high_half = builder.lshr(product, wide_type([16] * LANES))
        return builder.add(arguments[0], builder.trunc(high_half, vector_type))

    return _INT16_VECTOR(*[_INT16_VECTOR] * 3), emit_code


@_intrinsic
def select_greater(typing_context: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Return `np.where(left > right, if_true, if_false)` for int16 vectors."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.select(builder.icmp_signed(">", *arguments[:2]), *arguments[2:])

    return _INT16_VECTOR(*[_INT16_VECTOR] * 4), emit_code


@_intrinsic
def apply_relu(typing_context: Any, vector: Any) -> Any:
    """Return `vector` with 0 in each negative lane."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        is_positive = builder.fcmp_ordered(">", arguments[0], _IR_VECTOR(None))
        return builder.select(is_positive, arguments[0], _IR_VECTOR(None))

    return _VECTOR(_VECTOR), emit_code


@_intrinsic
def find_positive_bits(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return a uint64 whose bit i is set if `array.flat[offset + i]` is positive."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide_vector = ir.VectorType(ir.FloatType(), _INT64.width)
        pointer = _emit_pointer(context, builder, array, *arguments)
        values = builder.load(
            builder.bitcast(pointer, wide_vector.as_pointer()), align=_FLOAT_BYTES
        )
        return builder.bitcast(builder.fcmp_ordered(">", values, wide_vector(None)), _INT64)

    return types.uint64(array, types.int64), emit_code


@_intrinsic
def find_lowest_bit(typing_context: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of a nonzero uint64."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit_code


@_intrinsic
def count_smaller(typing_context: Any, array: Any, offset: Any, count: Any, value: Any) -> Any:
    """Count the float64 `array[offset : offset + count]` below `value`. It reads LANES of them."""
    assert array.dtype == types.float64 and array.layout == "C"

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector_type = ir.VectorType(ir.DoubleType(), LANES)
        start = builder.gep(
            context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]]
        )
        entries = builder.load(builder.bitcast(start, vector_type.as_pointer()), align=8)
        is_smaller = builder.fcmp_ordered("<", entries, _emit_broadcast(builder, arguments[3]))
        bits = builder.zext(builder.bitcast(is_smaller, ir.IntType(LANES)), _INT64)
        mask = builder.sub(builder.shl(_INT64(1), arguments[2]), _INT64(1))
        return builder.ctpop(builder.and_(bits, mask))

    return types.int64(array, types.int64, types.int64, types.float64), emit_code


@_intrinsic
def prefetch_element(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to load the cache line of `array.flat[offset]`, without waiting for it."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        pointer = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        function = get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT32(0), _INT32(3), _INT32(1)])  # read, keep, data

    return types.void(array, types.int64), emit_code


@_intrinsic
def gather_add(typing_context: Any, total: Any, table: Any, indices: Any, offset: Any) -> Any:
    """Return `total + table[indices.flat[offset : offset + LANES]]`; `table` has 64 entries."""
    assert indices.dtype == types.uint32 and indices.layout == "C"

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        index_vector_type = ir.VectorType(_INT32, LANES)
        index_data = context.make_array(indices)(context, builder, arguments[2]).data
        start = builder.gep(index_data, [arguments[3]])
        if "+avx512f" not in context.codegen().magic_tuple()[2]:
            gathered = _IR_VECTOR(None)
            entries = context.make_array(table)(context, builder, arguments[1])
            for lane in range(LANES):
                index = builder.zext(builder.load(builder.gep(start, [_INT64(lane)])), _INT64)
                entry = builder.load(builder.gep(entries.data, [index]))
                gathered = builder.insert_element(gathered, entry, _INT32(lane))
            return builder.fadd(arguments[0], gathered)
        # The table fits in four registers, and one permute instruction selects from two of them.
        signature = ir.FunctionType(_IR_VECTOR, [_IR_VECTOR, index_vector_type, _IR_VECTOR])
        permute = get_or_insert_function(builder.module, signature, _AVX512_PERMUTE)
        index_vector = builder.load(builder.bitcast(start, index_vector_type.as_pointer()), align=4)
        a, b, c, d = (
            builder.load(
                _emit_pointer(context, builder, table, arguments[1], _INT64(i)), align=_FLOAT_BYTES
            )
            for i in range(0, 4 * LANES, LANES)
        )
        low = builder.call(permute, [a, index_vector, b])
        high = builder.call(permute, [c, index_vector, d])
        is_high = builder.icmp_unsigned(">=", index_vector, index_vector_type([2 * LANES] * LANES))
        return builder.fadd(arguments[0], builder.select(is_high, high, low))

    return _VECTOR(_VECTOR, table, indices, types.int64), emit_code


@_intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Any:
    """Sum the lanes of `vector` by pairwise reduction."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        total = arguments[0]
        for stride in 8, 4, 2, 1:
            shuffle_mask = ir.VectorType(_INT32, LANES)([lane ^ stride for lane in range(LANES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, shuffle_mask))
        return builder.extract_element(total, _INT32(0))

    return types.float32(_VECTOR), emit_code
