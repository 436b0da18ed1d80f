"""ONNX Runtime's own operators, against ONNX Runtime."""

import numpy as np
import pytest

import polyc
from tests.onnx.models import assert_agrees, judged, onnx, parse, randn


def single(op, inputs, outputs=1, opset=17, domain="com.microsoft", constants=(), **attributes):
    """A model of one node, and its arguments. `outputs` is a count, or says which of them are wanted."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    results = [f"y{n}" * wanted for n, wanted in enumerate([1] * outputs if isinstance(outputs, int) else outputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs) if name}
    stored = [onnx.numpy_helper.from_array(arrays.pop(f"x{n}"), f"x{n}") for n in constants]
    helper = onnx.helper
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    node = helper.make_node(op, names, results, domain=domain, **attributes)
    graph = helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name=y) for y in results if y], stored)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), list(arrays.values())


def check(op, inputs, outputs=1, compiled=False, **form):
    model, arguments = single(op, inputs, outputs, **form)
    assert_agrees(model, arguments, run=None if compiled else polyc.from_onnx(model).evaluate)


def other(*shape):
    return randn(2, *shape)[1]


def codes(dtype, *shape):
    """Signed ones stay within 7 bits, since ONNX Runtime's products saturate beyond that without VNNI."""
    low, high = (-64, 64) if dtype is np.int8 else (0, 256)
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def scales(*shape):
    return np.abs(randn(*shape)) / 100 + np.float32(0.001)


@pytest.mark.parametrize("flags", list(np.ndindex(2, 2, 2, 2)))
def test_fused_matmul(flags):
    form = dict(zip(("transA", "transB", "transBatchA", "transBatchB"), flags))
    check("FusedMatMul", [randn(3, 3, 3, 3), other(3, 3, 3, 3)], alpha=0.3, **form)


@pytest.mark.parametrize(
    "name, parameters",
    [("Relu", {}), ("Tanh", {}), ("LeakyRelu", {"alpha": 0.2}), ("HardSigmoid", {"alpha": 0.3, "beta": 0.4})]
    + [("Selu", {"alpha": 1.5, "gamma": 1.2}), ("Softplus", {})],
)
def test_fused_gemm(name, parameters):
    form = {f"activation_{key}": value for key, value in parameters.items()}
    check("FusedGemm", [randn(3, 4), randn(5, 4), randn(5)], transB=1, beta=0.5, activation=name, **form)


@pytest.mark.parametrize(
    "name, parameters", [("Sigmoid", None), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])]
)
def test_fused_conv(name, parameters):
    inputs = [randn(1, 4, 5, 5), randn(6, 2, 3, 3), randn(6), randn(1, 6, 5, 5)]
    for count in (2, 4):
        check("FusedConv", inputs[:count], group=2, pads=[1] * 4, activation=name, activation_params=parameters)


@pytest.mark.parametrize(
    "op, count", [("Gelu", 1), ("BiasGelu", 2), ("FastGelu", 1), ("FastGelu", 2), ("QuickGelu", 1)]
)
def test_activations(op, count):
    check(op, [randn(2, 3, 8) * 3, randn(8)][:count])


def test_normalizations():
    x, skip, scale, shift, bias = randn(2, 3, 8), other(2, 3, 8), *randn(3, 8)
    check("LayerNormalization", [x, scale, shift], 3, opset=11, domain="")
    check("SimplifiedLayerNormalization", [x, other(3, 8)], domain="", axis=1, epsilon=0.1)
    check("SimplifiedLayerNormalization", [x, scale], 2, domain="")
    check("SkipLayerNormalization", [x, skip, scale, shift, bias], 4, epsilon=0.1)
    check("SkipLayerNormalization", [x, skip[0], scale], epsilon=1e-5)
    check("SkipSimplifiedLayerNormalization", [x, skip, scale, bias], 4, epsilon=0.1)


TOKENS, MASK = np.int32([[1, 4, 2], [0, 3, 3]]), np.int32([[1, 1, 1], [1, 1, 0]])


def test_embeddings():
    words, places, kinds, affine = randn(5, 8), randn(6, 8), randn(2, 8), other(2, 8)
    check("EmbedLayerNormalization", [TOKENS, TOKENS % 2, words, places, kinds, *affine, MASK], 3, epsilon=1e-5)
    check("EmbedLayerNormalization", [TOKENS, None, words, places, None, *affine, None, TOKENS[:1]], 2, epsilon=1e-5)
    tables = [codes(np.uint8, *shape) for shape in [(5, 8), (6, 8), (2, 8), (8,), (8,)]]
    inputs = [TOKENS, TOKENS % 2, *tables, MASK, *scales(5), *codes(np.uint8, 5)]
    check("QEmbedLayerNormalization", inputs, 2, epsilon=1e-5)


