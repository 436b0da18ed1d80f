"""Functions of `math` and `cmath` that are written in the supported part of Python, from the others."""

from __future__ import annotations

import cmath
import math
from typing import Any

from polyc.frontend.python.library.registry import inlines


@inlines(math.isclose, cmath.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = complex(a), complex(b)
    if cmath.isinf(x) or cmath.isinf(y):
        return x == y
    gap = abs(x - y)
    return gap <= float(rel_tol) * abs(x) or gap <= float(rel_tol) * abs(y) or gap <= float(abs_tol)


@inlines(math.modf)
def modf(x: Any, /) -> Any:
    fraction = math.copysign(0.0 if math.isinf(x) else math.fmod(x, 1.0), x)
    return fraction, math.copysign(float(x) - fraction, x)


@inlines(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    length = 0.0
    for k in range(len(p)):
        length = math.hypot(length, float(p[k]) - float(q[k]))
    return length


@inlines(math.lcm)
def lcm(a: Any, b: Any, /) -> Any:
    return abs(int(a) // math.gcd(a, b) * int(b)) if a and b else 0


@inlines(math.isqrt)
def isqrt(n: Any, /) -> Any:
    """The root of the nearest float is at most one too large."""
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))
    return root - 1 if root and root > int(n) // root else root


@inlines(math.factorial)
def factorial(n: Any, /) -> Any:
    return math.perm(n)


@inlines(math.perm)
def perm(n: Any, k: Any = None, /) -> Any:
    count = n if k is None else k
    if n < 0 or count < 0:
        raise ValueError("the arguments must not be negative")
    if count > n:
        return 0
    result = 1
    for taken in range(count):
        result *= int(n) - taken
    return result


@inlines(math.comb)
def comb(n: Any, k: Any, /) -> Any:
    """C(m, j) = C(m - 1, j - 1) m / j. Common factors go first, so that only the result has to fit."""
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    if k > n:
        return 0
    result, fewer = 1, min(int(k), int(n) - int(k))
    for j in range(1, fewer + 1):
        common = math.gcd(result, j)
        result = result // common * ((int(n) - fewer + j) // (j // common))
    return result


@inlines(cmath.isnan)
def isnan(z: Any, /) -> Any:
    return math.isnan(z.real) or math.isnan(z.imag)


@inlines(cmath.isinf)
def isinf(z: Any, /) -> Any:
    return math.isinf(z.real) or math.isinf(z.imag)


@inlines(cmath.isfinite)
def isfinite(z: Any, /) -> Any:
    return math.isfinite(z.real) and math.isfinite(z.imag)


@inlines(cmath.polar)
def polar(z: Any, /) -> Any:
    return abs(complex(z)), cmath.phase(z)


@inlines(cmath.rect)
def rect(r: Any, phi: Any, /) -> Any:
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi) if phi else math.copysign(1.0, r) * phi)


@inlines(cmath.log10)
def log10(z: Any, /) -> Any:
    natural = cmath.log(z)
    return complex(natural.real / math.log(10), natural.imag / math.log(10))
