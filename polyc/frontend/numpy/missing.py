"""Infinities, and the reductions that skip NaN. Each puts a neutral element in its place, so it is still one nest."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.numpy.table import NOT_HANDED_OVER, Group, routine, unsupported


def _filled(a: Any, neutral: Any) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), neutral, a) if a.dtype.kind in "fc" else a


def _count(a: Any, axis: Any, keepdims: Any) -> Any:
    return np.sum(~np.isnan(a), axis, keepdims=keepdims)


@routine(Group.REDUCTIONS, "nansum")
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(_filled(a, 0), axis, dtype, keepdims=keepdims)


@routine(Group.REDUCTIONS, "nanprod")
def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.prod(_filled(a, 1), axis, dtype, keepdims=keepdims)


@routine(Group.REDUCTIONS, "nancumsum")
def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_filled(a, 0), axis, dtype)


@routine(Group.REDUCTIONS, "nancumprod")
def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(_filled(a, 1), axis, dtype)


def _extreme(reduce: Any, neutral: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    extreme = reduce(_filled(a, neutral), axis, keepdims=keepdims)
    if a.dtype.kind != "f":
        return extreme
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, extreme)[()]


@routine(Group.REDUCTIONS, "nanmax")
def nanmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _extreme(np.max, -np.inf, np.asarray(a), axis, keepdims)


@routine(Group.REDUCTIONS, "nanmin")
def nanmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _extreme(np.min, np.inf, np.asarray(a), axis, keepdims)


def _position(find: Any, neutral: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    if a.dtype.kind == "f" and a.size > 0 and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("All-NaN slice encountered")
    return find(_filled(a, neutral), axis, keepdims=keepdims)


@routine(Group.SORTING, "nanargmax", loops=True)
def nanargmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position(np.argmax, -np.inf, np.asarray(a), axis, keepdims)


@routine(Group.SORTING, "nanargmin", loops=True)
def nanargmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position(np.argmin, np.inf, np.asarray(a), axis, keepdims)


@routine(Group.REDUCTIONS, "nanmean")
def nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, keepdims=keepdims)
    return (np.nansum(a, axis, keepdims=keepdims) / _count(a, axis, keepdims)).astype(a.dtype)


@routine(Group.REDUCTIONS, "nanvar")
def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, ddof=ddof, keepdims=keepdims)
    deviation = np.where(np.isnan(a), 0, a - np.nanmean(a, axis, keepdims=True))
    squares = deviation.real**2 + deviation.imag**2 if a.dtype.kind == "c" else deviation**2
    freedom = _count(a, axis, keepdims) - ddof
    return np.where(freedom > 0, np.sum(squares, axis, keepdims=keepdims) / freedom, np.nan).astype(squares.dtype)[()]


@routine(Group.REDUCTIONS, "nanstd")
def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.nanvar(a, axis, ddof=ddof, keepdims=keepdims))


@routine(Group.ELEMENTWISE, "nan_to_num")
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = np.asarray(x)
    if x.dtype.kind == "c":
        unsupported("np.nan_to_num is not supported on complex numbers")
    if x.dtype.kind != "f":
        return (x.copy() if copy else x)[()]
    high = np.asarray(np.finfo(x.dtype).max if posinf is None else posinf, x.dtype)
    low = np.asarray(np.finfo(x.dtype).min if neginf is None else neginf, x.dtype)
    result = np.where(
        np.isnan(x), np.asarray(nan, x.dtype), np.where(x == np.inf, high, np.where(x == -np.inf, low, x))
    )
    if copy:
        return result[()]
    x[...] = result
    return x[()]


def _is_infinity(x: Any, infinity: Any) -> Any:
    if np.iscomplexobj(x):
        unsupported("a complex infinity has no sign")
    return np.equal(x, infinity)


@routine(Group.ELEMENTWISE, "isposinf")
def isposinf(x: Any) -> Any:
    return _is_infinity(x, np.inf)


@routine(Group.ELEMENTWISE, "isneginf")
def isneginf(x: Any) -> Any:
    return _is_infinity(x, -np.inf)


@routine(Group.CREATION, "asarray_chkfinite", loops=True, untraceable=NOT_HANDED_OVER)
def asarray_chkfinite(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a
