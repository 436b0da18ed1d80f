"""Loops over neighbouring axes become one where every array has those axes side by side.

    for b in range(2):
        for i in range(8):              ->      for i in range(16):
            y[b, i] = f(x[b, i])                    y[i] = f(x[i])

So the batch and the rows of a linear layer, or the pixels of a 1×1 convolution, are one long axis for register tiles
and threads to divide. The arrays are only renamed in shape; no element moves.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from polyc.graph import shapes
from polyc.ir import Buffer, For, Function, Load, Store, build
from polyc.ir.traversal import find, free_vars, rewrite, walk

#: A last axis this long fills vectors as it is, and keeps its own loop.
_LONG_ROW = 32


@lru_cache(maxsize=256)
def coalesce(function: Function) -> Function:
    parts = list(walk(function.body))
    accesses = [part for part in parts if isinstance(part, Load | Store)]
    merged = next(filter(None, (_merged(function, part, accesses) for part in parts if isinstance(part, For))), None)
    return function if merged is None else coalesce(merged)


def _merged(function: Function, outer: For, accesses: Sequence[Load | Store]) -> Function | None:
    inner = outer.body[0] if len(outer.body) == 1 else None
    if not isinstance(inner, For) or any(loop.start != build.ZERO or loop.step != 1 for loop in (outer, inner)):
        return None
    pair, extents = (outer.var, inner.var), (outer.stop, inner.stop)
    axis_of = {part.buffer: part.indices.index(outer.var) for part in accesses if outer.var in part.indices}
    for part in accesses:
        axis = axis_of.get(part.buffer)
        if axis is not None and (
            part.indices[axis : axis + 2] != pair or part.buffer.shape[axis : axis + 2] != extents
        ):
            return None
    if any(axis + 2 == len(buffer.shape) for buffer, axis in axis_of.items()):
        if (shapes.static(inner.stop) or _LONG_ROW) >= _LONG_ROW or find(inner.body, For):
            return None
    whole, counter = shapes.volume(extents), replace(inner.var, name="merged counter")
    buffers = {b: replace(b, shape=(*b.shape[:axis], whole, *b.shape[axis + 2 :])) for b, axis in axis_of.items()}
    axis_of = {buffers[buffer]: axis for buffer, axis in axis_of.items()}

    def merge(part: Any) -> Any:
        if isinstance(part, Load | Store) and part.buffer in axis_of:
            axis = axis_of[part.buffer]
            return replace(part, indices=(*part.indices[:axis], counter, *part.indices[axis + 2 :]))
        if isinstance(part, For) and part.var == outer.var:
            return replace(part.body[0], var=counter, stop=whole)  # type: ignore[type-var]
        return buffers.get(part) if isinstance(part, Buffer) else None

    result = rewrite(function, merge)
    if not set(pair).isdisjoint(free_vars(result)):
        return None
    return rewrite(result, lambda part: inner.var if part == counter else None)
