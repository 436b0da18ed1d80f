"""Finish somebody else's schedule: keep its loops as they stand, and add tiles, copies, vectors and threads.

Nothing is fused, skewed or reversed. Loops move only as tiling and register tiles need.

For example:

    for i in range(n):                   for i in range(n):  # parallel
        for j in range(m):          ->       for j in range(m):  # in lanes
            B[i, j] = 2 * A[i, j]                B[i, j] = 2 * A[i, j]
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from polyc.hardware import Machine
from polyc.ir import Op
from polyc.ir.traversal import find, free_vars
from polyc.poly.analysis.statement_order import components
from polyc.poly.auto.driver import DEFAULT_BUDGET, Outcome, new_search, search_tree, with_children
from polyc.poly.auto.moves import single
from polyc.poly.auto.recipes import blocking, loops
from polyc.poly.auto.rules import products
from polyc.poly.auto.rules.locality import in_memory_order
from polyc.poly.auto.search import Candidate, CostFunction, Search, SearchScope, heaviest, reference
from polyc.poly.plan import Plan
from polyc.poly.steps import Distribute, Pack, Parallel, Skew, Wavefront
from polyc.poly.tree import Leaf, Nest, group, nests_in


def complete(
    plan: Plan, machine: Machine, cost: CostFunction | None = None, budget: float | None = DEFAULT_BUDGET
) -> Outcome:
    """Children that have steps are finished in the same way. Open ones get the automatic schedule."""
    finish = partial(_finished, budget=budget)
    return with_children(finish(plan, machine, cost), machine, cost, partial(search_tree, budget=budget), finish)


def _finished(plan: Plan, machine: Machine, cost: CostFunction | None, budget: float | None) -> Outcome:
    search = new_search(plan, machine, _complete, cost, budget)
    result = _complete(search, plan, SearchScope())
    result.verify()
    return Outcome(result, search.decisions(result), search.ran_out)


def _complete(search: Search, plan: Plan, scope: SearchScope) -> Plan:
    for nest in group(plan.tree.leaves, scope.depth):
        if isinstance(nest, Nest):
            part = plan.focus(nest.statements)
            plan = plan.merge(nest.statements, search.best(part, scope, _candidates(search, part, scope)))
    return plan


def _candidates(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    nest = plan.tree.nest(plan.tree.leaves[0].statement, scope.depth)
    inside = list(nests_in([nest]))
    if any(each.loop.parallel or each.loop.lock_step or each.loop.packings or _is_tile(plan, each) for each in inside):
        yield from _around_marks(search, plan, scope, nest)
    elif search.is_late() or search.is_negligible(plan):
        yield "as it stands", loops.quickly(plan, scope)
    else:
        for label, each in loops.candidates(search, plan, scope):
            if each and not any(isinstance(step, Skew) for step in each.steps):
                yield label, each
        yield from _register_tiles(search, plan, scope, nest)
        if not scope.tiled:
            yield from _tiles(search, plan, scope)


def _is_tile(plan: Plan, nest: Nest) -> bool:
    """Does it count blocks of iterations, rather than the steps of a source loop?"""
    leaf = nest.leaves[0]
    own = {op for level in plan.scop.statements[leaf.statement].source.levels for op in find(level.value, Op)}
    return any(op.name == "floordiv" and op not in own for op in find(leaf.levels[nest.depth].value, Op))


def _around_marks(search: Search, plan: Plan, scope: SearchScope, nest: Nest) -> Iterator[Candidate]:
    """This loop or one inside it has been decided already. It stays, with threads and copies if it has none."""
    loop, marks = nest.loop, [each.loop for each in nests_in([nest])]
    threads = scope.threads and not any(mark.parallel for mark in marks) and not loop.lock_step
    inside = scope.inside(
        threads=scope.threads and not loop.parallel and not loop.lock_step,
        lanes=scope.lanes and not loop.lock_step,
        tiled=scope.tiled or _is_tile(plan, nest),
    )
    if loop.lock_step and not any(mark.vector for mark in marks):
        serial = loops.quickly(plan, scope)
    else:
        serial = search.inner(plan, inside)
    yield "as it stands", serial
    options = [("as it stands", serial)]
    if threads and search.could_use_threads(plan, scope):
        alone = search.inner(plan, replace(inside, threads=False)) if _has_threads(serial) else serial
        if threaded := alone.attempt(Parallel(nest.reference)):
            options.append((f"{nest.name} on threads", threaded))
            yield options[-1]
    if _is_tile(plan, nest) and any(mark.lock_step for mark in marks):
        for label, each in options:
            if (packed := _packed(each, scope)) is not each:
                yield f"{label}, packed", packed


def _has_threads(plan: Plan) -> bool:
    return any(nest.loop.parallel for nest in plan.tree.nests)


def _packed(plan: Plan, scope: SearchScope) -> Plan:
    """Copy here each operand that moves with this tile loop, and with none further in."""
    leaf = heaviest(plan)
    statement, nests = plan.scop.statements[leaf.statement], _nests_around(plan, leaf)
    done = {packing.array for nest in nests for packing in nest.loop.packings}
    for access in statement.accesses:
        moving = [
            nest.depth
            for nest in nests
            if _is_tile(plan, nest) and set(free_vars(leaf.levels[nest.depth].value)) & set(free_vars(access.indices))
        ]
        if moving[-1:] == [scope.depth] and access.memory not in statement.written and access.buffer.name not in done:
            plan = plan.attempt(Pack(access.buffer.name, reference(leaf, scope.depth))) or plan
            done.add(access.buffer.name)
    return plan


def _nests_around(plan: Plan, leaf: Leaf) -> list[Nest]:
    return [plan.tree.nest(leaf.statement, depth) for depth in range(len(leaf.levels))]


def _register_tiles(search: Search, plan: Plan, scope: SearchScope, nest: Nest) -> Iterator[Candidate]:
    """For a product that is in the order of its register tile, or that can be given loops of its own."""
    leaf = heaviest(plan)
    if products.product_of(plan, leaf, scope) is None:
        return
    if direct := [candidate for candidate in blocking.candidates(search, plan, scope) if candidate[1]]:
        yield from direct
        return
    groups = tuple(tuple(each.statement for each in part) for part in components(plan.scop, nest.leaves, scope.depth))
    apart = plan.attempt(Distribute(nest.reference, groups)) if len(groups) > 1 else plan
    if apart is None or (leaf.statement,) not in groups:
        return
    for names in groups:
        apart = apart if names == (leaf.statement,) else search.within(apart, names, scope)
    own = in_memory_order(apart.focus([leaf.statement]), scope)
    for label, each in blocking.candidates(search, own, scope):
        yield label, each and apart.merge([leaf.statement], each)


def _tiles(search: Search, plan: Plan, scope: SearchScope) -> Iterator[Candidate]:
    for label, tiled in single.tilings(plan, scope):
        first, second = (reference(heaviest(tiled), scope.depth + k) for k in range(2))
        serial = search.inner(tiled, scope.inside(threads=False, tiled=True))
        yield label, serial
        if search.could_use_threads(plan, scope):
            yield f"{label} on threads", serial.attempt(Parallel(first)) or serial.attempt(Wavefront(first, second))
