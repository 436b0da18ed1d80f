"""Writing out inner loops of a few iterations, such as the taps of a small filter."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from polyc.ir import Body, For, Stmt
from polyc.ir.traversal import map_children, substitute
from polyc.vector.analysis.effects import Region, has_loops, has_permissions, size
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.loops import has_pure_bounds

#: The most instructions that writing out a loop may give, counting the copies that the loops around it will make.
_BUDGET = 128
_MOST_TRIPS = 16


def without_short_loops(body: Body, copies: int = 0, gang: Region | None = None) -> Body:
    """`copies` is how often the body will be repeated, or zero outside all loops. `gang` is what runs in lock step."""

    def visit(node: Any) -> Any:
        if isinstance(node, For):
            inner_gang = gang or (Region(node) if has_permissions(node) else None)
            loop = replace(node, body=without_short_loops(node.body, max(copies, 1) * node.unroll, inner_gang))
            # Lock step goes by the counter's value, which written-out copies share only if they start alike.
            starts_alike = gang is None or gang.is_invariant(loop.start)
            return _written_out(loop, copies) if copies and starts_alike else (loop,)
        return (map_children(node, visit),) if isinstance(node, Stmt) and has_loops(node) else node

    return tuple(part for visited in map(visit, body) for part in (visited if type(visited) is tuple else (visited,)))


def _written_out(loop: For, copies: int) -> Body:
    length = constant(loop.stop - loop.start)
    if length is None or loop.lanes > 1 or loop.parallel or has_loops(loop.body):
        return (loop,)
    offsets = range(0, length, loop.step)[: _MOST_TRIPS + 1]
    if len(offsets) > _MOST_TRIPS or len(offsets) * size(loop.body) * copies > _BUDGET or not has_pure_bounds(loop):
        return (loop,)
    return tuple(part for offset in offsets for part in substitute(loop.body, {loop.var: loop.start + offset}))
