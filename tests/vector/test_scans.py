"""Scans and filters in vectors give what the plain loops give, and touch nothing else."""

from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.ir import Allocate, Buffer, DType, FloatMode, Function, If, VectorStore, While, build
from polyc.ir.traversal import find
from tests.vector.harness import AVX2, AVX512, F32, F64, I32, arguments, array, check, i, loop, n, put


def scan(form, operation, dtype):
    x, y, s = array("x", n, dtype=dtype), array("y", n, dtype=dtype), Buffer("s", dtype)
    update = put(s[()], build.op(operation, s[()], x[i])) if operation else None
    body = {
        "inclusive": lambda: loop(i, 0, n, update, put(y[i], s[()])),
        "exclusive": lambda: loop(i, 0, n, put(y[i], s[()]), update),
        "in place": lambda: loop(i, 1, n, put(x[i], build.op(operation, x[i - 1], x[i]))),
        "latest": lambda: loop(i, 0, n, If(build.lt(2, y[i]), (put(s[()], x[i]),)), put(y[i], s[()] + x[i])),
        "lag": lambda: loop(i, 6, n, put(y[i], y[i - 6] - y[i - 5] * 0 + x[i])),
        "short lag": lambda: loop(i, 6, n, put(y[i], y[i - 6] - y[i - 3] * 0 + x[i])),
        "feeds back": lambda: loop(i, 0, n - 1, update, put(x[i + 1], s[()])),
        "overwrites": lambda: loop(i, 0, n, put(x[i], s[()]), update),
    }[form]()
    return Function("f", (n, x, y, s), (body,))


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize(
    "form, operation, dtype, has_vectors",
    [
        ("inclusive", "add", I32, True),
        ("inclusive", "xor", DType.UINT8, True),
        ("inclusive", "keep_min", F32, True),
        ("inclusive", "fmax", F64, True),
        ("exclusive", "add", DType.INT16, True),
        ("exclusive", "keep_max", F64, True),
        ("in place", "max", F64, True),
        ("in place", "min", DType.INT64, True),
        ("in place", "mul", I32, True),
        ("latest", None, F32, True),
        ("lag", None, F32, True),
        ("inclusive", "add", F32, False),
        ("short lag", None, F32, False),
        ("feeds back", "add", I32, False),
        ("overwrites", "add", I32, False),
    ],
)
def test_scans(form, operation, dtype, has_vectors, machine):
    function = scan(form, operation, dtype)
    for size in (0, 1, 16, 75):
        args = arguments(function, n=size)
        if size == 75 and operation and "add" != operation != "xor":
            args[1] += (np.arange(size) // 5 * (1 if "max" in operation else -1)).astype(dtype.numpy)
        if size == 75 and dtype.is_float:
            args[1][[32, 41]] = np.nan
        assert bool(find(check(function, machine, args), VectorStore)) == has_vectors


def test_a_strict_running_maximum_of_floats_stays_as_written():
    assert not find(check(replace(scan("in place", "max", F64), mode=FloatMode.STRICT), n=40), VectorStore)


def test_numpy_scans_as_machine_code():
    def scans(x, k):
        return np.maximum.accumulate(x), np.minimum.accumulate(k), np.cumsum(k, dtype=np.int32)

    rng = np.random.default_rng(0)
    x, k = rng.normal(size=203).cumsum(), rng.integers(-(2**31), 2**31, 203, np.int32)
    x[150] = np.nan
    for found, expected in zip(polyc.jit(scans)(x, k), scans(x, k)):
        np.testing.assert_array_equal(found, expected)


def filtered(form, dtype, step=1):
    x, y, count = array("x", n, dtype=dtype), array("y", n, dtype=dtype), Buffer("count", DType.INT64)
    move = {"pack": put(y[count[()]], x[i]), "unpack": put(x[i], y[count[()]]), "ahead": put(x[i - 1], 0)}[form]
    body = If(build.lt(0, x[i]), (move, put(count[()], count[()] + 1)))
    walk = loop(i, 1, n, body) if step > 0 else loop(i, n - 1, 0, body, step=step)
    return Function("f", (n, x, y), (Allocate(count, (put(count[()], 0), walk)),))


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize(
    "form, dtype, step", [("pack", F64, 1), ("pack", DType.INT8, -1), ("unpack", F32, -2), ("ahead", I32, -1)]
)
def test_a_filter_runs_only_its_hits_unless_one_changes_a_later_test(form, dtype, step, machine):
    function = filtered(form, dtype, step)
    for size, shift in (0, 0), (5, 0), (203, 0), (203, 5), (203, -3), (130, -9):
        args = arguments(function, n=size)
        args[1] += shift
        assert bool(find(check(function, machine, args), While)) == (form != "ahead")


def test_a_filter_as_machine_code_fails_when_its_output_is_full():
    @polyc.jit
    def keep(x, kept):
        count = 0
        for value in x:
            if value > 0:
                kept[count] = value
                count += 1
        return count

    x, kept = np.random.default_rng(0).normal(size=1001), np.zeros(1001)
    count = keep(x, kept)
    assert np.array_equal(kept[:count], x[x > 0]) and not kept[count:].any()
    with pytest.raises(IndexError):
        keep(x, np.zeros(count - 1))
