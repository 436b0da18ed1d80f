"""Schedule a sequence of sibling nests: take it apart, put each piece in its best order, and fuse what goes together.

Starting from the finest distribution makes the result independent of how the source happened to group its loops.
"""

from __future__ import annotations

from collections.abc import Iterator

from polyc.poly.auto import blocking, loops, pipelines, products, rebasing, recurrences, stencils
from polyc.poly.auto.distribution import taken_apart
from polyc.poly.auto.fusion import fuse_siblings, same_shape
from polyc.poly.auto.search import Candidate, Room, Search
from polyc.poly.plan import Plan
from polyc.poly.tree import Nest, nests_at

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
    remaining = nests_at(plan.tree.leaves, room.depth)
    for pipeline in list(pipelines.found(search, plan, room)):
        part = plan.focus(pipeline.statements)
        staged = _one_by_one(search, part, nests_at(part.tree.leaves, room.depth), room)
        options = [
            ("stage by stage", staged),
            ("all stages in each tile", pipelines.tiled(search, part, pipeline, room)),
        ]
        plan = plan.merge(pipeline.statements, search.best(part, room, options))
        remaining = [nest for nest in remaining if nest.statements[0] not in pipeline.statements]
    return _one_by_one(search, plan, remaining, room)


def _one_by_one(search: Search, plan: Plan, nests: list[Nest], room: Room) -> Plan:
    for nest in nests:
        part = plan.focus(nest.statements)
        plan = plan.merge(nest.statements, search.best(part, room, _candidates(search, part, room)))
    return plan


def _candidates(search: Search, plan: Plan, room: Room) -> Iterator[Candidate]:
    if search.is_late() or search.is_negligible(plan):
        yield "as written", loops.quickly(plan, room)
        return
    if len(plan.tree.leaves) > MOST_STATEMENTS:
        yield from loops.candidates(search, plan, room)
        return
    special = [*blocking.candidates(search, plan, room), *recurrences.blocked(search, plan, room)]
    yield from special
    if any(candidate is not None for _, candidate in special) and products.is_large(search, plan, room):
        return
    usual = list(loops.candidates(search, plan, room))
    yield from usual
    if not any(candidate and loops.uses_the_machine(search, candidate, room) for _, candidate in usual):
        yield from recurrences.other_outer_loops(search, plan, room)
    yield from rebasing.candidates(search, plan, room)
    yield from stencils.candidates(search, plan, room)
