"""Run sibling nests side by side, a strip at a time, so that what one leaves in cache is there for the next.

    for i in range(n):                       for strip in range((n + 31) // 32):
        T[i, :] = f(x[i, :])            ->       for i in tile(strip):
    for i in range(n - 1):                           T[i, :] = f(x[i, :])
        y[i, :] = T[i, :] + T[i + 1, :]          for i in tile(strip) - 1:  # one row behind
                                                     y[i, :] = T[i, :] + T[i + 1, :]

Each nest *lags* by the least number of iterations that leaves no dependence running backwards. Nothing is computed
twice, so T may be an argument. If it is a temporary and nothing lags, it shrinks to one strip. Strips of one iteration
are plain fusion. Longer ones leave each nest its own loops, which a register tile needs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from polyc.ir import Buffer
from polyc.poly import sets
from polyc.poly.analysis.dependences import between
from polyc.poly.analysis.statement_order import must_precede
from polyc.poly.auto.rules.fusion import is_free, walked
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.rules.rows import banded
from polyc.poly.auto.search import Candidate, Search, SearchScope, even_size, is_strip, open_nests
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.streams import LINE, footprint, streams
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute, Fuse, Tile
from polyc.poly.tree import Leaf, Nest, group, leaves_of

#: The share of a cache for one strip of all the arrays.
_STRIP_SHARE = 0.4

#: A lag is at most this share of the loop.
_LONGEST_LAG = 1 / 16

#: A strip of a product holds whole register tiles, and so many rows repay a copy of the other operand in full.
_PRODUCT_UNIT, _PRODUCT_ROWS = 24, 192

#: A product whose sum is this many times as long as its rows are many is cut along the sum.
_LONG_SUM = 4

#: How many siblings in a row may be passed over.
_REACH = 8


@dataclass(frozen=True)
class _Member:
    """A nest, by its `loop` that is cut into strips."""

    loop: Nest
    lag: int = 0


def fuse(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Fuse outer loops, whatever their ranges. If one iteration is too much for the cache, go on inside it."""
    for members in _groups(search, plan, scope):
        if any(member.loop.is_innermost or _spans_a_product(plan, member, scope) for member in members):
            continue
        label, fused = f"{_names(members)} fused", _joined(plan, members, 1, scope)
        yield label, fused
        if fused and _bytes_each(plan.scop, members, scope) > _STRIP_SHARE * search.machine.private_cache.size:
            inside = fused.tree.nest(members[0].loop.statements[0], scope.depth).statements
            for move in (fuse, strips):
                for more, part in move(search, fused.focus(inside), scope.inside()):
                    yield f"{label}, {more}", part and fused.merge(inside, part)


