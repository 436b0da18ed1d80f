"""What each pass does, and what it must leave alone."""

import numpy as np
import pytest

import polyc
from polyc import ops
from polyc.graph.control import apply_control
from polyc.hardware import Machine
from tests.graph.random_graphs import assert_close, interpreted

rng = np.random.default_rng(0)


def operators(graph):
    return [node.op for node in graph.nodes if node.op not in ("input", "constant")]


def optimized(function, dtype="float32", shape=(3, 4), **options):
    examples = [np.ones(shape, dtype)] * function.__code__.co_argcount
    return operators(polyc.optimize(polyc.trace(function, *examples), **options))


def test_identities():
    assert optimized(lambda x: (x * 1).T.T / 1 - 0) == []
    assert optimized(lambda x: np.negative(-x).reshape(12).reshape(2, 6)) == ["reshape"]
    assert optimized(lambda x: x[1:, ::-1][1:, ::2]) == ["slice"]
    assert optimized(lambda x: x.astype("float64").astype("float32")) == []
    assert optimized(lambda x: x**2) == ["mul"]
    assert optimized(lambda a, b: (a + b) - b, "int32") == []
    assert optimized(lambda a, b: b + (a - b), "uint8") == []


def test_what_is_not_exact_stays():
    assert optimized(lambda a, b: (a + b) - b) == ["add", "sub"]
    assert optimized(lambda x: x + 0.0) == ["add"]  # -0.0 + 0.0 is 0.0
    assert optimized(lambda x: x * 0) == ["mul"]
    assert optimized(lambda x: x - x) == ["sub"]
    assert optimized(lambda x: x.astype("float16").astype("float32")) == ["cast", "cast"]
    assert optimized(lambda x: x / 1e-40, fastmath=True) == ["div"]  # its reciprocal is infinite
    assert optimized(lambda x: x / 3, fastmath=True) == ["mul"]
    assert optimized(lambda x: x / 3) == ["div"]


def test_passes_are_picked_by_name():
    def function(x):
        np.tanh(x)
        return np.exp(x * 1) + np.exp(x * 1)

    assert optimized(function, passes=["dce"]) == ["mul", "exp", "mul", "exp", "add"]
    assert optimized(function, passes=["cse"]) == ["mul", "exp", "add"]
    assert optimized(function, passes=["simplify"]) == ["exp", "exp", "add"]
    with pytest.raises(ValueError, match="no pass 'fast'; the passes are"):
        optimized(function, passes=["fast"])


def test_the_two_zeros_are_different_constants():
    assert optimized(lambda x: (np.copysign(x, 0.0), np.copysign(x, -0.0))) == ["copysign", "copysign"]
    assert optimized(lambda x: (np.pad(x, 1), np.pad(x, 1, constant_values=-0.0))) == ["pad", "pad"]


def test_constants_fold_unless_they_would_grow():
    g = polyc.Graph()
    small = ops.exp(g.constant(np.ones((2, 2)))) @ g.constant(np.ones(2))
    g.output(small, small.broadcast_to((1 << 20, 2)))
    assert operators(polyc.optimize(g)) == ["broadcast"]
    assert operators(g) == ["exp", "matmul", "broadcast"]


def test_an_if_on_a_constant_becomes_its_branch():
    then, otherwise = (polyc.trace(function, np.ones(3)) for function in (np.sin, np.cos))
    g = polyc.Graph()
    x = g.input("x", (3,), "float64")
    g.output(*apply_control("if", [g.constant(2) < 1, x], (), then=then, otherwise=otherwise))
    assert operators(polyc.optimize(g)) == ["cos"]


def test_pads_merge_only_if_they_fill_alike():
    assert optimized(lambda x: np.pad(np.pad(x, 1), 2)) == ["pad"]
    assert optimized(lambda x: np.pad(np.pad(x, 1), 2, constant_values=1)) == ["pad", "pad"]
    assert optimized(lambda x: np.pad(np.pad(x, 1, "edge"), 2)) == ["pad", "pad"]


@pytest.mark.parametrize("pool", [ops.max_pool, ops.avg_pool])
def test_a_window_loses_the_taps_that_read_only_padding(pool):
    x = rng.normal(size=(1, 2, 5, 4))
    g = polyc.trace(lambda x: pool(x, (50, 3), strides=2, pads=[(1, 47), (0, 1)]), x)
    trimmed = polyc.optimize(g, ["decompose", "simplify"])
    assert {node.attributes["kernel"] for node in trimmed.nodes if node.op == "windows"} == {(6, 3)}
    assert_close(trimmed.evaluate(x), g.evaluate(x))


def convolutions():
    g = polyc.Graph()
    x = g.input("x", (1, 8, 5, 5), "float64")
    for number, (taps, groups) in enumerate([(3, 1), (1, 1), (3, 8)]):
        with g.named(f"conv{number}"):
            y = ops.conv(x, rng.normal(size=(8, 8 // groups, taps, taps)), pads=taps // 2, groups=groups)
        x = ops.relu(ops.batch_norm(y, *rng.uniform(0.5, 2, (4, 8)))) + x
    g.output(ops.max_pool(x, 2))
    return g, rng.normal(size=(1, 8, 5, 5))


def test_batch_norm_goes_into_the_weights():
    g, x = convolutions()
    folded = polyc.optimize(g)
    assert operators(folded)[:4] == ["conv", "add", "relu", "add"]
    assert_close(folded.evaluate(x), g.evaluate(x))
    assert "mul" in operators(polyc.optimize(g, strict=True))


def test_a_layout_is_converted_only_at_the_edges():
    g, x = convolutions()
    model = polyc.compile(g, machine=Machine())
    assert operators(model.graph).count("transpose") == 2
    assert_close(interpreted(model.plan, [x]), g.evaluate(x))


@pytest.mark.parametrize("layout, op", [("nchw", "conv"), ("nhwc", "contract"), ("blocked", "contract")])
def test_a_layout_can_be_pinned(layout, op):
    g, x = convolutions()
    narrow = Machine(vector_bits=128)
    model = polyc.compile(g, layouts={"conv0": layout, "conv1": layout}, machine=narrow)
    first = next(node for node in model.graph.nodes if node.op in ("conv", "contract"))
    assert (first.op, first.output.ndim) == (op, 5 if layout == "blocked" else 4)
    assert_close(interpreted(model.plan, [x]), g.evaluate(x))


def test_a_bad_pin_is_refused():
    g, _ = convolutions()
    with pytest.raises(ValueError, match="no layout 'tiled'"):
        polyc.compile(g, layouts={"conv0": "tiled"})
    with pytest.raises(ValueError, match="no convolution is named 'relu'"):
        polyc.compile(g, layouts={"relu": "nhwc"})
    with pytest.raises(ValueError, match="no node is named 'other'"):
        polyc.compile(g, groups=[["other"]])


@pytest.mark.parametrize("machine", [Machine(), Machine(vector_bits=512, vector_registers=32)])
def test_weights_are_stored_in_the_panels_of_the_machine(machine):
    weights, x, width = rng.normal(size=(3, 70)), rng.normal(size=(2, 3)), machine.panel_width(8)
    plan = polyc.compile(polyc.trace(lambda x: x @ weights, x), machine=machine).plan
    assert [array.shape for array in plan.constants] == [(-(-70 // width), 3, width)]
    assert_close(interpreted(plan, [x]), x @ weights)
