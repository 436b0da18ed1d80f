"""The body of a loop or a branch, optimized and fused like a model, but emitted inside the kernel that holds it.

A loop's states are updated where they lie, once nothing needs their old values:

    for step:                                   for step:
        t = x[i] * 2                                t = x[i] * 2
        y = copy of x; y[i] = t         ->          x[i] = t
        w = v + t                                   for j: v[j] += t
        x, v = y, w
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any

from polyc.graph.control import Subgraph
from polyc.graph.cost import Costs
from polyc.graph.dag import Dag, Tensor
from polyc.graph.kernels.groups import Group
from polyc.graph.kernels.nests import KernelLowering, Nest
from polyc.graph.kernels.plan import overwritable
from polyc.graph.kernels.stages import Stage, cut_into_stages, storage_of
from polyc.graph.ops import Inference, Kind, Lazy
from polyc.graph.shapes import Size, as_tuple
from polyc.graph.values import Context
from polyc.ir import Buffer


@dataclass(frozen=True, eq=False, repr=False)
class FusedSubgraph(Subgraph):
    """Its shapes are static. It has `costs` once the passes have been over it."""

    symbols: tuple[()] = ()
    costs: Costs | None = None

    def optimized(self, passes: Callable[[Dag], Dag], costs: Costs) -> Subgraph:
        return replace(self, graph=passes(self.graph), costs=costs)

    def run(
        self, context: Context, inputs: Sequence[Any], sizes: Sequence[Size], states: Sequence[Buffer] = ()
    ) -> list[Any]:
        if isinstance(context, Inference):
            return [context.placeholder(tensor) for tensor in self.graph.outputs]
        if isinstance(context, KernelLowering) and self.costs is not None:
            return _Emitter(context, self.graph, inputs, states).emit(cut_into_stages(self.graph, self.costs, {}))
        return super().run(context, inputs, sizes)


class _Emitter:
    def __init__(self, lowering: KernelLowering, graph: Dag, inputs: Sequence[Lazy], states: Sequence[Buffer]) -> None:
        self.lowering, self.graph = lowering, graph
        self.values = dict(zip(graph.inputs, inputs, strict=True))
        self.updates = list(zip(graph.outputs, states))
        #: The buffers that the body may overwrite, and the tensor that each holds, if any.
        self.held: dict[Any, Any] = dict.fromkeys(states)
        self.held |= {x.buffer: tensor for tensor, x in self.values.items() if x.buffer in states}
        #: The reads still to come of each stored tensor. An output is read after all the stages.
        self.readers = Counter(map(storage_of, graph.outputs))

    def emit(self, stages: Sequence[Stage]) -> list[Lazy]:
        self.readers.update(storage_of(tensor) for stage in stages for tensor in stage.reads)
        for stage in self._ordered(stages):
            self.readers.subtract(map(storage_of, stage.reads))
            self.lowering.builder.location = replace(self.lowering.builder.location, text=stage.root.op)
            results = self._opaque(stage) if stage.root.kind is Kind.OPAQUE else [self._nest(stage)]
            self.values.update(zip(stage.root.outputs, results))
        outputs = [self._value(tensor) for tensor in self.graph.outputs]
        for number, (_, state) in enumerate(self.updates):
            if self._is_free(state):
                self.lowering.store(state, outputs[number])
                outputs[number] = self.lowering.view(state)
        return outputs

    def _ordered(self, stages: Sequence[Stage]) -> list[Stage]:
        """Stages that could overwrite something wait for the others, which may still read it."""
        makers = {tensor: stage for stage in stages for tensor in stage.root.outputs}
        sorter = TopologicalSorter({s: [makers[x] for x in map(storage_of, s.reads) if x in makers] for s in stages})
        sorter.prepare()
        updated = {tensor for tensor, _ in self.updates}
        order, ready = [], list(sorter.get_ready())
        while ready:
            order.append(min(ready, key=lambda s: (s.root.kind is Kind.OPAQUE, s.root.output in updated)))
            ready.remove(order[-1])
            sorter.done(order[-1])
            ready += sorter.get_ready()
        return order

    def _nest(self, stage: Stage) -> Lazy:
        lowering, result = self.lowering, stage.root.output
        places = (state for tensor, state in self.updates if tensor is result and self._can_write(stage, state))
        buffer = next(places, None) or lowering.builder.allocate(result.op, result.dtype, result.extents)
        Nest(lowering, stage, {tensor: self._value(tensor) for tensor in stage.reads}).emit(lowering.view(buffer), {})
        self.held[buffer] = result
        return lowering.view(buffer)

    def _opaque(self, stage: Stage) -> Sequence[Lazy]:
        lowering, node = self.lowering, stage.root
        operands, uses = [self._value(tensor) for tensor in node.inputs], Counter(map(storage_of, node.inputs))
        spent = {buffer for buffer, tensor in self.held.items() if uses[tensor] == 1 and self._is_free(buffer)}
        lowering.expendable = set(spent)
        results = as_tuple(lowering.apply(node.op, *operands, **node.attributes))
        lowering.expendable = set()
        borrowed = {self._value(tensor).buffer for tensor in uses} - spent
        owned = []
        for tensor, value in zip(node.outputs, results):
            is_own = value.buffer is not None and value.buffer not in borrowed
            owned.append(value if is_own else lowering.view(lowering.copy(value)))
            self.held[owned[-1].buffer] = tensor
        return owned

    def _can_write(self, stage: Stage, state: Buffer) -> bool:
        old = self.held[state]
        if not self._is_free(state):
            return False
        if old not in map(storage_of, stage.reads):
            return True
        return old in stage.reads and overwritable(Group([stage], inputs=list(stage.reads)), [old]) is not None

    def _is_free(self, buffer: Buffer | None) -> bool:
        return not self.readers[self.held[buffer]]

    def _value(self, tensor: Tensor) -> Lazy:
        if tensor not in self.values and tensor.array is not None:
            self.values[tensor] = self.lowering.constant(tensor.array)
        if tensor in self.values:
            return self.values[tensor]
        return self.lowering.apply("reshape", self._value(storage_of(tensor)), shape=tensor.extents)
