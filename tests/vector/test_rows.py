"""Rows of gathered values are kept between the iterations that ask for them."""

import numpy as np
import pytest

import polyc
from polyc.ir import INDEX, Allocate, Function, build
from polyc.ir.traversal import find
from tests.vector.harness import AVX2, AVX512, array, check, i, j, loop, m, n, put

image, out = array("image", 6, 5), array("out", n, m)
upper, lower, across = array("upper", n, dtype=INDEX), array("lower", n, dtype=INDEX), array("across", m, dtype=INDEX)


def keeps_rows(*more, machine=AVX2, rows=37, columns=11, typical_rows=100, **marks):
    """Rows are asked for at random, so that they are equal, or compete for one slot, in every way."""
    first, second = (image[row[i], across[j]] * 3.0 + build.cast(j, image.dtype) for row in (upper, lower))
    value = first * build.cast(i, image.dtype) - second
    nest = loop(i, 0, n, *more, loop(j, 0, m, put(out[i, j], value), lanes=4), **marks)
    estimates = (("n", typical_rows), ("m", 50))
    function = Function("kernel", (n, m, image, upper, lower, across, out), (nest,), estimates=estimates)
    rng = np.random.default_rng(0)
    tables = [*rng.integers(0, 6, (2, rows)), rng.integers(0, 5, columns)]
    result = check(function, machine, [rows, columns, rng.random((6, 5)), *tables, np.zeros((rows, columns))])
    return any(each.buffer.shape for each in find(result, Allocate))


@pytest.mark.parametrize("machine", [AVX2, AVX512])
@pytest.mark.parametrize(("rows", "columns"), [(37, 11), (0, 4), (5, 0), (1, 1)])
@pytest.mark.parametrize("parallel", [False, True])
def test_rows_in_any_order(machine, rows, columns, parallel):
    assert keeps_rows(machine=machine, rows=rows, columns=columns, parallel=parallel)


def test_rows_that_change_are_not_kept():
    assert not keeps_rows(put(image[2, 2], image[2, 2] + 1.0))
    assert not keeps_rows(put(across[0], i % 5))


def test_rows_that_are_seldom_asked_for_again_are_not_kept():
    assert not keeps_rows(typical_rows=3)


def resize(image, out):
    h, w, channels = image.shape
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for c in range(channels):
                v = min(max((y + 0.5) * (h / out.shape[0]) - 0.5, 0.0), h - 1.0)
                u = min(max((x + 0.5) * (w / out.shape[1]) - 0.5, 0.0), w - 1.0)
                row, column = min(int(v), h - 2), min(int(u), w - 2)
                down, right = v - row, u - column
                top = (1 - right) * image[row, column, c] + right * image[row, column + 1, c]
                bottom = (1 - right) * image[row + 1, column, c] + right * image[row + 1, column + 1, c]
                out[y, x, c] = int((1 - down) * top + down * bottom + 0.5)


@pytest.mark.parametrize(("shape", "threads"), [((160, 200, 3), 1), ((180, 225, 3), 2), ((173, 211, 3), 2)])
def test_resize(shape, threads):
    source, result = np.random.default_rng(0).integers(0, 256, (120, 150, 3)).astype(np.uint8), np.zeros(shape, "u1")
    jitted = polyc.jit(resize, threads=threads)
    jitted(source, result)
    v, u = (np.clip((np.arange(b) + 0.5) * (a / b) - 0.5, 0, a - 1) for a, b in zip(source.shape[:2], shape))
    row, column = np.minimum(v.astype(int), 118), np.minimum(u.astype(int), 148)
    down, right = (v - row)[:, None, None], (u - column)[:, None]
    wide = (1 - right) * source[:, column] + right * source[:, column + 1]
    assert (result == np.trunc((1 - down) * wide[row] + down * wide[row + 1] + 0.5)).all()
    assert "held" in str(jitted.kernel(source, result).stages["vectors"])
