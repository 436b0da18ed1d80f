"""The invariants of a graph, which every pass must keep."""

from __future__ import annotations

from collections.abc import Sequence

from polyc.errors import InternalError
from polyc.graph import shapes
from polyc.graph.dag import Dag, Tensor
from polyc.graph.ops import Inference
from polyc.graph.shapes import as_tuple
from polyc.graph.text import node_text
from polyc.graph.values import Value


def verify(graph: Dag, infer: bool = False) -> None:
    """Check order, ownership and names. With `infer`, also check every node's types against its operator's rule."""
    defined: set[Tensor] = set()
    for position, node in enumerate(graph.nodes):
        if node.position != position or not defined.issuperset(node.inputs):
            raise InternalError(f"an operand is not defined before its use: {node_text(node)}")
        defined.update(node.outputs)
        if infer and node.kind is not None:
            inference = Inference()
            result = inference.lower(node.op, *map(inference.placeholder, node.inputs), **node.attributes)
            if not same_types(node.outputs, as_tuple(result)):
                raise InternalError(f"the type breaks the operator's rule: {node_text(node)}")
    if not defined.issuperset((*graph.inputs, *graph.outputs)):
        raise InternalError(f"an input or output of {graph.name} is not among its nodes")
    if len({node.name for node in graph.nodes}) < len(graph.nodes):
        raise InternalError(f"two nodes of {graph.name} have one name")


def same_types(first: Sequence[Value], second: Sequence[Value]) -> bool:
    """Symbolic extents that are spelled differently may be equal under the graph's conditions, and pass."""
    return len(first) == len(second) and all(map(_same_type, first, second))


def _same_type(first: Value, second: Value) -> bool:
    if first.dtype is not second.dtype or first.ndim != second.ndim:
        return False
    pairs = zip(first.extents, second.extents)
    return all(a == b or shapes.static(a) is None or shapes.static(b) is None for a, b in pairs)
