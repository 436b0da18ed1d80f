"""Check the arguments of steps, and read and write the index expressions that some of them carry as text."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from polyc.errors import ScheduleError
from polyc.ir import BOOL, INDEX, Expr, Var, build
from polyc.ir.printer import to_text
from polyc.ir.traversal import free_vars, substitute
from polyc.poly.model.control import is_affine
from polyc.poly.model.scop import Scop, Statement

_LARGEST = 1 << 31
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod"}
_LOGIC = {ast.And: "and", ast.Or: "or", ast.BitAnd: "and", ast.BitOr: "or"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "lt", ast.GtE: "le"}


def whole_number(value: Any, what: str, least: int = -_LARGEST, most: int = _LARGEST) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limits = (
            f"from {least} to {most}" if most < _LARGEST else f"of at least {least}" if least >= 0 else "of modest size"
        )
        raise ScheduleError(f"{what} must be a whole number {limits}, not {value!r}")
    return int(value)


def write_index(expr: Expr, statement: Statement) -> str:
    """An index or a condition, in the names that the source gives the statement's loop counters."""
    return to_text(substitute(expr, dict(zip(statement.iterators, map(Var, statement.labels)))))


def read_index(text: str, statement: Statement, condition: bool = False, scop: Scop | None = None) -> Expr:
    """The inverse of `write_index`. The text is parsed, never run. It may use the sizes of the whole `scop`."""
    sizes = {var.name: var for each in (scop.statements.values() if scop else [statement]) for var in _sizes(each)}
    names = {**sizes, **dict(zip(statement.labels, statement.iterators))}
    try:
        expr = _expression(ast.parse(str(text).strip(), mode="eval").body, names)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ScheduleError(f"cannot read {text!r}: {error}") from None
    if expr.dtype is not (BOOL if condition else INDEX) or not is_affine(expr, statement.iterators):
        raise ScheduleError(f"{text!r} is not an affine {'condition' if condition else 'index'}")
    return expr


def _sizes(statement: Statement) -> list[Var]:
    """The integers that the statement's instances and accesses depend on, and that no loop of the model counts."""
    if "sizes" not in statement.memo:
        used = free_vars((*statement.conditions, statement.body))
        statement.memo["sizes"] = [var for var in used if var.dtype is INDEX and var not in statement.iterators]
    return statement.memo["sizes"]


def _expression(node: ast.expr, names: Mapping[str, Var]) -> Expr:
    def operand(part: ast.expr, dtype: Any = INDEX) -> Expr:
        expr = _expression(part, names)
        if expr.dtype is not dtype:
            raise SyntaxError(f"{ast.unparse(part)} is {'a condition' if dtype is INDEX else 'no condition'}")
        return expr

    match node:
        case ast.Constant(bool(truth)):
            return build.const(truth, BOOL)
        case ast.Constant(int(value)) if abs(value) < 1 << 62:
            return build.const(value)
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Name(name):
            raise SyntaxError(f"{name} is none of {', '.join(names)}")
        case ast.UnaryOp(ast.USub(), inner):
            return -operand(inner)
        case ast.UnaryOp(ast.Not() | ast.Invert(), inner):
            return ~operand(inner, BOOL)
        case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
            return build.op(_ARITHMETIC[type(op)], operand(left), operand(right))
        case ast.BinOp(left, op, right) if type(op) in _LOGIC:
            return build.op(_LOGIC[type(op)], operand(left, BOOL), operand(right, BOOL))
        case ast.BoolOp(op, parts):
            return (build.all_of if isinstance(op, ast.And) else build.any_of)(operand(part, BOOL) for part in parts)
        case ast.Compare(left, ops, rights) if all(type(op) in _COMPARISONS for op in ops):
            sides = [operand(side) for side in (left, *rights)]
            pairs = ((b, a) if isinstance(op, ast.Gt | ast.GtE) else (a, b) for op, a, b in zip(ops, sides, sides[1:]))
            return build.all_of(build.op(_COMPARISONS[type(op)], *pair) for op, pair in zip(ops, pairs))
        case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as parts, []):
            return (build.minimum if name == "min" else build.maximum)(*map(operand, parts))
        case ast.Call(ast.Name("truncdiv" | "rem" as name), [left, right], []):
            return build.op(name, operand(left), operand(right))
        case ast.Call(ast.Name("abs"), [inner], []):
            return build.op("abs", operand(inner))
        case ast.IfExp(test, then, otherwise) | ast.Call(ast.Name("where"), [test, then, otherwise], []):
            return build.where(operand(test, BOOL), operand(then), operand(otherwise))
    raise SyntaxError(f"{ast.unparse(node)} is not integer arithmetic")
