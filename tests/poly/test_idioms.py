"""Ordinary ways to write a loop that hide its structure: branches, scattering, channels, borders and scalars."""

from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.backend import target
from polyc.driver import compilation
from polyc.ir import For, If, Op, Select
from polyc.ir.traversal import find
from tests.poly.test_auto import _TINY_CACHES, AVX2, nests, register_tiles, scratch_bytes


def paths(D):
    for k in range(len(D)):
        for i in range(len(D)):
            for j in range(len(D)):
                if D[i, k] + D[k, j] < D[i, j]:
                    D[i, j] = D[i, k] + D[k, j]


def routes(D, P):
    for k in range(len(D)):
        for i in range(len(D)):
            for j in range(len(D)):
                d = D[i, k] + D[k, j]
                if d < D[i, j]:
                    D[i, j] = d
                    P[i, j] = k


def closure(A):
    for k in range(len(A)):
        for i in range(len(A)):
            for j in range(len(A)):
                A[i, j] = A[i, j] or (A[i, k] and A[k, j])


def common_subsequence(a, b, L):
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i] == b[j]:
                L[i + 1, j + 1] = L[i, j] + 1
            else:
                L[i + 1, j + 1] = max(L[i, j + 1], L[i + 1, j])


def polynomial_product(a, b, c):
    for i in range(len(a)):
        for j in range(len(b)):
            c[i + j] += a[i] * b[j]


def blur_colours(A, B):
    for i in range(B.shape[0]):
        for j in range(B.shape[1]):
            for c in range(3):
                s = 0.0
                for q in range(5):
                    s += A[i, j + q, c]
                B[i, j, c] = s


def blur_clamped(A, B):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            B[i, j] = A[i, max(j - 2, 0)] + A[i, min(j + 2, A.shape[1] - 1)]


def knapsack(w, T):
    for i in range(len(w)):
        for c in range(T.shape[1]):
            T[i + 1, c] = max(T[i, c], T[i, c - w[i]] + i)


def histogram(A, H):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            H[A[i, j]] += 1


def nearest(X, C, labels):
    for i in range(len(X)):
        best = 1e30
        for c in range(len(C)):
            d = 0.0
            for f in range(X.shape[1]):
                d += (X[i, f] - C[c, f]) ** 2
            if d < best:
                best = d
                labels[i] = c


def smoothing(steps, A, B):
    for _ in range(steps):
        for i in range(len(B)):
            s = 0.0
            for q in range(9):
                s += A[i + q]
            B[i] = s / 9
        A[4:-4] = B


def forces(P, F):
    for i in range(len(P)):
        for j in range(len(P)):
            r = 0.1
            for d in range(3):
                r += (P[j, d] - P[i, d]) ** 2
            for d in range(3):
                F[i, d] += (P[j, d] - P[i, d]) / r


