"""Evaluating expressions to values, while writing what they do to the draft."""

from __future__ import annotations

import ast
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.frontend.arguments import container_type
from polyc.frontend.python import containers, library
from polyc.frontend.python.control.frames import Closure, Edge, Frame
from polyc.frontend.python.control.merging import CASE, merge
from polyc.frontend.python.control.sequences import items_of, static_items
from polyc.frontend.python.external import catching, text
from polyc.frontend.python.heap.blocks import born
from polyc.frontend.python.heap.rows import list_on_heap, new_list
from polyc.frontend.python.operators import INTEGER_OPERATIONS, deferred, equals, operate, reduced
from polyc.frontend.python.optimize.wrapping import watch_operation
from polyc.frontend.python.scalars.choices import Choice, same_choice
from polyc.frontend.python.scalars.conversions import held, truth
from polyc.frontend.python.scalars.ranges import exact_size, range_contains
from polyc.frontend.python.source.generators import ITEMS, TEMPLATES, comprehension_form, loop_form
from polyc.frontend.python.source.lookup import FunctionNode, location_in
from polyc.frontend.python.source.splicing import GlobalName
from polyc.frontend.python.source.syntax import Definition, definition_of
from polyc.frontend.python.state.draft import Branch, Items, Require, is_empty
from polyc.frontend.python.state.facts import facts_of
from polyc.frontend.python.state.refusals import UNKNOWN, Skipped, require_known
from polyc.frontend.python.state.values import (
    NUMERIC,
    Borrowed,
    Container,
    Deferred,
    Keywords,
    Maybe,
    Number,
    Series,
    Structure,
    Tagged,
    Unusable,
    describe,
    is_array,
    is_scalar,
    leaves,
    like,
    literal,
    map_leaves,
    parts,
    python_type,
    refuse,
    tag_of,
)
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.frontend.python.surroundings import Membership, global_value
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
            return action()
        except UnsupportedError as error:
            if not self.ws.refusals.add(error.cause, self.ws.location if error.location == NOWHERE else error.location):
                raise
        except Skipped:
            pass
        frame.env, frame.is_reachable = env, True
        return UNKNOWN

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
                return truth(self.ws, self.evaluate(node))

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
            refuse(f"{result.cause}, {_MIXED}")
        return self.usable(result)

    def by_cases(self, action: Callable[..., Any], *values: Any) -> Any:
        """`action(*values)`, on a path of its own for each type that a `Tagged` scalar among them may have."""
        tagged = _first_tagged(values)
        if tagged is None:
            return action(*values)

        def case(options: Sequence[Number]) -> Any:
            if len(options) == 1:
                return self.by_cases(action, *_replaced(values, tagged, options[0]))
            is_first = build.eq(tagged.tag.expr, tag_of(options[0]))
            return self.choose(is_first, partial(case, options[:1]), partial(case, options[1:]), CASE)

        return case(tagged.options)

    def usable(self, value: Any) -> Any:
        if isinstance(value, Unusable):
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
        self.visit(node)
        if len(operands) == 2 and (string := text.operation(self.ws, type(node.op), *operands)) is not None:
            return string
        if self.frame.lines is not None:
            catching.check_operator(self.ws, type(node.op), operands)
        if action is deferred and _first_tagged(operands):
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
        test, rest = truth(self.ws, first), partial(self._short_circuit, operands[1:], is_and)
        decided = (
            Number(Const(not is_and, BOOL), first.weak, mixture=first.mixture)
            if getattr(first, "dtype", None) is BOOL and is_scalar(first)
            else first
        )
        return self.choose(test, rest, lambda: decided) if is_and else self.choose(test, lambda: decided, rest)

    def _on_Constant(self, node: ast.Constant, _: str) -> Any:
        return literal(node.value) if isinstance(node.value, int | float | complex) else node.value

    def _on_JoinedStr(self, node: ast.JoinedStr, _: str) -> Any:
        return text.joined(self.ws, self.evaluate_all(node.values))

    def _on_FormattedValue(self, node: ast.FormattedValue, _: str) -> Any:
        value, *specification = self.evaluate_all(filter(None, (node.value, node.format_spec)))
        return text.formatted(self.ws, value, node.conversion, *specification)

    def _on_Name(self, node: ast.Name, _: str) -> Any:
        return self.variable(node.id)

    def _on_GlobalName(self, node: GlobalName, _: str) -> Any:
        return global_value(self.ws, node.function, node.name)

    def _on_Tuple(self, node: ast.Tuple, _: str) -> Any:
        return tuple(self.evaluate_all(node.elts))

    def _on_List(self, node: ast.List, _: str) -> Any:
        return new_list(self.ws, self.evaluate_all(node.elts))

    def _on_Set(self, node: ast.Set, _: str) -> Any:
        return self.call(set, tuple(self.evaluate_all(node.elts)))

    def _on_Dict(self, node: ast.Dict, _: str) -> Any:
        if None in node.keys:
            refuse("** in a dict is not supported; use .update()")
        values = self.evaluate_all(part for pair in zip(node.keys, node.values) for part in pair if part)
        return self.call(dict, tuple(zip(values[::2], values[1::2])))

    def _on_SetComp(self, node: ast.SetComp | ast.DictComp, _: str) -> Any:
        empty = self.call(set if isinstance(node, ast.SetComp) else dict)
        return self.call(self.closure(comprehension_form(node)), empty)

    _on_DictComp = _on_SetComp

    def _on_Slice(self, node: ast.Slice, _: str) -> Any:
        bounds = (node.lower, node.upper, node.step)
        return slice(*self.evaluate_all(bound or ast.copy_location(ast.Constant(None), node) for bound in bounds))

    def _on_Lambda(self, node: ast.Lambda, _: str) -> Any:
        return self.closure(node)

    def _on_NamedExpr(self, node: ast.NamedExpr, _: str) -> Any:
        if node.target.id not in self.frame.locals:
            refuse(":= inside a comprehension is not supported")
        self.assign(node.target, self.evaluate(node.value, node.target.id))
        self.ws.epoch += 1
        return self.variable(node.target.id)

    def _on_Attribute(self, node: ast.Attribute, stem: str) -> Any:
        return self.apply(stem, library.attribute, self.evaluate(node.value), node.attr)

    def _on_Subscript(self, node: ast.Subscript, stem: str) -> Any:
        return self.apply(stem, library.item, *self.evaluate_all([node.value, node.slice]))

    def _on_UnaryOp(self, node: ast.UnaryOp, stem: str) -> Any:
        if isinstance(node.op, ast.Not):
            return Number(~self.condition(node.operand), weak=True)
        return self.operation(node, stem, operate, self.evaluate(node.operand))

    def _on_BinOp(self, node: ast.BinOp, stem: str) -> Any:
        if isinstance(node.op, ast.Mod | ast.BitAnd):
            return self.operation(node, stem, reduced, *self.terms(node.left, node.right))
        return self.operation(node, stem, operate, *self.evaluate_all([node.left, node.right]))

    def terms(self, *nodes: ast.expr) -> list[Any]:
        """The operands of `%` or `&`, whose arithmetic on Python ints is put off."""

        def term(node: ast.expr) -> Any:
            with self.blaming(node):
                if isinstance(node, ast.BinOp):
                    return self.operation(node, "tmp", deferred, *self.terms(node.left, node.right))
                if isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not):
                    return self.operation(node, "tmp", deferred, *self.terms(node.operand))
                return self.evaluate(node)

        return self.in_order(*(partial(term, node) for node in nodes))

    def _on_BoolOp(self, node: ast.BoolOp, _: str) -> Any:
        return self._short_circuit(
            [partial(self.evaluate, operand) for operand in node.values], isinstance(node.op, ast.And)
        )

    def _on_IfExp(self, node: ast.IfExp, stem: str) -> Any:
        then, otherwise = (partial(self.evaluate, arm, stem) for arm in (node.body, node.orelse))
        return self.choose(self.condition(node.test), then, otherwise)

    def _on_Compare(self, node: ast.Compare, stem: str) -> Any:
        left = self.evaluate(node.left)

        def link(op: ast.cmpop, operand: ast.expr) -> Any:
            nonlocal left
            if isinstance(op, ast.In | ast.NotIn) and isinstance(operand, ast.Set):
                operand = ast.copy_location(ast.Tuple(operand.elts, ast.Load()), operand)
            first, left = self.in_order(lambda: left, partial(self.evaluate, operand))
            self.visit(node)
            return self.by_cases(partial(self._compare, op, stem), first, left)

        return self._short_circuit([partial(link, *pair) for pair in zip(node.ops, node.comparators)], is_and=True)

    def _compare(self, op: ast.cmpop, stem: str, first: Any, second: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            result = _identical(self.ws, first, second)
        elif isinstance(op, ast.In | ast.NotIn):
            result = self._contains(second, first)
        else:
            return self.apply(stem, operate, type(op), first, second)
        return Number(~result if isinstance(op, ast.IsNot | ast.NotIn) else result, weak=True)

    def _contains(self, items: Any, item: Any) -> Expr:
        if isinstance(items, tuple):
            return build.any_of(equals(self.ws, item, other) for other in items)
        if isinstance(items, Container):
            return self.call(operator.contains, items, item).expr
        if is_array(items) and (is_scalar(item) or is_array(item)):
            return truth(self.ws, self.call(np.any, operate(self.ws, ast.Eq, self.call(np.asarray, items), item)))
        if isinstance(items, set | frozenset | dict) and (item is None or isinstance(item, str | Enum)):
            return Const(self.ws.parameters.look_up(Membership(items), item), BOOL)
        if isinstance(items, str) and isinstance(item, str):
            return Const(item in items, BOOL)
        if isinstance(items, Series) and items.bounds is not None:
            return range_contains(exact_size(self.ws, item, "an item of a range"), *items.bounds)
        refuse(f"'in' is not supported on {describe(items)}")

    def _on_ListComp(self, node: ast.ListComp | ast.GeneratorExp, _: str) -> Any:
        ws, site = self.ws, self.ws.heap.site
        if site in ws.heap.lessons:
            return self.call(self.closure(comprehension_form(node)), list_on_heap(ws, ()))
        return new_list(ws, self._unrolled(node, site))

    def _unrolled(self, node: ast.ListComp | ast.GeneratorExp, site: Hashable = None) -> list[Any]:
        """The items. If they are not known one by one, the list that `site` makes will be on the heap."""
        ws, items = self.ws, list[Any]()

        def holds(test: ast.expr) -> bool:
            if not ws.is_static(condition := self._truth_value(test)):
                ws.heap.lessons.learn(site)
            return ws.static(condition, "the condition of a tuple")

        def unroll(clauses: Sequence[ast.comprehension]) -> None:
            if not clauses:
                items.append(held(self.ws, self.evaluate(node.elt)))
                if any(isinstance(part, Container) for part in leaves((), items[-1]).values()):
                    ws.heap.lessons.learn(site)
                return
            for item in static_items(ws, self.evaluate(clauses[0].iter), site):
                self.assign(clauses[0].target, item)
                if all(map(holds, clauses[0].ifs)):
                    unroll(clauses[1:])

        with self._inner_scope():
            unroll(node.generators)
        return items

    @contextmanager
    def _inner_scope(self) -> Iterator[None]:
        outer = self.frame
        self.frame = Frame(self.ws, outer.definition, outer.function, outer.lines, outer)
        self.frame.locals = frozenset()
        try:
            yield
        finally:
            self.frame = outer

    def _on_Call(self, node: ast.Call, stem: str) -> Any:
        function, first = self.evaluate(node.func), node.args[0] if node.args else None
        is_comprehension = isinstance(first, ast.GeneratorExp | ast.ListComp)
        if isinstance(first, ast.GeneratorExp) and function in (tuple, list):
            return tuple(self._unrolled(first)) if function is tuple else self._on_ListComp(first, stem)
        if isinstance(first, ast.GeneratorExp) and function in (sorted, set, dict):
            return self._on_Call(_with_list(node, first), stem)
        if isinstance(function, MethodType) and function.__name__ in ("empty_list", "empty"):
            if container := container_type(function.__self__):  # Numba's, whose arguments are types
                given = [*node.args[container is dict :], *(x.value for x in node.keywords if x.arg != "key_type")]
                is_named = given and isinstance(given[0], ast.Name | ast.Attribute)
                empty = list_on_heap(self.ws, ()) if container is list else self.call(container)
                return self.call(containers.declare, empty, self.evaluate(given[0]) if is_named else None)
        is_fold = any(function is builtin for builtin in TEMPLATES) and not node.keywords and first is not None
        if is_fold and is_comprehension and len(node.args) <= 1 + (function is sum):
            return self.call(self.closure(loop_form(function, first)), function, *self.evaluate_all(node.args[1:]))
        values = self.evaluate_all([*node.args, *(keyword.value for keyword in node.keywords)], may_be_unknown=True)
        count = len(values) - len(node.keywords)
        args, keywords = values[:count], dict[str, Any]()
        for keyword, value in zip(node.keywords, values[count:]):
            if keyword.arg is None and not isinstance(value, Keywords):
                require_known([value])
                refuse("** in a call is supported only to pass on a function's own **keywords")
            keywords.update({keyword.arg: value} if keyword.arg else value.items)
        if is_fold and 0 < count <= 1 + (function is sum) and _is_sequence(args[0]):
            with self._inner_scope():
                self.frame.env[ITEMS] = args[0]
                return self.call(self.closure(loop_form(function, first)), function, *args[1:])
        self.visit(node)
        return self.apply(stem, lambda _: self.call(function, *args, **keywords))


def _with_list(call: ast.Call, first: ast.GeneratorExp) -> ast.Call:
    """The call with a list comprehension for its first argument."""
    items = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
    return ast.copy_location(ast.Call(call.func, [items, *call.args[1:]], call.keywords), call)


def _is_sequence(value: Any) -> bool:
    """Is it for a loop to go through, and not to be unrolled?"""
    return (
        is_array(value)
        or isinstance(value, Series | Structure)
        or isinstance(value, Container)
        and value.type is not set
    )


def _first_tagged(value: Any) -> Tagged | None:
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple):
        return next(filter(None, map(_first_tagged, value)), None)
    return value if isinstance(value, Tagged) else None


