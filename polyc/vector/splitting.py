"""Cutting the range of a vector loop where a condition on its counter changes, so that no piece needs a mask for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from polyc.ir import BOOL, INDEX, Body, Const, Expr, For, If, Op, Stmt, build
from polyc.ir.linear import linear
from polyc.ir.traversal import find, map_children, rewrite, substitute
from polyc.vector.bounds import has_pure_bounds, is_moderate
from polyc.vector.effects import Region, has_loops, has_permissions, mentions, statements


def split_at_conditions(body: Body, gang: Region | None = None) -> Body:
    """`gang` is the outermost enclosing loop that runs in lock step."""

    def visit(node: Any) -> Any:
        if not isinstance(node, Stmt) or not has_loops(node):
            return node
        if not isinstance(node, For):
            return map_children(node, visit)
        if node.lanes > 1 and (pieces := _pieces(node, gang or Region(node))):
            return split_at_conditions(pieces, gang)
        inner_gang = gang or (Region(node) if has_permissions(node) else None)
        return replace(node, body=split_at_conditions(node.body, inner_gang))

    return tuple(part for visited in map(visit, body) for part in (visited if type(visited) is tuple else (visited,)))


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
    excess = _excess(test)
    assert excess is not None
    answers: dict[Expr | None, Expr] = {excess: Const(answer, BOOL), 1 - excess: Const(not answer, BOOL)}
    known = {other: answers[own] for other in find(body, Op) if (own := _excess(other)) in answers}
    return rewrite(substitute(body, known), _taken_arm)


def _taken_arm(node: Any) -> Body | None:
    if isinstance(node, If) and isinstance(node.condition, Const):
        return node.then if node.condition.value else node.otherwise
    return None
