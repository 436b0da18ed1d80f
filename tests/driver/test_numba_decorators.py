"""`jit` with Numba's signatures and options, and `vectorize`."""

import pickle

import numpy as np
import pytest

import polyc
from polyc.ir import FloatMode
from tests.agreement import assert_same, define
from tests.needs import needs_module


def total(x, scale=2):
    return x.sum() * scale


@polyc.vectorize
def clipped(v, top):
    """No lower than 0."""
    return min(v, top) if v > 0 else 0


def test_a_signature_says_which_calls_are_taken():
    jitted = polyc.jit(["f8(f8[::1], f8)", "float32(float32[:, :], intp)"], nopython=True, nogil=True)(total)
    assert jitted(np.ones(3)) == 6
    for args in [(np.ones(3, np.float32),), (np.ones((3, 3)),), (np.ones((3, 3), np.float32), 0.5), (np.ones(3), 1j)]:
        with pytest.raises(TypeError, match=r"total\(\) takes only f8"):
            jitted(*args)
    with pytest.raises(polyc.UnsupportedError, match="would convert the result"):
        polyc.jit("i8(f8[:], i8)")(total)(np.ones(3))
    with pytest.raises(TypeError, match="flaot64 in a signature is no type"):
        polyc.jit("void(flaot64)")


def test_signatures_made_of_numbas_types():
    numba = needs_module("numba")
    array = numba.types.Array(numba.float64, 1, "C", readonly=True)
    for signature in (numba.float64(array, numba.int64), (array, numba.types.Omitted(2)), [(array,), "f4(f4[:])"]):
        jitted = polyc.jit(signature, locals={"scale": numba.int8})(total)
        assert jitted(np.ones(3)) == 6
        with pytest.raises(TypeError, match="takes only"):
            jitted(np.arange(3))


@pytest.mark.parametrize(
    ("flags", "mode"),
    [({"fast"}, FloatMode.of(False, True)), ({"nsz", "reassoc"}, FloatMode.DEFAULT), (set(), FloatMode.DEFAULT)],
)
def test_fastmath_as_flags(flags, mode):
    assert polyc.jit(total, fastmath=flags).kernel(np.ones(3)).translation.function.mode is mode


def test_an_option_is_refused_by_name():
    for option in ({"error_model": "python"}, {"forceobj": True}, {"debug": True}):
        with pytest.raises(polyc.UnsupportedError, match=f"{next(iter(option))}=.* is not supported"):
            polyc.jit(**option)
    with pytest.raises(TypeError, match="no option 'paralel'"):
        polyc.jit(paralel=True)
    with pytest.raises(ValueError, match="no flag 'quick'"):
        polyc.jit(fastmath={"quick"})


def test_parallel_false_withdraws_the_promise_also_after_pickling():
    function = define("def f(x, k):\n    for i in prange(len(x)):\n        x[k[i]] = i", prange=polyc.prange)
    for parallel in (False, True):
        jitted = pickle.loads(pickle.dumps(polyc.jit(function, parallel=parallel)))
        assert ("prange" in jitted.kernel(np.ones(3), np.arange(3)).stages["source"]) == parallel


def test_vectorize_broadcasts_and_takes_out():
    x, tops = np.array([-1, 0.25, 3], np.float32), np.array([[0.5], [2]], np.float32)
    want = np.clip(x, 0, tops)
    assert_same(clipped(x, tops), want)
    assert_same(clipped(3, 2), np.int64(2))
    out = np.zeros((2, 3))
    assert clipped(x, tops, out=out) is out and clipped(x, tops, out) is out
    assert_same(out, want.astype(float))
    clipped.check(x, 1, out=out)
    with pytest.raises(ValueError, match="broadcast"):
        clipped(x, tops, out=out[0])
    assert (clipped.__name__, clipped.__doc__, clipped.nin) == ("clipped", "No lower than 0.", 2)
    assert pickle.loads(pickle.dumps(clipped)) is clipped


def test_vectorize_with_signatures():
    halved = polyc.vectorize(["int32(int32)", "float64(float64)"], target="parallel")(lambda v: v / 2)
    assert_same(halved(np.array([3, 4], np.int8)), np.array([1, 2], np.int32))
    assert_same(pickle.loads(pickle.dumps(halved))(np.array([3, 4])), np.array([1.5, 2]))
    halved.check(np.array([3, 4], np.int8))


def test_a_vectorized_callee_is_optimized_with_its_caller():
    caller = polyc.jit(lambda x: clipped(2 * x, 0.5) + 1)
    x = np.linspace(-1, 1, 1001)
    assert_same(caller(x), np.clip(2 * x, 0, 0.5) + 1)
    assert "in vector lanes" in caller.kernel(x).schedule.explain()
