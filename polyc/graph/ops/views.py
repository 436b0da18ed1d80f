"""Operators that move or make elements without arithmetic. Each is a map of indices, and costs nothing once fused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.lazy import Indices, Lazy, Lowering, literal, same_type
from polyc.graph.ops.table import Kind, primitive
from polyc.graph.shapes import Extents, Size, describe, replaced
from polyc.ir import INDEX, DType, Expr, build


@primitive("scalar", Kind.VIEW, lambda value: value)
def scalar(lowering: Lowering, *, value: Size) -> Lazy:
    """An expression of the symbolic sizes, as a tensor with no dimensions."""
    element = shapes.extent(value)
    return lowering.lazy(element.dtype, (), lambda _: element)


@primitive("full", Kind.VIEW, lambda shape, value, dtype: np.full(shape, value, dtype.numpy))
def full(lowering: Lowering, *, shape: Sequence[Size], value: float, dtype: DType) -> Lazy:
    return lowering.lazy(dtype, _checked(lowering, shape), lambda _: literal(value, dtype))


@primitive("iota", Kind.VIEW, lambda shape, axis: np.indices(shape)[axis])
def iota(lowering: Lowering, *, shape: Sequence[Size], axis: int) -> Lazy:
    """Each element is its own index along `axis`."""
    axis = shapes.axis_in(axis, len(shape))
    return lowering.lazy(INDEX, _checked(lowering, shape), lambda at: at[axis])


@primitive("broadcast", Kind.VIEW, np.broadcast_to)
def broadcast(lowering: Lowering, x: Lazy, *, shape: Sequence[Size]) -> Lazy:
    target = _checked(lowering, shape)
    message = f"shape {describe(x.extents)} does not broadcast to {describe(target)}"
    if x.ndim > len(target):
        raise ShapeError(message)
    for size, wanted in zip(reversed(x.extents), reversed(target)):
        if size != build.ONE:
            lowering.same(size, wanted, message)
    return lowering.lazy(x.dtype, target, x.broadcast_at)


@primitive("transpose", Kind.VIEW, lambda x, perm: x.transpose(perm))
def transpose(lowering: Lowering, x: Lazy, *, perm: Sequence[int]) -> Lazy:
    """Axis `n` of the result is axis `perm[n]` of the operand."""
    if sorted(perm) != list(range(x.ndim)):
        raise ShapeError(f"{tuple(perm)} is no permutation of the axes of shape {describe(x.extents)}")
    back, labels = inverse(perm), permuted(x.labels, perm) if x.labels else ()
    return lowering.lazy(x.dtype, permuted(x.extents, perm), lambda at: x.at(permuted(at, back)), labels)


@primitive("reshape", Kind.VIEW, lambda x, shape: x.reshape(shape))
def reshape(lowering: Lowering, x: Lazy, *, shape: Sequence[Size]) -> Lazy:
    target = _checked(lowering, shape)
    message = f"cannot reshape {describe(x.extents)} to {describe(target)}"
    lowering.same(shapes.volume(x.extents), shapes.volume(target), message)
    return lowering.lazy(x.dtype, target, lambda at: x.at(reindex(at, target, x.extents)))


def _slice_reference(x: Any, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    strided = x[(*(slice(start, None, step) for start, step in zip(starts, steps)), ...)]
    return strided[(*map(slice, shape), ...)]


@primitive("slice", Kind.VIEW, _slice_reference)
def slice_(lowering: Lowering, x: Lazy, *, starts: Sequence[Size], steps: Sequence[int], shape: Sequence[Size]) -> Lazy:
    """`result[i] = x[start + step * i]` along every axis. `x[...]` on a value takes Python's slices."""
    firsts, counts = shapes.extents(starts), _checked(lowering, shape)
    message = f"a slice of shape {describe(counts)} from {describe(firsts)} leaves shape {describe(x.extents)}"
    if not len(firsts) == len(steps) == len(counts) == x.ndim:
        raise ShapeError(message)
    for first, step, count, size in zip(firsts, steps, counts, x.extents):
        low, high = (first, first + (count - 1) * step)[:: 1 if step > 0 else -1]
        lowering.require(build.eq(count, 0) | build.le(0, low) & build.lt(high, size), message)
    return lowering.lazy(x.dtype, counts, lambda at: x.at([a + i * s for a, i, s in zip(firsts, at, steps)]), x.labels)


@primitive("concat", Kind.VIEW, lambda *parts, axis: np.concatenate(parts, axis))
def concat(lowering: Lowering, *parts: Lazy, axis: int) -> Lazy:
    axis, shape = shapes.axis_in(axis, parts[0].ndim), parts[0].extents
    for part in parts[1:]:
        message = f"shapes {describe(parts[0].extents)} and {describe(part.extents)} differ off axis {axis}"
        if part.ndim != len(shape):
            raise ShapeError(message)
        shape = tuple(
            a if n == axis else lowering.same(a, b, message) for n, (a, b) in enumerate(zip(shape, part.extents))
        )
    offsets = list(accumulate((part.extents[axis] for part in parts), initial=build.index(0)))

    def element(at: Indices, first: int = 0, stop: int = len(parts)) -> Expr:
        if stop == first + 1:
            return parts[first].at(replaced(at, axis, at[axis] - offsets[first]))
        middle = (first + stop) // 2
        return build.select(build.lt(at[axis], offsets[middle]), element(at, first, middle), element(at, middle, stop))

    return lowering.lazy(same_type(*parts), replaced(shape, axis, offsets[-1]), element)


