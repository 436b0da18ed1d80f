"""Subscripts that are clamped, wrapped or tested at an array's borders are plain everywhere else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from polyc.ir import BOOL, INDEX, Body, Buffer, Const, Expr, For, Guard, Let, Load, Op, Select, Stmt, Store, build
from polyc.ir.analysis.bounds import Scope, constant_upper_bound
from polyc.ir.traversal import conjuncts, free_vars, map_body, map_children, names, walk
from polyc.vector.analysis.effects import has_loops, statements
from polyc.vector.analysis.indices import constant, greatest, least
from polyc.vector.analysis.loops import plain
from polyc.vector.lanes.splitting import excess_of, taken_arm, threshold

#: A border of fewer iterations than this is thin, in a loop of at least so many vectors.
_THIN, _LONG = 32, 16

#: Says whether an expression differs between lanes.
Varies = Callable[[Expr], bool]


def peel_borders(loop: For, around: Sequence[For], write: Callable[[For], Body]) -> Body | None:
    """Split a vector loop into an interior, where no clamp, wrap or test of the counter has any effect, and its ends.

        for j in range(n):                         =>   for j in range(n - 2):
            for k in range(3):                              for k in range(3):
                y[j] += x[min(j + k, n - 1)]                    y[j] += x[j + k]
                                                        for j in range(max(n - 2, 0), n):  # plain
                                                            (as before)

    A border that may be wide keeps its lanes, and is expanded by `write`. The loops `around` must all be plain.
    """
    interior = _Interior(loop)
    body = interior.body()
    if not interior.cuts:
        return None
    start = greatest([loop.start, *(cut.at for cut in interior.cuts if not cut.ends)])
    stop = least([loop.stop, *(cut.at for cut in interior.cuts if cut.ends)])
    if not all(map(interior.is_thin, interior.cuts)):
        stop = build.maximum(stop, loop.start)  # a far limit must not make the length wrap

    def border(first: Expr, last: Expr, width: Expr) -> Body:
        if width == build.ZERO:
            return ()
        piece, most = replace(loop, start=first, stop=last, unroll=1), constant_upper_bound(width, around)
        return (replace(plain(piece), parallel=False),) if most is not None and most < _THIN else write(piece)

    return (
        *border(loop.start, build.minimum(start, loop.stop), start - loop.start),
        replace(loop, start=start, stop=stop, body=body),
        *border(build.maximum(start, stop), loop.stop, loop.stop - stop),
    )


def interior_load(load: Load, varies: Varies) -> tuple[Load, list[Expr]]:
    """The load as it is away from the borders, and the conditions under which the two are the same.

        x[min(j + 1, n - 1)]   =>   x[j + 1], if j + 1 <= n - 1

    This serves where no loop can be split: in a register tile, or where data say how far off the border is.
    """
    conditions: list[Expr] = []

    def unclamped(index: Expr) -> Expr:
        if not varies(index):
            return index
        if isinstance(index, Guard):
            return build.guard(index.condition, unclamped(index.value), index.fault)
        if isinstance(index, Op) and (index.name in ("add", "sub") or _usual(index, varies)):
            index = map_children(index, unclamped)
        if usual := _usual(index, varies):
            conditions.append(usual[1])
            return usual[0]
        return index

    return Load(load.buffer, tuple(map(unclamped, load.indices))), conditions


def _usual(index: Expr, varies: Varies) -> tuple[Expr, Expr] | None:
    """What a clamp or a choice in a subscript gives away from the borders, and the condition for that."""
    match index:
        case Op("min" | "max", (first, second)) if varies(first) != varies(second):
            return _cases(index)[varies(second)]
        case Select() if not any(isinstance(node, Guard) for node in walk(index)):
            arms = (index.then, index.condition), (index.otherwise, ~index.condition)
            return min(arms, key=lambda arm: (not varies(arm[0]), len(list(walk(arm[0])))))
    return None


def _cases(op: Op) -> list[tuple[Expr, Expr]]:
    """Simpler values that an operation on indices may have, each with a condition that is enough for it."""
    first, last = op.args[0], op.args[-1]
    match op.name:
        case "min":
            return [(first, build.le(first, last)), (last, build.le(last, first))]
        case "max":
            return [(first, build.le(last, first)), (last, build.le(first, last))]
        case "abs":
            return [(first, build.le(0, first)), (-first, build.le(first, 0))]
        case "lt" | "le":
            return [(build.TRUE, op), (build.FALSE, ~op)]
        case "eq" | "ne":
            return [(Const(op.name == "ne", BOOL), build.lt(*pair)) for pair in ((first, last), (last, first))]
        # A remainder by a small constant lays out channels or panels.
        case "mod" if (constant(last) or _THIN + 1) > _THIN:
            return [(first, build.le(0, first) & build.lt(first, last))]
    return []


@dataclass(frozen=True)
class _Cut:
    """The counter value at which the interior starts, or at which it `ends`."""

    at: Expr
    ends: bool


class _Interior:
    """Simplifies the body of a loop, and collects the cuts between which that is right."""

    def __init__(self, loop: For) -> None:
        self.loop = loop
        self.cuts: list[_Cut] = []
        self.moving = {loop.var.name}
        for let in statements(loop.body, Let):
            if self._varies(let.value):
                self.moving.add(let.var.name)
        longest = constant_upper_bound(loop.stop - loop.start)
        if not loop.aligned and (longest is None or longest >= _LONG * loop.lanes):
            self.widest = max(_THIN, loop.lanes) - 1
        else:
            # In a short loop around others, masks cost less than plain iterations.
            self.widest = 0 if has_loops(loop.body) else loop.lanes - 1

    def body(self) -> Body:
        return self._within(self.loop.body, Scope({self.loop.var, *free_vars(self.loop)}))

    def is_thin(self, cut: _Cut) -> bool:
        width = constant_upper_bound(self.loop.stop - cut.at if cut.ends else cut.at - self.loop.start)
        return width is not None and width <= self.widest

    def _varies(self, expr: Expr) -> bool:
        return not self.moving.isdisjoint(names(expr))

    def _within(self, body: Body, scope: Scope) -> Body:
        @cache
        def expression(expr: Any, is_subscript: bool = False) -> Any:
            if isinstance(expr, Buffer) or not self._varies(expr):
                return expr
            is_inside = isinstance(expr, Load) or is_subscript
            expr = map_children(expr, lambda child: expression(child, is_inside))
            return self._simplified(expr, scope, is_subscript)

        def statement(node: Stmt) -> Stmt | Body:
            if isinstance(node, Store):
                indices = tuple(expression(index, True) for index in node.indices)
                return replace(node, indices=indices, value=expression(node.value))
            if isinstance(node, For | Let):
                head = map_children(replace(node, body=()), expression)
                return replace(head, body=self._within(node.body, scope.inside(head)))
            node = map_children(node, lambda child: statement(child) if isinstance(child, Stmt) else expression(child))
            arm = taken_arm(node)
            return node if arm is None else arm

        return map_body(body, statement)

    def _simplified(self, expr: Expr, scope: Scope, is_subscript: bool) -> Expr:
        """Anything is worth a thin border. A subscript that would need a gather is worth one of any width."""
        if isinstance(expr, Op) and expr.args[0].dtype is INDEX:
            for value, condition in _cases(expr):
                if (cuts := self._cuts_for(condition, scope)) and all(map(self.is_thin, cuts)):
                    self.cuts += cuts
                    return value
        if is_subscript and expr.dtype is INDEX and (usual := _usual(expr, self._varies)):
            if cuts := self._cuts_for(usual[1], scope):
                self.cuts += cuts
                return usual[0]
        return expr

    def _cuts_for(self, condition: Expr, scope: Scope) -> list[_Cut] | None:
        """The cuts between which the condition holds in all iterations of the inner loops."""
        cuts = []
        for test in conjuncts(condition):
            excess = excess_of(test)
            if (found := threshold(excess and scope.upper(excess), self.loop.var)) is None:
                return None
            cuts.append(_Cut(*found))
        return cuts
