"""The random operators: their distributions, and when they repeat."""

import math

import numpy as np
import pytest

import polyc
from tests.onnx.models import parse

COUNT = 40_000
#: Kolmogorov's distance that a right sample of that size exceeds about once in a thousand times.
DISTANCE = 1.95 / math.sqrt(COUNT)


def distance(sample, cdf):
    return np.abs(cdf(np.sort(sample.astype(float), axis=None)) - np.arange(sample.size) / sample.size).max()


@pytest.mark.parametrize("name, code", [("float", 1), ("double", 11)])
def test_distributions(name, code):
    text = f"""g ({name}[n, 200] x) => ({name}[n, 200] a, {name}[{COUNT}] b, {name}[n, 200] c) {{
        a = RandomNormalLike<mean = 2.0, scale = 3.0, seed = 1.0>(x)
        b = RandomUniform<shape = [{COUNT}], dtype = {code}, low = -1.0, high = 3.0, seed = 1.0>()
        c = RandomUniformLike<seed = 1.0>(x) }}"""
    graph, x = polyc.from_onnx(parse(text)), np.zeros((200, 200), np.float32)
    a, b, c = drawn = polyc.compile(graph)(x)
    assert distance(a, np.vectorize(lambda v: (1 + math.erf((v - 2) / 3 / math.sqrt(2))) / 2)) < DISTANCE
    assert distance(b, lambda v: (v + 1) / 4) < DISTANCE and distance(c, lambda v: v) < DISTANCE
    correlations = np.corrcoef([a.ravel(), b, c.ravel(), np.roll(b, 1)]) - np.eye(4)
    assert np.abs(correlations).max() < 4 / math.sqrt(COUNT)
    for found, wanted in zip(drawn, graph.evaluate(x)):
        np.testing.assert_allclose(found, wanted, atol=1e-5, strict=True)


def test_choices():
    text = f"""g (float[{COUNT}, 3] p, float[2, 4] logits) => (bool[{COUNT}, 3] a, int32[2, {COUNT}] b) {{
        a = Bernoulli<dtype = 9, seed = 2.0>(p)  b = Multinomial<sample_size = {COUNT}, seed = 2.0>(logits) }}"""
    weights = np.float32([[0, 0.25, 0.75, 0], [0.1, 0.2, 0.3, 0.4]])
    with np.errstate(divide="ignore"):
        a, b = polyc.compile(polyc.from_onnx(parse(text)))(np.float32([[0, 0.2, 1]] * COUNT), np.log(weights) + 100)
    assert not a[:, 0].any() and a[:, 2].all() and abs(a[:, 1].mean() - 0.2) < 0.01
    assert b.dtype == np.int32 and set(b[0]) == {1, 2}
    np.testing.assert_allclose([np.bincount(row, minlength=4) / COUNT for row in b], weights, atol=0.01)


def test_each_call_draws_afresh_and_only_a_seed_repeats_the_sequence():
    text = """g () => (float[9] a, float[9] b) {
        a = RandomUniform<shape = [9], seed = 5.0>()  b = RandomUniform<shape = [9]>() }"""
    graph = polyc.from_onnx(parse(text))
    first, second = (np.array([model(), model()]) for model in (polyc.compile(graph), polyc.compile(graph)))
    np.testing.assert_array_equal(first[:, 0], second[:, 0])
    assert not np.array_equal(first[0, 0], first[1, 0])
    assert len({row.tobytes() for row in (*first[:, 1], *second[:, 1])}) == 4
    np.testing.assert_array_equal(graph.evaluate(random_draw=[3, 4]), graph.evaluate([3, 4]))


def test_a_shape_and_its_contents_come_from_the_same_draw():
    text = """g (float[50] x) => (float[?] y, float[50] u) {
        u = RandomUniformLike<seed = 3.0>(x)  keep = Less(u, x)  y = Compress(u, keep) }"""
    graph, x = polyc.from_onnx(parse(text)), np.full(50, 0.5, np.float32)
    model = polyc.compile(graph)
    results = [model(x), model(x)]
    for y, u in results:
        np.testing.assert_array_equal(y, u[u < 0.5])
    assert not np.array_equal(results[0][1], results[1][1])
    np.testing.assert_array_equal(graph.evaluate(x)[1], results[0][1])


def test_random_numbers_in_a_loop_are_refused():
    text = """g (float[3, 2] x) => (float[3, 2] y) {
        y = Scan<num_scan_inputs = 1, body = b (float[2] a) => (float[2] r) { r = RandomNormalLike(a) }>(x) }"""
    with pytest.raises(polyc.UnsupportedError, match="random numbers in the body of a loop"):
        polyc.from_onnx(parse(text))
