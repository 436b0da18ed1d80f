"""One spelling for each computation: no view that does nothing, no two views of a kind in a row, constants last.

before:  y = transpose(transpose(x, (1, 0)), (1, 0))
         z = add(2, y)
after:   z = add(x, 2)
"""

from typing import Any

from polyc.graph import shapes
from polyc.graph.dag import Node
from polyc.graph.ops import Kind
from polyc.graph.ops.views import permuted
from polyc.graph.passes.engine import rebuilt, rule
from polyc.graph.values import apply
from polyc.ir import build


@rule("identity", "reshape", "broadcast", "pad", "cast", "bitcast")
def drop_unchanged(node: Node) -> Any:
    """An operator that keeps both the shape and the type does nothing.

    before:  y = reshape(x[2, 3], (2, 3))
             z = exp(y)
    after:   z = exp(x)
    """
    (x,) = node.inputs
    return x if x.extents == node.output.extents and x.dtype is node.output.dtype else None


@rule("reshape", "broadcast")
def merge_reshapes(node: Node) -> Any:
    """Of two reshapes, or two broadcasts, only the second matters.

    before:  y = reshape(x, (6,))
             z = reshape(y, (3, 2))
    after:   z = reshape(x, (3, 2))
    """
    (x,) = node.inputs
    return rebuilt(node, x.node.inputs[0]) if x.op == node.op else None


@rule("transpose")
def merge_transposes(node: Node) -> Any:
    """Permutations compose, and the identity is dropped.

    before:  y = transpose(x, (1, 0, 2))
             z = transpose(y, (0, 2, 1))
    after:   z = transpose(x, (1, 2, 0))
    """
    (x,), perm = node.inputs, node.attributes["perm"]
    if x.op == "transpose":
        return x.node.inputs[0].transpose(permuted(x.node.attributes["perm"], perm))
    return x if list(perm) == sorted(perm) else None


@rule("reshape")
def transpose_in_place(node: Node) -> Any:
    """Merging the leading axes, transposing the others and splitting the leading axes again is one transpose.

    before:  y = reshape(x[2, 3, 4, 5], (6, 4, 5))
             t = transpose(y, (0, 2, 1))
             z = reshape(t, (2, 3, 5, 4))
    after:   z = transpose(x, (0, 1, 3, 2))
    """
    (x,), result = node.inputs, node.output
    if x.op != "transpose" or x.node.inputs[0].op != "reshape" or x.node.attributes["perm"][:1] != (0,):
        return None
    merged = x.node.inputs[0]
    source = merged.node.inputs[0]
    lead = source.ndim - merged.ndim + 1
    if (
        lead < 0
        or source.extents[lead:] != merged.extents[1:]
        or result.extents != source.extents[:lead] + x.extents[1:]
    ):
        return None
    return source.transpose([*range(lead), *(axis - 1 + lead for axis in x.node.attributes["perm"][1:])])


@rule("slice")
def merge_slices(node: Node) -> Any:
    """Slices compose, and a slice of everything is dropped.

    before:  y = x[2::2]
             z = y[1:3]
    after:   z = x[4:8:2]
    """
    (x,), starts, steps = node.inputs, node.attributes["starts"], node.attributes["steps"]
    if x.extents == node.output.extents and set(starts) <= {0} and set(steps) <= {1}:
        return x
    if x.op != "slice":
        return None
    first = x.node.attributes
    starts = [shapes.extent(a) + shapes.extent(b) * s for a, b, s in zip(first["starts"], starts, first["steps"])]
    return rebuilt(node, x.node.inputs[0], starts=starts, steps=[s * t for s, t in zip(first["steps"], steps)])


@rule("pad")
def merge_pads(node: Node) -> Any:
    """Borders of the same constant add up.

    before:  y = pad(x, (1, 0))
             z = pad(y, (2, 2))
    after:   z = pad(x, (3, 2))
    """
    (x,) = node.inputs
    if x.op != "pad" or fill_value(node) is None or repr(fill_value(node)) != repr(fill_value(x.node)):
        return None
    pairs = zip(node.attributes["pads"], x.node.attributes["pads"])
    pads = [[shapes.extent(a) + shapes.extent(b) for a, b in zip(outer, inner)] for outer, inner in pairs]
    return rebuilt(node, x.node.inputs[0], pads=pads)


def fill_value(pad: Node) -> Any:
    """What a node pads with, or None if it repeats elements."""
    is_constant = pad.attributes.get("mode", "constant") == "constant"
    return pad.output.dtype.normalize(pad.attributes.get("value", 0)) if is_constant else None


@rule("concat")
def drop_empty_parts(node: Node) -> Any:
    """A part with no elements adds nothing.

    before:  y = concat(a[3], b[0], c[2])
    after:   y = concat(a, c)
    """
    parts = [x for x in node.inputs if x.extents[node.attributes["axis"]] != build.ZERO] or node.inputs[:1]
    return parts[0] if len(parts) == 1 else rebuilt(node, *parts) if len(parts) < len(node.inputs) else None


@rule("gather")
def gather_as_slice(node: Node) -> Any:
    """One constant index is an affine subscript.

    before:  y = gather(x, constant([2]), axis=0)
    after:   y = x[2:3]
    """
    x, indices = node.inputs
    axis = shapes.axis_in(node.attributes["axis"], x.ndim)
    size = shapes.static(x.extents[axis])
    if indices.array is None or indices.array.size != 1 or size is None or not -size <= indices.array.item() < size:
        return None
    return x[(slice(None),) * axis + (indices.array.item(),)].reshape(node.output.extents)


@rule("add", "mul", "and", "or", "xor", "eq", "ne")
def constant_last(node: Node) -> Any:
    """Later rules then look for a constant on one side only.

    before:  y = mul(2, x)
    after:   y = mul(x, 2)
    """
    a, b = node.inputs
    return apply(node.op, b, a) if a.op == "constant" and b.op != "constant" else None


@rule(Kind.ELEMENTWISE)
def broadcast_implicitly(node: Node) -> Any:
    """An operand need not be broadcast where another has the result's shape.

    before:  wide = broadcast(b[3], (2, 3))
             y = add(x[2, 3], wide)
    after:   y = add(x, b)
    """
    stretched = [x.op == "broadcast" for x in node.inputs]
    if any(stretched) and any(x.extents == node.output.extents for x, s in zip(node.inputs, stretched) if not s):
        return rebuilt(node, *(x.node.inputs[0] if s else x for x, s in zip(node.inputs, stretched)))
    return None