MASKS = [None, np.int32([3, 2]), np.int32([3, 2, 1, 0]), MASK, MASK[:, ::-1], np.int32(randn(2, 3, 3) > -0.5)]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_masks(mask, unidirectional):
    form = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": -3.0}
    check("Attention", [randn(2, 3, 6), randn(6, 24) / 2, randn(24), mask], **form)
    if mask is None or mask.shape != (4,):
        check("MultiHeadAttention", [*randn(3, 2, 3, 8), randn(24), mask], **form)


def test_attention():
    x, past, mask = randn(2, 3, 6), randn(2, 2, 2, 4, 4), np.int32(randn(2, 7) > -1)
    inputs = [x, randn(6, 28), randn(28), None, None, randn(1, 2, 3, 3)]
    check("Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 12], scale=0.2)
    check("Attention", [x, randn(6, 24), randn(24), mask, past], 2, compiled=True, num_heads=2, unidirectional=1)
    for shape in [(), (24,)]:
        inputs = [codes(np.uint8, 2, 3, 6), codes(np.int8, 6, 24), randn(24), np.float32(0.02), scales(*shape), mask]
        check("QAttention", [*inputs, np.uint8(120), codes(np.int8, *shape), past], 2, num_heads=2, unidirectional=1)


def test_multi_head_attention():
    q, k, v, past = *randn(3, 2, 3, 8), randn(2, 2, 2, 4, 4)
    check("MultiHeadAttention", [q, k, v, None, None, randn(2, 1, 3, 7), *past], 3, num_heads=2, unidirectional=1)
    check("MultiHeadAttention", [q, randn(2, 5, 8), randn(2, 5, 12), randn(28)], num_heads=2, scale=0.3)
    check("MultiHeadAttention", [q, *past, randn(24)], num_heads=2)
    check("MultiHeadAttention", [q, randn(2, 5, 8), other(2, 5, 8)], num_heads=2, unidirectional=1)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.int64([2]), np.int64(TOKENS)])
def test_rotary_embedding(positions, interleaved):
    for x in (randn(2, 3, 16), randn(2, 2, 3, 8)):
        check("RotaryEmbedding", [x, positions, *randn(2, 6, 4)], interleaved=interleaved, scale=0.5)
        form = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
        check("RotaryEmbedding", [x, positions, *randn(2, 6, 2)], **form)


#: The batch's lengths after the step, the new tokens, and the rows of the cache before it.
STEPS = {"prompt": ([4, 4], 4, 0), "token": ([6, 3], 1, 5), "chunk": ([7], 3, 4), "buffer": ([5, 2], 1, 9)}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "feature", ["plain", "packed", "rotary", "positions", "window", "softcap", "bias", "smooth", "sinks", "both ways"]
)
def test_group_query_attention(step, feature):
    lengths, new, rows = STEPS[step]
    batch, total = len(lengths), max(lengths)
    inputs = [randn(batch, new, 64), *randn(2, batch, new, 32), *randn(2, batch, 2, rows, 16)]
    inputs += [np.int32(lengths) - 1, np.int32(total)]
    if feature == "packed":
        inputs[:3] = randn(batch, new, 128), None, None
    more, form = {
        "rotary": ([*randn(2, 12, 8)], {"do_rotary": 1, "rotary_interleaved": 1}),
        "positions": ([*randn(2, 12, 8), np.arange(batch * new)[::-1].reshape(batch, new)], {"do_rotary": 1}),
        "window": ([], {"local_window_size": 2}),
        "softcap": ([None] * 3 + [randn(1, 4, new, total)], {"softcap": 1.5, "scale": 0.4}),
        "bias": ([None] * 3 + [randn(batch, 1, new, total)], {}),
        "smooth": ([], {"smooth_softmax": 1}),
        "sinks": ([None] * 4 + [randn(4)], {}),
        "both ways": ([], {"causal": 0}),
    }.get(feature, ([], {}))
    compiled = (step, feature) == ("token", "rotary")
    check("GroupQueryAttention", inputs + more, 3, compiled, constants=[6], num_heads=4, kv_num_heads=2, **form)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("shape", [(), (1,), (5,)])
def test_products_of_integers_as_floats(shape, dtype):
    b, scale, zero = codes(dtype, 8, 5), scales(*shape), codes(dtype, *shape)
    check("DynamicQuantizeMatMul", [randn(2, 3, 8), b, scale, zero, randn(5)])
    check("DynamicQuantizeMatMul", [randn(3, 8), b, scale])
    check("MatMulIntegerToFloat", [codes(np.uint8, 2, 3, 8), b, np.float32(0.1), scale, np.uint8(99), zero, randn(5)])


