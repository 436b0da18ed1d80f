"""Products with weights, pooling and resizing. Images are [batch, *space, channels]."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.tflite.quantization import dynamically_quantized
from polyc.frontend.tflite.registry import Call, Takes, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import picked
from polyc.graph.ops.windows import NO_PADS, same_pads
from polyc.graph.values import apply
from polyc.ir import DType, Expr

Product = Callable[[Tensor, Tensor], Tensor]

#: A sum of this many products of differences of bytes is exact in float32.
_EXACT_TERMS = (1 << 24) // 255**2
#: SAME, in the options of MediaPipe's operators.
_CUSTOM_SAME = 1


def _weighted(
    call: Call,
    product: Product,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    *,
    at: Sequence[int] = (0, 1, 2),
    item_axes: Sequence[int] | None = None,
) -> Tensor:
    """product(x, w) + bias, which has its channels last. `at` has the positions of the three among the inputs.

    Bytes are multiplied as integers. If only the weights are quantized, each item of x is quantized to its own range.
    An item spans `item_axes`, by default all but the first.
    """
    own, weights, result = call.quantization(at[0]), call.quantization(at[1]), call.result_quantization
    if own and weights and result and x.dtype.size == 1:
        total = product(own.centered(x), weights.centered(w))
        return result.stored(total if bias is None else total + bias, own.scale * weights.scale.ravel())
    if weights and x.dtype.is_float:
        steps, scale = dynamically_quantized(x, item_axes or range(1, x.ndim))
        total = product(steps, weights.centered(w)).astype(DType.FLOAT32) * scale * weights.scale.ravel()
    else:
        total = product(call.real(at[0], x), call.real(at[1], w))
    return total if bias is None else total + call.real(at[2], bias)


@converter("FULLY_CONNECTED", takes=Takes.STORED)
def fully_connected(call: Call, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    if call.option("weightsFormat", 0):
        raise UnsupportedError("shuffled weights")
    rows = _weighted(call, lambda a, b: a @ b.T, x.reshape(-1, w.extents[1]), w, bias)
    return rows.reshape(*x.extents[:-1], w.extents[0]) if call.option("keepNumDims", False) else rows


@converter("BATCH_MATMUL", takes=Takes.STORED)
def batch_matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    def product(a: Tensor, b: Tensor) -> Tensor:
        return a @ (b.swapaxes(-1, -2) if call.option("adjY", False) else b)

    a = a.swapaxes(-1, -2) if call.option("adjX", False) else a
    if a.dtype.size == 1 and call.result_type is DType.INT32:
        operands = (a, call.quantization(0)), (b, call.quantization(1))
        return product(*(own.centered(x) if own else x.astype(DType.INT32) for x, own in operands))
    return _weighted(call, product, a, b, None, item_axes=[-1])


def _channels_first(x: Tensor) -> Tensor:
    return x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def _channels_last(x: Tensor) -> Tensor:
    return x.transpose(0, *range(2, x.ndim), 1)


def _window(call: Call, space: Sequence[Expr], kernel: Sequence[Any]) -> dict[str, Any]:
    axes = "DHW"[-len(space) :]
    strides = [getattr(call.options, f"stride{axis}") for axis in axes]
    dilations = [call.option(f"dilation{axis}Factor", 1) for axis in axes]
    if min(*strides, *dilations) < 1:
        raise InvalidModelError(f"strides {strides} and dilations {dilations} must be positive")
    is_same = call.options.padding == schema.Padding.SAME
    pads = same_pads(space, kernel, strides, dilations, True) if is_same else [NO_PADS] * len(space)
    return {"strides": strides, "dilations": dilations, "pads": pads}


#: The axes of each convolution's weights, in the order [filters, channels, *kernel].
_WEIGHT_AXES = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2), "CONV_3D": (4, 3, 0, 1, 2)}


@converter(*_WEIGHT_AXES, takes=Takes.STORED)
def convolution(call: Call, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    def product(x: Tensor, w: Tensor) -> Tensor:
        w, dtype = w.transpose(_WEIGHT_AXES[call.operator.name]), x.dtype
        groups = call.static(x.extents[-1]) // call.static(w.extents[1])
        if groups > 1 and dtype.is_integer and call.static(shapes.volume(w.extents[1:])) <= _EXACT_TERMS:
            x, w = x.astype(DType.FLOAT32), w.astype(DType.FLOAT32)  # grouped integers have no packed form
        window = _window(call, x.extents[1:-1], w.extents[2:])
        return _channels_last(apply("conv", _channels_first(x), w, groups=groups, **window)).astype(dtype)

    return _weighted(call, product, x, w, bias)


def _transposed(space: Sequence[Expr], strides: Sequence[int], is_same: bool) -> Product:
    """The transpose of the convolution of an image with this `space`."""

    def product(x: Tensor, w: Tensor) -> Tensor:
        kernel = w.extents[1:3]
        margins = same_pads(space, kernel, strides, (1, 1), True) if is_same else [NO_PADS] * 2
        spans = [(size - 1) * stride + taps for size, stride, taps in zip(x.extents[1:3], strides, kernel)]
        pads = [(before, span - before - size) for (before, _), span, size in zip(margins, spans, space)]
        result = apply("conv_transpose", _channels_first(x), w.transpose(3, 0, 1, 2), strides=strides, pads=pads)
        return _channels_last(result)

    return product


@converter("TRANSPOSE_CONV", takes=Takes.STORED)
def transposed_convolution(call: Call, shape: Tensor, w: Tensor, x: Tensor, bias: Tensor | None = None) -> Tensor:
    options = call.options
    strides, is_same = (options.strideH, options.strideW), options.padding == schema.Padding.SAME
    return _weighted(call, _transposed(call.sizes(shape)[1:3], strides, is_same), x, w, bias, at=(2, 1, 3))


@converter("custom Convolution2DTransposeBias", takes=Takes.STORED)
def mediapipe_transposed_convolution(call: Call, x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    if len(call.options) < struct.calcsize("<3i"):
        raise InvalidModelError("its options are too short")
    padding, across, down = struct.unpack_from("<3i", call.options)
    is_same, axes = padding == _CUSTOM_SAME, zip(x.extents[1:3], (down, across), w.extents[1:3])
    space = [size * stride if is_same else (size - 1) * stride + taps for size, stride, taps in axes]
    return _weighted(call, _transposed(space, (down, across), is_same), x, w, bias)


def _pooled(call: Call, op: str, x: Tensor) -> Tensor:
    kernel = call.options.filterHeight, call.options.filterWidth
    return _channels_last(apply(op, _channels_first(x), kernel=kernel, **_window(call, x.extents[1:3], kernel)))


@converter("MAX_POOL_2D", takes=Takes.EITHER)
def max_pool(call: Call, x: Tensor) -> Tensor:
    return _pooled(call, "max_pool", x)


@converter("AVERAGE_POOL_2D", takes=Takes.EITHER)
def average_pool(call: Call, x: Tensor) -> Tensor:
    if x.dtype.is_float:
        return _pooled(call, "avg_pool", x)
    mean = _pooled(call, "avg_pool", x.astype(DType.FLOAT32))
    return (mean + apply("copysign", 0.5, mean)).astype(x.dtype)  # a half rounds away from zero


@converter("L2_POOL_2D")
def l2_pool(call: Call, x: Tensor) -> Tensor:
    return apply("sqrt", _pooled(call, "avg_pool", x * x))


@converter("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(call: Call, x: Tensor) -> Tensor:
    options = call.options
    squares = apply("pad", x * x, pads=[*[NO_PADS] * (x.ndim - 1), (options.radius, options.radius)])
    total = apply("windows", squares, axes=[x.ndim - 1], kernel=[2 * options.radius + 1]).sum(-1)
    return x * (options.bias + options.alpha * total) ** -options.beta


def _sampled_axes(call: Call, x: Tensor, lengths: Tensor) -> list[tuple[int, int, np.ndarray]]:
    """For each axis of the image, its size and where the results lie from its edge. LiteRT finds that in float32."""
    axes = []
    for axis, length in zip((1, 2), call.integers(lengths), strict=True):
        size, ends = call.static(x.extents[axis]), int(call.option("alignCorners", False) and length > 1)
        centers = np.arange(length, dtype=np.float32) + (0.5 if call.option("halfPixelCenters", False) else 0)
        axes.append((axis, size, centers * np.float32((size - ends) / (length - ends))))
    return axes


@converter("RESIZE_NEAREST_NEIGHBOR", takes=Takes.EITHER)
def resize_nearest(call: Call, x: Tensor, lengths: Tensor) -> Tensor:
    offset = 0.5 if call.option("alignCorners", False) else 0
    for axis, size, at in _sampled_axes(call, x, lengths):
        x = picked(x, axis, size, np.array([min(math.floor(position + offset), size - 1) for position in at.tolist()]))
    return x


@converter("RESIZE_BILINEAR")
def resize_bilinear(call: Call, x: Tensor, lengths: Tensor) -> Tensor:
    for axis, size, at in reversed(_sampled_axes(call, x, lengths)):
        at = np.clip(at - (0.5 if call.option("halfPixelCenters", False) else 0), 0, size - 1)
        low, high = (picked(x, axis, size, rounded(at).astype(np.int64)) for rounded in (np.floor, np.ceil))
        share = (at % 1).reshape(-1, *[1] * (x.ndim - 1 - axis))
        x = low * (1 - share) + high * share
    return x
