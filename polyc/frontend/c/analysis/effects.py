"""What a piece of syntax may change, found before it is translated."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pycparser import c_ast

from polyc.frontend.c.analysis.library import builtin
from polyc.frontend.c.syntax.datatypes import Pointer, Record
from polyc.frontend.c.syntax.parsing import walk
from polyc.frontend.c.syntax.scopes import Declaration, Scope
from polyc.frontend.c.syntax.unit import Definition, Unit

#: What each increment operator adds.
INCREMENTS = {"++": 1, "p++": 1, "--": -1, "p--": -1}


def callee(unit: Unit, call: Any) -> Definition | None:
    """The function of this file that a call names. A library function keeps its meaning, whatever its header holds."""
    definition = unit.functions.get(call.name.name) if isinstance(call.name, c_ast.ID) else None
    if definition and builtin(definition.name) and unit.tokens.in_system_header(definition.span.start):
        return None
    return definition


def target_of(node: Any) -> Any:
    """What an assignment or an increment changes, and None for any other node."""
    if isinstance(node, c_ast.Assignment):
        return node.lvalue
    return node.expr if isinstance(node, c_ast.UnaryOp) and node.op in INCREMENTS else None


def assignments(unit: Unit, scope: Scope, nodes: list[Any]) -> dict[Declaration, list[Any]]:
    """The variables that the nodes may change, callees included, each with the nodes that do it."""
    changes: dict[Declaration, list[Any]] = {}
    for node, is_inside in _reachable(unit, nodes):
        if variable := named(scope if is_inside else unit.scope, target_of(node)):
            changes.setdefault(variable, []).append(node)
    return changes


def has_effects(unit: Unit, node: Any) -> bool:
    """Does evaluating this expression take statements?"""
    for inner, _ in _reachable(unit, [node]):
        definition = callee(unit, inner) if isinstance(inner, c_ast.FuncCall) else None
        if target_of(inner) or (definition and returned_expression(definition) is None):
            return True
    return False


def jumps(body: Any) -> set[type]:
    """Which of `break` and `continue` refer to the loop that has this body."""
    if isinstance(body, c_ast.Break | c_ast.Continue):
        return {type(body)}
    if body is None or isinstance(body, c_ast.For | c_ast.While | c_ast.DoWhile):
        return set()
    inner = {jump for _, child in body.children() for jump in jumps(child)}
    return inner - {c_ast.Break} if isinstance(body, c_ast.Switch) else inner


def named(scope: Scope, node: Any) -> Declaration | None:
    """The variable that an expression such as `n` or `grid->size.x` names."""
    if isinstance(node, c_ast.ID):
        variable = scope.find(node.name)
        return variable if variable and variable.kind in ("automatic", "parameter", "static") else None
    owner = named(scope, node.name) if isinstance(node, c_ast.StructRef) else None
    return member(owner, node.field.name) if owner else None


def member(owner: Declaration, name: str) -> Declaration | None:
    """A member of a structure variable, or of the structure that a variable points to."""
    record, arrow = (owner.type.target, "->") if isinstance(owner.type, Pointer) else (owner.type, ".")
    if not isinstance(record, Record) or name not in record.members():
        return None
    if name not in owner.members:
        stem, spelling = f"{owner.name}_{name}", f"{owner.spelling}{arrow}{name}"
        owner.members[name] = Declaration(stem, record.members()[name], "member", owner.scope, spelling, owner=owner)
    return owner.members[name]


def returned_expression(definition: Definition) -> Any:
    """The function's body as one expression, if it consists of `if` and `return` alone."""
    signature, body = definition.tree

    def result(items: list[Any]) -> Any:
        first, *rest = items or [None]
        if isinstance(first, c_ast.Compound):
            return result([*(first.block_items or ()), *rest])
        if isinstance(first, c_ast.Return) and first.expr is not None:
            return c_ast.Cast(signature.type, first.expr, first.coord)
        if isinstance(first, c_ast.If):
            arms = [result([arm, *rest] if arm else rest) for arm in (first.iftrue, first.iffalse)]
            return c_ast.TernaryOp(first.cond, *arms, first.coord) if all(arms) else None
        return None

    return result([body])


def _reachable(unit: Unit, nodes: list[Any]) -> Iterator[tuple[Any, bool]]:
    """Every node inside these, and then every node of the functions that they call, with whether it was inside."""
    pending, seen = [(node, True) for node in nodes], set()
    while pending:
        tree, is_inside = pending.pop()
        for node in walk(tree):
            yield node, is_inside
            definition = callee(unit, node) if isinstance(node, c_ast.FuncCall) else None
            if definition and definition not in seen:
                seen.add(definition)
                pending.append((definition.tree[1], False))
