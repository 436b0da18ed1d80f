"""The inline math functions keep the error bounds that docs/floating-point.md states."""

import math
import re
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from polyc.backend.codegen import llvm_text
from polyc.backend.target import host, retarget
from polyc.backend.vector_math import INLINE_FUNCTIONS
from polyc.backend.vector_math.powers import COMPENSATED_EXPONENTS
from polyc.ir import DType, FloatMode, build
from polyc.ir.operations import OPERATIONS
from tests.backend.harness import apply, elementwise
from tests.needs import needs_module

FLOATS = [np.float32, np.float64]
BINARY = ("pow", "atan2", "hypot")
#: NumPy lacks these. Beyond these arguments they are constant.
ERROR_FUNCTIONS = {"erf": 7, "erfc": 28}
SAMPLES = 20_000


def stated_bounds():
    page = (Path(__file__).parents[2] / "docs" / "floating-point.md").read_text()
    rows = re.findall(r"^\| (`.*`) \| ([\d.]+) \| ([\d.]+) \|$", page, re.MULTILINE)
    return {name: dict(zip(FLOATS, map(float, ulps))) for names, *ulps in rows for name in re.findall(r"\w+", names)}


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny / 3, info.tiny, 0.5, 1, 2, 3, 2.5, 10, 2.0**53, info.max, np.inf]
    sizes += [1 - info.epsneg, 1 + info.eps, np.pi / 2, np.pi, np.log(info.max), np.log(info.smallest_subnormal)]
    return np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)


def spread(dtype, random, count):
    """Numbers of every size, and more of them where functions bend, overflow or cross zero."""
    reach = np.log(np.finfo(dtype).max) * 1.2
    parts = [
        np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype),
        *(random.uniform(-size, size, count) for size in (1, 4, 12, reach)),
        1 + random.uniform(-1, 1, count) * 2.0 ** random.uniform(-24, 0, count),
        np.pi / 2 * np.rint(2.0 ** random.uniform(0, 31, count)),
    ]
    return random.permutation(np.concatenate(parts, dtype=dtype))


def arguments(name, dtype, count=SAMPLES):
    random = np.random.default_rng(0)
    x, y = spread(dtype, random, count), spread(dtype, random, count)
    if name not in BINARY:
        return [np.concatenate([edges(dtype), x])]
    if name == "pow":  # Exponents that carry the result across the whole range.
        y[::2] = random.uniform(-1.1, 1.1, len(y[::2])) * np.log(np.finfo(dtype).max) / np.log(abs(x[::2]))
        y[::5] = np.rint(y[::5])
    pairs = np.array(list(product(edges(dtype), repeat=2)))
    return [np.concatenate([pairs[:, 0], x]), np.concatenate([pairs[:, 1], y])]


def reference(name, args):
    """The function in a wider type."""
    if name in ERROR_FUNCTIONS and args[0].dtype == np.float64:
        mpmath = needs_module("mpmath")
        with mpmath.workdps(25):
            slow, quick, reach = getattr(mpmath, name), getattr(math, name), ERROR_FUNCTIONS[name]
            exact = [str(slow(x)) if 0 < abs(x) < reach else repr(quick(x)) for x in args[0].tolist()]
        return np.array(exact, np.longdouble)
    function = np.vectorize(getattr(math, name)) if name in ERROR_FUNCTIONS else getattr(np, name)
    return function(*(arg.astype(np.float64 if arg.dtype == np.float32 else np.longdouble) for arg in args))


def ulp_errors(found, exact):
    """NaN, infinities and the signs of zeros must be right. Next to overflow, infinity counts as the next float."""
    info, rounded = np.finfo(found.dtype), exact.astype(found.dtype)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(exact))
    limit = (exact == 0) | np.isinf(exact)
    np.testing.assert_array_equal(found[limit], exact[limit])
    np.testing.assert_array_equal(np.signbit(found[limit]), np.signbit(exact[limit]))
    top = np.ldexp(exact.dtype.type(1), info.maxexp)
    ulp = np.spacing(np.minimum(abs(rounded), info.max / 1.5))
    return np.nan_to_num(abs(np.clip(found.astype(exact.dtype), -top, top) - np.clip(exact, -top, top)) / ulp)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", INLINE_FUNCTIONS)
