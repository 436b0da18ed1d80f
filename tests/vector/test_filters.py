"""Float64 arithmetic on pixels is tried in float32, and still gives Python's integers."""

import math
from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.ir import Block, DType, Function, Var, build, interpreter
from polyc.ir.traversal import find
from polyc.vector.scalar.enclosures import Encloser
from tests.vector.harness import AVX2, AVX512, F64, MACHINES, array, check, j, loop, n, put

U8 = DType.UINT8


def compiled(function, *args, **options):
    """Runs it, and returns its vector code."""
    jitted = polyc.jit(function, threads=1, **options)
    jitted(*args)
    return str(jitted.kernel(*args).stages["vectors"])


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(np.uint8)


def to_ycrcb(image, out):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            red, green, blue = image[y, x]
            luma = 0.299 * red + 0.587 * green + 0.114 * blue
            out[y, x, 0] = int(luma + 0.5)
            out[y, x, 1] = min(int(0.713 * (red - luma) + 128.5), 255)
            out[y, x, 2] = min(max(round(1.564 * (blue - luma) + 128), 0), 255)


def test_every_colour():
    image = np.zeros((256, 256, 3), np.uint8)
    image[..., 1], image[..., 2] = np.indices((256, 256))
    out, jitted = np.zeros_like(image), polyc.jit(to_ycrcb, threads=1)
    for red in range(256):
        image[..., 0] = red
        jitted(image, out)
        luma = 0.299 * red + 0.587 * image[..., 1] + 0.114 * image[..., 2]
        assert (out[..., 0] == np.trunc(luma + 0.5)).all()
        assert (out[..., 1] == np.minimum(np.trunc(0.713 * (red - luma) + 128.5), 255)).all()
        assert (out[..., 2] == np.clip(np.rint(1.564 * (image[..., 2] - luma) + 128), 0, 255)).all()
    assert "filtered" in str(jitted.kernel(image, out).stages["vectors"])


def bilinear(image, down, right, out):
    for x in range(len(out)):
        upper = (1 - right[x]) * image[0, x] + right[x] * image[1, x]
        lower = (1 - right[x]) * image[2, x] + right[x] * image[3, x]
        out[x] = int((1 - down[x]) * upper + down[x] * lower + 0.5)


def weights(kind, rng, size):
    eighths = rng.integers(0, 9, size) / 8
    return {
        "any": rng.random(size),
        "on a grid": eighths,
        "next to a grid": np.nextafter(eighths, rng.integers(0, 2, size)),
        "near a grid": np.clip(eighths + rng.normal(0, 1e-7, size), 0, 1),
        "on a fine grid": rng.integers(0, 1025, size) / 1024,
        "sixths": rng.integers(0, 7, size) / 6,
        "out of range": np.where(rng.random(size) < 0.01, rng.normal(0, 300, size), rng.random(size)),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["any", "on a grid", "next to a grid", "near a grid", "on a fine grid", "sixths", "out of range"]
)
def test_weights(kind):
    rng, size = np.random.default_rng(1), 200_003
    image, down, right = pixels(4, size), weights(kind, rng, size), weights(kind, rng, size)
    out = np.zeros(size, np.int64)
    assert "filtered" in compiled(bilinear, image, down, right, out)
    upper, lower = ((1 - right) * image[k] + right * image[k + 1] for k in (0, 2))
    assert (out == np.trunc((1 - down) * upper + down * lower + 0.5)).all()


@pytest.mark.parametrize(("weight", "error"), [(math.nan, ValueError), (1e6, OverflowError), (-1e6, OverflowError)])
def test_errors_are_raised(weight, error):
    image, down, right = pixels(4, 67), np.full(67, 0.25), np.full(67, 0.37)
    image[:, 21], right[21] = (0, 9, 0, 9), weight
    with pytest.raises(error):
        compiled(bilinear, image, down, right, np.zeros(67, np.uint8))


def rotate(image, out):
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            u, v = 0.95 * x - 0.31 * y + 3.0, 0.31 * x + 0.95 * y - 5.0
            i, k = math.floor(v), math.floor(u)
            if 0 <= k < w - 1 and 0 <= i < h - 1:
                a, b = u - k, v - i
                upper = (1 - a) * image[i, k] + a * image[i, k + 1]
                out[y, x] = int((1 - b) * upper + b * ((1 - a) * image[i + 1, k] + a * image[i + 1, k + 1]) + 0.5)
            else:
                out[y, x] = 0


