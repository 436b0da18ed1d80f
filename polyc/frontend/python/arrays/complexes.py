"""Complex functions, on pairs of real tensors.

Arithmetic keeps NumPy's order of operations. At infinities and NaN, the other functions follow Annex G of C99.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from polyc.graph.values import Value, apply

Pair = tuple[Value, Value]


def choose(condition: Value, then: Any, otherwise: Any) -> Pair:
    return apply("where", condition, then[0], otherwise[0]), apply("where", condition, then[1], otherwise[1])


def constant(like: Pair, real: float, imag: float = 0) -> Pair:
    dtype = like[0].dtype.numpy
    return like[0].context.constant(dtype.type(real)), like[0].context.constant(dtype.type(imag))


# Tests and order


def _is(x: Value, number: Any) -> Value:
    return apply("eq", x, number)


def is_zero(z: Pair) -> Value:
    return _is(z[0], 0) & _is(z[1], 0)


def equal(a: Pair, b: Pair) -> Value:
    return _is(a[0], b[0]) & _is(a[1], b[1])


def _is_nan(z: Pair) -> Value:
    return ~equal(z, z)


def _is_infinite(z: Pair) -> Value:
    return _is(abs(z[0]), np.inf) | _is(abs(z[1]), np.inf)


def _precedes(relation: str, a: Pair, b: Pair) -> Value:
    """By real parts, and then by imaginary parts."""
    return (a[0] < b[0]) & _is(a[1], a[1]) & _is(b[1], b[1]) | _is(a[0], b[0]) & apply(relation, a[1], b[1])


def clip(z: Pair, low: Pair, high: Pair) -> Pair:
    """Unlike `maximum` and `minimum`, this overlooks a NaN in the imaginary part of a bound that is not reached."""

    def within(a: Pair, b: Pair) -> Value:
        return (a[0] < b[0]) | _is(a[0], b[0]) & (a[1] < b[1])

    raised = choose(_is_nan(z) | within(low, z), z, low)
    return choose(_is_nan(raised) | within(raised, high), raised, high)


# Arithmetic


def multiply(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def divide(a: Pair, b: Pair, like_python: bool = False) -> Pair:
    """Smith's method, which scales by the larger part of the divisor. Python then divides where NumPy multiplies."""
    is_flat = abs(b[0]) >= abs(b[1])
    large, small = choose(is_flat, b, b[::-1])
    first, second = choose(is_flat, a, a[::-1])
    ratio = small / large
    norm, turned = large + small * ratio, first * ratio
    real, imag = first + second * ratio, apply("where", is_flat, second - turned, turned - second)
    quotient = (real / norm, imag / norm) if like_python else (real * (1 / norm), imag * (1 / norm))
    return choose(is_zero(b), (a[0] / abs(b[0]), a[1] / abs(b[0])), quotient)


def _reciprocal(z: Pair) -> Pair:
    is_flat = abs(z[0]) >= abs(z[1])
    large, small = choose(is_flat, z, z[::-1])
    ratio = small / large
    norm = large + small * ratio
    return apply("where", is_flat, 1, ratio) / norm, -apply("where", is_flat, ratio, 1) / norm


# Roots, exponentials and logarithms


def sqrt(z: Pair) -> Pair:
    info, size = np.finfo(z[0].dtype.numpy), apply("max", abs(z[0]), abs(z[1]))
    # Scaling by a square keeps the sum below from overflowing, and from losing subnormal bits.
    unit = apply("where", size > 1, constant(z, 0.5)[0], 2.0**info.nmant)
    x, y = z[0] * (unit * unit), z[1] * (unit * unit)
    larger = apply("sqrt", (abs(x) + apply("hypot", x, y)) * 0.5) * (1 / unit)
    smaller = apply("where", _is(larger, 0), larger, abs(z[1]) / (larger * 2))
    real, imag = choose(z[0] >= 0, (larger, smaller), (smaller, larger))
    real, imag = choose(_is(abs(z[1]), np.inf), (np.inf, np.inf), (real, imag))
    return real, apply("copysign", imag, z[1])


def _halved(x: Value) -> tuple[Value, Value]:
    """Would e^|x| nearly overflow? And x, or half of it if so: a small cosine may bring the result back in range."""
    is_large = abs(x) > float(np.log(np.finfo(x.dtype.numpy).max)) - 1
    return is_large, apply("where", is_large, x * 0.5, x)


def _scaled(even: Value, odd: Value, factor: Value, angle: Value) -> Pair:
    """(even cos angle, odd sin angle) times the factor, with the limits that hold whatever the angle is."""
    is_lost = ~(abs(angle) < np.inf)
    real = apply("where", is_lost & (_is(even, 0) | _is(abs(even), np.inf)), even, even * apply("cos", angle) * factor)
    imag = apply("where", is_lost & _is(odd, 0), odd, odd * apply("sin", angle) * factor)
    return real, apply("where", _is(angle, 0), angle * apply("copysign", 1, odd), imag)


