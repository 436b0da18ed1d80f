"""End an `any` or an `all` once its result is settled.

for j in range(n):  # 4 lanes   =>   for b in range(0, n, 2048):
    found |= x[j] > 0                    if found: break
                                         for j in range(b, min(b + 2048, n)):  # 4 lanes
                                             found |= x[j] > 0
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import BOOL, Block, Body, Exit, Expr, For, Let, Store, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.vector.analysis.effects import Region, element, has_loops, runs_in_lockstep
from polyc.vector.analysis.indices import ceil_div
from polyc.vector.analysis.loops import has_pure_bounds
from polyc.vector.emitter import Emitter

#: The blocks of `lanes * unroll` iterations between two looks at the result, and the fewest that repay one.
_STRIP, _FEWEST_BLOCKS = 128, 64


def stop_when_settled(out: Emitter, loop: For) -> Body | None:
    """Strips for a vector loop that only folds truth values into one element, and cannot fail. None for no change."""
    if runs_in_lockstep(loop) and has_loops(loop.body):
        return (loop,)
    if loop.lanes == 1 or loop.step != 1 or loop.parallel or loop.aligned or not has_pure_bounds(loop):
        return None
    body = loop.body
    while len(body) == 1 and isinstance(body[0], Let):
        body = body[0].body
    store = body[0] if len(body) == 1 else None
    if not isinstance(store, Store) or store.buffer.dtype is not BOOL or store.reduction not in ("and", "or"):
        return None
    region, result, block = Region(loop), element(store), loop.lanes * loop.unroll
    longest = constant_upper_bound(loop.stop - loop.start)
    if region.may_stop or not region.is_fixed(result) or longest is not None and longest < _FEWEST_BLOCKS * block:
        return None
    out.location = loop.location
    label, length = out.name("settled"), _STRIP * block

    def write_strip(strip: Expr) -> None:
        first = loop.start + strip * length
        out.branch(result if store.reduction == "or" else ~result, partial(out.emit, Exit(label, loop.location)))
        out.emit(replace(loop, start=first, stop=build.minimum(first + length, loop.stop)))

    strips = partial(out.repeat, loop, build.ZERO, ceil_div(loop.stop - loop.start, length), write_strip)
    return (Block(label, out.collect(strips), loop.location),)
