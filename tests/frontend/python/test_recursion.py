"""Functions that call themselves."""

import copy
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import polyc
from polyc import prange
from tests.agreement import assert_agrees, interpreted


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


def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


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
    pairwise_sum: (random(1000),),
    gcd: (np.int32(84), np.int64(30)),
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


@pytest.mark.parametrize("function", [fib, outer, merge_sort, tree_of], ids=lambda function: function.__name__)
def test_the_interpreter_agrees(function):
    assert_agrees(function, lambda: copy.deepcopy(CASES[function]), interpreted)


def test_the_collector_spares_the_arrays_of_callers():
    def zeros(n):
        if n == 0:
            return np.empty(40_000)[:1]
        mine = zeros(n - 1)
        mine[0] = n
        zeros(n - 1)
        return mine

    assert interpreted(zeros, 4) == [4]  # The interpreter raises if a freed block is touched.


def test_one_kernel_serves_every_argument():
    jitted = polyc.jit(quicksort)
    assert jitted.kernel(random(9), 0, 8) is jitted.kernel(random(9), 2, 5)


def test_a_short_recursion_is_inlined():
    assert "procedure" not in polyc.jit(fib_of_length).kernel(np.zeros(4)).stages["source"]


def test_loops_inside_get_vectors_and_loops_around_get_threads():
    assert "vector of" in polyc.jit(pairwise_sum).kernel(random(5000)).stages["loops"]
    sorting, A = polyc.jit(sort_rows, threads=2), random(64, 500)
    assert "parallel" in sorting.kernel(A).stages["loops"]
    sorting.check(A)


def test_the_depth_is_limited_as_in_python():
    jitted = polyc.jit(depth)
    assert jitted(900) == 900
    with pytest.raises(RecursionError, match="maximum recursion depth"):
        jitted(sys.getrecursionlimit())
    with pytest.raises(RecursionError):
        polyc.jit(is_even)(sys.getrecursionlimit() + 2)
    with pytest.raises(RecursionError):
        polyc.jit(endless)(np.zeros(1))
    with recursion_limit(50_000):
        assert jitted(40_000) == 40_000


def test_no_thread_overruns_its_stack():
    jitted, out = polyc.jit(depths, threads=2), np.zeros(64, int)
    assert "parallel" in jitted.kernel(out + 1, out).stages["loops"]
    with recursion_limit(10**9), ThreadPoolExecutor(1) as pool:
        for call in (jitted, lambda *args: pool.submit(jitted, *args).result()):
            with pytest.raises(RecursionError, match="stack"):
                call(np.full(64, 10**8), out)
        jitted(np.full(64, 20_000), out)
    assert (out == 20_000).all()


def test_ctrl_c_stops_it():
    jitted = pickle.loads(pickle.dumps(polyc.jit(fib)))
    assert jitted(10) == 55
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        jitted(80)
    timer.join()


def test_errors_pass_through_the_calls():
    with pytest.raises(IndexError):
        polyc.jit(find)(np.array([1, 2, 7]), 0)

    def factorial(n):
        return 1 if n == 0 else n * factorial(n - 1)

    with pytest.raises(OverflowError):
        polyc.jit(factorial)(21)


def test_a_loop_sees_what_a_call_appends():
    def grow(items, n):
        total = 0
        if n == 0:
            if len(items) < 9:
                items.append(len(items))
            return 0
        for item in items:
            total += item + grow(items, n - 1)
        return total

    polyc.jit(grow).check([1], 2)


def test_the_disk_cache_serves_a_new_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import polyc\n@polyc.jit\ndef f(n):\n    return n and n + f(n - 1)\nprint(f.kernel(4).from_cache, f(4))\n"
    )
    outputs = [subprocess.check_output([sys.executable, script], text=True).split() for _ in range(2)]
    assert outputs == [["False", "10"], ["True", "10"]]


def test_what_is_refused(tmp_path):
    def nests(n):
        return 0 if n == 0 else (nests(n - 1), 1)

    def tries(x, n):
        try:
            return x[n] + tries(x, n + 1)
        except IndexError:
            return 0.0

    with pytest.raises(polyc.UnsupportedError, match="on one path"):
        polyc.jit(nests)(3)
    with pytest.raises(polyc.UnsupportedError, match="a try cannot hold"):
        polyc.jit(tries)(random(3), 0)
    with pytest.raises(polyc.UnsupportedError, match="recursion of fib cannot be exported"):
        polyc.jit(fib).kernel(3).export(tmp_path / "fib")