def strips(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    """Strips for the private cache, and where those are too thin for a register tile or for threads, wider ones."""
    machine, plan = search.machine, _with_long_sums_alone(plan, scope)
    for members in _groups(search, plan, scope):
        trip = max(_trip(plan.scop, member.loop) for member in members)
        each = _bytes_each(plan.scop, members, scope)
        near, far = (_STRIP_SHARE * cache.size / each for cache in (machine.private_cache, machine.caches[-1]))
        cores = machine.cores if search.could_use_threads(plan, scope) else 1
        unit = LINE if any(member.loop.is_innermost for member in members) else 4 if near >= 8 else 1
        lengths = [near]
        if any(_spans_a_product(plan, member, scope) for member in members):
            unit = max(unit, _PRODUCT_UNIT)
            lengths = [near] * (near >= unit) + [min(max(far, 2 * unit), _PRODUCT_ROWS)] * (near < _PRODUCT_ROWS / 3)
            lengths += [_PRODUCT_ROWS] * (far < _PRODUCT_ROWS / 3)  # no strip stays in cache
        if cores > 1 and any(member.lag or not is_free(plan.scop, member.loop) for member in members):
            lengths = [far]  # the threads meet after each loop of each strip
        for size in dict.fromkeys(even_size(trip, length, unit, cores) for length in lengths):
            if 1 < size <= trip / 2:
                yield f"{_names(members)} in strips of {size}", _joined(plan, members, size, scope)


def _with_long_sums_alone(plan: Plan, scope: SearchScope) -> Plan:
    """The strips of `H.T @ H` cut its sum, so what initializes or finishes the result must stay outside them."""
    for nest in open_nests(plan, scope)[1:]:
        for product in filter(None, (product_of(plan, leaf, scope) for leaf in nest.leaves)):
            if len(nest.leaves) > 1 and product.size(product.reductions) > _LONG_SUM * product.size(product.rows):
                groups = tuple((name,) for name in nest.statements)
                plan = plan.attempt(Distribute(nest.reference, groups)) or plan
                break
    return plan


def _groups(search: Search, plan: Plan, scope: SearchScope) -> Iterator[list[_Member]]:
    """The longest runs of nests that can go side by side: first those whose strips are independent, then any."""
    nests = [nest for nest in open_nests(plan, scope) if not is_strip(nest.leaves[0].levels[scope.depth])]
    found = set()
    for independent in (True, False):
        remaining = list(nests)
        while len(remaining) > 1:
            members = _starting_with(plan, remaining, scope, independent)
            key = tuple(member.loop.statements for member in members)
            remaining = [nest for nest in remaining[1:] if nest.statements not in key]
            if len(members) > 1 and key not in found:
                found.add(key)
                size = _bytes_each(plan.scop, members, scope) * _trip(plan.scop, members[0].loop)
                if size > search.machine.private_cache.size:
                    yield members


def _starting_with(plan: Plan, nests: Sequence[Nest], scope: SearchScope, independent: bool) -> list[_Member]:
    scop, members = plan.scop, [_Member(nests[0])]
    if independent and not is_free(scop, nests[0]):
        return members
    available = {nest.statements for nest in nests}
    waiting: list[Leaf] = []  # passed over, and must follow the whole group

    def follows(earlier: Sequence[Leaf], later: Sequence[Leaf]) -> bool:
        return any(must_precede(scop, a, b, scope.depth) for a in earlier for b in later)

    passed = 0
    for node in group(plan.tree.leaves[plan.tree.positions[nests[0].statements[-1]] + 1 :], scope.depth):
        is_held_back, member = follows(waiting, leaves_of(node)), None
        if isinstance(node, Nest) and node.statements in available and not is_held_back:
            aligned = (_aligned(scop, members, loop, scope, independent) for loop in _shared_loops(node))
            member = next(filter(None, aligned), None)
        if member:
            members.append(member)
        elif is_held_back or any(follows(each.loop.leaves, leaves_of(node)) for each in members):
            waiting += leaves_of(node)
        passed = 0 if member else passed + 1
        if passed > _REACH:
            break
    return members


def _shared_loops(nest: Nest) -> Iterator[Nest]:
    yield nest
    if len(nest.children) == 1 and isinstance(nest.children[0], Nest):
        yield from _shared_loops(nest.children[0])


def _aligned(
    scop: Scop, members: Sequence[_Member], loop: Nest, scope: SearchScope, independent: bool
) -> _Member | None:
    """The loop with its lag, if it walks some array as the members do, and needs only their nearby iterations."""
    axes = walked(scop, loop)
    if all(axes.isdisjoint(walked(scop, member.loop)) for member in members):
        return None
    if independent and not is_free(scop, loop):
        return None
    ranges = [pair for member in members for pair in _distances(scop, member, loop, scope)]
    least, greatest = min((low for low, _ in ranges), default=0), max((high for _, high in ranges), default=0)
    if abs(least) > _LONGEST_LAG * _trip(scop, loop) or (independent and least != greatest):
        return None
    return _Member(loop, -int(least))


def _distances(scop: Scop, member: _Member, loop: Nest, scope: SearchScope) -> Iterator[tuple[float, float]]:
    """The least and the greatest distance of each dependence from a member to a later loop."""
    for source in member.loop.leaves:
        for sink in loop.leaves:
            for dependence in between(scop, scop.statements[source.statement], scop.statements[sink.statement]):
                pairs = dependence.where(dependence.together(source, sink, scope.depth))
                if pairs is not None and not dependence.reduction:
                    start = source.levels[member.loop.depth].value + member.lag
                    gap = dependence.distance(start, sink.levels[loop.depth].value)
                    yield sets.least(pairs, gap), sets.greatest(pairs, gap)


def _joined(plan: Plan, members: Sequence[_Member], size: int, scope: SearchScope) -> Plan | None:
    for member in members:
        loop = member.loop
        part: Plan | None = plan.focus(loop.statements)
        assert part is not None
        if member.lag or loop.depth > scope.depth:
            row = {leaf.statement: (leaf.levels[loop.depth].value + member.lag) // size for leaf in loop.leaves}
            part = banded(part, scope.depth, [loop.name if size == 1 else f"{loop.name}_tile"], [row])
        elif size > 1:
            part = part.attempt(Tile(((loop.reference, size),)))
        if part is None:
            return None
        plan = plan.merge(loop.statements, part)
    for member in members[1:]:
        first, second = (plan.tree.nest(each.loop.statements[0], scope.depth) for each in (members[0], member))
        fused = plan.attempt(Fuse(first.reference, second.reference))
        if fused is None:
            return None
        plan = fused
    return plan


def _spans_a_product(plan: Plan, member: _Member, scope: SearchScope) -> bool:
    """Is the loop a row, a column or a sum of a product?"""
    found = (product_of(plan, leaf, scope) for leaf in member.loop.leaves)
    depth = member.loop.depth
    return any(product and depth not in product.batch and product.extents[depth] > 1 for product in found)


def _bytes_each(scop: Scop, members: Sequence[_Member], scope: SearchScope) -> float:
    """What one iteration adds to the data of a strip."""
    sizes: dict[Buffer, float] = {}
    for member in members:
        for leaf in member.loop.leaves:
            shape = geometry(scop, leaf)
            for stream in streams(scop, shape):
                if stream.varies[member.loop.depth]:
                    size = footprint(stream, shape).bytes[scope.depth] / max(_trip(scop, member.loop), 1)
                    sizes[stream.buffer] = max(sizes.get(stream.buffer, 0.0), float(size))
    return max(sum(sizes.values()), 1.0)


def _trip(scop: Scop, loop: Nest) -> float:
    return max(geometry(scop, leaf).trip(loop.depth) for leaf in loop.leaves)


def _names(members: Sequence[_Member]) -> str:
    return ", ".join(member.loop.reference for member in members)
