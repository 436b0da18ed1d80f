"""Prefetching what the processor cannot foresee: the many short streams of register tiles, and walks down columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from polyc.ir import (
    Body,
    Buffer,
    Const,
    Expr,
    For,
    Load,
    Op,
    Prefetch,
    Stmt,
    Store,
    Var,
    VectorLoad,
    VectorStore,
    build,
)
from polyc.ir.algebra import linear
from polyc.ir.traversal import find, is_pure, map_children, rewrite, substitute, walk
from polyc.vector.analysis.effects import Region, element, has_loops, has_permissions, mentions, statements
from polyc.vector.analysis.indices import ceil_div, constant, divisor_of
from polyc.vector.analysis.loops import has_pure_bounds
from polyc.vector.analysis.places import Place
from polyc.vector.emitter import Emitter
from polyc.vector.registers.tiles import is_tile

#: With more blocks of rows than this, the first one's wait for a panel is too small a share to matter.
_MOST_ROW_BLOCKS = 48

#: An inner loop shorter than this does not repay a hint for each row.
_FEWEST_TRIPS = 24

#: Hardware prefetchers do not follow strides of this many bytes. Hints for them go so many iterations ahead.
_LONG_STRIDE, _ROWS_AHEAD = 2048, 10


def with_prefetches(out: Emitter, body: Body, outer: For | None = None) -> Body:
    """`outer` is the nearest loop around the body."""

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not has_loops(node):
            return node
        if not isinstance(node, For):
            return map_children(node, visit)
        if not has_permissions(node):
            return replace(node, body=with_prefetches(out, node.body, node))
        if node.lanes > 1 or node.step != 1 or not has_pure_bounds(node):
            return node
        tiles = (
            _Tile(out, outer, node, s).hinted() if isinstance(s, For) and is_tile(s, node) else s for s in node.body
        )
        return replace(node, body=tuple(tiles))

    return tuple(map(visit, body))


def with_column_prefetches(out: Emitter, loop: For) -> For:
    """A finished innermost loop, with hints for the vectors that it finds in another page each time."""
    nodes, region = list(walk(loop.body)), Region(loop.body)
    # Without arithmetic to wait for, the processor runs far enough ahead by itself.
    if not any(isinstance(node, Op) and node.lanes > 1 for node in nodes):
        return loop
    hints: dict[tuple[Buffer, Expr, int], Prefetch] = {}
    for place in (Place.of(node) for node in nodes if isinstance(node, VectorLoad | VectorStore)):
        if not place.exact or place.is_strided or _fits_in_cache(out, place.buffer):
            continue
        width, offset = place.buffer.dtype.size, place.offset
        if abs(place.velocity(loop) or 0) * width >= _LONG_STRIDE and region.is_invariant(place.indices):
            line = place.buffer, offset.expr() - offset.constant, offset.constant * width // out.machine.caches[0].line
            ahead = place.later(loop, -(-_ROWS_AHEAD // abs(loop.step)))
            hints[line] = Prefetch(place.buffer, ahead.indices, build.ZERO, 1, loop.location)
    return replace(loop, body=(*hints.values(), *loop.body))


def _fits_in_cache(out: Emitter, buffer: Buffer) -> bool:
    elements, cache = build.product(buffer.shape), out.machine.caches[:2][-1]
    return isinstance(elements, Const) and elements.value * buffer.dtype.size <= cache.size


class _Tile:
    def __init__(self, out: Emitter, outer: For | None, rows: For, columns: For) -> None:
        self.out, self.outer, self.rows, self.columns = out, outer, rows, columns
        self.region = Region(columns.body)

    def hinted(self) -> For:
        def rule(node: Any) -> Body | None:
            if not isinstance(node, For) or has_loops(node.body) or node.step != 1 or not has_pure_bounds(node):
                return None
            return *self._next_rows(node), replace(node, body=(*self._next_panels(node), *node.body))

        return replace(self.columns, body=(*self._results(), *rewrite(self.columns.body, rule)))

    def _is_far(self, load: Load) -> bool:
        return bool(load.indices) and all(map(is_pure, load.indices)) and not _fits_in_cache(self.out, load.buffer)

    def _hint(self, load: Load, level: int, offset: Expr = build.ZERO) -> Prefetch:
        return Prefetch(load.buffer, load.indices, offset, level, self.columns.location)

    def _results(self) -> Iterator[Prefetch]:
        """The tile's own elements, which it will read or update when its inner loops are done."""
        body = self.columns.body
        for own in dict.fromkeys([*map(element, statements(body, Store)), *find(body, Load)]):
            is_own = self._is_far(own) and self.region.is_fixed(own) and mentions(own, self.rows.var)
            if is_own and self.columns.var in linear(own.indices[-1]).terms:
                yield self._hint(own, 1)

    def _is_plain(self, load: Load, inner: For) -> bool:
        """Does it depend on nothing inside the tile but loop counters, which are the same in all lanes?"""
        used = find((load, inner.start, inner.stop), Var)
        return (
            all(map(is_pure, load.indices))
            and self.region.named.isdisjoint(used)
            and load.buffer not in self.region.local
        )

    def _next_rows(self, inner: For) -> Iterator[Prefetch]:
        """What the next block of rows will read. Each column fetches one element, so it arrives little by little."""
        rows, columns, trips = self.rows, self.columns, constant(inner.stop - inner.start)
        for load in find(inner.body, Load) if trips is None or trips >= _FEWEST_TRIPS else ():
            is_row = self._is_far(load) and linear(load.indices[-1]).terms.get(inner.var) == 1
            if is_row and mentions(load, rows.var) and not mentions(load, columns.var) and self._is_plain(load, inner):
                position = inner.start + columns.var - columns.start
                yield self._hint(substitute(load, {inner.var: position, rows.var: rows.var + rows.unroll}), 2)

    def _next_panels(self, inner: For) -> Iterator[Prefetch]:
        """Panels that were packed long ago come from memory. Each block of rows fetches a share of the next ones."""
        rows = self.rows
        blocks = ceil_div(rows.stop - rows.start, rows.unroll)
        if not 2 <= (constant(blocks) or 2) <= _MOST_ROW_BLOCKS or mentions((inner.start, inner.stop), rows.var):
            return
        for load in find(inner.body, Load):
            width = divisor_of(load.indices[-1], "mod") if load.indices else None
            if not width or mentions(load, rows.var) or not mentions(load, self.columns.var):
                continue
            if load.buffer in self.out.parameters and (ahead := self._one_tile_later(load, inner)):
                rate = (width - 1) // build.maximum(blocks, 1) + 1
                share = build.minimum((rows.var - rows.start) // rows.unroll, width - 1)
                progress = share * (inner.stop - inner.start) * rate + (inner.var - inner.start) * rate
                yield self._hint(ahead, 2, progress)

    def _one_tile_later(self, load: Load, inner: For) -> Load | None:
        """Where the load's inner loop starts in the next iteration of the outer loop, if that is elsewhere."""
        if self.outer is None or not self._is_plain(load, inner):
            return None
        later, columns = {self.outer.var: self.outer.var + self.outer.step}, self.columns
        here = substitute(load, {inner.var: inner.start})
        moved = constant(substitute(columns.start, later) - columns.start)
        ahead = substitute(here, {**later, columns.var: columns.var + (moved or 0)})
        return ahead if ahead != here and not mentions(columns.start, self.rows.var) else None
