"""A scalar that is set and used under a condition becomes local to it, so that each iteration has its own.

t: float                             for i in range(n):
for i in range(n):                       if x[i] > 0:
    if x[i] > 0:                ->           t: float
        t = x[i] * 2                         t = x[i] * 2
        y[i] = t * t                         y[i] = t * t

The model does this for other scalars, but cannot see that a store under a condition on data covers a load.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from polyc.ir import Allocate, Body, Buffer, For, If, Let, Stmt, Store
from polyc.ir.traversal import buffers_read, is_pure, map_body, map_children, names, substitute


def with_narrow_scopes(body: Body, name: Callable[[str], str]) -> Body:
    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or isinstance(node, Store):
            return node
        node = map_children(node, visit)
        if not isinstance(node, Allocate) or node.buffer.shape:
            return node
        inner = map_body(node.body, lambda statement: _localized(statement, node.buffer, name, in_loop=False))
        if inner is node.body or node.buffer in buffers_read(inner):
            return node
        return replace(node, body=inner) if any(node.buffer.name in names(each) for each in inner) else inner

    return map_body(body, visit)


def _localized(node: Any, scalar: Buffer, name: Callable[[str], str], in_loop: bool) -> Any:
    """Give its own copy to each outermost branch on data, inside a loop, that needs no value from before it."""
    if not isinstance(node, Stmt) or isinstance(node, Store) or scalar.name not in names(node):
        return node
    if in_loop and isinstance(node, If) and not is_pure(node.condition) and _first_use((node,), scalar) != "read":

        def own(arm: Body) -> Body:
            if scalar not in buffers_read(arm):
                return arm
            copy = replace(scalar, name=name(scalar.name))
            return (Allocate(copy, substitute(arm, {scalar: copy}), node.location),)

        return (
            replace(node, then=own(node.then), otherwise=own(node.otherwise)) if scalar in buffers_read(node) else node
        )
    return map_children(node, lambda child: _localized(child, scalar, name, in_loop or isinstance(node, For)))


def _first_use(body: Body, scalar: Buffer) -> str | None:
    """Whether the old value may be "read", or is sure to be "overwritten" before that."""
    for statement in body:
        match statement:
            case If() if scalar not in buffers_read(statement.condition):
                uses = {_first_use(arm, scalar) for arm in (statement.then, statement.otherwise)}
                use = "read" if "read" in uses else "overwritten" if uses == {"overwritten"} else None
            case Allocate() | Let() if scalar not in buffers_read(replace(statement, body=())):
                use = _first_use(statement.body, scalar)
            case _ if scalar in buffers_read(statement):
                use = "read"
            case _:
                use = "overwritten" if isinstance(statement, Store) and statement.buffer == scalar else None
        if use:
            return use
    return None
