"""What a `pack` copies: the operands of a register tile where it can, and otherwise the array's cells as they are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from polyc.errors import ScheduleError
from polyc.ir import Expr, Guard, Load, Select, Store, Var
from polyc.ir.algebra import linear
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import children, free_vars, substitute, walk
from polyc.poly import sets
from polyc.poly.analysis.dependences import Dependence, runs_before, same_cell, same_iteration
from polyc.poly.analysis.legality import Violation, carried_reductions
from polyc.poly.model.scop import Access, Scop, Statement, label_of
from polyc.poly.tree import Leaf, Nest, Packing, Tree


@dataclass(frozen=True)
class Operand:
    """The largest part of a statement's value that contains a read of the array, and varies with no other loops.

    It is evaluated once, into the copy. So `alpha * A[i, k]` costs the inner loop no more than `A[i, k]`.
    """

    leaf: Leaf
    value: Expr


def operands(scop: Scop, nest: Nest, packing: Packing) -> list[Operand] | None:
    """The operands to copy, or None if the array's cells are to be copied as they are."""
    if any(scop.statements[name].is_check for name in nest.statements):
        return None  # an operand's copy would read ahead of the check; that of the cells keeps within the array
    chosen = list(_chosen_accesses(scop, nest, packing))
    found = []
    for leaf, statement, access in chosen:
        in_lock_step = any(level.loop.lock_step for level in leaf.levels[nest.depth + 1 :])
        if not _is_plain_read(statement, access) or not (in_lock_step or packing.along):
            return None
        if _overwrite(scop, nest, leaf, access):
            return None
        found.append(Operand(leaf, _widest_operand(scop, nest, leaf, access)))
    return list(dict.fromkeys(found))


def packing_violations(scop: Scop, tree: Tree, nest: Nest) -> Iterator[Violation]:
    """Raises ScheduleError where a copy makes no sense, and yields the writes that would make one stale."""
    around = [tree.nest(nest.statements[0], depth) for depth in range(nest.depth + 1)]
    for packing in nest.loop.packings:
        for leaf, statement, access in _chosen_accesses(scop, nest, packing):
            cannot = f"cannot pack {packing.array} at {nest.name}"
            if isinstance(access.buffer, HeapBuffer):
                raise ScheduleError(f"{cannot}: it is on the heap, where its size is not known")
            if access.buffer.overlap:
                raise ScheduleError(f"{cannot}: it may overlap another argument")
            if access.writes and scop.is_contracted(access.buffer):
                raise ScheduleError(f"{cannot}: it is contracted, so the cells that are copied back could meet")
            if packing.along and not _is_plain_read(statement, access):
                raise ScheduleError(f"{cannot} along {packing.along}: {access.location} does not read it plainly")
            if packing.along and (violation := _overwrite(scop, nest, leaf, access)):
                yield violation
            for outer in around:
                written = any(access.memory in scop.statements[name].written for name in outer.statements)
                if written and outer.loop.lock_step:
                    raise ScheduleError(f"{cannot}: it is written while iterations of {outer.name} run in lock step")
                if written and _is_threaded(outer) and access.buffer in carried_reductions(scop, outer):
                    raise ScheduleError(f"{cannot}: the threads of {outer.name} all accumulate into it")


def in_terms_of_loops(code: Any, statement: Statement, leaf: Leaf) -> Any:
    """Part of a statement, with each iterator standing for the value of its loop, so that it shows which loops move it.

    In a loop over i + d inside one over i, `A[i + d]` becomes `A[d]`, which i leaves where it is.
    """
    outer: set[Expr] = set()
    skews = []
    for level in leaf.levels:
        terms = linear(level.value).terms
        own = [var for var in terms if var not in outer]
        if len(own) == 1 and own[0] in statement.iterators and abs(terms[own[0]]) == 1:
            if len(terms) > 1:
                skew = sum(factor * var for var, factor in terms.items() if var in outer)
                skews.append({own[0]: own[0] - terms[own[0]] * skew})
            outer.add(own[0])
    return reduce(substitute, reversed(skews), code)


def _is_threaded(nest: Nest) -> bool:
    return any(level.loop.parallel for level in nest.leaves[0].levels[: nest.depth + 1])


def _chosen_accesses(scop: Scop, nest: Nest, packing: Packing) -> Iterator[tuple[Leaf, Statement, Access]]:
    for leaf in nest.leaves:
        statement = scop.statements[leaf.statement]
        for access in statement.accesses:
            if packing.array not in (access.buffer.name, label_of(access.buffer)):
                continue
            if packing.along is None or _runs_along(statement, leaf, access, packing.along):
                yield leaf, statement, access


def _runs_along(statement: Statement, leaf: Leaf, access: Access, name: str) -> bool:
    depth = leaf.depth_of(name)
    if depth is None or any(
        a.writes and (a.buffer, a.indices) == (access.buffer, access.indices) for a in statement.accesses
    ):
        return False
    value, *indices = in_terms_of_loops((leaf.levels[depth].value, *access.indices), statement, leaf)
    return not set(free_vars(value)).isdisjoint(free_vars(tuple(indices)))


def _is_plain_read(statement: Statement, access: Access) -> bool:
    return isinstance(statement.body, Store) and access.exact and not access.writes


def _overwrite(scop: Scop, nest: Nest, leaf: Leaf, read: Access) -> Violation | None:
    """A write that this read must see, and that comes after the copy is made."""
    reader = scop.statements[leaf.statement]
    for other in nest.leaves:
        writer = scop.statements[other.statement]
        writes = tuple(access for access in writer.accesses if access.writes and access.memory == read.memory)
        if writes:
            together = sets.where(*same_iteration(other, leaf, reader, nest.depth + 1))
            pairs = same_cell(writer, writes, reader, (read,)) & together & runs_before(writer, reader) & scop.context
            if not pairs.is_empty():
                return Violation(Dependence("flow", writer, reader, pairs, writes, (read,)), pairs, nest.depth)
    return None


def _widest_operand(scop: Scop, nest: Nest, leaf: Leaf, access: Access) -> Expr:
    statement = scop.statements[leaf.statement]
    assert isinstance(statement.body, Store)
    load = Load(access.buffer, access.indices)
    fixed = {level.value for level in leaf.levels[: nest.depth + 1] if isinstance(level.value, Var)}
    others = set(statement.iterators) - fixed - set(free_vars(in_terms_of_loops(load, statement, leaf)))
    written = frozenset().union(*(scop.statements[name].written for name in nest.statements))

    def is_movable(expr: Expr) -> bool:
        return others.isdisjoint(free_vars(in_terms_of_loops(expr, statement, leaf))) and not any(
            isinstance(node, Guard)
            or (isinstance(node, Load) and node != load and (node.buffer.name in written or node.buffer.overlap))
            for node in walk(expr)
        )

    expr = statement.body.value
    while expr != load and not is_movable(expr):
        inside = [part for part in children(expr) if isinstance(part, Expr) and any(n == load for n in walk(part))]
        if len(inside) != 1 or isinstance(expr, Load | Select | Guard):
            return load
        expr = inside[0]
    return expr
