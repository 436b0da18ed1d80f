"""Conversions of floats need no 64-bit lanes where a narrower type gives the same answer.

    min(max(int64(rint(float64(x))), 0), 255)   ->   int64(min(max(int32(clamp(rint(x), -2^30, 2^30)), 0), 255))

Most vector units have no conversion to int64 at all.
"""

from __future__ import annotations

import numpy as np

from polyc.ir import INDEX, Const, DType, Expr, Guard, Op, build
from polyc.ir.analysis.bounds import value_range
from polyc.ir.node import Node
from polyc.ir.traversal import conjuncts, substitute

#: Both float32 and int32 hold this exactly.
_LIMIT = 1 << 30

#: On a float32 that was widened, these give what they give on the float32 itself.
_SAME_WHEN_WIDENED = ("floor", "ceil", "trunc", "rint", "round", "eq", "ne", "lt", "le")


def narrow_conversion(node: Node) -> Expr | None:
    """A cheaper form of one expression, if there is one."""
    match node:
        case Op("cast", (source,), dtype) if dtype.is_integer and (single := _as_float32(source)):
            return build.cast(single, dtype)
        case Op(name, args) if name in _SAME_WHEN_WIDENED and args[0].dtype is DType.FLOAT64:
            singles = [single for arg in args if (single := _as_float32(arg))]
            return build.cast(build.op(name, *singles), node.dtype) if len(singles) == len(args) else None
        case Op("min" | "max") if node.dtype is INDEX and _is_inside(*value_range(node)):
            return (saturated := _saturated(node)) and build.cast(saturated, INDEX)
        case Guard(condition, Op("cast", (wide,), dtype)) if wide.dtype is INDEX and _confines(condition, wide):
            if saturated := _saturated(wide):
                condition = substitute(condition, {wide: build.cast(saturated, INDEX)})
                return build.guard(condition, build.cast(saturated, dtype), node.fault)
    return None


def _as_float32(expr: Expr) -> Expr | None:
    match expr:
        case Op("cast", (source,), DType.FLOAT64) if source.dtype is DType.FLOAT32:
            return source
        case Const(value, DType.FLOAT64) if abs(value) <= float(np.finfo(np.float32).max):
            return build.const(value, DType.FLOAT32) if DType.FLOAT32.normalize(value) == value else None
    return None


def _is_inside(*values: float) -> bool:
    return all(abs(value) < _LIMIT for value in values)


def _confines(condition: Expr, value: Expr) -> bool:
    """Does the condition just compare the value with small constants, and leave it bounded on both sides?"""
    low, high = value_range(value)
    for test in conjuncts(condition):
        match test:
            case Op("le", (Const(limit), other)) if other == value and _is_inside(limit):
                low = max(low, int(limit))
            case Op("le", (other, Const(limit))) if other == value and _is_inside(limit):
                high = min(high, int(limit))
            case _:
                return False
    return _is_inside(low, high)


def _saturated(expr: Expr) -> Expr | None:
    """An int64 that comes from a float, clamped to ±2^30, as an int32. Clamping commutes with min and max."""
    match expr:
        case Op("cast", (source,)) if source.dtype in (DType.FLOAT32, DType.FLOAT64):
            low, high = (build.const(limit, source.dtype) for limit in (-_LIMIT, _LIMIT))
            return build.cast(build.op("keep_min", high, build.op("keep_max", low, source)), DType.INT32)
        case Guard() if value := _saturated(expr.value):
            return build.guard(expr.condition, value, expr.fault)
        case Op("min" | "max" as name, (first, second)):
            other, limit = (second, first) if isinstance(first, Const) else (first, second)
            if isinstance(limit, Const) and _is_inside(limit.value) and (value := _saturated(other)):
                return build.op(name, value, limit.value)
    return None
