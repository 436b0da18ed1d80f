"""A graph as a list of kernels over inputs, outputs, constants and one arena. This is all that a model needs to run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from polyc.errors import UnsupportedError
from polyc.graph import shapes
from polyc.graph.cost import Costs
from polyc.graph.dag import Dag, Node, Tensor
from polyc.graph.kernels.access import identity_ties
from polyc.graph.kernels.arena import Arena, Lifetime, overlaps, place
from polyc.graph.kernels.groups import Group, partition
from polyc.graph.kernels.launch_order import Task, low_memory_order
from polyc.graph.kernels.lowering import lower_group
from polyc.graph.kernels.stages import storage_of
from polyc.graph.ops import Kind
from polyc.graph.passes.engine import pruned
from polyc.graph.storage import ALIGNMENT, in_c_order
from polyc.ir import Expr, FloatMode, Function, Var

Space = Literal["size", "input", "output", "constant", "arena"]


@dataclass(frozen=True)
class Operand:
    """Entry `number` of the plan's sizes, inputs, outputs, constants or intermediates."""

    space: Space
    number: int


@dataclass(frozen=True)
class Launch:
    """One run of a kernel, with an operand for each parameter. Launches of one `wave` may run side by side."""

    function: Function
    operands: tuple[Operand, ...]
    nodes: tuple[Node, ...]
    #: The names of the nodes of the user's graph that it computes.
    origins: tuple[str, ...]
    wave: int


@dataclass(frozen=True)
class ExecutionPlan:
    """Every array is in C order. A parameter's shape may differ from its tensor's, as a reshape does."""

    graph: Dag
    sizes: tuple[str, ...]
    constants: tuple[np.ndarray, ...]
    #: The size in bytes of each intermediate, and the waves during which it is live.
    intermediates: tuple[Expr, ...]
    lifetimes: tuple[Lifetime, ...]
    launches: tuple[Launch, ...]

    def arena(self, sizes: Mapping[str, int]) -> Arena:
        return place(self.lifetimes, shapes.resolve(self.intermediates, sizes))

    def stacking(self, costs: Costs) -> list[tuple[int, list[int]]]:
        """A placement that is valid at all sizes: each intermediate, in this order, goes above those listed with it."""
        offsets = place(self.lifetimes, [max(1, costs.extent(size)) for size in self.intermediates]).offsets
        rivals = overlaps(self.lifetimes)
        order = sorted(range(len(offsets)), key=offsets.__getitem__)
        return [(number, [other for other in rivals[number] if offsets[other] < offsets[number]]) for number in order]


def make_plan(
    source: Dag, costs: Costs, mode: FloatMode = FloatMode.DEFAULT, pinned: Sequence[Iterable[str]] = ()
) -> ExecutionPlan:
    """`source` holds primitives only. `pinned` lists the names of nodes that must be one kernel."""
    graph = _with_stored_results(source)
    groups = _ordered(partition(graph, costs, pinned), graph, costs)
    waves = _waves(groups, costs)
    last_use = {storage_of(tensor): wave for group, wave in zip(groups, waves) for tensor in group.inputs}
    crowded = {wave for wave, following in zip(waves, waves[1:]) if wave == following}
    sizes = tuple(dict.fromkeys(size.name for x in graph.inputs for size in x.extents if isinstance(size, Var)))
    homes = {tensor: Operand("input", number) for number, tensor in enumerate(graph.inputs)}
    homes |= {storage_of(tensor): Operand("output", number) for number, tensor in enumerate(graph.outputs)}
    constants: list[np.ndarray] = []
    intermediates: list[Expr] = []
    lifetimes: list[Lifetime] = []

    def operand(item: Any) -> Operand:
        if isinstance(item, Var):
            if item.name not in sizes:
                raise UnsupportedError(f"the size {item.name} is not an extent of any input, so no call can give it")
            return Operand("size", sizes.index(item.name))
        if isinstance(item, Tensor) and storage_of(item) in homes:
            return homes[storage_of(item)]
        constants.append(storage_of(item).array if isinstance(item, Tensor) else in_c_order(item))  # type: ignore[arg-type]
        result = Operand("constant", len(constants) - 1)
        if isinstance(item, Tensor):
            homes[storage_of(item)] = result
        return result

    # A node is credited to the kernel that does its arithmetic, not to those that only move its operands.
    computed = {name for node in graph.nodes if node.kind not in (None, Kind.VIEW) for name in node.origins}
    launches, functions = [], dict[Function, Function]()
    for group, wave in zip(groups, waves):
        dying = [x for x in group.inputs if last_use[storage_of(x)] == wave and storage_of(x).node.kind is not None]
        dying = [x for x in dying if homes[storage_of(x)].space == "arena" and wave not in crowded]
        overwritten = None if any(x in homes for x in group.outputs) else overwritable(group, dying)
        for result in group.outputs:
            if overwritten is not None:
                homes[result] = home = homes[storage_of(overwritten)]
                lifetimes[home.number] = lifetimes[home.number][0], last_use[result]
            elif result not in homes:
                homes[result] = Operand("arena", len(intermediates))
                intermediates.append(shapes.volume(result.extents) * result.dtype.size)
                lifetimes.append((wave, last_use[result]))
        lowered = lower_group(group, mode, overwritten)
        function = functions.setdefault(lowered.function, lowered.function)
        nodes = tuple(group.nodes)
        names = [name for node in nodes for name in node.origins if node.kind is not Kind.VIEW or name not in computed]
        origins = tuple(dict.fromkeys(names or nodes[-1].origins))
        launches.append(Launch(function, tuple(map(operand, lowered.operands)), nodes, origins, wave))
    return ExecutionPlan(graph, sizes, tuple(constants), tuple(intermediates), tuple(lifetimes), tuple(launches))


