"""The instructions for each entry of `polyc.ir.operations`."""

import operator
from collections.abc import Callable
from functools import partial
from math import isnan

from polyc.backend.instructions.conversions import cast
from polyc.backend.instructions.dot_products import dot_product
from polyc.backend.libm import call_libm
from polyc.backend.target import architecture
from polyc.backend.vector_math import approximate
from polyc.backend.writer import UNSIGNED, Value
from polyc.ir import DType, FloatMode
from polyc.ir.operations import DOT_PRODUCTS


def operate(name: str, args: list[Value], mode: FloatMode) -> Value:
    """Any operation but the two casts."""
    if name in _ANY_TYPE:
        return _ANY_TYPE[name](*args)
    if name in DOT_PRODUCTS:
        return dot_product(name, *args)
    if not args[0].dtype.is_float:
        return _INTEGER[name](*args)
    if mode.is_fast and name in ("add", "sub", "mul"):
        return contractible(name, *args)
    if not mode.is_strict and name in ("min", "max"):
        return _quick_extremum(f"{name}imum", args[0], args[1], any_zero=mode.is_fast)
    if name in _FLOAT:
        return _FLOAT[name](*args)
    return approximate(name, args, mode) or call_libm(name, *args)


def contractible(name: str, a: Value, b: Value) -> Value:
    """LLVM fuses a product into a sum only if both are written like this."""
    return a.binary(name, b, " contract")


def reduce_lanes(name: str, value: Value, mode: FloatMode) -> Value:
    """Combine the two halves of the vector until one lane is left. An odd lane out joins at the end."""
    if value.dtype is DType.BOOL and name in ("and", "or"):
        return value.all() if name == "and" else value.any()
    odd_ones = []
    while value.lanes > 1:
        half = value.lanes // 2
        if value.lanes % 2:
            odd_ones.append(value.lane(2 * half))
        value = operate(name, [value.shuffle(range(half)), value.shuffle(range(half, 2 * half))], mode)
    for lane in odd_ones:
        value = operate(name, [value, lane], mode)
    return value


def _safe_divisor(b: Value) -> Value:
    """1 in place of the divisors that can trap: 0, and for signed types -1."""
    if b.known is not None:
        return b.like(1) if b.known in (0, -1) else b
    return ((b + 1).compare("ule", 1) if b.dtype.is_signed else b.eq(0)).choose(1, b)


def _truncdiv(a: Value, b: Value) -> Value:
    divisor = _safe_divisor(b)
    return a / b if divisor is b else divisor.eq(b).choose(_quotient(a, divisor), a * b)


def _quotient(a: Value, b: Value) -> Value:
    """Vector units divide only floats. A quotient that is not whole is at least 1 / a of itself away from a whole
    number, so a float with more digits than `a` rounds it to none.
    """
    if a.lanes == 1 or b.known is not None or a.dtype.size > 4:
        return a / b
    real = DType.FLOAT64 if a.dtype.size == 4 else DType.FLOAT32
    return cast(cast(a, real) / cast(b, real), a.dtype)


def _rem(a: Value, b: Value) -> Value:
    divisor = _safe_divisor(b)
    return a % divisor if a.lanes == 1 else a - _quotient(a, divisor) * divisor


def _crosses_zero(remainder: Value, b: Value) -> Value:
    """Does truncating division differ from floor division here?"""
    return remainder.ne(0) & ((remainder < 0) ^ (b < 0))


def _floordiv(a: Value, b: Value) -> Value:
    if not a.dtype.is_signed:
        return _truncdiv(a, b)
    if b.known is None or b.known <= 0:
        return _truncdiv(a, b) - _crosses_zero(_rem(a, b), b).resize(a.dtype)
    if int(b.known).bit_count() == 1:
        return a >> (int(b.known).bit_length() - 1)
    sign = a >> (a.dtype.bits - 1)  # floor(a / b) = ~(~a / b) for a negative a
    return (a ^ sign).binary("udiv", b) ^ sign


def _mod(a: Value, b: Value) -> Value:
    if not a.dtype.is_signed:
        return _rem(a, b)
    if b.known is None or b.known <= 0:
        remainder = _rem(a, b)
        return _crosses_zero(remainder, b).choose(remainder + b, remainder)
    return a & (b.known - 1) if int(b.known).bit_count() == 1 else a - _floordiv(a, b) * b


