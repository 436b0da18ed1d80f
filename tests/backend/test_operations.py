"""Every operation on every type means what the interpreter makes it mean, in scalar and in vector code."""

import importlib.util
import math
from functools import partial, reduce
from itertools import product

import numpy as np
import pytest

from polyc.ir import BOOL, Buffer, Const, DType, FloatMode, Function, Op, Reduce, Store, VectorLoad, build
from polyc.ir.arithmetic import meaning
from polyc.ir.operations import MATH_FUNCTIONS, OPERATIONS, REDUCTIONS
from tests.backend.harness import ONE, apply, level, native

TYPES = [dtype for dtype in DType if dtype is not DType.BFLOAT16 or importlib.util.find_spec("ml_dtypes")]
ARITHMETIC = [dtype for dtype in TYPES if not dtype.is_storage_only]
EXACT_MATH = ("sqrt", "floor", "ceil", "trunc", "rint", "round")
ROUNDED_BY_LIBM = {*MATH_FUNCTIONS, "pow", "atan2", "hypot"} - set(EXACT_MATH)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def edge_values(dtype):
    if dtype is BOOL:
        return np.array([False, True])
    if dtype.is_integer:
        low, high = dtype.limits
        numbers = [0, 1, -1, 2, -2, 3, 7, -7, 100, dtype.bits - 1, dtype.bits, low, low + 1, high, high - 1, high // 3]
        return np.array([dtype.normalize(number) for number in numbers], dtype.numpy)
    sizes = [0.0, 1e-42, 5e-324, 0.1, 0.5, 1.0, 1.5, 2.5, 7.0, 100.75, 3e9, 1e38, 1e308, math.inf]
    return np.array([*sizes, *(-size for size in sizes), math.nan]).astype(dtype.numpy)


def operands(dtype, arity):
    values = edge_values(dtype)[:: 1 if arity < 3 or dtype is BOOL else 2]
    return [np.array(column, dtype.numpy) for column in zip(*product(values, repeat=arity))]


def expected(name, arrays, result):
    function = meaning(name, DType.of(arrays[-1].dtype), result)
    return np.array([function(*args) for args in zip(*(array.tolist() for array in arrays))], result.numpy)


def assert_same(found, wanted, message, signed_zeros=True):
    if DType.of(found.dtype).is_float:
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        if signed_zeros:
            np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]), message)
    np.testing.assert_array_equal(found, wanted, message)


@pytest.mark.parametrize(("lanes", "mode"), [(1, FloatMode.DEFAULT), (3, FloatMode.STRICT), (8, FloatMode.FAST)])
@pytest.mark.parametrize("dtype", ARITHMETIC, ids=str)
def test_operations_on_edge_values(dtype, lanes, mode):
    for arity in (1, 2, 3):
        names = [name for name, each in OPERATIONS.items() if each.arity == arity and dtype.kind in each.kinds]
        names = [name for name in names if name not in ("cast", "bitcast", "where")]
        arrays = operands(dtype, arity)
        for name, found in zip(names, apply([partial(build.op, name) for name in names], arrays, lanes, mode)):
            wanted = expected(name, arrays, DType.of(found.dtype))
            if name == "lgamma":  # Python has its own, which is less accurate than C's where the result is small.
                np.testing.assert_allclose(found, wanted, 2 * np.finfo(dtype.numpy).resolution, 1e-15)
            elif dtype.is_float and name in ROUNDED_BY_LIBM:
                info = np.finfo(dtype.numpy)
                np.testing.assert_allclose(found, wanted, 16 * info.eps, 4 * info.smallest_subnormal, err_msg=name)
            else:
                assert_same(
                    found, wanted, name, signed_zeros=name not in ("fmin", "fmax") + ("min", "max") * mode.is_fast
                )


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("dtype", [DType.INT8, DType.UINT8, DType.INT32, DType.INT64, DType.UINT64], ids=str)
def test_integer_operations_with_a_constant(dtype, lanes):
    constants = [dtype.normalize(number) for number in (0, 1, -1, 7, -7, 8, 64, *dtype.limits)]
    cases = list(product(("floordiv", "mod", "truncdiv", "rem", "pow", "shl", "shr"), constants))
    formulas = [lambda a, name=name, b=b: Op(name, (a, Const(b, dtype, lanes)), dtype, lanes) for name, b in cases]
    a = edge_values(dtype)
    for (name, b), found in zip(cases, apply(formulas, [a], lanes)):
        assert_same(found, expected(name, [a, np.full_like(a, b)], dtype), f"{name} {b}")


@pytest.mark.parametrize("lanes", [1, 8])
def test_extrema_with_a_constant_pass_nan_on(lanes):
    a = edge_values(DType.FLOAT32)
    for name, ufunc in (("min", np.minimum), ("max", np.maximum)):
        formulas = [lambda x, c=c, name=name: build.op(name, x, c) for c in (0, math.nan)]
        found = apply([*formulas, partial(build.op, name, 6)], [a], lanes)
        np.testing.assert_array_equal(found, [ufunc(a, c) for c in (0, math.nan, 6)])


