"""Subgraphs, functions and recurrent layers."""

import pickle

import numpy as np
import pytest

import polyc
from tests.onnx.models import assert_agrees, parse, randn

IF = """g (float[n] x, bool c) => (float[?] y) {{
    e = Exp(x)
    y = If(c) <then_branch = t () => (float[?] a) {{ a = Add(x, e) }},
        else_branch = f () => (float[?] b) {{ b = {} }}> }}"""


def ops(model):
    return {node.op for node in polyc.from_onnx(model).nodes}


def test_a_branch_on_data_is_one_kernel():
    model = parse(IF.format("Neg(e)"))
    assert "if" in ops(model)
    run = assert_agrees(model, [randn(3), True], [randn(3), False])
    assert_agrees(model, [randn(3), False], run=pickle.loads(pickle.dumps(run)))


def test_branches_may_differ_in_shape():
    model = parse(IF.format("Concat<axis = 0>(x, e)"))
    assert_agrees(model, [randn(3), True], [randn(3), False], run=polyc.from_onnx(model).evaluate)


def test_a_branch_on_a_constant_is_folded():
    graph = polyc.from_onnx(parse(IF.format("Neg(e)")), constants={"c": False})
    assert [node.op for node in graph.nodes] == ["input", "exp", "neg"]


def test_a_loop_runs_until_its_condition_fails_and_swaps_its_states():
    text = """g (int64 limit, float[n] p, float[n] q) => (float[n] a, float[n] b{}) {{
        a, b{} = Loop(limit, yes, p, q) <body = step (int64 i, bool c, float[n] u, float[n] v)
            => (bool go, float[n] v2, float[n] w{}) {{
            v2 = Identity(v)  w = Add(u, v)  top = ReduceMax<keepdims = 0>(w)
            go = Less(top, bound)  item = Neg(w) }}> }}"""
    calls = [[np.int64(limit), np.float32([0, 1]), np.float32([1, 1])] for limit in (3, 100, 1)]
    plain, stacking = (
        parse(text.format(*parts), yes=True, bound=np.float32(50))
        for parts in (("", "", ""), (", float[?, n] all", ", all", ", float[n] item"))
    )
    assert "while" in ops(plain)
    for model in (plain, stacking):
        assert_agrees(model, *calls)
        assert_agrees(model, *calls, run=polyc.from_onnx(model).evaluate)


def test_a_loop_whose_state_grows_is_written_out():
    text = """g (int64 limit, float[2] x) => (float[?] y) {
        y = Loop(limit, yes, x) <body = step (int64 i, bool c, float[?] u) => (bool go, float[?] v) {
            go = Identity(c)  v = Concat<axis = 0>(u, x) }> }"""
    model = parse(text, yes=True)
    assert_agrees(model, [np.int64(2), randn(2)], [np.int64(0), randn(2)], run=polyc.from_onnx(model).evaluate)


def test_scan_axes_and_directions():
    text = """g (float[n] start, float[n, t] xs) => (float[n] last, float[n, t] ys) {
        last, ys = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1],
            body = step (float[n] s, float[n] x) => (float[n] s2, float[n] y) {
                s2 = Sub(x, s)  y = Mul(s2, start) }>(start, xs) }"""
    assert_agrees(parse(text), [randn(2), randn(2, 5)])


def test_functions_with_attributes_and_sequences():
    text = """g (float[4, 2] x) => (float[2, 4] y) { a = mine.Leaky<slope = 0.5>(x)  y = mine.Shuffle(a) }
        <domain: "mine", opset_import: ["" : 20]> Leaky<slope>(v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }
        <domain: "mine", opset_import: ["" : 20, "mine" : 1]> Shuffle(v) => (w) {
            u = mine.Leaky(v)  rows = SplitToSequence<keepdims = 0>(u)  zero = Constant<value_int = 0>()
            first = SequenceAt(rows, zero)  rest = SequenceErase(rows, zero)  moved = SequenceInsert(rest, first)
            w = ConcatFromSequence<axis = 1, new_axis = 1>(moved) }"""
    model = parse(text, domains=', "mine" : 1')
    assert_agrees(model, [randn(4, 2)], run=polyc.from_onnx(model).evaluate)


@pytest.mark.parametrize(
    ("cell", "gates", "form"),
    [
        ("LSTM", 4, "clip = 0.7"),
        ("GRU", 3, "linear_before_reset = 1"),
        ("RNN", 1, 'activations = ["Relu", "Softsign"]'),
    ],
)
def test_recurrent_layers_over_sequences_of_unequal_length(cell, gates, form):
    text = f"""g (float[t, n, 3] x, int32[n] lengths) => (float[t, 2, n, 4] y, float[2, n, 4] h) {{
        y, h = {cell}<direction = "bidirectional", hidden_size = 4, {form}>(x, w, r, b, lengths) }}"""
    model = parse(text, w=randn(2, 4 * gates, 3), r=randn(2, 4 * gates, 4), b=randn(2, 8 * gates))
    assert_agrees(model, [randn(5, 3, 3), np.int32([5, 2, 1])], run=polyc.from_onnx(model).evaluate)
