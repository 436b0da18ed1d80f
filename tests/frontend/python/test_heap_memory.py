"""The heap leaks nothing, a long loop runs in flat memory, and loops over its blocks are optimized."""

import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import polyc
from tests.agreement import interpreted

_LIBC = ctypes.CDLL(None)
pytestmark = pytest.mark.skipif(not hasattr(_LIBC, "mallinfo2"), reason="needs the GNU C library's statistics")

#: Each call below takes blocks of 80 kB, so that a leak of one in a hundred calls would pass this.
SLACK = 500_000


class Statistics(ctypes.Structure):
    _fields_ = [("words", ctypes.c_size_t * 10)]


def allocated_bytes():
    gc.collect()
    _LIBC.mallinfo2.restype = Statistics
    words = _LIBC.mallinfo2().words
    return words[4] + words[7]  # mapped, and in use in the arenas


def keep_the_last(k):
    """k holds the size of each array, the number of rounds, and the position of the array to read."""
    kept = [np.full(k[0], -1)]
    for i in range(k[1]):
        kept.append(np.full(k[0], i))
        if len(kept) > 3:
            kept.pop(1)
    return kept[k[2]]


@pytest.fixture(scope="module")
def returning():
    return polyc.jit(keep_the_last, threads=1).kernel(np.zeros(3, int))


@pytest.fixture(scope="module")
def summing():
    return polyc.jit(lambda k: keep_the_last(k)[0], threads=1).kernel(np.zeros(3, int))


@pytest.mark.parametrize("name", ["returning", "summing"])
def test_nothing_outlives_a_call_or_its_exception(name, request):
    kernel = request.getfixturevalue(name)
    kernel(np.array([1, 1, 0]))
    before, errors = allocated_bytes(), []
    for _ in range(300):
        assert np.all(kernel(np.array([10_000, 4, -1])) == 3)
        with pytest.raises(IndexError) as caught:
            kernel(np.array([10_000, 4, 9]))
        errors[-20:] = [*errors[-19:], caught.value]
    assert allocated_bytes() - before < SLACK


def test_a_result_outlives_its_call(returning):
    first = returning(np.array([50, 2, 1]))[1:]
    returning(np.array([50, 9, 1]))
    assert first.tolist() == [0] * 49 and first.flags.writeable


def test_an_endless_loop_runs_in_flat_memory_until_ctrl_c(summing):
    before, seen = allocated_bytes(), []

    def interrupt():
        seen.append(allocated_bytes())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(0.1, interrupt)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        summing(np.array([100_000, 1 << 40, 0]))
    timer.join()
    assert seen[0] - before < 16 * 800_000 and allocated_bytes() - before < SLACK


def test_the_collector_spares_what_is_still_used():
    def nested(k):
        oldest, view = [[np.arange(k[0])]], np.ones(k[0], int)
        for i in range(k[1]):
            scratch = [np.empty(40_000)]
            scratch.append(scratch[0])
            if i % 3 == 0:
                oldest[0].append(view[1:])
                view = np.append(view, i)
        return oldest[0][0].sum() + oldest[0][1].sum() + view.sum()

    k = np.array([3, 12])
    assert interpreted(nested, k) == nested(k)  # The interpreter raises if a freed block is touched.


def test_threads_have_heaps_of_their_own(returning):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: returning(np.array([300, 500 + n, -1])), range(16))
    assert [set(result) for result in results] == [{499 + n} for n in range(16)]


def test_pickling(returning):
    assert pickle.loads(pickle.dumps(returning))(np.array([2, 5, -1])).tolist() == [4, 4]


def test_the_disk_cache_serves_a_new_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, polyc\n"
        "def f(k):\n    return [v for v in k if v]\n"
        "kernel = polyc.jit(f).kernel(np.arange(3))\n"
        "print(kernel.from_cache, sum(kernel(np.arange(3))))\n"
    )
    outputs = [subprocess.check_output([sys.executable, script], text=True).split() for _ in range(2)]
    assert outputs == [["False", "3"], ["True", "3"]]


def test_loops_over_lists_and_their_arrays_get_vectors():
    @polyc.jit(threads=1)
    def scale(numbers, rows):
        for i in range(len(numbers)):
            numbers[i] *= 2.0
        for row in rows:
            row += 1

    numbers, rows = [1.0] * 37, [np.zeros(19), np.zeros(3)]
    assert scale.kernel(numbers, rows).stages["loops"].count("vector of") == 2
    scale(numbers, rows)
    assert numbers == [2.0] * 37 and [row.sum() for row in rows] == [19, 3]


def test_a_recursion_frees_its_arrays_however_it_ends():
    def descend(x, k, n):
        if n == 0:
            return x[: k[0]] * x[k[1]]
        own = x[: k[0]] + n
        x[0] += 1
        return descend(x, k, n - 1) + own

    jitted, x = polyc.jit(descend), np.zeros(10_000)
    jitted.check(x, np.array([10_000, 0]), 5)
    before = allocated_bytes()
    for _ in range(20):
        jitted(x, np.array([10_000, 0]), 5)
        with pytest.raises(IndexError):
            jitted(x, np.array([10_000, 10_000]), 5)
        with pytest.raises(RecursionError):
            jitted(x, np.array([100, 0]), -1)
    assert allocated_bytes() - before < SLACK
