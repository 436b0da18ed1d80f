"""Register tiles: an unrolled loop over rows, around a vector loop over columns, around the loops that accumulate.

The rows and the vectors of a block form one gang. Its accumulators are scalars of the loop's body, so each becomes a
vector register; what rows or columns have in common is loaded once.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import Body, Check, Expr, For, Guard, If, Let, Load, Select, Stmt, Store, build
from polyc.ir.traversal import find, rewrite, walk
from polyc.vector.blocks import Row, plain, write_blocks
from polyc.vector.bounds import ceil_div, ceiling, has_pure_bounds, residue
from polyc.vector.effects import Region, has_loops, mentions
from polyc.vector.emitter import Emitter
from polyc.vector.prefetch import with_prefetches


def is_tiled(loop: For) -> bool:
    return any(_is_tile(statement, loop) for statement in loop.body)


def _is_tile(statement: Stmt, rows: For) -> bool:
    if isinstance(statement, If) and not mentions(statement.condition, rows.var):
        arms = statement.then + statement.otherwise
        return not Region(rows).changes(statement.condition) and any(_is_tile(inner, rows) for inner in arms)
    return (
        isinstance(statement, For)
        and statement.lanes > 1
        and statement.step == 1
        and has_pure_bounds(statement)
        and has_loops(statement.body)
        and _can_repeat_rows(statement.body)
    )


def _can_repeat_rows(body: Body) -> bool:
    """A row that repeats another sees that row's stores, so no address or branch of its own may depend on them."""
    region = Region(body)
    # Such a row skips the stores to memory altogether.
    repeated = rewrite(body, lambda node: () if isinstance(node, Store) and node.buffer not in region.local else None)
    steering: list[Expr] = []
    for node in walk(repeated):
        if isinstance(node, Load | Store):
            steering += node.indices
        elif isinstance(node, Select | Guard | Check) or isinstance(node, If) and not _is_inert(node):
            steering.append(node.condition)
        elif isinstance(node, For):
            steering += node.start, node.stop
    for let in reversed(find(repeated, Let)):
        if mentions(tuple(steering), let.var):
            steering.append(let.value)
    return not region.changes(tuple(steering))


def _is_inert(branch: If) -> bool:
    """Do both arms only compute on scalars?"""
    arms = branch.then + branch.otherwise
    return not any(
        isinstance(node, For | Guard | Check) or isinstance(node, Load | Store) and node.indices for node in walk(arms)
    )


def write_tiles(out: Emitter, loop: For) -> None:
    """`loop` has unit steps and pure bounds. What is not a tile in its body is left to later passes."""
    height, start, stop = loop.unroll, loop.start, loop.stop
    origin = build.ZERO if loop.aligned else start
    starts_whole = residue(start - origin, height) == 0
    leftover = residue(stop - origin, height) if starts_whole else None
    longest = ceiling(stop - start)

    def write_block(block: Expr) -> None:
        first = origin + block * height
        if leftover is None:
            low = first if starts_whole else build.maximum(first, start)
            _write_rows(out, loop, loop.body, first, height, (low, build.minimum(first + height, stop)))
            return
        whole = build.le(first + height, stop) if leftover else build.TRUE
        out.branch(
            build.FALSE if longest is not None and longest < height else whole,
            partial(_write_rows, out, loop, loop.body, first, height, None),
            partial(_write_rows, out, loop, loop.body, first, leftover, None),
        )

    blocks = (start - origin) // height, ceil_div(stop - origin, height)
    out.branch(
        build.TRUE if starts_whole else build.lt(start, stop),
        partial(out.repeat, loop, *blocks, write_block, loop.parallel),
    )


def _write_rows(out: Emitter, loop: For, body: Body, first: Expr, count: int, limits: tuple[Expr, Expr] | None) -> None:
    """`count` rows from `first` on, of which only those between the `limits` exist."""
    low, high = limits or (first, first + count)
    rows = [
        Row(
            {loop.var: first + row},
            build.le(low, first + row) & build.lt(first + row, high if limits is None else loop.stop),
        )
        for row in range(count)
    ]
    if low == first and rows:
        rows[0] = replace(rows[0], exists=build.TRUE)
    for statement in body if count else ():
        if not _is_tile(statement, loop):
            out.emit(replace(plain(loop), start=low, stop=high, body=(statement,), parallel=False))
        elif isinstance(statement, If):
            arms = (statement.then, statement.otherwise)
            out.branch(
                statement.condition, *(partial(_write_rows, out, loop, arm, first, count, limits) for arm in arms)
            )
        elif isinstance(statement, For):
            write_blocks(out, with_prefetches(out, loop, statement), rows)
