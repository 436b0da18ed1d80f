"""What C expressions evaluate to during translation."""

from __future__ import annotations

from dataclasses import dataclass, replace

from polyc.frontend.c.syntax.datatypes import CType, Scalar
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import BOOL, INDEX, Const, Expr, Op, Select, Var, build
from polyc.ir.traversal import walk


@dataclass(frozen=True)
class Number:
    """A value of a C type. `expr` has that type, with two exceptions that keep subscripts and conditions affine.

    A comparison stays a bool. An integer that is made of counters, parameters and constants stays *wide*: `expr` is an
    index. It equals the C value if the type is signed, since overflow is undefined, and otherwise is congruent to it.
    """

    expr: Expr
    type: Scalar

    @staticmethod
    def of(expr: Expr, scalar: Scalar) -> Number:
        if isinstance(expr, Const) and scalar.dtype.is_integer:
            expr = build.const(scalar.dtype.normalize(expr.value))
        return Number(expr, scalar)

    @property
    def is_wide(self) -> bool:
        """Can it take part in index arithmetic?"""
        return not self.type.dtype.is_float and all(
            isinstance(node, Const | Var | Op | Select) and node.dtype in (INDEX, BOOL) for node in walk(self.expr)
        )

    @property
    def wide(self) -> Expr:
        return build.select(self.expr, build.ONE, build.ZERO) if self.expr.dtype is BOOL else self.expr

    @property
    def exact(self) -> Expr:
        """The value, in its own type."""
        return build.cast(self.expr, self.type.dtype)


@dataclass(frozen=True)
class Element:
    """An object inside an array. `path` leads to it from the variable `root`, by subscripts and members' names."""

    root: Declaration
    path: tuple[Expr | str, ...]
    type: CType

    def step(self, step: Expr | str, ctype: CType) -> Element:
        return Element(self.root, (*self.path, step), ctype)


@dataclass(frozen=True)
class Address:
    """A pointer to an element whose path ends in a subscript."""

    element: Element

    @property
    def position(self) -> Expr:
        position = self.element.path[-1]
        assert isinstance(position, Expr)
        return position

    def at(self, position: Expr) -> Address:
        return Address(replace(self.element, path=(*self.element.path[:-1], position)))


Value = Number | Address
#: Something that can be assigned to.
Place = Declaration | Element
