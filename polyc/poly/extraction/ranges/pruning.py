"""Checks on data go where the ranges of the values show that they cannot fail.

    t = min(max(x[i], 0.0), 8.5)                       t = min(max(x[i], 0.0), 8.5)
    k = checked(int64(t), t == t, |t| < 2^63)     ->   k = int64(int32(checked(t, t == t)))
    y[i] = table[checked(k + 1, within 10)]            y[i] = table[k + 1]

Ranges flow forward through scalars and into the arms of branches. A `Check` adds none, as the schedule may move it.
"""

from __future__ import annotations

from dataclasses import replace

from polyc.ir import (
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    Exit,
    Expr,
    For,
    Guard,
    If,
    Let,
    Load,
    Stmt,
    Store,
    While,
    build,
)
from polyc.ir.analysis.facts import Facts, Interval
from polyc.ir.traversal import buffers_read, buffers_written, find, names, walk


def prune_checks(body: Body) -> Body:
    return _body(body, Facts())[0] if any(isinstance(node, Guard) for node in walk(body)) else body


def _body(body: Body, facts: Facts) -> tuple[Body, Facts]:
    """The new body, and what is known at its end."""
    result = []
    for statement in body:
        statement, facts = _statement(statement, facts)
        if not (isinstance(statement, Check) and statement.condition == build.TRUE):
            result.append(statement)
    return tuple(result), facts


def _statement(statement: Stmt, facts: Facts) -> tuple[Stmt, Facts]:
    match statement:
        case Store(buffer, indices, value):
            new = replace(statement, indices=tuple(map(facts.pruned, indices)), value=facts.pruned(value))
            after = _forgetting(facts, {buffer.name})
            # The terms of a running sum may be reordered, and it then rounds differently.
            if _is_scalar(buffer) and not (buffer.dtype.is_float and buffer in buffers_read(value)):
                after = after.given(Load(buffer), facts.of(value))
            return new, after
        case Check(condition):
            return replace(statement, condition=facts.open_part(condition)), facts
        case Allocate(buffer, body):
            body, after = _body(body, facts)
            return replace(statement, body=body), _forgetting(after, {buffer.name})
        case Let(var, value, body):
            body, after = _body(body, facts.given(var, facts.of(value)))
            return replace(statement, value=facts.pruned(value), body=body), _forgetting(after, {var.name})
        case If(condition):
            then, first = _body(statement.then, _under(facts, condition))
            otherwise, second = _body(statement.otherwise, _under(facts, ~condition))
            new_if = replace(statement, condition=facts.pruned(condition), then=then, otherwise=otherwise)
            return new_if, second if _leaves(then) else first if _leaves(otherwise) else _joined(first, second)
        case For() | While() | Block():
            steady = _forgetting(facts, {buffer.name for buffer in buffers_written(statement)})
            if isinstance(statement, While):
                body = _body(statement.body, _under(steady, statement.condition))[0]
                return replace(statement, condition=steady.pruned(statement.condition), body=body), steady
            inside = steady.given(statement.var, _counter(statement, facts)) if isinstance(statement, For) else facts
            return replace(statement, body=_body(statement.body, inside)[0]), steady
    return statement, _forgetting(facts, set(names(statement)))


def _counter(loop: For, facts: Facts) -> Interval:
    start, stop = facts.of(loop.start), facts.of(loop.stop)
    if loop.step > 0:
        return Interval(start.low, max(start.low, stop.high - 1))
    return Interval(min(start.high, stop.low + 1), start.high)


def _is_scalar(buffer: Buffer) -> bool:
    """Does it change only by stores that name it?"""
    return not buffer.shape and not buffer.overlap


def _under(facts: Facts, condition: Expr) -> Facts:
    known = facts.under(condition).known
    return Facts({expr: bounds for expr, bounds in known.items() if all(map(_is_scalar, find(expr, Buffer)))})


def _forgetting(facts: Facts, changed: set[str]) -> Facts:
    kept = {expr: bounds for expr, bounds in facts.known.items() if changed.isdisjoint(names(expr))}
    return facts if len(kept) == len(facts.known) else Facts(kept)


def _joined(first: Facts, second: Facts) -> Facts:
    return Facts({expr: first.known[expr].join(other) for expr, other in second.known.items() if expr in first.known})


def _leaves(body: Body) -> bool:
    return bool(body) and isinstance(body[-1], Exit)
