"""Take a nest apart into the finest pieces that are worth scheduling on their own.

For example:

    for j in range(m):             for j in range(m):
        y[j] = 0              ->       y[j] = 0
        for i in range(n):         for i in range(n):
            y[j] += A[i, j]            for j in range(m):
                                           y[j] += A[i, j]

The pieces are the strongly connected components of the graph of dependences, in topological order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from math import inf, prod

from polyc.ir import Buffer, Var
from polyc.poly.analysis.lifetimes import private_depth, users_of_temporaries
from polyc.poly.analysis.statement_order import components
from polyc.poly.auto.rules.fusion import is_free
from polyc.poly.auto.rules.locality import reordered_if_perfect
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.search import Search, SearchScope, even_size, heaviest, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import typical_shape
from polyc.poly.cost.streams import LINE, Stream, footprint, streams
from polyc.poly.cost.work import work
from polyc.poly.model.scop import Scop, is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute, Reorder, Tile
from polyc.poly.tree import Leaf, Nest, Tree, nests_at

#: Bytes of an expanded temporary that cost nothing to speak of.
_SMALL_EXPANSION = 1 << 14

#: A temporary with one cell for each result is no larger than the results by this factor, though its type is wider.
_WIDENING = 2.5

#: A loop of so few iterations, such as one over the coordinates of a point, is part of the body around it.
_FEW = 4

#: The issue slots that a core has to spare in one step of a recurrence.
_LIGHT = 8

#: Strips hold whole register tiles, whether of rows or of columns.
_STRIP_UNIT = 192


def taken_apart(search: Search, plan: Plan, nest: Nest, scope: SearchScope) -> Plan:
    """The plan with the nest distributed, and each perfect piece in the order that suits its accesses."""
    is_innermost = all(isinstance(child, Leaf) for child in nest.children)
    if (is_innermost and is_free(plan.scop, nest)) or _works_in_scratch(search, plan, nest, scope):
        return plan
    part = plan.focus(nest.statements)
    links = [] if is_innermost else list(_scalar_links(plan.scop, nest))
    pieces = components(plan.scop, nest.leaves, scope.depth, links)
    expanded = _expansions(plan.scop, nest, pieces) if len(pieces) > 1 else {}
    if expanded and not is_free(plan.scop, nest):
        links += (_light_links if is_innermost else _round_links)(plan.scop, nest, expanded)
        pieces = components(plan.scop, nest.leaves, scope.depth, links)
        expanded = _expansions(plan.scop, nest, pieces)
    # The pieces of an innermost loop gain nothing from cells that have left the cache.
    size = sum(expanded.values())
    if size > (search.machine.private_cache.size if is_innermost else search.scratch_limit):
        if strips := _in_strips(search, part, size, scope):
            return plan.merge(nest.statements, strips)
    if size > search.scratch_limit:
        links += [link for buffer in expanded for link in _user_links(plan.scop, nest, buffer)]
        pieces = components(plan.scop, nest.leaves, scope.depth, links)
    if len(pieces) > 1:
        groups = tuple(tuple(leaf.statement for leaf in leaves) for leaves in pieces)
        part = part.attempt(Distribute(nest.reference, groups)) or part
    for piece in nests_at(part.tree.leaves, scope.depth):
        part = reordered_if_perfect(part, piece, scope)
    return plan.merge(nest.statements, part)


def _scalar_links(scop: Scop, nest: Nest) -> Iterator[tuple[int, int]]:
    """Statements that pass a scalar in their innermost loop. Apart, they would need a cell for each instance."""
    users: dict[str, list[int]] = defaultdict(list)
    scalars = {buffer.name: len(buffer.shape) for buffer in scop.temporaries if all(map(is_private_axis, buffer.shape))}
    for position, leaf in enumerate(nest.leaves):
        for name in scop.statements[leaf.statement].touched & scalars.keys():
            users[name].append(position)
    for name, positions in users.items():
        statements = {position: scop.statements[nest.leaves[position].statement] for position in positions}
        is_flat = all(_instances_each(scop, nest.leaves[position], scalars[name]) <= _FEW for position in positions)
        if is_flat and len(nest.leaves[positions[0]].levels) > nest.depth + 1:
            for (a, first), (b, second) in combinations(statements.items(), 2):
                if first.conditions == second.conditions or not first.domain.is_disjoint(second.domain):
                    yield a, b


def _instances_each(scop: Scop, leaf: Leaf, outer: int) -> float:
    """A statement's instances for each value of its `outer` first iterators."""
    inner = len(scop.statements[leaf.statement].iterators) - outer
    if inner <= 0 or inner > len(leaf.levels):
        return inf if inner else 1
    return prod(geometry(scop, leaf).extent(0, depth) for depth in range(len(leaf.levels) - inner, len(leaf.levels)))


