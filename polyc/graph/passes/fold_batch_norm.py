"""A constant scale and shift for each output channel, as batch normalization has, goes into the weights and the bias.

The rules work on primitives, so they do not depend on how the normalization was spelled. They keep a contraction
followed by constants in the form `contraction + bias`.

before:  c = conv(x, W)
         y = batch_norm(c, scale, bias, mean, variance)
after:   c = conv(x, W')
         y = add(c, B')
"""

from typing import Any

import numpy as np

from polyc.graph.dag import Node, Tensor
from polyc.graph.passes import decompose
from polyc.graph.passes.engine import frozen_constant, rebuilt, rule, used_once
from polyc.ir import DType, FloatMode

#: A factor outside this range could take a weight or a partial sum out of the range of floats.
_MODERATE = 2.0**-24, 2.0**24


def _channel_axis(product: Tensor) -> int | None:
    """Counted from the end; None unless this is a contraction with constant weights that nothing else reads."""
    node = product.node
    if node.op not in ("conv", "matmul") or node.inputs[1].array is None or node.inputs[1].ndim < 2:
        return None
    if product.dtype not in (DType.FLOAT32, DType.FLOAT64) or not used_once(product):
        return None
    return 1 - product.ndim if node.op == "conv" else -1


def _split_bias(x: Tensor) -> tuple[Tensor, np.ndarray | None]:
    if x.op == "add" and used_once(x) and x.node.inputs[1].array is not None and x.node.inputs[0].extents == x.extents:
        return x.node.inputs[0], x.node.inputs[1].array
    return x, None


def _is_per_channel(array: np.ndarray | None, axis: int | None) -> bool:
    if array is None or axis is None:
        return False
    return array.size == (array.shape[axis] if array.ndim >= -axis else 1) and bool(np.isfinite(array).all())


@rule("add", "sub", needs=FloatMode.DEFAULT)
def fold_shift(node: Node) -> Any:
    """Constant shifts of a contraction become one bias. Capitals are constants.

    before:  p = matmul(x, W)
             q = add(p, B)
             y = sub(q, M)
    after:   p = matmul(x, W)
             y = add(p, constant(B - M))
    """
    x, shift = node.inputs
    product, bias = _split_bias(x)
    axis = _channel_axis(product)
    if x.extents != node.output.extents or not _is_per_channel(shift.array, axis) or bias is None and node.op == "add":
        return None
    if bias is not None and not _is_per_channel(bias, axis):
        return None
    total = np.negative(shift.array) if node.op == "sub" else shift.array  # type: ignore[arg-type]
    with x.context.named(*dict.fromkeys((*node.origins, *x.node.origins))):
        return product + (total if bias is None else bias + total)


@rule("mul", needs=FloatMode.DEFAULT)
def fold_scale(node: Node) -> Any:
    """A constant factor for each channel goes into the weights and the bias. Capitals are constants.

    before:  p = matmul(x, W)
             q = add(p, B)
             y = mul(q, S)
    after:   p = matmul(x, constant(W * S))
             y = add(p, constant(B * S))
    """
    x, factor = node.inputs
    product, bias = _split_bias(x)
    axis, scale = _channel_axis(product), factor.array
    if scale is None or x.extents != node.output.extents or not _is_per_channel(scale, axis):
        return None
    if not ((np.abs(scale) >= _MODERATE[0]) & (np.abs(scale) <= _MODERATE[1])).all():
        return None
    graph, (source, weights) = x.context, product.node.inputs
    with graph.named(*dict.fromkeys((*product.node.origins, *x.node.origins, *node.origins))):
        along_filters = scale.reshape(-1, *[1] * (0 if axis == -1 else weights.ndim - 1))
        result = rebuilt(product.node, source, frozen_constant(graph, weights.array * along_filters))
        return result if bias is None else result + bias * scale


@rule("batch_norm")
def expand(node: Node) -> Any:
    """With constant statistics, a normalization is spelled out for the other two rules.

    before:  y = batch_norm(x, scale, bias, mean, variance)
    after:   y = (x - mean) * (scale / sqrt(variance + epsilon)) + bias
    """
    return decompose.expand.replace(node) if all(x.array is not None for x in node.inputs[1:]) else None
