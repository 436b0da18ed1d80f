"""Full unrolling of inner loops of a few iterations, such as the taps of a small filter."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, count
from typing import Any

from polyc.ir import Body, Buffer, Const, For, Stmt, Store, build
from polyc.ir.traversal import find, map_body, map_children, substitute
from polyc.vector.analysis.effects import Region, has_loops, runs_in_lockstep, size, statements
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.loops import has_pure_bounds

#: The most instructions that unrolling a loop may give, counting the copies that the loops around it will make.
_BUDGET = 128
_MOST_TRIPS = 16

#: The same for a loop over the channels of a pixel.
_CHANNEL_BUDGET, _MOST_CHANNELS = 256, 4

#: The same for nests whose loads and stores then all vanish, and the most iterations of all their loops.
_LOCAL_BUDGET, _MOST_LOCAL_ROUNDS = 512, 96


def unroll_short_loops(body: Body, copies: int = 0, gang: Region | None = None) -> Body:
    """Replace each short inner loop of constant length by copies of its body.

        for j in range(n):                =>   for j in range(n):
            for k in range(2):                     y[j] += w[0] * x[j]
                y[j] += w[k] * x[j + k]            y[j] += w[1] * x[j + 1]

    `copies` is how many times later passes will copy the body, or zero outside all loops. `gang` is the outermost
    enclosing loop that runs in lock step.
    """

    def visit(node: Any) -> Any:
        if isinstance(node, For):
            inner_gang = gang or (Region(node) if runs_in_lockstep(node) else None)
            loop = replace(node, body=unroll_short_loops(node.body, max(copies, 1) * node.unroll, inner_gang))
            # Lock step goes by the counter's value, which unrolled copies share only if they start alike.
            starts_alike = gang is None or gang.is_invariant(loop.start)
            if not copies or not starts_alike:
                return (loop,)
            return gang and _in_registers(loop, copies, gang) or _fully_unrolled(loop, copies)
        return (map_children(node, visit),) if isinstance(node, Stmt) and has_loops(node) else node

    return map_body(body, visit)


def _in_registers(nest: For, copies: int, gang: Region) -> Body | None:
    """A nest on small local arrays alone, such as a sorting network, with no loop left. The arrays become registers."""
    arrays = [buffer for buffer in find(nest, Buffer) if buffer.shape]
    if not arrays or not all(buffer in gang.local and constant(build.product(buffer.shape)) for buffer in arrays):
        return None
    rounds = count(1)

    def visit(node: Any) -> Any:
        if not isinstance(node, For):
            return map_children(node, visit) if isinstance(node, Stmt) and has_loops(node) else node
        start, stop, parts = constant(node.start), constant(node.stop), list[Stmt]()
        if start is None or stop is None or node.lanes > 1 or node.parallel:
            return node
        for value in range(start, stop, node.step):
            if next(rounds) * copies > _MOST_LOCAL_ROUNDS:
                return node
            parts += map_body(substitute(node.body, {node.var: Const(value)}), visit)
        return tuple(parts)

    body = map_body((nest,), visit)
    return None if has_loops(body) or size(body) * copies > _LOCAL_BUDGET else body


def _fully_unrolled(loop: For, copies: int) -> Body:
    length = constant(loop.stop - loop.start)
    if length is None or loop.lanes > 1 or loop.parallel or has_loops(loop.body):
        return (loop,)
    offsets = range(0, length, loop.step)[: _MOST_TRIPS + 1]
    if len(offsets) > _MOST_TRIPS or not has_pure_bounds(loop):
        return (loop,)
    # Where the counter chooses among arms, as after `np.stack`, each round keeps only its own.
    rounds = [substitute(loop.body, {loop.var: loop.start + offset}) for offset in offsets]
    budget = _CHANNEL_BUDGET if _is_over_channels(loop, length) else _BUDGET
    return tuple(chain.from_iterable(rounds)) if sum(map(size, rounds)) * copies <= budget else (loop,)


def _is_over_channels(loop: For, length: int) -> bool:
    """Does it store the few elements of a last axis? Written out, they are stored and loaded together."""
    targets = (store for store in statements(loop, Store) if store.indices[-1:] == (loop.var,))
    return length <= _MOST_CHANNELS and any(constant(store.buffer.shape[-1]) == length for store in targets)
