"""The table of NumPy functions, on the tensors of a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.frontend.numpy import Form, Namespace, entry_of, name_of
from polyc.frontend.numpy.namespace import Formula, IndexMap
from polyc.frontend.numpy.table import WRITES_IN_PLACE
from polyc.frontend.python.state.values import axis_vars
from polyc.frontend.trace.loops import call_as_loops
from polyc.frontend.trace.operands import context_of, mapped, plain
from polyc.frontend.trace.primitives import ADAPTING, PRIMITIVES, as_arrays
from polyc.frontend.trace.ufuncs import apply_ufunc
from polyc.graph import shapes
from polyc.graph.shapes import Extents
from polyc.graph.values import Context, Value, apply, common_type, converted
from polyc.ir import INDEX, Const, Expr, Op, Select, Var, build
from polyc.ir.traversal import free_vars


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """A ufunc, or a function of the table that is no routine, on tensors, weak or not."""
    return GraphNamespace(context_of((args, keywords))).call(function, *args, **keywords)


class GraphNamespace(Namespace):
    def __init__(self, context: Context) -> None:
        self.context = context
        #: The variables that `offset` has given out, and the tensors that they stand for.
        self._offsets: dict[Expr, Value] = {}

    def array(self, value: Any) -> Any:
        value = plain(value)
        if isinstance(value, tuple | list) and any(isinstance(plain(item), Value) for item in value):
            return self.call(np.stack, value)
        return converted([value], common_type(value), self.context)[0]

    operand = array

    def shape(self, a: Any) -> Extents:
        return a.extents

    def dtype(self, a: Any) -> np.dtype:
        return a.dtype.numpy

    def static(self, value: Any, what: str) -> Any:
        if isinstance(plain(value), Value):
            raise UnsupportedError(f"{what} must be known while tracing")
        return value.item() if isinstance(value, np.generic | np.ndarray) else value

    def size(self, value: Any, what: str) -> Expr:
        return shapes.extent(self.static(value, what))

    def offset(self, value: Any, what: str) -> Expr:
        tensor = plain(value)
        if not isinstance(tensor, Value):
            return self.size(value, what)
        if tensor.ndim or not tensor.dtype.is_integer:
            raise UnsupportedError(f"{what} must be an integer, not {tensor.type_text}")
        var = Var(f"@offset{len(self._offsets)}")
        self._offsets[var] = tensor.astype(INDEX)
        return var

    def sizes(self, value: Any) -> Extents:
        # The operators that take them refuse negative ones.
        return tuple(self.size(item, "an extent") for item in self.one_or_several(value))

    def is_sequence(self, value: Any) -> bool:
        return isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0

    def items(self, sequence: Any) -> tuple[Any, ...]:
        if isinstance(sequence, Value):
            return tuple(sequence[n] for n in range(self.static(sequence.shape[0], "the number of items")))
        return tuple(sequence)

    def require(self, condition: Expr, message: str) -> None:
        if condition != build.TRUE:
            raise ShapeError(message)

    def holds(self, claim: Expr) -> bool:
        return build.le(0, claim) == build.TRUE

    def is_one(self, extent: Expr) -> bool:
        return extent == build.ONE

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        if isinstance(function, np.ufunc):
            return apply_ufunc(function, *args, **keywords)
        entry = entry_of(function)
        assert entry is not None
        if entry.form is Form.MACRO:
            if (error := objection(entry.definition, self, *args, **keywords)) is not None:
                raise UnsupportedError(f"{name_of(function)} is not supported with these arguments: {error}")
            return entry.definition(self, *args, **keywords)
        if function in PRIMITIVES and objection(PRIMITIVES[function], *args, **keywords) is None:
            operands, options = (args, keywords) if function in ADAPTING else mapped(plain, (args, keywords))
            if (result := PRIMITIVES[function](*operands, **options)) is not NotImplemented:
                return result
        return mapped(plain, call_as_loops(function, *args, **keywords))

    def index(self, a: Any, key: tuple[Any, ...]) -> Any:
        if any(isinstance(item, Value) for item in key):
            return apply("gather_nd", a, *key)
        shape, extents = [], list(a.extents)
        for item in key:
            if item is None:
                shape.append(build.ONE)
            elif item == slice(None):
                shape.append(extents.pop(0))
            elif item is not Ellipsis and (item != 0 or extents.pop(0) != build.ONE):
                return a[key]
        # The key only adds or drops axes of extent 1.
        return a.reshape([*shape, *extents]) if key else a

    def define(self, shape: Sequence[Expr], element: Formula) -> Any:
        axes = axis_vars(len(shape))
        result = self._elements(element(axes), dict.fromkeys(axes, shape))
        return result if result.extents == tuple(shape) else result.broadcast_to(shape)

    def gather(self, a: Any, shape: Sequence[Expr], source: IndexMap) -> Any:
        axes = axis_vars(len(shape))
        # Each index varies along its own axis alone, so the constants that these fold to are small.
        vectors = {axis: shapes.replaced([build.ONE] * len(shape), n, shape[n]) for n, axis in enumerate(axes)}
        if build.ZERO in shape:
            return self.context.apply("full", shape=shape, value=0, dtype=a.dtype)
        result = apply("gather_nd", a, *(self._elements(index, vectors) for index in source(axes))) if a.ndim else a
        return result if result.extents == tuple(shape) else result.broadcast_to(shape)

    view = gather

    def _elements(self, expr: Expr, iotas: Mapping[Var, Sequence[Expr]]) -> Any:
        """An expression of the indices as a tensor. Each index is an `iota` of the shape given for it."""
        if isinstance(expr, Const):
            return self.context.constant(np.asarray(expr.value, expr.dtype.numpy))
        if expr in self._offsets:
            return self._offsets[expr]
        if {*iotas, *self._offsets}.isdisjoint(free_vars(expr)):
            return self.context.apply("scalar", value=expr)
        if isinstance(expr, Var):
            return self.context.apply("iota", shape=iotas[expr], axis=list(iotas).index(expr))
        if isinstance(expr, Select):
            return apply("where", *(self._elements(x, iotas) for x in (expr.condition, expr.then, expr.otherwise)))
        assert isinstance(expr, Op)
        return apply(expr.name, *(self._elements(arg, iotas) for arg in expr.args))

    def compute(self, a: Any, operators: Callable[[Value], Value]) -> Any:
        return operators(a)

    def each_part(self, a: Any, function: Callable[[Any], Any]) -> Any:
        return function(a)

    def outer(self, ufunc: np.ufunc, a: Any, b: Any) -> Any:
        a, b = self.array(a), self.array(b)
        return apply_ufunc(ufunc, a.reshape([*a.extents, *[1] * b.ndim]), b.reshape([*[1] * a.ndim, *b.extents]))

    def contract(self, a: Any, b: Any, first: Sequence[int], second: Sequence[int]) -> Any:
        a, b = as_arrays(a, b)
        left = [f"k{first.index(axis)}" if axis in first else f"i{axis}" for axis in range(a.ndim)]
        right = [f"k{second.index(axis)}" if axis in second else f"j{axis}" for axis in range(b.ndim)]
        result, summed = [label for label in left + right if label[0] != "k"], [f"k{n}" for n in range(len(first))]
        return apply("contract", a, b, first=left, second=right, result=result, summed=summed)

    def into(self, out: Any, result: Any) -> Any:
        if out is not None:
            raise UnsupportedError(f"out= cannot be traced: {WRITES_IN_PLACE}")
        return result


def objection(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> TypeError | None:
    """Why the function does not take these arguments, if it does not."""
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError as error:
        return error
    return None
