"""Under fastmath, a chain of products is multiplied in its cheapest order."""

import numpy as np
import pytest

import polyc
from polyc.ir import For, Store
from polyc.ir.traversal import nested
from tests.agreement import assert_same

RANDOM = np.random.default_rng(0)
A, B, C, V = (RANDOM.random(shape) for shape in ((21, 19), (19, 23), (23, 17), 17))


def terms(function, *arguments, **options):
    """How often all the statements run, as the front end wrote them."""

    def count(statement):
        inner = sum(map(count, nested(statement))) + isinstance(statement, Store)
        return inner * (statement.stop - statement.start).value if isinstance(statement, For) else inner

    return sum(map(count, polyc.program(function, *arguments, **options).translation.function.body))


def operators(a, b, c, v):
    return a @ b @ c @ v


def over_several_lines(a, b, c, v):
    t = 2 * np.dot(a, b)
    u = np.einsum("ij,jk->ki", t, c)
    return v @ u + 1


def to_a_scalar(a, b, c, v):
    return a[:, 0] @ (a @ (b @ c)) @ v


def batched(a, b, c, v):
    return a.reshape(3, 7, 19) @ b @ c[:, :1]


@pytest.mark.parametrize("function", [operators, over_several_lines, to_a_scalar, batched])
def test_a_vector_at_one_end_leaves_no_product_of_matrices(function):
    assert terms(function, A, B, C, V, fastmath=True) < 1500 < 21 * 19 * 17 < terms(function, A, B, C, V)
    assert_same(polyc.jit(function, fastmath=True)(A, B, C, V), function(A, B, C, V))


def overwritten(a, b, c, v):
    t = a @ b
    b[0] = 0
    return t @ c[:, 0]


def read_twice(a, b, c, v):
    t = a @ b
    return t @ c[:, 0], t.max()


def squared(a, b, c, v):
    t = 2 * (a @ b)
    return (t * t * c[:, 0]).sum(1)


def partly_read(a, b, c, v):
    return (a @ b)[:, 6:] @ v


@pytest.mark.parametrize("function", [overwritten, read_twice, squared, partly_read])
def test_a_partial_result_that_is_needed_as_it_is_stays(function):
    assert terms(function, A, B, C, V, fastmath=True) > 21 * 19 * 23
    assert_same(polyc.jit(function, fastmath=True)(A, B.copy(), C, V), function(A, B.copy(), C, V))


def test_the_order_serves_other_sizes():
    kernel = polyc.program(operators, A, B, C, V, fastmath=True, symbolic=True).schedule().compile()
    for m, k, n, p in (2, 3, 4, 5), (3, 0, 2, 2), (0, 2, 2, 0):
        arguments = [RANDOM.random(shape) for shape in ((m, k), (k, n), (n, p), p)]
        assert_same(kernel(*arguments), operators(*arguments))


@pytest.mark.parametrize("function", [operators, to_a_scalar, batched])
def test_graphs_are_reordered_too(function):
    graph = polyc.trace(function, A, B, C, V)
    for fastmath in False, True:
        products = [node for node in polyc.optimize(graph, ["chains"], fastmath=fastmath).nodes if node.op == "matmul"]
        assert all(np.prod(node.output.shape) <= 23 for node in products) == fastmath
    assert_same(np.asarray(polyc.compile(graph, fastmath=True)(A, B, C, V)), np.asarray(function(A, B, C, V)))
