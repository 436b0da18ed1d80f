"""A jump that leaves no loop becomes a branch, which the model and the vector passes know better.

with block("next"):                     if not x[i] < 0:
    if x[i] < 0: leave("next")     ->       y[i] = x[i]
    y[i] = x[i]
"""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import Any

from polyc.ir import Allocate, Block, Body, Exit, If, Let, Stmt, Store
from polyc.ir.traversal import map_body, map_children, names
from polyc.poly.model.control import statements_in

#: Paths that meet again in the middle of a branch each get a copy of what follows. The code may grow this many times.
_MOST_GROWTH = 2


class _Unstructured(Exception):
    """The jump leaves a loop or a block, or what follows it cannot move into a scope."""


def with_branches_for_jumps(body: Body) -> Body:
    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or isinstance(node, Store):
            return node
        node = map_children(node, visit)
        return _structured(node) if isinstance(node, Block) and _leaves(node, node.label) else node

    return map_body(body, visit)


def _structured(block: Block) -> Body:
    try:
        body = _followed(block.body, (), block.label)
    except _Unstructured:
        return (block,)
    before = list(statements_in(block))
    most = _MOST_GROWTH * len(before)
    after = list(islice(statements_in(replace(block, body=body)), most))
    copies_scope = _scopes(after) > _scopes(before)
    return (block,) if len(after) == most or copies_scope else body


def _scopes(statements: list[Stmt]) -> int:
    return sum(hasattr(statement, "body") for statement in statements)


def _leaves(statement: Stmt, label: str) -> bool:
    return any(isinstance(inner, Exit) and inner.label == label for inner in statements_in(statement))


def _followed(body: Body, rest: Body, label: str) -> Body:
    """The body, with `rest` at the end of each path that does not jump."""
    for statement in reversed(body):
        if isinstance(statement, Exit):
            rest = () if statement.label == label else (statement,)
        elif not _leaves(statement, label):
            rest = (statement, *rest)
        elif isinstance(statement, If):
            rest = _branch(statement, *(_followed(arm, rest, label) for arm in (statement.then, statement.otherwise)))
        elif isinstance(statement, Let | Allocate):
            name = (statement.var if isinstance(statement, Let) else statement.buffer).name
            if any(name in names(later) for later in rest):
                raise _Unstructured
            rest = (replace(statement, body=_followed(statement.body, rest, label)),)
        else:
            raise _Unstructured
    return rest


def _branch(branch: If, then: Body, otherwise: Body) -> Body:
    """What both arms end with comes after them."""
    shared: Body = ()
    while then and otherwise and then[-1] is otherwise[-1]:
        then, otherwise, shared = then[:-1], otherwise[:-1], (then[-1], *shared)
    if otherwise and not then:
        return (If(~branch.condition, otherwise, (), branch.location), *shared)
    return (replace(branch, then=then, otherwise=otherwise), *shared)
