"""Moves of one step on one nest."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from polyc.poly.analysis.legality import element_bytes
from polyc.poly.analysis.statement_order import components
from polyc.poly.auto.recipes import loops
from polyc.poly.auto.rules.fusion import is_free
from polyc.poly.auto.rules.locality import reordered_if_perfect
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.search import (
    Candidate,
    Search,
    SearchScope,
    even_size,
    heaviest,
    is_strip,
    open_nests,
    reference,
    rough_work,
)
from polyc.poly.cost.core import SHORT_LOOP
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.streams import LINE
from polyc.poly.cost.work import work
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute, Reorder, Tile, Unroll
from polyc.poly.tree import Leaf, Nest, nests_at

#: A nest is moved only if it has this share of the work of the heaviest of its siblings, and no more statements.
_HEAVY, _MOST_STATEMENTS = 0.3, 24

#: The iterations of each outer loop in a tile, and the bytes of a row, that are tried.
_TILE_SHAPES = ((16, 4096), (64, 2048))

#: The issue slots of all the copies of a jammed body.
_LARGEST_JAM = 96


def distribute(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Give each cycle of dependences a loop of its own, so that none holds another back from lanes or threads.

    for i in range(n):                 for i in range(n):
        S0(i)                     ->       S0(i)
        S1(i)                          for i in range(n):
                                           S1(i)
    """
    for nest in _heavy(plan, open_nests(plan, scope)):
        pieces = components(plan.scop, nest.leaves, scope.depth)
        if len(pieces) > 1 and not is_strip(nest.leaves[0].levels[scope.depth]):
            groups = tuple(tuple(leaf.statement for leaf in leaves) for leaves in pieces)
            if part := plan.focus(nest.statements).attempt(Distribute(nest.reference, groups)):
                for piece in nests_at(part.tree.leaves, scope.depth):
                    part = reordered_if_perfect(part, piece, scope)
                yield f"{nest.reference} distributed", plan.merge(nest.statements, part)


def interchange(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Put outermost another of the loops that all statements of a nest are in.

    for i in range(n):                 for j in range(m):
        for j in range(m):        ->       for i in range(n):
            S(i, j)                            S(i, j)
    """
    for nest in _heavy(plan, open_nests(plan, scope)):
        leaf = nest.leaves[0]
        for depth in range(scope.depth + 1, min(map(leaf.shared_depth, nest.leaves))):
            if _is_worth_moving(plan, leaf, depth) and not any(map(is_strip, leaf.levels[scope.depth : depth])):
                order = tuple(reference(leaf, each) for each in (depth, *range(scope.depth, depth)))
                yield f"{order[0]} outermost", plan.attempt(Reorder(order))


def tile(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Tile a nest's outer loops, so that what they use again is still in cache. `Tile` shows the loops."""
    for nest in _heavy(plan, open_nests(plan, scope)):
        if not is_strip(nest.leaves[0].levels[scope.depth]):
            for label, part in tilings(plan.focus(nest.statements), scope):
                yield f"{nest.reference} in {label}", plan.merge(nest.statements, part)


def jam(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Unroll and jam an outer loop of a finished nest, to share loads and hide latency. `Unroll` shows the loops."""
    for nest in _heavy(plan, nests_at(plan.tree.leaves, scope.depth)):
        leaf = heaviest(plan.focus(nest.statements))
        copies = prod(level.loop.unroll for level in leaf.levels)
        for depth in range(max(scope.depth, len(leaf.levels) - 3), len(leaf.levels) - 1):
            loop = plan.tree.nest(leaf.statement, depth)
            if loop.loop.lock_step or loop.loop.collapsed or not _is_worth_moving(plan, leaf, depth):
                continue
            statements = [plan.scop.statements[name] for name in loop.statements]
            slots = sum(work(plan.scop, statement).slots + 1 for statement in statements)
            live = len(frozenset().union(*(statement.written for statement in statements)))
            # The estimate knows nothing of spills, or of the time that long code takes to compile.
            most = min(_LARGEST_JAM / slots, search.machine.vector_registers / 2 / max(live, 1)) / copies
            for factor in (2, 4):
                if factor <= most:
                    yield f"{loop.reference} jammed by {factor}", plan.attempt(Unroll(loop.reference, factor))


def parallel(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Share out the outermost free loop around a statement that has no threads. `Parallel` shows the loops."""
    for nest in _heavy(plan, nests_at(plan.tree.leaves, scope.depth)):
        leaf = heaviest(plan.focus(nest.statements))
        for depth in range(scope.depth, len(leaf.levels)):
            loop, inside = plan.tree.nest(leaf.statement, depth), scope.inside(depth - scope.depth)
            part = plan.focus(loop.statements)
            if any(each.loop.parallel for each in part.tree.marked) or not search.could_use_threads(part, inside):
                break
            if is_free(plan.scop, loop) and (shared := loops.threaded(search, part, inside)):
                yield f"{loop.reference} on threads", plan.merge(loop.statements, shared)
                break
            if loop.loop.lock_step:
                break


def tilings(plan: Plan, scope: SearchScope) -> Iterator[tuple[str, Plan]]:
    """Tile the longest run of loops from here that all statements share and that can be tiled, in its own order."""
    leaf = heaviest(plan)
    shape, size = geometry(plan.scop, leaf), element_bytes([plan.scop.statements[leaf.statement]])
    shared = min(leaf.shared_depth(other) for other in plan.tree.leaves if len(other.levels) == len(leaf.levels))

    def sizes(stop: int, edge: int, row_bytes: int) -> tuple[tuple[str, int], ...]:
        def along(depth: int) -> int:
            most, unit = (row_bytes / size, LINE // size) if depth == len(leaf.levels) - 1 else (edge, 1)
            return even_size(shape.trip(depth), most, unit)

        return tuple((reference(leaf, depth), along(depth)) for depth in range(scope.depth, stop))

    stops = range(shared, scope.depth + 1, -1)
    stop = next((stop for stop in stops if plan.attempt(Tile(sizes(stop, *_TILE_SHAPES[0])))), None)
    if stop is None:
        return
    for tile in dict.fromkeys(sizes(stop, *each) for each in _TILE_SHAPES):
        if tiled := plan.attempt(Tile(tile)):
            yield "tiles of " + " by ".join(str(size) for _, size in tile), tiled


def _heavy(plan: Plan, nests: list[Nest]) -> Iterator[Nest]:
    """The nests that matter. A product is best left to its recipe, and the price of a loop on data is too rough."""
    most = max((rough_work(plan.scop, nest.leaves) for nest in nests), default=0.0)
    for nest in nests:
        if len(nest.leaves) > _MOST_STATEMENTS or rough_work(plan.scop, nest.leaves) < _HEAVY * most:
            continue
        if not any(plan.scop.statements[name].has_loops for name in nest.statements):
            if not _is_product(plan, nest):
                yield nest


def _is_product(plan: Plan, nest: Nest) -> bool:
    """Is its heaviest statement a product as the source has it, and alone in its innermost loop?"""
    leaf = heaviest(plan.focus(nest.statements))
    is_alone = all(other is leaf or other.shared_depth(leaf) < len(leaf.levels) for other in nest.leaves)
    return is_alone and product_of(plan, plan.scop.statements[leaf.statement].source, SearchScope()) is not None


def _is_worth_moving(plan: Plan, leaf: Leaf, depth: int) -> bool:
    return not is_strip(leaf.levels[depth]) and geometry(plan.scop, leaf).trip(depth) > SHORT_LOOP
