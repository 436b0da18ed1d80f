import itertools
import math

import numpy as np
import pytest

from polyc import ir
from polyc.errors import InternalError
from polyc.ir import Buffer, Const, DType, Var, build
from polyc.ir.analysis.verifier import verify
from polyc.ir.interpreter import evaluate, interpret
from polyc.ir.operations import MATH_FUNCTIONS
from polyc.source import Location

F64, I, N = DType.FLOAT64, Var("i"), Var("n")
X, Y = Buffer("x", F64, (N,)), Buffer("y", F64, (N,))
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -7.0, 1e30, math.inf, -math.inf, math.nan]
UFUNCS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "rem": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "ne": np.not_equal,
}


def run(body, x, y):
    interpret(verify(ir.Function("f", (N, X, Y), tuple(body))), [len(x), x, y])
    return y.tolist()


def apply(name, dtype, *values):
    names = "abc"[: len(values)]
    return evaluate(build.op(name, *(Var(name, dtype) for name in names)), dict(zip(names, values)))


@pytest.mark.parametrize("dtype", [DType.INT8, DType.UINT8, DType.INT64, DType.UINT64, DType.FLOAT32, F64], ids=str)
def test_binary_operations_agree_with_numpy(dtype):
    integers = [0, 1, -1, 3, -7, 64, *(dtype.limits if dtype.is_integer else ())]
    values = [dtype.normalize(value) for value in (FLOATS if dtype.is_float else integers)]
    extra = {"div": np.divide, "fmin": np.fmin} if dtype.is_float else {"shl": np.left_shift, "shr": np.right_shift}
    a, b = np.array(list(itertools.product(values, values)), dtype.numpy).T
    for name, ufunc in (UFUNCS | extra).items():
        with np.errstate(all="ignore"):
            expected = ufunc(a, b)
        found = [apply(name, dtype, *pair) for pair in zip(a.tolist(), b.tolist())]
        np.testing.assert_array_equal(np.array(found, expected.dtype), expected, name)


@pytest.mark.parametrize("name", MATH_FUNCTIONS)
def test_math_functions_are_total(name):
    results = [apply(name, F64, value) for value in FLOATS]
    assert all(type(result) is float for result in results) and math.isnan(results[-1])


def test_fma_rounds_once():
    assert apply("fma", F64, 1 + 2.0**-30, 1 - 2.0**-30, -1.0) == -(2.0**-60)
    assert apply("fma", DType.FLOAT32, 1 + 2.0**-12, 1 + 2.0**-12, 2.0**-80) == 1 + 2.0**-11 + 2.0**-23


def test_loops_run_backwards_and_exit():
    leave = ir.If(build.lt(I, 1), (ir.Exit("out"),))
    loop = ir.For(I, N - 1, Const(-1), (leave, ir.Store(Y, (I,), X[I] * 2)), step=-1)
    assert run([ir.Block("out", (loop,))], np.arange(1.0, 4), np.zeros(3)) == [0, 4, 6]


def test_negative_strides_and_overlap():
    backwards = Buffer("x", F64, (N,), (Const(-1),), overlap="g")
    forwards = Buffer("y", F64, (N,), overlap="g")
    loop = ir.For(I, Const(0), N, (ir.Store(forwards, (I,), backwards[I]),))
    data = np.arange(4.0)
    interpret(ir.Function("f", (N, backwards, forwards), (loop,)), [4, data[::-1], data])
    assert data.tolist() == [3, 2, 2, 3]


def test_a_masked_lane_touches_no_memory():
    mask = build.lt(ir.Iota(4), ir.Broadcast(N, 4))
    loaded = ir.VectorLoad(X, (Const(0),), Const(1), 4, mask)
    store = ir.VectorStore(Y, (Const(0),), Const(1), ir.Shuffle((loaded,), (3, 1, 0, 2)), mask)
    total = ir.Store(Y, (Const(1),), ir.Reduce("add", loaded))
    assert run([store, total], np.arange(1.0, 4), np.ones(3)) == [0, 6, 1]


@pytest.mark.parametrize("value", [X[N], X[-1], ir.Reduce("add", ir.VectorLoad(X, (Const(0),), Const(1), 4))])
def test_an_access_out_of_bounds_is_an_internal_error(value):
    with pytest.raises(InternalError, match="out of bounds"):
        run([ir.Store(Y, (Const(0),), value)], np.ones(3), np.ones(3))


def test_a_fault_raises_its_exception_with_the_line():
    position = build.python_subscript(N, N, "x", Location("user.py", 7))
    with pytest.raises(IndexError, match="user.py, line 7"):
        run([ir.Store(Y, (Const(0),), X[position])], np.ones(3), np.ones(3))


def test_a_local_starts_poisoned():
    local = Buffer("t", F64)
    assert math.isnan(run([ir.Allocate(local, (ir.Store(Y, (Const(0),), local[()]),))], np.ones(1), np.ones(1))[0])


def test_arguments_must_fit_their_buffers():
    with pytest.raises(InternalError, match="strides"):
        run([], np.ones(6)[::2], np.ones(3))
    with pytest.raises(InternalError, match="must be an array"):
        run([], np.ones(3), np.ones(2))
