"""What each function needs to know of a scalar argument whose type depends on the path taken."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.frontend.numba import prange
from polyc.frontend.python.operators import UFUNCS
from polyc.frontend.python.scalars.mixtures import as_size, check_operands
from polyc.frontend.python.state.values import Method, Number, leaves
from polyc.frontend.python.state.workspace import Workspace

#: These apply operators to their arguments, or pass them on, so they see to each case themselves.
_TRANSPARENT = (
    *(min, max, abs, operator.abs, pow, divmod, sum, math.prod, tuple, list, slice, zip, reversed, len),
    *(function for _, function in UFUNCS.values()),
)
#: These depend on the values of their arguments, whatever the types.
_BY_VALUE = (int, float, complex, bool, any, all, operator.index, np.float32, np.float64, np.complex64, np.complex128)
#: The positional arguments that are sizes.
_SIZES: dict[Any, slice] = {
    **dict.fromkeys((range, prange, np.arange, np.eye, np.tri), slice(3)),
    **dict.fromkeys((np.empty, np.zeros, np.ones, np.full, np.identity), slice(1)),
    **dict.fromkeys((enumerate, np.reshape, np.broadcast_to, np.tile, np.repeat, np.roll), slice(1, 2)),
    np.linspace: slice(2, 3),
}


def with_plain_sizes(ws: Workspace, function: Any, args: Sequence[Any]) -> tuple[Any, ...]:
    """The arguments, with a Python int for each size of several integer types."""
    is_reshape = isinstance(function, Method) and function.name == "reshape"
    sizes = slice(None) if is_reshape else next((s for known, s in _SIZES.items() if known is function), slice(0))
    positions = range(len(args))[sizes]
    return tuple(as_size(ws, arg) if position in positions else arg for position, arg in enumerate(args))


def check_mixtures(ws: Workspace, function: Any, arguments: tuple[Any, ...]) -> None:
    """Would the function do the same whichever type each scalar really has?"""
    numbers = [part for part in leaves((), arguments).values() if isinstance(part, Number) and part.mixture]
    if not numbers or function in _TRANSPARENT:
        return
    is_by_value = function in _BY_VALUE or getattr(function, "__module__", None) in ("math", "cmath")
    for number in numbers:
        if is_by_value or function is round and len(arguments) == 1:
            ws.guesses.require_exact(number)
        elif function in (isinstance, round) or isinstance(function, type):
            ws.guesses.refute_mixture(number)
        else:
            check_operands(ws, arguments, promotes=isinstance(function, np.ufunc))
