"""The meaning of each element operation, on Python numbers and on NumPy arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from ctypes import c_float
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from polyc.ir.operations import DOT_PRODUCTS, OPERATIONS
from polyc.ir.types import BOOL, DType

Meaning = Callable[..., Any]


@cache
def meaning(name: str, operand: DType, result: DType) -> Meaning:
    """The function that an operation stands for. Call it under `np.errstate(all="ignore")`."""
    if name == "where":
        return lambda condition, then, otherwise: then if condition else otherwise
    if name == "cast":
        return _cast(operand, result)
    if name == "bitcast":
        return lambda a: np.array(a, operand.numpy).view(result.numpy).item()
    if OPERATIONS[name].compares:
        return getattr(operator, name)
    if operand is BOOL:
        return operator.not_ if name == "not" else _INTEGER[name]
    if name in DOT_PRODUCTS:
        return _wrapped(lambda a, b: dot_of_fields(name, operand.bits, a, b), result)
    if operand.is_integer:
        return _wrapped(_shift(name, operand.bits) if name in ("shl", "shr") else _INTEGER[name], result)
    if name in ("floordiv", "mod"):
        ufunc, scalar = np.floor_divide if name == "floordiv" else np.remainder, operand.numpy.type
        return lambda a, b: float(ufunc(scalar(a), scalar(b)))
    if name == "fma":
        return lambda a, b, c: _fma(a, b, c, result)
    exact = _FLOAT.get(name) or _total(getattr(math, name), getattr(np, name))
    # Rounding first to float64 does not change the float32 result of + - * / or sqrt.
    return exact if result is DType.FLOAT64 else lambda *args: c_float(exact(*args)).value


def dot_of_fields(name: str, bits: int, a: Any, b: Any, multiply: Meaning = operator.mul) -> Any:
    """One of `DOT_PRODUCTS`, on numbers or arrays of `bits` bits."""
    fields, unsigned = DOT_PRODUCTS[name]
    width = bits // fields

    def field(word: Any, position: int, signed: bool) -> Any:
        sign = 1 << width - 1 if signed else 0
        return ((word >> position * width & (1 << width) - 1) ^ sign) - sign

    return sum(multiply(field(a, n, not unsigned), field(b, n, True)) for n in range(fields))


def _wrapped(exact: Meaning, dtype: DType) -> Meaning:
    low, high = dtype.limits

    def wrapped(*args: int) -> int:
        value = exact(*args)
        return value if low <= value <= high else (value - low) % (high - low + 1) + low

    return wrapped


def _cast(source: DType, target: DType) -> Meaning:
    if source.is_float and target.is_integer:
        return lambda a: target.normalize(a) if math.isfinite(a) else target.limits[0]
    if source.is_integer and target is DType.FLOAT32:
        return lambda a: float(np.array(a, source.numpy).astype(np.float32))
    return target.normalize


def _shift(name: str, bits: int) -> Meaning:
    shift = operator.lshift if name == "shl" else operator.rshift
    return lambda a, b: shift(a, b if 0 <= b < bits else bits)


def _truncdiv(a: int, b: int) -> int:
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _integer_power(a: int, b: int) -> int:
    return pow(a, abs(b), 1 << 64) if b >= 0 or abs(a) == 1 else 0


def _total(quick: Meaning, ieee: Meaning) -> Meaning:
    """Python's function, and where that raises, the one that answers NaN or infinity."""

    def function(*args: float) -> float:
        try:
            return quick(*args)
        except (ArithmeticError, ValueError):
            return float(ieee(*args))

    return function


def _fma(a: float, b: float, c: float, dtype: DType) -> float:
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if not exact:
        return a * b + c
    try:
        nearest = float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
    if dtype is DType.FLOAT64:
        return nearest
    # Rounding to an odd last bit keeps the second rounding from meeting a tie that is not one.
    if nearest != exact and not np.float64(nearest).view(np.int64) & 1:
        nearest = math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return c_float(nearest).value


def _round_half_away(a: float) -> float:
    whole = float(np.trunc(a))
    return whole + math.copysign(1, a) if abs(a - whole) >= 0.5 else whole


def _gamma_at_limits(a: float) -> float:
    return math.nan if a <= -1 else math.copysign(math.inf, a)


_INTEGER: dict[str, Meaning] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "min": min,
    "max": max,
    "floordiv": lambda a, b: b and a // b,
    "mod": lambda a, b: b and a % b,
    "truncdiv": _truncdiv,
    "rem": lambda a, b: b and a - b * _truncdiv(a, b),
    "pow": _integer_power,
}

_FLOAT: dict[str, Meaning] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    "fusable_mul": operator.mul,
    **{name: lambda a, name=name: float(getattr(np, name)(a)) for name in ("floor", "ceil", "trunc", "rint")},
    "round": _round_half_away,
    "div": _total(operator.truediv, np.divide),
    "rem": _total(math.fmod, np.fmod),
    "pow": _total(math.pow, np.power),
    "min": lambda a, b: a if a != a or a < b else b,
    "max": lambda a, b: a if a != a or a > b else b,
    "fmin": lambda a, b: a if b != b or a < b else b,
    "fmax": lambda a, b: a if b != b or a > b else b,
    "keep_min": min,
    "keep_max": max,
    "erf": math.erf,
    "erfc": math.erfc,
    "tgamma": _total(math.gamma, _gamma_at_limits),
    "lgamma": _total(math.lgamma, lambda a: math.inf),
}


# On arrays


def array_meaning(name: str) -> Any:
    """The function of NumPy arrays that an operation stands for, or None if it has none."""
    return _ON_ARRAYS.get(name) or getattr(np, name, None)


def _array_power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind != "i":
        # NumPy may take a root for the exponent 1/2, which differs from `pow` at -∞ and -0.
        return np.power(np.where((b == 0.5) & (np.isinf(a) | (a == 0)), np.abs(a), a), b)
    return np.where(b < 0, np.where(np.abs(a) == 1, np.power(a, b & 1), 0), np.power(a, np.maximum(b, 0)))


def _array_round(x: np.ndarray) -> np.ndarray:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "truncdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "pow": _array_power,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "keep_min": lambda a, b: np.where(b < a, b, a),
    "keep_max": lambda a, b: np.where(b > a, b, a),
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "fma": lambda a, b, c: a.astype(np.longdouble) * b + c,
    "round": _array_round,
    **{name: np.vectorize(_FLOAT[name], otypes=[np.float64]) for name in ("erf", "erfc", "tgamma", "lgamma")},
}
