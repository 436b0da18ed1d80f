"""Complex functions, on pairs of real tensors. Where NumPy's order of operations is known, it is kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polyc.graph.values import Value, apply

Pair = tuple[Value, Value]


def choose(condition: Value, then: Pair, otherwise: Pair) -> Pair:
    return apply("where", condition, then[0], otherwise[0]), apply("where", condition, then[1], otherwise[1])


def constant(like: Pair, real: float) -> Pair:
    dtype = like[0].dtype.numpy
    return like[0].context.constant(dtype.type(real)), like[0].context.constant(dtype.type(0))


def multiply(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def divide(a: Pair, b: Pair) -> Pair:
    """Smith's method, which scales by the larger part of the divisor."""
    is_flat = abs(b[0]) >= abs(b[1])
    large, small = choose(is_flat, b, b[::-1])
    first, second = choose(is_flat, a, a[::-1])
    ratio = small / large
    scale = 1 / (large + small * ratio)
    cross = (second - first * ratio) * scale
    quotient = (first + second * ratio) * scale, apply("where", is_flat, cross, -cross)
    return choose(is_zero(b), (a[0] / abs(b[0]), a[1] / abs(b[0])), quotient)


def is_zero(z: Pair) -> Value:
    return apply("eq", z[0], 0) & apply("eq", z[1], 0)


def equal(a: Pair, b: Pair) -> Value:
    return apply("eq", a[0], b[0]) & apply("eq", a[1], b[1])


def magnitude(z: Pair) -> Value:
    return apply("hypot", *z)


def exp(z: Pair) -> Pair:
    scale = apply("exp", z[0])
    return scale * apply("cos", z[1]), apply("where", apply("eq", z[1], 0), z[1], scale * apply("sin", z[1]))


def log(z: Pair) -> Pair:
    return apply("log", magnitude(z)), apply("atan2", z[1], z[0])


def sqrt(z: Pair) -> Pair:
    larger = apply("sqrt", abs(z[0]) * 0.5 + magnitude(z) * 0.5)
    smaller = apply("where", apply("eq", larger, 0), larger, abs(z[1]) / (larger * 2))
    real, imag = choose(z[0] >= 0, (larger, smaller), (smaller, larger))
    return real, apply("copysign", imag, z[1])


def power(base: Pair, exponent: Pair) -> Pair:
    at_zero = choose(exponent[0] > 0, constant(base, 0), (constant(base, np.nan)[0],) * 2)
    general = choose(is_zero(base), at_zero, exp(multiply(log(base), exponent)))
    return choose(is_zero(exponent), constant(base, 1), general)


def repeated_product(base: Any, count: int, times: Callable[[Any, Any], Any]) -> Any:
    """base ** count, for a count of 1 or more, by squaring."""
    if count == 1:
        return base
    half = repeated_product(base, count // 2, times)
    return times(times(half, half), base) if count % 2 else times(half, half)


def _sin(z: Pair) -> Pair:
    return apply("sin", z[0]) * apply("cosh", z[1]), apply("cos", z[0]) * apply("sinh", z[1])


def _cos(z: Pair) -> Pair:
    return apply("cos", z[0]) * apply("cosh", z[1]), -(apply("sin", z[0]) * apply("sinh", z[1]))


RULES: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    np.subtract: lambda a, b: (a[0] - b[0], a[1] - b[1]),
    np.multiply: multiply,
    np.divide: divide,
    np.power: power,
    np.negative: lambda z: (-z[0], -z[1]),
    np.positive: lambda z: z,
    np.conjugate: lambda z: (z[0], -z[1]),
    np.square: lambda z: multiply(z, z),
    np.reciprocal: lambda z: divide(constant(z, 1), z),
    np.absolute: magnitude,
    np.exp: exp,
    np.log: log,
    np.sqrt: sqrt,
    np.sin: _sin,
    np.cos: _cos,
    np.sinh: lambda z: _sin(z[::-1])[::-1],
    np.cosh: lambda z: _cos((-z[1], z[0])),
    np.equal: equal,
    np.not_equal: lambda a, b: ~equal(a, b),
    np.isnan: lambda z: ~equal(z, z),
    np.isinf: lambda z: apply("eq", abs(z[0]), np.inf) | apply("eq", abs(z[1]), np.inf),
    np.isfinite: lambda z: (abs(z[0]) < np.inf) & (abs(z[1]) < np.inf),
}
