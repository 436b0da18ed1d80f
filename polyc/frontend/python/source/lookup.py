"""Finding the syntax tree of a function, and making sure that it is the code that Python would run."""

from __future__ import annotations
import __future__

import ast
import dis
import inspect
import linecache
import marshal
import struct
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import MAGIC_NUMBER, cache_from_source, decode_source, source_hash
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, TypeGuard
from weakref import WeakKeyDictionary

from polyc.errors import UnsupportedError
from polyc.source import Location

FunctionNode = ast.FunctionDef | ast.Lambda

_FUTURE_FLAGS = __future__.annotations.compiler_flag
_FIELDS = "co_name co_code co_names co_varnames co_freevars co_argcount co_posonlyargcount co_kwonlyargcount".split()
_OPERATORS = frozenset(("BINARY_OP", "COMPARE_OP", "CONTAINS_OP", "IS_OP"))

#: The text that code from another process was compiled from, as that process found.
_vouched: WeakKeyDictionary[CodeType, str] = WeakKeyDictionary()


def read_function(function: FunctionType) -> tuple[FunctionNode, tuple[str, ...]]:
    """The function's definition, and the lines of its file, notebook cell or doctest."""
    code, had_text = function.__code__, False
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise UnsupportedError("'async' is not supported", Location(code.co_filename, code.co_firstlineno))
    for text in _texts(function):
        had_text = had_text or bool(text)
        if node := definition_in(text, code):
            return node, tuple(text.split("\n"))
    location = Location(code.co_filename, code.co_firstlineno)
    if had_text and not code.co_filename.startswith("<string"):
        cause = f"the source of {code.co_name} has changed since it was loaded; reload its module"
    else:
        cause = f"the source of {code.co_name} cannot be found; define it in a file or in a notebook cell"
    raise UnsupportedError(cause, location)


def definition_in(text: str, code: CodeType) -> FunctionNode | None:
    """The definition that the code was compiled from, or None if this text is not its source.

    Compiling the text gives the same instructions, unless another patch release of Python made the code. It then came
    from a .pyc file or another process, which must vouch for the text.
    """
    module, line = _parsed(text), code.co_firstlineno
    if module is None:
        return None
    for statement in module.body:
        if not _first_line(statement) <= line <= (statement.end_lineno or line):
            continue
        nodes = [node for node in ast.walk(statement) if _is_at(node, code)]
        if not nodes:
            continue
        # A module is compiled whole and a cell by statements, and that changes the instructions for calls.
        for unit in (None, statement):
            for other in _compiled(text, unit, code.co_flags & _FUTURE_FLAGS):
                if other.co_firstlineno == line and _is_same(code, other):
                    return _node_of(other, nodes)
        is_vouched_for = _vouched.get(code) == text or _is_cached_from(text, code)
        if is_vouched_for and (node := _node_of(code, nodes)):
            return node
    return None


def location_in(function: FunctionType, lines: tuple[str, ...] | None, line: int) -> Location | None:
    """None for one of polyc's own routines, which has no `lines`."""
    return (
        None
        if lines is None
        else Location(function.__code__.co_filename, line, "".join(lines[line - 1 : line]).strip())
    )


def vouch(text: str, code: CodeType) -> None:
    """Record that this text is the source of the code, and of the code inside it."""
    _vouched.update(dict.fromkeys(codes_in(code), text))


def is_numba_stub(function: FunctionType, node: FunctionNode) -> bool:
    """Does it do nothing in Python, while Numba, if the program has loaded it, has other code to run in its place?"""
    body = [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body
    registry = getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)
    return all(map(_does_nothing, body)) and any(known is function for known, _ in getattr(registry, "globals", ()))


def _does_nothing(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None | ast.Constant(None) | ast.Name("NotImplemented")):
            return True
    return False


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
    return _compile(module, flags)


