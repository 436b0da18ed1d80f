"""How close to Python's a case's results must be. It is read off the source, without asking polyc."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from polyc.fuzz.cases import LOOP_KINDS, Case

_TOLERANCE = {"float32": 2e-4, "float64": 1e-10}
_SUMS_AND_MATH_FUNCTIONS = re.compile(r"@|\.(sum|mean|tanh|exp|log)\(")
_ARRAY_REDUCTIONS = re.compile(r"@|axis=")


def tolerance(case: Case) -> float:
    """Zero asks for the same bits."""
    floats = [_TOLERANCE[array.dtype] for array in case.arrays if array.dtype in _TOLERANCE]
    is_loops = case.kind in LOOP_KINDS and not _ARRAY_REDUCTIONS.search(case.body)
    if not floats or (case.strict and is_loops):
        return 0
    if case.fastmath or _SUMS_AND_MATH_FUNCTIONS.search(case.body):
        return max(floats)
    return max(floats) if not case.strict and any(_sums(ast.parse(case.body), ())) else 0


def has_signed_zeros(case: Case) -> bool:
    """The least or the greatest of many zeros may be any of them."""
    return not tolerance(case) and not re.search(r"\.(min|max)\(|= (min|max)\(|if .* [<>]=? (A|best).*:", case.body)


def _sums(node: ast.AST, counters: tuple[str, ...]) -> Iterator[ast.AST]:
    """The statements that may add to one element in several iterations."""
    match node:
        case ast.For(target=ast.Name(id=counter)):
            counters += (counter,)
        case ast.AugAssign(op=ast.Add() | ast.Sub(), target=target) if _repeats(target, counters):
            yield node
        case ast.Assign(targets=[target]) if _repeats(target, counters):
            if _array(target) in map(_array, _terms(node.value)):
                yield node
    for child in ast.iter_child_nodes(node):
        yield from _sums(child, counters)


def _repeats(target: ast.expr, counters: tuple[str, ...]) -> bool:
    """It does not if each counter is a subscript, give or take a constant."""
    return not all(re.search(rf"(\[|, ){counter}( [+-] \d)?[],]", _outer_text(target)) for counter in counters)


def _outer_text(target: ast.expr) -> str:
    """Without the subscripts inside its subscripts."""
    name, bracket, rest = ast.unparse(target).partition("[")
    return name + bracket + re.sub(r"\[[^][]*]", "", rest)


def _terms(value: ast.expr) -> Iterator[ast.expr]:
    match value:
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            yield from (*_terms(value.left), *_terms(value.right))
        case ast.IfExp():
            yield from (*_terms(value.body), *_terms(value.orelse))
        case _:
            yield value


def _array(value: ast.expr) -> str | None:
    while isinstance(value, ast.Subscript):
        value = value.value
    return value.id if isinstance(value, ast.Name) else None
