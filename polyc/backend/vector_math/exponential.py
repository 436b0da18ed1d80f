"""exp and its kin. All write x = n ln 2 + r, take a polynomial in r, and scale by 2^n."""

from collections.abc import Mapping, Sequence
from math import log, pi, sqrt

from polyc.backend.vector_math import coefficients
from polyc.backend.vector_math.floats import (
    LN2,
    bias,
    exact_product,
    exact_sum,
    flip_sign,
    mantissa_bits,
    nearest_integer,
    polynomial,
    sign_bit,
    split,
)
from polyc.backend.writer import Value
from polyc.ir import DType


def exp(x: Value, doublings: int = 0) -> Value:
    """exp(x) · 2^doublings, with no overflow in between."""
    x = _clamped(x, log(2))
    n, word = nearest_integer(x, 1 / log(2), 2 * bias(x) + doublings)
    r = _remainder(x, n)
    return _scaled(polynomial(r, coefficients.EXP).fma(r, 1), word)


def exp2(x: Value) -> Value:
    x = _clamped(x, 1)
    n, word = nearest_integer(x, 1, 2 * bias(x))
    r = x - n
    return _scaled(polynomial(r, coefficients.EXP2).fma(r, 1), word)


def precise_exp(high: Value, low: Value) -> Value:
    """exp(high + low), so near to correctly rounded that a result which is a float comes out exactly."""
    x = _clamped(high, log(2))
    n, word = nearest_integer(x, 1 / log(2), 2 * bias(x))
    ln2_high, ln2_low = split(LN2, x, spare_bits=12)
    r, r_low = exact_sum(n.fma(-ln2_high, x), n.fma(-ln2_low, x.eq(high).choose(low, 0)))
    head, head_low = exact_sum(r.like(1), r)
    return _scaled(head + (r * r).fma(polynomial(r, coefficients.EXPM1), r_low.fma(head, head_low)), word)


def expm1(x: Value) -> Value:
    bounded = x.at_least(-64).at_most((bias(x) + 1.25) * log(2))
    return (abs(x) < 2.0**-60).choose(x, _half_expm1(bounded) * 2)


def cosh(x: Value) -> Value:
    half = exp(abs(x), -1)
    return half + 0.25 / half


def sinh(x: Value) -> Value:
    a = abs(x)
    half, square = exp(a, -1), a * a
    near_zero = (square * a).fma(polynomial(square, coefficients.SINH), a)
    return flip_sign((a < 1).choose(near_zero, half - 0.25 / half), sign_bit(x))


def tanh(x: Value) -> Value:
    if x.dtype is DType.FLOAT32:
        return _sigmoid(x, 10, coefficients.TANH_P, coefficients.TANH_Q)
    half = _half_expm1(abs(x).at_most(20) * 2)
    return (half / (half + 1)).apply("copysign", x)


def erf(x: Value) -> Value:
    if x.dtype is DType.FLOAT32:
        return _sigmoid(x, 4.5, coefficients.ERF_P, coefficients.ERF_Q)
    a = abs(x).at_most(6)
    ratio = polynomial(a, coefficients.LOG_ERFC_P) / polynomial(a, coefficients.LOG_ERFC_Q)
    return (_half_expm1(a.fma(-2 / sqrt(pi), -(a * a) * ratio)) * 2).apply("copysign", x)


def erfc(x: Value) -> Value:
    """x² = square + low exactly, and exp(-low) is 1 - low."""
    a = abs(x).at_most(28)
    square, low = exact_product(a, a)
    ratio = polynomial(a, coefficients.ERFC_P) / polynomial(a, coefficients.ERFC_Q)
    tail = exp(-square) * ratio.fma(-low, ratio)
    return (x < 0).choose(2 - tail, tail)


def _sigmoid(
    x: Value, limit: float, above: Mapping[int, Sequence[float]], below: Mapping[int, Sequence[float]]
) -> Value:
    """An odd rational function that has passed ±1 by ±limit, cut off there."""
    x = x.at_least(-limit).at_most(limit)
    square = x * x
    return (x * polynomial(square, above) / polynomial(square, below)).at_least(-1).at_most(1)


def _clamped(x: Value, unit: float) -> Value:
    """Far enough out to overflow; and at the low end `_scaled` multiplies by zero, which is faster than underflow."""
    return x.at_least(-2 * bias(x) * unit).at_most((bias(x) + 3) * unit)


def _remainder(x: Value, n: Value) -> Value:
    high, low = split(LN2, x)
    return n.fma(-low, n.fma(-high, x))


def _scaled(value: Value, word: Value) -> Value:
    """value · 2^n, where `word` ends in n + 2 · bias. Two factors reach the subnormals and infinity; one would not."""
    first = (word >> 1) << mantissa_bits(value)
    second = (word << mantissa_bits(value)) - first
    return value * first.view(value.dtype) * second.view(value.dtype)


def _half_expm1(x: Value) -> Value:
    """(exp(x) - 1) / 2, for an x that leaves 2^(n - 1) a normal number."""
    n, word = nearest_integer(x, 1 / log(2), bias(x) - 1)
    r = _remainder(x, n)
    scale = (word << mantissa_bits(x)).view(x.dtype)
    return scale.fma((r * r).fma(polynomial(r, coefficients.EXPM1), r), scale - 0.5)
