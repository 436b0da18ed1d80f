"""A loop that was unrolled by hand is rolled up again, so that its accesses are contiguous.

for i in range(0, n, 2):             for i in range(2 * ((n + 1) // 2)):
    y[i] += x[i]                ->       y[i] += x[i]
    y[i + 1] += x[i + 1]
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from polyc.ir import Body, For, If, Load, Op, Stmt, Store
from polyc.ir.traversal import buffers_read, is_pure, rewrite, substitute
from polyc.poly.model.control import trip_count
from polyc.source import NOWHERE


def rerolled(loop: For) -> Body | None:
    if abs(loop.step) == 1:
        return None
    for body in (loop.body, tuple(part for statement in loop.body for part in _term_by_term(statement))):
        plain = rewrite(body, lambda node: replace(node, location=NOWHERE) if isinstance(node, Store | If) else None)
        for length in range(1, len(body) // 2 + 1):
            copies = len(body) // length
            if len(body) % length or loop.step % copies:
                continue
            step = loop.step // copies
            shifted = (substitute(plain[:length], {loop.var: loop.var + copy * step}) for copy in range(copies))
            if all(each == plain[copy * length : (copy + 1) * length] for copy, each in enumerate(shifted)):
                # A prange promises nothing about the copies within one iteration, so this is a plain loop.
                stop = loop.start + trip_count(loop) * loop.step
                return (For(loop.var, loop.start, stop, body[:length], step, loop.label, loop.location),)
    return None


def _term_by_term(statement: Stmt) -> Iterator[Stmt]:
    """`s = s + a + b` as `s += a; s += b`, which rounds alike."""
    match statement:
        case Store(buffer, indices, Op(name, (Op(inner) as first, term)) as value) if name == inner:
            is_fixed = all(map(is_pure, indices)) and not buffer.overlap and first.dtype is value.dtype
            if is_fixed and buffer in buffers_read(first) - buffers_read(term):
                yield from _term_by_term(replace(statement, value=first))
                statement = replace(statement, value=replace(value, args=(Load(buffer, indices), term)))
    yield statement
