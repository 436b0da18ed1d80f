"""log and its kin. All write x = 2^k m with m in [√½, √2), and use log m = 2 atanh(s) for s = (m - 1) / (m + 1)."""

import math
from fractions import Fraction

from polyc.backend.vector_math import coefficients
from polyc.backend.vector_math.exponential import precise_exp
from polyc.backend.vector_math.floats import (
    LN2,
    LN10,
    bias,
    exact_product,
    exact_sum,
    flip_sign,
    mantissa_bits,
    polynomial,
    raw,
    sign_bit,
    split,
)
from polyc.backend.writer import Value


def log(x: Value) -> Value:
    k, m = _decompose(x)
    return _at_limits(x, _add_octaves(k, _log_near_one(m)))


def log2(x: Value) -> Value:
    k, m = _decompose(x)
    return _at_limits(x, _log_near_one(m).fma(1 / math.log(2), k))


def log10(x: Value) -> Value:
    """In double length, so that powers of ten give whole numbers."""
    (high, low), (factor, factor_low) = _precise_log(x), split(1 / LN10, x)
    return _at_limits(x, high.fma(factor, high.fma(factor_low, low * factor)))


def log1p(x: Value) -> Value:
    u = x + 1
    k, m = _decompose(u)
    lost = (x - (u - 1)) / u  # log(u + e) = log u + e / u
    return x.eq(0).choose(x, _at_limits(u, _add_octaves(k, _log_near_one(m) + lost)))


def asinh(x: Value) -> Value:
    a = abs(x)
    return flip_sign(_log1p_or_doubled(a, a + a * a / (a.fma(a, 1).apply("sqrt") + 1)), sign_bit(x))


def acosh(x: Value) -> Value:
    t = x - 1
    return (x < 1).choose(math.nan, _log1p_or_doubled(x, t + t.fma(t, t + t).apply("sqrt")))


def atanh(x: Value) -> Value:
    a = abs(x)
    return flip_sign(log1p((a + a) / (1 - a)) * 0.5, sign_bit(x))


def power(x: Value, y: Value) -> Value:
    a = abs(x)
    high, low = _precise_log(a)
    product, lost = exact_product(_at_limits(a, high), y)
    magnitude = (a.eq(1) | y.eq(0)).choose(1, precise_exp(product, low.fma(y, lost)))
    whole = y.apply("rint").eq(y)
    odd = whole & (y * 0.5).apply("rint").ne(y * 0.5)
    undefined = (x < 0) & (x > -math.inf) & ~whole
    return undefined.choose(math.nan, flip_sign(magnitude, odd.choose(sign_bit(x), 0)))


def _log1p_or_doubled(a: Value, excess: Value) -> Value:
    """log(1 + excess), which for a large a is log 2a, where `excess` may have overflowed."""
    large = a > 2.0**28
    return log1p(large.choose(a - 1, excess)) + large.choose(a.like(math.log(2)), 0)


def _decompose(x: Value) -> tuple[Value, Value]:
    """k and m, for a positive and finite x."""
    width = mantissa_bits(x)
    subnormal = x < 2.0 ** (1 - bias(x))
    lowest = raw(x.like(math.sqrt(0.5)))
    # With this added, the exponent field steps up at √2, and not at 2.
    word = raw(subnormal.choose(x * 2.0**width, x)) + (raw(x.like(1)) - lowest)
    m = ((word & (1 << width) - 1) + lowest).view(x.dtype)
    shifted_k = ((word >> width) | raw(x.like(2.0**width))).view(x.dtype)
    origin = 2.0**width + bias(x)
    return shifted_k - subnormal.choose(x.like(origin + width), origin), m


def _log_near_one(m: Value) -> Value:
    """2s = f - s f for f = m - 1, which is exact, so that the rounding of s falls on a small term."""
    f = m - 1
    s = f / (m + 1)
    square = s * s
    return s.fma(square.fma(polynomial(square, coefficients.LOG), -f), f)


def _add_octaves(k: Value, rest: Value) -> Value:
    high, low = split(LN2, k)
    return k.fma(high, k.fma(low, rest))


def _precise_log(x: Value) -> tuple[Value, Value]:
    """log x as a sum of two floats, with some ten bits more than one holds. pow multiplies its error by up to 709."""
    k, m = _decompose(x)
    f, below = m - 1, m + 1
    inverse = 1 / below
    s = f * inverse
    s_low = (-s).fma(m - (below - 1), (-s).fma(below, f)) * inverse
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    third, third_low = split(Fraction(2, 3), x)
    cubic, cubic_low = exact_product(cube, third)
    low = cube.fma(third_low, square_low.fma(s, cube_low).fma(third, cubic_low))
    low = (s_low + s_low).fma(square.fma(square + 1, 1), low)  # The slope of 2 atanh(s) is 2 / (1 - s²).
    low = (cube * square).fma(polynomial(square, coefficients.PRECISE_LOG), low)
    ln2_high, ln2_low = split(LN2, x, spare_bits=9 if x.dtype.bits == 32 else 12)
    partial, first_loss = exact_sum(k * ln2_high, s + s)
    high, second_loss = exact_sum(partial, cubic)
    return exact_sum(high, k.fma(ln2_low, low + first_loss + second_loss))


def _at_limits(x: Value, result: Value) -> Value:
    """The logarithm `result` for a positive and finite x, and the proper answer for any other."""
    return (x <= 0).choose(x.eq(0).choose(x.like(-math.inf), math.nan), (x < math.inf).choose(result, x))
