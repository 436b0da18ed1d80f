"""Loop fusion: sibling loops that walk the same data become one, where that costs no parallelism.

    for i: t[i] = exp(a[i])                 for i:
    for i: b[i] = t[i] + 1         ->           t[i] = exp(a[i])
    for i: c[i] = t[i] * 2                      b[i] = t[i] + 1
                                                c[i] = t[i] * 2

Nothing is computed twice. The rule proposes `Fuse` steps, and the legality test has the last word.
"""

from __future__ import annotations

from polyc.ir import Expr, Var
from polyc.ir.algebra import linear
from polyc.ir.analysis.costs import LIBRARY_FUNCTION
from polyc.ir.traversal import free_vars
from polyc.poly.analysis.legality import carried_by, element_bytes
from polyc.poly.analysis.statement_order import must_precede
from polyc.poly.auto.rules.products import Product, product_of
from polyc.poly.auto.rules.rows import iterator_of
from polyc.poly.auto.search import Search, SearchScope, reference
from polyc.poly.cost.geometry import geometry
from polyc.poly.cost.sizes import slopes
from polyc.poly.cost.work import work
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan
from polyc.poly.steps import Fuse, Reorder
from polyc.poly.tree import Leaf, Nest, Tree, nests_at

#: How many loops back a partner is looked for, and the most statements that are gathered in one loop.
_REACH, _LARGEST_GROUP = 6, 24


