"""Cutting a vector loop into blocks of `lanes * unroll` iterations, and dealing with what is left at its edges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from polyc.ir import Allocate, Body, Const, Expr, For, Let, Load, Stmt, Store, Var, build
from polyc.ir.traversal import buffers_read, buffers_written, substitute
from polyc.vector.bounds import ceil_div, ceiling, constant, greatest, least, residue
from polyc.vector.effects import Region, element, has_loops, is_alone, size, statements, storage
from polyc.vector.emitter import Emitter, Writer
from polyc.vector.lanes import Lanes, Ramp
from polyc.vector.lockstep import scatters, write_body
from polyc.vector.masks import Mask, lanes_below

#: A masked store costs about this many plain instructions where the processor has no mask registers.
_MASKED_STORE_COST = 16

#: A body of more instructions than this is not copied to save a few scalar ones.
_LARGE_BODY = 40


@dataclass(frozen=True)
class Row:
    """One iteration of the unrolled loop around a vector loop. It `exists` unless it lies past that loop's end."""

    values: Mapping[Var, Expr] = field(default_factory=dict)
    exists: Expr = build.TRUE


def write_vector_loop(out: Emitter, loop: For) -> None:
    """`loop` has unit steps and pure bounds."""
    if has_loops(loop.body) or loop.aligned:
        Blocks(out, loop, [Row()]).write()
    else:
        _write_innermost(out, loop)


def _write_vectors(out: Emitter, loop: For, first: Expr, count: int, rows: Sequence[Row] = (Row(),)) -> None:
    """The `count` iterations from `first` on, in every row."""
    gang = []
    for row in rows:
        for part, offset in enumerate(range(0, count, loop.lanes)):
            mask = Mask.run(loop.lanes, build.ZERO, Const(min(loop.lanes, count - offset))).known_occupied()
            gang.append(Lanes(mask, {**row.values, loop.var: Ramp(first + offset, build.ONE)}, part))
    write_body(out, loop.body, gang)


