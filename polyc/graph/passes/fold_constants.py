"""What depends on constants and static shapes alone is computed at compile time.

before:  c = mul(constant(2), constant(3))
         y = add(x, c)
after:   y = add(x, constant(6))
"""

from typing import Any

from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.evaluation import Evaluation
from polyc.graph.passes.engine import frozen_constant, rule
from polyc.graph.shapes import as_tuple
from polyc.ir import Expr

#: A result with more elements than this, and than its operands, is cheaper to compute than to store and load.
LARGEST_GROWTH = 1 << 16
_MOST_ROUNDS = 256


@rule("if")
def take_branch(node: Node) -> Any:
    """A branch on a constant is replaced by the graph of the arm that it takes.

    before:  y = if(constant(True), x, then={exp}, otherwise={neg})
    after:   y = exp(x)
    """
    condition, *inputs = node.inputs
    if condition.array is None:
        return None
    branch = node.attributes["then" if condition.array else "otherwise"]
    return tuple(branch.run(condition.context, inputs, node.attributes["sizes"]))


@rule()
def fold(node: Node) -> Any:
    """A node whose operands are all constants is evaluated, unless its result is much larger than they are.

    before:  y = sqrt(constant([4, 9]))
    after:   y = constant([2, 3])
    """
    if (
        node.kind is None
        or _is_long_loop(node)
        or any(x.op != "constant" for x in node.inputs)
        or _is_symbolic(tuple(node.attributes.values()))
    ):
        return None
    sizes = [_size(tensor) for tensor in node.outputs]
    if None in sizes or sum(sizes) > max(LARGEST_GROWTH, sum(map(_size, node.inputs))):
        return None
    context = Evaluation()
    try:
        result = context.apply(node.op, *(context.constant(x.array) for x in node.inputs), **node.attributes)
    except (IndexError, ZeroDivisionError):
        return None  # the call will raise it
    return tuple(frozen_constant(node.output.context, value.array) for value in as_tuple(result))


def _is_long_loop(node: Node) -> bool:
    """Compiled code runs these sooner than NumPy would, and a `while` may never end."""
    if node.op == "while":
        return node.inputs[0].array is None or node.inputs[0].array.item() > _MOST_ROUNDS
    return node.op == "scan" and (shapes.static(shapes.extent(node.attributes["length"])) or 0) > _MOST_ROUNDS


def _size(tensor: Tensor) -> Any:
    return shapes.static(shapes.volume(tensor.extents))


def _is_symbolic(attribute: Any) -> bool:
    return isinstance(attribute, Expr) or isinstance(attribute, tuple) and any(map(_is_symbolic, attribute))
