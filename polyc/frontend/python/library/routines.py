"""Primitives and builtins that are written in the supported part of Python, and inlined like any other function."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from polyc.frontend.numpy.table import unsupported
from polyc.frontend.python.library.registry import inlines


def accumulate(ufunc: Any, a: Any, axis: Any, dtype: Any) -> Any:
    result = np.array(a, dtype)
    rows = np.moveaxis(result, axis, 0)
    for i in range(1, len(rows)):
        rows[i] = ufunc(rows[i - 1], rows[i])
    return result


def user_outer(function: Any, a: Any, b: Any, /) -> Any:
    """For a function under `numba.vectorize`."""
    first, second = np.asarray(a), np.asarray(b)
    return function(first[(..., *(None,) * second.ndim)], second)


def user_reduce(function: Any, array: Any, axis: Any = 0) -> Any:
    rows = np.moveaxis(np.asarray(array), axis, 0)
    if function(rows[:0], rows[:0]).dtype != rows.dtype:
        unsupported("reduce needs a function that keeps the dtype of the array; convert the array first")
    if function.identity is None and len(rows) == 0:
        raise ValueError("zero-size array to reduction operation which has no identity")
    total = np.full(rows.shape[1:], rows[0] if function.identity is None else function.identity, rows.dtype)
    for row in rows[int(function.identity is None) :]:
        total[...] = function(total[()], row)
    return total if total.ndim else total[()]


def _position_of_extreme(beats: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """The first of the best, and a NaN is best of all."""
    a = np.asarray(a)
    if np.iscomplexobj(a) or keepdims and axis is None:
        unsupported("argmax and argmin are not supported on complex numbers, or with keepdims and no axis")
    rows = np.ravel(a) if axis is None else np.moveaxis(a, axis, 0)
    if len(rows) == 0:
        raise ValueError("an empty array has no extreme")
    position: Any
    if rows.ndim == 1:
        best, position = rows[0], np.int64(0)
        for i in range(1, len(rows)):
            if not beats(best, rows[i]) and best == best:
                best, position = rows[i], np.int64(i)
    else:
        best, position = rows[0].copy(), np.zeros(rows.shape[1:], np.int64)
        for i in range(1, len(rows)):
            position[...] = np.where(beats(best, rows[i]) | (best != best), position, i)
            best[...] = np.where(position == i, rows[i], best)
    return np.expand_dims(position, axis) if keepdims else position


@inlines(np.argmax)
def argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of_extreme(np.greater_equal, a, axis, keepdims)


@inlines(np.argmin)
def argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _position_of_extreme(np.less_equal, a, axis, keepdims)


@inlines(math.gcd)
def gcd(a: Any, b: Any, /) -> Any:
    x, y = abs(int(a)), abs(int(b))
    while y:
        x, y = y, x % y
    return x


def bit_count(n: Any) -> Any:
    return int(np.bitwise_count(n))


def bit_length(n: Any) -> Any:
    """The highest bit of the magnitude is copied into all below it, and those are counted."""
    bits = np.abs(np.int64(n)).astype(np.uint64)
    for shift in (1, 2, 4, 8, 16, 32):
        bits |= bits >> shift
    return int(np.bitwise_count(bits))


def is_integer(x: Any) -> Any:
    return bool(np.isfinite(x) and np.floor(x) == x)


@inlines(operator.truth)
def truth(a: Any, /) -> Any:
    return bool(a)


@inlines(operator.not_)
def not_(a: Any, /) -> Any:
    return not a


@inlines(map)
def mapped(function: Any, first: Any, /, *others: Any) -> Any:
    if len(others) == 0:
        for item in first:
            yield function(item)
    else:
        for items in zip(first, *others):
            yield function(*items)


@inlines(filter)
def filtered(function: Any, iterable: Any, /) -> Any:
    for item in iterable:
        if item if function is None else function(item):
            yield item


def sort_in_place(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = np.sort(a, axis, kind, stable=stable)


def partition_in_place(a: Any, kth: Any, axis: Any = -1) -> None:
    a[...] = np.partition(a, kth, axis)


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if modulus == 0 or exponent < 0:
        raise ValueError("pow needs a modulus that is not zero, and here an exponent that is not negative")
    result, square = 1 % modulus, base % modulus
    while exponent:
        if exponent & 1:
            result = result * square % modulus
        square = square * square % modulus
        exponent >>= 1
    return result
