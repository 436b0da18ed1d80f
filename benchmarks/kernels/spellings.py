"""The same computations, written in the different ways that people write them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.kernels import KERNELS, library
from benchmarks.kernels.workload import Workload


def ijk(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def ikj(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
    for i in range(C.shape[0]):
        for k in range(A.shape[1]):
            for j in range(C.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def jik(A, B, C):
    for j in range(C.shape[1]):
        for i in range(C.shape[0]):
            C[i, j] = 0.0
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def jki(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
    for j in range(C.shape[1]):
        for k in range(A.shape[1]):
            for i in range(C.shape[0]):
                C[i, j] += A[i, k] * B[k, j]


def kij(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
    for k in range(A.shape[1]):
        for i in range(C.shape[0]):
            for j in range(C.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def kji(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
    for k in range(A.shape[1]):
        for j in range(C.shape[1]):
            for i in range(C.shape[0]):
                C[i, j] += A[i, k] * B[k, j]


def scalar_accumulator(A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            total = 0.0
            for k in range(A.shape[1]):
                total = total + A[i, k] * B[k, j]
            C[i, j] = total


def temporaries(A, B, C):
    m, n = C.shape
    row = np.empty(n, C.dtype)
    for i in range(m):
        for j in range(n):
            row[j] = 0.0
        for k in range(A.shape[1]):
            a = A[i, k]
            for j in range(n):
                term = a * B[k, j]
                row[j] = term + row[j]
        for j in range(n):
            C[i, j] = row[j]


def transposed_left(At, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
            for k in range(B.shape[0]):
                C[i, j] += At[k, i] * B[k, j]


def transposed_right(A, Bt, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] = 0.0
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * Bt[j, k]


def syrk_by_dot_products(alpha, beta, A, C):
    n, m = A.shape
    for i in range(n):
        for j in range(i + 1):
            total = 0.0
            for k in range(m):
                total += A[i, k] * A[j, k]
            C[i, j] = alpha * total + beta * C[i, j]


def syrk_with_condition(alpha, beta, A, C):
    n, m = A.shape
    for j in range(n):
        for i in range(n):
            if j <= i:
                C[i, j] *= beta
                for k in range(m):
                    C[i, j] += alpha * A[i, k] * A[j, k]


def lu_right_looking(A):
    n = A.shape[0]
    for k in range(n):
        for i in range(k + 1, n):
            A[i, k] /= A[k, k]
        for i in range(k + 1, n):
            for j in range(k + 1, n):
                A[i, j] -= A[i, k] * A[k, j]


def lu_by_elimination(A):
    n = A.shape[0]
    for k in range(n):
        for i in range(k + 1, n):
            multiplier = A[i, k] / A[k, k]
            A[i, k] = multiplier
            for j in range(k + 1, n):
                A[i, j] -= multiplier * A[k, j]


def cholesky_right_looking(A):
    n = A.shape[0]
    for k in range(n):
        A[k, k] = math.sqrt(A[k, k])
        for i in range(k + 1, n):
            A[i, k] /= A[k, k]
        for i in range(k + 1, n):
            for j in range(k + 1, i + 1):
                A[i, j] -= A[i, k] * A[j, k]


def cholesky_with_accumulator(A):
    for i in range(A.shape[0]):
        for j in range(i + 1):
            total = 0.0
            for k in range(j):
                total += A[i, k] * A[j, k]
            if i == j:
                A[i, j] = math.sqrt(A[i, i] - total)
            else:
                A[i, j] = (A[i, j] - total) / A[j, j]


def product(function: Callable[..., None], dtype: str = "float64") -> Workload:
    """C = A B as `function` spells it. The LARGE sizes are primes, so no tile divides them."""
    return Workload(
        function.__name__,
        function,
        dimensions={"m": (5, 19, 61, 199, 997), "n": (9, 23, 71, 223, 1009), "p": (7, 29, 79, 239, 1013)},
        inputs=lambda new, m, n, p: (new.real(m, p), new.real(p, n), new.output(m, n)),
        operations=lambda m, n, p: 2 * m * n * p,
        dtype=dtype,
        library=library.product,
    )


def _respelled(name: str, *functions: Callable[..., None]) -> list[Workload]:
    original = KERNELS[name]
    return [original, *(replace(original, name=function.__name__, function=function) for function in functions)]


ORDERS = (ijk, ikj, jik, jki, kij, kji)

#: Computation -> its spellings.
SPELLINGS = {
    "product": [
        *map(product, (*ORDERS, scalar_accumulator, temporaries)),
        replace(
            product(transposed_left),
            inputs=lambda new, m, n, p: (new.real(p, m), new.real(p, n), new.output(m, n)),
            library=lambda At, B, C: library.product(At.T, B, C),
        ),
        replace(
            product(transposed_right),
            inputs=lambda new, m, n, p: (new.real(m, p), new.real(n, p), new.output(m, n)),
            library=lambda A, Bt, C: library.product(A, Bt.T, C),
        ),
    ],
    "syrk": _respelled("syrk", syrk_by_dot_products, syrk_with_condition),
    "lu": _respelled("lu", lu_right_looking, lu_by_elimination),
    "cholesky": _respelled("cholesky", cholesky_right_looking, cholesky_with_accumulator),
}
