"""What the export tests compile."""

import numpy as np

TAPS = np.array([0.25, 0.5, 0.25])


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            C[i, j] = 0.0
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def jacobi(steps, A, B):
    for t in range(steps):
        B[1:-1, 1:-1] = 0.25 * (A[:-2, 1:-1] + A[2:, 1:-1] + A[1:-1, :-2] + A[1:-1, 2:])
        A[1:-1, 1:-1] = B[1:-1, 1:-1]


def smooth(u, v, scale):
    v[:] = scale * (TAPS[0] * u[:-2] + TAPS[1] * u[1:-1] + TAPS[2] * u[2:])
    return v.sum(), v * 2


def axpy(alpha, X, Y):
    for j in range(X.shape[1]):
        for i in range(X.shape[0]):
            Y[i, j] += alpha * X[i, j]


def pick(n, x, positions):
    total = 0.0
    for i in range(n):
        total += x[positions[i]]
    return total


def spread(x, room):
    """Its scratch memory is as large as `room` says."""
    work = np.zeros(room)
    for i in range(x.shape[0]):
        work[int(x[i]) % room] += 1.0
    for i in range(x.shape[0]):
        x[i] = work[int(x[i]) % room]


def first_negative(x):
    for i in range(len(x)):
        if x[i] < 0:
            return i
    return -1


def corner(A, doubled):
    """The shape of its result depends on which side is shorter, and its code on the flag."""
    n = min(A.shape)
    return (A[:n, :n] * 2).T if doubled else A[:n, :n].T
