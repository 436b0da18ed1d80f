"""Prefetching for register tiles, whose rows are too many and too short for the processor to foresee."""

from __future__ import annotations

from dataclasses import replace

from polyc.ir import Const, For, Load, Prefetch, Store, build
from polyc.ir.linear import linear
from polyc.ir.traversal import find, is_pure, substitute
from polyc.vector.bounds import has_pure_bounds
from polyc.vector.effects import Region, element, has_loops, mentions, statements
from polyc.vector.emitter import Emitter


def with_prefetches(out: Emitter, rows: For, columns: For) -> For:
    """The loop over `columns`, with hints for this tile's results and for the operands of the next block of rows."""
    region, hints = Region(columns.body), []

    def is_far(load: Load) -> bool:
        elements = build.product(load.buffer.shape)
        is_small = isinstance(elements, Const) and elements.value * load.dtype.size <= out.machine.caches[1].size
        return bool(load.indices) and not is_small and all(map(is_pure, load.indices)) and region.is_fixed(load)

    for target in dict.fromkeys(map(element, statements(columns.body, Store))):
        if is_far(target) and columns.var in linear(target.indices[-1]).terms:
            hints.append(Prefetch(target.buffer, target.indices, build.ZERO, 1, columns.location))
    for inner in statements(columns.body, For):
        if has_loops(inner.body) or not has_pure_bounds(inner):
            continue
        for load in find(inner.body, Load):
            is_row = load.indices and linear(load.indices[-1]).terms.get(inner.var) == 1 and mentions(load, rows.var)
            if is_row and not mentions(load, columns.var):
                # Each column fetches one element, so the next rows arrive little by little.
                position = inner.start + columns.var - columns.start
                ahead = substitute(load, {inner.var: position})
                if is_far(ahead):
                    ahead = substitute(load, {inner.var: position, rows.var: rows.var + rows.unroll})
                    hints.append(Prefetch(ahead.buffer, ahead.indices, build.ZERO, 2, columns.location))
    return replace(columns, body=(*hints, *columns.body))
