"""Constructors that infer types and fold what is exactly known. They never change a floating-point result."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from typing import Any

from polyc.errors import InternalError
from polyc.ir.expr import Buffer, Const, Expr, Fault, Guard, Op, Select, Status, Var
from polyc.ir.linear import linear
from polyc.ir.operations import OPERATIONS
from polyc.ir.types import BOOL, INDEX, DType
from polyc.source import Location

TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)
ZERO, ONE = Const(0), Const(1)

#: A Python number stands for a constant of the type of the operands beside it.
Operand = Expr | float

_COMPARISONS: dict[str, Callable[..., Any]] = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le")}
_INTEGER_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "min": min,
    "max": max,
    "floordiv": lambda a, b: b and a // b,
    "mod": lambda a, b: b and a % b,
    "truncdiv": lambda a, b: b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1),
    "rem": lambda a, b: b and abs(a) % abs(b) * (1 if a >= 0 else -1),
}


def const(value: Any, dtype: DType = INDEX, lanes: int = 1) -> Const:
    return Const(dtype.normalize(value), dtype, lanes)


def index(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else Const(operator.index(value))


def op(name: str, *operands: Operand) -> Expr:
    """Any operation but a cast."""
    if name == "where":
        return where(*operands)
    return _folded(name, _typed(operands))


@lru_cache(maxsize=1 << 13)
def _folded(name: str, args: tuple[Expr, ...]) -> Expr:
    operation, dtype, lanes = OPERATIONS[name], args[0].dtype, args[0].lanes
    if len(args) != operation.arity or dtype.kind not in operation.kinds or dtype.is_storage_only:
        raise InternalError(f"{name} does not take {len(args)} operands of type {dtype}")
    result = Op(name, args, BOOL if operation.compares else dtype, lanes)
    if all(isinstance(arg, Const) for arg in args):
        return _fold_constants(result)
    if dtype is BOOL:
        return _fold_logic(result)
    return _fold_index(result) if dtype is INDEX and lanes == 1 else result


def cast(value: Expr, dtype: DType) -> Expr:
    if value.dtype is dtype:
        return value
    if isinstance(value, Const) and not dtype.is_storage_only:
        rounds_twice = dtype.is_float and not value.dtype.is_float and abs(value.value) > 1 << 53
        overflows = dtype.is_integer and value.dtype.is_float and not dtype.limits[0] <= value.value < dtype.limits[1]
        if not rounds_twice and not overflows:
            return const(value.value, dtype, value.lanes)
    return Op("cast", (value,), dtype, value.lanes)


def where(condition: Any, *arms: Operand) -> Expr:
    """Both arms are evaluated. See `select` for arms that may load out of bounds or fail."""
    then, otherwise = _typed(arms)
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return Op("where", (condition, then, otherwise), then.dtype, then.lanes)


def select(condition: Expr, *arms: Operand) -> Expr:
    then, otherwise = _typed(arms)
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return Select(condition, then, otherwise)


def guard(condition: Expr, value: Expr, fault: Fault) -> Expr:
    return value if condition == TRUE else Guard(condition, value, fault)


def python_subscript(position: Expr, extent: Expr, array: str, location: Location) -> Expr:
    """`position` as Python reads a subscript: it counts from the end if negative, and fails if out of range."""
    fault = Fault(Status.INDEX, f"index out of range for {array}", location)
    return guard(
        le(-extent, position) & lt(position, extent), select(lt(position, 0), position + extent, position), fault
    )


def eq(a: Operand, b: Operand) -> Expr:
    return op("eq", a, b)


def ne(a: Operand, b: Operand) -> Expr:
    return op("ne", a, b)


def lt(a: Operand, b: Operand) -> Expr:
    return op("lt", a, b)


def le(a: Operand, b: Operand) -> Expr:
    return op("le", a, b)


def minimum(*values: Any) -> Expr:
    return reduce(lambda a, b: op("min", a, b), _typed(values))


def maximum(*values: Any) -> Expr:
    return reduce(lambda a, b: op("max", a, b), _typed(values))


def all_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(operator.and_, conditions, TRUE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return reduce(operator.or_, conditions, FALSE)


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(operator.mul, factors, ONE)


def strides(buffer: Buffer) -> tuple[Expr, ...]:
    """The distance in elements between neighbours along each axis."""
    if buffer.strides is not None:
        return buffer.strides
    return tuple(product(buffer.shape[axis + 1 :]) for axis in range(len(buffer.shape)))


def offset(buffer: Buffer, indices: Iterable[Expr]) -> Expr:
    """The distance in elements from the buffer's first element."""
    return sum((position * stride for position, stride in zip(indices, strides(buffer))), ZERO)


