"""Transposes and reshapes move towards the outputs, where they meet and cancel.

This is what carries a layout across the graph, and it clears the way between a contraction and its epilogue.

before:  p = matmul(a, b)
         y = transpose(relu(transpose(p)))
after:   p = matmul(a, b)
         y = relu(p)
"""

from typing import Any

from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.ops import Kind
from polyc.graph.ops.reductions import COMBINERS
from polyc.graph.ops.views import inverse, matching_runs, permuted

# These rules cancel the views that meet, so they belong to this pass too.
from polyc.graph.passes.canonicalize import drop_unchanged, merge_reshapes, merge_transposes  # noqa: F401
from polyc.graph.passes.engine import rebuilt, rule
from polyc.graph.shapes import Extents
from polyc.ir import build


def _source(x: Tensor) -> Tensor:
    while x.op in ("transpose", "reshape"):
        x = x.node.inputs[0]
    return x


def _is_computed(x: Tensor) -> bool:
    return _source(x).node.kind is not None


def _leader(node: Node, view: str) -> Tensor | None:
    """The full-sized operand that is computed last, if it is such a view. The node will fuse with its producer."""
    full = [x for x in node.inputs if _is_computed(x) and x.extents == node.output.extents]
    last = max(full, key=lambda x: _source(x).node.position, default=None)
    return last if last is not None and last.op == view else None


def _aligned(x: Tensor, rank: int) -> Extents:
    return (build.ONE,) * (rank - x.ndim) + x.extents


@rule(Kind.ELEMENTWISE)
def transpose_after_elementwise(node: Node) -> Any:
    """The other operands are transposed the opposite way.

    before:  t = transpose(p, (1, 0))
             y = add(t, b)
    after:   s = add(p, transpose(b, (1, 0)))
             y = transpose(s, (1, 0))
    """
    leader = _leader(node, "transpose")
    if leader is None:
        return None
    perm = leader.node.attributes["perm"]
    operands = [x.reshape(_aligned(x, len(perm))).transpose(inverse(perm)) if x.ndim else x for x in node.inputs]
    return rebuilt(node, *operands).transpose(perm)


@rule("concat", "pad", "slice", "windows", *COMBINERS)
def transpose_after_axes(node: Node) -> Any:
    """Operators that name axes work as well on the axes before the transpose.

    before:  t = transpose(p, (1, 0))
             y = pad(t, ((1, 1), (0, 0)))
    after:   s = pad(p, ((0, 0), (1, 1)))
             y = transpose(s, (1, 0))
    """
    moved = [x for x in node.inputs if x.op == "transpose" and _is_computed(x)]
    if not moved or any(x not in moved and x.array is None for x in node.inputs):
        return None
    perm, attributes = moved[0].node.attributes["perm"], node.attributes
    if any(x.node.attributes["perm"] != perm for x in moved):
        return None
    back, changes = inverse(perm), dict[str, Any]()
    for key in attributes.keys() & {"pads", "starts", "steps", "shape"}:
        changes[key] = permuted(attributes[key], back)
    if "axis" in attributes:
        changes["axis"] = perm[attributes["axis"]]
    if "axes" in attributes:
        changes["axes"] = permuted(perm, attributes["axes"])
    if node.op in COMBINERS:
        changes["axes"] = sorted(changes["axes"])
    result = rebuilt(node, *(x.transpose(back) for x in node.inputs), **changes)
    if result.ndim < len(perm):
        kept = [axis for axis in perm if axis not in changes["axes"]]
        return result.transpose([sorted(kept).index(axis) for axis in kept])
    return result.transpose([*perm, *range(len(perm), result.ndim)])


@rule("reshape")
def transpose_after_reshape(node: Node) -> Any:
    """This can be done if the axes that the reshape merges were neighbours before the transpose.

    before:  t = transpose(p[2, 3, 4], (2, 0, 1))
             y = reshape(t, (4, 6))
    after:   r = reshape(p, (6, 4))
             y = transpose(r, (1, 0))
    """
    (x,), shape = node.inputs, node.output.extents
    if x.op != "transpose":
        return None
    source, perm = x.node.inputs[0], x.node.attributes["perm"]
    runs = sorted((permuted(perm, axes), targets) for axes, targets in matching_runs(x.extents, shape))
    sources = [axis for axes, _ in runs for axis in axes]
    if sources != sorted(sources):
        return None
    moved = iter([axis for _, targets in runs for axis in targets])
    order = [axis if size == build.ONE else next(moved) for axis, size in enumerate(shape)]
    return source.reshape(permuted(shape, order)).transpose(inverse(order))


def _before_reshape(part: Extents, after: Extents, before: Extents) -> Extents | None:
    """`part` broadcasts to `after`. The shape for its elements that broadcasts to `before` alike, if there is one."""
    result = [build.index(1)] * len(before)
    for axes, sources in matching_runs(after, before):
        if all(part[axis] == after[axis] for axis in axes):
            for axis in sources:
                result[axis] = before[axis]
        elif any(part[axis] != build.ONE for axis in axes):
            return None
    return tuple(result)


@rule(Kind.ELEMENTWISE)
def reshape_after_elementwise(node: Node) -> Any:
    """This can be done if each operand broadcasts as well to the shape before the reshape.

    before:  r = reshape(p[6, 4], (2, 3, 4))
             y = add(r, b[4])
    after:   s = add(p, reshape(b, (1, 4)))
             y = reshape(s, (2, 3, 4))
    """
    leader = _leader(node, "reshape")
    if leader is None or leader.node.inputs[0].node.kind is Kind.VIEW:
        return None
    before, after = leader.node.inputs[0].extents, leader.extents
    targets = [_before_reshape(_aligned(x, len(after)), after, before) for x in node.inputs]
    if None in targets:
        return None
    return rebuilt(node, *(x.reshape(shape) if x.ndim else x for x, shape in zip(node.inputs, targets))).reshape(after)


@rule(*COMBINERS)
def reshape_after_reduction(node: Node) -> Any:
    """This can be done if the folded axes are whole axes before the reshape.

    before:  r = reshape(p[6, 4], (2, 3, 4))
             y = reduce_sum(r, axes=(2,))
    after:   s = reduce_sum(p, axes=(1,), keepdims=True)
             y = reshape(s, (2, 3))
    """
    (x,) = node.inputs
    if x.op != "reshape" or x.node.inputs[0].node.kind in (None, Kind.VIEW):
        return None
    source, folded = x.node.inputs[0], shapes.axes_in(node.attributes["axes"], x.ndim)
    kept = tuple(build.ONE if axis in folded else size for axis, size in enumerate(x.extents))
    target = _before_reshape(kept, x.extents, source.extents)
    if target is None:
        return None
    axes = [axis for axis, size in enumerate(source.extents) if size != target[axis]]
    return rebuilt(node, source, axes=axes, keepdims=True).reshape(node.output.extents)