def _with_stored_results(source: Dag) -> Dag:
    """A copy in which each output has memory of its own, and each constant is in C order."""
    graph = pruned(source, type(source))
    taken: set[Tensor] = set()
    for number, tensor in enumerate(graph.outputs):
        if storage_of(tensor).node.kind is None or storage_of(tensor) in taken:
            graph.outputs[number] = graph.apply("copy", tensor)
        taken.add(storage_of(graph.outputs[number]))
    panels = {node.inputs[0].node for node in graph.nodes if node.op == "from_panels"}  # unpickling moves them
    for node in graph.nodes:
        if node.op == "constant":
            node.attributes = {"value": in_c_order(node.attributes["value"], ALIGNMENT if node in panels else 1)}
    return graph


def _ordered(groups: Sequence[Group], graph: Dag, costs: Costs) -> list[Group]:
    results = set(map(storage_of, graph.outputs))
    sizes: dict[Any, int] = {x: 0 if x in results else costs.bytes(x) for group in groups for x in group.outputs}
    reads = (dict.fromkeys(x for x in map(storage_of, group.inputs) if x in sizes) for group in groups)
    order = low_memory_order([Task(tuple(xs), tuple(group.outputs)) for xs, group in zip(reads, groups)], sizes)
    if order is None:
        raise UnsupportedError("a pinned group cannot be one kernel: a node outside it lies between two of its nodes")
    return [groups[number] for number in order]


def _waves(groups: Sequence[Group], costs: Costs) -> list[int]:
    """Neighbours share a wave if they are independent, and each is too small to divide but worth a thread."""
    machine, waves, made = costs.machine, list[int](), set[Tensor]()
    is_open = False
    for group in groups:
        tensors = group.inputs + group.outputs
        seconds = sum(map(costs.flops, group.nodes)) / machine.core_flops
        seconds += sum(map(costs.bytes, tensors)) / machine.caches[-1].bandwidth
        is_static = all(shapes.static(size) is not None for tensor in tensors for size in tensor.extents)
        is_small = is_static and machine.dispatch_seconds < seconds < 10 * machine.dispatch_seconds
        if is_open and is_small and made.isdisjoint(map(storage_of, group.inputs)):
            waves.append(waves[-1])
        else:
            waves.append(waves[-1] + 1 if waves else 0)
            made, is_open = set(), is_small and machine.cores > 1
        made.update(group.outputs)
    return waves


def overwritable(group: Group, dying: Sequence[Tensor]) -> Tensor | None:
    """An input that the result can replace, because each element is last read where the result's is written."""
    (stage, *others), result = group.stages, group.stages[0].root.output
    if others or stage.contraction is not None or stage.root.kind is not Kind.ELEMENTWISE:
        return None
    own = identity_ties(result.extents)
    for tensor in dying:
        alone = sum(storage_of(other) is storage_of(tensor) for other in group.inputs) == 1
        if alone and (tensor.dtype, tensor.extents) == (result.dtype, result.extents):
            depths = [
                stage.locals[r.reader].depth if r.reader in stage.locals else len(own) for r in stage.reads[tensor]
            ]
            if all(read.ties[:depth] == own[:depth] for read, depth in zip(stage.reads[tensor], depths)):
                return tensor
    return None
