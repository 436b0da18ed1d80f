"""Vectorizing an innermost loop: whole blocks, then single vectors, then the remainder."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import Address, Allocate, Body, Expr, For, Let, Load, Stmt, Store, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import buffers_read, is_pure, substitute
from polyc.vector.analysis.effects import Region, element, has_no_aliases, size, statements, storage
from polyc.vector.analysis.indices import ceil_div, constant, least, residue
from polyc.vector.analysis.loops import plain
from polyc.vector.emitter import Emitter
from polyc.vector.lanes.blocks import write_vectors
from polyc.vector.lanes.expressions import Lanes, Ramp
from polyc.vector.lanes.lockstep import write_body
from polyc.vector.lanes.masks import Mask

#: A masked store costs about this many plain instructions where the processor has no mask registers.
_MASKED_STORE_COST = 16

#: A body of more instructions than this is not copied to save a little at the ends.
_LARGE_BODY = 64

#: The number of vectors from which aligning them repays an extra one, and the narrowest in bytes that need it.
_WORTH_ALIGNING, _NARROWEST_SPLIT = 12, 32


def write_innermost(out: Emitter, loop: For) -> None:
    """Write a vector loop that has unit steps, pure bounds and no loop inside.

        for j in range(n):  # 4 lanes   =>   for b in range(n // 4):
            y[j] += x[j]                         y[4*b:4*b+4] += x[4*b:4*b+4]
                                             (the last n % 4 iterations)

    The remainder is a narrower vector if its length is known, or an overlapping one if the body is idempotent.
    Otherwise it is a masked vector or a plain loop, whichever is cheaper.
    """
    longest = constant_upper_bound(loop.stop - loop.start, out.around)
    if longest is not None:
        loop = replace(loop, unroll=max(1, min(loop.unroll, longest // loop.lanes)))
    may_overlap = not out.has_cheap_masked_stores and is_idempotent(loop.body)
    anchor = _store_to_align(out, loop) if longest is None or longest >= _WORTH_ALIGNING * loop.lanes else None
    if anchor is not None:
        _write_aligned(out, loop, anchor, may_overlap)
    elif (leftover := residue(loop.stop - loop.start, loop.lanes * loop.unroll)) is not None:
        _write_known_end(out, loop, leftover, may_overlap)
    elif may_overlap and (longest is None or longest >= 2 * loop.lanes):
        is_long = build.le(loop.start + loop.lanes, loop.stop)
        out.branch(is_long, partial(_write_overlapping_end, out, loop), partial(_write_plainly, out, loop, loop.start))
    else:
        _write_exact_end(out, loop, _masks_pay(out, loop))


def _write_blocks(out: Emitter, loop: For, origin: Expr, count: Expr, length: int) -> None:
    is_parallel = loop.parallel and origin == loop.start
    out.repeat(loop, build.ZERO, count, lambda n: write_vectors(out, loop, origin + n * length, length), is_parallel)


def _write_known_end(out: Emitter, loop: For, leftover: int, may_overlap: bool) -> None:
    trips, block = loop.stop - loop.start, loop.lanes * loop.unroll
    _write_blocks(out, loop, loop.start, trips // block, block)
    if may_overlap and (constant(trips) or 0) > loop.lanes:
        leftover += -leftover % loop.lanes
    if leftover:
        out.branch(build.lt(loop.start, loop.stop), partial(write_vectors, out, loop, loop.stop - leftover, leftover))


def _write_overlapping_end(out: Emitter, loop: For) -> None:
    """The last vector is moved back to end with the loop, and so does some iterations again."""
    lanes, block = loop.lanes, loop.lanes * loop.unroll
    trips, done = out.bind("trips", loop.stop - loop.start), build.ZERO
    if loop.unroll > 1 or loop.parallel or size(loop.body) <= _LARGE_BODY:
        _write_blocks(out, loop, loop.start, trips // block, block)
        done = trips // block * loop.unroll

    def write(vector: Expr) -> None:
        write_vectors(out, loop, loop.start + out.bind("at", least([vector * lanes, trips - lanes])), lanes)

    if loop.unroll == 1 and done != build.ZERO:
        out.branch(build.ne(trips % lanes, 0), partial(write_vectors, out, loop, loop.stop - lanes, lanes))
    else:
        out.repeat(loop, done, ceil_div(trips, lanes), write)


def _write_exact_end(out: Emitter, loop: For, masked: bool) -> None:
    lanes, block = loop.lanes, loop.lanes * loop.unroll
    longest = constant_upper_bound(loop.stop - loop.start, out.around)
    trips = out.bind("trips", build.maximum(loop.stop - loop.start, 0))
    if longest is None or longest >= lanes:
        _write_blocks(out, loop, loop.start, trips // block, block)
    if loop.unroll > 1:
        _write_blocks(out, loop, loop.start + trips // block * block, trips % block // lanes, lanes)
    if residue(loop.stop - loop.start, lanes) == 0:
        return
    first = loop.start + trips // lanes * lanes
    if masked:
        _write_few(out, loop, first, trips % lanes)
    else:
        _write_plainly(out, loop, first)


def _write_plainly(out: Emitter, loop: For, first: Expr) -> None:
    """The iterations from `first` on, which are fewer than the lanes. The new bound shows later passes that."""
    out.emit(replace(plain(loop), start=first, stop=least([loop.stop, first + (loop.lanes - 1)]), parallel=False))


def _write_few(out: Emitter, loop: For, first: Expr, count: Expr) -> None:
    """Less than a vector of iterations, under a mask."""
    lanes = Lanes(Mask.run(loop.lanes, build.ZERO, count).known_nonempty(), {loop.var: Ramp(first, build.ONE)})
    out.branch(build.ne(count, 0), partial(write_body, out, loop.body, [lanes]))


def _masks_pay(out: Emitter, loop: For) -> bool:
    """Is one masked vector cheaper than half as many scalar iterations?"""
    if out.has_cheap_masked_stores or not _has_masked_moves(out, loop):
        return out.has_cheap_masked_stores
    stores = len({element(store) for store in statements(loop.body, Store) if store.indices})
    work = size(loop.body)
    return work + stores * _MASKED_STORE_COST < work * loop.lanes / 2


def _has_masked_moves(out: Emitter, loop: For) -> bool:
    buffers = buffers_read(loop.body) | {store.buffer for store in statements(loop.body, Store)}
    return out.has_masked_loads and all(buffer.dtype.size >= 4 for buffer in buffers if buffer.shape)


def _store_to_align(out: Emitter, loop: For) -> Load | None:
    """Where the loop's first contiguous store starts, if that array is likely to be in cache and alignment to count."""
    stores, region = list(statements(loop.body, Store)), Region(loop.body)
    lanes = Lanes(Mask.full(loop.lanes), {loop.var: Ramp(loop.start, build.ONE)})
    shared = [store for store in stores if store.buffer not in region.local]
    if not shared or not all(region.is_fixed(element(s)) and all(map(is_pure, s.indices)) for s in shared):
        return None
    # The order of a reduction, and so its last bits, must not depend on where the arrays happen to lie.
    if any(store.buffer in out.partials or lanes.address(element(store)).step != build.ONE for store in shared):
        return None
    target = element(shared[0])
    is_wide = loop.lanes * target.dtype.size >= _NARROWEST_SPLIT
    if is_wide and target.buffer in out.revisited and size(loop.body) <= _LARGE_BODY and _has_masked_moves(out, loop):
        return substitute(target, {loop.var: loop.start})
    return None