def arguments(function, n):
    rng = np.random.default_rng(0)
    real, whole = lambda *shape: rng.random(shape), lambda most, *shape: rng.integers(0, most, shape, np.int32)
    return {
        paths: lambda: (np.where(real(n, n) < 0.02, np.nan, real(n, n)),),
        routes: lambda: (real(n, n), whole(1, n, n)),
        closure: lambda: (real(n, n) < 1 / n,),
        common_subsequence: lambda: (whole(4, n), whole(4, n + 3), whole(1, n + 1, n + 4)),
        polynomial_product: lambda: (real(3 * n), real(n), real(4 * n - 1)),
        blur_colours: lambda: (real(n, n + 4, 3), real(n, n, 3)),
        blur_clamped: lambda: (real(n, n), real(n, n)),
        knapsack: lambda: (whole(n, n), whole(9, n + 1, 2 * n)),
        histogram: lambda: (whole(16, n, n), whole(5, 16)),
        nearest: lambda: (real(n, 8), real(32, 8), whole(1, n)),
        smoothing: lambda: (n // 10, real(10 * n + 8), real(10 * n)),
        forces: lambda: (real(n, 3), real(n, 3)),
    }[function]()


def scheduled(function, n=600):
    return polyc.program(function, *arguments(function, n)).autoschedule(machine=AVX2, budget=None)


def deepest_loops(schedule):
    return max((loops for _, loops in nests(schedule)), key=len)


IDIOMS = (paths, routes, closure, common_subsequence, polynomial_product, blur_colours, blur_clamped, knapsack)


@pytest.mark.parametrize("bits", [256, 512])
@pytest.mark.parametrize("function", [*IDIOMS, histogram, nearest, smoothing, forces])
def test_they_agree_with_python(function, bits):
    machine = replace(target.host(), cores=3, caches=_TINY_CACHES, wake_seconds=0, dispatch_seconds=0, vector_bits=bits)
    inputs = arguments(function, 53)
    program = polyc.program(function, *inputs, symbolic=bits == 512 and function is not blur_colours)
    kernel = program.autoschedule(machine=machine).compile(threads=3)
    kernel._load(compilation.compile_function(program.translation.function, kernel.schedule, machine=machine))
    kernel.check(*inputs)


@pytest.mark.parametrize("function", IDIOMS)
def test_they_run_in_lanes(function):
    assert any(loop.lanes > 1 for loop in deepest_loops(scheduled(function)))


def test_a_scattered_sum_is_gathered():
    schedule = scheduled(polynomial_product, 6000)
    assert deepest_loops(schedule)[-1].lanes == 1 and scratch_bytes(schedule) == 0


def test_a_histogram_is_shared_among_threads():
    assert any(loop.parallel for _, loops in nests(scheduled(histogram, 3000)) for loop in loops)


def deposit(position, grid):
    for p in range(len(position)):
        cell = int(position[p])
        share = position[p] - cell
        grid[cell] += 1 - share
        grid[cell + 1] += share


def test_bins_of_a_symbolic_size_are_shared_among_threads_if_they_are_few():
    schedule = polyc.program(deposit, np.zeros(10**6), np.zeros(50), symbolic=True).autoschedule(machine=AVX2)
    (choice,) = (branch for branch in find(schedule.lower(AVX2).body, If) if branch.otherwise)
    assert [any(loop.parallel for loop in find(arm, For)) for arm in (choice.then, choice.otherwise)] == [True, False]
    kernel = schedule.compile(threads=3)
    for points, cells in ((0, 2), (1003, 7), (11, 900)):
        kernel.check(np.random.default_rng(0).integers(0, 4 * cells - 4, points) / 4, np.ones(cells))
    with pytest.raises(IndexError):
        kernel(np.full(1003, 6.5), np.ones(7))


def feedback_filter(a, y):
    for i in range(len(y)):
        for k in range(1, min(i + 1, len(a))):
            y[i] -= a[k] * y[i - k]


def back_substitution(a, y):
    for i in range(len(y) - len(a), -1, -1):
        total = 0.0
        for k in range(1, len(a)):
            total += a[k] * y[i + k]
        y[i] -= total


def oldest_first(a, y):
    for i in range(len(a), len(y)):
        for k in range(len(a)):
            y[i] -= a[k] * y[i - len(a) + k]


@pytest.mark.parametrize("function", [feedback_filter, back_substitution, oldest_first])
def test_a_short_sum_in_a_recurrence_takes_its_newest_term_last(function):
    inputs = np.linspace(0.1, 0.01, 9), np.random.default_rng(0).random(5003)
    schedule = polyc.program(function, *inputs).autoschedule(machine=AVX2)
    assert any(step.kind == "reverse" for step in schedule.steps) == (function is not oldest_first)
    schedule.compile().check(*inputs)


@pytest.mark.parametrize("function, n", [(smoothing, 5000), (forces, 3000), (blur_colours, 600)])
def test_scalars_are_not_expanded_over_time_or_around_short_loops(function, n):
    assert scratch_bytes(scheduled(function, n)) <= 8 * 10 * n


def test_distances_that_would_fill_the_memory_are_found_in_strips():
    schedule = scheduled(nearest, 1_000_000)
    assert scratch_bytes(schedule) < 1 << 20 and register_tiles(schedule)


def test_only_arms_that_stay_in_bounds_are_evaluated_ahead():
    def choose(x, y, shift):
        for i in range(len(x)):
            y[i] = x[i + shift] if x[i] > 2 else x[0]

    def body(shift):
        program = polyc.program(lambda x, y: choose(x, y, shift), np.ones(40), np.ones(40))
        program.schedule().vectorize("i").compile().check(np.ones(40), np.ones(40))
        return program.schedule().lower(AVX2).body

    assert any(op.name == "where" for op in find(body(0), Op)) and not find(body(0), Select)
    assert find(body(5), Select)


def test_a_running_maximum_keeps_the_sign_of_zero_and_skips_nan():
    def greatest(x, y):
        for i in range(len(x)):
            if x[i] > y[i]:
                y[i] = x[i]

    x, y = np.tile([0.0, -0.0, np.nan, 1.0], 9), np.tile([-0.0, 0.0, 1.0, np.nan], 9)
    before = y.tobytes()
    polyc.jit(greatest)(x, y)
    assert y.tobytes() == before


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32"])
def test_running_extremes_of_every_type(dtype):
    def extremes(x, low, high):
        for i in range(len(x)):
            for j in range(x.shape[1]):
                if x[i, j] <= low[j]:
                    low[j] = x[i, j]
                if x[i, j] > high[j]:
                    high[j] = x[i, j]

    x = np.random.default_rng(0).integers(0, 3, (3, 70)).astype(dtype)
    polyc.jit(extremes).check(x, x[0, ::-1].copy(), x[1, ::-1].copy())


def brightness(x):
    total = 0
    for i in range(len(x)):
        total += x[i]
    return total


def exact_brightness(x):
    total = 0
    for i in range(len(x)):
        total += int(x[i])
    return total


def darkest(x):
    best = np.inf
    for i in range(len(x)):
        best = min(best, x[i])
    return best


def bright_count(x):
    count = 0
    for i in range(len(x)):
        if max(0, x[i]) > 9:
            count += 1
    return count


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
@pytest.mark.parametrize("function", [brightness, exact_brightness, darkest, bright_count])
def test_python_numbers_beside_numpy_scalars_run_in_lanes(function, dtype):
    schedule = polyc.program(function, np.ones(5000, dtype), symbolic=True).autoschedule(machine=AVX2, budget=None)
    assert deepest_loops(schedule)[-1].lanes > 1
