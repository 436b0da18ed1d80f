"""Common subexpressions: equal operators on equal operands are computed once.

before:  s = add(a, b)
         t = add(b, a)
         y = mul(s, t)
after:   s = add(a, b)
         y = mul(s, s)
"""

from collections.abc import Hashable
from typing import Any

from polyc.graph.dag import Node
from polyc.graph.passes.engine import Rule

_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne"})


def rules() -> tuple[Rule, ...]:
    """The rules for one sweep; they remember the nodes seen."""
    seen: dict[Hashable, Node] = {}

    def share(node: Node) -> Any:
        """A node that equals an earlier one is replaced by it.

        before:  s = exp(x)
                 t = exp(x)
                 y = add(s, t)
        after:   s = exp(x)
                 y = add(s, s)
        """
        operands = [(tensor.node.position, tensor.index) for tensor in node.inputs]
        if node.op in _COMMUTATIVE:
            operands.sort()
        first = seen.setdefault((node.op, *operands, node.attribute_key), node)
        return None if first is node else first.outputs

    return (Rule((), share),)
