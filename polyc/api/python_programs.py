"""Programs from Python functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polyc.api.kernel import Kernel
from polyc.api.programs import Program
from polyc.call.translating import translate_call
from polyc.ir import FloatMode


def program(
    function: Callable[..., Any],
    /,
    *args: Any,
    strict: bool = False,
    fastmath: bool = False,
    symbolic: bool = False,
    **kwargs: Any,
) -> Program:
    """The program that a function is for arguments like these. With `symbolic`, its sizes are parameters."""
    translation = translate_call(function, args, kwargs, mode=FloatMode.of(strict, fastmath), symbolic=symbolic)
    return Program(translation, Kernel)
