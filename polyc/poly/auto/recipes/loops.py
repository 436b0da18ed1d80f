"""Keep a nest's outer loop where it is, and choose how to run it: on threads, in lanes, jammed, tiled or plainly.

One of the candidates:

    for i in range(n):                    for i in range(0, n, 4):  # parallel
        for j in range(m):           ->       for j in range(m):  # in lanes
            y[i] += A[i, j] * x[j]                y[i : i + 4] += A[i : i + 4, j] * x[j]

Four jammed rows share each load of x, and their four sums hide the latency of an addition.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from math import ceil, inf, prod

from polyc.ir import Const, Op, Var, build
from polyc.ir.algebra import linear
from polyc.ir.analysis.costs import instructions
from polyc.ir.traversal import find, free_vars
from polyc.limits import MOST_BINS
from polyc.poly.analysis.legality import carried_reductions, element_bytes, scattered_sums
from polyc.poly.auto.recipes.feedback import newest_term_last
from polyc.poly.auto.rules.fusion import is_free
from polyc.poly.auto.rules.rows import iterator_of
from polyc.poly.auto.rules.windows import rebase_windows
from polyc.poly.auto.search import Candidate, Search, SearchScope, divides, even_size, heaviest, is_strip, reference
from polyc.poly.cost.core import SHORT_LOOP
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.opaque import LANE_SLOTS
from polyc.poly.cost.sizes import IRREGULAR, has_known_sizes
from polyc.poly.cost.streams import LINE, Stream, streams
from polyc.poly.cost.work import work
from polyc.poly.model.scop import is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.steps import Collapse, Parallel, Reorder, Skew, Split, Tile, Unroll, Vectorize
from polyc.poly.steps.arguments import write_index
from polyc.poly.tree import Leaf, Nest, is_inner, nests_in

#: Iterations jammed to share loads, or to hide the latency of a recurrence.
_JAM = 4
_MOST_STREAMS = 16
_LARGEST_JAMMED_BODY = 16

#: The taps of a small window, in all the vectors that run together. More would no longer be unrolled whole.
_MOST_UNROLLED_TAPS = 64

#: The instructions of all the vectors that run a loop on data together.
_LARGEST_GANG = 400

#: The statements of a body that is split at a pivot. Each becomes up to nine.
_MOST_SPLIT = 3

#: Tasks for each thread, so that a slow one does not hold up the rest.
_TASKS = 8


def quickly(plan: Plan, scope: SearchScope) -> Plan:
    """Vectorize the innermost loops where that is legal, and weigh nothing."""
    if not scope.lanes:
        return plan
    for nest in nests_in([_outer(plan, scope)]):
        is_simple = nest.is_innermost and not _has_own_loops(plan, nest) and not _is_sparse_row(plan, nest)
        if is_simple and geometry(plan.scop, nest.leaves[0]).trip(nest.depth) >= 4:
            plan = plan.attempt(Vectorize(nest.reference)) or plan
    return plan


def candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    nest = _outer(plan, scope)
    threads = search.could_use_threads(plan, scope)
    if geometry(plan.scop, heaviest(plan)).extent(scope.depth, scope.depth) <= 1:
        yield "as written", search.inner(plan, scope.inside())
        return
    free = is_free(plan.scop, nest)
    if not free and (threads or nest.is_innermost) and (parts := _split_at_pivot(plan, scope)):
        yield f"{nest.name} split where it meets an outer loop", search.inner(parts, scope)
        return
    if nest.is_innermost and _has_own_loops(plan, nest):
        serial = [("scalar", plan), *_divergent(search, plan, scope)]
    elif nest.is_innermost:
        serial = list(_innermost(search, plan, scope))
    else:
        serial = [(label, each) for label, each in _serial(search, plan, scope, free, threads and not free) if each]
    for label, each in serial:
        yield label, each
        if threads and free:
            yield f"{label}, {nest.name} on threads", threaded(search, each, scope)
    if threads and not nest.is_innermost:
        is_short = geometry(plan.scop, heaviest(plan)).trip(scope.depth) < 4 * search.machine.cores
        is_sum = free and bool(carried_reductions(plan.scop, nest))
        if free and is_short:
            yield "threads further in", search.inner(plan, scope.inside())
        if not free or is_short or is_sum:
            yield "columns on threads", _column_blocks(search, plan, scope)


def uses_the_machine(search: Search, plan: Plan, scope: SearchScope) -> bool:
    """Does the heaviest statement run in full, contiguous vectors, and on threads if those would pay?"""
    leaf = heaviest(plan)
    shape, loops = geometry(plan.scop, leaf), [level.loop for level in leaf.levels]
    vector = next((depth for depth, loop in enumerate(loops) if loop.vector), None)
    if vector is None or shape.trip(vector) < SHORT_LOOP or any(s.steps[vector] > 1 for s in streams(plan.scop, shape)):
        return False
    return any(loop.parallel for loop in loops) or not search.could_use_threads(plan, scope.inside())


def _innermost(search: Search, plan: Plan, scope: SearchScope) -> Iterator[tuple[str, Plan]]:
    """Lanes where they are legal. A scatter updates memory lane by lane, so scalar code may do as well."""
    nest = _outer(plan, scope)
    if ordered := newest_term_last(plan, nest):
        yield "scalar, with the newest term last", ordered
        return
    lanes = None if _is_sparse_row(plan, nest) else vectorized(search, plan, scope)
    if lanes is None or scattered_sums(plan.scop, nest):
        yield "scalar", plan
    if lanes:
        yield f"{nest.name} in lanes", lanes


def _serial(search: Search, plan: Plan, scope: SearchScope, free: bool, inner_threads: bool) -> Iterator[Candidate]:
    """Schedule the inside on its own, and then see whether the outer loop can make up for what that lacks."""
    nest = _outer(plan, scope)
    plain = search.inner(plan, scope.inside(threads=inner_threads))
    yield f"{nest.name} outermost", plain
    leaf = heaviest(plain)
    if len(leaf.levels) == scope.depth + 1:  # what follows a short sum, such as a square root, may outweigh it
        leaf = max(plain.tree.leaves, key=lambda other: len(other.levels))
    if is_strip(leaf.levels[scope.depth]):  # strips side by side would only crowd the cache
        return
    if not scope.lanes or len(leaf.levels) <= scope.depth + 1 or plain.scop.statements[leaf.statement].has_loops:
        return
    shape = geometry(plain.scop, leaf)
    accesses, last = streams(plain.scop, shape), len(leaf.levels) - 1
    lanes = search.machine.lanes(element_bytes([plan.scop.statements[name] for name in nest.statements]))
    vector = next((depth for depth, level in enumerate(leaf.levels) if level.loop.vector), None)
    is_next_to_last = sum(shape.trip(depth) > 1 for depth in range(scope.depth + 1, last + 1)) == 1
    if vector == last and is_next_to_last and shape.trip(scope.depth) >= _JAM:
        yield f"{nest.name} jammed", _jammed(plain, scope, leaf, accesses)
    is_weak = (
        vector is None
        or any(s.varies[vector] and s.steps[vector] != 1 for s in accesses)
        or shape.trip(vector) < 4 * lanes
        or bool(carried_reductions(plain.scop, plain.tree.nest(leaf.statement, vector)))
    )
    # The heaviest statement may work only on temporaries, which other statements fill.
    is_local = all(any(map(is_private_axis, s.buffer.shape)) for s in accesses)
    loaders = plain.tree.leaves if is_local else (leaf,)
    loaded = (s for other in loaders for s in streams(plain.scop, geometry(plain.scop, other)))
    if free and is_weak and (is_next_to_last or any(s.steps[scope.depth] == 1 for s in loaded)):
        shared = (s for s in accesses if not any(map(is_private_axis, s.buffer.shape)))
        walks_rows = any(s.steps[scope.depth] * s.buffer.dtype.size >= LINE and s.varies[last] for s in shared)
        most = rows_in_flight(lanes) if walks_rows else inf
        taps = prod(shape.trip(depth) for depth in range(scope.depth + 1, last + 1))
        if 0 < taps <= SHORT_LOOP:
            most = min(most, lanes * max(1, _MOST_UNROLLED_TAPS / (taps * _loads_per_tap(plain, scope.depth))))
        yield from _across(search, plan, scope, min(ceil(shape.trip(scope.depth)), most) / lanes)
    has_scalar_loop = any(n.is_innermost and not n.loop.vector for n in nests_in(_outer(plain, scope).children))
    if not free and (vector is None or has_scalar_loop) and is_next_to_last and shape.trip(last) > SHORT_LOOP:
        yield from _diagonals(plan, scope, lanes)
    is_transposing = any(s.steps[last] * s.buffer.dtype.size >= LINE and s.steps[scope.depth] == 1 for s in accesses)
    if free and is_transposing and is_next_to_last and not scope.tiled and len(nest.children) == 1:
        edge = 4 * LINE // element_bytes([plain.scop.statements[leaf.statement]])
        tiled = plan.attempt(Tile(((nest.reference, edge), (reference(heaviest(plan), -1), edge))))
        yield "square tiles", tiled and search.inner(tiled, scope.inside(2, threads=False, tiled=True))


def _jammed(plan: Plan, scope: SearchScope, leaf: Leaf, accesses: Sequence[Stream]) -> Plan | None:
    """Run several rows at once, if they load some of the same vectors."""
    nest = _outer(plan, scope)
    shared = any(s.varies[-1] and s.distinct_loads({scope.depth: 2}) < 2 * len(s.loads) for s in accesses)
    slots = sum(work(plan.scop, plan.scop.statements[name]).slots for name in nest.statements)
    if not shared or slots > _LARGEST_JAMMED_BODY:
        return None
    inner = {
        f"{each.statement}.{n.name}" for n in nests_in(nest.children) if n.loop.unroll > 1 for each in n.leaves[:1]
    }
    steps = tuple(step for step in plan.steps if not (isinstance(step, Unroll) and step.loop in inner))
    tree = reduce(lambda tree, name: tree.mark(tree.resolve_one(name), unroll=1), inner, plan.tree)
    rolled = replace(plan, tree=tree, steps=steps) if len(plan.steps) - len(steps) == len(inner) else plan
    return rolled.attempt(Unroll(nest.reference, _JAM))


def _across(search: Search, plan: Plan, scope: SearchScope, vectors: float) -> Iterator[Candidate]:
    """Put the outer loop's iterations in the lanes, each running the inner loops in step with the others."""
    nest = _outer(plan, scope)
    inner = search.inner(plan, scope.inside(threads=False, lanes=False)) if vectors >= 0.5 else None
    across = inner and rebase_windows(inner, scope.depth).attempt(Vectorize(nest.reference))
    across = across or inner and inner.attempt(Vectorize(nest.reference))
    if across:
        yield f"{nest.name} in lanes", across
        live = _live_values(plan, nest)
        for count in (2, 4, 8):
            if count <= vectors and count * live <= search.machine.vector_registers * (1.5 if count < 8 else 0.5):
                yield f"{nest.name} in {count} vectors", across.attempt(Unroll(nest.reference, count))


