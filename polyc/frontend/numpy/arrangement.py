"""Functions that move elements without arithmetic."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.numpy.editing import repeat_each
from polyc.frontend.numpy.namespace import Namespace
from polyc.frontend.numpy.table import Group, macro, unsupported
from polyc.graph import shapes
from polyc.graph.shapes import Extents, replaced
from polyc.graph.values import Value
from polyc.ir import BOOL, Const, Expr, build

_ALL = slice(None)


def _along(xp: Namespace, a: Any, axis: Any) -> tuple[Any, int]:
    """The array and its axis, where None means the only axis of the flattened array."""
    a = xp.array(a)
    if axis is None:
        return xp.compute(a, lambda x: x.reshape(shapes.volume(x.extents))), 0
    return a, xp.axis(axis, xp.ndim(a))


def _not_negative(xp: Namespace, size: Expr) -> Expr:
    return size if xp.holds(size) else build.maximum(size, 0)


# Views


@macro(Group.VIEWS, "swapaxes")
def swapaxes(xp: Namespace, a: Any, axis1: Any, axis2: Any) -> Any:
    a = xp.array(a)
    order = list(range(xp.ndim(a)))
    first, second = xp.axis(axis1, len(order)), xp.axis(axis2, len(order))
    order[first], order[second] = second, first
    return xp.call(np.transpose, a, order)


@macro(Group.VIEWS, "matrix_transpose", "linalg.matrix_transpose")
def matrix_transpose(xp: Namespace, x: Any, /) -> Any:
    return swapaxes(xp, x, -2, -1)


@macro(Group.VIEWS, "moveaxis")
def moveaxis(xp: Namespace, a: Any, source: Any, destination: Any) -> Any:
    a = xp.array(a)
    sources, places = xp.axes(source, xp.ndim(a)), xp.axes(destination, xp.ndim(a))
    xp.require(Const(len(sources) == len(places), BOOL), "there must be one destination for each source")
    order = [axis for axis in range(xp.ndim(a)) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        order.insert(place, axis)
    return xp.call(np.transpose, a, order)


@macro(Group.VIEWS, "expand_dims")
def expand_dims(xp: Namespace, a: Any, axis: Any) -> Any:
    a = xp.array(a)
    rank = xp.ndim(a) + len(xp.one_or_several(axis))
    new = xp.axes(axis, rank)
    return xp.index(a, tuple(None if n in new else _ALL for n in range(rank)))


@macro(Group.VIEWS, "squeeze")
def squeeze(xp: Namespace, a: Any, axis: Any = None) -> Any:
    a = xp.array(a)
    shape = xp.shape(a)
    chosen = xp.axes(axis, len(shape))
    if axis is None:
        chosen = tuple(n for n in chosen if xp.is_one(shape[n]))
    for n in chosen:
        xp.require(build.eq(shape[n], 1), "cannot squeeze out an axis whose extent is not 1")
    return xp.index(a, (*(0 if n in chosen else _ALL for n in range(len(shape))), ...))


def _at_least(rank: int, xp: Namespace, a: Any, /) -> Any:
    a = xp.array(a)
    return xp.index(a, (None,) * (rank - xp.ndim(a))) if xp.ndim(a) < rank else a


macro(Group.VIEWS, "atleast_1d")(partial(_at_least, 1))
macro(Group.VIEWS, "atleast_2d")(partial(_at_least, 2))


@macro(Group.VIEWS, "flip")
def flip(xp: Namespace, m: Any, axis: Any = None) -> Any:
    m = xp.array(m)
    chosen = xp.axes(axis, xp.ndim(m))
    return xp.index(m, tuple(slice(None, None, -1 if n in chosen else 1) for n in range(xp.ndim(m))))


macro(Group.VIEWS, "flipud")(lambda xp, m: flip(xp, m, 0))
macro(Group.VIEWS, "fliplr")(lambda xp, m: flip(xp, m, 1))


@macro(Group.VIEWS, "rot90")
def rot90(xp: Namespace, m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m, turns = xp.array(m), xp.static(k, "the number of turns") % 4
    plane = xp.axes(axes, xp.ndim(m))
    xp.require(Const(len(plane) == 2, BOOL), "a rotation needs two axes")
    flipped = flip(xp, m, ((), plane[1:], plane, plane[:1])[turns])
    return swapaxes(xp, flipped, *plane) if turns % 2 else flipped


@macro(Group.VIEWS, "split")
def split(xp: Namespace, ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Any]:
    ary = xp.array(ary)
    n = xp.axis(axis, xp.ndim(ary))
    if xp.is_sequence(indices_or_sections):
        cuts = xp.items(indices_or_sections)
    else:
        count, length = xp.static(indices_or_sections, "the number of parts"), xp.shape(ary)[n]
        xp.require(Const(count > 0, BOOL), "the number of parts must be positive")
        size = shapes.quotient([length], shapes.extents([count]))
        if size is None:
            xp.require(build.eq(length % count, 0), f"axis {n} does not split into {count} equal parts")
            size = length // count
        cuts = tuple(size * part for part in range(1, count))
    return [xp.index(ary, (*[_ALL] * n, slice(start, stop, 1))) for start, stop in zip((None, *cuts), (*cuts, None))]


@macro(Group.VIEWS, "diagonal")
def diagonal(xp: Namespace, a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    a = xp.array(a)
    shape, k = xp.shape(a), xp.size(offset, "a diagonal")
    first, second = xp.axes((axis1, axis2), len(shape))
    others = [axis for axis in range(len(shape)) if axis not in (first, second)]
    row, column = _not_negative(xp, -k), _not_negative(xp, k)
    length = _not_negative(xp, build.minimum(shape[first] - row, shape[second] - column))

    def source(at: Extents) -> list[Expr]:
        indices = dict(zip(others, at)) | {first: at[-1] + row, second: at[-1] + column}
        return [indices[axis] for axis in range(len(shape))]

    return xp.view(a, [*(shape[axis] for axis in others), length], source)


@macro(Group.VIEWS, "lib.stride_tricks.sliding_window_view")
def sliding_window_view(xp: Namespace, x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, window = xp.array(x), xp.sizes(window_shape)
    chosen, shape = xp.axes(axis, xp.ndim(x)), list(xp.shape(x))
    xp.require(Const(len(chosen) == len(window), BOOL), "there must be one window extent for each axis")
    for n, extent in zip(chosen, window):
        xp.require(build.le(extent, shape[n]), "a window cannot be larger than the array")
        shape[n] = shape[n] - extent + 1

    def source(at: Extents) -> list[Expr]:
        inner = dict(zip(chosen, at[len(shape) :]))
        return [at[n] + inner[n] if n in inner else at[n] for n in range(len(shape))]

    return xp.view(x, (*shape, *window), source)


# Copies


@macro(Group.COPIES, "stack")
def stack(xp: Namespace, arrays: Any, axis: Any = 0) -> Any:
    return xp.call(np.concatenate, [expand_dims(xp, x, axis) for x in xp.items(arrays)], axis)


@macro(Group.COPIES, "vstack")
def vstack(xp: Namespace, tup: Any) -> Any:
    return xp.call(np.concatenate, [_at_least(2, xp, x) for x in xp.items(tup)])


@macro(Group.COPIES, "hstack")
def hstack(xp: Namespace, tup: Any) -> Any:
    pieces = [_at_least(1, xp, x) for x in xp.items(tup)]
    return xp.call(np.concatenate, pieces, 1 if pieces and xp.ndim(pieces[0]) > 1 else 0)


@macro(Group.COPIES, "column_stack")
def column_stack(xp: Namespace, tup: Any) -> Any:
    pieces = (xp.array(x) for x in xp.items(tup))
    columns = [x if xp.ndim(x) > 1 else xp.call(np.transpose, _at_least(2, xp, x)) for x in pieces]
    return xp.call(np.concatenate, columns, 1)


@macro(Group.COPIES, "repeat")
def repeat(xp: Namespace, a: Any, repeats: Any, axis: Any = None) -> Any:
    if xp.is_sequence(repeats):
        return xp.sized_by_data(repeat_each, a, repeats, axis)
    (a, n), (count,) = _along(xp, a, axis), xp.sizes(repeats)

    def repeated(x: Value) -> Any:
        size = x.extents[n]
        spread = x.reshape(replaced(x.extents, n, size, 1)).broadcast_to(replaced(x.extents, n, size, count))
        return spread.reshape(replaced(x.extents, n, size * count))

    return xp.compute(a, repeated)


@macro(Group.COPIES, "tile")
def tile(xp: Namespace, A: Any, reps: Any) -> Any:
    counts = xp.sizes(reps)

    def tiled(x: Value) -> Any:
        rank = max(x.ndim, len(counts))
        pairs = list(zip(*((build.ONE,) * (rank - len(sizes)) + sizes for sizes in (counts, x.extents))))
        spread = x.reshape([n for _, size in pairs for n in (1, size)])
        return spread.broadcast_to([n for pair in pairs for n in pair]).reshape([size * n for n, size in pairs])

    return xp.compute(xp.array(A), tiled)


@macro(Group.COPIES, "roll")
def roll(xp: Namespace, a: Any, shift: Any, axis: Any = None) -> Any:
    a = xp.array(a)
    shape = xp.shape(a)
    if axis is None:
        return xp.call(np.reshape, roll(xp, _along(xp, a, None)[0], shift, 0), shape)
    shifts, axes = xp.one_or_several(shift), xp.one_or_several(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        unsupported("np.roll needs one shift for each axis")
    totals: dict[int, Expr] = {}
    for position in range(max(len(shifts), len(axes))):
        n = xp.axis(axes[position % len(axes)], len(shape))
        totals[n] = totals.get(n, build.ZERO) + xp.offset(shifts[position % len(shifts)], "a shift")

    def rolled(index: Expr, total: Expr, size: Expr) -> Expr:
        is_short = xp.holds(size - total) and xp.holds(size + total)
        if is_short and xp.holds(total):
            steps = total
        elif is_short and xp.holds(-total):
            steps = total + size
        else:
            steps = total % size
        return build.select(build.lt(index, steps), index - steps + size, index - steps)

    return xp.gather(
        a, shape, lambda at: [rolled(i, totals[n], shape[n]) if n in totals else i for n, i in enumerate(at)]
    )


@macro(Group.COPIES, "take_along_axis")
def take_along_axis(xp: Namespace, arr: Any, indices: Any, axis: Any = -1) -> Any:
    (arr, n), indices = _along(xp, arr, axis), xp.array(indices)
    shape = xp.shape(arr)
    if xp.dtype(indices).kind not in "iu":
        unsupported(f"indices must be integers, not {xp.dtype(indices)}")
    xp.require(Const(xp.ndim(indices) == len(shape), BOOL), "the indices must have as many dimensions as the array")

    def positions(axis: int) -> Any:
        return xp.define(replaced([build.ONE] * len(shape), axis, shape[axis]), lambda at: at[axis])

    return xp.index(arr, tuple(indices if axis == n else positions(axis) for axis in range(len(shape))))


# Sorting


def is_stable(kind: Any, stable: Any) -> bool:
    """What the options of `np.sort` and `np.argsort` ask for."""
    if kind not in (None, "quicksort", "heapsort", "stable", "mergesort"):
        unsupported("the kind of a sort must be 'quicksort', 'heapsort', 'stable' or 'mergesort'")
    if kind is not None and stable is not None:
        unsupported("a sort takes either kind or stable")
    return bool(stable) or kind in ("stable", "mergesort")


# Banded matrices and grids


def _band(xp: Namespace, relation: str, rows: Any, columns: Any, k: Any, dtype: Any) -> Any:
    """1 where `column - row` is in this relation to k, and 0 elsewhere."""
    shape = xp.sizes((rows, rows if columns is None else columns))
    band = xp.define(shape, lambda at: build.op(relation, at[1] - at[0], xp.offset(k, "a diagonal")))
    return xp.call(np.array, band, float if dtype is None else dtype)


@macro(Group.CREATION, "eye")
def eye(xp: Namespace, N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return _band(xp, "eq", N, M, k, dtype)


@macro(Group.CREATION, "identity")
def identity(xp: Namespace, n: Any, dtype: Any = None) -> Any:
    return eye(xp, n, dtype=dtype)


@macro(Group.CREATION, "tri")
def tri(xp: Namespace, N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return _band(xp, "le", N, M, k, dtype)


def _lower_triangle(xp: Namespace, m: Any, k: Expr) -> Any:
    xp.require(Const(xp.ndim(m) > 0, BOOL), "a scalar has no triangle")
    return tri(xp, xp.shape(m)[-2:][0], xp.shape(m)[-1], k, bool)


@macro(Group.COPIES, "tril")
def tril(xp: Namespace, m: Any, k: Any = 0) -> Any:
    m = xp.array(m)
    return xp.call(np.where, _lower_triangle(xp, m, xp.offset(k, "a diagonal")), m, xp.dtype(m).type(0))


@macro(Group.COPIES, "triu")
def triu(xp: Namespace, m: Any, k: Any = 0) -> Any:
    m = xp.array(m)
    return xp.call(np.where, _lower_triangle(xp, m, xp.offset(k, "a diagonal") - 1), xp.dtype(m).type(0), m)


@macro(Group.CREATION, "meshgrid")
def meshgrid(xp: Namespace, *xi: Any, indexing: Any = "xy", sparse: Any = False) -> tuple[Any, ...]:
    vectors = [xp.call(np.ravel, xp.array(x)) for x in xi]
    order = list(range(len(xi)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    elif indexing != "ij":
        unsupported("indexing must be 'xy' or 'ij'")
    full, is_sparse = [xp.shape(vectors[source])[0] for source in order], xp.static(sparse, "this option")

    def spread(vector: Any, axis: int) -> Any:
        shape = [size if n == axis or not is_sparse else build.ONE for n, size in enumerate(full)]
        return xp.gather(vector, shape, lambda at: [at[axis]])

    return tuple(map(spread, vectors, order))
