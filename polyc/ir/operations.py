"""The table of element operations. Every one is pure and total: it has a value for all operands, and never traps."""

from dataclasses import dataclass
from math import inf

from polyc.ir.types import DType


@dataclass(frozen=True)
class Operation:
    """`kinds` lists the kinds of operand (see `DType.kind`). All operands have one type, bar the first of `where`."""

    arity: int
    kinds: str
    meaning: str
    compares: bool = False


#: Functions of one float, with the meaning that C's <math.h> gives these names.
MATH_FUNCTIONS = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "erfc", "tgamma", "lgamma"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("floor", "ceil", "trunc", "rint", "round"),
)

#: Dot products of two integers, each cut into this many signed fields; and whether the first's are unsigned instead.
DOT_PRODUCTS = {"dot2": (2, False), "dot4": (4, False), "dot4u": (4, True)}

OPERATIONS: dict[str, Operation] = {
    "add": Operation(2, "iuf", "a + b; integers wrap, here and below"),
    "sub": Operation(2, "iuf", "a - b"),
    "mul": Operation(2, "iuf", "a * b"),
    "fusable_mul": Operation(2, "f", "a * b, which the add or sub that takes it may leave unrounded"),
    "div": Operation(2, "f", "a / b"),
    "floordiv": Operation(2, "iuf", "np.floor_divide; an integer divided by 0 gives 0"),
    "mod": Operation(2, "iuf", "np.remainder, with the sign of b; an integer modulo 0 gives 0"),
    "truncdiv": Operation(2, "iu", "C's a / b; 0 if b is 0"),
    "rem": Operation(2, "iuf", "C's a % b or fmod, with the sign of a; an integer modulo 0 gives 0"),
    "pow": Operation(2, "iuf", "C's pow; an integer to a negative power gives 1 / a ** -b, truncated"),
    "neg": Operation(1, "iuf", "-a"),
    "abs": Operation(1, "iuf", "|a|"),
    "min": Operation(2, "iuf", "np.minimum: NaN if either is"),
    "max": Operation(2, "iuf", "np.maximum: NaN if either is"),
    "fmin": Operation(2, "f", "C's fmin: NaN only if both are"),
    "fmax": Operation(2, "f", "C's fmax: NaN only if both are"),
    "keep_min": Operation(2, "f", "Python's min: b if b < a else a"),
    "keep_max": Operation(2, "f", "Python's max: b if b > a else a"),
    "and": Operation(2, "biu", "a & b"),
    "or": Operation(2, "biu", "a | b"),
    "xor": Operation(2, "biu", "a ^ b"),
    "not": Operation(1, "biu", "~a"),
    "shl": Operation(2, "iu", "np.left_shift: 0 if b is negative or past the width"),
    "shr": Operation(2, "iu", "np.right_shift: the sign alone if b is negative or past the width"),
    "eq": Operation(2, "biuf", "a == b", compares=True),
    "ne": Operation(2, "biuf", "a != b, true for NaN", compares=True),
    "lt": Operation(2, "biuf", "a < b", compares=True),
    "le": Operation(2, "biuf", "a <= b", compares=True),
    "where": Operation(3, "biuf", "b if a else c, with both evaluated"),
    "cast": Operation(1, "biuf", "a.astype(dtype); a float that no integer of the type is near gives any value"),
    "bitcast": Operation(1, "iuf", "the same bits, as another type of the same size"),
    "fma": Operation(3, "f", "a * b + c, rounded once"),
    **{name: Operation(2, "i", "the sum of the products of the fields of a and b") for name in DOT_PRODUCTS},
    "atan2": Operation(2, "f", "C's atan2"),
    "hypot": Operation(2, "f", "C's hypot"),
    "copysign": Operation(2, "f", "C's copysign"),
    **{name: Operation(1, "f", f"C's {name}") for name in MATH_FUNCTIONS},
}

#: The operations that can combine partial results. The running value is the first operand.
REDUCTIONS = ("add", "mul", "min", "max", "fmin", "fmax", "keep_min", "keep_max", "and", "or", "xor")


def identity(reduction: str, dtype: DType) -> bool | int | float:
    """The value e with `x reduction e == x` for every x, zeros of either sign and NaN included."""
    if reduction in ("fmin", "fmax"):
        return float("nan")
    if reduction.endswith(("min", "max")):
        least, greatest = (-inf, inf) if dtype.is_float else dtype.limits
        return greatest if reduction.endswith("min") else least
    return dtype.normalize({"add": -0.0, "mul": 1, "and": -1, "or": 0, "xor": 0}[reduction])
