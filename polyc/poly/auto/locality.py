"""The loop order in which one statement walks memory best."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from math import log2

from polyc.ir import Var
from polyc.poly.auto.products import product_of
from polyc.poly.auto.rows import iterator_of
from polyc.poly.auto.search import Room, reference
from polyc.poly.cost.core import SHORT_LOOP
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import slopes, stride
from polyc.poly.model import Model, Statement, is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.steps import Reorder

#: Only the innermost loops are permuted freely.
_PERMUTED = 4

#: The source order is kept unless another is better by this factor.
_WORTHWHILE = 0.8


def in_memory_order(plan: Plan, room: Room) -> Plan:
    """For a plan with one statement. A product is put in the order of its register tile."""
    (leaf,) = plan.tree.leaves
    statement, depths = plan.model.statements[leaf.statement], list(range(room.depth, len(leaf.levels)))
    if len(depths) < 2 or statement.is_opaque:
        return plan
    product = product_of(plan, leaf, room)
    orders = [product.order] if product else []
    iterators = {depth: iterator_of(plan.model, leaf, depth) for depth in depths}
    if all(iterators.values()) and not room.tiled:
        shape = geometry(plan.model, leaf)
        extents = {var: max(float(shape.extent(room.depth, depth)), 1.0) for depth, var in iterators.items() if var}
        long = list(depths)
        while len(long) > 1 and shape.extent(room.depth, long[-1]) <= SHORT_LOOP < shape.extent(room.depth, long[0]):
            extents[iterators[long.pop()]] = 1  # type: ignore[index]
        fixed, free, short = long[:-_PERMUTED], long[-_PERMUTED:], depths[len(long) :]
        scores = {(*fixed, *order, *short): 0.0 for order in permutations(free)}
        for order in scores:
            scores[order] = _misses(plan.model, statement, [iterators[depth] for depth in order], extents)  # type: ignore[misc]
        orders += sorted(
            (order for order in scores if scores[order] < _WORTHWHILE * scores[tuple(depths)]), key=scores.__getitem__
        )[:3]
    for order in orders:
        if list(order) == depths:
            return plan
        if reordered := plan.attempt(Reorder(tuple(reference(leaf, depth) for depth in order))):
            return reordered
    return plan


def _misses(model: Model, statement: Statement, order: Sequence[Var], extents: dict[Var, float]) -> float:
    """A rough count of cache lines for each instance. An array weighs by its size, since small ones stay in cache."""
    score, order = 0.0, [var for var in order if extents[var] > 1]
    arrays = {
        (a.buffer, tuple(frozenset(slopes(x, False)) for x in a.indices), a.writes): a for a in statement.accesses
    }
    for access in arrays.values():
        if all(map(is_private_axis, access.buffer.shape)):  # it will be laid out to suit
            continue
        moving = [var for var in order if any(var in slopes(index, False) for index in access.indices)]
        weight = sum(log2(extents[var]) for var in moving) ** 2
        for rank, var in enumerate(reversed(order)):
            step = stride(access.buffer, access.indices, var, model) * access.buffer.dtype.size
            score += weight * (min(step / 64, 1.0) + log2(1 + step) / 64) / 8**rank
    return score
