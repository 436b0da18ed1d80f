"""Comprehensions, and `sum`, `any`, `all`, `min`, `max`, `next` and `math.prod` of one, as functions with loops."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from polyc.frontend.python.source.syntax import Definition
from polyc.ir.traversal import fresh_name

_EXTREME = """
def extreme({combine}):
    {seen} = False
    for {each} in ():
        {total} = {combine}({total}, ITEM) if {seen} else ITEM
        {seen} = True
    if not {seen}:
        raise ValueError("there are no items to compare")
    return {total}
"""
_FOLD = """
def fold({{combine}}, {{total}}={start}):
    for {{each}} in ():
        {{total}} = {{total}} {operator} ITEM
    return {{total}}
"""
_SEARCH = """
def search({{combine}}):
    for {{each}} in ():
        if {negation} ITEM:
            return {found}
    return not {found}
"""
_FIRST = """
def first({combine}, *{total}):
    for {each} in ():
        return ITEM
    if not {total}:
        raise StopIteration
    return {total}[0]
"""
TEMPLATES: dict[Callable[..., Any], str] = {
    sum: _FOLD.format(start=0, operator="+"),
    math.prod: _FOLD.format(start=1, operator="*"),
    any: _SEARCH.format(negation="", found=True),
    all: _SEARCH.format(negation="not", found=False),
    min: _EXTREME,
    max: _EXTREME,
    next: _FIRST,
}

_FILLS = {
    ast.SetComp: "{total}.add(ITEM)",
    ast.DictComp: "{total}.update((ITEM,))",
    ast.ListComp: "{total}.append(ITEM)",
    ast.GeneratorExp: "{total}.append(ITEM)",
}
_COMPREHENSION = """
def comprehension({{total}}):
    for {{each}} in ():
        {fill}
    return {{total}}
"""

#: The variable that holds an argument which is not itself a comprehension.
ITEMS = "items"


@lru_cache(maxsize=256)
def loop_form(function: Callable[..., Any], argument: ast.expr) -> Definition:
    """The function takes the builtin itself, and then the builtin's other arguments."""
    if isinstance(argument, ast.GeneratorExp | ast.ListComp):
        element, clauses = argument.elt, argument.generators
    else:
        element = ast.Name("item", ast.Load())
        clauses = [ast.comprehension(ast.Name("item", ast.Store()), ast.Name(ITEMS, ast.Load()), [], 0)]
    return _filled(TEMPLATES[function], element, clauses, argument)


@lru_cache(maxsize=256)
def comprehension_form(node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp) -> Definition:
    """The function takes an empty container, and returns it filled."""
    element = ast.Tuple([node.key, node.value], ast.Load()) if isinstance(node, ast.DictComp) else node.elt
    return _filled(_COMPREHENSION.format(fill=_FILLS[type(node)]), element, node.generators, node)


def _filled(template: str, element: ast.expr, clauses: list[ast.comprehension], argument: ast.expr) -> Definition:
    taken = {node.id for node in ast.walk(argument) if isinstance(node, ast.Name)}
    names = {stem: fresh_name(stem, taken) for stem in ("combine", "total", "seen", "each")}
    (node,) = ast.parse(template.format(**names)).body
    assert isinstance(node, ast.FunctionDef)
    for part in ast.walk(node):
        ast.copy_location(part, argument)
    position, loop = next((n, part) for n, part in enumerate(node.body) if isinstance(part, ast.For))
    body: list[ast.stmt] = [_Filling(element).visit(statement) for statement in loop.body]
    node.body[position] = _loops(clauses, body, argument)
    return Definition(ast.fix_missing_locations(node))


@lru_cache(maxsize=256)
def generator_form(expression: ast.GeneratorExp) -> Definition:
    """A generator function of no arguments."""
    node: Any = ast.parse("def generator(): yield").body[0]
    for part in ast.walk(node):
        ast.copy_location(part, expression)
    node.body[0].value.value = expression.elt
    node.body = [_loops(expression.generators, node.body, expression)]
    return Definition(node)


def _loops(clauses: Sequence[ast.comprehension], body: list[ast.stmt], place: ast.expr) -> ast.stmt:
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            body = [ast.copy_location(ast.If(test, body, []), place)]
        body = [ast.copy_location(ast.For(clause.target, clause.iter, body, [], None), place)]
    return body[0]


class _Filling(ast.NodeTransformer):
    def __init__(self, element: ast.expr) -> None:
        self._element = element

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._element if node.id == "ITEM" else node
