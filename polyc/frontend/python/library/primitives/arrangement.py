"""The primitives that move elements without arithmetic."""

from __future__ import annotations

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
    is_one,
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
from polyc.graph.shapes import as_tuple, replaced
from polyc.ir import Status, build

_ZERO = literal(0)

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


@handles(np.reshape)
def reshape(ws: Workspace, a: Any, /, shape: Any, order: Any = "C") -> Any:
    a = array(ws, a)
    if order != "C":
        refuse("reshaping is supported only in C order")
    target = [ws.size(extent, "an extent") for extent in as_tuple(shape)]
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


@handles(np.broadcast_to)
def _broadcast_to(ws: Workspace, array: Any, shape: Any) -> Any:
    extents = shape_argument(ws, shape)
    value = tensor(ws, array)
    ones = [build.ONE if ws.prover.is_parametric(size) and is_one(ws, size) else size for size in value.shape]
    value = value if is_scalar(value) else each_part(value, lambda part: replace(part, shape=tuple(ones)))
    return each_part(viewed(ws, value, "broadcast", shape=extents), lambda part: replace(part, writable=False))


def _writable_diagonal(ws: Workspace, a: Any, k: Any) -> Any:
    return each_part(ws.call(np.diagonal, a, k), lambda part: replace(part, writable=parts(a)[0].writable))


@handles(np.diag)
def _diag(ws: Workspace, v: Any, k: Any = _ZERO) -> Any:
    v = array(ws, v)
    if len(v.shape) == 2:
        return ws.call(np.diagonal, v, k)
    if len(v.shape) != 1:
        ws.fail(Status.VALUE, "np.diag takes 1 or 2 dimensions")
    offset = ws.size(k, "a diagonal")
    result = ws.call(np.zeros, (integer(v.shape[0] + build.op("abs", offset)),) * 2, dtype_of(v))
    assign(ws, _writable_diagonal(ws, result, integer(offset)), v)
    return result


@handles(np.fill_diagonal)
def _fill_diagonal(ws: Workspace, a: Any, val: Any) -> None:
    if not is_array(a) or len(a.shape) != 2:
        refuse("np.fill_diagonal is supported on 2-d arrays")
    assign(ws, _writable_diagonal(ws, a, _ZERO), val, is_basic=False)


# Copies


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


@handles(np.pad)
def _pad(ws: Workspace, array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = _ZERO) -> Any:
    value = ws.call(np.asarray, array)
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
    return tuple(nonzero(ws, ws.call(np.asarray, ws.call(np.atleast_1d, a), bool)))


handles(np.flatnonzero)(lambda ws, a: _nonzero(ws, flatten(ws, a))[0])
