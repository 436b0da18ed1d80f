"""Orders of statements that respect their dependences."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from polyc.poly.analysis.dependences import between, may_depend
from polyc.poly.graphs import strong_components
from polyc.poly.model.scop import Scop
from polyc.poly.tree import Leaf, Nest, group, leaves_of


def must_precede(scop: Scop, first: Leaf, second: Leaf, depth: int) -> bool:
    """Within one iteration of the `depth` outer loops, does some instance of `second` depend on one of `first`?"""
    source, sink = scop.statements[first.statement], scop.statements[second.statement]
    return may_depend(source, sink) and any(
        not dependence.reduction and dependence.where(dependence.together(first, second, depth)) is not None
        for dependence in between(scop, source, sink)
    )


def precedence(scop: Scop, parts: Sequence[Sequence[Leaf]], depth: int) -> list[tuple[int, int]]:
    """The pairs of positions in `parts` of which the second depends on the first."""
    return [
        (a, b)
        for a, first in enumerate(parts)
        for b, second in enumerate(parts)
        if a != b and any(must_precede(scop, x, y, depth) for x in first for y in second)
    ]


def components(
    scop: Scop, leaves: Sequence[Leaf], depth: int, inseparable: Iterable[tuple[int, int]] = ()
) -> list[tuple[Leaf, ...]]:
    """The finest groups that can run one after another, in such an order, as near to the present one as may be."""
    if len(leaves) == 1:
        return [tuple(leaves)]
    edges = precedence(scop, [(leaf,) for leaf in leaves], depth)
    edges += (edge for a, b in inseparable for edge in ((a, b), (b, a)))
    return [tuple(leaves[position] for position in members) for members in strong_components(len(leaves), edges)]


def sorted_by_dependence(scop: Scop, leaves: Sequence[Leaf], depth: int) -> list[Leaf]:
    """The same loops, with the children of each put in an order that their dependences allow, if there is one."""
    nodes = group(leaves, depth)
    cycles = strong_components(len(nodes), precedence(scop, [leaves_of(node) for node in nodes], depth))
    order = [position for (position,) in cycles] if len(cycles) == len(nodes) else range(len(nodes))
    result: list[Leaf] = []
    for node in (nodes[position] for position in order):
        result += sorted_by_dependence(scop, node.leaves, depth + 1) if isinstance(node, Nest) else [node]
    return result
