"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.hardware import Machine
from polyc.ir import Allocate, Block, Body, Buffer, Exit, Expr, For, Function, Let, Stmt
from polyc.ir.traversal import find, is_pure, map_children, substitute
from polyc.vector.accumulators import promote, reduced_element, write_reduction
from polyc.vector.blocks import plain, write_vector_loop
from polyc.vector.bounds import in_unit_steps
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.jam import write_jammed
from polyc.vector.tiles import is_tiled, write_tiles


def vectorize(function: Function, machine: Machine) -> Function:
    """An equivalent function in which no loop has `lanes` or `unroll`: they are spelled out, or given up."""
    out = Emitter(function, machine)
    body = promote(out, function.body)
    body = _lower(out, body)
    return replace(function, body=_with_unique_buffers(out, body))


def _lower(out: Emitter, body: Body) -> Body:
    return tuple(lowered for statement in body for lowered in _lower_statement(out, statement))


def _lower_statement(out: Emitter, statement: Any) -> Any:
    """Work from the outside in: each step spends the permissions of one loop or one tile."""
    if not isinstance(statement, Stmt):
        return statement
    if isinstance(statement, For) and not _leaves_early(statement):
        out.location = statement.location
        if store := reduced_element(out, statement):
            return out.collect(partial(write_reduction, out, statement, store, partial(_lower, out)))
        if statement.lanes * statement.unroll > 1:
            return _lower(out, _spend(out, statement))
    if isinstance(statement, For):
        statement = plain(statement)
    return (map_children(statement, partial(_lower_statement, out)),)


def _leaves_early(loop: For) -> bool:
    return not {exit.label for exit in find(loop, Exit)} <= {block.label for block in find(loop, Block)}


def _spend(out: Emitter, loop: For) -> Body:
    for name in ("start", "stop"):
        bound: Expr = getattr(loop, name)
        if not is_pure(bound):
            var = out.var(name)
            return (Let(var, bound, (replace(loop, **{name: var}),), loop.location),)
    loop = in_unit_steps(loop)
    ways: list[Callable[[Emitter, For], None]] = [write_vector_loop]
    if loop.lanes == 1:
        ways = [write_tiles, write_jammed] if is_tiled(loop) else [write_jammed]
    for write in ways:
        try:
            return out.collect(partial(write, out, loop))
        except Unvectorizable:
            continue
    return (plain(loop),)


def _with_unique_buffers(out: Emitter, body: Body) -> Body:
    """Rename the local buffers of code that has been copied."""
    seen: set[str] = set()

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt):
            return node
        if isinstance(node, Allocate):
            if node.buffer.name in seen:
                renamed: Buffer = replace(node.buffer, name=out.name(node.buffer.name))
                node = substitute(node, {node.buffer: renamed})
            seen.add(node.buffer.name)
        return map_children(node, visit)

    return tuple(map(visit, body))