def test_a_filter_under_a_condition():
    image = pixels(61, 83)
    out, expected = np.ones_like(image), np.ones_like(image)
    assert "filtered" in compiled(rotate, image, out)
    rotate(image, expected)
    assert (out == expected).all()


def mixed(weights, constant, dtype=U8, result=DType.INT32, **marks):
    x, y = array("x", len(weights), n, dtype=dtype), array("y", n, dtype=result)
    value = sum((weight * build.cast(x[k, j], F64) for k, weight in enumerate(weights)), build.const(constant, F64))
    return Function("kernel", (n, x, y), (loop(j, 0, n, put(y[j], build.cast(value, result)), lanes=4, **marks),))


def has_filter(function):
    return bool(find(function, Block))


@pytest.mark.parametrize("machine", [*MACHINES, replace(AVX2, cpu="znver1")])
@pytest.mark.parametrize("size", [0, 3, 8, 45])
@pytest.mark.parametrize(("dtype", "constant"), [(U8, 0.5), (DType.INT8, 0.0)])
def test_lengths_and_widths(machine, size, dtype, constant):
    args = [size, pixels(4, size).astype(dtype.numpy), np.zeros(size, np.int32)]
    assert has_filter(check(mixed([0.1, 0.2, 0.3, 0.4], constant, dtype), machine, args))


def test_exact_arithmetic_needs_no_test():
    result = check(mixed([0.25, 0.5, 0.125], 0.5), AVX512, [37, pixels(3, 37), np.zeros(37, np.int32)])
    assert not has_filter(result) and "float32" in str(result)


@pytest.mark.parametrize(
    "function",
    [
        mixed([0.1, 0.2, 0.3], 0.5, DType.UINT16),  # float32 is too coarse
        mixed([0.1, 0.2, 0.3], 0.5, result=F64),
        mixed([0.1, math.inf, 0.3], 0.5, result=DType.BOOL),
        mixed([0.1, 0.2, 0.3], 0.5, parallel=True),
    ],
)
def test_what_stays_in_float64(function):
    _, x, y = function.params
    result = check(function, AVX2, [9, (pixels(3, 9) | 1).astype(x.dtype.numpy), np.zeros(9, y.dtype.numpy)])
    assert "float32" not in str(result)


def test_enclosures_of_random_formulas():
    rng = np.random.default_rng(2)
    integers, weight = [Var(name, U8) for name in "abc"], Var("w", F64)

    def formula(depth):
        if not depth:
            return build.cast(integers[rng.integers(3)], F64)
        first, second, number = formula(depth - 1), formula(depth - 1), float(rng.normal())
        forms = [first * number + second, (first - second) / 3.0, first * (second / 255.0), number - first]
        return [*forms, (1.0 - weight) * first + weight * second][rng.integers(5)]

    enclosed = 0
    for _ in range(60):
        value = formula(rng.integers(1, 4))
        if bounds := Encloser([weight]).enclose(value):
            enclosed += 1
            for _ in range(12):
                point = {var.name: np.uint8(rng.choice([0, 255, rng.integers(256)])) for var in integers}
                point["w"] = rng.random()
                below, exact, above = (
                    float(interpreter.evaluate(e, point)) for e in (bounds.below, value, bounds.above)
                )
                assert below <= exact <= above and bounds.least <= exact <= bounds.greatest
    assert enclosed > 40


def cancelling(image, at, out):
    for x in range(len(out)):
        out[x] = int(0.3 * image[x] + 0.7 * image[x + 1] + 0.1 * image[x + 2] + 0.0 * image[at[x]] + 0.5)


def test_a_term_that_cancels_is_still_checked():
    at = np.zeros(40, np.int64)
    at[9] = 42
    with pytest.raises(IndexError):
        compiled(cancelling, pixels(42), at, np.zeros(40, np.int32))


def blend(first, second, alpha, out):
    for x in range(len(out)):
        for c in range(3):
            near, far = first[x, c], second[x, c]
            share = alpha[x] / 255.0
            out[x, c] = int(share * near + (1 - share) * far + 0.5)


def test_channels_with_variables_of_their_own():
    args = pixels(1001, 3), pixels(1001, 3, seed=1), pixels(1001, seed=2)
    out, expected = np.zeros((2, 1001, 3), np.uint8)
    assert "filtered" in compiled(blend, *args, out)
    blend(*args, expected)
    assert (out == expected).all()