def _write_aligned(out: Emitter, loop: For, anchor: Load, may_overlap: bool) -> None:
    """Start with a short step, so that no later store straddles two cache lines.

    Only vector code may run the iterations that this moves about, since scalar code may round differently.
    """
    lanes, is_long = loop.lanes, build.le(loop.start + _WORTH_ALIGNING * loop.lanes, loop.stop)
    position = Address(anchor.buffer, anchor.indices) // anchor.dtype.size
    lead = out.let("lead", build.where(is_long, -position % lanes, 0))
    rest = replace(loop, start=loop.start + lead)

    def write_overlapping() -> None:
        out.branch(build.ne(lead, 0), partial(write_vectors, out, loop, loop.start, lanes))
        _write_overlapping_end(out, rest)

    if may_overlap:
        is_whole = is_long if is_long == build.TRUE else build.le(loop.start + lanes, loop.stop)
        out.branch(is_whole, write_overlapping, partial(_write_plainly, out, loop, loop.start))
    else:
        _write_few(out, loop, loop.start, lead)
        _write_exact_end(out, rest, masked=True)


def is_idempotent(body: Body) -> bool:
    """May iterations run twice? They may if each reads, of the arrays that the body writes, only its own stores."""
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
            elif isinstance(statement, Store) and has_no_aliases(element(statement), body):
                fresh[element(statement)] = build.const(0, statement.buffer.dtype)
        return True

    return visit(body)
