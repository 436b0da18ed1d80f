"""Operators that make, describe or rearrange tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from polyc.errors import InvalidModelError, ShapeError, UnsupportedError
from polyc.frontend.onnx.files import dtype_of
from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.frontend.onnx.stored import stored_value
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along, sliced
from polyc.graph.values import apply
from polyc.ir import BOOL, INDEX, DType, Expr, build


@converter("Constant")
def constant(call: Call, **attributes: Any) -> Any:
    ((name, value),) = attributes.items()
    dtype = np.float32 if "float" in name else np.int64 if "int" in name else None
    return stored_value(call.graph, np.asarray(value, dtype))


@converter("ConstantOfShape")
def constant_of_shape(call: Call, shape: Tensor, *, value: np.ndarray | None = None) -> Tensor:
    fill = np.float32(0) if value is None else value
    if fill.dtype.name.upper() not in DType.__members__:
        raise UnsupportedError(f"the element type {fill.dtype}")
    return call.full(call.sizes(shape), fill.item(), DType.of(fill.dtype))


@converter("Identity")
def identity(call: Call, x: Any) -> Any:
    return x


@converter("Dropout")
def dropout(call: Call, x: Tensor, ratio: Any = 0.5, training: Any = False, *, seed: int = 0) -> tuple[Tensor, Tensor]:
    if training is not None and call.number(training) and (ratio is None or call.number(ratio)):
        raise UnsupportedError("dropout in training mode, which draws random numbers")
    return x, call.full(x.extents, 1, BOOL if call.version >= 10 else x.dtype)


@converter("Shape")
def shape_of(call: Call, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    sizes = x.shape[start:end]
    if all(isinstance(size, int) for size in sizes):
        return call.constant(sizes, INDEX)
    return apply("concat", *(call.scalar(size).reshape(1) for size in x.extents[start:end]), axis=0)


@converter("Size")
def size_of(call: Call, x: Tensor) -> Tensor:
    return call.scalar(shapes.volume(x.extents))


@converter("Range")
def arange(call: Call, start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    step, dtype = call.number(delta), start.dtype
    if dtype.is_float:
        real = dtype_of(stash_type) if dtype.is_storage_only else dtype
        start, limit, delta = (x.astype(real) for x in (start, limit, delta))
        count = build.index(max(math.ceil((call.number(limit) - call.number(start)) / step), 0))
    else:
        span = (call.sizes(limit)[0] - call.sizes(start)[0]) * (1 if step > 0 else -1)
        count = (span + (abs(step) - 1)) // build.index(abs(step) or 1 // step)
        count = count if shapes.never_negative(count) else build.maximum(count, 0)
    return (start.reshape(()) + call.iota([count]).astype(start.dtype) * delta.reshape(())).astype(dtype)


@converter("EyeLike")
def eye_like(call: Call, x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    diagonal = apply("eq", call.iota(x.extents, 0) + k, call.iota(x.extents, 1))
    return diagonal.astype(x.dtype if dtype is None else dtype_of(dtype))


@converter("Trilu")
def triangle(call: Call, x: Tensor, k: Any = 0, *, upper: int) -> Tensor:
    offset = call.iota(x.extents[-2:], 1) - call.iota(x.extents[-2:], 0)
    k = k.reshape(()) if isinstance(k, Tensor) else k
    return apply("where", offset >= k if upper else offset <= k, x, 0)


@converter("OneHot")
def one_hot(call: Call, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    axis, (count,) = shapes.axis_in(axis, indices.ndim + 1), call.sizes(depth)
    wanted = unsqueezed(indices.astype(INDEX), [axis])
    position = call.iota(shapes.replaced([1] * wanted.ndim, axis, count), axis)
    hot = apply("eq", wanted, position)
    if call.version >= 11:
        hot = hot | apply("eq", wanted, position - call.scalar(count))
    return apply("where", hot, values[1], values[0])


@converter("Reshape")
def reshape(call: Call, x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    sizes = call.sizes(shape)
    return x.reshape([x.extents[n] if size == build.ZERO and not allowzero else size for n, size in enumerate(sizes)])


@converter("Flatten")
def flatten(call: Call, x: Tensor, *, axis: int) -> Tensor:
    axis = axis if axis == x.ndim else shapes.axis_in(axis, x.ndim)
    return x.reshape(shapes.volume(x.extents[:axis]), shapes.volume(x.extents[axis:]))


@converter("Squeeze")
def squeeze(call: Call, x: Tensor, axes: Any = None) -> Tensor:
    dropped = shapes.axes_in(call.integers(axes), x.ndim)
    if axes is None or not dropped:
        dropped = tuple(axis for axis, size in enumerate(x.extents) if call.static(size) == 1)
    return x.reshape([size for axis, size in enumerate(x.extents) if axis not in dropped])


@converter("Unsqueeze")
def unsqueeze(call: Call, x: Tensor, axes: Any) -> Tensor:
    return unsqueezed(x, call.integers(axes))


def unsqueezed(x: Tensor, axes: Sequence[int]) -> Tensor:
    rank, sizes = x.ndim + len(axes), iter(x.extents)
    added = shapes.axes_in(axes, rank)
    return x.reshape([1 if axis in added else next(sizes) for axis in range(rank)])


@converter("Transpose")
def transpose(call: Call, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return x.transpose(perm)


@converter("Expand")
def expand(call: Call, x: Tensor, shape: Tensor) -> Tensor:
    """Broadcasting goes both ways: a 1 in `shape` keeps the operand's extent."""
    sizes = call.sizes(shape)
    target = [build.index(1)] * (x.ndim - len(sizes)) + sizes
    for axis, size in enumerate(x.extents, len(target) - x.ndim):
        if size != build.ONE and (target[axis] == build.ONE or shapes.static(target[axis]) is None):
            fits = build.eq(target[axis], size) | build.eq(target[axis], 1)
            if fits != build.TRUE:
                message = f"shape {shapes.describe(x.extents)} does not expand to {shapes.describe(sizes)}"
                call.graph.conditions.setdefault(fits, message)
            target[axis] = size
    return x.broadcast_to(target)


