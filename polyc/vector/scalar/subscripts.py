"""Python's subscripts count from the end if negative, and fail if out of range. Nearly all do neither."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from polyc.ir import INDEX, Body, Check, Expr, For, Guard, If, Let, Op, Select, Stmt, Var, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import conjuncts, free_vars, is_pure, map_body, map_children, rewrite, substitute, walk
from polyc.vector.analysis.effects import Region, has_loops, mentions, runs_in_lockstep, statements
from polyc.vector.analysis.indices import is_moderate
from polyc.vector.analysis.loops import has_pure_bounds


def plain_subscript(guard: Guard) -> tuple[Expr, Expr] | None:
    """For a checked subscript that may wrap: its position, and the one test that it does not wrap or fail."""
    match guard.value:
        case Select(Op("lt", (position, build.ZERO)), wrapped, unwrapped) if position == unwrapped:
            extent = wrapped - position
            in_range = build.le(-extent, position), build.lt(position, extent)
            if set(conjuncts(guard.condition)) <= set(in_range):
                return position, build.le(0, position) & in_range[1]
    return None


def shorten_subscript_checks(body: Body) -> Body:
    """Let one comparison stand for the wrap and both bounds of a subscript that comes from data.

    x[checked(k + n if k < 0 else k, -n <= k < n)]   =>   x[k if 0 <= k < n else (the same as before)]
    """

    def rule(node: Any) -> Expr | None:
        found = plain_subscript(node) if isinstance(node, Guard) and node.lanes == 1 else None
        return found and build.select(found[1], found[0], node)

    return rewrite(body, rule)


def version_rows(body: Body, plainly: Callable[[For], Stmt]) -> Body:
    """Loop versioning: where bounds are read from memory, test the subscripts once, at the ends of the row.

        for e in range(a, b):                 =>   if 0 <= a and b <= n:
            s += x[checked(e, -n <= e < n)]            for e in range(a, b): s += x[e]
                                                   else:
                                                       (the loop from `plainly`)

    A comparison that is linear in the counter holds throughout if it holds at both ends.
    """
    loaded = {let.var for let in statements(body, Let) if not is_pure(let.value)}

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not has_loops(node):
            return node
        if not isinstance(node, For):
            return map_children(node, visit)
        # Iterations in lock step would each choose a version of their own.
        loop = node if runs_in_lockstep(node) else map_children(node, visit)
        is_row = has_pure_bounds(loop) and not loaded.isdisjoint(free_vars((loop.start, loop.stop)))
        return _versioned(loop, plainly(node)) if is_row and abs(loop.step) == 1 else loop

    return map_body(body, visit) if loaded else body


def _versioned(loop: For, otherwise: Stmt) -> Stmt:
    region = Region(loop)
    usual = {test: answer for test, answer in _usual_answers(loop.body) if _is_linear(test, loop.var, region)}
    if not usual:
        return loop
    tests = [test if answer == build.TRUE else ~test for test, answer in usual.items()]
    at_ends = (substitute(test, {loop.var: end}) for test in tests for end in (loop.start, loop.stop - loop.step))
    quick = replace(loop, body=rewrite(substitute(loop.body, usual), _without_passed_check))
    return If(build.all_of(dict.fromkeys(at_ends)), (quick,), (otherwise,), loop.location)


def _usual_answers(body: Body) -> Iterator[tuple[Expr, Expr]]:
    """The tests that subscripts and checks make, each with its answer where nothing wraps or fails."""
    for node in walk(body):
        match node:
            case Check(condition) | Guard(condition):
                yield from ((test, build.TRUE) for test in conjuncts(condition))
            case Select(Op("lt", (position, build.ZERO)) as is_negative, _, unwrapped) if position == unwrapped:
                yield is_negative, build.FALSE


def _is_linear(test: Expr, counter: Var, region: Region) -> bool:
    """Does it compare a multiple of the counter with something that the loop leaves alone?"""
    match test:
        case Op("not", (opposite,)):
            return _is_linear(opposite, counter, region)
        case Op("lt" | "le", (left, right)) if left.dtype is INDEX and is_moderate(test) and mentions(test, counter):
            return all(atom == counter or region.is_invariant(atom) for atom in linear(left - right).terms)
    return False


def _without_passed_check(node: Any) -> Body | None:
    return () if isinstance(node, Check) and node.condition == build.TRUE else None
