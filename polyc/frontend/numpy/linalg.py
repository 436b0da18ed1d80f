"""`np.linalg`, as plain loops in the supported part of Python. The scheduler tiles them like any others."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.numpy.table import Group, routine, unsupported
from polyc.graph.probes import MAX_NORM_OF_NOTHING_IS_ZERO

#: The columns that LU factorizes before it updates the rest of the matrix.
PANEL = 32


def _inexact(*arrays: Any) -> Any:
    """The dtype of a factorization's result."""
    if any([a.dtype == np.float16 for a in arrays]):
        unsupported("NumPy does not factorize in float16")
    return np.result_type(*[a.dtype if a.dtype.kind in "fc" else np.float64 for a in arrays])


def _working_copy(a: Any, dtype: Any) -> Any:
    """NumPy factorizes in double precision, whatever the input."""
    if a.ndim != 2:
        unsupported("np.linalg is supported on single matrices")
    if a.shape[0] != a.shape[1]:
        raise ValueError("the matrix must be square")
    return np.array(a, np.result_type(dtype, np.float64), order="C")


@routine(Group.LINEAR_ALGEBRA, "linalg.cholesky", loops=True)
def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    a = np.asarray(a)
    dtype = _inexact(a)
    low = _working_copy(np.tril(a.T if upper else a), dtype)
    for i in range(len(low)):
        for j in range(i):
            low[i, j] -= low[i, :j] @ np.conj(low[j, :j])
            low[i, j] /= low[j, j].real
        low[i, i] -= low[i, :i] @ np.conj(low[i, :i])
        low[i, i] = np.sqrt(np.maximum(low[i, i].real, 0))
    # A pivot that was not positive has left a zero. Testing afterwards keeps the loops above affine.
    if np.any(np.diagonal(low) == 0):
        raise ValueError("Matrix is not positive definite")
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
    factors = _working_copy(a, dtype)
    if b.ndim not in (1, 2):
        unsupported("np.linalg.solve is supported on a vector or a matrix of right-hand sides")
    if len(b) != len(a):
        raise ValueError("the right-hand side does not fit the matrix")
    rows, _ = _factorize(factors)
    if np.any(np.diagonal(factors) == 0):
        raise ValueError("Singular matrix")
    x = np.array(b[rows], factors.dtype, order="C")
    for i in range(len(x)):
        x[i] -= factors[i, :i] @ x[:i]
    for i in range(len(x) - 1, -1, -1):
        x[i] -= factors[i, i + 1 :] @ x[i + 1 :]
        x[i] /= factors[i, i]
    return np.asarray(x, dtype)


@routine(Group.LINEAR_ALGEBRA, "linalg.inv", loops=True)
def inv(a: Any) -> Any:
    a = np.asarray(a)
    return np.linalg.solve(a, np.eye(len(a), dtype=a.dtype))


@routine(Group.LINEAR_ALGEBRA, "linalg.det", loops=True)
def det(a: Any) -> Any:
    a = np.asarray(a)
    dtype = _inexact(a)
    factors = _working_copy(a, dtype)
    result = factors.dtype.type(_factorize(factors)[1])
    for i in range(len(a)):
        result *= factors[i, i]
    return dtype.type(result)


@routine(Group.LINEAR_ALGEBRA, "linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = np.asarray(x)
    x = x if x.dtype.kind in "fc" else x.astype(np.float64)
    is_vector = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or ord == (2 if is_vector else "fro"):
        return np.sqrt(np.sum((np.conj(x) * x).real, axis, keepdims=keepdims))
    if not is_vector:
        unsupported("the only norm of a matrix that is supported is Frobenius's")
    sizes = abs(x)
    if ord == np.inf and MAX_NORM_OF_NOTHING_IS_ZERO:
        return np.max(sizes, axis, keepdims=keepdims, initial=0)
    if ord == np.inf or ord == -np.inf:
        return np.max(sizes, axis, keepdims=keepdims) if ord > 0 else np.min(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis, sizes.dtype, keepdims=keepdims)
    return np.sum(sizes**ord, axis, keepdims=keepdims) ** (1.0 / ord)