@converter("Tile")
def tile(call: Call, x: Tensor, repeats: Tensor) -> Tensor:
    return apply("tile", x, repeats=call.sizes(repeats))


@converter("Concat")
def concat(call: Call, *parts: Tensor, axis: int) -> Tensor:
    return apply("concat", *parts, axis=shapes.axis_in(axis, parts[0].ndim))


@converter("Split")
def split(call: Call, x: Tensor, split: Any = None, *, axis: int, num_outputs: int | None = None) -> tuple[Tensor, ...]:
    length, parts = x.extents[shapes.axis_in(axis, x.ndim)], num_outputs or call.outputs
    if split is not None:
        return tuple(pieces(call, x, call.sizes(split), axis))
    chunk = (length + (parts - 1)) // parts
    last = length - chunk * (parts - 1) if num_outputs else chunk
    return tuple(pieces(call, x, [*[chunk] * (parts - 1), last], axis))


def pieces(call: Call, x: Tensor, lengths: Sequence[Expr], axis: int) -> list[Tensor]:
    axis = shapes.axis_in(axis, x.ndim)
    *starts, total = accumulate(lengths, initial=build.index(0))
    fits, message = build.eq(total, x.extents[axis]), f"{shapes.describe(tuple(lengths))} does not split {x.type_text}"
    if fits == build.FALSE:
        raise ShapeError(message)
    if fits != build.TRUE:
        call.graph.conditions.setdefault(fits, message)
    return [along(x, axis, start, length) for start, length in zip(starts, lengths)]


