"""A small network of each family, spelled as exporters spell it. MiniLM stands for the encoders."""

import numpy as np

from tests.onnx.models import assert_agrees, parse, randn

ATTENTION = """
    n = LayerNormalization(tokens, gain, shift)  qkv = MatMul(n, project)  heads = Reshape(qkv, by_head)
    stacked = Transpose<perm = [0, 2, 1, 3]>(heads)  q, k, v = Split<axis = 1, num_outputs = 3>(stacked)
    kt = Transpose<perm = [0, 1, 3, 2]>(k)  scores = MatMul(q, kt)  masked = Add(scores, mask)  p = Softmax(masked)
    mixed = MatMul(p, v)  back = Transpose<perm = [0, 2, 1, 3]>(mixed)  joined = Reshape(back, by_token)
    active = Gelu<approximate = "tanh">(joined)  block = Add(tokens, active)
"""
WEIGHTS = {
    **{"gain": randn(16), "shift": randn(16), "project": randn(16, 48) / 4},
    **{"by_head": [0, 0, 6, 8], "by_token": [0, 0, 16], "zero": 0, "one": 1},
}


def test_residual():
    text = """g (float[1, 3, 18, 18] x) => (float[1, 5] y) {
        c = Conv<pads = [2, 2, 2, 2], strides = [2, 2]>(x, stem)  n = BatchNormalization(c, b, b, b, spread)
        r = Relu(n)  p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
        d = Conv<pads = [1, 1, 1, 1]>(p, w, b)  s = Add(d, p)  t = Relu(s)
        m = GlobalAveragePool(t)  f = Flatten(m)  y = Gemm<transB = 1>(f, head) }"""
    weights = {"stem": randn(20, 3, 5, 5), "w": randn(20, 20, 3, 3), "b": randn(20), "head": randn(5, 20)}
    assert_agrees(parse(text, spread=np.abs(randn(20)), **weights), [randn(1, 3, 18, 18)])


def test_depthwise_separable():
    text = """g (float[1, 8, 9, 9] x) => (float[1, 8, 5, 5] y) {
        e = Conv(x, expand)  a = Clip(e, zero, six)
        d = Conv<group = 24, pads = [1, 1, 1, 1], strides = [2, 2]>(a, w)  h = HardSwish(d)  y = Conv(h, project) }"""
    weights = {"expand": randn(24, 8, 1, 1), "w": randn(24, 1, 3, 3), "project": randn(8, 24, 1, 1)}
    assert_agrees(parse(text, zero=np.float32(0), six=np.float32(6), **weights), [randn(1, 8, 9, 9)])


def test_vision_transformer():
    text = f"""g (float[1, 3, 12, 12] x) => (float[1, 16] y) {{
        patches = Conv<strides = [4, 4]>(x, embed)  flat = Reshape(patches, by_patch)
        rows = Transpose<perm = [0, 2, 1]>(flat)  tokens = Concat<axis = 1>(first, rows)
        {ATTENTION}  y = Gather<axis = 1>(block, zero) }}"""
    weights = {"embed": randn(16, 3, 4, 4), "by_patch": [1, 16, -1], "first": randn(1, 1, 16), "mask": np.float32(0)}
    assert_agrees(parse(text, **weights, **WEIGHTS), [randn(1, 3, 12, 12)])


def test_causal_decoder():
    text = f"""g (int64[batch, length] ids) => (float[batch, length, 50] y) {{
        s = Shape(ids)  count = Gather(s, one)  at = Range(zero, count, one)  column = Unsqueeze(at, last)
        sees = LessOrEqual(at, column)  mask = Where(sees, open, shut)
        words = Gather(table, ids)  places = Gather(table, at)  tokens = Add(words, places)
        {ATTENTION}  head = Transpose(table)  y = MatMul(block, head) }}"""
    model = parse(text, table=randn(50, 16), last=[1], open=np.float32(0), shut=np.float32(-np.inf), **WEIGHTS)
    assert_agrees(model, [np.arange(14).reshape(2, 7) * 3])
