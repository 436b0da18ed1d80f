"""Products, convolution, pooling, normalization and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.torch.registry import Call, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.windows import NO_PADS
from polyc.graph.values import apply
from polyc.ir import build


def _each(values: Sequence[int] | int, rank: int) -> list[Any]:
    """One value may stand for every axis."""
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


@converter("mm.default", "bmm.default")
def product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@converter("addmm.default")
def add_product(call: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    result = call.operand(a) @ call.operand(b)
    result = result if alpha == 1 else result * alpha
    return result if beta == 0 else result + (call.operand(bias) if beta == 1 else call.operand(bias) * beta)


@converter("convolution")
def convolution(
    call: Call,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    rank = x.ndim - 2
    pads = [
        (pad, pad - extra) for pad, extra in zip(_each(padding, rank), _each(output_padding if transposed else 0, rank))
    ]
    form = {"groups": groups, "strides": _each(stride, rank), "dilations": _each(dilation, rank), "pads": pads}
    result = apply("conv_transpose" if transposed else "conv", call.operand(x), call.operand(w), **form)
    return result if bias is None else result + call.operand(bias).reshape(-1, *[1] * rank)


def _window(call: Call, x: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool) -> Any:
    """`x` with a batch axis, and the attributes of its windows. With `ceil_mode` the last pad is what they need."""
    rank = 3 if "3d" in call.name else 2
    kernel, strides, dilations = _each(kernel, rank), _each(stride or kernel, rank), _each(dilation, rank)
    pads = [(pad, pad) for pad in _each(padding, rank)]
    if ceil_mode:
        for n in range(-rank, 0):
            reach = (call.shape[n] - 1) * strides[n] + (kernel[n] - 1) * dilations[n] + 1
            pads[n] = pads[n][0], build.maximum(reach - x.extents[n] - pads[n][0], pads[n][0])
    form = {"kernel": kernel, "strides": strides, "dilations": dilations, "pads": pads}
    return x if x.ndim == rank + 2 else x[None], form


@converter("max_pool2d_with_indices", "max_pool3d_with_indices")
def max_pool(
    call: Call, x: Tensor, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
) -> tuple[Tensor]:
    batched, form = _window(call, x, kernel, stride, padding, dilation, ceil_mode)
    return (apply("max_pool", batched, **form).reshape(call.shape),)


@converter("avg_pool2d", "avg_pool3d")
def average_pool(
    call: Call,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    batched, form = _window(call, call.operand(x), kernel, stride, padding, 1, ceil_mode)
    if divisor_override is not None:
        mean = apply("avg_pool", batched, count_pads=True, **form)
        return (mean * math.prod(form["kernel"]) / divisor_override).reshape(call.shape)
    if count_include_pad:
        batched = apply("pad", batched, pads=[NO_PADS, NO_PADS, *((pad, pad) for pad, _ in form["pads"])])
        form["pads"] = [(0, after - before) for before, after in form["pads"]]
    return apply("avg_pool", batched, **form).reshape(call.shape)


@converter("_adaptive_avg_pool2d", "_adaptive_avg_pool3d")
def adaptive_average_pool(call: Call, x: Tensor, sizes: Sequence[int]) -> Tensor:
    result = call.operand(x)
    for axis in range(x.ndim - len(sizes), x.ndim):
        size, cells = x.extents[axis], call.shape[axis]
        if size % cells != build.ZERO:
            raise UnsupportedError("cells of unequal size")
        result = result.reshape(shapes.replaced(result.extents, axis, cells, size // cells)).mean(axis + 1)
    return result


@converter("_native_batch_norm_legit_no_training")
def batch_norm(
    call: Call, x: Tensor, scale: Any, bias: Any, mean: Tensor, variance: Tensor, momentum: float, epsilon: float
) -> tuple[Tensor]:
    affine = call.operand(1 if scale is None else scale), call.operand(0 if bias is None else bias)
    return (apply("batch_norm", x, *affine, mean, variance, epsilon=epsilon),)


def _normalized(call: Call, x: Tensor, first: int, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    affine = [call.operand(1) if scale is None else scale, *([] if bias is None else [bias])]
    return apply("layer_norm", x, *affine, axes=range(first, x.ndim), epsilon=epsilon)


@converter("native_layer_norm")
def layer_norm(call: Call, x: Tensor, shape: Sequence[Any], scale: Any, bias: Any, epsilon: float) -> tuple[Tensor]:
    return (_normalized(call, x, x.ndim - len(shape), scale, bias, epsilon),)


@converter("native_group_norm")
def group_norm(call: Call, x: Tensor, scale: Any, bias: Any, *form: Any) -> tuple[Tensor]:
    *_, groups, epsilon = form
    scale, bias = (p if p is None else p.reshape(groups, -1, *[1] * (x.ndim - 2)) for p in (scale, bias))
    split = x.reshape(x.extents[0], groups, x.extents[1] // groups, *x.extents[2:])
    return (_normalized(call, split, 2, scale, bias, epsilon).reshape(x.extents),)


@converter("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """A query that is masked from every key gives zeros."""
    if dropout_p or is_causal and attn_mask is not None:
        raise UnsupportedError("dropout" if dropout_p else "both a mask and is_causal")
    if enable_gqa:
        key, value = (_repeated_heads(x, query.extents[-3]) for x in (key, value))
    if attn_mask is None:
        return apply("attention", query, key, value, scale=scale, causal=is_causal)
    sees = apply("ne", attn_mask, -math.inf) if attn_mask.dtype.is_float else attn_mask
    return apply("where", sees.any(-1, keepdims=True), apply("attention", query, key, value, attn_mask, scale=scale), 0)


def _repeated_heads(x: Tensor, heads: Any) -> Tensor:
    *batch, own, length, depth = x.extents
    copies = x[..., None, :, :].broadcast_to([*batch, own, heads // own, length, depth])
    return x if own == heads else copies.reshape(*batch, heads, length, depth)


@converter("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    call: Call, query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0, is_causal: bool = False, **form: Any
) -> tuple[Tensor]:
    return (attention(call, query, key, value, dropout_p=dropout_p, is_causal=is_causal, enable_gqa=True, **form),)
