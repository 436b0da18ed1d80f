"""Interpolation at positions that the data gives, and the selection of boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product
from operator import and_, mul
from typing import Any

from polyc.frontend.onnx.converters.arithmetic import clip
from polyc.frontend.onnx.converters.layers import per_channel, window
from polyc.frontend.onnx.converters.movement import nonzero
from polyc.frontend.onnx.converters.resizing import cubic_pieces
from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.values import apply
from polyc.ir import INDEX

#: The positions along one axis, as floats, and their weights.
Taps = Sequence[tuple[Tensor, Any]]


def _linear(at: Tensor) -> Taps:
    low = apply("floor", at)
    return [(low, 1 - (at - low)), (low + 1, at - low)]


def _cubic(at: Tensor) -> Taps:
    low = apply("floor", at)
    return [(low + n, cubic_pieces(abs(at - low - n), -0.75)[n in (-1, 2)]) for n in range(-1, 3)]


def _terms(call: Call, x: Tensor, leading: Sequence[Tensor], axes: Sequence[Taps]) -> list[Tensor]:
    """The weighted elements `x[*leading, *position]`, for each choice of one tap per axis. Outside `x` they are 0."""

    def located(position: Tensor, weight: Any, last: Tensor) -> tuple[Tensor, Tensor, Any]:
        inside = (position >= 0) & (position <= last.astype(position.dtype))
        return apply("min", apply("where", inside, position, 0).astype(INDEX), last), inside, weight

    lasts = [call.scalar(size - 1) for size in x.extents[len(leading) :]]
    terms = []
    for choice in product(*([located(*tap, last) for tap in taps] for taps, last in zip(axes, lasts))):
        indices, insides, weights = zip(*choice)
        terms.append(
            apply("where", reduce(and_, insides), apply("gather_nd", x, *leading, *indices), 0) * reduce(mul, weights)
        )
    return terms


def _interpolated(call: Call, x: Tensor, leading: Sequence[Tensor], axes: Sequence[Taps]) -> Tensor:
    first, *others = _terms(call, x, leading, axes)
    return sum(others, first)


@converter("GridSample", wide=True)
def grid_sample(call: Call, x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int) -> Tensor:
    kernels = {"nearest": lambda at: [(apply("rint", at), 1)], "linear": _linear, "cubic": _cubic}
    kernel = choose("mode", mode.removeprefix("bi"), kernels)
    choose("padding_mode", padding_mode, dict.fromkeys(("zeros", "border", "reflection")))

    def taps(axis: int) -> Taps:
        unit, size = grid[:, None, ..., x.ndim - 1 - axis], call.scalar(x.extents[axis]).astype(grid.dtype)
        at = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2
        low, span = (0, apply("max", size - 1, 1)) if align_corners else (-0.5, size)

        def padded(position: Tensor) -> Tensor:
            if padding_mode == "reflection":
                position = low + span - abs((position - low) % (2 * span) - span)
            return position if padding_mode == "zeros" else clip(call, position, 0, size - 1)

        return (
            [(padded(position), weight) for position, weight in _cubic(at)] if kernel is _cubic else kernel(padded(at))
        )

    leading = [call.iota([*x.extents[:2], *[1] * (x.ndim - 2)], axis) for axis in (0, 1)]
    return _interpolated(call, x, leading, [taps(axis) for axis in range(2, x.ndim)]).astype(x.dtype)


@converter("DeformConv", wide=True)
def deform_conv(
    call: Call,
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Any = None,
    **form: Any,
) -> Tensor:
    """Sample every tap into [n, offset group, channel, *kernel, *space], and multiply that by the weights."""
    (batch, channels, *inner), kernel, space, rank = x.extents, w.extents[2:], offset.extents[2:], x.ndim - 2
    shape: tuple[Any, ...] = (batch, offset_group, channels // offset_group, *kernel, *space)
    shifts, axes = offset.reshape(batch, offset_group, 1, *kernel, rank, *space), []
    for n, (stride, dilation, (before, _)) in enumerate(zip(*window(inner, kernel, **form).values())):
        regular = call.iota(shape[3:], rank + n) * stride + call.iota(shape[3:], n) * dilation - before
        axes.append(_linear(regular.astype(x.dtype) + shifts[(*[slice(None)] * (3 + rank), n)]))
    leading = [call.iota([*shape[:3], *[1] * (2 * rank)], axis) for axis in range(3)]
    taps = _interpolated(call, x.reshape(*shape[:3], *inner), leading, axes)
    taps = taps if mask is None else taps * mask.reshape(shapes.replaced(shape, 2, 1))
    depth = shapes.volume(w.extents[1:])
    result = w.reshape(group, -1, depth) @ taps.reshape(batch, group, depth, shapes.volume(space))
    result = result.reshape(batch, w.extents[0], *space)
    return result if b is None else result + per_channel(b, x.ndim)


@converter("RoiAlign", wide=True)
def roi_align(
    call: Call,
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    """The samples form [box, channel, row, column, sample row, sample column], as many as the largest box needs."""
    shift = choose("the coordinate mode", coordinate_transformation_mode, {"half_pixel": 0.5, "output_half_pixel": 0})
    corners, axes, used = (boxes * spatial_scale - shift).reshape(-1, 4, *[1] * 5), [], []
    for n, bins in enumerate((output_height, output_width)):
        start, length = corners[:, 1 - n], corners[:, 3 - n] - corners[:, 1 - n]
        width, size = (
            (length if shift else apply("max", length, 1)) / bins,
            call.scalar(x.extents[2 + n]).astype(x.dtype),
        )
        samples = call.constant(sampling_ratio, x.dtype) if sampling_ratio > 0 else apply("ceil", width)
        most = call.count(apply("max", samples.max(), 1).astype(INDEX))
        cell = call.iota([bins, *[1] * (3 - n)]).astype(x.dtype)
        sample = call.iota([most, *[1] * (1 - n)]).astype(x.dtype)
        at = start + cell * width + (sample + 0.5) * width / apply("max", samples, 1)
        near = ((at >= -1) & (at <= size)).astype(x.dtype)
        axes.append([(position, weight * near) for position, weight in _linear(clip(call, at, 0, size - 1))])
        used.append(sample < samples)
    leading, counted = [images.reshape(-1, *[1] * 5), call.iota([x.extents[1], *[1] * 4])], used[0] & used[1]
    if choose("mode", mode, {"avg": True, "max": False}):
        total = apply("where", counted, _interpolated(call, x, leading, axes), 0).sum((-2, -1))
        return total / apply("max", counted.astype(x.dtype).sum((-2, -1)), 1)
    peaks = reduce(lambda a, b: apply("max", a, b), _terms(call, x, leading, axes))
    return apply("where", counted.any((-2, -1)), apply("where", counted, peaks, -math.inf).max((-2, -1)), 0)


@converter("NonMaxSuppression")
def non_max_suppression(
    call: Call,
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    ranked, order = apply("top_k", scores, k=scores.extents[2], axis=2)
    chosen = apply("gather_nd", boxes, call.iota(scores.extents, 0), order)
    first, second = chosen[..., :2], chosen[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = apply("min", first, second), apply("max", first, second)
    limit = call.constant(0, INDEX) if limit is None else limit.reshape(())
    overlap = call.constant(0, scores.dtype) if overlap is None else overlap.reshape(())
    eligible = ranked > (-math.inf if threshold is None else threshold.reshape(()))
    kept = apply("suppress_boxes", low, high, eligible, overlap, limit)
    positions = nonzero(call, kept)
    image, category, rank = (positions[n] for n in range(3))
    return apply(
        "concat", *(v[:, None] for v in (image, category, apply("gather_nd", order, image, category, rank))), axis=1
    )
