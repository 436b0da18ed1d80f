"""The rewrite engine. It copies a graph node by node, and offers each copy to the rules for its operator.

Operands are therefore in normal form before a rule sees them, and one sweep suffices. The nodes that a rule builds are
offered to the rules too. The time is linear in the size of the graph, and the stack does not grow with its depth.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from polyc.errors import PolycError, ShapeError
from polyc.graph.dag import Dag, Node, Tensor
from polyc.graph.ops import Kind
from polyc.graph.shapes import as_tuple
from polyc.graph.text import node_text
from polyc.graph.verifier import same_types
from polyc.ir import FloatMode

G = TypeVar("G", bound=Dag)

_DEEPEST_REWRITE = 48


@dataclass(frozen=True)
class Rule:
    """`replace(node)` returns what stands for the node's result (a tuple for several), or None to keep it.

    `matches` holds names or kinds of operator; none means every node. A rule that changes the rounding `needs`
    a mode that allows it.
    """

    matches: tuple[str | Kind, ...]
    replace: Callable[[Node], Any]
    needs: FloatMode = FloatMode.STRICT


def rule(*matches: str | Kind, needs: FloatMode = FloatMode.STRICT) -> Callable[[Callable[[Node], Any]], Rule]:
    return lambda replace: Rule(matches, replace, needs)


def rules_in(module: ModuleType) -> list[Rule]:
    """The rules that a module imports or defines, in that order. A node is offered to them in the same order."""
    return [value for value in vars(module).values() if isinstance(value, Rule)]


class Rewriter(Dag):
    """The graph under construction that rules see."""

    def __init__(self, source: Dag, rules: Iterable[Rule]) -> None:
        super().__init__(source.name)
        self.conditions, self.convention = dict(source.conditions), source.convention
        self.uses: Counter[Tensor] = Counter()
        #: The origins of the nodes that each one has replaced.
        self.absorbed: defaultdict[Node, list[str]] = defaultdict(list)
        self._rules = tuple(rules)
        self._rules_of: dict[str, list[Rule]] = {}
        self._depth = 0

    def apply(self, op: str, /, *inputs: Any, name: str | None = None, **attributes: Any) -> Any:
        result = super().apply(op, *inputs, name=name, **attributes)
        outputs = self.normalized(self.nodes[-1])
        return outputs if isinstance(result, tuple) else outputs[0]

    def default_name(self, op: str) -> str:
        return f"{self._origins[0]}.{op}"

    def normalized(self, node: Node) -> tuple[Tensor, ...]:
        if node.op not in self._rules_of:
            self._rules_of[node.op] = [r for r in self._rules if not r.matches or {node.op, node.kind} & {*r.matches}]
        if self._depth > _DEEPEST_REWRITE:
            raise PolycError(f"the rewrite rules do not come to an end at {node_text(node)}")
        self._depth += 1
        try:
            for candidate in self._rules_of[node.op]:
                result = candidate.replace(node)
                if result is not None:
                    return self._checked(node, as_tuple(result), candidate)
            return node.outputs
        finally:
            self._depth -= 1

    def _checked(self, node: Node, results: tuple[Tensor, ...], by: Rule) -> tuple[Tensor, ...]:
        self._check_own(results)
        if not same_types(node.outputs, results):
            given = ", ".join(tensor.type_text for tensor in results)
            raise ShapeError(f"rewrite {getattr(by.replace, '__name__', '')} gives {given} for {node_text(node)}")
        for tensor in results:
            if tensor.node.position < node.position and node.kind and tensor.node.kind:
                self.absorbed[tensor.node] += node.origins
        return results


def rewrite(graph: G, rules: Iterable[Rule], mode: FloatMode = FloatMode.DEFAULT) -> G:
    """A new graph with the rules applied, and without dead nodes."""
    draft = Rewriter(graph, (candidate for candidate in rules if candidate.needs <= mode))
    nodes = graph.live_nodes()
    uses = Counter(tensor for node in nodes for tensor in node.inputs) + Counter(graph.outputs)
    new = _copy_inputs(graph, draft)
    for node in nodes:
        if node.op != "input":
            with draft.named(*node.origins):
                results = draft.normalized(_copy_node(node, draft, new))
            for old, tensor in zip(node.outputs, results):
                new[old] = tensor
                draft.uses[tensor] += uses[old]
    draft.outputs, draft.output_names = [new[tensor] for tensor in graph.outputs], graph.output_names
    kept = {name for node in draft.live_nodes() if node.kind for name in node.origins}
    for node, origins in draft.absorbed.items():
        node.origins += tuple(name for name in dict.fromkeys(origins) if name not in kept)
    return pruned(draft, type(graph))


def pruned(graph: Dag, kind: type[G]) -> G:
    """A copy of the live nodes, as a graph of this class."""
    result = kind(graph.name)
    result.conditions, result.convention = dict(graph.conditions), graph.convention
    new = _copy_inputs(graph, result)
    for node in graph.live_nodes():
        if node.op != "input":
            with result.named(*node.origins):
                new.update(zip(node.outputs, _copy_node(node, result, new).outputs))
    result.outputs, result.output_names = [new[tensor] for tensor in graph.outputs], list(graph.output_names)
    return result


def used_once(tensor: Tensor) -> bool:
    """Did the source graph read it once at most? This is for judging profit; nothing may rest on it."""
    return tensor.context.uses[tensor] <= 1


def rebuilt(node: Node, *inputs: Any, **changes: Any) -> Any:
    """The node's operator on other operands, with some attributes changed."""
    return node.output.context.apply(node.op, *inputs, **{**node.attributes, **changes})


def frozen_constant(graph: Dag, array: Any) -> Tensor:
    """A constant that takes this array over, without a copy."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return graph.constant(view)


def uniform_value(tensor: Tensor) -> Any:
    """The number that every element is known to be, or None."""
    while tensor.op == "broadcast":
        tensor = tensor.node.inputs[0]
    if tensor.op == "full":
        return tensor.dtype.normalize(tensor.node.attributes["value"])
    array = tensor.array
    if array is None or not array.size or array.flat[0] != array.flat[-1]:
        return None
    bits = array.view(f"u{array.itemsize}")
    return array.flat[0].item() if array.size == 1 or (bits == bits.flat[0]).all() else None


def either_order(operands: Sequence[Tensor]) -> tuple[tuple[Tensor, Tensor], ...]:
    first, second = operands
    return (first, second), (second, first)


def _copy_inputs(source: Dag, target: Dag) -> dict[Tensor, Tensor]:
    return {tensor: target.input(tensor.name, tensor.extents, tensor.dtype) for tensor in source.inputs}


def _copy_node(node: Node, target: Dag, new: dict[Tensor, Tensor]) -> Node:
    inputs = [new[tensor] for tensor in node.inputs]
    if any(a.extents != b.extents for a, b in zip(inputs, node.inputs)):
        Dag.apply(target, node.op, *inputs, name=node.name, **node.attributes)
        return target.nodes[-1]
    return target.append(node.op, inputs, node.attributes, [(t.dtype, t.extents) for t in node.outputs], node.name)
