"""The graph of one signature: its inputs, its outputs, and the variables that it keeps between calls."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.knowledge import Knowledge, Undecided
from polyc.frontend.tflite.files import File, Signature, Slot
from polyc.frontend.tflite.importer import Importer, callees, lacks
from polyc.graph.arguments import converted
from polyc.graph.dag import Dag
from polyc.graph.shapes import Size
from polyc.ir import DType
from polyc.ir.traversal import fresh_name

G = TypeVar("G", bound=Dag)
Shapes = Mapping[str, Sequence[Size]]


@dataclass(frozen=True, eq=False)
class Stateful:
    """A call takes the model's inputs and then its variables, or leaves all of those out to start afresh."""

    name: str
    types: dict[str, DType]
    initial: dict[str, np.ndarray]

    def inputs(self, args: Sequence[Any], named: Mapping[str, Any]) -> list[np.ndarray]:
        given = {**dict(zip(self.types, args)), **named}
        is_distinct = len(given) == len(args) + len(named)
        if given.keys().isdisjoint(self.initial):
            given |= self.initial
        if not is_distinct or given.keys() != self.types.keys():
            own = ", ".join(name for name in self.types if name not in self.initial)
            raise TypeError(
                f"{self.name} takes the inputs ({own}), and then all its {len(self.initial)} states or none"
            )
        return [converted(given[name], name, dtype) for name, dtype in self.types.items()]

    def arguments(self, inputs: Sequence[np.ndarray]) -> tuple[Any, ...]:
        return tuple(inputs)

    def result(self, outputs: Sequence[np.ndarray]) -> Any:
        return tuple(outputs)


def import_signature(new_graph: Callable[[str], G], file: File, key: str | None, shapes: Shapes) -> G:
    """Open axes are symbolic, unless an operator needs their length. They then have the lengths in the file."""
    signature = _chosen(file, key)
    if missing := Counter(lacks(file, signature.function)):
        uses = (f"{what} ({count} {'use' if count == 1 else 'uses'})" for what, count in sorted(missing.items()))
        raise UnsupportedError("\n  ".join(["unsupported operators:", *uses]))
    slots: dict[str, Slot] = {}
    for slot in signature.function.inputs:
        slots[fresh_name(signature.input_names.get(slot) or slot.name or "input", set(slots))] = slot
    if unknown := [name for name in shapes if name not in slots]:
        raise ValueError(f"there is no input named {unknown[0]!r}; the inputs are {', '.join(slots)}")
    symbolic = {name: _symbolic_shape(name, slot) for name, slot in slots.items()} | dict(shapes)
    fixed = {name: slot.shape for name, slot in slots.items()} | dict(shapes)
    for chosen in (symbolic, fixed):
        try:
            return _filled(new_graph(file.name), file, signature, chosen)
        except Undecided as undecided:
            subject = undecided.args[0]
    raise UnsupportedError(f"{subject} needs a size or a value that is known only at the call")


def _chosen(file: File, key: str | None) -> Signature:
    if key is None:
        first = (signature for signature in file.signatures.values() if signature.function is file.functions[0])
        return next(first, Signature(file.functions[0], {}, {}))
    if key not in file.signatures:
        raise ValueError(f"there is no signature {key!r}; the model has {', '.join(file.signatures) or 'none'}")
    return file.signatures[key]


def _symbolic_shape(name: str, slot: Slot) -> Sequence[Size]:
    stem = re.sub(r"\W|^(?=\d)", "_", name)
    return [f"{stem}_{axis}" if axis in slot.open_axes else size for axis, size in enumerate(slot.shape)]


def _filled(graph: G, file: File, signature: Signature, shapes: Shapes) -> G:
    function, importer = signature.function, Importer(file, graph, Knowledge(graph, None), {})
    inputs = [graph.input(name, shape, slot.dtype) for (name, shape), slot in zip(shapes.items(), function.inputs)]
    for operator in function.operators:
        if operator.name == "CALL_ONCE":
            importer.run(callees(file, operator)[0], [])
    initial = {}
    for variable, value in importer.variables.items():
        name = fresh_name("state", {node.name for node in graph.nodes})
        initial[name] = importer.knowledge.array(value)
        importer.variables[variable] = graph.input(name, value.shape, value.dtype)
    kept = dict(zip(initial, importer.variables))
    for slot, tensor in zip(function.outputs, importer.run(function, inputs)):
        graph.output(tensor, name=signature.output_names.get(slot) or slot.name)
    if len(importer.variables) > len(kept):
        raise UnsupportedError("a variable is assigned that has no first value in this signature")
    for name, variable in kept.items():
        graph.output(importer.variables[variable], name=f"next_{name}")
    if kept:
        graph.convention = Stateful(graph.name, {tensor.name: tensor.dtype for tensor in graph.inputs}, initial)
    graph.drop_dead_nodes()
    return graph
