"""Simplify index arithmetic in its context, and prove run-time checks away or move them out of loops.

For example:

    for i in range(n):                              check(n <= 0 or n <= len(x))
        check(i < len(x))                      ->   for i in range(n):
        y[i] = x[i + len(x) if i < 0 else i]            y[i] = x[i]

A check c(i) inside loops with domain D becomes the condition on the sizes that D ∩ ¬c is empty.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

import islpy as isl

from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    Expr,
    External,
    Fault,
    For,
    Function,
    Guard,
    If,
    Let,
    Load,
    Op,
    Select,
    Stmt,
    Store,
    Var,
    While,
    Window,
    build,
)
from polyc.ir.traversal import conjuncts, free_vars, is_pure, map_children, names, nested, rewrite, walk
from polyc.poly import sets
from polyc.poly.extraction import flat_subscripts
from polyc.poly.extraction.arrays.copies import without_round_trips
from polyc.poly.extraction.arrays.positions import with_narrow_positions
from polyc.poly.extraction.arrays.unit_axes import without_unit_axes
from polyc.poly.extraction.arrays.unused_work import without_unused_work
from polyc.poly.extraction.flat_arrays import with_guessed_rows
from polyc.poly.extraction.index_tables import without_index_tables
from polyc.poly.extraction.masking import with_masked_products
from polyc.poly.extraction.ranges.narrowing import narrow
from polyc.poly.extraction.ranges.pruning import prune_checks
from polyc.poly.extraction.restructuring.passes import restructured
from polyc.poly.extraction.separation import with_separated_windows
from polyc.poly.model.control import (
    escapes,
    is_affine,
    is_affine_loop,
    loop_conditions,
    raises,
    straight_runs,
)

#: A context that falls into more pieces than this costs more than it can prove.
_MOST_PIECES = 4


def normalize(function: Function) -> Function:
    """The same function, in the form that the scheduler knows best."""
    return respell(simplify(function))


def simplify(function: Function) -> Function:
    """The same statements, with each affine check made once, before anything that it is sure to follow."""
    return replace(function, body=_region(function.body, known_facts(function)))


def respell(function: Function) -> Function:
    """A simplified function, in which statements may have been removed, or given several versions."""
    known, body = known_facts(function), function.body
    if (inlined := without_index_tables(body)) != body:
        body = _region(inlined, known)
    body = restructured(replace(function, body=body), known, _region)
    body = with_guessed_rows(body, known, dict(function.estimates), _region)
    body = with_narrow_positions(without_unit_axes(without_round_trips(body)), set(names(replace(function, body=body))))
    function = without_unused_work(replace(function, body=narrow(prune_checks(body))), known)
    if (separated := with_separated_windows(function)) != function:
        function = simplify(separated)
    return with_masked_products(function)


def simplified(statement: Stmt, known: isl.Set) -> Stmt:
    """A normalized statement, simplified further now that more is known."""
    return _statement(statement, _Place(known))[0] if isinstance(statement, Store) else statement


def known_facts(function: Function) -> isl.Set:
    """What the caller guarantees of the parameters."""
    extents = [extent for param in function.params if isinstance(param, Buffer) for extent in param.shape]
    known = sets.UNIVERSE
    for fact in dict.fromkeys([*function.assumptions, *(build.le(0, extent) for extent in extents)]):
        known = assume(known, fact)
    return known


def assume(known: isl.Set, condition: Expr) -> isl.Set:
    """`known`, narrowed by those parts of a condition that keep it convex."""
    for part in conjuncts(condition):
        holds = sets.to_set(part)
        narrowed = known if holds is None else known.intersect(holds).coalesce()
        if narrowed.n_basic_set() == 1:
            known = narrowed
    return known


@dataclass(frozen=True)
class _Place:
    """A point in a region. Control reaches it only where `known` holds; and if `checks` is a list, exactly there."""

    known: isl.Set
    #: What is known at the start of the region.
    entry: isl.Set = sets.UNIVERSE
    counters: tuple[Var, ...] = ()
    checks: list[Check] | None = None
    done: dict[Expr, Expr] = field(default_factory=dict)

    def under(self, condition: Expr, *counters: Var) -> _Place:
        narrowed, checks = self.known, self.checks
        for part in conjuncts(condition):
            holds = sets.to_set(part)
            candidate = None if holds is None else narrowed.intersect(holds).coalesce()
            if candidate is None or candidate.n_basic_set() > _MOST_PIECES:
                checks = None
                continue
            narrowed = candidate
            checks = checks if is_affine(part, self.counters + counters) else None
        return _Place(narrowed, self.entry, self.counters + counters, checks)

    def decide(self, condition: Expr) -> bool | None:
        holds = sets.to_set(condition)
        if holds is None:
            return None
        verdict = True if self.known.is_subset(holds) else False if self.known.is_disjoint(holds) else None
        return flat_subscripts.decide(condition, self.known, self.counters) if verdict is None else verdict


def _region(body: Body, known: isl.Set) -> Body:
    """A body that is not sure to run, or to run to its end: checks rise as far as the start of each straight run."""
    result: list[Stmt] = []
    for run, jump in straight_runs(body):
        checks: list[Check] = []
        statements: list[Stmt] = []
        assumed = 0
        for statement in run:
            statements += _statement(statement, _Place(known, known, (), checks))
            known = reduce(assume, (check.condition for check in checks[assumed:]), known)
            assumed = len(checks)
            if raises(statement):  # It may well be there to give a better error than a later check would.
                result += [*dict.fromkeys(checks), *statements]
                checks, statements, assumed = [], [], 0
        result += [*dict.fromkeys(checks), *statements]
        if jump is not None:
            result += _opaque(jump, _Place(known))
    return tuple(result)


def _body(body: Body, place: _Place) -> Body:
    if place.checks is None:
        return _region(body, place.known)
    for position, statement in enumerate(body[:-1], 1):
        if raises(statement):
            return _body(body[:position], place) + _region(body[position:], place.known)
    return tuple(new for statement in body for new in _statement(statement, place))


def _statement(statement: Stmt, place: _Place) -> Body:
    if isinstance(statement, Store):
        value = _expr(statement.value, place)
        return (replace(statement, indices=tuple(_expr(i, place) for i in statement.indices), value=value),)
    if isinstance(statement, Check):
        remaining = _discharge(statement.condition, statement.fault, place)
        return () if remaining == build.TRUE else (Check(remaining, statement.fault),)
    if isinstance(statement, External):
        operands = tuple(x if isinstance(x, Window) else _expr(x, place) for x in statement.operands)
        return (replace(statement, operands=operands),)
    if isinstance(statement, Allocate):
        return (replace(statement, body=_body(statement.body, place)),)
    if isinstance(statement, Block) and not any(map(escapes, statement.body)):
        return _body(statement.body, place)
    if isinstance(statement, Let):
        return _let(statement, place)
    if isinstance(statement, If):
        condition = _expr(statement.condition, place, decide=False)
        then, otherwise = (
            _body(statement.then, place.under(condition)),
            _body(statement.otherwise, place.under(~condition)),
        )
        return (If(condition, then, otherwise, statement.location),)
    if isinstance(statement, For):
        loop = replace(statement, start=_expr(statement.start, place), stop=_expr(statement.stop, place))
        if is_affine_loop(loop, place.counters):
            return (replace(loop, body=_body(loop.body, place.under(build.all_of(loop_conditions(loop)), loop.var))),)
        return _opaque(loop, place)
    return _opaque(statement, place)


def _opaque(statement: Stmt, place: _Place) -> Body:
    """A statement whose inside runs an unknown number of times."""
    place = _Place(place.known)
    if isinstance(statement, For):
        inside = place.under(build.all_of(loop_conditions(statement)))
        return (replace(statement, body=_region(statement.body, inside.known)),)
    if isinstance(statement, While):
        return (
            replace(statement, condition=_expr(statement.condition, place), body=_region(statement.body, place.known)),
        )
    if isinstance(statement, Block):
        return (replace(statement, body=_region(statement.body, place.known)),)
    return _statement(statement, place) if isinstance(statement, If | Let | Allocate) else (statement,)


def _let(binding: Let, place: _Place) -> Body:
    """Only a value that shapes the iteration space stays a `Let`. The rest is substituted, or becomes a scalar."""
    var, value = binding.var, _expr(binding.value, place)
    if is_pure(value) and sum(1 for _ in walk(value)) <= 24:
        return _body(_with_value(binding, value), place)
    if (
        var.dtype is INDEX
        and _shapes_loops(var, binding.body)
        or escapes(binding)
        or _sizes_a_buffer(var, binding.body)
    ):
        return (Let(var, value, _region(binding.body, place.known), binding.location),)
    scalar = Buffer(var.name, var.dtype)
    body = _body(_with_value(binding, Load(scalar)), place)
    return (Allocate(scalar, (Store(scalar, (), value, binding.location), *body), binding.location),)


def _with_value(binding: Let, value: Expr) -> Body:
    return rewrite(binding.body, lambda node: value if node == binding.var else None, only=binding.var.name)


def _shapes_loops(var: Var, body: Body) -> bool:
    """Is it in a bound, in a subscript inside a loop, or in a window?"""
    users = list(_users(var, body))
    if var in free_vars(tuple(window for call in users if isinstance(call, External) for window in call.windows)):
        return True
    for loop in (user for user in users if isinstance(user, For)):
        subscripts = [i for node in walk(loop.body) if isinstance(node, Load | Store) for i in node.indices]
        if var in free_vars((loop.start, loop.stop, *subscripts)):
            return True
    return False


def _sizes_a_buffer(var: Var, body: Body) -> bool:
    return any(isinstance(user, Allocate) and var in free_vars(user.buffer) for user in _users(var, body))


def _users(var: Var, body: Body) -> Iterator[Stmt]:
    """The statements that mention it, at any depth. A long chain of bindings would make a full walk quadratic."""
    pending = list(body)
    while pending:
        if var.name in names(statement := pending.pop()):
            yield statement
            pending += nested(statement)


def _discharge(condition: Expr, fault: Fault, place: _Place) -> Expr:
    """What remains to be checked here, once the parts that can be have been proved or moved to the region's start."""
    remaining = []
    for part in conjuncts(condition):
        part = _expr(part, place, decide=False)
        holds = sets.to_set(part)
        if holds is not None and place.known.is_subset(holds):
            continue
        if flat_subscripts.decide(part, place.known, place.counters):
            continue
        if holds is None or place.checks is None:
            remaining.append(part)
        elif is_affine(part, place.counters):
            fails = sets.project(place.known.subtract(holds), place.counters).gist(place.entry).coalesce()
            place.checks.append(Check(~sets.to_condition(fails), fault))
        elif (always := flat_subscripts.for_all(part, place.known, place.counters, place.entry)) is not None:
            place.checks.append(Check(always, fault))
        else:
            remaining.append(part)
    return build.all_of(remaining)


