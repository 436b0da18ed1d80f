"""Which nodes of an FX graph polyc runs. They form regions, and PyTorch runs what lies between."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import optimization_hint

from polyc.errors import UnsupportedError
from polyc.frontend.torch.importer import Importer, is_size
from polyc.frontend.torch.registry import parts_of, size_of, type_of
from polyc.graph.dag import Dag
from polyc.graph.ops.views import inverse, permuted
from polyc.ir import Var, build
from polyc.ir.traversal import find


@dataclass(frozen=True)
class Region:
    """Nodes that become one graph. `sizes` are the nodes that give the symbols which no input has as an extent.

    Tensors cross its border with their axes in the order that they have in memory, so that none is copied.
    """

    nodes: list[fx.Node]
    inputs: list[fx.Node]
    sizes: list[fx.Node]
    outputs: list[fx.Node]

    def build(self, graph: Dag, constants: Mapping[fx.Node, np.ndarray]) -> None:
        """The graph takes the inputs that are not among `constants`, then the `size_array` of each size."""
        importer = Importer(graph)
        for node in self.inputs:
            (dtype, extents), order = type_of(node.meta["val"]), memory_order(node)
            if node in constants:
                importer.values[node] = graph.constant(constants[node], node.name)
            else:
                stored = graph.input(node.name, permuted(extents, order), dtype)
                importer.values[node] = stored.transpose(inverse(order)) if order else stored
        for node in self.sizes:
            graph.input(node.name, [*_parts(node), *[build.ZERO] * 3][:4], "bool")
        for node in self.nodes:
            importer.convert(node)
        for node in self.outputs:
            graph.output(importer.values[node].transpose(memory_order(node) or None))


def size_array(value: int) -> np.ndarray:
    """An array with no elements, whose extents give `value`."""
    return np.empty((*parts_of(value), 0), bool)


def memory_order(node: fx.Node) -> tuple[int, ...]:
    """The axes by falling stride."""
    example = node.meta["val"]
    strides = [optimization_hint(stride) for stride in example.stride()]
    if 0 in strides or example.is_contiguous():
        return tuple(range(example.ndim))
    return tuple(sorted(range(example.ndim), key=lambda axis: -strides[axis]))


def split(graph: fx.Graph) -> tuple[list[fx.Node | Region], list[str]]:
    """The steps in an order that they can run in, and what polyc could not take."""
    symbols = {var: n for n in graph.find_nodes(op="placeholder") if is_size(n) for var in _parts(n)}
    taken, lacking = _convertible(graph, symbols)
    # PyTorch must see that a view which leaves a region shares memory with its base.
    for node in reversed(graph.nodes):
        if node in taken and _is_view(node) and any(user not in taken for user in _readers(node)):
            taken -= {node, *(user for user in node.users if user.target is operator.getitem)}
    # Odd levels are polyc's. Each node goes as early as it can, which gives the fewest regions.
    level: dict[fx.Node, int] = {}
    members = defaultdict(list)
    for node in graph.nodes:
        after = max((level[x] for x in node.all_input_nodes if not (node in taken and is_size(x))), default=0)
        if node not in taken and node.is_impure() and node.op != "placeholder":
            after = max(
                [after, *(level[x] for x in level if x not in taken)] if node.op != "output" else level.values()
            )
        level[node] = after + (after % 2 != (node in taken))
        members[level[node]].append(node)
    steps: list[fx.Node | Region] = []
    for number, nodes in sorted(members.items()):
        steps += [_region(nodes, symbols)] if number % 2 else nodes
    return steps, lacking


def _is_view(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def _readers(node: fx.Node) -> list[fx.Node]:
    return [reader for user in node.users for reader in (user.users if user.target is operator.getitem else [user])]


def _parts(size: fx.Node) -> list[Var]:
    """The symbol that an integer argument is, or the three that make it up."""
    example = size.meta["val"]
    return _symbols([size]) if isinstance(example, torch.SymInt) and example.node.expr.is_Symbol else []


def _symbols(nodes: Sequence[fx.Node]) -> list[Var]:
    examples = [x for node in nodes for x in torch.utils._pytree.tree_leaves(node.meta.get("val")) if x is not None]
    return find(tuple(size_of(size) for x in examples for size in getattr(x, "shape", [x])), Var)


def _convertible(graph: fx.Graph, symbols: Mapping[Any, fx.Node]) -> tuple[set[fx.Node], list[str]]:
    """Try each node, on stand-ins for its operands."""
    taken: set[fx.Node] = set()
    lacking: dict[str, None] = {}
    for node in graph.nodes:
        if node.target is operator.getitem:
            taken |= {node} if node.args[0] in taken else set()
        elif node.op == "call_function" and not isinstance(node.meta.get("val"), torch.SymInt | torch.SymBool | None):
            importer = Importer(Dag())
            try:
                for x in node.all_input_nodes:
                    if isinstance(x.meta.get("val"), torch.Tensor):
                        importer.values[x] = importer.graph.input(x.name, *type_of(x.meta["val"])[::-1])
                importer.convert(node)
                if not set(_symbols([node, *node.all_input_nodes])) <= symbols.keys():
                    raise UnsupportedError("sizes that depend on data")
                taken.add(node)
            except UnsupportedError as error:
                lacking[error.cause] = None
    return taken, list(lacking)


def _region(nodes: list[fx.Node], symbols: Mapping[Any, fx.Node]) -> Region:
    inside = set(nodes)
    outer = list(dict.fromkeys(x for node in nodes for x in node.all_input_nodes if x not in inside))
    inputs = [x for x in outer if not is_size(x)]
    given = {size for x in inputs for size in type_of(x.meta["val"])[1]}
    sizes = list(dict.fromkeys(symbols[var] for var in _symbols([*outer, *nodes]) if var not in given))
    return Region(nodes, inputs, sizes, [node for node in nodes if not inside.issuperset(node.users)])
