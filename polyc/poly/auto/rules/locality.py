"""The loop order in which a perfect nest walks memory best.

For example:

    for j in range(m):                   for i in range(n):
        for i in range(n):          ->       for j in range(m):
            B[i, j] = 2 * A[i, j]                B[i, j] = 2 * A[i, j]

An access that moves s bytes in each iteration of the innermost loop meets about min(1, s / line) new cache lines.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import permutations
from math import log2

from polyc.ir import Expr, Store, Var
from polyc.ir.traversal import free_vars, substitute
from polyc.poly.auto.rules.products import product_of
from polyc.poly.auto.rules.rows import iterator_of
from polyc.poly.auto.rules.windows import sliding
from polyc.poly.auto.search import SearchScope, reference
from polyc.poly.cost.core import SHORT_LOOP
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import slopes, stride
from polyc.poly.model.reductions import accumulation_of
from polyc.poly.model.scop import Scop, Statement, is_private_axis
from polyc.poly.plan import Plan
from polyc.poly.steps import Reorder
from polyc.poly.tree import Leaf, Nest

#: Only the innermost loops are permuted freely.
_PERMUTED = 4

#: The source order is kept unless another is better by this factor.
_WORTHWHILE = 0.8


def reordered_if_perfect(plan: Plan, nest: Nest, scope: SearchScope) -> Plan:
    """The plan with one of its nests in memory order, if all statements of that nest are in all of its loops."""
    first = nest.leaves[0]
    if not all(leaf.shared_depth(first) == len(leaf.levels) == len(first.levels) for leaf in nest.leaves):
        return plan
    return plan.merge(nest.statements, in_memory_order(plan.focus(nest.statements), scope))


def in_memory_order(plan: Plan, scope: SearchScope) -> Plan:
    """For a perfect nest. A product is put in the order of its register tile."""
    leaf = plan.tree.leaves[0]
    depths = tuple(range(scope.depth, len(leaf.levels)))
    if len(depths) < 2 or any(a.hidden for name in plan.tree.positions for a in plan.scop.statements[name].accesses):
        return plan
    product = product_of(plan, leaf, scope) if len(plan.tree.leaves) == 1 else None
    orders: list[Sequence[int]] = [product.order] if product else []
    if not scope.tiled:
        orders += _better_orders(plan, depths)
    for order in orders:
        if order == depths:
            return plan
        if reordered := plan.attempt(Reorder(tuple(reference(leaf, depth) for depth in order))):
            return reordered
    return plan


def _better_orders(plan: Plan, depths: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The best few. Short loops at the bottom, such as the taps of a filter, stay there: they will be unrolled."""
    scop, shape = plan.scop, geometry(plan.scop, plan.tree.leaves[0])
    extents = {depth: shape.extent(depths[0], depth) for depth in depths}
    long = list(depths)
    while len(long) > 1 and min(extents[long[-1]], shape.trip(long[-1])) <= SHORT_LOOP < max(extents.values()):
        long.pop()
    taps = _outer_taps(plan, long, extents)
    short = (*taps, *depths[len(long) :])
    long = [depth for depth in long if depth not in taps]
    fixed, free = long[:-_PERMUTED], long[-_PERMUTED:]
    scores = dict.fromkeys(((*fixed, *order, *short) for order in permutations(free)), 0.0)
    for leaf in plan.tree.leaves:
        iterators = {depth: var for depth in long if extents[depth] > 1 and (var := iterator_of(scop, leaf, depth))}
        # A short window, which stays at the bottom, moves with the loop that it slides along.
        taps_of = {leaf.levels[depth].value for depth in short}
        windows = {v: moved for depth in long for v, moved in sliding(scop, leaf, depth).items() if v in taps_of}
        for order in scores:
            loops = {iterators[depth]: extents[depth] for depth in order if depth in iterators}
            scores[order] += _misses(scop, scop.statements[leaf.statement], loops, windows)
    present = (*long, *short)
    better = sorted(
        (order for order in scores if scores[order] < _WORTHWHILE * scores[present]), key=scores.__getitem__
    )
    return [*better[:3], present]


def _outer_taps(plan: Plan, long: Sequence[int], extents: Mapping[int, float]) -> list[int]:
    """Short loops that fold their terms into a whole array. At the bottom, they would do so in a register.

    for k in range(3):                      for i in range(n):
        for i in range(n):         ->           for k in range(3):
            y[i] += w[k] * x[i + k]                 y[i] += w[k] * x[i + k]
    """
    leaf, *others = plan.tree.leaves
    store = plan.scop.statements[leaf.statement].body
    if others or not isinstance(store, Store) or not accumulation_of(store) or extents[long[-1]] <= SHORT_LOOP:
        return []
    counters = {depth: iterator_of(plan.scop, leaf, depth) for depth in long if 1 < extents[depth] <= SHORT_LOOP}
    taps = [depth for depth, var in counters.items() if var and _is_tap(plan.scop, leaf, store, var)]
    return taps if iterator_of(plan.scop, leaf, long[-1]) in free_vars(store.indices) else []


def _is_tap(scop: Scop, leaf: Leaf, store: Store, var: Var) -> bool:
    """Does the loop keep to one element, with a length that no data decide?"""
    statement = scop.statements[leaf.statement]
    bounds = tuple(condition for condition in statement.conditions if var in free_vars(condition))
    is_known = all(each in statement.iterators or each.name in scop.estimates for each in free_vars(bounds))
    return is_known and var not in free_vars(store.indices)


def _misses(scop: Scop, statement: Statement, extents: dict[Var, float], windows: Mapping[Expr, Expr]) -> float:
    """A rough count of cache lines for each instance. An array weighs by its size, since small ones stay in cache."""
    score, order = 0.0, list(extents)
    arrays = {
        (a.buffer, tuple(frozenset(slopes(x, False)) for x in a.indices), a.writes): a for a in statement.accesses
    }
    for access in arrays.values():
        if all(map(is_private_axis, access.buffer.shape)):  # it will be laid out to suit
            continue
        indices = substitute(access.indices, windows)
        moving = [var for var in order if any(var in slopes(index, False) for index in indices)]
        weight = sum(log2(extents[var]) for var in moving) ** 2
        for rank, var in enumerate(reversed(order)):
            step = stride(access.buffer, indices, var, scop) * access.buffer.dtype.size
            score += weight * (min(step / 64, 1.0) + log2(1 + step) / 64) / 8**rank
    return score
