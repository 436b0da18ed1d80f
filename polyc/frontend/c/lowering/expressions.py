"""Translating C expressions. Their side effects are emitted as statements."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from pycparser import c_ast

from polyc.frontend.c.analysis import effects
from polyc.frontend.c.analysis.library import BUILTIN_PREFIX, builtin
from polyc.frontend.c.lowering.arithmetic import Arithmetic
from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.values import Address, Element, Number, Place, Value
from polyc.frontend.c.lowering.views import Views
from polyc.frontend.c.syntax.datatypes import (
    DOUBLE,
    INT,
    SIZE,
    VOID,
    Array,
    CType,
    Pointer,
    Record,
    Scalar,
    common_type,
    describe,
)
from polyc.frontend.c.syntax.literals import literal
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.frontend.c.syntax.unit import Definition
from polyc.ir import Const, Expr, If, build
from polyc.ir.traversal import is_pure

_ONE = Number(build.ONE, INT)
_FALSE, _TRUE = c_ast.Constant("int", "0"), c_ast.Constant("int", "1")

#: Translates a call of a function that the file defines.
Inliner = Callable[[Definition, list[Value]], Value | None]


class Expressions:
    def __init__(self, context: Context, views: Views, inline: Inliner) -> None:
        self._context = context
        self._views = views
        self._inline = inline
        self.arithmetic = Arithmetic(context)

    def perform(self, node: Any) -> None:
        """Translate an expression whose value is not wanted."""
        match node:
            case c_ast.ExprList():
                for item in node.exprs:
                    self.perform(item)
            case c_ast.Assignment():
                self._assign(node, wanted=False)
            case c_ast.UnaryOp() if node.op in effects.INCREMENTS:
                place = self.place(node.expr)
                self.write(place, self._binary(node.op[-1], self.read(place), _ONE))
            case c_ast.FuncCall():
                self._call(node)
            case c_ast.Cast() if self._context.scope.type_of(node.to_type) == VOID:
                self.perform(node.expr)
            case _:
                self.value(node)

    def value(self, node: Any) -> Value:
        context = self._context
        match node:
            case c_ast.Constant():
                value, scalar = literal(node.value) or context.fail(f"the constant {node.value} is not supported")
                return Number.of(build.const(value, scalar.dtype), scalar)
            case c_ast.ID() if (name := context.scope.find(node.name)) and name.kind == "enumerator":
                return self._enumerator(name)
            case c_ast.ID() | c_ast.ArrayRef() | c_ast.StructRef() | c_ast.UnaryOp(op="*"):
                return self.read(self.place(node))
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.BinaryOp(op="&&" | "||"):
                return self._logical(node)
            case c_ast.BinaryOp():
                return self._binary(node.op, self.value(node.left), self.value(node.right))
            case c_ast.TernaryOp():
                return self._conditional(self.condition(node.cond), node.iftrue, node.iffalse)
            case c_ast.Cast():
                return self._cast(node)
            case c_ast.Assignment():
                return self._assign(node, wanted=True)
            case c_ast.ExprList():
                self.perform(c_ast.ExprList(node.exprs[:-1]))
                return self.saved(self.value(node.exprs[-1]))
            case c_ast.FuncCall():
                return self._call(node) or context.fail("this function returns no value")
        context.fail("this kind of expression is not supported")

    def number(self, node: Any) -> Number:
        return self._as_number(self.value(node))

    def condition(self, node: Any) -> Expr:
        return self.arithmetic.truth(self.number(node))

    def convert(self, value: Value, target: CType) -> Value:
        if isinstance(target, Scalar):
            return self.arithmetic.convert(self._as_number(value), target)
        if not isinstance(target, Pointer):
            self._context.fail(f"polyc cannot compute with {describe(target)}")
        if not isinstance(value, Address) or not _same_layout(value.element.type, target.target):
            self._context.fail("a conversion to another pointer type is not supported")
        return value

    def saved(self, value: Value) -> Value:
        """The value as it is now, whatever is stored later."""
        if isinstance(value, Number) and is_pure(value.expr):
            return value
        temporary = self.temporary(value.type if isinstance(value, Number) else Pointer(value.element.type))
        self.write(temporary, value)
        return self.read(temporary)

    def temporary(self, ctype: CType) -> Declaration:
        variable = Declaration("value", ctype, "automatic", self._context.scope, "value")
        self._context.declare(variable)
        return variable

    # Places

    def place(self, node: Any) -> Place:
        context = self._context
        match node:
            case c_ast.ID():
                return effects.named(context.scope, node) or context.fail(f"'{node.name}' is not a known variable")
            case c_ast.ArrayRef():
                return self._pointee(self._binary("+", self.value(node.name), self.value(node.subscript)))
            case c_ast.UnaryOp(op="*"):
                return self._pointee(self.value(node.expr))
            case c_ast.StructRef():
                owner = self._pointee(self.value(node.name)) if node.type == "->" else self.place(node.name)
                if node.type == "->" and isinstance(owner, Element) and owner.path == (build.ZERO,):
                    owner = owner.root if isinstance(owner.root.type, Pointer) else owner
                return self._member(owner, node.field.name)
        context.fail("this cannot be assigned to")

    def read(self, place: Place) -> Value:
        if isinstance(place.type, Array) or (isinstance(place.type, Pointer) and isinstance(place, Element)):
            whole = place if isinstance(place, Element) else Element(place, (), place.type)
            return Address(whole.step(build.ZERO, place.type.target))
        if isinstance(place, Declaration):
            return self._context.read(place)
        load = self._views.load(place)
        assert isinstance(place.type, Scalar)
        return Number(load, place.type)

    def write(self, place: Place, value: Value) -> None:
        if isinstance(place, Declaration):
            self._context.write(place, self.convert(value, place.type))
            return
        target = self._views.load(place)
        assert isinstance(place.type, Scalar)
        self._context.builder.store(target, self.arithmetic.exactly(self._as_number(value), place.type))

    def _member(self, owner: Place, name: str) -> Place:
        if isinstance(owner, Declaration) and owner not in self._context.locals:
            if variable := effects.member(owner, name):
                return variable
        elif isinstance(owner, Element) and isinstance(owner.type, Record) and name in owner.type.members():
            return owner.step(name, owner.type.members()[name])
        self._context.fail(f"polyc cannot reach the member '{name}' of {describe(owner.type)}")

    def _pointee(self, value: Value) -> Element:
        return value.element if isinstance(value, Address) else self._context.fail("this is not an array")

    def _as_number(self, value: Value) -> Number:
        return value if isinstance(value, Number) else self._context.fail("a pointer is used as a number")

    # Operators

    def _assign(self, node: Any, wanted: bool, chained: bool = False) -> Value:
        place = self.place(node.lvalue)
        is_chain = isinstance(node.rvalue, c_ast.Assignment)
        value = self._assign(node.rvalue, wanted=True, chained=True) if is_chain else self.value(node.rvalue)
        if node.op != "=":
            value = self._binary(node.op[:-1], self.read(place), value)
        # In `a = b = c`, reading `b` back is as good as a temporary, unless the store moves `b` itself.
        steps = place.path if isinstance(place, Element) else ()
        reads_back = chained and all(isinstance(step, str) or is_pure(step) for step in steps)
        if wanted and not reads_back:
            value = self.saved(self.convert(value, place.type))
        self.write(place, value)
        return self.read(place) if reads_back else value

    def _unary(self, node: Any) -> Value:
        if node.op in effects.INCREMENTS:
            place, is_postfix = self.place(node.expr), node.op.startswith("p")
            old = self.saved(self.read(place))
            new = self.convert(self._binary(node.op[-1], old, _ONE), place.type)
            self.write(place, new)
            return old if is_postfix else new
        if node.op == "&":
            place = self.place(node.expr)
            if not isinstance(place, Element) or isinstance(place.path[-1], str):
                self._context.fail("only the address of an array's element can be taken")
            return Address(place)
        if node.op == "sizeof":
            return Number(build.const(self._size_of(self._type_of(node.expr))), SIZE)
        if node.op not in ("+", "-", "~", "!"):
            self._context.fail(f"the operator '{node.op}' is not supported")
        return self.arithmetic.unary(node.op, self.number(node.expr))

    def _binary(self, operator: str, left: Value, right: Value) -> Value:
        if isinstance(left, Number) and isinstance(right, Number):
            return self.arithmetic.binary(operator, left, right)
        if operator == "+" and isinstance(left, Number):
            left, right = right, left
        if operator not in ("+", "-") or isinstance(left, Number) or isinstance(right, Address):
            self._context.fail(f"'{operator}' on pointers is not supported")
        distance = self.arithmetic.subscript(right)
        return left.at(left.position + distance if operator == "+" else left.position - distance)

    def _logical(self, node: Any) -> Number:
        first, is_and = self.condition(node.left), node.op == "&&"
        if effects.has_effects(self._context.region.unit, node.right):
            second = c_ast.UnaryOp("!", c_ast.UnaryOp("!", node.right))
            return self._conditional(first, *((second, _FALSE) if is_and else (_TRUE, second)))
        rest = self._when(first if is_and else ~first, lambda: self.condition(node.right))
        if is_pure(rest):
            return Number.of(first & rest if is_and else first | rest, INT)
        return Number.of(build.select(first, *((rest, build.FALSE) if is_and else (build.TRUE, rest))), INT)

    def _conditional(self, condition: Expr, then: Any, otherwise: Any) -> Number:
        context, arithmetic = self._context, self.arithmetic
        if not any(effects.has_effects(context.region.unit, arm) for arm in (then, otherwise)):
            a = self._when(condition, lambda: self.number(then))
            b = self._when(~condition, lambda: self.number(otherwise))
            ctype = common_type(a.type, b.type)
            a = self._when(condition, lambda: arithmetic.convert(a, ctype))
            b = self._when(~condition, lambda: arithmetic.convert(b, ctype))
            return arithmetic.choose(condition, a, b)
        types = [self._trial(lambda arm=arm: self.number(arm)).type for arm in (then, otherwise)]
        result = self.temporary(common_type(*types))
        self.branch(
            condition, lambda: self.write(result, self.value(then)), lambda: self.write(result, self.value(otherwise))
        )
        return self._as_number(self.read(result))

    def branch(self, condition: Expr, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        context = self._context
        if isinstance(condition, Const):
            context.builder.emit(*context.capture(then if condition.value else otherwise)[0])
            return
        location, before = context.builder.location, dict(context.known)
        first, _ = context.capture(then)
        known, context.known = context.known, before
        second, _ = context.capture(otherwise)
        context.merge(condition, known)
        context.builder.emit(If(condition, first, second, location))

    def _when(self, condition: Expr, translate: Callable[[], Any]) -> Any:
        """Translate something that has no effects. Its assumptions need hold only under the condition."""
        probes, result = self._context.capture(translate)
        if probes:
            self._context.builder.emit(If(condition, probes, (), self._context.builder.location))
        return result

    def _trial(self, translate: Callable[..., Any]) -> Any:
        """The result of a translation that then leaves no trace."""
        before = dict(self._context.known)
        _, result = self._context.capture(translate)
        self._context.known = before
        return result

    def _cast(self, node: Any) -> Value:
        target = self._context.scope.type_of(node.to_type)
        text = node.expr.value if isinstance(node.expr, c_ast.Constant) else ""
        if target == DOUBLE and not literal(text) and (parsed := literal(text.rstrip("lL"))):
            return Number(build.const(parsed[0], DOUBLE.dtype), DOUBLE)  # <float.h> writes long double constants
        if isinstance(target, Pointer) and isinstance(target.target, Array):
            self._context.fail("a cast to a pointer to rows must come before the region")
        return self.convert(self.value(node.expr), target)

    def _call(self, node: Any) -> Value | None:
        context = self._context
        arguments = node.args.exprs if node.args else []
        name = node.name.name if isinstance(node.name, c_ast.ID) else None
        unit = context.region.unit
        if name is None or effects.named(context.scope, node.name):
            unit.check_declarations(name or "")  # one that cannot be parsed passes for a variable's
            context.fail("a call through a pointer is not supported")
        for span in context.region.definition.nested_functions:
            if any(unit.tokens.words[k] == name for k in unit.tokens.outermost(span)):
                context.fail(f"'{name}' is a nested function")
        if definition := effects.callee(unit, node):
            return self._inline(definition, [self.value(argument) for argument in arguments])
        function = builtin(name) or context.fail(f"'{name}' is neither a math function nor defined in this file")
        if not name.startswith(BUILTIN_PREFIX) and not (unit.dialect.has_library and unit.is_from_library(name)):
            context.fail(f"'{name}' may not be the C library's: that takes its header, and no -fno-builtin")
        if function.arity == 0 and all(getattr(argument, "value", None) == '""' for argument in arguments):
            arguments = []  # NAN is __builtin_nanf("")
        if len(arguments) != function.arity:
            context.fail(f"'{name}' takes {function.arity} arguments")
        numbers = [self.number(argument) for argument in arguments]
        operand = function.operand or reduce(common_type, [number.type for number in numbers])
        if function.operand is None and not operand.dtype.is_float:
            operand = DOUBLE
        return Number.of(function.apply(*(self.arithmetic.exactly(x, operand) for x in numbers)), function.result)

    def _enumerator(self, name: Declaration) -> Number:
        if name.value is None:
            self._context.fail(f"polyc cannot work out the value of '{name.name}'")
        return Number(build.const(name.value), INT)

    def _type_of(self, node: Any) -> CType:
        if isinstance(node, c_ast.Typename):
            return self._context.scope.type_of(node)
        is_place = isinstance(node, c_ast.ID | c_ast.ArrayRef | c_ast.StructRef) or getattr(node, "op", "") == "*"
        return self._trial(lambda: self.place(node) if is_place else self.number(node)).type

    def _size_of(self, ctype: CType) -> int:
        if isinstance(ctype, Array) and (extent := ctype.scope.constant(ctype.extent)) is not None:
            return extent * self._size_of(ctype.target)
        if not isinstance(ctype, Scalar):
            self._context.fail(f"polyc cannot work out the size of {describe(ctype)}")
        return ctype.dtype.size


def _same_layout(first: CType, second: CType) -> bool:
    if isinstance(first, Array | Pointer) and isinstance(second, Array | Pointer):
        return type(first) is type(second) and _same_layout(first.target, second.target)
    if isinstance(first, Record) and isinstance(second, Record):
        return first.members() is second.members()
    return first == second
