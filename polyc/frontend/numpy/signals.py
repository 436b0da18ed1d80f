"""Sampled functions: grids, windows, differences, integrals and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.numpy.table import NOT_HANDED_OVER, Group, routine, unsupported


@routine(Group.CREATION, "logspace")
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None) -> Any:
    if np.ndim(base) > 0:
        unsupported("the base of np.logspace must be a number")
    return np.asarray(np.power(base, np.linspace(start, stop, num, endpoint)), dtype)


@routine(Group.CREATION, "geomspace", loops=True)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    if np.iscomplexobj(start) or np.iscomplexobj(stop) or np.ndim(start) > 0 or np.ndim(stop) > 0:
        unsupported("np.geomspace takes two numbers, which are not complex")
    if start == 0 or stop == 0:
        raise ValueError("Geometric sequence cannot include zero")
    sign = np.sign(np.float64(start))
    first, last = np.float64(start) / sign, np.float64(stop) / sign
    result = np.logspace(np.log10(first), np.log10(last), num, endpoint)
    if endpoint:
        result[-1:] = last
    result[:1] = first
    return result * sign


# Windows. Each is a function of a position that runs from -1 to 1.


def _positions(M: Any) -> Any:
    return (2 * np.arange(M) - (M - 1)) / max(M - 1, 1)


@routine(Group.SIGNALS, "bartlett")
def bartlett(M: Any) -> Any:
    return 1 - np.abs(_positions(M))


@routine(Group.SIGNALS, "hanning")
def hanning(M: Any) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _positions(M))


@routine(Group.SIGNALS, "hamming")
def hamming(M: Any) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _positions(M))


@routine(Group.SIGNALS, "blackman")
def blackman(M: Any) -> Any:
    angle = np.pi * _positions(M)
    return np.where(M == 1, 1.0, 0.42 + 0.5 * np.cos(angle) + 0.08 * np.cos(2 * angle))


@routine(Group.SIGNALS, "kaiser", loops=True)
def kaiser(M: Any, beta: Any) -> Any:
    window = np.sqrt(1 - _positions(M) ** 2)
    peak = _bessel_i0(float(beta))
    for i in range(len(window)):
        window[i] = _bessel_i0(float(beta * window[i])) / peak if M > 1 else 1.0
    return window


def _bessel_i0(x: Any) -> Any:
    """The sum of ((x/2)^k / k!)^2. Its terms are positive, so nothing cancels."""
    total, term, k = 1.0, 1.0, 0.0
    while term > 1e-17 * total:
        k += 1.0
        term *= (x / (2 * k)) ** 2
        total += term
    return total


# Differences and integrals


@routine(Group.SIGNALS, "ediff1d")
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = np.ravel(ary)
    steps = flat[1:] - flat[:-1]
    if to_begin is not None:
        steps = np.concatenate((_of_same_kind(to_begin, flat.dtype), steps))
    if to_end is not None:
        steps = np.concatenate((steps, _of_same_kind(to_end, flat.dtype)))
    return steps


def _of_same_kind(values: Any, dtype: Any) -> Any:
    flat = np.ravel(values)
    if not np.can_cast(flat.dtype, dtype, "same_kind"):
        unsupported("to_begin and to_end must be of the array's kind")
    return flat.astype(dtype)


@routine(Group.SIGNALS, "trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = np.moveaxis(y, axis, -1)
    if x is None:
        if np.ndim(dx) > 0:
            unsupported("dx must be a number")
        widths = dx
    else:
        if np.ndim(x) != 1 and np.ndim(x) != heights.ndim:
            unsupported("x must be a vector, or have as many dimensions as y")
        widths = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum(widths * (heights[..., 1:] + heights[..., :-1]) / 2.0, -1)


@routine(Group.SIGNALS, "unwrap")
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    phases = np.moveaxis(p, axis, -1)
    dtype = np.result_type(phases, period)
    if dtype.kind != "f":
        unsupported("np.unwrap needs floats or a float period, and no complex numbers")
    steps, half = np.diff(phases), period / 2
    wrapped = np.mod(steps + half, period) - half
    # A step of just half a period keeps its direction.
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(np.abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    result = np.concatenate((phases[..., :1].astype(dtype), phases[..., 1:] + np.cumsum(jumps, -1)), -1)
    return np.moveaxis(result, -1, axis)


@routine(Group.PRODUCTS, "convolve", loops=True)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    if a.ndim > 1 or v.ndim > 1 or mode not in ("full", "same", "valid"):
        unsupported("np.convolve takes two vectors, and the mode 'full', 'same' or 'valid'")
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    if shorter == 0:
        raise ValueError("cannot convolve an empty array")
    skipped = 0 if mode == "full" else (shorter - 1) // 2 if mode == "same" else shorter - 1
    length = longer + (shorter - 1 if mode == "full" else 0 if mode == "same" else 1 - shorter)
    dtype = np.result_type(a, v)
    result = np.zeros(length, np.float32 if dtype == np.float16 else dtype)
    a, v = np.asarray(a, result.dtype), np.asarray(v, result.dtype)
    for i in range(length):
        for k in range(max(0, i + skipped - len(a) + 1), min(len(v), i + skipped + 1)):
            result[i] += a[i + skipped - k] * v[k]
    return np.asarray(result, dtype)


@routine(Group.PRODUCTS, "correlate", loops=True)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if a.ndim != 1 or v.ndim != 1:
        raise ValueError("np.correlate takes two vectors")
    kernel = np.conj(v[::-1]) if np.iscomplexobj(v) else v[::-1]
    if mode != "same":
        return np.convolve(a, kernel, mode)
    # Where the middle is not a whole position, it is rounded away from the longer vector's start.
    start = (len(v) - 1) // 2 if len(a) >= len(v) else len(a) // 2
    return np.convolve(a, kernel)[start : start + max(len(a), len(v))].copy()


# Polynomials


@routine(Group.POLYNOMIALS, "vander", loops=True)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence")
    result = np.ones((len(x), len(x) if N is None else N), np.promote_types(x.dtype, np.int64))
    powers = result if increasing else result[:, ::-1]
    for k in range(1, result.shape[1]):
        powers[:, k] = powers[:, k - 1] * x
    return result


@routine(Group.POLYNOMIALS, "polyval", loops=True)
def polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    if p.ndim != 1 or len(p) == 0 and np.result_type(p, x) != x.dtype:
        raise ValueError("the coefficients must be a vector, and not empty")
    y = np.zeros(x.shape, np.result_type(p, x))
    for k in range(len(p)):
        y[...] = y * x + p[k]
    return y[()]


def _coefficients(c: Any) -> Any:
    """As floats, from the constant up, without zeros at the high end."""
    c = np.atleast_1d(c)
    if c.dtype == bool:
        unsupported("coefficients cannot be booleans")
    if c.ndim != 1 or len(c) == 0:
        raise ValueError("the coefficients must be a vector, and not empty")
    length = len(c)
    while length > 1 and c[length - 1] == 0:
        length -= 1
    return np.array(c[:length], np.result_type(c, 1.0))


@routine(Group.POLYNOMIALS, "polynomial.polynomial.polyval", loops=True, untraceable=NOT_HANDED_OVER)
def series_value(x: Any, c: Any) -> Any:
    c = np.atleast_1d(c)
    if c.ndim != 1:
        unsupported("the coefficients must be a vector")
    c, x = np.asarray(c, np.result_type(c, 1.0)), np.asarray(x) if isinstance(x, (tuple, list)) else x
    y = np.array(c[-1] + x * 0)
    for k in range(len(c) - 2, -1, -1):
        y[...] = c[k] + y * x
    return y[()]


def _series_sum(c1: Any, c2: Any, sign: Any) -> Any:
    first, second = _coefficients(c1), _coefficients(c2)
    total = np.zeros(max(len(first), len(second)), np.result_type(first, second))
    total[: len(first)] = first
    total[: len(second)] += second if sign > 0 else -second
    return _coefficients(total)


@routine(Group.POLYNOMIALS, "polynomial.polynomial.polyadd", loops=True, untraceable=NOT_HANDED_OVER)
def series_sum(c1: Any, c2: Any) -> Any:
    return _series_sum(c1, c2, 1)


@routine(Group.POLYNOMIALS, "polynomial.polynomial.polysub", loops=True, untraceable=NOT_HANDED_OVER)
def series_difference(c1: Any, c2: Any) -> Any:
    return _series_sum(c1, c2, -1)


@routine(Group.POLYNOMIALS, "polynomial.polynomial.polymul", loops=True, untraceable=NOT_HANDED_OVER)
def series_product(c1: Any, c2: Any) -> Any:
    return _coefficients(np.convolve(_coefficients(c1), _coefficients(c2)))