def _expansions(scop: Scop, nest: Nest, pieces: Sequence[Sequence[Leaf]]) -> dict[Buffer, float]:
    """The temporaries that each iteration has to itself until these pieces part, with the bytes that they then take."""
    piece_of = {leaf.statement: number for number, leaves in enumerate(pieces) for leaf in leaves}
    sizes = {}
    for buffer, users in users_of_temporaries(scop, Tree(nest.leaves)).items():
        if len({piece_of[leaf.statement] for leaf in users}) > 1 and any(map(is_private_axis, buffer.shape)):
            size = max(_bytes(scop, user, nest.depth, lambda s: s.buffer == buffer) for user in users)  # noqa: B023
            if size > _SMALL_EXPANSION and private_depth(scop, buffer, users) > nest.depth:
                sizes[buffer] = size
    return sizes


def _round_links(scop: Scop, nest: Nest, expanded: Mapping[Buffer, float]) -> Iterator[tuple[int, int]]:
    """A loop that goes over its results again and again, as a time loop does, keeps no temporary for each round."""
    results, each_round = (
        max(_bytes(scop, leaf, depth, lambda s: s.writes and s.buffer not in scop.temporaries) for leaf in nest.leaves)
        for depth in (nest.depth, nest.depth + 1)
    )
    for buffer, size in expanded.items():
        if size > results * (1 if results <= each_round else _WIDENING):
            yield from _user_links(scop, nest, buffer)


def _light_links(scop: Scop, nest: Nest, expanded: Mapping[Buffer, float]) -> Iterator[tuple[int, int]]:
    """A little arithmetic is done while a recurrence waits for itself, and is not worth a store and a load."""
    statements = [scop.statements[name] for name in nest.statements]
    for buffer in expanded:
        if sum(work(scop, user).slots for user in statements if buffer.name in user.touched) <= _LIGHT:
            yield from _user_links(scop, nest, buffer)


def _user_links(scop: Scop, nest: Nest, buffer: Buffer) -> Iterator[tuple[int, int]]:
    return pairwise(n for n, name in enumerate(nest.statements) if buffer.name in scop.statements[name].touched)


def _in_strips(search: Search, plan: Plan, size: float, scope: SearchScope) -> Plan | None:
    """Cut the loop into strips whose temporaries, `size` bytes for the whole loop, fit in a cache once expanded.

    If it is too short for that, the loop inside it is cut, and the strips go outermost:

        for q in range(100):            for strip in range(0, n, 192):
            for i in range(n):     ->       for q in range(100):
                S(q, i)                         for i in range(strip, strip + 192):
                                                    S(q, i)
    """
    leaf, machine = heaviest(plan), search.machine
    shared = min(len(leaf.levels), *(leaf.shared_depth(other) for other in plan.tree.leaves))
    for depth in range(scope.depth, min(scope.depth + 2, shared)):
        trip = geometry(plan.scop, leaf).trip(depth)
        length = even_size(trip, trip * machine.private_cache.size / 4 / size, _STRIP_UNIT, machine.cores)
        if isinstance(leaf.levels[depth].value, Var) and length < trip / 2:
            tiled = plan.attempt(Tile(((reference(leaf, depth), length),)))
            if tiled is None or depth == scope.depth:
                return tiled
            strips = reference(tiled.tree.leaf(leaf.statement), depth)
            return tiled.attempt(Reorder((strips, reference(leaf, scope.depth))))
    return None


def _bytes(scop: Scop, leaf: Leaf, depth: int, wanted: Callable[[Stream], bool]) -> float:
    """The most that one run of a loop touches in one of the wanted streams."""
    shape = geometry(scop, leaf)
    sizes = (footprint(s, shape).elements[depth] * s.buffer.dtype.size for s in streams(scop, shape) if wanted(s))
    return float(max(sizes, default=0))


def _works_in_scratch(search: Search, plan: Plan, nest: Nest, scope: SearchScope) -> bool:
    """Does each iteration pass arrays of its own from statement to statement, in cache?

    Distribution would expand those arrays, so such a loop stays whole, unless a register tile wants to span it.
    """
    scop, caches = plan.scop, search.machine.caches
    written = {a.buffer for name in nest.statements for a in scop.statements[name].accesses if a.writes}
    sizes = [
        buffer.dtype.size * prod(n for n, e in zip(typical_shape(buffer, scop), buffer.shape) if not is_private_axis(e))
        for buffer in written & scop.temporaries
        if scope.depth < sum(map(is_private_axis, buffer.shape)) < len(buffer.shape)
    ]
    if not sizes or not LINE <= max(sizes) <= caches[min(1, len(caches) - 1)].size / 2 or not is_free(scop, nest):
        return False
    found = (product_of(plan, leaf, scope) for leaf in nest.leaves)
    return all(
        product is None or scope.depth in product.batch or product.extents[scope.depth] <= 1 for product in found
    )
