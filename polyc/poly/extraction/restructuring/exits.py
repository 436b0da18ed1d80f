"""A loop whose work cannot affect its `break` is a search for the exit, and then a loop of known length.

for i in range(n):               end = (the first i with x[i] < 0, or else n)
    y[i] += x[i]            ->   for i in range(end):
    if x[i] < 0: break               y[i] += x[i]
                                 if end < n:
                                     y[end] += x[end]

The search and the loop can each run in vectors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from polyc.ir import (
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Exit,
    For,
    Guard,
    If,
    Let,
    Stmt,
    Store,
    Var,
    build,
)
from polyc.ir.traversal import buffers_read, buffers_written, find, is_pure, map_body, map_children, substitute, walk
from polyc.poly.model.control import escapes, has_marks


def with_exits_found_first(body: Body, name: Callable[[str], str]) -> Body:
    """Only loops that are inside no other: those are long enough to repay two passes."""

    def visit(node: Any) -> Any:
        if isinstance(node, For):
            return _split(node, name) or node
        is_scope = isinstance(node, Block | Allocate | Let | If)
        return map_children(node, visit) if is_scope else node

    return map_body(body, visit)


def _split(loop: For, name: Callable[[str], str]) -> Body | None:
    exits = [position for position, statement in enumerate(loop.body) if escapes(statement)]
    if len(exits) != 1 or loop.step != 1 or has_marks(loop) or not (is_pure(loop.start) and is_pure(loop.stop)):
        return None
    before, test, after = loop.body[: exits[0]], loop.body[exits[0]], loop.body[exits[0] + 1 :]
    if not isinstance(test, If) or not test.then or not isinstance(test.then[-1], Exit) or is_pure(test.condition):
        return None
    work = (*before, *test.otherwise, *after)
    if any(map(escapes, work)) or not _is_regular((test.condition, *work), work):
        return None
    written = {buffer.overlap or buffer for buffer in buffers_written(work)}
    if not written or any((buffer.overlap or buffer) in written for buffer in buffers_read(test.condition)):
        return None
    place, found, end, label = loop.location, Buffer(name("found"), INDEX), Var(name("end")), name("search")
    hit = If(test.condition, (Store(found, (), loop.var, place), Exit(label, place)), (), test.location)
    search = Block(label, (replace(loop, body=(hit,), label=name("search")),), place)
    counted = replace(loop, stop=build.minimum(end, loop.stop), body=work)
    last = If(build.lt(end, loop.stop), substitute((*before, *test.then), {loop.var: end}), (), place)
    rest = Let(end, found[()], (counted, last), place)
    return (Allocate(found, (Store(found, (), loop.stop, place), search, rest), place),)


def _is_regular(parts: tuple[Any, ...], work: tuple[Stmt, ...]) -> bool:
    """Does nothing fail, loop or call out, and does each store go to an element that no data choose?"""
    plain = (Store, If, Allocate)
    if any(isinstance(node, Guard) or isinstance(node, Stmt) and not isinstance(node, plain) for node in walk(parts)):
        return False
    return all(is_pure(index) for store in find(work, Store) for index in store.indices)
