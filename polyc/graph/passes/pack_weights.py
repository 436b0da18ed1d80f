"""Constant weights are stored, once, in the panels that register tiles read.

before:  y = matmul(x, W[64, 96])
after:   y = matmul(x, from_panels(P[3, 64, 32]))
"""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.graph.dag import Node, Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.passes.engine import Rule, frozen_constant, rebuilt
from polyc.graph.storage import aligned_empty
from polyc.graph.values import apply
from polyc.hardware import Machine


def rules(machine: Machine) -> tuple[Rule, ...]:
    packed: dict[Tensor, Tensor] = {}

    def pack(node: Node) -> Any:
        """A panel holds as many columns as a register tile, here 32, so that the tile reads consecutive memory.

        before:  y = matmul(x, W[64, 96])
        after:   w = from_panels(P[3, 64, 32])
                 y = matmul(x, w)
        """
        x, weights = node.inputs
        if weights.array is None or weights.ndim < 2 or not weights.array.size or not _has_columns(node):
            return None
        width, columns = machine.panel_width(computing_type(weights.dtype).size), weights.array.shape[-1]
        if columns <= width or weights.ndim == 2 and weights.array.shape[0] == 1:
            return None
        if weights not in packed:
            stored = frozen_constant(weights.context, panels(weights.array, width))
            packed[weights] = apply("from_panels", stored, columns=columns)
        return rebuilt(node, x, packed[weights])

    def pack_codes(node: Node) -> Any:
        """Quantized weights are expanded where they are read, so their codes and scales are what is packed.

        before:  w = unpack_weights(Codes, Scales)
        after:   w = unpack_weights(from_panels(Codes'), from_panels(Scales'))
        """
        width, (_, columns) = machine.panel_width(computing_type(node.output.dtype).size), node.output.shape
        if any(x.array is None for x in node.inputs) or columns <= width:  # type: ignore[operator]
            return None
        stored = (frozen_constant(x.context, panels(x.array, width)) for x in node.inputs)  # type: ignore[arg-type]
        return rebuilt(node, *(apply("from_panels", x, columns=columns) for x in stored))

    return Rule(("matmul", "contract"), pack), Rule(("unpack_weights",), pack_codes)


def panels(weights: np.ndarray, width: int) -> np.ndarray:
    """`result[j // width, ..., j % width] = weights[..., j]`, with zeros past the last column."""
    whole, rest = divmod(weights.shape[-1], width)
    result = aligned_empty((whole + bool(rest), *weights.shape[:-1], width), weights.dtype)
    result[:whole] = np.moveaxis(weights[..., : whole * width].reshape(*weights.shape[:-1], whole, width), -2, 0)
    if rest:
        result[whole] = 0
        result[whole, ..., :rest] = weights[..., whole * width :]
    return result


def _has_columns(node: Node) -> bool:
    """Is the last axis of the weights the last of the result, and shared by the other operand's elements?"""
    if node.op == "matmul":
        return True
    column = node.attributes["second"][-1]
    return node.attributes["result"][-1:] == (column,) and column not in node.attributes["first"]
