"""The order of evaluation, branches, variables and refusals: what every expression and statement builds on."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from polyc.errors import ShapeError, UnsupportedError
from polyc.frontend.python.control.frames import Closure, Edge, Frame
from polyc.frontend.python.control.merging import CASE, merge
from polyc.frontend.python.control.sequences import items_of
from polyc.frontend.python.external import catching, raising, text
from polyc.frontend.python.external.python_calls import deferred_call
from polyc.frontend.python.heap.blocks import born
from polyc.frontend.python.operators import INTEGER_OPERATIONS, deferred, reduced
from polyc.frontend.python.optimize.wrapping import watch_operation
from polyc.frontend.python.scalars.conversions import held, truth
from polyc.frontend.python.source.lookup import FunctionNode, location_in
from polyc.frontend.python.source.syntax import Definition, definition_of
from polyc.frontend.python.state.draft import Branch, Items, Require, is_empty
from polyc.frontend.python.state.facts import facts_of
from polyc.frontend.python.state.refusals import UNKNOWN, Skipped, require_known
from polyc.frontend.python.state.values import (
    Maybe,
    Number,
    Tagged,
    Unusable,
    is_scalar,
    map_leaves,
    refuse,
    tag_of,
)
from polyc.frontend.python.state.variants import VARIANTS, Variant, first_of, is_placeholder, replaced
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.frontend.python.surroundings import global_value
from polyc.ir import BOOL, Const, Expr, Guard, Status, build
from polyc.ir.traversal import find, free_vars, is_pure
from polyc.source import NOWHERE, Location

#: The variable that carries the value of a conditional expression out of its arms.
_VALUE = "$value"

_MIXED = "since the type of a scalar depends on the path; convert the scalar, with float(), int() or a NumPy type"

_CONSTRUCTS = {
    "GeneratorExp": "a generator, other than in a for statement or a call such as sum, any, min or tuple,",
    "Starred": "a starred expression here",
}


class Evaluator(ABC):
    ws: Workspace
    frame: Frame
    #: The placeholders among the options whose cases are being translated.
    _placeholders: tuple[Any, ...] = ()

    @abstractmethod
    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any) -> None: ...

    def location_of(self, node: ast.stmt | ast.expr) -> Location:
        """Inside polyc's own routines, that of the user's call."""
        if hasattr(node, "origin"):  # a part of a generator
            return node.origin or self.ws.location
        return location_in(self.frame.function, self.frame.lines, node.lineno) or self.ws.location

    @contextmanager
    def blaming(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Run the node: it is the site of new values, and gives its line to an error that has none."""
        self.ws.heap.trail.append(node)
        try:
            yield
        except UnsupportedError as error:
            if error.location != NOWHERE or self.frame.lines is None:
                raise
            raise UnsupportedError(error.cause, self.location_of(node)) from None
        finally:
            self.ws.heap.trail.pop()

    def evaluate(self, node: ast.expr, stem: str = "tmp") -> Any:
        """`stem` is the name for the result, if it is a new array."""
        kind = type(node).__name__
        with self.blaming(node):
            if not hasattr(self, f"_on_{kind}"):
                refuse(f"{_CONSTRUCTS.get(kind, kind.lower())} is not supported")
            first_local = len(self.ws.locals)
            return born(self.ws, getattr(self, f"_on_{kind}")(node, stem), first_local)

    def tolerating(self, action: Callable[[], Any]) -> Any:
        """The action's value. If it is refused, that is noted for the final error, and the value is `UNKNOWN`."""
        frame, env = self.frame, self.frame.env
        if frame.lines is None:
            return action()
        try:
            return self._failing_late(action) if self._placeholders else action()
        except UnsupportedError as error:
            if not self.ws.refusals.add(error.cause, self.ws.location if error.location == NOWHERE else error.location):
                raise
        except Skipped:
            pass
        frame.env, frame.is_reachable = env, True
        return UNKNOWN

    def _failing_late(self, action: Callable[[], Any]) -> Any:
        """What a placeholder cannot do is an error only if it is reached, as `None + 1` is in Python."""
        ws, frame, env = self.ws, self.frame, self.frame.env
        try:
            return action()
        except UnsupportedError as error:
            if ws.caught or not any(x is not None or "None" in error.cause for x in self._placeholders):
                raise
            frame.env, frame.is_reachable = env, True
            make = partial(UnsupportedError, error.cause, ws.location if error.location == NOWHERE else error.location)
            exception = deferred_call(ws, UnsupportedError, make, [], {})
            raising.raise_exception(ws, error.cause, frame.definition.name, exception)

    def in_order(self, *actions: Callable[[], Any], may_be_unknown: bool = False) -> list[Any]:
        """The values of the actions. Each is held where it was computed, if a later one writes anything."""
        ws, values, marks = self.ws, [], []
        for action in actions:
            values.append(self.tolerating(action))
            marks.append((len(ws.items), ws.epoch))
        if not may_be_unknown:
            require_known(values)
        for position in reversed(range(len(values))):
            index, epoch = marks[position]
            if epoch != marks[-1][1]:
                with ws.inside([]) as holds:
                    values[position] = held(ws, values[position])
                ws.items[index:index] = holds
        return values

    def evaluate_all(self, nodes: Iterable[ast.expr], may_be_unknown: bool = False) -> list[Any]:
        """Starred ones are spread."""
        nodes = list(nodes)
        if not any(isinstance(node, ast.Starred) for node in nodes):
            return self.in_order(*(partial(self.evaluate, node) for node in nodes), may_be_unknown=may_be_unknown)

        def spread(node: ast.expr) -> tuple[Any, ...]:
            return (
                items_of(self.ws, self.evaluate(node.value))
                if isinstance(node, ast.Starred)
                else (self.evaluate(node),)
            )

        return [value for values in self.in_order(*(partial(spread, node) for node in nodes)) for value in values]

    def condition(self, node: ast.expr) -> Expr:
        """The truth of an expression. A flag among the arguments is fixed, so that only one path is translated."""
        if isinstance(node, ast.BoolOp):
            tests = [partial(self._truth_value, operand) for operand in node.values]
            return self._short_circuit(tests, isinstance(node.op, ast.And)).expr

        def test() -> Expr:
            with self.blaming(node):
                return self.by_kinds(lambda x: Number(truth(self.ws, x), weak=True), self.evaluate(node)).expr

        if (result := self.tolerating(test)) is UNKNOWN:
            return self.ws.builder.var("unknown", BOOL)
        if is_pure(result) and all(var.dtype is BOOL for var in free_vars(result)):
            known = self.ws.known(Number(result))
            return result if known is None else Const(known, BOOL)
        return result

    def fork(
        self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any], live: Collection[str]
    ) -> None:
        """Translate both arms of a branch, and merge the variables that are `live` after it."""
        ws, frame, before, location = self.ws, self.frame, dict(self.frame.env), self.ws.location
        if isinstance(condition, Const):
            (then if condition.value else otherwise)()
            return

        def arm(action: Callable[[], Any], is_taken: bool) -> tuple[Items, list[Edge]]:
            frame.env, frame.is_reachable = dict(before), True
            with ws.inside([], facts_of(condition, is_taken)) as items:
                try:
                    action()
                except Fails:
                    frame.is_reachable = False
            ws.builder.location = location
            return items, [Edge(frame.env, items)] if frame.is_reachable else []

        first, edges = arm(then, True)
        if not edges:
            failure = first[0] if len(first) == 1 else None
            is_check = isinstance(failure, Require) and failure.condition == build.FALSE
            ws.emit(Require(location, ~condition, failure.fault) if is_check else Branch(location, condition, first))  # type: ignore[union-attr]
            ws.facts += facts_of(condition, False)
            frame.env, frame.is_reachable = before, True
            otherwise()
            return
        second, more = arm(otherwise, False)
        ws.emit(Branch(location, condition, first, second))
        position = len(ws.items) - 1
        merge(frame, before, edges + more, live, condition)
        results = tuple(x.expr for name, x in frame.env.items() if name.startswith("$") and isinstance(x, Number))
        if is_empty(first + second) and set(find(condition, Guard)) <= set(find(results, Guard)):
            del ws.items[position]

    def choose(self, condition: Expr, then: Callable[[], Any], otherwise: Callable[[], Any], name: str = _VALUE) -> Any:
        """`then() if condition else otherwise()`."""
        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        frame = self.frame

        def keep(action: Callable[[], Any]) -> None:
            value = action()
            frame.env[name] = value

        self.fork(condition, partial(keep, then), partial(keep, otherwise), frame.locals)
        if not frame.is_reachable:
            raise Fails
        result = frame.env.pop(name)
        if name == CASE and isinstance(result, Unusable) and result is not UNKNOWN:
            self.ws.heap.lessons.learn(result.lesson)
            refuse(f"{result.cause}, {_MIXED}")
        return self.usable(result)

    def by_cases(self, action: Callable[..., Any], *values: Any) -> Any:
        """Like `by_kinds`, and also for each type that a `Tagged` scalar among the values may have."""
        if first_of(Variant, values):
            return self.by_kinds(partial(self.by_cases, action), *values)
        tagged = first_of(Tagged, values)
        if tagged is None:
            return action(*values)

        def case(options: Sequence[Number]) -> Any:
            if len(options) == 1:
                return self._newborn(partial(self.by_cases, action, *replaced(values, tagged, options[0])))
            is_first = build.eq(tagged.tag.expr, tag_of(options[0]))
            return self.choose(is_first, partial(case, options[:1]), partial(case, options[1:]), CASE)

        return case(tagged.options)

    def by_kinds(self, action: Callable[..., Any], *values: Any) -> Any:
        """`action(*values)`, on a path of its own for each option of each `Variant` among them."""
        variant = first_of(Variant, values)
        if variant is None:
            return action(*values)

        def case(option: Any) -> Any:
            return self._newborn(partial(self.by_kinds, action, *replaced(values, variant, option)))

        return self.each_option(variant, case, self.choose)

    def variant_among(self, names: Iterable[str]) -> str | None:
        return next((name for name in sorted(names) if first_of(Variant, self.frame.env.get(name))), None)

    def split(self, name: str, action: Callable[[], Any], live: Collection[str]) -> None:
        """Run the action for each option of the variant in a variable, which holds just that option meanwhile."""
        frame, value = self.frame, self.frame.env[name]
        variant = first_of(Variant, value)

        def case(option: Any) -> None:
            frame.env[name] = replaced(value, variant, option)
            action()

        try:
            self.each_option(variant, case, partial(self.fork, live=live))
        except Fails:
            frame.is_reachable = False

    def each_option(self, variant: Variant, action: Callable[[Any], Any], branch: Callable[..., Any]) -> Any:
        """Placeholders come last, so that the others decide what a container holds."""

        def case(options: Sequence[tuple[int, Any]]) -> Any:
            (number, option), outer = options[0], self._placeholders
            if len(options) > 1:
                is_first = build.eq(self.ws.current(variant.tag.expr), number)
                return branch(is_first, partial(case, options[:1]), partial(case, options[1:]))
            self._placeholders += (option,) * is_placeholder(option)
            try:
                return self._failing_late(partial(action, option))
            finally:
                self._placeholders = outer

        return case(sorted(variant.options.items(), key=lambda pair: is_placeholder(pair[1])))

    def _newborn(self, action: Callable[[], Any]) -> Any:
        """The value of a case. If it becomes an option, its arrays can be moved to the heap only on this path."""
        first_local, value = len(self.ws.locals), action()
        return born(self.ws, value, first_local) if VARIANTS in self.ws.heap.lessons else value

    def usable(self, value: Any) -> Any:
        if isinstance(value, Unusable):
            self.ws.heap.lessons.learn(value.lesson)
            raise self.ws.refusals.of_reading(value)
        return value

    def variable(self, name: str) -> Any:
        ws, message = self.ws, f"the variable '{name}' is read before it has a value"
        frame: Frame | None = self.frame
        while frame is not None and name not in frame.env and name not in frame.locals:
            frame = frame.parent
        if frame is None:
            return global_value(ws, self.frame.function, name)
        if name not in frame.env:
            ws.fail(Status.UNBOUND, message)
        value = frame.env[name]
        if isinstance(value, Maybe):
            ws.check(value.bound.expr, Status.UNBOUND, message)
            value = value.value
        if isinstance(value, Number):
            return Number(ws.current(value.expr), value.weak, first=value.first, mixture=value.mixture)
        if isinstance(value, Tagged):
            return map_leaves((), value, lambda _, part: Number(ws.current(part.expr), part.weak))
        return self.usable(value)

    def closure(self, node: FunctionNode | Definition) -> Closure:
        definition = node if isinstance(node, Definition) else definition_of(node)
        spec = definition.node.args
        names = [arg.arg for arg in (*spec.posonlyargs, *spec.args)][::-1]
        given = [
            *reversed(list(zip(names, spec.defaults[::-1]))),
            *zip((x.arg for x in spec.kwonlyargs), spec.kw_defaults),
        ]
        defaults = {name: held(self.ws, self.evaluate(default)) for name, default in given if default is not None}
        return Closure(definition, self.frame, defaults)

    def apply(self, stem: str, action: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """Run an operation of the library, whose new arrays are named after `stem`."""
        outer, self.ws.stem = self.ws.stem, stem
        try:
            return self.by_cases(partial(action, self.ws, **keywords), *args)
        except ShapeError as error:
            if str(error).endswith(f"({self.ws.location})"):
                raise
            self.ws.fail(Status.SHAPE, str(error))
        finally:
            self.ws.stem = outer

    def operation(
        self, node: ast.BinOp | ast.UnaryOp | ast.AugAssign, stem: str, action: Callable[..., Any], *operands: Any
    ) -> Any:
        if first_of(Variant, operands):
            action = reduced if action is deferred else action
            return self.by_kinds(partial(self.operation, node, stem, action), *operands)
        self.visit(node)
        if len(operands) == 2 and (string := text.operation(self.ws, type(node.op), *operands)) is not None:
            return string
        if self.frame.lines is not None:
            catching.check_operator(self.ws, type(node.op), operands)
        if action is deferred and first_of(Tagged, operands):
            action = reduced  # A term cannot leave the path of its case.
        result = self.apply(stem, action, type(node.op), *operands)
        if isinstance(node.op, ast.Add | ast.Sub) and self.frame.lines is not None:
            watch_operation(self.ws, INTEGER_OPERATIONS[type(node.op)], operands, result)
        return result

    def visit(self, node: ast.stmt | ast.expr) -> None:
        """Make the node the subject of the guesses that follow."""
        self.ws.site = self.ws.location, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset

    def _truth_value(self, node: ast.expr) -> Number:
        return Number(self.condition(node), weak=True)

    def _short_circuit(self, operands: Sequence[Callable[[], Any]], is_and: bool) -> Any:
        first = operands[0]()
        if len(operands) == 1:
            return first
        if isinstance(first, Variant):
            return self.by_kinds(lambda option: self._short_circuit([lambda: option, *operands[1:]], is_and), first)
        test, rest = truth(self.ws, first), partial(self._short_circuit, operands[1:], is_and)
        decided = (
            Number(Const(not is_and, BOOL), first.weak, mixture=first.mixture)
            if getattr(first, "dtype", None) is BOOL and is_scalar(first)
            else first
        )
        return self.choose(test, rest, lambda: decided) if is_and else self.choose(test, lambda: decided, rest)
