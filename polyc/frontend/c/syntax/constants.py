"""Integer constant expressions, with C's types."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from pycparser import c_ast

from polyc.frontend.c.syntax.datatypes import INT, SIZE, CType, Scalar, common_type, promoted
from polyc.frontend.c.syntax.literals import literal


class Typed(NamedTuple):
    value: int
    type: Scalar


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_UNARY: dict[str, Callable[[int], int]] = {"+": operator.pos, "-": operator.neg, "~": operator.invert}
_SHIFTS = {"<<": operator.lshift, ">>": operator.rshift}
_LOGICAL = {"&&": all, "||": any}
_COMPARISONS = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne},
}
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    "/": _quotient,
    "%": lambda a, b: a - _quotient(a, b) * b,
}


def converted(value: int, ctype: CType) -> Typed | None:
    """The value as that type, if it is an integer type."""
    if not isinstance(ctype, Scalar) or ctype.dtype.is_float:
        return None
    return Typed(int(ctype.dtype.normalize(value)), ctype)


def evaluate(node: Any, named: Callable[[str], Typed | None], type_of: Callable[[Any], CType]) -> Typed | None:
    """None if it is not a constant that polyc can work out."""

    def value(node: Any) -> Typed | None:
        match node:
            case c_ast.Constant() if (parsed := literal(node.value)) and isinstance(parsed[0], int):
                return Typed(parsed[0], parsed[1])
            case c_ast.ID():
                return named(node.name)
            case c_ast.Cast() if inner := value(node.expr):
                return converted(inner.value, type_of(node.to_type))
            case c_ast.UnaryOp(op="sizeof", expr=c_ast.Typename()) if isinstance(ctype := type_of(node.expr), Scalar):
                return Typed(ctype.dtype.size, SIZE)
            case c_ast.UnaryOp(op="!") if inner := value(node.expr):
                return Typed(int(not inner.value), INT)
            case c_ast.UnaryOp() if node.op in _UNARY and (inner := value(node.expr)):
                return converted(_UNARY[node.op](inner.value), promoted(inner.type))
            case c_ast.BinaryOp() if (left := value(node.left)) and (right := value(node.right)):
                return _binary(node.op, left, right)
            case c_ast.TernaryOp():
                test, then, otherwise = map(value, (node.cond, node.iftrue, node.iffalse))
                if test and then and otherwise:
                    return converted((then if test.value else otherwise).value, common_type(then.type, otherwise.type))
        return None

    return value(node)


def _binary(symbol: str, left: Typed, right: Typed) -> Typed | None:
    if symbol in _LOGICAL:
        return Typed(int(_LOGICAL[symbol]((left.value, right.value))), INT)
    if symbol in _SHIFTS:
        ctype = promoted(left.type)
        is_defined = 0 <= right.value < ctype.dtype.bits
        return converted(_SHIFTS[symbol](left.value, right.value), ctype) if is_defined else None
    ctype = common_type(left.type, right.type)
    a, b = (int(ctype.dtype.normalize(operand.value)) for operand in (left, right))
    if symbol in _COMPARISONS:
        return Typed(int(_COMPARISONS[symbol](a, b)), INT)
    return None if symbol in ("/", "%") and b == 0 else converted(_ARITHMETIC[symbol](a, b), ctype)
