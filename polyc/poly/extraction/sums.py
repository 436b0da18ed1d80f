"""Tell a floating-point sum from an element-wise update that happens to add.

Both read `x += t`. It is a sum only if a loop adds several terms to one cell and nothing looks at the cell between
them. A sum may be reordered and may fuse its products; an update rounds as it is written.

    for k: C[i, j] += A[i, k] * B[k, j]          a sum over k
    for i: y[i] += a * x[i]                      an update: each cell gets one term
    for t: x += dt * v; v -= dt * x              updates: each partial result is read
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyc.ir import Buffer, Var
from polyc.poly import sets
from polyc.poly.analysis.dependences import Dependence, between
from polyc.poly.model.reductions import with_reductions
from polyc.poly.model.scop import Scop, Statement


def with_updates_in_order(scop: Scop) -> Scop:
    """Take the mark of a reduction from each floating-point addition that is no part of a sum."""
    if scop.mode.is_fast:
        return scop
    additions = [(statement, buffer) for statement in scop.statements.values() for buffer in _added_to(statement)]
    depths = {addition: _depth_of_sum(scop, *addition) for addition in additions}
    sums = [(statement, buffer, depth) for (statement, buffer), depth in depths.items() if depth is not None]
    statements = dict(scop.statements)
    for statement, buffer in additions:
        # Within the loop of a sum, any other addition to the array is one more term.
        if not any(
            buffer == summed and statement.source.shared_depth(other.source) > depth for other, summed, depth in sums
        ):
            statements[statement.name] = _in_order(statements[statement.name], buffer)
    return replace(scop, statements=statements)


def _added_to(statement: Statement) -> Iterator[Buffer]:
    added = (access.buffer for access in statement.accesses if access.reduction == "add")
    return (buffer for buffer in dict.fromkeys(added) if buffer.dtype.is_float)


def _in_order(statement: Statement, buffer: Buffer) -> Statement:
    body = with_reductions(statement.body, lambda store, _: store.buffer != buffer and store.reduction is not None)
    return replace(statement, body=body)


def _depth_of_sum(scop: Scop, statement: Statement, buffer: Buffer) -> int | None:
    """The depth of the innermost loop that adds to one cell again and again, unless the cell is used in between."""
    repeats = [d for d in between(scop, statement, statement) if d.reduction and d.buffer == buffer]
    for depth in reversed(range(len(statement.source.levels))):
        if any(d.where(d.together(statement.source, statement.source, depth)) is not None for d in repeats):
            inside = (s for s in scop.statements.values() if s.source.shared_depth(statement.source) > depth)
            return None if any(_interrupts(scop, other, statement, buffer, depth) for other in inside) else depth
    return None


def _interrupts(scop: Scop, other: Statement, adder: Statement, buffer: Buffer, depth: int) -> bool:
    """Is there a chain adder -> other -> adder on the array, within one iteration of the `depth` outermost loops?"""

    def uses(source: Statement, sink: Statement) -> Iterator[Dependence]:
        return (d for d in between(scop, source, sink) if not d.reduction and d.buffer == buffer)

    earlier = {var: Var(f"{var.name}''") for var in adder.iterators}
    for before in uses(adder, other):
        first = before.where(before.together(adder.source, other.source, depth))
        if first is None or not before.first[0].reduction:
            continue
        # { adder'', other } meets { other, adder' }
        first = sets.rename(sets.rename(first, earlier), {primed: var for var, primed in other.primed.items()})
        for after in uses(other, adder):
            if after.first != before.second or not after.second[0].reduction:
                continue
            second = after.where(after.together(other.source, adder.source, depth))
            if second is not None and not first.is_disjoint(second):
                return True
    return False
