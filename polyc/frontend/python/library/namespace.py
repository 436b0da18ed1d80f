"""The table of NumPy functions, as compiled code sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import numpy as np

from polyc.frontend.numpy import TABLE, Form, Namespace
from polyc.frontend.numpy.namespace import Formula, IndexMap
from polyc.frontend.numpy.table import unsupported
from polyc.frontend.python.arrays.contractions import contract
from polyc.frontend.python.arrays.indexing import get_item
from polyc.frontend.python.arrays.layouts import is_c_ordered
from polyc.frontend.python.arrays.statements import drafting
from polyc.frontend.python.control.sequences import items_of
from polyc.frontend.python.library.primitives import elementwise
from polyc.frontend.python.library.registry import HANDLERS, array, handles, inlines, is_one, shape_argument, tensor
from polyc.frontend.python.state.values import (
    Array,
    List,
    Series,
    axis_vars,
    dtype_of,
    each_part,
    integer,
    is_array,
    literal,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.shapes import Extents
from polyc.graph.values import Value
from polyc.ir import Expr


class JitNamespace(Namespace):
    def __init__(self, ws: Workspace) -> None:
        self.ws = ws

    def array(self, value: Any) -> Any:
        return array(self.ws, value)

    def operand(self, value: Any) -> Any:
        return tensor(self.ws, value)

    def shape(self, a: Any) -> Extents:
        return a.shape

    def dtype(self, a: Any) -> np.dtype:
        return dtype_of(a)

    def static(self, value: Any, what: str) -> Any:
        return self.ws.static(value, what)

    def size(self, value: Any, what: str) -> Expr:
        return self.ws.size(_lifted(value), what)

    offset = size

    def sizes(self, value: Any) -> Extents:
        return shape_argument(self.ws, _lifted(value))

    def is_sequence(self, value: Any) -> bool:
        return isinstance(value, tuple | Series) or is_array(value) and bool(value.shape)

    def items(self, sequence: Any) -> tuple[Any, ...]:
        return items_of(self.ws, sequence)

    def require(self, condition: Expr, message: str) -> None:
        self.ws.require(condition, message)

    def holds(self, claim: Expr) -> bool:
        return self.ws.holds(claim)

    def is_one(self, extent: Expr) -> bool:
        return is_one(self.ws, extent)

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return handler_of(function)(self.ws, *_lifted(args), **{key: _lifted(x) for key, x in keywords.items()})

    def sized_by_data(self, routine: Callable[..., Any], /, *args: Any) -> Any:
        return self.ws.call(routine, *args)

    def index(self, a: Any, key: tuple[Any, ...]) -> Any:
        return get_item(self.ws, a, _lifted(key))

    def define(self, shape: Sequence[Expr], element: Formula) -> Any:
        return self.ws.define(shape, element(axis_vars(len(shape))), "tmp")

    def view(self, a: Any, shape: Sequence[Expr], source: IndexMap) -> Any:
        at = source(axis_vars(len(shape)))
        return each_part(a, lambda part: replace(part.view(shape, at), writable=False))

    def gather(self, a: Any, shape: Sequence[Expr], source: IndexMap) -> Any:
        at = source(axis_vars(len(shape)))
        return each_part(a, lambda part: self.ws.define(shape, part.at(at), c_order=is_c_ordered(part)))

    def compute(self, a: Any, operators: Callable[[Value], Any]) -> Any:
        def computed(part: Array) -> Array:
            with drafting(self.ws):
                result = operators(self.ws.lazy_of(part))
            c_order = result.ndim < 2 or is_c_ordered(part)
            return self.ws.define(result.extents, result.at(axis_vars(result.ndim)), c_order=c_order)

        return each_part(a, computed)

    def each_part(self, a: Any, function: Callable[[Any], Any]) -> Any:
        return each_part(a, function)

    def outer(self, ufunc: np.ufunc, a: Any, b: Any) -> Any:
        return elementwise.outer(self.ws, ufunc, a, b)

    def contract(self, a: Any, b: Any, first: Sequence[int], second: Sequence[int]) -> Any:
        for m, n in zip(first, second):
            self.ws.same(a.shape[m], b.shape[n], "the extents to sum over differ")
        left = [("a", axis) for axis in range(len(a.shape))]
        right = [left[first[second.index(axis)]] if axis in second else ("b", axis) for axis in range(len(b.shape))]
        kept = [name for name in left + right if (name in left) != (name in right)]
        return contract(self.ws, (a, b), (left, right), kept)

    def into(self, out: Any, result: Any) -> Any:
        return elementwise.into(self.ws, out, result)


def handler_of(function: Any) -> Callable[..., Any]:
    """For a ufunc, or a function that has a handler."""
    return HANDLERS.get(id(function)) or partial(elementwise.call_ufunc, ufunc=function)


def _lifted(value: Any) -> Any:
    """What a macro passes, as the front end's value."""
    if type(value) in (tuple, list):
        return tuple(map(_lifted, value))
    if isinstance(value, slice):
        return slice(*_lifted((value.start, value.stop, value.step)))
    if isinstance(value, Expr):
        return integer(value)
    return literal(value) if isinstance(value, int | float | np.number | np.bool_) else value


def _expanding(macro: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(macro)
    def handler(ws: Workspace, /, *args: Any, **keywords: Any) -> Any:
        result = macro(JitNamespace(ws), *args, **keywords)
        return List(result) if isinstance(result, list) else result

    return handler


handles(unsupported)(lambda ws, cause: refuse(cause))
for _entry in TABLE.values():
    if _entry.form is Form.MACRO:
        handles(_entry.function, masks=_entry.masks)(_expanding(_entry.definition))
    elif _entry.form is not Form.PRIMITIVE:
        inlines(_entry.function)(_entry.definition)
