"""The algorithms of `RandomState` that NumPy does not export, in the supported part of Python.

NumPy has frozen their streams. To match those to the last bit, each operation stands in its order, and the functions
are the C library's. `bits` and `spare` are the addresses of the generator's state.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.python.external.c_functions import F64, libm
from polyc.frontend.python.external.random.primitives import (
    get_spare,
    has_spare,
    interval,
    next_double,
    sampler,
    set_has_spare,
    set_spare,
)
from polyc.ir import INDEX

log, exp, power = libm("log"), libm("exp"), libm("pow", (F64, F64))
_rejection = sampler("binomial_btpe", (INDEX, F64, None), INDEX)

#: Up to this mean, a binomial is drawn by inversion.
MOST_INVERTED = 30.0


def standard_normal(bits: Any, spare: Any) -> Any:
    """Marsaglia's polar method, which gives two at a time."""
    if has_spare(spare):
        result, kept, is_kept = float(get_spare(spare)), 0.0, 0
    else:
        x, y, square = 0.0, 0.0, 0.0
        while square >= 1.0 or square == 0.0:
            x = 2.0 * next_double(bits) - 1.0
            y = 2.0 * next_double(bits) - 1.0
            square = x * x + y * y
        factor = math.sqrt(-2.0 * log(square) / square)
        result, kept, is_kept = factor * y, factor * x, 1
    set_spare(spare, kept)
    set_has_spare(spare, is_kept)
    return result


def normal(bits: Any, spare: Any, loc: Any, scale: Any) -> Any:
    return loc + scale * standard_normal(bits, spare)


def lognormal(bits: Any, spare: Any, mean: Any, sigma: Any) -> Any:
    return exp(normal(bits, spare, mean, sigma))


def standard_cauchy(bits: Any, spare: Any) -> Any:
    return standard_normal(bits, spare) / standard_normal(bits, spare)


def standard_exponential(bits: Any, spare: Any) -> Any:
    return -log(1.0 - next_double(bits))


def exponential(bits: Any, spare: Any, scale: Any) -> Any:
    return scale * standard_exponential(bits, spare)


def pareto(bits: Any, spare: Any, a: Any) -> Any:
    return exp(standard_exponential(bits, spare) / a) - 1.0


def weibull(bits: Any, spare: Any, a: Any) -> Any:
    return power(standard_exponential(bits, spare), 1.0 / a)


def standard_gamma(bits: Any, spare: Any, shape: Any) -> Any:
    if shape == 1.0:
        return standard_exponential(bits, spare)
    return _small_gamma(bits, spare, shape) if shape < 1.0 else _large_gamma(bits, spare, shape)


def _small_gamma(bits: Any, spare: Any, shape: Any) -> Any:
    while True:
        u, v = next_double(bits), standard_exponential(bits, spare)
        y = 0.0 if u <= 1.0 - shape else -log((1.0 - u) / shape)
        x = power(u if u <= 1.0 - shape else 1.0 - shape + shape * y, 1.0 / shape)
        if x <= v + y:
            return x


def _large_gamma(bits: Any, spare: Any, shape: Any) -> Any:
    """Marsaglia and Tsang's method."""
    d = shape - 1.0 / 3.0
    c = 1.0 / math.sqrt(9.0 * d)
    while True:
        x = standard_normal(bits, spare)
        root = 1.0 + c * x
        if root > 0.0:
            v, u = root * root * root, next_double(bits)
            if u < 1.0 - 0.0331 * (x * x) * (x * x) or log(u) < 0.5 * x * x + d * (1.0 - v + log(v)):
                return d * v


def gamma(bits: Any, spare: Any, shape: Any, scale: Any) -> Any:
    return scale * standard_gamma(bits, spare, shape)


def chisquare(bits: Any, spare: Any, df: Any) -> Any:
    return 2.0 * standard_gamma(bits, spare, df / 2.0)


def standard_t(bits: Any, spare: Any, df: Any) -> Any:
    return math.sqrt(df / 2.0) * standard_normal(bits, spare) / math.sqrt(standard_gamma(bits, spare, df / 2.0))


def beta(bits: Any, spare: Any, a: Any, b: Any) -> Any:
    if a <= 1.0 and b <= 1.0:
        return _small_beta(bits, a, b)
    first = standard_gamma(bits, spare, a)
    return first / (first + standard_gamma(bits, spare, b))


def _small_beta(bits: Any, a: Any, b: Any) -> Any:
    """Jöhnk's method. Where both powers underflow, it works with their logarithms."""
    u, v, x, y = 0.0, 0.0, 1.0, 1.0
    while x + y > 1.0:
        u, v = next_double(bits), next_double(bits)
        x, y = power(u, 1.0 / a), power(v, 1.0 / b)
    if x + y > 0.0:
        return x / (x + y)
    x, y = log(u) / a, log(v) / b
    largest = x if x > y else y
    x, y = x - largest, y - largest
    return exp(x - log(exp(x) + exp(y)))


def binomial(bits: Any, spare: Any, n: Any, p: Any) -> Any:
    smaller = p if p <= 0.5 else 1.0 - p
    if smaller * n <= MOST_INVERTED:
        count = _inverted_binomial(bits, n, smaller)
    else:
        count = _rejection(bits, n, smaller, np.zeros(32, np.int64))
    return count if p <= 0.5 else n - count


def _inverted_binomial(bits: Any, n: Any, p: Any) -> Any:
    """Search from 0 upwards, and start again if that goes ten deviations past the mean."""
    q, mean = 1.0 - p, n * p
    at_zero, bound = exp(n * log(q)), min(float(n), mean + 10.0 * math.sqrt(mean * q + 1.0))
    count, chance, u = 0, at_zero, next_double(bits)
    while u > chance:
        count += 1
        if count > bound:
            count, chance, u = 0, at_zero, next_double(bits)
        else:
            u -= chance
            chance = (n - count + 1) * p * chance / (count * q)
    return count


def integers(bits: Any, spare: Any, low: Any, high: Any, is_closed: Any) -> Any:
    return np.int64(low) + interval(bits, np.int64(high) - low - (not is_closed))