def _expr(expr: Expr, place: _Place, decide: bool = True) -> Expr:
    if isinstance(expr, Const | Var):
        return expr
    if not decide and expr.dtype is BOOL and isinstance(expr, Op):
        return map_children(expr, lambda part: _expr(part, place, decide=False))
    if expr not in place.done:
        place.done[expr] = _simplified(expr, place)
    return place.done[expr]


def _simplified(expr: Expr, place: _Place) -> Expr:
    if isinstance(expr, Load):
        return Load(expr.buffer, tuple(_expr(position, place) for position in expr.indices))
    if isinstance(expr, Guard):
        remaining = _discharge(expr.condition, expr.fault, place)
        return build.guard(
            remaining, _expr(expr.value, place if remaining == build.TRUE else place.under(remaining)), expr.fault
        )
    if isinstance(expr, Select):
        condition = _expr(expr.condition, place)
        if isinstance(condition, Const):
            return _expr(expr.then if condition.value else expr.otherwise, place)
        then, otherwise = _expr(expr.then, place.under(condition)), _expr(expr.otherwise, place.under(~condition))
        return build.select(condition, then, otherwise)
    expr = map_children(expr, lambda child: _expr(child, place))
    if not isinstance(expr, Op) or expr.args[0].dtype is not INDEX or not is_pure(expr):
        return expr
    if expr.dtype is BOOL:
        verdict = place.decide(expr)
        return expr if verdict is None else build.const(verdict, BOOL)
    return _simplified_index(expr, place)