def _loads_per_tap(plan: Plan, depth: int) -> int:
    """The arrays' accesses that move both with the loop at `depth` and with their innermost loop; at least 1."""
    inner = [leaf for leaf in plan.tree.leaves if len(leaf.levels) > depth + 1]
    found = [s for leaf in inner for s in streams(plan.scop, geometry(plan.scop, leaf))]
    shared = [s for s in found if not any(map(is_private_axis, s.buffer.shape))]
    return max(1, sum(s.varies[depth] and s.varies[-1] for s in shared))


def _live_values(plan: Plan, nest: Nest) -> int:
    """The most arrays and scalars that one inner loop both writes and reads. Each takes a register in every vector."""

    def count(inner: Nest) -> int:
        accesses = [access for name in inner.statements for access in plan.scop.statements[name].accesses]
        return len({a.memory for a in accesses if a.writes} & {a.memory for a in accesses if not a.writes})

    return max(1, *map(count, [nest] if nest.is_innermost else nests_in(nest.children)))


def _divergent(search: Search, plan: Plan, scope: SearchScope) -> Iterator[tuple[str, Plan]]:
    """Give each lane an iteration whose own loops end when its data say so. More vectors hide more latency.

    for i in range(n):      ->   for i in range(0, n, 4):
        while x[i] > 1:              while any(running := x[i : i + 4] > 1):
            x[i] /= 2                    x[i : i + 4] /= 2  # where running
    """
    nest = _outer(plan, scope)
    statements = [plan.scop.statements[name] for name in nest.statements]
    vectors = geometry(plan.scop, heaviest(plan)).trip(scope.depth) / search.machine.lanes(element_bytes(statements))
    across = plan.attempt(Vectorize(nest.reference)) if scope.lanes and vectors >= 1 else None
    if across is None:
        return
    yield f"{nest.name} in lanes", across
    size = sum(instructions(op.name) for statement in statements for op in find(statement.body, Op))
    for count in (2, 4):
        fits = count * size <= _LARGEST_GANG and 4 * count <= vectors
        if fits and (unrolled := across.attempt(Unroll(nest.reference, count))):
            yield f"{nest.name} in {count} vectors", unrolled


