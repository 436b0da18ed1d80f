"""Factorizations and linear solvers."""

import math

import numpy as np

from benchmarks.kernels import library
from benchmarks.kernels.workload import prange, workload

_SQUARE = {"n": (9, 40, 120, 400, 2000)}


@workload(
    polybench=True,
    dimensions=_SQUARE,
    inputs=lambda new, n: (new.dominant(n),),
    operations=lambda n: n**3 / 3,
    elements=lambda n: n * n / 2,
    library=library.potrf,
)
def cholesky(A):
    """A = L L', row by row (Cholesky-Banachiewicz). L replaces the lower triangle."""
    for i in range(A.shape[0]):
        for j in range(i):
            for k in range(j):
                A[i, j] -= A[i, k] * A[j, k]
            A[i, j] /= A[j, j]
        for k in range(i):
            A[i, i] -= A[i, k] * A[i, k]
        A[i, i] = math.sqrt(A[i, i])


@workload(
    polybench=True,
    dimensions=_SQUARE,
    inputs=lambda new, n: (new.dominant(n),),
    operations=lambda n: 2 * n**3 / 3,
    library=library.getrf,
    convert_library_result=library.crout_to_doolittle,
)
def lu(A):
    """A = L U in place, row by row (Doolittle), without pivoting."""
    n = A.shape[0]
    for i in range(n):
        for j in range(i):
            for k in range(j):
                A[i, j] -= A[i, k] * A[k, j]
            A[i, j] /= A[j, j]
        for j in prange(i, n):
            for k in range(i):
                A[i, j] -= A[i, k] * A[k, j]


@workload(
    polybench=True,
    dimensions=_SQUARE,
    inputs=lambda new, n: (new.dominant(n), new.real(n), new.output(n)),
    operations=lambda n: 2 * n**3 / 3 + 2 * n * n,
    library=library.getrf_and_solve,
    convert_library_result=library.crout_to_doolittle,
)
def ludcmp(A, b, x):
    """Solve A x = b: factor A = L U in place, then solve L y = b and U x = y."""
    n = A.shape[0]
    for i in range(n):
        for j in range(i):
            rest = A[i, j]
            for k in range(j):
                rest -= A[i, k] * A[k, j]
            A[i, j] = rest / A[j, j]
        for j in prange(i, n):
            rest = A[i, j]
            for k in range(i):
                rest -= A[i, k] * A[k, j]
            A[i, j] = rest
    y = np.empty(n, A.dtype)
    for i in range(n):
        rest = b[i]
        for k in range(i):
            rest -= A[i, k] * y[k]
        y[i] = rest
    for i in range(n - 1, -1, -1):
        rest = y[i]
        for k in range(i + 1, n):
            rest -= A[i, k] * x[k]
        x[i] = rest / A[i, i]


@workload(
    polybench=True,
    dimensions=_SQUARE,
    inputs=lambda new, n: (new.dominant(n), new.real(n), new.output(n)),
    operations=lambda n: n * n,
    elements=lambda n: n * n / 2 + 2 * n,
    library=library.trsv,
)
def trisolv(L, b, x):
    """Solve L x = b by forward substitution."""
    for i in range(L.shape[0]):
        x[i] = b[i]
        for k in range(i):
            x[i] -= L[i, k] * x[k]
        x[i] /= L[i, i]


@workload(
    polybench=True,
    dimensions=_SQUARE,
    inputs=lambda new, n: (new.real(n) / (2 * n), new.output(n)),
    operations=lambda n: 2 * n * n,
)
def durbin(r, y):
    """Solve the Yule-Walker equations T y = -r, where T is symmetric Toeplitz with first row (1, r[0], r[1], ...)."""
    n = r.shape[0]
    updated = np.empty(n, r.dtype)
    reflection = -r[0]
    error = 1.0
    y[0] = reflection
    for k in range(1, n):
        error *= 1.0 - reflection * reflection
        residual = r[k]
        for i in range(k):
            residual += r[k - 1 - i] * y[i]
        reflection = -residual / error
        for i in range(k):
            updated[i] = y[i] + reflection * y[k - 1 - i]
        for i in range(k):
            y[i] = updated[i]
        y[k] = reflection


@workload(
    polybench=True,
    # PolyBench's two extents, swapped: with more columns than rows, the last columns of Q would be rounding noise.
    dimensions={"m": (9, 30, 80, 240, 1200), "n": (5, 20, 60, 200, 1000)},
    inputs=lambda new, m, n: (new.real(m, n), new.output(m, n), new.zeros(n, n)),
    operations=lambda m, n: 2 * m * n * n,
    elements=lambda m, n: 2 * m * n + n * n / 2,
)
def gramschmidt(A, Q, R):
    """A = Q R by modified Gram-Schmidt. A is overwritten."""
    m, n = A.shape
    for k in range(n):
        squares = 0.0
        for i in range(m):
            squares += A[i, k] * A[i, k]
        R[k, k] = math.sqrt(squares)
        for i in range(m):
            Q[i, k] = A[i, k] / R[k, k]
        for j in prange(k + 1, n):
            R[k, j] = 0.0
            for i in range(m):
                R[k, j] += Q[i, k] * A[i, j]
            for i in range(m):
                A[i, j] -= Q[i, k] * R[k, j]


@workload(
    dimensions={"m": (7, 20, 60, 200, 1000), "n": (9, 30, 80, 240, 1200)},
    inputs=lambda new, m, n: (new.dominant(m), new.real(m, n)),
    operations=lambda m, n: m * m * n,
    elements=lambda m, n: m * m / 2 + m * n,
    library=library.trsm,
)
def trsm(L, B):
    """Solve L X = B for many right-hand sides. X replaces B."""
    m, n = B.shape
    for i in range(m):
        for j in prange(n):
            for k in range(i):
                B[i, j] -= L[i, k] * B[k, j]
            B[i, j] /= L[i, i]


@workload(
    dimensions={"n": (9, 40, 120, 400, 1600)},
    inputs=lambda new, n: (new.dominant(n), new.output(n)),
    operations=lambda n: n**3 / 3,
    elements=lambda n: n * n / 2,
)
def ldlt(A, d):
    """A = L diag(d) L', column by column. The unit triangular L replaces the strict lower triangle."""
    n = A.shape[0]
    for j in range(n):
        d[j] = A[j, j]
        for k in range(j):
            d[j] -= A[j, k] * A[j, k] * d[k]
        for i in prange(j + 1, n):
            for k in range(j):
                A[i, j] -= A[i, k] * A[j, k] * d[k]
            A[i, j] /= d[j]


@workload(
    dimensions={"m": (9, 40, 100, 300, 1100), "n": (6, 24, 70, 200, 700)},
    inputs=lambda new, m, n: (new.real(m, n), new.output(n)),
    operations=lambda m, n: 2 * n * n * (m - n / 3),
)
def householder(A, diagonal):
    """A = Q R by reflections. Their vectors replace the lower trapezoid, and R the strict upper triangle."""
    m, n = A.shape
    for k in range(n):
        squares = 0.0
        for i in range(k, m):
            squares += A[i, k] * A[i, k]
        diagonal[k] = -math.sqrt(squares) if A[k, k] > 0.0 else math.sqrt(squares)
        half_norm = squares - A[k, k] * diagonal[k]
        A[k, k] -= diagonal[k]
        for j in prange(k + 1, n):
            projection = 0.0
            for i in range(k, m):
                projection += A[i, k] * A[i, j]
            projection /= half_norm
            for i in range(k, m):
                A[i, j] -= projection * A[i, k]
