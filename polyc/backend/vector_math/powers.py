"""Powers with a small constant exponent, whole or halfway between: products, at most one root and one division."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import NamedTuple, TypeVar

from polyc.backend.vector_math.floats import exact_product
from polyc.backend.writer import Value

T = TypeVar("T")

#: `rough_power` loses at most 8 ulp on these.
ROUGH_EXPONENTS = {*range(-3, 7), 0.5, 1.5, 2.5, -0.5, -1.5}
#: Up to here `compensated_power` is shorter than the general function.
COMPENSATED_EXPONENTS = {halves / 2 for halves in range(-16, 17) if halves}


def rough_power(x: Value, exponent: float) -> Value:
    whole, half = divmod(int(abs(2 * exponent)), 2)
    if not half:
        return _raised(1 / x if exponent < 0 else x, whole, Value.__mul__) if whole else x.like(1)
    if exponent > 0:
        return _root(x) * _raised(abs(x), whole, Value.__mul__) if whole else _root(x)
    # The inverse comes first, since a power that overflows may have an inverse that does not vanish.
    return _raised(1 / _root(x), 2 * whole + 1, Value.__mul__)


class _Rounded(NamedTuple):
    """A float, and to first order what it falls short of the true value by. None means that it is exact."""

    value: Value
    error: Value | None = None


def compensated_power(x: Value, exponent: float) -> Value:
    """Each step carries its rounding error, which an FMA gives exactly, and the sum is rounded once at the end.

    So the result is correctly rounded, unless it is very nearly a tie or the error underflows.
    """
    whole, half = divmod(int(abs(2 * exponent)), 2)
    if exponent == 0.5:
        return _root(x)
    if exponent in (-1, 1, 2):
        return rough_power(x, exponent)
    if not half:
        result = _raised(_inverse(x) if exponent < 0 else _Rounded(x), whole, _product)
    else:
        # With s the rounded root and d = x - s², the true root is s + d / 2s.
        root, size = _root(x), abs(x)
        deficit = (-root).fma(root, size) * 0.5
        if exponent > 0:
            value, error = exact_product(root, size)
            result = _Rounded(value, deficit.fma(root, error))
            result = _product(result, _raised(_Rounded(size), whole - 1, _product)) if whole > 1 else result
        else:
            inverse = 1 / root
            shortfall = (-deficit * inverse).fma(inverse, (-root).fma(inverse, 1))
            result = _raised(_Rounded(inverse, shortfall * inverse), 2 * whole + 1, _product)
    assert result.error is not None
    # At a zero or an infinity the error is NaN, or would spoil the sign.
    return (abs(result.error) < abs(result.value)).choose(result.value + result.error, result.value)


def _root(x: Value) -> Value:
    """Unlike sqrt, pow takes -0 to +0 and -∞ to +∞."""
    return x.eq(-inf).choose(inf, abs(x.apply("sqrt")))


def _inverse(x: Value) -> _Rounded:
    inverse = 1 / x
    return _Rounded(inverse, (-x).fma(inverse, 1) * inverse)


def _product(a: _Rounded, b: _Rounded) -> _Rounded:
    value, error = exact_product(a.value, b.value)
    for first, second in ((a, b), (b, a)):
        if first.error is not None:
            error = first.error.fma(second.value, error)
    return _Rounded(value, error)


def _raised(x: T, count: int, times: Callable[[T, T], T]) -> T:
    """By squaring, for a count of 1 or more."""
    if count == 1:
        return x
    root = _raised(x, count // 2, times)
    return times(times(root, root), x) if count % 2 else times(root, root)
