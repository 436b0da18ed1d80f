"""Constructors that infer types and fold what is exactly known. They never change a floating-point result."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

from polyc.ir.algebra import Const, Expr, Op, fold, linear, typed
from polyc.ir.expr import Buffer, Fault, Guard, Load, Select, Status
from polyc.ir.types import BOOL, INDEX, DType
from polyc.source import Location

TRUE, FALSE = Const(True, BOOL), Const(False, BOOL)
ZERO, ONE = Const(0), Const(1)

#: A Python number stands for a constant of the type of the operands beside it.
Operand = Expr | float


def const(value: Any, dtype: DType = INDEX, lanes: int = 1) -> Const:
    return Const(dtype.normalize(value), dtype, lanes)


def index(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else Const(operator.index(value))


def op(name: str, *operands: Operand) -> Expr:
    """Any operation but a cast."""
    if name == "where":
        return where(*operands)
    return fold(name, typed(operands))


def cast(value: Expr, dtype: DType) -> Expr:
    if value.dtype is dtype:
        return value
    if isinstance(value, Const) and not dtype.is_storage_only:
        rounds_twice = dtype.is_float and not value.dtype.is_float and abs(value.value) > 1 << 53
        overflows = dtype.is_integer and value.dtype.is_float and not dtype.limits[0] <= value.value < dtype.limits[1]
        if not rounds_twice and not overflows:
            return const(value.value, dtype, value.lanes)
    return Op("cast", (value,), dtype, value.lanes)


def wrapped(value: Expr) -> Expr:
    """The same int64, as data. Sums of indices are taken not to wrap, so `k + 1 > k` folds; with this it does not."""
    return cast(cast(value, DType.UINT64), INDEX) if is_index_sum(value) else value


def is_index_sum(value: Expr) -> bool:
    """Is it a sum that may come to be read as affine? One with an element of an array as a term never is."""
    if value.dtype is not INDEX or not isinstance(value, Op) or value.name not in ("add", "sub", "mul", "neg"):
        return False
    return not any(isinstance(term, Load) and term.indices for term in linear(value).terms)


def where(condition: Any, *arms: Operand) -> Expr:
    """Both arms are evaluated. See `select` for arms that may load out of bounds or fail."""
    then, otherwise = typed(arms)
    if isinstance(condition, Const):
        return then if condition.value else otherwise
    return Op("where", (condition, then, otherwise), then.dtype, then.lanes)


def select(condition: Expr, *arms: Operand) -> Expr:
    then, otherwise = typed(arms)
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
    return reduce(lambda a, b: op("min", a, b), typed(values))


def maximum(*values: Any) -> Expr:
    return reduce(lambda a, b: op("max", a, b), typed(values))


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
