"""Unroll-and-jam: several iterations of a loop share its inner loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.ir import INDEX, Allocate, Body, Expr, For, If, Let, Stmt, While, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import is_pure, substitute
from polyc.vector.analysis.effects import has_loops, statements
from polyc.vector.analysis.indices import ceil_div, greatest, least, less, residue
from polyc.vector.analysis.loops import ascending, has_pure_bounds, plain
from polyc.vector.emitter import Emitter

#: What each variable and local buffer is called in one copy of the body.
Copy = Mapping[Any, Any]


def write_jammed(out: Emitter, loop: For) -> None:
    """Unroll a loop that has unit steps and pure bounds, and fuse the copies of its inner loops.

    for i in range(n):  # unroll 2   =>   for b in range(n // 2):
        for k in range(m):                    for k in range(m):
            y[i] += A[i, k] * x[k]                y[2*b]     += A[2*b, k] * x[k]
                                                  y[2*b + 1] += A[2*b + 1, k] * x[k]
                                          (the last n % 2 iterations)
    """
    start, stop, factor = loop.start, loop.stop, loop.unroll

    def write_block(first: Expr, count: int) -> None:
        _write_body(out, loop.body, [{loop.var: first + offset} for offset in range(count)])

    def write_plainly(low: Expr, high: Expr) -> None:
        out.emit(replace(plain(loop), start=low, stop=high, parallel=False))

    if loop.aligned and residue(start, factor) != 0:
        start = ceil_div(start, factor) * factor
        write_plainly(loop.start, build.minimum(start, stop))
    blocks, longest = (stop - start) // factor, constant_upper_bound(stop - start, out.around)
    if longest is None or longest >= factor:
        out.repeat(loop, build.ZERO, blocks, lambda block: write_block(start + block * factor, factor), loop.parallel)
    leftover = residue(stop - start, factor)
    if leftover is None:
        write_plainly(start + build.maximum(blocks, 0) * factor, stop)
    elif leftover:
        out.branch(build.lt(start, stop), partial(write_block, stop - leftover, leftover))


def _write_body(out: Emitter, body: Body, copies: Sequence[Copy]) -> None:
    """Statements without loops are kept together, so that each copy's temporaries die before the next copy starts."""
    straight: list[Stmt] = []
    for statement in body:
        if has_loops(statement):
            _write_in_turn(out, tuple(straight), copies)
            straight.clear()
            out.emit(*out.collect(partial(_write_shared, out, statement, copies)))
        else:
            straight.append(statement)
    _write_in_turn(out, tuple(straight), copies)


def _write_in_turn(out: Emitter, body: Body, copies: Sequence[Copy]) -> None:
    for copy in copies:
        out.emit(*substitute(body, copy))


def _write_shared(out: Emitter, statement: Stmt, copies: Sequence[Copy]) -> None:
    out.location = statement.location
    match statement:
        case Let(var=var):
            values = [substitute(statement.value, copy) for copy in copies]
            names = {
                value: value if var.dtype is INDEX and is_pure(value) else out.let(var.name, value)
                for value in dict.fromkeys(values)
            }
            _write_body(out, statement.body, [{**copy, var: names[value]} for copy, value in zip(copies, values)])
        case Allocate(buffer=buffer):
            own = [out.declare(replace(substitute(buffer, copy), name=out.name(buffer.name))) for copy in copies]
            _write_body(out, statement.body, [{**copy, buffer: mine} for copy, mine in zip(copies, own)])
        case If():
            conditions = dict.fromkeys(substitute(statement.condition, copy) for copy in copies)
            together = partial(_write_body, out, statement.then, copies)
            if len(conditions) == 1:
                out.branch(next(iter(conditions)), together, partial(_write_body, out, statement.otherwise, copies))
            elif is_pure(statement.condition):
                out.branch(build.all_of(conditions), together, partial(_write_in_turn, out, (statement,), copies))
            else:
                _write_in_turn(out, (statement,), copies)
        case For() if not any(statements(statement, While)):
            _write_loop(out, statement, copies)
        case _:
            _write_in_turn(out, (statement,), copies)


def _write_loop(out: Emitter, loop: For, copies: Sequence[Copy]) -> None:
    """Fuse the iterations that all copies have. In the fringes before and after, each copy tests its own bounds."""
    starts, stops = ([substitute(bound, copy) for copy in copies] for bound in (loop.start, loop.stop))
    same_start, same_stop = len(set(starts)) == 1, len(set(stops)) == 1

    def write(start: Expr, stop: Expr, model: For) -> None:
        body = out.collect(partial(_write_body, out, loop.body, copies))
        out.emit(replace(model, start=start, stop=stop, body=body, parallel=False))

    def write_fringe(start: Expr, stop: Expr, test: Expr) -> None:
        body = out.collect(partial(_write_in_turn, out, (If(test, loop.body, (), loop.location),), copies))
        out.emit(replace(plain(loop), start=start, stop=stop, body=body, parallel=False))

    if same_start and same_stop:
        write(starts[0], stops[0], loop)
    elif abs(loop.step) != 1 or not has_pure_bounds(loop) or _is_mostly_fringe(loop, len(copies)):
        _write_in_turn(out, (loop,), copies)
    elif loop.step < 0:
        _write_loop(out, ascending(loop), copies)
    else:
        unfinished = build.TRUE if same_stop else less(loop.var, loop.stop)
        last_start, first_stop, last_stop = greatest(starts), least(stops), greatest(stops)
        if not same_start:
            write_fringe(least(starts), least([last_start, last_stop]), less(loop.start, loop.var + 1) & unfinished)
        write(last_start, first_stop, loop)
        if not same_stop:
            write_fringe(greatest([last_start, first_stop]), last_stop, unfinished)


def _is_mostly_fringe(loop: For, copies: int) -> bool:
    longest = constant_upper_bound((loop.stop - loop.start) * loop.step)
    return longest is not None and longest <= 2 * copies