class Blocks:
    """A loop over blocks. Whole ones run without masks; the others run a vector at a time, in one masked copy."""

    def __init__(self, out: Emitter, loop: For, rows: Sequence[Row]) -> None:
        self.out, self.loop, self.rows = out, loop, rows
        self.size = loop.lanes * loop.unroll
        self.starts = [substitute(loop.start, row.values) for row in rows]
        self.stops = [substitute(loop.stop, row.values) for row in rows]
        self.start, self.stop = least(self.starts), greatest(self.stops)
        self.origin = build.ZERO if loop.aligned else self.start
        self.all_exist = build.all_of(row.exists for row in rows)
        self.is_rectangular = len(set(self.starts)) == len(set(self.stops)) == 1
        self.starts_whole = len(set(self.starts)) == 1 and residue(self.start - self.origin, self.size) == 0
        #: The length of the last block, if it is known. Zero stands for a whole one.
        self.leftover = residue(self.stop - self.origin, self.size) if len(set(self.stops)) == 1 else None

    def write(self) -> None:
        blocks = (self.start - self.origin) // self.size, ceil_div(self.stop - self.origin, self.size)
        write = partial(self.out.repeat, self.loop, *blocks, self._write_block, self.loop.parallel)
        self.out.branch(build.TRUE if self.starts_whole else build.lt(self.start, self.stop), write)

    def _write_block(self, block: Expr) -> None:
        out, first = self.out, self.origin + block * self.size
        whole = self.all_exist
        if not self.starts_whole:
            whole &= build.le(greatest(self.starts), first)
        if self.leftover != 0:
            whole &= build.le(first + self.size, least(self.stops))
        longest = ceiling(self.stop - self.start)
        if longest is not None and longest < self.size:
            whole = build.FALSE
        if self.starts_whole and self.leftover and self.all_exist == build.TRUE:
            rest: Writer = partial(_write_vectors, out, self.loop, first, self.leftover, self.rows)
        elif list(self.rows) == [Row()] and self._scatters():
            low, high = build.maximum(first, self.start), build.minimum(first + self.size, self.stop)
            rest = partial(out.emit, replace(plain(self.loop), start=low, stop=high, parallel=False))
        else:
            low = build.maximum(block * self.loop.unroll, (self.start - self.origin) // self.loop.lanes)
            high = build.minimum((block + 1) * self.loop.unroll, ceil_div(self.stop - self.origin, self.loop.lanes))
            if self.loop.unroll == 1:
                low, high = block, block + 1
            rest = partial(out.repeat, self.loop, low, high, self._write_edge)
        out.branch(whole, partial(_write_vectors, out, self.loop, first, self.size, self.rows), rest)

    def _scatters(self) -> bool:
        lanes = Lanes(Mask.full(self.loop.lanes), {self.loop.var: Ramp(self.loop.var * self.size, build.ONE)})
        return scatters(self.out, tuple(statements(self.loop.body, For)), lanes)

    def _write_edge(self, vector: Expr) -> None:
        """A row with no iteration here repeats one that has, so that the inner loops need not tell them apart."""
        out, first = self.out, self.origin + vector * self.loop.lanes
        lives = [row.exists for row in self.rows]
        if not self.is_rectangular:
            inside = [self._mask(first, row.values).any() for row in self.rows]
            lives = [out.bind("live", exists & overlaps) for exists, overlaps in zip(lives, inside)]
        spare = dict(self.rows[0].values)
        for row, live in zip(self.rows[1:], lives[1:]) if lives[0] != build.TRUE else ():
            spare = {var: build.where(live, row.values[var], value) for var, value in spare.items()}
        spare = {var: out.bind(var.name, value) for var, value in spare.items()}

        def write() -> None:
            gang = []
            masks: dict[Mask, Mask] = {}
            for row, live in zip(self.rows, lives):
                values = {v: out.bind(v.name, build.where(live, row.values[v], spare[v])) for v in row.values}
                mask = self._mask(first, values)
                if mask not in masks:
                    masks[mask] = Mask.run(mask.lanes, out.bind("low", mask.low), out.bind("high", mask.high))
                gang.append(
                    Lanes(masks[mask].known_occupied(), {**values, self.loop.var: Ramp(first, build.ONE)}, 0, live)
                )
            write_body(out, self.loop.body, gang)

        out.branch(build.any_of(lives), write)

    def _mask(self, first: Expr, values: Mapping[Var, Expr]) -> Mask:
        lanes = self.loop.lanes
        start, stop = substitute(self.loop.start, values), substitute(self.loop.stop, values)
        low = build.ZERO if self.starts_whole else lanes_below(first, start, lanes)
        ends_whole = self.leftover is not None and self.leftover % lanes == 0
        return Mask.run(lanes, low, Const(lanes) if ends_whole else lanes_below(first, stop, lanes))


def _write_innermost(out: Emitter, loop: For) -> None:
    """Whole blocks, then single vectors, then the cheapest correct treatment of the last few iterations."""
    lanes, start, stop = loop.lanes, loop.start, loop.stop
    longest, trips = ceiling(stop - start), stop - start
    unroll = loop.unroll if longest is None else max(1, min(loop.unroll, longest // lanes))
    block = lanes * unroll

    def write_blocks(origin: Expr, count: Expr, length: int, parallel: bool = False) -> None:
        out.repeat(loop, build.ZERO, count, lambda n: _write_vectors(out, loop, origin + n * length, length), parallel)

    may_overlap = not out.has_cheap_masked_stores and is_idempotent(loop.body)
    leftover = residue(trips, block)
    if leftover is not None:
        write_blocks(start, trips // block, block, loop.parallel)
        if leftover % lanes and (constant(trips) or 0) > lanes and may_overlap:
            leftover += -leftover % lanes
        if leftover:
            out.branch(build.lt(start, stop), partial(_write_vectors, out, loop, stop - leftover, leftover))
        return

    trips = out.bind("trips", build.maximum(trips, 0))
    done = trips // block * block
    if may_overlap and (longest is None or longest >= 2 * lanes):

        def overlapping() -> None:
            # The last vector is moved back to end with the loop, and so does some iterations again.
            is_split = unroll > 1 or loop.parallel or size(loop.body) <= _LARGE_BODY
            if is_split:
                write_blocks(start, trips // block, block, loop.parallel)
            out.repeat(
                loop,
                trips // block * unroll if is_split else build.ZERO,
                ceil_div(trips, lanes),
                lambda n: _write_vectors(out, loop, start + out.bind("at", least([n * lanes, trips - lanes])), lanes),
            )

        out.branch(build.le(lanes, trips), overlapping, lambda: out.emit(plain(loop)))
        return

    if longest is None or longest >= lanes:
        write_blocks(start, trips // block, block, loop.parallel)
    if unroll > 1:
        write_blocks(start + done, trips % block // lanes, lanes)
    if residue(stop - start, lanes) == 0:
        return
    first = start + trips // lanes * lanes
    if _masks_pay(out, loop):
        edge = Lanes(Mask.run(lanes, build.ZERO, trips % lanes).known_occupied(), {loop.var: Ramp(first, build.ONE)})
        out.branch(build.ne(trips % lanes, 0), partial(write_body, out, loop.body, [edge]))
    else:
        out.emit(replace(plain(loop), start=first, parallel=False))


def plain(loop: For) -> For:
    return replace(loop, lanes=1, unroll=1, aligned=False)


def _masks_pay(out: Emitter, loop: For) -> bool:
    """Is one masked vector cheaper than half as many scalar iterations?"""
    if out.has_cheap_masked_stores or not out.has_masked_loads:
        return out.has_cheap_masked_stores
    arrays = [buffer for buffer in buffers_read(loop.body) | buffers_written(loop.body) if buffer.shape]
    if any(buffer.dtype.size < 4 for buffer in arrays):
        return False
    stores = sum(bool(buffer.shape) for buffer in buffers_written(loop.body))
    work = size(loop.body)
    return work + stores * _MASKED_STORE_COST < work * loop.lanes / 2


def is_idempotent(body: Body) -> bool:
    """Does running some iterations a second time change nothing? So it is if none reads what was there before."""
    region = Region(body)
    shared = region.written - {storage(buffer) for buffer in region.local}
    fresh: dict[Load, Expr] = {}

    def reads_only_fresh(tree: Stmt) -> bool:
        return not any(storage(buffer) in shared for buffer in buffers_read(substitute(tree, fresh)))

    def visit(statements: Body) -> bool:
        for statement in statements:
            if isinstance(statement, Allocate | Let):
                if not (reads_only_fresh(replace(statement, body=())) and visit(statement.body)):
                    return False
            elif not reads_only_fresh(statement):
                return False
            elif isinstance(statement, Store) and is_alone(element(statement), body):
                fresh[element(statement)] = build.const(0, statement.buffer.dtype)
        return True

    return visit(body)
