"""Keep a nest's outer loop where it is, and choose how to run it: on threads, in lanes, jammed, tiled or plainly."""

from __future__ import annotations

from collections.abc import Iterator

from polyc.ir import Var, build
from polyc.ir.linear import linear
from polyc.ir.traversal import free_vars, is_pure
from polyc.poly.auto.fusion import is_free
from polyc.poly.auto.rows import iterator_of
from polyc.poly.auto.search import Candidate, Room, Search, even_size, heaviest, reference
from polyc.poly.cost.core import work
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.streams import LINE, streams
from polyc.poly.legality import carried_reductions, element_bytes
from polyc.poly.plan import Plan
from polyc.poly.steps import Collapse, Parallel, Reorder, Skew, Split, Tile, Unroll, Vectorize
from polyc.poly.steps.arguments import write_index
from polyc.poly.tree import Leaf, Nest, nests_in

#: Iterations jammed to share loads, or to hide the latency of a recurrence.
_JAM = 4

#: Tasks for each thread, so that a slow one does not hold up the rest.
_TASKS = 8


def quickly(plan: Plan, room: Room) -> Plan:
    """Vectorize the innermost loops where that is legal, and weigh nothing."""
    for nest in nests_in([_outer(plan, room)]) if room.lanes else ():
        if _is_innermost(nest) and geometry(plan.model, nest.leaves[0]).trip(nest.depth) >= 4:
            plan = plan.attempt(Vectorize(nest.reference)) or plan
    return plan


def candidates(search: Search, plan: Plan, room: Room) -> Iterator[Candidate]:
    nest = _outer(plan, room)
    threads = search.could_use_threads(plan, room)
    if geometry(plan.model, heaviest(plan)).extent(room.depth, room.depth) <= 1:
        yield "as written", search.inner(plan, room.inside())
        return
    free = is_free(plan.model, nest)
    if not free and (threads or _is_innermost(nest)) and (parts := _split_at_pivot(plan, room)):
        yield f"{nest.name} split where it meets an outer loop", search.inner(parts, room)
        return
    if _is_innermost(nest):
        serial = (
            [(f"{nest.name} in lanes", lanes)] if (lanes := _vectorized(plan, room, search)) else [("scalar", plan)]
        )
    else:
        serial = [(label, each) for label, each in _serial(search, plan, room, free, threads and not free) if each]
    for label, each in serial:
        yield label, each
        if threads and free:
            yield f"{label}, {nest.name} on threads", _threaded(search, each, room, nest.reference)
    if threads and not _is_innermost(nest):
        is_short = geometry(plan.model, heaviest(plan)).trip(room.depth) < 4 * search.machine.cores
        if free and is_short:
            yield "threads further in", search.inner(plan, room.inside())
        if not free or is_short or carried_reductions(plan.model, nest):
            yield "columns on threads", _column_blocks(search, plan, room)


def _serial(search: Search, plan: Plan, room: Room, free: bool, inner_threads: bool) -> Iterator[Candidate]:
    nest = _outer(plan, room)
    plain = search.inner(plan, room.inside(threads=inner_threads))
    yield f"{nest.name} outermost", plain
    leaf = heaviest(plain)
    if not room.lanes or len(leaf.levels) <= room.depth + 1 or plain.model.statements[leaf.statement].is_opaque:
        return
    shape = geometry(plain.model, leaf)
    accesses, last = streams(plain.model, shape), len(leaf.levels) - 1
    lanes = search.machine.lanes(element_bytes([plan.model.statements[name] for name in nest.statements]))
    vector = next((d for d, level in enumerate(leaf.levels) if level.loop.vector), None)
    is_next_to_last = sum(shape.trip(depth) > 1 for depth in range(room.depth + 1, last + 1)) == 1
    scattered = vector is not None and any(s.varies[vector] and s.steps[vector] != 1 for s in accesses)
    if vector == last and is_next_to_last and work(plain.model, plain.model.statements[leaf.statement]).slots < 12:
        if any(s.varies[last] and not s.varies[room.depth] for s in accesses) and shape.trip(room.depth) >= _JAM:
            inner = [Unroll(n.reference, 1) for n in nests_in(_outer(plain, room).children) if n.loop.unroll > 1]
            yield f"{nest.name} jammed", plain.attempt(*inner, Unroll(nest.reference, _JAM))
    weak = (
        vector is None
        or scattered
        or shape.trip(vector) < 4 * lanes
        or bool(carried_reductions(plain.model, plain.tree.nest(leaf.statement, vector)))
    )
    if (
        free
        and weak
        and shape.trip(room.depth) >= lanes / 2
        and (is_next_to_last or any(s.steps[room.depth] == 1 for s in accesses))
    ):
        across = search.inner(plan, room.inside(threads=False, lanes=False)).attempt(Vectorize(nest.reference))
        yield f"{nest.name} in lanes", across
        for count in (2, 4) if across else ():
            if shape.trip(room.depth) >= count * lanes and across:
                yield f"{nest.name} in {count} vectors", across.attempt(Unroll(nest.reference, count))
    if not free and vector is None and is_next_to_last:
        yield from _diagonals(search, plan, room)
    if free and not room.tiled and len(nest.children) == 1 and is_next_to_last:
        if any(
            s.varies[last] and s.steps[last] * s.buffer.dtype.size >= LINE and s.steps[room.depth] == 1
            for s in accesses
        ):
            edge = 4 * LINE // element_bytes([plan.model.statements[leaf.statement]])
            tiled = plan.attempt(Tile(((nest.reference, edge), (reference(heaviest(plan), -1), edge))))
            yield "square tiles", tiled and search.inner(tiled, room.inside(2, threads=False, tiled=True))


