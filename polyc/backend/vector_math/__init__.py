"""Math functions as inline vector code, where that is allowed. docs/floating-point.md gives their errors."""

from collections.abc import Callable

from polyc.backend.target import has_fma
from polyc.backend.vector_math import exponential, logarithmic, powers, trigonometric
from polyc.backend.writer import Value
from polyc.ir import FloatMode

INLINE_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(exponential, name) for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf", "erfc")},
    **{name: getattr(logarithmic, name) for name in ("log", "log2", "log10", "log1p", "asinh", "acosh", "atanh")},
    **{name: getattr(trigonometric, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "hypot")},
    "pow": logarithmic.power,
}


def approximate(name: str, args: list[Value], mode: FloatMode) -> Value | None:
    """Inline code for the function, or None where it is the C library's: if strict, and on a CPU without FMA.

    A scalar gets the very code of a vector's lane, so that an argument gives the same bits wherever it is evaluated.
    """
    first, last = args[0], args[-1]
    if mode.is_strict:
        return None
    can_fuse, exponent = has_fma(first.writer.machine), last.known if name == "pow" else None
    if exponent is not None:
        if exponent in (powers.ROUGH_EXPONENTS if mode.is_fast else (2,)):
            return powers.rough_power(first, exponent)
        if exponent in powers.COMPENSATED_EXPONENTS and can_fuse:
            return powers.compensated_power(first, exponent)
    return INLINE_FUNCTIONS[name](*args) if name in INLINE_FUNCTIONS and can_fuse else None