def _typed(operands: tuple[Operand, ...]) -> tuple[Expr, ...]:
    model = next((operand for operand in operands if isinstance(operand, Expr)), ZERO)
    args = tuple(x if isinstance(x, Expr) else const(x, model.dtype, model.lanes) for x in operands)
    if any(arg.dtype is not model.dtype or arg.lanes != model.lanes for arg in args):
        raise InternalError(f"operands of different types: {[f'{arg.dtype}x{arg.lanes}' for arg in args]}")
    return args


def _fold_constants(expr: Op) -> Expr:
    values = [arg.value for arg in expr.args if isinstance(arg, Const)]
    if expr.name in _COMPARISONS:
        return Const(_COMPARISONS[expr.name](*values), BOOL, expr.lanes)
    if expr.name == "not":
        return const(not values[0] if expr.dtype is BOOL else ~int(values[0]), expr.dtype, expr.lanes)
    # A sum or product of two float32 values, rounded first to float64, still rounds correctly.
    if expr.name in (("add", "sub", "mul", "neg", "abs") if expr.dtype.is_float else _INTEGER_FOLDS):
        return const(_INTEGER_FOLDS[expr.name](*values), expr.dtype, expr.lanes)
    return expr


def _fold_logic(expr: Op) -> Expr:
    first, last = expr.args[0], expr.args[-1]
    if expr.name == "not" and isinstance(first, Op) and first.name == "not":
        return first.args[0]
    if expr.name in ("and", "or"):
        for known, other in ((first, last), (last, first)):
            if isinstance(known, Const):
                return other if known.value == (expr.name == "and") else known
        if first == last:
            return first
    return expr


def _fold_index(expr: Op) -> Expr:
    first, last = expr.args[0], expr.args[-1]
    if expr.name in ("add", "sub", "neg", "mul"):
        return linear(expr).expr()
    if expr.name in ("floordiv", "mod") and last == ONE:
        return first if expr.name == "floordiv" else ZERO
    # The rules below take it that sums do not wrap, which holds for sizes and counters but not for data.
    if not _is_size(first) or not _is_size(last):
        return expr
    if expr.name in ("floordiv", "mod") and isinstance(last, Const) and last.value > 0:
        whole, rest = linear(first).divmod(int(last.value))
        reduced = Op(expr.name, (rest.expr(), last), INDEX)
        remainder = reduced if rest.terms else _fold_constants(reduced)
        return remainder if expr.name == "mod" else (whole + linear(remainder)).expr()
    if expr.name in _COMPARISONS or expr.name in ("min", "max"):
        difference = linear(first) - linear(last)
        if not difference.terms and expr.name in _COMPARISONS:
            return Const(_COMPARISONS[expr.name](difference.constant, 0), BOOL)
        if not difference.terms:
            return first if (difference.constant < 0) == (expr.name == "min") else last
    return expr


def _is_size(expr: Expr) -> bool:
    """Is this made of variables and moderate constants alone?"""
    if isinstance(expr, Const):
        return abs(expr.value) < 1 << 40
    if isinstance(expr, Op):
        return expr.name in _INTEGER_FOLDS and all(map(_is_size, expr.args))
    return isinstance(expr, Var)
