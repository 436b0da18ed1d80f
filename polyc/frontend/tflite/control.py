"""Branches, loops, calls and resource variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.tflite.registry import Call, Scope, Takes, converter
from polyc.graph.control import apply_control
from polyc.graph.dag import Dag, Tensor
from polyc.graph.shapes import Extents
from polyc.ir import INDEX, DType, Var

Type = tuple[DType, Extents]


def types_of(tensors: Sequence[Tensor]) -> list[Type]:
    return [(x.dtype, x.extents) for x in tensors]


def subgraph(call: Call, types: Sequence[Type], fill: Callable[[Scope, list[Tensor]], Sequence[Tensor]]) -> Dag:
    """The graph whose outputs are `fill(scope, inputs)`."""
    graph = Dag(call.operator.name.lower())
    inputs = [graph.input(f"argument{n}", extents, dtype) for n, (dtype, extents) in enumerate(types)]
    graph.output(*fill(call.scope.inside(graph), inputs))
    graph.drop_dead_nodes()
    return graph


def control(call: Call, op: str, inputs: Sequence[Tensor], **attributes: Any) -> tuple[Tensor, ...]:
    sizes = (size for tensor in call.scope.knowledge.root.inputs for size in tensor.extents)
    return apply_control(op, inputs, [*dict.fromkeys(size for size in sizes if isinstance(size, Var))], **attributes)


@converter("IF", takes=Takes.STORED)
def if_(call: Call, condition: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    def branch(function: int) -> Dag:
        return subgraph(call, types_of(inputs), lambda scope, own: scope.inline(function, own))

    then, otherwise = branch(call.options.thenSubgraphIndex), branch(call.options.elseSubgraphIndex)
    if types_of(then.outputs) != types_of(otherwise.outputs):
        raise UnsupportedError("the branches give different shapes")
    return control(call, "if", [condition.reshape(()), *inputs], then=then, otherwise=otherwise)


@converter("WHILE", takes=Takes.STORED)
def while_(call: Call, *states: Tensor) -> tuple[Tensor, ...]:
    def tested(scope: Scope, values: Sequence[Tensor]) -> list[Tensor]:
        """The states of polyc's loop, of which the first says whether to go on."""
        (going,) = scope.inline(call.options.condSubgraphIndex, values)
        return [going.reshape(()), *values]

    def advance(scope: Scope, inputs: Sequence[Tensor]) -> list[Tensor]:
        _round, _going, *old = inputs
        new = scope.inline(call.options.bodySubgraphIndex, old)
        if types_of(new) != types_of(old):
            raise UnsupportedError("a shape changes from round to round")
        return tested(scope, new)

    initial = tested(call.scope, states)
    body = subgraph(call, [(INDEX, ()), *types_of(initial)], advance)
    endless = call.graph.constant(INDEX.numpy.type(INDEX.limits[1]))
    return control(call, "while", [endless, *initial], body=body)[2:]


@converter("STABLEHLO_COMPOSITE", takes=Takes.STORED)
def composite(call: Call, *inputs: Tensor) -> tuple[Tensor, ...]:
    return tuple(call.scope.inline(call.options.decompositionSubgraphIndex, inputs))


@converter("CALL_ONCE")
def call_once(call: Call) -> tuple[()]:
    """It has run at import, to give the variables their first values."""
    return ()


@converter("VAR_HANDLE")
def variable_handle(call: Call) -> str:
    return repr((call.options.container or b"", call.options.sharedName))


@converter("READ_VARIABLE", takes=Takes.STORED)
def read_variable(call: Call, handle: str) -> Tensor:
    if handle not in call.scope.variables:
        raise UnsupportedError("the variable has no first value in this signature")
    return call.scope.variables[handle]


@converter("ASSIGN_VARIABLE", takes=Takes.STORED)
def assign_variable(call: Call, handle: str, value: Tensor) -> tuple[()]:
    call.scope.variables[handle] = value
    return ()
