"""The reference meaning of a graph, by NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from polyc.errors import InternalError, ShapeError
from polyc.graph import shapes
from polyc.graph.dag import Dag
from polyc.graph.ops import Inference, Kind, lookup
from polyc.graph.values import Context, Value, element_type
from polyc.ir import Var


class Array(Value):
    """A value whose elements are known."""

    __slots__ = ("array",)

    def __init__(self, context: Evaluation, array: np.ndarray) -> None:
        super().__init__(context, element_type(array.dtype), shapes.extents(array.shape))
        self.array = array


class Evaluation(Context):
    """Applies operators by their references. `sizes` gives the symbolic sizes that attributes mention."""

    def __init__(self, sizes: Mapping[str, int] | None = None) -> None:
        self.sizes = sizes or {}

    def constant(self, array: Any) -> Array:
        return Array(self, np.asarray(array))

    def apply(self, op: str, /, *inputs: Any, **attributes: Any) -> Any:
        operator = lookup(op)
        attributes = {key: shapes.resolve(_tupled(value), self.sizes) for key, value in attributes.items()}
        if operator.reference is None:
            return operator.define(*inputs, **attributes)
        inference = Inference()
        expected = inference.lower(op, *map(inference.placeholder, inputs), **attributes)
        widen = operator.kind is not Kind.OPAQUE and op != "bitcast"
        arrays = [x.array.astype(np.float32) if widen and x.dtype.is_storage_only else x.array for x in inputs]
        with np.errstate(all="ignore"):
            result = operator.reference(*arrays, **attributes)
            if isinstance(expected, tuple):
                return tuple(self._conformed(op, *pair) for pair in zip(result, expected, strict=True))
            return self._conformed(op, result, expected)

    def _conformed(self, op: str, result: Any, expected: Value) -> Array:
        array = np.asarray(result).astype(expected.dtype.numpy, copy=False)
        if array.shape != shapes.resolve(expected.extents, self.sizes):
            raise InternalError(f"the reference of {op} gives shape {array.shape}, but its rule {expected.type_text}")
        return Array(self, array)


def evaluate(graph: Dag, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs for these inputs. None of them shares memory with an input or a constant."""
    context = Evaluation(bind_sizes(graph, [array.shape for array in arrays]))
    return [np.array(value.array, order="C") for value in graph.replay(context, [*map(context.constant, arrays)])]


def bind_sizes(graph: Dag, given: Sequence[tuple[int, ...]]) -> dict[str, int]:
    """The symbolic sizes for inputs of these shapes. Raises ShapeError if the graph does not take them."""
    sizes: dict[str, int] = {}
    for tensor, shape in zip(graph.inputs, given, strict=True):
        for size, value in zip(tensor.extents, shape):
            if isinstance(size, Var):
                sizes.setdefault(size.name, value)
    known = f" with {', '.join(f'{name} = {value}' for name, value in sizes.items())}" if sizes else ""
    for tensor, shape in zip(graph.inputs, given):
        if shapes.resolve(tensor.extents, sizes) != shape:
            raise ShapeError(f"input {tensor.name} has shape {shape}, not {shapes.describe(tensor.extents)}{known}")
    for condition, message in graph.conditions.items():
        if shapes.resolve(condition, sizes) is False:
            raise ShapeError(message + known)
    return sizes


def _tupled(attribute: Any) -> Any:
    return tuple(map(_tupled, attribute)) if isinstance(attribute, list | tuple) else attribute
