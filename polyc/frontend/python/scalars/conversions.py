"""Changing the type of a value, as NumPy and Python do it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyc.frontend.arguments import element_type
from polyc.frontend.python.state.values import (
    NUMERIC,
    Array,
    Complex,
    Container,
    Masked,
    Number,
    Tagged,
    container_of,
    describe,
    dtype_of,
    each_part,
    is_weak,
    literal,
    map_leaves,
    parts,
    python_type,
    refuse,
    tag_of,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.ops import lazy
from polyc.ir import BOOL, INDEX, Const, DType, Expr, Fault, Status, build
from polyc.ir.analysis.bounds import fits, value_range


def cast(expr: Expr, dtype: DType) -> Expr:
    """`astype`."""
    if isinstance(expr, Const) and expr.dtype is INDEX and not fits(expr.value, INDEX):
        if not (dtype.is_float and expr.value.bit_length() < 1024 or dtype is BOOL or fits(expr.value, dtype)):  # type: ignore[union-attr]
            refuse(f"the integer {expr.value} does not fit {dtype}; a Python int is 64 bits wide here")
        return lazy.literal(expr.value, dtype)
    return expr if expr.dtype is dtype else build.cast(lazy.widened(expr), dtype)


def storage_type(number: Number) -> DType:
    """Its dtype. A constant int that needs all 64 bits is kept as a uint64."""
    is_int = number.dtype is INDEX and number.constant is not None
    return DType.UINT64 if is_int and 1 << 63 <= number.constant < 1 << 64 else number.dtype


def checked_cast(ws: Workspace, expr: Expr, dtype: DType, status: Status = Status.OVERFLOW) -> Expr:
    """Like `cast`, but a value that an integer type cannot hold raises, as when NumPy takes a Python number."""
    if not dtype.is_integer or expr.dtype is BOOL:
        return cast(expr, dtype)
    low, high = dtype.limits
    if expr.dtype.is_float:
        number = cast(expr, DType.FLOAT64)
        whole = ws.guarded(
            build.eq(number, number), cast(number, dtype), Status.VALUE, "cannot convert NaN to an integer"
        )
        above = build.le(float(low), number) if dtype is INDEX else build.lt(float(low - 1), number)
        inside = above & build.lt(number, float(high + 1)) | build.ne(number, number)
        return ws.guarded(inside, whole, Status.OVERFLOW, f"a number is out of bounds for {dtype}")
    least, greatest = value_range(expr)
    if isinstance(expr, Const):
        inside = Const(low <= least <= high, BOOL)
    else:
        inside = (build.le(low, expr) if least < low else build.TRUE) & (
            build.le(expr, high) if greatest > high else build.TRUE
        )
    message = f"an integer is out of bounds for {dtype}"
    if inside in (build.TRUE, build.FALSE):
        ws.check(inside, status, message)
        return cast(expr, dtype)
    return ws.guarded(inside, cast(expr, dtype), status, message)


def as_type(ws: Workspace, value: Any, dtype: np.dtype) -> list[Any]:
    """The real part, and for a complex dtype the imaginary part, in the dtype. Arrays come as lazy tensors."""
    real, is_complex = element_type(dtype, "a value")
    given = [*parts(value), literal(False)][: 1 + is_complex]
    if isinstance(value, Complex) and real is BOOL:
        first, second = (as_type(ws, part, dtype)[0] for part in parts(value))
        return [first | second]
    return [
        ws.lazy_of(Number(checked_cast(ws, part.expr, real) if part.weak else cast(part.expr, real)))
        if isinstance(part, Number)
        else ws.lazy_of(part).astype(real)
        for part in given
    ]


def truth(ws: Workspace, value: Any) -> Expr:
    """`bool(value)`."""
    if isinstance(value, Complex):
        return truth(ws, value.real) | truth(ws, value.imag)
    if isinstance(value, Tagged):
        return build.any_of(build.eq(value.tag.expr, tag_of(option)) & truth(ws, option) for option in value.options)
    if isinstance(value, Container):
        return build.lt(0, ws.call(len, value).expr)
    if container_of(value):
        return build.lt(0, value.shape[0])
    if isinstance(value, Array | Masked):
        if isinstance(value, Masked) or any(extent != build.ONE for extent in value.shape):
            refuse("the truth of an array is ambiguous; use .any() or .all()")
        value = Number(value.at([build.ZERO] * len(value.shape)))
    if isinstance(value, Number):
        ws.guesses.require_exact(value)
        if value.constant is not None:
            return Const(bool(value.constant), BOOL)
        expr = value.expr if value.weak else build.wrapped(value.expr)
        return expr if value.dtype is BOOL else build.ne(lazy.widened(expr), 0)
    may_change = not isinstance(value, type) and (hasattr(value, "__bool__") or hasattr(value, "__len__"))
    if not (value is None or isinstance(value, tuple | str) or callable(value) and not may_change):
        refuse(f"cannot take the truth of {describe(value)}")
    return Const(bool(value), BOOL)


def common_type(numbers: Sequence[Number]) -> tuple[DType, bool]:
    """One type, and whether it is weak, for a value that is any one of these."""
    if all(number.weak for number in numbers):
        return max(map(storage_type, numbers), key=lambda dtype: "biuf".index(dtype.kind)), True
    dtype = DType.of(np.result_type(*(python_type(x)() if x.weak else x.dtype.numpy for x in numbers)))
    for number in numbers:
        known = number.first or number.expr
        if number.weak and number.dtype is INDEX and dtype.is_integer and dtype is not DType.UINT64:
            dtype = dtype if all(fits(end, dtype) for end in value_range(known)) else INDEX
        elif number.weak and dtype.is_float and isinstance(known, Const):
            dtype = dtype if keeps_magnitude(known.value, dtype) else DType.FLOAT64
    return dtype, False


def keeps_magnitude(value: float, dtype: DType) -> bool:
    rounded = dtype.normalize(value)
    return rounded == value or value != value or abs(rounded - value) < abs(value) / 100


def promotion_key(value: Any) -> Any:
    """What stands for a value in `np.result_type`."""
    return python_type(value)() if is_weak(value) else dtype_of(value)


def dtype_argument(ws: Workspace, dtype: Any, default: Any = None) -> np.dtype:
    try:
        result = np.dtype(default if dtype is None else ws.static(dtype, "a dtype"))
    except TypeError:
        refuse(f"{describe(dtype)} is no dtype")
    element_type(result, "this array")
    return result


def held(ws: Workspace, value: Any) -> Any:
    """The value with each of its scalars as it is now."""
    if isinstance(value, slice):
        return slice(*held(ws, (value.start, value.stop, value.step)))
    return map_leaves(
        (), value, lambda _, x: ws.hold(x) if isinstance(x, Number) else held(ws, x) if isinstance(x, slice) else x
    )


def as_scalar(value: Any, what: str) -> Any:
    """A scalar, or the element of an array with no dimensions."""
    if not isinstance(value, NUMERIC) or isinstance(parts(value)[0], Masked) or value.shape:  # type: ignore[union-attr]
        refuse(f"{what} must be a scalar, not {describe(value)}")
    return each_part(value, lambda part: part if isinstance(part, Number) else Number(part.element))


def as_real(value: Any, what: str) -> Number:
    number = as_scalar(value, what)
    return number if isinstance(number, Number) else refuse(f"{what} must be real, not complex")


def strong(value: Any) -> Any:
    """A Python number as the NumPy scalar that `np.asarray` would make of it."""
    if python_type(value) is int and value.dtype is DType.UINT64:
        fault = Fault(Status.OVERFLOW, "a Python int is out of bounds for int64; convert it with np.uint64")
        return Number(build.guard(build.le(value.expr, INDEX.limits[1]), cast(value.expr, INDEX), fault))
    return each_part(value, lambda part: Number(cast(part.expr, part.dtype))) if is_weak(value) else value
