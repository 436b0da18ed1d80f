"""Element-wise operators: one for each operation of the loop IR, under the same name. Operands broadcast."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.graph.ops.lazy import Lazy, Lowering, same_type, widened
from polyc.graph.ops.table import Kind, composite, primitive
from polyc.graph.values import Value, apply
from polyc.ir import BOOL, DType, Expr, Fault, Op, Status, build
from polyc.ir.faults import exception_for
from polyc.ir.operations import OPERATIONS


def pointwise(lowering: Lowering, dtype: DType, function: Callable[..., Expr], *operands: Lazy) -> Lazy:
    """`function` of corresponding elements."""
    shape = lowering.broadcast(*(operand.extents for operand in operands))
    labels = next((operand.labels for operand in operands if operand.labels and operand.extents == shape), ())
    return lowering.lazy(dtype, shape, lambda at: function(*(x.broadcast_at(at) for x in operands)), labels)


@primitive("cast", Kind.ELEMENTWISE, lambda x, dtype: x.astype(dtype.numpy))
def cast(lowering: Lowering, x: Lazy, *, dtype: DType) -> Lazy:
    return pointwise(lowering, dtype, lambda element: build.cast(widened(element), dtype), x)


@primitive("copy", Kind.ELEMENTWISE, np.copy)
def copy(lowering: Lowering, x: Lazy) -> Lazy:
    """The same elements in storage of their own."""
    return pointwise(lowering, x.dtype, lambda element: element, x)


@primitive("bitcast", Kind.ELEMENTWISE, lambda x, dtype: x.view(dtype.numpy))
def bitcast(lowering: Lowering, x: Lazy, *, dtype: DType) -> Lazy:
    if dtype.size != x.dtype.size or BOOL in (dtype, x.dtype):
        raise ShapeError(f"the bits of {x.dtype} do not make a {dtype}")
    return pointwise(lowering, dtype, lambda element: Op("bitcast", (element,), dtype), x)


@primitive("where", Kind.ELEMENTWISE, np.where)
def where(lowering: Lowering, condition: Lazy, then: Lazy, otherwise: Lazy) -> Lazy:
    if condition.dtype is not BOOL:
        raise ShapeError(f"the condition is {condition.dtype}, not bool")
    return pointwise(lowering, same_type(then, otherwise), build.where, condition, then, otherwise)


def _checked_reference(condition: np.ndarray, x: np.ndarray, *, status: str, message: str) -> np.ndarray:
    condition, x = np.broadcast_arrays(condition, x)
    if not condition.all():
        raise exception_for(Fault(Status[status], message))
    return x


@primitive("checked", Kind.ELEMENTWISE, _checked_reference)
def checked(lowering: Lowering, condition: Lazy, x: Lazy, *, status: str, message: str) -> Lazy:
    """The elements of x. Where the condition is false, the code fails with the `Status` of this name."""
    fault = Fault(Status[status], message, lowering.builder.location)
    return pointwise(lowering, x.dtype, partial(build.guard, fault=fault), condition, x)


@composite("divisor")
def divisor(x: Value) -> Any:
    """The same elements, for a division that must fail on a zero."""
    return apply("checked", apply("ne", x, 0), x, status="ZERO_DIVISION", message="division by zero")


def _lower_operation(name: str, lowering: Lowering, *operands: Lazy) -> Lazy:
    operation, dtype = OPERATIONS[name], same_type(*operands)
    if len(operands) != operation.arity or dtype.kind not in operation.kinds:
        raise UnsupportedError(f"{name} does not take {len(operands)} operands of type {dtype}")
    result = BOOL if operation.compares else dtype
    return pointwise(lowering, result, lambda *xs: build.cast(build.op(name, *map(widened, xs)), result), *operands)


def _from_math(function: Callable[[float], float], at_pole: Callable[[float], float] = abs) -> Callable[..., Any]:
    """A function that NumPy lacks."""

    def total(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.copysign(math.inf, x) if abs(x) < 1 and function is math.gamma else math.inf
        except ValueError:
            return at_pole(x)

    return np.vectorize(total, otypes=[np.float64])


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind != "i":
        # NumPy may take a root for the exponent 1/2, which differs from `pow` at -∞ and -0.
        return np.power(np.where((b == 0.5) & (np.isinf(a) | (a == 0)), np.abs(a), a), b)
    return np.where(b < 0, np.where(np.abs(a) == 1, np.power(a, b & 1), 0), np.power(a, np.maximum(b, 0)))


def _round_away(x: np.ndarray) -> np.ndarray:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_REFERENCES: dict[str, Callable[..., Any]] = {
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "truncdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "rem": np.fmod,
    "pow": _power,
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
    "round": _round_away,
    "erf": _from_math(math.erf),
    "erfc": _from_math(math.erfc),
    "tgamma": _from_math(math.gamma, lambda x: math.nan if x else math.copysign(math.inf, x)),
    "lgamma": _from_math(math.lgamma, lambda x: math.inf),
}

for _name in OPERATIONS:
    _reference = _REFERENCES.get(_name) or getattr(np, _name, None)
    if _reference is not None and _name not in ("cast", "bitcast", "where"):
        primitive(_name, Kind.ELEMENTWISE, _reference)(partial(_lower_operation, _name))
