"""Composite operators become primitives, so that later passes treat a layer alike however it was spelled.

before:  y = reduce_mean(x[8])
after:   total = reduce_sum(x)
         y = div(total, 8)
"""

from typing import Any

from polyc.graph.dag import Node
from polyc.graph.ops import Kind, lookup
from polyc.graph.passes.engine import rule


@rule(Kind.COMPOSITE)
def expand(node: Node) -> Any:
    """A composite is replaced by its definition, whose nodes are rewritten in turn.

    before:  y = divisor(x)
    after:   y = checked(ne(x, 0), x)
    """
    return lookup(node.op).define(*node.inputs, **node.attributes)
