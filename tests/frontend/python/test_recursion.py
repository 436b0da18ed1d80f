"""Functions that call themselves."""

import os
import pickle
import signal
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import polyc
from polyc import prange


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def fib_of_length(x):
    return fib(len(x))


def quicksort(a, low, high):
    if low >= high:
        return
    pivot, i = a[high], low
    for j in range(low, high):
        if a[j] < pivot:
            a[i], a[j] = a[j], a[i]
            i += 1
    a[i], a[high] = a[high], a[i]
    quicksort(a, low, i - 1)
    quicksort(a, i + 1, high)


def sort_rows(A):
    for i in prange(len(A)):
        quicksort(A[i], 0, A.shape[1] - 1)


def merge_sort(a):
    if len(a) <= 1:
        return a
    left, right = merge_sort(a[: len(a) // 2]), merge_sort(a[len(a) // 2 :])
    out = np.empty(len(a), a.dtype)
    i = j = 0
    for k in range(len(a)):
        if j == len(right) or i < len(left) and left[i] <= right[j]:
            out[k] = left[i]
            i += 1
        else:
            out[k] = right[j]
            j += 1
    return out


def masked_sort(a):
    if len(a) <= 1:
        return a.copy()
    return np.concatenate((masked_sort(a[a < a[0]]), a[a == a[0]], masked_sort(a[a > a[0]])))


def find(parent, i):
    if parent[i] != i:
        parent[i] = find(parent, parent[i])
    return parent[i]


def unite(parent, edges):
    for k in range(len(edges)):
        parent[find(parent, edges[k, 0])] = find(parent, k % len(parent))


def queens(columns, row):
    if row == len(columns):
        return 1
    total = 0
    for column in range(len(columns)):
        for earlier in range(row):
            if columns[earlier] == column or abs(columns[earlier] - column) == row - earlier:
                break
        else:
            columns[row] = column
            total += queens(columns, row + 1)
    return total


def count_queens(n):
    return queens(np.zeros(n, np.int64), 0)


def weigh(values, node):
    if node >= len(values):
        return 0, 0
    (left, a), (right, b) = weigh(values, 2 * node + 1), weigh(values, 2 * node + 2)
    return left + right + values[node], max(a, b) + 1


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def outer(n, x):
    x[0] += 1
    return 1 if n <= 0 else inner(n, n, x) + x[0]


def inner(n, k, x):
    return outer(n - 1, x) if k <= 0 else inner(n, k - 2, x) + k * x[0] % 7


def before_and_after(x, n):
    if n == 0:
        return 0.0
    old, first = x[n:] * 2, x[0]
    x += 1
    below = before_and_after(x, n - 1)
    return below + old.sum() + first - x[0]


def subsets(x, k, chosen, found):
    if k == len(x):
        found.append(chosen)
        return
    subsets(x, k + 1, chosen, found)
    subsets(x, k + 1, chosen + [x[k]], found)


def all_subsets(x):
    found = []
    subsets(x, 0, [], found)
    return found


def build_tree(data, indices, children, leaves, most=200):
    if len(indices) > 3 and most > 0:
        side = data[indices] < data[indices].mean()
        build_tree(data, indices[side], children, leaves, most - 1)
        left = len(leaves) - 1
        build_tree(data, indices[~side], children, leaves, most - 1)
        children.append((left, len(leaves) - 1))
        leaves.append(np.array([-1]))
    else:
        children.append((-1, -1))
        leaves.append(indices)


def tree_of(data):
    children, leaves = [], []
    build_tree(data, np.arange(len(data)), children, leaves)
    return children, leaves


def flood(grid):
    def visit(i, j):
        if not (0 <= i < grid.shape[0] and 0 <= j < grid.shape[1]) or grid[i, j] < 0.3:
            return 0
        grid[i, j] = 0
        return 1 + visit(i + 1, j) + visit(i, j + 1) + visit(i - 1, j) + visit(i, j - 1)

    return visit(2, 2)


def memoized(n, known=None):
    if known is None:
        known = {0: 0, 1: 1}
    if n not in known:
        known[n] = memoized(n - 1, known) + memoized(n - 2, known)
    return known[n]


def fft(z):
    if len(z) == 1:
        return z.copy()
    even, odd = fft(z[::2]), fft(z[1::2])
    odd = odd * np.exp(-2j * np.pi * np.arange(len(odd)) / len(z))
    return np.concatenate((even + odd, even - odd))


def garbage(x, n):
    """Its blocks add up to far more than the heap holds between collections."""
    if n == 0:
        return x
    return garbage(x + 1, n - 1) + garbage(x * 0.5, n - 1) - x


def pairwise_sum(x):
    if len(x) <= 64:
        return x.sum()
    return pairwise_sum(x[: len(x) // 2]) + pairwise_sum(x[len(x) // 2 :])


def pick(items, k):
    total = items[k] * 1.0
    for _ in (0, 1, 2, 3, 4, 5):
        total += 1
    return total + (pick(items, k + 1) if k + 1 < len(items) else 0)


def mixed_items(x):
    return pick((x, 1.5) * 10, 0)


def depth(n):
    return 0 if n == 0 else depth(n - 1) + 1


def depths(n, out):
    for i in prange(len(out)):
        out[i] = depth(n[i])


def endless(x):
    x[0] += 1
    endless(x)


def random(*shape):
    return np.random.default_rng(0).random(shape)


CASES = {
    fib: (15,),
    fib_of_length: (np.zeros(22),),
    quicksort: (random(200), 0, 199),
    sort_rows: (random(9, 33),),
    merge_sort: (random(301),),
    masked_sort: (random(100),),
    unite: (np.arange(40), (random(30, 2) * 40).astype(np.int32)),
    count_queens: (6,),
    weigh: (random(21).astype(np.float32), 0),
    is_even: (31,),
    outer: (6, np.zeros(1, np.int64)),
    before_and_after: (random(500), 7),
    all_subsets: (np.arange(5),),
    tree_of: (random(90),),
    flood: (random(9, 9) + 0.1,),
    memoized: (60,),
    fft: (random(64) + 1j,),
    garbage: (random(2000), 8),
    mixed_items: (random(3),),
}


@contextmanager
def recursion_limit(limit):
    old = sys.getrecursionlimit()
    sys.setrecursionlimit(limit)
    try:
        yield
    finally:
        sys.setrecursionlimit(old)


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_it_agrees_with_python(function):
    polyc.jit(function).check(*CASES[function])
