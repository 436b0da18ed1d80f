"""By default each element-wise operation rounds as in Python, and a value has one value wherever it is used."""

import math
import subprocess

import numpy as np
import pytest

import polyc
from polyc.cli import main
from polyc.ir import Op
from polyc.ir.traversal import find
from tests.agreement import assert_same, define
from tests.needs import needs


def noise(*shape, dtype="float64"):
    return np.random.default_rng(shape).uniform(0.1, 3, shape).astype(dtype)


def whole(*shape, dtype="float64"):
    return np.random.default_rng(shape).integers(1, 500, shape).astype(dtype)


def traced(function, **options):
    return lambda *args: polyc.compile(polyc.trace(function, *args), **options)(*args)


def assert_same_bits(compiled, function, args):
    ours, theirs = ([np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args] for _ in range(2))
    assert_same((np.asarray(compiled(*ours)), *ours), (np.asarray(function(*theirs)), *theirs), exact=True)


ARRAY_PROGRAMS = {
    "cross product of a vector with itself": (lambda a, b: a * b - b * a, noise(203), noise(204)[1:]),
    "a sum of differences of equal squares": (lambda a, b: (a * a - b * b).sum(), noise(999), noise(999)),
    "interpolation": (lambda a, b: a + 0.3 * (b - a), noise(17, 31), noise(31)),
    "a polynomial": (lambda x: (x * 0.7 + 1.1) * x - 2.3, noise(1001, dtype="float32")),
    "whole quotients": (lambda x: np.floor(x * 49 / 49), whole(777)),
    "rows over their peaks": (lambda x: x / x.max(axis=1, keepdims=True), whole(40, 67, dtype="float32")),
    "a quotient by a root": (lambda x, s: x / np.sqrt(s), noise(30, 45), noise(45)),
    "above the least": (lambda x: np.sqrt(x / 255 - (x / 255).min(axis=0)), whole(33, 50)),
    "a product in order": (lambda x: np.prod(x), np.tile(np.float32([4, 0.25]), 3000)),
    "a scaled half": (lambda x: x * 0.3 - (x * 0.3).max(), noise(500, dtype="float16")),
    "the sign of a clipped zero": (lambda x: np.copysign(1, np.maximum(x * -0.0, -1)), noise(50)),
}


@pytest.mark.parametrize("way", [polyc.jit, traced])
@pytest.mark.parametrize("name", ARRAY_PROGRAMS)
def test_array_programs_give_numpys_bits(name, way):
    function, *args = ARRAY_PROGRAMS[name]
    assert_same_bits(way(function), function, args)


LOOPS = {
    "axpy": "for i in range(n):\n  x[i] += 0.3 * y[i]",
    "fluxes that meet in a cell": "for i in range(n - 1):\n  x[i] += 0.3 * y[i]\nfor i in range(n - 1):\n"
    "  x[i + 1] -= 0.7 * y[i]",
    "a scatter to two neighbours": "for i in range(n - 1):\n  x[i] += 0.3 * y[i]\n  x[i + 1] -= 0.7 * y[i]",
    "leapfrog": "for t in range(9):\n  for i in range(n):\n    x[i] += 0.1 * y[i]\n    y[i] -= 0.1 * x[i]",
    "a running total that is read": "s = 0.0\nfor i in range(n):\n  s += 0.3 * y[i]\n  x[i] = s",
    "a recursive filter": "for i in range(1, n):\n  x[i] = 0.9 * x[i - 1] + 0.1 * y[i]",
    "a mean of three": "for t in range(4):\n  for i in range(1, n - 1):\n    x[i] = (x[i - 1] + x[i] + y[i]) / 3",
    "a pivot": "for i in range(1, n):\n  x[i] /= x[0]",
    "a bin": "for i in range(n):\n  x[i] = y[int(np.floor(x[i] * 30) * 49 / 49.0)]",
    "a running product": "p = 1.0\nfor i in range(n):\n  p *= x[i] / y[i]\nreturn p",
}


def function_of(body):
    return define("def f(x, y):\n  n = len(x)\n" + "".join(f"  {line}\n" for line in body.splitlines()))


@pytest.mark.parametrize("name", LOOPS)
def test_loops_without_a_sum_give_pythons_bits(name):
    function = function_of(LOOPS[name])
    assert_same_bits(polyc.jit(function), function, [noise(301), noise(302)[1:].copy()])


