"""Translating loops: to a `For` where the count of rounds is known on entry, and otherwise to a `While`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pycparser import c_ast

from polyc.frontend.c.analysis import effects
from polyc.frontend.c.lowering.arithmetic import COMPARISONS
from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.expressions import Expressions
from polyc.frontend.c.lowering.values import Address, Number, Value
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.datatypes import INT, Array, Record, Scalar, common_type
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import INDEX, Block, Body, Const, Exit, Expr, For, If, Var, While, build
from polyc.ir.algebra import linear
from polyc.ir.traversal import buffers_read, buffers_written, find, is_pure, substitute


@dataclass(frozen=True)
class _Loop:
    """`while (condition) { before; body; after; } finally_;`, where `continue` goes to `after`."""

    condition: Any
    body: Any
    before: tuple[Any, ...] = ()
    after: tuple[Any, ...] = ()
    finally_: tuple[Any, ...] = ()

    @property
    def parts(self) -> list[Any]:
        return [self.condition, *self.before, self.body, *self.after]


@dataclass(frozen=True)
class _Range:
    variable: Declaration
    counter: Var
    start: Expr
    stop: Expr
    step: int

    def rounds_before(self, value: Expr) -> Expr:
        return (value - self.start) // self.step if self.step > 0 else (self.start - value) // -self.step

    @property
    def rounds(self) -> Expr:
        return build.maximum(self.rounds_before(self.stop + self.step - (1 if self.step > 0 else -1)), 0)

    @property
    def final(self) -> Expr:
        """The first value that fails the loop's condition."""
        if abs(self.step) == 1:
            return (build.maximum if self.step > 0 else build.minimum)(self.start, self.stop)
        return self.start + self.rounds * self.step


