"""Products of matrices and vectors."""

import numpy as np

from benchmarks.kernels import library
from benchmarks.kernels.workload import prange, workload

ALPHA, BETA = 1.25, 0.75
_PANEL = {"m": (5, 20, 60, 200, 1000), "n": (7, 30, 80, 240, 1200)}
_TALL = {"m": (5, 38, 116, 390, 1900), "n": (7, 42, 124, 410, 2100)}
_SQUARE = {"n": (9, 40, 120, 400, 2000)}


@workload(
    polybench=True,
    dimensions={"m": (5, 20, 60, 200, 1000), "n": (9, 25, 70, 220, 1100), "p": (7, 30, 80, 240, 1200)},
    inputs=lambda new, m, n, p: (ALPHA, BETA, new.real(m, p), new.real(p, n), new.real(m, n)),
    operations=lambda m, n, p: 2 * m * n * p,
    library=library.gemm,
)
def gemm(alpha, beta, A, B, C):
    """C = alpha A B + beta C."""
    m, n = C.shape
    for i in prange(m):
        for j in range(n):
            C[i, j] *= beta
        for k in range(A.shape[1]):
            for j in range(n):
                C[i, j] += alpha * A[i, k] * B[k, j]


@workload(
    "2mm",
    polybench=True,
    dimensions={
        "m": (4, 16, 40, 180, 800),
        "n": (5, 18, 50, 190, 900),
        "p": (6, 22, 70, 210, 1100),
        "q": (9, 24, 80, 220, 1200),
    },
    inputs=lambda new, m, n, p, q: (
        (ALPHA, BETA, new.real(m, p), new.real(p, n), new.real(n, q), new.output(m, n), new.real(m, q))
    ),
    operations=lambda m, n, p, q: 2 * m * n * (p + q),
    library=library.two_products,
)
def two_products(alpha, beta, A, B, C, AB, D):
    """D = (alpha A B) C + beta D."""
    m, n = AB.shape
    for i in prange(m):
        for j in range(n):
            AB[i, j] = 0.0
            for k in range(A.shape[1]):
                AB[i, j] += alpha * A[i, k] * B[k, j]
    for i in prange(m):
        for j in range(D.shape[1]):
            D[i, j] *= beta
            for k in range(n):
                D[i, j] += AB[i, k] * C[k, j]


@workload(
    "3mm",
    polybench=True,
    dimensions={
        "m": (4, 16, 40, 180, 800),
        "n": (5, 18, 50, 190, 900),
        "p": (6, 20, 60, 200, 1000),
        "q": (9, 22, 70, 210, 1100),
        "r": (7, 24, 80, 220, 1200),
    },
    inputs=lambda new, m, n, p, q, r: (
        *(new.real(m, p), new.real(p, n), new.real(n, r), new.real(r, q)),
        *(new.output(m, n), new.output(n, q), new.output(m, q)),
    ),
    operations=lambda m, n, p, q, r: 2 * n * (m * p + q * r + m * q),
    library=library.three_products,
)
def three_products(A, B, C, D, AB, CD, G):
    """G = (A B) (C D)."""
    m, n = AB.shape
    q = G.shape[1]
    for i in prange(m):
        for j in range(n):
            AB[i, j] = 0.0
            for k in range(A.shape[1]):
                AB[i, j] += A[i, k] * B[k, j]
    for i in prange(n):
        for j in range(q):
            CD[i, j] = 0.0
            for k in range(C.shape[1]):
                CD[i, j] += C[i, k] * D[k, j]
    for i in prange(m):
        for j in range(q):
            G[i, j] = 0.0
            for k in range(n):
                G[i, j] += AB[i, k] * CD[k, j]


@workload(
    polybench=True,
    dimensions=_PANEL,
    inputs=lambda new, m, n: (ALPHA, BETA, new.real(m, m), new.real(m, n), new.real(m, n)),
    operations=lambda m, n: 2 * m * m * n,
    elements=lambda m, n: m * m / 2 + 2 * m * n,
    library=library.symm,
)
def symm(alpha, beta, A, B, C):
    """C = alpha A B + beta C for a symmetric A. Each stored A[i, k], k < i, also stands for A[k, i]."""
    m, n = C.shape
    for i in range(m):
        for j in prange(n):
            below = 0.0
            for k in range(i):
                below += A[i, k] * B[k, j]
                C[k, j] += alpha * A[i, k] * B[i, j]
            C[i, j] = alpha * (below + A[i, i] * B[i, j]) + beta * C[i, j]


@workload(
    polybench=True,
    dimensions=_PANEL,
    inputs=lambda new, m, n: (ALPHA, BETA, new.real(n, m), new.real(n, n)),
    operations=lambda m, n: m * n * (n + 1),
    elements=lambda m, n: m * n + n * n / 2,
    library=library.syrk,
)
def syrk(alpha, beta, A, C):
    """The lower triangle of C = alpha A A' + beta C."""
    n, m = A.shape
    for i in prange(n):
        for j in range(i + 1):
            C[i, j] *= beta
        for k in range(m):
            for j in range(i + 1):
                C[i, j] += alpha * A[i, k] * A[j, k]


