"""Functions that use the heap or a procedure when Python calls them, and can be exported without either."""

import ctypes
from functools import reduce

import numpy as np
import pytest

import polyc


def call(folder, name, *arguments):
    words = (ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else ctypes.c_int64(x) for x in arguments)
    assert getattr(ctypes.CDLL(str(folder / f"lib{name}.so")), name)(*words) == 0


def horner(x, degree):
    return 1.0 if degree == 0 else degree + x * horner(x, degree - 1)


def polynomial(x, unused=None):
    for i in range(len(x)):
        x[i] = horner(x[i], 20)


@pytest.mark.parametrize("signature", [None, "float64[5]"])
def test_a_deep_recursion_that_ends_at_compile_time(signature, tmp_path):
    ours, theirs = np.linspace(0, 1, 5), np.linspace(0, 1, 5)
    kernel = polyc.jit(polynomial).kernel(ours)
    assert "procedure" in kernel.stages["loops"]
    kernel.export(tmp_path, signature)
    call(tmp_path, "polynomial", ours)
    polynomial(theirs)
    assert ours.tolist() == theirs.tolist()


def test_a_recursion_that_data_end_is_refused_by_name(tmp_path):
    def run(x, start=0):
        return start if x[start] == 0 else run(x, start + 1)

    with pytest.raises(polyc.UnsupportedError, match="recursion of run cannot be exported"):
        polyc.jit(lambda x: run(x)).kernel(np.zeros(50)).export(tmp_path)


@pytest.mark.parametrize("signature", [None, "float64[4,3]"])
def test_views_of_one_array_whose_size_comes_from_data(signature, tmp_path):
    def ends(a):
        kept = a[a[:, 0] > 0] * 2
        return kept[0], kept[-1]

    a, first, last = np.arange(12.0).reshape(4, 3), np.zeros(3), np.zeros(3)
    kernel = polyc.jit(ends).kernel(a)
    assert kernel.translation.uses_heap
    kernel.export(tmp_path, signature)
    call(tmp_path, "ends", a, first, last)
    assert np.array_equal((first, last), ends(a))


def test_a_signature_does_not_make_a_promise_of_prange(tmp_path):
    def scatter(k, out):
        for i in polyc.prange(len(k)):
            out[k[i]] = (out[k[i]] * 5 + i) % 1_000_003

    size = 200_000
    k, ours = np.zeros(size, np.int64), np.zeros(size, np.int64)
    kernel = polyc.jit(scatter, parallel=False, threads=2).kernel(k, ours)
    kernel.export(tmp_path, f"int64[{size}], int64[{size}]")
    call(tmp_path, "scatter", k, ours)
    assert ours[0] == reduce(lambda state, i: (state * 5 + i) % 1_000_003, range(size), 0)
