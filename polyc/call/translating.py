"""From a Python function and the values of a call to a translation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from polyc.call import specialization
from polyc.call.arguments.operands import as_operands, describe_call, mark_overlaps
from polyc.call.arguments.signature import Binder
from polyc.call.contract import Contract
from polyc.driver.lock import compiling
from polyc.errors import UnsupportedError
from polyc.frontend import python
from polyc.frontend.interface import Argument, Translation
from polyc.frontend.numba import as_function, trusts_prange, user_ufunc
from polyc.ir import FloatMode


def python_function(function: Any) -> FunctionType:
    """The function itself, or the one behind a jitted function, or one that calls a vectorized function."""
    function = as_function(function) if user_ufunc(function) else getattr(function, "py_func", function)
    if not isinstance(function, FunctionType):
        raise UnsupportedError(f"polyc compiles functions written with def or lambda, not {function!r}")
    return function


def translate_call(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any] | None = None,
    *,
    mode: FloatMode = FloatMode.DEFAULT,
    symbolic: bool = False,
) -> Translation:
    """The translation for calls like this one, with constant or with symbolic sizes."""
    function, parallel = python_function(function), trusts_prange(function)
    binder = Binder(function.__name__, function=function)
    operands = as_operands(binder.bind(args, kwargs or {}), binder.names)
    arguments = describe_call(operands, binder.names)
    return translate(function, operands, specialization.symbolic(arguments) if symbolic else arguments, mode, parallel)


def translate(
    function: FunctionType,
    operands: Sequence[Any],
    arguments: Sequence[Argument],
    mode: FloatMode,
    parallel: bool = True,
) -> Translation:
    """Overlap holds the scheduler back, so it is declared only if it involves an array that is written."""
    with compiling():
        translation = python.translate(function, tuple(arguments), mode, parallel)
        values = (*operands, *translation.captured)
        if Contract(translation).forbidden_overlap(values):
            translation = python.translate(function, mark_overlaps(arguments, operands), mode, parallel)
        return translation