def exp(z: Pair) -> Pair:
    is_large, x = _halved(z[0])
    size = apply("exp", x)
    return _scaled(size, size, apply("where", is_large, size, 1), z[1])


def _hyperbolic(is_sine: bool, z: Pair) -> Pair:
    is_large, x = _halved(z[0])
    sinh, cosh = apply("sinh", x), apply("cosh", x)
    even, odd = (sinh, cosh) if is_sine else (cosh, sinh)
    return _scaled(even, odd, apply("where", is_large, cosh * 2, 1), z[1])


def log(z: Pair) -> Pair:
    """log |z| = log a + log(1 + (b / a)²) / 2 for the larger part a, which neither overflows nor cancels near 1."""
    large, small = apply("max", abs(z[0]), abs(z[1])), apply("min", abs(z[0]), abs(z[1]))
    ratio = apply("where", _is(large, 0), large, small / large)
    real = apply("log", large) + apply("log1p", ratio * ratio) * 0.5
    return apply("where", _is_infinite(z), np.inf, real), apply("atan2", z[1], z[0])


# Powers

#: NumPy and Python multiply out a power whose exponent is a whole number of less than this size.
MAX_MULTIPLIED = 100
#: Up to this exponent NumPy starts the product with the base. Otherwise it starts with 1, as Python always does.
MAX_WRITTEN_OUT = 3


def general_power(base: Pair, exponent: Pair) -> Pair:
    return exp(_product_keeping_infinity(exponent, log(base)))


def _product_keeping_infinity(a: Pair, b: Pair) -> Pair:
    """C's product: where both parts would be NaN, an infinite factor still gives its direction."""

    def direction(z: Pair) -> Any:
        is_infinite = _is_infinite(z)
        units = (apply("copysign", _is(abs(x), np.inf).astype(x.dtype), x) for x in z)
        return tuple(apply("where", is_infinite | ~_is(x, x), unit, x) for x, unit in zip(z, units))

    plain, limit = multiply(a, b), multiply(direction(a), direction(b))
    is_lost = ~_is(plain[0], plain[0]) & ~_is(plain[1], plain[1]) & (_is_infinite(a) | _is_infinite(b))
    return choose(is_lost, (limit[0] * np.inf, limit[1] * np.inf), plain)


def whole_power(z: Pair, count: int, start: Pair | None) -> Pair:
    """`start` times z, z², z⁴, ... for the bits of a positive count. A factor of 1 would turn an infinity into NaN."""
    result = start
    for bit in range(count.bit_length()):
        z = multiply(z, z) if bit else z
        if count >> bit & 1:
            result = z if result is None else multiply(result, z)
    assert result is not None
    return result


def power_at_zeros(base: Pair, exponent: Pair, elsewhere: Pair) -> Pair:
    at_zero = choose(exponent[0] > 0, constant(base, 0), constant(base, np.nan, np.nan))
    return choose(is_zero(exponent), constant(base, 1), choose(is_zero(base), at_zero, elsewhere))


def _sin(z: Pair) -> Pair:
    """-i sinh iz"""
    real, imag = _hyperbolic(True, (-z[1], z[0]))
    return imag, -real


RULES: dict[np.ufunc, Callable[..., Any]] = {
    np.add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    np.subtract: lambda a, b: (a[0] - b[0], a[1] - b[1]),
    np.multiply: multiply,
    np.divide: divide,
    np.negative: lambda z: (-z[0], -z[1]),
    np.positive: lambda z: z,
    np.conjugate: lambda z: (z[0], -z[1]),
    np.square: lambda z: multiply(z, z),
    np.reciprocal: _reciprocal,
    np.absolute: lambda z: apply("hypot", *z),
    np.exp: exp,
    np.log: log,
    np.sqrt: sqrt,
    np.sin: _sin,
    np.cos: lambda z: _hyperbolic(False, (-z[1], z[0])),
    np.sinh: lambda z: _hyperbolic(True, z),
    np.cosh: lambda z: _hyperbolic(False, z),
    np.equal: equal,
    np.not_equal: lambda a, b: ~equal(a, b),
    np.less: lambda a, b: _precedes("lt", a, b),
    np.less_equal: lambda a, b: _precedes("le", a, b),
    np.greater: lambda a, b: _precedes("lt", b, a),
    np.greater_equal: lambda a, b: _precedes("le", b, a),
    np.maximum: lambda a, b: choose(_is_nan(a) | _precedes("le", b, a), a, b),
    np.minimum: lambda a, b: choose(_is_nan(a) | _precedes("le", a, b), a, b),
    np.isnan: _is_nan,
    np.isinf: _is_infinite,
    np.isfinite: lambda z: (abs(z[0]) < np.inf) & (abs(z[1]) < np.inf),
}
