"""Schedule a sequence of sibling nests: take it apart, put each piece in its best order, and fuse what goes together.

Starting from the finest distribution makes the result independent of how the source happened to group its loops.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from polyc.poly.auto import loops, products, recurrences, stencils
from polyc.poly.auto.fusion import fuse_siblings, is_free, same_shape
from polyc.poly.auto.locality import in_memory_order
from polyc.poly.auto.search import Candidate, Room, Search
from polyc.poly.cost.sizes import typical_shape
from polyc.poly.cost.streams import LINE
from polyc.poly.model import is_private_axis
from polyc.poly.ordering import components
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute
from polyc.poly.tree import Nest, group

#: The dependences of a loop are quadratic in its statements. A larger one is left whole, to keep compile time linear.
MOST_STATEMENTS = 40


def arrange(search: Search, plan: Plan, room: Room) -> Plan:
    """Schedule the loops at `room.depth`, for statements that share all loops outside them."""
    apart = plan
    for nest in _nests(plan, room):
        apart = _taken_apart(search, apart, nest, room)
    together = fuse_siblings(search, apart, room)
    plan = plan if same_shape(together.tree, plan.tree) and together.model is plan.model else together
    for nest in _nests(plan, room):
        part = plan.focus(nest.statements)
        plan = plan.merge(nest.statements, search.best(part, room, _candidates(search, part, room)))
    return plan


def _nests(plan: Plan, room: Room) -> list[Nest]:
    return [node for node in group(plan.tree.leaves, room.depth) if isinstance(node, Nest)]


def _taken_apart(search: Search, plan: Plan, nest: Nest, room: Room) -> Plan:
    if len(nest.leaves) > MOST_STATEMENTS or search.is_late() or _works_in_scratch(search, plan, nest, room):
        return plan
    part = plan.focus(nest.statements)
    groups = tuple(
        tuple(leaf.statement for leaf in leaves) for leaves in components(plan.model, nest.leaves, room.depth)
    )
    if len(groups) > 1:
        part = part.attempt(Distribute(nest.reference, groups)) or part
    for piece in _nests(part, room):
        if len(piece.leaves) == 1:
            part = part.merge(piece.statements, in_memory_order(part.focus(piece.statements), room))
    return plan.merge(nest.statements, part)


def _works_in_scratch(search: Search, plan: Plan, nest: Nest, room: Room) -> bool:
    """Does each iteration pass arrays of its own from statement to statement, in cache?

    Distribution would expand those arrays, so such a loop stays whole, unless a register tile wants to span it.
    """
    model, caches = plan.model, search.machine.caches
    written = {a.buffer for name in nest.statements for a in model.statements[name].accesses if a.writes}
    sizes = [
        buffer.dtype.size
        * prod(n for n, e in zip(typical_shape(buffer, model), buffer.shape) if not is_private_axis(e))
        for buffer in written & model.temporaries
        if room.depth < sum(map(is_private_axis, buffer.shape)) < len(buffer.shape)
    ]
    if not sizes or not LINE <= max(sizes) <= caches[min(1, len(caches) - 1)].size / 2 or not is_free(model, nest):
        return False
    found = (products.product_of(plan, leaf, room) for leaf in nest.leaves)
    return all(product is None or room.depth in product.batch or product.extents[room.depth] <= 1 for product in found)


def _candidates(search: Search, plan: Plan, room: Room) -> Iterator[Candidate]:
    if len(plan.tree.leaves) > MOST_STATEMENTS:
        yield "as written", search.inner(plan, room.inside())
        return
    if search.is_late() or search.is_negligible(plan):
        yield "as written", loops.quickly(plan, room)
        return
    special = [*products.candidates(search, plan, room), *recurrences.blocked(search, plan, room)]
    yield from special
    if any(candidate is not None for _, candidate in special) and products.is_large(search, plan, room):
        return
    yield from loops.candidates(search, plan, room)
    yield from recurrences.other_outer_loops(search, plan, room)
    yield from stencils.candidates(search, plan, room)
