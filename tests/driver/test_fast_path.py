"""The native path accepts only what the contract accepts, and returns what the Python path returns."""

import collections
import gc
import json
import random
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import polyc
from polyc import ir
from polyc.call.short_calls import BRIEF, runs_at_most
from polyc.frontend import interface
from polyc.frontend.arguments import describe
from polyc.frontend.parameters import Parameters, positional
from polyc.ir import build
from polyc.ir.builder import Builder
from polyc.ir.external import c_api
from polyc.ir.interpreter import evaluate
from tests.driver.support import natively, python_calls

F64, N = ir.DType.FLOAT64, ir.Var("n")


def copying_kernel(layout):
    """y = x, for two matrices of any one shape with an odd number of rows."""
    builder = Builder()
    matrix = interface.ArrayArgument(F64, (interface.Size("m", 3), interface.Size("n", 3)), layout)
    parameters = Parameters([matrix, matrix], ["x", "y"], builder.name)
    x, y = parameters.array((0,)), parameters.array((1,))
    parameters.decide(build.eq(x.shape[0] % 2, 1))
    with builder.loops("ij", x.shape) as at:
        builder.store(y[at], x[at])
    return polyc.Kernel(parameters.finish("copy", builder.finish()))


@pytest.mark.parametrize("layout", ["C", "F", "rows", "strided"])
def test_native_checks_agree_with_the_contract(layout):
    kernel, rng, memory = copying_kernel(layout), random.Random(0), np.zeros(400)
    contract, native, refused = kernel._executable.contract, 0, 0

    def view(shape):
        strides = {"C": (shape[1], 1), "F": (1, shape[0]), "rows": (rng.randint(-9, 9), 1), "strided": (9, -2)}[layout]
        strides = strides if rng.random() < 0.8 else (rng.randint(-9, 9), rng.randint(-3, 3))
        dtype = rng.choices(["f8", "i8", ">f8"], [30, 1, 1])[0]
        array = np.ndarray(shape, dtype, memory, 8 * rng.randint(170, 230), [8 * stride for stride in strides])
        array.flags.writeable = rng.random() < 0.95
        return array

    for _ in range(1500):
        memory[:] = np.arange(400)
        shape = rng.choice([0, 1, 2, 3, 3, 3, 5]), rng.randint(0, 4)
        x, y = view(shape), view(shape if rng.random() < 0.9 else (3, 3))
        before, expected = python_calls(kernel), x.copy()
        try:
            if error := contract.objection((x, y)):
                raise error
            contract.check_writes((x, y))
        except (polyc.PolycError, ValueError) as error:
            refused += 1
            with pytest.raises(type(error)):
                kernel(x, y)
            assert (memory == np.arange(400)).all()
        else:
            kernel(x, y)
            native += python_calls(kernel) == before
            assert (y == expected).all()
    assert native > 50 and refused > 300


SCALARS = [True, -5, 0.1, np.True_, np.int8(-5), np.uint16(65535), np.int32(-5), np.uint64(2**64 - 1)]
SCALARS += [np.float32(0.1), np.float64(0.1), np.complex64(1 - 2j), np.complex128(1 - 2j)]


def echo(example, fixed=False):
    builder, argument = Builder(), describe(example)
    parameters = Parameters([argument], ["value"], builder.name)
    output = parameters.output("result", argument.dtype, (2,) * argument.is_complex)
    for part in range(1 + argument.is_complex):
        builder.store(output[(part,) * argument.is_complex], parameters.scalar((0,), part))
    if fixed:
        parameters.fix((0,))
    result = interface.ScalarResult(output, argument.weak, argument.is_complex)
    return polyc.Kernel(parameters.finish("echo", builder.finish(), result))


@pytest.mark.parametrize("value", SCALARS, ids=repr)
def test_scalars_go_in_and_out_unchanged(value):
    kernel, fixed, zero = echo(value), echo(value, fixed=True), type(value)(0)
    results = kernel(value), natively(kernel, value), natively(kernel, zero), fixed(value), natively(fixed, value)
    assert repr(results) == repr((value, value, zero, value, value))
    with pytest.raises(polyc.ShapeError, match="built for value ="):
        fixed(zero)
    with pytest.raises(polyc.UnsupportedError):
        kernel(np.float16(1))


@polyc.jit
def everything(x, pair):
    scale, n = pair
    return x, np.ones(n) * scale, (x[n], n + 1, None), x * 1j, x[n:]


def test_results_of_each_kind():
    x = np.arange(4.0)
    for n in (1, 2, 3):
        everything(x, (2.0, n))
    result = natively(everything, x, (2.0, 0))
    assert result[0] is x and repr(result) == repr(everything.py_func(x, (2.0, 0)))
    for error, n in [(IndexError, 4), (ValueError, -1)]:
        with pytest.raises(error):
            everything(x, (2.0, n))


