"""Control flow, and the sequences and optionals that stay inside a model. Those are lists and None at import."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from onnx import GraphProto

from polyc.errors import InvalidModelError, ShapeError, UnsupportedError
from polyc.frontend.knowledge import Undecided
from polyc.frontend.onnx.converters.movement import pieces, unsqueezed
from polyc.frontend.onnx.registry import Call, converter
from polyc.graph import shapes
from polyc.graph.control import apply_control
from polyc.graph.dag import Dag, Tensor
from polyc.graph.values import apply
from polyc.ir import BOOL, INDEX, DType, Expr, Var, build

#: A larger branch is better compiled as kernels of the model, so the model is specialized to the condition.
_MAX_BRANCH_NODES = 64
_MAX_UNROLLED_ROUNDS = 1000

Type = tuple[DType, Sequence[Expr]]


class _NotUniform(Exception):
    """The types in a subgraph depend on the branch taken, or change from round to round."""


def subgraph(call: Call, types: Sequence[Type], fill: Callable[..., Sequence[Any]]) -> tuple[Dag, list[Tensor]]:
    """The graph whose outputs are `fill(graph, *inputs)`, and the outer tensors that its further inputs stand for."""
    graph = Dag(call.op_type.lower())
    inputs = [graph.input(f"argument{n}", extents, dtype) for n, (dtype, extents) in enumerate(types)]
    outputs = fill(graph, *inputs)
    if not all(isinstance(output, Tensor) for output in outputs):
        raise _NotUniform
    graph.output(*outputs)
    graph.drop_dead_nodes()
    return graph, [call.knowledge.captures[tensor] for tensor in graph.inputs[len(types) :]]


def control(call: Call, op: str, inputs: Sequence[Tensor], **attributes: Any) -> tuple[Tensor, ...]:
    sizes = (size for tensor in call.knowledge.root.inputs for size in tensor.extents)
    return apply_control(op, inputs, [*dict.fromkeys(size for size in sizes if isinstance(size, Var))], **attributes)


def types_of(values: Sequence[Any]) -> list[Type]:
    if not all(isinstance(value, Tensor) for value in values):
        raise _NotUniform
    return [(value.dtype, value.extents) for value in values]


@converter("If")
def if_(call: Call, condition: Tensor, *, then_branch: GraphProto, else_branch: GraphProto) -> tuple[Any, ...]:
    if call.knowledge.constant(condition) is None:
        try:
            with call.knowledge.without_oracle():
                return _branches(call, condition, then_branch, else_branch)
        except (_NotUniform, Undecided, ValueError, UnsupportedError):
            pass  # a branch need be valid only when it is taken
    return tuple(call.run_subgraph(then_branch if call.number(condition) else else_branch, []))


def _branches(call: Call, condition: Tensor, first: GraphProto, second: GraphProto) -> tuple[Tensor, ...]:
    then, early = subgraph(call, [], lambda graph: call.run_subgraph(first, [], graph))
    otherwise, late = subgraph(call, types_of(early), lambda graph, *_: call.run_subgraph(second, [], graph))
    for tensor in late:
        then.input(f"unused{len(then.inputs)}", tensor.extents, tensor.dtype)
    simple = all(len(graph.nodes) <= _MAX_BRANCH_NODES and not graph.conditions for graph in (then, otherwise))
    if not simple or types_of(then.outputs) != types_of(otherwise.outputs):
        raise _NotUniform
    return control(call, "if", [condition.reshape(()), *early, *late], then=then, otherwise=otherwise)


@converter("Loop")
def loop(
    call: Call, limit: Tensor | None = None, condition: Tensor | None = None, *states: Any, body: GraphProto
) -> tuple[Any, ...]:
    """One loop in the code if every round has the same shapes. Otherwise the rounds are written out."""
    limit = call.constant(INDEX.limits[1], INDEX) if limit is None else limit.reshape(())
    start = [call.constant(True) if condition is None else condition.reshape(()), *states]

    def one_round(graph: Dag, number: Tensor, *current: Any) -> list[Any]:
        going, *rest = call.run_subgraph(body, [number, *current], graph)
        return [going.reshape(()) if going.ndim else going, *rest]

    try:
        return _uniform_loop(call, limit, start, one_round)
    except (_NotUniform, Undecided):
        pass
    current, stacks = start, []
    for number in count():
        if number >= call.number(limit) or not call.number(current[0]):
            break
        if number == _MAX_UNROLLED_ROUNDS:
            raise UnsupportedError(f"a loop of over {number} rounds whose shapes depend on the round")
        results = one_round(call.graph, call.constant(number, INDEX), *current)
        current = results[: len(start)]
        stacks.append(results[len(start) :])
    if not stacks and call.outputs > len(states):
        raise UnsupportedError("the stacked outputs of a loop with no rounds, whose shapes depend on the round")
    return *current[1:], *(apply("concat", *(item[None] for item in items), axis=0) for items in zip(*stacks))


def _uniform_loop(call: Call, limit: Tensor, start: list[Any], one_round: Callable[..., Any]) -> tuple[Tensor, ...]:
    types, carried = types_of(start), len(start)

    def scan_step(graph: Dag, *inputs: Tensor) -> Any:
        return one_round(graph, inputs[-1], *inputs[:-1])

    body, captured = subgraph(call, [(INDEX, ()), *types], lambda *inputs: one_round(*inputs)[:carried])
    if types_of(body.outputs) != types:
        raise _NotUniform
    rounds, _, *last = control(call, "while", [limit, *start, *captured], body=body)
    if call.outputs < carried:
        return tuple(last)
    going = call.knowledge.constant(body.outputs[0])
    if body.outputs[0] is body.inputs[1] or going is not None and going.all():
        rounds = apply("where", start[0], apply("max", limit, 0), 0)
    length = call.count(rounds)
    body, captured = subgraph(call, [*types, (INDEX, ())], scan_step)
    inputs = [*start, call.iota([length]), *captured]
    return control(call, "scan", inputs, body=body, states=carried, sequences=1, length=length)[1:]


@converter("Scan")
def scan(call: Call, *inputs: Any, body: GraphProto, num_scan_inputs: int, **layout: Any) -> tuple[Tensor, ...]:
    if call.version >= 9:
        return _scan(call, inputs, body, num_scan_inputs, **layout)
    lengths, *batched = inputs
    if lengths is not None:
        raise UnsupportedError("Scan with sequence_lens")
    rows = [
        _scan(call, [x[n] for x in batched], body, num_scan_inputs, scan_input_directions=layout.get("directions", ()))
        for n in range(call.static(batched[0].extents[0]))
    ]
    return tuple(apply("concat", *(item[None] for item in items), axis=0) for items in zip(*rows))


def _scan(
    call: Call,
    inputs: Sequence[Tensor],
    proto: GraphProto,
    sequences: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Tensor, ...]:
    states, fed = len(inputs) - sequences, []
    for n, x in enumerate(inputs[states:]):
        axis = shapes.axis_in(scan_input_axes[n] if scan_input_axes else 0, x.ndim)
        x = x.transpose(axis, *shapes.replaced(range(x.ndim), axis))
        fed.append(x[::-1] if scan_input_directions and scan_input_directions[n] else x)
    try:
        types = types_of(inputs[:states]) + [(x.dtype, x.extents[1:]) for x in fed]
        body, captured = subgraph(call, types, lambda graph, *items: call.run_subgraph(proto, items, graph))
    except _NotUniform:
        raise UnsupportedError("Scan over values that are not tensors") from None
    operands, length = [*inputs[:states], *fed, *captured], fed[0].extents[0]
    results = list(control(call, "scan", operands, body=body, states=states, sequences=sequences, length=length))
    for n, x in enumerate(results[states:]):
        x = x[::-1] if scan_output_directions and scan_output_directions[n] else x
        axis = shapes.axis_in(scan_output_axes[n] if scan_output_axes else 0, x.ndim)
        results[states + n] = x.transpose(*range(1, axis + 1), 0, *range(axis + 1, x.ndim))
    return tuple(results)


@converter("SequenceEmpty", "SequenceConstruct")
def sequence(call: Call, *items: Tensor, dtype: int = 0) -> list[Tensor]:
    return list(items)


@converter("SequenceLength")
def sequence_length(call: Call, items: list[Tensor]) -> Tensor:
    return call.constant(len(items), INDEX)


@converter("SequenceAt")
def sequence_at(call: Call, items: list[Tensor], position: Tensor) -> Tensor:
    return items[call.number(position)]


@converter("SequenceInsert")
def sequence_insert(call: Call, items: list[Tensor], item: Tensor, position: Tensor | None = None) -> list[Tensor]:
    at = len(items) if position is None else call.number(position)
    if abs(at) > len(items):
        raise ShapeError(f"position {at} is outside a sequence of {len(items)}")
    return [*items[:at], item, *items[at:]]


@converter("SequenceErase")
def sequence_erase(call: Call, items: list[Tensor], position: Tensor | None = None) -> list[Tensor]:
    return list(shapes.replaced(items, shapes.axis_in(-1 if position is None else call.number(position), len(items))))


@converter("SplitToSequence")
def split_to_sequence(call: Call, x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> list[Tensor]:
    axis = shapes.axis_in(axis, x.ndim)
    if split is not None and split.ndim:
        return pieces(call, x, call.sizes(split), axis)
    length, chunk = call.static(x.extents[axis]), 1 if split is None else call.number(split)
    parts = pieces(call, x, [build.index(min(chunk, length - start)) for start in range(0, length, chunk)], axis)
    return (
        parts if keepdims or split is not None else [part.reshape(shapes.replaced(x.extents, axis)) for part in parts]
    )


@converter("ConcatFromSequence")
def concat_from_sequence(call: Call, items: list[Tensor], *, axis: int, new_axis: int) -> Tensor:
    parts = [unsqueezed(item, [axis]) for item in items] if new_axis else items
    return apply("concat", *parts, axis=shapes.axis_in(axis, parts[0].ndim))


@converter("Optional")
def optional(call: Call, value: Any = None, *, type: Any = None) -> tuple[Any]:
    return (value,)


@converter("OptionalHasElement")
def optional_has_element(call: Call, value: Any = None) -> Tensor:
    return call.constant(value is not None, BOOL)


@converter("OptionalGetElement")
def optional_get_element(call: Call, value: Any = None) -> Any:
    if value is None:
        raise InvalidModelError("the optional is empty")
    return value
