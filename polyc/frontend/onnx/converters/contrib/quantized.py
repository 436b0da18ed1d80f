"""Operators on quantized tensors. Products are exact in integers; the others dequantize, compute and quantize."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.onnx.converters.arithmetic import leaky_relu
from polyc.frontend.onnx.converters.contrib.fused import embed_layer_normalization
from polyc.frontend.onnx.converters.layers import average_pool
from polyc.frontend.onnx.converters.movement import concat
from polyc.frontend.onnx.converters.quantization import (
    dequantize,
    dynamic_product,
    matmul_integer,
    qlinear_conv,
    quantize,
    requantized,
    scaled_product,
)
from polyc.frontend.onnx.converters.recurrent import recurrent
from polyc.frontend.onnx.converters.reductions import softmax
from polyc.frontend.onnx.registry import Call, converter
from polyc.frontend.onnx.stored import Narrow
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along
from polyc.graph.ops.quantized import packed_rows
from polyc.graph.values import apply
from polyc.ir import DType


@converter("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def qlinear_binary(call: Call, *inputs: Any) -> Tensor:
    a, b = dequantize(call, *inputs[:3]), dequantize(call, *inputs[3:6])
    return _quantized_like(call, a + b if call.op_type == "QLinearAdd" else a * b, inputs[0], *inputs[6:])


def _quantized_like(call: Call, result: Tensor, like: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    return quantize(call, result, scale, call.constant(0, like.dtype) if zero is None else zero)


def _channels_first(x: Tensor, channels_last: int) -> Tensor:
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1)) if channels_last else x


def _channels_back(x: Tensor, channels_last: int) -> Tensor:
    return x.transpose(0, *range(2, x.ndim), 1) if channels_last else x


@converter("com.microsoft.QLinearSigmoid")
def qlinear_sigmoid(call: Call, *inputs: Any) -> Tensor:
    return _quantized_like(call, apply("sigmoid", dequantize(call, *inputs[:3])), inputs[0], *inputs[3:])


@converter("com.microsoft.QLinearLeakyRelu")
def qlinear_leaky_relu(call: Call, *inputs: Any, alpha: float = 0.01) -> Tensor:
    return _quantized_like(call, leaky_relu(call, dequantize(call, *inputs[:3]), alpha), inputs[0], *inputs[3:])


@converter("com.microsoft.QLinearSoftmax")
def qlinear_softmax(call: Call, *inputs: Any, opset: int, axis: int = -1) -> Tensor:
    result = softmax(replace(call, op_type="Softmax", version=opset), dequantize(call, *inputs[:3]), axis=axis)
    return _quantized_like(call, result, inputs[0], *inputs[3:])


@converter("com.microsoft.QLinearGlobalAveragePool")
def qlinear_global_average_pool(call: Call, *inputs: Tensor, channels_last: int = 0) -> Tensor:
    x = dequantize(call, *inputs[:3])
    return quantize(call, x.mean(range(1, x.ndim - 1) if channels_last else range(2, x.ndim), True), *inputs[3:])


@converter("com.microsoft.QLinearAveragePool")
def qlinear_average_pool(
    call: Call, *inputs: Any, channels_last: int = 0, count_include_pad: int = 0, **form: Any
) -> Tensor:
    x = _channels_first(dequantize(call, *inputs[:3]), channels_last)
    result = average_pool(call, x, count_include_pad=count_include_pad, **form)
    return _quantized_like(call, _channels_back(result, channels_last), inputs[0], *inputs[3:])


@converter("com.microsoft.QLinearConv")
def qlinear_conv_in_any_layout(
    call: Call, x: Tensor, *inputs: Tensor, channels_last: int = 0, group: int = 1, **form: Any
) -> Tensor:
    result = qlinear_conv(call, _channels_first(x, channels_last), *inputs, group=group, **form)
    return _channels_back(result, channels_last)


@converter("com.microsoft.QLinearConcat")
def qlinear_concat(call: Call, scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    parts = [quantize(call, dequantize(call, *inputs[n : n + 3]), scale, zero) for n in range(0, len(inputs), 3)]
    return concat(call, *parts, axis=axis)


@converter("com.microsoft.QLinearWhere")
def qlinear_where(call: Call, condition: Tensor, *inputs: Tensor) -> Tensor:
    chosen = apply("where", condition, dequantize(call, *inputs[:3]), dequantize(call, *inputs[3:6]))
    return quantize(call, chosen, *inputs[6:])


@converter("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(call: Call, *inputs: Any) -> Tensor:
    return sum(inputs[6:], scaled_product(call, *inputs[:6]))


@converter("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(call: Call, *inputs: Any) -> Tensor:
    return sum(inputs[4:], dynamic_product(call, *inputs[:4]))


@converter("com.microsoft.DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    call: Call, x: Tensor, w: Tensor, r: Tensor, *inputs: Any, direction: str = "forward", **form: Any
) -> tuple[Tensor, ...]:
    """The weights come transposed. The whole input is quantized at once, and the state at each step."""
    lstm, weights = replace(call, op_type="LSTM"), (w.swapaxes(1, 2), r.swapaxes(1, 2))
    return recurrent(lstm, x, *weights, *inputs[:5], direction=direction, quantization=inputs[5:], **form)


@converter("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    call: Call, tokens: Tensor, segments: Tensor | None, *inputs: Any, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    stored, mask, scales, zeros = inputs[:5], inputs[5], inputs[6:11], inputs[11:]
    tables: list[Any] = [None if parts[0] is None else dequantize(call, *parts) for parts in zip(stored, scales, zeros)]
    words, positions, kinds, scale, shift = tables
    return embed_layer_normalization(
        call, tokens, segments, words, positions, kinds, scale, shift, mask, epsilon=epsilon
    )


@converter("com.microsoft.QGemm")
def qgemm(call: Call, *inputs: Any, alpha: float = 1.0, transA: int = 0, transB: int = 0) -> Tensor:
    padded: list[Any] = [*inputs, None, None, None][:9]
    a, a_scale, a_zero, b, b_scale, b_zero, bias, y_scale, y_zero = padded
    total = matmul_integer(call, a.T if transA else a, b.T if transB else b, a_zero, b_zero)
    total = total if bias is None else total + bias
    if y_scale is None:
        return total.astype(DType.FLOAT32) * (a_scale * alpha * b_scale)
    return requantized(total, [a_scale * alpha, b_scale, y_scale], y_zero)


@converter("com.microsoft.MatMulNBits")
def matmul_n_bits(
    call: Call,
    a: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    """Weights [N, K] of a few bits, with a scale for each block of a row. `accuracy_level` only permits less."""
    if groups is not None:
        raise UnsupportedError("MatMulNBits with g_idx")
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"MatMulNBits with {bits} bits")
    blocks = -(-K // block_size)

    def codes(tensor: Tensor, count: int) -> np.ndarray:
        stored = call.knowledge.constant(tensor)
        if stored is None:
            raise UnsupportedError("MatMulNBits with weights that are not constant")
        fields = stored.reshape(N, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
        return fields.reshape(N, -1)[:, :count].T

    if zeros is None:
        zeros = call.full([blocks, N], 1 << bits - 1, a.dtype)
    else:
        zeros = zeros.reshape(N, blocks).T if zeros.dtype.is_float else call.constant(codes(zeros, blocks), a.dtype)
    words = call.constant(packed_rows(codes(packed, K), bits))
    weights = apply("unpack_weights", words, scales.reshape(N, blocks).T, zeros, bits=bits, block=block_size, rows=K)
    return a @ weights if bias is None else a @ weights + bias


@converter("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    call: Call,
    table: Tensor | Narrow,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | Narrow | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """Rows of a table with a scale for each block of a row. Only the rows that are asked for are dequantized."""
    if scales.ndim != 2 or (gather_axis % 2, quantize_axis % 2) != (0, 1) or not block_size:
        raise UnsupportedError("GatherBlockQuantized of anything but a matrix whose rows are in blocks")

    def rows(stored: Tensor | Narrow) -> Tensor:
        if isinstance(stored, Narrow):
            return stored.widened()[indices]
        fields = apply("shr", stored[indices][..., None], np.arange(0, 8, bits, dtype=np.uint8)) & (1 << bits) - 1
        return fields.reshape(*indices.extents, stored.extents[1] * (8 // bits))

    codes, steps = rows(table), scales[indices]
    if zeros is None:
        middle = 0 if isinstance(table, Narrow) else 1 << bits - 1
        offsets = call.constant(middle, codes.dtype)
    else:
        offsets = along(rows(zeros), indices.ndim, 0, scales.extents[1])
    return dequantize(call, codes, steps, offsets, axis=-1, block_size=block_size)
