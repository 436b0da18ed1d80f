"""Index-set splitting and peeling: cutting a vector loop where a test of its counter changes, to avoid masks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from polyc.ir import BOOL, INDEX, Body, Const, Expr, For, If, Op, Stmt, build
from polyc.ir.algebra import linear
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import find, map_body, map_children, rewrite, substitute
from polyc.vector.analysis.effects import Region, has_loops, mentions, runs_in_lockstep, statements
from polyc.vector.analysis.indices import is_moderate
from polyc.vector.analysis.loops import has_pure_bounds, plain


def split_at_conditions(body: Body, gang: Region | None = None) -> Body:
    """Split vector loops at the counter value where a branch changes its outcome.

        for j in range(n):   =>   for j in range(min(n, m)):    S(j)
            if j < m: S(j)        for j in range(max(0, m), n): T(j)
            else:     T(j)

    `gang` is the outermost enclosing loop that runs in lock step.
    """

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not has_loops(node):
            return node
        if not isinstance(node, For):
            return map_children(node, visit)
        if node.lanes > 1 and (pieces := _pieces(node, gang or Region(node))):
            return split_at_conditions(pieces, gang)
        inner_gang = gang or (Region(node) if runs_in_lockstep(node) else None)
        return replace(node, body=split_at_conditions(node.body, inner_gang))

    return map_body(body, visit)


def _pieces(loop: For, gang: Region) -> Body | None:
    """Split where that frees inner loops from a branch, and does not copy them."""
    if loop.step != 1 or not has_pure_bounds(loop):
        return None
    for branch in loop.body:
        if not isinstance(branch, If):
            continue
        for test in _conjuncts(branch.condition):
            if (found := _threshold(test, loop)) is None:
                continue
            cut, holds_below = found
            below = replace(loop, stop=build.minimum(loop.stop, cut), body=_assuming(loop.body, test, holds_below))
            above = replace(
                loop, start=build.maximum(loop.start, cut), body=_assuming(loop.body, test, not holds_below)
            )
            pieces = tuple(piece for piece in (below, above) if piece.body)
            copies_loops = _count_loops(below.body + above.body) > _count_loops(loop.body)
            # Rows in lock step must all change pieces at the same counter value.
            if len(pieces) == 1 or has_loops(branch) and not copies_loops and gang.is_invariant(cut):
                return pieces
    return None


def peel_borders(loop: For) -> Body | None:
    """Peel the first or last few iterations of an innermost loop, if a test differs only in those.

        for j in range(n):                    =>   for j in range(min(1, n)):  # plain
            y[j] = x[j - 1] if j > 0 else 0            y[j] = x[j - 1] if j > 0 else 0
                                                   for j in range(1, n):
                                                       y[j] = x[j - 1]

    No loop around this one may still be marked to run in lock step.
    """
    region, start, stop, body = Region(loop), loop.start, loop.stop, loop.body
    for test in find(loop.body, Op):
        changes = _changes(test, loop)
        if not changes or not region.is_invariant(changes[0][0]):
            continue
        (first_cut, first_answer), (last_cut, answer_before_last) = changes[0], changes[-1]
        if _is_few(last_cut - loop.start, loop):
            start, body = build.maximum(start, last_cut), _assuming(body, test, not answer_before_last)
        elif _is_few(loop.stop - first_cut, loop):
            stop, body = build.minimum(stop, first_cut), _assuming(body, test, first_answer)
    if body == loop.body:
        return None
    border = replace(plain(loop), parallel=False)
    head = () if start == loop.start else (replace(border, stop=build.minimum(start, loop.stop)),)
    tail = () if stop == loop.stop else (replace(border, start=build.maximum(start, stop)),)
    return (*head, replace(loop, start=start, stop=stop, body=body), *tail)


def _is_few(count: Expr, loop: For) -> bool:
    most = constant_upper_bound(count)
    return most is not None and most < loop.lanes


def _changes(test: Op, loop: For) -> list[tuple[Expr, bool]]:
    """In order, the counter values at which the test changes its answer, each with the answer just before."""
    if test.name not in ("eq", "ne") or test.args[0].dtype is not INDEX:
        return [found] if (found := _threshold(test, loop)) else []
    if (found := _threshold(Op("le", test.args, BOOL), loop)) is None:
        return []
    equal_at = found[0] - int(found[1])
    return [(equal_at, test.name == "ne"), (equal_at + 1, test.name == "eq")]


def _count_loops(body: Body) -> int:
    return len(list(statements(body, For)))


def _conjuncts(condition: Expr) -> Iterator[Expr]:
    if isinstance(condition, Op) and condition.name == "and":
        for part in condition.args:
            yield from _conjuncts(part)
    else:
        yield condition


def _excess(test: Expr) -> Expr | None:
    """The e for which a comparison of indices says e <= 0."""
    if isinstance(test, Op) and test.name in ("lt", "le") and test.args[0].dtype is INDEX and is_moderate(test):
        return test.args[0] - test.args[1] + int(test.name == "lt")
    return None


def _threshold(test: Expr, loop: For) -> tuple[Expr, bool] | None:
    """The counter value from which on the test gives its other answer, and the answer that it gives below that."""
    if (excess := _excess(test)) is None:
        return None
    slope = linear(excess).terms.get(loop.var, 0)
    rest = excess - loop.var * slope
    if abs(slope) != 1 or mentions(rest, loop.var):
        return None
    return (1 - rest, True) if slope == 1 else (rest, False)


def _assuming(body: Body, test: Expr, answer: bool) -> Body:
    """`body`, given the answer to the test and so to its opposite."""
    known: dict[Expr, Expr] = {test: Const(answer, BOOL)}
    if (excess := _excess(test)) is not None:
        answers: dict[Expr | None, Expr] = {excess: Const(answer, BOOL), 1 - excess: Const(not answer, BOOL)}
        known |= {other: answers[own] for other in find(body, Op) if (own := _excess(other)) in answers}
    return rewrite(substitute(body, known), _taken_arm)


def _taken_arm(node: Any) -> Body | None:
    if isinstance(node, If) and isinstance(node.condition, Const):
        return node.then if node.condition.value else node.otherwise
    return None
