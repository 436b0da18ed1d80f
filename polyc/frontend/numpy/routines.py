"""NumPy functions that are written in NumPy, in the part of Python that `jit` compiles.

Tests on types, ranks and None are decided at compile time, so only one of their arms is translated.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.numpy.table import NO_OPERATOR, NOT_HANDED_OVER, Group, routine, unsupported


@routine(Group.REDUCTIONS, "trace")
def trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@routine(Group.REDUCTIONS, "diff")
def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    a = np.asarray(a)
    for _ in tuple(range(n)):
        rows = np.moveaxis(a, axis, -1)
        a = np.moveaxis(
            rows[..., 1:] != rows[..., :-1] if a.dtype == bool else rows[..., 1:] - rows[..., :-1], -1, axis
        )
    return a


@routine(Group.REDUCTIONS, "ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@routine(Group.COPIES, "append")
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((np.asarray(arr), np.asarray(values)), axis)


@routine(Group.ELEMENTWISE, "angle")
def angle(z: Any) -> Any:
    return np.arctan2(np.imag(z) if np.iscomplexobj(z) else 0, np.real(z))


@routine(Group.ELEMENTWISE, "sinc")
def sinc(x: Any) -> Any:
    y = np.pi * np.asarray(x)
    return np.where(y == 0, 1, np.sin(y) / y)[()]


@routine(Group.ELEMENTWISE, "isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    if isinstance(b, (np.ndarray, np.generic, tuple, list)):
        b = np.asarray(b, np.result_type(np.asarray(b), 1.0))
    elif isinstance(b, int):
        b = 1.0 * b
    close = (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@routine(Group.REDUCTIONS, "allclose", loops=True)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@routine(Group.REDUCTIONS, "array_equal", loops=True)
def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.ndim != a2.ndim:
        return False
    if a1.shape != a2.shape:
        return False
    # The slices make the shapes agree at compile time too.
    common = tuple([slice(min(m, n)) for m, n in zip(a1.shape, a2.shape)])
    x, y = a1[common], a2[common]
    return bool(np.all((x == y) | np.isnan(x) & np.isnan(y) if equal_nan else x == y))


@routine(Group.ELEMENTWISE, "iscomplex")
def iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


@routine(Group.ELEMENTWISE, "isreal")
def isreal(x: Any) -> Any:
    return np.imag(x) == 0


@routine(Group.TYPES, "isrealobj")
def isrealobj(x: Any) -> Any:
    return not np.iscomplexobj(x)


@routine(Group.TYPES, "broadcast_shapes")
def broadcast_shapes(*shapes: Any) -> Any:
    """Nothing reads these arrays, so they take no memory."""
    common = np.zeros((), np.bool_)
    for shape in shapes:
        common = common | np.zeros(shape, np.bool_)
    return common.shape


@routine(Group.VIEWS, "broadcast_arrays")
def broadcast_arrays(*args: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(a) for a in args])
    return tuple([np.broadcast_to(a, shape) for a in args])


@routine(Group.PRODUCTS, "cross")
def cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError("np.cross is supported on vectors of 3 elements")
    return np.stack([a[..., j] * b[..., k] - a[..., k] * b[..., j] for j, k in ((1, 2), (2, 0), (0, 1))], -1)


@routine(Group.CREATION, "fromiter", loops=True, untraceable=NOT_HANDED_OVER)
def fromiter(iter: Any, dtype: Any) -> Any:
    return np.array([np.dtype(dtype).type(item) for item in iter], dtype)


# The ufuncs that loop, or have two results


def _elementwise(function: Any, dtype: Any, *operands: Any) -> Any:
    arrays = np.broadcast_arrays(*operands)
    result = np.empty(arrays[0].shape, dtype)
    for at in np.ndindex(result.shape):
        result[at] = function(*[a[at] for a in arrays])
    return result[()]


def _on_integers(function: Any, x1: Any, x2: Any) -> Any:
    dtype = np.result_type(x1, x2)
    if dtype.kind not in "iu":
        unsupported("np.gcd and np.lcm take integers")
    return _elementwise(function, dtype, np.asarray(x1, dtype), np.asarray(x2, dtype))


def _magnitude(x: Any) -> Any:
    """Unsigned, so that even the least integer has one."""
    return np.abs(x).astype(np.dtype("u" + x.dtype.str[-1]))


def _gcd(a: Any, b: Any) -> Any:
    x, y = _magnitude(a), _magnitude(b)
    while y:
        x, y = y, x % y
    return x


@routine(Group.ELEMENTWISE, "gcd", loops=True, untraceable=NO_OPERATOR)
def gcd(x1: Any, x2: Any, /) -> Any:
    return _on_integers(lambda a, b: _gcd(a, b).astype(a.dtype), x1, x2)


@routine(Group.ELEMENTWISE, "lcm", loops=True, untraceable=NO_OPERATOR)
def lcm(x1: Any, x2: Any, /) -> Any:
    return _on_integers(lambda a, b: (_magnitude(a) // _gcd(a, b) * _magnitude(b)).astype(a.dtype), x1, x2)


@routine(Group.ELEMENTWISE, "divmod", untraceable=NO_OPERATOR)
def divmod_(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def _floats(x: Any) -> Any:
    """In the type that NumPy's functions of floats convert it to."""
    if np.iscomplexobj(x):
        unsupported("this ufunc does not take complex numbers")
    return np.asarray(x, np.result_type(np.asarray(x), np.float16))


@routine(Group.ELEMENTWISE, "modf", untraceable=NO_OPERATOR)
def modf(x: Any, /) -> Any:
    x = _floats(x)
    return np.copysign(np.where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)


@routine(Group.ELEMENTWISE, "frexp", loops=True, untraceable=NO_OPERATOR)
def frexp(x: Any, /) -> Any:
    x = _floats(x)
    return _elementwise(lambda a: math.frexp(a)[0], x.dtype, x), _elementwise(lambda a: math.frexp(a)[1], np.int32, x)


@routine(Group.ELEMENTWISE, "ldexp", loops=True, untraceable=NO_OPERATOR)
def ldexp(x1: Any, x2: Any, /) -> Any:
    if not np.can_cast(np.asarray(x2).dtype, np.int64):
        unsupported("the exponent of np.ldexp must be an integer that int64 can hold")
    x = _floats(x1)
    return _elementwise(math.ldexp, x.dtype, x, np.clip(np.asarray(x2, np.int64), -9999, 9999))
