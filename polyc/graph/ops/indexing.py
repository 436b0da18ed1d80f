"""Reading and writing at positions that other tensors give, and slices with symbolic bounds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Indices, Lazy, Lowering, same_type, widened
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.shapes import Extents, Size, describe
from polyc.graph.values import Value, apply
from polyc.ir import BOOL, INDEX, Expr, Fault, Load, Status, build

#: A bound of a slice beyond this stands for the end of any axis.
_FAR = (1 << 31) - 1
_COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_ON_BOOLS = {"add": "or", "mul": "and", "max": "or", "min": "and"}


def along(x: Value, axis: int, start: Size, count: Size) -> Any:
    """`count` consecutive elements along one axis."""
    starts, shape = shapes.replaced([0] * x.ndim, axis, start), shapes.replaced(x.extents, axis, count)
    return apply("slice", x, starts=starts, steps=[1] * x.ndim, shape=shape)


def picked(x: Value, axis: int, size: int, positions: np.ndarray) -> Any:
    """The slices at constant positions among `size`. Where each is just repeated, the subscripts stay affine."""
    if np.array_equal(positions, np.arange(size).repeat(len(positions) // size)):
        return repeated(x, axis, size, len(positions) // size)
    return apply("gather", x, positions, axis=axis)


def repeated(x: Value, axis: int, size: Expr | int, repeats: int) -> Any:
    """Each of the `size` slices along an axis, several times in a row."""
    column = x.reshape(shapes.replaced(x.extents, axis, size, 1))
    spread = column.broadcast_to(shapes.replaced(x.extents, axis, size, repeats))
    return spread.reshape(shapes.replaced(x.extents, axis, size * repeats))


def sliced(x: Value, ranges: Mapping[int, tuple[Expr, Expr, int]]) -> Any:
    """A slice (start, stop, step) along some axes, where a symbolic bound may turn out negative.

    Bounds count and clamp as in Python, but a backward slice that starts before the axis takes its first element.
    """
    triples = [_range(*ranges[n], size) if n in ranges else (0, 1, size) for n, size in enumerate(x.extents)]
    starts, steps, shape = zip(*triples) if triples else ((), (), ())
    return apply("slice", x, starts=starts, steps=steps, shape=shape)


def _range(start: Expr, stop: Expr, step: int, size: Expr) -> tuple[Expr, int, Expr]:
    if step == 0:
        raise ShapeError("the step of a slice cannot be zero")
    step = max(-_FAR, min(step, _FAR))
    low, high = (build.ZERO, size) if step > 0 else (build.index(-1), size - 1)

    def clamped(bound: Expr) -> Expr:
        known = shapes.static(bound)
        if known is not None and abs(known) >= _FAR and (shapes.static(size) or 0) < _FAR:
            return high if known > 0 else low
        from_front = bound if bound == low else build.minimum(bound, high)
        if shapes.never_negative(bound):
            return from_front
        return build.select(build.lt(bound, 0), build.maximum(bound + size, low), build.minimum(bound, high))

    first, last = clamped(start), clamped(stop)
    if step < 0 and first != high:
        first = build.minimum(build.maximum(first, 0), high)
    span = last - first if step > 0 else first - last
    if first != (low if step > 0 else high) and last != (high if step > 0 else low):
        span = build.maximum(span, 0)
    return first, step, (span + (abs(step) - 1)) // abs(step)


@composite("tile")
def tile(x: Value, *, repeats: Sequence[Size]) -> Any:
    if len(repeats) != x.ndim:
        raise ShapeError(f"{len(repeats)} repeats do not fit shape {describe(x.extents)}")
    pairs = list(zip(shapes.extents(repeats), x.extents))
    spread = x.reshape([n for _, size in pairs for n in (1, size)]).broadcast_to([n for pair in pairs for n in pair])
    return spread.reshape([shapes.volume(pair) for pair in pairs])


def _index_shape(lowering: Lowering, x: Lazy, indices: Sequence[Lazy]) -> Extents:
    if not all(index.dtype.is_integer for index in indices):
        raise UnsupportedError("indices must be integers")
    if not 0 < len(indices) <= x.ndim:
        raise ShapeError(f"{len(indices)} indices do not fit shape {describe(x.extents)}")
    return lowering.broadcast(*(index.extents for index in indices))


def _position(lowering: Lowering, x: Lazy, indices: Sequence[Lazy], at: Indices, rank: int, op: str) -> Indices:
    """Where in `x` the first `rank` of `at` point through the indices. The others are kept."""
    given = [build.cast(index.broadcast_at(at[:rank]), INDEX) for index in indices]
    location = lowering.builder.location
    return (*(build.python_subscript(i, size, op, location) for i, size in zip(given, x.extents)), *at[rank:])


@primitive("gather_nd", Kind.VIEW, lambda x, *indices: x[tuple(index.astype(np.int64) for index in indices)])
def gather_nd(lowering: Lowering, x: Lazy, *indices: Lazy) -> Lazy:
    """NumPy's `x[i, j, ...]` for arrays of integers, which broadcast together."""
    outer = _index_shape(lowering, x, indices)
    shape = (*outer, *x.extents[len(indices) :])
    return lowering.lazy(x.dtype, shape, lambda at: x.at(_position(lowering, x, indices, at, len(outer), "gather_nd")))


