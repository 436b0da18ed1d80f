"""Where a statement stands: the loops and the conditions around it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import islpy as isl

from polyc.ir import Body, Expr, For, If, Stmt, Store, Var
from polyc.ir.interpreter import evaluator
from polyc.ir.traversal import conjuncts, free_vars, is_pure, nested
from polyc.poly import sets
from polyc.poly.model.control import is_affine, loop_conditions
from polyc.poly.model.reductions import accumulation_of

#: Skipping a smaller share of a nest does not repay the ragged edges of what is left.
_LEAST_SHARE = 0.25
_SHORTEST_LOOP = 32


@dataclass(frozen=True)
class Context:
    """`known` holds of the sizes, and `estimates` are their typical values."""

    known: isl.Set
    estimates: Mapping[str, int]
    loops: tuple[For, ...] = ()
    conditions: tuple[Expr, ...] = ()

    def inside(self, loop: For) -> Context:
        return replace(self, loops=(*self.loops, loop))

    def under(self, condition: Expr) -> Context:
        return replace(self, conditions=(*self.conditions, condition))

    @property
    def counters(self) -> tuple[Var, ...]:
        return tuple(loop.var for loop in self.loops)

    @cached_property
    def points(self) -> isl.Set:
        """The values of the counters that get here, and perhaps more: what is not affine is left out."""
        facts = (*(bound for loop in self.loops for bound in loop_conditions(loop)), *self.conditions)
        parts = (part for fact in facts for part in conjuncts(fact))
        return self.known & sets.where(*(part for part in parts if is_affine(part, self.counters)))

    def is_worth_skipping(self, condition: Expr) -> bool:
        """Does it hold on a good share of some long loops, at the typical sizes? A coarse grid of them is tried."""
        loops = [loop for loop in self.loops if loop.var in free_vars(condition)]
        bounds = tuple(bound for loop in loops for bound in (loop.start, loop.stop))
        unknown = {var.name for var in free_vars((condition, *bounds))} - {loop.var.name for loop in loops}
        if not 0 < len(loops) <= 2 or not all(map(is_pure, bounds)) or not unknown <= self.estimates.keys():
            return False
        points = [dict(self.estimates)]
        for loop, count in zip(loops, (7, 8)):
            first, last = evaluator(loop.start), evaluator(loop.stop)
            if not set(free_vars((loop.start, loop.stop))).isdisjoint(self.counters):
                return False
            start, length = first(points[0]), last(points[0]) - first(points[0])
            if length < _SHORTEST_LOOP:
                return False
            values = [start + length * (2 * k + 1) // (2 * count) for k in range(count)]
            points = [{**point, loop.var.name: value} for point in points for value in values]
        return sum(map(bool, map(evaluator(condition), points))) >= _LEAST_SHARE * len(points)


def _arms(statement: Stmt, context: Context) -> Iterator[tuple[str, Context]]:
    """The fields of a statement that hold bodies, each with its context."""
    if isinstance(statement, If):
        yield "then", context.under(statement.condition)
        yield "otherwise", context.under(~statement.condition)
    elif nested(statement):
        yield "body", context.inside(statement) if isinstance(statement, For) else context


def map_bodies(statement: Stmt, context: Context, change: Callable[[Body, Context], Body]) -> Stmt:
    """The statement with each of its bodies changed."""
    result: Any = statement
    for field, inner in _arms(statement, context):
        if (new := change(getattr(statement, field), inner)) != getattr(statement, field):
            result = replace(result, **{field: new})
    return result


def placed(body: Body, context: Context) -> Iterator[tuple[Stmt, Context]]:
    """Every statement, parents first."""
    for statement in body:
        yield statement, context
        for field, inner in _arms(statement, context):
            yield from placed(getattr(statement, field), inner)


def perfect_nest(statement: Stmt) -> tuple[list[For], Stmt]:
    """The loops, without their bodies and lines, and the one statement inside them."""
    loops = []
    while isinstance(statement, For) and len(statement.body) == 1:
        loops.append(For(statement.var, statement.start, statement.stop, (), statement.step, statement.label))
        statement = statement.body[0]
    return loops, statement


def is_fold(statement: Stmt, context: Context) -> bool:
    """Does it combine terms into an element that the innermost loop leaves in place?"""
    return (
        isinstance(statement, Store)
        and bool(context.loops)
        and context.loops[-1].var not in free_vars(statement.indices)
        and accumulation_of(statement) is not None
    )
