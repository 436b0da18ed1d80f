"""Tensor contractions, convolutions, and matrix products over other semirings."""

import numpy as np

from benchmarks.kernels.workload import prange, workload

_PRODUCT = {"m": (5, 20, 60, 200, 900), "n": (9, 25, 70, 220, 1000), "p": (7, 30, 80, 240, 1100)}


@workload(
    dimensions={"m": (3, 5, 8, 16, 36), "n": (2, 4, 7, 14, 28)},
    inputs=lambda new, m, n: (new.real(m, n, m, n), new.real(m, n, m, n), new.output(m, m, m, m)),
    operations=lambda m, n: 2 * m**4 * n**2,
)
def contraction(A, B, C):
    """C[a, b, c, d] = sum of A[a, e, b, f] B[d, f, c, e], as in coupled-cluster methods."""
    m = A.shape[0]
    n = A.shape[1]
    for a in prange(m):
        for b in range(m):
            for c in range(m):
                for d in range(m):
                    C[a, b, c, d] = 0.0
                    for e in range(n):
                        for f in range(n):
                            C[a, b, c, d] += A[a, e, b, f] * B[d, f, c, e]


@workload(
    dimensions={"n": (4, 10, 24, 70, 220), "rank": (5, 8, 16, 32, 60)},
    inputs=lambda new, n, rank: (new.real(n, n, n), new.real(n, rank), new.real(n, rank), new.output(n, rank)),
    operations=lambda n, rank: 2 * n**3 * rank,
)
def mttkrp(T, B, C, M):
    """A matricized tensor times a Khatri-Rao product: M[i, r] = sum of T[i, j, k] B[j, r] C[k, r]."""
    m, n, p = T.shape
    for i in prange(m):
        for r in range(M.shape[1]):
            M[i, r] = 0.0
            for j in range(n):
                for k in range(p):
                    M[i, r] += T[i, j, k] * B[j, r] * C[k, r]


@workload(
    dtype="float32",
    dimensions={"batch": (2, 1, 1, 2, 4), "channels": (3, 4, 12, 32, 96), "n": (4, 10, 14, 28, 56)},
    inputs=lambda new, batch, channels, n: (
        new.real(batch, channels, n + 2, n + 2),
        new.real(channels, channels, 3, 3),
        new.real(channels),
        new.output(batch, channels, n, n),
    ),
    operations=lambda batch, channels, n: 18 * batch * channels**2 * n**2,
)
def conv2d(image, weights, bias, out):
    """A convolution layer in NCHW layout, without padding."""
    batch, filters, height, width = out.shape
    for b in range(batch):
        for f in prange(filters):
            for y in range(height):
                for x in range(width):
                    total = bias[f]
                    for c in range(weights.shape[1]):
                        for u in range(weights.shape[2]):
                            for v in range(weights.shape[3]):
                                total += image[b, c, y + u, x + v] * weights[f, c, u, v]
                    out[b, f, y, x] = total


@workload(
    dtype="float32",
    dimensions={"n": (19, 300, 3000, 100_000, 4_000_000), "taps": (5, 15, 31, 63, 255)},
    inputs=lambda new, n, taps: (new.real(taps), new.real(n + taps - 1), new.output(n)),
    operations=lambda n, taps: 2 * n * taps,
)
def fir(h, x, y):
    """The convolution of a long signal with a short response."""
    taps = h.shape[0]
    for t in prange(y.shape[0]):
        y[t] = 0.0
        for k in range(taps):
            y[t] += h[k] * x[t + taps - 1 - k]


@workload(
    "min-plus",
    dtype="float32",
    dimensions=_PRODUCT,
    inputs=lambda new, m, n, p: (new.positive(m, p), new.positive(p, n), 2 * new.positive(m, n)),
    operations=lambda m, n, p: 2 * m * n * p,
)
def min_plus(A, B, C):
    """C = C + A B in the tropical semiring: shortest paths through one more vertex."""
    m, n = C.shape
    for i in prange(m):
        for j in range(n):
            for k in range(A.shape[1]):
                C[i, j] = min(C[i, j], A[i, k] + B[k, j])


@workload(
    "max-min",
    dtype="int32",
    dimensions=_PRODUCT,
    inputs=lambda new, m, n, p: (new.integers(0, 10**6, m, p), new.integers(0, 10**6, p, n), new.output(m, n)),
    operations=lambda m, n, p: 2 * m * n * p,
)
def max_min(A, B, C):
    """C = A B in the bottleneck semiring: widest paths through one vertex."""
    m, n = C.shape
    for i in prange(m):
        for j in range(n):
            C[i, j] = 0
            for k in range(A.shape[1]):
                C[i, j] = max(C[i, j], min(A[i, k], B[k, j]))


@workload(
    "int8-gemm",
    dtype="int32",
    dimensions=_PRODUCT,
    inputs=lambda new, m, n, p: (
        (new.integers(-128, 128, m, p, dtype="int8"), new.integers(-128, 128, p, n, dtype="int8"), new.output(m, n))
    ),
    operations=lambda m, n, p: 2 * m * n * p,
)
def int8_gemm(A, B, C):
    """The product of 8-bit matrices, summed in 32 bits."""
    m, n = C.shape
    for i in prange(m):
        for j in range(n):
            C[i, j] = 0
            for k in range(A.shape[1]):
                C[i, j] += np.int32(A[i, k]) * np.int32(B[k, j])
