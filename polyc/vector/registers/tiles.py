"""Register tiles: an unrolled loop over rows, around a vector loop over columns, around the loops that accumulate.

The rows and the vectors of a block form one gang. Its accumulators are scalars of the loop's body, so each becomes a
vector register; what rows or columns have in common is loaded once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from polyc.ir import Body, Check, Expr, External, For, Guard, If, Let, Load, Prefetch, Select, Stmt, Store, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import find, rewrite, walk
from polyc.vector.analysis.effects import Region, has_loops, mentions, statements
from polyc.vector.analysis.indices import ceil_div, constant, residue
from polyc.vector.analysis.loops import has_pure_bounds, plain
from polyc.vector.emitter import Emitter
from polyc.vector.lanes.blocks import Row, write_blocks

#: Multiply-add units need about this many independent sums to stay busy.
_BUSY_ACCUMULATORS = 8


def is_tiled(loop: For) -> bool:
    return any(is_tile(statement, loop) for statement in loop.body)


def is_tile(statement: Stmt, rows: For) -> bool:
    if isinstance(statement, If) and not mentions(statement.condition, rows.var):
        arms = statement.then + statement.otherwise
        return not Region(rows).changes(statement.condition) and any(is_tile(inner, rows) for inner in arms)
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
    if any(statements(body, External)):
        return False
    region = Region(body)
    # Such a row skips the stores to memory altogether.
    repeated = rewrite(body, lambda node: () if isinstance(node, Store) and node.buffer not in region.local else None)
    controlling: list[Expr] = []
    for node in walk(repeated):
        if isinstance(node, Load | Store):
            controlling += node.indices
        elif isinstance(node, Select | Guard | Check) or isinstance(node, If) and not _is_scalar_only(node):
            controlling.append(node.condition)
        elif isinstance(node, For):
            controlling += node.start, node.stop
    for let in reversed(find(repeated, Let)):
        if mentions(tuple(controlling), let.var):
            controlling.append(let.value)
    return not region.changes(tuple(controlling))


def _is_scalar_only(branch: If) -> bool:
    """Do both arms only compute on scalars?"""
    arms = branch.then + branch.otherwise
    return not any(
        isinstance(node, For | Guard | Check) or isinstance(node, Load | Store) and node.indices for node in walk(arms)
    )


def write_tiles(out: Emitter, loop: For) -> None:
    """Expand a loop over rows, with unit steps and pure bounds, together with the vector loops inside it.

        for i in range(m):  # unroll 2       =>   for i in range(0, m, 2):
            for j in range(n):  # 4 lanes             for j in range(0, n, 4):
                s = 0                                     s0 = s1 = [0, 0, 0, 0]
                for k in range(p):                        for k in range(p):
                    s += A[i, k] * B[k, j]                    s0 += A[i, k] * B[k, j:j+4]
                C[i, j] += s                                  s1 += A[i + 1, k] * B[k, j:j+4]
                                                          C[i, j:j+4] += s0
                                                          C[i + 1, j:j+4] += s1

    A tile at the edge is filled up by repeating a row without its stores. Other statements stay in plain loops.
    """
    height, start, stop = loop.unroll, loop.start, loop.stop
    origin = build.ZERO if loop.aligned else start
    starts_whole = residue(start - origin, height) == 0
    leftover = residue(stop - origin, height) if starts_whole else None
    tiles = [inner for inner in statements(loop.body, For) if is_tile(inner, loop)]
    if not starts_whole or leftover is None and (loop.aligned or not all(map(_has_whole_columns, tiles))):
        blocks = (start - origin) // height, ceil_div(stop - origin, height)
        write = partial(
            out.repeat, loop, *blocks, partial(_write_partial_block, out, loop, origin, starts_whole), loop.parallel
        )
        out.branch(build.TRUE if starts_whole else build.lt(start, stop), write)
        return

    trips = stop - start
    whole, short = trips // height, leftover if leftover is not None else -(-2 * height // 3)
    is_slow = leftover and leftover * max(tile.unroll for tile in tiles) < _BUSY_ACCUMULATORS
    if leftover and is_slow and not loop.aligned and (constant(whole) or 0) > 0:
        whole, short = whole - 1, -(-(height + leftover) // 2)
    middle = start + whole * height
    longest = constant_upper_bound(trips)
    has_whole = whole != build.ZERO and (longest is None or longest >= height)

    def write_block(block: Expr) -> None:
        is_whole = build.lt(block, whole) if has_whole else build.FALSE
        first = start + block * height
        rows = [Row({loop.var: first + row}) for row in range(height)]
        out.branch(
            is_whole if short else build.TRUE,
            partial(_write_rows, out, loop, loop.body, rows, (first, first + height)),
            partial(
                _write_short,
                out,
                loop,
                middle + (block - whole) * short,
                short,
                residue(stop - middle, short or 1) == 0,
            ),
        )

    count = whole + ceil_div(stop - middle, short) if short else whole
    out.branch(
        build.lt(start, stop) if short else build.TRUE,
        partial(out.repeat, loop, build.ZERO, count, write_block, loop.parallel),
    )


def _has_whole_columns(columns: For) -> bool:
    origin, size = build.ZERO if columns.aligned else columns.start, columns.lanes * columns.unroll
    return residue(columns.start - origin, size) == residue(columns.stop - origin, size) == 0


def _write_partial_block(out: Emitter, loop: For, origin: Expr, starts_whole: bool, block: Expr) -> None:
    """A block some of whose rows may not exist. It then runs in the same code as the edge of the columns."""
    first = origin + block * loop.unroll
    low = first if starts_whole else build.maximum(first, loop.start)
    rows = [
        Row({loop.var: first + row}, build.le(low, first + row) & build.lt(first + row, loop.stop))
        for row in range(loop.unroll)
    ]
    if starts_whole:
        rows[0] = replace(rows[0], exists=build.TRUE)
    _write_rows(out, loop, loop.body, rows, (low, build.minimum(first + loop.unroll, loop.stop)))


def _write_short(out: Emitter, loop: For, first: Expr, height: int, is_exact: bool) -> None:
    """A tile of fewer rows, at the end of the loop. Rows past the end repeat the last one."""
    first, rows = out.bind(loop.var.name, first), list[Row]()
    for row in (first + offset for offset in range(height)):
        if is_exact or not rows:
            rows.append(Row({loop.var: row}))
        else:
            clamped = out.bind(loop.var.name, build.minimum(row, loop.stop - 1))
            rows.append(Row({loop.var: clamped}, live=build.lt(row, loop.stop)))
    body = rewrite(loop.body, lambda node: () if isinstance(node, Prefetch) else None)
    _write_rows(out, loop, body, rows, (first, build.minimum(first + height, loop.stop)))


def _write_rows(out: Emitter, loop: For, body: Body, rows: Sequence[Row], limits: tuple[Expr, Expr]) -> None:
    """The real rows are those between the `limits`."""
    for statement in body:
        if not is_tile(statement, loop):
            out.emit(replace(plain(loop), start=limits[0], stop=limits[1], body=(statement,), parallel=False))
        elif isinstance(statement, If):
            arms = (partial(_write_rows, out, loop, arm, rows, limits) for arm in (statement.then, statement.otherwise))
            out.branch(statement.condition, *arms)
        elif isinstance(statement, For):
            write_blocks(out, statement, rows)
