"""Strings that are computed at run time, and `print`.

Compiled code holds such a string as the numbers that go into it. Python formats them when it is printed or raised.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import BuiltinMethodType
from typing import Any

import numpy as np

from polyc.frontend.python.external.python_calls import call_python, call_recipe, deferred_call
from polyc.frontend.python.state.values import NUMERIC, Deferred, Method, describe, python_type, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.surroundings import from_python

_OPERATORS: dict[type, Callable[..., Any]] = {ast.Mod: operator.mod, ast.Add: operator.add, ast.Mult: operator.mul}
_CONVERSIONS: dict[int, Callable[[Any], Any]] = {-1: lambda x: x, ord("s"): str, ord("r"): repr, ord("a"): ascii}

#: The methods of a string whose result is a string, whatever their arguments.
_METHODS = frozenset(
    "capitalize center format join ljust lower lstrip replace rjust rstrip strip title upper zfill".split()
)


def is_text(value: Any) -> bool:
    return isinstance(value, str) or isinstance(value, Deferred) and value.kind is str


def handler_for(function: Any) -> Callable[..., Any] | None:
    """For a function that takes any value as it is, even a scalar whose type depends on the path."""
    if function is print:
        return _print
    if any(function is known for known in (str, repr, format)):
        return lambda ws, /, *args, **keywords: computed(ws, function, args, keywords)
    if isinstance(function, type) and issubclass(function, BaseException):
        return lambda ws, /, *args, **keywords: deferred_call(ws, function, function, args, keywords)
    if isinstance(function, BuiltinMethodType) and isinstance(function.__self__, str):
        return partial(_method, function.__self__, function.__name__)
    if isinstance(function, Method) and is_text(function.owner):
        return partial(_method, function.owner, function.name)
    return None


def computed(
    ws: Workspace, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any] | None = None
) -> Any:
    """The string that a function makes of these values. It is a plain one if it is known at compile time."""
    keywords = keywords or {}
    if not _is_constant((*args, *keywords.values())):
        return deferred_call(ws, str, function, args, keywords)
    try:
        return from_python(ws, call_recipe(ws, function, args, keywords, [])(iter(())), "a string")
    except (TypeError, ValueError, LookupError) as error:
        refuse(f"Python raises {type(error).__name__} here: {error}")


def formatted(ws: Workspace, value: Any, conversion: int, specification: Any = "") -> Any:
    """One field of an f-string."""
    return computed(ws, partial(_format, conversion), (value, specification))


def joined(ws: Workspace, pieces: Sequence[Any]) -> Any:
    return computed(ws, "".join, (tuple(pieces),))


def operation(ws: Workspace, op: type[ast.AST], first: Any, second: Any) -> Any:
    """None unless this is an operator of strings."""
    is_meant = op in _OPERATORS and (is_text(first) or op is ast.Mult and is_text(second))
    return computed(ws, _OPERATORS[op], (first, second)) if is_meant else None


def _format(conversion: int, value: Any, specification: str) -> str:
    return format(_CONVERSIONS[conversion](value), specification)


def _method(owner: Any, name: str, ws: Workspace, /, *args: Any, **keywords: Any) -> Any:
    if name not in _METHODS and not _is_constant((owner, *args, *keywords.values())):
        refuse(f".{name} is not supported on a string that is computed at run time, or with such arguments")
    return computed(ws, getattr(str, name), (owner, *args), keywords)


def _is_constant(value: Any) -> bool:
    """Will its text be the same in every call? That of a NumPy scalar depends on the options for printing."""
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    if isinstance(value, NUMERIC):
        return python_type(value) in (bool, int, float) and value.constant is not None and not value.mixture  # type: ignore[union-attr]
    return value is None or isinstance(value, str | type | np.dtype)


def _print(ws: Workspace, /, *values: Any, **options: Any) -> None:
    if isinstance(options.get("file"), NUMERIC):
        refuse(f"cannot print to {describe(options['file'])}")
    call_python(ws, "print", print, values, options, effects=("the output",), is_visible=True)
