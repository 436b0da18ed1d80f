"""The part of each array that a function may touch.

It is the bounding box of the images of all statements' domains under their subscripts:

    for i in range(1, n):            ->   x: from 0 up to n + 1
        y[i] = x[i - 1] + x[i + 1]        y: from 1 up to n
"""

from __future__ import annotations

from collections.abc import Callable, Collection

import islpy as isl

from polyc.ir import Buffer, Expr, Function, build
from polyc.poly import sets
from polyc.poly.analysis.dependences import footprint
from polyc.poly.extraction.normalize import normalize
from polyc.poly.extraction.statements import scop_of
from polyc.poly.model.scop import Access, Scop, subscript_vars

Ranges = tuple[tuple[Expr, Expr], ...]

#: The first subscript, in the results of `row_ranges`.
(ROW,) = subscript_vars(1)


def accessed_ranges(function: Function) -> dict[Buffer, Ranges | None]:
    """For each array parameter and axis, the least subscript and one past the greatest, whatever its declared extents.

    An array that is not touched has (0, 0). One with a subscript that is not affine has None.
    """
    with sets.LOCK:
        scop = scop_of(normalize(function))
        return {param: _ranges(scop, param) for param in function.params if isinstance(param, Buffer)}


def row_ranges(function: Function, matrices: Collection[Buffer]) -> dict[Buffer, tuple[Expr, Expr]]:
    """The range of columns that is touched in a `ROW`, for each matrix in which all of it is sure to be touched."""
    with sets.LOCK:
        scop = scop_of(normalize(function))
        return {matrix: columns for matrix in matrices if (columns := _columns(scop, matrix))}


def _columns(scop: Scop, matrix: Buffer) -> tuple[Expr, Expr] | None:
    column = subscript_vars(2)[1]
    sure = _cells(scop, matrix, lambda access: access.exact)
    if sure.is_empty() or not _cells(scop, matrix, lambda _: True).is_subset(sure):
        return None
    ((low, high),) = _box(sets.as_set(sure, [column]), scop)
    between = sets.where(build.le(low, column), build.lt(column, high)) & scop.context
    return (low, high) if between.is_subset(sure) else None


def _ranges(scop: Scop, buffer: Buffer) -> Ranges | None:
    if buffer in scop.views.values():
        return None
    subscripts = subscript_vars(len(buffer.shape))
    accesses = (a for statement in scop.statements.values() for a in statement.accesses if a.buffer == buffer)
    if not all(build.eq(var, x) in a.conditions for a in accesses for var, x in zip(subscripts, a.indices)):
        return None
    return _box(sets.as_set(_cells(scop, buffer, lambda _: True), subscripts), scop)


def _cells(scop: Scop, buffer: Buffer, counts: Callable[[Access], bool]) -> isl.Set:
    cells = sets.EMPTY
    for statement in scop.statements.values():
        if accesses := tuple(access for access in statement.accesses if access.buffer == buffer and counts(access)):
            cells = cells.union(sets.project(footprint(statement, accesses), statement.iterators))
    return (cells & scop.context).coalesce()


def _box(box: isl.Set, scop: Scop) -> Ranges:
    rank = box.dim(isl.dim_type.set)
    if box.is_empty():
        return ((build.ZERO, build.ZERO),) * rank
    touched = sets.to_condition(box.params().gist(scop.context).coalesce())
    ends = ((box.dim_min(axis), box.dim_max(axis)) for axis in range(rank))
    return tuple(
        (
            build.where(touched, sets.to_expr(low.coalesce()), 0),
            build.where(touched, sets.to_expr(high.coalesce()) + 1, 0),
        )
        for low, high in ends
    )
