"""The memory of an array, seen as another dtype or with other strides."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from polyc.frontend.arguments import element_type
from polyc.frontend.python.arrays.layouts import c_strides, copied, is_c_ordered, is_contiguous, strides_of
from polyc.frontend.python.control.sequences import items_of
from polyc.frontend.python.library.primitives.arrangement import ravel
from polyc.frontend.python.library.registry import array, handles, shape_argument
from polyc.frontend.python.scalars.conversions import dtype_argument
from polyc.frontend.python.state.values import Array, Complex, Number, axis_vars, dtype_of, integer, literal, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.ir import BOOL, DType, Expr, Op, Status, build

_ZERO, _ALL = literal(0), literal(-1)


def _unsigned(dtype: DType) -> DType:
    return DType.of(f"uint{8 * dtype.size}")


def _same_bits(value: Expr, dtype: DType) -> Expr:
    if value.dtype is dtype or BOOL in (value.dtype, dtype):
        return build.cast(value, dtype)
    return Op("bitcast", (value,), dtype)


def view(ws: Workspace, a: Any, dtype: Any = None) -> Any:
    """The IR types its buffers, so the result is a copy. A write that would show the difference is refused."""
    dtype = dtype_argument(ws, dtype, dtype_of(a))
    if dtype == dtype_of(a):
        return a
    new, is_complex = element_type(dtype, "this view")
    if is_complex or isinstance(a, Complex):
        refuse(".view is not supported to or from complex numbers; use .real and .imag")
    if new.size == a.dtype.size:
        if isinstance(a, Number):
            return Number(_same_bits(a.expr, new))
        return replace(copied(ws, Array(a.shape, _same_bits(a.element, new)), True), c_order=is_c_ordered(a))
    strides = strides_of(a) if a.shape else None
    has_unit_stride = strides and strides[-1] == build.ONE and (a.c_order or len(strides) == 1)
    if not a.shape or not (a.is_dense or has_unit_stride):
        refuse("a view with another item size needs a contiguous last axis; add .copy()")
    *others, last = axis_vars(len(a.shape))

    def piece(index: Expr) -> Expr:
        return _same_bits(a.at([*others, index]), _unsigned(a.dtype))

    # The least significant byte comes first.
    if new.size < a.dtype.size:
        ratio = a.dtype.size // new.size
        shift = build.cast(last % ratio * 8 * new.size, _unsigned(a.dtype))
        length, bits = a.shape[-1] * ratio, build.cast(build.op("shr", piece(last // ratio), shift), _unsigned(new))
    else:
        ratio = new.size // a.dtype.size
        ws.check(build.eq(a.shape[-1] % ratio, 0), Status.VALUE, "the last axis is no whole number of the new items")
        pieces = [build.cast(piece(last * ratio + n), _unsigned(new)) for n in range(ratio)]
        shifted = [build.op("shl", x, 8 * a.dtype.size * n) for n, x in enumerate(pieces)]
        length, bits = a.shape[-1] // ratio, reduce(partial(build.op, "or"), shifted)
    return copied(ws, Array((*a.shape[:-1], length), _same_bits(bits, new)), True)


def _contiguous(ws: Workspace, a: Any, what: str) -> Array:
    if not isinstance(a, Array) or not is_contiguous(ws, a):
        refuse(f"{what} is supported on real arrays that are known to be C-contiguous; add .copy()")
    return a


def strides(ws: Workspace, a: Any) -> tuple[Number, ...]:
    a = _contiguous(ws, a, ".strides")
    return tuple(integer(stride * a.dtype.size) for stride in c_strides(a.shape))


@handles(np.frombuffer)
def _frombuffer(ws: Workspace, buffer: Any, dtype: Any = float, count: Any = _ALL, offset: Any = _ZERO) -> Any:
    flat, dtype = ravel(ws, _contiguous(ws, buffer, "np.frombuffer")), dtype_argument(ws, dtype)
    start, wanted = ws.size(offset, "an offset"), ws.size(count, "a count")
    takes_all = ws.follows(build.lt(wanted, 0))
    if start == build.ZERO and takes_all:
        return view(ws, flat, dtype)
    data = view(ws, flat, np.dtype(np.uint8))
    left = data.shape[0] - start
    size = left if takes_all else build.select(build.lt(wanted, 0), left, wanted * dtype.itemsize)
    ws.check(build.le(0, start) & build.le(0, left) & build.le(size, left), Status.VALUE, "the buffer is too small")
    return view(ws, replace(data.view([size], [axis_vars(1)[0] + start]), is_dense=True), dtype)


@handles(np.lib.stride_tricks.as_strided)
def _as_strided(ws: Workspace, x: Any, shape: Any = None, strides: Any = None, *, writeable: Any = None) -> Array:
    """Read-only, and checked to stay inside the array."""
    x = _contiguous(ws, array(ws, x), "as_strided")
    extents = x.shape if shape is None else shape_argument(ws, shape)
    steps = list(c_strides(extents))
    if strides is not None:
        distances = [ws.size(stride, "a stride") for stride in items_of(ws, strides)]
        if len(distances) != len(extents):
            ws.fail(Status.VALUE, "there must be one stride for each axis")
        for distance in distances:
            ws.check(build.eq(distance % x.dtype.size, 0), Status.VALUE, "a stride must be a whole number of items")
        steps = [distance // x.dtype.size for distance in distances]
    reaches = [step * (extent - 1) for step, extent in zip(steps, extents)]
    is_inside = build.all_of(build.le(0, reach) for reach in reaches)
    is_inside &= build.lt(sum(reaches, build.ZERO), shapes.volume(x.shape))
    is_empty = build.any_of(build.eq(extent, 0) for extent in extents)
    ws.check(is_empty | is_inside, Status.INDEX, "these strides reach outside the array")
    position = sum((axis * step for axis, step in zip(axis_vars(len(extents)), steps)), build.ZERO)
    return replace(ravel(ws, x).view(extents, [position]), writable=False)
