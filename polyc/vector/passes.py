"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.hardware import Machine
from polyc.ir import Allocate, Block, Body, Exit, For, Function, Stmt
from polyc.ir.traversal import map_children, substitute
from polyc.vector.analysis.effects import has_loops, has_permissions, statements
from polyc.vector.analysis.loops import has_pure_bounds, in_unit_steps, plain
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.lanes.blocks import write_blocks
from polyc.vector.lanes.innermost import write_innermost
from polyc.vector.lanes.jam import write_jammed
from polyc.vector.lanes.splitting import peeled, split_at_conditions
from polyc.vector.registers.accumulators import promote, reduced_element, write_reduction
from polyc.vector.registers.coalescing import coalesced
from polyc.vector.registers.prefetch import with_column_prefetches, with_prefetches
from polyc.vector.registers.recurrences import with_values_in_registers
from polyc.vector.registers.tiles import is_tiled, write_tiles
from polyc.vector.scalar.invariants import hoisted, with_constant_reciprocals
from polyc.vector.scalar.short_loops import without_short_loops
from polyc.vector.scalar.simplify import simplify


def vectorize(function: Function, machine: Machine) -> Function:
    """An equivalent function in which no loop has `lanes` or `unroll`: they are spelled out, or given up."""
    out = Emitter(function, machine)
    body = simplify(out, function.body)
    body = with_constant_reciprocals(body) if function.mode.is_fast else body
    body = split_at_conditions(body)
    body = promote(out, body)
    body = without_short_loops(body)
    body = _each_loop(body, coalesced)
    body = with_prefetches(out, body)
    body = _lower(out, body)
    body = _each_innermost(body, partial(with_values_in_registers, out))
    body = _each_innermost(body, lambda loop: (with_column_prefetches(out, loop),))
    return replace(function, body=_with_unique_buffers(out, body))


def _each_loop(body: Body, change: Callable[[For], Body | None]) -> Body:
    """Replace loops, from the outside in. Where `change` returns None, it is asked about the loops inside."""

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not (hasattr(node, "body") or hasattr(node, "then")):
            return node
        changed = change(node) if isinstance(node, For) else None
        return map_children(node, visit) if changed is None else changed

    return tuple(part for changed in map(visit, body) for part in (changed if type(changed) is tuple else (changed,)))


def _each_innermost(body: Body, change: Callable[[For], Body]) -> Body:
    return _each_loop(body, lambda loop: None if has_loops(loop.body) else change(loop))


def _lower(out: Emitter, body: Body) -> Body:
    def change(loop: For) -> Body:
        if (lowered := _lower_loop(out, loop)) is not None:
            return lowered
        out.around.append(loop)
        try:
            return (replace(loop, body=_lower(out, loop.body)),)
        finally:
            out.around.pop()

    return _each_loop(body, change)


def _lower_loop(out: Emitter, loop: For, may_hoist: bool = True) -> Body | None:
    """Each step spends the permissions of one loop or one tile, and hands the result back for more."""
    out.location = loop.location
    if not {exit.label for exit in statements(loop, Exit)} <= {block.label for block in statements(loop, Block)}:
        return _lower(out, (plain(loop),)) if has_permissions(loop) else None
    if may_hoist and (has_permissions(loop) or not has_loops(loop.body)):
        if (result := hoisted(out, loop, _without_permissions, partial(_lower_hoisted, out))) is not None:
            return result
    if store := reduced_element(out, loop):
        return out.collect(partial(write_reduction, out, loop, store, partial(_lower, out)))
    return _lower(out, _spend(out, loop)) if has_permissions(loop) else None


def _lower_hoisted(out: Emitter, loop: For) -> Body:
    lowered = _lower_loop(out, loop, may_hoist=False)
    return (loop,) if lowered is None else lowered


def _without_permissions(loop: For) -> For:
    return replace(plain(loop), body=_each_loop(loop.body, lambda inner: (_without_permissions(inner),)))


def _spend(out: Emitter, loop: For) -> Body:
    if not has_pure_bounds(loop):
        return (out.with_pure_bounds(loop),)
    loop = in_unit_steps(loop)
    if loop.lanes > 1 and not has_loops(loop.body) and (pieces := peeled(loop)):
        return pieces
    ways: list[Callable[[Emitter, For], None]] = [
        write_blocks if has_loops(loop.body) or loop.aligned else write_innermost
    ]
    if loop.lanes == 1:
        ways = [write_tiles, write_jammed] if is_tiled(loop) else [write_jammed]
    for write in ways:
        try:
            return out.collect(partial(write, out, loop))
        except Unvectorizable:
            continue
    return (plain(loop),)


def _with_unique_buffers(out: Emitter, body: Body) -> Body:
    """Rename the local buffers of code that has been copied."""
    seen: set[str] = set()

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt):
            return node
        if isinstance(node, Allocate):
            if node.buffer.name in seen:
                node = substitute(node, {node.buffer: replace(node.buffer, name=out.name(node.buffer.name))})
            seen.add(node.buffer.name)
        return map_children(node, visit)

    return tuple(map(visit, body))
