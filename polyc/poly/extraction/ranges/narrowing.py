"""Arithmetic on small integers is done in the narrowest type that holds it, so that a vector has more lanes.

    total: int64 = 0                              total: uint16 = 0
    for k in range(9):                       ->   for k in range(9):
        total += int64(x[i + k])  # uint8             total += uint16(x[i + k])
    y[i] = checked(uint8(total // 9))             y[i] = uint8(total // 9)

Subscripts and loop bounds are left as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any

from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Body,
    Buffer,
    Const,
    DType,
    Expr,
    For,
    Guard,
    If,
    Let,
    Load,
    Op,
    Select,
    Stmt,
    Store,
    While,
    Window,
    build,
)
from polyc.ir.algebra import linear
from polyc.ir.analysis.bounds import Range, Scope, hull, value_range, within
from polyc.ir.traversal import buffers_passed, buffers_read, children, find, map_body, map_children, nested, walk
from polyc.poly.extraction.ranges.conversions import narrow_conversion

#: Unsigned comes first, as it divides most cheaply.
_NARROW = (DType.UINT16, DType.INT16, DType.INT32)

#: The low bits of their results depend only on the low bits of their operands.
_MODULAR = ("add", "sub", "mul", "neg", "and", "or", "xor", "not")

#: These give the same in any type that holds their operands and their result.
_EXACT = ("min", "max", "abs", "floordiv", "mod", "truncdiv", "rem", "shr", "eq", "ne", "lt", "le")


def narrow(body: Body) -> Body:
    ranges = _ScalarRanges(body)
    fixed = buffers_read(tuple(_positions(body)))
    quotients = (op.args for op in find(body, Op) if op.name in ("div", "floordiv", "truncdiv"))
    # A count that divides a narrow total goes with it.
    counts = buffers_read(tuple(b for a, b in quotients if any(map(ranges.has_small_data, find(a, Load)))))
    scalars = {
        buffer: replace(buffer, dtype=dtype)
        for buffer in ranges.writes
        if buffer not in fixed and (ranges.has_small_data(Load(buffer)) or buffer in counts)
        if (dtype := _narrowest(ranges.of(Load(buffer)), buffer.dtype))
    }
    originals: dict[Expr, Expr] = {Load(new): Load(old) for old, new in scalars.items()}

    def bounds(expr: Expr) -> Range:
        return value_range(expr, lambda part: ranges.look_up(originals.get(part, part)))

    @cache
    def visit(node: Any) -> Any:
        match node:
            case Load():
                return build.cast(Load(scalars[node.buffer]), node.dtype) if node.buffer in scalars else node
            case Store() if node.buffer in scalars:
                buffer = scalars[node.buffer]
                return replace(node, buffer=buffer, value=_low_bits(visit(node.value), buffer.dtype))
            case Window():
                return node
            case Store():
                return replace(node, value=visit(node.value))
            case Allocate():
                return replace(node, buffer=scalars.get(node.buffer, node.buffer), body=map_body(node.body, visit))
            case For() | Let():
                return replace(node, body=map_body(node.body, visit))
            case Op() if node.args[-1].dtype.is_integer and ranges.has_small_data(node):
                new = map_children(node, visit)
                return _narrow_operation(new, bounds) if isinstance(new, Op) else new
        new = map_children(node, visit)
        return narrow_conversion(new) or new

    return map_body(body, visit)


def _positions(body: Body) -> Iterator[Expr]:
    """The expressions that say where, and how often."""
    for node in walk(body):
        if isinstance(node, Load | Store):
            yield from node.indices
        elif isinstance(node, Window):
            yield from (*node.indices, *node.extents)
        elif isinstance(node, For):
            yield from (node.start, node.stop)
        elif isinstance(node, Let):
            yield node.value


def _narrowest(bounds: Range, wide: DType) -> DType | None:
    return next((dtype for dtype in _NARROW if dtype.size < wide.size and within(bounds, dtype)), None)


def _narrow_operation(op: Op, bounds: Callable[[Expr], Range]) -> Expr:
    wide = op.args[-1].dtype
    if op.name == "cast" and op.dtype.is_float and wide.size > 4 and within(bounds(op.args[0]), DType.INT32):
        return build.cast(_low_bits(op.args[0], DType.INT32), op.dtype)
    if op.name not in _EXACT:
        return op
    operands = list(map(bounds, op.args))
    if op.name in ("lt", "le") and operands[0][1] + (op.name == "lt") <= operands[1][0] and not find(op, Guard):
        return build.TRUE
    dtype = _narrowest(hull(operands if op.dtype is BOOL else [*operands, bounds(op)]), wide)
    if dtype is None:
        return op
    result = build.op(op.name, *(_low_bits(arg, dtype) for arg in op.args))
    return result if op.dtype is BOOL else build.cast(result, wide)


def _low_bits(value: Expr, dtype: DType) -> Expr:
    """`value` cast to an integer type, with as much as possible of its arithmetic done in that type."""

    @cache
    def low(expr: Expr) -> Expr:
        if expr.dtype.size > dtype.size:
            match expr:
                case Op("cast", (source,)) if not source.dtype.is_float:
                    return low(source)
                case Op(name, args) if name in _MODULAR:
                    return build.op(name, *map(low, args))
                case Op("min" | "max" as name, args) if all(within(value_range(arg), dtype) for arg in args):
                    return build.op(name, *map(low, args))
                case Op("where", (condition, *arms)):
                    return build.where(condition, *map(low, arms))
                case Select():
                    return build.select(expr.condition, low(expr.then), low(expr.otherwise))
                case Guard():
                    return build.guard(expr.condition, low(expr.value), expr.fault)
        return build.cast(expr, dtype)

    return low(value)


@dataclass(frozen=True)
class _Write:
    """A value stored in a scalar, and the loops around it since the scalar was surely last set afresh, if it was."""

    value: Expr
    loops: tuple[Stmt, ...] | None


class _ScalarRanges:
    """Bounds on the local integer scalars: the values that each is set to, plus all the terms added in between."""

    def __init__(self, body: Body) -> None:
        passed = buffers_passed(body)
        allocated = (allocation.buffer for allocation in find(body, Allocate) if allocation.buffer not in passed)
        self.writes: dict[Buffer, list[_Write]] = {b: [] for b in allocated if not b.shape and b.dtype.is_integer}
        self._known: dict[Buffer, Range | None] = {}
        self._small: dict[Expr, bool] = {}
        self._collect(body, {})

    def of(self, expr: Expr) -> Range:
        return value_range(expr, self.look_up)

    def look_up(self, expr: Expr) -> Range | None:
        if not isinstance(expr, Load) or expr.buffer not in self.writes:
            return None
        if expr.buffer not in self._known:
            self._known[expr.buffer] = None  # Any other way of depending on itself may give any value.
            self._known[expr.buffer] = self._find(expr)
        return self._known[expr.buffer]

    def has_small_data(self, expr: Expr) -> bool:
        """Does an integer come from the elements of an array of one or two bytes each?"""
        if expr not in self._small:
            self._small[expr] = False
            if isinstance(expr, Load) and expr.buffer in self.writes:
                self._small[expr] = any(self.has_small_data(write.value) for write in self.writes[expr.buffer])
            elif isinstance(expr, Load):
                self._small[expr] = expr.dtype.size <= 2 and not expr.dtype.is_float
            elif not expr.dtype.is_float:
                self._small[expr] = any(isinstance(c, Expr) and self.has_small_data(c) for c in children(expr))
        return self._small[expr]

    def _collect(self, body: Body, since_set: dict[Buffer, tuple[Stmt, ...]]) -> None:
        since_set = dict(since_set)
        for statement in body:
            if isinstance(statement, Store) and statement.buffer in self.writes:
                self.writes[statement.buffer].append(_Write(statement.value, since_set.get(statement.buffer)))
                if statement.buffer not in buffers_read(statement.value):
                    since_set[statement.buffer] = ()
            elif isinstance(statement, If):
                self._collect(statement.then, since_set)
                self._collect(statement.otherwise, since_set)
            elif isinstance(statement, For | While):
                self._collect(statement.body, {buffer: (*loops, statement) for buffer, loops in since_set.items()})
            else:
                self._collect(nested(statement), since_set)

    def _find(self, scalar: Load) -> Range | None:
        values, down, up = [], 0, 0
        for write in self.writes[scalar.buffer]:
            term = _term(write.value, scalar)
            if term is None:
                values.append(self.of(_rival(write.value, scalar)))
            elif (rounds := _most_rounds(write.loops)) is None:
                return None
            else:
                low, high = self.of(term)
                down, up = down + rounds * min(low, 0), up + rounds * max(high, 0)
        if not values:
            return None
        bounds = hull(values)[0] + down, hull(values)[1] + up
        return bounds if within(bounds, scalar.dtype) else None


def _term(value: Expr, scalar: Load) -> Expr | None:
    """The t of `scalar + t`."""
    if value.dtype is INDEX:
        return value - scalar if linear(value).terms.get(scalar) == 1 else None
    if isinstance(value, Op) and value.name in ("add", "sub"):
        first, last = value.args
        if (term := _term(first, scalar)) is not None:
            return build.op(value.name, term, last)
        if value.name == "add" and last == scalar:
            return first
    return build.const(0, value.dtype) if value == scalar else None


def _rival(value: Expr, scalar: Load) -> Expr:
    """The value that the scalar gets, if it changes at all: the t of `max(scalar, t)`."""
    if isinstance(value, Op) and value.name in ("min", "max") and scalar in value.args:
        return value.args[value.args[0] == scalar]
    return value


def _most_rounds(loops: tuple[Stmt, ...] | None) -> int | None:
    if loops is None:
        return None
    trips = [Scope().most_trips(loop) if isinstance(loop, For) else None for loop in loops]
    known = [int(count.value) for count in trips if isinstance(count, Const)]
    return prod(known) if len(known) == len(trips) else None
