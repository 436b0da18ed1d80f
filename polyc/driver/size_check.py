"""Refusing a function that is past the limits of `polyc.limits`."""

from __future__ import annotations

from typing import NamedTuple

from polyc.errors import UnsupportedError
from polyc.ir import Expr, For, Function, Stmt, Store, While
from polyc.ir.node import Node
from polyc.ir.traversal import children
from polyc.limits import MOST_DEPTH, MOST_EXPRESSION_DEPTH, MOST_LOOP_DEPTH, MOST_STATEMENTS
from polyc.source import NOWHERE


class _Extent(NamedTuple):
    depth: int
    loops: int
    statements: int


def check_limits(function: Function) -> None:
    """Raise UnsupportedError if the function is too large. This alone among the passes does not recurse."""
    done: dict[int, _Extent] = {}
    pending: list[tuple[Node, Stmt | Function]] = [(function, function)]
    while pending:
        node, statement = pending[-1]
        inside = list(children(node))
        waiting = [child for child in inside if id(child) not in done]
        if waiting:
            pending += [(child, child if isinstance(child, Stmt) else statement) for child in waiting]
            continue
        pending.pop()
        parts = [done[id(child)] for child in inside]
        extent = done[id(node)] = _Extent(
            1 + max([part.depth for part in parts], default=0),
            isinstance(node, For | While) + max([part.loops for part in parts], default=0),
            isinstance(node, Store) + sum([part.statements for part in parts]),
        )
        if excess := _excess(node, extent):
            location = function.location if statement.location == NOWHERE else statement.location
            raise UnsupportedError(f"{function.name} is too large to compile: it has {excess}", location)


def _excess(node: Node, extent: _Extent) -> str | None:
    if isinstance(node, Expr) and extent.depth > MOST_EXPRESSION_DEPTH:
        return f"an expression more than {MOST_EXPRESSION_DEPTH} operations deep"
    if extent.loops > MOST_LOOP_DEPTH:
        return f"more than {MOST_LOOP_DEPTH} nested loops"
    if extent.statements > MOST_STATEMENTS:
        return f"more than {MOST_STATEMENTS} statements"
    if extent.depth > MOST_DEPTH:
        return f"more than {MOST_DEPTH} nested blocks and local variables"
    return None
