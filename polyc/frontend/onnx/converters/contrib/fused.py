"""Products, activations and normalizations that were fused with their neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyc.frontend.onnx.converters.arithmetic import activation_named, gemm
from polyc.frontend.onnx.converters.layers import conv
from polyc.frontend.onnx.files import dtype_of
from polyc.frontend.onnx.registry import Call, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.values import apply
from polyc.ir import DType


def plus(x: Tensor, addend: Tensor | None) -> Tensor:
    return x if addend is None else x + addend


@converter("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul", wide=True)
def fused_matmul(
    call: Call,
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, has_rows_first: int, is_transposed: int) -> Tensor:
        x = x.transpose(*range(1, x.ndim - 1), 0, x.ndim - 1) if has_rows_first else x
        return x.swapaxes(-1, -2) if is_transposed and x.ndim > 1 else x

    product = arranged(a, transBatchA, transA) @ arranged(b, transBatchB, transB)
    return product if alpha == 1 else product * alpha


@converter("com.microsoft.FusedGemm", wide=True)
def fused_gemm(
    call: Call,
    *operands: Tensor,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    parameters = [activation_alpha, activation_gamma if activation_beta is None else activation_beta]
    function = activation_named(call, activation, [iter([] if value is None else [value]) for value in parameters])
    return function(gemm(call, *operands, alpha=alpha, beta=beta, transA=transA, transB=transB))


@converter("com.microsoft.FusedConv", wide=True)
def fused_conv(
    call: Call,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    **form: Any,
) -> Tensor:
    result = plus(conv(call, x, w, bias, group=group, **form), residual)
    return activation_named(call, activation, [iter(activation_params)] * 2)(result) if activation else result


@converter("com.microsoft.BiasGelu", "com.microsoft.FastGelu", wide=True)
def bias_gelu(call: Call, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return apply("gelu", plus(x, bias), approximate=call.op_type == "FastGelu")


@converter("com.microsoft.QuickGelu", wide=True)
def quick_gelu(call: Call, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return x * apply("sigmoid", x * alpha)


@converter("SimplifiedLayerNormalization")
def rms_normalization(
    call: Call, x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, Tensor]:
    """x over its root mean square, and the reciprocal of that."""
    wide = x.astype(computing_type(x.dtype))
    root = apply("sqrt", (wide * wide).mean(range(shapes.axis_in(axis, x.ndim), x.ndim), keepdims=True) + epsilon)
    return (wide / root * scale.astype(wide.dtype)).astype(scale.dtype), (1 / root).astype(dtype_of(stash_type))


def _skip_sum(x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    wide = computing_type(x.dtype)
    return plus(x.astype(wide) + skip.astype(wide), None if bias is None else bias.astype(wide))


@converter("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    call: Call,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    """The normalized sum, its mean, the reciprocal of its deviation, and the sum itself."""
    total = _skip_sum(x, skip, bias)
    result = apply("layer_norm", total, scale, *([] if shift is None else [shift]), axes=[-1], epsilon=epsilon)
    mean = total.mean(-1, keepdims=True)
    _, reciprocal = rms_normalization(call, total - mean, scale, epsilon=epsilon)
    return result.astype(x.dtype), mean.astype(DType.FLOAT32), reciprocal, total.astype(x.dtype)


@converter("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    call: Call, x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = _skip_sum(x, skip, bias)
    result, reciprocal = rms_normalization(call, total, scale, epsilon=epsilon)
    return result, call.full(reciprocal.extents, 0, DType.FLOAT32), reciprocal, total.astype(x.dtype)


@converter("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    call: Call,
    tokens: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """BERT's first layer, the number of tokens in each row of the mask, and the sum of the embeddings."""
    batch, length = tokens.extents
    total = word_table[tokens] + position_table[call.iota([length]) if positions is None else positions]
    if segments is not None and segment_table is not None:
        total = total + segment_table[segments]
    counts = call.full([batch], 0, DType.INT32) if mask is None else apply("eq", mask, 1).sum(1).astype(DType.INT32)
    return apply("layer_norm", total, scale, shift, axes=[-1], epsilon=epsilon), counts, total
