"""Finding the handler of a function that an external routine stands for."""

import ctypes
from collections.abc import Callable
from typing import Any

from polyc.frontend.python.external import fourier, linalg, mathematics, sorting, special  # noqa: F401 - they declare handlers
from polyc.frontend.python.external.c_functions import Intrinsic, pointer_handler
from polyc.frontend.python.external.random import methods


def external_handler(function: Any) -> Callable[..., Any] | None:
    if isinstance(function, Intrinsic):
        return function.handler
    if isinstance(function, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return pointer_handler(function, special.entry_point_at(function))
    return methods.handler_for(function) or special.handler_for(function) or fourier.scipy_handler(function)
