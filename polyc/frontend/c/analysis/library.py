"""The functions of <math.h> and <stdlib.h> that a region may call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, nan

from polyc.frontend.c.syntax.datatypes import DOUBLE, FLOAT, INT, LONG, Scalar
from polyc.ir import Const, Expr, build
from polyc.ir.operations import MATH_FUNCTIONS, OPERATIONS

BUILTIN_PREFIX = "__builtin_"


@dataclass(frozen=True)
class Builtin:
    """The arguments are converted to `operand`. Where that is None, they keep their common type."""

    arity: int
    operand: Scalar | None
    result: Scalar
    apply: Callable[..., Expr]


def builtin(name: str) -> Builtin | None:
    if name.startswith(BUILTIN_PREFIX):
        name = name.removeprefix(BUILTIN_PREFIX)
        return _FUNCTIONS.get(name) or _INTRINSICS.get(name)
    return _FUNCTIONS.get(name)


def _power(base: Expr, exponent: Expr) -> Expr:
    return base * base if isinstance(exponent, Const) and exponent.value == 2 else build.op("pow", base, exponent)


def _infinite_sign(x: Expr) -> Expr:
    return build.cast(build.eq(x, inf), INT.dtype) - build.cast(build.eq(x, -inf), INT.dtype)


def _constant(value: float, real: Scalar) -> Builtin:
    return Builtin(0, real, real, partial(build.const, value, real.dtype))


def _family(suffix: str, real: Scalar) -> dict[str, Builtin]:
    operations = {name: name for name in (*MATH_FUNCTIONS, "fmin", "fmax", "fma", "atan2", "hypot", "copysign")}
    operations |= {"fabs": "abs", "fmod": "rem", "nearbyint": "rint"}
    family = {name: Builtin(OPERATIONS[op].arity, real, real, partial(build.op, op)) for name, op in operations.items()}
    family["pow"] = Builtin(2, real, real, _power)
    family["fdim"] = Builtin(2, real, real, lambda a, b: build.where(build.le(a, b), 0.0, a - b))
    for name, rounding in {"lrint": "rint", "llrint": "rint", "lround": "round", "llround": "round"}.items():
        family[name] = Builtin(1, real, LONG, lambda x, op=rounding: build.cast(build.op(op, x), LONG.dtype))
    family["nan"] = _constant(nan, real)
    return {name + suffix: function for name, function in family.items()}


_FUNCTIONS = {
    **_family("", DOUBLE),
    **_family("f", FLOAT),
    "abs": Builtin(1, INT, INT, partial(build.op, "abs")),
    "labs": Builtin(1, LONG, LONG, partial(build.op, "abs")),
    "llabs": Builtin(1, LONG, LONG, partial(build.op, "abs")),
}
#: What the macros of <math.h> expand to. Without the prefix, these names are free for a program's own functions.
_INTRINSICS = {
    **dict.fromkeys(("inf", "huge_val"), _constant(inf, DOUBLE)),
    **dict.fromkeys(("inff", "huge_valf"), _constant(inf, FLOAT)),
    "isnan": Builtin(1, None, INT, lambda x: build.ne(x, x)),
    "isinf": Builtin(1, None, INT, lambda x: build.eq(build.op("abs", x), inf)),
    "isinf_sign": Builtin(1, None, INT, _infinite_sign),
    "isfinite": Builtin(1, None, INT, lambda x: build.lt(build.op("abs", x), inf)),
    "isless": Builtin(2, None, INT, build.lt),
    "islessequal": Builtin(2, None, INT, build.le),
    "isgreater": Builtin(2, None, INT, lambda a, b: build.lt(b, a)),
    "isgreaterequal": Builtin(2, None, INT, lambda a, b: build.le(b, a)),
    "expect": Builtin(2, LONG, LONG, lambda value, _expected: value),
}
