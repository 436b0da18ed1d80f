"""Types of up to 8 bits as inputs and outputs, against `ml_dtypes`."""

import numpy as np
import pytest

import polyc
from tests.needs import needs_module
from tests.onnx.models import onnx, parse

ml_dtypes, backend = needs_module("ml_dtypes"), needs_module("polyc.onnx_backend", "onnx")


def numpy_type(name):
    code = onnx.TensorProto.DataType.Value(name.upper())
    return code, onnx.helper.tensor_dtype_to_np_dtype(code)


@pytest.mark.parametrize("name", ["float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "float4e2m1"])
def test_every_float16_is_rounded_to_the_nearest(name):
    code, dtype = numpy_type(name)
    text = f"""g (float16[65536] x) => ({name}[65536] a, {name}[65536] b, float[65536] c) {{
        a = Cast<to = {code}, saturate = 0>(x)  b = Cast<to = {code}>(x)  c = Cast<to = 1>(a) }}"""
    x, largest = np.arange(1 << 16, dtype=np.uint16).view(np.float16), float(ml_dtypes.finfo(dtype).max)
    x = np.where(np.isnan(x), np.float16("nan"), x)
    a, b, c = backend.run_model(parse(text, 25), x)
    for found, source in ((a, x), (b, x.clip(-largest, largest))):
        assert found.dtype == dtype
        np.testing.assert_array_equal(found.view(np.uint8), source.astype(np.float32).astype(dtype).view(np.uint8))
    np.testing.assert_array_equal(c, a.astype(np.float32))


@pytest.mark.parametrize("mode, wanted", [("up", [1, 2, 2, 4]), ("nearest", [1, 1, 2, 4]), ("down", [1, 1, 1, 2])])
def test_powers_of_two(mode, wanted):
    text = f'g (float[7] x) => (float[7] y) {{ p = Cast<to = 24, round_mode = "{mode}">(x)  y = Cast<to = 1>(p) }}'
    found = polyc.from_onnx(parse(text, 25)).evaluate([1, 1.25, 1.5, 3.5, 0, np.inf, np.nan])
    np.testing.assert_array_equal(found, [*wanted, 2.0**-127, 2.0**127, np.nan])


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_small_integers_are_quantized_moved_and_read(name):
    code, dtype = numpy_type(name)
    text = f"""g (float[4, 8] x, {name}[3] z) => ({name}[8, 4] t, float[8, 4] y, int8[3] w) {{
        q = QuantizeLinear<output_dtype = {code}>(x, half)  t = Transpose(q)
        y = DequantizeLinear(t, half)  w = Cast<to = 3>(z) }}"""
    x, limits = np.arange(-12, 20, dtype=np.float32).reshape(4, 8) / 2, ml_dtypes.iinfo(dtype)
    z = np.int8([limits.min, 1, limits.max])
    graph = polyc.from_onnx(parse(text, 25, half=np.float32(0.5)))
    t, y, w = graph.evaluate(x, z.astype(dtype).view(np.uint8))
    wanted = (2 * x.T).clip(limits.min, limits.max)
    np.testing.assert_array_equal([t.view(dtype).astype(float), 2 * y], [wanted, wanted])
    np.testing.assert_array_equal(w, z)
