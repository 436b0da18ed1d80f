"""Tools for building functions out of floating-point operations."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import frexp

from polyc.backend.writer import UNSIGNED, Value
from polyc.ir import DType

LN2 = Fraction("0.6931471805599453094172321214581765680755001343602552541206800094933936")
LN10 = Fraction("2.3025850929940456840179914546843642076011014886287729760333279009675726")
PI = Fraction("3.1415926535897932384626433832795028841971693993751058209749445923078164")

#: From this many coefficients on, a polynomial is evaluated as two interleaved chains, to halve its latency.
_LONG_POLYNOMIAL = 10


def mantissa_bits(x: Value) -> int:
    return 23 if x.dtype is DType.FLOAT32 else 52


def bias(x: Value) -> int:
    """What the exponent field holds for 1.0."""
    return 127 if x.dtype is DType.FLOAT32 else 1023


def raw(x: Value) -> Value:
    """The bits, without a sign, so that shifts are logical."""
    return x.view(UNSIGNED[x.dtype.bits])


def sign_bit(x: Value) -> Value:
    return raw(x) & 1 << x.dtype.bits - 1


def flip_sign(x: Value, sign: Value) -> Value:
    return (raw(x) ^ sign).view(x.dtype)


def nearest_integer(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """n = rint(x · factor) as a float, and a word whose low bits are n + offset. |n| must be well below 2^mantissa."""
    shifter = 1.5 * 2.0 ** mantissa_bits(x) + offset  # Numbers of this size are spaced 1 apart.
    shifted = x + shifter if factor == 1 else x.fma(factor, shifter)
    return shifted - shifter, raw(shifted)


def split(constant: Fraction, x: Value, parts: int = 2, spare_bits: int = 0) -> list[float]:
    """Floats of x's type that sum to the constant. The first ends in `spare_bits` zeros, for exact multiples."""
    terms = []
    for _ in range(parts):
        ulp = Fraction(2) ** (frexp(constant)[1] - 1 - mantissa_bits(x) + spare_bits)
        terms.append(float(round(constant / ulp) * ulp))
        constant, spare_bits = constant - Fraction(terms[-1]), 0
    return terms


def polynomial(x: Value, table: Mapping[int, Sequence[float]]) -> Value:
    coefficients = table[x.dtype.bits]
    if len(coefficients) < _LONG_POLYNOMIAL:
        return _horner(x, coefficients)
    square = x * x
    return _horner(square, coefficients[2::2]).fma(x, _horner(square, coefficients[1::2])).fma(x, coefficients[0])


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and what the rounding lost. `larger` may also be zero."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_product(a: Value, b: Value | float) -> tuple[Value, Value]:
    product = a * b
    return product, a.fma(b, -product)


def _horner(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total
