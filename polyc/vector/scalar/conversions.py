"""Python checks a float that becomes an integer for NaN, and then for the range of each type on the way."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from polyc.ir import Const, Expr, Guard, Op, Var, build
from polyc.ir.analysis.facts import Facts
from polyc.ir.traversal import find

#: A float within this limit converts through int32, and saturating it changes nothing.
_LIMIT = 1 << 30


def converted_float(guard: Guard) -> Expr | None:
    """The float from which a checked integer comes, if there is just one."""
    sources = set(_sources(guard))
    return sources.pop() if len(sources) == 1 else None


@lru_cache(maxsize=256)
def plain_conversion(guard: Guard, number: Var) -> tuple[Expr, Expr] | None:
    """For a checked integer that comes from `number`: its value, and the one test under which no check can fail.

    checked(uint8(checked(checked(int64(v), v == v), |v| < 2^63)), 0 <= int64(v) <= 255)   =>   uint8(v), -1 < v < 256
    """
    least, greatest = guard.dtype.limits
    for low, high in dict.fromkeys((a, b) for a in (-_LIMIT, least - 1) for b in (_LIMIT, greatest + 1)):
        if max(-low, high) <= _LIMIT:
            inside = build.lt(float(low), number) & build.lt(number, float(high))
            plain = Facts().under(inside).pruned(guard)
            if not find(plain, Guard):
                return plain, build.lt(build.op("abs", number), float(high)) if low == -high else inside
    return None


def _sources(expr: Expr) -> Iterator[Expr]:
    match expr:
        case Op("cast", (source,)) if source.dtype.is_float:
            yield _unsaturated(source)
        case Op(_, args) if expr.dtype.is_integer:
            for arg in args:
                yield from _sources(arg)
        case Guard() if expr.dtype.is_integer:
            yield from _sources(expr.value)


def _unsaturated(number: Expr) -> Expr:
    match number:
        case Op("keep_min" | "keep_max", (Const(limit), inner)) if abs(limit) == _LIMIT:
            return _unsaturated(inner)
    return number
