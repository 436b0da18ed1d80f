"""Operators that move, pick or make elements, and compute nothing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from polyc.errors import InvalidModelError
from polyc.frontend.tflite.registry import Call, Takes, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along, picked
from polyc.graph.ops.windows import NO_PADS
from polyc.graph.values import apply
from polyc.ir import Expr, build

mover = partial(converter, takes=Takes.EITHER)


@converter("DENSIFY", takes=Takes.STORED)
def densify(call: Call, x: Tensor) -> Tensor:
    """Constants are dense once they are read."""
    return x


@converter("SHAPE", takes=Takes.STORED)
def shape_of(call: Call, x: Tensor) -> Tensor:
    sizes = [call.graph.apply("scalar", value=size)[None] for size in x.extents]
    return apply("concat", *sizes, axis=0) if sizes else call.full([0], 0, call.result_type)


@converter("RANK", takes=Takes.STORED)
def rank(call: Call, x: Tensor) -> Tensor:
    return call.full([], x.ndim, call.result_type)


@mover("RESHAPE")
def reshape(call: Call, x: Tensor, shape: Tensor | None = None) -> Tensor:
    if shape is not None and shape.ndim == 1:
        return x.reshape(call.sizes(shape))
    listed = call.option("newShape", None)
    sizes = [] if listed is None else listed.tolist()
    return x.reshape([] if sizes == [0] else sizes)  # older files write a scalar's shape as [0]


@mover("SQUEEZE")
def squeeze(call: Call, x: Tensor) -> Tensor:
    listed = call.option("squeezeDims", None)
    if listed is None or not len(listed):
        return x.reshape([size for size in x.extents if call.static(size) != 1])
    axes = {shapes.axis_in(axis, x.ndim) for axis in listed.tolist()}
    return x.reshape([size for axis, size in enumerate(x.extents) if axis not in axes])


def _expanded(x: Tensor, axis: int) -> Tensor:
    axis = shapes.axis_in(axis, x.ndim + 1)
    return x.reshape(*x.extents[:axis], 1, *x.extents[axis:])


@mover("EXPAND_DIMS")
def expand_dims(call: Call, x: Tensor, axis: Tensor) -> Tensor:
    return _expanded(x, call.integer(axis))


@mover("TRANSPOSE")
def transpose(call: Call, x: Tensor, order: Tensor) -> Tensor:
    return x.transpose(call.integers(order))


@mover("BROADCAST_TO")
def broadcast_to(call: Call, x: Tensor, shape: Tensor) -> Tensor:
    return x.broadcast_to(call.sizes(shape))


@converter("BROADCAST_ARGS")
def broadcast_shapes(call: Call, a: Tensor, b: Tensor) -> Tensor:
    length = max(call.static(x.extents[0]) for x in (a, b))
    a, b = (apply("pad", x, pads=[(length - x.extents[0], 0)], value=1) for x in (a, b))
    return apply("where", apply("eq", a, 1), b, a)


@mover("FILL")
def fill(call: Call, shape: Tensor, value: Tensor) -> Tensor:
    return value.broadcast_to(call.sizes(shape))


@converter("ZEROS_LIKE")
def zeros_like(call: Call, x: Tensor) -> Tensor:
    return call.full(x.extents, 0, x.dtype)


@converter("RANGE")
def range_(call: Call, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    step = call.array(delta).item()
    if start.dtype.is_float:
        count: Any = int(np.ceil((call.array(limit) - call.array(start)) / step).item())
    else:
        count = ((call.sizes(limit)[0] - call.sizes(start)[0]) * (1 if step > 0 else -1) + (abs(step) - 1)) // abs(step)
    return call.iota([count]).astype(start.dtype) * step + start


@mover("TILE")
def tile(call: Call, x: Tensor, repeats: Tensor) -> Tensor:
    return apply("tile", x, repeats=call.sizes(repeats))


@mover("CONCATENATION")
def concatenate(call: Call, *parts: Tensor) -> Tensor:
    return apply("concat", *parts, axis=shapes.axis_in(call.option("axis", 0), parts[0].ndim))


@mover("PACK")
def pack(call: Call, *parts: Tensor) -> Tensor:
    axis = shapes.axis_in(call.options.axis, parts[0].ndim + 1)
    return apply("concat", *(_expanded(x, axis) for x in parts), axis=axis)


def _parts(x: Tensor, axis: int, lengths: Sequence[Any]) -> tuple[Tensor, ...]:
    return tuple(along(x, axis, sum(lengths[:n]), length) for n, length in enumerate(lengths))


@mover("UNPACK")
def unpack(call: Call, x: Tensor) -> tuple[Tensor, ...]:
    axis = shapes.axis_in(call.options.axis, x.ndim)
    parts = _parts(x, axis, [1] * call.static(x.extents[axis]))
    return tuple(part.reshape(shapes.replaced(x.extents, axis)) for part in parts)


@mover("SPLIT")
def split(call: Call, axis: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    at, count = shapes.axis_in(call.integer(axis), x.ndim), len(call.operator.outputs)
    # The reshape fails unless the parts are equal.
    blocks = x.reshape(shapes.replaced(x.extents, at, count, x.extents[at] // count))
    return _parts(blocks.reshape(x.extents), at, [x.extents[at] // count] * count)


@mover("SPLIT_V")
def split_unevenly(call: Call, x: Tensor, lengths: Tensor, axis: Tensor) -> tuple[Tensor, ...]:
    at, given = shapes.axis_in(call.integer(axis), x.ndim), call.integers(lengths)
    rest = x.extents[at] - sum(length for length in given if length >= 0)
    return _parts(x, at, [length if length >= 0 else rest for length in given])


@mover("SLICE")
def slice_(call: Call, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    lengths = call.sizes(size)
    if not call.scope.knowledge.is_known(begin) and all(map(shapes.never_negative, lengths)):
        starts = [begin[axis] for axis in range(x.ndim)]
        for axis, (whole, length) in enumerate(zip(x.extents, lengths)):
            inside = (starts[axis] >= 0) & (starts[axis] <= whole - length)
            starts[axis] = apply("checked", inside, starts[axis], status="INDEX", message="a slice is out of range")
        return apply("gather_slices", x, *starts, axes=range(x.ndim), sizes=lengths)
    firsts = call.sizes(begin)
    axes = zip(x.extents, firsts, lengths, strict=True)
    shape = [whole - first if shapes.static(length) == -1 else length for whole, first, length in axes]
    return apply("slice", x, starts=firsts, steps=[1] * x.ndim, shape=shape)


@mover("STRIDED_SLICE")
def strided_slice(call: Call, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    def has(mask: str, n: int) -> bool:
        return bool(call.option(f"{mask}Mask", 0) >> n & 1)

    def bound(size: Expr) -> Expr | int:
        """A symbolic subscript counts from the front, so one that may be negative has to be a number."""
        return size if shapes.never_negative(size) else call.static(size)

    key: list[Any] = []
    for n, (start, stop, step) in enumerate(zip(call.sizes(begin), call.sizes(end), call.integers(strides))):
        stop = start + stop if call.option("offset", False) else stop
        if has("ellipsis", n):
            key.append(...)
        elif has("newAxis", n):
            key.append(None)
        elif has("shrinkAxis", n):
            key.append(0 if has("begin", n) else bound(start))
        else:
            key.append(slice(None if has("begin", n) else bound(start), None if has("end", n) else bound(stop), step))
    return x[tuple(key)]


@mover("DYNAMIC_UPDATE_SLICE")
def update_slice(call: Call, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    return apply("scatter_slices", x, update, *(starts[axis] for axis in range(x.ndim)), axes=range(x.ndim))


@mover("REVERSE_V2")
def reverse(call: Call, x: Tensor, axes: Tensor) -> Tensor:
    flipped = shapes.axes_in(call.integers(axes), x.ndim)
    return x[tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(x.ndim))]


def _pairs(call: Call, pads: Tensor) -> list[tuple[Expr, Expr]]:
    sizes = call.sizes(pads)
    return list(zip(sizes[::2], sizes[1::2]))


@mover("PAD", "PADV2")
def pad(call: Call, x: Tensor, pads: Tensor, value: Tensor | None = None) -> Tensor:
    return apply("pad", x, pads=_pairs(call, pads), value=call.zero(x) if value is None else call.array(value).item())


@mover("MIRROR_PAD")
def mirror_pad(call: Call, x: Tensor, pads: Tensor) -> Tensor:
    if call.options.mode == schema.MirrorPadMode.REFLECT:
        return apply("pad", x, pads=_pairs(call, pads), mode="reflect")
    for axis, pair in enumerate(call.array(pads).tolist()):
        if any(pair):
            size = call.static(x.extents[axis])
            x = picked(x, axis, size, np.pad(np.arange(size), pair, "symmetric"))
    return x


@mover("GATHER")
def gather(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    axis, batch = shapes.axis_in(call.option("axis", 0), x.ndim), call.option("batchDims", 0)
    batch += indices.ndim if batch < 0 else 0
    if not batch:
        return apply("gather", x, indices, axis=axis)
    if batch > axis:
        raise InvalidModelError(f"axis {axis} is among the {batch} axes of the batch")
    shape = (*x.extents[:axis], *indices.extents[batch:])
    spread = indices.reshape(*indices.extents[:batch], *[1] * (axis - batch), *indices.extents[batch:])
    return apply("gather_nd", x, *(call.iota(shape, n) for n in range(axis)), spread)


@mover("EMBEDDING_LOOKUP")
def embedding_lookup(call: Call, indices: Tensor, table: Tensor) -> Tensor:
    return apply("gather", table, indices, axis=0)


def _coordinates(call: Call, indices: Tensor) -> list[Tensor]:
    return [indices[..., n] for n in range(call.static(indices.extents[-1]))]


@mover("GATHER_ND")
def gather_nd(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    return apply("gather_nd", x, *_coordinates(call, indices))


@converter("SCATTER_ND")
def scatter_nd(call: Call, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    zeros = call.full(call.sizes(shape), 0, updates.dtype)
    return apply("scatter_nd", zeros, updates, *_coordinates(call, indices), reduction="add")


@mover("ONE_HOT")
def one_hot(call: Call, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    axis = shapes.axis_in(call.options.axis, indices.ndim + 1)
    classes = call.iota([call.sizes(depth)[0], *[1] * (indices.ndim - axis)]).astype(indices.dtype)
    return apply("where", apply("eq", _expanded(indices, axis), classes), on.reshape(()), off.reshape(()))


@mover("DEPTH_TO_SPACE")
def depth_to_space(call: Call, x: Tensor) -> Tensor:
    (batch, height, width, channels), side = x.extents, call.options.blockSize
    blocks = x.reshape(batch, height, width, side, side, channels // side**2)
    return blocks.swapaxes(2, 3).reshape(batch, height * side, width * side, channels // side**2)


@mover("SPACE_TO_DEPTH")
def space_to_depth(call: Call, x: Tensor) -> Tensor:
    (batch, height, width, channels), side = x.extents, call.options.blockSize
    blocks = x.reshape(batch, height // side, side, width // side, side, channels)
    return blocks.swapaxes(2, 3).reshape(batch, height // side, width // side, channels * side**2)


def _phases_first(count: int) -> list[int]:
    """From [batch, place, phase, place, phase, ..., channels] to [*phases, batch, *places, channels]."""
    return [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]


@mover("SPACE_TO_BATCH_ND")
def space_to_batch(call: Call, x: Tensor, block: Tensor, pads: Tensor) -> Tensor:
    sides = call.integers(block)
    x = apply("pad", x, pads=[NO_PADS, *_pairs(call, pads), NO_PADS], value=call.zero(x))
    batch, *space, channels = x.extents
    places = [size // side for size, side in zip(space, sides)]
    blocks = x.reshape(batch, *(n for pair in zip(places, sides) for n in pair), channels)
    whole = shapes.volume([batch, *map(build.index, sides)])
    return blocks.transpose(_phases_first(len(sides))).reshape(whole, *places, channels)


@mover("BATCH_TO_SPACE_ND")
def batch_to_space(call: Call, x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    sides, (_, *places, channels) = call.integers(block), x.extents
    blocks = x.reshape(*sides, -1, *places, channels).transpose(np.argsort(_phases_first(len(sides))).tolist())
    x = blocks.reshape(blocks.extents[0], *(size * side for size, side in zip(places, sides)), channels)
    for axis, (before, after) in enumerate(_pairs(call, crops), 1):
        x = along(x, axis, before, x.extents[axis] - before - after)
    return x
