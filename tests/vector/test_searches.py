"""Searches and running extremes skip whole blocks, and give just what the plain loop does."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.ir import BOOL, INDEX, Block, DType, Exit, Function, If, Reduce, VectorLoad, build
from polyc.ir.traversal import find
from polyc.vector import vectorize
from tests.vector.harness import AVX2, F32, F64, MACHINES, array, check, i, loop, n, put, traced


def samples(dtype, size, rng):
    """Ties, trends, and the values that compare oddly, each at some place of its own."""
    base = rng.integers(0, 2 if dtype is bool else 100, size).astype(dtype)
    yield from (base, np.sort(base), np.sort(base)[::-1].copy(), np.zeros(size, dtype))
    if np.dtype(dtype).kind == "f":
        yield rng.choice(np.array([0.0, -0.0], dtype), size)
        odd = [np.nan, np.inf, -np.inf]
    else:
        odd = [False, True] if dtype is bool else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    for value in odd:
        for places in ([0], [-1], rng.integers(0, size, 3)):
            x = np.full(size, not value) if dtype is bool else base.copy()
            x[places] = value
            yield x


def both_extremes(x):
    return np.argmax(x), np.argmin(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int64, bool])
def test_argmax_and_argmin(dtype):
    rng = np.random.default_rng(0)
    kernel = polyc.jit(both_extremes).kernel(np.zeros(1003, dtype))
    assert kernel.stages["vectors"].count("block('unbeatable") == 1
    for x in samples(dtype, 1003, rng):
        assert kernel(x) == both_extremes(x)


def test_argmax_of_a_type_that_is_only_stored():
    jitted = polyc.jit(both_extremes)
    for x in samples(np.float16, 1003, np.random.default_rng(0)):
        assert jitted(x) == both_extremes(x)


def test_the_first_true_ends_the_search():
    kernel = polyc.jit(lambda mask: np.argmax(mask)).kernel(np.zeros(1003, bool))
    assert "leave('unbeatable')" in kernel.stages["vectors"]
    for mask in samples(bool, 1003, np.random.default_rng(0)):
        assert kernel(mask) == np.argmax(mask)


def first_least(x, out):
    best, at = x[0], 0
    for t in range(len(x)):
        if x[t] < best:
            best, at = x[t], t
    out[0], out[1] = best, at


def last_greatest_backwards(x, out):
    out[0], out[1] = -np.inf, -1
    for t in range(len(x) - 1, 2, -2):
        if x[t] >= out[0]:
            out[1] = t
            out[0] = x[t]


def closest(x, out):
    best, at = np.inf, -1
    for t in range(len(x)):
        gap = abs(x[t] - 41.5)
        if gap < best:
            best, at = gap, t
    out[0], out[1] = best, at


def count_records(x, out):
    best, records = -np.inf, 0
    for t in range(len(x)):
        if x[t] > best:
            best = x[t]
            records += 1
    out[0], out[1] = best, records


def range_with_places(x, out):
    low, high = np.inf, -np.inf
    for t in range(len(x)):
        if x[t] < low:
            low, out[0] = x[t], t
        elif x[t] > high:
            high, out[1] = x[t], t


def independent_extremes(x, out):
    low, high = np.inf, -np.inf
    for t in range(len(x)):
        if x[t] <= low:
            low, out[0] = x[t], t
        if x[t] > high:
            high, out[1] = x[t], t


def first_rise(x, out):
    for t in range(len(x)):
        if t > 0 and x[t] > x[t - 1] + 90:
            out[0] = t
            break


def carry_forward(x, out):
    for t in range(len(x) - 1):
        if x[t] > 97:
            x[t + 1] = x[t] - 0.5
            out[0] += 1


EXTREMES = [first_least, last_greatest_backwards, closest, independent_extremes]


@pytest.mark.parametrize("function", [*EXTREMES, count_records, range_with_places, first_rise, carry_forward])
def test_loops_give_the_same_bits(function):
    kernel = polyc.jit(function).kernel(np.zeros(531), np.zeros(2))
    assert "reduce_or" in kernel.stages["vectors"]
    assert ("winner" in kernel.stages["vectors"]) == (function in EXTREMES)
    for x in samples(np.float64, 531, np.random.default_rng(1)):
        got, want = (x.copy(), np.zeros(2)), (x.copy(), np.zeros(2))
        kernel(*got)
        with np.errstate(invalid="ignore"):
            function(*want)
        assert [a.tobytes() for a in got] == [a.tobytes() for a in want]


def find_negative(x, bounds):
    for t in range(bounds[0], bounds[1]):
        if int(x[t]) < 0:
            return t
    return -1


def test_a_search_fails_only_where_python_does():
    jitted, x = polyc.jit(find_negative), np.ones(300)
    x[200], x[201] = -1, np.nan
    assert "reduce_or" in jitted.kernel(x, np.array([0, 0])).stages["vectors"]
    for bounds in ((0, 300), (7, 10**6), (0, sys.maxsize), (-298, 300), (-90, 0), (5, 200), (9, 3), (202, 300)):
        assert jitted(x, np.array(bounds)) == find_negative(x, bounds)
    with pytest.raises(IndexError):
        jitted(x, np.array([202, 400]))
    with pytest.raises(IndexError):
        jitted(x, np.array([-301, 300]))
    x[100] = np.nan
    with pytest.raises(ValueError):
        jitted(x, np.array([0, 300]))


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("dtype", [F32, DType.INT8])
def test_an_extreme_of_any_length(machine, dtype):
    x, best, at = array("x", n, dtype=dtype), array("best", dtype=dtype)[()], array("at", dtype=INDEX)[()]
    step = If(build.le(x[i], best), (put(best, x[i]), put(at, i)))
    function = Function("kernel", (n, x, best.buffer, at.buffer), (loop(i, 2, n, step),))
    for size in (0, 3, 65, 66, 67, 203):
        result = check(function, machine, n=size)
    assert {load.lanes for load in find(result, VectorLoad)} == {machine.lanes(dtype.size)}


def search(extent):
    x, at = array("x", extent), array("at", dtype=INDEX)[()]
    step = If(build.lt(x[i], 0.0), (put(at, i), Exit("found")))
    return Function("kernel", (n, x, at.buffer), (Block("found", (loop(i, 0, n, step),)),), exact_shapes=True)


@pytest.mark.parametrize("machine", MACHINES)
def test_a_search_stays_inside_its_array(machine):
    """The interpreter refuses a load out of bounds."""
    x = np.ones(70)
    x[69] = -1
    result = check(search(70), machine, args=[1000, x, np.array(0)], padded=("x",))
    assert find(result, Reduce)


def test_nothing_is_read_ahead_where_the_array_may_end_at_the_hit():
    assert not find(vectorize(replace(search(n), exact_shapes=False), AVX2), VectorLoad)


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", ["or", "and"])
def test_any_and_all_stop_early(machine, name):
    x, result = array("x", n, dtype=F64), array("result", dtype=BOOL)[()]
    test = build.lt(x[i], 0.0) if name == "or" else build.le(0.0, x[i])
    step = put(result, build.op(name, result, test), reduction=name)
    function = Function("kernel", (n, x, result.buffer), (loop(i, 0, n, step, lanes=2),))
    for size, place in ((0, []), (601, []), (601, [600]), (601, [256]), (601, [255])):
        args = [size, np.ones(size), np.array(name == "and")]
        args[1][place] = -1
        vectorized = check(function, machine, args=args)
    assert len(traced(vectorized, args)[1]["x"]) == 256
