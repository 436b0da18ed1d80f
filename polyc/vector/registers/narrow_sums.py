"""A wide sum of narrow integers, added up in narrow lanes over blocks too short to overflow them.

    for j in range(n):  # 4 lanes   =>   for b in range(0, n, 256 * 16):
        s += int64(x[j])  # uint8            part = uint16([0] * 16)
                                             for j in range(b, min(b + 256 * 16, n), 16):
                                                 part += uint16(x[j:j+16])
                                             s += sum(int64(part))

Terms of 2h = 16 or 32 bits keep their width. Beside their sum, which wraps, goes the sum H of their upper halves. Over
2^h terms H is exact, and the sum of the lower halves is below 2^2h, so it is the wrapped sum less 2^h H, modulo 2^2h.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import Body, DType, Expr, For, Load, Op, Reduce, Store, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import find
from polyc.vector.analysis.effects import Region, element, has_loops, runs_in_lockstep
from polyc.vector.analysis.indices import ceil_div
from polyc.vector.analysis.loops import has_pure_bounds
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.lanes.expressions import Lanes, Ramp
from polyc.vector.lanes.masks import Mask
from polyc.vector.lanes.stores import combine

_UNSIGNED = {16: DType.UINT16, 32: DType.UINT32}
#: The vectors that one round adds to each partial sum, and the fewest rounds that repay widening these afterwards.
_VECTORS, _FEWEST_ROUNDS = 4, 4


def sum_in_narrow_lanes(out: Emitter, loop: For) -> Body | None:
    """Blocks for most of a vector loop that is one such sum, and then the loop over the rest. None for no change."""
    if runs_in_lockstep(loop) and has_loops(loop.body):
        return (loop,)
    if loop.lanes == 1 or loop.step != 1 or loop.parallel or len(loop.body) != 1 or not has_pure_bounds(loop):
        return None
    store = loop.body[0]
    if not isinstance(store, Store) or (term := _narrow_term(loop, store)) is None:
        return None
    lanes = out.machine.lanes(_lane_type(term.dtype).size)
    length = lanes * _VECTORS
    longest = constant_upper_bound(loop.stop - loop.start)
    if longest is not None and longest < _FEWEST_ROUNDS * length:
        return None
    trips = loop.stop - loop.start
    rounds = build.where(build.le(_FEWEST_ROUNDS * length, trips), trips // length, 0)
    out.location = store.location
    try:
        steps = [_vector_at(loop, loop.start, lanes).address(load).step for load in find(term, Load)]
        if not all(step in (build.ZERO, build.ONE) for step in steps):
            return None
        blocks = out.collect(partial(_write_blocks, out, loop, store, term, rounds, lanes))
    except Unvectorizable:
        return None
    return *blocks, replace(loop, start=loop.start + rounds * length, aligned=False)


def _narrow_term(loop: For, store: Store) -> Expr | None:
    """The t of `s = s + wide(t)` or `s = s - wide(t)`, where the loop has just one element s."""
    value, target, region = store.value, element(store), Region(loop)
    if not (isinstance(value, Op) and value.name in ("add", "sub") and value.args[0] == target):
        return None
    wide = value.args[1]
    if not (isinstance(wide, Op) and wide.name == "cast" and wide.dtype.is_integer):
        return None
    term = wide.args[0]
    is_narrow = term.dtype.is_integer and _lane_type(term.dtype).bits < wide.dtype.bits
    return term if is_narrow and region.is_fixed(target) and not region.changes(term) and not region.may_stop else None


def _lane_type(dtype: DType) -> DType:
    return dtype if dtype.bits > 8 else DType.INT16 if dtype.is_signed else DType.UINT16


def _vector_at(loop: For, first: Expr, lanes: int) -> Lanes:
    return Lanes(Mask.full(lanes), {loop.var: Ramp(first, build.ONE)})


def _write_blocks(out: Emitter, loop: For, store: Store, term: Expr, rounds: Expr, lanes: int) -> None:
    narrow, wide = _lane_type(term.dtype), store.buffer.dtype
    half, is_split = narrow.bits // 2, narrow is term.dtype
    per_block, rounds = (1 << half) // _VECTORS, out.bind("rounds", rounds)

    def write_block(block: Expr) -> None:
        total, upper = (Load(out.register(stem, narrow, lanes)) for stem in ("total", "upper"))
        for register in (total, upper):
            out.store(register, build.const(0, narrow, lanes))

        def write_round(number: Expr) -> None:
            starts = (loop.start + (number * _VECTORS + vector) * lanes for vector in range(_VECTORS))
            terms = [out.let("terms", build.cast(_vector_at(loop, x, lanes).vector(term), narrow)) for x in starts]
            out.store(total, total + combine("add", terms))
            if is_split:
                out.store(upper, upper + combine("add", [build.op("shr", x, half) for x in terms]))

        out.repeat(loop, block * per_block, build.minimum((block + 1) * per_block, rounds), write_round)
        exact = build.cast(total, wide)
        if is_split:
            lower = build.cast(total - upper * (1 << half), _UNSIGNED[narrow.bits])
            exact = build.cast(upper, wide) * (1 << half) + build.cast(lower, wide)
        assert isinstance(store.value, Op)
        out.emit(replace(store, value=build.op(store.value.name, element(store), Reduce("add", exact))))

    out.repeat(loop, build.ZERO, ceil_div(rounds, per_block), write_block)
