"""Costly functions of bytes are looked up, and give the bits that computing them gives."""

import math
from unittest import mock

import numpy as np
import pytest

import polyc
from polyc.ir import Allocate, DType, Function, build
from polyc.ir.traversal import find
from polyc.vector import passes
from tests.vector.harness import AVX512, F64, array, check, j, loop, put


def pixels(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


def bilateral(image, sigma, out):
    for y in range(1, image.shape[0] - 1):
        for x in range(1, image.shape[1] - 1):
            total, weights = 0.0, 0.0
            for a in range(-1, 2):
                for b in range(-1, 2):
                    d = float(image[y + a, x + b]) - float(image[y, x])
                    weight = math.exp(-(a * a + b * b) / 8.0 - d * d / (2 * sigma * sigma))
                    total += weight * image[y + a, x + b]
                    weights += weight
            out[y, x] = total / weights


def gamma(exponent, image):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            image[y, x] = int(255 * (image[y, x] / 255) ** exponent + 0.5)


def sigmoid(image, out):
    out[:] = 1 / (1 + np.exp(-(image / 32))) + np.sqrt(image / 2)


def fading(image, out):
    for t in range(3):
        rate = out[t, 0] + 2.0
        for y in range(image.shape[0]):
            for x in range(image.shape[1]):
                out[y, x] += math.log(rate + image[y, x])


def with_and_without(function, *args):
    def once():
        copies = [np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        jitted = polyc.jit(function, cache=False)
        jitted(*copies)
        return copies[-1], "table" in str(jitted.kernel(*copies).stages["vectors"])

    with mock.patch.object(passes, "tabulate", lambda *_: None):
        expected, _ = once()
    actual, has_table = once()
    np.testing.assert_array_equal(actual, expected)
    return has_table


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (bilateral, (pixels(131, 127), 30.0, np.zeros((131, 127)))),
        (gamma, (0.45, pixels(101, 103))),
        (sigmoid, (pixels(10_007, dtype=np.int8), np.zeros(10_007))),  # with NaN for the negative ones
        (fading, (pixels(103, 101), np.arange(103 * 101.0).reshape(103, 101))),
    ],
)
def test_tables_give_the_same_bits(function, args):
    assert with_and_without(function, *args)


def test_a_conversion_fails_only_for_an_entry_that_is_used():
    jitted, image = polyc.jit(gamma), np.full((101, 103), 255, np.uint8)
    jitted(-1.0, image)
    assert (image == 255).all()
    image[50, 50] = 7
    with pytest.raises(OverflowError):
        jitted(-1.0, image)


@pytest.mark.parametrize(
    ("size", "name", "tables"),
    [(8195, "log1p", 1), (300, "log1p", 0), (8195, "abs", 0)],
)
def test_a_table_must_pay(size, name, tables):
    x, y = array("x", size, dtype=DType.UINT8), array("y", size)
    nest = loop(j, 0, size, put(y[j], build.op(name, build.cast(x[j], F64) / 3.0)), lanes=8)
    result = check(Function("kernel", (x, y), (nest,)), AVX512, [pixels(size), np.zeros(size)])
    assert sum(bool(each.buffer.shape) for each in find(result, Allocate)) == tables
