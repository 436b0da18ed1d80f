"""Putting whole-array statements in the coordinates of the arrays that they slice. For `t = 2 * a[i, i:]`:

    t = empty(n - i)                                  t = empty(n)
    for j in range(n - i):                  ->        for j in range(i, n):
        t[j] = 2 * a[i, i + j]                            t[j] = 2 * a[i, j]

The subscripts are then plain counters, as they would be written with loops, and the temporary has the same length in
every iteration of `i`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any

from polyc.frontend.python.state.draft import Declare, Items, Loop, Name, Write, all_items
from polyc.frontend.python.state.values import axis_vars
from polyc.ir import Buffer, Expr, Load, Select, Var, build
from polyc.ir.algebra import linear
from polyc.ir.heap import UNBOUNDED
from polyc.ir.traversal import children, free_vars, is_pure, rewrite


def origin(axis: Var, loads: Sequence[Load]) -> Expr:
    """The most common `c` among the subscripts `axis + c`, and 0 if that is as common as any."""
    votes: Counter[Expr] = Counter({build.ZERO: 0})
    votes.update(offset for offset, _ in _offsets(axis, loads))
    return votes.most_common(1)[0][0]


def align_temporaries(items: Items, local: Container[Buffer]) -> list[Buffer]:
    """Change the draft in place. Returns the new buffers."""
    everything = list(all_items(items))
    varying = {item.counter for item in everything if isinstance(item, Loop)}
    varying |= {item.var for item in everything if isinstance(item, Name)}
    moves: dict[Buffer, tuple[Buffer, list[Expr]]] = {}

    def moved(node: Any) -> Load | None:
        if not isinstance(node, Load) or node.buffer not in moves:
            return None
        buffer, shifts = moves[node.buffer]
        return buffer[tuple(index + shift for index, shift in zip(node.indices, shifts))]

    for item in everything:
        if moves and not isinstance(item, Declare):
            item.rewrite(lambda tree: rewrite(tree, moved))
        if isinstance(item, Write) and item.defines and item.target.buffer in local:
            loads, shape, shifts = sure_loads(item.value), [], []
            for axis, extent in zip(axis_vars(len(item.extents)), item.extents):
                offsets = _offsets(axis, loads) if varying.intersection(free_vars(extent)) else ()
                frames = [frame for frame in offsets if frame[1] != UNBOUNDED]
                unknown = varying.difference(free_vars(extent))
                usable = (
                    x for x in frames if unknown.isdisjoint(free_vars(x[0])) and varying.isdisjoint(free_vars(x[1]))
                )
                shift, capacity = next(usable, (build.ZERO, extent))
                shape.append(capacity)
                shifts.append(shift)
            if tuple(shape) != item.target.buffer.shape:
                moves[item.target.buffer] = replace(item.target.buffer, shape=tuple(shape)), shifts
                item.target = moved(item.target) or item.target
    return [buffer for buffer, _ in moves.values()]


def sure_loads(expr: Expr) -> list[Load]:
    """The loads that happen whatever the conditions."""
    pending = [expr]
    seen: dict[Expr, None] = {}
    while pending:
        node = pending.pop()
        if node not in seen:
            seen[node] = None
            inner = [node.condition] if isinstance(node, Select) else children(node)
            pending += reversed([child for child in inner if isinstance(child, Expr)])
    return [node for node in seen if isinstance(node, Load)]


def _offsets(axis: Var, loads: Sequence[Load]) -> Iterator[tuple[Expr, Expr]]:
    """For each subscript `axis + c`: c, and the extent that it indexes."""
    for load in loads:
        for index, extent in zip(load.indices, load.buffer.shape):
            if linear(index).terms.get(axis) == 1 and is_pure(index):
                if not any(var.name.startswith("@") for var in free_vars(index - axis)):
                    yield index - axis, extent
