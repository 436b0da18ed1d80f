"""`np.linalg`, as plain loops in the supported part of Python. The scheduler tiles them like any others."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.numpy.table import Group, routine, unsupported
from polyc.graph.probes import MAX_NORM_OF_NOTHING_IS_ZERO

#: The columns that LU factorizes before it updates the rest of the matrix.
PANEL = 32

#: The named tuple that `slogdet` returns.
SLOGDET = np.linalg._linalg.SlogdetResult


def _inexact(*arrays: Any) -> Any:
    """The dtype of a factorization's result."""
    if any([a.dtype == np.float16 for a in arrays]):
        unsupported("NumPy does not factorize in float16")
    return np.result_type(*[a.dtype if a.dtype.kind in "fc" else np.float64 for a in arrays])


def _working_copy(a: Any, dtype: Any) -> Any:
    """NumPy factorizes in double precision, whatever the input."""
    if a.ndim < 2:
        unsupported("np.linalg needs at least two axes here")
    if a.shape[0] != a.shape[1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    return np.array(a, np.result_type(dtype, np.float64), order="C")


def _each_matrix(function: Any, a: Any, shape: Any, dtype: Any) -> Any:
    """For a stack of matrices."""
    result = np.empty(shape, dtype)
    for k in range(len(a)):
        result[k] = function(a[k])
    return result


@routine(Group.LINEAR_ALGEBRA, "linalg.cholesky", loops=True)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    a = np.asarray(a)
    dtype = _inexact(a)
    if a.ndim > 2:
        return _each_matrix(lambda matrix: np.linalg.cholesky(matrix, upper=upper), a, a.shape, dtype)
    low = _working_copy(np.tril(a.T if upper else a), dtype)
    for i in range(len(low)):
        for j in range(i):
            low[i, j] -= low[i, :j] @ np.conj(low[j, :j])
            low[i, j] /= low[j, j].real
        low[i, i] -= low[i, :i] @ np.conj(low[i, :i])
        low[i, i] = np.sqrt(np.maximum(low[i, i].real, 0))
    # A pivot that was not positive has left a zero. Testing afterwards keeps the loops above affine.
    if np.any(np.diagonal(low) == 0):
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return np.asarray(low.T if upper else low, dtype)


def _factorize(a: Any) -> Any:
    """LU with partial pivoting, in place. Returns the source of each row, and the sign of that permutation.

    No scheduler can move an update past the search for a pivot, so the updates are put off here, a panel at a time.
    """
    n, sign = len(a), 1.0
    rows = np.arange(n)
    for first in range(0, n, PANEL):
        stop = min(first + PANEL, n)
        for k in range(first, stop):
            pivot = k + np.argmax(_size(a[k:, k]))
            if pivot != k:
                sign, rows[k], rows[pivot] = -sign, rows[pivot], rows[k]
                upper, lower = a[k], a[pivot]
                for j in range(n):
                    upper[j], lower[j] = lower[j], upper[j]
            divisor = a[k, k] if a[k, k] != 0 else 1
            for i in range(k + 1, n):
                a[i, k] /= divisor
                a[i, k + 1 : stop] -= a[i, k] * a[k, k + 1 : stop]
        for i in range(first, stop):
            a[i, stop:] -= a[i, first:i] @ a[first:i, stop:]
        a[stop:, stop:] -= a[stop:, first:stop] @ a[first:stop, stop:]
    return rows, sign


def _size(z: Any) -> Any:
    return abs(z.real) + abs(z.imag) if np.iscomplexobj(z) else abs(z)


@routine(Group.LINEAR_ALGEBRA, "linalg.solve", loops=True)
def solve(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    dtype = _inexact(a, b)
    if a.ndim > 2 or b.ndim > 2:
        return _solve_each(a, b, dtype)
    factors = _working_copy(a, dtype)
    if b.ndim == 0:
        unsupported("np.linalg.solve needs a vector or a matrix of right-hand sides")
    if len(b) != len(a):
        raise ValueError("the right-hand side does not fit the matrix")
    rows, _ = _factorize(factors)
    if np.any(np.diagonal(factors) == 0):
        raise np.linalg.LinAlgError("Singular matrix")
    x = np.array(b[rows], factors.dtype, order="C")
    for i in range(len(x)):
        x[i] -= factors[i, :i] @ x[:i]
    for i in range(len(x) - 1, -1, -1):
        x[i] -= factors[i, i + 1 :] @ x[i + 1 :]
        x[i] /= factors[i, i]
    return np.asarray(x, dtype)


def _solve_each(a: Any, b: Any, dtype: Any) -> Any:
    """For stacks, which are broadcast. A vector is the right-hand side of every system."""
    stack = (np.zeros(a.shape[:-2], bool) | np.zeros(b.shape[:-2], bool)).shape
    matrices, sides = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(b, stack + b.shape[-2:])
    x = np.empty(sides.shape, dtype)
    for k in range(len(x)):
        x[k] = np.linalg.solve(matrices[k], b if b.ndim == 1 else sides[k])
    return x


@routine(Group.LINEAR_ALGEBRA, "linalg.inv", loops=True)
def inv(a: Any) -> Any:
    a = np.asarray(a)
    return np.linalg.solve(a, np.eye(a.shape[-2], dtype=a.dtype))


@routine(Group.LINEAR_ALGEBRA, "linalg.det", loops=True)
def det(a: Any) -> Any:
    a = np.asarray(a)
    dtype = _inexact(a)
    if a.ndim > 2:
        return _each_matrix(np.linalg.det, a, a.shape[:-2], dtype)
    factors = _working_copy(a, dtype)
    result = factors.dtype.type(_factorize(factors)[1])
    for i in range(len(a)):
        result *= factors[i, i]
    return dtype.type(result)


@routine(Group.LINEAR_ALGEBRA, "linalg.slogdet", loops=True)
def slogdet(a: Any) -> Any:
    a = np.asarray(a)
    dtype = _inexact(a)
    real = np.finfo(dtype).dtype
    if a.ndim > 2:
        signs, sizes = np.empty(a.shape[:-2], dtype), np.empty(a.shape[:-2], real)
        for k in range(len(a)):
            signs[k], sizes[k] = np.linalg.slogdet(a[k])
        return SLOGDET(signs, sizes)
    factors = _working_copy(a, dtype)
    sign, size = factors.dtype.type(_factorize(factors)[1]), np.float64(0)
    for i in range(len(a)):
        pivot = factors[i, i]
        sign *= pivot if pivot == 0 else pivot / abs(pivot) if np.iscomplexobj(a) else -1.0 if pivot < 0 else 1.0
        size += np.log(abs(pivot))
    return SLOGDET(dtype.type(sign + 0), real.type(size))


@routine(Group.LINEAR_ALGEBRA, "linalg.matrix_power", loops=True)
def matrix_power(a: Any, n: Any) -> Any:
    """By repeated squaring."""
    a = np.asarray(a)
    if a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")
    if n < 0 and a.dtype.kind not in "fc":
        raise TypeError("a negative power of an integer matrix is not supported; convert the matrix to floats")
    square, result = np.array(a, order="C"), np.empty(a.shape, a.dtype)
    if a.dtype.kind in "fc" and a.dtype != np.float16 and n < 0:
        square[...] = np.linalg.inv(a)
    result[...] = np.eye(a.shape[-1], dtype=a.dtype)
    left, is_started = abs(int(n)), False
    while left:
        if left & 1:
            if is_started:
                result[...] = result @ square
            else:
                result[...], is_started = square, True
        left >>= 1
        if left:
            square[...] = square @ square
    return result


def _matrix_norm(x: Any, ord: Any, axes: Any, keepdims: Any) -> Any:
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = np.linalg.svdvals(matrices)
    elif ord in (1, -1, np.inf, -np.inf):
        sizes = np.sum(abs(matrices), -2 if ord in (1, -1) else -1)
    else:
        raise ValueError("Invalid norm order for matrices.")
    if ord == "nuc":
        result = np.sum(sizes, -1)
    elif ord > 0 and MAX_NORM_OF_NOTHING_IS_ZERO:
        result = np.max(sizes, -1, initial=0)
    else:
        result = np.max(sizes, -1) if ord > 0 else np.min(sizes, -1)
    return np.expand_dims(result, axes) if keepdims else result


@routine(Group.LINEAR_ALGEBRA, "linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    x = x if x.dtype.kind in "fc" else x.astype(np.float64)
    is_vector = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or ord == (2 if is_vector else "fro"):
        return np.sqrt(np.sum((np.conj(x) * x).real, axis, keepdims=keepdims))
    if not is_vector:
        return _matrix_norm(x, ord, (0, 1) if axis is None else axis, keepdims)
    sizes = abs(x)
    if ord == np.inf and MAX_NORM_OF_NOTHING_IS_ZERO:
        return np.max(sizes, axis, keepdims=keepdims, initial=0)
    if ord == np.inf or ord == -np.inf:
        return np.max(sizes, axis, keepdims=keepdims) if ord > 0 else np.min(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis, sizes.dtype, keepdims=keepdims)
    return np.sum(sizes**ord, axis, keepdims=keepdims) ** (1.0 / ord)
