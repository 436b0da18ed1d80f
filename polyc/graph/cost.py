"""Rough costs of operators, for the choices that are made before there are loops to schedule."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from polyc.graph import shapes
from polyc.graph.dag import Node
from polyc.graph.ops import Kind
from polyc.graph.values import Value
from polyc.hardware import Machine
from polyc.ir import Expr, Var
from polyc.ir.traversal import find


@dataclass(frozen=True)
class Costs:
    """`sizes` has the symbolic sizes that are known."""

    machine: Machine
    sizes: Mapping[str, int] = field(default_factory=dict)

    def extent(self, size: Expr) -> int:
        known = shapes.static(size)
        if known is not None:
            return known
        return shapes.resolve(
            size, {var.name: self.sizes.get(var.name, shapes.TYPICAL_SIZE) for var in find(size, Var)}
        )

    def elements(self, shape: shapes.Extents) -> int:
        return math.prod(map(self.extent, shape))

    def bytes(self, tensor: Value) -> int:
        return self.elements(tensor.extents) * tensor.dtype.size

    def stays_in_cache(self, size: int, level: int) -> bool:
        """Does a temporary of this many bytes leave half of that cache (0 is the innermost) to its neighbours?"""
        caches = self.machine.caches
        return 2 * size <= caches[min(level, len(caches) - 1)].size

    def flops(self, node: Node) -> int:
        """Arithmetic operations, with a multiply-add as two and any element-wise function as one."""
        if node.kind is Kind.CONTRACTION:
            return 2 * self.elements(node.output.extents) * self._depth(node)
        if node.kind is Kind.REDUCTION:
            return self.elements(node.inputs[0].extents)
        return self.elements(node.output.extents) if node.kind is Kind.ELEMENTWISE else 0

    def _depth(self, node: Node) -> int:
        """The number of products in each sum."""
        a, b = node.inputs[:2]
        if node.op == "contract":
            sizes = dict(zip(node.attributes["first"] + node.attributes["second"], a.extents + b.extents))
            return self.elements(tuple(sizes[label] for label in node.attributes["summed"]))
        return self.elements(b.extents[1:] if node.op == "conv" else a.extents[-1:])
