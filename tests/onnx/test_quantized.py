"""Quantized models reach the integer dot products, and keep their results."""

from dataclasses import replace

import numpy as np
import pytest

import polyc
from polyc.backend.target import host
from polyc.graph.passes import COMPILATION, Settings, run_passes
from tests.onnx.models import assert_agrees, onnx, parse, randn

MICROSOFT = ', "com.microsoft" : 1'


def integers(dtype, *shape):
    """Most are at the ends of the range, where an instruction that saturates would show."""
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.random.default_rng(shape).integers(low - 300, high + 300, shape).clip(low, high).astype(dtype)


def products(graph):
    return [node.attributes.get("product") for node in graph.nodes if node.op in ("contract", "matmul", "conv")]


@pytest.mark.parametrize(("feature", "product"), [("avx2", "dot2"), ("avx512vnni", "dot4u"), ("dotprod", "dot4")])
def test_integer_products_are_exact_with_every_instruction(feature, product):
    text = """g (uint8[2, 7, 37] a, uint8 z, int8[1, 5, 6, 6] x) => (int32[2, 7, 20] y, int32[1, 20, 3, 3] c) {
        y = MatMulInteger(a, b, z)  c = ConvInteger<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w, three) }"""
    b, w = integers(np.int8, 37, 20), integers(np.int8, 20, 5, 3, 3)
    graph = polyc.from_onnx(parse(text, b=b, w=w, three=np.int8(3)))
    packed = run_passes(graph, COMPILATION, Settings(machine=replace(host(), features=(feature,))))
    inputs = integers(np.uint8, 2, 7, 37), np.uint8(200), integers(np.int8, 1, 5, 6, 6)
    wanted = graph.evaluate(*inputs)
    assert products(packed) == [product, product]
    np.testing.assert_array_equal(wanted[0], (inputs[0].astype(int) - 200) @ b)
    for run in (packed.evaluate, polyc.compile(packed)):
        for found, exact in zip(run(*inputs), wanted):
            np.testing.assert_array_equal(found, exact)


def test_quantize_dequantize_pairs_become_integer_products():
    text = """g (float[1, 6, 5, 5] x, float[3, 10] a) => (float[1, 8, 5, 5] c, float[3, 8] y) {
        xq = QuantizeLinear(x, scale, zero)  xd = DequantizeLinear(xq, scale, zero)
        wd = DequantizeLinear<axis = 0>(w, scales)  c = Conv<pads = [1, 1, 1, 1]>(xd, wd, scales)
        aq = QuantizeLinear(a, scale, zero)  ad = DequantizeLinear(aq, scale, zero)
        bd = DequantizeLinear<axis = 0>(b, scales)  y = Gemm<transB = 1>(ad, bd, scales) }"""
    weights = {"w": integers(np.int8, 8, 6, 3, 3), "b": integers(np.int8, 8, 10), "scales": np.abs(randn(8))}
    model = parse(text, scale=np.float32(0.02), zero=np.uint8(99), **weights)
    run = assert_agrees(model, [randn(1, 6, 5, 5), randn(3, 10)])
    assert [product[:3] for product in products(run.graph)] == ["dot", "dot"]


def test_a_scale_that_varies_along_the_sum_stays_in_floats():
    text = """g (uint8[3, 4] a) => (float[3, 4] y) {
        ad = DequantizeLinear(a, scale)  bd = DequantizeLinear<axis = 0>(b, scales)  y = MatMul(ad, bd) }"""
    model = parse(text, scale=np.float32(0.1), b=integers(np.int8, 4, 4), scales=np.abs(randn(4)))
    assert_agrees(model, [integers(np.uint8, 3, 4)], run=polyc.optimize(polyc.from_onnx(model)).evaluate)


def test_dynamic_quantization():
    text = """g (float[n, 24] x) => (float[n, 40] y) {
        q, scale, zero = DynamicQuantizeLinear(x)  total = MatMulInteger(q, b, zero, zeros)
        real = Cast<to = 1>(total)  y = Mul(real, scale) }"""
    model = parse(text, b=integers(np.uint8, 24, 40), zeros=integers(np.uint8, 40))
    assert_agrees(model, [randn(5, 24)], [np.zeros((5, 24), np.float32)])


@pytest.mark.parametrize("form", ["DequantizeLinear", "MatMulNBits"])
def test_weights_of_four_bits_stay_packed(form):
    depth, columns = 288, 250
    if form == "MatMulNBits":
        body = f"y = com.microsoft.MatMulNBits<K = {depth}, N = {columns}, bits = 4, block_size = 32>(x, w, s, z)"
        weights = {"w": integers(np.uint8, columns, 9, 16), "s": randn(columns, 9), "z": integers(np.uint8, columns, 5)}
    else:
        body, int4 = (
            "d = DequantizeLinear<axis = 0, block_size = 32>(w, s, z)  y = MatMul(x, d)",
            onnx.helper.tensor_dtype_to_np_dtype(22),
        )
        codes = np.random.default_rng(0).integers(-8, 8, (depth, columns)).astype(np.int8).astype(int4)
        weights = {"w": codes, "s": randn(9, columns), "z": codes[:9]}
    model = parse(f"g (float[2, {depth}] x) => (float[2, {columns}] y) {{ {body} }}", 21, MICROSOFT, **weights)
    run = assert_agrees(model, [randn(2, depth)])
    assert sum(array.nbytes for array in run.plan.constants) + run.arena_bytes < depth * columns


def test_the_fused_operators_of_onnx_runtime():
    text = """g (uint8[2, 4, 3, 3] x) => (float[2, 5] y) {
        a = com.microsoft.QLinearAdd(x, s, z, x, t, z, u, z)  m = com.microsoft.QLinearMul(a, s, z, x, s, z, t, z)
        p = com.microsoft.QLinearGlobalAveragePool<channels_last = 0>(m, t, z, s, z)  f = Flatten(p)
        y = com.microsoft.QGemm<transB = 1>(f, s, z, w, t, z, bias) }"""
    scales = dict(zip("stu", np.float32([0.0113, 0.0371, 0.0517])))
    model = parse(text, 20, MICROSOFT, z=np.uint8(120), w=integers(np.uint8, 5, 4), bias=np.int32(range(5)), **scales)
    assert_agrees(model, [integers(np.uint8, 2, 4, 3, 3)], run=polyc.from_onnx(model).evaluate)