def rows_in_flight(lanes: int) -> int:
    """The rows that lanes can walk at once: enough to hide a recurrence, and no more streams than caches hold."""
    return lanes * max(1, min(3, _MOST_STREAMS // lanes))


def _diagonals(plan: Plan, scope: SearchScope, lanes: int) -> Iterator[Candidate]:
    """Both loops carry a recurrence, but rows that lag behind one another can advance together.

    With distances (1, 0) and (0, 1), a skew by 1 puts neighbouring rows one step apart:

        for i in range(n):            for i in range(0, n, 4):
            for j in range(m):   ->       for j in ...:
                S(i, j)                       S(i + lane, j - i - lane)  # for four lanes at once
    """
    nest = _outer(plan, scope)
    inner = nest.children[0]
    if len(nest.children) > 1 or not isinstance(inner, Nest):
        return
    if geometry(plan.scop, heaviest(plan)).trip(inner.depth) <= 1:  # a lag would only make the lanes take turns
        return
    for factor in (1, 2, 3):
        skewed = plan.attempt(Skew(inner.reference, nest.reference, factor))
        if skewed and (
            across := skewed.attempt(Vectorize(nest.reference), Unroll(nest.reference, rows_in_flight(lanes) // lanes))
        ):
            yield "diagonals in lanes", across
            yield "rows jammed along diagonals", skewed.attempt(Unroll(nest.reference, _JAM))
            return


def vectorized(search: Search, plan: Plan, scope: SearchScope) -> Plan | None:
    nest = _outer(plan, scope)
    statements = [plan.scop.statements[name] for name in nest.statements]
    trip = geometry(plan.scop, heaviest(plan)).trip(scope.depth)
    lanes = plan.attempt(Vectorize(nest.reference)) if scope.lanes and trip >= 4 else None
    if lanes is None:
        return None
    # A sum needs several accumulators to hide the latency of its additions; a tiny body, to hide that of the loop.
    slots = sum(work(plan.scop, statement).slots + len(statement.accesses) for statement in statements)
    allowed = 48 if carried_reductions(plan.scop, nest) else 16
    vectors = trip / search.machine.lanes(element_bytes(statements))
    count = next((count for count in (4, 2) if count * slots <= allowed and 4 * count <= vectors), None)
    return (count and lanes.attempt(Unroll(nest.reference, count))) or lanes


def threaded(search: Search, plan: Plan, scope: SearchScope) -> Plan | None:
    """Share out the outermost loop, in whole blocks if its iterations run in lock step."""
    nest, machine = _outer(plan, scope), search.machine
    sums = carried_reductions(plan.scop, nest)
    statements = [plan.scop.statements[each] for each in nest.statements]
    # A sum into elements that data choose needs a copy of the whole array for each thread.
    # Symbolic sizes are tested at the call.
    bins = (build.product(buffer.shape) for buffer in scattered_sums(plan.scop, nest))
    if any(isinstance(count, Const) and count.value > MOST_BINS for count in bins):
        return None
    trip = geometry(plan.scop, heaviest(plan)).trip(scope.depth)
    if not nest.loop.lock_step or sums:
        inner = nest.children[0]
        is_pair = len(nest.children) == 1 and isinstance(inner, Nest) and not inner.loop.lock_step and not sums
        if is_pair and isinstance(inner, Nest) and trip < _TASKS * machine.cores and is_free(plan.scop, inner):
            if not carried_reductions(plan.scop, inner):
                return plan.attempt(Collapse(nest.reference, inner.reference), Parallel(nest.reference))
        return plan.attempt(Parallel(nest.reference))
    block = nest.loop.unroll * (machine.lanes(element_bytes(statements)) if nest.loop.vector else 1)
    if _has_own_loops(plan, nest):  # the work is uneven, so threads that finish early must find more
        tasks = _TASKS * _TASKS * machine.cores
    else:
        tasks, block = _TASKS, block * max(1, 64 // block) if nest.is_innermost else block
    tiled = plan.attempt(Tile(((nest.reference, even_size(trip, trip / tasks, block, machine.cores)),)))
    return tiled and tiled.attempt(Parallel(_outer(tiled, scope).reference))


def _column_blocks(search: Search, plan: Plan, scope: SearchScope) -> Plan | None:
    """Give each thread a range of an inner loop for the whole of the outer one, so that they meet only at its end.

    It is legal if i carries dependences only within a column:

        for i in range(n):            for j_tile in range(threads):  # parallel
            for j in range(m):   ->       for i in range(n):
                S(i, j)                       for j in tile(j_tile):
                                                  S(i, j)
    """
    leaf = heaviest(plan)
    depth = scope.depth + 1
    if any(other.shared_depth(leaf) <= depth for other in plan.tree.leaves) or len(leaf.levels) <= depth:
        return None
    extent = geometry(plan.scop, leaf).extent(scope.depth, depth)
    unit = LINE // element_bytes([plan.scop.statements[leaf.statement]]) if depth == len(leaf.levels) - 1 else 1
    tiled = plan.attempt(Tile(((reference(leaf, depth), even_size(extent, extent, unit, search.machine.cores)),)))
    if tiled is None:
        return None
    blocks = reference(tiled.tree.leaf(leaf.statement), depth)
    shared = tiled.attempt(Reorder((blocks, reference(leaf, scope.depth))), Parallel(blocks))
    if shared is None or carried_reductions(shared.scop, _outer(shared, scope)):
        return None
    return search.inner(shared, scope.inside(threads=False, tiled=True))


def _split_at_pivot(plan: Plan, scope: SearchScope) -> Plan | None:
    """Where a body writes `A[i]` and reads `A[k]`, with k fixed, only the iteration i = k ties the others.

    The parts on either side of it are then free:

        for i in range(n):                  ->   for i in range(k): ...
            A[i] = min(A[i], A[k] + w[i])        A[k] = min(A[k], A[k] + w[k])
                                                 for i in range(k + 1, n): ...
    """
    leaf = plan.tree.leaves[0]
    statements = [plan.scop.statements[name] for name in plan.tree.positions]
    if len(statements) > _MOST_SPLIT or any(
        statement.conditions != statements[0].conditions or other.levels != leaf.levels
        for statement, other in zip(statements, plan.tree.leaves)
    ):
        return None
    var = iterator_of(plan.scop, leaf, scope.depth)
    inner: set[Var | None] = {iterator_of(plan.scop, leaf, depth) for depth in range(scope.depth, len(leaf.levels))}
    accesses = [access for statement in statements for access in statement.accesses if access.is_affine]
    for write in (access for access in accesses if access.writes):
        for read in (access for access in accesses if access.buffer == write.buffer):
            for moving, pivot in zip(write.indices, read.indices):
                tests = (build.lt(moving, pivot), build.eq(moving, pivot))
                if var in linear(moving).terms and inner.isdisjoint(free_vars(pivot)):
                    if divides(plan.scop, statements[0], tests[1]):
                        return plan.attempt(
                            *(Split(s.name, tuple(write_index(t, s) for t in tests)) for s in statements)
                        )
    return None


def _is_sparse_row(plan: Plan, nest: Nest) -> bool:
    """Is its length read from memory, and does it do little but gather? Such a loop tends to be short, and what lanes
    save in arithmetic does not repay their masked end and their sum across the vector.
    """
    if not is_inner(nest.statements[0]) or has_known_sizes(plan.scop):
        return False
    gathers, slots = 0, 0.0
    for leaf in nest.leaves:
        slots += work(plan.scop, plan.scop.statements[leaf.statement]).slots
        accesses = streams(plan.scop, geometry(plan.scop, leaf))
        gathers += sum(s.steps[nest.depth] >= IRREGULAR for s in accesses)
    return slots < LANE_SLOTS * gathers


def _has_own_loops(plan: Plan, nest: Nest) -> bool:
    return any(plan.scop.statements[name].has_loops for name in nest.statements)


def _outer(plan: Plan, scope: SearchScope) -> Nest:
    return plan.tree.nest(plan.tree.leaves[0].statement, scope.depth)