@workload(
    polybench=True,
    dimensions=_PANEL,
    inputs=lambda new, m, n: (ALPHA, BETA, new.real(n, m), new.real(n, m), new.real(n, n)),
    operations=lambda m, n: 2 * m * n * (n + 1),
    elements=lambda m, n: 2 * m * n + n * n / 2,
    library=library.syr2k,
)
def syr2k(alpha, beta, A, B, C):
    """The lower triangle of C = alpha A B' + alpha B A' + beta C."""
    n, m = A.shape
    for i in prange(n):
        for j in range(i + 1):
            C[i, j] *= beta
        for k in range(m):
            for j in range(i + 1):
                C[i, j] += alpha * A[i, k] * B[j, k] + alpha * B[i, k] * A[j, k]


@workload(
    polybench=True,
    dimensions=_PANEL,
    inputs=lambda new, m, n: (ALPHA, new.real(m, m), new.real(m, n)),
    operations=lambda m, n: m * m * n,
    elements=lambda m, n: m * m / 2 + m * n,
    library=library.trmm,
)
def trmm(alpha, L, B):
    """B = alpha L' B for a unit lower triangular L."""
    m, n = B.shape
    for i in range(m):
        for j in prange(n):
            for k in range(i + 1, m):
                B[i, j] += L[k, i] * B[k, j]
            B[i, j] *= alpha


@workload(
    polybench=True,
    dimensions=_SQUARE,
    inputs=lambda new, n: (ALPHA, BETA, new.real(n, n), *(new.real(n) for _ in range(8))),
    operations=lambda n: 8 * n * n,
)
def gemver(alpha, beta, A, u1, v1, u2, v2, y, z, x, w):
    """A += u1 v1' + u2 v2'; x += beta A' y + z; w += alpha A x."""
    n = A.shape[0]
    for i in prange(n):
        for j in range(n):
            A[i, j] += u1[i] * v1[j] + u2[i] * v2[j]
    for i in prange(n):
        for j in range(n):
            x[i] += beta * A[j, i] * y[j]
    for i in range(n):
        x[i] += z[i]
    for i in prange(n):
        for j in range(n):
            w[i] += alpha * A[i, j] * x[j]


@workload(
    polybench=True,
    dimensions={"n": (9, 30, 90, 250, 1300)},
    inputs=lambda new, n: (ALPHA, BETA, new.real(n, n), new.real(n, n), new.real(n), new.output(n)),
    operations=lambda n: 4 * n * n,
)
def gesummv(alpha, beta, A, B, x, y):
    """y = alpha A x + beta B x."""
    n = A.shape[0]
    for i in prange(n):
        ax = 0.0
        bx = 0.0
        for j in range(n):
            ax += A[i, j] * x[j]
            bx += B[i, j] * x[j]
        y[i] = alpha * ax + beta * bx


@workload(
    polybench=True,
    dimensions=_TALL,
    inputs=lambda new, m, n: (new.real(m, n), new.real(n), new.output(m), new.output(n)),
    operations=lambda m, n: 4 * m * n,
)
def atax(A, x, Ax, y):
    """y = A' (A x)."""
    m, n = A.shape
    for j in range(n):
        y[j] = 0.0
    for i in range(m):
        Ax[i] = 0.0
        for j in range(n):
            Ax[i] += A[i, j] * x[j]
        for j in range(n):
            y[j] += A[i, j] * Ax[i]


@workload(
    polybench=True,
    dimensions=_TALL,
    inputs=lambda new, m, n: (new.real(n, m), new.real(m), new.real(n), new.output(n), new.output(m)),
    operations=lambda m, n: 4 * m * n,
)
def bicg(A, p, r, q, s):
    """The two products of a biconjugate gradient step: q = A p and s = A' r."""
    n, m = A.shape
    for j in range(m):
        s[j] = 0.0
    for i in range(n):
        q[i] = 0.0
        for j in range(m):
            q[i] += A[i, j] * p[j]
            s[j] += A[i, j] * r[i]


@workload(
    polybench=True,
    dimensions=_SQUARE,
    inputs=lambda new, n: (new.real(n, n), *(new.real(n) for _ in range(4))),
    operations=lambda n: 4 * n * n,
)
def mvt(A, u, v, x, y):
    """x += A u and y += A' v."""
    n = A.shape[0]
    for i in prange(n):
        for j in range(n):
            x[i] += A[i, j] * u[j]
    for i in prange(n):
        for j in range(n):
            y[i] += A[j, i] * v[j]


@workload(
    polybench=True,
    dimensions={"m": (3, 10, 25, 50, 150), "n": (4, 8, 20, 40, 140), "p": (5, 12, 30, 60, 160)},
    inputs=lambda new, m, n, p: (new.real(m, n, p), new.real(p, p)),
    operations=lambda m, n, p: 2 * m * n * p * p,
)
def doitgen(T, C):
    """Multiply the last axis of T by C, in place."""
    m, n, p = T.shape
    fibre = np.empty(p, T.dtype)
    for a in range(m):
        for b in range(n):
            for j in prange(p):
                fibre[j] = 0.0
                for k in range(p):
                    fibre[j] += T[a, b, k] * C[k, j]
            for j in range(p):
                T[a, b, j] = fibre[j]