def test_error_is_within_the_stated_bound(name, dtype):
    args = arguments(name, dtype, SAMPLES // 20 if name in ERROR_FUNCTIONS and dtype == np.float64 else SAMPLES)
    (found,) = apply([partial(build.op, name)], args, lanes=8)
    errors = ulp_errors(found, reference(name, args))
    worst = errors.argmax()
    assert errors[worst] <= stated_bounds()[name][dtype], [arg[worst] for arg in args]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("lanes", [1, 4])
def test_small_constant_powers(dtype, lanes):
    exponents = [*range(-3, 7), 0.5, 1.5, 2.5, -0.5, -1.5]
    (x,) = arguments("sqrt", dtype, 2000)
    results = apply([lambda a, e=e: build.op("pow", a, e) for e in exponents], [x], lanes, FloatMode.FAST)
    for exponent, found in zip(exponents, results):
        assert ulp_errors(found, reference("pow", [x, np.full_like(x, exponent)])).max() <= 8, exponent


@pytest.mark.parametrize("dtype", FLOATS)
def test_small_constant_powers_are_correctly_rounded_by_default(dtype):
    exponents = sorted(COMPENSATED_EXPONENTS)
    (x,) = arguments("sqrt", dtype, 500)
    operations = [lambda a, e=e: build.op("pow", a, e) for e in exponents]
    for exponent, found, alone in zip(exponents, apply(operations, [x], 4), apply(operations, [x], 1)):
        np.testing.assert_array_equal(found, alone)
        errors = ulp_errors(found, reference("pow", [x, np.full_like(x, exponent)]))
        is_tiny = np.minimum(abs(x), abs(found)) < np.finfo(dtype).tiny * 2.0**40
        assert errors[~is_tiny].max() <= 0.501 and errors.max() <= 2, exponent


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_cases_are_exact(dtype):
    def function(name, *args):
        return apply([partial(build.op, name)], [np.array(arg, dtype) for arg in args], lanes=4)[0].tolist()

    pairs = [(b, e) for b in range(-40, 41) for e in range(24) if abs(b) ** e < 2**24]
    assert function("pow", *zip(*pairs)) == [b**e for b, e in pairs]
    assert function("log10", [10.0**k for k in range(11)]) == list(range(11))
    assert function("log2", [2.0**k for k in range(-149, 128)]) == list(range(-149, 128))
    assert function("exp2", range(-149, 128)) == [2.0**k for k in range(-149, 128)]
    assert function("hypot", [3, 5, 8], [4, 12, 15]) == [5, 13, 17]
    for name in ("exp", "cos", "cosh"):
        assert function(name, [0]) == [1]
    for name in ("tanh", "erf"):
        assert function(name, [-np.inf, -25, 25, np.inf]) == [-1, -1, 1, 1]
        assert max(map(abs, function(name, np.linspace(-25, 25, 10_000)))) == 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_scalar_gets_the_bits_of_a_lane(dtype):
    x, y = np.random.default_rng(2).normal(0, 3, (2, 500)).astype(dtype)
    formulas = [lambda *args, name=name: build.op(name, *args[: OPERATIONS[name].arity]) for name in INLINE_FUNCTIONS]
    for name, scalar, vector in zip(INLINE_FUNCTIONS, apply(formulas, [x, y], 1), apply(formulas, [x, y], 8)):
        np.testing.assert_array_equal(scalar, vector, err_msg=name)


def test_a_huge_lane_leaves_its_neighbours_alone():
    x = np.random.default_rng(1).uniform(-9, 9, 4000).astype(np.float32)
    mixed = np.where(np.arange(4000) % 8 == 0, np.float32(1e30), x)
    plain, disturbed = (apply([partial(build.op, "sin")], [each], lanes=8)[0] for each in (x, mixed))
    np.testing.assert_array_equal(plain[x == mixed], disturbed[x == mixed])


def test_only_strict_code_and_old_processors_call_the_c_library():
    def calls_libm(cpu, mode):
        function = elementwise([partial(build.op, "exp")], [DType.FLOAT32], 8, mode)
        return "@expf" in llvm_text(function, retarget(host(), cpu, "x86_64-linux-gnu"))

    assert not calls_libm("x86-64-v3", FloatMode.DEFAULT)
    assert calls_libm("x86-64-v3", FloatMode.STRICT)
    assert calls_libm("x86-64-v2", FloatMode.DEFAULT)
