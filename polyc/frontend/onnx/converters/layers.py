"""Convolution, pooling and normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.onnx.files import dtype_of
from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ops.windows import NO_PADS, halves, same_pads
from polyc.graph.values import apply
from polyc.ir import DType, Expr, build

Integers = Sequence[int] | None
Pads = list[tuple[Any, Any]]


def window(
    space: Sequence[Expr],
    kernel: Sequence[Any],
    auto_pad: str = "NOTSET",
    strides: Integers = None,
    dilations: Integers = None,
    pads: Integers = None,
) -> dict[str, Any]:
    """ONNX's description of a sliding window, as the attributes of polyc's operators."""
    rank = len(space)
    strides, dilations, pads = strides or [1] * rank, dilations or [1] * rank, pads or [0] * (2 * rank)
    if not len(kernel) == len(strides) == len(dilations) == len(pads) / 2 == rank:
        raise InvalidModelError(f"the kernel, strides, dilations or pads do not fit {rank} spatial dimensions")
    margins: Pads = list(zip(pads, pads[rank:])) if auto_pad != "VALID" else [NO_PADS] * rank
    if choose("auto_pad", auto_pad, {"NOTSET": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}):
        margins = same_pads(space, kernel, strides, dilations, auto_pad == "SAME_UPPER")
    return {"strides": strides, "dilations": dilations, "pads": margins}


def per_channel(vector: Tensor, rank: int) -> Tensor:
    """A vector that broadcasts along axis 1."""
    return vector.reshape(-1, *[1] * (rank - 2))


@converter("Conv", wide=True)
def conv(
    call: Call, x: Tensor, w: Tensor, b: Tensor | None = None, *, group: int, kernel_shape: Integers = None, **form: Any
) -> Tensor:
    result = apply("conv", x, w, groups=group, **window(x.extents[2:], w.extents[2:], **form))
    return result if b is None else result + per_channel(b, x.ndim)


@converter("ConvTranspose", wide=True)
def conv_transpose(
    call: Call,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Integers = None,
    output_padding: Integers = None,
    output_shape: Integers = None,
    **form: Any,
) -> Tensor:
    space, kernel = x.extents[2:], w.extents[2:]
    geometry, extra = window(space, kernel, **form), output_padding or [0] * len(space)
    strides, dilations = geometry["strides"], geometry["dilations"]
    wanted: Sequence[Any] = (output_shape or [])[-len(space) :]
    if not wanted and auto_pad.startswith("SAME"):
        wanted = [size * stride for size, stride in zip(space, strides)]
    for axis, size in enumerate(wanted):
        excess = (space[axis] - 1) * strides[axis] + (kernel[axis] - 1) * dilations[axis] + 1 + extra[axis] - size
        before, after = halves(build.maximum(excess, 0), auto_pad == "SAME_UPPER")
        geometry["pads"][axis] = before, after + build.minimum(excess, 0)
    geometry["pads"] = [(before, after - more) for (before, after), more in zip(geometry["pads"], extra, strict=True)]
    result = apply("conv_transpose", x, w, groups=group, **geometry)
    return result if b is None else result + per_channel(b, x.ndim)


@converter("Col2Im", wide=True)
def col2im(call: Call, columns: Tensor, image_shape: Tensor, block_shape: Tensor, **form: Any) -> Tensor:
    space, kernel = call.sizes(image_shape), call.integers(block_shape)
    geometry, rank = window(space, kernel, **form), len(kernel)
    padded = [before + size + after for size, (before, after) in zip(space, geometry.pop("pads"))]
    counts = [(n - (k - 1) * d - 1) // s + 1 for n, k, s, d in zip(padded, kernel, *geometry.values())]
    taps = columns.reshape(columns.extents[0], columns.extents[1] // math.prod(kernel), *kernel, *counts)
    taps = taps.transpose(0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))
    image = apply("overlap_add", taps, axes=range(2, 2 + rank), sizes=padded, **geometry)
    for axis, before in enumerate((form.get("pads") or [0] * rank)[:rank]):
        image = along(image, 2 + axis, before, space[axis])
    return image


def _pool_window(
    x: Tensor, kernel_shape: Sequence[int], ceil_mode: int = 0, **form: Any
) -> tuple[dict[str, Any], Pads]:
    """The attributes of the window, and the pads without what `ceil_mode` adds for a last, partial window."""
    geometry = window(x.extents[2:], kernel_shape, **form)
    declared = list(geometry["pads"])
    for axis, (size, taps, stride, dilation) in enumerate(
        zip(x.extents[2:], kernel_shape, *list(geometry.values())[:2])
    ):
        if ceil_mode and form.get("auto_pad", "NOTSET") == "NOTSET":
            (before, after), span = declared[axis], (taps - 1) * dilation + 1
            # No window starts in the trailing pad.
            last = build.minimum((size + before + after - span + stride - 1) // stride, (size + before - 1) // stride)
            geometry["pads"][axis] = before, build.maximum(last * stride + span - size - before, 0)
    return {"kernel": kernel_shape, **geometry}, declared


def _taps(x: Tensor, pads: Pads, fill: float, **geometry: Any) -> Tensor:
    padded = apply("pad", x, pads=[NO_PADS, NO_PADS, *pads], value=fill)
    return apply("windows", padded, axes=range(2, x.ndim), **geometry)


@converter("MaxPool")
def max_pool(call: Call, x: Tensor, *, storage_order: int = 0, **form: Any) -> Any:
    geometry, _ = _pool_window(x, **form)
    peaks = apply("max_pool", x, **geometry)
    if call.outputs == 1:
        return peaks
    order = (0, 1, *range(x.ndim - 1, 1, -1)) if storage_order else range(x.ndim)
    numbered = call.iota([shapes.volume(x.extents)]).reshape([x.extents[axis] for axis in order]).transpose(order)
    values, numbers = (
        _taps(part, fill=fill, **geometry).reshape(*peaks.extents, math.prod(geometry["kernel"]))
        for part, fill in ((x, 0), (numbered, -1))
    )
    wins = (numbers >= 0) & (apply("eq", values, peaks[..., None]) | apply("ne", values, values))
    winner = apply("argmax", wins.astype(DType.UINT8), axis=-1, keepdims=True)
    return peaks, apply("gather_elements", numbers, winner, axis=-1)[..., 0]


@converter("AveragePool", wide=True)
def average_pool(call: Call, x: Tensor, *, count_include_pad: int, **form: Any) -> Tensor:
    """What `ceil_mode` adds past the pads never counts in the divisor, as in PyTorch and ONNX Runtime."""
    geometry, declared = _pool_window(x, **form)
    if not count_include_pad or not form.get("ceil_mode"):
        return apply("avg_pool", x, count_pads=bool(count_include_pad), **geometry)
    pairs = list(zip(declared, geometry["pads"]))
    kept = [(before, build.minimum(build.index(after), needed)) for (before, after), (_, needed) in pairs]
    geometry["pads"] = [(0, needed - after) for (_, after), (_, needed) in zip(kept, geometry["pads"])]
    if max(geometry["dilations"]) > 1 and any(after != build.ZERO for _, after in geometry["pads"]):
        raise UnsupportedError("a divisor for dilated windows past the pads, on which ONNX and ONNX Runtime disagree")
    return apply("avg_pool", apply("pad", x, pads=[NO_PADS, NO_PADS, *kept]), **geometry)


@converter("LpPool", wide=True)
def lp_pool(call: Call, x: Tensor, *, p: int, **form: Any) -> Tensor:
    taps = _taps(abs(x) ** p, fill=0, **_pool_window(x, **form)[0])
    return taps.sum(range(x.ndim, taps.ndim)) ** (1 / p)


@converter("GlobalAveragePool", "GlobalMaxPool")
def global_pool(call: Call, x: Tensor) -> Tensor:
    return (x.max if call.op_type == "GlobalMaxPool" else x.mean)(range(2, x.ndim), keepdims=True)


@converter("GlobalLpPool", wide=True)
def global_lp_pool(call: Call, x: Tensor, *, p: int) -> Tensor:
    return (abs(x) ** p).sum(range(2, x.ndim), keepdims=True) ** (1 / p)


@converter("MaxUnpool")
def max_unpool(
    call: Call, x: Tensor, indices: Tensor, shape: Tensor | None = None, *, kernel_shape: Sequence[int], **form: Any
) -> Tensor:
    geometry = window(x.extents[2:], kernel_shape, **form)
    axes = zip(x.extents[2:], kernel_shape, geometry["strides"], geometry["pads"])
    inferred = [*x.extents[:2], *((size - 1) * stride + taps - sum(pads) for size, taps, stride, pads in axes)]
    target = inferred if shape is None else call.sizes(shape)
    return apply("scatter_nd", call.full([shapes.volume(target)], 0, x.dtype), x, indices).reshape(target)


@converter("BatchNormalization")
def batch_normalization(
    call: Call,
    x: Tensor,
    *parameters: Tensor,
    epsilon: float,
    momentum: float,
    spatial: int = 1,
    training_mode: int = 0,
) -> Any:
    scale, bias, mean, variance = parameters
    if not spatial:
        rows = x.reshape(x.extents[0], shapes.volume(x.extents[1:]))
        return apply("batch_norm", rows, *(p.reshape(-1) for p in parameters), epsilon=epsilon).reshape(x.extents)
    if not training_mode and (call.version >= 14 or call.outputs == 1):
        return apply("batch_norm", x, *parameters, epsilon=epsilon, axis=min(1, x.ndim - 1))
    wide, axes = x.astype(computing_type(x.dtype)), (0, *range(2, x.ndim))
    center = wide.mean(axes)
    deviation = wide - per_channel(center, x.ndim)
    spread = (deviation * deviation).mean(axes)
    running = [
        (old * momentum + new * (1 - momentum)).astype(old.dtype) for old, new in ((mean, center), (variance, spread))
    ]
    saved = center.astype(x.dtype), spread.astype(x.dtype)
    return apply("batch_norm", x, scale, bias, center, spread, epsilon=epsilon), *running, *saved


@converter("LayerNormalization")
def layer_normalization(
    call: Call, x: Tensor, *affine: Tensor, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Tensor, ...]:
    axes = range(shapes.axis_in(axis, x.ndim), x.ndim)
    result = apply("layer_norm", x, *affine, axes=axes, epsilon=epsilon)
    if call.outputs == 1:
        return (result,)
    stashed = x.astype(dtype_of(stash_type))
    mean = stashed.mean(axes, keepdims=True)
    return result, mean, 1 / apply("sqrt", ((stashed - mean) * (stashed - mean)).mean(axes, keepdims=True) + epsilon)


@converter("InstanceNormalization", wide=True)
def instance_normalization(call: Call, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    affine = per_channel(scale, x.ndim), per_channel(bias, x.ndim)
    return apply("layer_norm", x, *affine, axes=range(2, x.ndim), epsilon=epsilon)


@converter("GroupNormalization", wide=True)
def group_normalization(
    call: Call, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int, stash_type: int = 1
) -> Tensor:
    """`scale` and `bias` have an element for each channel, or before version 21 for each group."""
    groups = x.reshape(x.extents[0], num_groups, x.extents[1] // num_groups, *x.extents[2:])
    affine = [p.reshape(num_groups, -1, *[1] * (x.ndim - 2)) for p in (scale, bias)]
    return apply("layer_norm", groups, *affine, axes=range(2, groups.ndim), epsilon=epsilon).reshape(x.extents)


@converter("LRN", wide=True)
def local_response_normalization(call: Call, x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    padded = apply("pad", x * x, pads=shapes.replaced([NO_PADS] * x.ndim, 1, ((size - 1) // 2, size // 2)))
    return x / (bias + alpha / size * apply("windows", padded, axes=[1], kernel=[size]).sum(-1)) ** beta
