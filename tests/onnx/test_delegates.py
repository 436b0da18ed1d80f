"""Handing parts of a graph to other engines."""

import pickle

import numpy as np
import pytest

import polyc
from tests.onnx.models import assert_agrees, parse, randn

NETWORK = parse(
    """g (float[n, 2, 6, 6] x) => (float[n, 3] y, float[n, 16] flat) {
    c = Conv<pads = [1, 0, 1, 2], strides = [2, 1]>(x, w)  r = Relu(c)  m = MaxPool<kernel_shape = [2, 2]>(r)
    p = AveragePool<kernel_shape = [1, 4]>(m)  flat = Flatten(p)  ln = LayerNormalization(flat, gain)  s = Sin(ln)
    d = Gemm<transB = 1>(s, v)  y = Softmax(d) }""",
    w=randn(4, 2, 3, 3),
    v=randn(3, 16),
    gain=randn(16),
)


def test_nothing_is_delegated_unless_asked():
    assert isinstance(polyc.compile(polyc.from_onnx(NETWORK)), polyc.Model)
    with pytest.raises(ValueError, match="'blas'"):
        polyc.compile(polyc.from_onnx(NETWORK), delegates=["mkl"])


def test_the_first_delegate_that_takes_a_node_runs_it():
    model = polyc.compile(polyc.from_onnx(NETWORK), delegates=["blas", "onnxruntime"])
    assert str(model).splitlines() == [
        "onnxruntime  c, r, m, p, flat, ln",
        "polyc        s",
        "blas         d",
        "onnxruntime  y",
    ]
    assert_agrees(NETWORK, [randn(2, 2, 6, 6)], [randn(1, 2, 6, 6)], run=model)
    assert_agrees(NETWORK, [randn(2, 2, 6, 6)], run=pickle.loads(pickle.dumps(model)))


def test_operators_that_polyc_lacks_run_in_onnx_runtime():
    text = """g (float[n, 3, 3] x) => (float[n] y) <float[n, 3, 3] d, float[n] q> {
        e = Exp(x)  d = com.microsoft.Inverse(e)  q = Det(d)  y = Neg(q) }"""
    model = parse(text, domains=', "com.microsoft" : 1')
    graph = polyc.from_onnx(model, keep_unsupported=True)
    run = assert_agrees(model, [randn(2, 3, 3)], run=polyc.compile(graph, delegates=["onnxruntime-fallback"]))
    assert [(part.engine, part.nodes) for part in run.parts] == [
        ("polyc", ("e",)),
        ("onnxruntime", ("d", "q")),
        ("polyc", ("y",)),
    ]
    with pytest.raises(polyc.UnsupportedError, match="needs a delegate"):
        polyc.compile(graph)


class Sines(polyc.Delegate):
    name = "sines"

    def __init__(self, dtype):
        self.dtype = dtype

    def takes(self, node):
        return node.op == "sin"

    def prepare(self, graph, threads):
        return lambda x: [np.sin(x, dtype=self.dtype)]


def test_a_users_delegate_runs_and_is_checked():
    graph, x = polyc.Graph(), randn(4)
    given = graph.input("x", ["n"])
    graph.output(polyc.ops.sin(given) / graph.apply("scalar", value=given.extents[0]).astype("float32"), given)
    scaled, same = polyc.compile(graph, delegates=[Sines(np.float32)])(x)
    np.testing.assert_allclose([scaled, same], [np.sin(x) / 4, x], 1e-6)
    assert not np.shares_memory(same, x)
    with pytest.raises(polyc.ShapeError, match="sines gave float64"):
        polyc.compile(graph, delegates=[Sines(np.float64)])(x)