class Loops:
    def __init__(self, context: Context, expressions: Expressions, statement: Callable[[Any], None]) -> None:
        self._context = context
        self._expressions = expressions
        self._statement = statement
        #: The blocks that `break` and `continue` leave.
        self._labels: dict[type, list[str]] = {c_ast.Break: [], c_ast.Continue: []}

    def translate(self, node: Any) -> None:
        context = self._context
        location = context.builder.location
        if isinstance(node, c_ast.For):
            self._statement(node.init)
            context.builder.location = location
        loop = _normalized(node)

        def translate_loop() -> None:
            known = dict(context.known)
            body, is_counted = context.capture(lambda: not isinstance(node, c_ast.DoWhile) and self._counted(loop))
            if is_counted:
                context.builder.emit(*body)
            else:
                context.known, context.builder.location = known, location
                self._uncounted(loop, tests_first=not isinstance(node, c_ast.DoWhile))
            context.builder.location = location
            for expression in loop.finally_:
                self._expressions.perform(expression)

        self.breakable(loop.body, translate_loop, [*loop.parts, *loop.finally_])
        self._end_private_copies(node)

    def _end_private_copies(self, loop: Any) -> None:
        context = self._context
        for name in sorted(context.region.unit.pragmas.private_names(parsing.position_of(loop) or 0)):
            variable = context.scope.find(name)
            if variable is not None and isinstance(variable.type, Array | Record):
                context.fail(f"'{name}' is private to an OpenMP loop: declare it inside the loop")
            if variable is not None and variable in self._changes([loop]):
                context.restore(variable)

    def can_take(self, jump: Any) -> bool:
        """Does a `break` or `continue` belong to a loop or switch of the region?"""
        return bool(self._labels[type(jump)])

    def jump(self, node: Any) -> None:
        self._context.builder.emit(Exit(self._labels[type(node)][-1], self._context.builder.location))

    def breakable(self, body: Any, translate: Callable[[], None], parts: list[Any] | None = None) -> None:
        with self._target(c_ast.Break, body, parts or [body]):
            translate()

    @contextmanager
    def _target(self, jump: type, body: Any, parts: list[Any]) -> Iterator[None]:
        """Put what is emitted in a block, if the body has such a jump."""
        if jump not in effects.jumps(body):
            yield
            return
        context = self._context
        label, location = context.builder.name(jump.__name__.lower()), context.builder.location
        self._labels[jump].append(label)
        with context.builder.scope(lambda statements: Block(label, statements, location)):
            yield
        self._labels[jump].pop()
        context.forget(self._changes(parts))

    def _changes(self, nodes: list[Any]) -> dict[Declaration, list[Any]]:
        return effects.assignments(self._context.region.unit, self._context.scope, nodes)

    def _round(self, loop: _Loop) -> None:
        location = self._context.builder.location
        for expression in loop.before:
            self._expressions.perform(expression)
        with self._target(c_ast.Continue, loop.body, [loop.body]):
            self._statement(c_ast.Compound([loop.body]))
        self._context.builder.location = location
        for expression in loop.after:
            self._expressions.perform(expression)

    def _uncounted(self, loop: _Loop, tests_first: bool) -> None:
        context = self._context
        location, label = context.builder.location, context.builder.name("done")

        def test() -> None:
            if loop.condition is not None:
                holds = self._expressions.condition(loop.condition)
                context.builder.emit(If(~holds, (Exit(label, location),), (), location))

        steps = (test, lambda: self._round(loop))
        with context.repeating(self._changes(loop.parts)):
            body, _ = context.capture(lambda: [step() for step in (steps if tests_first else reversed(steps))])
        match body:
            case (If(then=(Exit() as leave,)) as first, *rest) if leave.label == label:
                context.builder.emit(While(~first.condition, tuple(rest), location))
            case _:
                context.builder.emit(Block(label, (While(build.TRUE, body, location),), location))

    # Counted loops

    def _counted(self, loop: _Loop) -> bool:
        """Emit the loop as a `For`. On failure, whatever has been emitted must be dropped."""
        context, changes = self._context, self._changes(loop.parts)
        location = context.builder.location
        bounds = self._range(loop, changes)
        if bounds is None:
            return False
        limit, has_jumps = bounds.stop, bool(effects.jumps(loop.body))
        is_fixed = is_pure(bounds.start) and is_pure(bounds.stop)
        if not is_fixed:
            start, stop = (x if is_pure(x) else context.builder.let("bound", x) for x in (bounds.start, bounds.stop))
            bounds = replace(bounds, start=start, stop=stop)
        inductions = {} if has_jumps else self._inductions(loop, bounds, changes)
        passed = bounds.rounds_before(bounds.counter)
        current = {name: _advanced(first, step * passed) for name, (first, step) in inductions.items()}
        body, _ = self._body(loop, bounds, changes, current)
        if self._may_change(limit, body):
            return False
        context.builder.emit(
            For(bounds.counter, bounds.start, bounds.stop, body, bounds.step, bounds.variable.name, location)
        )
        context.builder.location = location
        context.counters.add(bounds.variable)
        context.write(bounds.variable, Number.of(bounds.final, _scalar(bounds.variable)))
        for variable, (first, step) in inductions.items():
            context.write(variable, _advanced(first, step * bounds.rounds))
        if not is_fixed:
            context.forget(changes)  # the names of the bounds go out of scope
        return True

    def _body(
        self, loop: _Loop, bounds: _Range, changes: Mapping[Declaration, Any], current: Mapping[Declaration, Value]
    ) -> tuple[Body, dict[Declaration, Value | None]]:
        """One round, given the values of some variables at its start, and what is known at its end."""
        context = self._context

        def translate() -> dict[Declaration, Value | None]:
            context.known.update(current)
            context.write(bounds.variable, Number(bounds.counter, _scalar(bounds.variable)))
            self._round(loop)
            return context.known

        with context.repeating(changes):
            return context.capture(translate)

    def _range(self, loop: _Loop, changes: Mapping[Declaration, list[Any]]) -> _Range | None:
        context, arithmetic = self._context, self._expressions.arithmetic
        if loop.condition is None or effects.has_effects(context.region.unit, loop.condition):
            return None
        for node in (*loop.before, *loop.after):
            variable = effects.named(context.scope, effects.target_of(node))
            if variable is None or len(changes[variable]) > 1 or not _can_count(variable):
                continue
            start = arithmetic.unwrapped(self._expressions.number(effects.target_of(node)))
            if start is None:
                continue
            counter, known = context.builder.var(variable.name), dict(context.known)
            dtype = _scalar(variable).dtype
            low, high = context.ranges[counter] = dtype.limits[0], min(dtype.limits[1], INDEX.limits[1])
            context.affine_counters |= {counter} if context.is_affine(start) else set()
            with context.repeating(changes):
                context.known[variable] = Number(counter, _scalar(variable))
                stepping, step = context.capture(lambda: self._step(node, variable, counter))  # noqa: B023
                if step is not None:  # the counter moves away from its start
                    least, greatest = context.range_of(start)
                    context.ranges[counter] = (max(low, least), high) if step > 0 else (low, min(high, greatest))
                probes, stop = context.capture(lambda: self._stop(loop.condition, counter, start, step))  # noqa: B023
            context.known = known
            if stop is None or step is None:
                continue
            bounds = _Range(variable, counter, start, stop, step)
            if not context.is_affine(stop):
                context.affine_counters.discard(counter)
            assumes = probes or buffers_written(stepping) & context.probes.keys()
            if assumes and counter not in context.affine_counters:
                continue
            # What the condition assumes is monotonic in the counter, so it is enough to test both ends.
            for value in (start, bounds.final):
                context.builder.emit(*substitute(probes, {counter: value}))
            is_safe = dtype is INDEX or context.scope.dialect.never_wraps(dtype)
            if is_safe or context.assume(bounds.final, dtype.limits):
                return bounds
        return None

    def _step(self, node: Any, variable: Declaration, counter: Var) -> int | None:
        """The constant that an expression adds to the counter."""
        context = self._context
        if any(effects.has_effects(context.region.unit, child) for _, child in node.children()):
            return None
        before = context.known[variable]
        self._expressions.perform(node)
        after, context.known[variable] = context.known[variable], before
        step = after.wide - counter if isinstance(after, Number) else None
        return int(step.value) or None if isinstance(step, Const) else None

    def _stop(self, condition: Any, counter: Var, start: Expr, step: int | None) -> Expr | None:
        """The bound that a conjunction of comparisons puts on the counter, in the direction of the step."""
        if step is None or not isinstance(condition, c_ast.BinaryOp):
            return None
        if condition.op == "&&":
            first, second = (self._stop(part, counter, start, step) for part in (condition.left, condition.right))
            if first is None or second is None or not is_pure(second):
                return None
            return build.minimum(first, second) if step > 0 else build.maximum(first, second)
        difference = self._difference(condition) if condition.op in COMPARISONS and condition.op != "==" else None
        if difference is None:
            return None
        # The comparison is now factor * counter + rest < 0, or != 0.
        factor = linear(difference).terms.get(counter, 0)
        rest = difference - counter * factor
        if counter in find(rest, Var):
            return None
        if condition.op == "!=":
            stop = rest * -factor
            is_reached = abs(factor) == abs(step) == 1 and self._context.assume(
                (stop - start) * step, (0, INDEX.limits[1])
            )
            return stop if is_reached else None
        if factor * step <= 0:
            return None
        return (factor - 1 - rest) // factor if step > 0 else rest // -factor

    def _difference(self, comparison: Any) -> Expr | None:
        arithmetic = self._expressions.arithmetic
        sides = [self._expressions.number(side) for side in (comparison.left, comparison.right)]
        ctype = common_type(sides[0].type, sides[1].type)
        if ctype.dtype.is_float:
            return None
        left, right = (arithmetic.unwrapped(arithmetic.convert(side, ctype)) for side in sides)
        if left is None or right is None:
            return None
        name, swapped = COMPARISONS[comparison.op]
        return (right - left if swapped else left - right) - int(name == "le")

    def _may_change(self, bound: Expr, body: Body) -> bool:
        dialect = self._context.scope.dialect
        return any(
            read == written or (read.shape and written.shape and dialect.may_alias(read.dtype, written.dtype))
            for read in buffers_read(bound)
            for written in buffers_written(body) - self._context.probes.keys()
        )

    def _inductions(
        self, loop: _Loop, bounds: _Range, changes: Mapping[Declaration, list[Any]]
    ) -> dict[Declaration, tuple[Value, Expr]]:
        """The integers and pointers that grow alike in every round: their first values, and the amounts."""
        context, candidates = self._context, {}
        for variable, nodes in changes.items():
            only_grows = all(node.op in ("+=", "-=", *effects.INCREMENTS) for node in nodes)
            if only_grows and variable is not bounds.variable and (_can_count(variable) or not _is_number(variable)):
                first = context.value_of(variable)
                if first is not None:
                    candidates[variable] = (first, context.builder.var("offset"))
        if not candidates:
            return {}
        offsets = {offset for _, offset in candidates.values()}
        context.affine_counters |= offsets
        known, trial = dict(context.known), {name: _advanced(*pair) for name, pair in candidates.items()}
        _, last = self._body(loop, bounds, changes, trial)
        context.known = known
        inductions = {}
        for variable, (first, _) in candidates.items():
            if (value := last[variable]) is not None:
                step = _position(value) - _position(trial[variable])
                if is_pure(step) and not {bounds.counter, *offsets} & {*find(step, Var)}:
                    inductions[variable] = (first, step)
        return inductions


