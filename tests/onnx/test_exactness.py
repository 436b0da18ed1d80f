"""Results that one rounding would turn into another pixel, another sign or other bits."""

import itertools

import numpy as np
import pytest

import polyc
from tests.onnx.models import assert_agrees, judged, parse, randn

#: The specification's position of result y, where m pixels become n, as a numerator and a denominator.
POSITIONS = {
    "half_pixel": lambda y, m, n: ((2 * y + 1) * m - n, 2 * n),
    "half_pixel_symmetric": lambda y, m, n: ((2 * y + 1) * m - n, 2 * n),
    "pytorch_half_pixel": lambda y, m, n: (((2 * y + 1) * m - n) * (n > 1), 2 * n),
    "align_corners": lambda y, m, n: (y * (m - 1), max(n - 1, 1)),
    "asymmetric": lambda y, m, n: (y * m, n),
    "tf_half_pixel_for_nn": lambda y, m, n: ((2 * y + 1) * m, 2 * n),
    "tf_crop_and_resize": lambda y, m, n: ((2 * y + 3 * (n - 1) + 4 * (n == 1)) * (m - 1), 8 * max(n - 1, 1)),
}
ROUNDINGS = {
    "floor": lambda p, q: p // q,
    "ceil": lambda p, q: -(-p // q),
    "round_prefer_floor": lambda p, q: -((q - 2 * p) // (2 * q)),
    "round_prefer_ceil": lambda p, q: (2 * p + q) // (2 * q),
}
LENGTHS = [(224, 288), (288, 224), (20, 6), (7, 9), (14, 18), (26, 64), (49, 1), (1, 5), (35, 15), (3, 33), (12, 24)]


def resize(attributes, shape, **target):
    inputs = "x, roi, scales" if "scales" in target else "x, roi, , sizes"
    text = (
        f"g (float{list(shape)} x) => (float[{', '.join('?' * len(shape))}] y) {{ y = Resize<{attributes}>({inputs}) }}"
    )
    return parse(text, roi=np.float32([3 / 8, 5 / 8]).repeat(len(shape)), **target)


@pytest.mark.parametrize("mode, rounding", list(itertools.product(POSITIONS, ROUNDINGS)))
def test_nearest_picks_the_pixel_of_the_specification(mode, rounding):
    for m, n in LENGTHS:
        model = resize(f'coordinate_transformation_mode = "{mode}", nearest_mode = "{rounding}"', [m], sizes=[n])
        x, (p, q) = np.arange(m, dtype=np.float32), POSITIONS[mode](np.arange(n), m, n)
        found = polyc.from_onnx(model).evaluate(x)
        np.testing.assert_array_equal(found, ROUNDINGS[rounding](p, q).clip(0, m - 1))
        is_clear = 2 * p % q != 0  # on a border, ONNX Runtime's float32 may fall to either side
        np.testing.assert_array_equal(found[is_clear], judged(model, x)[0][is_clear])


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("mode", [mode for mode in POSITIONS if mode not in ("align_corners", "tf_crop_and_resize")])
def test_nearest_by_a_rounded_scale_picks_the_pixel_of_onnx_runtime(mode, rounding):
    x = np.arange(90, dtype=np.float32)
    for scale in np.float32([1 / 3, 2 / 3, 1 / 6, 1 / 7, 0.1, 0.6, 1.2, 5 / 3, 3]):
        model = resize(f'coordinate_transformation_mode = "{mode}", nearest_mode = "{rounding}"', [90], scales=[scale])
        np.testing.assert_array_equal(polyc.from_onnx(model).evaluate(x), judged(model, x)[0], f"by {scale}")


def test_nearest_by_whole_scales_keeps_sizes_symbolic():
    model = parse("g (float[h, w] x) => (float[?, ?] y) { y = Resize(x, , scales) }", scales=np.float32([2, 3]))
    graph = polyc.from_onnx(model)
    assert {node.op for node in graph.nodes} == {"input", "reshape", "broadcast"}
    assert_agrees(model, [randn(3, 5)], [randn(1, 2)], [randn(7, 9)], tolerance=0)


def test_the_stft_of_a_signal_without_an_axis_of_parts():
    text = "g (float[2, 40] x) => (float[?, ?, ?, ?] y) { y = STFT(x, step, window) }"
    model = parse(text, step=np.int64(5), window=randn(20))
    assert_agrees(model, [randn(2, 40)], run=polyc.from_onnx(model).evaluate)


def test_a_compiled_enlargement_agrees_with_onnx_runtime():
    model = resize('coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"', [2, 224], sizes=[2, 288])
    x = randn(2, 224)
    np.testing.assert_array_equal(polyc.compile(polyc.from_onnx(model))(x), judged(model, x)[0])


@pytest.mark.parametrize("mode, kernel", list(itertools.product(POSITIONS, ["linear", "cubic"])))
def test_interpolation_agrees_with_onnx_runtime(mode, kernel):
    x = randn(10, 7)
    for target in ({"sizes": [13, 3]}, {"sizes": [1, 9]}, {"scales": np.float32([0.7, 1.5])}):
        model = resize(f'coordinate_transformation_mode = "{mode}", mode = "{kernel}"', x.shape, **target)
        np.testing.assert_allclose(polyc.from_onnx(model).evaluate(x), judged(model, x)[0], atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "size, target",
    [
        (4, {"scales": np.float32([0])}),
        (4, {"scales": np.float32([np.inf])}),
        (4, {"sizes": [-1]}),
        (0, {"sizes": [3]}),
    ],
)
def test_an_impossible_resize_is_refused(size, target):
    with pytest.raises(polyc.InvalidModelError, match="scales must be|cannot be resized"):
        polyc.from_onnx(resize('mode = "nearest"', [size], **target))


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    "base, exponent, odd",
    [
        ("float", "int32", 2**24 + 1),
        ("float", "int64", -(2**53) - 1),
        ("float", "double", 2**24 + 1),
        ("float16", "int32", 2**31 - 3),
        ("double", "uint64", 2**64 - 3),
    ],
)
def test_a_power_has_the_sign_that_its_exponent_gives(base, exponent, odd, is_constant):
    x = np.array([[-1], [-2], [-0.0], [-np.inf], [1]], {"float": np.float32}.get(base, base))
    powers = np.array([odd, odd + 1, 0, 3], exponent)
    inputs, weights = ("", {"n": powers}) if is_constant else (f", {exponent}[4] n", {})
    model = parse(f"g ({base}[5, 1] x{inputs}) => ({base}[5, 4] y) {{ y = Pow(x, n) }}", **weights)
    found = polyc.compile(polyc.from_onnx(model))(*([x] if is_constant else [x, powers]))
    large, small = (np.inf, 0.0) if odd > 0 else (0.0, np.inf)
    expected = [[-1, 1, 1, -1], [-large, large, 1, -8], [-small, small, 1, -0.0], [-large, large, 1, -np.inf], [1] * 4]
    assert found.tobytes() == np.array(expected, x.dtype).tobytes()


def test_arithmetic_rounds_as_in_onnx_runtime():
    results = {
        "cube": "Pow(a, three)",
        "square": "Pow(a, two)",
        "quotient": "Div(a, k)",
        "by_row": "Div(a, row)",
        "product": "Mul(quotient, k)",
        "total": "Add(product, b)",
        "leaky": "LeakyRelu<alpha = 0.3>(a)",
        "inverse": "Reciprocal(a)",
        "gate": "HardSigmoid(a)",
    }
    outputs = ", ".join(f"float[4, 64] {name}" for name in results)
    nodes = "  ".join(f"{name} = {call}" for name, call in results.items())
    weights = {"three": np.float32(3), "two": np.int64(2), "k": np.float32(49), "row": randn(64)}
    model = parse(f"g (float[4, 64] a, float[4, 64] b) => ({outputs}) {{ {nodes} }}", **weights)
    inputs = randn(2, 4, 64)
    for name, found, expected in zip(results, polyc.compile(polyc.from_onnx(model))(*inputs), judged(model, *inputs)):
        np.testing.assert_array_equal(found, expected, name)


@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod = 1>"])
def test_an_integer_division_by_zero_raises(operator):
    model = parse(f"g (int32[40] a, int32[40] b) => (int32[40] y) {{ y = {operator}(a, b) }}")
    a, b = np.arange(-20, 20, dtype=np.int32), np.arange(-39, 41, 2, dtype=np.int32)
    run = assert_agrees(model, [a, b])
    b[35] = 0
    for call in (run, polyc.from_onnx(model).evaluate):
        with pytest.raises(ZeroDivisionError):
            call(a, b)


def test_a_quotient_of_sizes_is_still_a_size():
    text = """g (float[m, n] x) => (float[?] y) {
        all = Size(x)  columns = Shape<start = 1>(x)  rows = Div(all, columns)  y = ConstantOfShape(rows) }"""
    assert polyc.from_onnx(parse(text)).outputs[0].shape == ("m",)
