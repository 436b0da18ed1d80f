"""Arithmetic on small integers moves to narrow types, and gives the same values and the same errors."""

import random

import numpy as np
import pytest

import polyc
from polyc.ir import INDEX, Allocate, Buffer, DType, Function, If, Load, Op, build
from polyc.ir.analysis.verifier import verify
from polyc.ir.interpreter import interpret
from polyc.ir.traversal import find
from polyc.poly.extraction.ranges.narrowing import narrow
from tests.vector.harness import array, i, j, k, loop, put

SMALL = (DType.UINT8, DType.INT8, DType.UINT16, DType.INT16)
NAMES = ("add", "sub", "mul", "min", "max", "floordiv", "mod", "truncdiv", "rem", "shr", "and", "xor", "where")


def random_value(rng, leaves, depth):
    if depth == 0:
        return rng.choice(leaves)
    first, name = random_value(rng, leaves, depth - 1), rng.choice(NAMES)
    number = build.const(rng.choice([-129, -1, 0, 1, 3, 25, 128, 257, 40000]), first.dtype)
    second = rng.choice([number, random_value(rng, leaves, depth - 1)])
    if name == "where":
        return build.where(build.op(rng.choice(["lt", "le", "eq"]), first, second), first, number)
    return build.op(name, first, second)


def random_kernel(rng):
    wide = rng.choice([INDEX, DType.INT32])
    x, y, total = array("x", 4, 6, dtype=rng.choice(SMALL)), array("y", 4, dtype=wide), Load(Buffer("total", wide))
    term = random_value(rng, [build.cast(x[i, j], wide)], rng.randrange(3))
    update = put(total, build.op(rng.choice(["add", "add", "sub", "max", "mul"]), total, term))
    reset = put(total, rng.choice([0, -7, 32000]))
    taps = loop(k, 0, rng.choice([0, 1, 22, 43]), loop(j, 0, 6, update))
    finish = put(y[i], random_value(rng, [total, build.cast(x[i, 0], wide)], 2))
    sometimes = rng.choice([(reset,), (reset,), (), (If(build.lt(i, 2), (reset,)),)])
    return Function("kernel", (x, y), (Allocate(total.buffer, (reset, loop(i, 0, 4, *sometimes, taps, finish))),))


def test_random_arithmetic_at_the_limits_of_its_types():
    rng, narrowed = random.Random(0), 0
    for _ in range(150):
        function = verify(random_kernel(rng))
        result = verify(Function("kernel", function.params, narrow(function.body)))
        narrowed += result.body[0].buffer != function.body[0].buffer
        source, target = (param.dtype for param in function.params)
        low, high = source.limits
        x = np.array([[high] * 6, [high] * 6, [low] * 6, [rng.randint(low, high) for _ in range(6)]], source.numpy)
        expected, actual = np.zeros(4, target.numpy), np.zeros(4, target.numpy)
        interpret(function, [x, expected])
        interpret(result, [x, actual])
        np.testing.assert_array_equal(actual, expected)
    assert narrowed > 50


def blur(x, y):
    for at in range(len(y)):
        total = 0
        for tap in range(25):
            total += int(x[at + tap])
        y[at] = (total + 12) // 25


def test_a_blur_of_bytes_sums_in_16_bits():
    x = np.random.default_rng(0).integers(200, 256, 1025, dtype=np.uint8)
    expected, actual = np.zeros(1001, np.uint8), np.zeros(1001, np.uint8)
    blur(x, expected)
    kernel = polyc.jit(blur).kernel(x, actual)
    kernel(x, actual)
    np.testing.assert_array_equal(actual, expected)
    assert "total: uint16" in kernel.stages["normalize"] and "checked" not in kernel.stages["normalize"]


def saturate(x, y):
    for at in range(len(y)):
        y[at] = min(max(round(x[at]), 0), 255)


def truncate(x, y):
    for at in range(len(y)):
        y[at] = int(x[at])


def cap(x, y):
    for at in range(len(y)):
        y[at] = min(int(x[at]), 255)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("function", [saturate, truncate, cap])
def test_floats_become_bytes_as_in_python(function, dtype):
    x, expected, actual = np.linspace(0, 255, 203, dtype=dtype), np.zeros(203, np.uint8), np.zeros(203, np.uint8)
    kernel = polyc.jit(function).kernel(x, actual)
    assert "int32(keep_min" in kernel.stages["normalize"]
    for x[40] in (2.5, -0.9, -1, 255.9, 256, 2**31, 2**32 + 7, -(2**32), 1e18, np.inf, np.nan):
        try:
            function(x, expected)
        except (OverflowError, ValueError) as error:
            with pytest.raises(type(error)):
                kernel(x, actual)
        else:
            kernel(x, actual)
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("limit", "dtype"), [(0.5, DType.FLOAT32), (0.1, DType.FLOAT64), (1e300, DType.FLOAT64)])
def test_a_comparison_narrows_only_if_its_constant_does(limit, dtype):
    x, y = array("x", dtype=DType.FLOAT32), array("y", dtype=DType.BOOL)
    body = narrow((put(Load(y), build.le(build.cast(Load(x), DType.FLOAT64), limit)),))
    assert find(body, Op)[0].args[0].dtype is dtype


def divide(a, b, quotients, remainders):
    quotients[:] = a // b
    remainders[:] = a % b


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_integers_are_divided_exactly_in_lanes(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = np.array([low, low + 1, 0, 1, 2, 3, 7, high // 3, high // 2, high - 1, high, -1, -3]).astype(dtype)
    a, b = (each.ravel() for each in np.meshgrid(values, values))
    expected, actual = np.zeros((2, 2, len(a)), dtype)
    with np.errstate(all="ignore"):
        divide(a, b, *expected)
    polyc.jit(divide)(a, b, *actual)
    np.testing.assert_array_equal(actual, expected)


def row_sums(rows):
    return rows.sum(axis=1)


@pytest.mark.parametrize(("terms", "is_wide"), [(128, False), (129, True)])
def test_only_long_sums_of_float32_are_widened(terms, is_wide):
    rows, jitted = np.random.default_rng(0).random((3, terms), np.float32), polyc.jit(row_sums)
    np.testing.assert_allclose(jitted(rows), rows.sum(axis=1, dtype=float), rtol=1e-6)
    assert ("float64" in str(jitted.kernel(rows).stages["source"])) == is_wide
