"""Finding the syntax tree of a function, and making sure that it is the code that Python would run."""

from __future__ import annotations
import __future__

import ast
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from polyc.errors import UnsupportedError
from polyc.source import Location

FunctionNode = ast.FunctionDef | ast.Lambda

_FUTURE_FLAGS = __future__.annotations.compiler_flag


def read_function(function: FunctionType) -> tuple[FunctionNode, tuple[str, ...]]:
    """The function's definition, and the lines of its file, notebook cell or doctest."""
    code, had_text = function.__code__, False
    for text in _texts(function):
        had_text = had_text or bool(text)
        node = _definition(text, code) if text else None
        if node is not None:
            return node, tuple(text.split("\n"))
    location = Location(code.co_filename, code.co_firstlineno)
    if had_text and not code.co_filename.startswith("<string"):
        cause = f"the source of {code.co_name} has changed since it was loaded; reload its module"
    else:
        cause = f"the source of {code.co_name} cannot be found; define it in a file or in a notebook cell"
    raise UnsupportedError(cause, location)


def _texts(function: FunctionType) -> Iterator[str]:
    file = function.__code__.co_filename
    yield "".join(linecache.getlines(file, function.__globals__))
    linecache.checkcache(file)
    yield "".join(linecache.getlines(file, function.__globals__))
    if file == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]


@lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


@lru_cache(maxsize=64)
def _compiled(text: str, statement: ast.stmt | None, flags: int) -> list[CodeType]:
    """Every code object in one statement of the text, or in all of it."""
    module = ast.Module([statement], []) if statement else _parsed(text)
    assert module is not None
    try:
        with warnings.catch_warnings(action="ignore"):
            codes = [compile(module, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    except (SyntaxError, RecursionError):
        return []
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return codes


def _definition(text: str, code: CodeType) -> FunctionNode | None:
    module, line = _parsed(text), code.co_firstlineno
    for statement in module.body if module else ():
        if _first_line(statement) <= line <= (statement.end_lineno or line):
            nodes = [node for node in ast.walk(statement) if isinstance(node, FunctionNode) and _fits(node, code)]
            # A module is compiled whole and a cell by statements, and that changes the instructions for calls.
            codes = (c for unit in (None, statement) for c in _compiled(text, unit, code.co_flags & _FUTURE_FLAGS))
            if nodes and any(other.co_firstlineno == line and _is_same(code, other) for other in codes):
                return nodes[-1]
    return None


def _first_line(node: Any) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _fits(node: FunctionNode, code: CodeType) -> bool:
    """Has it the code's name and place? Lambdas on one line differ by the columns of their instructions."""
    if _first_line(node) != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
        return False
    if isinstance(node, ast.FunctionDef):
        return True
    body = node.body
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    inside = [start <= first and last <= end for first, last in spans]
    return any(inside) and all(
        is_in or last <= start or first < start and last == end for is_in, (first, last) in zip(inside, spans)
    )


def _is_same(code: CodeType, other: CodeType) -> bool:
    if "@pytest_ar" in code.co_names:
        # pytest has rewritten the assertions, so only the names and the numbers can be compared.
        numbers = {constant for constant in other.co_consts if isinstance(constant, int | float | complex)}
        return set(other.co_names) - {"AssertionError"} <= set(code.co_names) and numbers <= set(code.co_consts)
    fields = ("co_name", "co_code", "co_names", "co_varnames", "co_freevars", "co_argcount", "co_kwonlyargcount")
    if any(getattr(code, name) != getattr(other, name) for name in fields):
        return False
    return len(code.co_consts) == len(other.co_consts) and all(
        isinstance(b, CodeType) and _is_same(a, b) if isinstance(a, CodeType) else _is_same_constant(a, b)
        for a, b in zip(code.co_consts, other.co_consts)
    )


def _is_same_constant(first: Any, second: Any) -> bool:
    return first == second if isinstance(first, frozenset) else repr(first) == repr(second)
