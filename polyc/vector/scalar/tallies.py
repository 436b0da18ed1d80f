"""If-conversion of scalar code that classifies data and counts the classes. Such a branch is often mispredicted.

    if x[i] > 0:                   chosen = x[i] > 0
        side[i] = 0; left += 1     side[i] = where(chosen, 0, 1)
    else:                     =>   left += where(chosen, 1, 0)
        side[i] = 1; right += 1    right += where(chosen, 0, 1)

The arms read only their own counters, so the order of their stores is free, and they add one cycle to a recurrence.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from polyc.ir import Allocate, Body, Buffer, Const, Expr, For, If, Let, Load, Op, Stmt, Store, Var, build
from polyc.ir.traversal import is_pure, map_body, map_children
from polyc.vector.analysis.effects import element
from polyc.vector.emitter import Emitter

_MOST_STORES = 4


def convert_tallies(out: Emitter, body: Body) -> Body:
    def visit(private: frozenset[Buffer], node: Any) -> Any:
        """No other thread sees the `private` scalars, so adding 0 to one is harmless."""
        if not isinstance(node, Stmt) or not (hasattr(node, "body") or isinstance(node, If)):
            return node
        if isinstance(node, If) and (converted := _converted(out, node, private)):
            return converted
        if isinstance(node, For) and node.parallel:
            private = frozenset()
        elif isinstance(node, Allocate) and not node.buffer.shape:
            private |= {node.buffer}
        return map_children(node, partial(visit, private))

    return map_body(body, partial(visit, frozenset()))


def _converted(out: Emitter, branch: If, private: frozenset[Buffer]) -> Stmt | None:
    then, otherwise = _stores(branch.then, private), _stores(branch.otherwise, private)
    elements = [[target for target in arm if target.indices] for arm in (then, otherwise)]
    if is_pure(branch.condition) or not elements[0] or elements[0] != elements[1]:
        return None
    chosen, stores = Var(out.name("chosen"), branch.condition.dtype), []
    for target, store in (then | otherwise).items():
        if target.indices:
            value = build.where(chosen, then[target].value, otherwise[target].value)
        else:
            steps = (_step(arm.get(target)) for arm in (then, otherwise))
            value = target + build.where(chosen, *(build.const(0, target.dtype) if x is None else x for x in steps))
        stores.append(replace(store, value=value))
    return Let(chosen, branch.condition, tuple(stores), branch.location)


def _stores(arm: Body, private: frozenset[Buffer]) -> dict[Load, Store]:
    """By target, if each has its own, and sets an element to a plain value or steps a counter. Otherwise none."""

    def is_simple(store: Store) -> bool:
        if store.indices:
            return isinstance(store.value, Const | Var) and all(map(is_pure, store.indices))
        return store.buffer in private and store.buffer.dtype.is_integer and _step(store) is not None

    found = {element(x): x for x in arm if isinstance(x, Store) and x.buffer.lanes == 1 and is_simple(x)}
    return found if len(found) == len(arm) <= _MOST_STORES else {}


def _step(store: Store | None) -> Expr | None:
    match store:
        case Store(value=Op("add", (counter, Const() as step))) if counter == element(store):
            return step
    return None
