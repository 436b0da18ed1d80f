"""Evenly spaced numbers, and grids of them. Each rounds by NumPy's own formula."""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.frontend.python.library.registry import flag_argument, handles, shape_argument
from polyc.frontend.python.operators import operate
from polyc.frontend.python.scalars.conversions import as_real, as_scalar, cast, dtype_argument, held, promotion_key
from polyc.frontend.python.state.values import (
    Complex,
    Number,
    axis_vars,
    dtype_of,
    integer,
    literal,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.ops.lazy import widened
from polyc.graph.shapes import as_tuple
from polyc.ir import INDEX, DType, Expr, Status, build

_ZERO, _ONE = literal(0), literal(1)


def _iota(ws: Workspace, shape: Sequence[Expr], axis: int) -> Any:
    return ws.value_of(ws.apply("iota", shape=tuple(shape), axis=axis))


def _positions(ws: Workspace, count: Expr, dtype: np.dtype) -> Any:
    return ws.call(np.asarray, _iota(ws, [count], 0), dtype)


def _length(ws: Workspace, start: Number, stop: Number, step: Number) -> Expr:
    """The number of steps that fall short of the stop."""
    ws.check(build.ne(widened(step.expr), 0), Status.ZERO_DIVISION, "division by zero")
    if not any(number.dtype.is_float for number in (start, stop, step)):
        first, last, stride = (ws.size(number) for number in (start, stop, step))
        return ws.not_negative(last - first if stride == build.ONE else -((first - last) // stride))
    span = operate(ws, ast.Sub, stop, start)
    steps = operate(ws, ast.Div, span, step)
    # A quotient that has vanished still stands for part of a step, if its sign is right.
    is_forward = operate(ws, ast.Gt, operate(ws, ast.Mult, span, ws.call(np.sign, step)), _ZERO)
    return ws.not_negative(ws.size(ws.call(max, ws.call(math.ceil, steps), ws.call(int, is_forward))))


@handles(np.arange)
def _arange(ws: Workspace, start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (_ZERO, start) if stop is None else (_ZERO if start is None else start, stop)
    given = (as_real(x, "an argument of np.arange") for x in (start, stop, _ONE if step is None else step))
    start, stop, step = held(ws, tuple(given))
    dtype = dtype_argument(ws, dtype, np.result_type(np.int64, *map(dtype_of, (start, stop, step))))
    count, (axis,) = _length(ws, start, stop, step), axis_vars(1)
    is_whole = not any(number.dtype.is_float for number in (start, stop, step))
    if dtype.kind in "biu":
        if not is_whole:
            refuse("np.arange with a float argument needs a float dtype")
        first, stride = ws.size(start), ws.size(step)
        _check_first_two(ws, first, stride, count, DType.of(dtype))
        return ws.call(np.asarray, ws.define([count], first + axis * stride), dtype)
    # NumPy converts the first two elements, and takes their difference for the step.
    real = DType.of(np.finfo(dtype).dtype)
    first, second = (widened(cast(x.expr, real)) for x in (start, operate(ws, ast.Add, start, step)))
    element = first + build.cast(axis, first.dtype) * (second - first)
    if not is_whole or real is DType.FLOAT16:
        element = build.where(build.lt(axis, 2), build.where(build.eq(axis, 0), first, second), element)
    return ws.call(np.asarray, ws.define([count], element), dtype)


def _check_first_two(ws: Workspace, first: Expr, stride: Expr, count: Expr, dtype: DType) -> None:
    """These elements of an `arange` must fit an integer type. The later ones wrap."""
    if dtype.kind == "b":
        ws.check(build.le(count, 2), Status.VALUE, "a range of booleans has at most 2 elements")
    elif dtype is not INDEX:
        low, high = dtype.limits[0], min(dtype.limits[1], INDEX.limits[1])
        for position in (0, 1):
            fits = build.le(low, first + position * stride) & build.le(first + position * stride, high)
            ws.check(build.le(count, position) | fits, Status.OVERFLOW, f"an integer is out of bounds for {dtype}")


@handles(np.linspace)
def _linspace(ws: Workspace, start: Any, stop: Any, num: Any = None, endpoint: Any = True, *, dtype: Any = None) -> Any:
    start, stop = held(ws, (as_scalar(start, "the start"), as_scalar(stop, "the stop")))
    (count,) = shape_argument(ws, literal(50) if num is None else num)
    inner = np.result_type(promotion_key(start), promotion_key(stop), 0.0)
    start, stop = (ws.call(inner.type, end) for end in (start, stop))
    has_end = flag_argument(ws, endpoint)
    span, steps = operate(ws, ast.Sub, stop, start), integer(build.maximum(count - int(has_end), 1))
    positions = _positions(ws, count, inner)
    if ws.follows(build.le(count, int(has_end))):
        offsets = operate(ws, ast.Mult, positions, span)
    else:
        # Where the step has vanished, NumPy scales the positions first.
        step = operate(ws, ast.Div, span, steps)
        scaled = operate(ws, ast.Mult, operate(ws, ast.Div, positions, steps), span)
        offsets = ws.call(np.where, step, operate(ws, ast.Mult, positions, step), scaled)
    result = operate(ws, ast.Add, offsets, start)
    if has_end:
        is_last = ws.define([count], build.eq(axis_vars(1)[0], count - 1) & build.lt(1, count), "tmp")
        result = ws.call(np.where, is_last, stop, result)
    if dtype is not None and dtype_argument(ws, dtype).kind in "iu":
        result = ws.call(np.floor, result)
    return ws.call(np.asarray, result, dtype)


def grid(ws: Workspace, key: Any, is_sparse: bool) -> Any:
    """`np.mgrid[key]` or `np.ogrid[key]`. An imaginary step is a number of points, with the stop among them."""
    items = as_tuple(key)
    if not all(isinstance(item, slice) for item in items):
        refuse("a grid takes only slices")
    if not isinstance(key, tuple) and not isinstance(key.step, Complex):
        return _arange(ws, key.start, key.stop, key.step)
    triples = [held(ws, (item.start or _ZERO, item.stop, item.step or _ONE)) for item in items]
    numbers = [as_real(x, "an end of a grid") for start, stop, _ in triples for x in (start, stop)]
    numbers += [ws.call(abs, step) for _, _, step in triples]
    dtype = np.result_type(*map(promotion_key, numbers))

    def points(start: Any, stop: Any, step: Any) -> Any:
        if isinstance(step, Complex):
            count = ws.size(ws.call(int, ws.call(abs, step)))
            steps = ws.call(float, integer(build.maximum(count - 1, 1)))
            step = _ONE if count == build.ONE else operate(ws, ast.Div, operate(ws, ast.Sub, stop, start), steps)
        else:
            count = _length(ws, start, stop, step)
        return operate(ws, ast.Add, operate(ws, ast.Mult, _positions(ws, count, dtype), step), start)

    vectors = [points(*triple) for triple in triples]
    if not isinstance(key, tuple):
        return vectors[0]
    arrays = ws.call(np.meshgrid, *vectors, indexing="ij", sparse=is_sparse)
    return arrays if is_sparse else ws.call(np.asarray, ws.call(np.stack, arrays), dtype)


@handles(np.indices)
def _indices(ws: Workspace, dimensions: Any) -> Any:
    shape = shape_argument(ws, dimensions)
    return ws.call(np.stack, tuple(_iota(ws, shape, axis) for axis in range(len(shape))))