@pytest.mark.parametrize("way", [polyc.jit, traced])
@pytest.mark.parametrize("function", [np.exp, np.log, np.sin, np.tanh, lambda x: x**0.45, lambda x: x**3])
def test_a_math_function_has_one_value_in_every_place(function, way):
    def above_the_least(x):
        return function(x) - function(x).min(axis=1, keepdims=True), function(x) - function(x[:, ::-1])[:, ::-1]

    excess, difference = way(above_the_least)(noise(64, 37))
    assert (excess.min(axis=1) == 0).all() and (difference == 0).all()


def test_a_math_function_of_a_scalar_or_a_constant_has_the_bits_of_an_element():
    def differences(x):
        found = np.exp(x)
        for i in range(len(x)):
            if found[i] != math.exp(x[i]):
                return i
        return -1 if found[0] == math.exp(0.8125) and found[1] == np.exp(2.71) else -2

    assert polyc.jit(differences)(np.concatenate([[0.8125, 2.71], noise(500)])) == -1


@pytest.mark.parametrize(
    ("body", "fused"),
    [
        ("for i in range(n):\n  x[0] += y[i] * y[i]", 1),
        ("for i in range(n):\n  x[0] = x[0] + 0.3 * y[i] - y[i] * y[i]", 2),
        ("for i in range(n):\n  x[0] += 0.3 * y[i] - y[i] * y[i]", 0),
        ("for i in range(n):\n  for k in range(i):\n    x[i] -= y[k] * x[k]", 1),
        ("for i in range(n // 2):\n  for k in range(n // 2):\n    x[i + k] += y[i] * y[k]", 1),
        (LOOPS["axpy"], 0),
        (LOOPS["leapfrog"], 0),
    ],
)
def test_only_the_terms_of_a_sum_are_fused(body, fused):
    lowered = polyc.program(function_of(body), noise(50), noise(50)).schedule().lower(polyc.Machine())
    assert sum(op.name == "fusable_mul" for op in find(lowered.body, Op)) == fused


@pytest.mark.parametrize("way", [polyc.jit, traced])
def test_fastmath_multiplies_by_a_reciprocal(way):
    x = 49 * whole(300)
    np.testing.assert_array_equal(way(lambda x: x / 49, fastmath=True)(x), x * (1 / 49))


def test_only_fastmath_reorders_a_product():
    function, x = function_of(LOOPS["a running product"]), noise(50)
    polyc.program(function, x, x, fastmath=True).schedule().vectorize("i")
    with pytest.raises(polyc.IllegalScheduleError, match="fastmath=True"):
        polyc.program(function, x, x).schedule().vectorize("i")


@pytest.mark.parametrize(
    "call",
    [
        lambda **both: polyc.jit(**both),
        lambda **both: polyc.program(lambda x: x + 1, np.ones(3), **both),
        lambda **both: polyc.compile(polyc.trace(lambda x: x + 1, np.ones(3)), **both),
    ],
)
def test_strict_and_fastmath_exclude_each_other(call):
    with pytest.raises(ValueError, match="strict and fastmath"):
        call(strict=True, fastmath=True)


WHOLE_QUOTIENTS = """#include <stdio.h>
double x[300];
int main(int argc, char **argv) {
    int exact = 0;
    for (int i = 0; i < 300; i++) x[i] = 49.0 * i * argc;
#pragma scop
    for (int i = 0; i < 300; i++) x[i] = x[i] / 49.0;
#pragma endscop
    for (int i = 0; i < 300; i++) exact += x[i] == i;
    printf("%d", exact == 300);
}
"""


@pytest.mark.parametrize(
    ("flags", "is_exact"),
    [("-O3", True), ("-Ofast", False), ("-O2 -ffast-math", False), ("-Ofast -fno-fast-math", True)],
)
def test_cc_follows_the_fast_math_options(tmp_path, flags, is_exact):
    needs("cc", "gcc")
    (tmp_path / "main.c").write_text(WHOLE_QUOTIENTS)
    assert main(["cc", "--polyc-require", *flags.split(), str(tmp_path / "main.c"), "-o", str(tmp_path / "a")]) == 0
    assert subprocess.run([tmp_path / "a"], capture_output=True, text=True).stdout == str(int(is_exact))
