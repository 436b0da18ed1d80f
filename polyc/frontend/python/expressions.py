"""Evaluating expressions to values, while writing what they do to the draft."""

from __future__ import annotations

import ast
import operator
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from polyc.frontend.arguments import container_type
from polyc.frontend.python import containers, library
from polyc.frontend.python.control.frames import Frame
from polyc.frontend.python.control.sequences import static_items
from polyc.frontend.python.evaluation import Evaluator
from polyc.frontend.python.external import text
from polyc.frontend.python.heap.rows import list_on_heap, new_list
from polyc.frontend.python.operators import deferred, equals, operate, reduced
from polyc.frontend.python.scalars.choices import Choice, same_choice
from polyc.frontend.python.scalars.conversions import held, truth
from polyc.frontend.python.scalars.ranges import exact_size, range_contains
from polyc.frontend.python.source.generators import ITEMS, TEMPLATES, comprehension_form, loop_form
from polyc.frontend.python.source.splicing import GlobalName
from polyc.frontend.python.state.refusals import require_known
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    NUMERIC,
    Borrowed,
    Container,
    Deferred,
    Keywords,
    Number,
    Series,
    describe,
    is_array,
    is_scalar,
    leaves,
    literal,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.surroundings import Membership, global_value
from polyc.ir import BOOL, Const, Expr, build


class Expressions(Evaluator):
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
        return self.call(containers.display, tuple(self.evaluate_all(node.elts)))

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
            return build.any_of(equals(self.ws, (item,), (other,)) for other in items)
        if isinstance(items, Container) or isinstance(items, Series) and not items.is_range:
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
        if isinstance(first, ast.GeneratorExp) and function in (sorted, set, dict, np.fromiter):
            return self._on_Call(_with_list(node, first), stem)
        if isinstance(function, MethodType) and function.__name__ in ("empty_list", "empty"):
            if container := container_type(function.__self__):  # Numba's, whose arguments are types
                given = [*node.args[container is dict :], *(x.value for x in node.keywords if x.arg != "key_type")]
                is_named = given and isinstance(given[0], ast.Name | ast.Attribute)
                empty = list_on_heap(self.ws, ()) if container is list else self.call(container)
                return self.call(containers.declare, empty, self.evaluate(given[0]) if is_named else None)
        is_fold = any(function is builtin for builtin in TEMPLATES) and not node.keywords and first is not None
        is_fold = is_fold and not (function is next and isinstance(first, ast.ListComp))
        if is_fold and is_comprehension and len(node.args) <= 1 + (function is sum or function is next):
            return self.call(self.closure(loop_form(function, first)), function, *self.evaluate_all(node.args[1:]))
        values = self.evaluate_all([*node.args, *(keyword.value for keyword in node.keywords)], may_be_unknown=True)
        count = len(values) - len(node.keywords)
        args, keywords = values[:count], dict[str, Any]()
        for keyword, value in zip(node.keywords, values[count:]):
            if keyword.arg is None and not isinstance(value, Keywords):
                require_known([value])
                refuse("** in a call is supported only to pass on a function's own **keywords")
            keywords.update({keyword.arg: value} if keyword.arg else value.items)

        def call(function: Any, args: tuple[Any, ...], *named: Any) -> Any:
            if function is next and args and python_type(args[0]) in (np.ndarray, list, dict, range):
                refuse(f"next needs an iterator, not {describe(args[0])}; use a subscript")
            if is_fold and 0 < count <= 1 + (function is sum or function is next) and _is_sequence(args[0]):
                with self._inner_scope():
                    self.frame.env[ITEMS] = args[0]
                    return self.call(self.closure(loop_form(function, first)), function, *args[1:])
            self.visit(node)
            return self.apply(stem, lambda _: self.call(function, *args, **dict(zip(keywords, named))))

        return self.by_kinds(call, function, tuple(args), *keywords.values())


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
