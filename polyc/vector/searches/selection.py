"""Run only the hits of a block, as a filter needs: a branch on each element would often be mispredicted.

for i in range(b, b + 64):     =>   bits = (a bit for each of x[b:b+64] > 0)
    if x[i] > 0:                    while bits:
        y[k] = x[i]                     i = b + (the position of the lowest bit)
        k += 1                          y[k] = x[i]; k += 1
                                        bits &= bits - 1
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from polyc.ir import INDEX, DType, Expr, For, If, Iota, Let, Load, Op, Reduce, Store, While, build
from polyc.ir.traversal import find, is_pure, substitute
from polyc.vector.analysis.effects import Region, aliases, has_loops, labels_left, size
from polyc.vector.emitter import Emitter
from polyc.vector.lanes.stores import combine
from polyc.vector.searches.idle import IdlePath

#: Where every iteration is a hit, a body of up to so many instructions is unrolled so many times.
_SMALL_BODY, _UNROLL = 8, 4


def hits_are_independent(loop: For, path: IdlePath, step: Callable[[Load], int | None]) -> bool:
    """Does no iteration change whether a later one is a hit? It may overwrite the elements that it has tested."""
    region = Region(loop)

    def is_own(load: Load) -> bool:
        return all(map(is_pure, load.indices)) and bool(step(load)) and not aliases(load, loop.body)

    if has_loops(loop.body) or labels_left(loop):
        return False
    return all(not region.changes(load) or is_own(load) for load in find((path.hit, *path.valid), Load))


def write_hits(out: Emitter, block: For, path: IdlePath, hits: Sequence[Expr], word: DType) -> None:
    """`hits` are the vectors of conditions for the `block`, which has an iteration for each bit of a `word`."""
    lanes, body = hits[0].lanes, block.body
    one, zero = build.const(1, word, lanes), build.const(0, word, lanes)
    weights = (build.op("shl", one, Iota(lanes, word) + build.const(k * lanes, word, lanes)) for k in range(len(hits)))
    bits = Load(out.register("hits", word))
    out.store(bits, Reduce("or", combine("or", [build.where(hit, weight, zero) for hit, weight in zip(hits, weights)])))
    match body:
        case (If(_, then, ()),) if not path.checks:
            body = then
    hit = Let(block.var, block.start + _lowest_bit(bits) * block.step, body, block.location)
    each = While(build.ne(bits, 0), (hit, Store(bits.buffer, (), bits & bits - 1, block.location)), block.location)
    is_full = build.eq(bits, build.const(-1, word))
    copies = _UNROLL if size(body) <= _SMALL_BODY else 1
    unrolled = (substitute(body, {block.var: block.var + copy * block.step}) for copy in range(copies))
    whole = replace(block, step=copies * block.step, body=tuple(chain(*unrolled)))
    out.branch(is_full, partial(out.emit, whole), partial(out.emit, each))


def _lowest_bit(bits: Expr) -> Expr:
    """Its position is the exponent of that bit alone, as a float."""
    power = build.cast(build.cast(bits & -bits, INDEX), DType.FLOAT64)
    return (build.op("shr", Op("bitcast", (power,), INDEX), 52) & 0x7FF) - 1023
