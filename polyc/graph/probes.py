"""Corners in which the releases of NumPy 2 differ. Each is settled by trying it on the one that is installed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

_BYTE = np.zeros(1, np.uint8)


def _overflows(call: Callable[[], Any]) -> bool:
    try:
        call()
    except (OverflowError, TypeError):
        return True
    return False


#: For each function: is a Python int that does not fit the array's type an error? If not it wraps, or bounds nothing.
REJECTS_WIDE_INT: dict[Any, bool] = {
    np.where: _overflows(lambda: np.where(True, _BYTE, 300)),
    np.clip: _overflows(lambda: np.clip(_BYTE, -1, 300)),
    np.concatenate: _overflows(lambda: np.concatenate((_BYTE, 300), axis=None)),
    np.copyto: _overflows(lambda: np.copyto(_BYTE.copy(), 300)),
    np.full: _overflows(lambda: np.full(1, 300, np.uint8)),
}

try:
    MAX_NORM_OF_NOTHING_IS_ZERO = bool(np.linalg.norm(np.zeros(0), np.inf) == 0)
except ValueError:
    MAX_NORM_OF_NOTHING_IS_ZERO = False


def pad_value(dtype: np.dtype, value: float) -> Any:
    """The number that `np.pad` puts around an array of this type. Raises what it does."""
    with np.errstate(all="ignore"):
        return np.pad(np.zeros(1, dtype), 1, constant_values=value)[0].item()


class _Spy(np.ndarray):
    """An operator on this array gives the ufunc that it calls, and the type of the array that it passes."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return ufunc, operands[0].dtype


_POWERS = {2: np.square, 1: np.positive, 0.5: np.sqrt, -1: np.reciprocal}


def power_type(base: np.dtype, exponent: type, value: float) -> np.dtype | None:
    """The type of `array ** exponent(value)` where NumPy may take a shortcut past promotion, and otherwise None."""
    return (np.zeros(0, base) ** exponent(value)).dtype if value in (0, *_POWERS) else None


@cache
def power_shortcuts(base: np.dtype, exponent: type, is_array: bool, is_operator: bool) -> dict[float, np.ufunc]:
    """For a scalar exponent of this Python or NumPy type: the values at which NumPy applies another ufunc to the base.

    That shows in more than the rounding: the root of -∞ is NaN, where its power is ∞.
    """
    kind = np.dtype(exponent).kind
    shortcuts: dict[float, np.ufunc] = {}
    if is_array and is_operator and base.kind in "fc":
        for value in {"f": (2, 0.5, -1), "i": (2, -1), "u": (2,)}.get(kind, ()):
            if np.zeros(1, base).view(_Spy) ** exponent(value) == (_POWERS[value], base):
                shortcuts[value] = _POWERS[value]
    dtype = np.result_type(base, exponent(0))
    if dtype.kind == "f" and (is_array or not is_operator):
        with np.errstate(invalid="ignore"):
            if np.isnan(np.power(np.full(2, -np.inf, dtype), dtype.type(0.5))[0]):
                shortcuts |= {value: ufunc for value, ufunc in _POWERS.items() if kind == "f" or value != 0.5}
    return shortcuts
