"""Symbolic sizes, and shapes that depend on the call."""

import pickle
from itertools import product

import numpy as np
import pytest

import polyc
from tests.onnx.models import assert_agrees, parse, randn

RESHAPE = parse("g (float[6] x, int64[2] shape) => (float[?, ?] y) { r = Reshape(x, shape)  y = Softmax(r) }")


def test_shape_arithmetic_is_folded():
    text = """g (float[batch, length, 6] x) => (float[?, ?] y) {
        s = Shape(x)  narrow = Cast<to = 6>(s)  wide = Cast<to = 7>(narrow)  n = ReduceProd(wide)  half = Div(n, two)
        target = Concat<axis = 0>(rest, half)  unknown = Equal(target, rest)  chosen = Where(unknown, two, target)
        y = Reshape(x, chosen) }"""
    model = parse(text, two=[2], rest=[-1])
    graph = polyc.from_onnx(model)
    assert [node.op for node in graph.nodes] == ["input", "reshape"]
    assert_agrees(model, [randn(2, 3, 6)], [randn(1, 5, 6)], run=graph.evaluate)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_of_and_by_symbolic_sizes(step):
    text = """g (float[n] x, float[a] p, float[b] q) => (float[?] y, float[?] z) {
        i = Shape(p)  j = Shape(q)  start = Sub(i, four)  stop = Sub(four, j)
        y = Slice(x, start, stop, zero, step)  z = Slice(x, i, far, zero, step) }"""
    model = parse(text, four=[4], zero=[0], step=[step], far=[(1 << 62) * np.sign(step)])
    calls = [[randn(n), randn(a), randn(b)] for n, a, b in product((1, 3), (0, 2, 4, 5, 8), (0, 3, 4, 5, 9))]
    assert_agrees(model, *calls, run=polyc.from_onnx(model).evaluate)


def test_a_shape_from_an_input_is_specialized_at_the_call(monkeypatch):
    graph, builds = polyc.from_onnx(RESHAPE), []
    build = type(graph.source).build
    monkeypatch.setattr(type(graph.source), "build", lambda *args: builds.append(1) or build(*args))
    calls = [[randn(6) + n, np.array(shape)] for n, shape in enumerate([(2, 3), (-1, 2), (2, 3)])]
    model = assert_agrees(RESHAPE, *calls, run=polyc.compile(graph))
    assert len(builds) == 2
    assert_agrees(RESHAPE, *calls, run=pickle.loads(pickle.dumps(model)))
    with pytest.raises(polyc.ShapeError):
        model(randn(6), shape=np.array([4, 2]))


def test_a_specialized_graph_says_how_to_get_a_fixed_one():
    with pytest.raises(polyc.UnsupportedError, match="the value of shape.*constants="):
        _ = polyc.from_onnx(RESHAPE).nodes
    assert polyc.from_onnx(RESHAPE, constants={"shape": [3, 2]}).outputs[0].shape == (3, 2)


def test_a_size_that_must_be_static_is_specialized():
    model = parse(
        'g (float[1, 1, h, w] x) => (float[1, 1, ?, ?] y) { y = Resize<mode = "linear">(x, , s) }',
        s=np.float32([1, 1, 2, 1.5]),
    )
    assert_agrees(model, [randn(1, 1, 2, 4)], [randn(1, 1, 3, 2)], run=polyc.from_onnx(model).evaluate)
    assert polyc.from_onnx(model, shapes={"x": (1, 1, 2, 4)}).outputs[0].shape == (1, 1, 4, 6)


def test_counts_from_the_data_share_one_graph():
    text = """g (float[n] x) => (float[?] y, int64[1, ?] at) {
        keep = Greater(x, zero)  at = NonZero(keep)  kept = Compress(x, keep)  y = Sqrt(kept) }"""
    model = parse(text, zero=np.float32(0))
    assert_agrees(model, *([randn(6) + shift] for shift in (0, 9, -9, 1)))
