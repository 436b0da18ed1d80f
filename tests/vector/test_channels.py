"""Interleaved channels are loaded and stored as whole vectors."""

import numpy as np
import pytest

import polyc
from polyc.ir import Function, Let, Var, VectorLoad, VectorStore, build
from polyc.ir.traversal import find
from tests.vector.harness import AVX2, AVX512, F64, array, check, j, loop, n, put


def steps(function):
    return {store.step for store in find(function, VectorStore) if store.mask is None}


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize("unroll", [1, 2])
@pytest.mark.parametrize("order", [(1, 0), (0, 1, 2), (3, 1, 0, 2), (0, 1, 2, 3, 4, 5)])
def test_all_channels_are_one_store(machine, unroll, order):
    x, y = array("x", n), array("y", n, len(order))
    body = loop(j, 0, n, *(put(y[j, c], x[j] + c) for c in order), lanes=4, unroll=unroll)
    for size in (0, 3, 13):
        assert steps(check(Function("kernel", (n, x, y), (body,)), machine, n=size)) == {build.ONE}


x, y = array("x", n), array("y", n, 3)


@pytest.mark.parametrize(
    "stores",
    [
        [put(y[j, 0], x[j]), put(y[j, 2], x[j])],
        [put(y[j, 0], x[j]), put(y[j, 1], y[j, 0] + 1), put(y[j, 2], y[j, 1] + 1)],
        [put(y[j, 0], x[j]), put(y[j, 1], x[j]), put(y[j, 0], -x[j])],
    ],
    ids=["a gap", "one reads another", "one twice"],
)
def test_other_stores_stay_apart(stores):
    assert steps(check(Function("kernel", (n, x, y), (loop(j, 0, n, *stores, lanes=4),)), n=13)) == {build.const(3)}


@pytest.mark.parametrize(("source", "step"), [(x[j], 1), (y[j, 0], 3)], ids=["apart", "reading a channel"])
def test_channels_wait_for_one_another(source, step):
    t = Var("t", F64)
    body = loop(j, 0, n, *(Let(t, source + c, (put(y[j, c], t * t),)) for c in range(3)), lanes=4)
    assert steps(check(Function("kernel", (n, x, y), (body,)), n=13)) == {build.const(step)}


@pytest.mark.parametrize("machine", [AVX2, AVX512])
def test_one_formula_for_all_channels_leaves_them_interleaved(machine):
    wide = array("wide", 2 * n, 3)
    stores = (put(y[j, c], wide[2 * j, c] * c + wide[2 * j + 1, c]) for c in range(3))
    result = check(Function("kernel", (n, wide, y), (loop(j, 0, n, *stores, lanes=4),)), machine, n=13)
    assert {load.step.lanes for load in find(result, VectorLoad) if load.mask is None} == {4}


def halve(image, out):
    out[:] = image[::2] // 2 + image[1::2] // 2


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 3), (np.uint8, 4), (np.int16, 3), (np.float32, 2)])
def test_halving_in_machine_code(dtype, channels):
    image = np.random.default_rng(0).integers(0, 256, (1006, channels)).astype(dtype)
    expected, actual = np.zeros((2, 503, channels), dtype)
    halve(image, expected)
    polyc.jit(halve)(image, actual)
    np.testing.assert_array_equal(actual, expected)


def mix(image, out):
    for at in range(len(out)):
        out[at, 0] = 0.5 * image[at, 0] + 0.25 * image[at, -1]
        out[at, 1] = image[len(out) - 1 - at, 1]
        out[at, 2] = image[at, 1] // 2


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 3), (np.uint8, 6), (np.int16, 4), (np.float32, 2)])
def test_channels_in_machine_code(dtype, channels):
    image = np.random.default_rng(0).integers(0, 256, (1003, channels)).astype(dtype)
    expected, actual = np.zeros((1003, 3), dtype), np.zeros((1003, 3), dtype)
    mix(image, expected)
    polyc.jit(mix)(image, actual)
    np.testing.assert_array_equal(actual, expected)


def swap(image, out):
    out[:] = image[:, :, ::-1]


def flip(image, out):
    out[:] = image[:, ::-1]


@pytest.mark.parametrize("function", [swap, flip])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_reversed_pixels_and_channels(function, dtype):
    image = np.random.default_rng(0).integers(0, 256, (9, 1003, 3)).astype(dtype)
    expected, actual = np.zeros((2, *image.shape), dtype)
    function(image, expected)
    kernel = polyc.jit(function).kernel(image, actual)
    kernel(image, actual)
    np.testing.assert_array_equal(actual, expected)
    assert "// 3" not in kernel.stages["loops"]
