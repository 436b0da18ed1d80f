"""Element-wise primitives. Where C or NumPy leave a result open, these give XLA's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.jax.importer import Call, converter
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.ufuncs import RULES
from polyc.graph.values import apply, promoted
from polyc.ir import BOOL, DType

_OPERATIONS = {
    **{name: name for name in "add sub neg max min and or xor not eq ne lt le atan2 floor ceil".split()},
    **{name: name for name in "sqrt cbrt exp exp2 expm1 log log1p erf erfc lgamma".split()},
    **{name: name for name in "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split()},
    **{"add_any": "add", "shift_left": "shl"},
}
_UFUNCS: dict[str, np.ufunc] = {
    **{"gt": np.greater, "ge": np.greater_equal},
    **{"abs": np.absolute, "square": np.square, "is_finite": np.isfinite},
}


def integers(kind: str, size: int) -> DType:
    return DType.of(f"{kind}{size}")


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    return apply("bitcast", x, dtype=dtype)


def _bits(x: Tensor) -> Tensor:
    return bitcast(x, integers("u", x.dtype.size))


@converter(*_OPERATIONS)
def operation(call: Call, *operands: Tensor) -> Tensor:
    return promoted(_OPERATIONS[call.name], *operands)


@converter(*_UFUNCS)
def ufunc(call: Call, *operands: Tensor) -> Tensor:
    return RULES[_UFUNCS[call.name]](*operands)


@converter("mul", "pow")
def product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return promoted(call.name, a.astype(call.dtype), b.astype(call.dtype))


@converter("div", "rem")
def divide(call: Call, a: Tensor, b: Tensor) -> Tensor:
    """An integer divided by zero has every bit set, and is its own remainder."""
    if a.dtype.is_float:
        return apply(call.name, a, b)
    if call.name == "rem":
        return apply("where", apply("eq", b, 0), a, apply("rem", a, b))
    return apply("where", apply("eq", b, 0), a.dtype.normalize(-1), apply("truncdiv", a, b))


@converter("integer_pow")
def integer_pow(call: Call, x: Tensor) -> Tensor:
    """By repeated squaring, which rounds as JAX does."""
    exponent, result = abs(call.params["y"]), None
    while exponent:
        if exponent & 1:
            result = x if result is None else result * x
        exponent, x = exponent >> 1, x * x
    if result is None:
        return call.graph.apply("full", shape=call.shape, value=1, dtype=call.dtype)
    return apply("div", 1, result) if call.params["y"] < 0 else result


@converter("rsqrt")
def rsqrt(call: Call, x: Tensor) -> Tensor:
    return 1 / apply("sqrt", x.astype(computing_type(x.dtype)))


@converter("logistic")
def logistic(call: Call, x: Tensor) -> Tensor:
    return apply("sigmoid", x)


@converter("sign")
def sign(call: Call, x: Tensor) -> Tensor:
    return apply("copysign", RULES[np.sign](x), x) if x.dtype.is_float else RULES[np.sign](x)


@converter("round")
def round_(call: Call, x: Tensor) -> Tensor:
    return apply("rint" if call.params["rounding_method"] else "round", x)


@converter("clamp")
def clamp(call: Call, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return promoted("min", promoted("max", x, low), high)


@converter("select_n")
def select_n(call: Call, which: Tensor, *cases: Tensor) -> Tensor:
    result = cases[-1]
    for number, case in reversed(list(enumerate(cases[:-1]))):
        if which.dtype is BOOL:
            return apply("where", which, result, case)
        result = apply("where", which <= number, case, result)
    return result


@converter("convert_element_type")
def convert(call: Call, x: Tensor) -> Tensor:
    """A float beyond an integer type's range becomes the nearer end of it, and NaN becomes 0."""
    dtype = call.dtype
    if not (x.dtype.is_float and dtype.is_integer):
        return x.astype(dtype) if x.array is None or x.ndim else call.graph.constant(x.array.astype(dtype.numpy))
    x, (low, high) = x.astype(computing_type(x.dtype)), dtype.limits
    is_inside = (x >= float(low)) & (x < float(high + 1))
    end = apply("where", x > 0, high, apply("where", x < 0, low, call.graph.constant(dtype.numpy.type(0))))
    return apply("where", is_inside, apply("where", is_inside, x, 0).astype(dtype), end)