@converter("Slice")
def slice_(call: Call, x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    firsts, stops = call.sizes(starts), call.sizes(ends)
    chosen = shapes.axes_in(range(len(firsts)) if axes is None else call.integers(axes), x.ndim)
    strides = [1] * len(firsts) if steps is None else call.integers(steps)
    return sliced(x, dict(zip(chosen, zip(firsts, stops, strides, strict=True), strict=True)))


@converter("Pad")
def pad(call: Call, x: Tensor, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Tensor:
    """A negative pad cuts."""
    chosen, amounts = shapes.axes_in(None if axes is None else call.integers(axes), x.ndim), call.sizes(pads)
    if len(amounts) != 2 * len(chosen):
        raise InvalidModelError(f"{len(amounts)} pads do not fit {len(chosen)} axes")
    margins: list[tuple[Expr, Expr]] = [(build.ZERO, build.ZERO)] * x.ndim
    cuts = list(margins)
    for axis, (before, after) in zip(chosen, zip(amounts, amounts[len(chosen) :])):
        added = [size if shapes.never_negative(size) else build.maximum(size, 0) for size in (before, after)]
        margins[axis], cuts[axis] = (added[0], added[1]), (added[0] - before, added[1] - after)
    if mode != "constant":
        return apply("pad", _cut(x, cuts), pads=margins, mode=mode)
    fill = call.knowledge.constant(value) if isinstance(value, Tensor) else np.asarray(value or 0)
    if fill is not None:
        return _cut(apply("pad", x, pads=margins, value=fill.item() if fill.size else 0), cuts)
    inside = apply("pad", call.full(x.extents, True, BOOL), pads=margins, value=False)
    return _cut(apply("where", inside, apply("pad", x, pads=margins), value.reshape(())), cuts)


def _cut(x: Tensor, amounts: Sequence[tuple[Expr, Expr]]) -> Tensor:
    for axis, (before, after) in enumerate(amounts):
        x = x if before == after == build.ZERO else along(x, axis, before, x.extents[axis] - before - after)
    return x


@converter("DepthToSpace")
def depth_to_space(call: Call, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.extents, blocksize
    if choose("mode", mode, {"DCR": True, "CRD": False}):
        blocks = x.reshape(n, b, b, c // (b * b), h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // (b * b), b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c // (b * b), h * b, w * b)


@converter("SpaceToDepth")
def space_to_depth(call: Call, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.extents, blocksize
    order = choose("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    return x.reshape(n, c, h // b, b, w // b, b).transpose(order).reshape(n, c * b * b, h // b, w // b)


@converter("Gather")
def gather(call: Call, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = shapes.axis_in(axis, x.ndim)
    if indices.array is not None and indices.ndim == 0:
        return x[(*[slice(None)] * axis, int(indices.array))]
    return apply("gather", x, indices, axis=axis)


@converter("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    return apply("gather", x if x.ndim > 1 else x[None], indices.reshape(-1), axis=max(x.ndim - 1, 1))


@converter("GatherElements")
def gather_elements(call: Call, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return apply("gather_elements", x, indices, axis=axis)


@converter("GatherND")
def gather_nd(call: Call, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    batch = [call.iota(indices.extents[:-1], axis) for axis in range(batch_dims)]
    return apply("gather_nd", x, *batch, *_components(call, indices))


def _components(call: Call, indices: Tensor) -> list[Tensor]:
    return [indices[..., n] for n in range(call.static(indices.extents[-1]))]


@converter("Scatter", "ScatterElements")
def scatter_elements(
    call: Call, x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    positions = [call.iota(indices.extents, n) for n in range(x.ndim)]
    return _scattered(call, x, updates, shapes.replaced(positions, shapes.axis_in(axis, x.ndim), indices), reduction)


@converter("ScatterND")
def scatter_nd(call: Call, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    positions = _components(call, indices)
    if not positions:
        return _scattered(call, x[None], updates, [call.full(indices.extents[:-1], 0, INDEX)], reduction)[0]
    return _scattered(call, x, updates, positions, reduction)


def _scattered(call: Call, x: Tensor, updates: Tensor, positions: Sequence[Tensor], reduction: str) -> Tensor:
    if reduction != "mean":
        op = choose("reduction", reduction, {"none": None, **{name: name for name in ("add", "mul", "max", "min")}})
        return apply("scatter_nd", x, updates, *positions, reduction=op)
    wide = {"f": DType.FLOAT64, "u": DType.UINT64}.get(x.dtype.kind, DType.INT64)
    total = _scattered(call, x.astype(wide), updates.astype(wide), positions, "add")
    count = _scattered(call, call.full(x.extents, 1, wide), call.full(updates.extents, 1, wide), positions, "add")
    return apply("div" if wide.is_float else "floordiv", total, count).astype(x.dtype)


@converter("TensorScatter")
def tensor_scatter(
    call: Call, cache: Tensor, update: Tensor, offsets: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    axis = shapes.axis_in(axis, cache.ndim)
    *positions, step = (call.iota(update.extents[: axis + 1], n) for n in range(axis + 1))
    step = step if offsets is None else step + offsets.reshape(-1, *[1] * axis)
    if choose("mode", mode, {"linear": False, "circular": True}):
        step = step % call.scalar(cache.extents[axis])
    return apply("scatter_nd", cache, update, *positions, step)


@converter("ReverseSequence")
def reverse_sequence(call: Call, x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    step = call.iota(x.extents, time_axis)
    length = lengths.astype(INDEX).reshape(-1, *[1] * (x.ndim - 1 - batch_axis))
    return apply("gather_elements", x, apply("where", step < length, length - 1 - step, step), axis=time_axis)


@converter("NonZero")
def nonzero(call: Call, x: Tensor) -> Tensor:
    flat = true_positions(call, x.astype(BOOL).reshape(shapes.volume(x.extents)))[None]
    strides = [call.scalar(shapes.volume(x.extents[axis + 1 :])) for axis in range(x.ndim)]
    rows = [flat // stride % call.scalar(size) for stride, size in zip(strides, x.extents)]
    return apply("concat", *rows, axis=0) if rows else flat[:0]


@converter("Compress")
def compress(call: Call, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x = x.reshape(shapes.volume(x.extents)) if axis is None else x
    return apply("gather", x, true_positions(call, condition), axis=shapes.axis_in(axis or 0, x.ndim))


def true_positions(call: Call, mask: Tensor) -> Tensor:
    return apply("true_positions", mask, count=call.count(mask.sum()))
