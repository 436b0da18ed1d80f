"""A costly value that depends on the column alone is computed once, and not in each row.

    for i in range(n):                            for j in range(m):
        for j in range(m):                  =>        column[j] = sqrt(v[j])
            y[i, j] = x[i, j] / sqrt(v[j])        for i in range(n):
                                                      for j in range(m):
                                                          y[i, j] = x[i, j] / column[j]

An interchange leaves such values behind, where the source had them invariant in its inner loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from polyc.ir import Body, Expr, For, Let, Load, Op, Store
from polyc.ir.analysis.costs import slots
from polyc.ir.traversal import find, free_vars, substitute
from polyc.vector.analysis.effects import Region, has_loops, runs_in_lockstep, statements
from polyc.vector.analysis.loops import has_pure_bounds, runs, typical_trips
from polyc.vector.emitter import Emitter

#: With fewer rows the extra pass gains little, and with more columns the values do not stay in cache.
_FEWEST_ROWS, _MOST_COLUMNS = 8, 1 << 16


def hoist_columns(out: Emitter, estimates: Mapping[str, int], outer: For) -> Body | None:
    """None if the loops inside should be asked."""
    inner = outer.body[0] if len(outer.body) == 1 else None
    if not isinstance(inner, For) or has_loops(inner.body) or outer.lanes > 1:
        return (outer,) if runs_in_lockstep(outer) else None
    values = list(dict.fromkeys(_column_values(outer, inner)))
    if not values or not _is_rectangle(outer, inner):
        return (outer,)
    if typical_trips(outer, estimates) < _FEWEST_ROWS or not 1 < typical_trips(inner, estimates) <= _MOST_COLUMNS:
        return (outer,)

    def write() -> None:
        length, position = inner.stop - inner.start, inner.var - inner.start
        cells = {value: out.allocate("column", value.dtype, [length])[position] for value in values}
        fills = tuple(Store(cell.buffer, cell.indices, value, inner.location) for value, cell in cells.items())
        out.emit(replace(inner, body=fills, unroll=1, parallel=False))
        out.emit(replace(outer, body=(replace(inner, body=substitute(inner.body, cells)),)))

    out.location = outer.location
    return out.collect(lambda: out.branch(runs(outer) & runs(inner), write))


def _is_rectangle(outer: For, inner: For) -> bool:
    """Does each row surely run over the same columns? They must be those of an array, which bounds the memory."""
    accesses: tuple[Load | Store, ...] = (*find(inner, Load), *statements(inner, Store))
    return (
        has_pure_bounds(outer)
        and has_pure_bounds(inner)
        and inner.step == 1
        and outer.var not in free_vars((inner.start, inner.stop))
        and any(inner.var in access.indices for access in accesses)
        and not Region(outer).may_stop
    )


def _column_values(outer: For, inner: For) -> Iterator[Expr]:
    """The largest such expressions among those that every iteration evaluates."""
    pending, body = [], list(inner.body)
    while body:
        if isinstance(statement := body.pop(), Let | Store):
            pending.append(statement.value)
            body += statement.body if isinstance(statement, Let) else ()
    if not any(_is_costly(op) for op in find(tuple(pending), Op)):
        return
    region, seen = Region(outer), set()
    while pending:
        if isinstance(op := pending.pop(), Op) and op not in seen:
            seen.add(op)
            if op.name == "fusable_mul" or region.changes(op) or region.bound.intersection(free_vars(op)) - {inner.var}:
                pending += op.args
            elif any(_is_costly(part) and inner.var in free_vars(part) for part in find(op, Op)):
                yield op


def _is_costly(op: Op) -> bool:
    return op.dtype.is_float and slots(op.name) >= slots("div")
