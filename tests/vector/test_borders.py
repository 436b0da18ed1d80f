"""Clamped, wrapped and tested subscripts are split into a plain interior and borders."""

import numpy as np
import pytest

import polyc
from polyc.ir import Const, Function, If, Op, Var, VectorLoad, build
from polyc.ir.traversal import find, substitute
from tests.vector.harness import AVX2, AVX512, array, check, j, k, loop, m, n, put

x, y = array("x", n), array("y", n)


def clamp(index, size):
    return build.minimum(build.maximum(index, 0), size - 1)


def add(target, term):
    return put(target, target + term)


def is_contiguous(function):
    loads = find(function, VectorLoad)
    return bool(loads) and all(load.step == build.ONE for load in loads)


TAPS = {
    "clamped": loop(k, -9, 10, add(y[j], x[clamp(j + k, n)])),
    "mirrored taps": loop(k, 0, 3, add(y[j], x[clamp(j - 2 * k + 1, n)])),
    "reflected": loop(k, -2, 3, add(y[j], x[clamp(n - 1 - build.op("abs", n - 1 - build.op("abs", j + k)), n)])),
    "wrapped": loop(k, -9, 10, add(y[j], x[(j + k) % n])),
    "tested": loop(k, -9, 10, If(build.le(0, j + k) & build.lt(j + k, n), (add(y[j], x[j + k]),))),
    "skipped": loop(k, -9, 10, If(build.lt(j + k, 0) | build.le(n, j + k), (), (add(y[j], x[j + k]),))),
    "window": loop(k, build.maximum(-9, -j), build.minimum(10, n - j), add(y[j], x[j + k])),
}


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize("name", TAPS)
def test_taps_are_contiguous_in_the_interior(machine, name):
    function = Function("kernel", (n, x, y), (loop(j, 0, n, TAPS[name], lanes=4, unroll=2),))
    for size in (0, 1, 5, 18, 19, 31):
        assert is_contiguous(check(function, machine, n=size))


@pytest.mark.parametrize("name", ["tested", "skipped", "window"])
def test_the_interior_needs_no_mask(name):
    function = substitute(Function("kernel", (x, y), (loop(j, 0, n, TAPS[name], lanes=4),)), {n: Const(98)})
    assert {load.mask for load in find(check(function), VectorLoad)} == {None}


def test_pixels_and_channels_in_one_loop():
    source, target = array("source", n, 3), array("target", n, 3)
    pixel, channel = j // 3, j - 3 * (j // 3)
    taps = loop(k, -2, 3, add(target[pixel, channel], source[clamp(pixel + k, n), channel]))
    function = Function("kernel", (n, source, target), (loop(j, 0, 3 * n, taps, lanes=4),))
    for size in range(9):
        assert is_contiguous(check(function, n=size))


@pytest.mark.parametrize("radius", [-1, 0, 2, 30])
def test_a_border_of_unknown_width_keeps_its_lanes(radius):
    taps = loop(k, -m, m + 1, add(y[j], x[clamp(j + k, n)]))
    result = check(Function("kernel", (n, m, x, y), (loop(j, 0, n, taps, lanes=4),)), n=14, m=radius)
    assert {load.step.lanes for load in find(result, VectorLoad)} == {1, 4}


@pytest.mark.parametrize("limit", [0, 6, 2**63 - 2, 2**63 - 1])
def test_a_far_limit(limit):
    last = Var("last")
    body = loop(j, 2, n, put(y[j], x[build.minimum(j, last)]), lanes=4)
    check(Function("kernel", (n, last, x, y), (body,)), n=15, last=limit)


def test_a_remainder_that_wraps_often_stays():
    body = loop(j, 0, n, put(y[j], x[j % m]), lanes=4)
    result = check(Function("kernel", (n, m, x, y), (body,)), n=15, m=4)
    assert any(op.name == "mod" and op.lanes > 1 for op in find(result, Op))


def dilate(image, out):
    h, w = image.shape
    for row in range(h):
        for column in range(w):
            out[row, column] = image[max(row - 1, 0) : row + 2, max(column - 2, 0) : column + 3].max()


def spread(weights, out):
    for row in range(len(out)):
        for at in range(out.shape[1]):
            for near in range(max(at - 2, 0), min(at + 3, out.shape[1])):
                out[row, near] = out[row, near] * 3 + weights[row, at]


@pytest.mark.parametrize(
    ("function", "dtype", "width"),
    [(dilate, np.uint8, 601), (dilate, np.float32, 203), (dilate, np.int16, 3), (spread, np.int32, 203)],
)
def test_sliding_windows(function, dtype, width):
    image = np.random.default_rng(0).integers(0, 100, (9, width)).astype(dtype)
    expected, actual = np.ones_like(image), np.ones_like(image)
    function(image, expected)
    polyc.jit(function)(image, actual)
    np.testing.assert_array_equal(actual, expected)


def dilate_colors(image, out):
    for row in range(len(image)):
        for at in range(image.shape[1]):
            for c in range(3):
                out[row, at, c] = image[max(row - 1, 0) : row + 2, max(at - 1, 0) : at + 2, c].max()


def box_sum(image, out):
    h, w = image.shape
    for row in range(h):
        for at in range(w):
            total = 0.0
            for u in range(max(row - 2, 0), min(row + 3, h)):
                for v in range(max(at - 2, 0), min(at + 3, w)):
                    total += image[u, v]
            out[row, at] = total


@pytest.mark.parametrize(
    ("function", "dtype", "shape"),
    [(dilate, np.uint8, (17, 1001)), (dilate_colors, np.uint8, (17, 301, 3)), (box_sum, np.float64, (17, 301))],
)
def test_windows_in_lanes_are_contiguous(function, dtype, shape):
    image = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    expected, actual = np.ones_like(image), np.ones_like(image)
    function(image, expected)
    kernel = polyc.jit(function, threads=1).kernel(image, actual)
    kernel(image, actual)
    np.testing.assert_array_equal(actual, expected)
    assert "lanes(image[" in kernel.stages["vectors"] and "step=" not in kernel.stages["vectors"]


def life(cells, after):
    rows, columns = cells.shape
    for row in range(rows):
        for at in range(columns):
            block = 0
            for a in range(-1, 2):
                for b in range(-1, 2):
                    block += int(cells[(row + a) % rows, (at + b) % columns])
            after[row, at] = block == 3 or (block == 4 and cells[row, at] == 1)


def test_a_torus_of_bytes_needs_no_masks():
    cells = np.random.default_rng(0).integers(0, 2, (5, 514), dtype=np.uint8)
    expected, actual = np.zeros_like(cells), np.zeros_like(cells)
    life(cells, expected)
    kernel = polyc.jit(life).kernel(cells, actual)
    kernel(cells, actual)
    np.testing.assert_array_equal(actual, expected)
    assert "uint16x" in kernel.stages["vectors"] and "mask=" not in kernel.stages["vectors"]
