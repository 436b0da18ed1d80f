"""The one test of a schedule: every dependence runs forwards, however the marked loops are executed."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import islpy as isl

from polyc.hardware import Machine
from polyc.ir import Buffer, DType, Expr, Load, Op, Store, build
from polyc.ir.analysis.flags import flag_test
from polyc.ir.traversal import children, free_vars, is_pure, walk
from polyc.poly import sets
from polyc.poly.analysis.dependences import (
    Conditions,
    Dependence,
    access_groups,
    among,
    between,
    is_negative,
    is_positive,
    is_zero,
    may_depend,
    partners,
    same_cell,
    same_iteration,
)
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.tree import Leaf, Nest, Tree

#: Vector loops are checked for the widest registers of any target, so that a schedule is legal on all of them or none.
WIDEST_VECTOR_BYTES = 64


@dataclass(frozen=True)
class Violation:
    """`pairs` of a dependence would run in the wrong order, or with `concurrent` at the same time.

    `depth` is that of the loop at fault, or None if it is the order of the two statements.
    """

    dependence: Dependence
    pairs: isl.Set
    depth: int | None
    concurrent: bool = False


def violations(scop: Scop, tree: Tree, changed: Collection[str] | None = None) -> Iterator[Violation]:
    """What is wrong with an order. `changed` lists the statements in which it differs from a legal one."""
    moved = [leaf for leaf in tree.leaves if changed is None or leaf.statement in changed]
    seen: set[str] = set()
    others = partners(scop, [leaf.statement for leaf in tree.leaves])
    for leaf in moved:
        statement = scop.statements[leaf.statement]
        for other in map(tree.leaf, others[leaf.statement]):
            partner = scop.statements[other.statement]
            if other.statement in seen or not (may_depend(statement, partner) or may_depend(partner, statement)):
                continue
            if scop.folds or not _as_in_source(tree, leaf, statement, other, partner):
                yield from _pair_violations(scop, tree, leaf, other)
                if other is not leaf:
                    yield from _pair_violations(scop, tree, other, leaf)
        seen.add(leaf.statement)
    for nest in tree.marked:
        if (nest.loop.parallel or nest.loop.vector) and not seen.isdisjoint(nest.statements):
            yield from _exposed_reductions(scop, nest)


def carried_by(scop: Scop, nest: Nest) -> Iterator[tuple[Dependence, isl.Set]]:
    """The dependences between different iterations of one run of a loop."""
    leaves = {leaf.statement: leaf for leaf in nest.leaves}
    for dependence in among(scop, leaves):
        source, sink = leaves[dependence.source.name], leaves[dependence.sink.name]
        together = dependence.together(source, sink, nest.depth)
        gap = dependence.distance(source.levels[nest.depth].value, sink.levels[nest.depth].value)
        pairs = _apart(dependence, together, gap)
        if pairs is not None:
            yield dependence, pairs


def carried_reductions(scop: Scop, nest: Nest) -> dict[Buffer, str]:
    """The arrays that different iterations accumulate into, each with one of the operations that do so."""
    return dict(_carried_sums(scop, nest))


def scattered_sums(scop: Scop, nest: Nest) -> set[Buffer]:
    """The arrays that a loop sums into, at elements that data choose."""
    accesses = (access for name in nest.statements for access in scop.statements[name].accesses)
    chosen = {access.buffer for access in accesses if access.writes and not all(map(is_pure, access.indices))}
    return chosen and chosen.intersection(carried_reductions(scop, nest))


def shared_sums(scop: Scop, nest: Nest) -> list[tuple[Buffer, str]]:
    """Every array and operation that a loop, with those collapsed into it, accumulates across its iterations."""
    sums = _carried_sums(scop, nest)
    if nest.loop.collapsed and isinstance(inner := nest.children[0], Nest):
        sums += shared_sums(scop, inner)
    return list(dict.fromkeys(sums))


def pinning_loop(scop: Scop, tree: Tree, leaf: Leaf) -> Nest | None:
    """A loop around an opaque statement under which the loops inside that must stay as they are written.

    A loop in lock step runs several instances as one, store by store. And where threads sum into an array that is also
    used in other ways, they go by the marks on the stores to tell the uses apart. A child's plan would keep neither.
    """
    written = scop.statements[leaf.statement].written
    for depth, level in enumerate(leaf.levels):
        if level.loop.lock_step:
            return tree.nest(leaf.statement, depth)
        if level.loop.parallel:
            nest = tree.nest(leaf.statement, depth)
            accesses = [access for name in nest.statements for access in scop.statements[name].accesses]
            for buffer, operation in shared_sums(scop, nest):
                if buffer.name in written and any(a.buffer == buffer and a.reduction != operation for a in accesses):
                    return nest
    return None


def _carried_sums(scop: Scop, nest: Nest) -> list[tuple[Buffer, str]]:
    if not any(access.reduction for name in nest.statements for access in scop.statements[name].accesses):
        return []
    carried = (dependence.first[0] for dependence, _ in carried_by(scop, nest) if dependence.reduction)
    return [(access.buffer, access.reduction) for access in carried if access.reduction]


def lanes_of(scop: Scop, tree: Tree, nest: Nest, machine: Machine) -> int:
    """As many as the data allow, unless that is more than were checked and a dependence is too short for them."""
    if not nest.loop.vector:
        return 1
    key = "lanes", scop, tree, nest, machine.vector_bits  # each statement of a long body asks
    if key not in scop.memo:
        scop.memo[key] = _safe_lanes(scop, tree, nest, machine)
    return scop.memo[key]


def _safe_lanes(scop: Scop, tree: Tree, nest: Nest, machine: Machine) -> int:
    inside = [scop.statements[name] for name in nest.statements]
    lanes, checked = machine.lanes(element_bytes(inside)), _checked_lanes(inside)
    if lanes <= checked:
        return lanes
    leaves = {leaf.statement: leaf for leaf in nest.leaves}
    ordered = (each for each in among(scop, leaves) if not each.reduction)
    found = (_violation(scop, tree, each, leaves[each.source.name], leaves[each.sink.name], lanes) for each in ordered)
    return checked if any(found) else lanes


def _checked_lanes(statements: Collection[Statement]) -> int:
    """Those of the widest registers, for the widest of all values: also of uniform ones, which all lanes share."""
    return WIDEST_VECTOR_BYTES // max(_element_bytes(statement, with_uniform=True) for statement in statements)


def element_bytes(statements: Collection[Statement]) -> int:
    """The size that sets the lanes of a vector loop: the widest of the data, leaving subscripts aside."""
    return max(_element_bytes(statement, with_uniform=False) for statement in statements)


def _is_narrowed_once_a_row(expr: Expr, statement: Statement) -> bool:
    """Is it like `float32(total[i])` in a loop over j? The wide value then never fills a vector."""
    if not isinstance(expr, Op) or expr.name != "cast" or expr.args[0].dtype is not DType.FLOAT64:
        return False
    return len(statement.iterators) > 1 and expr.dtype.is_float and statement.iterators[-1] not in free_vars(expr)


def _element_bytes(statement: Statement, with_uniform: bool) -> int:
    key = ("element bytes", with_uniform)
    if key not in statement.memo:
        stores = [node for node in walk(statement.body) if isinstance(node, Store)]
        tests = [None if with_uniform else flag_test(store) for store in stores]
        sizes = {1 if test else store.buffer.dtype.size for test, store in zip(tests, stores)}
        pending, seen = [test or store.value for test, store in zip(tests, stores)], set()
        while pending:
            expr = pending.pop()
            if isinstance(expr, Load) or expr.dtype.is_float:
                sizes.add(expr.dtype.size)
            if isinstance(expr, Load) or id(expr) in seen:
                continue
            seen.add(id(expr))
            if with_uniform or not (statement.is_invariant(expr) or _is_narrowed_once_a_row(expr, statement)):
                pending += (child for child in children(expr) if isinstance(child, Expr))
        statement.memo[key] = max(sizes, default=8)
    return statement.memo[key]


def _as_in_source(tree: Tree, a: Leaf, first: Statement, b: Leaf, second: Statement) -> bool:
    """Do the two share just their source loops, unchanged, and stand in their source order? Then no set is needed."""
    depth = a.shared_depth(b)
    if depth != first.source.shared_depth(second.source) or (first.origin == second.origin and a is not b):
        return False
    if (tree.positions[a.statement] < tree.positions[b.statement]) != (first.rank < second.rank):
        return False
    return all(
        level.value == original.value and not level.loop.parallel and not level.loop.lock_step
        for leaf, statement in ((a, first), (b, second))
        for level, original in zip(leaf.levels[:depth], statement.source.levels)
    )


def _pair_violations(scop: Scop, tree: Tree, source: Leaf, sink: Leaf) -> Iterator[Violation]:
    for dependence in between(scop, scop.statements[source.statement], scop.statements[sink.statement]):
        violation = None if dependence.reduction else _violation(scop, tree, dependence, source, sink)
        if violation:
            yield violation


def _violation(
    scop: Scop, tree: Tree, dependence: Dependence, source: Leaf, sink: Leaf, least_lanes: int = 1
) -> Violation | None:
    """Go inwards, keeping the pairs that no loop has yet put in order.

    A loop in lock step orders only the pairs that lie a whole block apart; the others are left to what is inside it.
    """
    open_pairs: Conditions = ()
    blocks: list[tuple[int, Expr, bool]] = []
    threaded = False
    # A copy of an array writes back every element that it may have changed, and so those of other threads.
    is_denied = dependence.is_denied and not any(level.loop.packings for level in (*source.levels, *sink.levels))
    for depth in range(source.shared_depth(sink)):
        loop = source.levels[depth].loop
        gap = dependence.distance(source.levels[depth].value, sink.levels[depth].value)
        threaded = loop.parallel or (threaded and source.levels[depth - 1].loop.collapsed)
        if threaded and not is_denied and (pairs := _apart(dependence, open_pairs, gap)) is not None:
            return Violation(dependence, pairs, depth, concurrent=True)
        if (pairs := dependence.where((*open_pairs, is_negative(gap)))) is not None:
            return Violation(dependence, pairs, depth)
        if loop.lock_step and not threaded and dependence.where((*open_pairs, is_positive(gap))) is not None:
            inside = [scop.statements[name] for name in tree.nest(source.statement, depth).statements]
            lanes = max(_checked_lanes(inside), least_lanes) if loop.vector else 1
            open_pairs += (build.lt(gap, lanes * loop.unroll),)
            blocks.append((depth, gap, loop.vector))
        else:
            open_pairs += (is_zero(gap),)
        if dependence.where(open_pairs) is None:
            return None
    is_reversed = tree.positions[source.statement] > tree.positions[sink.statement]
    if is_reversed and (pairs := dependence.where(open_pairs)) is not None:
        return Violation(dependence, pairs, None)
    if scop.folds and source is sink:
        # Cells of a ring can meet within one instance of an opaque statement, whose inner order is unknown.
        if (pairs := dependence.where(dependence.together(source, sink, len(source.levels)))) is not None:
            return Violation(dependence, pairs, None)
    if source is not sink:
        return None
    for depth, gap, vector in blocks:
        # Copies of one store keep their order, and its lanes all load before they store.
        if dependence.source.is_opaque or (vector and dependence.kind != "anti"):
            if (pairs := dependence.where((*open_pairs, is_positive(gap)))) is not None:
                return Violation(dependence, pairs, depth, concurrent=True)
    return None


def _apart(dependence: Dependence, conditions: Conditions, gap: Expr) -> isl.Set | None:
    forwards = dependence.where((*conditions, is_positive(gap)))
    return forwards if forwards is not None else dependence.where((*conditions, is_negative(gap)))


def _exposed_reductions(scop: Scop, nest: Nest) -> Iterator[Violation]:
    """Threads and lanes keep partial results of their own, so nothing else in the loop may touch what they add to."""
    for buffer, operation in shared_sums(scop, nest):
        for leaf in nest.leaves:
            statement = scop.statements[leaf.statement]
            sums = access_groups(statement).get((buffer.name, True, operation))
            if not sums:
                continue
            for other in nest.leaves:
                partner = scop.statements[other.statement]
                rest = tuple(a for a in partner.accesses if a.buffer == buffer and a.reduction != operation)
                if rest:
                    together = sets.where(*same_iteration(leaf, other, partner, nest.depth))
                    pairs = same_cell(statement, sums, partner, rest) & together & scop.context
                    if not pairs.is_empty():
                        dependence = Dependence("flow", statement, partner, pairs, sums, rest)
                        yield Violation(dependence, pairs, nest.depth, concurrent=True)
