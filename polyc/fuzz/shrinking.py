"""Making a failing case small."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from itertools import islice
from time import monotonic
from typing import Any

from polyc.fuzz.cases import Case


def shrink(case: Case, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    """Take each simplification that keeps the failure, until none does or time is up."""
    deadline, tried = monotonic() + seconds, {case}
    progress = True
    while progress:
        progress = False
        for simplifications in (_fewer_statements, _plainer_options, _smaller_expressions, _smaller_sizes):
            # After a success, go on from the same place: what came before it has just been refused.
            position = 0
            while candidate := next(islice(simplifications(case), position, None), None):
                if monotonic() > deadline:
                    return case
                if candidate not in tried and still_fails(candidate):
                    case, progress = candidate, True
                else:
                    position += 1
                tried.add(candidate)
    return case


def _plainer_options(case: Case) -> Iterator[Case]:
    for name in ("cpu", "vector_bits", "threads", "symbolic", "cramped"):
        (default,) = (field.default for field in fields(Case) if field.name == name)
        if getattr(case, name) != default:
            yield replace(case, **{name: default})  # type: ignore[arg-type]
    if case.steps:
        yield replace(case, steps=case.steps - 1)
    for array in case.arrays:
        plain = replace(array, layout="C", shares=None, shift=0)
        if array != plain:
            yield replace(case, arrays=tuple(plain if other is array else other for other in case.arrays))


def _smaller_sizes(case: Case) -> Iterator[Case]:
    for position, size in enumerate(case.sizes):
        for smaller in sorted({2, size // 2, size * 3 // 4, size - 1} & set(range(1, size))):
            sizes: Any = (*case.sizes[:position], smaller, *case.sizes[position + 1 :])
            yield replace(case, sizes=sizes)


def _fewer_statements(case: Case) -> Iterator[Case]:
    def replacements(node: ast.AST) -> list[Any]:
        match node:
            case ast.If() | ast.For(target=ast.Name(id="t")):
                return [[], node.body]
            case ast.AugAssign(target=ast.Name(id="rounds")):  # it ends a `while`
                return []
        return [[]] if isinstance(node, ast.stmt) else []

    return _rewritten(case, replacements)


def _smaller_expressions(case: Case) -> Iterator[Case]:
    def replacements(node: ast.AST) -> list[Any]:
        match node:
            case ast.BinOp():
                return [operand for operand in (node.left, node.right) if not isinstance(operand, ast.Constant)]
            case ast.IfExp():
                return [node.body, node.orelse]
            case ast.Call(func=ast.Name(id="abs" | "min" | "max") | ast.Attribute(value=ast.Name(id="np"))):
                return [arg for arg in node.args if not isinstance(arg, ast.Constant)]
        return []

    return _rewritten(case, replacements)


def _rewritten(case: Case, replacements: Callable[[ast.AST], list[Any]]) -> Iterator[Case]:
    """The case with one node replaced, outer nodes first, and without the arrays that it then no longer uses."""
    for number, node in enumerate(ast.walk(ast.parse(case.body))):
        for replacement in replacements(node):
            tree = ast.parse(case.body)
            body = ast.unparse(_Replacer(next(islice(ast.walk(tree), number, None)), replacement).visit(tree))
            try:
                ast.parse(body)
            except SyntaxError:  # a block has lost its only statement
                continue
            used = {array.name for array in case.arrays if re.search(rf"\b{array.name}\b", body)}
            used |= {array.shares for array in case.arrays if array.name in used and array.shares}
            if used:
                yield replace(case, body=body, arrays=tuple(array for array in case.arrays if array.name in used))


class _Replacer(ast.NodeTransformer):
    def __init__(self, old: ast.AST, new: Any) -> None:
        self._old, self._new = old, new

    def visit(self, node: ast.AST) -> Any:
        return self._new if node is self._old else self.generic_visit(node)
