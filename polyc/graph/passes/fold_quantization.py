"""A product of dequantized tensors becomes a product of their integers, and one multiplication by both scales.

This must see `dequantize` nodes whole, so it runs before composites are expanded and constants folded.

before:  y = matmul(dequantize(a, s, 0), dequantize(b, t, 0))
after:   y = float32(matmul(int32(a), int32(b))) * (s * t)
"""

from __future__ import annotations

from typing import Any

from polyc.graph import shapes
from polyc.graph.dag import Node, Tensor
from polyc.graph.ops.quantized import centered
from polyc.graph.passes.engine import rebuilt, rule
from polyc.graph.values import apply
from polyc.ir import DType, FloatMode, build

#: A sum of this many products of differences of bytes cannot overflow int32.
_DEEPEST = (1 << 31) // 255**2


@rule("transpose")
def dequantize_after_transpose(node: Node) -> Any:
    """This brings a `dequantize` next to the product that reads it.

    before:  w = dequantize(q, scale, zero)
             y = transpose(w)
    after:   y = dequantize(transpose(q), transpose(scale), transpose(zero))
    """
    (x,) = node.inputs
    if x.op != "dequantize":
        return None
    return apply("dequantize", *(rebuilt(node, _of_rank(y, x.ndim)) if y.ndim else y for y in x.node.inputs))


@rule("matmul", "conv", needs=FloatMode.DEFAULT)
def integer_product(node: Node) -> Any:
    """Scales that do not vary along the sum move out of it. The sum is then exact, in int32.

    before:  y = matmul(dequantize(a, s, u), dequantize(b, t, v))
    after:   y = float32(matmul(int32(a) - u, int32(b) - v)) * (s * t)
    """
    if any(x.op != "dequantize" or x.dtype is not DType.FLOAT32 for x in node.inputs):
        return None
    (a, a_scale, a_zero), (b, b_scale, b_zero) = (x.node.inputs for x in node.inputs)
    if a.dtype.size > 1 or b.dtype.size > 1 or [a.extents, b.extents] != [x.extents for x in node.inputs]:
        return None
    # Depthwise and batched products have no packed form, and are quicker in floats.
    if node.attributes.get("groups", 1) > 1 or node.op == "matmul" and b.ndim != 2:
        return None
    summed = range(1, b.ndim) if node.op == "conv" else (0,)
    depth = shapes.static(shapes.volume(b.extents[axis] for axis in summed))
    if depth is None or depth > _DEEPEST or shapes.volume(a_scale.extents) != build.ONE:
        return None
    if any(_of_rank(b_scale, b.ndim).extents[axis] != build.ONE for axis in summed):
        return None
    total = rebuilt(node, centered(a, a_zero), centered(b, b_zero))
    scales = a_scale.reshape(()) * b_scale.reshape(-1, *[1] * (b.ndim - 2))
    return total.astype(DType.FLOAT32) * scales


def _of_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.ndim == rank else x.reshape(*[1] * (rank - x.ndim), *x.extents)
