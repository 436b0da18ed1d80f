"""The arguments of a call to a graph, checked against its inputs."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from polyc.graph.dag import Dag
from polyc.ir import DType

#: The last input of a graph that draws random numbers: the number of the call, and 64 bits from the system.
RANDOM_DRAW = "random_draw"

_calls: WeakKeyDictionary[Dag, Iterator[int]] = WeakKeyDictionary()


def input_arrays(graph: Dag, args: Sequence[Any], named: Mapping[str, Any]) -> list[np.ndarray]:
    """An array of the right type for each input, given by position or by name. Shapes are not checked here."""
    if graph.convention is not None:
        return graph.convention.inputs(args, named)
    if named or len(args) != len(graph.inputs):
        names = [tensor.name for tensor in graph.inputs]
        if names[len(args) :][-1:] == [RANDOM_DRAW] and RANDOM_DRAW not in named:
            named = {**named, RANDOM_DRAW: _next_draw(graph)}
        if len(args) > len(names) or named.keys() != set(names[len(args) :]):
            given = ", ".join([f"{len(args)} by position", *named])
            raise TypeError(f"{graph.name} takes the inputs ({', '.join(names)}), but was given {given}")
        args = [*args, *(named[name] for name in names[len(args) :])]
    return [converted(value, tensor.name, tensor.dtype) for value, tensor in zip(args, graph.inputs)]


def arguments_for(graph: Dag, arrays: Sequence[np.ndarray]) -> tuple[Any, ...]:
    """The arguments of a call that has these inputs."""
    return tuple(arrays) if graph.convention is None else graph.convention.arguments(arrays)


def results(graph: Dag, arrays: Sequence[np.ndarray]) -> Any:
    if graph.convention is not None:
        return graph.convention.result(arrays)
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _next_draw(graph: Dag) -> np.ndarray:
    return np.array([next(_calls.setdefault(graph, itertools.count())), secrets.randbits(64)], np.uint64)


def converted(value: Any, name: str, element: DType) -> np.ndarray:
    """Arrays are only widened. Python's numbers and lists have no width of their own."""
    array, dtype = np.asarray(value), element.numpy
    if array.dtype == dtype:
        return array
    is_plain = isinstance(value, bool | int | float | list | tuple) and not isinstance(value, np.generic)
    if is_plain and array.dtype.kind in {"b": "b", "f": "biuf"}.get(element.kind, "biu"):
        return np.asarray(value, dtype)
    if array.dtype.kind == dtype.kind and np.can_cast(array.dtype, dtype):
        return array.astype(dtype)
    raise TypeError(f"input {name} must be {element}, not {array.dtype}")
