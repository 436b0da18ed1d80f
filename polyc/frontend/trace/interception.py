"""NumPy hands most calls over to a traced argument, but not those that make an array, such as `np.asarray(x)`.

Nor does it hand over `np.take(table, x)`. A function that names one of them is therefore run with another `np`, in
which they come to the tracer too.
"""

from __future__ import annotations

import dis
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from polyc.frontend.python.library import is_foreign
from polyc.frontend.python.source.lookup import codes_in

_MAKERS = ("array", "asarray", "asanyarray", "ascontiguousarray", "full", "take")

#: Takes a function of NumPy, and then its arguments.
Dispatch = Callable[..., Any]


def intercepted(function: Any, dispatch: Dispatch) -> Any:
    """The function, such that its calls of the makers go to `dispatch`, as do those of the globals that it calls."""
    if not _names_a_maker(function, set()) or _assigns_a_global(function.__code__):
        return function
    names = _Globals(function.__globals__, dispatch)
    copy = FunctionType(function.__code__, names, function.__name__, function.__defaults__, function.__closure__)
    copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
    return copy


class _NumPy:
    def __init__(self, dispatch: Dispatch) -> None:
        vars(self).update({name: partial(dispatch, getattr(np, name)) for name in _MAKERS})

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


class _Globals(dict[str, Any]):
    """Reads through to a module's globals, so it sees what other functions assign."""

    def __init__(self, real: dict[str, Any], dispatch: Dispatch) -> None:
        super().__init__({name: value for name, value in real.items() if name.startswith("__")})
        self._real, self._dispatch = real, dispatch

    def __missing__(self, name: str) -> Any:
        value = self._real[name]
        if value is np:
            return _NumPy(self._dispatch)
        return partial(self._dispatch, value) if _is_maker(value) else intercepted(value, self._dispatch)


def _is_maker(value: Any) -> bool:
    return any(value is getattr(np, name) for name in _MAKERS)


def _names_a_maker(function: Any, seen: set[FunctionType]) -> bool:
    if not isinstance(function, FunctionType) or function in seen or is_foreign(function):
        return False
    seen.add(function)
    names = {name for code in codes_in(function.__code__) for name in code.co_names}
    values = [function.__globals__.get(name) for name in names]
    return not names.isdisjoint(_MAKERS) or any(_is_maker(value) or _names_a_maker(value, seen) for value in values)


def _assigns_a_global(code: CodeType) -> bool:
    """Such an assignment would not reach the module."""
    operations = {instruction.opname for inner in codes_in(code) for instruction in dis.get_instructions(inner)}
    return not operations.isdisjoint({"STORE_GLOBAL", "DELETE_GLOBAL"}) or "globals" in code.co_names
