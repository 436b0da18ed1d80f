"""Compile a few plain kernels, check them against NumPy, and print the speed-ups."""

from time import perf_counter

import numpy as np

import polyc


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            C[i, j] = 0.0
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def matmul_in_numpy(A, B, C):
    np.matmul(A, B, out=C)


def shortest_paths(D):
    n = len(D)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                D[i, j] = min(D[i, j], D[i, k] + D[k, j])


def shortest_paths_in_numpy(D):
    for k in range(len(D)):
        np.minimum(D, D[:, k, None] + D[k], out=D)


def heat(steps, A, B):
    for t in range(steps):
        B[1:-1, 1:-1] = 0.2 * (A[1:-1, 1:-1] + A[1:-1, :-2] + A[1:-1, 2:] + A[:-2, 1:-1] + A[2:, 1:-1])
        A[1:-1, 1:-1] = 0.2 * (B[1:-1, 1:-1] + B[1:-1, :-2] + B[1:-1, 2:] + B[:-2, 1:-1] + B[2:, 1:-1])


def softmax(x, y):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    y[:] = e / e.sum(axis=-1, keepdims=True)


def run(function, arguments):
    """The best time of three runs on copies of the arguments, and what the last one left in them."""
    times = []
    for _ in range(3):
        copies = [np.copy(value) if isinstance(value, np.ndarray) else value for value in arguments]
        start = perf_counter()
        function(*copies)
        times.append(perf_counter() - start)
    return min(times), copies


def main():
    random = np.random.default_rng(0).random
    demos = [
        ("heat equation, NumPy slices", heat, heat, (25, random((1000, 1000)), random((1000, 1000)))),
        ("softmax, NumPy expression", softmax, softmax, (random((4096, 1000), "f"), np.zeros((4096, 1000), "f"))),
        ("shortest paths, three loops", shortest_paths, shortest_paths_in_numpy, (random((600, 600)),)),
        ("matrix product, three loops", matmul, matmul_in_numpy, tuple(random((3, 1009, 1009)))),
    ]
    machine = polyc.machine()
    print(f"{machine.name}: {machine.cores} cores, {machine.vector_bits}-bit vectors\n")
    print(f"{'':30}{'compile':>10}{'NumPy':>12}{'polyc':>12}{'speed-up':>10}")
    for title, function, in_numpy, arguments in demos:
        start = perf_counter()
        kernel = polyc.jit(function).kernel(*arguments)
        compile_seconds = perf_counter() - start
        ours, results = run(kernel, arguments)
        theirs, expected = run(in_numpy, arguments)
        for result, reference in zip(results, expected):
            np.testing.assert_allclose(result, reference, rtol=1e-5 if np.asarray(result).itemsize == 4 else 1e-10)
        print(f"{title:30}{compile_seconds:8.2f} s{theirs * 1e3:9.1f} ms{ours * 1e3:9.1f} ms{theirs / ours:9.1f}x")
    print("\nEvery result agrees with NumPy. NumPy's matrix product is a call to its BLAS.")


if __name__ == "__main__":
    main()
