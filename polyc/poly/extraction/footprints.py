"""The part of each array that a function may touch.

It is the bounding box of the images of all statements' domains under their subscripts:

    for i in range(1, n):            ->   x: from 0 up to n + 1
        y[i] = x[i - 1] + x[i + 1]        y: from 1 up to n
"""

from __future__ import annotations

from polyc.ir import Buffer, Expr, Function, build
from polyc.poly import sets
from polyc.poly.analysis.dependences import footprint
from polyc.poly.extraction.normalize import normalize
from polyc.poly.extraction.statements import scop_of
from polyc.poly.model.scop import Scop, subscript_vars

Ranges = tuple[tuple[Expr, Expr], ...]


def accessed_ranges(function: Function) -> dict[Buffer, Ranges | None]:
    """For each array parameter and axis, the least subscript and one past the greatest, whatever its declared extents.

    An array that is not touched has (0, 0). One with a subscript that is not affine has None.
    """
    with sets.LOCK:
        scop = scop_of(normalize(function))
        return {param: _ranges(scop, param) for param in function.params if isinstance(param, Buffer)}


def _ranges(scop: Scop, buffer: Buffer) -> Ranges | None:
    if buffer in scop.views.values():
        return None
    subscripts, cells = subscript_vars(len(buffer.shape)), sets.EMPTY
    for statement in scop.statements.values():
        accesses = tuple(access for access in statement.accesses if access.buffer == buffer)
        if not all(build.eq(var, x) in a.conditions for a in accesses for var, x in zip(subscripts, a.indices)):
            return None
        if accesses:
            cells = cells.union(sets.project(footprint(statement, accesses), statement.iterators))
    box = sets.as_set((cells & scop.context).coalesce(), subscripts)
    if box.is_empty():
        return ((build.ZERO, build.ZERO),) * len(subscripts)
    touched = sets.to_condition(box.params().gist(scop.context).coalesce())
    ends = ((box.dim_min(axis), box.dim_max(axis)) for axis in range(len(subscripts)))
    return tuple(
        (
            build.where(touched, sets.to_expr(low.coalesce()), 0),
            build.where(touched, sets.to_expr(high.coalesce()) + 1, 0),
        )
        for low, high in ends
    )