def fuse_siblings(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    """Give each product its initialization and epilogue; then fuse the other loops greedily, from first to last."""
    if search.is_late():
        return plan
    taken: set[str] = set()
    for nest in nests_at(plan.tree.leaves, scope.depth):
        deepest = max(nest.leaves, key=lambda leaf: len(leaf.levels))
        is_alone = all(leaf.shared_depth(deepest) == len(leaf.levels) for leaf in nest.leaves)
        product = product_of(plan, deepest, scope) if is_alone and deepest.statement not in taken else None
        if product and list(product.order) == sorted(product.order):
            taken.update(nest.statements)
            plan = _gather(plan, deepest.statement, product, scope, taken)
    for name in [nest.statements[0] for nest in nests_at(plan.tree.leaves, scope.depth)]:
        while name not in taken and not search.is_late() and (fused := _with_an_earlier_loop(plan, name, scope, taken)):
            plan = fused
    return plan


def _with_an_earlier_loop(plan: Plan, name: str, scope: SearchScope, taken: set[str]) -> Plan | None:
    """Trials see only the few nests in reach, so that their cost does not grow with the program."""
    nests = nests_at(plan.tree.leaves, scope.depth)
    position = next(k for k, nest in enumerate(nests) if name in nest.statements)
    own = nests[position]
    needed: list[Nest] = []  # the loops passed over that this one waits for: what they wait for is out of reach

    def feeds(first: Nest, second: Nest) -> bool:
        return any(must_precede(plan.scop, a, b, scope.depth) for a in first.leaves for b in second.leaves)

    for earlier in reversed(nests[max(0, position - _REACH) : position]):
        is_held_back = any(feeds(earlier, later) for later in reversed(needed))
        if not is_held_back and earlier.statements[0] not in taken and _go_together(plan.scop, earlier, own, scope):
            statements = plan.tree.span(earlier, own)
            if fused := _fused(plan.focus(statements), earlier, own, scope):
                return plan.merge(statements, fused)
        if is_held_back or feeds(earlier, own):
            needed.append(earlier)
    return None


def is_free(scop: Scop, nest: Nest) -> bool:
    """Are the loop's iterations independent, reductions aside?"""
    return all(dependence.reduction or dependence.is_denied for dependence, _ in carried_by(scop, nest))


def same_shape(a: Tree, b: Tree) -> bool:
    def shape(tree: Tree) -> list[tuple[str, int, tuple[Expr, ...]]]:
        before = (Leaf(""), *tree.leaves)
        return [
            (x.statement, x.shared_depth(y), tuple(lv.value for lv in x.levels)) for x, y in zip(tree.leaves, before)
        ]

    return shape(a) == shape(b)


def _go_together(scop: Scop, first: Nest, second: Nest, scope: SearchScope) -> bool:
    leaves = first.leaves + second.leaves
    if len(leaves) > _LARGEST_GROUP or walked(scop, first).isdisjoint(walked(scop, second)):
        return False
    innermost = all(len(leaf.levels) == scope.depth + 1 for leaf in leaves)
    if not _same_range(scop, first, second, slack=0 if innermost else 2):
        return False
    if innermost and scope.lanes and _costs_lanes(scop, first, second):
        return False
    free = is_free(scop, first), is_free(scop, second)
    # Serial loops gain from running side by side only at the bottom of a nest, where their latencies overlap.
    return all(free) or (innermost and (not any(free) or not scope.lanes))


def _costs_lanes(scop: Scop, first: Nest, second: Nest) -> bool:
    """Would a loop of wider elements halve the vectors of one that calls a function such as `exp`?"""
    bodies = ([scop.statements[name] for name in nest.statements] for nest in (first, second))
    narrow, wide = sorted(bodies, key=element_bytes)
    is_heavy = sum(work(scop, statement).slots for statement in narrow) >= LIBRARY_FUNCTION.slots
    return is_heavy and element_bytes(narrow) < element_bytes(wide)


def _fused(plan: Plan, first: Nest, second: Nest, scope: SearchScope) -> Plan | None:
    """The two loops as one, unless that ties together iterations that threads or lanes could have used."""
    fused = plan.attempt(Fuse(first.reference, second.reference))
    is_usable = scope.lanes or any(len(leaf.levels) > scope.depth + 1 for leaf in first.leaves + second.leaves)
    if fused and is_usable and is_free(plan.scop, first) and is_free(plan.scop, second):
        return fused if is_free(plan.scop, fused.tree.nest(first.statements[0], scope.depth)) else None
    return fused


def walked(scop: Scop, nest: Nest) -> set[tuple[str, int]]:
    """The (array, axis) pairs that the loop moves along."""
    walked = set()
    for leaf in nest.leaves:
        var = iterator_of(scop, leaf, nest.depth)
        for access in scop.statements[leaf.statement].accesses:
            walked |= {
                (access.memory, axis) for axis, index in enumerate(access.indices) if var in slopes(index, False)
            }
    return walked


def _same_range(scop: Scop, first: Nest, second: Nest, slack: int) -> bool:
    def ends(nest: Nest) -> tuple[float, float]:
        values = [geometry(scop, leaf).corners[nest.depth, :, nest.depth] for leaf in nest.leaves]
        return min(each.min() for each in values), max(each.max() for each in values)

    return all(abs(a - b) <= slack for a, b in zip(ends(first), ends(second)))


def _gather(plan: Plan, name: str, product: Product, scope: SearchScope, taken: set[str]) -> Plan:
    """Fuse into a product's outer loops the statements that touch its elements one for one."""
    members = [name]
    taken.add(name)
    nests = nests_at(plan.tree.leaves, scope.depth)
    position = next(k for k, nest in enumerate(nests) if name in nest.statements)
    before, after = nests[max(0, position - _REACH) : position], nests[position + 1 : position + 1 + _LARGEST_GROUP]
    outer = range(scope.depth, scope.depth + len(product.order) - len(product.reductions))
    for nest in (*reversed(before), *after):
        leaf = nest.leaves[0]
        if len(nest.leaves) > 1 or leaf.statement in taken or len(leaf.levels) != outer.stop:
            continue
        linked = (
            m
            for m in map(plan.tree.leaf, members)
            if any(must_precede(plan.scop, *pair, scope.depth) for pair in ((m, leaf), (leaf, m)))
        )
        order = next(filter(None, (_matching(plan, member, leaf, outer) for member in linked)), None)
        if order is None or _folds_a_stored_row(plan, leaf, order[-1], members):
            continue
        steps = [Reorder(tuple(reference(leaf, depth) for depth in order))] if order != list(outer) else []
        fuses = [Fuse(reference(plan.tree.leaf(name), mine), reference(leaf, its)) for mine, its in zip(outer, order)]
        fused = plan.attempt(*steps, *fuses)
        if fused and all(
            is_free(plan.scop, fused.tree.nest(name, d)) >= is_free(plan.scop, plan.tree.nest(name, d)) for d in outer
        ):
            plan = fused
            members.append(leaf.statement)
            taken.add(leaf.statement)
    return plan


def _folds_a_stored_row(plan: Plan, leaf: Leaf, column: int, members: list[str]) -> bool:
    """Would each register tile combine its lanes, for a result that must be stored anyway? Whole rows do that once."""
    statements = plan.scop.statements
    statement, result = statements[leaf.statement], statements[members[0]].written
    if any(iterator_of(plan.scop, leaf, column) in free_vars(a.indices) for a in statement.accesses if a.writes):
        return False
    return any(result & other.touched for other in statements.values() if other.name not in (*members, leaf.statement))


def _matching(plan: Plan, member: Leaf, other: Leaf, outer: range) -> list[int] | None:
    """For each outer loop of a member, the loop of `other` that walks the same axis of the array that it writes."""
    scop = plan.scop
    write = next(access for access in scop.statements[member.statement].accesses if access.writes)
    mine: list[Var | None] = [iterator_of(scop, member, depth) for depth in outer]
    its = {iterator_of(scop, other, depth): depth for depth in outer}
    for access in scop.statements[other.statement].accesses:
        if access.buffer != write.buffer or not access.exact:
            continue
        pairs: dict[Var, Var] = {}
        for a, b in zip(write.indices, access.indices):
            left, right = [var for var in free_vars(a) if var in mine], [var for var in free_vars(b) if var in its]
            if len(left) == len(right) and linear(a).constant == linear(b).constant:
                pairs.update(zip(left, right))
        # A loop of one iteration may appear in no subscript.
        single = (var for var, depth in its.items() if geometry(scop, other).extent(outer.start, depth) <= 1)
        unmatched = [var for var in single if var not in pairs.values()]
        order = [its[pairs[var]] if var in pairs else its[unmatched.pop(0)] if unmatched else -1 for var in mine]
        if pairs and sorted(order) == list(outer):
            return order
    return None
