"""Tidying the stores to scalars that the translation emits."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from polyc.ir import Allocate, Block, Body, Buffer, Exit, For, If, Let, Stmt, Store, Var, While
from polyc.ir.traversal import Tree, buffers_read, buffers_written, find, is_pure, rewrite, substitute, walk

_Live = frozenset[Buffer]


def remove_dead_stores(body: Body, live: Collection[Buffer]) -> tuple[Body, _Live]:
    """The body without stores that nothing reads, given the scalars `live` after it, and those live before it."""
    return _sweep(body, frozenset(live), {})


def _sweep(body: Body, live: _Live, exits: dict[str, _Live]) -> tuple[Body, _Live]:
    kept: Body = ()
    for statement in reversed(body):
        replacement, live = _sweep_statement(statement, live, exits)
        kept = replacement + kept
    return kept, live


def _sweep_statement(statement: Stmt, live: _Live, exits: dict[str, _Live]) -> tuple[Body, _Live]:
    match statement:
        case Store(buffer=buffer):
            if not buffer.shape and buffer not in live:
                return (), live
            return (statement,), live - {buffer} | _reads(statement)
        case Exit():
            return (statement,), exits[statement.label]
        case If():
            (then, first), (otherwise, second) = (
                _sweep(arm, live, exits) for arm in (statement.then, statement.otherwise)
            )
            if not then and not otherwise:
                return (), live
            return (replace(statement, then=then, otherwise=otherwise),), first | second | _reads(statement.condition)
        case For() | While():
            head = _reads(statement.condition) if isinstance(statement, While) else frozenset()
            around, previous = live | head, None
            while around != previous:
                body, inner = _sweep(statement.body, around, exits)
                around, previous = around | inner, around
            if isinstance(statement, While):
                return (replace(statement, body=body),), around
            bounds = _reads((statement.start, statement.stop))
            return ((replace(statement, body=body),), around | bounds) if body else ((), live)
        case Block():
            body, live = _sweep(statement.body, live, {**exits, statement.label: live})
            return (replace(statement, body=body),) if Exit in map(type, walk(body)) else body, live
        case Let():
            body, live = _sweep(statement.body, live, exits)
            is_used = statement.var in find(body, Var)
            return ((replace(statement, body=body),), live | _reads(statement.value)) if is_used else (body, live)
        case Allocate():
            body, live = _sweep(statement.body, live, exits)
            is_used = statement.buffer in find(body, Buffer)
            return (replace(statement, body=body),) if is_used else body, live - {statement.buffer}
    return (statement,), live | _reads(statement)


def _reads(tree: Tree) -> _Live:
    return frozenset(buffer for buffer in buffers_read(tree) if not buffer.shape)


def is_temporary(scalar: Buffer, body: Body) -> bool:
    """Does some loop give the scalar a fresh value in every round, and read it?"""
    for loop in find(body, For):
        if scalar in buffers_read(loop.body) and scalar in buffers_written(loop.body):
            if scalar not in remove_dead_stores(_closed(loop.body), ())[1]:
                return True
    return False


def _closed(body: Body) -> Body:
    """The body inside blocks for all the exits that leave it."""
    for label in {leave.label for leave in find(body, Exit)}:
        body = (Block(label, body),)
    return body


def with_plain_counters(body: Body, parameters: Collection[Var]) -> Body:
    """Each counter under the name of its variable, which the variable's storage had taken while it was needed."""
    counters = {loop.var for loop in find(body, For)}
    taken = {var.name for var in (*parameters, *find(body, Var)) if var not in counters}
    taken |= {buffer.name for buffer in find(body, Buffer)}

    def rename(node: Any) -> Any:
        if not isinstance(node, For) or node.label in taken or Var(node.label) in find(node, Var):
            return None
        return substitute(node, {node.var: Var(node.label)})

    return rewrite(body, rename)


def last_store(scalar: Buffer, body: Body, label: str) -> Body | None:
    """Code that stores just the scalar's final value, if that depends on no data. It searches backwards."""

    def backwards(statements: Body) -> Body:
        return tuple(result for statement in reversed(statements) for result in reverse(statement))

    def reverse(statement: Stmt) -> Body:
        if scalar not in buffers_written(statement):
            return ()
        match statement:
            case Store() if is_pure(statement.value):
                return statement, Exit(label)
            case Allocate():
                return backwards(statement.body)
            case If() if is_pure(statement.condition):
                return (replace(statement, then=backwards(statement.then), otherwise=backwards(statement.otherwise)),)
            case For(start=start, stop=stop, step=step):
                sign = 1 if step > 0 else -1
                last = start + (((stop - start) * sign - 1) // abs(step)) * step
                return (replace(statement, start=last, stop=start - sign, step=-step, body=backwards(statement.body)),)
        raise LookupError

    if scalar in buffers_read(body):
        return None
    try:
        return (Block(label, backwards(body)),)
    except LookupError:
        return None
