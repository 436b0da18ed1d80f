"""Operators that users define: from other operators, from an index expression, or from a function with loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, wraps
from types import FunctionType
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend import python
from polyc.frontend.interface import ArrayArgument, Translation, same_value
from polyc.frontend.trace import accepting_tracers
from polyc.frontend.trace.loops import Signature, inline, signatures
from polyc.graph import shapes
from polyc.graph.evaluation import Evaluation
from polyc.graph.ops import OPERATORS, Inference, Kind, Lazy, Lowering, composite, primitive
from polyc.graph.ops.lazy import Indices
from polyc.graph.shapes import as_tuple
from polyc.graph.values import Value, apply, converted, element_type
from polyc.ir import INDEX, Expr, Var, build
from polyc.ir.traversal import fresh_name


def composite_operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operator made of others. It is one node of a graph until the graph is compiled."""
    name = _free_name(function)
    composite(name)(function)
    return _caller(name, function)


def index_operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """An operator from `function(*operands, **attributes)`, which returns a shape and a function of the indices.

    Operands have a `shape`, and take one subscript for each axis. The operator fuses as an element-wise one does.
    """
    name = _free_name(function)
    primitive(name, Kind.VIEW, partial(_index_reference, function))(partial(_lower_index, function))
    return _caller(name, function)


def loop_operator(shape: Callable[..., Sequence[Any]], dtype: Any = None) -> Callable[[Any], Callable[..., Any]]:
    """An operator from `function(*operands, result)`, which may be anything that `polyc.jit` compiles.

    The result starts as zeros. `shape` gives its shape from those of the operands; `dtype` defaults to the first's.
    """

    def define(function: Any) -> Callable[..., Any]:
        function, name = getattr(function, "py_func", function), _free_name(function)

        def reference(*arrays: np.ndarray) -> np.ndarray:
            result = np.zeros(shape(*(array.shape for array in arrays)), dtype or arrays[0].dtype)
            function(*arrays, result)
            return result

        @primitive(name, Kind.OPAQUE, reference)
        def lower(lowering: Lowering, *operands: Lazy) -> Lazy:
            extents = shapes.extents(shape(*(_numbers(x.extents) for x in operands)))
            zeros = lowering.apply("full", shape=extents, value=0, dtype=element_type(dtype or operands[0].dtype))
            result = lowering.copy(zeros, "result")
            buffers = [*(lowering.materialize(x).buffer for x in operands), result]
            translation = _current_translation(function, signatures([*operands, lowering.view(result)]))
            if inline(lowering, translation, buffers, function.__name__) - {result}:
                cause = f"{function.__name__} may write only to its last argument"
                raise UnsupportedError(cause, translation.function.location)
            return lowering.view(result)

        return _caller(name, function)

    return define


class _Subscripted:
    """An operand, as an index expression sees it. A negative subscript counts from the end, as in NumPy."""

    def __init__(self, value: Value, element: Callable[[Sequence[Any]], Value]) -> None:
        self.shape = _numbers(value.extents)
        self.ndim = value.ndim
        self._value = value
        self._element = element

    def __getitem__(self, key: Any) -> Value:
        key = as_tuple(key)
        if len(key) != self.ndim or any(
            isinstance(x, float | slice) or getattr(x, "dtype", INDEX).is_float for x in key
        ):
            raise IndexError(f"an operand of {self.ndim} dimensions takes {self.ndim} integer subscripts")
        return self._element(converted(key, INDEX, self._value.context))


def _lower_index(function: Callable[..., Any], lowering: Lowering, *operands: Lazy, **attributes: Any) -> Lazy:
    #: The extent that each index of the result is known to lie within.
    ranges: dict[Expr, Expr] = {}

    def scalar(element: Expr) -> Lazy:
        return lowering.lazy(element.dtype, (), lambda _: element)

    def load(operand: Lazy, subscripts: Sequence[Lazy]) -> Lazy:
        checked = partial(build.python_subscript, array=function.__name__, location=lowering.builder.location)
        pairs = zip((subscript.at(()) for subscript in subscripts), operand.extents)
        return scalar(
            operand.at([index if ranges.get(index) == size else checked(index, size) for index, size in pairs])
        )

    shape, formula = function(*(_Subscripted(x, partial(load, x)) for x in operands), **attributes)
    extents = shapes.extents(shape)

    def element(at: Indices) -> Expr:
        ranges.clear()
        ranges.update(zip(at, extents))
        return formula(*map(scalar, at)).at(())

    if isinstance(lowering, Inference):
        return lowering.lazy(element(tuple(Var(f"axis {n}") for n in range(len(extents)))).dtype, extents, element)
    probe = Inference()  # the real operands may not be read before their loops are open
    return lowering.lazy(
        _lower_index(function, probe, *map(probe.placeholder, operands), **attributes).dtype, extents, element
    )


def _index_reference(function: Callable[..., Any], *arrays: np.ndarray, **attributes: Any) -> np.ndarray:
    """The same expression on whole arrays of indices."""
    context = Evaluation()

    def load(array: np.ndarray, subscripts: Sequence[Any]) -> Value:
        return context.constant(array[tuple(subscript.array for subscript in subscripts)])

    shape, formula = function(*(_Subscripted(context.constant(x), partial(load, x)) for x in arrays), **attributes)
    return np.broadcast_to(formula(*map(context.constant, np.indices(shape, sparse=True))).array, shape)


def _current_translation(function: FunctionType, types: tuple[Signature, ...]) -> Translation:
    """Translated again if a global that it reads has changed."""
    if not all(same_value(lookup.current(), lookup.value) for lookup in _translation(function, types).lookups):
        _translation.cache_clear()
    return _translation(function, types)


@lru_cache(maxsize=64)
def _translation(function: FunctionType, types: tuple[Signature, ...]) -> Translation:
    return python.translate(function, tuple(ArrayArgument(dtype, shape) for dtype, shape in types))


def _numbers(extents: shapes.Extents) -> tuple[Any, ...]:
    """Extents to compute with: integers where they are static."""
    return tuple(size if shapes.static(size) is None else shapes.static(size) for size in extents)


def _free_name(function: Any) -> str:
    """A second definition gets a second name, so that graphs built with the first keep their meaning."""
    return fresh_name(function.__name__.strip("<>").lower(), {*OPERATORS, "input", "constant"})


def _caller(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*operands: Any, **attributes: Any) -> Any:
        return apply(name, *operands, **attributes)

    return accepting_tracers(call)
