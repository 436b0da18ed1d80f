"""Reductions over sliding windows fold each column once, and give the same values."""

import numpy as np
import pytest

import polyc
from polyc.fuzz.memory import guarded
from polyc.ir import Function, build
from polyc.ir.analysis.verifier import verify
from polyc.ir.interpreter import interpret
from polyc.poly.extraction.separation import with_separated_windows
from tests.vector.harness import I32, arguments, array, copies, i, j, k, loop, m, n, put


def dilate(image, out):
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = image[max(y - 2, 0) : y + 3, max(x - 3, 0) : x + 2].max()


def blur(image, out):
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            total = 0
            for a in range(-2, 3):
                for b in range(-1, 4):
                    total += int(image[min(max(y + a, 0), h - 1), (x - b) % w])
            out[y, x] = total // 25


def erode(image, out):
    h, w, _ = image.shape
    for y in range(h):
        for x in range(w):
            for c in range(3):
                out[y, x, c] = 100
                for b in range(-2, 3):
                    for a in range(-2, 3):
                        if 0 <= y + a < h and 0 <= x + b < w:
                            out[y, x, c] = min(out[y, x, c], image[y + a, x + b, c])


def contrast(image, out):
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            brightest, total, count = 0, 0, 0
            for a in range(y - 2, y + 3):
                if a < 0 or a >= h:
                    continue
                for b in range(max(x - 2, 0), min(x + 3, w)):
                    v = int(image[a, b])
                    if v > brightest:
                        brightest = v
                    total += v
                    count += 1
            out[y, x] = brightest - total // count


def running_peak(image, out):
    for y in range(len(image) - 4):
        for x in range(image.shape[1] - 4):
            total, peak = 0, 0
            for a in range(5):
                for b in range(5):
                    total += int(image[y + a, x + b]) - 64
                    peak = max(peak, total)
            out[y, x] = peak % 256


def in_place(image, out):
    for y in range(len(image) - 4):
        for x in range(image.shape[1] - 4):
            out[y + 2, x + 2] = out[y : y + 5, x : x + 5].max() // 2


def weighted(image, out):
    for y in range(len(image) - 4):
        for x in range(image.shape[1] - 4):
            for a in range(5):
                for b in range(5):
                    out[y, x] = max(out[y, x], image[y + a, x + b] // image.dtype.type(b + 1))


def pooled(image, out):
    for y in range(len(image) - 4):
        for x in range(image.shape[1] // 2 - 2):
            out[y, x] = image[y : y + 5, 2 * x : 2 * x + 5].max()


@pytest.mark.parametrize(
    ("function", "dtype", "separates"),
    [
        *((dilate, dtype, True) for dtype in (np.uint8, np.float32)),
        (blur, np.uint8, True),
        (contrast, np.uint8, True),
        (erode, np.int16, True),
        *((function, np.uint8, False) for function in (running_peak, in_place, weighted, pooled)),
    ],
)
def test_windows(function, dtype, separates):
    rng, compiled = np.random.default_rng(0), polyc.jit(function)
    for size in ((7, 139), (6, 70), (5, 4), (1, 1)) if separates else ((7, 139),):
        image = rng.integers(0, 128, (*size, 3) if function is erode else size).astype(dtype)
        expected, actual = image.copy(), image.copy()
        function(image, expected)
        compiled(image, actual)
        np.testing.assert_array_equal(actual, expected)
        if size == (7, 139):
            assert ("column" in compiled.kernel(image, actual).stages["normalize"]) == separates


@pytest.mark.parametrize(("length", "width"), [(0, 5), (6, 0), (6, -2), (1, 1), (9, 4)])
def test_empty_rows_and_windows_load_nothing(length, width):
    size = build.where(build.lt(0, n) & build.lt(0, m), n + m - 1, 0)
    x, y = array("x", 5, size, dtype=I32), array("y", n, dtype=I32)
    window = loop(i, 0, 5, loop(k, 0, m, put(y[j], y[j] - x[i, j + k])))
    function = Function("kernel", (n, m, x, y), (loop(j, 0, n, put(y[j], 1), window),), estimates=(("n", 100),))
    separated = verify(with_separated_windows(function))
    assert separated != function
    expected = arguments(function, n=length, m=width)
    actual = copies(expected)
    interpret(function, expected)
    interpret(separated, actual)
    np.testing.assert_array_equal(actual[-1], expected[-1])


def box(image, out):
    for y in range(len(out)):
        for x in range(out.shape[1]):
            for a in range(5):
                for b in range(5):
                    out[y, x] += image[y + a, x + b]


def test_a_strict_sum_keeps_its_order():
    image, out = np.ones((9, 104)), np.zeros((5, 100))
    assert "column" in polyc.jit(box).kernel(image, out).stages["normalize"]
    assert "column" not in polyc.jit(box, strict=True).kernel(image, out).stages["normalize"]


def smooth_rows(x, taps, out):
    for r in range(x.shape[0]):
        for c in range(3, x.shape[1] - 3):
            for v in range(c - 3, c + 4):
                out[r, c] += taps[v - c + 3] * x[r, v]


def test_a_short_window_over_absolute_positions_is_no_product():
    x, taps, out = np.arange(90_000.0).reshape(300, 300), np.arange(7.0), np.zeros((300, 300))
    jitted = polyc.jit(smooth_rows, threads=1)
    jitted(x, taps, out)
    assert (out[:, 3:-3] == sum(taps[k] * x[:, k : 294 + k] for k in range(7))).all()
    assert "packed" not in str(jitted.kernel(x, taps, out).stages["loops"])


def box_within(image, out):
    for x in range(len(out)):
        if x + 5 > image.shape[1]:
            raise ValueError(f"no window at {x}")
        for a in range(5):
            for b in range(5):
                out[x] += image[a, x + b]


def test_no_column_is_loaded_before_a_raise_that_protects_it():
    image = guarded(500, np.dtype(float), at_end=True).reshape(5, 100)
    with pytest.raises(ValueError, match="no window at 96"):
        polyc.jit(box_within)(image, np.zeros(1000))