def _normalized(node: Any) -> _Loop:
    after = getattr(node, "next", None)
    loop = _Loop(
        node.cond,
        node.stmt,
        after=tuple(after.exprs if isinstance(after, c_ast.ExprList) else [after] if after else []),
    )
    if isinstance(node, c_ast.DoWhile) or loop.after:
        return loop
    match node.cond, node.stmt:
        case c_ast.BinaryOp(op=">" | "!=", left=c_ast.UnaryOp(op="p--", expr=c_ast.ID()) as decrement), _:
            test = c_ast.BinaryOp(node.cond.op, decrement.expr, node.cond.right)
            return _Loop(test, node.stmt, before=(decrement,), finally_=(decrement,))
        case _, c_ast.Compound(block_items=[*items, last]) if effects.target_of(last):
            # The step can move out of the block if nothing skips it, and if it means the same there.
            names = {item.name for item in items if isinstance(item, c_ast.Decl | c_ast.Typedef)}
            is_hidden = any(isinstance(inner, c_ast.ID) and inner.name in names for inner in parsing.walk(last))
            if c_ast.Continue not in effects.jumps(node.stmt) and not is_hidden:
                return _Loop(node.cond, c_ast.Compound(items), after=(last,))
    return loop


def _is_number(variable: Declaration) -> bool:
    return isinstance(variable.type, Scalar)


def _can_count(variable: Declaration) -> bool:
    ctype = variable.type
    return isinstance(ctype, Scalar) and ctype.dtype.is_integer and ctype.dtype.size >= INT.dtype.size


def _scalar(variable: Declaration) -> Scalar:
    assert isinstance(variable.type, Scalar)
    return variable.type


def _position(value: Value) -> Expr:
    return value.position if isinstance(value, Address) else value.wide


def _advanced(value: Value, amount: Expr) -> Value:
    return (
        value.at(value.position + amount) if isinstance(value, Address) else Number.of(value.wide + amount, value.type)
    )
