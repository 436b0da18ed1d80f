"""Composite operators become primitives, so that later passes treat a layer alike however it was spelled."""

from typing import Any

from polyc.graph.dag import Node
from polyc.graph.ops import Kind, lookup
from polyc.graph.passes.engine import rule


@rule(Kind.COMPOSITE)
def expand(node: Node) -> Any:
    return lookup(node.op).define(*node.inputs, **node.attributes)


RULES = (expand,)
