"""Take a nest apart into the finest pieces that are worth scheduling on their own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from math import prod

from polyc.poly.auto.fusion import is_free
from polyc.poly.auto.locality import in_memory_order
from polyc.poly.auto.products import product_of
from polyc.poly.auto.search import Room, Search
from polyc.poly.cost.sizes import typical_shape
from polyc.poly.cost.streams import LINE
from polyc.poly.model import Model, is_private_axis
from polyc.poly.ordering import components
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute
from polyc.poly.tree import Leaf, Nest, nests_at


def taken_apart(search: Search, plan: Plan, nest: Nest, room: Room) -> Plan:
    """The plan with the nest distributed, and each perfect piece in the order that suits its accesses."""
    is_innermost = all(isinstance(child, Leaf) for child in nest.children)
    if (is_innermost and is_free(plan.model, nest)) or _works_in_scratch(search, plan, nest, room):
        return plan
    part = plan.focus(nest.statements)
    pieces = components(plan.model, nest.leaves, room.depth, () if is_innermost else _scalar_links(plan.model, nest))
    if len(pieces) > 1:
        groups = tuple(tuple(leaf.statement for leaf in leaves) for leaves in pieces)
        part = part.attempt(Distribute(nest.reference, groups)) or part
    for piece in nests_at(part.tree.leaves, room.depth):
        if all(
            leaf.shared_depth(piece.leaves[0]) == len(leaf.levels) == len(piece.leaves[0].levels)
            for leaf in piece.leaves
        ):
            part = part.merge(piece.statements, in_memory_order(part.focus(piece.statements), room))
    return plan.merge(nest.statements, part)


def _scalar_links(model: Model, nest: Nest) -> Iterator[tuple[int, int]]:
    """Statements that pass a scalar in their innermost loop. Apart, they would need a cell for each instance."""
    users: dict[str, list[int]] = defaultdict(list)
    scalars = {
        buffer.name: len(buffer.shape) for buffer in model.temporaries if all(map(is_private_axis, buffer.shape))
    }
    for position, leaf in enumerate(nest.leaves):
        for name in model.statements[leaf.statement].touched & scalars.keys():
            users[name].append(position)
    for name, (first, *others) in users.items():
        depths = {len(model.statements[nest.leaves[position].statement].iterators) for position in (first, *others)}
        if depths == {scalars[name]} and len(nest.leaves[first].levels) > nest.depth + 1:
            yield from ((first, other) for other in others)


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
    found = (product_of(plan, leaf, room) for leaf in nest.leaves)
    return all(product is None or room.depth in product.batch or product.extents[room.depth] <= 1 for product in found)
