"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.hardware import Machine
from polyc.ir import Allocate, Body, For, Function, Stmt
from polyc.ir.traversal import map_body, map_children, substitute
from polyc.vector.analysis.effects import has_loops, labels_left, runs_in_lockstep
from polyc.vector.analysis.loops import has_pure_bounds, in_unit_steps, plain
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.halves import with_half_vectors
from polyc.vector.lanes.blocks import write_blocks
from polyc.vector.lanes.borders import peel_borders
from polyc.vector.lanes.innermost import write_innermost
from polyc.vector.lanes.jam import write_jammed
from polyc.vector.lanes.shortcuts import with_filter, without_shortcuts
from polyc.vector.lanes.splitting import split_at_conditions
from polyc.vector.registers.accumulators import promote_to_registers, reduced_element, write_reduction
from polyc.vector.registers.coalescing import coalesce
from polyc.vector.registers.interleaving import interleave_stores
from polyc.vector.registers.narrow_sums import sum_in_narrow_lanes
from polyc.vector.registers.prefetch import prefetch_for_tiles, prefetch_long_strides
from polyc.vector.registers.recurrences import reuse_across_iterations
from polyc.vector.registers.tiles import is_tiled, write_tiles
from polyc.vector.scalar.columns import hoist_columns
from polyc.vector.scalar.counted_loops import count_loops
from polyc.vector.scalar.extrema import merge_extrema
from polyc.vector.scalar.invariants import (
    hoist_checked_subscripts,
    hoist_checked_values,
    hoist_invariants,
    multiply_by_reciprocals,
)
from polyc.vector.scalar.rows import keep_rows
from polyc.vector.scalar.short_loops import unroll_short_loops
from polyc.vector.scalar.simplify import simplify
from polyc.vector.scalar.subscripts import shorten_subscript_checks, version_rows
from polyc.vector.scalar.tables import tabulate
from polyc.vector.scalar.tallies import convert_tallies
from polyc.vector.scans import scan_in_lanes, with_lanes_up_to_lag
from polyc.vector.searches.saturation import stop_when_settled
from polyc.vector.searches.skipping import skip_idle_blocks


def vectorize(function: Function, machine: Machine) -> Function:
    """An equivalent function in which no loop has `lanes` or `unroll`: each is expanded, or left to run plainly."""
    out, estimates = Emitter(function, machine), dict(function.estimates)
    body = simplify(out, function.body)
    body = _each_loop(body, partial(tabulate, out, estimates))
    body = multiply_by_reciprocals(body) if function.mode.is_fast else body
    body = _each_loop(body, partial(hoist_columns, out, estimates))
    body = version_rows(count_loops(out, body), _plain_nest)
    body = split_at_conditions(body)
    body = promote_to_registers(out, body)
    body = _each_loop(body, partial(hoist_checked_values, out))
    body = _each_innermost(body, partial(hoist_checked_subscripts, out))
    body = merge_extrema(unroll_short_loops(body))
    body = _each_loop(body, coalesce)
    body = prefetch_for_tiles(out, body)
    body = _each_loop(body, partial(sum_in_narrow_lanes, out))
    body = _each_loop(body, partial(stop_when_settled, out))
    body = _each_innermost(body, lambda loop: (with_half_vectors(out, loop) or loop,))
    body = _each_loop(body, partial(keep_rows, out, estimates))
    body = _lower(out, body)
    body = without_shortcuts(_each_loop(body, partial(_lower_lagged, out)))
    body = _each_loop(body, partial(scan_in_lanes, out))
    body = _each_loop(body, partial(skip_idle_blocks, out))
    body = _each_innermost(body, partial(reuse_across_iterations, out))
    body = _each_innermost(body, lambda loop: (prefetch_long_strides(out, loop),))
    body = interleave_stores(out, body)
    body = shorten_subscript_checks(convert_tallies(out, body))
    return replace(function, body=_rename_copied_buffers(out, body))


def _each_loop(body: Body, change: Callable[[For], Body | None]) -> Body:
    """Replace loops, from the outside in. Where `change` returns None, it is asked about the loops inside."""

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not (hasattr(node, "body") or hasattr(node, "then")):
            return node
        changed = change(node) if isinstance(node, For) else None
        return map_children(node, visit) if changed is None else changed

    return map_body(body, visit)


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
    """Expand the outermost marked loop or register tile, and lower the result in turn. None if there is no change."""
    out.location = loop.location
    if labels_left(loop):
        return _lower(out, (plain(loop),)) if runs_in_lockstep(loop) else None
    if may_hoist and (runs_in_lockstep(loop) or not has_loops(loop.body)):
        if (result := hoist_invariants(out, loop, _plain_nest, partial(_lower_after_hoisting, out))) is not None:
            return result
    if store := reduced_element(out, loop):
        return out.collect(partial(write_reduction, out, loop, store, partial(_lower, out)))
    return _lower(out, _expand(out, loop)) if runs_in_lockstep(loop) else None


def _lower_lagged(out: Emitter, loop: For) -> Body | None:
    marked = with_lanes_up_to_lag(out, loop)
    return None if marked is None else _lower(out, (marked,))


def _lower_after_hoisting(out: Emitter, loop: For) -> Body:
    lowered = _lower_loop(out, loop, may_hoist=False)
    return (loop,) if lowered is None else lowered


def _plain_nest(loop: For) -> For:
    return replace(plain(loop), body=_each_loop(loop.body, lambda inner: (_plain_nest(inner),)))


def _expand(out: Emitter, loop: For) -> Body:
    """Choose how to expand one marked loop. It runs plainly if it holds something with no vector form."""
    if not has_pure_bounds(loop):
        return (out.with_pure_bounds(loop),)
    loop = in_unit_steps(loop)
    if loop.lanes > 1 and (pieces := peel_borders(loop, out.around, partial(_filtered, out))):
        return pieces
    return _filtered(out, loop)


def _filtered(out: Emitter, loop: For) -> Body:
    return with_filter(out, loop, partial(_written, out)) or _written(out, loop)


def _written(out: Emitter, loop: For) -> Body:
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


def _rename_copied_buffers(out: Emitter, body: Body) -> Body:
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
