"""Checks go only where they cannot fail, and the bounds on floats hold for every input."""

import math
import random

import numpy as np
import pytest

import polyc
from polyc.ir import INDEX, DType, Var, build
from polyc.ir.analysis.facts import Facts, Interval
from polyc.ir.interpreter import evaluate

BINARY = ("add", "sub", "mul", "div", "min", "max", "fmin", "fmax", "keep_min", "keep_max", "where")
UNARY = ("neg", "abs", "floor", "ceil", "trunc", "rint", "round")
SPECIAL = (0.0, -0.0, 0.1, -2.5, 3.0, 255.0, 1e-42, -1e38, 3e38)


def random_float(rng, leaves, depth):
    if depth == 0:
        return rng.choice(leaves)
    first, name = random_float(rng, leaves, depth - 1), rng.choice(BINARY + UNARY)
    if name in UNARY:
        return build.op(name, first)
    second = rng.choice([build.const(rng.choice(SPECIAL), first.dtype), random_float(rng, leaves, depth - 1)])
    first, second = rng.sample([first, second], 2)
    if name == "where":
        test = build.op(rng.choice(["lt", "le"]), first, second)
        return build.where(rng.choice([test, ~test]), *rng.sample([first, second], 2))
    return build.op(name, first, second)


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT64])
def test_random_bounds_hold(dtype):
    rng, free, small, pixel = random.Random(0), Var("free", dtype), Var("small", dtype), Var("pixel", DType.UINT8)
    facts, bounded = Facts({small: Interval(-2.5, 3.0)}), 0
    for _ in range(400):
        expr = random_float(rng, [free, small, small, build.cast(pixel, dtype)], rng.randrange(1, 4))
        low, high, may_be_nan = facts.of(expr)
        bounded += math.isfinite(high - low)
        for anything in (math.nan, math.inf, -math.inf, rng.choice(SPECIAL), rng.choice(SPECIAL)):
            values = {"free": dtype.normalize(anything), "small": rng.choice([-2.5, 0.0, 0.5, 3.0])}
            values["pixel"] = rng.choice([0, 1, 255])
            value = evaluate(expr, values)
            assert may_be_nan if math.isnan(value) else low <= value <= high, (expr, values)
            np.testing.assert_equal(evaluate(facts.pruned(expr), values), value)
    assert bounded > 100


def test_a_conversion_is_bounded_only_once_nan_is_ruled_out():
    x = Var("x", DType.FLOAT64)
    whole = build.cast(build.op("keep_min", build.op("keep_max", x, 0.0), 9.5), INDEX)
    assert Facts().of(whole)[:2] == INDEX.limits
    assert Facts().under(build.eq(x, x)).of(whole)[:2] == (0, 9)


def interpolate(table, x, y):
    for at in range(len(y)):
        t = min(max(x[at], 0.0), len(table) - 1.0)
        k = min(int(t), len(table) - 2)
        y[at] = table[k] + (t - k) * (table[k + 1] - table[k])


def under_a_test(table, x, y):
    for at in range(len(y)):
        k = int(x[at])
        if 0 <= k < len(table) - 1:
            y[at] = table[k + 1] - table[k]


@pytest.mark.parametrize("function", [interpolate, under_a_test])
def test_subscripts_in_range_are_not_checked(function):
    rng = np.random.default_rng(0)
    table, x, expected, actual = rng.random(10), rng.uniform(-3, 13, 101), np.zeros(101), np.zeros(101)
    function(table, x, expected)
    kernel = polyc.jit(function).kernel(table, x, actual)
    kernel(table, x, actual)
    np.testing.assert_array_equal(actual, expected)
    assert "+ 10 if" not in kernel.stages["normalize"] and "assert" not in kernel.stages["normalize"]
    x[50] = math.nan
    with pytest.raises(ValueError, match="NaN"):
        kernel(table, x, actual)


def one_too_far(table, x, y):
    for at in range(len(y)):
        y[at] = table[int(min(max(x[at], 0.0), 10.0))]


def changed_after_the_test(table, x, y):
    for at in range(len(y)):
        k = int(x[at])
        if 0 <= k < 10:
            for _ in range(2):
                y[at] = table[k]
                k += 1


def in_either_arm(table, x, y):
    for at in range(len(y)):
        k = 0
        if x[at] > 8:
            k = 10
        y[at] = table[k]


def left_early(table, x, y):
    for at in range(len(y)):
        k = 10
        for _ in range(2):
            if x[at] > 8:
                break
            k = 0
        y[at] = table[k]


@pytest.mark.parametrize("function", [one_too_far, changed_after_the_test, in_either_arm, left_early])
def test_checks_that_can_fail_stay(function):
    with pytest.raises(IndexError):
        polyc.jit(function)(np.ones(10), np.arange(0.0, 12, 0.25), np.zeros(48))


def quantize(x, y):
    for at in range(len(y)):
        y[at] = min(int(x[at] + 0.5), 300)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.uint8, np.int16, np.int64])
def test_conversions_in_lanes_act_as_in_python(dtype, target):
    compiled = polyc.jit(quantize)
    for odd in (-1.5, -1.4, 255.4, 255.5, -40000, 2.0**30, -(2.0**31) - 1024, 1e18, math.inf, math.nan):
        x, expected, actual = np.arange(67, dtype=dtype), np.zeros(67, target), np.zeros(67, target)
        x[21] = odd
        try:
            quantize(x, expected)
        except (OverflowError, ValueError) as error:
            with pytest.raises(type(error)):
                compiled(x, actual)
        else:
            compiled(x, actual)
            np.testing.assert_array_equal(actual, expected)
