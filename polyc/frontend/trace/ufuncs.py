"""Ufuncs and operators in a traced function, where an operand may stand for a Python number."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.trace.loops import call_as_loops
from polyc.frontend.trace.operands import Weak, plain, sample
from polyc.graph import ufuncs
from polyc.graph.probes import power_shortcuts, power_type
from polyc.graph.ufuncs import COMPARISONS, RULES, Key, loop_types
from polyc.graph.values import Value, apply, common_type, converted, element_type, promoted
from polyc.ir import BOOL, INDEX, DType, Expr


def is_weak(operand: Any) -> bool:
    return isinstance(operand, Weak | Expr) or type(operand) in (bool, int, float)


def _key(operand: Any) -> Key:
    dtype = common_type(sample(operand))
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


def apply_ufunc(ufunc: np.ufunc, *operands: Any, is_operator: bool = False, dtype: Any = None) -> Any:
    """The operands are tensors, weak or not, arrays, numbers and sizes."""
    rule = rule_for(ufunc)
    assert rule is not None
    if dtype is None and all(map(is_weak, operands)):
        operands = tuple(np.asarray(x) if type(x) is float else plain(x) for x in operands)
    compares_integers = ufunc in COMPARISONS and all(common_type(sample(x)).is_integer for x in operands)
    if compares_integers or ufunc is np.matmul and dtype is None:
        return rule(*map(plain, operands))
    keys = tuple(map(_key, operands))
    if any(getattr(x, "dtype", None) is DType.BFLOAT16 for x in operands):
        # NumPy would widen a type that is not its own to suit a Python number.
        keys = tuple(DType.BFLOAT16.numpy if is_weak(x) else key for x, key in zip(operands, keys))
    types = [element_type(own) for own in loop_types(ufunc, keys, None if dtype is None else np.dtype(dtype))]
    context = next((plain(x).context for x in operands if isinstance(plain(x), Value)), None)
    tensors = [converted([narrowed(x, own)], own, context)[0] for x, own in zip(operands, types)]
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
    if known == 2 and base.dtype is not BOOL:  # a pass makes it a product; the node's name is part of saved schedules
        return apply("pow", base, exponent)
    return ufuncs.power(base, exponent, known, shortcuts)


def python_operator(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator on Python numbers alone. An int is exact, or raises OverflowError."""
    if _may_round_an_int(ufunc, operands):
        return call_as_loops(_EXACT[ufunc], *operands).tensor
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

#: Python applies these to an int's exact value, where NumPy first rounds it to a float.
_EXACT: dict[np.ufunc, Callable[..., Any]] = {
    np.divide: operator.truediv,
    **dict(zip(COMPARISONS, (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge))),
}


def _may_round_an_int(ufunc: np.ufunc, operands: Sequence[Any]) -> bool:
    """Could it change the result if the ints among these Python numbers were converted to floats?"""
    kinds = [type(sample(x)) for x in operands]
    if ufunc not in _EXACT or int not in kinds:
        return False
    if ufunc is np.divide:
        # A division by a power of two does not round a second time.
        divisor = operands[1]
        return float not in kinds and not (type(divisor) is int and divisor.bit_count() == 1 and abs(divisor) < 2**63)
    # Floats hold every int up to 2**53, and rounding is monotone.
    return float in kinds and all(isinstance(x, Weak) or 2**53 <= abs(x) < math.inf for x in operands)
