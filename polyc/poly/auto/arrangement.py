"""Schedule a sequence of sibling nests: take it apart, put each piece in its best order, and fuse what goes together.

Starting from the finest distribution makes the result independent of how the source happened to group its loops.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.poly.auto import loops, products, recurrences, stencils
from polyc.poly.auto.distribution import taken_apart
from polyc.poly.auto.fusion import fuse_siblings, same_shape
from polyc.poly.auto.search import Candidate, Room, Search
from polyc.poly.plan import Plan
from polyc.poly.tree import nests_at

#: The dependences of a loop are quadratic in its statements. A larger one is left whole, to keep compile time linear.
MOST_STATEMENTS = 40


def arrange(search: Search, plan: Plan, room: Room) -> Plan:
    """Schedule the loops at `room.depth`, for statements that share all loops outside them."""
    apart = plan
    for nest in nests_at(plan.tree.leaves, room.depth):
        if len(nest.leaves) <= MOST_STATEMENTS and not search.is_late():
            apart = taken_apart(search, apart, nest, room)
    together = fuse_siblings(search, apart, room)
    plan = plan if same_shape(together.tree, plan.tree) else together
    for nest in nests_at(plan.tree.leaves, room.depth):
        part = plan.focus(nest.statements)
        plan = plan.merge(nest.statements, search.best(part, room, _candidates(search, part, room)))
    return plan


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
