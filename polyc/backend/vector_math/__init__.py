"""Math functions as inline vector code, where that is allowed. docs/floating-point.md gives their errors."""

from collections.abc import Callable
from math import inf

from polyc.backend.target import has_fma
from polyc.backend.vector_math import exponential, logarithmic, trigonometric
from polyc.backend.writer import Value
from polyc.ir import FloatMode

INLINE_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(exponential, name) for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf")},
    **{name: getattr(logarithmic, name) for name in ("log", "log2", "log10", "log1p", "asinh", "acosh", "atanh")},
    **{name: getattr(trigonometric, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "hypot")},
    "pow": logarithmic.power,
}

#: Constant exponents that take a few products, at most one root and one division, and so lose at most 8 ulp.
_SIMPLE_EXPONENTS = {*range(-3, 7), 0.5, 1.5, 2.5, -0.5, -1.5}


def approximate(name: str, args: list[Value], mode: FloatMode) -> Value | None:
    """Inline code for the function, or None where it is the C library's: if strict, and on a CPU without FMA.

    A scalar gets the very code of a vector's lane, so that an argument gives the same bits wherever it is evaluated.
    """
    first, last = args[0], args[-1]
    if mode.is_strict:
        return None
    if name == "pow" and last.known is not None and last.known in (_SIMPLE_EXPONENTS if mode.is_fast else (2,)):
        return _simple_power(first, last.known)
    if name in INLINE_FUNCTIONS and has_fma(first.writer.machine):
        return INLINE_FUNCTIONS[name](*args)
    return None


def _simple_power(x: Value, exponent: float) -> Value:
    whole, half = divmod(abs(exponent), 1)
    if not half:
        return _product(1 / x if exponent < 0 else x, int(whole))
    # Unlike sqrt, pow takes -0 to +0 and -∞ to +∞.
    root = x.eq(-inf).choose(inf, abs(x.apply("sqrt")))
    if exponent > 0:
        return root * _product(abs(x), int(whole))
    # The inverse comes first, since a power that overflows may have an inverse that does not vanish.
    return _product(1 / root, int(2 * whole + 1))


def _product(x: Value, count: int) -> Value:
    if count < 2:
        return x if count else x.like(1)
    root = _product(x, count // 2)
    return root * root * x if count % 2 else root * root
