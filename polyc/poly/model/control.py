"""Which control flow and which expressions the polyhedral model can describe."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from polyc.ir import BOOL, Block, Body, Check, Exit, Expr, External, For, If, Stmt, Var, build
from polyc.ir.procedures import reentered
from polyc.ir.traversal import children, find, free_vars, fresh_name, substitute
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
    inside = list(statements_in(statement))
    if reentered(inside) or any(isinstance(call, External) and call.routine.is_visible for call in inside):
        return True
    labels = {block.label for block in inside if isinstance(block, Block)}
    return any(isinstance(jump, Exit) and jump.label not in labels for jump in inside)


def raises(statement: Stmt) -> bool:
    """May it call a routine that always raises?"""
    return any(isinstance(call, External) and call.fault for call in statements_in(statement))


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
