"""Loop coalescing, to fill register tiles whose loop over rows is short."""

from __future__ import annotations

from dataclasses import replace

from polyc.ir import Body, For, Load, Store, build
from polyc.ir.traversal import find, is_pure, substitute
from polyc.vector.analysis.effects import (
    Region,
    aliases,
    element,
    is_injective_in,
    mentions,
    runs_in_lockstep,
    statements,
)
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.loops import has_pure_bounds
from polyc.vector.registers.tiles import is_tiled

#: Longer rows waste too little to matter.
_LONGEST_ROW = 32


def coalesce(outer: For) -> Body | None:
    """Merge a short loop over the rows of register tiles with the loop around it.

        for h in range(7):                   =>   for r in range(49):  # unroll 6
            for w in range(7):  # unroll 6            S(r // 7, r % 7)
                S(h, w)

    Here 14 tiles, half of them of one row, become 8 full tiles and one of one row. None means that the loops inside
    are still to be tried.
    """
    rows = outer.body[0] if len(outer.body) == 1 else None
    if runs_in_lockstep(outer):
        return (outer,)
    if not (isinstance(rows, For) and rows.unroll > rows.lanes == 1 and outer.step == rows.step == 1):
        return None
    length = constant(rows.stop - rows.start)
    if rows.aligned or not length or not 0 < length <= _LONGEST_ROW or mentions(rows.start, outer.var):
        return None
    if not (has_pure_bounds(outer) and has_pure_bounds(rows) and is_tiled(rows) and _are_independent(outer, rows)):
        return None
    if _neighbours_share_vectors(rows):
        return None
    both = {outer.var: outer.start + rows.var // length, rows.var: rows.start + rows.var % length}
    body, count = substitute(rows.body, both), (outer.stop - outer.start) * length
    return (replace(rows, start=build.ZERO, stop=count, body=body, parallel=outer.parallel or rows.parallel),)


def _are_independent(outer: For, rows: For) -> bool:
    """Is it plain to see that each iteration writes elements that no other touches?"""
    region = Region(outer)
    targets = {element(store) for store in statements(rows, Store) if store.buffer not in region.local}
    return all(
        all(map(is_pure, target.indices))
        and not target.buffer.overlap
        and not aliases(target, rows)
        and is_injective_in(target, (outer.var, rows.var), region.bound)
        for target in targets
    )


def _neighbours_share_vectors(rows: For) -> bool:
    """As in a sliding window, where the next row loads much the same. That is worth more than a full tile."""
    stored = set(map(element, statements(rows, Store)))
    return any(
        mentions(load, rows.var) and mentions(load, columns.var) and load not in stored
        for columns in statements(rows, For)
        if columns.lanes > 1
        for load in find(tuple(statements(columns.body, For)), Load)
    )
