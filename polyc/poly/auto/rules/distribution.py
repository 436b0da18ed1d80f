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
from polyc.poly.auto.rules.locality import in_memory_order
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.search import Search, SearchScope, even_size, heaviest
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import typical_shape
from polyc.poly.cost.streams import LINE, Stream, footprint, streams
from polyc.poly.model.scop import Scop, is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute, Tile
from polyc.poly.tree import Leaf, Nest, Tree, nests_at

#: Bytes of an expanded temporary that cost nothing to speak of.
_SMALL_EXPANSION = 1 << 14

#: A temporary with one cell for each result is no larger than the results by this factor, though its type is wider.
_WIDENING = 2.5

#: A loop of so few iterations, such as one over the coordinates of a point, is part of the body around it.
_FEW = 4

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
    if len(pieces) > 1 and not is_innermost and (expanded := _expansions(plan.scop, nest, pieces)):
        if not is_free(plan.scop, nest):
            pieces = components(plan.scop, nest.leaves, scope.depth, [*links, *_round_links(plan.scop, nest, expanded)])
        elif (size := sum(expanded.values())) > search.scratch_limit and (
            strips := _in_strips(search, part, size, scope)
        ):
            return plan.merge(nest.statements, strips)
    if len(pieces) > 1:
        groups = tuple(tuple(leaf.statement for leaf in leaves) for leaves in pieces)
        part = part.attempt(Distribute(nest.reference, groups)) or part
    for piece in nests_at(part.tree.leaves, scope.depth):
        if all(
            leaf.shared_depth(piece.leaves[0]) == len(leaf.levels) == len(piece.leaves[0].levels)
            for leaf in piece.leaves
        ):
            part = part.merge(piece.statements, in_memory_order(part.focus(piece.statements), scope))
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
            size = _bytes(scop, users[0], nest.depth, lambda stream: stream.buffer == buffer)  # noqa: B023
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
            statements = (scop.statements[name] for name in nest.statements)
            yield from pairwise(n for n, statement in enumerate(statements) if buffer.name in statement.touched)


def _in_strips(search: Search, plan: Plan, size: float, scope: SearchScope) -> Plan | None:
    """Cut the loop into strips whose temporaries, `size` bytes for the whole loop, fit in a cache once expanded."""
    nest, machine = plan.tree.nest(plan.tree.leaves[0].statement, scope.depth), search.machine
    trip = geometry(plan.scop, heaviest(plan)).trip(scope.depth)
    capacity = machine.private_cache.size / 4
    length = even_size(trip, trip * capacity / size, _STRIP_UNIT, machine.cores)
    is_plain = isinstance(nest.leaves[0].levels[scope.depth].value, Var)
    return plan.attempt(Tile(((nest.reference, length),))) if is_plain and length < trip / 2 else None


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
