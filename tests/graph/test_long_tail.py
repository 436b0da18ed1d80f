"""The operators beyond the core, compiled and evaluated, against NumPy's own functions."""

import math

import numpy as np
import pytest

import polyc
from polyc import ops

RANDOM = np.random.default_rng(0)
TIED = RANDOM.integers(-3, 4, (3, 37)).astype(np.float32)
TIED[1, [5, 20]] = np.nan
A, B = RANDOM.standard_normal((2, 3, 3)), RANDOM.standard_normal((3, 4))


def ordered(x):
    return (
        *(np.argmax(x, 1), np.argmin(x, 0, keepdims=True), np.argmax(x), np.cumsum(x, 1), np.cumprod(x[:, :5] > -2)),
        *(np.argsort(x, stable=True), np.sort(x, 0), np.take_along_axis(x, np.array([[2, 0]]), 1)),
    )


def summed(a, b):
    return (
        np.einsum("bii->b", a),
        np.einsum("...j,jk", a, b),
        np.einsum("bij,jk,ik->kb", a, b, b),
        np.einsum("bi,k", a[:, 0], b[0]),
    )


@pytest.mark.parametrize(("function", "args"), [(ordered, [TIED]), (summed, [A, B])])
def test_numpy_functions(function, args):
    graph = polyc.trace(function, *args)
    for run in (graph.evaluate, polyc.compile(graph)):
        for found, wanted in zip(run(*args), function(*args), strict=True):
            np.testing.assert_allclose(found, wanted, 1e-12, strict=True)


def test_top_k_of_a_symbolic_axis_prefers_the_earlier_of_equals():
    graph = polyc.Graph()
    graph.output(*ops.top_k(graph.input("x", ["n"]), 3))
    model = polyc.compile(graph)
    for length in (3, 8, 37):
        order = np.argsort(-TIED[0, :length], stable=True)[:3]
        np.testing.assert_array_equal(model(TIED[0, :length]), [TIED[0, order], order])
    with pytest.raises(polyc.ShapeError):
        model(TIED[0, :2])


def test_conv_transpose_is_the_transpose_of_conv():
    x, w, y = (RANDOM.standard_normal(shape) for shape in ((1, 4, 7, 5), (6, 2, 3, 2), (1, 6, 4, 3)))
    form = {"strides": (2, 1), "pads": (1, 0), "dilations": (1, 2), "groups": 2}
    forward, back = polyc.compile(
        polyc.trace(lambda x, y: (ops.conv(x, w, **form), ops.conv_transpose(y, w, **form)), x, y)
    )(x, y)
    assert np.vdot(forward, y) == pytest.approx(np.vdot(x, back))


def test_a_scatter_out_of_range_raises():
    graph = polyc.Graph()
    x = graph.input("x", [4])
    graph.output(ops.apply("scatter_nd", x, x[:3], graph.input("at", [3], "int64"), reduction="add"))
    model = polyc.compile(graph)
    assert model(np.float32([1, 2, 3, 4]), [0, -1, 0]).tolist() == [5, 2, 3, 6]
    with pytest.raises(IndexError):
        model(np.float32([1, 2, 3, 4]), [0, 4, 0])


def test_gelu_keeps_its_left_tail_and_stays_an_epilogue():
    x = np.linspace(-8, -2, 64, dtype=np.float32).reshape(4, 16)
    graph = polyc.trace(lambda x: ops.gelu(x @ np.eye(16, dtype=np.float32)[::-1]), x)
    model = polyc.compile(graph)
    wanted = [[0.5 * v * math.erfc(-v / math.sqrt(2)) for v in row[::-1]] for row in x.tolist()]
    np.testing.assert_allclose(model(x), wanted, 1e-3)
    assert len(model.kernels) == 1