@pytest.mark.parametrize("shape", [(2,), (2, 16)])
def test_a_quantized_lstm(shape):
    weights, zero = [codes(np.int8, 2, 6, 16), codes(np.int8, 2, 4, 16)], np.zeros(shape, np.int8)
    inputs = [randn(5, 1, 6), *weights, randn(2, 32), None, *randn(2, 2, 1, 4), randn(2, 12)]
    inputs += [scales(*shape), zero, scales(*shape) * 2, zero]
    check("DynamicQuantizeLSTM", inputs, 3, len(shape) == 1, hidden_size=4, direction="bidirectional")


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_qlinear_family_is_within_one_step(dtype):
    x = [codes(dtype, 2, 4, 4, 4), np.float32(0.031), dtype(20)]
    y, unit = [np.float32(0.043), dtype(9)], [np.float32(1 / 256), dtype(np.iinfo(dtype).min)]
    second, w = [x[0][::-1], np.float32(0.017), dtype(3)], [codes(np.int8, 3, 4, 2, 2), np.float32(0.002), np.int8(0)]
    pool = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 0, 0]}
    for op, inputs, form in [
        ("QLinearSigmoid", x + unit, {}),
        ("QLinearLeakyRelu", x + y, {"alpha": 0.2}),
        ("QLinearSoftmax", x + unit, {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", x + unit, {"opset": 11, "axis": 2}),
        ("QLinearAveragePool", x + y, pool),
        ("QLinearAveragePool", x + y, pool | {"channels_last": 1, "count_include_pad": 1}),
        ("QLinearConcat", y + x + second, {"axis": -2}),
        ("QLinearWhere", [randn(2, 4, 4, 4) > 0, *x, *second, *y], {}),
        ("QLinearConv", x + w + y, {"channels_last": 1}),
    ]:
        model, arguments = single(op, inputs, **{key: value for key, value in form.items() if key != "opset"})
        if "opset" in form:
            model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", form["opset"]))
        found, (wanted,) = polyc.from_onnx(model).evaluate(*arguments), judged(model, *arguments)
        assert found.dtype == wanted.dtype
        np.testing.assert_allclose(found.astype(int), wanted.astype(int), 0, 1, err_msg=op, strict=True)
        assert (found != wanted).mean() < 0.05, op


def test_rows_of_a_quantized_table():
    table, int4 = codes(np.uint8, 5, 24), onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    nibbles = (codes(np.int8, 5, 40) // 8).astype(int4)
    for data, zeros in [(table, None), (table, table[:, :2]), (nibbles, None), (nibbles, nibbles[:, :3])]:
        inputs = [data, TOKENS, scales(5, 3), zeros]
        check("GatherBlockQuantized", inputs, constants=[0, 2] if zeros is None else [0, 2, 3], block_size=16)


def test_a_first_prompt_may_be_padded():
    inputs = [randn(2, 4, 64), *randn(2, 2, 4, 32), None, None, np.int32([3, 1]), np.int32(4), *randn(2, 12, 8)]
    model, arguments = single("GroupQueryAttention", inputs, 3, constants=[6], num_heads=4, kv_num_heads=2, do_rotary=1)
    found, wanted = polyc.from_onnx(model).evaluate(*arguments), judged(model, *arguments)
    for row, length in enumerate([4, 2]):
        for a, b in zip(found, wanted, strict=True):
            np.testing.assert_allclose(a[row, ..., :length, :], b[row, ..., :length, :], atol=1e-5)


def test_a_cache_of_any_length_is_one_graph():
    text = """g (float[1, n, 64] x, float[1, 1, p, 16] k, float[1, 1, p, 16] v, int32[1, t] mask)
            => (float[1, n, 32] y, float[1, 1, ?, 16] keys, float[1, 1, ?, 16] values) {
        count = ReduceSum<keepdims = 0>(mask, axis)  last = Sub(count, one)
        shape = Shape(mask)  length = Gather(shape, one)  total = Cast<to = 6>(length)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1, do_rotary = 1>(
            x, , , k, v, last, total, cos, sin) }"""
    weights = {"axis": [1], "one": np.int32(1), "cos": randn(9, 8), "sin": other(9, 8)}
    model = parse(text, domains=', "com.microsoft" : 1', **weights)
    graph = polyc.from_onnx(model)
    assert isinstance(graph, polyc.Graph)
    steps = [(4, 0), (1, 4), (1, 5), (2, 6)]
    calls = [[randn(1, n, 64), *randn(2, 1, 1, p, 16), np.ones((1, n + p), np.int32)] for n, p in steps]
    assert_agrees(model, *calls, run=graph.evaluate)


def test_a_form_that_polyc_lacks_is_named():
    model, _ = single("Attention", [randn(2, 3, 6), randn(6, 24), randn(24)], num_heads=2, do_rotary=1)
    with pytest.raises(polyc.UnsupportedError, match="Attention with do_rotary"):
        polyc.from_onnx(model)
