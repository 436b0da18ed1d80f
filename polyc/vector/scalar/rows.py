"""A row of gathered values is kept, for as long as later iterations ask for the same row.

    for y in range(n):                              for y in range(n):
        i = int(s * y)                                  i = int(s * y)
        for x in range(m):                    =>        for r in (i, i + 1):
            a = f(image[i, j[x]], x)                        if held[r % 2] != r:
            b = f(image[i + 1, j[x]], x)                        held[r % 2] = r
            out[y, x] = g(a, b, y)                              for x in range(m):
                                                                    rows[r % 2, x] = f(image[r, j[x]], x)
                                                        for x in range(m):
                                                            out[y, x] = g(rows[i % 2, x], rows[(i + 1) % 2, x], y)

So a resize interpolates each row of its source once. Under a floating-point filter, the rows hold float32 estimates.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from polyc.ir import (
    INDEX,
    Allocate,
    Body,
    Buffer,
    Check,
    Const,
    Expr,
    For,
    Guard,
    Let,
    Load,
    Op,
    Select,
    Stmt,
    Store,
    Var,
    build,
)
from polyc.ir.traversal import find, free_vars, substitute
from polyc.vector.analysis.effects import Region, has_loops, labels_left, runs_in_lockstep, statements
from polyc.vector.analysis.indices import ceil_div, constant
from polyc.vector.analysis.loops import has_pure_bounds, runs, typical_trips
from polyc.vector.emitter import Emitter
from polyc.vector.scalar.filters import Shortcut, filtered

_ROW = Var("%row")

_MOST_ROWS, _MOST_BYTES = 4, 1 << 19

#: Rows are kept if the array has at most this many for each that is asked for, so that many must be asked for again.
_MOST_DISTINCT = 0.6

#: The least and the most iterations in one task of a thread, which starts with no rows.
_SHORTEST_TASK, _LONGEST_TASK = 8, 64


class _Use(NamedTuple):
    """A value is `formula`, with `row` in place of `_ROW`. `extent` is the number of such rows."""

    formula: Expr
    row: Expr
    extent: Expr


def keep_rows(out: Emitter, estimates: Mapping[str, int], outer: For) -> Body | None:
    """None if the loops inside should be asked."""
    if runs_in_lockstep(outer):
        return (outer,)
    inner = _last_loop(outer.body)
    if inner is None or not _is_rectangle(outer, inner) or not _gathers(inner, inner.var):
        return None
    new = replace(inner, body=filtered(inner.body))
    uses = dict(_uses(new, Region(outer)))
    rows, formulas = {use.row for use in uses.values()}, dict.fromkeys(use.formula for use in uses.values())
    if not 2 <= len(rows) <= _MOST_ROWS or len(uses) != len(rows) * len(formulas):
        return None
    trips, sizes = typical_trips(outer, estimates), {Var(name): Const(size) for name, size in estimates.items()}
    extents = (constant(substitute(use.extent, sizes)) for use in uses.values())
    if not all(extent and extent <= _MOST_DISTINCT * len(rows) * trips for extent in extents):
        return None
    column_bytes = 2 * sum(use.formula.dtype.size for use in uses.values())
    if not 1 < typical_trips(inner, estimates) <= _MOST_BYTES / column_bytes:
        return None

    def write(start: Expr, stop: Expr) -> None:
        held, length = out.allocate("held", INDEX, [2 * len(rows)]), inner.stop - inner.start
        kept = {formula: out.allocate("rows", formula.dtype, [2 * len(rows), length]) for formula in formulas}
        for slot in range(2 * len(rows)):
            out.store(held[slot], Const(-1))
        body = _spliced(outer.body, out.collect(partial(_write_row, out, new, uses, held, kept)))
        out.emit(replace(outer, start=start, stop=stop, body=body, parallel=False))

    def write_tasks() -> None:
        size = min(max(trips // (4 * out.machine.cores), _SHORTEST_TASK), _LONGEST_TASK)

        def write_task(task: Expr) -> None:
            start = outer.start + task * size
            write(start, build.minimum(start + size, outer.stop))

        out.repeat(outer, build.ZERO, ceil_div(outer.stop - outer.start, size), write_task, parallel=True)

    def write_all() -> None:
        whole = write_tasks if outer.parallel else partial(write, outer.start, outer.stop)
        out.branch(runs(inner), whole, partial(out.emit, replace(outer, body=_spliced(outer.body, ()))))

    out.location = outer.location
    return out.collect(write_all)


def _write_row(out: Emitter, loop: For, uses: Mapping[Expr, _Use], held: Buffer, kept: Mapping[Expr, Buffer]) -> None:
    """Fill the rows that are missing, and run the loop on them. A row whose slot is in use takes a spare one."""
    rows, position = list(dict.fromkeys(use.row for use in uses.values())), loop.var - loop.start
    slots: dict[Expr, Expr] = {}

    def fill(row: Expr, slot: Expr) -> None:
        out.store(held[slot], row)
        stores = (Store(b, (slot, position), substitute(f, {_ROW: row}), loop.location) for f, b in kept.items())
        out.emit(replace(loop, body=tuple(stores), unroll=1))

    for place, row in enumerate(rows):
        usual = row % len(rows)
        is_taken = build.any_of(build.eq(slot, usual) & build.ne(other, row) for other, slot in slots.items())
        slots[row] = out.let("slot", build.where(is_taken, Const(len(rows) + place), usual))
        out.branch(build.ne(held[slots[row]], row), partial(fill, out.let("row", row), slots[row]))
    cells = {value: kept[use.formula][slots[use.row], position] for value, use in uses.items()}
    out.emit(replace(loop, body=substitute(loop.body, cells)))


def _last_loop(body: Body) -> For | None:
    """The innermost vector loop that a body ends with, if it has no other loop."""
    if not body or has_loops(body[:-1]):
        return None
    last = body[-1]
    if isinstance(last, Let | Allocate):
        return _last_loop(last.body)
    return last if isinstance(last, For) and last.lanes > 1 and not has_loops(last.body) else None


def _spliced(body: Body, new: Body) -> Body:
    """The body, with other statements in place of its last loop."""
    *rest, last = body
    return (*rest, replace(last, body=_spliced(last.body, new))) if isinstance(last, Let | Allocate) else (*rest, *new)


def _is_rectangle(outer: For, inner: For) -> bool:
    """Does each row run over the same columns, with no check or jump to protect its loads?"""
    return (
        outer.step == inner.step == 1
        and not inner.parallel
        and not inner.aligned
        and has_pure_bounds(outer)
        and Region(outer).is_invariant((inner.start, inner.stop))
        and not labels_left(outer.body)
        and not any(statements(inner, Check))
    )


def _gathers(tree: Stmt | Expr, counter: Var) -> bool:
    return any(counter in free_vars(inside) for load in find(tree, Load) for inside in find(load.indices, Load))


def _uses(inner: For, region: Region) -> Iterator[tuple[Expr, _Use]]:
    """The largest values that every iteration computes from a gather in one row, and from nothing else that changes."""
    pending: list[Expr] = []
    body, seen, own = list(inner.body), set(), Region(inner)
    while body:
        if isinstance(statement := body.pop(), Shortcut):
            pending += (statement.condition, *(store.value for store in statements(statement.then, Store)))
        elif isinstance(statement, Let | Store):
            pending.append(statement.value)
            body += statement.body if isinstance(statement, Let) else ()

    def is_steady(expr: Expr) -> bool:
        return not region.changes(expr) and region.bound.intersection(free_vars(expr)) <= {inner.var}

    while pending:
        if (value := pending.pop()) in seen or not _gathers(value, inner.var):
            continue
        seen.add(value)
        gathers = (load for load in find(value, Load) if _gathers(load, inner.var))
        axes = (axis for load in gathers for axis in zip(load.indices, load.buffer.shape))
        moving = {index: extent for index, extent in axes if not is_steady(index)}
        if len(moving) == 1 and isinstance(value, Op) and value.name not in ("cast", "fusable_mul"):
            ((row, extent),) = moving.items()
            formula = substitute(value, {row: _ROW})
            if own.is_invariant(row) and is_steady(formula) and not find(value, Guard) and not find(value, Select):
                yield value, _Use(formula, row, extent)
                continue
        pending += value.args if isinstance(value, Op) else [value.condition] if isinstance(value, Guard) else []
