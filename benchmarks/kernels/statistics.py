"""Statistics, distances and interactions between all pairs."""

import math

import numpy as np

from benchmarks.kernels.workload import prange, workload

_SAMPLES = {"m": (5, 28, 80, 240, 1200), "n": (9, 32, 100, 260, 1400)}


@workload(
    polybench=True,
    dimensions=_SAMPLES,
    inputs=lambda new, m, n: (new.positive(n, m), new.output(m), new.output(m, m)),
    operations=lambda m, n: m * (m + 3) * n,
)
def covariance(X, mean, C):
    """The sample covariance of the columns of X, which are centred in place."""
    n, m = X.shape
    for j in prange(m):
        mean[j] = 0.0
        for s in range(n):
            mean[j] += X[s, j]
        mean[j] /= n
    for s in prange(n):
        for j in range(m):
            X[s, j] -= mean[j]
    for i in prange(m):
        for j in range(i, m):
            C[i, j] = 0.0
            for s in range(n):
                C[i, j] += X[s, i] * X[s, j]
            C[i, j] /= n - 1
            C[j, i] = C[i, j]


@workload(
    polybench=True,
    dimensions=_SAMPLES,
    inputs=lambda new, m, n: (new.positive(n, m), new.output(m), new.output(m), new.output(m, m)),
    operations=lambda m, n: m * (m + 5) * n,
)
def correlation(X, mean, norm, C):
    """Pearson's correlation of the columns of X, which are centred and scaled to unit length in place."""
    n, m = X.shape
    for j in prange(m):
        mean[j] = 0.0
        for s in range(n):
            mean[j] += X[s, j]
        mean[j] /= n
    for j in prange(m):
        norm[j] = 0.0
        for s in range(n):
            norm[j] += (X[s, j] - mean[j]) * (X[s, j] - mean[j])
        norm[j] = math.sqrt(norm[j]) if norm[j] > 0.0 else 1.0
    for s in prange(n):
        for j in range(m):
            X[s, j] = (X[s, j] - mean[j]) / norm[j]
    for i in prange(m):
        C[i, i] = 1.0
        for j in range(i + 1, m):
            C[i, j] = 0.0
            for s in range(n):
                C[i, j] += X[s, i] * X[s, j]
            C[j, i] = C[i, j]


_POINTS = {"m": (5, 30, 90, 400, 2000), "n": (9, 34, 110, 450, 2200), "d": (6, 12, 30, 100, 300)}


@workload(
    dimensions=_POINTS,
    inputs=lambda new, m, n, d: (new.real(m, d), new.real(n, d), new.output(m, n)),
    operations=lambda m, n, d: 3 * m * n * d,
)
def euclidean(X, Y, D):
    """D[i, j] = |X[i] - Y[j]| in the 2-norm."""
    for i in prange(X.shape[0]):
        for j in range(Y.shape[0]):
            squares = 0.0
            for k in range(X.shape[1]):
                difference = X[i, k] - Y[j, k]
                squares += difference * difference
            D[i, j] = math.sqrt(squares)


@workload(
    dtype="float32",
    dimensions=_POINTS,
    inputs=lambda new, m, n, d: (new.real(m, d), new.real(n, d), new.output(m, n)),
    operations=lambda m, n, d: 3 * m * n * d,
)
def manhattan(X, Y, D):
    """D[i, j] = |X[i] - Y[j]| in the 1-norm."""
    for i in prange(X.shape[0]):
        for j in range(Y.shape[0]):
            D[i, j] = 0.0
            for k in range(X.shape[1]):
                D[i, j] += abs(X[i, k] - Y[j, k])


@workload(
    dtype="float32",
    dimensions={"n": (11, 60, 250, 2000, 12000)},
    inputs=lambda new, n: (np.float32(0.01), new.real(n, 3), new.positive(n), new.output(n, 3)),
    operations=lambda n: 18 * n * n,
)
def nbody(softening, position, mass, acceleration):
    """Softened gravitational accelerations, by direct summation."""
    n = mass.shape[0]
    for i in prange(n):
        ax = np.float32(0.0)
        ay = np.float32(0.0)
        az = np.float32(0.0)
        for j in range(n):
            dx = position[j, 0] - position[i, 0]
            dy = position[j, 1] - position[i, 1]
            dz = position[j, 2] - position[i, 2]
            squared = dx * dx + dy * dy + dz * dz + softening
            pull = mass[j] / (squared * np.sqrt(squared))
            ax += pull * dx
            ay += pull * dy
            az += pull * dz
        acceleration[i, 0] = ax
        acceleration[i, 1] = ay
        acceleration[i, 2] = az
