"""Translating C statements, and inlining the functions that they call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pycparser import c_ast

from polyc.frontend.c.analysis import effects
from polyc.frontend.c.analysis.liveness import Surroundings
from polyc.frontend.c.lowering.arithmetic import extremum
from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.departures import Departures
from polyc.frontend.c.lowering.expressions import Expressions
from polyc.frontend.c.lowering.gotos import Gotos
from polyc.frontend.c.lowering.loops import Loops
from polyc.frontend.c.lowering.values import Number, Value
from polyc.frontend.c.lowering.views import Views
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.datatypes import VOID, Array, CType, Pointer, Scalar, describe
from polyc.frontend.c.syntax.scopes import Declaration, Scope
from polyc.frontend.c.syntax.unit import Definition
from polyc.ir import Block, Exit, Expr, If, Store, build
from polyc.ir.traversal import is_pure

_KEYWORDS = {c_ast.Case: "a nested case", c_ast.Default: "a nested default"}


@dataclass(frozen=True)
class _Call:
    """A function that is being inlined: the block that `return` leaves, and where it puts the result."""

    definition: Definition
    label: str = ""
    result: Declaration | None = None


class Statements:
    def __init__(self, context: Context, surroundings: Surroundings) -> None:
        self._context = context
        self._surroundings = surroundings
        self.views = Views(context)
        self.expressions = Expressions(context, self.views, self._inline)
        self.departures = Departures(context)
        self._loops = Loops(context, self.expressions, self.translate)
        self.gotos = Gotos(context, self.translate)
        self._calls: list[_Call] = []
        self._outermost = context.scope
        #: Scalars that the region declares, and that the code after it names.
        self.survivors: list[Declaration] = []

    def translate(self, node: Any) -> None:
        context = self._context
        context.locate(node)
        match node:
            case None | c_ast.EmptyStatement() | c_ast.StaticAssert():
                pass
            case c_ast.Compound():
                self._scoped(lambda: self.gotos.sequence(node.block_items or []))
            case c_ast.DeclList():
                self.gotos.sequence(node.decls)
            case c_ast.Decl() | c_ast.Typedef():
                self._declaration(node)
            case c_ast.If():
                self._if(node)
            case c_ast.Switch():
                self._switch(node)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                self._scoped(lambda: self._loops.translate(node))
            case _ if self._leaves_region(node):
                self.departures.leave(node)
            case c_ast.Break() | c_ast.Continue():
                self._loops.jump(node)
            case c_ast.Goto():
                self.gotos.jump(node)
            case c_ast.Label():
                self.gotos.check_entry(node)
                self.translate(node.stmt)
            case c_ast.Return():
                self._return(node)
            case _ if type(node) in _KEYWORDS:
                context.fail(f"{_KEYWORDS[type(node)]} is not supported in a region")
            case _:
                self.expressions.perform(node)

    def _leaves_region(self, node: Any) -> bool:
        match node:
            case c_ast.Break() | c_ast.Continue():
                return not self._loops.can_take(node)
            case c_ast.Goto():
                return not self._calls and not self._surroundings.has_label(node.name)
            case c_ast.Return():
                return not self._calls
        return self.departures.never_returns(node)

    def _scoped(self, translate: Callable[[], None]) -> None:
        context = self._context
        with context.within(Scope(context.scope)):
            context.builder.emit(*context.capture(translate)[0])

    def _declaration(self, node: Any) -> None:
        context, is_outermost = self._context, self._context.scope is self._outermost
        variable = context.scope.declare(node)
        defines_type = any(isinstance(inner, c_ast.EnumeratorList | c_ast.Struct) for inner in parsing.walk(node.type))
        if is_outermost and defines_type and (variable is None or not isinstance(variable.type, Pointer)):
            context.fail("define this type before the region")
        if variable is None or variable.kind == "function":
            return
        survives = is_outermost and self._surroundings.is_mentioned_later(variable.name)
        if survives and (variable.kind != "automatic" or not isinstance(variable.type, Scalar)):
            context.fail(f"'{variable.name}' is used after the region: declare it before the region")
        if variable.kind == "typedef":
            return
        if variable.kind != "automatic":
            context.fail(f"declare the static or external variable '{variable.name}' before the region")
        if not isinstance(variable.type, Scalar | Pointer | Array):
            context.fail(f"'{variable.name}' has {describe(variable.type)}")
        context.declare(variable, is_local=not survives)
        self.survivors += [variable] if survives else []
        if isinstance(variable.type, Array):
            self._local_array(variable, node.init)
        elif node.init is not None:
            self.expressions.write(variable, self.expressions.value(node.init))

    def _local_array(self, array: Declaration, initializer: Any) -> None:
        context, expressions = self._context, self.expressions
        ctype: CType = array.type
        shape: list[Expr] = []
        while isinstance(ctype, Array):
            if ctype.extent is None and isinstance(initializer, c_ast.InitList):
                shape.append(build.const(len(initializer.exprs)))
            else:
                with context.within(ctype.scope):
                    extent = expressions.arithmetic.subscript(expressions.number(ctype.extent))
                shape.append(extent if is_pure(extent) else context.builder.let("extent", extent))
            ctype = ctype.target
        if not isinstance(ctype, Scalar):
            context.fail(f"the elements of '{array.name}' have {describe(ctype)}")
        buffer = self.views.allocate(array, ctype, shape)
        if initializer is None:
            return
        with context.builder.loops([f"{array.name}{axis}" for axis in range(len(shape))], shape) as counters:
            context.builder.store(buffer[counters], build.const(0, ctype.dtype))
        pending: list[tuple[tuple[int, ...], Any]] = [((), initializer)]
        for position, node in pending:
            if len(position) == len(shape):
                context.builder.store(buffer[position], expressions.arithmetic.exactly(expressions.number(node), ctype))
            elif isinstance(node, c_ast.InitList):
                pending += [((*position, k), item) for k, item in enumerate(node.exprs)]
            elif getattr(node, "value", None) != "0" or len(initializer.exprs) > 1:
                context.fail(f"the initializer of '{array.name}' needs braces around each row")

    def _if(self, node: Any) -> None:
        context = self._context
        condition = self.expressions.condition(node.cond)
        arms = [lambda arm=arm: self._scoped(lambda: self.translate(arm)) for arm in (node.iftrue, node.iffalse)]
        body, _ = context.capture(lambda: self.expressions.branch(condition, *arms))
        match body:
            # `if (a > m) m = a;` is a reduction.
            case (If(then=(Store() as store,), otherwise=()),) if not is_pure(condition):
                if value := extremum(condition, store.value, store.buffer[store.indices]):
                    body = (Store(store.buffer, store.indices, value, store.location),)
        context.builder.emit(*body)

    def _switch(self, node: Any) -> None:
        """Each case runs if control has entered at or before it."""
        context, expressions = self._context, self.expressions
        cases = node.stmt.block_items or [] if isinstance(node.stmt, c_ast.Compound) else [node.stmt]
        if not all(isinstance(case, c_ast.Case | c_ast.Default) for case in cases):
            context.fail("a switch must start with a case")
        selector = expressions.saved(expressions.number(node.cond))
        assert isinstance(selector, Number)
        selector = expressions.arithmetic.unary("+", selector)
        labels = {case: expressions.number(case.expr) for case in cases if isinstance(case, c_ast.Case)}
        matches = {
            case: expressions.arithmetic.binary("==", selector, expressions.arithmetic.convert(label, selector.type))
            for case, label in labels.items()
        }
        tests = {case: expressions.arithmetic.truth(match) for case, match in matches.items()}

        def translate_cases() -> None:
            entered: Expr = build.FALSE
            for case in cases:
                entered = entered | tests.get(case, ~build.any_of(tests.values()))
                block = c_ast.Compound(case.stmts or [])
                expressions.branch(entered, lambda block=block: self.translate(block), lambda: None)  # type: ignore[misc]

        self._loops.breakable(node.stmt, translate_cases)

    def _return(self, node: Any) -> None:
        call = self._calls[-1]
        if node.expr is not None and call.result:
            value = self.expressions.value(node.expr)
            self._context.allow_change(call.result)  # no loop goes on after a `return`
            self.expressions.write(call.result, value)
        elif node.expr is not None:
            self.expressions.perform(node.expr)
        if node is not call.definition.tree[1].block_items[-1]:
            self._context.builder.emit(Exit(call.label, self._context.builder.location))

    def _inline(self, definition: Definition, arguments: list[Value]) -> Value | None:
        context, expressions = self._context, self.expressions
        if any(call.definition is definition for call in self._calls):
            context.fail(f"'{definition.name}' is recursive")
        definition.unit.check_declarations(definition.name)
        definition.unit.pragmas.check_translated(definition.body)
        if definition.is_replaceable:
            context.fail(f"the dynamic linker may replace '{definition.name}': declare it static")
        signature, body = definition.tree
        scope, location = Scope(definition.unit.scope), context.builder.location
        declared = signature.args.params if signature.args else []
        nodes = [node for node in declared if isinstance(node, c_ast.Decl)]
        parameters = [parameter for node in nodes if (parameter := scope.declare(node, is_parameter=True))]
        if len(parameters) != len(arguments):
            context.fail(f"'{definition.name}' takes {len(parameters)} arguments")
        expression = effects.returned_expression(definition)
        is_formula = expression is not None and not effects.has_effects(definition.unit, expression)
        result_type = scope.type_of(signature.type)
        result = None if is_formula or result_type == VOID else expressions.temporary(result_type)
        self._calls.append(_Call(definition, context.builder.name("return"), result))

        def translate_body() -> None:
            for parameter, argument in zip(parameters, arguments):
                context.declare(parameter)
                expressions.write(parameter, argument)
            self.translate(body)

        try:
            with context.within(scope), self.gotos.in_callee():
                if is_formula:
                    context.known |= {p: expressions.convert(x, p.type) for p, x in zip(parameters, arguments)}
                    return expressions.value(expression)
                before = dict(context.known)
                statements, _ = context.capture(translate_body)
                returns = [node for node in parsing.walk(body) if isinstance(node, c_ast.Return)]
                if any(node is not body.block_items[-1] for node in returns):
                    statements = (Block(self._calls[-1].label, statements, location),)
                    changed = [name for name, value in context.known.items() if value is not before.get(name)]
                    context.forget(changed)
                context.builder.emit(*statements)
                return expressions.read(result) if result else None
        finally:
            self._calls.pop()
            context.builder.location = location
