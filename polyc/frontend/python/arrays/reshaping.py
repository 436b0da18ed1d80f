"""`a.shape = ...`, which changes the array object itself, and so every name for it, but none of its other views."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np

from polyc.frontend.python.state.facts import never_zero
from polyc.frontend.python.state.values import Array, alternatives, describe, leaves, parts, refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Load
from polyc.ir.heap import HeapBuffer

_ADVICE = "use a = a.reshape(...)"


def with_shape(ws: Workspace, array: Any, shape: Any, others: Iterable[Any]) -> Any:
    """The new value of the array's variable. `others` are the values of all other variables."""
    if not all(isinstance(part, Array) and not part.container for part in parts(array)):
        refuse(f"cannot assign to the shape of {describe(array)}; {_ADVICE}")
    first = parts(array)[0]
    views = [part for part in leaves((), tuple(others)).values() if isinstance(part, Array)]
    is_private = all(ws.is_own(x) and x not in ws.frozen and x not in ws.heap.contained for x in first.buffers)
    if not is_private or any(_may_be_one(ws, first, view) for view in views):
        refuse(f"cannot assign to the shape of an array that may have another name; {_ADVICE}")
    result = ws.call(np.reshape, array, shape)
    if parts(result)[0].buffers != first.buffers:
        refuse(f"cannot assign to the shape of an array that may not be contiguous; {_ADVICE}")
    return result


def _may_be_one(ws: Workspace, first: Array, second: Array) -> bool:
    pairs = product(alternatives(first.element), alternatives(second.element))
    return len(first.shape) == len(second.shape) and not all(_differ(ws, *pair) for pair in pairs)


def _differ(ws: Workspace, first: Load, second: Load) -> bool:
    if first.buffer != second.buffer or any(never_zero(a - b) for a, b in zip(first.indices, second.indices)):
        return True
    handles = {first.indices[0], second.indices[0]} if isinstance(first.buffer, HeapBuffer) else set()
    return len(handles & ws.heap.taken) == 2
