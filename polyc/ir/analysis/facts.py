"""Constant bounds on floats and integers at one point of a program, and the tests that they settle.

    x = min(max(t, 0.0), 9.0)                        lies in [0, 9], or is NaN
    checked(int64(x), x == x)                        lies in [0, 9]
    y[checked(k, -10 <= k < 10)]  for such a k       is y[k]

The integers are left to `bounds.value_range`. This module adds floats, conversions, and what conditions imply.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from polyc.ir import build
from polyc.ir.algebra import Const, Expr, Op
from polyc.ir.analysis.bounds import Range, hull, interval, ranges, within
from polyc.ir.expr import Buffer, Guard, Select
from polyc.ir.traversal import find, map_children
from polyc.ir.types import BOOL, INDEX, DType


class Interval(NamedTuple):
    """The least and the greatest value, both included, apart from NaN."""

    low: float
    high: float
    may_be_nan: bool = False

    def join(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high), self.may_be_nan or other.may_be_nan)


_ANY_FLOAT = Interval(-math.inf, math.inf, True)

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "fusable_mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
}
#: Those that round a bound down, and up. Rounding to the nearest may go either way.
_ROUNDINGS = {
    "floor": (np.floor, np.floor),
    "ceil": (np.ceil, np.ceil),
    "trunc": (np.trunc, np.trunc),
    "rint": (np.floor, np.ceil),
    "round": (np.floor, np.ceil),
}
_MINIMA, _MAXIMA = ("min", "fmin", "keep_min"), ("max", "fmax", "keep_max")

#: Bounds hold in any rounding mode, with products fused or not, and with reciprocals: they are this many ulps wider.
_SLACK = 4


class Facts:
    """`known` bounds some expressions, and the bounds of others follow from their form."""

    def __init__(self, known: Mapping[Expr, Interval] | None = None) -> None:
        self.known = dict(known or {})
        self._integers = ranges(self._look_up)
        self._floats: dict[Expr, Interval] = {}
        self._pruned: dict[Expr, Expr] = {}
        self._under: dict[Expr, Facts] = {}

    def of(self, expr: Expr) -> Interval:
        if not expr.dtype.is_float:
            return Interval(*self._integers(expr))
        if expr not in self._floats:
            self._floats[expr] = self.known.get(expr) or self._of_float(expr)
        return self._floats[expr]

    def given(self, expr: Expr, bounds: Interval) -> Facts:
        return Facts({**self.known, expr: bounds})

    def under(self, condition: Expr) -> Facts:
        """What is known where the condition holds."""
        if condition not in self._under:
            self._under[condition] = self._assuming(condition, True)
        return self._under[condition]

    def decide(self, condition: Expr) -> bool | None:
        match condition:
            case Const(value):
                return bool(value)
            case Op("not", (opposite,)):
                verdict = self.decide(opposite)
                return None if verdict is None else not verdict
            case Op("and" | "or" as name, parts):
                verdicts, decisive = set(map(self.decide, parts)), name == "or"
                return decisive if decisive in verdicts else None if None in verdicts else not decisive
            case Op("eq" | "ne" as name, (first, second)) if first == second and not self.of(first).may_be_nan:
                return name == "eq"
            case Op("le", (build.ZERO, Op("and", (Op("xor", (x, total)), Op("xor", (y, again)))))) if (
                total == again == x + y and within(interval("add", [self._integers(x), self._integers(y)]), INDEX)
            ):
                return True  # the test that a sum has not wrapped
            case Op("lt" | "le" as name, (first, second)):
                a, b = self.of(first), self.of(second)
                if a.low > b.high or name == "lt" and a.low == b.high:
                    return False
                if a.high < b.low or name == "le" and a.high == b.low:
                    return None if a.may_be_nan or b.may_be_nan else True
        return None

    def pruned(self, expr: Expr) -> Expr:
        """The same value without the checks, choices and clamps that cannot act, and with 32-bit conversions."""
        if expr not in self._pruned:
            self._pruned[expr] = self._prune(expr)
        return self._pruned[expr]

    def open_part(self, condition: Expr) -> Expr:
        """A condition without the parts that are settled."""
        match condition:
            case Op("and", (first, second)):
                return self.open_part(first) & self.open_part(second)
            case Op("or", (usual, Op("ne", (value, same)))) if value == same and not find(condition, Guard):
                if self.under(build.eq(value, value)).decide(usual):
                    return build.TRUE
        condition = self.pruned(condition)
        verdict = self.decide(condition)
        return condition if verdict is None or find(condition, Guard) else Const(verdict, BOOL)

    def _prune(self, expr: Expr) -> Expr:
        match expr:
            case Guard(condition, value, fault):
                remaining = self.open_part(condition)
                inside = self if remaining == build.TRUE else self.under(condition)
                return build.guard(remaining, inside.pruned(value), fault)
            case Select(condition, then, otherwise):
                arms = self.under(condition).pruned(then), self.under(~condition).pruned(otherwise)
                return build.select(self.open_part(condition), *arms)
            case Op("keep_min" | "keep_max" as name, args):
                for value, limit in (args, args[::-1]):
                    idle = build.lt(value, limit) if name == "keep_min" else build.lt(limit, value)
                    if isinstance(limit, Const) and self.decide(idle):
                        return self.pruned(value)
            case Op("cast", (source,)) if self._converts_through_int32(source, expr):
                return build.cast(build.cast(self.pruned(source), DType.INT32), expr.dtype)
        return map_children(expr, lambda child: self.pruned(child) if isinstance(child, Expr) else child)

    def _converts_through_int32(self, source: Expr, result: Expr) -> bool:
        """Most vector units convert only 32-bit integers. Counters are left alone: they need no vector of integers."""
        if source.dtype.is_float and result.dtype is INDEX:
            return within(self._integers(result), DType.INT32)
        is_data = source.dtype is INDEX and result.dtype.is_float and bool(find(source, Buffer))
        return is_data and within(self._integers(source), DType.INT32)

    def _look_up(self, expr: Expr) -> Range | None:
        if expr in self.known:
            return int(self.known[expr].low), int(self.known[expr].high)
        match expr:
            case Guard(condition, value) if (inside := self.under(condition)) is not self:
                return inside._integers(value)
            case Select(condition, then, otherwise):
                return hull((self.under(condition)._integers(then), self.under(~condition)._integers(otherwise)))
            case Op("cast", (source,), dtype) if source.dtype.is_float and dtype.is_integer:
                low, high, may_be_nan = self.of(source)
                if not may_be_nan and math.isfinite(low) and math.isfinite(high):
                    return (int(low), int(high)) if within((int(low), int(high)), dtype) else None
        return None

    def _of_float(self, expr: Expr) -> Interval:
        if expr.dtype.is_storage_only:
            return _ANY_FLOAT
        match expr:
            case Const(value) if not math.isnan(value):
                return Interval(value, value)
            case Guard(condition, value):
                return self.under(condition).of(value)
            case Select(condition, then, otherwise) | Op("where", (condition, then, otherwise)):
                return self.under(condition).of(then).join(self.under(~condition).of(otherwise))
            case Op(name, args):
                return _float_interval(name, [self.of(arg) for arg in args], expr.dtype)
        return _ANY_FLOAT

    def _assuming(self, condition: Expr, holds: bool) -> Facts:
        match condition:
            case Op("not", (opposite,)):
                return self._assuming(opposite, not holds)
            case Op("and" | "or" as name, (first, second)) if holds == (name == "and"):
                return self._assuming(first, holds)._assuming(second, holds)
            case Select(first, second, build.FALSE) if holds:
                return self._assuming(first, True)._assuming(second, True)
            case Select(first, build.TRUE, second) if not holds:
                return self._assuming(first, False)._assuming(second, False)
            case Op("or", (usual, Op("ne", (value, same)))) if holds and value == same:
                bounds = self._assuming(usual, True).of(value)
                return self.given(value, bounds._replace(may_be_nan=self.of(value).may_be_nan))
            case Op("eq", (first, second)) if holds and first == second and first.dtype.is_float:
                return self.given(first, self.of(first)._replace(may_be_nan=False))
            case Op("lt" | "le" as name, (first, second)) if holds:
                return self._ordered(first, second, name == "lt")
            case Op("lt" | "le" as name, (first, second)) if not any(self.of(a).may_be_nan for a in (first, second)):
                return self._ordered(second, first, name == "le")
        return self

    def _ordered(self, lesser: Expr, greater: Expr, strictly: bool) -> Facts:
        a, b = self.of(lesser), self.of(greater)
        below, above = b.high, a.low
        if strictly and lesser.dtype.is_float:
            below, above = math.nextafter(below, -math.inf), math.nextafter(above, math.inf)
        elif strictly:
            below, above = below - 1, above + 1
        found = {lesser: Interval(a.low, min(a.high, below)), greater: Interval(max(b.low, above), b.high)}
        possible = {each: new for each, new in found.items() if new.low <= new.high and not isinstance(each, Const)}
        return Facts(self.known | possible) if possible else self


def _float_interval(name: str, operands: list[Interval], dtype: DType) -> Interval:
    a, b = operands[0], operands[-1]
    may_be_nan = a.may_be_nan or b.may_be_nan
    if name in _MINIMA or name in _MAXIMA:
        pick = min if name in _MINIMA else max
        bounds = Interval(pick(a.low, b.low), pick(a.high, b.high), may_be_nan)
        # Where one operand is NaN, these give the other one.
        if b.may_be_nan and name not in ("min", "max"):
            bounds = bounds.join(a)
        if a.may_be_nan and name in ("fmin", "fmax"):
            bounds = bounds.join(b)
        return bounds._replace(may_be_nan=a.may_be_nan) if name.startswith("keep") else bounds
    if name in _ROUNDINGS:
        down, up = _ROUNDINGS[name]
        return Interval(float(down(a.low)), float(up(a.high)), may_be_nan)
    if name == "neg":
        return Interval(-a.high, -a.low, may_be_nan)
    if name == "abs":
        return Interval(max(a.low, -a.high, 0.0), max(-a.low, a.high), may_be_nan)
    if name == "cast":
        return _widened(float(a.low), float(a.high), may_be_nan, dtype)
    is_finite = all(map(math.isfinite, (a.low, a.high, b.low, b.high)))
    if name in _ARITHMETIC and is_finite and not (name == "div" and b.low <= 0 <= b.high):
        corners = [_ARITHMETIC[name](x, y) for x in a[:2] for y in b[:2]]
        return _widened(min(corners), max(corners), may_be_nan, dtype)
    return _ANY_FLOAT


def _widened(low: float, high: float, may_be_nan: bool, dtype: DType) -> Interval:
    """Bounds on exact results, as bounds on rounded ones."""
    limits = np.finfo(dtype.numpy)
    error, tiny, largest = _SLACK * float(limits.eps), float(limits.smallest_normal), float(limits.max)

    def above(bound: float) -> float:
        if abs(bound) < tiny:  # it may be flushed to zero
            return tiny if bound > 0 else 0.0
        bound = max(bound, -largest)
        bound += abs(bound) * error
        return bound if bound <= largest else math.inf

    return Interval(-above(-low), above(high), may_be_nan)
