"""Common subexpressions: equal operators on equal operands are computed once."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from polyc.graph.dag import Node
from polyc.graph.passes.engine import Rule

_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne"})

#: Arrays up to this size are compared by content, and larger ones by the memory that they view.
_LARGEST_COMPARED = 1 << 14


def rules() -> tuple[Rule, ...]:
    """The rules for one sweep; they remember the nodes seen."""
    seen: dict[Hashable, Node] = {}

    def share(node: Node) -> Any:
        operands = [(tensor.node.position, tensor.index) for tensor in node.inputs]
        if node.op in _COMMUTATIVE:
            operands.sort()
        first = seen.setdefault((node.op, *operands, _key(tuple(sorted(node.attributes.items())))), node)
        return None if first is node else first.outputs

    return (Rule((), share),)


def _key(attribute: Any) -> Hashable:
    if isinstance(attribute, tuple):
        return tuple(map(_key, attribute))
    if isinstance(attribute, np.ndarray):
        small = attribute.nbytes <= _LARGEST_COMPARED
        content = attribute.tobytes() if small else (attribute.ctypes.data, attribute.strides)
        return attribute.dtype, attribute.shape, content
    if isinstance(attribute, float):
        return attribute.hex(), float  # the two zeros differ
    return attribute if isinstance(attribute, Hashable) else id(attribute)
