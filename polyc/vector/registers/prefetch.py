"""Software prefetching, for the short streams of register tiles and for long strides, which hardware misses."""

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
from polyc.vector.analysis.effects import Region, element, has_loops, mentions, runs_in_lockstep, statements
from polyc.vector.analysis.indices import ceil_div, constant, divisor_of
from polyc.vector.analysis.loops import has_pure_bounds
from polyc.vector.analysis.references import Reference
from polyc.vector.emitter import Emitter
from polyc.vector.registers.tiles import is_tile

#: With more blocks of rows than this, the first one's wait for a panel is too small a share to matter.
_MOST_ROW_BLOCKS = 48

#: An inner loop shorter than this does not repay a prefetch for each row.
_FEWEST_TRIPS = 24

#: Hardware prefetchers do not follow strides of this many bytes. Prefetches for them go so many iterations ahead.
_LONG_STRIDE, _ROWS_AHEAD = 2048, 10


def prefetch_for_tiles(out: Emitter, body: Body, outer: For | None = None) -> Body:
    """Add prefetches to each register tile. `outer` is the nearest loop around the body.

    for i in ...:  # unroll 6                  =>   for i in ...:
        for j in ...:  # 8 lanes                        for j in ...:
            for k in ...:                                   prefetch C[i, j]
                C[i, j] += A[i, k] * B[k, j]                prefetch A[i + 6, j]  # the next block of rows
                                                            for k in ...:
                                                                C[i, j] += A[i, k] * B[k, j]
    """

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not has_loops(node):
            return node
        if not isinstance(node, For):
            return map_children(node, visit)
        if not runs_in_lockstep(node):
            return replace(node, body=prefetch_for_tiles(out, node.body, node))
        if node.lanes > 1 or node.step != 1 or not has_pure_bounds(node):
            return node
        tiles = (
            _Tile(out, outer, node, s).with_prefetches() if isinstance(s, For) and is_tile(s, node) else s
            for s in node.body
        )
        return replace(node, body=tuple(tiles))

    return tuple(map(visit, body))


def prefetch_long_strides(out: Emitter, loop: For) -> For:
    """In a lowered innermost loop, prefetch the vectors that lie far apart from one iteration to the next.

    for k in range(m):     =>   for k in range(m):
        s += A[k, j:j+4]            prefetch A[k + 10, j]
                                    s += A[k, j:j+4]
    """
    nodes, region = list(walk(loop.body)), Region(loop.body)
    # Without arithmetic to wait for, the processor runs far enough ahead by itself.
    if not any(isinstance(node, Op) and node.lanes > 1 for node in nodes):
        return loop
    prefetches: dict[tuple[Buffer, Expr, int], Prefetch] = {}
    for ref in (Reference.of(node) for node in nodes if isinstance(node, VectorLoad | VectorStore)):
        if not ref.exact or ref.is_strided or _fits_in_cache(out, ref.buffer):
            continue
        width, offset = ref.buffer.dtype.size, ref.offset
        if abs(ref.loop_stride(loop) or 0) * width >= _LONG_STRIDE and region.is_invariant(ref.indices):
            line = ref.buffer, offset.expr() - offset.constant, offset.constant * width // out.machine.caches[0].line
            ahead = ref.later(loop, -(-_ROWS_AHEAD // abs(loop.step)))
            prefetches[line] = Prefetch(ref.buffer, ahead.indices, build.ZERO, 1, loop.location)
    return replace(loop, body=(*prefetches.values(), *loop.body))


def _fits_in_cache(out: Emitter, buffer: Buffer) -> bool:
    elements, cache = build.product(buffer.shape), out.machine.caches[:2][-1]
    return isinstance(elements, Const) and elements.value * buffer.dtype.size <= cache.size


class _Tile:
    def __init__(self, out: Emitter, outer: For | None, rows: For, columns: For) -> None:
        self.out, self.outer, self.rows, self.columns = out, outer, rows, columns
        self.region = Region(columns.body)

    def with_prefetches(self) -> For:
        def rule(node: Any) -> Body | None:
            if not isinstance(node, For) or has_loops(node.body) or node.step != 1 or not has_pure_bounds(node):
                return None
            return *self._next_rows(node), replace(node, body=(*self._next_panels(node), *node.body))

        return replace(self.columns, body=(*self._results(), *rewrite(self.columns.body, rule)))

    def _misses_cache(self, load: Load) -> bool:
        return bool(load.indices) and all(map(is_pure, load.indices)) and not _fits_in_cache(self.out, load.buffer)

    def _prefetch(self, load: Load, level: int, offset: Expr = build.ZERO) -> Prefetch:
        return Prefetch(load.buffer, load.indices, offset, level, self.columns.location)

    def _results(self) -> Iterator[Prefetch]:
        """The tile's own elements, which it will read or update when its inner loops are done."""
        body = self.columns.body
        for own in dict.fromkeys([*map(element, statements(body, Store)), *find(body, Load)]):
            is_own = self._misses_cache(own) and self.region.is_fixed(own) and mentions(own, self.rows.var)
            if is_own and self.columns.var in linear(own.indices[-1]).terms:
                yield self._prefetch(own, 1)

    def _is_plain(self, load: Load, inner: For) -> bool:
        """Does it depend on nothing inside the tile but loop counters, which are the same in all lanes?"""
        used = find((load, inner.start, inner.stop), Var)
        return (
            all(map(is_pure, load.indices))
            and self.region.named.isdisjoint(used)
            and load.buffer not in self.region.local
        )

    def _next_rows(self, inner: For) -> Iterator[Prefetch]:
        """Prefetch what the next block of rows will read. Column j fetches element j, to spread the requests."""
        rows, columns, trips = self.rows, self.columns, constant(inner.stop - inner.start)
        if trips is not None and trips < _FEWEST_TRIPS:
            return
        for load in find(inner.body, Load):
            is_row = self._misses_cache(load) and linear(load.indices[-1]).terms.get(inner.var) == 1
            if is_row and mentions(load, rows.var) and not mentions(load, columns.var) and self._is_plain(load, inner):
                position = inner.start + columns.var - columns.start
                yield self._prefetch(substitute(load, {inner.var: position, rows.var: rows.var + rows.unroll}), 2)

    def _next_panels(self, inner: For) -> Iterator[Prefetch]:
        """Prefetch the next panels of an operand that arrives packed. Each block of rows fetches an equal share."""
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
                yield self._prefetch(ahead, 2, progress)

    def _one_tile_later(self, load: Load, inner: For) -> Load | None:
        """Where the load's inner loop starts in the next iteration of the outer loop, if that is elsewhere."""
        if self.outer is None or not self._is_plain(load, inner):
            return None
        later, columns = {self.outer.var: self.outer.var + self.outer.step}, self.columns
        here = substitute(load, {inner.var: inner.start})
        moved = constant(substitute(columns.start, later) - columns.start)
        ahead = substitute(here, {**later, columns.var: columns.var + (moved or 0)})
        return ahead if ahead != here and not mentions(columns.start, self.rows.var) else None