@composite("gather_elements")
def gather_elements(x: Value, indices: Value, *, axis: int) -> Any:
    """`np.take_along_axis`, where `indices` may be the shorter along the other axes."""
    if indices.ndim != x.ndim:
        raise ShapeError(f"indices of shape {describe(indices.extents)} do not fit shape {describe(x.extents)}")
    axis = shapes.axis_in(axis, x.ndim)
    positions = [
        indices if n == axis else x.context.apply("iota", shape=indices.extents, axis=n) for n in range(x.ndim)
    ]
    return apply("gather_nd", x, *positions)


def _scatter_reference(x: np.ndarray, updates: np.ndarray, *indices: np.ndarray, reduction: str | None = None) -> Any:
    result, position = x.copy(), tuple(index.astype(np.int64) for index in indices)
    if reduction is None:
        result[position] = updates
    else:
        _COMBINE[reduction].at(result, position, updates)
    return result


@primitive("scatter_nd", Kind.OPAQUE, _scatter_reference)
def scatter_nd(lowering: Lowering, x: Lazy, updates: Lazy, *indices: Lazy, reduction: str | None = None) -> Lazy:
    """A copy of `x` after NumPy's `x[i, j, ...] = updates`. Updates that meet are combined by `reduction`, in order."""
    same_type(x, updates)
    outer = _index_shape(lowering, x, indices)
    if reduction is not None and reduction not in _COMBINE:
        raise UnsupportedError(f"there is no reduction {reduction!r}")
    spread = lowering.apply("broadcast", updates, shape=(*outer, *x.extents[len(indices) :]))
    result = lowering.copy(x, "scattered")
    with lowering.loops(spread.extents) as at:
        position = _position(lowering, x, indices, at, len(outer), "scatter_nd")
        _update(lowering, result[position], spread.at(at), reduction)
    return lowering.view(result)


def _update(lowering: Lowering, target: Load, value: Expr, reduction: str | None) -> None:
    if reduction is not None:
        op = _ON_BOOLS[reduction] if target.dtype is BOOL else reduction
        value = build.cast(build.op(op, widened(target), widened(value)), target.dtype)
    lowering.builder.store(target, value)


def _slice_positions(shape: Any, starts: Any, axes: Sequence[int], sizes: Any) -> tuple[np.ndarray, ...]:
    """For each axis of the operand, the index of every element of every slice."""
    corners = {
        axis: np.clip(start.astype(np.int64), 0, shape[axis] - sizes[axis])[(..., *[None] * len(shape))]
        for axis, start in zip(axes, starts)
    }
    return tuple(corners.get(axis, 0) + offset for axis, offset in enumerate(np.indices(sizes, sparse=True)))


def _corner(lowering: Lowering, x: Lazy, starts: Sequence[Lazy], axes: Sequence[int], sizes: Extents) -> Any:
    """The shape of the batch, and a function from a place in it to each axis's start, as given and as clamped."""
    if len(sizes) != x.ndim or len(starts) != len(axes) or not all(start.dtype.is_integer for start in starts):
        raise ShapeError(f"slices of shape {describe(sizes)} along axes {axes} do not fit shape {describe(x.extents)}")
    for size, whole in zip(sizes, x.extents):
        lowering.require(build.le(size, whole), f"a slice {describe(sizes)} is larger than {describe(x.extents)}")

    def corner(at: Indices) -> list[tuple[Expr, Expr]]:
        given = {axis: build.cast(start.broadcast_at(at), INDEX) for axis, start in zip(axes, starts)}
        firsts = [given.get(axis, build.ZERO) for axis in range(x.ndim)]
        return [(i, build.minimum(build.maximum(i, 0), whole - n)) for i, whole, n in zip(firsts, x.extents, sizes)]

    return lowering.broadcast(*(start.extents for start in starts)), corner


