"""Sorts give NumPy's very order, ties included, and need no GIL."""

import ctypes
import pickle

import numpy as np
import pytest

import polyc
from polyc.frontend.python.external import sorting
from polyc.ir.external.c_api import sort_function
from tests.agreement import assert_agrees, assert_same, define, interpreted

is_native = pytest.mark.skipif(not sort_function(np.dtype("f8"), True, False), reason="this NumPy hides its sorts")


def tied(shape, dtype="f8"):
    return np.random.default_rng(0).integers(0, 9, shape).astype(dtype)


def every_sort(a):
    a[1, ::2].sort()
    return np.sort(a, 0), a.argsort(), np.argsort(a.T, None, stable=True), np.argsort(a[::2], 0, "heapsort")


@pytest.mark.parametrize("dtype", "? u2 i4 f2 f8 c8".split())
def test_ties(dtype):
    assert_agrees(every_sort, lambda: (tied((40, 300), dtype)[:3],), interpreted, exact=True)


def test_the_middle_axis_of_a_transposed_array():
    f = define("def f(a):\n    return np.sort(a.transpose(1, 0, 2), 1).ravel()")
    assert_agrees(f, lambda: (tied((4, 3, 2)),), interpreted)


def test_one_kernel_for_every_size():
    program = polyc.program(every_sort, tied((5, 7)), symbolic=True)
    kernel = pickle.loads(pickle.dumps(polyc.Kernel(program.translation)))
    for shape in (2, 3), (30, 700):
        a = tied(shape)
        a[0, 1] = np.nan
        assert_same(kernel(a.copy()), every_sort(a.copy()), exact=True)


@pytest.mark.parametrize("dtype", ["i2", "f4", "i8", "f8"])
def test_partitions_of_every_short_length(dtype):
    def f(x, k):
        return np.partition(x, k[0]), np.argpartition(x, k[0])

    rng, kernel = np.random.default_rng(0), polyc.jit(f)
    for length in [*range(2, 70), 127, 128, 129, 255, 256, 257, 600]:
        for spread in 5, 30_000:
            x, k = rng.integers(0, spread, length).astype(dtype), rng.integers(-length, length, 1)
            if x.dtype.kind == "f" and length % 3 == 0:
                x[1] = np.nan
            assert_same(kernel(x, k), f(x, k), exact=True)
    with pytest.raises(ValueError, match="out of bounds"):
        kernel(x[:5], np.array([5]))


def test_without_numpys_table(monkeypatch):
    monkeypatch.setattr(sorting, "sort_function", lambda *_: 0)
    assert_agrees(every_sort, lambda: (tied((3, 50)),), interpreted, exact=True)


@is_native
def test_sorts_in_a_loop_run_on_threads():
    @polyc.jit
    def nearest(a):
        out = np.empty((len(a), 3), np.int64)
        for i in range(len(a)):
            out[i] = np.argsort(-a[i])[:3] + np.argsort(a[i], stable=True)[:3]
        return out

    a = tied((2000, 64))
    assert_same(nearest(a), nearest.py_func(a))
    assert "parallel" in str(nearest.kernel(a).schedule)


def test_a_traced_argsort():
    x = tied(500)
    assert_same(polyc.compile(polyc.trace(lambda x: np.argsort(-x), x))(x), np.argsort(-x))


@pytest.mark.parametrize("how", ["stable", "default", "traced"])
def test_an_exported_argsort_is_stable(how, tmp_path):
    x, out = tied((3, 50)), np.zeros((3, 50), np.int64)
    f = define(f"def f(x):\n    return np.argsort(x, stable={how == 'stable'})")
    compiled = polyc.compile(polyc.trace(f, x)) if how == "traced" else polyc.jit(f).kernel(x)
    compiled.export(tmp_path, name="g")
    addresses = [ctypes.c_void_p(a.ctypes.data) for a in (x, out)]
    assert ctypes.CDLL(str(tmp_path / "libg.so")).g(*addresses) == 0
    assert_same(out, np.argsort(x, stable=True))


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_search_finds_each_place_at_each_length(side):
    def places(a, keys):
        out = np.empty((len(a) + 1, len(keys)), np.int64)
        for n in range(len(a) + 1):
            out[n] = np.searchsorted(a[:n], keys, side)
        return out

    a, keys = np.sort(np.r_[tied(17), np.inf, np.nan, np.nan]), np.r_[-1:10:0.5, np.inf, np.nan]
    assert_same(polyc.jit(places)(a, keys), places(a, keys))
