"""Groups of stages. Each group becomes one kernel.

Most groups are one stage. Padding joins the stage that reads it, and the stages of attention share their batch loop:

    for b, i, j: s[b, i, j] = ...                 for b:
    for b, i:    p[b, i, :] = ...        ->           for i, j: s[i, j] = ...
    for b, i, j: y[b, i, j] = ...                     for i:    p[i, :] = ...
                                                      for i, j: y[b, i, j] = ...
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from polyc.graph.cost import Costs
from polyc.graph.dag import Dag, Node, Tensor
from polyc.graph.kernels.stages import Stage, common_ties, cut_into_stages, is_literal, storage_of
from polyc.graph.ops import Kind
from polyc.ir import build


@dataclass(eq=False)
class Group:
    """The stages run in order inside shared loops: `shared[stage]` lists the axes of its core that those run over."""

    stages: list[Stage]
    shared: dict[Stage, tuple[int, ...]] = field(default_factory=dict)
    #: What it reads of other groups' results, inputs and constants, and what it stores for others.
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

    @property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(node for stage in self.stages for node in reversed(stage.nodes)))


def partition(graph: Dag, costs: Costs, pinned: Sequence[Iterable[str]] = ()) -> list[Group]:
    """The groups of a graph of primitives. Each list of names in `pinned` is one group, which nothing else joins."""
    pin_of_name = {name: number for number, names in enumerate(pinned) for name in names}
    pins = {node: pin_of_name[name] for node in graph.nodes for name in node.origins if name in pin_of_name}
    stages = cut_into_stages(graph, costs, pins)
    readers: defaultdict[Tensor, set[Stage]] = defaultdict(set)
    for stage in stages:
        for tensor in stage.reads:
            readers[storage_of(tensor)].add(stage)
    results = set(map(storage_of, graph.outputs))
    private = {s.root.output: s for s in stages if len(readers[s.root.output]) == 1 and s.root not in pins}
    private = {tensor: stage for tensor, stage in private.items() if tensor not in results}
    group_of: dict[Stage, Group] = {}
    group_of_pin: defaultdict[int, Group] = defaultdict(lambda: Group([]))
    for stage in reversed(stages):
        if stage.root in pins:
            group_of[stage] = group_of_pin[pins[stage.root]]
            group_of[stage].stages.insert(0, stage)
        elif stage not in group_of:
            group = _batched_chain(stage, private, costs) or Group([*_preparations(stage, private), stage])
            group_of.update(dict.fromkeys(group.stages, group))
    groups = list(dict.fromkeys(group_of[stage] for stage in stages))
    for group in groups:
        made = [tensor for stage in group.stages for tensor in stage.root.outputs]
        read = dict.fromkeys(tensor for stage in group.stages for tensor in _leaves(stage))
        group.inputs = [tensor for tensor in read if not is_literal(tensor) and storage_of(tensor) not in made]
        group.outputs = [tensor for tensor in made if tensor in results or readers[tensor] - set(group.stages)]
    return groups


def _leaves(stage: Stage) -> list[Tensor]:
    """What the stage reads, from left to right."""
    members, pending, found = set(stage.nodes[1:]), list(reversed(stage.root.inputs)), []
    while pending:
        tensor = pending.pop()
        if tensor in stage.reads:
            found.append(tensor)
        elif tensor.node in members:
            members.remove(tensor.node)
            pending += reversed(tensor.node.inputs)
    return found


def _preparations(stage: Stage, private: Mapping[Tensor, Stage]) -> list[Stage]:
    """The stages that only pad an operand for this one. They are the first loops of its kernel."""
    feeders = dict.fromkeys(private[x] for x in map(storage_of, stage.reads) if x in private)
    return [s for s in feeders if s.root.op == "pad" and stage.locals and all(n.kind is Kind.VIEW for n in s.nodes)]


def _batched_chain(last: Stage, private: Mapping[Tensor, Stage], costs: Costs) -> Group | None:
    """Attention: a batched product, work on its rows, and another product, one matrix at a time.

    If that is too large for the cache, the scheduler cuts the kernel into strips of rows.
    """
    product = last.contraction
    if (
        product is None
        or product.op != "matmul"
        or product.inputs[0] not in private
        or last.core is not last.root.output
    ):
        return None
    if min(x.ndim for x in product.inputs) < 3:
        return None
    batch = [tie for tie in last.locals[product.output].ties[:-2] if tie is not None]
    group, stage, tensor = Group([last], {last: tuple(batch)}), last, product.inputs[0]
    while tensor in private:
        ties, earlier = common_ties(stage.reads[tensor]), private[tensor]
        if any(axis not in ties for axis in group.shared[stage]):
            return None
        axes = tuple(ties.index(axis) for axis in group.shared[stage])
        inner = tuple(size for axis, size in enumerate(tensor.extents) if axis not in axes)
        is_small = costs.stays_in_cache(costs.elements(inner) * tensor.dtype.size, 1)
        if not _can_share(earlier, axes) or is_small and not batch:
            return None
        if any(other is not tensor and storage_of(other) is tensor for other in stage.reads):
            return None
        group.stages.insert(0, earlier)
        group.shared[earlier], stage = axes, earlier
        if earlier.contraction is not None:
            return group
        tensor = next((x for x in stage.reads if x in private and x.extents == tensor.extents), tensor)
        if tensor is stage.root.output:
            return None
    return None


def _can_share(stage: Stage, axes: tuple[int, ...]) -> bool:
    """Can the loops over these axes go outermost, without taking rows or columns from a register tile?"""
    if stage.root.kind is Kind.OPAQUE or stage.root.op in ("pad", "concat"):
        return False
    if stage.contraction is not None:
        ties = stage.locals[stage.contraction.output].ties
        return stage.contraction.op == "matmul" and {*axes} <= {*ties[:-2]}
    leading = [axis for axis, size in enumerate(stage.core.extents) if size != build.ONE][: len(axes)]
    return sorted(axes) == leading and all(
        location.depth > max(leading, default=-1) for location in stage.locals.values()
    )
