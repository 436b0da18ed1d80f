"""The elements of a local array that nothing reads are not computed.

    for i, j: t[i, j] = 0                           for i, j:
              for k: t[i, j] += a[i, k] * b[k, j]       if j == i: t[i, j] = 0
    for i: s += t[i, i]                        ->                  for k: t[i, j] += a[i, k] * b[k, j]
                                                    for i: s += t[i, i]

An element is live if some instance of some statement may read it, other than to update that very element.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import islpy as isl

from polyc.ir import Allocate, Body, Buffer, Expr, For, Guard, If, Let, Load, Select, Stmt, Store, Var, build
from polyc.ir.node import Node
from polyc.ir.traversal import buffers_passed, children, find, free_vars, is_pure, names
from polyc.poly import sets
from polyc.poly.extraction.arrays.contexts import Context, map_bodies, placed
from polyc.poly.model.control import is_affine, statements_in


def without_dead_elements(body: Body, context: Context, is_wanted: Callable[[Buffer], bool]) -> Body:
    """Later arrays come first, since what they no longer read is dead in turn."""
    result: list[Stmt] = []
    for statement in body:
        statement = map_bodies(statement, context, partial(without_dead_elements, is_wanted=is_wanted))
        if isinstance(statement, Allocate) and is_wanted(statement.buffer):
            result += _pruned(statement, context)
        else:
            result.append(statement)
    return tuple(result)


def _pruned(allocation: Allocate, context: Context) -> Body:
    array = allocation.buffer
    element = tuple(Var(f"{array.name}'{axis}") for axis in range(len(array.shape)))
    is_hidden = array.overlap or array in buffers_passed(allocation)
    live = None if is_hidden else _live_elements(allocation, element, context)
    if live is None:
        return (allocation,)

    def restricted(store: Store, where: Context) -> Body:
        if find(store, Guard) or not all(is_affine(index, where.counters) for index in store.indices):
            return (store,)
        needed = sets.project(live & sets.where(*map(build.eq, element, store.indices)), element)
        if where.points.is_subset(needed):
            return (store,)
        if where.points.is_disjoint(needed):
            return ()
        needed = needed.gist(where.points).coalesce()
        condition = sets.to_condition(needed)
        pays = needed.n_basic_set() == 1 and where.is_worth_skipping(~condition)
        return (If(condition, (store,), (), store.location),) if pays else (store,)

    body = _with_stores(allocation.body, array, context, restricted)
    return (replace(allocation, body=body),) if array.name in frozenset().union(*map(names, body)) else body


def _live_elements(allocation: Allocate, element: tuple[Var, ...], context: Context) -> isl.Set | None:
    """In terms of the variables outside the allocation. None if data choose what is read."""
    inner = [node.var for node in statements_in(allocation) if isinstance(node, For | Let)]
    parts = []
    for statement, where in placed(allocation.body, context):
        for load, conditions in _loads(statement, allocation.buffer):
            if not all(is_affine(index, (*context.counters, *inner)) for index in load.indices):
                return None
            if not _only_updates(statement, load):
                points = replace(where, conditions=where.conditions + conditions).points
                parts.append(sets.project(points & sets.where(*map(build.eq, element, load.indices)), inner))
    live = sets.union(parts)
    is_closed = set(inner).isdisjoint(free_vars(tuple(sets.unknowns(live))))
    return live if is_closed else None


def _only_updates(statement: Stmt, load: Load) -> bool:
    """Does the load's value go nowhere but back to its element, and do no harm if it was never set?"""
    if not isinstance(statement, Store) or load != Load(statement.buffer, statement.indices):
        return False
    subscripts = (index for each in find(statement, Load) for index in each.indices)
    return not find(statement, Guard) and all(map(is_pure, subscripts))


def _loads(statement: Stmt, array: Buffer) -> Iterator[tuple[Load, tuple[Expr, ...]]]:
    """The loads of the array in a statement's own expressions, each with the choices that lead to it."""
    pending: list[tuple[Node, tuple[Expr, ...]]] = [(statement, ())]
    seen = set()
    while pending:
        node, conditions = entry = pending.pop()
        if array.name not in names(node) or entry in seen:
            continue
        seen.add(entry)
        if isinstance(node, Load) and node.buffer == array:
            yield node, conditions
        if isinstance(node, Select) and is_pure(node.condition):
            pending += [(node.then, (*conditions, node.condition)), (node.otherwise, (*conditions, ~node.condition))]
        else:
            pending += [(child, conditions) for child in children(node) if not isinstance(child, Stmt)]


def _with_stores(body: Body, array: Buffer, context: Context, change: Callable[[Store, Context], Body]) -> Body:
    """The body with each store to the array changed, and without the loops and branches that this leaves idle."""
    result: list[Stmt] = []
    for statement in body:
        if isinstance(statement, Store) and statement.buffer == array:
            result += change(statement, context)
            continue
        if array.name in names(statement):
            statement = map_bodies(statement, context, lambda inner, where: _with_stores(inner, array, where, change))
            if _is_idle(statement):
                continue
        result.append(statement)
    return tuple(result)


def _is_idle(statement: Stmt) -> bool:
    if isinstance(statement, For):
        return not statement.body and is_pure(statement.start) and is_pure(statement.stop)
    return isinstance(statement, If) and not statement.then + statement.otherwise and is_pure(statement.condition)