def _diagonals(search: Search, plan: Plan, room: Room) -> Iterator[Candidate]:
    """Both loops carry a recurrence, but rows that lag behind one another can advance together."""
    nest = _outer(plan, room)
    inner = nest.children[0]
    for factor in (1, 2, 3) if len(nest.children) == 1 and isinstance(inner, Nest) else ():
        assert isinstance(inner, Nest)
        skewed = plan.attempt(Skew(inner.reference, nest.reference, factor))
        lanes = skewed and skewed.attempt(Vectorize(nest.reference))
        if skewed and lanes:
            yield "rows jammed along diagonals", skewed.attempt(Unroll(nest.reference, _JAM))
            yield "diagonals in lanes", lanes
            return


def _vectorized(plan: Plan, room: Room, search: Search) -> Plan | None:
    nest = _outer(plan, room)
    statements = [plan.model.statements[name] for name in nest.statements]
    trip = geometry(plan.model, heaviest(plan)).trip(room.depth)
    vectorized = plan.attempt(Vectorize(nest.reference)) if room.lanes and trip >= 3 else None
    # A sum needs several accumulators to hide the latency of its additions; a tiny body, to hide that of the loop.
    slots = sum(work(plan.model, statement).slots + len(statement.accesses) for statement in statements)
    wanted = (
        (_JAM if slots <= 12 else 2 if slots <= 30 else 1)
        if carried_reductions(plan.model, nest)
        else 2
        if slots <= 5
        else 1
    )
    count = min(wanted, int(trip // (4 * search.machine.lanes(element_bytes(statements)))))
    return (
        vectorized
        and count > 1
        and vectorized.attempt(Unroll(nest.reference, 2 if count == 3 else count))
        or vectorized
    )


def _threaded(search: Search, plan: Plan, room: Room, name: str) -> Plan | None:
    """Share out the outermost loop, in whole blocks if its iterations run in lock step."""
    nest, machine = _outer(plan, room), search.machine
    sums = carried_reductions(plan.model, nest)
    statements = [plan.model.statements[each] for each in nest.statements]
    if any(
        access.buffer in sums and not all(map(is_pure, access.indices)) for s in statements for access in s.accesses
    ):
        return None
    trip = geometry(plan.model, heaviest(plan)).trip(room.depth)
    if not nest.loop.lock_step or sums:
        inner = nest.children[0]
        is_pair = len(nest.children) == 1 and isinstance(inner, Nest) and not inner.loop.lock_step and not sums
        if is_pair and isinstance(inner, Nest) and trip < _TASKS * machine.cores and is_free(plan.model, inner):
            if not carried_reductions(plan.model, inner):
                return plan.attempt(Collapse(nest.reference, inner.reference), Parallel(nest.reference))
        return plan.attempt(Parallel(nest.reference))
    block = nest.loop.unroll * (machine.lanes(element_bytes(statements)) if nest.loop.vector else 1)
    block = block * max(1, 64 // block) if _is_innermost(nest) else block
    tiled = plan.attempt(Tile(((name, even_size(trip, trip / _TASKS, block, machine.cores)),)))
    return tiled and tiled.attempt(Parallel(_outer(tiled, room).reference))


def _column_blocks(search: Search, plan: Plan, room: Room) -> Plan | None:
    """Give each thread a range of an inner loop for the whole of the outer one, so that they meet only at its end."""
    leaf = heaviest(plan)
    depth = room.depth + 1
    if any(other.shared_depth(leaf) <= depth for other in plan.tree.leaves) or len(leaf.levels) <= depth:
        return None
    extent = geometry(plan.model, leaf).extent(room.depth, depth)
    unit = LINE // element_bytes([plan.model.statements[leaf.statement]]) if depth == len(leaf.levels) - 1 else 1
    tiled = plan.attempt(Tile(((reference(leaf, depth), even_size(extent, extent, unit, search.machine.cores)),)))
    if tiled is None:
        return None
    blocks = reference(tiled.tree.leaf(leaf.statement), depth)
    threaded = tiled.attempt(Reorder((blocks, reference(leaf, room.depth))), Parallel(blocks))
    if threaded is None or carried_reductions(threaded.model, _outer(threaded, room)):
        return None
    return search.inner(threaded, room.inside(threads=False, tiled=True))


def _split_at_pivot(plan: Plan, room: Room) -> Plan | None:
    """Where one statement writes `A[i]` and reads `A[k]`, with k fixed, only the iteration i = k ties the others."""
    if len(plan.tree.leaves) > 1:
        return None
    (leaf,) = plan.tree.leaves
    statement, var = plan.model.statements[leaf.statement], iterator_of(plan.model, leaf, room.depth)
    inner: set[Var | None] = {iterator_of(plan.model, leaf, depth) for depth in range(room.depth, len(leaf.levels))}
    for write in (
        access for access in statement.accesses if access.writes and access.exact and not statement.is_opaque
    ):
        for read in (access for access in statement.accesses if access.buffer == write.buffer and access.exact):
            for moving, pivot in zip(write.indices, read.indices):
                if var in linear(moving).terms and inner.isdisjoint(free_vars(pivot)):
                    tests = (build.lt(moving, pivot), build.eq(moving, pivot))
                    parts = plan.attempt(Split(leaf.statement, tuple(write_index(test, statement) for test in tests)))
                    if parts and len(parts.tree.leaves) > 1:
                        return parts
    return None


def _outer(plan: Plan, room: Room) -> Nest:
    return plan.tree.nest(plan.tree.leaves[0].statement, room.depth)


def _is_innermost(nest: Nest) -> bool:
    return all(isinstance(child, Leaf) for child in nest.children)
