"""Converting the operators of a file's functions, one after another."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from polyc.errors import InvalidModelError, ShapeError, UnsupportedError
from polyc.frontend.knowledge import Knowledge, Undecided
from polyc.frontend.tflite.activations import activated
from polyc.frontend.tflite.files import File, Function, Operator, Slot
from polyc.frontend.tflite.registry import CONVERTERS, Call, Converter, Takes
from polyc.graph.dag import Dag, Tensor
from polyc.graph.shapes import as_tuple

#: The options that hold the number of another function.
_CALLEES = [f"{role}SubgraphIndex" for role in ("then", "else", "cond", "body", "init", "decomposition")]


def callees(file: File, operator: Operator) -> list[Function]:
    numbers = [getattr(operator.options, name) for name in _CALLEES if hasattr(operator.options, name)]
    if not all(0 <= number < len(file.functions) for number in numbers):
        raise InvalidModelError(f"{operator.name} calls a subgraph that the file does not have")
    return [file.functions[number] for number in numbers]


def lacks(file: File, function: Function, callers: tuple[Function, ...] = ()) -> Iterator[str]:
    """Each use of an operator or of a type that polyc does not have, here or in a function that this one calls."""
    if any(function is caller for caller in callers):
        raise InvalidModelError("a subgraph calls itself")
    yield from (slot.lack for slot in function.inputs if slot.lack)
    for operator in function.operators:
        if operator.name not in CONVERTERS:
            yield operator.name
        yield from (slot.lack for slot in (*operator.inputs, *operator.outputs) if slot and slot.lack)
        for callee in callees(file, operator):
            yield from lacks(file, callee, (*callers, function))


@dataclass
class Importer:
    """Fills one graph. `state` has the resource variables, and is None inside a branch or a loop."""

    file: File
    graph: Dag
    knowledge: Knowledge
    state: dict[str, Tensor] | None

    @property
    def variables(self) -> dict[str, Tensor]:
        if self.state is None:
            raise UnsupportedError("a variable inside a branch or a loop")
        return self.state

    def inside(self, graph: Dag) -> Importer:
        return replace(self, graph=graph, state=None)

    def inline(self, function: int, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self.run(self.file.functions[function], inputs)

    def run(self, function: Function, inputs: Sequence[Tensor]) -> list[Tensor]:
        if len(inputs) != len(function.inputs):
            raise InvalidModelError(f"a subgraph of {len(function.inputs)} inputs is given {len(inputs)}")
        values: dict[Slot, Any] = dict(zip(function.inputs, inputs))
        for operator in function.operators:
            name = next((slot.name for slot in operator.outputs if slot.name), operator.name.lower())
            subject = f"{operator.name} at {name}"
            try:
                with self.graph.named(name):
                    values.update(zip(operator.outputs, self._convert(operator, values), strict=True))
            except Undecided:
                raise Undecided(subject) from None
            except UnsupportedError as error:
                raise UnsupportedError(f"{subject}: {error.cause}") from None
            except ShapeError as error:
                raise ShapeError(f"{subject}: {error}") from None
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                raise InvalidModelError(f"{subject}: {error}") from error
        return [self._value(slot, values) for slot in function.outputs]

    def _value(self, slot: Slot, values: dict[Slot, Any]) -> Any:
        if slot not in values:
            if slot.is_variable:
                raise UnsupportedError(f"{slot.name} is the state of a recurrent layer, which only that layer may read")
            if slot.array is not None:
                values[slot] = self.graph.constant(slot.array)
            elif 0 in slot.shape:
                values[slot] = self.graph.apply("full", shape=slot.shape, value=0, dtype=slot.dtype)
            else:
                raise InvalidModelError(f"tensor {slot.name} is read before it has a value")
        return values[slot]

    def _convert(self, operator: Operator, values: dict[Slot, Any]) -> list[Any]:
        call, converter = Call(self, operator), CONVERTERS[operator.name]
        inputs = [
            None if slot is None or slot.is_variable and converter.recurrent else self._value(slot, values)
            for slot in operator.inputs
        ]
        if _takes_reals(converter, operator):
            inputs = [x if x is None else call.real(position, x) for position, x in enumerate(inputs)]
        try:
            inspect.signature(converter.convert).bind(call, *inputs)
        except TypeError:
            raise InvalidModelError(f"it cannot have {len(inputs)} inputs") from None
        results = as_tuple(converter.convert(call, *inputs))
        activation = 0 if converter.recurrent else call.option("fusedActivationFunction", 0)
        return [_finished(x, slot, activation) for x, slot in zip(results, operator.outputs, strict=True)]


def _takes_reals(converter: Converter, operator: Operator) -> bool:
    if converter.takes is not Takes.EITHER:
        return converter.takes is Takes.REAL
    given = [slot.quantization for slot in (*operator.inputs, *operator.outputs) if slot and slot.quantization]
    if any(slot.dtype and slot.dtype.is_float for slot in operator.outputs):
        return True
    return any(each.scale.ndim or not each.same_as(given[0]) for each in given)


def _finished(x: Any, slot: Slot, activation: int) -> Any:
    """A result after its fused activation, as the file stores it."""
    if slot.dtype is None:  # the handle of a variable
        return x
    if slot.quantization and x.dtype.is_float:
        return slot.quantization.stored(activated(x, activation))
    if x.dtype.is_float and not slot.dtype.is_float:
        raise UnsupportedError(f"a result of {slot.dtype} that has no scale")
    return activated(x, activation, slot.quantization).astype(slot.dtype)
