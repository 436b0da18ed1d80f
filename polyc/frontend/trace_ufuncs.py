"""Ufuncs and operators in a traced function, where an operand may stand for a Python number."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from polyc.errors import UnsupportedError
from polyc.graph import functions, ufuncs
from polyc.graph.probes import REJECTS_WIDE_INT, power_shortcuts, power_type
from polyc.graph.ufuncs import COMPARISONS, RULES, Key, loop_types
from polyc.graph.values import Value, apply, common_type, converted, element_type, promoted
from polyc.ir import BOOL, INDEX, DType, Expr


class Weak(NamedTuple):
    """A tensor that stands for a Python number, and so takes the type of the array beside it."""

    tensor: Value


def plain(operand: Any) -> Any:
    return operand.tensor if isinstance(operand, Weak) else operand


def is_weak(operand: Any) -> bool:
    return isinstance(operand, Weak | Expr) or type(operand) in (bool, int, float)


def _sample(operand: Any) -> Any:
    """What stands for the operand in `common_type`."""
    return operand.tensor.dtype.normalize(0) if isinstance(operand, Weak) else operand


def _key(operand: Any) -> Key:
    dtype = common_type(_sample(operand))
    return type(dtype.normalize(0)) if is_weak(operand) and dtype is not BOOL else dtype.numpy


def narrowed(operand: Any, dtype: DType, wraps: bool = False) -> Any:
    """A weak tensor in this type, which must hold it if it is an int. Any other operand stays as it is."""
    if not isinstance(operand, Weak):
        return operand
    x = operand.tensor
    if x.dtype is INDEX and dtype.is_integer and dtype is not INDEX and not wraps:
        fits = (x >= dtype.limits[0]) & (x <= dtype.limits[1])
        x = apply("checked", fits, x, status="OVERFLOW", message=f"an integer is out of bounds for {dtype}")
    return x.astype(dtype)


def in_common_type(function: Any, operands: Sequence[Any]) -> list[Any]:
    """The operands of `np.where`, `np.clip` or `np.concatenate`, with the weak tensors in the result's type."""
    dtype = common_type(*(_sample(x) for x in operands if x is not None))
    return [narrowed(x, dtype, function is not np.clip and not REJECTS_WIDE_INT[function]) for x in operands]


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = plain(x)

    def reachable(bound: Any, tighter: str, end: int) -> Any:
        if not isinstance(bound, Weak) or bound.tensor.dtype is not INDEX or end > INDEX.limits[1]:
            return bound
        return Weak(apply(tighter, bound.tensor, end))

    if common_type(x).is_integer and not REJECTS_WIDE_INT[np.clip]:
        low, high = common_type(x).limits
        min, max = reachable(min, "max", low), reachable(max, "min", high)
    return functions.clip(*in_common_type(np.clip, (x, min, max)))


#: The rules for SciPy's ufuncs, by name.
SPECIAL: dict[str, Callable[..., Any]] = {
    **{name: partial(promoted, name) for name in ("erf", "erfc", "cbrt", "exp2", "expm1", "log1p")},
    "gamma": partial(promoted, "tgamma"),
    "gammaln": partial(promoted, "lgamma"),
    "round": partial(promoted, "rint"),
    "expit": partial(apply, "sigmoid"),
}


def rule_for(ufunc: np.ufunc) -> Callable[..., Any] | None:
    return partial(promoted, "matmul") if ufunc is np.matmul else RULES.get(ufunc) or SPECIAL.get(ufunc.__name__)


def apply_ufunc(ufunc: np.ufunc, *operands: Any, is_operator: bool = False) -> Any:
    """The operands are tensors, weak or not, arrays, numbers and sizes."""
    rule = rule_for(ufunc)
    assert rule is not None
    if all(map(is_weak, operands)):
        operands = tuple(np.asarray(x) if type(x) is float else plain(x) for x in operands)
    if ufunc is np.matmul or ufunc in COMPARISONS and all(common_type(_sample(x)).is_integer for x in operands):
        return rule(*map(plain, operands))
    keys = tuple(map(_key, operands))
    if any(getattr(x, "dtype", None) is DType.BFLOAT16 for x in operands):
        # NumPy would widen a type that is not its own to suit a Python number.
        keys = tuple(DType.BFLOAT16.numpy if is_weak(x) else key for x, key in zip(operands, keys))
    types = [element_type(dtype) for dtype in loop_types(ufunc, keys)]
    context = next((plain(x).context for x in operands if isinstance(plain(x), Value)), None)
    tensors = [converted([narrowed(x, dtype)], dtype, context)[0] for x, dtype in zip(operands, types)]
    return _power(operands, keys, tensors, is_operator) if ufunc is np.power else rule(*tensors)


def _power(operands: Sequence[Any], keys: Sequence[Key], tensors: Sequence[Value], is_operator: bool) -> Any:
    base, exponent = tensors
    known = None if exponent.ndim or isinstance(operands[1], Value | Weak | Expr) else np.asarray(operands[1]).item()
    shortcuts = {}
    if not exponent.ndim:
        kind = keys[1] if isinstance(keys[1], type) else keys[1].type
        shortcuts = power_shortcuts(np.dtype(keys[0]), kind, base.ndim > 0, is_operator)
        if base.ndim and is_operator and known is not None:
            if (own := power_type(np.dtype(keys[0]), kind, known)) is not None and base.dtype is not DType.BFLOAT16:
                base, exponent = converted([operands[0], known], element_type(own), base.context)
        elif base.ndim and is_operator and keys[0] == np.dtype(bool) and base.dtype.is_integer:
            if power_type(np.dtype(bool), kind, 2) != base.dtype.numpy:
                raise UnsupportedError("the type of this power of booleans depends on the exponent")
    if base.dtype.is_signed and (known is None or known < 0) and 0 not in base.shape:
        message = "integers to negative integer powers are not allowed"
        exponent = apply("checked", exponent >= 0, exponent, status="VALUE", message=message)
    return ufuncs.power(base, exponent, known, shortcuts)


def python_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator on Python numbers alone. An int is exact, or raises OverflowError."""
    if ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
        operands = tuple(narrowed(x, INDEX) if _key(x) == np.dtype(bool) else x for x in operands)
        operands = tuple(int(x) if type(x) is bool else x for x in operands)
    if common_type(*map(plain, operands)) is not INDEX or ufunc in COMPARISONS:
        return apply_ufunc(ufunc, *map(plain, operands), is_operator=True)
    *first, last = converted([plain(x) for x in operands], INDEX)
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        last = apply("divisor", last)
    elif ufunc in (np.left_shift, np.right_shift):
        last = apply("checked", last >= 0, last, status="VALUE", message="negative shift count")
    result = apply_ufunc(ufunc, *first, last, is_operator=True)
    if ufunc not in _GROWING:
        return result
    # A result that has wrapped is 2**64 or more from the true one, which floats give far more closely than that.
    estimate = _GROWING[ufunc](*converted([*first, last], DType.FLOAT64))
    is_exact = abs(estimate - result) < 2.0**62
    return apply("checked", is_exact, result, status="OVERFLOW", message="an integer does not fit 64 bits")


#: The operators whose result may not fit an int64, on floats.
_GROWING: dict[np.ufunc, Callable[..., Any]] = {
    **{f: RULES[f] for f in (np.add, np.subtract, np.multiply, np.floor_divide, np.power, np.negative, np.absolute)},
    np.left_shift: lambda a, b: a * apply("exp2", apply("min", b, 64)),
}
