"""NumPy's ufuncs on real tensors. NumPy picks the types, and a rule here computes in them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.graph.ops.lazy import computing_type
from polyc.graph.values import Value, apply, promoted
from polyc.ir import DType

#: An operand's type: a dtype, or `int`, `float` or `complex` for a Python number, which adapts to the others.
Key = np.dtype | type

_OPERATIONS = {
    **{name: name for name in "add sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()},
    **{name: name for name in "floor ceil trunc rint hypot copysign fmin fmax".split()},
    **{f"arc{name}": f"a{name}" for name in "sin cos tan sinh cosh tanh tan2".split()},
    **{"subtract": "sub", "multiply": "mul", "divide": "div", "floor_divide": "floordiv", "remainder": "mod"},
    **{"fmod": "rem", "power": "pow", "float_power": "pow", "negative": "neg", "fabs": "abs"},
    **{"minimum": "min", "maximum": "max", "left_shift": "shl", "right_shift": "shr", "invert": "not"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"},
    **{"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"},
}
ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)
COMPARISONS = (np.equal, np.not_equal, *ORDERINGS)
_LOGICAL = {np.logical_and: "and", np.logical_or: "or", np.logical_xor: "xor", np.logical_not: "not"}


def _rounded_once(rule: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy computes a function of 16-bit floats in float32 throughout."""
    return lambda *xs: rule(*(x.astype(computing_type(x.dtype)) for x in xs)).astype(xs[0].dtype)


def _sign(x: Value) -> Any:
    if x.dtype.is_float:
        return apply("where", x > 0, 1, apply("where", x < 0, -1, abs(x)))
    return apply("min", apply("max", x, -1) if x.dtype.is_signed else x, 1)


def _reciprocal(x: Value) -> Any:
    if x.dtype.is_float:
        return 1 / x
    # NumPy converts an infinity here, and what that gives depends on the CPU.
    with np.errstate(all="ignore"):
        at_zero = np.reciprocal(x.dtype.numpy.type(0))
    return apply("where", apply("eq", x, 0), at_zero, apply("truncdiv", 1, x))


def _logaddexp(a: Value, b: Value) -> Any:
    general = apply("max", a, b) + apply("log1p", apply("exp", -abs(a - b)))
    return apply("where", apply("eq", a, b), a + math.log(2), general)


def _logaddexp2(a: Value, b: Value) -> Any:
    general = apply("max", a, b) + apply("log1p", apply("exp2", -abs(a - b))) * math.log2(math.e)
    return apply("where", apply("eq", a, b), a + 1, general)


def _bitwise_count(x: Value) -> Any:
    """The bits of the magnitude are added in pairs, then in fours and in bytes. One product adds the bytes."""
    bits = RULES[np.absolute](x).astype(DType.of(f"uint{x.dtype.bits}"))
    every_byte = bits.dtype.limits[1] // 0xFF
    bits = bits - (apply("shr", bits, 1) & 0x55 * every_byte)
    bits = (bits & 0x33 * every_byte) + (apply("shr", bits, 2) & 0x33 * every_byte)
    bits = (bits + apply("shr", bits, 4)) & 0x0F * every_byte
    return apply("shr", bits * every_byte, x.dtype.bits - 8).astype(DType.UINT8)


def _nextafter(x: Value, toward: Value) -> Any:
    """Floats of one sign are ordered as their bits are."""
    start = apply("where", apply("eq", x, 0), apply("copysign", 0, toward), x)
    bits = apply("bitcast", start, dtype=DType.of(f"int{x.dtype.bits}"))
    grows = apply("eq", x, 0) | apply("eq", x < toward, x > 0)
    moved = apply("bitcast", apply("where", grows, bits + 1, bits - 1), dtype=x.dtype)
    # Of two zeros C returns the second, and NumPy's own routine for float16 may return the first.
    zero = x.dtype.numpy.type(0)
    tie = toward if np.signbit(np.nextafter(zero, -zero)) else x
    return apply("where", (x < toward) | (x > toward), moved, apply("where", apply("eq", x, toward), tie, x + toward))


def _heaviside(x: Value, at_zero: Value) -> Any:
    return apply("where", apply("eq", x, 0), at_zero, apply("max", _sign(x), 0))


def _change_unit(ufunc: np.ufunc, x: Value) -> Any:
    return x * ufunc(x.dtype.numpy.type(1))


RULES: dict[np.ufunc, Callable[..., Any]] = {
    **{getattr(np, name): partial(promoted, operation) for name, operation in _OPERATIONS.items()},
    **{ufunc: partial(apply, operation) for ufunc, operation in _LOGICAL.items()},
    **{f: _rounded_once(partial(_change_unit, f)) for f in (np.deg2rad, np.radians, np.rad2deg, np.degrees)},
    np.greater: lambda a, b: promoted("lt", b, a),
    np.greater_equal: lambda a, b: promoted("le", b, a),
    np.absolute: lambda x: x if x.dtype.kind in "bu" else abs(x),
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.square: lambda x: x * x,
    np.reciprocal: _reciprocal,
    np.sign: _sign,
    np.signbit: lambda x: apply("copysign", 1, x) < 0,
    np.heaviside: _heaviside,
    np.logaddexp: _rounded_once(_logaddexp),
    np.logaddexp2: _rounded_once(_logaddexp2),
    np.bitwise_count: _bitwise_count,
    np.nextafter: _nextafter,
    np.isnan: lambda x: apply("ne", x, x),
    np.isinf: lambda x: apply("eq", abs(x), math.inf) if x.dtype.is_float else apply("ne", x, x),
    np.isfinite: lambda x: abs(x) < math.inf if x.dtype.is_float else apply("eq", x, x),
}


def loop_types(ufunc: np.ufunc, keys: tuple[Key, ...], result: np.dtype | None = None) -> tuple[np.dtype, ...]:
    """The types that NumPy converts the operands to. `result` is the ufunc's `dtype` argument."""
    # A dtype equals the Python type that it stands for, so the cache needs to be told which is which.
    return _resolved(ufunc, keys, result, tuple(isinstance(key, type) for key in (*keys, result)))


@cache
def _resolved(ufunc: np.ufunc, keys: tuple[Key, ...], result: Any, _weak: tuple[bool, ...]) -> tuple[np.dtype, ...]:
    if ufunc in _LOGICAL and (result is None or result.kind == "b"):
        return (np.dtype(bool),) * ufunc.nin
    if ufunc.nout != 1:
        raise UnsupportedError(f"np.{ufunc.__name__} is not supported")
    try:
        return ufunc.resolve_dtypes((*keys, None), signature=(*[None] * len(keys), result))[:-1]
    except TypeError:
        given = " and ".join(np.dtype(key).name for key in keys) + ("" if result is None else f" to give {result}")
        raise UnsupportedError(f"np.{ufunc.__name__} does not take {given}") from None


def power(x: Value, exponent: Value, known: float | None, shortcuts: Mapping[float, np.ufunc]) -> Any:
    """`x ** exponent`, where `known` is the exponent if that is a constant, and NumPy takes these shortcuts."""
    if known is not None:
        # One operation gives these powers, correctly rounded.
        simple: dict[float, np.ufunc] = {1: np.positive, 2: np.square}
        if x.dtype.is_float:
            simple[-1] = np.reciprocal
        ufunc = shortcuts.get(known, simple.get(known))
        return RULES[ufunc](x) if ufunc else apply("pow", x, exponent)
    result = apply("pow", x, exponent)
    if x.dtype.is_float:
        for value, ufunc in shortcuts.items():
            result = apply("where", apply("eq", exponent, value), RULES[ufunc](x), result)
    return result
