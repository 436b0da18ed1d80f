"""Numba's decorators, types and functions mean what they do in plain Python."""

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, assert_same, define, interpreted
from tests.driver.support import run_script
from tests.needs import needs_module

numba = needs_module("numba")
extending = needs_module("numba.extending", "numba")


@numba.njit("int32(int32)", locals={"half": numba.int32})
def halved(v):
    half = v / 2
    return half


@extending.register_jitable
def plus_one(v):
    return v + 1


@numba.vectorize
def clipped(v, top):
    return min(v, top) if v > 0 else 0


@numba.vectorize(["float32(float32, float32)", "float64(float64, float64)"])
def mean_of(a, b):
    return (a + b) / 2


@numba.guvectorize(["void(f8[:], f8, f8[:], i8[:])"], "(n),()->(n),()")
def running(x, start, sums, positive):
    positive[0] = 0
    for i in range(len(x)):
        start += x[i]
        sums[i] = start
        positive[0] += x[i] > 0


def matrix(dtype=np.float64):
    return np.random.default_rng(0).normal(0, 9, (3, 5)).astype(dtype)


def function_of(expression):
    return define(f"def f(x):\n    return {expression}", **globals())


def test_a_callee_keeps_its_python_types():
    assert interpreted(function_of("halved(x) + plus_one(x)"), 5) == 8.5
    assert polyc.jit(halved)(5) == 2.5


@pytest.mark.parametrize(
    "expression",
    [
        "numba.float32(x[0, 0]), numba.types.intp(x[0, 1]), numba.boolean(x[0, 2]), numba.complex64(2)",
        "sum([x[0, i] for i in numba.prange(1, 5, 2)]), len(polyc.prange(4))",
        "[2 * v for v in numba.literal_unroll((1, 2.5))], numba.get_num_threads()",
        "clipped(x, 4.0), clipped(x[0, 0], 4.0)",
        "mean_of(x, x[0]), mean_of(x[:, :1], x[:1]), mean_of(1, 2), mean_of(x[:0], 1)",
        "mean_of(x.astype(np.int16), 0.1), mean_of(x.astype(np.int32), 1), mean_of(x[x > 0], 1)",
        "mean_of(x[:, :-1], x[:, 1:], out=x[:, 1:]), mean_of(x, 1, x)",
        "mean_of(x, x[0, :2])",
        "mean_of(x, x, out=x[0])",
        "running(x, 1), running(x[0], x[:, 0]), running(x[0].astype(np.int8), 0.5)",
        "running(x, 0, x[::-1], np.zeros(3, np.int32))",
        "running(x[0, 0], 1)",
    ],
)
def test_as_in_python(expression):
    assert_agrees(function_of(expression), lambda: (matrix(),), interpreted)
    assert_agrees(function_of(expression), lambda: (matrix(),), interpreted, symbolic=True)


def test_scalar_types_as_dtypes():
    got = interpreted(function_of("np.zeros(2, numba.int32), x.astype(numba.types.boolean)"), np.arange(2))
    assert_same(got, (np.zeros(2, np.int32), np.array([False, True])))


def test_the_number_of_threads_is_read_at_each_call():
    threads, before = polyc.jit(lambda: numba.get_num_threads()), numba.get_num_threads()
    assert threads() == threads() == before
    numba.set_num_threads(1)
    try:
        assert threads() == 1
    finally:
        numba.set_num_threads(before)


def test_numba_is_never_loaded(tmp_path):
    source = """
    @polyc.jit("f8(f8[:])", parallel=True, cache=True)
    def total(x):
        s = 0.0
        for i in polyc.prange(len(x)):
            s += twice(x[i])
        return s
    twice = polyc.vectorize(["f8(f8)"])(lambda v: 2 * v)
    print(total(np.ones(3)), "numba" in sys.modules, total.compilations)
    """
    assert run_script(tmp_path, source) == ["6.0", "False", "1"]
    assert run_script(tmp_path, source) == ["6.0", "False", "0"]


def test_jit_of_a_ufunc():
    polyc.jit(mean_of).check(matrix(np.float32), 2)
    polyc.jit(running).check(matrix(), 2)


def test_operands_that_no_signature_takes():
    with pytest.raises(polyc.UnsupportedError, match="no signature of mean_of takes complex128, int64"):
        interpreted(function_of("mean_of(x, 1)"), 1j * matrix())


def test_stencils():
    @numba.stencil(cval=7.0, standard_indexing=("w",))
    def skewed(a, w):
        return w[0] * a[-1, 0] + w[1] * a[0, 2]

    @numba.stencil(neighborhood=((-1, 1),))
    def window(a):
        return a[-1:2].sum() + sum(a[i] for i in range(-1, 1))

    def both(a, w, out):
        window(a[0], out=out)
        return skewed(a, w), skewed(a[:, :1], w)

    a, out, want = np.arange(20.0).reshape(4, 5) ** 2, np.full(5, -1.0), np.full((4, 5), 7.0)
    want[1:, :-2] = 2 * a[:-1, :-2] + 3 * a[1:, 2:]
    assert_same(interpreted(both, a, np.array([2.0, 3.0]), out), (want, np.full((4, 1), 7.0)))
    assert out.tolist() == [-1, 6, 19, 42, -1]


def test_reduce_and_outer_of_a_vectorized_function():
    @numba.vectorize(["f8(f8, f8)"])
    def horner(a, b):
        return 2 * a + b

    def methods(x):
        return horner.reduce(x), horner.reduce(x, axis=1), horner.reduce(x[0]), horner.outer(x[0], x)

    assert_agrees(methods, lambda: (np.arange(6.0).reshape(2, 3),), interpreted)


def test_pndindex_promises_what_prange_does():
    def scatter(x, place, out):
        for i, j in numba.pndindex(x.shape):
            out[place[i], j] = 2 * x[i, j]

    x, place = np.arange(12.0).reshape(4, 3), np.array([2, 0, 3, 1])
    for parallel in (True, False):
        kernel = polyc.jit(scatter, parallel=parallel).kernel(x, place, np.zeros((4, 3)))
        kernel.check(x, place, np.zeros((4, 3)))
        assert ("prange" in kernel.schedule.explain()) == parallel
