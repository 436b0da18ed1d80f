"""Quantized tensors: integers q that stand for (q - zero_point) · scale."""

from __future__ import annotations

from typing import Any

from polyc.errors import UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.indexing import along
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ops.table import composite
from polyc.graph.values import Value, apply
from polyc.ir import DType


@composite("quantize")
def quantize(x: Value, scale: Value, zero_point: Value, *, limits: tuple[int, int] | None = None) -> Any:
    """round(x / scale) + zero_point, to even, and saturated to `limits` or its type. The operands broadcast."""
    low, high = limits or zero_point.dtype.limits
    steps = apply("rint", (x / scale).astype(computing_type(scale.dtype)))
    shifted = steps + zero_point.astype(steps.dtype)
    # NaN becomes the least value, where a cast would give any.
    return apply("keep_min", high, apply("keep_max", low, shifted)).astype(zero_point.dtype)


@composite("dequantize")
def dequantize(q: Value, scale: Value, zero_point: Value) -> Any:
    wide = computing_type(scale.dtype)
    return (_centered(q, zero_point).astype(wide) * scale.astype(wide)).astype(scale.dtype)


def _centered(q: Value, zero_point: Value) -> Any:
    if not q.dtype.is_integer:
        raise UnsupportedError(f"quantized elements must be integers, not {q.dtype}")
    return q.astype(DType.INT32) - zero_point.astype(DType.INT32)


@composite("matmul_integer")
def matmul_integer(a: Value, b: Value, a_zero: Value, b_zero: Value) -> Any:
    """(a - a_zero) @ (b - b_zero), exactly, in int32."""
    return _centered(a, a_zero) @ _centered(b, b_zero)


@composite("conv_integer")
def conv_integer(x: Value, w: Value, x_zero: Value, w_zero: Value, **form: Any) -> Any:
    """`conv` of x - x_zero and w - w_zero, exactly, in int32."""
    return apply("conv", _centered(x, x_zero), _centered(w, w_zero), **form)


@composite("unpack_bits")
def unpack_bits(packed: Value, *, bits: int, axis: int, count: int, signed: bool = False) -> Any:
    """The first `count` fields of `bits` bits along an axis of bytes, low bits first, as 8-bit integers."""
    if packed.dtype is not DType.UINT8 or bits not in (1, 2, 4, 8):
        raise UnsupportedError(f"{packed.dtype} does not unpack to fields of {bits} bits")
    axis, per_byte = shapes.axis_in(axis, packed.ndim), 8 // bits
    spread = packed.reshape(shapes.replaced(packed.extents, axis, packed.extents[axis], 1)).astype(DType.INT32)
    field = packed.context.apply("iota", shape=(per_byte, *[1] * (packed.ndim - 1 - axis)), axis=0).astype(DType.INT32)
    if signed:
        values = apply("shr", apply("shl", spread, 32 - bits - field * bits), 32 - bits)
    else:
        values = apply("shr", spread, field * bits) & ((1 << bits) - 1)
    merged = values.reshape(shapes.replaced(packed.extents, axis, packed.extents[axis] * per_byte))
    return along(merged, axis, 0, count).astype(DType.INT8 if signed else DType.UINT8)
