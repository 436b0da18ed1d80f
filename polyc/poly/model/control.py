"""Which control flow and which expressions the polyhedral model can describe."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from polyc.ir import BOOL, Block, Body, Check, Exit, Expr, External, For, If, Stmt, Var, build
from polyc.ir.procedures import Procedure, reentered
from polyc.ir.traversal import children, find, free_vars, fresh_name, nested, substitute
from polyc.poly import sets


def is_affine(expr: Expr, counters: Collection[Var]) -> bool:
    """Is this condition or index quasi-affine in the counters? It may be any pure function of other variables."""
    converted = sets.to_set(expr) if expr.dtype is BOOL else sets.to_affine(expr)
    if converted is None:
        return False
    return not any(var in counters for unknown in sets.unknowns(converted) for var in free_vars(unknown))


def is_affine_loop(loop: For, counters: Collection[Var]) -> bool:
    return is_affine(loop.start, counters) and is_affine(loop.stop, counters) and not escapes(loop)


def is_typical(condition: Expr, estimates: Mapping[str, int]) -> bool:
    """Does a condition on the sizes hold at their estimates?"""
    sizes = {var: build.const(estimates[var.name], var.dtype) for var in free_vars(condition) if var.name in estimates}
    return substitute(condition, sizes) == build.TRUE


def loop_conditions(loop: For) -> tuple[Expr, ...]:
    """What holds for exactly the values that the counter takes."""
    var, start, stop = loop.var, loop.start, loop.stop
    inside = (
        (build.le(start, var), build.lt(var, stop)) if loop.step > 0 else (build.le(var, start), build.lt(stop, var))
    )
    return inside if abs(loop.step) == 1 else (*inside, build.eq((var - start) % abs(loop.step), 0))


def trip_count(loop: For) -> Expr:
    distance = loop.stop - loop.start if loop.step > 0 else loop.start - loop.stop
    return build.maximum((distance + (abs(loop.step) - 1)) // abs(loop.step), 0)


def has_marks(loop: For) -> bool:
    """Has the front end said how the loop is to run?"""
    return loop.parallel or loop.lanes * loop.unroll > 1


def statements_in(statement: Stmt) -> Iterator[Stmt]:
    """The statement and all those inside it."""
    pending = [statement]
    while pending:
        current = pending.pop()
        yield current
        pending += reversed([child for child in children(current) if isinstance(child, Stmt)])


def escapes(statement: Stmt) -> bool:
    """May it jump to a block or call a procedure outside itself, or do something visible? No check may cross it."""
    ways = _ways_out(statement)
    return bool(ways.blocks or ways.procedures) or ways.is_visible


def raises(statement: Stmt) -> bool:
    """May it call a routine that always raises?"""
    return _ways_out(statement).raises


class _WaysOut(NamedTuple):
    """The labels are those that a statement uses and does not declare."""

    blocks: frozenset[str] = frozenset()
    procedures: frozenset[str] = frozenset()
    is_visible: bool = False
    raises: bool = False


@lru_cache(maxsize=1 << 14)
def _ways_out(statement: Stmt) -> _WaysOut:
    """Built from those of the statements inside, since each level of a deep nest asks."""
    if isinstance(statement, Exit):
        return _WaysOut(blocks=frozenset([statement.label]))
    if isinstance(statement, External):
        called = frozenset(reentered([statement]))
        return _WaysOut(frozenset(), called, statement.routine.is_visible, statement.fault is not None)
    inside = [_ways_out(child) for child in nested(statement)]
    blocks = frozenset(label for ways in inside for label in ways.blocks)
    procedures = frozenset(label for ways in inside for label in ways.procedures)
    return _WaysOut(
        blocks - {statement.label} if isinstance(statement, Block) else blocks,
        procedures - {statement.label} if isinstance(statement, Procedure) else procedures,
        any(ways.is_visible for ways in inside),
        any(ways.raises for ways in inside),
    )


def is_guard(statement: Stmt) -> bool:
    """Is it a check, or does it only raise under some condition?"""
    match statement:
        case If(then=(External(fault=fault),), otherwise=()):
            return fault is not None
    return isinstance(statement, Check)


def apart(body: Body) -> Block:
    """The body as one opaque statement, so that its loops get a model and a schedule of their own."""
    return Block(fresh_name("apart", {block.label for block in find(body, Block)}), body, body[0].location)


def straight_runs(body: Body) -> Iterator[tuple[Body, Stmt | None]]:
    """Cut a body into runs that are entered and left whole, each with the statement after it that may jump away."""
    start = 0
    for position, statement in enumerate(body):
        if escapes(statement):
            yield body[start:position], statement
            start = position + 1
    yield body[start:], None
