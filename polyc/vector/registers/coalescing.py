"""Joining a short loop over the rows of register tiles with the loop around it, so that the tiles are full.

Seven rows of seven make eight tiles of six and one of one, where taken apart they would make fourteen poor ones.
"""

from __future__ import annotations

from dataclasses import replace

from polyc.ir import Body, For, Load, Store, build
from polyc.ir.traversal import find, is_pure, substitute
from polyc.vector.analysis.effects import Region, aliases, element, has_permissions, mentions, statements, tells_apart
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.loops import has_pure_bounds
from polyc.vector.registers.tiles import is_tiled

#: Longer rows waste too little to matter.
_LONGEST_ROW = 32


def coalesced(outer: For) -> Body | None:
    rows = outer.body[0] if len(outer.body) == 1 else None
    if has_permissions(outer):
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
        and tells_apart(target, (outer.var, rows.var), region.bound)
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
