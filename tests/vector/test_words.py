"""Neighbouring elements are gathered in words, which never reach past what the plain loop shows to exist."""

import numpy as np
import pytest

import polyc
from polyc.ir import INDEX, DType, Function, If, Let, Var, VectorLoad, build
from polyc.ir.traversal import find
from tests.vector.harness import AVX2, AVX512, F32, array, check, j, loop, n, put

at = Var("at")


def gathers(function, name):
    return {load.indices for load in find(function, VectorLoad) if load.buffer.name == name}


def run(body, table, positions, machine=AVX2, exact_shapes=False):
    """`body` stores into y what it finds around `table[at]`."""
    index, y = array("index", n, dtype=INDEX), array("y", n, dtype=table.dtype)
    nest = loop(j, 0, n, *(Let(at, index[j] + shift, part(y[j])) for shift, part in body), lanes=4)
    function = Function("kernel", (n, table, index, y), (nest,), exact_shapes=exact_shapes)
    shape = [extent.value for extent in table.shape]
    data = np.arange(np.prod(shape)).reshape(shape).astype(table.dtype.numpy)
    args = [len(positions), data, np.array(positions), np.zeros(len(positions), data.dtype)]
    return check(function, machine, args, padded=("table",))


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize(("dtype", "words"), [(DType.UINT8, 1), (DType.INT16, 2), (F32, 2)])
def test_neighbours_share_words(machine, dtype, words):
    table = array("table", 10, dtype=dtype)
    total = table[at - 1] + table[at] + table[at + 1] * table[at + 2]
    result = run([(0, lambda y: (put(y, total),))], table, [1, 7, 3, 7, 1], machine)
    assert len(gathers(result, "table")) == words


@pytest.mark.parametrize(("exact_shapes", "words"), [(True, 1), (False, 2)])
def test_a_pixel_is_whole_only_where_shapes_are_exact(exact_shapes, words):
    table = array("table", 5, 4, dtype=DType.UINT8)
    body = [(0, lambda y: (put(y, table[at, 0] + table[at, 2]),))]
    assert len(gathers(run(body, table, [0, 4, 4, 1], exact_shapes=exact_shapes), "table")) == words


def test_a_neighbour_under_a_test_need_not_exist():
    table = array("table", 10, dtype=DType.UINT8)
    inside = build.lt(at, 9)
    bodies = [
        [(0, lambda y: (put(y, table[at] + build.select(inside, table[at + 1], table[at])),))],
        [(0, lambda y: (put(y, table[at]), If(inside, (put(y, table[at + 1] + table[at]),))))],
        [(-1, lambda y: (put(y, table[at + 1] + table[at]),)), (0, lambda y: (put(y, y + table[at]),))],
    ]
    for body in bodies:
        run(body, table, [9, 9, 1, 9, 9])


def shift(image, across, out):
    h, w, channels = image.shape
    for y in range(h):
        for x in range(w):
            k = int(across[y, x])
            if 0 <= k < w - 1:
                for c in range(channels):
                    out[y, x, c] = max(image[y, k, c], image[y, k + 1, c])


@pytest.mark.parametrize(
    ("dtype", "channels"), [(np.uint8, 3), (np.uint8, 1), (np.int16, 4), (np.float32, 2), (bool, 3)]
)
def test_words_in_machine_code(dtype, channels):
    rng = np.random.default_rng(0)
    image, across = rng.integers(0, 3, (3, 203, channels)).astype(dtype), rng.uniform(-9, 220, (3, 203))
    expected, actual = np.zeros_like(image), np.zeros_like(image)
    shift(image, across, expected)
    polyc.jit(shift)(image, across, actual)
    np.testing.assert_array_equal(actual, expected)


def zoom(image, out):
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for c in range(3):
                at = min(max(x * 0.7 - 0.3, 0.0), image.shape[1] - 1.0)
                k = min(int(at), image.shape[1] - 2)
                out[y, x, c] = int((k + 1 - at) * image[y, k, c] + (at - k) * image[y, k + 1, c] + 0.5)


def test_channels_share_their_positions():
    image = np.random.default_rng(0).integers(0, 256, (70, 150, 3), dtype=np.uint8)
    expected, actual = np.zeros((2, 70, 221, 3), np.uint8)
    zoom(image, expected)
    kernel = polyc.jit(zoom).kernel(image, actual)
    kernel(image, actual)
    np.testing.assert_array_equal(actual, expected)
    assert "[221, 3]" not in kernel.stages["loops"]
