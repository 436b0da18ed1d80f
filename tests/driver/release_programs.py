"""Programs whose tuning records and schedules were saved by the first release. Most are now translated otherwise."""

import numpy as np

import polyc


def exact_sum(A):
    t = 0
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            t += int(A[i, j]) * 3
    return t


def narrow_sum(A):
    t = np.int32(0)
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            t += A[i, j]
    return t


def power(A):
    return (A**3 + A**-2) @ A


def triangle(A):
    return np.tril(A) @ A


def factor(A):
    return np.linalg.cholesky(A) @ A


def determinant(A):
    return np.linalg.det(A @ A)


def softmax(A):
    e = np.exp(A - A.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attention(q, k, v):
    return softmax(q @ k.swapaxes(-1, -2)) @ v


PROGRAMS = (exact_sum, narrow_sum, power, triangle, factor, determinant, softmax)
HEADS = np.random.default_rng(0).random((3, 1, 2, 1024, 32), np.float32)


def argument(function, n=96):
    A = np.random.default_rng(0).random((n, n))
    if function in (exact_sum, narrow_sum):
        return (9 * A).astype(np.int64 if function is exact_sum else np.int32)
    return (A + A.T) / n + np.eye(n)


def program(function, n=96, **options):
    return polyc.program(function, argument(function, n), **options)
