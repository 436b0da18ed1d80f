"""Operators that depend on the order of elements: running totals, arg-reductions and sorting."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph import shapes
from polyc.graph.ops.indexing import along
from polyc.graph.ops.lazy import Lazy, Lowering, computing_type, widened
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.shapes import Size, replaced
from polyc.graph.values import Value, apply
from polyc.ir import BOOL, INDEX, DType, Expr, While, build
from polyc.ir.builder import Builder

_RUNNING = {"cumsum": ("add", np.add), "cumprod": ("mul", np.multiply)}


def _running(
    op: str,
    lowering: Lowering,
    x: Lazy,
    *,
    axis: int,
    exclusive: bool = False,
    reverse: bool = False,
    rounding: DType | None = None,
) -> Lazy:
    """Each result folds the elements up to its own, or with `exclusive` those before it.

    `rounding` is a type that the total is rounded to at every step, as NumPy's is for 16-bit floats.
    """
    if x.dtype is BOOL:
        raise UnsupportedError(f"{op} does not take elements of type bool")
    axis, builder, combiner = shapes.axis_in(axis, x.ndim), lowering.builder, _RUNNING[op][0]
    result, length = builder.allocate(op, x.dtype, x.extents), x.extents[axis]
    with lowering.loops(replaced(x.extents, axis), replaced([f"ax{n}" for n in range(x.ndim)], axis)) as others:
        total = builder.allocate("acc", computing_type(x.dtype))[()]
        builder.store(total, build.const(_RUNNING[op][1].identity, total.dtype))
        with builder.loop(f"ax{axis}", 0, length) as step:
            at = (*others[:axis], length - 1 - step if reverse else step, *others[axis:])
            new = build.cast(build.op(combiner, total, widened(x.at(at))), rounding or total.dtype)
            stores = [(total, widened(new)), (result[at], build.cast(total, x.dtype))]
            for target, value in stores[:: -1 if exclusive else 1]:
                builder.store(target, value)
    return lowering.view(result)


def _running_reference(
    op: str, x: np.ndarray, axis: int, exclusive: bool = False, reverse: bool = False, rounding: DType | None = None
) -> Any:
    ufunc, step = _RUNNING[op][1], -1 if reverse else 1
    dtype = (rounding or computing_type(DType.of(x.dtype))).numpy
    terms = np.moveaxis(x, axis, 0)[::step].astype(dtype)
    totals = ufunc.accumulate(np.concatenate([np.full((1, *terms.shape[1:]), ufunc.identity, dtype), terms]), 0, dtype)
    return np.moveaxis((totals[:-1] if exclusive else totals[1:])[::step], 0, axis)


def _arg_reduce(reduction: str, x: Value, *, axis: int, keepdims: bool = False, last: bool = False) -> Any:
    """The first, or `last`, position of the extreme. As in NumPy, a NaN is the extreme."""
    axis = shapes.axis_in(axis, x.ndim)
    if x.extents[axis] == build.ZERO:
        raise ShapeError("an empty axis has no extreme")
    hit = apply("eq", x, apply(reduction, x, axes=(axis,), keepdims=True))
    hit = hit | apply("ne", x, x) if x.dtype.is_float else hit
    position = x.context.apply("iota", shape=x.extents, axis=axis)
    candidates = apply("where", hit, position, -1 if last else INDEX.limits[1])
    return (candidates.max if last else candidates.min)(axis, keepdims)


for _op in _RUNNING:
    primitive(_op, Kind.OPAQUE, partial(_running_reference, _op))(partial(_running, _op))
composite("argmax")(partial(_arg_reduce, "reduce_max"))
composite("argmin")(partial(_arg_reduce, "reduce_min"))


@contextmanager
def while_loop(builder: Builder, condition: Expr) -> Iterator[None]:
    location = builder.location
    with builder.scope(lambda body: While(condition, body, location)):
        yield


def _precedes(a: Expr, b: Expr, descending: bool) -> Expr:
    """A strict order in which NaN is the greatest value."""
    a, b = (widened(b), widened(a)) if descending else (widened(a), widened(b))
    return build.lt(a, b) | build.eq(a, a) & build.ne(b, b) if a.dtype.is_float else build.lt(a, b)


def _argsort_reference(x: np.ndarray, axis: int, descending: bool = False) -> np.ndarray:
    keys = x.astype(computing_type(DType.of(x.dtype)).numpy)
    if not descending:
        return np.argsort(keys, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, kind="stable"), axis)


@primitive("argsort", Kind.OPAQUE, _argsort_reference)
def argsort(lowering: Lowering, x: Lazy, *, axis: int, descending: bool = False) -> Lazy:
    """The positions that sort an axis, by a bottom-up merge sort. Equal elements keep their order."""
    axis, builder, keys = shapes.axis_in(axis, x.ndim), lowering.builder, lowering.materialize(x, "keys")
    result, length = builder.allocate("order", INDEX, x.extents), x.extents[axis]
    with lowering.loops(replaced(x.extents, axis)) as others:

        def at(position: Expr) -> tuple[Expr, ...]:
            return (*others[:axis], position, *others[axis:])

        runs = builder.allocate("runs", INDEX, [length])
        width, left, right = (builder.allocate(name, INDEX)[()] for name in ("width", "left", "right"))
        with builder.loop("i", 0, length) as i:
            builder.store(result[at(i)], i)
        builder.store(width, build.ONE)
        with while_loop(builder, build.lt(width, length)):
            span = builder.let("span", width)
            with builder.loop("i", 0, length) as i:
                builder.store(runs[i], result[at(i)])
            with builder.loop("pair", 0, builder.let("pairs", (length + 2 * span - 1) // (2 * span))) as pair:
                start = builder.let("start", 2 * span * pair)
                middle = builder.let("middle", build.minimum(start + span, length))
                stop = builder.let("stop", build.minimum(start + 2 * span, length))
                builder.store(left, start)
                builder.store(right, middle)
                with builder.loop("i", start, stop) as i:
                    earlier = _precedes(keys.at(at(runs[right])), keys.at(at(runs[left])), descending)
                    choice = build.select(build.lt(left, middle), earlier, build.TRUE)
                    from_right = builder.let("from_right", build.select(build.lt(right, stop), choice, build.FALSE))
                    builder.store(result[at(i)], runs[build.where(from_right, right, left)])
                    builder.store(right, build.where(from_right, right + 1, right))
                    builder.store(left, build.where(from_right, left, left + 1))
            builder.store(width, 2 * span)
    return lowering.view(result)


def _top_positions_reference(x: np.ndarray, axis: int, k: int) -> np.ndarray:
    return _argsort_reference(x, axis, descending=True).take(np.arange(k), axis)


@primitive("top_positions", Kind.OPAQUE, _top_positions_reference)
def top_positions(lowering: Lowering, x: Lazy, *, axis: int, k: int) -> Lazy:
    """The first k of a descending `argsort`, by insertion. For a small k, most elements take one comparison."""
    axis, builder = shapes.axis_in(axis, x.ndim), lowering.builder
    lowering.require(build.le(k, x.extents[axis]), f"an axis of {x.type_text} has fewer than {k} elements")
    result = builder.allocate("top", INDEX, replaced(x.extents, axis, build.index(k)))
    with lowering.loops(replaced(x.extents, axis)) as others:
        # Each element enters at the spare place after the k best, or while there are fewer, after those.
        best, positions = builder.allocate("best", x.dtype, [k + 1]), builder.allocate("positions", INDEX, [k + 1])
        place = builder.allocate("place", INDEX)[()]
        with builder.loop("i", 0, x.extents[axis]) as i:
            value = builder.let("value", x.at((*others[:axis], i, *others[axis:])))
            builder.store(place, build.minimum(i, k))
            rises = build.select(build.lt(0, place), _precedes(value, best[place - 1], True), build.FALSE)
            with while_loop(builder, rises):
                builder.store(best[place], best[place - 1])
                builder.store(positions[place], positions[place - 1])
                builder.store(place, place - 1)
            builder.store(best[place], value)
            builder.store(positions[place], i)
        with builder.loop("j", 0, k) as j:
            builder.store(result[(*others[:axis], j, *others[axis:])], positions[j])
    return lowering.view(result)


@composite("top_k")
def top_k(x: Value, *, k: Size, axis: int = -1, largest: bool = True) -> Any:
    """The k extreme elements in order, and their positions. Of equal elements the earlier comes first."""
    axis = shapes.axis_in(axis, x.ndim)
    positions = along(apply("argsort", x, axis=axis, descending=largest), axis, 0, k)
    return apply("gather_elements", x, positions, axis=axis), positions


def _suppress_reference(low: np.ndarray, high: np.ndarray, eligible: np.ndarray, overlap: Any, limit: Any) -> Any:
    kept, areas = np.zeros_like(eligible), (high - low).prod(-1)
    for *leading, n in np.argwhere(eligible):
        row = tuple(leading)
        shared = np.maximum(np.minimum(high[row], high[row][n]) - np.maximum(low[row], low[row][n]), 0).prod(-1)
        covered = kept[row] & (shared / (areas[row] + areas[row][n] - shared) > overlap)
        kept[row][n] = kept[row].sum() < limit and not covered.any()
    return kept


@primitive("suppress_boxes", Kind.OPAQUE, _suppress_reference)
def suppress_boxes(lowering: Lowering, low: Lazy, high: Lazy, eligible: Lazy, overlap: Lazy, limit: Lazy) -> Lazy:
    """Keep, in order along the last axis, up to `limit` eligible boxes that no box kept before overlaps too much.

    `low` and `high` are corners [..., box, 2]. `overlap` bounds the intersection over the union.
    """
    builder, length = lowering.builder, eligible.extents[-1]
    low, high = (lowering.apply("broadcast", corner, shape=(*eligible.extents, 2)) for corner in (low, high))
    kept = lowering.copy(eligible, "kept")
    with lowering.loops(eligible.extents[:-1]) as row:

        def area(*boxes: Expr) -> Expr:
            """The area that these boxes share."""
            height, width = (
                build.minimum(*(high.at((*row, box, side)) for box in boxes))
                - build.maximum(*(low.at((*row, box, side)) for box in boxes))
                for side in (build.ZERO, build.ONE)
            )
            return build.maximum(height, 0) * build.maximum(width, 0)

        count = builder.allocate("count", INDEX)[()]
        builder.store(count, build.ZERO)
        with builder.loop("i", 0, length) as i:
            builder.store(kept[(*row, i)], kept[(*row, i)] & build.lt(count, limit.at(())))
            with builder.when(kept[(*row, i)]):
                builder.store(count, count + 1)
                with builder.loop("j", i + 1, length) as j:
                    covered = build.lt(overlap.at(()), area(i, j) / (area(i) + area(j) - area(i, j)))
                    builder.store(kept[(*row, j)], kept[(*row, j)] & ~covered)
    return lowering.view(kept)