@converter("bitcast_convert_type")
def bitcast_convert(call: Call, x: Tensor) -> Tensor:
    """The parts of the wider type lie along a last axis, the least significant first."""
    if x.dtype.size == call.dtype.size:
        return bitcast(x, call.dtype)
    narrow, wide = (integers("u", size) for size in sorted((x.dtype.size, call.dtype.size)))
    shifts = np.arange(0, wide.bits, narrow.bits, dtype=wide.numpy)
    if x.dtype.size == wide.size:
        return bitcast(apply("shr", _bits(x)[..., None], shifts).astype(narrow), call.dtype)
    return bitcast(apply("reduce_any", apply("shl", _bits(x).astype(wide), shifts), axes=[x.ndim - 1]), call.dtype)


@converter("shift_right_logical", "shift_right_arithmetic")
def shift_right(call: Call, x: Tensor, count: Tensor) -> Tensor:
    dtype = integers("u" if call.name == "shift_right_logical" else "i", x.dtype.size)
    return apply("shr", x.astype(dtype), count.astype(dtype))


@converter("population_count")
def population_count(call: Call, x: Tensor) -> Tensor:
    """Neighbouring fields are added, at twice the width each time."""
    count, ones = _bits(x), (1 << x.dtype.bits) - 1
    for width in _widths(x.dtype):
        mask = ones // ((1 << width) + 1)
        count = (count & mask) + (apply("shr", count, width) & mask)
    return count


@converter("clz")
def leading_zeros(call: Call, x: Tensor) -> Tensor:
    smeared = _bits(x)
    for width in _widths(x.dtype):
        smeared = smeared | apply("shr", smeared, width)
    return population_count(call, ~smeared)


def _widths(dtype: DType) -> list[int]:
    return [1 << n for n in range(dtype.bits.bit_length() - 1)]


@converter("mulhi")
def high_product(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.size == 8:
        raise UnsupportedError("of 64-bit integers")
    wide = integers(a.dtype.kind, 2 * a.dtype.size)
    return apply("shr", a.astype(wide) * b.astype(wide), a.dtype.bits)


@converter("nextafter")
def nextafter(call: Call, x: Tensor, goal: Tensor) -> Tensor:
    bits, sign_bit = _bits(x), 1 << x.dtype.bits - 1
    step = apply("where", apply("eq", x < goal, x > 0), bits + 1, bits - 1)
    moved = bitcast(apply("where", apply("eq", x, 0), _bits(goal) & sign_bit | 1, step), x.dtype)
    return apply("where", (x < goal) | (x > goal), moved, apply("where", apply("eq", x, goal), goal, math.nan))


@converter("reduce_precision")
def reduce_precision(call: Call, x: Tensor) -> Any:
    """Rounds the mantissa to even. A narrower exponent overflows to infinity, and underflows to zero."""
    x = x.astype(computing_type(x.dtype))
    info, bits = np.finfo(x.dtype.numpy), _bits(x)
    if (dropped := info.nmant - call.params["mantissa_bits"]) > 0:
        bits = bits + (apply("shr", bits, dropped) & 1) + ((1 << dropped - 1) - 1)
        bits = bits & bits.dtype.normalize(-1 << dropped)
    result = bitcast(bits, x.dtype)
    if call.params["exponent_bits"] < info.nexp:
        top = 1 << call.params["exponent_bits"] - 1
        size = apply("where", abs(result) >= 2.0**top, math.inf, abs(result))
        result = apply("copysign", apply("where", size < 2.0 ** (2 - top), 0, size), x)
    return apply("where", apply("eq", x, x), result, x)


@converter("lt_to", "le_to", "eq_to")
def total_order(call: Call, *operands: Tensor) -> Tensor:
    return promoted(call.name[:2], *map(ordered, operands))


def ordered(x: Tensor) -> Tensor:
    """Values that sort as IEEE's total order does, in which -0 precedes 0 and a NaN has a sign."""
    if not x.dtype.is_float:
        return x
    bits = bitcast(x, integers("i", x.dtype.size))
    return apply("where", bits < 0, bits ^ bits.dtype.limits[1], bits)
