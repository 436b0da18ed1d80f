"""If-conversion: branches on data become expressions, which the model sees into and vectors can run.

For example:

    for i in range(n):    ->   for i in range(n):
        if x[i] > 0:               y[i] = x[i] if x[i] > 0 else 0
            y[i] = x[i]
        else:
            y[i] = 0
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache

import islpy as isl

from polyc.ir import BOOL, Allocate, Body, Buffer, Const, Expr, Guard, If, Load, Op, Select, Stmt, Store, Var, build
from polyc.ir.analysis.costs import slots
from polyc.ir.node import Node
from polyc.ir.traversal import buffers_read, buffers_written, conjuncts, find, is_pure, map_children, substitute, walk
from polyc.poly import sets
from polyc.poly.model.scop import is_private_axis


def as_one_store(statement: Stmt) -> Stmt:
    """`x = a if c else b` for an if that sets x either way; `x = min(x, e)` for `if e < x: x = e`; else unchanged."""
    if not isinstance(statement, If) or (then := _only_store(statement.then)) is None:
        return statement
    if not statement.otherwise:
        value = _running_extreme(statement.condition, Load(then.buffer, then.indices), then.value)
    elif (other := _only_store(statement.otherwise)) and (other.buffer, other.indices) == (then.buffer, then.indices):
        value = build.select(statement.condition, then.value, other.value)
    else:
        value = None
    return statement if value is None else Store(then.buffer, then.indices, value, statement.location)


def with_scalars_inlined(body: Body) -> Body:
    """`x = a[i, k]` at the start of the scope of x, put in place of x."""
    return tuple(part for statement in body for part in _inlined(statement))


def _inlined(statement: Stmt) -> Body:
    match statement:
        case Allocate(buffer=scalar, body=(Store(indices=()) as first, *rest)) if first.buffer == scalar:
            written = buffers_written(tuple(rest))
            is_fixed = written.isdisjoint({scalar, *buffers_read(first.value)}) and not any(b.overlap for b in written)
            if is_fixed and not find(first, Guard):
                return with_scalars_inlined(substitute(tuple(rest), {Load(scalar): first.value}))
    return (statement,)


def _only_store(arm: Body) -> Store | None:
    store = as_one_store(arm[0]) if len(arm) == 1 else None
    return store if isinstance(store, Store) and all(map(is_pure, store.indices)) else None


def _running_extreme(condition: Expr, running: Load, value: Expr) -> Expr | None:
    """Among floats the test must be strict, because equal zeros may differ in sign."""
    is_float = running.dtype.is_float
    if not isinstance(condition, Op) or condition.name not in (("lt",) if is_float else ("lt", "le")):
        return None
    extreme = {(value, running): "min", (running, value): "max"}.get((condition.args[0], condition.args[1]))
    if extreme is None:
        return None
    name = f"keep_{extreme}" if is_float else {"min": "and", "max": "or"}[extreme] if running.dtype is BOOL else extreme
    return build.op(name, running, value)


def speculated(
    store: Store, readable: Collection[Buffer], known: Callable[[], isl.Set], existing: Collection[Load] = ()
) -> Store:
    """Evaluate both arms of each choice on data, where that is cheap and stays inside the `readable` arrays.

    Their loads then need no masks, and can be kept in registers or transposed like any others. The `existing`
    elements may be read too.
    """

    def is_scalar(load: Load) -> bool:
        return bool(load.indices) and all(map(is_private_axis, load.buffer.shape))

    def is_harmless(node: Node) -> bool:
        if not isinstance(node, Load):
            return not isinstance(node, Guard | Select) and not (isinstance(node, Op) and slots(node.name) > 1)
        if is_scalar(node):
            return node.buffer != store.buffer
        if node in existing:
            return True
        if node.buffer not in readable or not all(map(is_pure, node.indices)):
            return False
        limits = (
            build.le(0, index) & build.lt(index, extent) for index, extent in zip(node.indices, node.buffer.shape)
        )
        inside = sets.to_set(build.all_of(limits))
        return inside is not None and known().is_subset(inside)

    @cache
    def eagerly(expr: Expr) -> Expr:
        """Subscripts stay as they are, so that a load still matches the store of the same element."""
        expr = expr if isinstance(expr, Load) else map_children(expr, eagerly)
        if isinstance(expr, Select) and not is_pure(expr.condition):
            arms = expr.then, expr.otherwise
            has_only_scalars = set(map(is_scalar, find(arms, Load))) == {True}  # they need no mask
            if not has_only_scalars and all(map(is_harmless, walk(arms))):
                return build.where(expr.condition, expr.then, expr.otherwise)
        return expr

    has_choices = any(isinstance(node, Select) for node in walk(store.value))
    return replace(store, value=eagerly(store.value)) if has_choices else store


def speculated_in_interior(store: Store, counters: Sequence[Var], conditions: Sequence[Expr], known: isl.Set) -> Store:
    """Where arrays have no known ends, as in C: an element exists if another instance of the statement stores it.

    for i in range(1, n):                 ->   for i in range(1, n):
        x[i] = x[i - 1] if c[i] else 0             x[i] = where(c[i], x[i - 1], 0) if i >= 2 else (as before)
    """
    if not find(store.value, Select) or not all(index in counters for index in store.indices):
        return store
    moves = {
        load: dict(zip(store.indices, load.indices))
        for load in find(store.value, Load)
        if load.buffer == store.buffer and all(isinstance(a - b, Const) for a, b in zip(load.indices, store.indices))
    }
    if len(set(store.indices)) < len(store.indices) or not moves:
        return store
    domain = sets.where(*conditions) & known
    eager = speculated(store, (), lambda: domain, moves).value
    interior = sets.where(*(substitute(condition, move) for move in moves.values() for condition in conditions))
    if eager == store.value or interior.is_disjoint(domain):
        return store
    for test in conjuncts(sets.to_condition(interior.gist(domain).coalesce())):
        eager = build.select(test, eager, store.value)
    return replace(store, value=eager)
