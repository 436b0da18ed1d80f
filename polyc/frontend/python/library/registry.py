"""The handlers of the functions that the front end knows, and what they make of their arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from polyc.frontend.numpy import name_of
from polyc.frontend.python.arrays.indexing import as_array
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.scalars.conversions import cast, strong
from polyc.frontend.python.state.values import (
    NUMERIC,
    Number,
    Series,
    describe,
    each_part,
    is_scalar,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph import shapes
from polyc.graph.probes import REJECTS_WIDE_INT
from polyc.graph.shapes import as_tuple
from polyc.ir import DType, Expr, Status, build

F = TypeVar("F", bound=Callable[..., Any])

#: By the identity of a function: what stands in for it, given the workspace and then the call's arguments.
HANDLERS: dict[int, Callable[..., Any]] = {}

_signature = cache(inspect.signature)


def handles(*functions: Any, masks: bool = False) -> Callable[[F], F]:
    """Declare a handler. Unless it takes `masks`, selections by a mask reach it compressed."""

    def declare(handler: F) -> F:
        for function in functions:
            HANDLERS[id(function)] = checked(handler, name_of(function), masks)
        return handler

    return declare


def inlines(*functions: Any) -> Callable[[F], F]:
    """Declare a function in the supported part of Python, which is inlined in place of these."""

    def declare(replacement: F) -> F:
        for function in functions:
            HANDLERS[id(function)] = lambda ws, /, *args, **keywords: ws.call(replacement, *args, **keywords)
        return replacement

    return declare


def checked(handler: Callable[..., Any], name: str, masks: bool = False) -> Callable[..., Any]:
    def call(ws: Workspace, /, *args: Any, **keywords: Any) -> Any:
        try:
            _signature(handler).bind(ws, *args, **keywords)
        except TypeError as error:
            refuse(f"{name} is not supported with these arguments: {error}")
        if not masks:
            args, keywords = compressed(ws, args), {key: compressed(ws, value) for key, value in keywords.items()}
        return handler(ws, *args, **keywords)

    return call


def is_routine(function: FunctionType) -> bool:
    return (function.__module__ or "").startswith("polyc.frontend.")


def operand(ws: Workspace, value: Any) -> Any:
    """A number or an array. Tuples and ranges become arrays."""
    if isinstance(value, tuple) or isinstance(value, Series) and value.is_range:
        return as_array(ws, value)
    return value if isinstance(value, NUMERIC) else refuse(f"expected a number or an array, not {describe(value)}")


def tensor(ws: Workspace, value: Any) -> Any:
    """`np.asarray`, except that a scalar stays one."""
    return strong(operand(ws, value))


def array(ws: Workspace, value: Any) -> Any:
    """`np.asarray`."""
    value = tensor(ws, value)
    return each_part(value, lambda part: ws.define((), part.expr)) if is_scalar(value) else value


def wrapped_by(function: Any, value: Any, dtype: np.dtype) -> Any:
    """A Python int in this integer type, if NumPy's function lets it wrap. Any other conversion of it is checked."""
    wraps = python_type(value) is int and dtype.kind in "iu" and not REJECTS_WIDE_INT[function]
    return Number(cast(value.expr, DType.of(dtype))) if wraps else value


def shape_argument(ws: Workspace, shape: Any) -> tuple[Expr, ...]:
    extents = tuple(ws.size(extent, "an extent") for extent in as_tuple(shape))
    for extent in extents:
        ws.check(build.le(0, extent), Status.VALUE, "negative dimensions are not allowed")
    return extents


def axis_argument(ws: Workspace, axis: Any, rank: int) -> int:
    known = ws.static(axis, "an axis")
    return shapes.axis_in(known, rank) if isinstance(known, int) else refuse(f"an axis cannot be {describe(axis)}")


def axes_argument(ws: Workspace, axes: Any, rank: int) -> tuple[int, ...]:
    """None means all."""
    if axes is None:
        return tuple(range(rank))
    return shapes.axes_in([axis_argument(ws, axis, rank) for axis in as_tuple(axes)], rank)


def flag_argument(ws: Workspace, flag: Any) -> bool:
    return bool(ws.static(flag, "this option") if isinstance(flag, Number) else flag)


def is_one(ws: Workspace, extent: Expr) -> bool:
    """The code is specialized to the answer."""
    if ws.prover.is_parametric(extent):
        return ws.prover.decide(build.eq(extent, 1))
    return not ws.follows(build.ne(extent, 1)) and refuse("np.squeeze needs an axis here, since an extent is computed")