def _integer_power(base: Value, exponent: Value) -> Value:
    """By repeated squaring."""
    if exponent.known is not None and exponent.known >= 0:
        result = base.like(1)
        for bit in f"{int(exponent.known):b}":
            result = result * result * base if bit == "1" else result * result
        return result
    with base.writer.repeat(base.like(1), base, abs(exponent).view(UNSIGNED[base.dtype.bits])) as loop:
        product, square, bits = loop.values
        result, rest = (bits & 1).ne(0).choose(product * square, product), bits >> 1
        loop.again(rest.ne(0).any(), result, square * square, rest)
    return ((exponent < 0) & abs(base).ne(1)).choose(0, result)


def _shift_left(a: Value, b: Value) -> Value:
    return b.compare("ult", a.dtype.bits).choose(a << b, 0)


def _shift_right(a: Value, b: Value) -> Value:
    if a.dtype.is_signed:
        return a >> b.apply("umin", a.dtype.bits - 1)
    return (b < a.dtype.bits).choose(a >> b, 0)


def _float_mod(a: Value, b: Value) -> Value:
    remainder = call_libm("fmod", a, b)
    adjusted = _crosses_zero(remainder, b).choose(remainder + b, remainder)
    return remainder.eq(0).choose(a.like(0).apply("copysign", b), adjusted)


def _float_floordiv(a: Value, b: Value) -> Value:
    """As CPython and NumPy do it: (a - a % b) / b is nearly a whole number, and is snapped to it."""
    remainder, ratio = call_libm("fmod", a, b), a / b
    quotient = (a - remainder) / b
    quotient = _crosses_zero(remainder, b).choose(quotient - 1, quotient)
    floor = quotient.apply("floor")
    snapped = (quotient - floor > 0.5).choose(floor + 1, floor)
    return b.eq(0).choose(ratio, quotient.eq(0).choose(a.like(0).apply("copysign", ratio), snapped))


def _minimum(a: Value, b: Value) -> Value:
    return a.is_nan().choose(a, (a < b).choose(a, b))


def _maximum(a: Value, b: Value) -> Value:
    return a.is_nan().choose(a, (a > b).choose(a, b))


def _quick_extremum(name: str, a: Value, b: Value, any_zero: bool) -> Value:
    """One instruction where there is one. Of two zeros it gives the one that NumPy does here, unless `any_zero`."""
    if architecture(a.writer.machine.triple) == "aarch64":
        return a.apply(name, b)
    for value, bound in ((a, b), (b, a)):
        if bound.known is None or isnan(bound.known):
            continue
        if bound is b and bound.known == 0 and not any_zero:
            return (value >= bound if name == "minimum" else value <= bound).choose(bound, value)
        return value.at_most(bound) if name == "minimum" else value.at_least(bound)
    return _minimum(a, b) if name == "minimum" else _maximum(a, b)


def _where(condition: Value, then: Value, otherwise: Value) -> Value:
    """Without the mark, LLVM may turn a choice of integers back into a branch, as it does in a binary search."""
    if then.lanes > 1 or not then.dtype.is_integer:
        return condition.choose(then, otherwise)
    return then.derive(f"select {condition}, {then}, {otherwise}, !unpredictable !{{}}")


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda first, *others: first.apply(name, *others)


_ANY_TYPE: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("neg", "abs", "lt", "le")},
    "eq": Value.eq,
    "ne": Value.ne,
    "where": _where,
}

_INTEGER: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "floordiv": _floordiv,
    "mod": _mod,
    "truncdiv": _truncdiv,
    "rem": _rem,
    "pow": _integer_power,
    "min": lambda a, b: a.apply("smin" if a.dtype.is_signed else "umin", b),
    "max": lambda a, b: a.apply("smax" if a.dtype.is_signed else "umax", b),
    "shl": _shift_left,
    "shr": _shift_right,
}

#: What is missing here is a function of the C library.
_FLOAT: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul")},
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "round", "fma", "copysign")},
    "fusable_mul": partial(contractible, "mul"),
    "div": operator.truediv,
    "floordiv": _float_floordiv,
    "mod": _float_mod,
    "rem": lambda a, b: call_libm("fmod", a, b),
    "min": _minimum,
    "max": _maximum,
    "fmin": lambda a, b: a.is_nan().choose(b, a.at_most(b)),
    "fmax": lambda a, b: a.is_nan().choose(b, a.at_least(b)),
    "keep_min": Value.at_most,
    "keep_max": Value.at_least,
}
