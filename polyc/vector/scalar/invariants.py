"""Loop-invariant code motion, for the loads and divisions that LLVM cannot move by itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from polyc.ir import (
    Body,
    Buffer,
    Check,
    Const,
    Exit,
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
    While,
    build,
)
from polyc.ir.traversal import (
    Tree,
    buffers_read,
    find,
    free_vars,
    is_pure,
    map_body,
    map_children,
    rewrite,
    substitute,
    walk,
)
from polyc.vector.analysis.effects import (
    Region,
    always_loaded,
    element,
    runs_in_lockstep,
    statements,
    storage,
    unconditional_loads,
)
from polyc.vector.analysis.loops import has_pure_bounds, runs
from polyc.vector.emitter import Emitter

#: Operations whose result can jump when an operand moves by one unit in the last place.
_DISCONTINUOUS = (
    "floor",
    "ceil",
    "trunc",
    "rint",
    "round",
    "mod",
    "rem",
    "floordiv",
    "eq",
    "ne",
    "lt",
    "le",
    "bitcast",
)


def _invariant_loads(loop: For) -> list[Load]:
    """Elements that every iteration reads and none writes."""
    region = Region(loop)
    if region.may_stop or not has_pure_bounds(loop):
        return []

    def is_invariant(load: Load) -> bool:
        if not region.is_fixed(load):
            return False
        stores = [store for store in region.stores if storage(store.buffer) == storage(load.buffer)]
        apart = all(isinstance(store, Store) and store.isolated and element(store) != load for store in stores)
        return not stores or apart and runs_in_lockstep(loop)

    return [load for load in dict.fromkeys(always_loaded(loop.body)) if load.lanes == 1 and is_invariant(load)]


def hoist_checked_values(out: Emitter, loop: For) -> Body | None:
    """Take conversions, subscripts and checks that may fail out of the loops inside a vector loop, if they surely run.

        for c in range(3):               =>   k = checked(int(t))
            k = checked(int(t))               at = checked(k, 0 <= k < n)
            y[j, c] = x[checked(k), c]        for c in range(3):
                                                  y[j, c] = x[at, c]

    In lanes each of these is a branch, past which LLVM would neither move nor share them.
    """

    def rule(inner: Any) -> Body | None:
        if not isinstance(inner, For) or runs(inner) != build.TRUE or runs_in_lockstep(inner):
            return None
        if not find(inner, Guard) or any(isinstance(each, Exit | While) for each in statements(inner, Stmt)):
            return None
        return out.collect(lambda: out.emit(replace(inner, body=_without_checked_values(out, inner.body, {inner.var}))))

    return (replace(loop, body=rewrite(loop.body, rule)),) if loop.lanes > 1 else None


def _without_checked_values(out: Emitter, body: Body, varying: set[Var]) -> Body:
    """Emit what reads no memory and none of the `varying` variables, and return the rest of the body."""

    def is_fixed(expr: Expr) -> bool:
        return not buffers_read(expr) and varying.isdisjoint(free_vars(expr))

    @cache
    def named(expr: Any) -> Any:
        if isinstance(expr, Guard) and is_fixed(expr):
            return out.let("checked", expr)
        return expr if isinstance(expr, Select | Guard | Buffer) else map_children(expr, named)

    def rest(statement: Stmt) -> Body:
        out.location = statement.location
        match statement:
            case Let(var, value, inside) if is_fixed(value):
                return map_body(substitute(inside, {var: out.let(var.name, value)}), rest)
            case Let(var, value, inside):
                varying.add(var)
                return (replace(statement, value=named(value), body=map_body(inside, rest)),)
            case Check(condition) if is_fixed(condition):
                out.emit(statement)
                return ()
            case Store():
                return (map_children(statement, named),)
        return (statement,)

    return map_body(body, rest)


def hoist_checked_subscripts(out: Emitter, loop: For) -> Body:
    """Check a subscript from data once, before an innermost vector loop that is sure to use it and cannot change it.

    for k in range(32):                    =>   row = checked(items[e])
        s += V[checked(items[e]), k]            for k in range(32):
                                                    s += V[row, k]
    """
    if loop.lanes == 1 or not has_pure_bounds(loop) or not all(isinstance(each, Store) for each in loop.body):
        return (loop,)
    region = Region(loop)
    accesses = (access for store in statements(loop, Store) for access in (*unconditional_loads(store.value), store))
    subscripts = dict.fromkeys(index for access in accesses for index in access.indices if isinstance(index, Guard))
    fixed = [each for each in subscripts if not region.changes(each) and loop.var not in free_vars(each)]
    if not fixed or find(substitute(loop.body, dict.fromkeys(fixed, build.ZERO)), Guard):  # it might fail first
        return (loop,)

    def write() -> None:
        out.emit(replace(loop, body=substitute(loop.body, {each: out.let("checked", each) for each in fixed})))

    out.location = loop.location
    return out.collect(lambda: out.branch(runs(loop), write))


def _inexact_quotients(tree: Tree) -> list[Op]:
    """The divisions that may be off in the last bit: those that feed no rounding, comparison or cast to an integer."""
    ops = find(tree, Op)
    deciding = [op for op in ops if op.name in _DISCONTINUOUS or op.name == "cast" and not op.dtype.is_float]
    exact = set(walk(tuple(deciding))) if any(op.name == "div" for op in ops) else set()
    return [op for op in ops if op.name == "div" and op not in exact]


def _multiplying(tree: Any, quotients: list[Op], reciprocals: dict[Expr, Expr]) -> Any:
    """`tree` with multiplications for those of the quotients whose divisor has a reciprocal."""
    done: dict[Expr, Expr] = {}
    for quotient in reversed(quotients):
        if quotient.args[1] in reciprocals:
            done[quotient] = substitute(quotient.args[0], done) * reciprocals[quotient.args[1]]
    return substitute(tree, done)


def _is_normal(value: Expr) -> Expr:
    limits, magnitude = np.finfo(value.dtype.numpy), build.op("abs", value)
    return build.le(float(limits.smallest_normal), magnitude) & build.le(magnitude, float(limits.max))


def multiply_by_reciprocals(body: Body) -> Body:
    """In loops, multiply in place of dividing by a constant. This changes rounding, so it is for fast mode only.

    for j in range(n):      =>   for j in range(n):
        y[j] = x[j] / 5.0            y[j] = x[j] * 0.2
    """

    def rule(node: Any) -> For | None:
        if not isinstance(node, For):
            return None
        quotients, reciprocals = _inexact_quotients(node.body), dict[Expr, Expr]()
        for _, divisor in (quotient.args for quotient in quotients):
            if isinstance(divisor, Const) and divisor.value:
                reciprocal = build.const(1 / divisor.value, divisor.dtype)
                if _is_normal(reciprocal) == build.TRUE:
                    reciprocals[divisor] = reciprocal
        return _multiplying(node, quotients, reciprocals)

    return rewrite(body, rule) if any(op.name == "div" for op in find(body, Op)) else body


def hoist_invariants(
    out: Emitter, loop: For, plainly: Callable[[For], Stmt], proceed: Callable[[For], Body]
) -> Body | None:
    """Make invariant loads, and in fast mode reciprocals, before the loop. None if there are none.

        for j in range(k + 1, n):           =>   if k + 1 < n:
            A[i, j] -= A[i, k] * x[j] / d            a, r = A[i, k], 1 / d
                                                     for j in range(k + 1, n):
                                                         A[i, j] -= a * x[j] * r

    `proceed` lowers the new loop. If some reciprocal is not a normal number, the loop from `plainly` runs instead.
    """
    region = Region(loop)
    quotients = _inexact_quotients(loop.body) if out.mode.is_fast else []
    if not quotients and not any(isinstance(store, Store) and store.isolated for store in region.stores):
        return None
    invariant = _invariant_loads(loop)
    hidden = [load for load in invariant if region.changes(load)]  # LLVM sees only that the same array is written

    def is_invariant(divisor: Expr) -> bool:
        rest = substitute(divisor, {load: build.const(1, load.dtype) for load in invariant})
        return divisor.lanes == 1 and not isinstance(divisor, Const) and is_pure(rest) and region.is_invariant(rest)

    divisors = list(dict.fromkeys(op.args[1] for op in quotients if is_invariant(op.args[1])))
    if not (hidden or divisors) or not has_pure_bounds(loop):
        return None

    def write() -> None:
        values = {load: out.let(load.buffer.name, load) for load in hidden}
        reciprocals: dict[Expr, Expr] = {divisor: out.let("reciprocal", 1.0 / divisor) for divisor in divisors}
        body = substitute(_multiplying(loop.body, quotients, reciprocals), values)
        out.branch(
            build.all_of(map(_is_normal, reciprocals.values())),
            lambda: out.emit(*proceed(replace(loop, body=body))),
            lambda: out.emit(plainly(loop)),
        )

    return out.collect(lambda: out.branch(runs(loop), write))
