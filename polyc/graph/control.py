"""Operators that hold graphs: `if`, `while` and `scan`. Each lowers, with its graphs, to one kernel."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyc.errors import ShapeError
from polyc.graph import shapes
from polyc.graph.cost import Costs
from polyc.graph.dag import Dag, Tensor
from polyc.graph.evaluation import Evaluation
from polyc.graph.ops import Kind, Lazy, Lowering, primitive
from polyc.graph.ops.ordering import while_loop
from polyc.graph.shapes import Size
from polyc.graph.values import Context, apply
from polyc.ir import BOOL, INDEX, Buffer, Expr, Var, build
from polyc.ir.traversal import substitute


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A graph as an attribute. Its node has the attribute `sizes`, with a value for each of `symbols`."""

    graph: Dag
    symbols: tuple[Var, ...]

    def __repr__(self) -> str:
        """Graphs that compute different things differ in this text."""
        number = {tensor: n for n, tensor in enumerate(t for node in self.graph.nodes for t in node.outputs)}
        digest = hashlib.sha256(repr((self.symbols, [number[t] for t in self.graph.outputs])).encode())
        for node in self.graph.nodes:
            held = node.output.array.tobytes() if node.output.array is not None else sorted(node.attributes.items())
            types = [(t.dtype, t.extents) for t in node.outputs]
            digest.update(repr((node.op, [number[t] for t in node.inputs], held, types)).encode())
        return f"<graph {self.graph.name} of {len(self.graph.nodes)} nodes, {digest.hexdigest()[:32]}>"

    def optimized(self, passes: Callable[[Dag], Dag], costs: Costs) -> Subgraph:
        """What is compiled in its place. A plain subgraph is lowered as it stands."""
        return self

    def run(
        self, context: Context, inputs: Sequence[Any], sizes: Sequence[Size], states: Sequence[Buffer] = ()
    ) -> list[Any]:
        """`states` are where the first outputs will go, so they may be stored there. Some may hold inputs."""
        return self.graph.replay(_WithSizes(context, self._values(sizes)), inputs)

    def evaluate(self, arrays: Sequence[Any], sizes: Sequence[int]) -> list[np.ndarray]:
        context = Evaluation()
        return [value.array for value in self.run(context, [*map(context.constant, arrays)], sizes)]

    def types(self, sizes: Sequence[Size]) -> list[tuple[Any, tuple[Expr, ...]]]:
        """The type and extents of each output."""
        return [(tensor.dtype, _substituted(tensor.extents, self._values(sizes))) for tensor in self.graph.outputs]

    def _values(self, sizes: Sequence[Size]) -> dict[Var, Expr]:
        return dict(zip(self.symbols, shapes.extents(sizes), strict=True))


@dataclass
class _WithSizes(Context):
    """Another context, with values for the symbolic sizes in attributes."""

    inner: Context
    values: Mapping[Var, Expr]

    def apply(self, op: str, /, *inputs: Any, **attributes: Any) -> Any:
        return self.inner.apply(op, *inputs, **{key: _substituted(a, self.values) for key, a in attributes.items()})

    def constant(self, array: Any) -> Any:
        return self.inner.constant(array)


def _substituted(attribute: Any, values: Mapping[Var, Expr]) -> Any:
    if isinstance(attribute, Expr):
        return substitute(attribute, values)
    return tuple(_substituted(item, values) for item in attribute) if type(attribute) is tuple else attribute


def apply_control(op: str, inputs: Sequence[Tensor], symbols: Sequence[Var], **attributes: Any) -> tuple[Tensor, ...]:
    """Add one of this module's operators. `symbols` are the sizes that the graphs among its attributes may mention."""
    held = {key: Subgraph(a, tuple(symbols)) if isinstance(a, Dag) else a for key, a in attributes.items()}
    return apply(op, *inputs, sizes=tuple(symbols), **held)


def _write(lowering: Lowering, buffer: Buffer, value: Lazy, *outer: Expr) -> None:
    """Store a value in the buffer, or in the part of it at these leading indices."""
    shape = buffer.shape[len(outer) :]
    message = f"a subgraph gives {value.type_text} in place of {buffer.dtype}{shapes.describe(shape)}"
    if value.dtype is not buffer.dtype or value.ndim != len(shape):
        raise ShapeError(message)
    with lowering.loops([lowering.same(a, b, message) for a, b in zip(shape, value.extents)]) as at:
        lowering.builder.store(buffer[(*outer, *at)], value.at(at))


def _advance(lowering: Lowering, states: Sequence[Buffer], values: Sequence[Lazy]) -> None:
    """Replace all the states at once, since each new value may read any old one."""
    changed = [(state, value) for state, value in zip(states, values, strict=True) if value.buffer != state]
    for state, copy in [(state, lowering.copy(value, "next")) for state, value in changed]:
        _write(lowering, state, lowering.view(copy))


def _if_reference(condition: np.ndarray, *inputs: np.ndarray, then: Subgraph, otherwise: Subgraph, sizes: Any) -> Any:
    return tuple((then if condition else otherwise).evaluate(inputs, sizes))