@primitive(
    "gather_slices", Kind.VIEW, lambda x, *starts, axes, sizes: x[_slice_positions(x.shape, starts, axes, sizes)]
)
def gather_slices(lowering: Lowering, x: Lazy, *starts: Lazy, axes: Sequence[int], sizes: Sequence[Size]) -> Lazy:
    """`result[*batch, *i] = x[start[*batch] + i]`, for i within `sizes`. A slice that would leave x is moved inside.

    There is a tensor of starts for each of `axes`, and they broadcast to the batch. Other axes start at 0.
    """
    batch, corner = _corner(lowering, x, starts, axes, shapes.extents(sizes))

    def element(at: Indices) -> Expr:
        return x.at([first + i for (_, first), i in zip(corner(at[: len(batch)]), at[len(batch) :])])

    return lowering.lazy(x.dtype, (*batch, *sizes), element)


def _scatter_slices_reference(
    x: np.ndarray, updates: np.ndarray, *starts: np.ndarray, axes: Any, reduction: Any = None, drop: bool = False
) -> Any:
    sizes, kept = updates.shape[updates.ndim - x.ndim :], np.ones(updates.shape, bool)
    if drop:
        for axis, start in zip(axes, starts):
            kept &= ((start >= 0) & (start <= x.shape[axis] - sizes[axis]))[(..., *[None] * x.ndim)]
    positions = [np.broadcast_to(i, updates.shape)[kept] for i in _slice_positions(x.shape, starts, axes, sizes)]
    return _scatter_reference(x, updates[kept], *positions, reduction=reduction)


@primitive("scatter_slices", Kind.OPAQUE, _scatter_slices_reference)
def scatter_slices(
    lowering: Lowering,
    x: Lazy,
    updates: Lazy,
    *starts: Lazy,
    axes: Sequence[int],
    reduction: str | None = None,
    drop: bool = False,
) -> Lazy:
    """x with `updates[*batch, *i]` where `gather_slices` reads. With `drop`, a slice that would leave x is skipped."""
    same_type(x, updates)
    builder, rank = lowering.builder, updates.ndim - x.ndim
    batch, sizes = updates.extents[:rank], updates.extents[rank:]
    given, corner = _corner(lowering, x, starts, axes, sizes)
    if lowering.broadcast(batch, given) != batch:
        raise ShapeError(f"starts of shape {describe(given)} do not fit updates of shape {describe(updates.extents)}")
    result = lowering.take(x, "scattered")
    with lowering.loops(batch, [f"b{axis}" for axis in range(rank)]) as outer:
        firsts = corner(outer)
        inside = build.all_of(build.eq(*pair) for pair in firsts) if drop else build.TRUE
        with nullcontext() if inside == build.TRUE else builder.when(inside), lowering.loops(sizes) as inner:
            target = result[tuple(first + i for (_, first), i in zip(firsts, inner))]
            _update(lowering, target, updates.at((*outer, *inner)), reduction)
    return lowering.view(result)


def _true_positions_reference(mask: np.ndarray, count: int) -> np.ndarray:
    if np.count_nonzero(mask) != count:
        raise ShapeError(f"the mask is not true in {count} places")
    return np.flatnonzero(mask)


@primitive("true_positions", Kind.OPAQUE, _true_positions_reference)
def true_positions(lowering: Lowering, mask: Lazy, *, count: Size) -> Lazy:
    """The indices at which a vector is true. There must be `count` of them."""
    if mask.ndim != 1 or mask.dtype is not BOOL:
        raise ShapeError(f"the mask is {mask.type_text}, not a vector of bools")
    builder, total = lowering.builder, shapes.extent(count)
    fault = Fault(Status.SHAPE, f"the mask is not true in {describe(total)} places", builder.location)
    result, found = builder.allocate("positions", INDEX, [total]), builder.allocate("found", INDEX)[()]
    builder.store(found, build.ZERO)
    with builder.loop("i", 0, mask.extents[0]) as i, builder.when(mask.at([i])):
        builder.store(result[build.guard(build.lt(found, total), found, fault)], i)
        builder.store(found, found + 1)
    builder.check(build.eq(found, total), fault)
    return lowering.view(result)