def test_tuples_of_each_kind_are_read_natively():
    f = polyc.jit(lambda t, empty: (t[0] - t[1][0] * t[1][1][0], len(empty)))
    for make in (tuple, collections.namedtuple("Pair", "a b")._make):
        for _ in range(4):
            f(make([1.0, (2.0, np.ones(1))]), ())
        pair = make([7.0, (3.0, np.full(1, 2.0))])
        assert natively(f, pair, ()) == (1, 0)
    assert f((7.0, (3.0, np.full(1, 2.0)), 0.0), (1,)) == (1, 1)


def test_keywords_and_strings_are_compared_by_their_text():
    f = polyc.jit(lambda x, scale=1.0, shift=0.0, *, mode="add": x * scale + (shift if mode == "add" else -shift))
    for text, expected in [
        ('{"scale": 3.0, "mode": "add"}', 6),
        ('{"shift": 3.0, "mode": "add"}', 5),
        ('{"shift": 3.0, "mode": "sub"}', -1),
        ('{"mode": "add", "shift": 3.0, "scale": 2.0}', 7),
    ]:
        assert f(2.0, **json.loads(text)) == natively(f, 2.0, **json.loads(text)) == expected
    kernel = f.kernel(2.0)
    assert kernel(shift=1.0, x=2.0) == natively(kernel, shift=1.0, x=2.0) == 3
    with pytest.raises(TypeError):
        kernel(shiFt=1.0, x=2.0)
    with pytest.raises(polyc.UnsupportedError):
        f(2.0, shift=3.0, mode=[])


def test_objects_of_an_unknown_layout_are_left_to_python(monkeypatch):
    monkeypatch.setattr(c_api, "number_offset", lambda kind: None)
    f = polyc.jit(lambda x: x + 1)
    assert [f(1.0), f(2.0), f(3.0)] == [2, 3, 4] and python_calls(f) == 3


def test_returned_views_share_memory_with_their_arguments():
    rows = polyc.jit(lambda a: (a[::-1, 1], (a + 1).T))
    a = np.arange(6.0).reshape(2, 3)
    for column, transposed in (rows(a), natively(rows, a)):
        assert column.tolist() == [4, 1] and np.shares_memory(column, a) and column.flags.writeable
        np.testing.assert_array_equal(transposed, a.T + 1)
    a.flags.writeable = False
    assert not rows(a)[0].flags.writeable


def test_calls_leak_neither_references_nor_memory():
    x, dtype = np.arange(4.0), np.dtype(float)

    def calls(count):
        for turn in range(count):
            try:
                everything(x, (2.0, turn % 5))
            except IndexError:
                pass

    calls(1000)
    tracemalloc.start()
    try:
        before = sys.getrefcount(x), sys.getrefcount(dtype), tracemalloc.get_traced_memory()[0]
        calls(100_000)
        after = sys.getrefcount(x), sys.getrefcount(dtype), tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert after[:2] == before[:2] and after[2] - before[2] < 20_000


def test_dropping_a_function_unloads_its_code():
    double = polyc.jit(lambda x: x * 2)
    assert double(1.0) == 2 and natively(double, 2.0) == 4
    code = weakref.ref(double.kernel(1.0)._executable.native)
    del double
    gc.collect()
    assert code() is None


def test_a_failed_allocation_is_a_memory_error():
    @polyc.jit
    def histogram(x, n):
        counts = np.zeros(n)
        for i in range(len(x)):
            counts[x[i]] += 1
        return counts[x[0]]

    ones, x = polyc.jit(lambda n: np.ones(n)), np.zeros(3, int)
    for n in (1, 2, 3):
        assert histogram(x, n) == 3 and ones(n).sum() == n
    for _ in range(2):
        with pytest.raises(MemoryError):
            histogram(x, 2**55)
        with pytest.raises(MemoryError):
            ones(2**55)


def test_shapes_are_checked_against_the_expressions_of_a_bare_function():
    x = ir.Buffer("x", F64, (2 * N + 1,))
    kernel = polyc.Kernel(positional(ir.Function("last", (N, x), (ir.Store(x, (2 * N,), ir.Const(1.0, F64)),))))
    kernel(1, np.zeros(3))
    natively(kernel, 2, np.zeros(5))
    kernel.check(n=2, x=np.zeros(5))
    with pytest.raises(polyc.ShapeError, match=r"\(7,\), not \(5,\)"):
        kernel(3, np.zeros(5))


def test_only_calls_known_to_be_short_are_brief():
    x, i, j = ir.Buffer("x", ir.INDEX, (N,)), ir.Var("i"), ir.Var("j")
    store = (ir.Store(x, (i,), i),)

    def is_brief(statement, n):
        return evaluate(runs_at_most(ir.Function("f", (N, x), (statement,)), BRIEF), {"n": n})

    line = ir.For(i, build.ZERO, N, store)
    triangle = ir.For(j, build.ZERO, N, (ir.For(i, build.ZERO, j, store),))
    assert [is_brief(line, n) for n in (8, 500, 10**6)] == [True, True, False]
    assert [is_brief(triangle, n) for n in (8, 500)] == [True, False]
    assert not is_brief(ir.For(i, build.ZERO, x[0], store), 1) and not is_brief(ir.While(build.TRUE, ()), 1)