def _compile(module: ast.Module, flags: int = 0) -> list[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return codes_in(compile(module, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True))
    except (SyntaxError, RecursionError):
        return []


def codes_in(outermost: CodeType) -> list[CodeType]:
    codes = [outermost]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return codes


def _is_cached_from(text: str, code: CodeType) -> bool:
    """Is the code in the .pyc file of its module, and was that made from this text? PEP 552 gives the header."""
    file = Path(code.co_filename)
    try:
        cached = Path(cache_from_source(code.co_filename))
        source, data, status = file.read_bytes(), cached.read_bytes(), file.stat()
        if data[:4] != MAGIC_NUMBER or decode_source(source).rstrip("\n") != text.rstrip("\n"):
            return False
        if data[4] & 1:
            is_current = data[8:16] == source_hash(source)
        else:
            stamp = struct.pack("<II", int(status.st_mtime) % 2**32, status.st_size % 2**32)
            is_current = data[8:16] == stamp and status.st_mtime_ns <= cached.stat().st_mtime_ns
        if not is_current or code not in codes_in(marshal.loads(data[16:])):
            return False
    except (OSError, ValueError, EOFError, SyntaxError):
        return False
    # A size and a time in whole seconds can outlast an edit.
    others = _compiled(text, None, code.co_flags & _FUTURE_FLAGS)
    return any(other.co_firstlineno == code.co_firstlineno and _words(other) == _words(code) for other in others)


def _words(code: CodeType) -> set[Any]:
    """The names, numbers and operators in the code, which do not depend on how a compiler has laid it out."""
    words: set[Any] = set()
    for part in codes_in(code):
        words.update(part.co_names, part.co_varnames, part.co_freevars)
        for instruction in dis.get_instructions(part):
            if instruction.opname in _OPERATORS:
                words.add((instruction.opname, instruction.argval))
            elif instruction.opcode in dis.hasconst or instruction.opname == "LOAD_SMALL_INT":
                if isinstance(instruction.argval, int | float | complex):
                    words.add(repr(instruction.argval))
    return words


def _first_line(node: Any) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _is_at(node: ast.AST, code: CodeType) -> TypeGuard[FunctionNode]:
    """Is it a function with the code's name and first line?"""
    return (
        isinstance(node, FunctionNode)
        and _first_line(node) == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
    )


def _node_of(code: CodeType, nodes: list[FunctionNode]) -> FunctionNode | None:
    """Which of the functions on one line the code is. Only lambdas share a line, and the innermost comes last."""
    if len(nodes) == 1:
        return nodes[0]
    lambdas = [node for node in reversed(nodes) if isinstance(node, ast.Lambda)]
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if a and b and c is not None and d]
    if spans:
        return next((node for node in lambdas if _covers(node, spans)), None)
    # Some releases keep no columns for a body that is a constant, and none does under -X no_debug_ranges.
    return next((node for node in lambdas if _compiles_to(node, code)), None)


def _compiles_to(node: ast.Lambda, code: CodeType) -> bool:
    module: Any = ast.parse(f"lambda {', '.join(code.co_freevars)}: None")
    module.body[0].value.body = node
    codes = _compile(module)  # the module, the lambda that binds the free variables, and then this one
    return len(codes) > 2 and _is_same(code, codes[2])


def _covers(node: ast.Lambda, spans: list[tuple[tuple[int, int], tuple[int, int]]]) -> bool:
    """Are these the places of the instructions of its body?"""
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    inside = [start <= first and last <= end for first, last in spans]
    return any(inside) and all(
        is_in or last <= start or first < start and last == end for is_in, (first, last) in zip(inside, spans)
    )


def _is_same(code: CodeType, other: CodeType) -> bool:
    if "@pytest_ar" in code.co_names:
        # pytest has rewritten the assertions, and so added to the words.
        return other.co_name == code.co_name and _words(other) - {"AssertionError"} <= _words(code)
    if any(getattr(code, name) != getattr(other, name) for name in _FIELDS):
        return False
    return len(code.co_consts) == len(other.co_consts) and all(
        isinstance(b, CodeType) and _is_same(a, b) if isinstance(a, CodeType) else _is_same_constant(a, b)
        for a, b in zip(code.co_consts, other.co_consts)
    )


def _is_same_constant(first: Any, second: Any) -> bool:
    return first == second if isinstance(first, frozenset) else repr(first) == repr(second)