@primitive("if", Kind.OPAQUE, _if_reference)
def if_(
    lowering: Lowering, condition: Lazy, *inputs: Lazy, then: Subgraph, otherwise: Subgraph, sizes: Sequence[Size]
) -> tuple[Lazy, ...]:
    """The outputs of one of two graphs, which both take `inputs` and agree in their types. Only that one runs."""
    builder, flag = lowering.builder, condition.at(())
    reused = _reusable(lowering, inputs, (then, otherwise))
    results = [reused.get(n) or builder.allocate("chosen", *result) for n, result in enumerate(then.types(sizes))]
    for branch, taken in ((then, flag), (otherwise, ~flag)):
        with builder.when(taken):
            values = branch.run(lowering, inputs, sizes, results)
            for number, (result, value) in enumerate(zip(results, values, strict=True)):
                if number not in reused and value.buffer != result:
                    _write(lowering, result, value)
            _advance(lowering, list(reused.values()), [values[number] for number in reused])
    return tuple(map(lowering.view, results))


def _reusable(lowering: Lowering, inputs: Sequence[Lazy], branches: Sequence[Subgraph]) -> dict[int, Buffer]:
    """By a result's number, an expendable operand that some branch returns there, as it is or with slices updated."""
    found: dict[int, Buffer] = {}
    for graph in (branch.graph for branch in branches):
        buffers = {tensor: x.buffer for tensor, x in zip(graph.inputs, inputs) if x.buffer is not None}
        for number, tensor in enumerate(graph.outputs):
            while tensor.op == "scatter_slices":
                tensor = tensor.node.inputs[0]
            if buffers.get(tensor) in lowering.expendable - set(found.values()):
                found.setdefault(number, buffers[tensor])
    return found


def _while_reference(limit: np.ndarray, *inputs: np.ndarray, body: Subgraph, sizes: Any) -> Any:
    count = len(body.graph.outputs)
    rounds, states = 0, list(inputs[:count])
    while rounds < limit and states[0]:
        states = body.evaluate([np.int64(rounds), *states, *inputs[count:]], sizes)
        rounds += 1
    return rounds, *states


@primitive("while", Kind.OPAQUE, _while_reference)
def while_(lowering: Lowering, limit: Lazy, *inputs: Lazy, body: Subgraph, sizes: Sequence[Size]) -> tuple[Lazy, ...]:
    """`states = body(round, *states, *others)` while the first state is true, for at most `limit` rounds.

    `inputs` are the first states, then the others. The results are the number of rounds, then the last states.
    """
    builder, count = lowering.builder, len(body.graph.outputs)
    if inputs[0].dtype is not BOOL or inputs[0].ndim:
        raise ShapeError(f"the condition is {inputs[0].type_text}, not one bool")
    states = [lowering.take(value, "state") for value in inputs[:count]]
    rounds = builder.allocate("rounds", INDEX)
    builder.store(rounds[()], build.ZERO)
    views = [lowering.view(buffer) for buffer in (rounds, *states)]
    with while_loop(builder, build.lt(rounds[()], limit.at(())) & states[0][()]):
        _advance(lowering, states, body.run(lowering, [*views, *inputs[count:]], sizes, states))
        builder.store(rounds[()], rounds[()] + 1)
    return tuple(views)


def _scan_reference(*inputs: np.ndarray, body: Subgraph, states: int, sequences: int, length: int, sizes: Any) -> Any:
    current, stop = list(inputs[:states]), states + sequences
    stacks = [np.empty((length, *shapes.resolve(shape, {})), t.numpy) for t, shape in body.types(sizes)[states:]]
    for step in range(length):
        results = body.evaluate([*current, *(x[step] for x in inputs[states:stop]), *inputs[stop:]], sizes)
        current = results[:states]
        for stack, result in zip(stacks, results[states:]):
            stack[step] = result
    return *current, *stacks


@primitive("scan", Kind.OPAQUE, _scan_reference)
def scan(
    lowering: Lowering, *inputs: Lazy, body: Subgraph, states: int, sequences: int, length: Size, sizes: Sequence[Size]
) -> tuple[Lazy, ...]:
    """`*states, *items = body(*states, *(x[step] for x in sequences), *others)` for `length` steps.

    `inputs` are the first states, the sequences and the others. The results are the last states and the stacked items.
    """
    builder, steps, stop = lowering.builder, shapes.extent(length), states + sequences
    for x in inputs[states:stop]:
        lowering.same(x.extents[0], steps, f"a sequence {x.type_text} does not have {shapes.describe(steps)} steps")
    current = [lowering.take(value, "state") for value in inputs[:states]]
    stacks = [builder.allocate("stack", dtype, (steps, *shape)) for dtype, shape in body.types(sizes)[states:]]
    with builder.loop("step", 0, steps) as step:
        items = [_item(lowering, x, step) for x in inputs[states:stop]]
        results = body.run(lowering, [*map(lowering.view, current), *items, *inputs[stop:]], sizes, current)
        for stack, value in zip(stacks, results[states:]):
            _write(lowering, stack, value, step)
        _advance(lowering, current, results[:states])
    return tuple(map(lowering.view, (*current, *stacks)))


def _item(lowering: Lowering, sequence: Lazy, step: Expr) -> Lazy:
    return lowering.lazy(sequence.dtype, sequence.extents[1:], lambda at: sequence.at((step, *at)))
