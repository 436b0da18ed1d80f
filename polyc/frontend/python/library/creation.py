"""Making arrays and NumPy scalars, and changing their types."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.arguments import element_type
from polyc.frontend.python.conversions import (
    as_real,
    as_scalar,
    as_type,
    cast,
    dtype_argument,
    held,
    promotion_key,
)
from polyc.frontend.python.indexing import as_array, assign
from polyc.frontend.python.layouts import copied, element_unit, is_c_ordered, is_contiguous
from polyc.frontend.python.library.registry import array, flag_argument, handles, operand, shape_argument, tensor
from polyc.frontend.python.operators import operate
from polyc.frontend.python.values import (
    NUMERIC,
    Array,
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
    refuse,
)
from polyc.frontend.python.workspace import Workspace
from polyc.graph import shapes
from polyc.ir import DType, Expr, Status, build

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
    return _new(value, ws, shape, dtype_of(value) if dtype is None else dtype, order)


@handles(np.full_like)
def _full_like(ws: Workspace, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    return _new_like(operand(ws, fill_value), ws, a, dtype, shape=shape)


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
    assign(ws, dst, src, is_basic=False)


# Arrays that are functions of their indices


def _iota(ws: Workspace, shape: Sequence[Expr], axis: int) -> Any:
    return ws.value_of(ws.apply("iota", shape=tuple(shape), axis=axis))


def _banded(ws: Workspace, relation: str, rows: Any, columns: Any, k: Any) -> Array:
    """True where `column - row` is in this relation to k."""
    shape = shape_argument(ws, (rows, rows if columns is None else columns))
    row, column = axis_vars(2)
    return ws.define(shape, build.op(relation, column - row, ws.size(k, "a diagonal")), "tmp")


@handles(np.eye)
def _eye(ws: Workspace, N: Any, M: Any = None, k: Any = _ZERO, dtype: Any = float) -> Any:
    return _array(ws, _banded(ws, "eq", N, M, k), dtype_argument(ws, dtype, float))


@handles(np.tri)
def _tri(ws: Workspace, N: Any, M: Any = None, k: Any = _ZERO, dtype: Any = float) -> Any:
    return _array(ws, _banded(ws, "le", N, M, k), dtype_argument(ws, dtype, float))


handles(np.identity)(lambda ws, n, dtype=None: _eye(ws, n, dtype=dtype))


@handles(np.arange)
def _arange(ws: Workspace, start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (_ZERO, start) if stop is None else (_ZERO if start is None else start, stop)
    given = held(
        ws, tuple(as_real(x, "an argument of np.arange") for x in (start, stop, _ONE if step is None else step))
    )
    dtype = dtype_argument(ws, dtype, np.result_type(np.int64, *(number.dtype.numpy for number in given)))
    if not any(number.dtype.is_float for number in given):
        first, last, stride = (ws.size(number) for number in given)
        ws.check(build.ne(stride, 0), Status.ZERO_DIVISION, "division by zero")
        count = last - first if stride == build.ONE else -((first - last) // stride)
        return _asarray(ws, ws.define([ws.not_negative(count)], first + axis_vars(1)[0] * stride), dtype)
    if dtype.kind != "f":
        refuse("np.arange with a float argument needs a float dtype")
    start, stop, step = given
    ws.check(build.ne(step.expr, 0), Status.ZERO_DIVISION, "division by zero")
    steps = operate(ws, ast.Div, operate(ws, ast.Sub, stop, start), step)
    count = ws.size(ws.call(int, ws.call(np.ceil, steps)))
    # NumPy takes the difference of the first two elements for the step.
    first, second = (cast(x.expr, DType.of(dtype)) for x in (start, operate(ws, ast.Add, start, step)))
    return ws.define([ws.not_negative(count)], first + build.cast(axis_vars(1)[0], first.dtype) * (second - first))


@handles(np.linspace)
def _linspace(ws: Workspace, start: Any, stop: Any, num: Any = None, endpoint: Any = True, *, dtype: Any = None) -> Any:
    start, stop = held(ws, (as_scalar(start, "the start"), as_scalar(stop, "the stop")))
    (count,) = shape_argument(ws, literal(50) if num is None else num)
    inner = np.result_type(promotion_key(start), promotion_key(stop), 0.0)
    start, stop = (scalar_of_type(ws, inner, end) for end in (start, stop))
    has_end = flag_argument(ws, endpoint)
    step = operate(ws, ast.Div, operate(ws, ast.Sub, stop, start), Number(build.maximum(count - int(has_end), 1), True))
    result = operate(ws, ast.Add, operate(ws, ast.Mult, _array(ws, _iota(ws, [count], 0), inner), step), start)
    if has_end:
        (axis,) = axis_vars(1)
        result = ws.call(
            np.where, ws.define([count], build.eq(axis, count - 1) & build.lt(1, count), "tmp"), stop, result
        )
    if dtype is not None and dtype_argument(ws, dtype).kind in "iu":
        result = ws.call(np.floor, result)
    return _asarray(ws, result, dtype)


def grid(ws: Workspace, key: Any, is_sparse: bool) -> Any:
    """`np.mgrid[key]` or `np.ogrid[key]`."""
    items = key if isinstance(key, tuple) else (key,)
    if not all(isinstance(item, slice) for item in items):
        refuse("a grid takes only slices")

    def points(item: slice) -> Any:
        if isinstance(item.step, Complex):
            return _linspace(ws, item.start or _ZERO, item.stop, ws.call(int, ws.call(abs, item.step)))
        return _arange(ws, item.start or _ZERO, item.stop, item.step)

    vectors = [points(item) for item in items]
    dtype = np.result_type(*map(dtype_of, vectors))
    if not isinstance(key, tuple):
        return vectors[0]
    arrays = _meshgrid(ws, *(_asarray(ws, x, dtype) for x in vectors), indexing="ij", sparse=is_sparse)
    return arrays if is_sparse else ws.call(np.stack, arrays)


@handles(np.meshgrid)
def _meshgrid(ws: Workspace, *xi: Any, indexing: Any = "xy", sparse: Any = False) -> tuple[Any, ...]:
    vectors = [ws.call(np.ravel, x) for x in xi]
    order = list(range(len(xi)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    elif indexing != "ij":
        refuse("indexing must be 'xy' or 'ij'")
    full = [vectors[source].shape[0] for source in order]

    def spread(part: Array, axis: int) -> Array:
        shape = [size if n == axis or not flag_argument(ws, sparse) else build.ONE for n, size in enumerate(full)]
        return ws.define(shape, part.at([axis_vars(len(full))[axis]]))

    return tuple(each_part(vector, partial(spread, axis=axis)) for vector, axis in zip(vectors, order))


@handles(np.indices)
def _indices(ws: Workspace, dimensions: Any) -> Any:
    shape = shape_argument(ws, dimensions)
    return ws.call(np.stack, tuple(_iota(ws, shape, axis) for axis in range(len(shape))))


# Types

handles(np.dtype)(lambda ws, dtype: dtype_argument(ws, dtype))
handles(np.finfo)(lambda ws, dtype: _limits(np.finfo, dtype_argument(ws, dtype)))
handles(np.iinfo)(lambda ws, dtype: _limits(np.iinfo, dtype_argument(ws, dtype)))
handles(np.issubdtype)(lambda ws, kind, general: literal(np.issubdtype(dtype_argument(ws, kind), general)))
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
