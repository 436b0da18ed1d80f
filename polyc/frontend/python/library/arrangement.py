"""Functions that move elements without arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.python.arrays.indexing import assign, get_item
from polyc.frontend.python.arrays.layouts import copied, element_unit, is_c_ordered, is_contiguous, reshaped
from polyc.frontend.python.arrays.masks import nonzero
from polyc.frontend.python.control.sequences import items_of
from polyc.frontend.python.library.registry import (
    array,
    axes_argument,
    axis_argument,
    handles,
    operand,
    shape_argument,
    tensor,
    wrapped_by,
)
from polyc.frontend.python.scalars.conversions import as_real, as_type, promotion_key
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    axis_vars,
    dtype_of,
    each_part,
    from_parts,
    integer,
    is_array,
    is_scalar,
    is_weak,
    literal,
    parts,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.graph.probes import pad_value
from polyc.graph.shapes import replaced
from polyc.ir import Const, Expr, Status, build

_ZERO, _ONE = literal(0), literal(1)

# Views


def viewed(ws: Workspace, value: Any, op: str, **attributes: Any) -> Any:
    """A view operator of the table, as a NumPy view."""

    def view(part: Array) -> Array:
        result = ws.apply(op, ws.lazy_of(part), **attributes)
        return replace(part, shape=result.extents, element=result.at(axis_vars(result.ndim)), is_dense=False)

    return each_part(array(ws, value), view)


@handles(np.transpose, np.permute_dims)
def transpose(ws: Workspace, a: Any, axes: Any = None) -> Any:
    a = tensor(ws, a)
    order = axes_argument(ws, axes, len(a.shape))
    return a if is_scalar(a) else viewed(ws, a, "transpose", perm=order[::-1] if axes is None else order)


def transpose_method(ws: Workspace, a: Any, *axes: Any) -> Any:
    return transpose(ws, a, axes[0] if len(axes) == 1 else axes or None)


@handles(np.swapaxes)
def swapaxes(ws: Workspace, a: Any, axis1: Any, axis2: Any) -> Any:
    a = array(ws, a)
    first, second = (axis_argument(ws, axis, len(a.shape)) for axis in (axis1, axis2))
    return viewed(ws, a, "transpose", perm=[{first: second, second: first}.get(n, n) for n in range(len(a.shape))])


@handles(np.moveaxis)
def _moveaxis(ws: Workspace, a: Any, source: Any, destination: Any) -> Any:
    a = array(ws, a)
    sources, places = (axes_argument(ws, axes, len(a.shape)) for axes in (source, destination))
    order = [axis for axis in range(len(a.shape)) if axis not in sources]
    for place, axis in sorted(zip(places, sources)):
        order.insert(place, axis)
    return viewed(ws, a, "transpose", perm=order)


@handles(np.reshape)
def reshape(ws: Workspace, a: Any, /, shape: Any, order: Any = "C") -> Any:
    a = array(ws, a)
    if order != "C":
        refuse("reshaping is supported only in C order")
    target = [ws.size(extent, "an extent") for extent in (shape if isinstance(shape, tuple) else (shape,))]
    unknown = [axis for axis, extent in enumerate(target) if ws.holds(-extent - 1)]
    if len(unknown) == 1:
        others = replaced(target, unknown[0])
        ws.require(build.lt(0, shapes.volume(others)), "cannot infer an extent beside one of 0")
        target[unknown[0]] = shapes.quotient(a.shape, others) or shapes.volume(a.shape) // shapes.volume(others)
    for extent in target:
        ws.require(build.le(0, extent), "cannot reshape to a negative extent")
    return each_part(a, lambda part: reshaped(ws, part, target))


def reshape_method(ws: Workspace, a: Any, first: Any, *others: Any, order: Any = "C") -> Any:
    return reshape(ws, a, (first, *others) if others else first, order)


def flatten(ws: Workspace, a: Any) -> Any:
    a = array(ws, a)
    return each_part(viewed(ws, a, "reshape", shape=(shapes.volume(a.shape),)), partial(copied, ws, is_doubtful=False))


@handles(np.ravel)
def ravel(ws: Workspace, a: Any) -> Any:
    a = array(ws, a)
    first, flat = parts(a)[0], viewed(ws, a, "reshape", shape=(shapes.volume(a.shape),))
    verdict = is_contiguous(ws, first, element_unit(ws, first, isinstance(a, Complex)))
    return each_part(flat, lambda part: replace(part, is_dense=True) if verdict else copied(ws, part, verdict is None))


@handles(np.expand_dims)
def expand_dims(ws: Workspace, a: Any, axis: Any) -> Any:
    a = array(ws, a)
    rank = len(a.shape) + (len(axis) if isinstance(axis, tuple) else 1)
    new = axes_argument(ws, axis, rank)
    return get_item(ws, a, tuple(None if n in new else slice(None) for n in range(rank)))


@handles(np.squeeze)
def _squeeze(ws: Workspace, a: Any, axis: Any = None) -> Any:
    a = array(ws, a)
    chosen = axes_argument(ws, axis, len(a.shape))
    if axis is None:
        chosen = tuple(n for n in chosen if _is_one(ws, a.shape[n]))
    for n in chosen:
        ws.same(a.shape[n], build.ONE, "cannot squeeze out an axis whose extent is not 1")
    return get_item(ws, a, (*(_ZERO if n in chosen else slice(None) for n in range(len(a.shape))), ...))


def _is_one(ws: Workspace, extent: Expr) -> bool:
    if ws.prover.is_parametric(extent):
        return ws.prover.decide(build.eq(extent, 1))
    return not ws.follows(build.ne(extent, 1)) and refuse("np.squeeze needs an axis here, since an extent is computed")


@handles(np.flip)
def _flip(ws: Workspace, m: Any, axis: Any = None) -> Any:
    m = array(ws, m)
    chosen = axes_argument(ws, axis, len(m.shape))
    at = [
        size - 1 - index if n in chosen else index
        for n, (size, index) in enumerate(zip(m.shape, axis_vars(len(m.shape))))
    ]
    return each_part(m, lambda part: part.view(m.shape, at))


handles(np.flipud)(lambda ws, m: _flip(ws, m, _ZERO))
handles(np.fliplr)(lambda ws, m: _flip(ws, m, _ONE))


@handles(np.broadcast_to)
def _broadcast_to(ws: Workspace, array: Any, shape: Any) -> Any:
    extents = shape_argument(ws, shape)
    value = tensor(ws, array)
    ones = [build.ONE if ws.prover.is_parametric(size) and _is_one(ws, size) else size for size in value.shape]
    value = value if is_scalar(value) else each_part(value, lambda part: replace(part, shape=tuple(ones)))
    return each_part(viewed(ws, value, "broadcast", shape=extents), lambda part: replace(part, writable=False))


def _diagonal_view(ws: Workspace, a: Any, offset: Expr, first: int = 0, second: int = 1) -> Any:
    others = [axis for axis in range(len(a.shape)) if axis not in (first, second)]
    *outer, along = axis_vars(len(others) + 1)
    row, column = ws.not_negative(-offset), ws.not_negative(offset)
    at = dict(zip(others, outer)) | {first: along + row, second: along + column}
    length = ws.not_negative(build.minimum(a.shape[first] - row, a.shape[second] - column))
    return each_part(a, lambda part: part.view([*(a.shape[n] for n in others), length], [at[n] for n in sorted(at)]))


@handles(np.diagonal)
def _diagonal(ws: Workspace, a: Any, offset: Any = _ZERO, axis1: Any = _ZERO, axis2: Any = _ONE) -> Any:
    a = array(ws, a)
    view = _diagonal_view(ws, a, ws.size(offset, "a diagonal"), *axes_argument(ws, (axis1, axis2), len(a.shape)))
    return each_part(view, lambda part: replace(part, writable=False))


@handles(np.diag)
def _diag(ws: Workspace, v: Any, k: Any = _ZERO) -> Any:
    v = array(ws, v)
    if len(v.shape) == 2:
        return _diagonal(ws, v, k)
    if len(v.shape) != 1:
        ws.fail(Status.VALUE, "np.diag takes 1 or 2 dimensions")
    offset = ws.size(k, "a diagonal")
    result = ws.call(np.zeros, (integer(v.shape[0] + build.op("abs", offset)),) * 2, dtype_of(v))
    assign(ws, _diagonal_view(ws, result, offset), v)
    return result


@handles(np.fill_diagonal)
def _fill_diagonal(ws: Workspace, a: Any, val: Any) -> None:
    if not is_array(a) or len(a.shape) != 2:
        refuse("np.fill_diagonal is supported on 2-d arrays")
    assign(ws, _diagonal_view(ws, a, build.ZERO), val, is_basic=False)


@handles(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(ws: Workspace, x: Any, window_shape: Any, axis: Any = None) -> Any:
    x, window = array(ws, x), shape_argument(ws, window_shape)
    chosen, shape = axes_argument(ws, axis, len(x.shape)), list(x.shape)
    ws.require(Const(len(chosen) == len(window), build.TRUE.dtype), "there must be one window extent for each axis")
    at: list[Expr] = list(axis_vars(len(shape) + len(window)))
    for n, extent, inner in zip(chosen, window, at[len(shape) :]):
        ws.require(build.le(extent, shape[n]), "a window cannot be larger than the array")
        shape[n], at[n] = shape[n] - extent + 1, at[n] + inner
    return each_part(x, lambda part: replace(part.view((*shape, *window), at[: len(shape)]), writable=False))


# Copies


def _rearranged(ws: Workspace, a: Any, shape: Sequence[Expr], at: Sequence[Expr]) -> Any:
    return each_part(a, lambda part: ws.define(shape, part.at(at), c_order=is_c_ordered(part)))


@handles(np.concatenate, np.concat)
def _concatenate(ws: Workspace, arrays: Any, /, axis: Any = _ZERO) -> Any:
    items = [operand(ws, x) for x in items_of(ws, arrays)]
    if not items:
        ws.fail(Status.VALUE, "there is nothing to concatenate")
    dtype = np.result_type(*map(promotion_key, items))
    items = [ws.call(dtype.type, wrapped_by(np.concatenate, x, dtype)) if is_weak(x) else x for x in items]
    pieces = [ravel(ws, x) if axis is None else array(ws, x) for x in items]
    along = 0 if axis is None else axis_argument(ws, axis, len(pieces[0].shape))
    c_order = all(is_c_ordered(parts(piece)[0]) for piece in pieces)
    columns = zip(*(as_type(ws, piece, dtype) for piece in pieces))
    whole = [[x if x.ndim else ws.lazy(x.dtype, p.shape, x.broadcast_at) for x, p in zip(c, pieces)] for c in columns]
    return from_parts([ws.value_of(ws.apply("concat", *column, axis=along), c_order) for column in whole])


@handles(np.stack)
def _stack(ws: Workspace, arrays: Any, axis: Any = _ZERO) -> Any:
    return _concatenate(ws, tuple(expand_dims(ws, x, axis) for x in items_of(ws, arrays)), axis)


def _at_least(rank: int, ws: Workspace, a: Any, /) -> Any:
    a = array(ws, a)
    return get_item(ws, a, (None,) * (rank - len(a.shape))) if len(a.shape) < rank else a


handles(np.atleast_1d)(partial(_at_least, 1))
handles(np.atleast_2d)(partial(_at_least, 2))
handles(np.vstack)(lambda ws, tup: _concatenate(ws, tuple(_at_least(2, ws, x) for x in items_of(ws, tup))))


@handles(np.hstack)
def _hstack(ws: Workspace, tup: Any) -> Any:
    pieces = tuple(_at_least(1, ws, x) for x in items_of(ws, tup))
    return _concatenate(ws, pieces, _ONE if pieces and len(pieces[0].shape) > 1 else _ZERO)


@handles(np.column_stack)
def _column_stack(ws: Workspace, tup: Any) -> Any:
    pieces = (array(ws, x) for x in items_of(ws, tup))
    return _concatenate(ws, tuple(x if len(x.shape) > 1 else transpose(ws, _at_least(2, ws, x)) for x in pieces), _ONE)


@handles(np.repeat)
def _repeat(ws: Workspace, a: Any, repeats: Any, axis: Any = None) -> Any:
    a = flatten(ws, a) if axis is None else array(ws, a)
    n, (count,) = axis_argument(ws, axis or _ZERO, len(a.shape)), shape_argument(ws, as_real(repeats, "repeats"))
    at = axis_vars(len(a.shape))
    source = build.ZERO if a.shape[n] == build.ONE else at[n] // count
    return _rearranged(ws, a, replaced(a.shape, n, a.shape[n] * count), replaced(at, n, source))


@handles(np.tile)
def _tile(ws: Workspace, A: Any, reps: Any) -> Any:
    counts = shape_argument(ws, reps)
    A = _at_least(len(counts), ws, A)
    counts = (build.ONE,) * (len(A.shape) - len(counts)) + counts
    at = [i if count == build.ONE else i % size for i, size, count in zip(axis_vars(len(counts)), A.shape, counts)]
    return _rearranged(ws, A, [size * count for size, count in zip(A.shape, counts)], at)


@handles(np.roll)
def _roll(ws: Workspace, a: Any, shift: Any, axis: Any = None) -> Any:
    a = array(ws, a)
    if axis is None:
        return reshape(ws, _roll(ws, flatten(ws, a), shift, _ZERO), tuple(map(integer, a.shape)))
    shifts, axes = (x if isinstance(x, tuple) else (x,) for x in (shift, axis))
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        refuse("np.roll needs one shift for each axis")
    totals: dict[int, Expr] = {}
    for position in range(max(len(shifts), len(axes))):
        n = axis_argument(ws, axes[position % len(axes)], len(a.shape))
        totals[n] = totals.get(n, build.ZERO) + ws.size(shifts[position % len(shifts)], "a shift")
    at: list[Expr] = list(axis_vars(len(a.shape)))
    for n, total in totals.items():
        size = a.shape[n]
        is_short = ws.holds(size - total) and ws.holds(size + total)
        steps = (
            total if is_short and ws.holds(total) else total + size if is_short and ws.holds(-total) else total % size
        )
        at[n] = build.select(build.lt(at[n], steps), at[n] - steps + size, at[n] - steps)
    return _rearranged(ws, a, a.shape, at)


@handles(np.pad)
def _pad(ws: Workspace, array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = _ZERO) -> Any:
    value = _at_least(0, ws, array)
    rows = pad_width if isinstance(pad_width, tuple) and pad_width and isinstance(pad_width[0], tuple) else (pad_width,)
    pairs = [shape_argument(ws, row) for row in rows]
    if not all(len(pair) in (1, 2) for pair in pairs):
        refuse("each width of np.pad is a number or a pair")
    pads = [(pair[0], pair[-1]) for pair in pairs] * (len(value.shape) if len(pairs) == 1 else 1)
    fill = as_real(constant_values, "constant_values").constant
    if fill is None:
        refuse("constant_values must be a constant")
    try:
        fill = pad_value(dtype_of(value), fill).real
    except (OverflowError, ValueError) as error:
        ws.fail(Status.OVERFLOW if isinstance(error, OverflowError) else Status.VALUE, str(error))
    padded = [
        ws.apply("pad", ws.lazy_of(part), pads=pads, mode=mode, value=number)
        for part, number in zip(parts(value), (fill, 0))
    ]
    return from_parts([ws.value_of(part, is_c_ordered(parts(value)[0])) for part in padded])


@handles(np.take)
def _take(ws: Workspace, a: Any, indices: Any, axis: Any = None) -> Any:
    a = flatten(ws, a) if axis is None else array(ws, a)
    indices = ws.call(np.asarray, indices, np.int64) if dtype_of(tensor(ws, indices)).kind == "b" else indices
    taken = get_item(ws, a, (*[slice(None)] * axis_argument(ws, axis or _ZERO, len(a.shape)), indices))
    return taken if is_scalar(taken) else each_part(taken, ws.copy_of)


@handles(np.nonzero)
def _nonzero(ws: Workspace, a: Any) -> tuple[Array, ...]:
    return tuple(nonzero(ws, ws.call(np.asarray, _at_least(1, ws, a), bool)))


handles(np.flatnonzero)(lambda ws, a: _nonzero(ws, flatten(ws, a))[0])
