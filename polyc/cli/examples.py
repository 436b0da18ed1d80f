"""Random arguments for `show`, `bench` and `tune`. They are the same on every run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from polyc.cli.inputs import ModelInput, PythonInput, RegionInput
from polyc.errors import PolycError
from polyc.export.declarations import Declared, evaluate
from polyc.frontend.interface import ArrayArgument, ScalarArgument, numpy_dtype
from polyc.graph.arguments import arguments_for
from polyc.ir import Buffer, Const, Var

#: The value of an integer argument that --sizes leaves out, and of a model's size.
_INTEGER, _MODEL_SIZE = 10, 1


def for_function(item: PythonInput, given: Mapping[str, int]) -> list[Any]:
    rank = max((len(x.shape) for x in item.signature.arguments if x and x.shape), default=1)
    sizes = item.signature.examples(given, default={1: 1 << 20, 2: 512, 3: 96}.get(rank, 24))
    integers = {var.name: int(value.value) for var, value in sizes.items()} | {**given}
    shapes = [[evaluate(extent, sizes) for extent in x.shape or ()] for x in item.signature.arguments if x]
    source = _Source(shapes)

    def example(name: str, declared: Declared | None) -> Any:
        if declared is None or declared.value is not None:
            return declared and declared.value
        dtype = numpy_dtype(declared.dtype, declared.is_complex)
        if declared.shape is None:
            value = dtype.type(integers.get(name, _INTEGER) if declared.dtype.is_integer else 0.75)
            return value.item() if declared.weak else value
        shape = [evaluate(extent, sizes) for extent in declared.shape]
        room, axis = list(shape), 0 if declared.is_column_major else -1
        if declared.leading is not None:
            room[axis] = max(shape[axis], evaluate(declared.leading, sizes))
        window: Any = (*map(slice, shape), ...)
        array = np.empty(room, dtype, "F" if declared.is_column_major else "C")[window]
        array[...] = source.array(shape, dtype)
        return array

    return [example(*pair) for pair in zip(item.function.__code__.co_varnames, item.signature.arguments)]


def for_region(item: RegionInput, given: Mapping[str, int]) -> list[Any]:
    translation = item.program.translation
    function = translation.function
    known = dict(function.estimates)
    sizes = {var: Const(given.get(var.name, known.get(var.name, 0))) for var in function.params if isinstance(var, Var)}
    # An extent that the source leaves open must keep up with the sizes that were given.
    for var, source in zip(function.params, translation.sources):
        if isinstance(var, Var) and source.kind == "extent" and var.name not in given and given:
            sizes[var] = Const(max(int(sizes[var].value), max(given.values()) + 2))
    buffers = {s.path[0]: p for p, s in zip(function.params, translation.sources) if isinstance(p, Buffer)}
    shapes = {position: [evaluate(extent, sizes) for extent in buffer.shape] for position, buffer in buffers.items()}
    source_of_data, examples = _Source(list(shapes.values())), list[Any]()
    for position, (name, argument) in enumerate(zip(translation.names, translation.arguments)):
        if isinstance(argument, ArrayArgument):
            examples.append(source_of_data.array(shapes[position], argument.dtype.numpy))
        elif isinstance(argument, ScalarArgument):
            examples.append(0.75 if argument.dtype.is_float else given.get(name, argument.value))
    return examples


def for_model(item: ModelInput, given: Mapping[str, int]) -> tuple[Any, ...]:
    """Integers are ones: a valid token, an open mask."""
    generator, arrays = np.random.default_rng(0), []
    for tensor in item.graph.inputs:
        shape: Any = [given.get(size, _MODEL_SIZE) if isinstance(size, str) else size for size in tensor.shape]
        values = generator.standard_normal(shape) if tensor.dtype.is_float else np.ones(shape)
        arrays.append(np.asarray(values, tensor.dtype.numpy))
    return arguments_for(item.graph, arrays)


class _Source:
    """Floats are positive, square matrices symmetric with a dominant diagonal, and integers valid as subscripts."""

    def __init__(self, shapes: Sequence[Sequence[int]]) -> None:
        if any(extent < 0 for shape in shapes for extent in shape):
            raise PolycError("these sizes make an extent negative")
        self._generator = np.random.default_rng(0)
        self._subscripts = max(1, min((extent for shape in shapes for extent in shape), default=1))

    def array(self, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
        if dtype.kind in "biu":
            return self._generator.integers(0, 2 if dtype.kind == "b" else min(self._subscripts, 100), shape).astype(
                dtype
            )
        values: Any = self._generator.uniform(0.1, 1, shape)
        values = values + 1j * self._generator.uniform(0.1, 1, shape) if dtype.kind == "c" else values
        if len(shape) == 2 and shape[0] == shape[1] and shape[0]:
            values = (values + values.T) / (4 * shape[0]) + np.diag(self._generator.uniform(1, 2, shape[0]))
        return np.asarray(values, dtype)
