"""Quantized tensors and the products of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from polyc.frontend.onnx.converters.layers import per_channel, window
from polyc.frontend.onnx.files import NARROW, dtype_of
from polyc.frontend.onnx.registry import Call, converter
from polyc.frontend.onnx.stored import Narrow, code_of, converted, stored_value, widened
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along
from polyc.graph.ops.quantized import packed_rows
from polyc.graph.values import apply
from polyc.ir import DType, Expr, build


def _aligned(parameter: Tensor, shape: Sequence[Expr], axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point, for the whole tensor, each slice or each block, shaped to broadcast against it."""
    if shapes.volume(parameter.extents) == build.ONE:
        return parameter.reshape(()) if parameter.ndim else parameter
    axis = shapes.axis_in(axis, len(shape))
    if not block_size:
        return parameter.reshape(-1, *[1] * (len(shape) - 1 - axis))
    blocks = parameter.extents[axis]
    spread = parameter.reshape(shapes.replaced(parameter.extents, axis, blocks, 1))
    repeated = spread.broadcast_to(shapes.replaced(parameter.extents, axis, blocks, block_size))
    return along(repeated.reshape(shapes.replaced(parameter.extents, axis, blocks * block_size)), axis, 0, shape[axis])


@converter("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(
    call: Call,
    x: Tensor,
    scale: Tensor | Narrow,
    zero: Tensor | Narrow | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    if zero is None:
        code = output_dtype or TensorProto.UINT8
        zero = stored_value(call.graph, np.zeros((), NARROW.get(code) or dtype_of(code).numpy))
    step, offset = (_aligned(widened(p), x.extents, axis, block_size) for p in (scale, zero))
    real = dtype_of(precision) if precision else step.dtype if step.dtype.is_float else DType.FLOAT32
    x, step = x.astype(real), step.astype(real)
    if isinstance(zero, Tensor):
        return apply("quantize", x, step, offset)
    result = apply("quantize", x, step, offset, limits=zero.limits) if zero.is_integer else x / step + offset
    return converted(result, code_of(zero), bool(saturate))


@converter("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    call: Call, x: Any, scale: Any, zero: Any = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    is_matrix = isinstance(x, Narrow) and x.is_integer and x.array is not None and x.array.ndim == 2 and x.array.size
    if is_matrix and isinstance(scale, Tensor) and not output_dtype and axis % 2 == (0 if block_size else 1):
        return _packed_weights(call, x.array, x.limits, scale, widened(zero), block_size or len(x.array))
    x = widened(x)
    scale = _aligned(widened(scale), x.extents, axis, block_size)
    zero = call.constant(0, x.dtype) if zero is None else _aligned(widened(zero), x.extents, axis, block_size)
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    scale = scale if dtype is scale.dtype else scale.astype(DType.FLOAT32)
    return ((x - zero) * scale if x.dtype.is_float else apply("dequantize", x, scale, zero)).astype(dtype)


def _packed_weights(
    call: Call, x: np.ndarray, limits: tuple[int, int], scale: Tensor, zero: Tensor | None, block: int
) -> Tensor:
    """Weights of 2 or 4 bits stay packed, as unsigned codes."""
    (low, high), (rows, columns) = limits, x.shape
    bits, shape = (high - low).bit_length(), (-(-rows // block), columns)
    words = call.constant(packed_rows(x.astype(np.int8) - low, bits))
    zero = (call.constant(0, scale.dtype) if zero is None else zero.astype(scale.dtype)) - low
    parameters = scale.broadcast_to(shape), zero.broadcast_to(shape)
    return apply("unpack_weights", words, *parameters, bits=bits, block=block, rows=rows)


@converter("DynamicQuantizeLinear")
def dynamic_quantize(call: Call, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = apply("min", x.min(), 0), apply("max", x.max(), 0)
    scale = apply("where", apply("eq", low, high), 1, (high - low) / 255)
    zero = apply("quantize", -low, scale, np.uint8(0))
    return apply("quantize", x, scale, zero), scale, zero


def _per_row(parameter: Tensor) -> Tensor:
    return parameter[:, None] if parameter.ndim == 1 and parameter.shape != (1,) else _scalar_if_single(parameter)


def _scalar_if_single(parameter: Tensor) -> Tensor:
    return parameter.reshape(()) if parameter.shape == (1,) else parameter


def _zero_or(call: Call, zero: Tensor | None, like: Tensor) -> Tensor:
    return call.constant(0, like.dtype) if zero is None else _scalar_if_single(zero)


@converter("MatMulInteger")
def matmul_integer(call: Call, a: Tensor, b: Tensor, a_zero: Any = None, b_zero: Any = None) -> Tensor:
    return apply("matmul_integer", a, b, _per_row(_zero_or(call, a_zero, a)), _zero_or(call, b_zero, b))


@converter("ConvInteger")
def conv_integer(
    call: Call,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    group: int,
    kernel_shape: Any = None,
    **form: Any,
) -> Tensor:
    zeros = _zero_or(call, x_zero, x), _aligned(_zero_or(call, w_zero, w), w.extents, 0)
    return apply("conv_integer", x, w, *zeros, groups=group, **window(x.extents[2:], w.extents[2:], **form))


def requantized(total: Tensor, scales: Sequence[Tensor], zero: Tensor) -> Tensor:
    first, second, result = (_scalar_if_single(scale).astype(DType.FLOAT32) for scale in scales)
    return apply(
        "quantize", total.astype(DType.FLOAT32) * (first * second / result), np.float32(1), _scalar_if_single(zero)
    )


@converter("QLinearMatMul")
def qlinear_matmul(call: Call, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    total = matmul_integer(call, a, b, a_zero, b_zero)
    return requantized(total, [_per_row(a_scale), b_scale, _per_row(y_scale)], _per_row(y_zero))


@converter("QLinearConv")
def qlinear_conv(call: Call, *inputs: Tensor, **form: Any) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    total = conv_integer(call, x, w, x_zero, w_zero, **form)
    total = total + per_channel(bias[0], x.ndim) if bias else total
    return requantized(total, [x_scale, per_channel(w_scale, x.ndim), y_scale], y_zero)


def scaled_product(
    call: Call, a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, a_zero: Any = None, b_zero: Any = None
) -> Tensor:
    """The product of two quantized matrices, as floats."""
    total = matmul_integer(call, a, b, a_zero, b_zero).astype(DType.FLOAT32)
    return (total * (_scalar_if_single(a_scale) * _scalar_if_single(b_scale))).astype(a_scale.dtype)


def dynamic_product(call: Call, a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None) -> Tensor:
    """The product of floats, which are quantized to their own range first, and a quantized matrix."""
    codes, scale, zero = dynamic_quantize(call, a)
    return scaled_product(call, codes, b, scale, b_scale, zero, b_zero)
