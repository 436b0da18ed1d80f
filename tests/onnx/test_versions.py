"""Forms that the node tests leave out: older versions with their own defaults, and odd attributes."""

import numpy as np
import pytest

import polyc
from tests.onnx.models import assert_agrees, parse, randn

WEIGHTS = {
    "w": randn(4, 2, 3, 2),
    "p": np.abs(randn(4)),
    "up": np.float32([1, 1, 2, 1.5]),
    "down": np.float32([1, 1, 0.6, 0.5]),
}
CASES = [
    (7, "y = Softmax(x)"),
    (11, "y = LogSoftmax<axis = 2>(x)"),
    (11, "y = Hardmax(x)"),
    (13, "y = Softmax(x)"),
    (7, "y = Clip<min = -0.5>(x)"),
    (7, "y = Pad<pads = [0, 0, 1, -1, 0, 0, 2, 1], value = 3.0>(x)"),
    (7, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect">(x)'),
    (7, "y = Slice<starts = [1, -3], ends = [100, -1], axes = [1, 3]>(x)"),
    (7, "a, y = Split<axis = 1, split = [1, 3]>(x)"),
    (7, "y, i = TopK<k = 2, axis = 1>(x)"),
    (7, "a = Unsqueeze<axes = [0, 5]>(x)  y = Squeeze(a)"),
    (7, "y = ReduceSum<axes = [1, -1]>(x)"),
    (7, "y = BatchNormalization(x, p, p, p, p)"),
    (7, "y, mask = Dropout(x)"),
    (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)"),
    (9, 'y = Upsample<mode = "linear">(x, up)'),
    (10, "y = Resize(x, up)"),
    (10, "y = Resize(x, down)"),
    (19, 'y = Resize<mode = "cubic", exclude_outside = 1>(x, , up)'),
    (19, 'y = Resize<mode = "linear", antialias = 1>(x, , down)'),
    (11, 'y = Conv<group = 2, auto_pad = "SAME_LOWER", strides = [2, 3]>(x, w, p)'),
    (11, 'y = ConvTranspose<group = 2, auto_pad = "SAME_LOWER", strides = [2, 2]>(x, w, p)'),
    (11, "y = ConvTranspose<pads = [1, 0, 0, 1], strides = [3, 2], output_padding = [2, 1], dilations = [1, 2]>(x, w)"),
    (11, "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)"),
    (
        19,
        "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],"
        " ceil_mode = 1, count_include_pad = 1>(x)",
    ),
    (
        12,
        "a, i = MaxPool<kernel_shape = [2, 3], strides = [2, 2], ceil_mode = 1, storage_order = 1>(x)"
        " y = Cast<to = 1>(i)",
    ),
    (12, 'y = Einsum<equation = "nchw,kdij,c->dnwi">(x, w, p)'),
    (18, "y = LpPool<kernel_shape = [2, 2], p = 3, pads = [1, 0, 0, 1]>(x)"),
]


@pytest.mark.parametrize(("opset", "body"), CASES)
def test_agrees_with_onnx_runtime(opset, body):
    model = parse(f"g (float[n, 4, h, v] x) => (y) {{ {body} }}", opset, **WEIGHTS)
    assert_agrees(model, [randn(2, 4, 5, 6)], [randn(1, 4, 6, 7)], run=polyc.from_onnx(model).evaluate)
