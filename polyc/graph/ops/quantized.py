"""Quantized tensors: integers q that stand for (q - zero_point) · scale."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Indices, Lazy, Lowering, computing_type, same_type, widened
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.values import Value, apply
from polyc.ir import DType, Expr, build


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
    return (centered(q, zero_point).astype(wide) * scale.astype(wide)).astype(scale.dtype)


def centered(q: Value, zero_point: Value) -> Any:
    if not q.dtype.is_integer:
        raise UnsupportedError(f"quantized elements must be integers, not {q.dtype}")
    return q.astype(DType.INT32) - zero_point.astype(DType.INT32)


@composite("matmul_integer")
def matmul_integer(a: Value, b: Value, a_zero: Value, b_zero: Value) -> Any:
    """(a - a_zero) @ (b - b_zero), exactly, in int32."""
    return centered(a, a_zero) @ centered(b, b_zero)


@composite("conv_integer")
def conv_integer(x: Value, w: Value, x_zero: Value, w_zero: Value, **form: Any) -> Any:
    """`conv` of x - x_zero and w - w_zero, exactly, in int32."""
    return apply("conv", centered(x, x_zero), centered(w, w_zero), **form)


def packed_rows(codes: np.ndarray, bits: int) -> np.ndarray:
    """A matrix of codes of a few bits, as int32 words that each hold a column of consecutive rows, low bits first."""
    per_word = 32 // bits
    padded = np.pad(codes.astype(np.uint8), ((0, -len(codes) % per_word), (0, 0)))
    return sum(padded[n::per_word].astype(np.uint32) << n * bits for n in range(per_word)).view(np.int32)  # type: ignore[union-attr]


def _unpack_reference(words: Any, scale: Any, zero_point: Any, bits: int, block: int, rows: int) -> np.ndarray:
    row = np.arange(rows)
    codes = words[row // (32 // bits)] >> (row % (32 // bits) * bits)[:, None] & (1 << bits) - 1
    return (codes.astype(scale.dtype) - zero_point[row // block]) * scale[row // block]


@primitive("unpack_weights", Kind.VIEW, _unpack_reference)
def unpack_weights(
    lowering: Lowering, words: Lazy, scale: Lazy, zero_point: Lazy, *, bits: int, block: int, rows: int
) -> Lazy:
    """The matrix (code - zero_point) · scale from `packed_rows`. Each `block` of rows has a row of both parameters.

    A product that reads it unpacks in its inner loop, so the weights are never held as floats.
    """
    dtype, per_word, columns = same_type(scale, zero_point), 32 // bits, words.extents[-1]
    wanted = [(shapes.extent(-(-rows // step)), columns) for step in (per_word, block, block)]
    if words.dtype is not DType.INT32 or [x.extents for x in (words, scale, zero_point)] != wanted:
        raise ShapeError(f"{words.type_text}, {scale.type_text} and {zero_point.type_text} do not hold {rows} rows")

    def element(at: Indices) -> Expr:
        row, column = at
        shifted = build.op("shr", words.at((row // per_word, column)), build.cast(row % per_word * bits, DType.INT32))
        code = build.cast(shifted & ((1 << bits) - 1), computing_type(dtype))
        step, zero = (widened(x.at((row // block, column))) for x in (scale, zero_point))
        return build.cast((code - zero) * step, dtype)

    return lowering.lazy(dtype, (rows, columns), element)
