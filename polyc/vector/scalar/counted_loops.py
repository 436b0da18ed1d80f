"""A `while` that steps a counter towards a limit is a `for` with a `break`.

    while k > 0 and x[k - 1] > v:          for t in range(k, 0, -1):
        x[k] = x[k - 1]               =>       if not x[t - 1] > v: break
        k -= 1                                 x[t] = x[t - 1]
                                               k = t - 1

Its subscripts can then be checked at its ends, and an array bounds its rounds, so it need not poll for interrupts.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from polyc.ir import INDEX, Allocate, Block, Body, Exit, Expr, For, If, Let, Load, Op, Select, Stmt, Store, While, build
from polyc.ir.traversal import buffers_written, is_pure, map_body, map_children, nested, substitute
from polyc.vector.analysis.effects import Region, element, has_loops, runs_in_lockstep, statements
from polyc.vector.analysis.indices import constant, is_moderate
from polyc.vector.emitter import Emitter


def count_loops(out: Emitter, body: Body) -> Body:
    """Loops in lock step are left alone, as each lane has a count of its own."""

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not has_loops(node) or isinstance(node, For) and runs_in_lockstep(node):
            return node
        return isinstance(node, While) and not has_loops(node.body) and _counted(out, node) or map_children(node, visit)

    return map_body(body, visit) if any(statements(body, While)) else body


def _counted(out: Emitter, loop: While) -> Stmt | None:
    last = _last(loop.body)
    if not isinstance(last, Store) or last.buffer.overlap or last.buffer.dtype is not INDEX:
        return None
    counter, place = element(last), loop.location
    step = constant(last.value - counter)
    if step not in (1, -1) or not isinstance(loop.condition, Select) or loop.condition.otherwise != build.FALSE:
        return None
    limit = _limit(loop.condition.condition, counter, step)
    if limit is None or not Region(loop).is_fixed(counter) or last.buffer in buffers_written(_without_last(loop.body)):
        return None
    first, var, label = out.var("first"), out.var(last.buffer.name), out.name("counted")
    body = substitute((If(~loop.condition.then, (Exit(label, place),), (), place), *loop.body), {counter: var})
    rounds = For(var, first, limit, body, step, last.buffer.name, place)
    return Block(label, (Let(first, counter, (rounds,), place),), place)


def _limit(test: Expr, counter: Load, step: int) -> Expr | None:
    """The first value of the counter that fails the test."""
    if not isinstance(test, Op) or test.name not in ("lt", "le"):
        return None
    moving, fixed = test.args[::step]
    if moving != counter or not is_pure(fixed):
        return None
    return fixed if test.name == "lt" else fixed + step if constant(fixed) is not None and is_moderate(fixed) else None


def _last(body: Body) -> Stmt | None:
    """The statement that ends each whole round."""
    return None if not body else _last(nested(body[-1])) if isinstance(body[-1], Let | Allocate) else body[-1]


def _without_last(body: Body) -> Body:
    last = body[-1]
    return (*body[:-1], replace(last, body=_without_last(last.body))) if isinstance(last, Let | Allocate) else body[:-1]
