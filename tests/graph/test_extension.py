"""Operators and rewrites that are defined outside polyc."""

import numpy as np
import pytest

import polyc
from polyc import ops
from tests.graph.random_graphs import assert_close

X = np.random.default_rng(0).normal(size=(5, 6))


def check(function, expected, rows=5):
    g = polyc.Graph()
    g.output(function(g.input("x", (rows, 6), "float64")))
    model = polyc.compile(g)
    assert_close(g.evaluate(X), expected)
    assert_close(model(X), expected)
    return model


@ops.index_operator
def rolled(x, *, by):
    return x.shape, lambda i, j: 2 * x[i, (j - by) % x.shape[1]]


def first_climb(x, out):
    for i in range(x.shape[0]):
        for j in range(1, x.shape[1]):
            if x[i, j] < x[i, j - 1]:
                break
            out[i] += x[i, j] - x[i, j - 1]


climbs = ops.loop_operator(shape=lambda x: x[:1])(first_climb)


@pytest.mark.parametrize("rows", [5, "n"])
def test_an_index_expression_fuses_with_its_neighbours(rows):
    model = check(lambda x: ops.exp(rolled(x + 1, by=2)), np.exp(2 * np.roll(X + 1, 2, 1)), rows)
    assert len(model.kernels) == 1


def test_an_index_expression_reads_neighbours_from_a_row_that_is_computed_once():
    steps = ops.index_operator(lambda x: ((x.shape[0], 5), lambda i, j: x[i, j + 1] - x[i, j]))
    assert len(check(lambda x: steps(ops.exp(x)), np.diff(np.exp(X))).kernels) == 1


def test_an_index_expression_cannot_leave_its_operand():
    shifted = ops.index_operator(lambda x: (x.shape, lambda i, j: x[i + 1, j]))
    g = polyc.trace(lambda x: shifted(x), X)
    for run in (g.evaluate, polyc.compile(g)):
        with pytest.raises(IndexError):
            run(X)


@pytest.mark.parametrize("rows", [5, "n"])
def test_a_loop_function_is_an_operator(rows):
    expected = np.zeros(5)
    first_climb(X, expected)
    check(lambda x: climbs(x) - climbs(x * 3), -2 * expected, rows)


def test_a_loop_function_may_not_write_its_operands():
    @ops.loop_operator(shape=lambda x: x)
    def impure(x, out):
        x[0, 0] = 1

    with pytest.raises(polyc.UnsupportedError, match="only to its last argument"):
        polyc.trace(impure, X)


def test_a_second_definition_leaves_the_first_alone():
    double, triple = (ops.composite_operator(lambda x, factor=factor: x * factor) for factor in (2, 3))
    check(lambda x: double(x) + triple(x), 5 * X)


@ops.rewrite("log", exact=False)
def log_of_exp(node):
    (x,) = node.inputs
    return x.node.inputs[0] if x.op == "exp" else None


def test_a_rewrite_runs_when_named_or_registered():
    g = polyc.trace(lambda x: np.log(np.exp(x)), X)
    assert len(polyc.optimize(g, [log_of_exp]).nodes) == 1
    ops.register(log_of_exp)
    try:
        assert len(polyc.optimize(g).nodes) == 1
        assert len(polyc.optimize(g, strict=True).nodes) == 3
    finally:
        ops.unregister(log_of_exp)
    assert len(polyc.optimize(g).nodes) == 3


def test_a_faulty_rewrite_is_reported():
    g = polyc.trace(np.exp, X)
    with pytest.raises(polyc.ShapeError, match=r"gives float64\[6, 5\] for exp"):
        polyc.optimize(g, [ops.rewrite("exp")(lambda node: node.inputs[0].T)])
    with pytest.raises(polyc.PolycError, match="do not come to an end"):
        polyc.optimize(g, [ops.rewrite("exp")(lambda node: ops.exp(node.inputs[0]))])
