"""A local array that is copied from another, worked on and copied back is that other array.

    for a in range(3):                                  for a in range(3):
        t[:] = total                                        for b in range(3):
        for b in range(3): t[:] += x[a, b]      ->              total[:] += x[a, b]
        total[:] = t

That is what `total = total + x[a, b]` becomes in nested loops, where each loop has a variable of its own.
"""

from __future__ import annotations

from polyc.ir import Allocate, Body, Buffer, Load, Stmt, Store, build
from polyc.ir.node import Node
from polyc.ir.traversal import names, rewrite, substitute
from polyc.poly.extraction.arrays.contexts import perfect_nest
from polyc.poly.model.control import escapes


def without_round_trips(body: Body) -> Body:
    return rewrite(body, _in_place)


def _in_place(node: Node) -> Body | None:
    if not isinstance(node, Allocate) or len(node.body) < 3 or not node.buffer.shape:
        return None
    copy_in, copy_out, middle = _copy(node.body[0]), _copy(node.body[-1]), node.body[1:-1]
    if copy_in is None or copy_out != copy_in[::-1] or copy_in[0] != node.buffer:
        return None
    local, original = copy_in
    if local.overlap or original.overlap or local.strides or original.strides:
        return None
    if any(original.name in names(statement) or escapes(statement) for statement in middle):
        return None
    return substitute(middle, {local: original})


def _copy(statement: Stmt) -> tuple[Buffer, Buffer] | None:
    """The target and the source, if it copies one whole array to another of the same shape."""
    loops, store = perfect_nest(statement)
    if not isinstance(store, Store) or not isinstance(store.value, Load):
        return None
    target, source = store.buffer, store.value.buffer
    is_whole = [(loop.start, loop.stop, loop.step) for loop in loops] == [(build.ZERO, n, 1) for n in target.shape]
    is_aligned = store.indices == store.value.indices == tuple(loop.var for loop in loops)
    return (target, source) if is_whole and is_aligned and target.shape == source.shape else None
