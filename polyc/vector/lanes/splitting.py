"""Index-set splitting: cutting a vector loop where a test of its counter changes, to avoid masks."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from polyc.ir import BOOL, INDEX, Body, Const, Expr, For, If, Op, Stmt, Var, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import conjuncts, find, is_pure, map_body, map_children, rewrite, substitute
from polyc.vector.analysis.effects import Region, has_loops, mentions, runs_in_lockstep, statements
from polyc.vector.analysis.indices import divisor_of, is_moderate
from polyc.vector.analysis.loops import has_pure_bounds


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
        if gang and not runs_in_lockstep(node) and (versions := _unswitched(node, gang)):
            return versions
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
        for test in conjuncts(branch.condition):
            if (found := threshold(excess_of(test), loop.var)) is None:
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


def _unswitched(loop: For, gang: Region) -> If | None:
    """An innermost loop whose branches all make one test, which no lane or iteration changes, for each answer.

    Only straight-line code keeps a recurrence in registers.
    """
    tests = {branch.condition for branch in statements(loop.body, If)}
    if len(tests) != 1 or has_loops(loop.body):
        return None
    (test,) = tests
    if not (is_pure(test) and gang.is_invariant(test)):
        return None
    then, otherwise = (_assuming(loop.body, test, answer) for answer in (True, False))
    if not (then and otherwise):
        return None
    return If(test, (replace(loop, body=then),), (replace(loop, body=otherwise),), loop.location)


def _count_loops(body: Body) -> int:
    return len(list(statements(body, For)))


def excess_of(test: Expr) -> Expr | None:
    """The e for which a comparison of indices says e <= 0."""
    if isinstance(test, Op) and test.name == "not" and (opposite := excess_of(test.args[0])) is not None:
        return 1 - opposite
    if isinstance(test, Op) and test.name in ("lt", "le") and test.args[0].dtype is INDEX and is_moderate(test):
        return test.args[0] - test.args[1] + int(test.name == "lt")
    return None


def threshold(excess: Expr | None, counter: Var) -> tuple[Expr, bool] | None:
    """The counter value from which on `excess <= 0` gives its other answer, and the answer that it gives below that."""
    if excess is None:
        return None
    moving = [(atom, slope) for atom, slope in linear(excess).terms.items() if mentions(atom, counter)]
    if len(moving) != 1 or abs(moving[0][1]) != 1:
        return None
    atom, slope = moving[0]
    rest = excess - atom * slope
    cut = 1 - rest if slope == 1 else rest
    if isinstance(atom, Op) and (divisor := divisor_of(atom, "floordiv")):
        atom, cut = atom.args[0], cut * divisor  # a // d >= c just where a >= c d
    offset = atom - counter
    return None if mentions(offset, counter) else (cut - offset, slope == 1)


def _assuming(body: Body, test: Expr, answer: bool) -> Body:
    """`body`, given the answer to the test and so to its opposite."""
    known: dict[Expr, Expr] = {test: Const(answer, BOOL)}
    if (excess := excess_of(test)) is not None:
        answers: dict[Expr | None, Expr] = {excess: Const(answer, BOOL), 1 - excess: Const(not answer, BOOL)}
        known |= {other: answers[own] for other in find(body, Op) if (own := excess_of(other)) in answers}
    return rewrite(substitute(body, known), taken_arm)


def taken_arm(node: Any) -> Body | None:
    if isinstance(node, If) and isinstance(node.condition, Const):
        return node.then if node.condition.value else node.otherwise
    return None