def _replaced(value: Any, tagged: Tagged, option: Number) -> Any:
    if isinstance(value, slice):
        return slice(*_replaced((value.start, value.stop, value.step), tagged, option))
    if isinstance(value, tuple):
        return like(value, (_replaced(item, tagged, option) for item in value))
    return option if isinstance(value, Tagged) and value == tagged else value


def _identical(ws: Workspace, first: Any, second: Any) -> Expr:
    """`first is second`, where Python promises the answer."""
    if is_scalar(first) and is_scalar(second):
        for part in (*parts(first), *parts(second)):
            ws.guesses.refute_mixture(part)
    if isinstance(first, Container) and isinstance(second, Container):
        return build.eq(first.handle, second.handle)
    if python_type(first) is bool and python_type(second) is bool:
        return equals(ws, first, second)
    if isinstance(first, Choice) or isinstance(second, Choice):
        return same_choice(ws, first, second)
    if isinstance(first, Enum) or isinstance(second, Enum):
        return Const(first is second, BOOL)
    is_plain = all(isinstance(value, (*NUMERIC, tuple, str, Series, Structure)) for value in (first, second))
    if is_plain or any(isinstance(value, Deferred | Borrowed) for value in (first, second)):
        if python_type(first) is python_type(second):
            refuse(f"'is' is not supported on {describe(first)}")
    return Const(first is second, BOOL)
