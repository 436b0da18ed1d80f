"""Making arrays and NumPy scalars, and changing their types."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.arguments import element_type
from polyc.frontend.python.arrays.indexing import as_array, assign
from polyc.frontend.python.arrays.layouts import copied, element_unit, is_c_ordered, is_contiguous
from polyc.frontend.python.library.registry import (
    array,
    flag_argument,
    handles,
    operand,
    shape_argument,
    tensor,
    wrapped_by,
)
from polyc.frontend.python.scalars.conversions import (
    as_scalar,
    as_type,
    dtype_argument,
    held,
    promotion_key,
)
from polyc.frontend.python.state.values import (
    NUMERIC,
    Complex,
    Number,
    Shape,
    axis_vars,
    dtype_of,
    each_part,
    from_parts,
    is_array,
    is_scalar,
    is_weak,
    literal,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.ir import Status, build

_ZERO, _ONE = literal(0), literal(1)


def filled(ws: Workspace, shape: Shape, dtype: np.dtype, value: Any, c_order: bool = True) -> Any:
    """A new array that holds the value, broadcast, or with None anything."""
    real, is_complex = element_type(dtype, "this array")
    if value is not None and is_scalar(value):
        tensors = as_type(ws, held(ws, value), dtype)
        return from_parts([ws.define(shape, part.at(()), c_order=c_order) for part in tensors])
    result = from_parts([replace(ws.allocate(real, shape), c_order=c_order) for _ in range(1 + is_complex)])
    if value is not None:
        assign(ws, result, value)
    return result


def _new(value: Any, ws: Workspace, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return filled(ws, shape_argument(ws, shape), dtype_argument(ws, dtype, float), value, order == "C")


def _new_like(value: Any, ws: Workspace, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    a = tensor(ws, a)
    extents = a.shape if shape is None else shape_argument(ws, shape)
    return filled(ws, extents, dtype_argument(ws, dtype, dtype_of(a)), value, _keeps_c_order(a, order))


for _name, _value in (("empty", None), ("zeros", _ZERO), ("ones", _ONE)):
    handles(getattr(np, _name))(partial(_new, _value))
    handles(getattr(np, f"{_name}_like"))(partial(_new_like, _value))
handles(np.ndarray)(lambda ws, shape, dtype=None: _new(None, ws, shape, dtype))


@handles(np.full)
def _full(ws: Workspace, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    value = operand(ws, fill_value)
    dtype = dtype_argument(ws, dtype, dtype_of(value))
    return _new(wrapped_by(np.full, value, dtype), ws, shape, dtype, order)


@handles(np.full_like)
def _full_like(ws: Workspace, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    dtype = dtype_argument(ws, dtype, dtype_of(tensor(ws, a)))
    return _new_like(wrapped_by(np.full, operand(ws, fill_value), dtype), ws, a, dtype, shape=shape)


def _keeps_c_order(source: Any, order: Any) -> bool:
    return order == "C" or order != "F" and is_c_ordered(parts(source)[0])


@handles(np.array)
def _array(ws: Workspace, object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K") -> Any:
    if not flag_argument(ws, copy):
        return _asarray(ws, object, dtype)
    if not isinstance(object, NUMERIC):
        result = as_array(ws, object, None if dtype is None else dtype_argument(ws, dtype))
        return each_part(result, lambda part: replace(part, c_order=order != "F"))
    tensors, source = as_type(ws, object, dtype_argument(ws, dtype, dtype_of(object))), parts(object)[0]
    at = axis_vars(len(source.shape))
    return from_parts([ws.define(source.shape, x.at(at), c_order=_keeps_c_order(source, order)) for x in tensors])


@handles(np.asarray, np.asanyarray)
def _asarray(ws: Workspace, a: Any, dtype: Any = None) -> Any:
    return a if is_array(a) and dtype_argument(ws, dtype, dtype_of(a)) == dtype_of(a) else _array(ws, a, dtype)


@handles(np.ascontiguousarray)
def _ascontiguousarray(ws: Workspace, a: Any, dtype: Any = None) -> Any:
    a = _asarray(ws, a, dtype)
    if not a.shape:
        return each_part(a, lambda part: part.view([build.ONE], []))
    first = parts(a)[0]
    verdict = is_contiguous(ws, first, element_unit(ws, first, isinstance(a, Complex)))
    return a if verdict else each_part(a, lambda part: copied(ws, part, is_doubtful=verdict is None))


handles(np.copy)(lambda ws, a, order="K": _array(ws, a, order=order))


def copy_method(ws: Workspace, a: Any, order: Any = "C") -> Any:
    return a if is_scalar(a) else _array(ws, a, order=order)


@handles(np.astype)
def astype(ws: Workspace, a: Any, dtype: Any, *, copy: Any = True) -> Any:
    if is_scalar(a):
        return scalar_of_type(ws, dtype, a)
    return _array(ws, a, dtype, copy=copy)


def scalar_of_type(ws: Workspace, dtype: Any, value: Any = _ZERO, /) -> Any:
    if isinstance(value, str):
        return literal(dtype_argument(ws, dtype).type(value))
    if not is_scalar(value):
        return _asarray(ws, value, dtype)
    return from_parts([Number(part.at(())) for part in as_type(ws, value, dtype_argument(ws, dtype))])


def item(ws: Workspace, a: Any) -> Any:
    ws.check(build.eq(shapes.volume(a.shape), 1), Status.VALUE, "only an array of size 1 converts to a Python scalar")
    first = each_part(array(ws, a), lambda part: Number(part.at([build.ZERO] * len(part.shape))))
    return ws.call({"b": bool, "f": float, "c": complex}.get(dtype_of(a).kind, int), first)


def fill(ws: Workspace, a: Any, value: Any) -> None:
    assign(ws, array(ws, a), as_scalar(value, "the value to fill with"))


@handles(np.copyto)
def _copyto(ws: Workspace, dst: Any, src: Any) -> None:
    dst, src = array(ws, dst), operand(ws, src)
    given = np.result_type(dtype_of(dst), promotion_key(src)) if is_weak(src) else dtype_of(src)
    if not np.can_cast(given, dtype_of(dst), "same_kind"):
        refuse(f"np.copyto cannot cast {given} to {dtype_of(dst)}")
    if python_type(src) is int and dtype_of(dst).kind == "u":
        ws.check(build.le(0, src.expr), Status.OVERFLOW, f"an integer is out of bounds for {dtype_of(dst)}")
    assign(ws, dst, wrapped_by(np.copyto, src, dtype_of(dst)), is_basic=False)


# Types

handles(np.dtype)(lambda ws, dtype: dtype_argument(ws, dtype))
handles(np.finfo)(lambda ws, dtype: _limits(np.finfo, dtype_argument(ws, dtype)))
handles(np.iinfo)(lambda ws, dtype: _limits(np.iinfo, dtype_argument(ws, dtype)))
handles(np.issubdtype)(lambda ws, kind, general: literal(np.issubdtype(dtype_argument(ws, kind), general)))
handles(np.can_cast)(
    lambda ws, from_, to, casting="safe": literal(
        np.can_cast(dtype_argument(ws, from_), dtype_argument(ws, to), casting)
    )
)
handles(np.iscomplexobj, masks=True)(lambda ws, x: literal(isinstance(operand(ws, x), Complex)))
handles(np.isscalar, masks=True)(lambda ws, x: literal(is_scalar(x) or isinstance(x, str)))


@handles(np.result_type, np.promote_types, masks=True)
def _result_type(ws: Workspace, *given: Any) -> np.dtype:
    return np.result_type(*(promotion_key(x) if isinstance(x, NUMERIC) else dtype_argument(ws, x) for x in given))


def _limits(kind: Any, dtype: np.dtype) -> Any:
    try:
        return kind(dtype)
    except ValueError:
        refuse(f"np.{kind.__name__} does not take {dtype}")