def _simplified_index(expr: Op, place: _Place) -> Expr:
    first, last = expr.args[0], expr.args[-1]
    if expr.name in ("min", "max"):
        for smaller, larger in ((first, last), (last, first)):
            if place.decide(build.le(smaller, larger)):
                return smaller if expr.name == "min" else larger
    if expr.name in ("truncdiv", "rem") and place.decide(build.le(0, first) & build.lt(0, last)):
        return _expr(first // last if expr.name == "truncdiv" else first % last, place)
    if expr.name in ("floordiv", "mod"):
        if place.decide(build.le(0, first) & build.lt(first, last)):
            return build.ZERO if expr.name == "floordiv" else first
        if parts := flat_subscripts.divided(first, last, place.known, place.counters):
            return parts[expr.name == "mod"]
        # A remainder that wraps once at most, as at a periodic boundary, is piecewise affine whatever the divisor.
        wraps_once = expr.name == "mod" and not (isinstance(last, Const) and last.value < 8)
        if wraps_once and place.decide(build.le(-last, first) & build.lt(first, last)):
            return build.select(build.lt(first, 0), first + last, first)
        if (
            wraps_once
            and place.decide(build.le(0, first) & build.lt(first, 2 * last))
            and _is_boundary(first, last, place)
        ):
            return build.select(build.lt(first, last), first, first - last)
    return expr


def _is_boundary(dividend: Expr, divisor: Expr, place: _Place) -> bool:
    """Is the wrapped part a thin edge? Otherwise the remainder may be a blocked layout, which is better left so."""
    return not isinstance(divisor, Const) or sets.greatest(place.known, dividend) < 1.25 * divisor.value