@pytest.mark.parametrize("lanes", [1, 5])
@pytest.mark.parametrize("source", TYPES, ids=str)
def test_casts_where_and_bitcasts(source, lanes):
    a = edge_values(source)
    for target, found in zip(TYPES, apply([partial(build.cast, dtype=target) for target in TYPES], [a], lanes)):
        defined = np.ones(len(a), bool)
        if source.is_float and target.is_integer:
            defined = (a.astype(np.float64) > target.limits[0] - 1) & (a.astype(np.float64) < target.limits[1])
        assert_same(found[defined], a.astype(target.numpy)[defined], str(target))
    condition = np.arange(len(a)) % 3 == 0
    (chosen,) = apply([build.where], [condition, a, a[::-1]], lanes)
    assert chosen.tobytes() == np.where(condition, a, a[::-1]).tobytes()
    twins = [each for each in ARITHMETIC if each.size == source.size and BOOL not in (each, source)]
    if not source.is_storage_only:
        for found in apply([lambda x, twin=twin: Op("bitcast", (x,), twin, lanes) for twin in twins], [a], lanes):
            assert found.tobytes() == a.tobytes()


def test_a_cast_out_of_range_is_one_value_and_not_poison():
    def self_difference(x):
        nowhere = Op("cast", (Const(1e300, DType.FLOAT64),), DType.INT32)
        return build.where(build.eq(nowhere, nowhere), x, -x)

    assert apply([self_difference], [np.array([3.0])], lanes=1)[0] == 3


@pytest.mark.parametrize("cpu", ["native", "x86-64"])
@pytest.mark.parametrize("dtype", [dtype for dtype in TYPES if dtype.is_storage_only], ids=str)
def test_every_16_bit_float_and_every_tie_between_two(dtype, cpu):
    machine, every = level(cpu), np.arange(1 << 16, dtype=np.uint16).view(dtype.numpy)
    (widened,) = apply([partial(build.cast, dtype=DType.FLOAT32)], [every], 8, machine=machine)
    assert_same(widened, every.astype(np.float32), "widening")
    for wide in (np.float32, np.float64):
        ties = (widened[:-1].astype(wide) + widened[1:]) / 2
        values = np.concatenate([ties, np.nextafter(ties, wide(np.inf)), np.nextafter(ties, wide(0)), widened])
        values = np.append(values, np.array([65519.99, 65520, 1e30, 3.4e38], wide))
        (narrowed,) = apply([partial(build.cast, dtype=dtype)], [values], 8, machine=machine)
        assert_same(narrowed, (values if dtype is DType.FLOAT16 else values.astype(np.float32)).astype(dtype.numpy), "")


def test_any_nonzero_byte_is_true():
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert apply([partial(build.cast, dtype=DType.INT32)], [flags], lanes=4)[0].tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("mode", FloatMode)
@pytest.mark.parametrize("product", ["mul", "fusable_mul"])
def test_a_product_is_fused_only_if_it_says_so_or_under_fastmath(mode, product):
    machine, a = level("x86-64-v3"), np.array([1 + 2.0**-30])
    (error,) = apply([lambda x, y: build.op(product, x, x) - y], [a, a * a], 1, mode, machine)[0]
    assert error == (2.0**-60 if mode.is_fast or product == "fusable_mul" else 0)


@pytest.mark.parametrize("name", ["min", "max"])
@pytest.mark.parametrize("bound", [0.0, -0.0])
def test_an_extreme_with_a_constant_zero_has_the_sign_of_the_second(name, bound):
    x = np.array([0.0, -0.0, 1.0, -1.0, np.nan])
    formulas = [lambda a: build.op(name, a, bound), lambda a: build.op(name, bound, a)]
    for found, wanted in zip(apply(formulas, [x], 4), apply(formulas, [x], 4, FloatMode.STRICT)):
        assert_same(found, wanted, name, signed_zeros=True)


@pytest.mark.parametrize("dtype", [BOOL, DType.INT16, DType.UINT32, DType.FLOAT32], ids=str)
def test_reductions_across_lanes(dtype):
    cases = [(name, lanes) for name in REDUCTIONS for lanes in (2, 7, 16) if dtype.kind in OPERATIONS[name].kinds]
    a, out = Buffer("a", dtype, (Const(16),)), Buffer("out", dtype, (Const(len(cases)),))
    body = tuple(
        Store(out, (Const(k),), Reduce(name, VectorLoad(a, (Const(0),), ONE, lanes)))
        for k, (name, lanes) in enumerate(cases)
    )
    values = np.array([3, 0 if dtype is BOOL else 1, 2, -1, 4, 1, -2, 1, 1, 5, 1, 2, -3, 1, 1, 7]).astype(dtype.numpy)
    found = np.zeros(len(cases), dtype.numpy)
    native(Function("reductions", (a, out), body)).run([values, found])
    assert found.tolist() == [reduce(meaning(name, dtype, dtype), values[:lanes].tolist()) for name, lanes in cases]
