"""Cutting a vector loop into blocks of `lanes * unroll` iterations, and dealing with what is left at its edges."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from polyc.ir import Const, Expr, For, Var, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import substitute
from polyc.vector.analysis.effects import statements
from polyc.vector.analysis.indices import ceil_div, greatest, least, residue
from polyc.vector.analysis.loops import plain
from polyc.vector.emitter import Emitter, Writer
from polyc.vector.lanes.expressions import Lanes, Ramp
from polyc.vector.lanes.lockstep import scatters, write_body
from polyc.vector.lanes.masks import Mask, lanes_below


@dataclass(frozen=True)
class Row:
    """One iteration of the unrolled loop around a vector loop. It `exists` unless it lies past that loop's end.

    A row that is not `live` repeats another, and must not write.
    """

    values: Mapping[Var, Expr] = field(default_factory=dict)
    exists: Expr = build.TRUE
    live: Expr = build.TRUE


def write_blocks(out: Emitter, loop: For, rows: Sequence[Row] = (Row(),)) -> None:
    """Outer-loop vectorization, of a loop with unit steps and pure bounds. All the `rows` run in lock step.

    for j in range(n):  # 4 lanes   =>   for j in range(0, n, 4):
        for k in range(m):                   if j + 4 <= n:
            y[j] += A[k, j]                      for k in range(m):
                                                     y[j:j+4] += A[k, j:j+4]
                                             else:
                                                 (the same, masked to the lanes below n)
    """
    _Blocks(out, loop, rows).write()


def write_vectors(out: Emitter, loop: For, first: Expr, count: int, rows: Sequence[Row] = (Row(),)) -> None:
    """The `count` iterations from `first` on, in every row."""
    gang = []
    for row in rows:
        for part, offset in enumerate(range(0, count, loop.lanes)):
            mask = Mask.run(loop.lanes, build.ZERO, Const(min(loop.lanes, count - offset))).known_nonempty()
            gang.append(Lanes(mask, {**row.values, loop.var: Ramp(first + offset, build.ONE)}, part, row.live))
    write_body(out, loop.body, gang)


class _Blocks:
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
        longest = constant_upper_bound(self.stop - self.start)
        if longest is not None and longest < self.size:
            whole = build.FALSE
        if self.starts_whole and self.leftover and self.all_exist == build.TRUE:
            rest: Writer = partial(write_vectors, out, self.loop, first, self.leftover, self.rows)
        elif list(self.rows) == [Row()] and self._scatters():
            low, high = build.maximum(first, self.start), build.minimum(first + self.size, self.stop)
            rest = partial(out.emit, replace(plain(self.loop), start=low, stop=high, parallel=False))
        else:
            low = build.maximum(block * self.loop.unroll, (self.start - self.origin) // self.loop.lanes)
            high = build.minimum((block + 1) * self.loop.unroll, ceil_div(self.stop - self.origin, self.loop.lanes))
            if self.loop.unroll == 1:
                low, high = block, block + 1
            rest = partial(out.repeat, self.loop, low, high, self._write_edge)
        out.branch(whole, partial(write_vectors, out, self.loop, first, self.size, self.rows), rest)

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
        if lives[0] != build.TRUE:
            for row, live in zip(self.rows[1:], lives[1:]):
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
                    Lanes(
                        masks[mask].known_nonempty(),
                        {**values, self.loop.var: Ramp(first, build.ONE)},
                        0,
                        live & row.live,
                    )
                )
            write_body(out, self.loop.body, gang)

        out.branch(build.any_of(lives), write)

    def _mask(self, first: Expr, values: Mapping[Var, Expr]) -> Mask:
        lanes = self.loop.lanes
        start, stop = substitute(self.loop.start, values), substitute(self.loop.stop, values)
        low = build.ZERO if self.starts_whole else lanes_below(first, start, lanes)
        ends_whole = self.leftover is not None and self.leftover % lanes == 0
        return Mask.run(lanes, low, Const(lanes) if ends_whole else lanes_below(first, stop, lanes))
