"""Which lanes are active.

Loop edges and affine conditions select a run of lanes. That is kept as two scalars, so that testing for all or none
costs no vector instruction, and known runs fold away.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from polyc.ir import BOOL, Broadcast, Const, DType, Expr, Iota, Reduce, build
from polyc.vector.analysis.indices import constant


def splat(value: Expr, lanes: int) -> Expr:
    """`value` as a vector, if it is not one yet."""
    if value.lanes == lanes:
        return value
    return Const(value.value, value.dtype, lanes) if isinstance(value, Const) else Broadcast(value, lanes)


@dataclass(frozen=True)
class Mask:
    """The lanes l with `low <= l < high` whose bit is set. Both ends lie in [0, lanes].

    `nonempty` says that some lane is known to be active, so that uniform work needs no test first.
    """

    lanes: int
    low: Expr
    high: Expr
    bits: Expr
    nonempty: bool = field(default=False, compare=False)

    @staticmethod
    def run(lanes: int, low: Expr, high: Expr) -> Mask:
        return Mask(lanes, low, high, Const(True, BOOL, lanes))

    @staticmethod
    def full(lanes: int) -> Mask:
        return Mask.run(lanes, build.ZERO, Const(lanes)).known_nonempty()

    @staticmethod
    def of(condition: Expr | Mask, lanes: int) -> Mask:
        if isinstance(condition, Mask):
            return condition
        if condition.lanes == 1:
            return Mask.run(lanes, build.ZERO, build.where(condition, Const(lanes), build.ZERO))
        return Mask(lanes, build.ZERO, Const(lanes), condition)

    @property
    def is_run(self) -> bool:
        return self.bits == Const(True, BOOL, self.lanes)

    @property
    def is_full(self) -> bool:
        return self == Mask.full(self.lanes)

    @property
    def known_run(self) -> range | None:
        low, high = constant(self.low), constant(self.high)
        return range(low, high) if self.is_run and low is not None and high is not None else None

    def known_nonempty(self) -> Mask:
        return replace(self, nonempty=True)

    def __and__(self, other: Mask) -> Mask:
        low = _tighter("max", self.low, other.low, 0)
        high = _tighter("min", self.high, other.high, self.lanes)
        both = Mask(self.lanes, low, high, self.bits & other.bits)
        return self if both == self else both

    def __invert__(self) -> Mask:
        if self.is_run and self.low == build.ZERO:
            return Mask.run(self.lanes, self.high, Const(self.lanes))
        if self.is_run and self.high == Const(self.lanes):
            return Mask.run(self.lanes, build.ZERO, self.low)
        return Mask.of(~self.vector(), self.lanes)

    def vector(self) -> Expr:
        position, result = Iota(self.lanes, DType.INT32), self.bits
        if self.low != build.ZERO:
            result &= build.le(splat(build.cast(self.low, DType.INT32), self.lanes), position)
        if self.high != Const(self.lanes):
            result &= build.lt(position, splat(build.cast(self.high, DType.INT32), self.lanes))
        return result

    def operand(self) -> Expr | None:
        """The mask as vector loads and stores take it."""
        return None if self.is_full else self.vector()

    def any(self) -> Expr:
        if self.nonempty:
            return build.TRUE
        return build.lt(self.low, self.high) if self.is_run else Reduce("or", self.vector())

    def all(self) -> Expr:
        whole = build.eq(self.low, 0) & build.eq(self.high, self.lanes)
        return whole if self.is_run else whole & Reduce("and", self.bits)

    def blend(self, active: Expr, inactive: Expr) -> Expr:
        return active if self.is_full else build.where(self.vector(), active, inactive)


def lanes_below(first: Expr, limit: Expr, lanes: int, stride: int = 1) -> Expr:
    """How many of `first`, `first + stride`, ... are less than `limit`, for a positive stride."""
    # Clamping before subtracting keeps a limit near the end of the integers from wrapping.
    nearby = build.minimum(build.maximum(limit, first), first + lanes * stride)
    return (nearby - first + (stride - 1)) // stride


def _tighter(name: str, first: Expr, second: Expr, loosest: int) -> Expr:
    if first == Const(loosest):
        return second
    return first if second == Const(loosest) else build.op(name, first, second)