def _pad_reference(x: np.ndarray, pads: Sequence[tuple[int, int]], mode: Any = "constant", value: float = 0) -> Any:
    return np.pad(x, pads, mode, **({"constant_values": value} if mode == "constant" else {})) if x.ndim else x


@primitive("pad", Kind.VIEW, _pad_reference)
def pad(
    lowering: Lowering, x: Lazy, *, pads: Sequence[tuple[Size, Size]], mode: str = "constant", value: float = 0
) -> Lazy:
    """`pads` has (before, after) for every axis. `mode` is NumPy's: constant, edge, reflect or wrap."""
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise UnsupportedError(f"there is no padding mode {mode!r}")
    if len(pads) != x.ndim:
        raise ShapeError(f"{len(pads)} pairs of pads do not fit shape {describe(x.extents)}")
    margins = [_checked(lowering, pair) for pair in pads]
    padded = [axis for axis, pair in enumerate(margins) if pair != (build.ZERO, build.ZERO)]
    if mode != "constant":
        for axis in padded:
            lowering.require(build.lt(0, x.extents[axis]), f"an empty axis cannot be padded in mode {mode}")

    def element(at: Indices) -> Expr:
        source = [index - before for index, (before, _) in zip(at, margins)]
        if mode == "constant":
            inside = build.all_of(build.le(0, source[n]) & build.lt(source[n], x.extents[n]) for n in padded)
            return build.select(inside, x.at(source), literal(value, x.dtype))
        return x.at([_folded_in(i, x.extents[n], mode) if n in padded else i for n, i in enumerate(source)])

    shape = [before + size + after for size, (before, after) in zip(x.extents, margins)]
    return lowering.lazy(x.dtype, shape, element, x.labels)


@primitive("gather", Kind.VIEW, lambda x, indices, axis: np.take(x, indices.astype(np.int64), axis))
def gather(lowering: Lowering, x: Lazy, indices: Lazy, *, axis: int) -> Lazy:
    """`np.take`. A negative index counts from the end, and one out of range is an IndexError."""
    if not indices.dtype.is_integer:
        raise UnsupportedError(f"indices must be integers, not {indices.dtype}")
    axis, location = shapes.axis_in(axis, x.ndim), lowering.builder.location
    stop = axis + indices.ndim

    def element(at: Indices) -> Expr:
        position = build.cast(indices.at(at[axis:stop]), INDEX)
        return x.at((*at[:axis], build.python_subscript(position, x.extents[axis], "gather", location), *at[stop:]))

    return lowering.lazy(x.dtype, replaced(x.extents, axis, *indices.extents), element)


def permuted(items: Sequence[Any], perm: Sequence[int]) -> tuple[Any, ...]:
    return tuple(items[axis] for axis in perm)


def inverse(perm: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def reindex(indices: Sequence[Expr], shape: Extents, target: Extents) -> Indices:
    """The indices in `target` of the element that has these indices in `shape`, both in C order."""
    result = [build.index(0)] * len(target)
    for axes, target_axes in matching_runs(shape, target):
        flat = build.index(0)
        for axis in axes:
            flat = flat * shape[axis] + indices[axis]
        for position, axis in enumerate(target_axes):
            index = flat // shapes.volume(target[later] for later in target_axes[position + 1 :])
            result[axis] = index % target[axis] if position else index
    return tuple(result)


def matching_runs(first: Extents, second: Extents) -> Iterator[tuple[list[int], list[int]]]:
    """The shortest runs of axes of two shapes that hold the same elements. Axes of extent 1 are left out."""
    left, right = ([axis for axis, size in enumerate(shape) if size != build.ONE] for shape in (first, second))
    if build.ZERO in first:
        yield left, right
        return
    while left or right:
        cuts = ((m, n) for m in range(1, len(left)) for n in range(1, len(right)))
        m, n = next(
            (
                c
                for c in cuts
                if shapes.volume(permuted(first, left[: c[0]])) == shapes.volume(permuted(second, right[: c[1]]))
            ),
            (len(left), len(right)),
        )
        yield left[:m], right[:n]
        left, right = left[m:], right[n:]


def _folded_in(index: Expr, size: Expr, mode: str) -> Expr:
    if mode == "edge":
        return build.minimum(build.maximum(index, 0), size - 1)
    if mode == "wrap":
        return index % size
    period = build.maximum(2 * size - 2, 1)
    return build.minimum(index % period, period - index % period)


def _checked(lowering: Lowering, shape: Sequence[Size]) -> Extents:
    result = shapes.extents(shape)
    for size in result:
        if not shapes.never_negative(size):
            lowering.require(build.le(0, size), f"{describe(result)} has a negative extent")
    return result
