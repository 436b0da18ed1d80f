"""Loop bounds and bounding boxes for integer sets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polyc.errors import InternalError
from polyc.ir import Body, Const, Expr, For, If, Let, Op, Stmt, Var, build
from polyc.ir.algebra import Linear
from polyc.ir.traversal import free_vars, fresh_name, substitute, walk
from polyc.poly import sets


@dataclass(frozen=True)
class Range:
    """Where `condition` holds, a variable lies between the greatest of `lowers` and the least of `uppers`, inclusive.

    `context` is a convex set that holds for every such value.
    """

    lowers: tuple[Expr, ...]
    uppers: tuple[Expr, ...]
    condition: Expr
    context: isl.Set

    @property
    def first(self) -> Expr:
        return build.maximum(*self.lowers)

    @property
    def stop(self) -> Expr:
        return build.minimum(*(upper + 1 for upper in self.uppers))

    @property
    def only_value(self) -> Expr | None:
        return self.lowers[0] if len(self.lowers) == 1 and self.lowers == self.uppers else None

    def box(self) -> tuple[Expr, Expr]:
        """An offset and a size that cover the range. The size is a constant if it can be."""
        spans = [(upper - lower + 1, lower) for lower in self.lowers for upper in self.uppers]
        constant = [(int(size.value), lower) for size, lower in spans if isinstance(size, Const)]
        if constant:
            size, lower = min(constant, key=lambda span: span[0])
            return lower, build.const(max(size, 0))
        return self.first, build.maximum(self.stop - self.first, 0)


def range_of(var: Var, shadows: Iterable[isl.Set], context: isl.Set) -> Range | None:
    """A range that covers `var` in all the sets, which have no divisions and no inner variables. None if empty."""
    points = sets.union(shadow & context for shadow in shadows).remove_divs()
    if points.is_empty():
        return None
    pieces = points.get_basic_sets()
    hull = pieces[0] if len(pieces) == 1 else points.simple_hull()
    lowers, uppers, others = _sides(var, hull, context)
    if not lowers or not uppers:  # as with 0 <= i < n beside 0 <= i < m
        sides = [_sides(var, piece, context) for piece in pieces]
        if not all(low and high for low, high, _ in sides):
            raise InternalError(f"{var.name} is unbounded in {points}")
        lowers = lowers or [build.minimum(*dict.fromkeys(build.maximum(*low) for low, _, _ in sides))]
        uppers = uppers or [build.maximum(*dict.fromkeys(build.minimum(*high) for _, high, _ in sides))]
    return Range(tuple(lowers), tuple(uppers), build.all_of(others), context & isl.Set.from_basic_set(hull))


def _sides(var: Var, convex: isl.BasicSet, context: isl.Set) -> tuple[list[Expr], list[Expr], list[Expr]]:
    """The lower bounds on a variable, its upper bounds, and the other constraints, leaving out what is known."""
    (novel,) = isl.Set.from_basic_set(convex.remove_redundancies()).gist(context).remove_divs().get_basic_sets()
    lowers, uppers, others = [], [], []
    forms = sets.constraints(novel)
    for form in forms:
        coefficient = form.terms.get(var, 0)
        rest = form - Linear({var: 1}) * coefficient
        if coefficient > 0:
            lowers.append((coefficient - 1 - rest.expr()) // coefficient)
        elif coefficient < 0:
            uppers.append(rest.expr() // -coefficient)
        elif form * -1 not in forms[: forms.index(form)]:
            left = Linear({atom: -c for atom, c in form.terms.items() if c < 0}, max(0, -form.constant))
            others.append((build.eq if form * -1 in forms else build.le)(left.expr(), (form + left).expr()))
    return lowers, uppers, others


def guarded(condition: Expr, body: Body) -> Body:
    if condition == build.TRUE or not body:
        return body
    return () if condition == build.FALSE else (If(condition, body),)


def guarded_by(points: isl.Set, context: isl.Set, body: Body) -> Body:
    """`body`, run only in `points`, where `context` is known to hold."""
    return guarded(sets.to_condition(points.gist(context)), body)


def named(loop: For, label: str, reserved: set[str]) -> For:
    """The loop with its placeholder counter renamed after its label."""
    bound = {node.var.name for node in walk(loop.body) if isinstance(node, For | Let)}
    var = Var(fresh_name(label, reserved | bound | {free.name for free in free_vars(loop.body)}))
    return replace(loop, var=var, body=substitute(loop.body, {loop.var: var}), label=label)


def repeated(loop: For, factor: int) -> Body:
    """A loop with a step of ±1 as one over `factor` copies of its body, and one over the iterations left."""
    whole = build.maximum((loop.stop - loop.start) * loop.step, 0) // factor * factor
    edge = loop.start + whole * loop.step
    copies = (substitute(loop.body, {loop.var: loop.var + k * loop.step}) for k in range(factor))
    main = replace(loop, stop=edge, step=factor * loop.step, body=sum(copies, ()))
    return (main,) if edge == loop.stop else (main, replace(loop, start=edge))


def splits_counter(body: Body, counter: Var) -> bool:
    """Does some subscript take the counter modulo a constant, as a layout in panels does?"""
    return any(
        isinstance(node, Op)
        and node.name == "mod"
        and node.args[0] == counter
        and isinstance(node.args[1], Const)
        and node.args[1].value > 2
        for node in walk(body)
    )


def scan(
    points: isl.Set, counters: Sequence[Var], context: isl.Set, statement: Stmt, close: Callable[[For], Stmt]
) -> Body:
    """A nest that runs a statement at each point of a set. `close` finishes each loop."""
    if not counters:
        return guarded_by(points, context, (statement,))
    extent = range_of(counters[0], [sets.shadow(points, counters[1:])], context)
    if extent is None:
        return ()
    body = scan(points, counters[1:], extent.context, statement, close)
    if extent.only_value is not None:
        return guarded(extent.condition, substitute(body, {counters[0]: extent.only_value}))
    return guarded(
        extent.condition, (close(For(counters[0], extent.first, extent.stop, body, location=statement.location)),)
    )


def bounding_box(points: isl.Set, axes: Sequence[Var], context: isl.Set) -> list[tuple[Expr, Expr]]:
    """An offset and a size for each axis of a set, in terms of its other variables."""
    ranges = (
        range_of(axis, [sets.shadow(points, [other for other in axes if other != axis])], context) for axis in axes
    )
    return [extent.box() if extent else (build.ZERO, build.ZERO) for extent in ranges]
