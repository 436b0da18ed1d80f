"""Test a block of iterations in vectors, and skip it if all of them are idle.

    for i in range(n):        =>   for b in range(0, n, 16):
        if x[i] < best:                if b + 16 > n or any(x[b:b+16] < best):
            ...                            for i in range(b, min(b + 16, n)):
                                               if x[i] < best:
                                                   ...

Nothing changes before the first hit, so the test sees what the plain loop would, whatever a hit goes on to do. That is
why this needs no permission. Every effect, exit and failure comes from the scalar code.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import INDEX, Block, Body, DType, Exit, Expr, For, If, Load, Reduce, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import rewrite, substitute
from polyc.vector.analysis.effects import Region, mentions, statements
from polyc.vector.analysis.indices import constant
from polyc.vector.analysis.loops import has_pure_bounds, runs
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.lanes.expressions import Lanes, Ramp
from polyc.vector.lanes.masks import Mask, splat
from polyc.vector.lanes.stores import combine
from polyc.vector.searches.extremes import Extreme, running_extremes
from polyc.vector.searches.idle import idle_path
from polyc.vector.searches.selection import hits_are_independent, write_hits

#: The most vectors and iterations in a block. A longer one branches less often, but takes longer to run on a hit.
_MOST_VECTORS, _LONGEST_BLOCK = 4, 64

#: A loop of fewer blocks than this is left as it is.
_FEWEST_BLOCKS = 4

#: Lanes that lie further apart than this, in elements, are loaded one by one.
_WIDEST_STEP = 4


def skip_idle_blocks(out: Emitter, loop: For) -> Body | None:
    """The blocks for a plain loop that acts only under conditions on the elements it walks. None for no change."""
    if loop.parallel or not any(statements(loop.body, If)):
        return None
    try:
        if has_pure_bounds(loop):
            return _Search(out, loop).blocks()
        idle_path(loop)
    except Unvectorizable:
        return None
    return rewrite((out.with_pure_bounds(loop),), partial(_once_bound, out, loop))


def _once_bound(out: Emitter, loop: For, node: object) -> Body | None:
    return skip_idle_blocks(out, node) if isinstance(node, For) and node.var == loop.var else None


class _Search:
    def __init__(self, out: Emitter, loop: For) -> None:
        path = idle_path(loop)
        self.out, self.loop, self.path = out, loop, path
        self.walked = [load for load in path.loads if mentions(load, loop.var)]
        if not self.walked or not path.branches:
            raise Unvectorizable
        size = max(load.dtype.size for load in self.walked)
        self.lanes = out.machine.lanes(size)
        self.length = self.lanes * max(1, min(_MOST_VECTORS, _LONGEST_BLOCK // self.lanes))
        #: The type with a bit for each iteration of a block, if all hits can be found before any of them runs.
        self.word: DType | None = None
        if hits_are_independent(loop, path, self._step):
            self.word = DType.UINT64 if size == 8 or self.lanes > 32 else DType.UINT32
        self.length = self.word.bits if self.word else self.length
        #: How far the counter moves in a block.
        self.span = self.length * loop.step

    def blocks(self) -> Body | None:
        out, loop = self.out, self.loop
        longest = constant_upper_bound(self._distance)
        if longest is not None and longest < _FEWEST_BLOCKS * abs(self.span):
            return None
        steps = [self._step(load) for load in self.walked]
        if any(step is None or abs(step) > _WIDEST_STEP for step in steps):
            return None
        out.location = loop.location
        reads_all = self._reads_all()
        if reads_all and (extremes := running_extremes(loop, self.path)):
            return out.collect(partial(out.branch, runs(loop), partial(self._write_extremes, extremes)))
        has_shapes = out.exact_shapes and not any(isinstance(load.buffer, HeapBuffer) for load in self.path.loads)
        if not reads_all and not has_shapes:
            return None
        valid = self.path.valid if reads_all else [*self.path.valid, *map(_in_bounds, self.path.loads)]
        # A search may be given a bound at the very end of the integers, so its blocks are not counted.
        first = out.var(loop.var.name)
        return (replace(loop, var=first, step=self.span, body=out.collect(partial(self._write_block, valid, first))),)

    @property
    def _distance(self) -> Expr:
        return (self.loop.stop - self.loop.start) * (1 if self.loop.step > 0 else -1)

    def _reads_all(self) -> bool:
        """Is the plain loop sure to load, sooner or later, every element that the test does?"""
        region = Region(self.loop)
        if region.may_stop or self.path.valid or any(region.changes(load.indices) for load in self.path.loads):
            return False
        return self.path.certain.issuperset(self.path.loads)

    def _step(self, load: Load) -> int | None:
        return constant(self._vector(self.loop.start, self.lanes).address(load).step)

    def _gang(self, first: Expr) -> list[Lanes]:
        return [self._vector(first + at, self.lanes) for at in range(0, self.span, self.lanes * self.loop.step)]

    def _vector(self, first: Expr, lanes: int) -> Lanes:
        return Lanes(Mask.full(lanes), {self.loop.var: Ramp(first, build.const(self.loop.step))})

    def _anywhere(self, condition: Expr, first: Expr) -> Expr:
        return Reduce("or", combine("or", [lanes.vector(condition) for lanes in self._gang(first)]))

    def _run_plainly(self, first: Expr) -> None:
        nearer = build.minimum if self.loop.step > 0 else build.maximum
        self.out.emit(replace(self.loop, start=first, stop=nearer(first + self.span, self.loop.stop)))

    def _write_block(self, valid: list[Expr], first: Expr) -> None:
        is_whole = runs(replace(self.loop, start=first + (self.span - self.loop.step)))
        is_safe = build.all_of([is_whole, *map(self._vector(first, self.length).holds, dict.fromkeys(valid))])
        if self.word:
            self.out.branch(is_safe, partial(self._write_hits, self.word, first), partial(self._run_plainly, first))
            return
        may_hit = build.select(is_safe, self._anywhere(self.path.hit, first), build.TRUE)
        self.out.branch(may_hit, partial(self._run_plainly, first))

    def _write_hits(self, word: DType, first: Expr) -> None:
        hits = [lanes.vector(self.path.hit) for lanes in self._gang(first)]
        block = replace(self.loop, start=first, stop=first + self.span)
        self.out.branch(
            self._anywhere(self.path.hit, first), partial(write_hits, self.out, block, self.path, hits, word)
        )

    def _write_extremes(self, extremes: list[Extreme]) -> None:
        """Only the last block with a hit runs, so sorted data take little longer than any other.

        for i in range(n):          =>   top = best
            if x[i] < best:              for b in range(0, n - 15, 16):
                best, at = x[i], i           if any(x[b:b+16] < top):
                                                 top, winner = min(x[b:b+16]), b
                                         (the plain loop over the block at `winner`, and over the last n % 16)
        """
        out, loop, label = self.out, self.loop, self.out.name("unbeatable")
        count = out.bind("blocks", self._distance // abs(self.span))
        tops = [Load(out.register("top", extreme.best.dtype)) for extreme in extremes]
        winners = [Load(out.register("winner", INDEX)) for _ in extremes]
        for extreme, top, winner in zip(extremes, tops, winners):
            out.store(top, extreme.best)
            out.store(winner, count)
        is_open = build.any_of(extreme.can_be_beaten(top) for extreme, top in zip(extremes, tops))

        def record(extreme: Extreme, top: Load, winner: Load, block: Expr) -> None:
            terms = [lanes.vector(extreme.term) for lanes in self._gang(loop.start + block * self.span)]
            out.store(top, Reduce(extreme.reduction, combine(extreme.reduction, [splat(top, self.lanes), *terms])))
            out.store(winner, block)
            out.branch(~is_open, partial(out.emit, Exit(label, out.location)))

        def write_block(block: Expr) -> None:
            for extreme, top, winner in zip(extremes, tops, winners):
                beats = self._anywhere(substitute(extreme.beats, {extreme.best: top}), loop.start + block * self.span)
                out.branch(beats, partial(record, extreme, top, winner, block))

        def run_earliest(_: Expr) -> None:
            earliest = out.let("earliest", build.minimum(*winners))
            self._run_plainly(loop.start + earliest * self.span)
            for winner in winners:
                out.store(winner, build.where(build.eq(winner, earliest), count, winner))

        out.emit(Block(label, out.collect(partial(out.repeat, loop, build.ZERO, count, write_block)), out.location))
        # The winners run in order, and then the remainder, which is block `count`. Running that twice changes nothing.
        out.repeat(loop, build.ZERO, build.const(len(extremes) + 1), run_earliest)


def _in_bounds(load: Load) -> Expr:
    return build.all_of(build.le(0, at) & build.lt(at, extent) for at, extent in zip(load.indices, load.buffer.shape))
