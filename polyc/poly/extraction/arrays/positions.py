"""A running extreme with its position, kept for a whole array at once, makes one test and counts in 32 bits.

    for j: at[j] = 0                                        for j: hit[j] = int32(0)
    for i in range(1, n):                                   for i in range(1, n):
        for j: at[j] = at[j] if stays(i, j) else i     ->       for j: s = stays(i, j)
        for j: best[j] = x[i, j] if at[j] == i else best[j]            hit[j] = hit[j] if s else int32(i)
                                                                       best[j] = best[j] if s else x[i, j]
                                                            for j: at[j] = hit[j]

No earlier round has stored i, so `at[j] == i` just where the test fails. The next round then waits for one comparison
and not for two, and positions no longer halve the lanes of 32-bit values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from polyc.ir import INDEX, Allocate, Body, Buffer, Const, DType, Expr, For, Guard, If, Load, Op, Stmt, Store, build
from polyc.ir.traversal import find, free_vars, fresh_name, is_pure
from polyc.poly import sets
from polyc.poly.extraction.arrays.contexts import Context, map_bodies, perfect_nest

_NARROW = DType.INT32


def with_narrow_positions(body: Body, taken: set[str]) -> Body:
    """For a normalized body. New arrays avoid the `taken` names."""

    def visit(statements: Body, context: Context) -> Body:
        result: list[Stmt] = []
        for statement in statements:
            statement = map_bodies(statement, context, visit)
            if result and isinstance(statement, For) and (narrowed := _narrowed(result[-1], statement, taken)):
                result[-1] = narrowed
            else:
                result.append(statement)
        return tuple(result)

    return visit(body, Context(sets.UNIVERSE, {}))


def _narrowed(start: Stmt, rounds: For, taken: set[str]) -> Stmt | None:
    if len(rounds.body) != 2 or rounds.step != 1 or not isinstance(rounds.start, Const) or not is_pure(rounds.stop):
        return None
    (box, clear), (box_1, note), (box_2, keep) = map(perfect_nest, (start, *rounds.body))
    if not (box and box == box_1 == box_2 and all(isinstance(store, Store) for store in (clear, note, keep))):
        return None
    assert isinstance(clear, Store) and isinstance(note, Store) and isinstance(keep, Store)
    at, best, counter = Load(note.buffer, note.indices), Load(keep.buffer, keep.indices), rounds.var
    match clear.value, note.value, keep.value:
        case Const(first), Op("where", (stays, old, new)), Op("where", (is_hit, term, kept)):
            is_extreme = (old, new, is_hit, kept) == (at, counter, build.eq(at, counter), best)
        case _:
            return None
    if not is_extreme or Load(clear.buffer, clear.indices) != at or not 0 <= first < rounds.start.value <= 1:
        return None
    if not _are_apart(box, at, best, (stays, term)) or find(rounds, Guard) or counter in free_vars(best):
        return None

    def local(stem: str, dtype: DType, shape: tuple[Expr, ...] = ()) -> Buffer:
        taken.add(name := fresh_name(stem, taken))
        return Buffer(name, dtype, shape)

    hit, test = local("hit", _NARROW, at.buffer.shape)[at.indices], local("stays", stays.dtype)[()]
    updates = (
        Store(test.buffer, (), stays, note.location),
        Store(hit.buffer, hit.indices, build.where(test, hit, build.cast(counter, _NARROW)), note.location),
        replace(keep, value=build.where(test, best, term)),
    )
    narrow = (
        _nest(box, Store(hit.buffer, hit.indices, build.const(first, _NARROW), clear.location)),
        replace(rounds, body=(_nest(box, Allocate(test.buffer, updates, note.location)),)),
        _nest(box, replace(clear, value=build.cast(hit, INDEX))),
    )
    fits, result = build.le(rounds.stop, _NARROW.limits[1]), Allocate(hit.buffer, narrow, rounds.location)
    return result if fits == build.TRUE else If(fits, (result,), (start, rounds), rounds.location)


def _are_apart(box: Sequence[For], at: Load, best: Load, values: tuple[Expr, ...]) -> bool:
    """Does each point of the box have a position and an extreme of its own, and read no other point's?"""
    counters = {loop.var for loop in box}
    loads = [load for load in find(values, Load) if load.buffer in (at.buffer, best.buffer)]
    return (
        at.buffer != best.buffer
        and not (at.buffer.overlap or best.buffer.overlap)
        and counters <= set(at.indices) & set(best.indices)
        and all(map(is_pure, (*at.indices, *best.indices, *(end for loop in box for end in (loop.start, loop.stop)))))
        and all(load == best for load in loads)
    )


def _nest(loops: Sequence[For], statement: Stmt) -> Stmt:
    for loop in reversed(loops):
        statement = replace(loop, body=(statement,), location=statement.location)
    return statement
